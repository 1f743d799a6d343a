"""A month's calls, minutes and players, by game, door, board and day."""

from calendar import monthrange
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from doorserver.db.models import DailyUsage, UsageKind

_MILLISECONDS_PER_MINUTE = 60_000
_USAGE_AGGREGATES = (
    func.coalesce(func.sum(DailyUsage.call_count), 0),
    func.coalesce(func.sum(DailyUsage.milliseconds), 0),
    func.count(DailyUsage.player_id.distinct()),
)


class UsageTotals(NamedTuple):
    calls: int = 0  # for a game or door, its visits
    minutes: int = 0
    players: int = 0  # distinct


class Statistics(NamedTuple):
    """The usage in a period. Games, doors and boards are in descending order of time."""

    total: UsageTotals
    games: dict[str, UsageTotals]  # by code
    doors: dict[str, UsageTotals]  # by code
    boards: dict[str, UsageTotals]  # by tag, with "" for direct callers
    days: dict[date, UsageTotals]  # in order, without those that had no caller


def read_month_statistics(db: Session, day: date) -> Statistics:
    """Return the statistics of the month that contains `day`."""
    _, day_count = monthrange(day.year, day.month)
    return read_statistics(db, day.replace(day=1), day.replace(day=day_count))


def read_statistics(db: Session, first_day: date, last_day: date) -> Statistics:
    """Return the statistics from `first_day` to `last_day`, inclusive."""

    def build_filter(kind: UsageKind) -> ColumnElement[bool]:
        return (DailyUsage.kind == kind) & DailyUsage.day.between(first_day, last_day)

    def read_groups(kind: UsageKind, column: InstrumentedAttribute[Any]) -> dict[Any, UsageTotals]:
        query = (
            select(column, *_USAGE_AGGREGATES)
            .where(build_filter(kind))
            .group_by(column)
            .order_by(func.sum(DailyUsage.milliseconds).desc(), column)
        )
        return {key: _build_totals(*aggregates) for key, *aggregates in db.execute(query)}

    total_query = select(*_USAGE_AGGREGATES).where(build_filter(UsageKind.BOARD))
    return Statistics(
        total=_build_totals(*db.execute(total_query).one()),
        games=read_groups(UsageKind.GAME, DailyUsage.code),
        doors=read_groups(UsageKind.DOOR, DailyUsage.code),
        boards=read_groups(UsageKind.BOARD, DailyUsage.code),
        days=dict(sorted(read_groups(UsageKind.BOARD, DailyUsage.day).items())),
    )


def _build_totals(call_count: int, milliseconds: int, player_count: int) -> UsageTotals:
    # PostgreSQL returns the sum of a BIGINT column as a `Decimal`.
    return UsageTotals(
        call_count, round(int(milliseconds) / _MILLISECONDS_PER_MINUTE), player_count
    )
