"""Tests of `month reopen`, after maintenance ran with the clock a year ahead."""

import logging

import pytest

from doorserver.admin import rulings
from doorserver.tournament.deals.storage import list_deals
from doorserver.tournament.months.finalization import read_hall_of_fame
from doorserver.tournament.standings.deal_results import (
    DealHiddenError,
    DealKey,
    authorize_deal_access,
    list_archived_deals,
    list_sealed_months,
)
from doorserver.utils.errors import RequestError
from tests.support.board import TRIPLES, TROVE, wait_until
from tests.support.database import dump_tables, execute_sql

ONE_YEAR_DAYS = 366
REOPEN_COMMAND = "doorserver month reopen"
TOURNAMENT_TABLES = ("months", "deals", "hands", "day_scores", "month_scores", "winners", "crowns")


def seed_month_in_progress(board):
    """Seed a finished hand for Ada and an open hand for Bob, and return Bob's."""
    board.update_settings(tournament={"hands_per_day": 2, "free_hands_per_day": 0})
    board.seed_month().play_hand("Ada", 3000)
    return board.play_hand("Bob", 1000, finish=False)


def run_maintenance_in_future(board, days=ONE_YEAR_DAYS, callback=lambda: None):
    board.clock.step_wall_clock(days=days)
    assert "Sealed Treasure Trove 2027-03" in board.seed_month().run_command("maintain").stdout
    callback()
    board.clock.step_wall_clock(days=-days)


def dump_tournament_tables(board):
    return {table: rows for table, rows in dump_tables(board).items() if table in TOURNAMENT_TABLES}


def get_status_warnings(board):
    return board.run_command("status", "--json").json["warnings"]


def test_reopen_restores_every_hand_and_call(multi_backend_board):
    board = multi_backend_board
    open_hand = seed_month_in_progress(multi_backend_board)
    voided_hand = board.play_hand("Cy", 500, finish=False)
    assert (
        board.run_command(
            "hand", "void", voided_hand.id, "--reason", "A solver.", "--yes"
        ).exit_code
        == 0
    )
    board.begin_call("Ada")
    expected_tables = dump_tournament_tables(board)
    expected_calls = dump_tables(board)["calls"]
    run_maintenance_in_future(board)
    assert board.read(read_hall_of_fame, TROVE)
    output = board.run_command("month", "reopen", stdin="y\n")
    assert "clock says 2027-03-09 12:00" in output.stderr
    assert "Reopened Treasure Trove 2027-03, with 3 hands, 1 open again." in output.stdout
    assert "Threw away Triple Take 2028-03" in output.stdout
    assert "new secret" not in output.stdout
    assert dump_tournament_tables(board) == expected_tables
    assert dump_tables(board)["calls"] == expected_calls
    assert (board.data_dir / "backups/before-reopen-2027-03-09.db").exists()
    assert "month reopen" in [
        entry["action"] for entry in board.run_command("audit", "--json").json
    ]
    assert board.run_command("deals", "export", TROVE, "2027-03").exit_code == 1
    assert get_status_warnings(board) == []
    resumed_hand = board.play_hand("Bob", 9000)
    assert (resumed_hand.id, board.run_command("check").exit_code) == (open_hand.id, 0)
    board.clock.set_time("2027-04-01 01:00")
    assert (
        "Sealed Treasure Trove 2027-03, won by Bob"
        in board.seed_month().run_command("maintain").stdout
    )


def assert_march_is_hidden(board, month):
    assert board.read(list_sealed_months, TROVE) == []
    assert board.read(list_archived_deals, month, 1, 0, 10) == []
    tournament = board.installation.tournaments[TROVE]
    with pytest.raises(DealHiddenError):
        board.read(authorize_deal_access, tournament, DealKey(month.id, 20, 1), 1)
    assert "withheld until" in board.run_command("deals", "export", TROVE, "2027-03").stderr


