"""The asynchronous interface through which screens play and review tournament hands."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.db.cached_queries import QueryCache
from doorserver.db.database import Database
from doorserver.db.models import Disqualification, Hand, Month, Registration, StoredDeal
from doorserver.tournament.deals.deal_info import DealInfo
from doorserver.tournament.deals.storage import get_shuffle_progress
from doorserver.tournament.months.lifecycle import (
    SEALED_EARLY_MESSAGE,
    Tournament,
    find_ready_month,
    get_shuffle_block_reason,
)
from doorserver.tournament.months.month_info import MonthInfo
from doorserver.tournament.play.calendar import Calendar, read_calendar
from doorserver.tournament.play.dealing import InsertedHand
from doorserver.tournament.play.group_commit import GroupCommit
from doorserver.tournament.play.hands import (
    DayChoice,
    OpenHand,
    PlayerCall,
    StopwatchRegistry,
    StoredHand,
    UnreplayableHandError,
    build_dealt_hand,
    find_open_hand,
    load_open_hand,
    load_open_hand_or_calendar,
    prepare_new_hand,
    reload_hand,
)
from doorserver.tournament.play.replay import Replay, close_unreplayable_hand, read_replay
from doorserver.tournament.standings.deal_results import (
    ArchivedDeal,
    DealAccess,
    DealKey,
    authorize_deal_access,
    list_archived_deals,
    list_sealed_months,
)
from doorserver.utils.clock import Clock
from doorserver.utils.errors import RequestError

PLAY_STATUS_TOPICS = tuple(
    model.__tablename__ for model in (Month, Hand, Registration, Disqualification)
)


class OpenHandInfo(NamedTuple):
    """The position of an open hand, which may belong to the previous month."""

    month: MonthInfo
    day: int
    number: int


class PlayStatus(NamedTuple):
    tournament: Tournament
    calendar: Calendar | None  # None until the month is ready
    open_hand: OpenHandInfo | None
    is_new_player: bool  # has never been dealt a hand of this game
    clock_error: str | None = None  # set if a wrong clock prevents play

    @property
    def is_playable(self) -> bool:
        return bool(self.open_hand or (self.calendar and not self.calendar.get_play_block_reason()))

    def is_valid_for(self, tournament: Tournament, now: datetime) -> bool:
        """Return whether the same rows would give this status for `tournament` at `now`."""
        calendar = self.calendar
        if calendar is None or calendar.month.sealed_at:
            return False  # `clock_error` depends on the exact time
        if self.open_hand and now >= self.open_hand.month.closes_at:
            return False
        local_date = now.astimezone(ZoneInfo(calendar.month.timezone)).date()
        return (
            tournament is self.tournament
            and tournament.settings is calendar.settings
            and local_date == calendar.get_date(calendar.today)
        )


def read_play_status(
    db: Session, tournament: Tournament, player_id: int, now: datetime
) -> PlayStatus:
    month = find_ready_month(db, tournament, now)
    open_hand = None
    if hand_and_month := find_open_hand(db, tournament.game.code, player_id, now):
        hand, hand_month = hand_and_month
        open_hand = OpenHandInfo(MonthInfo.from_month(hand_month), hand.day, hand.number)
    if month is None:
        calendar = None
        clock_error = get_shuffle_block_reason(db, now)
    else:
        calendar = read_calendar(db, tournament.settings, month, player_id, now)
        clock_error = SEALED_EARLY_MESSAGE if month.is_sealed_early(now) else None
    any_hand_query = (
        select(Hand.id)
        .join(Month)
        .where(Hand.player_id == player_id, Month.game == tournament.game.code)
        .limit(1)
    )
    is_new_player = db.scalar(any_hand_query) is None
    return PlayStatus(tournament, calendar, open_hand, is_new_player, clock_error)


class DealResult(NamedTuple):
    access: DealAccess
    calendar: Calendar


class PlayApi(NamedTuple):
    """One call's access to one game's tournament."""

    database: Database
    query_cache: QueryCache
    clock: Clock
    group_commit: GroupCommit
    tournament: Tournament
    call: PlayerCall
    stopwatches: StopwatchRegistry

    async def get_play_status(self) -> PlayStatus:
        return await self.database.run_read(
            read_play_status, self.tournament, self.call.player_id, self.clock()
        )

    async def get_shuffle_progress(self) -> tuple[int, int]:
        return await self.database.run_read(get_shuffle_progress, self.tournament, self.clock())

    async def resume_or_deal_hand(
        self, choice: DayChoice | None, calendar: Calendar | None = None
    ) -> StoredHand | None:
        """Return the open hand, or else deal the next hand of `choice` or of the day to play.

        Pass the player's `calendar` after a finished hand, to deal without a read. If it is out of
        date, the write is rejected and repeated with the stored one.

        Return None while the month is being shuffled. Raise `RequestError` if the calendar's rules
        forbid the hand, and `CallSupersededError` if the call is not the player's current one.
        """
        now = self.clock()
        if calendar and calendar.month.starts_at <= now < calendar.month.ends_at:
            calendar = calendar.advance_time(now, self.tournament.settings)
            with suppress(RequestError):  # only the stored calendar can forbid a hand
                if dealt_hand := await self._deal_hand(calendar, now, choice):
                    return dealt_hand
        while True:
            now = self.clock()
            loaded = await self.database.run_read(
                load_open_hand_or_calendar, self.tournament, self.call, now, choice
            )
            if not isinstance(loaded, Calendar):
                return loaded
            if dealt_hand := await self._deal_hand(loaded, now, choice):
                return dealt_hand

    async def load_open_hand(self) -> StoredHand | None:
        return await self.database.run_read(
            load_open_hand, self.tournament, self.call.player_id, self.clock()
        )

    async def was_closed_by_month_end(self, deal: DealKey) -> bool:
        """Return whether the player's hand on `deal` was still open when its month closed."""
        query = (
            select(Hand.finished_at, Month)
            .join(Month)
            .where(Hand.month_id == deal.month_id, Hand.day == deal.day, Hand.number == deal.number)
            .where(Hand.player_id == self.call.player_id, Hand.void_reason.is_(None))
        )

        def read_closure(db: Session, now: datetime) -> bool:
            return any(
                finished_at == month.closes_at or (finished_at is None and now >= month.closes_at)
                for finished_at, month in db.execute(query)
            )

        return await self.database.run_read(read_closure, self.clock())

    async def reload_hand(self, hand: OpenHand) -> StoredHand | None:
        return await self.database.run_read(
            reload_hand, self.tournament, self.call, hand.id, self.clock()
        )

    async def close_unreplayable_hand(self, hand_id: int, error: UnreplayableHandError) -> str:
        return await self.database.run_write_for_players(
            [self.call.player_id],
            close_unreplayable_hand,
            self.call,
            hand_id,
            self.clock(),
            str(error),
        )

    async def get_deal_result(self, deal: DealKey) -> DealResult:
        """Return the player's result on `deal`. Raise `DealHiddenError` if they may not see it."""
        tournament = self.tournament
        player_id = self.call.player_id

        def read_result(db: Session, now: datetime) -> DealResult:
            access = authorize_deal_access(db, tournament, deal, player_id)
            calendar = read_calendar(db, tournament.settings, access.month, player_id, now)
            return DealResult(access, calendar)

        return await self.database.run_read(read_result, self.clock())

    async def get_replay(self, deal: DealKey, player_id: int | None) -> Replay:
        """Return the replay of `player_id`'s hand, or of the best line if that is None."""
        return await self.database.run_read(
            read_replay, self.tournament, deal, self.call.player_id, player_id
        )

    async def list_sealed_months(self) -> list[MonthInfo]:
        return await self.database.run_read(list_sealed_months, self.tournament.game.code)

    async def list_archived_deals(
        self, month: MonthInfo, offset: int, limit: int
    ) -> list[ArchivedDeal]:
        return await self.database.run_read(
            list_archived_deals, month, self.call.player_id, offset, limit
        )

    async def _deal_hand(
        self, calendar: Calendar, now: datetime, choice: DayChoice | None
    ) -> StoredHand | None:
        """Deal the next hand of `calendar`. Return None if the calendar is out of date."""
        new_hand = prepare_new_hand(calendar, self.call, now, choice)
        # Load the deal first, so that no hand is stored which cannot then be shown.
        deals = await self._load_day_deals(new_hand.month_id, new_hand.day)
        new_hand = self.stopwatches.stamp_new_hand(new_hand)
        inserted_hand = await self.group_commit.store_write(new_hand)
        if not isinstance(inserted_hand, InsertedHand):
            return None
        return build_dealt_hand(inserted_hand, new_hand, deals[new_hand.number], calendar)

    async def _load_day_deals(self, month_id: int, day: int) -> dict[int, DealInfo]:
        """Return the deals of `day` by number, from the cache."""

        def read_deals(db: Session, _now: datetime) -> dict[int, DealInfo]:
            rows = db.scalars(select(StoredDeal).filter_by(month_id=month_id, day=day))
            return {row.number: DealInfo.from_row(row) for row in rows}

        query = self.query_cache.get_or_create(("deals", month_id, day), read_deals)
        # The deals of a ready month never change, and a reset month's id is never reused.
        return query.value if query.read_at else await query.get()
