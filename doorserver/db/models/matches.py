"""Models for the logs of live matches, for finished races and duels, and for ratings.

For a duel, `ladder` is the game's code and `triples` holds points.
"""

from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from doorserver.db.models.base import (
    AUTOINCREMENT_TABLE_ARGS,
    WITHOUT_ROWID_TABLE_ARGS,
    Base,
    Id,
    PlayerId,
)

#: The ladder for races. It is upper case, so it cannot collide with a game code.
RACE_LADDER = "RACES"


class StoredMatch(Base):
    """A match, which players see as a table. A lock on this row orders its actions."""

    __tablename__ = "matches"
    __table_args__ = AUTOINCREMENT_TABLE_ARGS

    id: Mapped[Id]
    token: Mapped[str]  # the prefix of each round's `MatchRecord.token`
    ladder: Mapped[str]
    number: Mapped[int | None] = mapped_column(unique=True)  # of the table; None once it is closed
    opponent: Mapped[str | None]  # the name of the computer player's `Strength`, if there is one
    action_count: Mapped[int]
    changed_at: Mapped[datetime]  # when it was opened or closed


class MatchAction(Base):
    """One entry in the log of a match. It names a player only by id."""

    __tablename__ = "match_actions"
    __table_args__ = WITHOUT_ROWID_TABLE_ARGS

    match_id: Mapped[int] = mapped_column(
        ForeignKey("matches.id", ondelete="CASCADE"), primary_key=True
    )
    sequence: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)  # from 0
    kind: Mapped[str]
    time_ms: Mapped[int] = mapped_column(BigInteger)  # on the match's own clock
    player_id: Mapped[int | None]
    call_id: Mapped[int | None]
    text: Mapped[str]


class MatchRecord(Base):
    __tablename__ = "races"

    id: Mapped[Id]
    token: Mapped[str] = mapped_column(unique=True)  # idempotency key for retried writes
    finished_at: Mapped[datetime]
    seconds: Mapped[int]
    ladder: Mapped[str] = mapped_column(server_default=RACE_LADDER)


class MatchEntry(Base):
    """One player's result in one match."""

    __tablename__ = "race_entries"

    race_id: Mapped[int] = mapped_column(
        ForeignKey("races.id", ondelete="CASCADE"), primary_key=True
    )
    player_id: Mapped[PlayerId] = mapped_column(primary_key=True, index=True)
    rank: Mapped[int] = mapped_column("place")
    triples: Mapped[int]
    misses: Mapped[int]
    rating: Mapped[int]  # after the match
    change: Mapped[int]


class MatchRating(Base):
    __tablename__ = "race_ratings"

    player_id: Mapped[PlayerId] = mapped_column(primary_key=True)
    ladder: Mapped[str] = mapped_column(
        primary_key=True, default=RACE_LADDER, server_default=RACE_LADDER
    )
    mu: Mapped[float]
    sigma: Mapped[float]
    rating: Mapped[int]  # the displayed rating, derived from `mu` and `sigma`
    races: Mapped[int]
    wins: Mapped[int]
    triples: Mapped[int]
