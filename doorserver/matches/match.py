"""The state machine of a live match: its seats, its spectators and its phases.

Players see a match as a "table". A subclass implements the play, which is a race or a duel. The
state is a function of the match's log, so every process that applies the log computes the same
seats, scores and results. This module reads no clock: times are seconds on the match's own clock,
and come from the actions.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from doorserver.db.match_log import Action
from doorserver.db.models.matches import RACE_LADDER
from doorserver.games.catalogue import AnyGame
from doorserver.matches.race import MAX_PLAYERS, MIN_PLAYERS, Difficulty
from doorserver.matches.ratings import Finisher, RatingUpdate
from doorserver.matches.seats import Attendee, Seat, Subscriber

COUNTDOWN_SECONDS = 3.0
# Once two players are ready, the others have this long, so that an idle player cannot block a
# match.
READY_TIMEOUT_SECONDS = 20.0
# How long a disconnected caller's seat is reserved between rounds, and how long a round waits when
# every player has disconnected. It is enough to call back and log in.
RECONNECT_TIMEOUT_SECONDS = 120.0

COMPUTER_SEAT_INDEX = 0


class ActionKind(StrEnum):
    """The kinds of action in a log. An action that is invalid when it is applied is ignored."""

    JOIN = "join"  # take the player's existing seat, or a free one, or else watch
    WATCH = "watch"  # take the player's existing seat, or else watch
    LEAVE = "leave"
    DISCONNECT = "disconnect"
    TOGGLE_READY = "ready"
    PLAY = "play"  # the text is a race's claim or a duel's move
    STOP = "stop"  # end the player's hand in a duel
    DEAL = "deal"  # the text is the next round's deal, or empty if generating it failed
    TICK = "tick"  # only advances the clock


class ParticipantScore(NamedTuple):
    """One participant's current score."""

    score: int  # triples in a race, and points in a duel
    miss_count: int = 0
    has_scored: bool = False  # true if the score has ever been positive, since a duel's can fall


class MatchPhase(Enum):
    WAITING = auto()  # before a race or duel, or after one
    COUNTDOWN = auto()
    PLAYING = auto()
    CLOSED = auto()


@dataclass(eq=False, slots=True)
class RoundResult:
    """A finished round with no computer player. `MatchReplica` sets the last two fields."""

    duration_seconds: int
    finishers: tuple[Finisher, ...]
    ratings: dict[int, RatingUpdate] | None = None  # by player id; None until stored
    is_delayed: bool = False  # true once a write has failed


