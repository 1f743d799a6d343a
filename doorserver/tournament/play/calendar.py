"""A player's calendar for one month, and the rules for which days may be played."""

from collections.abc import Iterator
from datetime import date, datetime
from enum import Enum, auto
from typing import NamedTuple

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from doorserver.db.json_rows import JsonRowsAggregate
from doorserver.db.models import Disqualification, Hand, Registration
from doorserver.db.month_base import MonthBase
from doorserver.settings import TournamentSettings
from doorserver.terminal.text import format_count, format_ordinal
from doorserver.tournament.months.lifecycle import SEALED_EARLY_MESSAGE
from doorserver.tournament.months.month_info import MonthInfo
from doorserver.utils.clock import EPOCH, MILLISECOND

UNREGISTERED_MESSAGE = "This door is unregistered. The sysop can run: doorserver register"


class DayStatus(Enum):
    UNTOUCHED = auto()  # today or later, with no hand dealt
    MISSED = auto()
    BEGUN = auto()  # marked `h`
    PLAYED = auto()


class HandSummary(NamedTuple):
    """A hand without its moves. Times are in Unix milliseconds."""

    day: int
    number: int
    points: int
    made: int
    won: bool
    earned_by: int | None
    dealt_at: int
    finished_at: int | None
    void_reason: str | None = None


class NextHand(NamedTuple):
    number: int
    earned_by: int | None = None  # the winning hand's number, if this one is free


