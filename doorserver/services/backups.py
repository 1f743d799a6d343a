"""Backups. A backup is one SQLite file, whichever database backend the board uses."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection

from doorserver.db import schema
from doorserver.db.database import Database
from doorserver.db.row_copy import ProgressCallback, copy_rows
from doorserver.db.urls import build_sqlite_url
from doorserver.services.file_archive import DROP_ARCHIVE_TABLES
from doorserver.utils.drafts import create_draft_directory
from doorserver.utils.errors import RequestError
from doorserver.utils.files import PRIVATE_FILE_MODE, list_sqlite_files, sync_to_disk

# 4 MiB between progress callbacks, which are also the cancellation points.
_PAGES_PER_STEP = 1024


class CorruptDatabaseError(sqlite3.DatabaseError):
    """A failed `PRAGMA integrity_check`, which SQLite returns as a row instead of raising."""


def create_backup(
    database: Database, path: Path, on_progress: ProgressCallback = lambda *_: None
) -> None:
    """Write a backup of `database` alone to `path`. See `create_backup_file`."""
    with create_backup_file(path, database, on_progress):
        pass


@contextmanager
def create_backup_file(
    path: Path, database: Database | None, on_progress: ProgressCallback
) -> Iterator[sqlite3.Connection]:
    """Copy a snapshot of `database`, if any, and yield a connection for adding more tables.

    Writers are not blocked. The file appears at `path` atomically once it is complete.
    `on_progress` receives the completed and total amounts. Raise `RequestError` if `path` is
    unsuitable or the copy fails.
    """
    if database and path.resolve() in list_sqlite_files(Path(str(database)).resolve()):
        raise RequestError(f"{path} is the board's own database, so choose another name.")
    if path.exists() and not path.is_file():
        raise RequestError(f"{path} is not a file. Give the backup a name, such as board.db.")
    with create_draft_directory(path.parent) as draft_directory:
        temp_path = draft_directory / "backup"
        try:
            temp_path.touch(PRIVATE_FILE_MODE)
            if database:
                with database.read() as db:
                    is_sqlite = database.backend_name == "sqlite"
                    copy_contents = _copy_pages if is_sqlite else _copy_tables
                    copy_contents(db.connection(), temp_path, on_progress)
            with closing(sqlite3.connect(temp_path)) as backup:
                _prepare_backup(backup)
                yield backup
                backup.commit()
            with temp_path.open("rb+") as file:
                sync_to_disk(file.fileno())
        except (sqlite3.Error, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise RequestError(f"The backup {path} could not be made: {cause}.") from error
        # SQLite would apply the replaced file's journal or write-ahead log to the new file.
        for sidecar_path in list_sqlite_files(path)[1:]:
            sidecar_path.unlink(missing_ok=True)
        temp_path.replace(path)
    sync_directory(path.parent)


def _copy_pages(source: Connection, temp_path: Path, on_progress: ProgressCallback) -> None:
    # The first read starts the snapshot. Without one, every concurrent write restarts the copy.
    source.exec_driver_sql("SELECT count(*) FROM sqlite_master").all()
    sqlite_connection = source.connection.driver_connection
    assert sqlite_connection is not None
    with closing(sqlite3.connect(temp_path)) as target:
        sqlite_connection.backup(
            target,
            pages=_PAGES_PER_STEP,
            progress=lambda _, remaining, total: on_progress(total - remaining, total),
        )


def _copy_tables(source: Connection, temp_path: Path, on_progress: ProgressCallback) -> None:
    revision = source.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()
    with closing(Database(build_sqlite_url(temp_path))) as backup:
        schema.upgrade_schema(backup, revision)
        with backup.begin_transaction() as target:
            copy_rows(source, target, on_progress)


def _prepare_backup(backup: sqlite3.Connection) -> None:
    """Make `backup` independent of a write-ahead log, and verify it.

    This runs before the rename, so a corrupt copy never replaces an older backup.
    """
    backup.execute("PRAGMA journal_mode=DELETE")
    backup.execute("PRAGMA synchronous=OFF")  # the complete file is synced once
    if backup.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
        raise CorruptDatabaseError("the database is damaged")
    # The database has these tables if the sysop put a backup in its place.
    backup.executescript(DROP_ARCHIVE_TABLES)


def sync_directory(path: Path) -> None:
    """Make the renames in the directory `path` durable."""
    with suppress(OSError):  # Windows, and some network disks, cannot sync a directory
        directory_fd = os.open(path, os.O_RDONLY)
        try:
            sync_to_disk(directory_fd)
        finally:
            os.close(directory_fd)
