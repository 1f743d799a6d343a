"""SQLite files that are moved, deleted or replaced while the server has them open."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from doorserver.db.urls import DATABASE_FILE
from doorserver.utils.clock import read_system_clock
from doorserver.utils.errors import StorageError
from tests.support.door_clients import DoorClients, wait_for_exit_code
from tests.support.process import spawn_server
from tests.support.terminal import TIMEOUT_SECONDS, TerminalClient
from tests.support.transports import count_stored_moves

EXPECTED_ERROR_TEXT = "while doorserver had it open"


def replace_directory(data_dir):
    # Copy in a subprocess: closing a source file in this process would release SQLite's POSIX locks
    # on it.
    subprocess.run(["cp", "-a", data_dir, f"{data_dir}.copy"], check=True)
    data_dir.rename(f"{data_dir}.old")
    Path(f"{data_dir}.copy").rename(data_dir)


def replace_file(data_dir):
    (data_dir.parent / "backup.db").replace(data_dir / DATABASE_FILE)


def overwrite_file(data_dir):
    subprocess.run(["cp", data_dir.parent / "empty.db", data_dir / DATABASE_FILE], check=True)


def make_file_deleter(suffix):
    return lambda data_dir: (data_dir / f"{DATABASE_FILE}{suffix}").unlink()


FILE_FAULTS = {
    "directory replaced": replace_directory,
    "directory moved": lambda data_dir: data_dir.rename(f"{data_dir}.old"),
    "directory deleted": shutil.rmtree,
    "file replaced": replace_file,
    "file overwritten": overwrite_file,
    "file truncated": lambda data_dir: os.truncate(data_dir / DATABASE_FILE, 8192),
    "file emptied": lambda data_dir: os.truncate(data_dir / DATABASE_FILE, 0),
    "file deleted": make_file_deleter(""),
    "log deleted": make_file_deleter("-wal"),
    "index deleted": make_file_deleter("-shm"),
}


@pytest.fixture
def hand(board, tmp_path):
    """Provide Ada's open hand, with three moves that are only in the WAL and in no backup."""
    board.ensure_player("Ada")
    board.run_command("backup", tmp_path / "empty.db")
    board.seed_month().run_command("backup", tmp_path / "backup.db")
    board.close()
    hand = board.take_hand(board.begin_call("Ada"))
    assert board.play_moves(hand, "ddd")
    return hand


@pytest.mark.parametrize("fault_name", FILE_FAULTS)
def test_write_and_read_fail_after_file_fault(board, hand, fault_name):
    FILE_FAULTS[fault_name](board.data_dir)
    with pytest.raises(StorageError, match=f"{DATABASE_FILE}.* {EXPECTED_ERROR_TEXT}"):
        board.play_moves(hand, "d")
    # A read must also fail, or the move could be read back and reported as stored.
    with pytest.raises(StorageError, match=EXPECTED_ERROR_TEXT):
        count_stored_moves(board)


def test_overwrite_with_older_copy_of_same_size_is_detected(board, hand):
    copy_directory = board.data_dir.with_name("copy")
    subprocess.run(["cp", "-a", board.data_dir, copy_directory], check=True)
    assert board.play_moves(hand, "d")
    subprocess.run(["cp", *copy_directory.glob(f"{DATABASE_FILE}*"), board.data_dir], check=True)
    with pytest.raises(StorageError, match=f"overwritten with an older copy {EXPECTED_ERROR_TEXT}"):
        board.play_moves(hand, "d")


@pytest.mark.parametrize("writes_after_checkpoint", ["", "d"])
def test_overwritten_main_file_of_same_size_is_refused_until_restore(
    board, hand, writes_after_checkpoint
):
    path = board.data_dir / DATABASE_FILE
    subprocess.run(["cp", path, board.data_dir.parent / "older"], check=True)
    assert board.play_moves(hand, "d")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
    board.play_moves(hand, writes_after_checkpoint)
    assert path.stat().st_size == (board.data_dir.parent / "older").stat().st_size
    subprocess.run(["cp", board.data_dir.parent / "older", path], check=True)
    with pytest.raises(StorageError, match="overwritten with an older copy"):
        board.play_moves(hand, "d")
    board.close()
    result = board.run_command("check")
    assert (result.exit_code, "mixture of two databases" in result.stderr) == (1, True)
    assert board.run_command("restore", board.data_dir.parent / "backup.db", "--yes").exit_code == 0
    assert board.run_command("check").exit_code == 0


