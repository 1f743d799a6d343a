"""The wall clock, which is injected so that tests can advance it by months."""

import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

Clock = Callable[[], datetime]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
# An earlier time means an unset clock: a machine with no clock battery starts in 1970 or 2000.
EARLIEST_VALID_TIME = datetime(2020, 1, 1, tzinfo=UTC)
# The tolerated difference between clocks. A timestamp further in the future is invalid.
MAX_CLOCK_SKEW = timedelta(minutes=5)


def read_system_clock() -> datetime:
    """Return the current UTC time, truncated to the database's millisecond precision."""
    return EPOCH + MILLISECOND * (time.time_ns() // 1_000_000)


@cache
def get_boot_id() -> str:
    """Return an id shared by the processes whose `time.monotonic` readings are comparable.

    It identifies this boot of this machine on Linux, and elsewhere only this process.
    """
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        boot_id = str(uuid.uuid4())
    return boot_id.partition("-")[0]  # 32 random bits, since every hand stores it
