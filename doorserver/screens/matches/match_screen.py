"""The input and redraw loop that races and duels share: waiting, the countdown, and leaving."""

from abc import ABC, abstractmethod
from math import inf
from typing import Generic, TypeVar

from doorserver.matches.match import ActionKind, Match, MatchPhase
from doorserver.matches.race import MIN_PLAYERS
from doorserver.matches.replica import MatchReplica
from doorserver.matches.seats import Subscriber
from doorserver.screens.common import ask_confirmation
from doorserver.screens.matches.waiting_room import (
    READY_KEY,
    build_countdown_screen,
    build_waiting_screen,
)
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import keys
from doorserver.ui import AnyFrame, Message, Widget
from doorserver.utils.errors import RequestError

# Short enough that a countdown shows no visible lag.
FRAME_INTERVAL_SECONDS = 0.1

# Q is also a game key, so it does not leave until a round's result has been shown for this long.
RESULT_QUIT_DELAY_SECONDS = 2.0

_LEAVE_KEYS = (keys.ESCAPE, "alt-q", "l")

MatchT = TypeVar("MatchT", bound=Match)


class MatchScreen(ABC, Generic[MatchT]):
    """One caller's screen for a match that `subscriber` has already joined.

    A subclass implements the `PLAYING` phase.
    """

    countdown_hint: str  # shown to players during the countdown

    def __init__(
        self, session: PlayerSession, replica: MatchReplica[MatchT], subscriber: Subscriber
    ) -> None:
        self._session = session
        self._replica = replica
        self._match = replica.match
        self._subscriber = subscriber
        self._read_monotonic_clock = session.services.matches.read_monotonic_clock
        self._message = Message()
        self._message_version = self._get_state_version()
        self._round_ended_at = -inf  # monotonic time; infinite while a round is in progress

    async def run(self) -> Message:
        """Run until the caller leaves or the match closes. Return a message for the match list."""
        match = self._match
        try:
            with self._session.online_player.usage_timer.visit_game(match.game.code):
                while match.find_attendee(self._subscriber) and not await self._run_iteration():
                    pass
        except BaseException:
            self._replica.disconnect_subscriber(self._subscriber)
            raise
        message = Message()
        if match.phase is MatchPhase.CLOSED:
            message = Message.question(
                f"Everyone left the {match.kind_name} at table {match.number}, so it is off."
            )
        await self._replica.remove_subscriber(self._subscriber)
        return message

    @abstractmethod
    def _render_play(self, now: float) -> AnyFrame: ...

    @abstractmethod
    def _build_result_widgets(self) -> list[Widget]:
        """Return the widgets for the last round's result, or an empty list if there is none."""

    @abstractmethod
    async def _show_help(self) -> None: ...

    async def _handle_play_key(self, key: str) -> bool:
        """Handle `key` during the `PLAYING` phase. Return whether it has a binding."""
        return False

    def _get_redraw_delay_seconds(self, now: float) -> float | None:
        """Return the seconds until the next timed redraw, or None if none is needed."""
        is_counting_down = (
            self._match.phase is not MatchPhase.PLAYING and self._match.deadline is not None
        )
        return FRAME_INTERVAL_SECONDS if is_counting_down else None

    def _get_state_version(self) -> object:
        """Return a value that changes whenever the current message becomes obsolete."""
        return self._match.phase

    async def _run_iteration(self) -> bool:
        """Draw the screen, and wait for a key or a change. Return True to leave the match."""
        caller = self._session.caller
        now = self._replica.get_time()
        if self._match.phase is MatchPhase.PLAYING:
            self._round_ended_at = inf
        else:
            self._round_ended_at = min(self._round_ended_at, self._read_monotonic_clock())
        self._session.set_activity(self._describe_activity())
        if caller.viewport.words or not caller.has_pending_keys:
            caller.show_frame(self._render_frame(now))
        key = await caller.read_key(self._get_redraw_delay_seconds(now))
        return key is not None and await self._handle_key(key.lower())

    async def _handle_key(self, key: str) -> bool:
        """Handle `key`, and return True to leave the match.

        Game keys are ignored between rounds, because some may still be in transit when a round
        ends. Q leaves only after `RESULT_QUIT_DELAY_SECONDS`.
        """
        match = self._match
        caller = self._session.caller
        result_seconds = self._read_monotonic_clock() - self._round_ended_at
        can_quit = match.phase is MatchPhase.WAITING and result_seconds >= RESULT_QUIT_DELAY_SECONDS
        if key in _LEAVE_KEYS or (key == "q" and can_quit):
            return await self._confirm_leave()
        if caller.viewport.words:
            self._set_message(Message())  # do not speak the last message again
        try:
            if key == "h":
                await self._show_help()
            elif match.phase is not MatchPhase.PLAYING and key in (" ", READY_KEY):
                await self._toggle_ready()
            elif not (match.phase is MatchPhase.PLAYING and await self._handle_play_key(key)):
                caller.reject_key(key)
        except RequestError as error:
            caller.discard_pending_keys()  # they assume that the action was stored
            self._set_message(Message.bad(str(error)))
        return False

    async def _toggle_ready(self) -> None:
        match = self._match
        if match.phase is MatchPhase.WAITING:
            await self._replica.store_action(ActionKind.TOGGLE_READY, self._subscriber)
        if match.phase is MatchPhase.WAITING and not match.find_seat(self._subscriber.player_id):
            self._set_message(Message.bad("Every chair at this table is taken, but you can watch."))
        else:
            self._set_message(Message())

    async def _confirm_leave(self) -> bool:
        match = self._match
        own_index = match.find_participant_index(self._subscriber)
        if match.phase is not MatchPhase.PLAYING or match.difficulty or own_index is None:
            return True
        return await ask_confirmation(
            self._session.caller,
            lambda: self._render_frame(self._replica.get_time()),
            f"Leave this {match.kind_name}? {_describe_leaving(match, own_index)}",
        )

    def _set_message(self, message: Message) -> None:
        self._message = message
        self._message_version = self._get_state_version()

    def _render_frame(self, now: float) -> AnyFrame:
        match = self._match
        subscriber = self._subscriber
        display_options = self._session.display_options
        if self._message_version != self._get_state_version():
            self._set_message(Message())
        if match.phase is MatchPhase.PLAYING:
            return self._render_play(now)
        if match.phase is MatchPhase.COUNTDOWN:
            remaining_seconds = 0 if match.deadline is None else match.deadline - now
            return build_countdown_screen(
                match, subscriber, display_options, remaining_seconds, self.countdown_hint
            )
        return build_waiting_screen(
            match, subscriber, display_options, now, self._message, self._build_result_widgets()
        )

    def _describe_activity(self) -> str:
        match = self._match
        verb = "Racing" if match.kind_name == "race" else "Duelling"
        if match.find_seat(self._subscriber.player_id) is None:
            return f"Watching {match.kind_name} table {match.number}"
        if match.difficulty:
            return f"{verb} the {match.difficulty.name}"
        activity = "Waiting" if match.phase is MatchPhase.WAITING else verb
        return f"{activity} at table {match.number}"


def _describe_leaving(match: Match, own_index: int) -> str:
    """Return the consequences of leaving a rated round for the participant at `own_index`."""
    scorer_indices = {index for index, score in enumerate(match.get_scores()) if score.has_scored}
    rival_indices = set(range(len(match.participants))) - {own_index}
    is_last_player = not any(map(match.can_still_play, rival_indices))
    fate = "It ends" if is_last_player else "It goes on"
    if own_index not in scorer_indices:
        return f"{fate}, and with no score you are not rated."
    if len(scorer_indices) >= MIN_PLAYERS:
        return f"{fate}, and you are rated on what you have."
    if is_last_player:
        return f"{fate} unrated, as no rival has scored."
    return f"{fate}, and you are rated if a rival scores."
