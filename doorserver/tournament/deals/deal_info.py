"""The immutable value that represents a stored deal outside a database session."""

from typing import NamedTuple, Self

from doorserver.db.models import StoredDeal


class DealInfo(NamedTuple):
    """The columns of a `StoredDeal` row that are needed to play the deal and show its par."""

    day: int
    number: int
    cards: str  # space-separated
    par: int | None  # None if the game has no solver
    proved: bool
    line: str  # the best line's moves, space-separated

    @classmethod
    def from_row(cls, row: StoredDeal) -> Self:
        return cls(row.day, row.number, row.cards, row.par, row.proved, row.line)
