"""Tests that timestamps written under a wrong clock are repaired once it is corrected."""

from contextlib import contextmanager
from datetime import date, timedelta

import pytest
from sqlalchemy import select

from doorserver.accounts.addresses import ADDRESS_BANNED_MESSAGE, list_active_bans
from doorserver.accounts.invites import list_active_invites
from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.sign_ins import TEMPORARY_SIGN_IN_LIFETIME, create_sign_in, find_sign_in
from doorserver.community.calls import begin_call, update_heartbeat
from doorserver.db.models import Base, FailedLogin, Player
from doorserver.db.models.base import EpochMilliseconds
from doorserver.hosting import records
from doorserver.maintenance import scheduler, timestamp_repair
from doorserver.matches.ratings import Finisher, MatchResult, store_match_result
from doorserver.utils.errors import RequestError
from tests.support.board import TROVE, wait_until
from tests.support.database import dump_tables, execute_sql, seed_all_tables
from tests.support.maintenance import list_backup_names
from tests.support.transports import SECOND_ADDRESS

ONE_YEAR_DAYS = 366
EPOCH_OFFSET_DAYS = -20886
parametrize_clock_offsets = pytest.mark.parametrize("days", [ONE_YEAR_DAYS, EPOCH_OFFSET_DAYS])


@contextmanager
def shift_clock(board, days):
    board.clock.step_wall_clock(days=days)
    yield
    board.clock.step_wall_clock(days=-days)


def test_every_timestamp_column_is_repaired_or_exempt():
    """A new column belongs in `_HISTORY_COLUMNS`, or in this test with a reason."""
    exempt_tables_by_reason = {
        "repaired by the blocking-timestamp rules": "bans invites sign_ins failed_logins nodes",
        "repaired by `month reopen`, or never compared with the clock": "months hands day_scores",
        "deleted with the other expired events": "events",
        "kept as written": "audit registration",
    }
    tables = " ".join(exempt_tables_by_reason.values()).split()
    timestamp_columns = {
        f"{table.name}.{column.name}"
        for table in Base.metadata.sorted_tables
        for column in table.columns
        if isinstance(column.type, EpochMilliseconds) and table.name not in tables
    }
    assert timestamp_columns == {
        str(column.expression) for column in timestamp_repair._HISTORY_COLUMNS
    } | {"boards.removed_at"}


@parametrize_clock_offsets
def test_repaired_ban_and_invite_keep_their_duration(multi_backend_board, days):
    board = multi_backend_board.seed_month()
    with shift_clock(board, days):
        assert board.run_command("ban", "add", "192.0.2.1", "--for", "7d").exit_code == 0
        assert board.run_command("invite", "create", "--for", "2d").exit_code == 0
    assert "Would correct 2 times" in board.run_command("maintain", "--dry-run").stdout
    assert "Corrected 2 times" in board.run_command("maintain").stdout
    now = board.clock()
    [ban] = board.read(list_active_bans, now)
    [invite] = board.read(list_active_invites, now)
    assert (ban.expires_at - now, invite.expires_at - now) == (timedelta(7), timedelta(2))
    assert "Nothing is due" in board.run_command("maintain").stdout


async def test_running_server_repairs_future_ban_so_it_expires(board, monkeypatch):
    monkeypatch.setattr(scheduler, "CHECK_INTERVAL_SECONDS", 0.01)
    board.seed_month()
    board.clock.step_wall_clock(days=15)
    async with board.run_server() as server:
        await wait_until(
            lambda: (
                scheduler.jobs.TIMESTAMP_REPAIR_JOB
                in server.connection_manager.services.scheduler._next_run_times
            )
        )
        assert board.run_command("ban", "add", SECOND_ADDRESS, "--for", "5m").exit_code == 0
        await wait_until(lambda: server.connection_manager.get_rejection_reason(SECOND_ADDRESS))
        board.clock.step_wall_clock(days=-15)
        await wait_until(lambda: board.read(list_active_bans, board.clock())[0].created_at.day == 9)
        assert (
            server.connection_manager.get_rejection_reason(SECOND_ADDRESS) == ADDRESS_BANNED_MESSAGE
        )
        board.clock.advance_time(minutes=6)
        await wait_until(lambda: not server.connection_manager.get_rejection_reason(SECOND_ADDRESS))


def test_forward_clock_step_keeps_undelivered_events(board):
    board.write(update_heartbeat, board.clock(), "node", "serve")
    assert board.run_command("ban", "add", SECOND_ADDRESS).exit_code == 0
    board.clock.step_wall_clock(days=ONE_YEAR_DAYS)
    for expected_event_count in (1, 0):
        board.write(update_heartbeat, board.clock(), "node", "serve")
        assert len(dump_tables(board)["events"]) == expected_event_count


async def test_backward_clock_step_reactivates_ban(board):
    assert (
        board.seed_month().run_command("ban", "add", SECOND_ADDRESS, "--for", "2h").exit_code == 0
    )
    board.clock.step_wall_clock(hours=3)
    async with board.run_server() as server:
        board.clock.step_wall_clock(hours=-3)
        assert (
            ADDRESS_BANNED_MESSAGE
            in await (await server.connect_terminal(source=SECOND_ADDRESS)).expect_disconnect()
        )


