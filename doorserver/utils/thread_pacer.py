"""A limit on the share of the interpreter that a background thread takes from the event loop."""

import time

# The CPU time between two sleeps. The event loop runs at a fraction of its speed meanwhile, since
# it must wait for the GIL after each system call.
SLICE_SECONDS = 0.002
# A sleep is this many times as long as the work before it.
SLEEP_FACTOR = 4
MAX_SLEEP_SECONDS = 0.1


class ThreadPacer:
    """The pacer of one job. Create it on the job's thread."""

    def __init__(self) -> None:
        self._slice_start = time.thread_time()

    def sleep_if_due(self) -> None:
        """Sleep if the thread has used `SLICE_SECONDS` of CPU time since its previous sleep."""
        busy_seconds = time.thread_time() - self._slice_start
        if busy_seconds >= SLICE_SECONDS:
            time.sleep(min(busy_seconds * SLEEP_FACTOR, MAX_SLEEP_SECONDS))
            self._slice_start = time.thread_time()
