"""House players' scores, shown to a player for comparison. They are never ranked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from doorserver.db.database import Database
from doorserver.db.json_rows import JsonRowsAggregate
from doorserver.db.models import HouseHand
from doorserver.db.month_base import MonthBase
from doorserver.kit import Strength
from doorserver.tournament.deals.storage import to_deal, to_solution
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.play.calendar import Calendar, DayStatus, read_calendar
from doorserver.tournament.play.moves import decode_moves
from doorserver.tournament.play.replay import Replay, build_replay
from doorserver.tournament.standings.api import ScoresApi
from doorserver.tournament.standings.deal_results import (
    DealAccess,
    DealHiddenError,
    DealKey,
    authorize_deal_access,
)


class HouseScore(NamedTuple):
    points: int
    made: int  # in par's unit
    won: bool


class HouseRecord(NamedTuple):
    """A player's record against each house player."""

    hand_count: int  # that both the player and the house have finished
    win_counts: dict[Strength, int]


DealScores = dict[Strength, HouseScore]
MonthScores = dict[tuple[int, int], DealScores]  # by day and hand number

_SCORE_COLUMNS = ("day", "number", "strength", *HouseScore._fields)
_MONTH_SCORES_QUERY = select(
    JsonRowsAggregate(*(getattr(HouseHand, column) for column in _SCORE_COLUMNS))
).where(HouseHand.month_id == bindparam("month"))


def read_house_scores(db: Session, month_id: int) -> MonthScores:
    scores: MonthScores = {}
    rows = db.connection().scalars(_MONTH_SCORES_QUERY, {"month": month_id}).one()
    for day, number, strength, points, made, won in sorted(rows):
        scores.setdefault((day, number), {})[Strength(strength)] = HouseScore(
            points, made, bool(won)
        )
    return scores


@dataclass(frozen=True)
class VisibleHouseScores:
    """A month's house scores, limited to what the player who owns `_calendar` may see."""

    _scores: MonthScores
    _calendar: Calendar

    def get_deal_scores(self, access: DealAccess) -> DealScores:
        """Return the deal's scores by strength; empty until the house has played it."""
        return self._scores.get((access.deal.day, access.deal.number), {})

    def compute_day_points(self, strength: Strength, day: int) -> int:
        """Sum the points of the house player `strength` on `day`.

        For an unfinished current or future day, count only as many hands as the player has
        finished, so that the total reveals nothing about unplayed deals.
        """
        calendar = self._calendar
        points = [score.points for score in self._iter_day_scores(strength, day)]
        if (
            day >= calendar.today
            and calendar.get_day_status(day) != DayStatus.PLAYED
            and not calendar.month.sealed_at
        ):
            hands = calendar.hands_by_day.get(day, ())
            finished_count = sum(bool(hand.finished_at) for hand in hands)
            del points[finished_count:]
        return sum(points)

    def compute_month_points(self, strength: Strength) -> int:
        return sum(
            self.compute_day_points(strength, day) for day in range(1, self._calendar.today + 1)
        )

    def is_day_complete(self, day: int) -> bool:
        """Return whether the house has played every deal that counts on `day`."""
        hands_per_day = self._calendar.month.hands_per_day
        for strength in Strength:
            scores = list(self._iter_day_scores(strength, day))
            hand_count = hands_per_day + sum(score.won for score in scores)
            if len(scores) < min(hand_count, self._calendar.month.deals_per_day):
                return False
        return True

    @property
    def is_month_partial(self) -> bool:
        """Whether the house has yet to play a deal of a day that has ended."""
        calendar = self._calendar
        last_day = calendar.today if calendar.month.sealed_at else calendar.today - 1
        return not all(self.is_day_complete(day) for day in range(1, last_day + 1))

    def compute_player_record(self) -> HouseRecord:
        hand_count = 0
        win_counts = dict.fromkeys(Strength, 0)
        for hand in chain.from_iterable(self._calendar.hands_by_day.values()):
            house_scores = self._scores.get((hand.day, hand.number))
            if house_scores and hand.finished_at and hand.void_reason is None:
                hand_count += 1
                for strength, house_score in house_scores.items():
                    if hand.points > house_score.points:
                        win_counts[strength] += 1
        return HouseRecord(hand_count, win_counts)

    def _iter_day_scores(self, strength: Strength, day: int) -> Iterator[HouseScore]:
        """Yield the scores of the regular hands and of one free hand per win, as for a player."""
        number = 1
        hand_count = self._calendar.month.hands_per_day
        while number <= hand_count and (scores := self._scores.get((day, number))):
            yield scores[strength]
            number += 1
            if scores[strength].won:
                hand_count += 1


@dataclass(frozen=True)
class HouseApi:
    """Asynchronous access to one game's house scores and replays, for one player.

    It caches the player's calendars, so create a new instance when the player's hands change.
    """

    database: Database
    scores: ScoresApi
    _calendars: dict[int, Calendar] = field(default_factory=dict)

    async def load_scores(
        self, month: MonthBase, calendar: Calendar | None = None
    ) -> VisibleHouseScores | None:
        """Return the visible scores, or None if the game has no house or it is disabled.

        Pass the player's `calendar`, if it is already loaded, to save a query.
        """
        scores = self.scores
        tournament = self.scores.tournament
        if not tournament.has_house:
            return None
        if month.id not in self._calendars:
            now = scores.query_cache.clock()
            self._calendars[month.id] = calendar or await self.database.run_read(
                read_calendar, tournament.settings, month, scores.player_id, now
            )
        cached_query = scores.query_cache.get_or_create(
            ("house", month.id),
            lambda db, _: read_house_scores(db, month.id),
            [HouseHand.__tablename__],
        )
        return VisibleHouseScores(
            await cached_query.get(scores.on_refresh), self._calendars[month.id]
        )

    async def load_replay(self, deal_key: DealKey, strength: Strength) -> Replay:
        """Return a house player's replay. Raise `DealHiddenError` while players' are hidden."""
        return await self.database.run_read(
            _read_replay, self.scores.tournament, deal_key, self.scores.player_id, strength
        )


def _read_replay(
    db: Session, tournament: Tournament, deal_key: DealKey, viewer_id: int, strength: Strength
) -> Replay:
    month, deal, can_view_replays = authorize_deal_access(db, tournament, deal_key, viewer_id)
    if not can_view_replays:
        raise DealHiddenError(
            f"The house's hands show once {month.first_day:%B} is sealed, as all do."
        )
    if (hand := db.get(HouseHand, (*deal_key, int(strength)))) is None:
        raise DealHiddenError("The house has not played this deal yet.")
    player = f"The {strength.label}"
    moves = decode_moves(hand.moves)
    return build_replay(
        tournament.game.rules, to_deal(month, deal), player, moves, to_solution(deal)
    )
