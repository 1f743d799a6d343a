"""Database transactions, blocking and asynchronous."""

import asyncio
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from math import inf
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, event
from sqlalchemy.exc import DBAPIError, IntegrityError, TimeoutError as PoolTimeout
from sqlalchemy.orm import Session

from doorserver.db import locks
from doorserver.db.announcement_sender import AnnouncementSender
from doorserver.db.announcements import Announcement, Outbox, open_outbox
from doorserver.db.change_feed import ChangeFeed
from doorserver.db.engines import build_engine
from doorserver.db.sqlite_file_monitor import SqliteFileMonitor
from doorserver.db.transaction_tracker import TransactionTracker
from doorserver.db.urls import format_database_location
from doorserver.db.write_connection import WriteConnection
from doorserver.utils.errors import StorageError

P = ParamSpec("P")
T = TypeVar("T")

# More threads would only contend with the event loop for the GIL.
READER_THREAD_COUNT = 3
# A write that reaches its commit this many lock timeouts after it was queued is rolled back.
# It takes that long only if the process was suspended.
_COMMIT_DEADLINE_LOCK_TIMEOUTS = 3
# If the write connection is busy for longer, a poll assumes that another process has written.
_POLL_LOCK_TIMEOUT_SECONDS = 0.5


class Database:
    """A database with snapshot-isolated reads and with writes serialized by `locks`.

    A write that passes a `scope` must change only those players' rows, or that resource's. Any
    other write is exclusive. ORM objects remain readable after their session ends. Driver errors
    other than `IntegrityError` are raised as `StorageError`.
    """

    def __init__(self, url: URL, listen_url: URL | None = None) -> None:
        self.url = url
        self.listen_url = listen_url  # for LISTEN, if `url` does not support it
        self.engine = build_engine(url)
        self.backend_name = url.get_backend_name()
        self.write_executor = ThreadPoolExecutor(1, "writer")
        self._read_executor = ThreadPoolExecutor(READER_THREAD_COUNT, "reader")
        # Serializes this process's writers, since SQLite's busy handler sleeps and retries.
        self._write_lock = threading.Lock()
        self._write_connection: WriteConnection | None = None  # guarded by `_write_lock`
        self.changes = ChangeFeed()
        self.transaction_tracker = TransactionTracker()
        self.announcement_sender: AnnouncementSender | None = None
        if self.backend_name == "postgresql":
            self.announcement_sender = AnnouncementSender(self.engine, self.transaction_tracker)
        self._failure_listeners: list[Callable[[StorageError], None]] = []
        self._file_monitor: SqliteFileMonitor | None = None

    def __str__(self) -> str:
        return format_database_location(self.url)

    @contextmanager
    def subscribe_to_failures(self, listener: Callable[[StorageError], None]) -> Iterator[None]:
        """Call `listener` with each driver error or timeout during the block.

        It runs on the thread of the failed operation, before the error is raised.
        """
        self._failure_listeners.append(listener)
        try:
            yield
        finally:
            self._failure_listeners.remove(listener)

    def start_file_monitor(self) -> None:
        """Make all later operations fail once a SQLite file is moved, deleted or replaced."""
        self._file_monitor = SqliteFileMonitor(self.engine)
        # Otherwise a new connection would open the replacement file or create an empty one.
        event.listen(self.engine, "do_connect", lambda *_: self.check_files())

    def check_files(self) -> None:
        """Raise `StorageError` if a monitored SQLite file was moved, deleted or replaced."""
        if self._file_monitor and self._file_monitor.detect_loss():
            raise self._build_file_loss_error(self._file_monitor)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Yield a connection on which no transaction has begun."""
        with self._translate_errors(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def begin_transaction(
        self,
        scope: locks.LockScope = None,
        queued_at: float = inf,
        topics: Collection[str] | None = None,
    ) -> Iterator[Connection]:
        """Yield a connection in a write transaction, and commit if the block succeeds.

        `queued_at` is the `time.monotonic` at which the write was queued, if it was. After the
        commit, publish `topics` to `changes`: by default, the tables and columns that changed.
        On PostgreSQL, also announce them to other processes, or all topics for an exclusive write.
        """
        self._check_queue_timeout(queued_at, locks.LOCK_TIMEOUT_SECONDS)
        if not self._write_lock.acquire(timeout=locks.LOCK_TIMEOUT_SECONDS):
            raise self._report_failure(
                f"it is still locked by this process after {locks.LOCK_TIMEOUT_SECONDS} seconds"
            )
        try:
            with self._use_write_connection() as writer:
                connection = writer.connection
                if self._file_monitor:
                    self._file_monitor.checkpoint_if_needed(connection)
                transaction_id = locks.begin_write(connection, scope)
                if transaction_id:
                    self.transaction_tracker.mark_known(transaction_id)
                writer.changed_topics.clear()
                outbox = open_outbox(connection)
                if self._file_monitor and self._file_monitor.detect_stale_overwrite(connection):
                    raise self._build_file_loss_error(self._file_monitor)
                try:
                    yield connection
                except Exception:
                    self._announce_write(transaction_id)
                    raise
                self._check_queue_timeout(
                    queued_at, _COMMIT_DEADLINE_LOCK_TIMEOUTS * locks.LOCK_TIMEOUT_SECONDS
                )
                if not self._file_monitor:
                    connection.commit()
                elif self._file_monitor.commit_with_write_count(connection):
                    writer.sqlite_write_detector.record_own_write(writer.changed_topics)
                changed_topics = list(writer.changed_topics if topics is None else topics)
                self.changes.publish_topics(changed_topics)
                self._announce_write(
                    transaction_id, None if scope is None else changed_topics, outbox
                )
            # After the commit, so that success means the data is at the configured path.
            self.check_files()
        finally:
            self._write_lock.release()

    def checkpoint_between_writes(self) -> None:
        """Run a SQLite checkpoint that the next write would otherwise have to wait for."""
        monitor = self._file_monitor
        if monitor and monitor.needs_checkpoint and self._write_lock.acquire(blocking=False):
            try:
                with suppress(StorageError), self._use_write_connection() as writer:
                    monitor.checkpoint_if_needed(writer.connection)
            finally:
                self._write_lock.release()

    async def poll_outside_writes(self, grace_seconds: float = 0) -> None:
        """Publish all topics to `changes` if another process has made an unannounced write.

        On PostgreSQL, allow `grace_seconds` from the poll that detects it for its announcement.
        """

        def run_poll() -> None:
            if self._detect_outside_write(grace_seconds):
                self.changes.publish_all_topics()

        await asyncio.get_running_loop().run_in_executor(self._read_executor, run_poll)

    @contextmanager
    def write(self, scope: locks.LockScope = None, queued_at: float = inf) -> Iterator[Session]:
        """Yield an ORM session in a write transaction. See `begin_transaction`."""
        with self.begin_transaction(scope, queued_at) as connection, Session(connection) as db:
            yield db
            db.flush()
            db.expunge_all()

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Yield an ORM session in a read transaction."""
        with self.connect() as connection, Session(connection) as db:
            locks.begin_read(connection)
            yield db

    def write_in_batches(
        self, write_batch: Callable[[Session], bool], scope: locks.LockScope = None
    ) -> None:
        """Call `write_batch`, each time in a new write of `scope`, until it returns False.

        Sleep after each batch for as long as it took, so that other writers can take the lock.
        """
        while True:
            started_at = time.monotonic()
            with self.write(scope) as db:
                has_more = write_batch(db)
            if not has_more:
                return
            time.sleep(time.monotonic() - started_at)

    async def run_read(
        self, query: Callable[Concatenate[Session, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return `query(db, *args, **kwargs)`, run in a read transaction on a reader thread."""

        def run_transaction(queued_at: float) -> T:
            self._check_queue_timeout(queued_at, locks.LOCK_TIMEOUT_SECONDS)
            with self.read() as db:
                return query(db, *args, **kwargs)

        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._read_executor, run_transaction, time.monotonic())

    async def run_write(
        self, action: Callable[Concatenate[Session, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return `action(db, *args, **kwargs)`, run in an exclusive write on the writer thread."""
        return await self.run_scoped_write(None, action, *args, **kwargs)

    async def run_write_for_players(
        self,
        player_ids: Collection[int],
        action: Callable[Concatenate[Session, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `action` as `run_write` does, but lock only the players in `player_ids`."""
        return await self.run_scoped_write(player_ids, action, *args, **kwargs)

    async def run_scoped_write(
        self,
        scope: locks.LockScope,
        action: Callable[Concatenate[Session, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `action` as `run_write` does, but lock only `scope` unless it needs more."""

        def run_transaction(queued_at: float) -> T:
            try:
                with self.write(scope, queued_at) as db:
                    return action(db, *args, **kwargs)
            except locks.ExclusiveLockRequiredError:
                with self.write(None, queued_at) as db:
                    return action(db, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(
            self.write_executor, run_transaction, time.monotonic()
        )

    def close(self) -> None:
        self.write_executor.shutdown()
        self._read_executor.shutdown()
        self._close_write_connection()
        if self.announcement_sender:
            self.announcement_sender.close()
        self.engine.dispose()
        if self._file_monitor:
            self._file_monitor.close()

    def _announce_write(
        self,
        transaction_id: int | None,
        topics: list[str] | None = None,
        outbox: Outbox | None = None,
    ) -> None:
        """Queue the announcement of a commit, or of a rollback if `outbox` is None."""
        if not (self.announcement_sender and transaction_id):
            return
        if outbox is None:
            announcement = Announcement(transaction_id)
            is_urgent = False
        elif outbox.is_heartbeat:
            return  # a process that polls would take the NOTIFY's transaction for a write
        else:
            announcement = Announcement(transaction_id, topics, outbox.messages)
            is_urgent = outbox.is_urgent or topics is None
        self.announcement_sender.queue_announcement(announcement, is_urgent)

    def _detect_outside_write(self, grace_seconds: float) -> bool:
        if self.backend_name == "postgresql":
            with self.connect() as connection:
                return self.transaction_tracker.detect_unknown_write(connection, grace_seconds)
        if not self._write_lock.acquire(timeout=_POLL_LOCK_TIMEOUT_SECONDS):
            return True
        try:
            with self._use_write_connection() as writer:
                return writer.sqlite_write_detector.detect_outside_write()
        finally:
            self._write_lock.release()

    @contextmanager
    def _use_write_connection(self) -> Iterator[WriteConnection]:
        """Yield the write connection, and roll back anything uncommitted. Hold `_write_lock`."""
        try:
            with self._translate_errors():
                writer = self._write_connection or WriteConnection(self.engine)
                self._write_connection = writer
                try:
                    yield writer
                finally:
                    writer.connection.rollback()
        except StorageError:
            # The connection may be broken, and a commit that failed may have been stored.
            self._close_write_connection()
            self.changes.publish_all_topics()
            raise

    def _close_write_connection(self) -> None:
        if writer := self._write_connection:
            self._write_connection = None
            writer.connection.invalidate()  # the pool must not reuse a transaction left open
            writer.connection.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise `StorageError` for lost files, and for driver errors except `IntegrityError`."""
        if self._file_monitor and self._file_monitor.loss_reason:
            raise self._build_file_loss_error(self._file_monitor)
        try:
            yield
        except IntegrityError:
            raise
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            if locks.is_lock_timeout(error.orig):
                cause += (
                    f", after {locks.LOCK_TIMEOUT_SECONDS} seconds' wait"
                    " for another process's write"
                )
            raise self._report_failure(cause) from error.orig
        except PoolTimeout as error:
            raise self._report_failure("every connection to it is busy") from error

    def _check_queue_timeout(self, queued_at: float, timeout_seconds: float) -> None:
        """Raise `StorageError` if more than `timeout_seconds` have passed since `queued_at`.

        Otherwise each queued operation would wait out its own lock timeout in turn, and the
        hundredth caller would get the error minutes after the first.
        """
        if time.monotonic() - queued_at > timeout_seconds:
            raise self._report_failure(
                f"it is locked or overloaded, and a queued operation exceeded {timeout_seconds:g} s"
            )

    def _build_file_loss_error(self, file_monitor: SqliteFileMonitor) -> StorageError:
        return StorageError(
            f"{file_monitor.loss_reason} while doorserver had it open, so it has stopped."
            " Put the right files in place, run `doorserver check`, and start it again."
        )

    def _report_failure(self, cause: str) -> StorageError:
        """Build the error for `cause`, pass it to the failure listeners, and return it."""
        error = StorageError(f"The database {self} cannot be used: {cause}.")
        for listener in self._failure_listeners.copy():
            listener(error)
        return error
