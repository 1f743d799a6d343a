import json
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

from doorserver.maintenance import jobs
from doorserver.tournament.months.lifecycle import get_or_create_month
from tests.support.board import TROVE
from tests.support.database import dump_tables, execute_sql
from tests.support.maintenance import (
    InvalidResultSolver,
    list_backup_names,
    patch_trove_solver,
    seed_unsealed_month,
)


def test_dry_run_lists_actions_without_changes(board):
    seed_unsealed_month(board).seed_month()
    rows_before = dump_tables(board)
    plan = board.run_command("maintain", "--dry-run").stdout
    assert dump_tables(board) == rows_before
    assert not (board.data_dir / "backups").exists()
    assert not (board.data_dir / "bulletins").exists()
    backup = board.data_dir / "backups" / "before-sealing-2027-03.db"
    assert plan.splitlines() == [
        f"Would back up to {backup}.",
        "Would seal Treasure Trove 2027-03.",
        "Would seal Triple Take 2027-03.",
        f"Would write 8 bulletins in {board.data_dir / 'bulletins'}.",
    ]
    assert [
        action["text"] for action in board.run_command("maintain", "--json").json["actions"]
    ] == [
        f"Backed up to {backup}.",
        "Sealed Treasure Trove 2027-03, won by Ada.",
        "Sealed Triple Take 2027-03, won by nobody.",
        f"Wrote 8 bulletins in {board.data_dir / 'bulletins'}.",
    ]
    assert board.run_command("maintain").stdout == "Nothing is due.\n"
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert board.run_command("restore", backup, "--yes").exit_code == 0
    assert not board.run_command("scores", TROVE, "--month", "2027-03", "--json").json["sealed"]


def test_concurrent_seal_jobs_back_up_and_seal_once(multi_backend_board):
    installations = [
        seed_unsealed_month(multi_backend_board).open_installation(),
        multi_backend_board.open_installation(),
        multi_backend_board.open_installation(),
    ]
    barrier = threading.Barrier(len(installations))

    def run_seal_job(installation):
        barrier.wait()
        return list(jobs.SEAL_JOB.run(installation, lambda *_: None))

    with ThreadPoolExecutor(len(installations)) as pool:
        first_words = [
            line.split()[0] for lines in pool.map(run_seal_job, installations) for line in lines
        ]
    assert first_words == ["Backed", "Sealed", "Sealed"]


def test_sealing_deletes_only_excess_monthly_backups(board):
    board.update_settings(maintenance={"backups_kept": 2})
    (seed_unsealed_month(board).data_dir / "backups").mkdir()
    (board.data_dir / "backups" / "before-sealing-mine.db").touch()
    for month in ("04", "05", "06"):
        board.clock.set_time(f"2027-{month}-02 12:00")
        assert board.seed_month().run_command("maintain").exit_code == 0
    assert list_backup_names(board) == [
        f"before-sealing-{suffix}.db" for suffix in ("2027-04", "2027-05", "mine")
    ]


def test_zero_backups_kept_seals_without_backup(board):
    board.update_settings(maintenance={"backups_kept": 0})
    assert "won by Ada" in seed_unsealed_month(board).seed_month().run_command("maintain").stdout
    assert not (board.data_dir / "backups").exists()


def test_backup_and_bulletin_failures_block_sealing_but_not_shuffling(board, monkeypatch):
    monkeypatch.setattr("doorserver.cli.console._LOG_UPDATE_INTERVAL_SECONDS", 0)
    seed_unsealed_month(board).update_settings(tournament={"deals": "raw"})
    board.seed_month()  # two deals are then deleted, to force a real shuffle
    execute_sql(
        board, f"UPDATE months SET commitment = NULL WHERE id = {board.get_current_month().id}"
    )
    execute_sql(
        board, f"DELETE FROM deals WHERE month_id = {board.get_current_month().id} AND day < 3"
    )
    (board.data_dir / "backups").touch()
    (board.data_dir / "bulletins").touch()
    exit_code, stdout, stderr = board.run_command("maintain", "--json")
    report = json.loads(stdout)
    assert exit_code == 1
    assert [action["chore"] for action in report["actions"]] == ["shuffle"]
    assert [failure["chore"] for failure in report["failures"]] == ["seal", "bulletins"]
    assert "Shuffling Treasure Trove 2027-04: 100%" in stderr
    assert "Sealing must wait for a backup" in stderr
    assert board.get_current_month().commitment
    assert execute_sql(board, "SELECT * FROM winners") == []


def test_first_run_on_last_day_plans_two_months(board):
    board.clock.set_time("2027-03-31 12:00")
    plan = board.run_command("maintain", "--dry-run").stdout
    assert "shuffle Triple Take 2027-03" in plan
    assert "shuffle Triple Take 2027-04" in plan


def test_ended_unshuffled_month_is_dropped(board):
    board.write(get_or_create_month, board.installation.tournaments[TROVE], date(2027, 1, 1))
    assert "Dropped Treasure Trove 2027-01" in board.seed_month().run_command("maintain").stdout
    assert len(execute_sql(board, "SELECT * FROM months")) == 2


def test_solver_error_does_not_block_other_games_or_jobs(board, monkeypatch):
    patch_trove_solver(board, monkeypatch)
    exit_code, stdout, stderr = board.run_command("maintain")
    assert exit_code == 1
    assert "Treasure Trove 2027-03 could not be shuffled: ValueError: no such card" in stderr
    assert "in solve" in stderr
    assert "Shuffled Triple Take 2027-03" in stdout
    assert "Wrote 8 bulletins" in stdout
    assert not board.get_current_month().commitment


def test_invalid_solver_result_does_not_block_other_games(board, monkeypatch):
    patch_trove_solver(board, monkeypatch, InvalidResultSolver)
    exit_code, stdout, stderr = board.run_command("maintain")
    assert exit_code == 1
    assert "Treasure Trove 2027-03 could not be shuffled: TypeError" in stderr
    assert "Shuffled Triple Take 2027-03" in stdout
