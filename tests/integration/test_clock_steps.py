"""Wall-clock steps during a timed hand, tested over real sockets."""

import pytest

from doorserver.screens.play import practice
from tests.support.board import TRIPLES, get_known_deal
from tests.support.matches import RACE_SOLUTION

parametrize_clock_steps = pytest.mark.parametrize(
    "step_seconds", [-7, 7, -3600, 3600, -5 * 86400, 5 * 86400]
)


async def take_triple(board, terminal, move_index, delay_seconds, expected_score):
    board.clock.advance_time(seconds=delay_seconds)
    await terminal.type_and_expect(RACE_SOLUTION[move_index], f"Cleared {3 * move_index + 3}")
    await terminal.expect_text(f"Score {expected_score:,}\n")


@parametrize_clock_steps
@pytest.mark.parametrize("keys", ["2p", "2x1"], ids=["tournament", "practice"])
async def test_clock_step_during_play_does_not_change_score(
    server, keys, step_seconds, monkeypatch
):
    monkeypatch.setattr(practice, "find_vetted_deal", lambda *_: get_known_deal(TRIPLES, 1))
    board = server.board
    ada = await server.log_in("Ada")
    await ada.type_and_expect(keys, "Cleared 0")
    await take_triple(board, ada, 0, delay_seconds=10, expected_score=450)
    board.clock.step_wall_clock(seconds=step_seconds)
    await take_triple(board, ada, 1, delay_seconds=10, expected_score=900)
    await take_triple(board, ada, 2, delay_seconds=20, expected_score=1300)
    assert board.run_command("check", "--json").json["differences"] == []


@parametrize_clock_steps
async def test_clock_step_while_disconnected_does_not_change_score(server, step_seconds):
    board = server.board
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2p", "Cleared 0")
    await take_triple(board, ada, 0, delay_seconds=10, expected_score=450)
    await ada.close()
    board.clock.advance_time(seconds=15)
    board.clock.step_wall_clock(seconds=step_seconds)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2p", "Cleared 3")
    await take_triple(board, ada, 1, delay_seconds=5, expected_score=850)


@pytest.mark.parametrize(
    ("step_seconds", "is_rebooted", "expected_points"),
    [(0, False, 400), (-10, False, 400), (-3600, False, 400), (-10, True, 300)],
)
async def test_backward_clock_step_between_servers_gives_no_speed_bonus(
    board, step_seconds, is_rebooted, expected_points
):
    async with board.seed_month().run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("2p", "Cleared 0")
        await take_triple(board, ada, 0, delay_seconds=10, expected_score=450)
    board.clock.advance_time(seconds=15)
    board.clock.step_wall_clock(seconds=step_seconds)
    async with board.run_server() as server:
        if is_rebooted:
            server.connection_manager.services.hand_timers.boot_id = "another boot"
        ada = await server.log_in("Ada")
        await ada.type_and_expect("2p", "Cleared 3")
        await take_triple(board, ada, 1, delay_seconds=5, expected_score=450 + expected_points)
        await take_triple(board, ada, 2, delay_seconds=10, expected_score=900 + expected_points)


async def test_backward_clock_step_between_servers_wins_no_champ_tie(multi_backend_board):
    board = multi_backend_board.seed_month()
    for handle in ("Ada", "Bob"):
        async with board.run_server() as server:
            terminal = await server.log_in(handle)
            await terminal.type_and_expect("2p", "Cleared 0")
            await take_triple(board, terminal, 0, delay_seconds=10, expected_score=450)
        board.clock.step_wall_clock(hours=-1)
    [champ] = board.run_command("scores", TRIPLES, "--json").json["champs"]
    assert champ["player"] == "Ada"
    assert board.run_command("check", "--json").json["differences"] == []