class Calendar(NamedTuple):
    """One player's hands in one month, and the hands that may be dealt next."""

    month: MonthInfo
    settings: TournamentSettings
    today: int
    is_registered: bool
    disqualification_reason: str | None  # the sysop's reason
    hands_by_day: dict[int, list[HandSummary]]  # each list in hand order
    is_sealed_early: bool = False  # caused by a wrong clock

    def get_date(self, day: int) -> date:
        return self.month.get_date(day)

    def replace_hand(self, hand: HandSummary) -> "Calendar":
        """Return a copy in which `hand` is the latest hand of its day."""
        day_hands = self.hands_by_day.get(hand.day, [])
        earlier_hands = [other for other in day_hands if other.number < hand.number]
        return self._replace(hands_by_day=self.hands_by_day | {hand.day: [*earlier_hands, hand]})

    def advance_time(self, now: datetime, settings: TournamentSettings) -> "Calendar":
        """Return the calendar for the time `now`, with the `settings` then in force."""
        today = self.month.get_current_day(now)
        if today == self.today and settings is self.settings:
            return self
        return self._replace(today=today, settings=settings)

    def sum_day_points(self, day: int) -> int:
        return sum(
            hand.points for hand in self.hands_by_day.get(day, ()) if hand.void_reason is None
        )

    def list_remaining_hands(self, day: int) -> list[NextHand]:
        """Return the hands of `day` not yet dealt: the regular ones, then earned free ones."""
        return list(self._iter_remaining_hands(day))

    def find_next_hand(self, day: int) -> NextHand | None:
        return next(self._iter_remaining_hands(day), None)

    def _iter_remaining_hands(self, day: int) -> Iterator[NextHand]:
        if day <= self.month.closed_day_count:
            return
        dealt_hands = self.hands_by_day.get(day, [])
        yield from map(NextHand, range(len(dealt_hands) + 1, self.month.hands_per_day + 1))
        redeemed_wins = {hand.earned_by for hand in dealt_hands}
        unredeemed_wins = [
            hand.number
            for hand in dealt_hands
            if hand.won and not hand.void_reason and hand.number not in redeemed_wins
        ]
        first_free_number = max(len(dealt_hands), self.month.hands_per_day) + 1
        free_numbers = range(first_free_number, self.month.deals_per_day + 1)
        yield from map(NextHand, free_numbers, unredeemed_wins)

    def get_day_status(self, day: int) -> DayStatus:
        if day not in self.hands_by_day:
            return DayStatus.MISSED if day < self.today else DayStatus.UNTOUCHED
        has_open_hand = self.hands_by_day[day][-1].finished_at is None
        return DayStatus.BEGUN if has_open_hand or self.find_next_hand(day) else DayStatus.PLAYED

    @property
    def day_to_play(self) -> int:
        """The day that Play deals from: today, unless another day has a free hand just won."""
        days_with_free_hand = (
            day
            for day in self.hands_by_day
            if day != self.today and self._has_just_won_free_hand(day)
        )
        return min(days_with_free_hand, default=self.today)

    def get_play_block_reason(self) -> str | None:
        """Return why no hand of `day_to_play` can be dealt, or None if one can."""
        return self._get_deal_block_reason(self.day_to_play)

    def get_day_block_reason(self, day: int) -> str | None:
        """Return why `day` cannot be selected in the calendar, or None if it can."""
        if not (self.is_registered or self.is_sealed_early):
            return UNREGISTERED_MESSAGE
        if (reason := self._get_deal_block_reason(day)) or day == self.today:
            return reason
        is_started = day in self.hands_by_day
        if day < self.today and not is_started and not self.settings.make_up:
            return "This board does not allow making up missed days."
        if day > self.today and (reason := self._get_play_ahead_block_reason(is_started)):
            return reason
        finished_hands = [
            hand for hand in self.hands_by_day.get(self.today, ()) if hand.finished_at
        ]
        if len(finished_hands) < self.month.hands_per_day:
            return "Finish today's hands first."
        limit = self.settings.extra_days_per_day
        if limit and not is_started and self._count_days_started_today() >= limit:
            return f"You may start {format_count(limit, 'extra day')} each day. Come back tomorrow."
        return None

    def get_next_hand_block_reason(self, day: int, number: int) -> str | None:
        """Return why the hand after hand `number` of `day` cannot be dealt, or None if it can."""
        hands = self.hands_by_day.get(day)
        has_just_won = hands and hands[-1].number == number and self._has_just_won_free_hand(day)
        if day == self.today or has_just_won or not self.find_next_hand(day):
            return self._get_deal_block_reason(day)
        return self.get_day_block_reason(day)

    def _has_just_won_free_hand(self, day: int) -> bool:
        """Return whether the latest hand of `day` is a win and the next hand is free."""
        last_hand = self.hands_by_day[day][-1]
        if not last_hand.won or last_hand.void_reason:
            return False
        next_hand = self.find_next_hand(day)
        return bool(next_hand and next_hand.earned_by)

    def _get_deal_block_reason(self, day: int) -> str | None:
        if self.month.sealed_at:
            return SEALED_EARLY_MESSAGE if self.is_sealed_early else "This month is over."
        if self.disqualification_reason is not None:
            reason = self.disqualification_reason
            return f"The sysop has taken you out of this month. {reason}".rstrip()
        if not 1 <= day <= self.month.day_count:
            return f"{self.month.first_day:%B} has no day {day}."
        if day <= self.month.closed_day_count:
            return f"The {format_ordinal(day)} is closed, as a wrong clock published its deals."
        if not self.find_next_hand(day):
            if day == self.today:
                return "You have played all today's hands."
            return f"You have played all the hands of the {format_ordinal(day)}."
        return None

    def _get_play_ahead_block_reason(self, is_started: bool) -> str | None:
        settings = self.settings
        if not settings.play_ahead:
            return "This board does not allow playing ahead."
        if is_started:
            return None
        if self.today < settings.play_ahead_opens:
            return f"Playing ahead opens on the {format_ordinal(settings.play_ahead_opens)}."
        make_up_days = range(self.month.closed_day_count + 1, self.today)
        has_missed_day = any(day not in self.hands_by_day for day in make_up_days)
        if has_missed_day and settings.play_ahead_needs_no_missed_days:
            return "Make up your missed days before playing ahead."
        return None

    def _count_days_started_today(self) -> int:
        midnights = map(self.month.get_day_start, (self.today, self.today + 1))
        start_ms, end_ms = ((midnight - EPOCH) // MILLISECOND for midnight in midnights)
        first_hands = (hands[0] for day, hands in self.hands_by_day.items() if day != self.today)
        return sum(start_ms <= hand.dealt_at < end_ms for hand in first_hands)


_HAND_SUMMARIES_QUERY = select(
    JsonRowsAggregate(*(getattr(Hand, column) for column in HandSummary._fields))
).where(Hand.player_id == bindparam("player"), Hand.month_id == bindparam("month"))
_CALENDAR_QUERY = select(
    _HAND_SUMMARIES_QUERY.scalar_subquery(),
    select(Registration.bbs).exists(),
    select(Disqualification.reason)
    .filter_by(player_id=bindparam("player"), first_day=bindparam("first_day"))
    .scalar_subquery(),
)


def read_calendar(
    db: Session, settings: TournamentSettings, month: MonthBase, player_id: int, now: datetime
) -> Calendar:
    parameters = {"player": player_id, "month": month.id, "first_day": month.first_day}
    rows, is_registered, disqualification_reason = (
        db.connection().execute(_CALENDAR_QUERY, parameters).one()
    )
    hands_by_day: dict[int, list[HandSummary]] = {}
    for hand in map(HandSummary._make, sorted(rows)):
        hands_by_day.setdefault(hand.day, []).append(hand)
    return Calendar(
        month=MonthInfo.from_month(month),
        settings=settings,
        today=month.get_current_day(now),
        is_registered=is_registered,
        disqualification_reason=disqualification_reason,
        hands_by_day=hands_by_day,
        is_sealed_early=month.is_sealed_early(now),
    )
