"""Rate limiters: a throttle on one caller's processing time, and a token bucket.

Some keys are expensive to process, so a byte limit alone would let one caller saturate the event
loop, the database or the worker processes.
"""

# Processing time allowed before throttling starts: enough for thousands of pasted keys.
WORK_BURST_SECONDS = 10.0
# Caps the delay, so that a caller who pauses between keys never waits after a slow key.
MAX_WORK_DELAY_SECONDS = 1.0


class WorkThrottle:
    """A throttle that delays a caller's keys once they exceed `busy_percent` of elapsed time.

    A key's cost is the time from its delivery to a screen until that screen next waits for a key.
    """

    __slots__ = ("_balance_seconds", "_busy_fraction", "_updated_at", "_work_started_at")

    def __init__(self, busy_percent: int, now: float) -> None:
        self._busy_fraction = busy_percent / 100
        self._balance_seconds = WORK_BURST_SECONDS
        self._updated_at = now
        self._work_started_at: float | None = None

    def begin_work(self, now: float) -> None:
        self._work_started_at = now

    def exclude_current_work(self) -> None:
        self._work_started_at = None

    def finish_work(self, now: float) -> None:
        if self._work_started_at is not None:
            refill_seconds = (now - self._updated_at) * self._busy_fraction
            cost_seconds = now - self._work_started_at
            balance_seconds = (
                min(self._balance_seconds + refill_seconds, WORK_BURST_SECONDS) - cost_seconds
            )
            self._balance_seconds = max(
                balance_seconds, -MAX_WORK_DELAY_SECONDS * self._busy_fraction
            )
            self._updated_at = now
            self._work_started_at = None

    def compute_delay_seconds(self, now: float) -> float:
        """Return how long the next key must wait, from monotonic time `now`."""
        if self._balance_seconds >= 0:
            return 0
        return max(0.0, self._updated_at - self._balance_seconds / self._busy_fraction - now)


class TokenBucket:
    """A token bucket measured in seconds: a cost is an amount divided by the allowed rate."""

    __slots__ = ("_balance_seconds", "_capacity_seconds", "_updated_at")

    def __init__(self, burst_seconds: float) -> None:
        self._capacity_seconds = self._balance_seconds = burst_seconds
        self._updated_at = 0.0

    def consume_tokens(self, cost_seconds: float, now: float) -> float:
        """Take `cost_seconds` from the bucket at monotonic time `now`.

        Return the seconds until the balance is non-negative, or 0 if it already is.
        """
        self._balance_seconds = (
            min(self._balance_seconds + (now - self._updated_at), self._capacity_seconds)
            - cost_seconds
        )
        self._updated_at = now
        return -self._balance_seconds if self._balance_seconds < 0 else 0.0
