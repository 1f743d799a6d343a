"""A naive reference model of one game's tournament. It imports nothing from doorserver.

It stores only the hands, and recomputes everything else for each query.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

# Daylight saving time ends on 31 October 2027, the last day of a month, and starts on 26 March
# 2028.
TIME_ZONE = ZoneInfo("Europe/Berlin")
HANDS_PER_DAY = 2
FREE_HANDS_PER_DAY = 2
CHAMP_BONUS_POINTS = 5000

# Text that the caller must see when a hand is not dealt.
UNREGISTERED_MESSAGE = "unregistered"
NO_HANDS_LEFT_MESSAGE = "You have played all"
TODAY_FIRST_MESSAGE = "Finish today's hands first"
MONTH_OVER_MESSAGE = "is not the month in play"
SEALED_EARLY_MESSAGE = "A wrong clock closed this month. The sysop can run: doorserver month reopen"


def get_month_start(day):
    return day.replace(day=1)


def list_month_days(month):
    days = (month + timedelta(days=offset) for offset in range(31))
    return [day for day in days if day.month == month.month]


def to_local_date(now):
    return now.astimezone(TIME_ZONE).date()


def is_month_closed(month, now):
    """Return whether `month` and its one-hour grace period for open hands have ended."""
    return get_month_start(to_local_date(now.astimezone(UTC) - timedelta(hours=1))) > month


def get_unstepped_time(clock):
    """Return the time that `clock` would show if it had never been stepped."""
    return datetime.fromtimestamp(clock.get_monotonic_seconds(), UTC)


class ReferenceStanding(NamedTuple):
    rank: int
    points: int
    bonus: int
    total: int


@dataclass(eq=False)
class ReferenceHand:
    player: str
    day: date
    number: int
    earned_by: "ReferenceHand | None"
    moved_at: datetime  # the time of the deal, until the first move
    game_state: Any = None
    moves: tuple = ()
    points_changed_at: datetime | None = None
    is_resigned: bool = False
    is_void: bool = False
    stopwatch_offset: timedelta = timedelta()  # from the unstepped time

    def is_open(self, now):
        is_finished = self.is_resigned or self.is_void or self.game_state.over
        return not is_finished and not is_month_closed(get_month_start(self.day), now)

    def play_move(self, move, clock):
        previous_points = self.game_state.points
        now = get_unstepped_time(clock) + self.stopwatch_offset
        self.moved_at = now
        self.game_state.play_move(move, now)
        self.moves += (move,)
        if self.game_state.points != previous_points:
            self.points_changed_at = now


class ReferenceTournament:
    def __init__(self, clock):
        self.clock = clock
        self.is_registered = False
        self.hands = []
        self._hands_by_day = defaultdict(lambda: defaultdict(list))  # by day, then player

    @property
    def today(self):
        return to_local_date(self.clock())

    def get_dealt_hands(self, player, day):
        return self._hands_by_day[day][player]

    def find_open_hand(self, player):
        player_hands = (hand for hand in self.hands if hand.player == player)
        return next((hand for hand in player_hands if hand.is_open(self.clock())), None)

    def build_next_hand(self, player, day):
        dealt_hands = self.get_dealt_hands(player, day)
        if len(dealt_hands) < HANDS_PER_DAY:
            return ReferenceHand(player, day, len(dealt_hands) + 1, None, self.clock())
        for hand in dealt_hands:
            is_win_unused = all(other.earned_by is not hand for other in dealt_hands)
            if (
                hand.game_state.won
                and not hand.is_void
                and is_win_unused
                and len(dealt_hands) < HANDS_PER_DAY + FREE_HANDS_PER_DAY
            ):
                return ReferenceHand(player, day, len(dealt_hands) + 1, hand, self.clock())
        return None

    def start_stopwatch(self, hand):
        """Date `hand` now, or just after its day's latest score if the clock is behind that."""
        later_times = [
            other.points_changed_at + timedelta(milliseconds=1)
            for hands in self._hands_by_day[hand.day].values()
            for other in hands
            if other.points_changed_at
            and not other.is_void
            and other.points_changed_at > self.clock()
        ]
        hand.moved_at = max(later_times, default=self.clock())
        hand.stopwatch_offset = hand.moved_at - get_unstepped_time(self.clock)

    def get_menu_day(self, player):
        """Return the day that the Main Menu plays: one with a free hand just won, or today."""
        for day in list_month_days(get_month_start(self.today)):
            is_last_hand_won = any(
                hand.game_state.won and not hand.is_void
                for hand in self.get_dealt_hands(player, day)[-1:]
            )
            next_hand = self.build_next_hand(player, day)
            if day != self.today and is_last_hand_won and next_hand and next_hand.earned_by:
                return day
        return self.today

    def get_menu_rejection(self, player):
        return (
            None
            if self.build_next_hand(player, self.get_menu_day(player))
            else NO_HANDS_LEFT_MESSAGE
        )

    def get_calendar_rejection(self, player, day):
        if get_month_start(day) != get_month_start(self.today):
            return MONTH_OVER_MESSAGE
        if not self.is_registered:
            return UNREGISTERED_MESSAGE
        if not self.build_next_hand(player, day):
            return NO_HANDS_LEFT_MESSAGE
        finished_hands = [
            hand
            for hand in self.get_dealt_hands(player, self.today)
            if not hand.is_open(self.clock())
        ]
        return (
            TODAY_FIRST_MESSAGE
            if day != self.today and len(finished_hands) < HANDS_PER_DAY
            else None
        )

    def get_next_hand_rejection(self, hand):
        """Return the reason that the next hand cannot start from the result of `hand`, or None."""
        if get_month_start(hand.day) != get_month_start(self.today):
            return MONTH_OVER_MESSAGE
        next_hand = self.build_next_hand(hand.player, hand.day)
        if not next_hand:
            return NO_HANDS_LEFT_MESSAGE
        if hand.day == self.today or (
            next_hand.earned_by and hand.game_state.won and not hand.is_void
        ):
            return None
        return self.get_calendar_rejection(hand.player, hand.day)

    def deal_hand(self, hand, game_state):
        hand.game_state = game_state
        self.hands.append(hand)
        self.get_dealt_hands(hand.player, hand.day).append(hand)

    def void_hand(self, hand):
        hand.is_void = True
        for other in self.get_dealt_hands(hand.player, hand.day):
            if other.earned_by is hand:
                self.void_hand(other)

    def delete_future_months(self):
        for hand in [hand for hand in self.hands if get_month_start(hand.day) > self.today]:
            self.hands.remove(hand)
            self.get_dealt_hands(hand.player, hand.day).remove(hand)

    def get_day_status(self, player, day):
        """Return the lower-case name of the status that the calendar shows for `day`."""
        dealt_hands = self.get_dealt_hands(player, day)
        if not dealt_hands:
            return "missed" if day < self.today else "untouched"
        return (
            "begun"
            if self.build_next_hand(player, day) or dealt_hands[-1].is_open(self.clock())
            else "played"
        )

    def compute_day_points(self, day):
        """Return the points of each player who has a non-void hand on `day`."""
        points = {}
        for player, hands in self._hands_by_day[day].items():
            for hand in hands:
                if not hand.is_void:
                    points[player] = points.get(player, 0) + hand.game_state.points
        return points

    def find_high_scorers(self, day):
        """Return the players tied for the highest score on `day`, with the Champ first."""
        points = self.compute_day_points(day)

        def get_last_change_time(player):
            return max(
                hand.points_changed_at
                for hand in self.get_dealt_hands(player, day)
                if hand.points_changed_at and not hand.is_void
            )

        return sorted(
            (player for player in points if points[player] == max(points.values()) > 0),
            key=get_last_change_time,
        )

    def compute_champs(self, month):
        high_scorers_by_day = {
            day: self.find_high_scorers(day) for day in list_month_days(month) if day <= self.today
        }
        return {
            day: (high_scorers[0], self.compute_day_points(day)[high_scorers[0]])
            for day, high_scorers in high_scorers_by_day.items()
            if high_scorers
        }

    def compute_standings(self, month):
        """Return the `ReferenceStanding` of each player in `month`."""
        points = defaultdict(int)
        bonus = defaultdict(int)
        for day in list_month_days(month):
            if day <= self.today:
                for player, day_points in self.compute_day_points(day).items():
                    points[player] += day_points
        for champ, _ in self.compute_champs(month).values():
            bonus[champ] += CHAMP_BONUS_POINTS
        totals = {player: points[player] + bonus[player] for player in points}
        return {
            player: ReferenceStanding(
                rank=1 + sum(other_total > total for other_total in totals.values()),
                points=points[player],
                bonus=bonus[player],
                total=total,
            )
            for player, total in totals.items()
        }

    def compute_hall_of_fame(self):
        months = {get_month_start(hand.day) for hand in self.hands}
        return {
            (month, player, standing.total)
            for month in months
            if is_month_closed(month, self.clock())
            for player, standing in self.compute_standings(month).items()
            if standing.rank == 1 and standing.total > 0
        }
