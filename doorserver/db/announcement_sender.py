"""Sends a process's announcements by NOTIFY, in batches and outside its writes' transactions.

Committing a NOTIFY takes a lock on the whole PostgreSQL server, which a write would hold until
its fsync had finished.
"""

import logging
import secrets
import threading
import time
from math import inf

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from doorserver.db import locks
from doorserver.db.announcements import Announcement, encode_batch
from doorserver.db.transaction_tracker import TransactionTracker

# The longest delay of an announcement that is not urgent.
BATCH_DELAY_SECONDS = 0.25
MIN_SEND_INTERVAL_SECONDS = 0.005

# A channel belongs to a database, whose schemas may hold different boards.
CHANNEL_NAME_SQL = "'doorserver_' || md5(current_schema())"
_NOTIFY_SQL = (
    f"SELECT txid_current(), pg_notify({CHANNEL_NAME_SQL}, txid_current() || ' ' || fragment)"
    " FROM unnest(%(fragments)s::text[]) AS fragment"
)

log = logging.getLogger(__name__)


class AnnouncementSender:
    """A queue of announcements, and the thread that sends them. Any thread may call its methods."""

    def __init__(self, engine: Engine, tracker: TransactionTracker) -> None:
        self._engine = engine
        self._tracker = tracker
        self.sender_id = secrets.token_hex(8)
        self._condition = threading.Condition()  # guards the attributes below
        self._queue: list[Announcement] = []
        self._send_at = inf  # from `time.monotonic`
        self._is_closed = False
        self._thread: threading.Thread | None = None

    def queue_announcement(self, announcement: Announcement, is_urgent: bool) -> None:
        with self._condition:
            self._queue.append(announcement)
            self._schedule_send(0 if is_urgent else BATCH_DELAY_SECONDS)

    def send_probe(self) -> None:
        """Send a batch now, even an empty one, so that this process can test its listener."""
        with self._condition:
            self._schedule_send(0)

    def close(self) -> None:
        """Send what is queued, and stop the thread."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        if self._thread:
            self._thread.join(locks.LOCK_TIMEOUT_SECONDS)

    def _schedule_send(self, delay_seconds: float) -> None:
        send_at = time.monotonic() + delay_seconds
        if send_at < self._send_at:
            self._send_at = send_at
            self._condition.notify()
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="announcer", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        while (announcements := self._wait_for_batch()) is not None:
            self._send_batch(announcements)
            time.sleep(MIN_SEND_INTERVAL_SECONDS)

    def _wait_for_batch(self) -> list[Announcement] | None:
        """Remove and return the queue when it is due. Return None once it is closed and empty."""
        with self._condition:
            while not self._is_closed and (delay_seconds := self._send_at - time.monotonic()) > 0:
                self._condition.wait(None if delay_seconds == inf else delay_seconds)
            if self._is_closed and not self._queue:
                return None
            announcements = self._queue
            self._queue = []
            self._send_at = inf
            return announcements

    def _send_batch(self, announcements: list[Announcement]) -> None:
        parameters = {"fragments": encode_batch(self.sender_id, announcements)}
        try:
            with self._engine.connect() as connection, self._tracker.check_lock:
                rows = connection.exec_driver_sql(_NOTIFY_SQL, parameters).all()
                self._tracker.mark_known(rows[0][0])
        except SQLAlchemyError as error:  # the receivers detect the loss, and resynchronize
            log.debug("Sending %d announcements failed: %s", len(announcements), error)
