"""Non-blocking output to a file descriptor whose reader may have stalled."""

import os
import threading
from collections import deque
from collections.abc import Callable

MAX_QUEUED_LINES = 2000
DRAIN_TIMEOUT_SECONDS = 2


class NonblockingWriter:
    """A bounded queue of lines that a background thread writes to `descriptor`.

    Lines that overflow the queue or fail to be written are dropped. After the next successful
    write, `format_dropped_count` is called with their count and its result is queued.
    """

    def __init__(
        self, descriptor: int, format_dropped_count: Callable[[int], str] | None = None
    ) -> None:
        self._descriptor = descriptor
        self._format_dropped_count = format_dropped_count
        self._queue: deque[str] = deque()  # a line is removed only after its write returns
        self._dropped_count = 0
        self._condition = threading.Condition()
        threading.Thread(target=self._run_write_loop, daemon=True).start()

    def write_line(self, line: str) -> None:
        with self._condition:
            if len(self._queue) < MAX_QUEUED_LINES:
                self._queue.append(line)
                self._condition.notify_all()
            else:
                self._dropped_count += 1

    def drain_queue(self) -> None:
        """Wait up to `DRAIN_TIMEOUT_SECONDS` for the queue to empty, as before exiting."""
        with self._condition:
            self._condition.wait_for(lambda: not self._queue, DRAIN_TIMEOUT_SECONDS)

    def _run_write_loop(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._queue)
            is_written = self._write_blocking(self._queue[0])
            with self._condition:
                self._queue.popleft()
                if not is_written:
                    self._dropped_count += 1
                elif self._dropped_count and self._format_dropped_count:
                    self._queue.append(self._format_dropped_count(self._dropped_count))
                    self._dropped_count = 0
                self._condition.notify_all()

    def _write_blocking(self, line: str) -> bool:
        """Write `line`, and return whether that succeeded.

        This avoids `sys.stderr`, whose lock a blocked thread would still hold at interpreter exit.
        """
        data = f"{line}\n".encode(errors="backslashreplace")
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError:
            return False
        return True
