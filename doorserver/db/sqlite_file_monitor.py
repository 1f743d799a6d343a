"""Detection of moved, deleted or overwritten SQLite files, and WAL checkpointing."""

import os
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import cast

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from doorserver.db import locks
from doorserver.db.engines import WAL_LIMIT_BYTES
from doorserver.utils.files import PRIVATE_FILE_MODE, list_sqlite_files

_WRITE_COUNT_MODULUS = 2**31


def get_overwrite_marker_path(database_path: Path) -> Path:
    """Return the path of the file that records that `database_path` was overwritten in use."""
    return database_path.with_name(f"{database_path.name}-overwritten")


class SqliteFileMonitor:
    """A monitor of a WAL-mode database file and its -wal and -shm files.

    SQLite keeps writing to a moved or deleted file without an error. The monitor holds a
    connection open, so that no other process closes the last connection and deletes the -wal.
    """

    def __init__(self, engine: Engine) -> None:
        self._raw_connection = engine.raw_connection()
        self._raw_connection.detach()
        self._connection_lock = threading.Lock()
        self._execute_statement("SELECT count(*) FROM sqlite_master")  # opens -wal and -shm
        path = Path(engine.url.database or "")
        _, wal_path, shm_path, *_ = list_sqlite_files(path.resolve())
        self._database_path = path
        self._paths = [path, wal_path, shm_path]
        self._initial_stats = [file_path.stat() for file_path in self._paths]
        database_stat, wal_stat, _ = self._initial_stats
        self._wal_bytes = wal_stat.st_size
        self._main_file_lock = threading.Lock()
        self._main_file_stat = database_stat  # as of the last check of its contents
        self._main_file_write_count = _read_write_count(path, ignore_wal=True)
        self._write_count: int | None = None  # the last `user_version` read or written
        self._total_changes = 0
        self.loss_reason: str | None = None  # once set, it is never cleared

    def detect_loss(self) -> str | None:
        """Update and return `loss_reason`. This costs one `stat` per file per group commit."""
        if self.loss_reason is None and (reason := self._find_loss_reason()):
            self.loss_reason = reason
            # Checkpoint through the open descriptors. This saves the moves in a deleted -wal,
            # and prevents their replay onto a different database now at the same path.
            with suppress(sqlite3.Error):
                self._execute_statement("PRAGMA wal_checkpoint(TRUNCATE)")
        return self.loss_reason

    @property
    def needs_checkpoint(self) -> bool:
        return self._wal_bytes > WAL_LIMIT_BYTES

    def checkpoint_if_needed(self, connection: Connection) -> None:
        """Checkpoint a WAL over `WAL_LIMIT_BYTES` while `connection` holds the write lock.

        Automatic checkpoints run concurrently with writers. Before SQLite 3.51.3, one that starts
        just as another connection resets the WAL can corrupt the database (the "WAL-reset bug").
        """
        if self.needs_checkpoint:
            locks.begin_write(connection)
            with suppress(sqlite3.Error):  # the WAL stays intact; the next write retries
                self._execute_statement("PRAGMA wal_checkpoint(PASSIVE)")
            connection.rollback()  # only a write that begins afterwards can reset the WAL
            self._wal_bytes = 0  # until the files are next checked

    def detect_stale_overwrite(self, connection: Connection) -> bool:
        """Return whether the files are lost or were overwritten with an older copy.

        Call this at the start of a write. An older copy has a lower write count, which is stored
        in the header's `user_version` field.
        """
        [(write_count,)] = _execute_pragma(connection, "PRAGMA user_version")
        if _is_lower_count(write_count, self._write_count):
            self.loss_reason = self._record_overwrite()
        elif self.loss_reason is None:
            # Before the write, whose pages could otherwise hide those of the older copy.
            with suppress(OSError):  # `detect_loss` reports it
                if self._is_main_file_overwritten(self._database_path.stat()):
                    self.loss_reason = self._record_overwrite()
        self._write_count = write_count
        self._total_changes = _get_driver_connection(connection).total_changes
        return self.loss_reason is not None

    def commit_with_write_count(self, connection: Connection) -> bool:
        """Commit, and return whether rows changed.

        The write count is incremented only then, so that a no-op needs no fsync.
        """
        write_count = self._write_count or 0
        has_changes = _get_driver_connection(connection).total_changes != self._total_changes
        if has_changes:
            write_count = (write_count + 1) % _WRITE_COUNT_MODULUS
            _execute_pragma(connection, f"PRAGMA user_version={write_count}")
        connection.commit()
        self._write_count = write_count
        return has_changes

    def close(self) -> None:
        self.detect_loss()
        with self._connection_lock:
            self._raw_connection.close()

    def _find_loss_reason(self) -> str | None:
        stats = []
        for path, initial_stat in zip(self._paths, self._initial_stats, strict=True):
            try:
                stat = path.stat()
            except FileNotFoundError:
                return f"{path} was moved or deleted"
            except OSError as error:
                return f"{path} became inaccessible ({error.strerror})"
            if not os.path.samestat(stat, initial_stat):
                return f"{path} was replaced"
            stats.append(stat)
        database_stat, wal_stat, _ = stats
        if self._is_main_file_overwritten(database_stat):
            return self._record_overwrite()
        self._wal_bytes = wal_stat.st_size
        return None

    def _is_main_file_overwritten(self, stat: os.stat_result) -> bool:
        """Return whether the main file, with status `stat`, was changed other than by SQLite.

        `cp` keeps the inode, and the size proves nothing, since VACUUM shrinks the file. However,
        a checkpoint never lowers the main file's write count or raises it above the WAL's. The
        file is read only if it has changed.
        """
        with self._main_file_lock:
            previous_stat = self._main_file_stat
            is_unchanged = (stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size) == (
                previous_stat.st_ctime_ns,
                previous_stat.st_mtime_ns,
                previous_stat.st_size,
            )
            if is_unchanged or not os.path.samestat(stat, previous_stat):
                return False
            if not stat.st_size:
                return True  # opening an empty database would delete its WAL
            committed_count = self._write_count  # read first, as another thread may raise it
            try:
                main_file_count = _read_write_count(
                    self._database_path,
                    ignore_wal=True,
                    verify_size=stat.st_size < previous_stat.st_size,
                )
                current_count = _read_write_count(self._database_path, ignore_wal=False)
            except sqlite3.Error as error:
                return error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
            is_overwritten = (
                _is_lower_count(main_file_count, self._main_file_write_count)
                or _is_lower_count(current_count, main_file_count)
                or _is_lower_count(current_count, committed_count)
            )
            self._main_file_stat = stat
            self._main_file_write_count = main_file_count
            return is_overwritten

    def _record_overwrite(self) -> str:
        """Create the overwrite marker, and return the loss reason.

        SQLite applies the WAL to the older copy, and the mixture can pass every integrity check.
        """
        with suppress(OSError):
            get_overwrite_marker_path(self._database_path).touch(PRIVATE_FILE_MODE)
        return f"{self._database_path} was overwritten with an older copy"

    def _execute_statement(self, statement: str) -> None:
        with self._connection_lock:
            self._raw_connection.cursor().execute(statement).fetchall()


def _read_write_count(path: Path, *, ignore_wal: bool, verify_size: bool = False) -> int:
    """Read the write count of the database at `path` on a new connection, which has no cache.

    If `verify_size` is true, raise `sqlite3.Error` for a truncated file. Opening the file other
    than through SQLite would release this process's locks on it.
    """
    uri = f"{path.absolute().as_uri()}?mode=ro&immutable={ignore_wal:d}"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        if ignore_wal and not verify_size:
            # Accept a file that is shorter than its header says, as it is during a checkpoint.
            connection.execute("PRAGMA writable_schema=ON")
        return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _is_lower_count(write_count: int, reference_count: int | None) -> bool:
    if reference_count is None:
        return False
    return (write_count - reference_count) % _WRITE_COUNT_MODULUS > _WRITE_COUNT_MODULUS // 2


def _execute_pragma(connection: Connection, sql: str) -> list[tuple[int]]:
    """Execute `sql` directly on the driver's connection, which costs a quarter of the CPU."""
    try:
        return _get_driver_connection(connection).execute(sql).fetchall()
    except sqlite3.Error as error:
        raise DBAPIError(sql, None, error) from error


def _get_driver_connection(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.dbapi_connection)
