import json
import stat

import pytest

from tests.support.database import dump_tables, execute_sql, seed_all_tables

REPAIRABLE_CORRUPTIONS = {
    "UPDATE hands SET points = 7, won = false WHERE id = 1": "Ada's hand 1 of day 9 has points 7",
    "UPDATE hands SET scored_at = 0 WHERE id = 2": "Zoë's hand 1 of day 9 has scored_at",
    "UPDATE day_scores SET points = 1 WHERE day = 9": "Ada's total for day 9 has points 1 for",
    "UPDATE day_scores SET day = 20 WHERE day = 2": "Ada's total for day 20 should not be there",
    "DELETE FROM month_scores": "Zoë's month's total is missing",
    "UPDATE winners SET total = 5": "Ada's place in the hall of fame has total 5 for 30200",
    "DELETE FROM winners": "Ada's place in the hall of fame is missing",
}


def test_each_corrupt_total_is_reported_and_repaired(board):
    seed_all_tables(board)
    expected_rows = dump_tables(board, exclude=["audit"])
    assert board.run_command("check").stdout == "Replayed 5 hands, and every total agrees.\n"
    for statement, expected_message in REPAIRABLE_CORRUPTIONS.items():
        execute_sql(board, statement)
        corrupt_rows = dump_tables(board)
        exit_code, stdout, stderr = board.run_command("check")
        assert (exit_code, expected_message in stdout, "`check --repair` can fix" in stderr) == (
            1,
            True,
            True,
        ), stdout
        assert dump_tables(board) == corrupt_rows
        report = board.run_command("check", "--repair", "--json").json
        assert report["repaired"]
        assert (board.data_dir / report["backup"]).exists()
        assert dump_tables(board, exclude=["audit"]) == expected_rows


def test_one_repair_fixes_all_corrupt_totals(multi_backend_board):
    seed_all_tables(multi_backend_board)
    expected_rows = dump_tables(multi_backend_board, exclude=["audit"])
    for statement in REPAIRABLE_CORRUPTIONS:
        execute_sql(multi_backend_board, statement)
    assert "every total agrees" in multi_backend_board.run_command("check", "--repair").stdout
    assert dump_tables(multi_backend_board, exclude=["audit"]) == expected_rows


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        ("UPDATE hands SET moves = ''", "does not replay: it has 0 of its"),
        ("UPDATE hands SET moves = 'zz@1 ', move_count = 1", "does not replay"),
        ("UPDATE hands SET moves = 'zz'", "does not replay"),
        ("UPDATE deals SET attempt = 2 WHERE day = 30", "do not match its commitment"),
        ("DELETE FROM deals WHERE day = 9", "its deal is missing"),
        ("UPDATE months SET game = 'gone' WHERE game = 'treasure-trove'", "not installed"),
    ],
)
def test_corrupt_moves_or_deals_are_reported_and_unchanged(board, statement, expected_message):
    board.seed_month().play_hand("Ada", 1000)
    execute_sql(board, statement)
    rows = dump_tables(board)
    exit_code, stdout, _ = board.run_command("check", "--repair", "--json")
    assert exit_code == 1
    assert any(
        expected_message in difference["text"] for difference in json.loads(stdout)["differences"]
    )
    assert dump_tables(board) == rows


def test_repair_updates_bulletins(board):
    board.seed_month().play_hand("Ada", 1000)
    execute_sql(board, "DELETE FROM month_scores")
    execute_sql(board, "DELETE FROM day_scores")
    standings = board.data_dir / "bulletins" / "treasure-trove-standings.asc"
    assert board.run_command("maintain").exit_code == 0
    assert "Ada" not in standings.read_text()
    assert board.run_command("check", "--repair").exit_code == 0
    assert "Ada" in standings.read_text()


def test_repair_excludes_void_hand_from_totals(board):
    board.seed_month().play_hand("Ada", 1000)
    board.play_hand("Ada", 2000)
    execute_sql(board, "UPDATE hands SET void_reason = 'a fault' WHERE id = 1")
    assert board.run_command("check").exit_code == 1
    assert board.run_command("check", "--repair").exit_code == 0
    assert execute_sql(board, "SELECT points FROM month_scores") == execute_sql(
        board, "SELECT points FROM hands WHERE id = 2"
    )


def test_world_readable_database_is_reported_and_made_private(board):
    database = board.data_dir / "doorserver.db"
    assert board.run_command("check").stderr == ""  # the file has the mode that doorserver gave it
    database.chmod(0o644)
    assert f"able to read {database}." in board.run_command("check").stderr
    board.run_command("check", "--repair")
    assert stat.S_IMODE(database.stat().st_mode) == 0o600


def test_world_readable_settings_with_password_are_reported(board, postgres_url):
    board.update_settings(database={"url": f"{postgres_url}?password=unasked"})
    settings = board.data_dir / "doorserver.toml"
    settings.chmod(0o644)
    assert f"able to read {settings}." in board.run_command("check").stderr


def test_worker_processes_report_same_discrepancies_as_one_process(board, monkeypatch):
    seed_all_tables(board)
    execute_sql(board, "UPDATE hands SET points = points + 1")
    execute_sql(board, "UPDATE hands SET moves = 'zz@1 ', move_count = 1 WHERE id = 1")
    expected_report = board.run_command("check", "--json").stdout
    assert expected_report.count("'s hand ") == 5

    monkeypatch.setattr("doorserver.maintenance.hand_replay.MIN_HANDS_FOR_WORKERS", 0)
    monkeypatch.setattr("doorserver.maintenance.integrity_check.BATCH_ROWS", 1)

    assert board.run_command("check", "--json").stdout == expected_report
