"""Restoring a backup: replacing the board's database, and then its files."""

import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import text

from doorserver.community.calls import require_no_running_nodes
from doorserver.db import schema
from doorserver.db.audit import record_audit_entry
from doorserver.db.database import Database
from doorserver.db.engines import disable_foreign_keys
from doorserver.db.locks import disable_idle_timeout
from doorserver.db.models import Base
from doorserver.db.sqlite_file_monitor import get_overwrite_marker_path
from doorserver.hosting.door_backups import lock_doors
from doorserver.hosting.door_paths import list_local_doors
from doorserver.hosting.nodes import require_no_remote_leases
from doorserver.maintenance.backup_verification import VerifiedBackup
from doorserver.maintenance.board_backup import back_up_board
from doorserver.maintenance.database_copy import populate_database
from doorserver.maintenance.restore_access import (
    AccessChange,
    apply_access_changes,
    plan_access_changes,
)
from doorserver.maintenance.restore_files import StagedFiles, stage_files
from doorserver.maintenance.restore_plan import FileRestorePlan
from doorserver.services.backup_directory import (
    choose_safety_backup_path,
    find_newest_database_backup,
    get_backup_directory,
    get_replaced_files_directory,
    read_backup_info,
)
from doorserver.services.backups import CorruptDatabaseError, sync_directory
from doorserver.services.file_archive import DOOR_ROOT_KINDS
from doorserver.services.installation import (
    get_restore_marker_path,
    get_sqlite_path,
    open_database,
    upgrade_with_backup,
)
from doorserver.settings import Settings
from doorserver.utils.errors import DoorserverError, RequestError
from doorserver.utils.file_locks import acquire_job_lock
from doorserver.utils.files import PRIVATE_FILE_MODE, list_sqlite_files

# SQLite's codes for an unusable file, as opposed to a busy one or a full disk. A missing table or
# column gives SQLITE_ERROR.
_UNREADABLE_ERROR_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_PRIMARY_ERROR_CODE_MASK = 0xFF


class RestoreResult(NamedTuple):
    safety_backup_path: Path | None  # the replaced board; None if there was no database
    replaced_files_directory: Path | None  # for replaced files that are not in that backup


def restore_backup(
    backup: VerifiedBackup,
    file_plan: FileRestorePlan,
    settings: Settings,
    now: datetime,
    on_progress: Callable[[str, int, int], None],
) -> RestoreResult:
    """Replace the board's database with that of `backup`, and its files as `file_plan` says.

    Everything is unpacked before anything is replaced, and the database changes in one transaction.
    While the board is neither the old nor the new one, a marker file prevents its use.
    """
    with (
        acquire_job_lock(settings.data_dir, "restore"),
        stage_files(file_plan, settings) as staged_files,
    ):
        restore = _Restore(backup, staged_files, settings, now, on_progress)
        return restore.run()


