"""Notices to players who lose the lead of a day."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from sqlalchemy import literal, select
from sqlalchemy.orm import Session

from doorserver.community.notices import create_notice, rewrite_notice
from doorserver.db.database import Database
from doorserver.db.locks import Resource, lock_players
from doorserver.db.models import DayLeader, Month, Notice
from doorserver.db.month_base import MonthBase
from doorserver.tournament.standings.ranking import build_leader_subquery, read_day_leaders
from doorserver.tournament.standings.score_changes import ScoreChange
from doorserver.utils.clock import Clock
from doorserver.utils.errors import StorageError

# Recording a leader locks two players, so a process does it at most once in this interval.
RECORD_INTERVAL_SECONDS = 1.0
# A day that is lost again within this interval updates its notice without displaying it again.
REPEAT_INTERVAL = timedelta(minutes=10)

log = logging.getLogger(__name__)


def notify_overtaken_champ(
    db: Session, now: datetime, game_name: str, month: MonthBase, day: int
) -> None:
    """Record the leader of `day`, and send a notice to the previous leader if it changed.

    It replaces their earlier notice about that day, if any. The bonus is derived, and unaffected.
    """
    champ = read_day_leaders(db, month).get(day)
    recorded_leader = db.get(DayLeader, (month.id, day))
    if champ is None:
        if recorded_leader:
            db.delete(recorded_leader)
    elif recorded_leader is None:
        db.add(DayLeader(month_id=month.id, day=day, player_id=champ.player_id))
    elif recorded_leader.player_id != champ.player_id:
        title = "Champ day" if day <= month.get_current_day(now) else "banked lead"
        day_text = f", {day} {champ.date:%b}, in {game_name} with "
        text = f"{champ.player} took your {title}{day_text}{champ.points:,}."
        earlier_notice = _find_day_notice(db, recorded_leader.player_id, month, day_text)
        if earlier_notice and abs(now - earlier_notice.created_at) < REPEAT_INTERVAL:
            rewrite_notice(db, now, earlier_notice, text, about_id=champ.player_id)
        else:
            if earlier_notice:
                db.delete(earlier_notice)
            create_notice(db, now, recorded_leader.player_id, text, about_id=champ.player_id)
        recorded_leader.player_id = champ.player_id


def _read_leader_ids(db: Session, month: MonthBase, day: int) -> set[int]:
    """Return the ids of the actual and the recorded leader of `day`, where they exist."""
    recorded_leader_id = select(DayLeader.player_id).filter_by(month_id=month.id, day=day)
    leader_ids = db.execute(
        select(
            build_leader_subquery(literal(month.id), literal(day)),
            recorded_leader_id.scalar_subquery(),
        )
    ).one()
    return {player_id for player_id in leader_ids if player_id is not None}


def _find_day_notice(db: Session, player_id: int, month: MonthBase, day_text: str) -> Notice | None:
    query = select(Notice).where(
        Notice.player_id == player_id,
        Notice.about_id.is_not(None),
        Notice.created_at >= month.starts_at,
        Notice.text.contains(day_text, autoescape=True),
    )
    return db.scalar(query.order_by(Notice.id.desc()).limit(1))


class ChampNotifier:
    """Calls `notify_overtaken_champ` for each day whose leader a committed group has changed."""

    def __init__(
        self, database: Database, clock: Clock, get_game_name: Callable[[str], str]
    ) -> None:
        self._database = database
        self._clock = clock
        self._get_game_name = get_game_name
        self._pending_days: set[tuple[int, int]] = set()  # month id and day
        self._has_pending_days = asyncio.Event()

    def apply_changes(self, changes: Iterable[ScoreChange]) -> None:
        for change in changes:
            if change.leader_id != change.recorded_leader_id:
                self._pending_days.add((change.month_id, change.day))
                self._has_pending_days.set()

    async def run(self) -> None:
        while True:
            await self._has_pending_days.wait()
            try:
                await self.record_leaders()
            except Exception:
                log.exception("Recording the leaders of the days failed")
            await asyncio.sleep(RECORD_INTERVAL_SECONDS)

    async def record_leaders(self) -> None:
        """Record the leaders of the pending days. After a `StorageError` they stay pending."""
        days = self._pending_days
        self._pending_days = set()
        self._has_pending_days.clear()
        try:
            if days:
                # Shielded, so that a shutdown does not drop a write that is still queued.
                days = await asyncio.shield(
                    self._database.run_scoped_write(Resource.DAY_LEADERS, self._notify_days, days)
                )
        except StorageError:  # `OutageLogger` logs it
            pass
        if days:
            self._pending_days |= days
            self._has_pending_days.set()

    def _notify_days(self, db: Session, days: set[tuple[int, int]]) -> set[tuple[int, int]]:
        """Record the leaders of `days`, and return the days that must be checked again.

        The old and the new leader are locked first. Otherwise an uncommitted move of either could
        restore the old lead, and its group would find that leader already recorded.
        """
        months_by_day = {key: month for key in days if (month := db.get(Month, key[0]))}
        locked_ids: set[int] = set()
        for (_, day), month in months_by_day.items():
            locked_ids |= _read_leader_ids(db, month, day)
        lock_players(db.connection(), locked_ids)
        unsettled_days = set()
        for (month_id, day), month in months_by_day.items():
            notify_overtaken_champ(db, self._clock(), self._get_game_name(month.game), month, day)
            if not _read_leader_ids(db, month, day) <= locked_ids:
                unsettled_days.add((month_id, day))
        return unsettled_days
