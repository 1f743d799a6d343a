from tests.support.backups import TABLES_CHANGED_BY_COPY, make_sql_mutator
from tests.support.database import dump_tables, seed_all_tables


def test_copy_to_postgresql_and_back_preserves_all_rows(board, postgres_url, monkeypatch):
    monkeypatch.setattr("doorserver.db.row_copy.BATCH_ROWS", 7)
    seed_all_tables(board)
    for number, url in enumerate((postgres_url, "sqlite:///back.db")):
        rows = dump_tables(board, TABLES_CHANGED_BY_COPY)
        audit = dump_tables(board)["audit"]
        assert board.run_command("db", "copy", url, "--json").json["rows"] > 200
        assert "is not empty" in board.run_command("db", "copy", url).stderr
        board.update_settings(database={"url": url})
        assert dump_tables(board, TABLES_CHANGED_BY_COPY) == rows
        assert dump_tables(board)["audit"][:-1] == audit
        assert "is not empty" in board.run_command("db", "copy", url).stderr
        board.play_hand(f"New{number}", 1000)  # whose ids must follow the copied ones
        assert board.run_command("check").exit_code == 0


def test_copy_to_foreign_database_fails_without_changing_it(board, backup_path, tmp_path):
    make_sql_mutator("CREATE TABLE recipes (name); INSERT INTO recipes VALUES (1)")(
        tmp_path / "other.db"
    )
    original_bytes = (tmp_path / "other.db").read_bytes()
    assert (
        "is not empty" in board.run_command("db", "copy", f"sqlite:///{tmp_path}/other.db").stderr
    )
    assert (tmp_path / "other.db").read_bytes() == original_bytes
    assert "postgresql://" in board.run_command("db", "copy", "mysql://door/door").stderr