@pytest.mark.parametrize("days", [31, ONE_YEAR_DAYS])
def test_maintenance_in_future_publishes_no_deal_or_secret(multi_backend_board, days):
    board = multi_backend_board
    month = seed_month_in_progress(board).month
    run_maintenance_in_future(board, days, callback=lambda: assert_march_is_hidden(board, month))
    board.clock.advance_time(days=8)
    board.run_command("maintain")
    assert_march_is_hidden(board, month)


def test_month_sealed_late_is_published_after_a_week(board):
    month = seed_month_in_progress(board).month
    board.clock.set_time("2027-04-10 12:00")
    board.seed_month().run_command("maintain")
    board.clock.advance_time(days=6)
    board.run_command("maintain")
    assert_march_is_hidden(board, month)
    board.clock.advance_time(days=1)
    assert "Published the deals of Treasure Trove 2027-03" in board.run_command("maintain").stdout
    assert len(board.read(list_archived_deals, month, 1, 0, 10)) == 10
    assert month.secret in board.run_command("deals", "export", TROVE, "2027-03").stdout


def list_deal_cards(board, month):
    return {(deal.day, deal.number): deal.cards for deal in board.read(list_deals, month)}


def seed_past_and_current_day(board):
    """Seed the hands of `seed_month_in_progress` on the 9th, and one for Cy on the 11th."""
    board.update_settings(board={"games": [TROVE]}, tournament={"deals": "raw"})
    open_hand = seed_month_in_progress(board)
    board.clock.advance_time(days=2)
    board.play_hand("Cy", 500)
    return open_hand


def test_reopen_of_published_month_keeps_past_days_and_redeals_the_rest(multi_backend_board):
    board = multi_backend_board
    open_hand = seed_past_and_current_day(board)
    old_scores = execute_sql(board, "SELECT player_id, points FROM day_scores WHERE day = 9")
    run_maintenance_in_future(board, days=21)
    assert board.run_command("deals", "export", TROVE, "2027-03").exit_code == 0
    output = board.run_command("month", "reopen", stdin="y\n")
    assert "The days up to the 9th keep their 2 hands, and are closed." in output.stderr
    assert "1 hand of today or later will be thrown away" in output.stderr
    assert "Reopened Treasure Trove 2027-03, with 2 hands and a new secret." in output.stdout
    assert execute_sql(board, "SELECT max(day) FROM deals") == [(9,)]
    assert sorted(execute_sql(board, "SELECT player_id, points FROM day_scores")) == sorted(
        old_scores
    )
    assert len(execute_sql(board, "SELECT * FROM notices WHERE text LIKE '%9th are final%'")) == 3
    assert "Shuffled Treasure Trove 2027-03" in board.run_command("maintain").stdout
    assert board.get_current_month(TROVE).secret != open_hand.month.secret
    board.register_board()
    bob = board.begin_call("Bob")
    with pytest.raises(RequestError, match="The 9th is closed"):
        board.take_hand(bob, day=9)
    for call in (bob, board.begin_call("Cy")):
        hand = board.take_hand(call)
        assert (hand.day, hand.number, hand.move_count) == (11, 1, 0)
    assert board.run_command("check").exit_code == 0


def test_export_of_redealt_month_verifies(board, tmp_path):
    board.update_settings(
        board={"games": [TROVE]},
        tournament={"deals": "raw", "hands_per_day": 1, "free_hands_per_day": 0},
    )
    board.run_command("maintain")
    board.take_hand(board.begin_call("Ada"))
    old_cards = list_deal_cards(board, board.get_current_month(TROVE))
    board.clock.advance_time(days=1)
    run_maintenance_in_future(board, days=22)
    board.run_command("month", "reopen", "--yes")
    board.run_command("maintain")
    new_cards = list_deal_cards(board, board.get_current_month(TROVE))
    kept_days = [
        day for (day, number), cards in new_cards.items() if cards == old_cards[day, number]
    ]
    assert (kept_days, len(new_cards)) == (list(range(1, 10)), 31)
    board.clock.set_time("2027-04-01 12:00")
    board.seed_month().run_command("maintain")
    export_path = tmp_path / "export.json"
    export_path.write_text(board.run_command("deals", "export", TROVE, "2027-03").stdout)
    stdout = board.run_command("deals", "verify", export_path).stdout
    assert "Of its 31 deals, 9 follow from a former secret" in stdout


