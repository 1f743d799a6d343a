"""The date arithmetic of a tournament month, shared by its model and its immutable value."""

from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from sqlalchemy.orm import Mapped

# How long a hand that is open at the month's end may still be played.
MONTH_END_GRACE_PERIOD = timedelta(hours=1)
# With a correct clock, no month is shuffled earlier than this before its start.
MAX_SHUFFLE_LEAD_TIME = timedelta(days=3)
# A month sealed this long after it closed means that the board was off, or that the clock jumped.
LATE_SEALING_THRESHOLD = timedelta(days=2)
# After late sealing, irreversible steps wait this long, so that the sysop can correct the clock.
CLOCK_SUSPICION_PERIOD = timedelta(days=7)


@lru_cache(maxsize=256)
def _count_days(first_day: date) -> int:
    return monthrange(first_day.year, first_day.month)[1]


@lru_cache(maxsize=256)
def _compute_midnight(first_day: date, day: int, timezone: str) -> datetime:
    midnight = datetime.combine(first_day + timedelta(days=day - 1), time(), ZoneInfo(timezone))
    return midnight.astimezone(UTC)


class MonthBase:
    """The base class of `Month` and `MonthInfo`. Code that only reads a month accepts either."""

    if TYPE_CHECKING:  # each subclass defines these, as columns or as dataclass fields
        id: Mapped[int] | int
        game: Mapped[str] | str
        first_day: Mapped[date] | date
        secret: Mapped[str] | str
        hands_per_day: Mapped[int] | int
        free_hands_per_day: Mapped[int] | int
        champ_bonus: Mapped[int] | int
        variant: Mapped[str] | str
        timezone: Mapped[str] | str
        commitment: Mapped[str | None] | str | None
        sealed_at: Mapped[datetime | None] | datetime | None
        withheld: Mapped[bool] | bool
        closed_day_count: Mapped[int] | int

    @property
    def is_published(self) -> bool:
        """Whether anyone may see the month's secret and all its deals."""
        return self.sealed_at is not None and not self.withheld

    @property
    def label(self) -> str:
        return f"{self.first_day:%Y-%m}"

    @property
    def day_count(self) -> int:
        return _count_days(self.first_day)

    @property
    def deals_per_day(self) -> int:
        return self.hands_per_day + self.free_hands_per_day

    @property
    def starts_at(self) -> datetime:
        return self.get_day_start(1)

    @property
    def ends_at(self) -> datetime:
        return self.get_day_start(self.day_count + 1)

    @property
    def closes_at(self) -> datetime:
        return self.ends_at + MONTH_END_GRACE_PERIOD

    def is_too_far_ahead(self, now: datetime) -> bool:
        """Return whether the month starts more than `MAX_SHUFFLE_LEAD_TIME` after `now`."""
        return now < self.starts_at - MAX_SHUFFLE_LEAD_TIME

    def is_sealed_early(self, now: datetime) -> bool:
        """Return whether the month is sealed but not closed at `now`, which means a clock error."""
        return self.sealed_at is not None and now < self.closes_at

    def should_withhold(self, now: datetime) -> bool:
        """Return whether a wrong clock may have sealed the month, judging at `now`."""
        if self.sealed_at is None:
            return False
        is_sealed_late = self.sealed_at > self.closes_at + LATE_SEALING_THRESHOLD
        return is_sealed_late and now < self.sealed_at + CLOCK_SUSPICION_PERIOD

    def get_date(self, day: int) -> date:
        return self.first_day + timedelta(day - 1)

    def get_day_start(self, day: int) -> datetime:
        return _compute_midnight(self.first_day, day, self.timezone)

    def get_current_day(self, now: datetime) -> int:
        """Return the day number at `now`, clamped to the month; the last day if it is sealed."""
        day = (now.astimezone(ZoneInfo(self.timezone)).date() - self.first_day).days + 1
        return self.day_count if self.sealed_at else min(max(day, 1), self.day_count)
