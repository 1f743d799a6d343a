"""Detects PostgreSQL transactions that this process neither ran nor received an announcement of.

Unless it is a heartbeat, it is another program's, or its announcement was lost. Transaction ids are
consecutive across the cluster, so a write to another database of the cluster also counts.
"""

import threading
import time
from typing import NamedTuple

from sqlalchemy import Connection

from doorserver.db.heartbeats import HeartbeatReader

# If more transactions than this start between two checks, their ids are not compared.
_MAX_TRACKED_COUNT = 100_000


class Snapshot(NamedTuple):
    """All transactions with an id below `next_id` have finished, except `running_ids`."""

    next_id: int
    running_ids: frozenset[int]


def read_snapshot(connection: Connection) -> Snapshot:
    text = connection.exec_driver_sql("SELECT txid_current_snapshot()::text").scalar_one()
    _, next_id, running_ids = text.split(":")
    return Snapshot(int(next_id), frozenset(map(int, filter(None, running_ids.split(",")))))


def _widen_transaction_id(xmin: int, nearby_id: int) -> int:
    """Return the 64-bit id that is closest to `nearby_id` and whose low 32 bits are `xmin`."""
    return nearby_id + (xmin - nearby_id + 2**31) % 2**32 - 2**31


class TransactionTracker:
    """Compares the finished transactions with the known ones. Any thread may call its methods."""

    def __init__(self) -> None:
        # Held for a whole check, and by a statement whose id is known only after it has committed.
        self.check_lock = threading.Lock()
        self._heartbeat_reader = HeartbeatReader()  # guarded by `check_lock`
        self._lock = threading.Lock()  # guards the attributes below
        self._snapshot: Snapshot | None = None
        self._known_ids: set[int] = set()  # that `_snapshot` does not show as finished
        self._detected_at_by_unknown_id: dict[int, float] = {}  # from `time.monotonic`

    def mark_known(self, transaction_id: int) -> None:
        with self._lock:
            was_unknown = self._detected_at_by_unknown_id.pop(transaction_id, None) is not None
            if self._snapshot and not was_unknown:
                self._known_ids.add(transaction_id)

    def detect_unknown_write(self, connection: Connection, grace_seconds: float) -> bool:
        """Return whether a finished transaction has remained unknown for `grace_seconds`.

        If so, the caller must reload its data, since all finished transactions then count as known.
        """
        with self.check_lock:
            snapshot = read_snapshot(connection)
            for heartbeat in self._heartbeat_reader.read_new_heartbeats(connection):
                self.mark_known(_widen_transaction_id(heartbeat.xmin, snapshot.next_id))
            with self._lock:
                return self._advance_to_snapshot(snapshot, grace_seconds)

    def _advance_to_snapshot(self, snapshot: Snapshot, grace_seconds: float) -> bool:
        previous = self._snapshot
        self._snapshot = snapshot
        unknown = self._detected_at_by_unknown_id
        # Ids go backwards after a failover to a standby that was behind.
        if previous is None or not 0 <= snapshot.next_id - previous.next_id <= _MAX_TRACKED_COUNT:
            self._known_ids.clear()
            unknown.clear()
            return True
        now = time.monotonic()
        candidate_ids = previous.running_ids.union(range(previous.next_id, snapshot.next_id))
        unknown.update(dict.fromkeys(candidate_ids - snapshot.running_ids - self._known_ids, now))
        self._known_ids = {
            known_id
            for known_id in self._known_ids
            if known_id >= snapshot.next_id or known_id in snapshot.running_ids
        }
        if unknown and now - min(unknown.values()) >= grace_seconds:
            unknown.clear()
            return True
        return False
