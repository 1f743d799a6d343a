from itertools import cycle

from doorserver.community.calls import begin_call
from tests.support.board import TRIPLES, TROVE, get_known_deal


def play_with_intervals(board, handle, intervals_ms, game):
    hand = board.take_hand(board.begin_call(handle), game=game)
    for move, interval_ms in zip(
        get_known_deal(game, hand.number).solution.line, cycle(intervals_ms)
    ):
        board.clock.advance_time(milliseconds=interval_ms)
        assert board.play_moves_immediately(hand, [move])


def test_scripted_timing_is_reported_and_fast_human_timing_is_not(multi_backend_board):
    board = multi_backend_board.seed_month()
    play_with_intervals(board, "Fast", [20, 300], TRIPLES)
    play_with_intervals(board, "Even", [3000, 3050], TRIPLES)
    play_with_intervals(board, "Sharp", [1500, 4000, 2500, 9000], TRIPLES)
    play_with_intervals(board, "Hammer", [120, 150, 900, 200, 2000], TROVE)
    timing = board.run_command("fairplay", "--json").json["timing"]
    assert {row["player"]: row["signs"] for row in timing} == {
        "Fast": ["27 scoring moves in 4.2 s"],
        "Even": ["27 moves evenly 3.0 s apart"],
    }
    assert "not a verdict" in board.run_command("fairplay").stdout
    assert board.run_command("fairplay", "--game", TROVE, "--json").json["timing"] == []


def test_shared_address_is_reported_with_order_of_play(multi_backend_board):
    board = multi_backend_board.seed_month()
    for handle, address in (("Scout", "2001:db8::1"), ("Ace", "2001:db8::2"), ("Cy", "192.0.2.1")):
        board.write(begin_call, board.clock(), board.ensure_player(handle), "", "telnet", address)
    board.play_hand("Scout", 100)
    board.play_hand("Ace", 25200)
    board.play_hand("Cy", 100)
    assert board.run_command("fairplay", "--json").json["shared_addresses"] == [
        {
            "address": "2001:db8::/64",
            "players": ["Ace", "Scout"],
            "followed": [{"player": "Ace", "after": "Scout", "deals": 1, "did_better": 1}],
        }
    ]
    assert (
        "Ace played 1 deal after Scout, and did better on 1."
        in board.run_command("fairplay").stdout
    )
    board.clock.set_time("2027-04-02 12:00")
    assert board.seed_month().run_command("fairplay", "--json").json["shared_addresses"] == []
