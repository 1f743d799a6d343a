import asyncio
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from doorserver.maintenance import database_restore
from doorserver.maintenance.backup_verification import open_verified_backup
from doorserver.maintenance.board_backup import back_up_board
from doorserver.maintenance.restore_plan import plan_board_restore
from doorserver.services.backups import create_backup
from doorserver.utils.files import TEMP_FILE_PREFIX
from tests.support.backups import make_sql_mutator, read_player_handles
from tests.support.board import TROVE, TROVE_DEALS, encode_trove_moves
from tests.support.database import dump_tables, execute_sql


async def test_open_hand_resumes_after_restore_to_empty_data_directory(
    multi_backend_board, tmp_path
):
    board = multi_backend_board.seed_month()
    line = TROVE_DEALS[0]["par_line"]
    backup = tmp_path / "saved.db"
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        ada.type_keys("1p" + encode_trove_moves(line[:20]))
        await ada.wait_until(lambda: execute_sql(board, "SELECT move_count FROM hands") == [(20,)])
        [(points,)] = execute_sql(board, "SELECT points FROM hands")
        assert (await asyncio.to_thread(board.run_command, "backup", backup)).exit_code == 0
        result = board.run_command("restore", backup, "--yes")
        assert (result.exit_code, "stop `serve` first" in result.stderr) == (1, True)

    if board.installation.database.backend_name == "postgresql":
        execute_sql(board, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    board.close()
    shutil.rmtree(board.data_dir)
    board.update_settings()
    assert board.run_command("restore", backup, "--yes").stdout == f"Restored {backup}.\n"
    assert board.run_command("who", "--json").json == []
    async with board.run_server() as server:
        ada = await (await server.connect_terminal()).log_in("Ada")
        await ada.type_and_expect("1p", f"Score {points:,}", "quit")
    hand = board.take_hand(board.begin_call("Ada"))
    board.play_moves(hand, line[20:])
    assert hand.score.points == 25200
    assert board.run_command("check").exit_code == 0


def test_restore_requires_confirmation_and_keeps_replaced_data(board, backup_path):
    assert board.run_command("restore", backup_path, stdin="n\n").exit_code == 1
    assert len(execute_sql(board, "SELECT * FROM players")) == 2
    first_path = board.run_command("restore", backup_path, "--json", stdin="y\n").json["kept"]
    second_path = board.run_command("restore", backup_path, "--json", "--yes").json["kept"]
    assert (read_player_handles(first_path), read_player_handles(second_path)) == (
        ["Ada", "Bob"],
        ["Ada"],
    )


def test_interrupted_restore_leaves_board_unchanged(multi_backend_board, tmp_path):
    board = multi_backend_board.seed_month()
    backup_path = tmp_path / "saved.db"
    board.play_hand("Ada", 1000)
    create_backup(board.installation.database, backup_path)
    board.play_hand("Bob", 1000)
    rows = dump_tables(board)
    settings = board.installation.settings

    def raise_on_completion(label, completed_count, total_count):
        if (label, completed_count) == ("Restoring", total_count):
            raise KeyboardInterrupt

    with open_verified_backup(backup_path, settings) as backup, pytest.raises(KeyboardInterrupt):
        plan = plan_board_restore(backup.archive, settings)
        database_restore.restore_backup(backup, plan, settings, board.clock(), raise_on_completion)
    assert dump_tables(board) == rows
    board.play_hand("Cy", 1000)  # whose ids must not be Bob's


def test_restore_holds_write_lock_from_safety_backup_to_replacement(
    board, backup_path, monkeypatch
):
    def back_up_then_write(database, *arguments, **options):
        omissions = back_up_board(database, *arguments, **options)
        connection = sqlite3.connect(str(database), timeout=0)
        with closing(connection), pytest.raises(sqlite3.OperationalError, match="locked"):
            connection.execute("BEGIN IMMEDIATE")
        return omissions

    monkeypatch.setattr(database_restore, "back_up_board", back_up_then_write)
    assert read_player_handles(
        board.run_command("restore", backup_path, "--yes", "--json").json["kept"]
    ) == ["Ada", "Bob"]


def _make_file_mutator(transform):
    return lambda path: path.write_bytes(transform(path.read_bytes()))


@pytest.mark.parametrize(
    ("corrupt_file", "expected_message"),
    [
        (_make_file_mutator(lambda data: data[: len(data) // 2]), "is truncated"),
        (_make_file_mutator(lambda data: data[:-1]), "is truncated"),
        (_make_file_mutator(lambda data: data[:17]), "saved.db"),
        (_make_file_mutator(lambda data: b""), "not a doorserver backup"),
        (_make_file_mutator(lambda data: b"hello\n"), "not a doorserver backup"),
        (_make_file_mutator(lambda data: data[:8192] + b"\xff" * 8192 + data[16384:]), "saved.db"),
        (make_sql_mutator("DROP TABLE alembic_version"), "not a doorserver backup"),
        (make_sql_mutator("DROP TABLE hands"), "not a doorserver backup"),
        (make_sql_mutator("DROP TABLE news"), "no such table"),
        (make_sql_mutator("DELETE FROM players"), "broken references"),
        (make_sql_mutator("UPDATE alembic_version SET version_num = '9999'"), "newer release"),
        (lambda path: path.unlink(), "No such file"),
    ],
)
def test_invalid_backup_is_rejected_without_changes(
    board, backup_path, corrupt_file, expected_message
):
    corrupt_file(backup_path)
    rows = dump_tables(board)
    files = sorted(board.data_dir.rglob("*"))
    exit_code, _, stderr = board.run_command("restore", backup_path, "--yes")
    assert (exit_code, len(stderr.splitlines())) == (1, 1)
    assert expected_message in stderr
    assert TEMP_FILE_PREFIX not in stderr
    assert (dump_tables(board), sorted(board.data_dir.rglob("*"))) == (rows, files)


@pytest.mark.parametrize(
    "corrupt_file",
    [
        _make_file_mutator(lambda data: b"not a database" * 100),
        _make_file_mutator(lambda data: data[: len(data) // 2]),
        _make_file_mutator(lambda data: data[:-8192] + b"\xff" * 8192),
        make_sql_mutator("UPDATE alembic_version SET version_num = '9999'"),
    ],
)
def test_restore_over_unreadable_database_keeps_its_bytes(board, backup_path, corrupt_file):
    board.close()
    database_path = board.data_dir / "doorserver.db"
    corrupt_file(database_path)
    corrupt_bytes = database_path.read_bytes()
    assert board.run_command("backup", backup_path, "--yes").exit_code == 1
    safety_backup_path = board.run_command("restore", backup_path, "--yes", "--json").json["kept"]
    assert (board.data_dir / safety_backup_path).read_bytes() == corrupt_bytes
    assert execute_sql(board, "SELECT handle FROM players") == [("Ada",)]
    assert stat.S_IMODE(database_path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "statement", ["DELETE FROM players", "DROP TABLE nodes", "DROP TABLE news"]
)
def test_restore_over_incomplete_database_succeeds(board, backup_path, statement):
    board.close()
    make_sql_mutator(statement)(board.data_dir / "doorserver.db")
    assert "is kept in" in board.run_command("restore", backup_path, "--yes").stdout
    assert board.run_command("check").stdout == "Replayed 1 hand, and every total agrees.\n"


@pytest.mark.parametrize(
    "statement", ["DROP TABLE nodes", "UPDATE alembic_version SET version_num = '9999'"]
)
def test_restore_fails_while_unreadable_database_is_open(board, backup_path, statement):
    make_sql_mutator(statement)(board.data_dir / "doorserver.db")
    assert "has the database open" in board.run_command("restore", backup_path, "--yes").stderr
    assert read_player_handles(board.data_dir / "doorserver.db") == ["Ada", "Bob"]


def test_restore_updates_bulletins(board, backup_path):
    standings = board.data_dir / "bulletins" / f"{TROVE}-standings.asc"
    assert board.run_command("maintain").exit_code == 0
    assert "Bob" in standings.read_text()
    assert board.run_command("restore", backup_path, "--yes").exit_code == 0
    assert "Bob" not in standings.read_text()


def test_restore_preview_reports_backup_age_and_losses(multi_backend_board, tmp_path, monkeypatch):
    monkeypatch.setattr("doorserver.maintenance.restore_preview._COMPARED_ID_COUNT", 1)
    board = multi_backend_board.seed_month()
    backup_path = tmp_path / "board.db"
    board.play_hand("Ada", 1000)
    board.play_hand("Bob", 100, finish=False)
    board.clock.advance_time(days=365)
    board.run_command("user", "mute", "Bob")
    board.clock.advance_time(days=-365)
    board.run_command("backup", backup_path)
    assert "know the deals" not in board.run_command("restore", backup_path, stdin="n\n").stderr
    board.clock.advance_time(days=3)
    board.play_hand("Bob", 5000)
    board.play_hand("Ada", 100)
    board.play_hand("Cy", 100)
    rows_before = dump_tables(board)
    declined_result = board.run_command("restore", backup_path, stdin="n\n")
    assert dump_tables(board) == rows_before
    assert declined_result.stderr.startswith(
        "The backup is 3 days old, going by its last activity, on 2027-03-09.\n"
        "Restoring it removes 2 hands and 1 player.\n"
        "It takes back the later moves of 1 other hand.\n"
        "Players already know the deals of 3 of these"
    )
    board.clock.advance_time(days=40)
    result = board.run_command("restore", backup_path, "--yes", "--json")
    assert "removes 2 hands" in result.stderr
    assert "know the deals" not in result.stderr
    assert result.json["file"] == str(backup_path)
