"""The board-wide data on which every player's menus depend, and the clock's changes to it."""

import asyncio
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.db.cached_queries import CachedQuery
from doorserver.db.models import Month, News, Registration
from doorserver.services.installation import Installation
from doorserver.tournament.registration import RegistrationInfo, get_registration
from doorserver.utils.errors import StorageError

CLOCK_CHECK_SECONDS = 0.25
BOARD_STATE_TOPICS = tuple(model.__tablename__ for model in (Month, News, Registration))


class MonthState(NamedTuple):
    """A value that changes daily, and when its month is shuffled, ended or reset."""

    month_id: int
    timezone: str
    is_ready: bool
    today: int
    has_ended: bool


class BoardState(NamedTuple):
    """When this changes, open screens reload the player's own records."""

    unsealed_months: list[MonthState]
    registration: RegistrationInfo | None
    news_ids: list[int]


def read_board_state(db: Session, now: datetime) -> BoardState:
    months = [
        MonthState(
            month.id,
            month.timezone,
            bool(month.commitment),
            month.get_current_day(now),
            now >= month.ends_at,
        )
        for month in db.scalars(select(Month).where(Month.sealed_at.is_(None)).order_by(Month.id))
    ]
    news_ids = list(db.scalars(select(News.id).order_by(News.id)))
    return BoardState(months, get_registration(db), news_ids)


async def publish_clock_changes(
    installation: Installation, board_state: CachedQuery[BoardState]
) -> None:
    """Redraw open screens every minute, and invalidate all cached queries when a date changes.

    A settings reload also causes a redraw. This runs until it is cancelled.
    """
    changes = installation.database.changes
    settings = installation.settings
    checked_time = installation.clock()
    while True:
        await asyncio.sleep(CLOCK_CHECK_SECONDS)
        now = installation.clock()
        if installation.settings is not settings:
            settings = installation.settings
            changes.publish_all_topics()
        if _truncate_to_minute(now) != _truncate_to_minute(checked_time):
            with suppress(StorageError):  # `OutageLogger` logs it, and the next check retries
                months = (await board_state.get()).unsealed_months
                timezones = {month.timezone for month in months}
                timezones.update(game.timezone for game in installation.tournaments.values())
                if any(_get_date(now, zone) != _get_date(checked_time, zone) for zone in timezones):
                    changes.publish_all_topics()
                changes.request_redraw()
                checked_time = now


def _truncate_to_minute(timestamp: datetime) -> datetime:
    return timestamp.replace(second=0, microsecond=0)


def _get_date(timestamp: datetime, timezone: str) -> date:
    return timestamp.astimezone(ZoneInfo(timezone)).date()
