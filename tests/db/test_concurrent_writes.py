"""Concurrent writes by two servers on PostgreSQL. Each test covers a race that a lock prevents.

The first write is paused before its commit until the second has finished or is blocked.
"""

import asyncio

import pytest

from doorserver.admin.rulings import reset_months
from doorserver.tournament.months.finalization import seal_month
from doorserver.tournament.months.lifecycle import apply_changed_month_settings
from doorserver.tournament.play.hands import CallSupersededError
from doorserver.utils.errors import RequestError
from tests.support.board import TROVE, get_known_deal
from tests.support.concurrent_writes import ServerStub, prepare_scoring_move, read_columns


@pytest.fixture
def board(shared_board):
    return shared_board


def assert_integrity_check_passes(board):
    assert board.run_command("check", "--json").json["differences"] == []


async def test_writes_for_different_players_do_not_block(board, server_a, server_b):
    _, ada = prepare_scoring_move(board, "Ada")
    _, bob = prepare_scoring_move(board, "Bob")
    cy = board.ensure_player("Cy")

    async def log_in_and_store_moves():
        await server_b.resume_or_deal_hand(await server_b.log_in(cy))
        return await server_b.store_updates(bob, bob._replace(hand_id=0))

    async with server_a.pause_before_commit(server_a.store_updates(ada)) as paused_task:
        other_task = await server_b.start_until_blocked(log_in_and_store_moves())
        assert other_task.done()
    assert (await paused_task, await other_task) == ([True], [True, False])
    assert_integrity_check_passes(board)


async def test_concurrent_deals_create_one_open_hand(board, server_a, server_b):
    board.play_todays_hands("Ada")
    ada = board.begin_call("Ada")
    get_date = board.get_current_month().get_date
    dealt, resumed = await server_a.run_concurrently(
        server_a.resume_or_deal_hand(ada, get_date(1)),
        server_b.resume_or_deal_hand(ada, get_date(2)),
    )
    assert resumed.hand.id == dealt.hand.id
    assert read_columns(board, "hands", "day", "number") == [(9, 1), (9, 2), (1, 1)]


async def test_concurrent_deals_get_distinct_hand_numbers(board, server_a, server_b):
    ada = board.begin_call("Ada")
    await server_a.run_concurrently(
        server_a.deal_and_finish_hand(ada), server_b.resume_or_deal_hand(ada)
    )
    assert read_columns(board, "hands", "number") == [(1,), (2,)]


async def test_concurrent_deals_redeem_one_win_once(board, server_a, server_b):
    board.play_hand("Ada", 25200)
    board.play_hand("Ada")
    ada = board.begin_call("Ada")
    with pytest.raises(RequestError, match="played all today's hands"):
        await server_a.run_concurrently(
            server_a.deal_and_finish_hand(ada), server_b.resume_or_deal_hand(ada)
        )
    assert read_columns(board, "hands", "earned_by") == [(None,), (None,), (1,)]


async def test_concurrent_deals_respect_extra_day_limit(board, server_a, server_b):
    board.play_todays_hands("Ada")
    ada = board.begin_call("Ada")
    get_date = board.get_current_month().get_date
    with pytest.raises(RequestError, match="1 extra day each day"):
        await server_a.run_concurrently(
            server_a.deal_and_finish_hand(ada, get_date(1)),
            server_b.resume_or_deal_hand(ada, get_date(2)),
        )


@pytest.mark.parametrize("first_writer", ["move", "void"])
async def test_concurrent_move_and_void_both_update_totals(board, server_a, server_b, first_writer):
    hand = board.play_hand("Ada", 3000)
    _, move = prepare_scoring_move(board, "Ada")
    if first_writer == "move":
        await server_a.run_concurrently(server_a.store_updates(move), server_b.void_hand(hand))
    else:
        await server_a.run_concurrently(server_a.void_hand(hand), server_b.store_updates(move))
    assert read_columns(board, "day_scores", "points") == [(move.points,)]
    assert_integrity_check_passes(board)


async def test_move_during_takeover_is_rejected(board, server_a, server_b):
    hand, move = prepare_scoring_move(board, "Ada")
    _, stored = await server_a.run_concurrently(
        server_a.log_in(move.player_id), server_b.store_updates(move)
    )
    assert stored == [False]
    assert read_columns(board, "hands", "move_count") == [(hand.move_count,)]


async def test_deal_during_takeover_raises_call_superseded(board, server_a, server_b):
    ada = board.begin_call("Ada")
    with pytest.raises(CallSupersededError):
        await server_a.run_concurrently(
            server_a.log_in(ada.player_id), server_b.resume_or_deal_hand(ada)
        )
    assert read_columns(board, "hands") == []


async def test_takeover_resumes_after_in_flight_move(board, server_a, server_b):
    _, move = prepare_scoring_move(board, "Ada")

    async def log_in_and_resume_hand():
        return await server_b.resume_or_deal_hand(await server_b.log_in(move.player_id))

    stored, resumed = await server_a.run_concurrently(
        server_a.store_updates(move), log_in_and_resume_hand()
    )
    assert (stored, resumed.hand.move_count) == ([True], move.new_move_count)


