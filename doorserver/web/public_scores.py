"""The data of the public standings and player pages.

Every query is cached, so the database load is independent of the number of clients. No result
reveals a deal, a hand or a future day.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from math import ceil, floor, log10
from typing import NamedTuple, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.db.cached_queries import QueryCache
from doorserver.db.models import DayScore, MatchRating, Month, MonthScore, Player
from doorserver.db.models.matches import RACE_LADDER
from doorserver.games.catalogue import is_race_game
from doorserver.matches.ratings import LadderPage, read_ladder_page
from doorserver.terminal.text import format_ordinal
from doorserver.tournament.house.house_scores import VisibleHouseScores, read_house_scores
from doorserver.tournament.months.finalization import MonthWinner, read_hall_of_fame
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.play.calendar import read_calendar
from doorserver.tournament.standings.player_stats import (
    SkillRow,
    Team,
    format_share_text,
    rank_teams,
    read_skill_table,
    read_team_names,
    read_team_tags,
)
from doorserver.tournament.standings.ranking import DayStandings, MonthStandings
from doorserver.tournament.standings.store import StandingsStore

T = TypeVar("T")
NO_PLAYER_ID = 0  # matches no player


@dataclass(frozen=True)
class PublicScores:
    """Cached queries for one month of one game."""

    query_cache: QueryCache
    standings: StandingsStore
    tournament: Tournament
    first_day: date
    month: Month | None  # None until the month has been shuffled

    async def load_month_standings(self, month: Month) -> MonthStandings:
        return await self.standings.get_month_query(month).get()

    async def load_day_standings(self, month: Month) -> DayStandings:
        today = month.get_current_day(self.query_cache.clock())
        return await self.standings.get_day_query(month, today).get()

    async def load_skill_table(self, month: Month) -> list[SkillRow]:
        min_hand_count = self.tournament.settings.skill_min_hands
        return await self._run_cached_query(
            "skill", lambda db, now: read_skill_table(db, month, now, min_hand_count)
        )

    async def load_teams(self, month: Month) -> list[Team]:
        tags, names = await self._run_cached_query(
            "teams", lambda db, now: (read_team_tags(db, now), read_team_names(db, now))
        )
        return rank_teams(await self.load_month_standings(month), tags, names)

    async def load_daily_points(self, month: Month, player_id: int) -> dict[int, int]:
        """Return the player's points by day number, excluding future days played ahead."""

        def read_points_by_day(db: Session, now: datetime) -> dict[int, int]:
            query = select(DayScore).filter_by(month_id=month.id, player_id=player_id)
            query = query.where(DayScore.day <= month.get_current_day(now))
            return {score.day: score.points for score in db.scalars(query)}

        return await self._run_cached_query(("days", player_id), read_points_by_day)

    async def load_house_scores(self, month: Month) -> VisibleHouseScores | None:
        """Return the house scores visible to a non-player, which exclude today's hands."""

        def read_public_house_scores(db: Session, now: datetime) -> VisibleHouseScores:
            calendar = read_calendar(db, self.tournament.settings, month, NO_PLAYER_ID, now)
            return VisibleHouseScores(read_house_scores(db, month.id), calendar)

        if not self.tournament.has_house:
            return None
        return await self._run_cached_query("house", read_public_house_scores)

    async def load_hall_of_fame(self) -> list[MonthWinner]:
        return await self._run_cached_query(
            "fame", lambda db, _: read_hall_of_fame(db, self.tournament.game.code)
        )

    async def load_ladder(
        self, ladder_code: str, offset: int, limit: int, player_id: int = NO_PLAYER_ID
    ) -> LadderPage:
        return await self._run_cached_query(
            ("ladder", ladder_code, player_id, offset, limit),
            lambda db, _: read_ladder_page(db, player_id, offset, limit, ladder_code),
        )

    async def _run_cached_query(
        self, query_key: object, query: Callable[[Session, datetime], T]
    ) -> T:
        key = (
            "web",
            self.tournament.game.code,
            self.first_day,
            self.month and self.month.id,
            query_key,
        )
        return await self.query_cache.get_or_create(key, query, is_slow=True).get()


class PlayerDay(NamedTuple):
    date: date
    points: int | None  # None if the player has not played the day
    champ_points: int | None  # None if the day has no Champ yet
    is_champ: bool


class PlayerMonth(NamedTuple):
    scores: PublicScores
    statistics: dict[str, str]  # formatted values, by label
    days: list[PlayerDay]  # empty if the player is not in the month's standings
    share_text: str  # today's result, or ""

    @property
    def chart_maximum(self) -> int:
        """The upper bound of the y-axis: a round number whose half is also round."""
        max_points = max(10, *(max(day.points or 0, day.champ_points or 0) for day in self.days))
        step: int = 2 * 10 ** floor(log10(max_points / 4))
        return ceil(max_points / step) * step


def find_public_handle(db: Session, player_id: int) -> str | None:
    """Return the player's handle, or None if they appear in no public table."""
    has_month_score = select(MonthScore).filter_by(player_id=player_id).exists()
    has_rating = select(MatchRating).filter_by(player_id=player_id).exists()
    return db.scalar(
        select(Player.handle).where(Player.id == player_id, has_month_score | has_rating)
    )


async def load_player_month(
    scores: PublicScores, player_id: int, board_name: str, *, is_current_month: bool
) -> PlayerMonth:
    """Return the player's statistics, daily points and share text for the month of `scores`.

    Include the ratings only if `is_current_month`, because they are today's values.
    """
    month = scores.month
    game = scores.tournament.game
    statistics = {}
    days = []
    share_text = ""
    if month:
        standings = await scores.load_month_standings(month)
        rank_info = standings.get_rank_info(player_id)
        if rank_info.rank:
            points_by_day = await scores.load_daily_points(month, player_id)
            for day_number in range(1, month.day_count + 1):
                champ = standings.champs.get(day_number)
                days.append(
                    PlayerDay(
                        date=month.get_date(day_number),
                        points=points_by_day.get(day_number),
                        champ_points=champ.points if champ else None,
                        is_champ=champ is not None and champ.player_id == player_id,
                    )
                )
            statistics = {
                "Place": f"{format_ordinal(rank_info.rank)} of {rank_info.player_count:,}",
                "Total": f"{rank_info.total:,}",
                "Days played": str(len(points_by_day)),
                "Champ days": str(sum(day.is_champ for day in days)),
            }
            if standings.today in points_by_day and scores.query_cache.clock() < month.ends_at:
                today = await scores.load_day_standings(month)
                share_text = format_share_text(
                    game.name, board_name, today.date, today.ranking.get_rank_info(player_id)
                )
    if is_current_month and is_race_game(game.code):
        ladder = await scores.load_ladder(RACE_LADDER, offset=0, limit=0, player_id=player_id)
        if ladder.own_row:
            statistics["Race rating"] = str(ladder.own_row.rating)
            statistics["On the ladder"] = format_ordinal(ladder.own_row.rank)
    if is_current_month:
        ladder = await scores.load_ladder(game.code, offset=0, limit=0, player_id=player_id)
        if ladder.own_row:
            statistics["Duel rating"] = str(ladder.own_row.rating)
            statistics["On the duel ladder"] = format_ordinal(ladder.own_row.rank)
    return PlayerMonth(scores, statistics, days, share_text)
