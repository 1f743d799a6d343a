"""The immutable value that represents a month outside a database session."""

from dataclasses import dataclass, fields
from datetime import date, datetime
from functools import lru_cache
from typing import Any

from doorserver.db.month_base import MonthBase


@dataclass(frozen=True)
class MonthInfo(MonthBase):
    """The columns of a `Month` row at the time it was read."""

    id: int
    game: str
    first_day: date
    secret: str
    hands_per_day: int
    free_hands_per_day: int
    champ_bonus: int
    variant: str
    timezone: str
    commitment: str | None
    sealed_at: datetime | None
    withheld: bool
    closed_day_count: int

    @classmethod
    def from_month(cls, month: MonthBase) -> "MonthInfo":
        return _get_shared_month_info(*(getattr(month, field.name) for field in fields(cls)))


@lru_cache(maxsize=64)
def _get_shared_month_info(*values: Any) -> MonthInfo:
    """Return one instance for equal `values`, since every call keeps each game's current month."""
    return MonthInfo(*values)
