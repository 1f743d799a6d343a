"""Day and month standings. Champs, bonuses and ranks are derived from the stored totals."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from datetime import date, datetime
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Integer,
    ScalarSelect,
    bindparam,
    case,
    func,
    literal_column,
    select,
)
from sqlalchemy.orm import Session, aliased
from sqlalchemy.sql.operators import desc_op

from doorserver.db.json_rows import JsonRowsAggregate
from doorserver.db.models import DayScore, MonthScore, Player, StoredDeal
from doorserver.db.models.tournament import CHAMP_ORDER
from doorserver.db.month_base import MonthBase

# [negated score, tie-break, player id, handle], so that ascending order is best first. For a day,
# the first three are `CHAMP_ORDER`. Entries stay the lists that the JSON decoder returns, since
# a named tuple would cost an allocation per player on every refresh.
RankingEntry = list[Any]
ENTRY_NEGATED_SCORE = 0
_ENTRY_TIE_BREAK = 1
ENTRY_PLAYER_ID = 2
ENTRY_HANDLE = 3


class RankInfo(NamedTuple):
    """One player's position in a ranking. `rank` is 0 if the player is not in it."""

    rank: int
    player_count: int
    points: int = 0
    bonus: int = 0
    points_behind: int = 0  # the gap to the next higher total, or 0 for the leader

    @property
    def total(self) -> int:
        return self.points + self.bonus


class Ranking:
    """Entries sorted best first, with rank lookup by bisection."""

    def __init__(self, entries: list[RankingEntry]) -> None:
        self.entries = sorted(entries)
        # Parallel to `entries`, since bisecting an array is faster than comparing lists.
        self._negated_scores = array("q", map(itemgetter(ENTRY_NEGATED_SCORE), self.entries))
        self._entries_by_player = {entry[ENTRY_PLAYER_ID]: entry for entry in entries}

    def __len__(self) -> int:
        return len(self.entries)

    def get_score(self, player_id: int) -> int:
        entry = self._entries_by_player.get(player_id)
        return -entry[ENTRY_NEGATED_SCORE] if entry else 0

    def set_score(self, player_id: int, handle: str, score: int, tie_break: int = 0) -> None:
        """Insert or move the player's entry."""
        if old_entry := self._entries_by_player.get(player_id):
            old_score = -old_entry[ENTRY_NEGATED_SCORE]
            if old_score == score and old_entry[_ENTRY_TIE_BREAK] == tie_break:
                return
            index = bisect_left(
                self.entries,
                old_entry,
                self._count_above(old_score),
                self._count_above(old_score - 1),
            )
            del self.entries[index], self._negated_scores[index]
        entry = [-score, tie_break, player_id, handle]
        self._entries_by_player[player_id] = entry
        index = bisect_left(
            self.entries, entry, self._count_above(score), self._count_above(score - 1)
        )
        self.entries.insert(index, entry)
        self._negated_scores.insert(index, -score)

    def get_rank(self, player_id: int) -> int:
        entry = self._entries_by_player.get(player_id)
        return bisect_left(self._negated_scores, entry[ENTRY_NEGATED_SCORE]) + 1 if entry else 0

    def get_rank_info(self, player_id: int, bonus: int = 0) -> RankInfo:
        """Return the player's position. `bonus` is the part of the score that is Champ bonuses."""
        score = self.get_score(player_id)
        higher_count = self._count_above(score)
        points_behind = -self._negated_scores[higher_count - 1] - score if higher_count else 0
        return RankInfo(
            self.get_rank(player_id), len(self.entries), score - bonus, bonus, points_behind
        )

    def iter_page(
        self, offset: int = 0, limit: int | None = None
    ) -> Iterator[tuple[int, int, str, int]]:
        """Yield (rank, player id, handle, score) from `offset`. Equal scores share a rank."""
        for negated_score, _, player_id, handle in self.entries[offset : limit and offset + limit]:
            yield self._count_above(-negated_score) + 1, player_id, handle, -negated_score

    def _count_above(self, score: int) -> int:
        return bisect_left(self._negated_scores, -score)