def test_future_failed_logins_sign_ins_and_door_usage_are_repaired(multi_backend_board):
    board = multi_backend_board.seed_month()
    ada = multi_backend_board.ensure_player("Ada")
    with shift_clock(board, ONE_YEAR_DAYS):
        future_time = board.clock()
        board.write(lambda db: db.add(FailedLogin(origin="192.0.2.1", created_at=future_time)))
        token = board.write(
            lambda db: create_sign_in(
                db, future_time, PlayerInfo.from_row(db.get_one(Player, ada)), False
            )
        )
        board.write(records.add_door_usage, "echo", ada, future_time.date(), 3600, 1, future_time)
    assert board.run_command("maintain").exit_code == 0
    assert board.read(lambda db: db.scalars(select(FailedLogin)).all()) == []
    assert board.read(find_sign_in, board.clock(), token)
    assert not board.read(find_sign_in, board.clock() + TEMPORARY_SIGN_IN_LIFETIME, token)
    assert board.read(records.read_seconds_used, ada, future_time.date()) == {}


def test_nightly_command_runs_once_per_day_despite_clock_steps(board):
    def claim_nightly_run(day):
        return board.write(records.claim_nightly_run, "echo", date.fromisoformat(day))

    days = ("2027-03-09", "1970-01-01", "2027-03-08", "2027-03-09", "2028-03-09")
    assert list(map(claim_nightly_run, days)) == [True, False, False, False, True]
    assert board.seed_month().run_command("maintain").exit_code == 0
    assert [claim_nightly_run("2027-03-09"), claim_nightly_run("2027-03-10")] == [False, True]


def test_node_with_future_heartbeat_is_not_running(multi_backend_board):
    board = multi_backend_board.seed_month()
    ada = multi_backend_board.ensure_player("Ada")
    with shift_clock(board, ONE_YEAR_DAYS):
        board.write(update_heartbeat, board.clock(), "crashed", "serve")
        board.write(begin_call, board.clock(), ada, "crashed", "telnet", None)
        assert "1 player" in board.run_command("broadcast", "Hello").stdout
    status = board.run_command("status", "--json").json
    assert (status["servers"], status["online"]) == (0, 0)
    assert board.run_command("maintain").exit_code == 0
    assert execute_sql(board, "SELECT * FROM calls WHERE ended_at IS NULL") == []
    assert board.run_command("ban", "add", "192.0.2.1").exit_code == 0
    board.clock.advance_time(minutes=11)
    board.write(update_heartbeat, board.clock(), "running", "serve")
    assert dump_tables(board)["events"] == []


def test_future_races_do_not_reduce_rating_change(board):
    def record_race(winner, loser, token):
        finishers = (
            Finisher(board.ensure_player(winner), 1, 9, 0),
            Finisher(board.ensure_player(loser), 2, 3, 0),
        )
        changes = board.write(store_match_result, MatchResult(token, board.clock(), 90, finishers))
        return changes[board.ensure_player(winner)].change

    for pair, days in ((("Ada", "Bob"), ONE_YEAR_DAYS), (("Cy", "Di"), -ONE_YEAR_DAYS)):
        with shift_clock(board, days):
            record_race(*pair, str(days))
    assert record_race("Ada", "Bob", "one") == record_race("Cy", "Di", "other")


def test_extra_days_started_on_future_date_do_not_count_today(board):
    board.update_settings(tournament={"hands_per_day": 1, "extra_days_per_day": 1})
    board.seed_month().register_board().play_todays_hands("Ada")
    with shift_clock(board, 5):
        board.play_todays_hands("Ada")
    assert board.play_hand("Ada", day=3).day == 3


def test_future_dated_backup_does_not_count_towards_retention(board):
    board.update_settings(maintenance={"backups_kept": 2})
    (board.seed_month().data_dir / "backups").mkdir()
    for month in ("2027-01", "2027-02", "2028-03"):
        (board.data_dir / f"backups/before-sealing-{month}.db").touch()
    board.clock.set_time("2027-04-01 12:00")
    assert board.seed_month().run_command("maintain").exit_code == 0
    assert [name[-10:-3] for name in list_backup_names(board)] == ["2027-02", "2027-03", "2028-03"]


@pytest.mark.parametrize("clock", ["1970-01-01 00:01", "2000-01-01 00:01", "2025-06-09 12:00"])
def test_clock_behind_is_reported_and_changes_no_rows(multi_backend_board, clock):
    board = multi_backend_board
    open_hand = seed_all_tables(board)
    correct_time = board.clock()
    rows_before = dump_tables(board)
    board.clock.set_time(clock)
    output = board.run_command("maintain")
    assert (output.exit_code, f"clock says {clock[:10]}" in output.stderr) == (0, True)
    assert board.run_command("status", "--json").json["warnings"] == [
        output.stderr.strip(),
        "Hosted door freight: It would not start.",  # from `seed_all_tables`
    ]
    assert "clock is wrong" in board.run_command("deals", "show", TROVE, clock[:10]).stderr
    assert dump_tables(board) == rows_before
    with pytest.raises(RequestError, match="clock is wrong"):
        board.take_hand(board.begin_call("Ada"))
    board.clock.now = correct_time
    assert board.take_hand(board.begin_call("Ada")).id == open_hand.id


async def test_server_started_in_1970_deals_after_clock_is_set(board, caplog):
    board.seed_month()
    board.clock.step_wall_clock(days=EPOCH_OFFSET_DAYS)
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        await ada.expect_text("Closed by a wrong clock")
        await ada.type_and_expect(
            "2p", "The board's clock is wrong: it says January 1970. Please tell"
        )
        await wait_until(lambda: "cannot be right" in caplog.text)
        board.clock.step_wall_clock(days=-EPOCH_OFFSET_DAYS)
        await ada.type_and_expect("p", "Cleared 0")
    assert board.run_command("maintain").exit_code == 0
    assert len(dump_tables(board)["months"]) == 2
    [call] = dump_tables(board)["calls"]
    assert call.started_at == call.ended_at == board.clock()
