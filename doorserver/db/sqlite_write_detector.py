"""Detects the writes that other connections have committed to a SQLite database."""

import time
from collections.abc import Collection

from sqlalchemy import Connection

from doorserver.db import locks
from doorserver.db.heartbeats import HEARTBEAT_TABLES, HeartbeatReader

# Another program does not raise the write count, so a heartbeat in the same poll hides its write.
# Heartbeats are therefore ignored for only this long after the last reported write.
MAX_IGNORE_SECONDS = 60.0


class SqliteWriteDetector:
    """A detector on the process's write `connection`. Use it from one thread at a time.

    `PRAGMA data_version` says that another connection has written, and the write count that
    `SqliteFileMonitor` keeps says how many times.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._heartbeat_reader = HeartbeatReader()
        self._data_version: int | None = None
        self._expected_write_count = 0  # if only this connection has written
        self._own_heartbeat_count = 0  # since the heartbeats were last read
        self._ignore_until = 0.0  # from `time.monotonic`

    def record_own_write(self, changed_topics: Collection[str]) -> None:
        """Record a commit on this connection that has raised the write count.

        Any write to `HEARTBEAT_TABLES` counts as a heartbeat, even one that revives an expired
        node. Its timestamp would otherwise pass for another process's, and hide one of its writes.
        """
        self._expected_write_count += 1
        if not HEARTBEAT_TABLES.isdisjoint(changed_topics):
            self._own_heartbeat_count += 1

    def detect_outside_write(self) -> bool:
        """Return whether others have committed anything but heartbeats since the previous call."""
        previous_version = self._data_version
        self._data_version = self._read_pragma("data_version")
        if self._data_version == previous_version:
            return False
        if self._are_outside_writes_heartbeats() and time.monotonic() < self._ignore_until:
            return False
        self._ignore_until = time.monotonic() + MAX_IGNORE_SECONDS
        return True

    def _are_outside_writes_heartbeats(self) -> bool:
        locks.begin_read(self._connection)  # so that both counts are of the same writes
        write_count = self._read_pragma("user_version")
        heartbeat_count = len(self._heartbeat_reader.read_new_heartbeats(self._connection))
        outside_write_count = write_count - self._expected_write_count
        outside_heartbeat_count = heartbeat_count - self._own_heartbeat_count
        self._expected_write_count = write_count
        self._own_heartbeat_count = 0
        return 0 < outside_write_count == outside_heartbeat_count

    def _read_pragma(self, name: str) -> int:
        return int(self._connection.exec_driver_sql(f"PRAGMA {name}").scalar_one())
