import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from doorserver.db import schema
from doorserver.utils.bundled import get_bundled_path
from tests.support.backups import TABLES_CHANGED_BY_COPY, read_player_handles
from tests.support.board import TROVE
from tests.support.database import dump_tables, execute_sql, seed_all_tables

MIGRATION_TEMPLATE = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "next", "{latest}"

def upgrade():
    with op.batch_alter_table("months", recreate="{recreate}") as months:
        months.add_column(sa.Column("motto", sa.Text()))
    {more}
"""


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    def install_migration(board, extra_code=""):
        scripts = shutil.copytree(get_bundled_path("migrations"), tmp_path / "migrations")
        recreate = "always" if board.installation.database.backend_name == "sqlite" else "auto"
        text = MIGRATION_TEMPLATE.format(
            latest=schema.REVISIONS[-1], recreate=recreate, more=extra_code
        )
        (scripts / "versions" / "next.py").write_text(text)
        monkeypatch.setattr(schema, "get_bundled_path", lambda _: scripts)
        monkeypatch.setattr(schema, "REVISIONS", (*schema.REVISIONS, "next"))

    return install_migration


def test_upgrade_creates_restorable_backup(multi_backend_board, next_release):
    board = multi_backend_board
    old_revision = schema.REVISIONS[-1]
    seed_all_tables(board)
    rows = dump_tables(board, TABLES_CHANGED_BY_COPY)
    next_release(board)
    report = board.run_command("db", "upgrade", "--json").json
    assert (report["from"], report["to"]) == (old_revision, "next")
    with closing(sqlite3.connect(report["backup"])) as backup:
        assert backup.execute("SELECT * FROM alembic_version").fetchall() == [(old_revision,)]
    assert dump_tables(board, TABLES_CHANGED_BY_COPY) == rows
    assert "up to date" in board.run_command("db", "upgrade").stdout
    assert board.run_command("restore", report["backup"], "--yes").exit_code == 0
    assert dump_tables(board, TABLES_CHANGED_BY_COPY) == rows | {"sign_ins": []}
    assert execute_sql(board, "SELECT DISTINCT motto FROM months") == [(None,)]


def test_concurrent_upgrades_create_one_backup(board, backup_path, next_release):
    next_release(board)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: board.open_installation(), range(3)))
    [backup] = (board.data_dir / "backups").iterdir()
    assert read_player_handles(backup) == ["Ada", "Bob"]
    assert schema.get_revision(board.installation.database) == "next"


async def test_running_server_of_older_release_prevents_migration(board, next_release):
    old_revision = schema.REVISIONS[-1]
    async with board.run_server():
        next_release(board)
        result = board.run_command("db", "upgrade")
        assert "while the board is running, so stop `serve` first" in result.stderr
        with closing(sqlite3.connect(board.data_dir / "doorserver.db")) as connection:
            assert connection.execute("SELECT * FROM alembic_version").fetchall() == [
                (old_revision,)
            ]
    assert board.run_command("db", "upgrade").exit_code == 0


def test_failed_backup_prevents_migration(board, backup_path, next_release):
    old_revision = schema.REVISIONS[-1]
    next_release(board)
    (board.data_dir / "backups").touch()
    assert "because the backup failed" in board.run_command("scores", TROVE).stderr
    assert schema.get_revision(board.installation.database) == old_revision


def test_failed_migration_is_rolled_back(multi_backend_board, next_release):
    board = multi_backend_board.seed_month()
    old_revision = schema.REVISIONS[-1]
    next_release(board, 'op.execute("SELECT * FROM nowhere")')
    assert board.run_command("db", "upgrade").exit_code == 1
    assert schema.get_revision(board.installation.database) == old_revision
    assert "motto" not in execute_sql(board, "SELECT * FROM months")[0]._fields