class _Restore:
    """The state of one restore."""

    def __init__(
        self,
        backup: VerifiedBackup,
        staged_files: StagedFiles,
        settings: Settings,
        now: datetime,
        on_progress: Callable[[str, int, int], None],
    ) -> None:
        self._backup = backup
        self._staged_files = staged_files
        self._settings = settings
        self._now = now
        self._on_progress = on_progress
        self._doors = list_local_doors(settings) if staged_files.has_directories else []
        self._safety_backup_path: Path | None = None
        self._backed_up_paths: list[Path] = []  # the door directories in the safety backup

    def run(self) -> RestoreResult:
        settings = self._settings
        database_path = get_sqlite_path(settings)
        # With no lease, since the database is replaced. `_replace_database` checks other machines.
        with lock_doors(settings, None, self._doors):
            # From the old database as it is, because it may be too damaged to back up.
            access_changes = plan_access_changes(self._backup, settings, self._now)
            try:
                self._replace_database(access_changes)
            except DoorserverError as error:
                if database_path is None or not _is_unreadable_database_error(error):
                    raise
                self._move_database_aside(database_path)
                self._replace_database(access_changes)
            replaced_files_directory = self._staged_files.install(
                self._choose_replaced_files_directory, self._backed_up_paths
            )
        if database_path:
            get_overwrite_marker_path(database_path).unlink(missing_ok=True)
        get_restore_marker_path(settings).unlink(missing_ok=True)
        return RestoreResult(self._safety_backup_path, replaced_files_directory)

    def _replace_database(self, access_changes: list[AccessChange]) -> None:
        settings = self._settings
        now = self._now
        database_path = get_sqlite_path(settings)
        if database_path and not (database_path.exists() and database_path.stat().st_size):
            # Before opening it: its write-ahead log may hold the only copy of the latest moves.
            if Path(f"{database_path}-wal").exists():
                self._move_database_aside(database_path)
            self._create_marker()
        with open_database(settings) as database:
            had_tables = schema.get_revision(database) is not None
            if not had_tables:
                self._create_marker()
                self._preserve_newest_backup()
            upgrade_with_backup(database, settings, now)
            if database_path:
                # Enforcing them row by row makes emptying a table several times slower.
                disable_foreign_keys(database.engine)
            with database.write() as db:
                require_no_running_nodes(db, now, "restore")
                require_no_remote_leases(db, settings, "restore")
                disable_idle_timeout(db.connection())
                if had_tables:
                    # Inside the write, so that nothing can commit before the deletion.
                    self._create_safety_backup(database)
                    access_changes = plan_access_changes(self._backup, settings, now)
                for table in reversed(Base.metadata.sorted_tables):
                    db.execute(table.delete())
                populate_database(
                    db, self._backup.database, partial(self._on_progress, "Restoring")
                )
                apply_access_changes(db, settings, now, access_changes)
                path = self._safety_backup_path
                record_audit_entry(
                    db, now, "restore", f"what it replaced is {path}" if path else ""
                )
                db.flush()
                if database_path and db.execute(text("PRAGMA main.foreign_key_check")).first():
                    raise RequestError("Nothing was restored: the backup has broken references.")
                if self._staged_files.has_changes:
                    self._create_marker()

    def _create_safety_backup(self, database: Database) -> None:
        path = choose_safety_backup_path(self._settings, "restore", self._now)
        locked_codes = [door.code for door in self._doors]
        omissions = back_up_board(
            database,
            self._settings,
            path,
            self._now,
            self._on_progress,
            locked_codes=locked_codes,
            is_database_locked=True,
        )
        omitted_names = [omission.name for omission in omissions]
        self._safety_backup_path = path
        self._backed_up_paths = [
            root.location
            for root in read_backup_info(path).roots
            if root.kind in DOOR_ROOT_KINDS and root.name not in omitted_names
        ]

    def _move_database_aside(self, database_path: Path) -> None:
        """Keep the files of a database that cannot be backed up, since it cannot be read."""
        if (
            database_path.exists()
            and database_path.stat().st_size
            and _is_database_in_use(database_path)
        ):
            raise RequestError(
                "Another program has the database open,"
                f" so stop whatever uses {database_path} first."
            )
        self._preserve_newest_backup()
        self._create_marker()
        self._safety_backup_path = choose_safety_backup_path(self._settings, "restore", self._now)
        self._backed_up_paths = []
        for source_path, target_path in zip(
            list_sqlite_files(database_path),
            list_sqlite_files(self._safety_backup_path),
            strict=True,
        ):
            if source_path.exists():
                shutil.move(source_path, target_path)

    def _preserve_newest_backup(self) -> None:
        """Exempt the newest automatic backup from rotation: it has the lost database's data."""
        newest = find_newest_database_backup(self._settings, self._now)
        if newest and newest.path.name.startswith(("daily-", "before-sealing-")):
            path = get_backup_directory(self._settings) / f"kept-{newest.path.name}"
            if not path.exists():
                try:
                    os.link(newest.path, path)
                except OSError:  # the file system has no hard links
                    shutil.copy2(newest.path, path)

    def _choose_replaced_files_directory(self) -> Path:
        path = self._safety_backup_path or choose_safety_backup_path(
            self._settings, "restore", self._now
        )
        return get_replaced_files_directory(path)

    def _create_marker(self) -> None:
        get_restore_marker_path(self._settings).touch(PRIVATE_FILE_MODE)
        sync_directory(self._settings.data_dir)


def _is_unreadable_database_error(error: BaseException) -> bool:
    """Return whether `error`, or an error that caused it, means a corrupt or too new database."""
    if getattr(error, "sqlite_errorcode", 0) & _PRIMARY_ERROR_CODE_MASK in _UNREADABLE_ERROR_CODES:
        return True
    if isinstance(error, schema.UnknownRevisionError | CorruptDatabaseError):
        return True
    return error.__cause__ is not None and _is_unreadable_database_error(error.__cause__)


def _is_database_in_use(path: Path) -> bool:
    """Return whether another connection has the SQLite file at `path` open.

    This tests the file's lock, because its `nodes` table may be unreadable.
    """
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
        try:
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False
