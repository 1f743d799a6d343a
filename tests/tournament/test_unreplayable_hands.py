"""Hands that no longer replay, for example after an upgrade changes a game's rules."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from doorserver.kit import IllegalMove
from tests.support.board import TROVE
from tests.support.database import execute_sql

pytestmark = pytest.mark.quick


def read_status_warnings(board):
    with ThreadPoolExecutor(1) as executor:  # on PostgreSQL, `status` runs an event loop
        result = executor.submit(board.run_command, "status", "--json").result()
    return " ".join(result.json["warnings"])


def patch_rules_to_raise(board, monkeypatch, method, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(type(board.installation.tournaments[TROVE].game.rules), method, raise_error)


@pytest.mark.parametrize(
    ("corruption_sql", "expected_reason"),
    [
        ("moves = 'zz@5 ' || moves", "UnreadableMove"),
        ("moves = 'no time'", "ValueError"),
        ("moves = 'd@5 '", "its moves now make"),
    ],
)
async def test_unreplayable_hand_is_closed_at_stored_score_and_play_continues(
    multi_backend_board, caplog, corruption_sql, expected_reason
):
    board = multi_backend_board.seed_month()
    hand = board.play_hand("Ada", 1000, finish=False)
    points = hand.score.points
    assert not read_status_warnings(board)
    execute_sql(board, f"UPDATE hands SET {corruption_sql}")
    assert f"The first is Ada's, number {hand.id} ({expected_reason}" in read_status_warnings(board)
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("1p", f"Its {points:,} points count, and you can play on.")
        await ada.type_and_expect("p", "Hand 2 of 3")
    stored = execute_sql(board, "SELECT points, finished_at IS NULL FROM hands ORDER BY id")
    assert stored == [(points, False), (0, True)]
    assert (
        f"hand {hand.id} of treasure-trove 2027-03 does not replay: {expected_reason}"
        in caplog.text
    )
    assert "hand set aside" in board.run_command("audit").stdout
    assert (
        "Hands set aside in the last 7 days, as they no longer replay: 1."
        in read_status_warnings(board)
    )
    execute_sql(board, "UPDATE month_scores SET points = 1")
    assert (
        board.run_command("check", "--repair").exit_code
        == board.run_command("check").exit_code
        == 0
    )
    assert execute_sql(board, "SELECT points FROM month_scores") == [(points,)]
    board.clock.advance_time(days=8)
    assert not read_status_warnings(board)


async def test_hand_that_cannot_start_stays_open(board, monkeypatch):
    board.seed_month()
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        with monkeypatch.context() as patch:
            patch_rules_to_raise(board, patch, "start", KeyError("joker"))
            await ada.type_and_expect("1p", "cannot start this hand")
            assert "KeyError: 'joker'" in read_status_warnings(board)
        await ada.type_and_expect("p", "Hand 1 of 3")


@pytest.mark.parametrize("error", [IllegalMove("No."), AttributeError("pile")])
async def test_unreplayable_finished_hand_has_no_review_and_fails_check(board, monkeypatch, error):
    board.seed_month()
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("1p\rdy", "Where you stand")
        patch_rules_to_raise(board, monkeypatch, "play", error)
        await ada.type_and_expect("r", "The game has changed since")
    exit_code, stdout, _ = board.run_command("check")
    assert (exit_code, "Ada's hand 1 of day 9 does not replay" in stdout) == (1, True)


async def test_archive_shows_error_for_deal_that_cannot_start(board, monkeypatch):
    march = board.seed_month().get_current_month()
    board.clock.set_time("2027-04-02 12:00")
    board.seal_month(march)
    patch_rules_to_raise(board.seed_month(), monkeypatch, "start", KeyError("joker"))
    async with board.run_server() as server:
        await (await server.log_in("Ada")).type_and_expect(
            "1a\r", "The game has changed since", "Calendar"
        )
