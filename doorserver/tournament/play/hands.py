"""Dealing, resuming and timing of tournament hands, and the in-memory state of an open hand."""

import time
from collections.abc import Callable
from datetime import date, datetime
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from doorserver.db.models import Hand, Month, Player, StoredDeal
from doorserver.db.models.base import to_epoch_ms
from doorserver.games.catalogue import AnyGame
from doorserver.kit import Deal, Move
from doorserver.tournament.deals.deal_info import DealInfo
from doorserver.tournament.deals.storage import to_deal
from doorserver.tournament.months.lifecycle import (
    Tournament,
    find_ready_month,
    get_shuffle_block_reason,
)
from doorserver.tournament.play.calendar import Calendar, HandSummary, read_calendar
from doorserver.tournament.play.dealing import InsertedHand, NewHand
from doorserver.tournament.play.hand_info import HandInfo
from doorserver.tournament.play.moves import HandUpdate, Score, decode_moves, encode_move
from doorserver.tournament.standings.score_changes import ScoreKey
from doorserver.utils.clock import EPOCH, MILLISECOND, Clock, get_boot_id
from doorserver.utils.errors import DoorserverError, RequestError, format_exception_summary

# The least assumed time since a hand's last move, if no trustworthy clock measures it.
UNKNOWN_ABSENCE_MS = 60_000

#: Returns the milliseconds since a hand was dealt.
Stopwatch = Callable[[], int]


class CallSupersededError(DoorserverError):
    """The call is no longer the player's current one, and must end."""


class UnreplayableHandError(Exception):
    """Replaying a hand's moves under the current rules does not reproduce its stored state."""


class PlayerCall(NamedTuple):
    """A player and the call from which they are playing."""

    player_id: int
    call_id: int


class DayChoice(NamedTuple):
    """A day selected in the calendar or, with `after_hand_number`, continued after that hand."""

    date: date
    after_hand_number: int | None = None


class StoredHand(NamedTuple):
    hand: HandInfo
    deal: DealInfo
    calendar: Calendar  # the player's calendar when the hand was read or dealt


class PreparedMove(NamedTuple):
    """A validated move, with its database update and the resulting state and score."""

    update: HandUpdate
    move: Move
    state: Any
    score: Score


class OpenHand:
    """A hand in play, up to its last stored move. Creation may raise `UnreplayableHandError`."""

    def __init__(self, game: AnyGame, call: PlayerCall, stored_hand: StoredHand) -> None:
        hand = stored_hand.hand
        self.id = hand.id
        self.game = game
        self.call = call
        self.deal = stored_hand.deal
        self.month = stored_hand.calendar.month
        self.day = hand.day
        self.number = hand.number
        self.earned_by = hand.earned_by
        self.dealt_at = hand.dealt_at
        self.boot_id = hand.boot_id
        self.dealt_monotonic_ms = hand.dealt_monotonic_ms
        self.finished_at = to_epoch_ms(hand.finished_at)
        self.closes_at = self.month.closes_at
        self.state, moves = replay_hand(game, to_deal(self.month, self.deal), hand)
        self.score = Score(hand.points, hand.made, hand.won, hand.scored_at)
        self.move_count = hand.move_count
        self.elapsed_ms = moves[-1].elapsed if moves else 0  # at the last move

    def prepare_move(
        self, text: str, now: datetime, elapsed_ms: int | None = None
    ) -> PreparedMove | None:
        """Compute the result of the move `text` without changing this hand.

        `elapsed_ms` is the stopwatch reading; by default it is derived from `now`. Return None if
        the month has closed. Raise `IllegalMove` if the rules reject the move.
        """
        if now >= self.closes_at:
            return None
        if elapsed_ms is None:
            elapsed_ms = (now - self.dealt_at) // MILLISECOND
        move = Move(text, max(self.elapsed_ms, elapsed_ms))
        state = self.game.rules.play(self.state, move)
        score = self.score.compute_after_move(self.game, state, move, self.dealt_at)
        update = self._build_update(encode_move(move), score, now, is_final=state.over)
        return PreparedMove(update, move, state, score)

    def apply_move(self, prepared_move: PreparedMove) -> None:
        """Advance this hand by `prepared_move`. Call this once its update is stored."""
        update, move, self.state, self.score = prepared_move
        self.finished_at = update.finished_at
        self.move_count += 1
        self.elapsed_ms = move.elapsed

    def build_finish_update(self, now: datetime) -> HandUpdate:
        """Build the update that finishes the hand at its current score."""
        return self._build_update("", self.score, min(now, self.closes_at), is_final=True)

    def build_summary(self) -> HandSummary:
        points, made, won, _ = self.score
        dealt_at = to_epoch_ms(self.dealt_at) or 0
        return HandSummary(
            self.day, self.number, points, made, won, self.earned_by, dealt_at, self.finished_at
        )

    def _build_update(
        self, log_entry: str, score: Score, now: datetime, *, is_final: bool
    ) -> HandUpdate:
        player_id, call_id = self.call
        points, made, won, scored_at = score
        has_new_points = points != self.score.points
        score_key = None
        if has_new_points or is_final:
            score_key = ScoreKey(
                self.month.id, player_id, self.day, self.month.get_current_day(now), self.number
            )
        # Positional arguments, since keywords are slower and this runs for every move.
        return HandUpdate(
            self.id,
            call_id,
            self.move_count,
            self.move_count + 1 if log_entry else self.move_count,
            log_entry,
            points,
            made,
            won,
            to_epoch_ms(scored_at),
            to_epoch_ms(now) if is_final else None,
            player_id,
            has_new_points,
            score_key,
        )


