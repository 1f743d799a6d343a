import shutil
import sqlite3
import stat
import subprocess
import sys

import pytest

from doorserver.services.backups import create_backup
from doorserver.utils.errors import RequestError
from tests.support.backups import TABLES_CHANGED_BY_COPY, read_player_handles
from tests.support.board import Board
from tests.support.database import dump_tables
from tests.support.external_programs import require_program


def test_backup_during_play_is_a_consistent_snapshot(multi_backend_board, tmp_path, monkeypatch):
    monkeypatch.setattr("doorserver.services.backups._PAGES_PER_STEP", 40)
    board = multi_backend_board.seed_month()
    player_numbers = iter(range(1000))
    board.play_hand("Ada", 1000)
    rows_before = dump_tables(board, TABLES_CHANGED_BY_COPY)
    create_backup(
        board.installation.database,
        tmp_path / "b.db",
        lambda *_: board.play_hand(f"P{next(player_numbers)}", 100),
    )
    assert next(player_numbers) > 1
    assert board.run_command("restore", tmp_path / "b.db", "--yes").exit_code == 0
    assert dump_tables(board, TABLES_CHANGED_BY_COPY) == rows_before


def test_backup_over_file_with_stale_wal_restores_current_rows(board, backup_path, tmp_path):
    for suffix in ("db", "db-wal"):
        shutil.copy(board.data_dir / f"doorserver.{suffix}", tmp_path / f"copied.{suffix}")
    board.play_hand("Cy", 1000)
    rows = dump_tables(board, TABLES_CHANGED_BY_COPY)
    assert board.run_command("backup", tmp_path / "copied.db", "--yes").exit_code == 0
    assert board.run_command("restore", tmp_path / "copied.db", "--yes").exit_code == 0
    assert dump_tables(board, TABLES_CHANGED_BY_COPY) == rows


def test_backup_to_invalid_or_unconfirmed_target_fails(board, backup_path, tmp_path):
    assert board.run_command("backup", backup_path).exit_code == 1
    assert read_player_handles(backup_path) == ["Ada"]
    for name in ("doorserver.db", "doorserver.db-wal"):
        assert "own database" in board.run_command("backup", board.data_dir / name, "--yes").stderr
    assert "is not a file" in board.run_command("backup", tmp_path).stderr
    assert "Nothing can be written" in board.run_command("backup", tmp_path / "no" / "b.db").stderr
    assert (
        "no board"
        in Board(tmp_path / "mistyped").run_command("backup", backup_path, "--yes").stderr
    )
    assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600


def test_backup_of_empty_database_fails_and_keeps_old_file(board, backup_path, postgres_url):
    (board.data_dir / "wiped.db").touch()
    for url in (postgres_url, "sqlite:///wiped.db"):
        board.update_settings(database={"url": url})
        assert "is empty" in board.run_command("backup", backup_path, "--yes").stderr
    assert read_player_handles(backup_path) == ["Ada"]


def test_backup_of_closed_database_on_full_disk_succeeds(board, backup_path, tmp_path):
    board.close()
    (tmp_path / "full").mkdir()
    # In the sandbox, "full" is a small tmpfs, which the script fills.
    sandbox = [require_program("bwrap"), "--dev-bind", "/", "/", "--size", "2000000"]
    script = """cp "$1"/doorserver.* "$2"; cat /dev/zero > "$2/padding"
        exec "$0" -m doorserver --data-dir "$2" backup "$3" --yes"""
    arguments = [sys.executable, board.data_dir, tmp_path / "full", backup_path]
    process = subprocess.run(
        [*sandbox, "--tmpfs", tmp_path / "full", "sh", "-c", script, *arguments],
        capture_output=True,
        text=True,
    )
    assert (process.returncode, "disk is full" in process.stderr) == (0, True), process.stderr
    assert read_player_handles(backup_path) == ["Ada", "Bob"]


def test_error_in_backup_file_is_not_reported_as_outage_of_database(board, tmp_path, monkeypatch):
    def fail_copy(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr("doorserver.services.backups._copy_pages", fail_copy)
    database = board.installation.database
    failures = []
    with (
        database.subscribe_to_failures(failures.append),
        pytest.raises(RequestError, match="could not be made: database or disk is full"),
    ):
        create_backup(database, tmp_path / "backup.db")
    assert failures == []
