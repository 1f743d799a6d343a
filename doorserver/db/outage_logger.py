"""Rate-limited logging of database outages."""

import logging
import threading
import time
from math import inf

from doorserver.utils.errors import StorageError

OUTAGE_LOG_INTERVAL_SECONDS = 60

log = logging.getLogger(__name__)


class OutageLogger:
    """Logs database failures, at most once per `OUTAGE_LOG_INTERVAL_SECONDS`, and recovery.

    Its methods are thread-safe.
    """

    def __init__(self, database_location: str) -> None:
        self._database_location = database_location
        self._lock = threading.Lock()
        self._logged_at = -inf
        self._is_recovery_log_pending = False  # a failure was logged, and no recovery since
        self.is_outage_active = False

    def record_failure(self, error: StorageError) -> None:
        """Mark an outage as active, and log `error` unless rate-limited."""
        with self._lock:
            self.is_outage_active = True
            if time.monotonic() - self._logged_at >= OUTAGE_LOG_INTERVAL_SECONDS:
                self._logged_at = time.monotonic()
                self._is_recovery_log_pending = True
                log.error("%s", error)

    def record_recovery(self) -> None:
        """Mark the outage as over. Call this after a successful write."""
        with self._lock:
            if self._is_recovery_log_pending:
                log.info("The database %s works again.", self._database_location)
            self.is_outage_active = False
            self._is_recovery_log_pending = False
