"""The asynchronous interface through which screens read scores from memory."""

from collections.abc import Awaitable, Callable, Collection
from datetime import date, datetime
from typing import NamedTuple, TypeVar

from sqlalchemy.orm import Session

from doorserver.accounts.boards import HOME_TAG
from doorserver.db.cached_queries import QueryCache, refresh_if_stale
from doorserver.db.models import Board, Month, Player, Winner
from doorserver.db.month_base import MonthBase
from doorserver.tournament.months.finalization import MonthWinner, read_hall_of_fame
from doorserver.tournament.months.lifecycle import (
    Tournament,
    find_current_month,
    find_month,
    get_previous_month_start,
)
from doorserver.tournament.months.month_info import MonthInfo
from doorserver.tournament.standings.deal_results import DealAccess, Traveller
from doorserver.tournament.standings.player_stats import (
    PlayerRecord,
    SkillRow,
    Team,
    rank_teams,
    read_player_record,
    read_skill_table,
    read_team_names,
    read_team_tags,
)
from doorserver.tournament.standings.ranking import (
    MonthStandings,
    PlayerStanding,
    compute_player_standing,
)
from doorserver.tournament.standings.store import HANDLE_TOPIC, StandingsStore

T = TypeVar("T")

_TEAM_TOPICS = (Board.__tablename__, Player.__tablename__)
_HALL_OF_FAME_TOPICS = (Month.__tablename__, Winner.__tablename__, HANDLE_TOPIC)


class LiveStandings:
    """One player's view of the standings of one day and of its month."""

    def __init__(self, scores: "ScoresApi", month: MonthBase, day: int) -> None:
        self._player_id = scores.player_id
        self._on_refresh = scores.on_refresh
        self.month_query = scores.standings.get_month_query(month)
        self.day_query = scores.standings.get_day_query(month, day)

    def refresh_if_stale(self) -> Awaitable[None]:
        return refresh_if_stale(self.month_query, self.day_query, on_refresh=self._on_refresh)

    def refresh_in_background(self) -> None:
        self.month_query.refresh_in_background(self._on_refresh)
        self.day_query.refresh_in_background(self._on_refresh)

    async def get_player_standing(self) -> PlayerStanding:
        await self.refresh_if_stale()
        return compute_player_standing(
            self.month_query.value, self.day_query.value, self._player_id
        )

    async def load_own_points(self, day_points: int) -> None:
        """Load the standings, and reload them if they lack the player's stored `day_points`.

        They do just after a write that this process has not detected yet.
        """
        await self.refresh_if_stale()
        if self.day_query.value.ranking.get_score(self._player_id) != day_points:
            self.month_query.mark_stale()
            self.day_query.mark_stale()
            await refresh_if_stale(self.month_query, self.day_query)


class ScoresApi(NamedTuple):
    """One player's cached view of one game's scores."""

    query_cache: QueryCache
    standings: StandingsStore
    tournament: Tournament
    player_id: int
    on_refresh: Callable[[], None]  # wakes the screen when a slow refresh completes

    async def get_recent_months(self) -> tuple[MonthInfo | None, date, MonthInfo | None]:
        """Return the current month if ready, and the previous month's first day and value."""
        tournament = self.tournament

        def read_months(
            db: Session, now: datetime
        ) -> tuple[MonthInfo | None, date, MonthInfo | None]:
            first_day, month = find_current_month(db, tournament, now)
            ready_month = MonthInfo.from_month(month) if month and month.commitment else None
            previous_start = get_previous_month_start(first_day)
            previous_row = find_month(db, tournament.game.code, previous_start)
            previous_month = MonthInfo.from_month(previous_row) if previous_row else None
            return ready_month, previous_start, previous_month

        return await self._get_cached("months", read_months, [Month.__tablename__])

    async def get_month_standings(self, month: MonthBase) -> MonthStandings:
        return await self.standings.get_month_query(month).get(self.on_refresh)

    async def get_team_standings(self, month: MonthBase) -> tuple[list[Team], str | None]:
        """Return the ranked teams, and the tag of the player's team."""
        standings = self.standings.get_month_query(month)
        tags = self.query_cache.get_or_create("tags", read_team_tags, _TEAM_TOPICS)
        names = self.query_cache.get_or_create("team names", read_team_names, _TEAM_TOPICS)
        await refresh_if_stale(standings, tags, names, on_refresh=self.on_refresh)
        teams = rank_teams(standings.value, tags.value, names.value)
        return teams, tags.value.get(self.player_id, HOME_TAG)

    async def get_skill_table(self, month: MonthBase) -> list[SkillRow] | None:
        """Return the skill table, or None until its first query ends, which can take seconds."""
        min_hand_count = self.tournament.settings.skill_min_hands
        cached_query = self.query_cache.get_or_create(
            ("skill", month.id),
            lambda db, now: read_skill_table(db, month, now, min_hand_count),
            is_slow=True,
        )
        await refresh_if_stale(cached_query, on_refresh=self.on_refresh)
        return cached_query.value if cached_query.read_at else None

    async def get_traveller(self, access: DealAccess, offset: int, limit: int) -> Traveller:
        """Return `limit` rows from `offset` of the deal's traveller."""
        deal_ranking = await self.standings.get_deal_query(access.key).get(self.on_refresh)
        return deal_ranking.get_traveller(offset, limit)

    async def get_hall_of_fame(self) -> list[MonthWinner]:
        code = self.tournament.game.code
        return await self._get_cached(
            "fame", lambda db, _: read_hall_of_fame(db, code), _HALL_OF_FAME_TOPICS
        )

    async def get_player_record(self) -> PlayerRecord:
        tournament = self.tournament
        player_id = self.player_id
        return await self._get_cached(
            ("record", player_id),
            lambda db, now: read_player_record(db, tournament, player_id, now),
        )

    async def _get_cached(
        self,
        key: object,
        query: Callable[[Session, datetime], T],
        topics: Collection[str] | None = None,
    ) -> T:
        cached_query = self.query_cache.get_or_create(
            (self.tournament.game.code, key), query, topics
        )
        return await cached_query.get(self.on_refresh)
