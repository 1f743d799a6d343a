"""Schema revision checks and migrations."""

import time

from sqlalchemy import Connection, inspect, text

from doorserver.db import locks
from doorserver.db.database import Database
from doorserver.utils.bundled import get_bundled_path
from doorserver.utils.errors import RequestError, StorageError

# Hard-coded because importing Alembic would slow every door's start-up. A test compares
# `REVISIONS` with the migrations.
_LATEST_REVISION_NUMBER = 17
REVISIONS = tuple(f"{number:04}" for number in range(1, _LATEST_REVISION_NUMBER + 1))
_LOCK_RETRY_SECONDS = 0.02


class UnknownRevisionError(RequestError):
    """The database's revision is not in `REVISIONS`."""


def get_revision(database: Database) -> str | None:
    """Return the revision, or None for an empty database. May raise `UnknownRevisionError`."""
    with database.connect() as connection:
        return _read_revision(connection, database)


def upgrade_schema(database: Database, target_revision: str = "head") -> None:
    """Migrate to `target_revision` in one transaction. Concurrent calls are safe."""
    from alembic import command
    from alembic.config import Config

    is_sqlite = database.backend_name == "sqlite"
    if is_sqlite:
        enable_write_ahead_log(database)
    with database.connect() as connection:
        connection.detach()  # so that a connection without foreign keys is never pooled
        if is_sqlite:
            # With foreign keys on, rebuilding a table cascades deletes to its child rows.
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        locks.begin_write(connection)
        locks.disable_idle_timeout(connection)
        _read_revision(connection, database)
        config = Config(attributes={"connection": connection})
        config.set_main_option(
            "script_location", str(get_bundled_path("migrations")).replace("%", "%%")
        )
        command.upgrade(config, target_revision)
        if is_sqlite and connection.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise RequestError(
                f"The database {database} has broken references, and was not upgraded."
            )
        connection.commit()


def _read_revision(connection: Connection, database: Database) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision is not None and revision not in REVISIONS:
        raise UnknownRevisionError(
            f"The database {database} is from a newer release of doorserver (format {revision};"
            f" this one reads up to {REVISIONS[-1]}), so upgrade doorserver to use it."
        )
    return revision


def enable_write_ahead_log(database: Database) -> None:
    """Switch a SQLite database to WAL mode, which persists in the file.

    Retry for `LOCK_TIMEOUT_SECONDS`, since SQLite's busy timeout does not apply to this lock.
    """
    deadline = time.monotonic() + locks.LOCK_TIMEOUT_SECONDS
    while True:
        try:
            with database.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                return
        except StorageError as error:
            if not locks.is_lock_timeout(error.__cause__) or time.monotonic() > deadline:
                raise
            time.sleep(_LOCK_RETRY_SECONDS)
