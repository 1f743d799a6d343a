import pytest

from doorserver.community import calls

pytestmark = pytest.mark.quick


def test_player_is_online_until_call_ends_or_heartbeat_expires(multi_backend_board):
    board = multi_backend_board
    ada, bob, cy = map(board.ensure_player, ("Ada", "Bob", "Cy"))

    def list_online_players():
        now = board.clock()
        online_ids = [
            player_id
            for player_id in (ada, bob, cy)
            if board.read(calls.is_player_online, now, player_id)
        ]
        assert (
            len(online_ids)
            == board.read(calls.count_online_calls, now)
            == len(board.read(calls.list_online_calls, now))
        )
        return online_ids

    board.write(calls.update_heartbeat, board.clock(), "node", "serve")
    board.write(calls.begin_call, board.clock(), ada, "node", "telnet", None)
    call_id = board.write(calls.begin_call, board.clock(), bob, "node", "telnet", None)
    assert list_online_players() == [ada, bob]
    board.write(calls.end_call, board.clock(), bob, call_id)
    assert list_online_players() == [ada]
    board.clock.advance_time(seconds=calls.HEARTBEAT_TIMEOUT.seconds)
    assert list_online_players() == []
