"""The idle timeout and the deadline of a call."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

WARNING_SECONDS = 60
_IDLE_MESSAGE = "You have been idle too long, so this call is over."
_IDLE_WARNING = "Still there? Press a key in {} seconds."
_DEADLINE_WARNING = "Your time is nearly up: {} seconds left."


class Deadline(NamedTuple):
    expiry_time: float  # from `time.monotonic`, which is the event loop's clock
    disconnect_message: str


class CallTimer:
    """A timer that calls `on_warning` shortly before a timeout, and `on_timeout` at it."""

    __slots__ = (
        "_idle_seconds",
        "_on_timeout",
        "_on_warning",
        "_timer",
        "_warned_expiry_time",
        "deadline",
        "last_key_time",
    )

    def __init__(
        self,
        idle_seconds: float,
        on_warning: Callable[[str], None],
        on_timeout: Callable[[str], None],
    ) -> None:
        loop = asyncio.get_running_loop()
        self._idle_seconds = idle_seconds
        self._on_warning = on_warning
        self._on_timeout = on_timeout
        self.last_key_time = loop.time()
        self.deadline: Deadline | None = None
        self._warned_expiry_time = 0.0
        self._timer: asyncio.TimerHandle | None = loop.call_later(0, self.check_timeouts)

    def set_deadline(self, seconds: float | None, disconnect_message: str) -> None:
        now = asyncio.get_running_loop().time()
        self.deadline = None if seconds is None else Deadline(now + seconds, disconnect_message)
        self.check_timeouts()

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def check_timeouts(self) -> None:
        """Issue any warning or timeout that is due, and schedule the next check.

        Checking `last_key_time` here is cheaper than resetting a timer on every key.
        """
        if self._timer is None:
            return
        self._timer.cancel()
        loop = asyncio.get_running_loop()
        now = loop.time()
        expiry_time = self.last_key_time + self._idle_seconds
        if self.deadline and self.deadline.expiry_time < expiry_time:
            expiry_time, disconnect_message = self.deadline
            warning_time = expiry_time - WARNING_SECONDS
            warning = _DEADLINE_WARNING
        else:
            disconnect_message = _IDLE_MESSAGE
            warning_time = expiry_time - min(WARNING_SECONDS, self._idle_seconds / 2)
            warning = _IDLE_WARNING
        if now >= expiry_time:
            self._on_timeout(disconnect_message)
            return
        if now >= warning_time and self._warned_expiry_time != expiry_time:
            self._warned_expiry_time = expiry_time
            self._on_warning(warning.format(max(1, round(expiry_time - now))))
        if now < warning_time:
            next_check_time = warning_time
        else:
            # A key may restart the idle timeout, so check in time to give its next warning.
            next_check_time = min(expiry_time, now + self._idle_seconds / 4)
        if self.deadline and now < self.deadline.expiry_time - WARNING_SECONDS:
            next_check_time = min(next_check_time, self.deadline.expiry_time - WARNING_SECONDS)
        self._timer = loop.call_at(next_check_time, self.check_timeouts)