class Champ(NamedTuple):
    date: date
    player_id: int
    player: str
    points: int


class Standing(NamedTuple):
    rank: int
    player_id: int
    player: str
    points: int
    bonus: int
    total: int


class DayStandings(NamedTuple):
    """One day's players, ranked by points alone."""

    date: date
    champ_bonus: int
    ranking: Ranking

    @property
    def leader(self) -> Champ | None:
        """The Champ, or the leader of a future day. None if no player has scored."""
        if not self.ranking:
            return None
        negated_points, _, player_id, handle = self.ranking.entries[0]
        if negated_points == 0:
            return None
        return Champ(self.date, player_id, handle, -negated_points)

    def get_page(self, offset: int = 0, limit: int | None = None) -> list[Standing]:
        """Return `limit` standings from `offset`. The leader's includes the Champ bonus."""
        leader = self.leader
        page = []
        for rank, player_id, handle, points in self.ranking.iter_page(offset, limit):
            bonus = self.champ_bonus if leader and leader.player_id == player_id else 0
            page.append(Standing(rank, player_id, handle, points, bonus, points + bonus))
        return page


class MonthStandings:
    """A month's players, ranked by points plus Champ bonuses for the days up to `today`."""

    def __init__(self, month: MonthBase, today: int, ranking: Ranking) -> None:
        self.month = month
        self.today = today
        self.ranking = ranking
        self.champs: dict[int, Champ] = {}  # by day
        self._bonuses: dict[int, int] = {}  # by player

    def get_rank_info(self, player_id: int) -> RankInfo:
        return self.ranking.get_rank_info(player_id, self._bonuses.get(player_id, 0))

    def get_page(self, offset: int = 0, limit: int | None = None) -> list[Standing]:
        page = []
        for rank, player_id, handle, total in self.ranking.iter_page(offset, limit):
            bonus = self._bonuses.get(player_id, 0)
            page.append(Standing(rank, player_id, handle, total - bonus, bonus, total))
        return page

    def set_points(self, player_id: int, handle: str, points: int) -> None:
        self.ranking.set_score(player_id, handle, points + self._bonuses.get(player_id, 0))

    def set_champ(self, day: int, champ: Champ | None) -> None:
        """Set the Champ of `day`, and transfer the bonus from the previous one."""
        previous_champ = self.champs.pop(day, None)
        if champ:
            self.champs[day] = champ
        if (previous_champ and previous_champ.player_id) != (champ and champ.player_id):
            for holder, change in (
                (previous_champ, -self.month.champ_bonus),
                (champ, self.month.champ_bonus),
            ):
                if holder:
                    player_id = holder.player_id
                    self._bonuses[player_id] = self._bonuses.get(player_id, 0) + change
                    self.ranking.set_score(
                        player_id, holder.player, self.ranking.get_score(player_id) + change
                    )


class PlayerStanding(NamedTuple):
    """A player's position on one day and in its month."""

    date: date
    is_banked: bool  # the day is in the future
    champ_bonus: int
    leader: Champ | None
    is_leading: bool
    day_rank: RankInfo
    month_rank: RankInfo


def compute_player_standing(
    month: MonthStandings, day: DayStandings, player_id: int
) -> PlayerStanding:
    leader = day.leader
    is_banked = day.date.day > month.today
    is_leading = leader is not None and leader.player_id == player_id
    day_rank = day.ranking.get_rank_info(player_id)
    month_rank = month.get_rank_info(player_id)
    return PlayerStanding(
        day.date, is_banked, day.champ_bonus, leader, is_leading, day_rank, month_rank
    )


def _to_sort_key(order_term: Any) -> ColumnElement[Any]:
    """Convert a numeric ORDER BY term to a non-null value whose ascending order is the same."""
    if getattr(order_term, "modifier", None) is desc_op:
        return -func.coalesce(order_term.element, 0)
    return func.coalesce(order_term, 0)