async def test_group_commits_lock_players_in_id_order(
    board, server_a, server_b, monitor_connection
):
    ada_id = board.ensure_player("Ada")
    bob_id = board.ensure_player("Bob")
    # Ada's row is updated last, so an unordered scan would lock Bob's first.
    _, bob = prepare_scoring_move(board, "Bob")
    _, ada = prepare_scoring_move(board, "Ada")
    monitor_connection.execute("ANALYZE players")
    server_c = ServerStub(board, monitor_connection)
    assert ada_id < bob_id
    lock_ada = server_c.database.run_write_for_players([ada_id], lambda _db: None)
    async with server_c.pause_before_commit(lock_ada):
        groups = [
            await server_a.start_until_blocked(server_a.store_updates(bob, ada)),
            await server_b.start_until_blocked(server_b.store_updates(ada, bob)),
        ]
        assert not any(group.done() for group in groups)
        monitor_connection.execute("SELECT FROM players WHERE id = %s FOR UPDATE NOWAIT", [bob_id])
    assert [True, True] in await asyncio.gather(*groups)
    assert read_columns(board, "hands", "move_count") == [
        (bob.new_move_count,),
        (ada.new_move_count,),
    ]
    assert_integrity_check_passes(board)


def seal_in_thread(server, month):
    """Seal `month` as a server whose clock is ahead of the other's would."""
    return asyncio.to_thread(seal_month, server.database, month, month.closes_at)


async def test_sealing_counts_in_flight_move(board, server_a, server_b):
    hand, move = prepare_scoring_move(board, "Ada")
    stored, [winner] = await server_a.run_concurrently(
        server_a.store_updates(move), seal_in_thread(server_b, hand.month)
    )
    assert (stored, winner.total) == ([True], move.points + hand.month.champ_bonus)


async def test_move_during_sealing_is_rejected(board, server_a, server_b):
    hand, move = prepare_scoring_move(board, "Ada")
    sealed = await server_a.run_concurrently(
        seal_in_thread(server_a, hand.month), server_b.store_updates(move), "UPDATE months"
    )
    assert sealed == ([], [False])


async def test_deal_during_sealing_is_rejected(board, server_a, server_b):
    with pytest.raises(RequestError, match="wrong clock closed this month"):
        await server_a.run_concurrently(
            seal_in_thread(server_a, board.get_current_month()),
            server_b.resume_or_deal_hand(board.begin_call("Ada")),
            "UPDATE months",
        )


async def test_sealing_closes_hand_committed_out_of_id_order(board, server_a, server_b):
    ada = board.begin_call("Ada")
    bob = board.begin_call("Bob")
    month = board.get_current_month()
    async with server_a.pause_before_commit(server_a.resume_or_deal_hand(ada)):
        await server_b.resume_or_deal_hand(bob)
        sealing = await server_b.start_until_blocked(seal_in_thread(server_b, month))
    await sealing
    assert read_columns(board, "hands", "finished_at") == [(month.closes_at,)] * 2


def reset_in_thread(server, month):
    return asyncio.to_thread(reset_months, server.installation, [month.id])


async def test_reset_deletes_in_flight_hand(board, server_a, server_b):
    ada = board.begin_call("Ada")
    await server_a.run_concurrently(
        server_a.resume_or_deal_hand(ada), reset_in_thread(server_b, board.get_current_month())
    )
    assert read_columns(board, "hands") == read_columns(board, "day_scores") == []
    assert read_columns(board, "notices", "player_id") == [(ada.player_id,)]


async def test_deal_during_reset_returns_no_hand(board, server_a, server_b):
    assert await server_a.run_concurrently(
        reset_in_thread(server_a, board.get_current_month()),
        server_b.resume_or_deal_hand(board.begin_call("Ada")),
    ) == (None, None)


async def test_sealing_during_reset_returns_no_winners(board, server_a, server_b):
    month = board.play_hand("Ada", 3000).month
    _, winners = await server_a.run_concurrently(
        reset_in_thread(server_a, month), seal_in_thread(server_b, month)
    )
    assert winners is None


@pytest.mark.parametrize("first", ["deal", "settings"])
async def test_concurrent_settings_change_deletes_no_hand(
    board, server_a, monitor_connection, first
):
    ada = board.begin_call("Ada")
    board.update_settings(tournament={"hands_per_day": 3})
    server_b = ServerStub(board, monitor_connection)
    settings_change = server_b.database.run_write(
        apply_changed_month_settings, server_b.tournament, board.clock()
    )
    if first == "deal":
        dealt, [message] = await server_a.run_concurrently(
            server_a.resume_or_deal_hand(ada), settings_change
        )
        assert "under way" in message
        assert read_columns(board, "hands", "id") == [(dealt.hand.id,)]
    else:
        [message], dealt = await server_b.run_concurrently(
            settings_change, server_a.resume_or_deal_hand(ada)
        )
        assert "reshuffled" in message
        assert dealt is None


async def test_concurrent_overtake_checks_create_one_notice(board, server_a, server_b):
    ada = board.play_hand("Ada", 100)
    bob = board.take_hand(board.begin_call("Bob"))
    assert board.play_moves(bob, get_known_deal(TROVE, 1).solution.line)
    await server_a.run_concurrently(
        server_a.notify_overtaken_champ(bob),
        server_b.notify_overtaken_champ(ada),
    )
    assert read_columns(board, "notices", "player_id") == [(ada.call.player_id,)]


async def test_concurrent_events_commit_in_id_order(board, server_a, server_b):
    """Each takeover publishes an event. A poller would skip a lower id that commits later."""
    ada = board.begin_call("Ada").player_id
    bob = board.begin_call("Bob").player_id
    async with server_a.pause_before_commit(server_a.log_in(ada)):
        second = await server_b.start_until_blocked(server_b.log_in(bob))
        assert read_columns(board, "events") == []
    await second
    assert read_columns(board, "events", "player_id") == [(ada,), (bob,)]