class Match(ABC):
    game: AnyGame
    kind_name: str  # "race" or "duel"
    ladder = RACE_LADDER

    def __init__(self, number: int, difficulty: Difficulty | None, computer_tag: str) -> None:
        """Create a match. With a `difficulty`, seat a computer player, tagged `computer_tag`."""
        self.number = number
        self.difficulty = difficulty
        self.phase = MatchPhase.WAITING
        self.now = 0.0  # the time of the latest action
        self.attendees: dict[int, Attendee] = {}  # by player id
        self.seats: list[Seat] = []
        if difficulty:
            self.seats.append(Seat(f"[{computer_tag}] {difficulty.name}", None, is_ready=True))
        # The seats in the current or most recent round, by `player_index`.
        self.participants: tuple[Seat, ...] = ()
        self.started_at = 0.0
        self.results: list[RoundResult] = []
        self.deadline: float | None = None  # of the ready timeout, countdown or reconnect timeout
        self.next_deal = ""  # the text of the deal for the round that is counting down
        self.has_deal_failed = False  # true if the last attempt to generate a deal failed

    @abstractmethod
    def get_scores(self) -> list[ParticipantScore]:
        """Return the score of each participant, by `player_index`."""

    @abstractmethod
    def _start_play(self, deal_text: str) -> None:
        """Deal `deal_text` to the seats."""

    @abstractmethod
    def _apply_play_action(self, player_index: int, action: Action) -> object:
        """Apply a participant's `PLAY` or `STOP`, and return its outcome."""

    @abstractmethod
    def _advance_play(self) -> bool:
        """Process the events that are due, such as computer moves. Return True if play is over."""

    @abstractmethod
    def _get_next_event_time(self) -> float | None:
        """Return the time at which `_advance_play` next has an event to process, if any."""

    @abstractmethod
    def _pause_play(self) -> None:
        """Suspend the round while every player is absent."""

    def _should_score_if_abandoned(self) -> bool:
        """Return whether a rated round that every player has abandoned is scored as it stands.

        It is if any player chose to leave, since they were told that they would be rated.
        """
        return any(seat.attendee is None for seat in self.seats)

    @property
    def next_update_time(self) -> float | None:
        """The time at which the state next changes with no action by a player, if any."""
        if self.phase is MatchPhase.CLOSED:
            return None
        if self.phase is MatchPhase.PLAYING:
            return self._get_next_event_time() if self.deadline is None else self.deadline
        times = [attendee.reserved_until for attendee in self.attendees.values()]
        return min((time for time in (*times, self.deadline) if time is not None), default=None)

    @property
    def is_clock_running(self) -> bool:
        return self.phase is MatchPhase.PLAYING or self.next_update_time is not None

    @property
    def has_free_seat(self) -> bool:
        seat_limit = MIN_PLAYERS if self.difficulty else MAX_PLAYERS
        return self.phase is MatchPhase.WAITING and len(self.seats) < seat_limit

    @property
    def spectators(self) -> list[Attendee]:
        return [
            attendee
            for attendee in self.attendees.values()
            if attendee.is_connected and not self.find_seat(attendee.player_id)
        ]

    def get_play_summary(self) -> object:
        """Return a value that changes with whatever a player can see of their opponents' play."""
        return self.get_scores()

    def can_still_play(self, player_index: int) -> bool:
        """Return whether the participant is a caller for whom the running round waits."""
        return self.participants[player_index].attendee is not None

    def get_rank(self, player_index: int) -> int:
        """Return the participant's rank by score, from 1. Ties share a rank."""
        scores = self.get_scores()
        return 1 + sum(other.score > scores[player_index].score for other in scores)

    def find_seat(self, player_id: int) -> Seat | None:
        return next((seat for seat in self.seats if seat.player_id == player_id), None)

    def is_playing(self, player_id: int) -> bool:
        """Return whether `player_id` has a seat in a round that is counting down or running."""
        is_round_active = self.phase in (MatchPhase.COUNTDOWN, MatchPhase.PLAYING)
        return is_round_active and self.find_seat(player_id) is not None

    def find_attendee(self, call: Subscriber | Action) -> Attendee | None:
        """Return the attendee for `call`, or None if it has left or a newer call has taken over."""
        attendee = self.attendees.get(call.player_id or 0)
        return attendee if attendee and attendee.call_id == call.call_id else None

    def find_participant_index(self, call: Subscriber | Action) -> int | None:
        """Return the `player_index` of `call` in the current or most recent round, if any."""
        if self.find_attendee(call):
            for player_index, seat in enumerate(self.participants):
                if seat.player_id == call.player_id:
                    return player_index
        return None

    def apply_action(self, action: Action, handle: str) -> object:
        """Advance to the time of `action` by the player `handle`, and apply it.

        Return the outcome of a `PLAY` or `STOP`, and None for any other or an ignored action.
        """
        self.now = max(self.now, action.time_ms / 1000)
        if self.attendees:  # otherwise this is the first action, or the match is closed
            self._update()
        if self.phase is MatchPhase.CLOSED:
            return None
        outcome = None
        if action.kind in (ActionKind.JOIN, ActionKind.WATCH):
            self._add_attendee(action, handle)
        elif action.kind == ActionKind.DEAL:
            self._accept_deal(action.text)
        elif action.kind in (ActionKind.PLAY, ActionKind.STOP):
            player_index = self.find_participant_index(action)
            if self.phase is MatchPhase.PLAYING and player_index is not None:
                outcome = self._apply_play_action(player_index, action)
        elif attendee := self.find_attendee(action):
            if action.kind == ActionKind.LEAVE:
                self._remove_attendee(attendee)
            elif action.kind == ActionKind.DISCONNECT and attendee.is_connected:
                attendee.reserved_until = self.now + RECONNECT_TIMEOUT_SECONDS
            elif action.kind == ActionKind.TOGGLE_READY:
                self._toggle_ready(attendee)
        self._update()
        return outcome

    def close(self) -> None:
        self.attendees.clear()
        self._set_phase(MatchPhase.CLOSED)

    def _add_attendee(self, action: Action, handle: str) -> None:
        assert action.player_id is not None and action.call_id is not None
        previous_attendee = self.attendees.get(action.player_id)
        if previous_attendee and previous_attendee.call_id > action.call_id:
            return
        attendee = Attendee(action.player_id, action.call_id, handle)
        self.attendees[action.player_id] = attendee
        if seat := self.find_seat(action.player_id):
            seat.attendee = attendee
        elif self.has_free_seat and action.kind == ActionKind.JOIN:
            self._add_seat(attendee).is_ready = bool(self.difficulty) and not self.participants

    def _remove_attendee(self, attendee: Attendee) -> None:
        """Remove `attendee`. During a round, their seat and score remain."""
        del self.attendees[attendee.player_id]
        if seat := self.find_seat(attendee.player_id):
            seat.attendee = None
            if self.phase is not MatchPhase.PLAYING:
                self.seats.remove(seat)

    def _toggle_ready(self, attendee: Attendee) -> None:
        """Toggle whether `attendee` is ready. Give a spectator a free seat first."""
        seat = self.find_seat(attendee.player_id)
        if self.phase is MatchPhase.WAITING and (seat or self.has_free_seat):
            seat = seat or self._add_seat(attendee)
            seat.is_ready = not seat.is_ready

    def _add_seat(self, attendee: Attendee) -> Seat:
        self.seats.append(Seat(attendee.name, attendee.player_id, attendee))
        return self.seats[-1]

    def _accept_deal(self, deal_text: str) -> None:
        if self.phase is MatchPhase.COUNTDOWN and not self.next_deal:
            self.next_deal = deal_text
            self.has_deal_failed = not deal_text
            if self.has_deal_failed:
                self._reset_ready_flags()
                self._set_phase(MatchPhase.WAITING)

    def _reset_ready_flags(self) -> None:
        for seat in self.seats:
            seat.is_ready = seat.player_id is None

    def _set_phase(self, phase: MatchPhase, deadline: float | None = None) -> None:
        self.phase = phase
        self.deadline = deadline

    def _update(self) -> None:
        """Apply the phase transitions that are due."""
        self._expire_reservations()
        if self.phase is MatchPhase.COUNTDOWN:
            self._update_countdown_phase()
        if self.phase is MatchPhase.PLAYING:
            self._update_playing_phase()
        if self.phase is MatchPhase.WAITING:
            self._update_waiting_phase()

    def _expire_reservations(self) -> None:
        if self.phase is not MatchPhase.PLAYING:
            for attendee in list(self.attendees.values()):
                if attendee.reserved_until is not None and self.now >= attendee.reserved_until:
                    self._remove_attendee(attendee)

    def _update_waiting_phase(self) -> None:
        ready_seats = [seat for seat in self.seats if seat.is_ready and not seat.is_away]
        is_timed_out = self.deadline is not None and self.now >= self.deadline
        if not self.attendees:
            self.close()
        elif len(ready_seats) < MIN_PLAYERS:
            self.deadline = None
        elif ready_seats == self.seats or is_timed_out:
            self.seats = ready_seats
            self.has_deal_failed = False
            self._set_phase(MatchPhase.COUNTDOWN, self.now + COUNTDOWN_SECONDS)
        elif self.deadline is None:
            self.deadline = self.now + READY_TIMEOUT_SECONDS

    def _update_countdown_phase(self) -> None:
        if len(self.seats) < MIN_PLAYERS:
            self._set_phase(MatchPhase.WAITING)
        elif self.deadline is None or self.now >= self.deadline:
            self.deadline = None
            if self.next_deal:
                self._start_play(self.next_deal)
                self.next_deal = ""
                self.participants = tuple(self.seats)
                self.started_at = self.now
                self._set_phase(MatchPhase.PLAYING)

    def _update_playing_phase(self) -> None:
        if not any(seat.attendee and seat.attendee.is_connected for seat in self.seats):
            self._wait_for_reconnect()
            return
        self.deadline = None
        if self._advance_play():
            self._finish_play()

    def _wait_for_reconnect(self) -> None:
        """Pause the round while no player is connected, and end it if none can still return."""
        self._pause_play()
        deadline = self.now + RECONNECT_TIMEOUT_SECONDS if self.deadline is None else self.deadline
        if self.now < deadline and any(seat.attendee for seat in self.seats):
            self.deadline = deadline
        elif not self.difficulty and self._should_score_if_abandoned():
            self._finish_play()
        else:
            self.close()

    def _finish_play(self) -> None:
        finishers = []
        for player_index, score in enumerate(self.get_scores()):
            seat = self.participants[player_index]
            rank = self.get_rank(player_index)
            if rank == 1:
                seat.win_count += 1
            if seat.player_id is not None:
                finishers.append(
                    Finisher(seat.player_id, rank, score.score, score.miss_count, score.has_scored)
                )
        if not self.difficulty:
            self.results.append(RoundResult(round(self.now - self.started_at), tuple(finishers)))
        self.seats = [seat for seat in self.seats if seat.attendee or seat.player_id is None]
        self._reset_ready_flags()
        self._set_phase(MatchPhase.WAITING)
        self._expire_reservations()
