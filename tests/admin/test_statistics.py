"""Usage statistics, from real calls to the `stats` command."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from doorserver.community import usage
from doorserver.community.usage import UsageDelta, UsageMeter, add_usage
from doorserver.db.models import Board, Player
from doorserver.maintenance.timestamp_repair import repair_timestamps
from doorserver.utils.errors import StorageError
from tests.support.board import TRIPLES, TROVE, wait_until
from tests.support.database import dump_tables, seed_usage
from tests.support.hosting import enter_door, install_script_door


def read_statistics(board, *options):
    return board.run_command("stats", "--json", *options).json


def summarize_group(statistics, label):
    return {
        row[label]: (row["calls"], row["minutes"], row["players"])
        for row in statistics[f"{label}s"]
    }


def use_fake_stopwatch(server):
    meter = server.connection_manager.services.usage_meter
    meter.monotonic_clock = server.board.clock.get_monotonic_seconds


async def hang_up(server, terminal):
    await terminal.close()
    await wait_until(lambda: not server.connection_manager.calls)


def add_to_new_board(db, now, player_id, tag):
    member_board = Board(tag=tag, added_at=now)
    db.add(member_board)
    db.flush()
    db.get_one(Player, player_id).board_id = member_board.id


async def test_calls_are_counted_by_game_board_and_day(multi_backend_board):
    board = multi_backend_board.seed_month()
    board.update_settings(limits={"idle_seconds": 86_400})
    board.ensure_player("Ada")
    board.write(add_to_new_board, board.clock(), board.ensure_player("Bob"), "FAR")
    async with board.run_server() as server:
        use_fake_stopwatch(server)
        for handle, game_key, minutes in (("Ada", "1", 5), ("Ada", "2", 7), ("Bob", "1", 20)):
            terminal = await server.log_in(handle)
            board.clock.advance_time(minutes=1)
            await terminal.type_and_expect(game_key, "Practice")
            board.clock.advance_time(minutes=minutes)
            await hang_up(server, terminal)
    statistics = read_statistics(board)
    assert (statistics["month"], statistics["calls"], statistics["players"]) == ("2027-03", 3, 2)
    assert summarize_group(statistics, "game") == {TROVE: (2, 25, 2), TRIPLES: (1, 7, 1)}
    assert summarize_group(statistics, "board") == {"FAR": (1, 21, 1), None: (2, 14, 1)}
    assert summarize_group(statistics, "day") == {"2027-03-09": (3, 35, 2)}


async def test_open_call_is_stored_periodically_and_ignores_wall_clock_steps(server, monkeypatch):
    board = server.board
    monkeypatch.setattr(usage, "CHECKPOINT_INTERVAL_SECONDS", 1)
    use_fake_stopwatch(server)
    await server.log_in("Ada")
    board.clock.step_wall_clock(hours=3)
    board.clock.advance_time(minutes=2)
    await wait_until(
        lambda: (
            dump_tables(board)["daily_usage"][:1]
            and dump_tables(board)["daily_usage"][0].milliseconds
        )
    )
    assert summarize_group(read_statistics(board), "day") == {"2027-03-09": (1, 2, 1)}


def test_checkpoint_reaches_every_open_call_once_in_bounded_batches(monkeypatch):
    monkeypatch.setattr(usage, "MAX_PLAYERS_PER_WRITE", 4)
    meter = UsageMeter(lambda: date(2027, 3, 9))
    start_time = meter.monotonic_clock()
    meter.monotonic_clock = lambda: start_time
    player_ids = range(10)
    for player_id in player_ids:
        meter.start_call(player_id, "")
    meter.monotonic_clock = lambda: start_time + 40
    batches = []
    for _ in range(4):
        meter.checkpoint_if_due()
        with meter.take_deltas(player_ids) as deltas:
            batches.append([delta.player_id for delta in deltas if delta.milliseconds == 40_000])
    assert [len(batch) for batch in batches] == [4, 4, 2, 0]
    assert set().union(*batches) == set(player_ids)


async def test_door_statistics_survive_pruning_door_removal_and_player_deletion(board):
    install_script_door(board.seed_month())
    board.ensure_player("Ada")
    async with board.run_server() as server:
        terminal = await enter_door(await server.log_in("Ada"), "Say something")
        await hang_up(server, terminal)
    statistics = read_statistics(board)
    assert summarize_group(statistics, "door") == {"echo": (1, 0, 1)}
    board.update_settings(maintenance={"call_log_days": 1})
    board.clock.advance_time(days=5)
    assert "old call" in board.run_command("maintain").stdout
    assert board.run_command("hosted", "remove", "echo", "--yes").exit_code == 0
    assert board.run_command("user", "delete", "Ada", "--yes").exit_code == 0
    assert read_statistics(board) == statistics


def test_month_option_selects_whole_month_and_counts_each_player_once(multi_backend_board):
    board = multi_backend_board
    for day in ("2027-01-31", "2027-02-01", "2027-02-28", "2027-03-01"):
        seed_usage(board, "Ada", "board", "", minutes=1000, day=day)
    assert board.run_command("stats", "--month", "2027-02").stdout.splitlines()[0] == (
        "February 2027: 2 calls, 2,000 minutes, 1 player."
    )
    assert board.run_command("stats", "--month", "2026-02").stdout == (
        "February 2026: 0 calls, 0 minutes, 0 players.\n"
    )
    assert "Did you mean 2027-02?" in board.run_command("stats", "--month", "feb 2027").stderr


def test_merged_players_count_as_one_even_for_usage_stored_later(multi_backend_board):
    board = multi_backend_board
    source_id = board.ensure_player("Ada2")
    for handle in ("Ada", "Ada2"):
        seed_usage(board, handle, "board", "", minutes=10)
    assert board.run_command("user", "merge", "Ada2", "Ada", "--yes").exit_code == 0
    board.write(add_usage, [UsageDelta("board", date(2027, 3, 9), "", source_id, 0, 60_000)])
    assert summarize_group(read_statistics(board), "board") == {None: (2, 21, 1)}


def test_wrongly_dated_usage_is_moved_to_today(multi_backend_board):
    board = multi_backend_board.seed_month()
    for day in ("1970-01-01", "2027-03-09", "2028-03-09"):
        seed_usage(board, "Ada", "board", "", minutes=1, day=day)
    assert repair_timestamps(board.installation) == 1
    assert repair_timestamps(board.installation, include_history=True) == 1
    assert summarize_group(read_statistics(board), "day") == {"2027-03-09": (3, 3, 1)}


def test_usage_is_buffered_again_after_failed_write_and_nested_visit_counts_once():
    meter = UsageMeter(lambda: date(2027, 3, 9))
    timer = meter.start_call(7, "")
    with timer.visit_game(TROVE), timer.visit_game(TROVE):
        pass
    with pytest.raises(StorageError), meter.take_deltas([7]):
        raise StorageError("The disk is full.")
    with meter.take_deltas(meter.list_pending_player_ids()) as deltas:
        assert [delta.code for delta in deltas if delta.call_count] == ["", TROVE]
    assert meter.list_pending_player_ids() == []


def test_upgrade_initializes_statistics_from_call_log_and_door_times(board):
    path = board.data_dir / "doorserver.db"
    shutil.copyfile(Path(__file__).parents[1] / "releases" / "2.0.0.db", path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE calls SET ended_at = started_at + 120000")
        [call_count] = connection.execute("SELECT count(*) FROM calls").fetchone()
    board.clock.set_time("2027-04-02 13:00")
    months = [read_statistics(board, "--month", month) for month in ("2027-03", "2027-04")]
    assert sum(month["calls"] for month in months) == call_count > 0
    assert sum(month["minutes"] for month in months) == 2 * call_count
    assert summarize_group(months[1], "door") == {"freight": (1, 1, 1)}


async def test_sysop_menu_shows_each_table_and_earlier_months(server):
    board = server.board
    install_script_door(board)
    seed_usage(board, "Ada", "game", TROVE, minutes=1234)
    seed_usage(board, "Ada", "door", "echo", minutes=77)
    seed_usage(board, "Ada", "board", "FAR", minutes=4321, day="2027-02-03")
    assert board.run_command("user", "promote", "Ada").exit_code == 0
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("!s", "Games in March 2027", "Treasure Trove", "1,234")
    await terminal.type_and_expect("d", "Echo", "77")
    await terminal.type_and_expect("e", "Doors in February 2027", "Nothing was recorded.")
    await terminal.type_and_expect("b", "FAR", "4,321")
    await terminal.type_and_expect("y", "Wed 3 Feb")
    await terminal.type_and_expect("l", "Days in March 2027")
