"""Models for months, deals, hands, and the totals derived from hands."""

from datetime import date, datetime

from sqlalchemy import BigInteger, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from doorserver.db.models.base import (
    AUTOINCREMENT_TABLE_ARGS,
    WITHOUT_ROWID_TABLE_ARGS,
    Base,
    Flag,
    Id,
    MonthId,
    PlayerId,
)
from doorserver.db.month_base import MonthBase


class Month(MonthBase, Base):
    """One game's tournament for one calendar month, with the settings fixed at its shuffle."""

    __tablename__ = "months"
    __table_args__ = (UniqueConstraint("game", "first_day"), AUTOINCREMENT_TABLE_ARGS)

    id: Mapped[Id]
    game: Mapped[str]
    first_day: Mapped[date]
    secret: Mapped[str]  # 256 bits, in hex
    hands_per_day: Mapped[int]
    free_hands_per_day: Mapped[int]
    champ_bonus: Mapped[int]
    policy: Mapped[str]
    variant: Mapped[str]
    timezone: Mapped[str]
    commitment: Mapped[str | None]  # set when the last deal is stored; the month is then ready
    sealed_at: Mapped[datetime | None]
    reset_at: Mapped[datetime | None]  # set while a month that the sysop reset is being deleted
    withheld: Mapped[Flag]  # sealed, but with hidden deals and secret, as the clock is suspect
    # The leading days on which no hand is dealt any more, as a wrong clock published their deals.
    closed_day_count: Mapped[int] = mapped_column(server_default="0")


class StoredDeal(Base):
    __tablename__ = "deals"

    month_id: Mapped[MonthId] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)  # free hands follow the regular ones
    attempt: Mapped[int]
    cards: Mapped[str]  # space-separated
    par: Mapped[int | None]  # None if the game has no solver
    proved: Mapped[bool]
    line: Mapped[str]  # the best line's moves, space-separated
    former_secret: Mapped[str | None]  # on a closed day, the secret from which it was shuffled


class Hand(Base):
    """One player's play of one deal."""

    __tablename__ = "hands"
    __table_args__ = (
        UniqueConstraint("player_id", "month_id", "day", "number"),
        Index(None, "month_id", "day", "number"),
        AUTOINCREMENT_TABLE_ARGS,
    )

    id: Mapped[Id]
    month_id: Mapped[MonthId]
    player_id: Mapped[PlayerId]
    day: Mapped[int]
    number: Mapped[int]
    earned_by: Mapped[int | None]  # for a free hand, the number of the hand that won it
    dealt_at: Mapped[datetime]
    finished_at: Mapped[datetime | None]
    void_reason: Mapped[str | None]
    # These five columns are derived from the deal and the moves.
    points: Mapped[int] = mapped_column(default=0)
    made: Mapped[int] = mapped_column(default=0)  # in par's unit
    won: Mapped[bool] = mapped_column(default=False)
    scored_at: Mapped[datetime | None]  # when the points last changed
    move_count: Mapped[int] = mapped_column(default=0)
    # Each move as `text@milliseconds `. Stored inline, so that a move is one conditional UPDATE.
    moves: Mapped[str] = mapped_column(default="")
    disqualified: Mapped[Flag]  # void only while its player is disqualified
    # The monotonic time of the deal, which is comparable only within the same boot of one machine.
    boot_id: Mapped[str | None]
    dealt_monotonic_ms: Mapped[int | None] = mapped_column(BigInteger)


# Selects the hands that count in comparisons. The partial index covers the traveller and skill
# table queries, so they need not read rows with long move logs. It excludes open hands.
IS_COUNTED_HAND = Hand.finished_at.is_not(None) & Hand.void_reason.is_(None)
Index(
    "ix_hands_counted",
    Hand.month_id,
    Hand.day,
    Hand.number,
    Hand.points,
    Hand.player_id,
    sqlite_where=IS_COUNTED_HAND,
    postgresql_where=IS_COUNTED_HAND,
)


class HouseHand(Base):
    """A house player's play of one deal. It is separate from `Hand`, so it is never ranked."""

    __tablename__ = "house_hands"

    month_id: Mapped[MonthId] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    strength: Mapped[int] = mapped_column(primary_key=True)
    points: Mapped[int]
    made: Mapped[int]
    won: Mapped[bool]
    moves: Mapped[str]


class DayScore(Base):
    """The sum of a player's non-void hands of one day."""

    __tablename__ = "day_scores"
    __table_args__ = WITHOUT_ROWID_TABLE_ARGS

    month_id: Mapped[MonthId] = mapped_column(primary_key=True)
    player_id: Mapped[PlayerId] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True)
    points: Mapped[int]
    changed_at: Mapped[datetime | None]


# The order of a day's scores, and the only definition of the tie-break: most points, then the
# earliest last change of points, then the lowest player id. The first row is the day's Champ.
CHAMP_ORDER = (DayScore.points.desc(), DayScore.changed_at, DayScore.player_id)
Index("ix_day_scores_best", DayScore.month_id, DayScore.day, *CHAMP_ORDER)
# For dating a new hand after its day's latest score.
Index("ix_day_scores_latest", DayScore.month_id, DayScore.day, DayScore.changed_at)


class MonthScore(Base):
    """The sum of a player's days, banked ones included. Bonuses are never stored."""

    __tablename__ = "month_scores"
    __table_args__ = WITHOUT_ROWID_TABLE_ARGS

    month_id: Mapped[MonthId] = mapped_column(primary_key=True)
    player_id: Mapped[PlayerId] = mapped_column(primary_key=True)
    points: Mapped[int]
    first_day: Mapped[int]
    last_day: Mapped[int]  # lets the standings query skip players with no banked days


class DayLeader(Base):
    """The last recorded leader of a day, who gets a notice when overtaken."""

    __tablename__ = "crowns"

    month_id: Mapped[MonthId] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True)
    player_id: Mapped[PlayerId]


class Winner(Base):
    """A winner of a sealed month, listed in the hall of fame."""

    __tablename__ = "winners"

    month_id: Mapped[MonthId] = mapped_column(primary_key=True)
    player_id: Mapped[PlayerId] = mapped_column(primary_key=True)
    total: Mapped[int]


class Disqualification(Base):
    """A player's exclusion from all games for one month."""

    __tablename__ = "disqualifications"

    player_id: Mapped[PlayerId] = mapped_column(primary_key=True)
    first_day: Mapped[date] = mapped_column(primary_key=True)
    reason: Mapped[str]