@pytest.mark.parametrize("is_reopened", [False, True])
def test_restore_of_earlier_backup_puts_no_published_deal_in_play(
    multi_backend_board, tmp_path, is_reopened
):
    board = multi_backend_board
    open_hand = seed_past_and_current_day(board)
    board.run_command("backup", tmp_path / "saved.db")
    run_maintenance_in_future(board, days=21)
    if is_reopened:
        board.run_command("month", "reopen", "--yes")
    output = board.run_command("restore", tmp_path / "saved.db", "--yes")
    assert output.exit_code == 0, output.stderr
    assert "A wrong clock sealed Treasure Trove 2027-03: Its deals were published" in output.stderr
    secrets = [secret for (secret,) in execute_sql(board, "SELECT secret FROM months")]
    assert secrets and open_hand.month.secret not in secrets
    assert execute_sql(board, "SELECT max(day) FROM deals") == [(9,)]
    assert execute_sql(board, "SELECT day FROM hands") == [(9,), (9,)]
    assert board.run_command("check").exit_code == 0


def test_redealt_month_that_ends_unshuffled_is_sealed_with_its_hands(board):
    seed_past_and_current_day(board)
    run_maintenance_in_future(board, days=21)
    board.run_command("month", "reopen", "--yes")
    board.clock.set_time("2027-04-01 12:00")
    stdout = board.seed_month().run_command("maintain").stdout
    assert "Sealed Treasure Trove 2027-03, won by Ada" in stdout


async def test_status_maintain_serve_and_lobby_report_early_sealing(board, caplog):
    seed_month_in_progress(board)
    run_maintenance_in_future(board)
    [warning] = get_status_warnings(board)
    assert "says 2027-03-09, but 2027-03 was sealed when it said 2028-03-09" in warning
    assert warning.endswith(REOPEN_COMMAND)
    assert board.run_command("maintain").stderr == warning + "\n"
    async with board.run_server() as server:
        await wait_until(lambda: warning in caplog.messages)
        bob = await server.log_in("Bob")
        await bob.expect_text("Closed by a wrong clock")
        await bob.type_and_expect(
            "1p", f"A wrong clock closed this month. The sysop can run: {REOPEN_COMMAND}"
        )
        assert board.run_command("month", "reopen", "--yes").exit_code == 0
        await bob.type_and_expect("q1", "Resume")
        lines = ("closed your Treasure Trove hand. It is", "open again, just as you left it.")
        await bob.type_and_expect("i", "INBOX", *lines)
        await bob.type_and_expect("qp", "just as you left it", "Score 1,")
    assert [record.levelno for record in caplog.records if record.message == warning] == [
        logging.WARNING
    ]


