import re
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, text

from doorserver.db import schema
from doorserver.db.models import Base
from doorserver.utils.bundled import get_bundled_path
from doorserver.utils.errors import RequestError, StorageError

pytestmark = [pytest.mark.quick, pytest.mark.lowest]


def test_migrated_schema_matches_models(multi_backend_board):
    with multi_backend_board.installation.database.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, Base.metadata) == []


def test_migrated_sqlite_ddl_matches_models(board, tmp_path):
    """Cover what Alembic does not compare: AUTOINCREMENT and index column direction."""

    def read_definitions(path):
        with closing(sqlite3.connect(path)) as connection:
            rows = connection.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
            return {
                # SQLite quotes the name of a table that has been rebuilt.
                name: sorted(re.findall(r"[^\s,][^,\n]*[^\s,]", sql.replace(f'"{name}"', name)))
                for name, sql in rows
                if name != "alembic_version"
            }

    engine = create_engine(f"sqlite:///{tmp_path}/models.db")
    Base.metadata.create_all(engine)
    engine.dispose()
    assert read_definitions(board.installation.database.url.database) == read_definitions(
        tmp_path / "models.db"
    )


def test_revisions_constant_matches_migration_scripts():
    scripts = ScriptDirectory(get_bundled_path("migrations")).walk_revisions()
    assert tuple(reversed([script.revision for script in scripts])) == schema.REVISIONS


def test_database_from_newer_release_is_rejected(multi_backend_board):
    with multi_backend_board.installation.database.write() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(RequestError, match="newer release"):
        multi_backend_board.open_installation()


def test_non_database_file_is_rejected_and_left_unchanged(board):
    path = board.data_dir / "doorserver.db"
    path.write_text("Dear diary, " * 100)
    with pytest.raises(StorageError, match="not a database"):
        board.open_installation()
    assert path.read_text() == "Dear diary, " * 100


def test_sqlite_uses_wal_full_sync_foreign_keys_and_mode_600(board):
    with board.installation.database.connect() as connection:
        pragmas = ("journal_mode", "synchronous", "foreign_keys")
        assert [connection.scalar(text(f"PRAGMA {name}")) for name in pragmas] == ["wal", 2, 1]
    files = list(board.data_dir.glob("doorserver.db*"))
    assert len(files) == 3
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_concurrent_writers_on_separate_connections_lose_no_update(multi_backend_board):
    player_id = multi_backend_board.ensure_player("Ada")
    databases = [multi_backend_board.open_installation().database for _ in range(4)]

    def increment_counter(index):
        with databases[index % 4].write() as db:
            counter = db.scalar(text("SELECT coalesce(call_id, 0) FROM players"))
            db.execute(text("UPDATE players SET call_id = :counter"), {"counter": counter + 1})

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(increment_counter, range(30)))
    with databases[0].read() as db:
        assert db.execute(text("SELECT id, call_id FROM players")).all() == [(player_id, 30)]