def test_play_continues_after_vacuum_shrinks_file(board, hand):
    path = board.data_dir / DATABASE_FILE
    sizes = []
    for script in (
        "CREATE TABLE padding AS SELECT zeroblob(1000000)",
        "DROP TABLE padding; VACUUM",
    ):
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"{script}; PRAGMA wal_checkpoint(TRUNCATE)")
        sizes.append(path.stat().st_size)
        assert board.play_moves(hand, "d")
    assert sizes[1] < sizes[0]
    assert count_stored_moves(board) == 5


def test_write_counter_wraparound_is_not_reported_as_overwrite(board, hand):
    for write_count in (2**30 - 1, 2**31 - 2):
        with closing(sqlite3.connect(board.data_dir / DATABASE_FILE)) as connection:
            connection.execute(f"PRAGMA user_version={write_count}")
        assert board.play_moves(hand, "ddd")


@pytest.mark.parametrize("suffix", ["-wal", "-shm"])
def test_moves_in_deleted_wal_are_checkpointed(board, hand, suffix):
    make_file_deleter(suffix)(board.data_dir)
    with pytest.raises(StorageError):
        board.installation.database.check_files()
    # Copy the file before a clean shutdown, because the process could be killed first.
    subprocess.run(
        ["cp", board.data_dir / DATABASE_FILE, board.data_dir / "without-wal.db"], check=True
    )
    with closing(sqlite3.connect(board.data_dir / "without-wal.db")) as connection:
        assert connection.execute("SELECT move_count FROM hands").fetchall() == [(3,)]


def test_stale_wal_is_not_applied_to_replacement_file(board, hand):
    replace_file(board.data_dir)
    board.close()
    assert board.run_command("check").stdout == "Replayed 0 hands, and every total agrees.\n"
    assert board.play_hand("Ada", 1000).score.points >= 1000


def test_new_connection_does_not_recreate_deleted_database(board, hand):
    board.installation.database.engine.dispose()
    make_file_deleter("")(board.data_dir)
    with pytest.raises(StorageError, match="moved or deleted"):
        count_stored_moves(board)
    assert not (board.data_dir / DATABASE_FILE).exists()


@pytest.fixture
def real_time_board(board):
    """Provide a closed board, seeded for the system clock's month, for a subprocess to open."""
    board.clock.now = read_system_clock()
    board.seed_month().ensure_player("Ada")
    board.close()
    return board


async def test_replaced_directory_stops_server_with_displayed_moves_stored(real_time_board):
    async with spawn_server() as (process, port, _):
        terminal = await (await TerminalClient.connect(port)).log_in("Ada")
        await terminal.start_trove_hand()
        await terminal.type_and_expect("\r", "Hand 1 of", "║ 32", "quit")
        replace_directory(real_time_board.data_dir)
        terminal.type_keys("\r\r")
        assert "its records have been moved" in await terminal.expect_disconnect()
        await terminal.close()
        assert await asyncio.wait_for(process.wait(), TIMEOUT_SECONDS) == 1
        log = (await process.stderr.read()).decode()
    assert str(real_time_board.data_dir / DATABASE_FILE) in log.splitlines()[-1]
    assert EXPECTED_ERROR_TEXT in log.splitlines()[-1]
    assert "Traceback" not in log
    assert count_stored_moves(real_time_board) == 1


@pytest.mark.parametrize("command", ["door", "play"])
async def test_moved_directory_stops_standalone_door_and_play(real_time_board, tmp_path, command):
    async with DoorClients(tmp_path) as doors:
        if command == "door":
            terminal = await doors.spawn_door()
            await terminal.expect_text("Treasure Trove")
        else:
            terminal = await (await doors.spawn_command("play")).log_in("Ada")
        real_time_board.data_dir.rename(tmp_path / "moved")
        await terminal.expect_text(EXPECTED_ERROR_TEXT)
        assert await wait_for_exit_code(terminal) == 1
    assert not real_time_board.data_dir.exists()
