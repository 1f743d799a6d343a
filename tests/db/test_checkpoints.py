"""SQLite WAL checkpoints, and flushing to the drive."""

import os
import sqlite3
import sys
from contextlib import closing

import pytest

from doorserver.db.engines import WAL_LIMIT_BYTES
from doorserver.db.models import News
from doorserver.db.sqlite_file_monitor import SqliteFileMonitor
from doorserver.db.urls import DATABASE_FILE
from doorserver.services.backups import create_backup
from doorserver.utils.files import create_file_if_missing

PAGE_COUNT = 100
PAGE_BYTES = 4096
F_FULLFSYNC = 51


def write_pages(database, now):
    with database.write() as db:
        db.add(News(created_at=now, text="x" * PAGE_BYTES * PAGE_COUNT))


def test_connection_disables_autocheckpoint_and_enables_fullfsync(board):
    with board.installation.database.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1


def test_checkpoint_bounds_wal_size_and_blocks_other_writers(board, monkeypatch):
    databases = (board.installation.database, board.open_installation().database)
    data_dir = board.data_dir
    execute_statement = SqliteFileMonitor._execute_statement
    checkpoints = []

    def execute_with_competing_writer(monitor, statement):
        with (
            closing(sqlite3.connect(data_dir / DATABASE_FILE, timeout=0)) as writer,
            pytest.raises(sqlite3.OperationalError, match="locked"),
        ):
            writer.execute("BEGIN IMMEDIATE")
        checkpoints.append(execute_statement(monitor, statement))

    monkeypatch.setattr(SqliteFileMonitor, "_execute_statement", execute_with_competing_writer)
    for index in range(40):
        write_pages(databases[index % 2], board.clock())
        wal_path = data_dir / f"{DATABASE_FILE}-wal"
        assert wal_path.stat().st_size < WAL_LIMIT_BYTES + 3 * PAGE_BYTES * PAGE_COUNT
    assert 3 <= len(checkpoints) <= 8


def test_checkpoint_between_writes_resets_wal_and_next_write_runs_none(board, monkeypatch):
    database = board.installation.database
    wal_path = board.data_dir / f"{DATABASE_FILE}-wal"
    while wal_path.stat().st_size <= WAL_LIMIT_BYTES:
        write_pages(database, board.clock())
    database.checkpoint_between_writes()
    later_checkpoints = []
    monkeypatch.setattr(
        SqliteFileMonitor, "_execute_statement", lambda _, sql: later_checkpoints.append(sql)
    )
    write_pages(database, board.clock())
    assert (later_checkpoints, wal_path.stat().st_size) == ([], WAL_LIMIT_BYTES)


def test_long_read_defers_checkpoint_until_it_ends(board):
    database = board.installation.database
    wal_path = board.data_dir / f"{DATABASE_FILE}-wal"
    with database.read() as db:
        db.get(News, 1)
        for _ in range(15):
            write_pages(database, board.clock())
        assert wal_path.stat().st_size > WAL_LIMIT_BYTES
    write_pages(database, board.clock())
    assert wal_path.stat().st_size == WAL_LIMIT_BYTES


def test_macos_key_and_backup_files_are_flushed_with_fullfsync(board, tmp_path, monkeypatch):
    board.ensure_player("Ada")
    fcntl_calls = []
    monkeypatch.setattr("fcntl.F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(
        "fcntl.fcntl", lambda fd, command: fcntl_calls.append((os.fstat(fd).st_ino, command))
    )
    monkeypatch.setattr(sys, "platform", "darwin")
    create_file_if_missing(tmp_path / "key", lambda: b"secret")
    create_backup(board.installation.database, tmp_path / "backup.db")
    assert fcntl_calls == [
        ((tmp_path / name).stat().st_ino, F_FULLFSYNC) for name in ("key", "backup.db", "")
    ]