def build_leader_subquery(
    month_id: ColumnElement[int], day: ColumnElement[int]
) -> ScalarSelect[int]:
    """Build a subquery for the id of the player who leads `day`, or NULL if nobody has scored."""
    return (
        select(DayScore.player_id)
        .where(DayScore.month_id == month_id, DayScore.day == day, DayScore.points > 0)
        .order_by(*CHAMP_ORDER)
        .limit(1)
        .correlate_except(DayScore)
        .scalar_subquery()
    )


_MONTH_PARAM = bindparam("month", type_=Integer)
_DAY_PARAM = bindparam("day", type_=Integer)
_day_scores = aliased(DayScore)
_leader_id = build_leader_subquery(_MONTH_PARAM, StoredDeal.day.expression)
# Each day has exactly one deal with number 1, so those rows enumerate the month's days.
_LEADERS_QUERY = (
    select(JsonRowsAggregate(StoredDeal.day, Player.id, Player.handle, _day_scores.points))
    .join_from(StoredDeal, Player, Player.id == _leader_id)
    .join(_day_scores, (_day_scores.player_id == Player.id) & (_day_scores.day == StoredDeal.day))
    .where(
        StoredDeal.month_id == _MONTH_PARAM,
        StoredDeal.number == 1,
        _day_scores.month_id == _MONTH_PARAM,
    )
)
_day_points_sum = select(func.coalesce(func.sum(_day_scores.points), 0)).where(
    _day_scores.month_id == _MONTH_PARAM, _day_scores.player_id == MonthScore.player_id
)
# Excludes banked days, by summing the elapsed days or subtracting the future ones if fewer.
_unbanked_points = case(
    (MonthScore.last_day <= _DAY_PARAM, MonthScore.points),
    (
        MonthScore.last_day > 2 * _DAY_PARAM,
        _day_points_sum.where(_day_scores.day <= _DAY_PARAM).scalar_subquery(),
    ),
    else_=MonthScore.points - _day_points_sum.where(_day_scores.day > _DAY_PARAM).scalar_subquery(),
)
_MONTH_ENTRIES_QUERY = (
    select(JsonRowsAggregate(-_unbanked_points, literal_column("0"), Player.id, Player.handle))
    .join_from(MonthScore, Player)
    .where(MonthScore.month_id == _MONTH_PARAM, MonthScore.first_day <= _DAY_PARAM)
)
_DAY_ENTRIES_QUERY = (
    select(JsonRowsAggregate(*map(_to_sort_key, CHAMP_ORDER), Player.handle))
    .join_from(DayScore, Player)
    .where(DayScore.month_id == _MONTH_PARAM, DayScore.day == _DAY_PARAM)
)


def read_day_leaders(db: Session, month: MonthBase) -> dict[int, Champ]:
    """Return the leader of each day of `month` that has one, including future days."""
    rows = db.connection().scalars(_LEADERS_QUERY, {"month": month.id}).one()
    return {
        day: Champ(month.get_date(day), player_id, handle, points)
        for day, player_id, handle, points in sorted(rows)
    }


def read_day_standings(db: Session, month: MonthBase, day: int) -> DayStandings:
    entries = db.connection().scalars(_DAY_ENTRIES_QUERY, {"month": month.id, "day": day}).one()
    return DayStandings(month.get_date(day), month.champ_bonus, Ranking(entries))


def read_month_standings(
    db: Session, month: MonthBase, now: datetime, *, contenders_only: bool = False
) -> MonthStandings:
    """Read the standings of `month` at `now`.

    `contenders_only` is a faster option for an ended month. It reads only the possible winners:
    the players with the most points, and the Champs.
    """
    today = month.get_current_day(now)
    leaders = read_day_leaders(db, month)
    query = _MONTH_ENTRIES_QUERY
    if contenders_only:
        max_points = db.scalar(select(func.max(MonthScore.points)).filter_by(month_id=month.id))
        champ_ids = [champ.player_id for champ in leaders.values()]
        query = query.where((MonthScore.points == max_points) | MonthScore.player_id.in_(champ_ids))
    entries = db.connection().scalars(query, {"month": month.id, "day": today}).one()
    standings = MonthStandings(month, today, Ranking(entries))
    for day, champ in leaders.items():
        standings.set_champ(day, champ if day <= today else None)
    return standings
