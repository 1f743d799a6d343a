"""A stored hand as an immutable value, which is smaller and quicker to build than its model."""

from datetime import datetime
from typing import NamedTuple, Self

from doorserver.db.models import Hand


class HandInfo(NamedTuple):
    """The columns of a `Hand` that play needs. The defaults are those of a new hand."""

    id: int
    day: int
    number: int
    earned_by: int | None
    dealt_at: datetime
    boot_id: str | None
    dealt_monotonic_ms: int | None
    finished_at: datetime | None = None
    points: int = 0
    made: int = 0
    won: bool = False
    scored_at: datetime | None = None
    move_count: int = 0
    moves: str = ""

    @classmethod
    def from_row(cls, row: Hand) -> Self:
        return cls._make(getattr(row, name) for name in cls._fields)
