"""Access control for a deal's results, the archive of sealed months, and travellers.

Par, travellers and replays all require a `DealAccess`. A traveller lists every player's score
on one deal, as in duplicate bridge.
"""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session

from doorserver.db.json_rows import JsonRowsAggregate
from doorserver.db.models import Hand, Month, Player, StoredDeal
from doorserver.db.models.tournament import IS_COUNTED_HAND
from doorserver.tournament.deals.deal_info import DealInfo
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.months.month_info import MonthInfo
from doorserver.tournament.standings.ranking import Ranking
from doorserver.utils.errors import RequestError


class DealHiddenError(RequestError):
    """The requested deal, result or replay is unavailable to this player."""


class DealKey(NamedTuple):
    month_id: int
    day: int
    number: int


class DealAccess(NamedTuple):
    """A deal whose par and scores a player may see."""

    month: MonthInfo
    deal: DealInfo
    can_view_replays: bool  # covers the best line and other players' hands

    @property
    def key(self) -> DealKey:
        return DealKey(self.month.id, self.deal.day, self.deal.number)


_MONTH_AND_DEAL_QUERY = (
    select(Month, StoredDeal)
    .join(StoredDeal)
    .where(Month.id == bindparam("month_id"))
    .where(StoredDeal.day == bindparam("day"), StoredDeal.number == bindparam("number"))
)
_FINISHED_HAND_QUERY = select(Hand).where(
    Hand.player_id == bindparam("player"),
    Hand.month_id == bindparam("month_id"),
    Hand.day == bindparam("day"),
    Hand.number == bindparam("number"),
    Hand.finished_at.is_not(None),
)


def find_finished_hand(db: Session, key: DealKey, player_id: int) -> Hand | None:
    return db.scalar(_FINISHED_HAND_QUERY, key._asdict() | {"player": player_id})


def authorize_deal_access(
    db: Session, tournament: Tournament, key: DealKey, viewer_id: int
) -> DealAccess:
    """Return `viewer_id`'s access to the deal `key`.

    Raise `DealHiddenError` if the deal does not exist or the viewer could still play it.
    """
    month, deal = db.execute(_MONTH_AND_DEAL_QUERY, key._asdict()).first() or (None, None)
    if month is None or deal is None or month.game != tournament.game.code:
        raise DealHiddenError("That deal is no longer on this board.")
    if not month.is_published and find_finished_hand(db, key, viewer_id) is None:
        raise DealHiddenError("A deal's par, scores and review show once you have finished it.")
    return grant_deal_access(tournament, MonthInfo.from_month(month), DealInfo.from_row(deal))


def grant_deal_access(tournament: Tournament, month: MonthInfo, deal: DealInfo) -> DealAccess:
    """Return access to `deal` without checking that the viewer has finished it."""
    return DealAccess(month, deal, month.is_published or tournament.settings.reveal == "finished")


class ArchivedDeal(NamedTuple):
    deal: DealInfo
    player_count: int
    best_points: int | None
    own_points: int | None  # the viewer's tournament score


def list_sealed_months(db: Session, game: str) -> list[MonthInfo]:
    """Return the sealed months of `game` that are not withheld, newest first."""
    query = select(Month).where(Month.game == game, Month.sealed_at.is_not(None), ~Month.withheld)
    months = db.scalars(query.order_by(Month.first_day.desc()))
    return [MonthInfo.from_month(month) for month in months]


def list_archived_deals(
    db: Session, month: MonthInfo, player_id: int, offset: int, limit: int
) -> list[ArchivedDeal]:
    """Return `limit` deals of `month` from `offset`, in order; none unless it is published."""
    counted_filters = (
        *(getattr(Hand, name) == getattr(StoredDeal, name) for name in DealKey._fields),
        IS_COUNTED_HAND,
    )
    statistics = (
        select(func.count()).select_from(Hand).where(*counted_filters),
        select(func.max(Hand.points)).where(*counted_filters),
        select(Hand.points).where(*counted_filters, Hand.player_id == player_id),
    )
    query = (
        select(StoredDeal, *(statistic.scalar_subquery() for statistic in statistics))
        .join(Month)
        .where(Month.id == month.id, Month.sealed_at.is_not(None), ~Month.withheld)
        .order_by(StoredDeal.day, StoredDeal.number)
    )
    rows = db.execute(query.offset(offset).limit(limit))
    return [ArchivedDeal(DealInfo.from_row(deal), *values) for deal, *values in rows]


class TravellerRow(NamedTuple):
    rank: int
    player_id: int
    player: str
    points: int
    percent: float | None  # matchpoint percentage; None if there is no other player


class Traveller(NamedTuple):
    player_count: int
    player_count_by_score: dict[int, int]
    rows: list[TravellerRow]  # one page, best first

    def build_row(self, points: int, player_id: int, player: str) -> TravellerRow:
        """Return the row for a score of `points`, which may be on another page."""
        rank = 1 + sum(
            count for score, count in self.player_count_by_score.items() if score > points
        )
        return TravellerRow(rank, player_id, player, points, self.compute_percent(rank, points))

    def compute_percent(self, rank: int, points: int) -> float | None:
        opponent_count = self.player_count - 1
        if opponent_count <= 0:
            return None
        tied_count = self.player_count_by_score.get(points, 1) - 1
        return 100 * (self.player_count - rank - tied_count / 2) / opponent_count


class DealRanking:
    """Every counted hand on one deal. Of two equal scores, the newer player's is listed first."""

    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking
        self._player_counts = Counter(points for *_, points in ranking.iter_page())

    def add_score(self, player_id: int, handle: str, points: int) -> None:
        """Add a finished hand, unless the player already has one."""
        if not self._ranking.get_rank(player_id):
            self._ranking.set_score(player_id, handle, points, tie_break=-player_id)
            self._player_counts[points] += 1

    def get_traveller(self, offset: int, limit: int) -> Traveller:
        traveller = Traveller(len(self._ranking), dict(self._player_counts), [])
        for rank, player_id, handle, points in self._ranking.iter_page(offset, limit):
            percent = traveller.compute_percent(rank, points)
            traveller.rows.append(TravellerRow(rank, player_id, handle, points, percent))
        return traveller


_DEAL_ENTRIES_QUERY = (
    select(JsonRowsAggregate(-Hand.points, -Player.id, Player.id, Player.handle))
    .join_from(Hand, Player)
    .where(*(getattr(Hand, name) == bindparam(name) for name in DealKey._fields), IS_COUNTED_HAND)
)


def read_deal_ranking(db: Session, key: DealKey) -> DealRanking:
    return DealRanking(Ranking(db.connection().scalars(_DEAL_ENTRIES_QUERY, key._asdict()).one()))
