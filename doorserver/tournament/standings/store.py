"""A process's standings in memory: of each month, of its days and of its deals.

Each ranking is loaded on first use and then updated from every committed group. It is loaded
again only after a write that did not come through the group commit, such as another process's.
"""

from collections.abc import Iterable
from functools import partial

from doorserver.db.cached_queries import CachedQuery, QueryCache
from doorserver.db.models import DayScore, Hand, Month, MonthScore, Player
from doorserver.db.month_base import MonthBase
from doorserver.tournament.standings.deal_results import DealKey, DealRanking, read_deal_ranking
from doorserver.tournament.standings.ranking import (
    Champ,
    DayStandings,
    MonthStandings,
    read_day_standings,
    read_month_standings,
)
from doorserver.tournament.standings.score_changes import ScoreChange

HANDLE_TOPIC = f"{Player.__tablename__}.handle"
STANDINGS_TOPICS = (
    HANDLE_TOPIC,
    *(model.__tablename__ for model in (Month, Hand, DayScore, MonthScore)),
)


class StandingsStore:
    """The rankings that screens and web pages share."""

    def __init__(self, query_cache: QueryCache) -> None:
        self._query_cache = query_cache

    def get_month_query(self, month: MonthBase) -> CachedQuery[MonthStandings]:
        """Return the query for `month`. It follows the date, so a screen may keep it."""
        query = self._query_cache.get_or_create(
            # Sealing changes the month's current day.
            ("month standings", month.id, bool(month.sealed_at)),
            lambda db, now: read_month_standings(db, month, now),
            STANDINGS_TOPICS,
        )
        is_loaded = query.read_at and not (query.refresh_task or query.error)
        if is_loaded and query.value.today != month.get_current_day(self._query_cache.clock()):
            query.mark_stale()
        return query

    def get_day_query(self, month: MonthBase, day: int) -> CachedQuery[DayStandings]:
        return self._query_cache.get_or_create(
            ("day standings", month.id, day),
            lambda db, _: read_day_standings(db, month, day),
            STANDINGS_TOPICS,
        )

    def get_deal_query(self, key: DealKey) -> CachedQuery[DealRanking]:
        return self._query_cache.get_or_create(
            ("deal ranking", *key), lambda db, _: read_deal_ranking(db, key), STANDINGS_TOPICS
        )

    def apply_changes(self, changes: Iterable[ScoreChange]) -> None:
        """Update every loaded ranking that the committed `changes` affect."""
        find_query = self._query_cache.find
        for change in changes:
            month_id = change.month_id
            if day_query := find_query(("day standings", month_id, change.day)):
                day_query.patch_value(partial(_update_day, change))
            if month_query := find_query(("month standings", month_id, False)):
                month_query.patch_value(partial(_update_month, month_query, change))
            if change.hand_points is not None and (
                deal_query := find_query(("deal ranking", month_id, change.day, change.number))
            ):
                deal_query.patch_value(partial(_update_deal, change))


def _update_day(change: ScoreChange, standings: DayStandings) -> None:
    standings.ranking.set_score(
        change.player_id, change.handle, change.day_points, change.changed_at or 0
    )


def _update_month(
    query: CachedQuery[MonthStandings], change: ScoreChange, standings: MonthStandings
) -> None:
    if change.today != standings.today:  # `month_points` is the sum of other days
        query.mark_stale()
        return
    if change.month_points is not None:
        standings.set_points(change.player_id, change.handle, change.month_points)
    if change.day <= standings.today:
        champ = None
        if change.leader_id is not None:
            date = standings.month.get_date(change.day)
            champ = Champ(date, change.leader_id, change.leader_handle, change.leader_points)
        standings.set_champ(change.day, champ)


def _update_deal(change: ScoreChange, deal_ranking: DealRanking) -> None:
    deal_ranking.add_score(change.player_id, change.handle, change.hand_points or 0)
