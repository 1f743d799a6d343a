"""A manually advanced clock."""

from datetime import UTC, datetime, timedelta


def parse_timestamp(text):
    """Parse `text`, such as "2027-03-09 12:00", as UTC unless it has an offset."""
    parsed = datetime.fromisoformat(text)
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


class FakeClock:
    def __init__(self, start="2027-03-09 12:00"):
        self.set_time(start)
        self._wall_clock_offset = timedelta()

    def __call__(self):
        return self.now

    def set_time(self, text):
        self.now = parse_timestamp(text)

    def advance_time(self, **duration):
        self.now += timedelta(**duration)

    def step_wall_clock(self, **duration):
        """Step the wall clock by `duration`, as NTP would, leaving monotonic time unchanged."""
        self.advance_time(**duration)
        self._wall_clock_offset += timedelta(**duration)

    def get_monotonic_seconds(self):
        """Return the fake equivalent of `time.monotonic()`."""
        return (self.now - self._wall_clock_offset).timestamp()