def replay_hand(game: AnyGame, deal: Deal, hand: HandInfo) -> tuple[Any, list[Move]]:
    """Return the final state and the moves of `hand`. May raise `UnreplayableHandError`."""
    try:
        moves = decode_moves(hand.moves)
        state = game.rules.replay(deal, moves)
    except Exception as error:  # a game's code may raise anything
        raise UnreplayableHandError(format_exception_summary(error)) from error
    if moves and state.points != hand.points:
        raise UnreplayableHandError(
            f"its moves now make {state.points:,} points, not {hand.points:,}"
        )
    if moves and state.over and hand.finished_at is None:
        raise UnreplayableHandError("its moves now end the hand")
    return state, moves


# Queries that run between hands are built once, since building one costs more than running it.
_OPEN_HAND_IDS_QUERY = (
    select(Hand.id)
    .join(Month)
    .where(Month.game == bindparam("game"), Month.sealed_at.is_(None), Month.reset_at.is_(None))
    .where(Hand.player_id == bindparam("player"), Hand.finished_at.is_(None))
    .order_by(Month.first_day)
)
_DEAL_QUERY = select(StoredDeal).filter_by(
    month_id=bindparam("month"), day=bindparam("day"), number=bindparam("number")
)
_CURRENT_CALL_QUERY = select(Player.call_id).where(Player.id == bindparam("player"))


def find_open_hand(
    db: Session, game: str, player_id: int, now: datetime
) -> tuple[Hand, Month] | None:
    """Return the player's open hand in `game` and its month, or None.

    Ignore hands of closed months, and hands that a wrong clock dealt from a future month.
    """
    parameters = {"game": game, "player": player_id}
    for hand_id in db.connection().scalars(_OPEN_HAND_IDS_QUERY, parameters).all():
        hand = db.get_one(Hand, hand_id)
        month = db.get_one(Month, hand.month_id)
        if now < month.closes_at and not month.is_too_far_ahead(now):
            return hand, month
    return None


def load_open_hand(
    db: Session, tournament: Tournament, player_id: int, now: datetime
) -> StoredHand | None:
    hand_and_month = find_open_hand(db, tournament.game.code, player_id, now)
    if hand_and_month is None:
        return None
    hand, month = hand_and_month
    return _load_stored_hand(db, tournament, hand, month, now)


def load_open_hand_or_calendar(
    db: Session, tournament: Tournament, call: PlayerCall, now: datetime, choice: DayChoice | None
) -> StoredHand | Calendar | None:
    """Return the open hand, or else the calendar from which to deal the next hand of `choice`.

    Return None while the month is being shuffled. Raise `RequestError` if the month is not in
    play, and `CallSupersededError` if `call` is not the player's current call.
    """
    check_call_is_current(db, call)
    if open_hand := load_open_hand(db, tournament, call.player_id, now):
        return open_hand
    month = find_ready_month(db, tournament, now)
    if month is None and (clock_error := get_shuffle_block_reason(db, now)):
        raise RequestError(clock_error)
    if choice and (month is None or choice.date.replace(day=1) != month.first_day):
        raise RequestError(
            f"{choice.date:%B} is not the month in play, so no hand of it can start."
        )
    if month is None:
        return None
    return read_calendar(db, tournament.settings, month, call.player_id, now)


def prepare_new_hand(
    calendar: Calendar, call: PlayerCall, now: datetime, choice: DayChoice | None
) -> NewHand:
    """Return the next hand of `choice`, or of the day to play, without storing it.

    Raise `RequestError` if the calendar's rules forbid it.
    """
    day = choice.date.day if choice else calendar.day_to_play
    if choice is None:
        block_reason = calendar.get_play_block_reason()
    elif choice.after_hand_number is None:
        block_reason = calendar.get_day_block_reason(day)
    else:
        block_reason = calendar.get_next_hand_block_reason(day, choice.after_hand_number)
    if block_reason:
        raise RequestError(block_reason)
    return NewHand.from_calendar(calendar, call.player_id, call.call_id, day, now)