async def test_early_sealing_during_hand_shows_cause_to_player(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2p", "Cleared 0")
    month = server.board.get_current_month(TRIPLES)
    execute_sql(server.board, f"UPDATE months SET sealed_at = 2000000000000 WHERE id = {month.id}")
    execute_sql(server.board, "UPDATE hands SET finished_at = 2000000000000")
    await ada.type_and_expect(
        "qwe", f"A wrong clock closed this month. The sysop can run: {REOPEN_COMMAND}"
    )


def test_reopen_discards_future_hands_and_notifies_player(multi_backend_board):
    board = multi_backend_board
    open_hand = seed_month_in_progress(multi_backend_board)
    expected_tables = dump_tournament_tables(board)
    run_maintenance_in_future(board, callback=lambda: board.play_hand("Bob", 500, finish=False))
    with pytest.raises(RequestError, match="wrong clock"):  # the future hand is not resumed
        board.take_hand(board.begin_call("Bob"))
    output = board.run_command("month", "reopen", "--yes")
    assert "2028-03 has not come yet. It is thrown away, with its 1 hand." in output.stderr
    assert dump_tournament_tables(board) == expected_tables
    assert board.take_hand(board.begin_call("Bob")).id == open_hand.id
    assert execute_sql(
        board, "SELECT * FROM notices WHERE text LIKE '%hands of 2028-03 do not count.'"
    )
    assert not execute_sql(
        board, f"SELECT * FROM calls WHERE started_at > {board.clock().timestamp()}e3"
    )


def test_reopen_discards_next_month_and_keeps_previous_month_sealed(board):
    board.clock.set_time("2027-02-10 12:00")
    board.seed_month().play_hand("Ada", 1000)
    board.clock.set_time("2027-03-30 12:00")
    seed_month_in_progress(board)
    assert (
        "Sealed Treasure Trove 2027-02"
        in board.seed_month("2027-04-01").run_command("maintain").stdout
    )
    run_maintenance_in_future(board)
    assert board.run_command("month", "reopen", "--yes").exit_code == 0
    months = execute_sql(
        board, "SELECT DISTINCT first_day, sealed_at IS NULL FROM months ORDER BY 1"
    )
    assert months == [("2027-02-01", False), ("2027-03-01", True)]
    assert [str(winner.first_day) for winner in board.read(read_hall_of_fame, TROVE)] == [
        "2027-02-01"
    ]
    assert (
        "Would shuffle Treasure Trove 2027-04" in board.run_command("maintain", "--dry-run").stdout
    )


def test_reopen_restores_hands_closed_by_interrupted_sealing(board):
    open_hand = seed_month_in_progress(board)
    closes_at_ms = int(open_hand.closes_at.timestamp() * 1000)
    execute_sql(
        board,
        f"UPDATE hands SET finished_at = {closes_at_ms} WHERE id = {open_hand.id}",
    )
    output = board.run_command("month", "reopen", "--yes")
    assert "1 open again" in output.stdout
    assert "secret" not in output.stdout
    assert board.take_hand(board.begin_call("Bob")).id == open_hand.id


def test_second_reopen_completes_interrupted_reopen(board, monkeypatch):
    seed_month_in_progress(board)
    expected_tables = dump_tournament_tables(board)
    run_maintenance_in_future(board, callback=lambda: board.play_hand("Bob", 500))
    with monkeypatch.context() as patch:
        patch.setattr(rulings, "delete_reset_month", lambda *_: None)
        board.run_command("month", "reopen", "--yes")
    assert REOPEN_COMMAND in get_status_warnings(board)[0]
    assert board.run_command("month", "reopen", "--yes").exit_code == 0
    assert dump_tournament_tables(board) == expected_tables


@pytest.mark.parametrize(
    ("clock_time", "answer", "expected_error"),
    [
        ("2027-06-20 12:00", "y", "nothing to reopen"),
        ("1970-01-01 00:01", "y", "cannot be right"),
        ("2027-03-20 12:00", "y", "it is the clock that is behind"),
        ("2027-05-20 12:00", "n", "Nothing was changed"),
    ],
)
def test_rejected_or_declined_reopen_changes_nothing(board, clock_time, answer, expected_error):
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 0})
    for month in range(3, 7):
        board.clock.set_time(f"2027-0{month}-09 12:00")
        board.seed_month().play_hand("Ada", 1000)
    assert board.run_command("maintain").exit_code == 0
    expected_tables = dump_tables(board)
    board.clock.set_time(clock_time)
    output = board.run_command("month", "reopen", stdin=answer)
    assert (output.exit_code, expected_error in output.stderr) == (1, True), output
    assert dump_tables(board) == expected_tables
