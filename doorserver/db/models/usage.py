"""The model of usage statistics, which are kept after the call log is pruned."""

from datetime import date
from enum import StrEnum

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from doorserver.db.models.base import WITHOUT_ROWID_TABLE_ARGS, Base, PlayerId


class UsageKind(StrEnum):
    BOARD = "board"  # whole calls; the code is the player's board tag, or "" for a direct caller
    GAME = "game"
    DOOR = "door"


class DailyUsage(Base):
    """One player's calls from a board, or visits to a game or door, on one of the board's days."""

    __tablename__ = "daily_usage"
    __table_args__ = WITHOUT_ROWID_TABLE_ARGS

    kind: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    code: Mapped[str] = mapped_column(primary_key=True)
    player_id: Mapped[PlayerId] = mapped_column(primary_key=True, index=True)
    call_count: Mapped[int]
    milliseconds: Mapped[int] = mapped_column(BigInteger)