def build_dealt_hand(
    inserted_hand: InsertedHand, new_hand: NewHand, deal: DealInfo, calendar: Calendar
) -> StoredHand:
    """Return `new_hand` as it was stored, without reading it back."""
    hand = HandInfo(
        id=inserted_hand.id,
        day=new_hand.day,
        number=new_hand.number,
        earned_by=new_hand.earned_by,
        dealt_at=EPOCH + MILLISECOND * inserted_hand.dealt_at,
        boot_id=new_hand.boot_id,
        dealt_monotonic_ms=new_hand.dealt_monotonic_ms,
    )
    return StoredHand(hand, deal, calendar)


def reload_hand(
    db: Session, tournament: Tournament, call: PlayerCall, hand_id: int, now: datetime
) -> StoredHand | None:
    """Return the stored hand, open or finished, or None if it is void or deleted."""
    check_call_is_current(db, call)
    hand = db.get(Hand, hand_id)
    if hand is None or hand.void_reason is not None:
        return None
    return _load_stored_hand(db, tournament, hand, db.get_one(Month, hand.month_id), now)


def check_call_is_current(db: Session, call: PlayerCall) -> None:
    if db.connection().scalar(_CURRENT_CALL_QUERY, {"player": call.player_id}) != call.call_id:
        raise CallSupersededError(
            "This call is over: you logged in somewhere else, or the sysop ended it."
        )


def _load_stored_hand(
    db: Session, tournament: Tournament, hand: Hand, month: Month, now: datetime
) -> StoredHand:
    calendar = read_calendar(db, tournament.settings, month, hand.player_id, now)
    deal = read_deal(db, hand.month_id, hand.day, hand.number)
    return StoredHand(HandInfo.from_row(hand), deal, calendar)


def read_deal(db: Session, month_id: int, day: int, number: int) -> DealInfo:
    parameters = {"month": month_id, "day": day, "number": number}
    return DealInfo.from_row(db.scalars(_DEAL_QUERY, parameters).one())


class StopwatchRegistry:
    """Monotonic stopwatches for this process's hands, so that clock steps do not affect scores.

    A stopwatch keeps running after a hang-up, and in other processes of the same boot. The wall
    clock is used only to initialize the stopwatch of a hand that was dealt in another boot.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.monotonic_clock: Callable[[], float] = time.monotonic  # tests replace it
        self.boot_id = get_boot_id()
        # (player id, game code) -> (hand identity, stopwatch). That key bounds the entry count.
        self._stopwatches: dict[tuple[int, str], tuple[tuple[int, datetime], Stopwatch]] = {}

    def stamp_new_hand(self, new_hand: NewHand) -> NewHand:
        """Return `new_hand` with the current boot id and monotonic time."""
        return new_hand._replace(boot_id=self.boot_id, dealt_monotonic_ms=self._read_monotonic_ms())

    def start_stopwatch(self, elapsed_ms: int = 0) -> Stopwatch:
        started_at = self.monotonic_clock()
        return lambda: elapsed_ms + round((self.monotonic_clock() - started_at) * 1000)

    def get_or_create(self, hand: OpenHand) -> Stopwatch:
        """Return the stopwatch of `hand`, starting one if it is missing or behind the hand."""
        key = (hand.call.player_id, hand.game.code)
        hand_identity = (hand.id, hand.dealt_at)
        timed_identity, stopwatch = self._stopwatches.get(key, (None, None))
        if stopwatch is None or timed_identity != hand_identity or stopwatch() < hand.elapsed_ms:
            stopwatch = self.start_stopwatch(self._estimate_elapsed_ms(hand))
            self._stopwatches[key] = (hand_identity, stopwatch)
        return stopwatch

    def _read_monotonic_ms(self) -> int:
        return round(self.monotonic_clock() * 1000)

    def _estimate_elapsed_ms(self, hand: OpenHand) -> int:
        """Return the time since `hand` was dealt, never shortened by a backward clock step."""
        min_unmeasured_ms = hand.elapsed_ms + UNKNOWN_ABSENCE_MS
        elapsed_ms = (self._clock() - hand.dealt_at) // MILLISECOND
        if hand.dealt_monotonic_ms is not None:  # earlier releases did not store it
            if hand.boot_id != self.boot_id:
                return max(elapsed_ms, min_unmeasured_ms)
            elapsed_ms = self._read_monotonic_ms() - hand.dealt_monotonic_ms
        return elapsed_ms if elapsed_ms >= hand.elapsed_ms else min_unmeasured_ms
