"""Daily and monthly backups, their rotation, and the refusal to start without the database."""

import shutil
import signal
import subprocess
import sys

import pytest

from doorserver.maintenance import jobs
from doorserver.utils.errors import RequestError
from doorserver.utils.files import TEMP_FILE_PREFIX
from tests.support.backups import install_saving_door, occupy_door, read_player_handles
from tests.support.database import execute_sql
from tests.support.hosting import install_script_door
from tests.support.maintenance import list_backup_names, seed_unsealed_month
from tests.support.terminal import TIMEOUT_SECONDS

# Runs a command, and kills it at the first call of the function named by the first argument.
KILLED_COMMAND_SCRIPT = """
import os, signal, sys
from unittest import mock
from doorserver.cli.app import run
with mock.patch(sys.argv[1], lambda *_: os.kill(os.getpid(), signal.SIGKILL)):
    run(sys.argv[2:])
"""


@pytest.fixture(autouse=True)
def _enable_daily_backups(board):
    board.update_settings(maintenance={"daily_backups_kept": 2})


def run_job(board, job=jobs.DAILY_BACKUP_JOB):
    return list(job.run(board.installation, lambda *_: None))


def test_daily_backup_is_made_once_a_day_and_rotated(board):
    install_saving_door(board)
    path = board.data_dir / "backups" / "daily-2027-03-09.db"
    assert f"Would back up to {path}." in board.run_command("maintain", "--dry-run").stdout
    assert (run_job(board), run_job(board)) == ([f"Backed up to {path}."], [])
    for _ in range(2):
        board.clock.advance_time(days=1)
        run_job(board)
    backups = board.run_command("backup", "list", "--json").json
    assert [backup["file"][-13:-3] for backup in backups] == ["2027-03-11", "2027-03-10"]
    assert (backups[0]["holds"], backups[0]["doors"]) == (
        ["database", "settings", "door files"],
        ["lord"],
    )
    assert "daily-2027-03-11.db" in board.run_command("backup", "list").stdout


def test_door_in_use_at_daily_backup_is_backed_up_when_idle(board):
    board.ensure_player("Ada")
    install_saving_door(board)
    with occupy_door(board):
        assert run_job(board)[1:] == ["Lord is in use by Ada. The backup lacks its files."]
        assert run_job(board) == []
    assert (len(run_job(board)), run_job(board)) == (1, [])
    assert list_backup_names(board) == ["daily-2027-03-09.db", "daily-lord-2027-03-09.db"]


def test_door_is_backed_up_before_nightly_command(board):
    directory = install_script_door(board, "echo broken > SAVE", nightly=["./door"])
    (directory / "SAVE").write_text("intact")
    (board.data_dir / "backups").touch()
    with pytest.raises(RequestError, match="must wait for a backup"):
        run_job(board, jobs.NIGHTLY_JOB)
    (board.data_dir / "backups").unlink()
    run_job(board, jobs.NIGHTLY_JOB)
    assert (directory / "SAVE").read_text() == "broken\n"
    path = board.data_dir / "backups" / "before-nightly-echo-2027-03-09.db"
    assert board.run_command("hosted", "restore", "echo", path, "--yes").exit_code == 0
    assert (directory / "SAVE").read_text() == "intact"


def test_newest_data_survives_restore_of_old_backup_and_rotation(board, tmp_path):
    board.seed_month().play_hand("Ada", 1000)
    board.run_command("backup", tmp_path / "old.db")
    board.play_hand("Bob", 1000)
    board.clock.set_time("2027-04-02 12:00")
    run_job(board, jobs.SEAL_JOB)
    board.clock.advance_time(hours=1)
    board.ensure_player("Cy")
    run_job(board)
    board.close()
    (board.data_dir / "doorserver.db").unlink()
    assert board.run_command("restore", tmp_path / "old.db", "--yes").exit_code == 0
    for _ in range(3):
        run_job(board, jobs.SEAL_JOB)
        board.clock.advance_time(days=1)
        run_job(board)
    directory = board.data_dir / "backups"
    assert read_player_handles(directory / "before-sealing-2027-03.db") == ["Ada", "Bob"]
    assert read_player_handles(directory / "before-sealing-2027-03-2.db") == ["Ada"]
    assert read_player_handles(directory / "kept-daily-2027-04-02.db") == ["Ada", "Bob", "Cy"]


def test_sealing_that_keeps_failing_makes_one_backup(board, monkeypatch):
    seed_unsealed_month(board)
    monkeypatch.setattr(jobs, "seal_month", lambda *_: 1 / 0)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            run_job(board, jobs.SEAL_JOB)
    assert list_backup_names(board) == ["before-sealing-2027-03.db"]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_lost_database_is_refused_with_name_of_newest_backup(board, is_deleted):
    board.ensure_player("Ada")
    run_job(board)
    board.clock.advance_time(days=1)
    run_job(board)
    board.close()
    database_path = board.data_dir / "doorserver.db"
    database_path.write_bytes(b"")
    if is_deleted:
        database_path.unlink()
    newest_path = board.data_dir / "backups" / "daily-2027-03-10.db"
    for command in (["check"], ["db", "upgrade"], ["maintain"]):
        result = board.run_command(*command)
        assert (result.exit_code, f"restore {newest_path}" in result.stderr) == (1, True)
    command = [sys.executable, "-m", "doorserver", "serve"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert (process.returncode, f"restore {newest_path}" in process.stderr) == (1, True)
    assert database_path.exists() != is_deleted
    assert len(board.run_command("backup", "list", "--json").json) == 2
    assert board.run_command("restore", newest_path, "--yes").exit_code == 0
    assert execute_sql(board, "SELECT handle FROM players") == [("Ada",)]


@pytest.mark.parametrize(
    ("function", "has_database", "is_usable"),
    [
        ("database_restore.populate_database", True, True),
        ("database_restore.populate_database", False, False),
        ("restore_files._move_contents", True, False),
    ],
)
def test_killed_restore_leaves_no_empty_board_or_draft(
    board, tmp_path, function, has_database, is_usable
):
    directory = install_saving_door(board)
    board.ensure_player("Ada")
    backup_path = tmp_path / "saved.db"
    board.run_command("backup", backup_path)
    board.ensure_player("Bob")
    (directory / "PLAYER.DAT").write_text("level 12")
    board.close()
    if not has_database:
        shutil.rmtree(board.data_dir)
    command = [sys.executable, "-c", KILLED_COMMAND_SCRIPT, f"doorserver.maintenance.{function}"]
    process = subprocess.run([*command, "restore", backup_path, "--yes"], capture_output=True)
    assert process.returncode == -signal.SIGKILL, process.stderr
    result = board.run_command("user", "list")
    assert ("Bob" in result.stdout, "was interrupted" in result.stderr) == (
        is_usable,
        not is_usable,
    )
    assert list(tmp_path.rglob(f"{TEMP_FILE_PREFIX}*")) == []
    assert board.run_command("restore", backup_path, "--yes").exit_code == 0
    assert execute_sql(board, "SELECT handle FROM players") == [("Ada",)]
