"""The duel screen, the controller for a player's hand in a duel, and the help page.

A player's cards are never shown to anyone else. Spectators and players who have finished see only
the scores.
"""

from asyncio import Future
from math import ceil
from typing import Any

from doorserver.games.catalogue import AnyGame
from doorserver.kit import Command, IllegalMove, Message, Move
from doorserver.matches.duel import DUEL_SECONDS, HAND_OVER_MESSAGE, Duel
from doorserver.matches.duel_match import DuelMatch
from doorserver.matches.match import ActionKind, MatchPhase
from doorserver.matches.race import MAX_PLAYERS, MIN_PLAYERS
from doorserver.matches.replica import NOT_STORED_MESSAGE, MatchReplica
from doorserver.matches.seats import Subscriber
from doorserver.screens.common import format_rank
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.matches.match_screen import MatchScreen
from doorserver.screens.matches.results import build_duel_result
from doorserver.screens.matches.waiting_room import build_match_screen
from doorserver.screens.matches.widgets import SEAT_INKS, build_banner, format_title
from doorserver.screens.play.game_help import show_help
from doorserver.screens.play.hand_controller import CommitCallback, HandController
from doorserver.screens.play.hand_loop import run_hand_loop
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import colours
from doorserver.terminal.text import format_count, format_ordinal
from doorserver.ui import AnyFrame, Column, Key, Screen, Table, TableRow, Text, Topics, Widget

# A plain terminal shows no running clock, so it gets a notice when this many seconds remain.
TIME_WARNING_SECONDS = (120, 60, 15)
_MAX_FACT_COUNT = 3

_DURATION_TEXT = f"{DUEL_SECONDS // 60} minutes"
_SCORE_COLUMNS = (
    Column("", 3, speech_format="{}"),
    Column("Player", 30, align_right=False),
    Column("Points", 7, speech_format="{} points"),
    Column("", 7, align_right=False),
)
# Enough time for a player to stop pressing Space, which would otherwise request a rematch.
TIME_UP_DISPLAY_SECONDS = 1.5
_DEAL_FAILED_MESSAGE = "The board could not shuffle that deal. Please try again."
_HELP_TOPICS = {
    "The duel": f"From {MIN_PLAYERS} to {MAX_PLAYERS} players get the same fresh deal, each on a"
    f" board of their own. The most points in {_DURATION_TEXT} wins.",
    "Your rivals": "You see their scores, and never their cards. Nor does a watcher.",
    "The finish": "End your hand when you can make no more of it. The duel is over when everyone"
    " has, or when the clock runs out. It runs on while you read help.",
    "Dropping out": "Your hand waits while the clock runs, or two minutes if everyone is away. Call"
    " back and press D on the Main Menu.",
    "The ladder": "A duel is rated if two callers scored. Beating the same rival again counts for"
    " less. Duels against the house are not rated.",
}


def format_time_remaining(duel: Duel, now: float) -> str:
    minutes, seconds = divmod(max(0, ceil(duel.ends_at - now)), 60)
    return f"{minutes}:{seconds:02}"


class DuelHandController(HandController):
    """One player's hand in a duel, displayed with the clock and the opponents' scores."""

    is_single_deal = True
    redraws_plain_screen = False  # the clock would reprint the board, so notices replace it

    def __init__(
        self,
        session: PlayerSession,
        replica: MatchReplica[DuelMatch],
        subscriber: Subscriber,
        duel: Duel,
        player_index: int,
    ) -> None:
        match = replica.match
        super().__init__(session, match.game, f"Duel at table {match.number}")
        self._match = match
        self._duel = duel
        self._player_index = player_index
        self._replica = replica
        self._subscriber = subscriber
        self._title = self.caption
        self._pending_warning_seconds = [
            threshold
            for threshold in TIME_WARNING_SECONDS
            if threshold < duel.ends_at - self._replica.get_time()
        ]
        self._last_rank = 1

    @property
    def state(self) -> Any:
        return self._duel.hands[self._player_index].state

    @property
    def move_count(self) -> int:
        return self._duel.hands[self._player_index].move_count

    @property
    def is_active(self) -> bool:
        """Whether the hand can still be played."""
        return (
            self._match.phase is MatchPhase.PLAYING
            and self._match.duel is self._duel
            and self._match.find_attendee(self._subscriber) is not None
            and not self._duel.hands[self._player_index].is_finished
        )

    def play_move(self, text: str, on_committed: CommitCallback) -> None:
        self.check_move_limit()
        self._duel.check_move(self._player_index, text, self._replica.get_time())

        def report_outcome(write: Future[bool]) -> None:
            outcome = self._subscriber.last_outcome
            if not write.result():
                self._report_write_failure(on_committed)
            elif isinstance(outcome, Move):
                on_committed(outcome)
            else:
                is_illegal = isinstance(outcome, IllegalMove)
                on_committed(Message.bad(str(outcome) if is_illegal else HAND_OVER_MESSAGE))

        write = self._replica.submit_action(ActionKind.PLAY, self._subscriber, text)
        write.add_done_callback(report_outcome)

    def end_hand(self, on_committed: CommitCallback) -> None:
        def report_outcome(write: Future[bool]) -> None:
            if write.result():
                HandController.end_hand(self, on_committed)
            else:
                self._report_write_failure(on_committed)

        write = self._replica.submit_action(ActionKind.STOP, self._subscriber)
        write.add_done_callback(report_outcome)

    def _report_write_failure(self, on_committed: CommitCallback) -> None:
        self.session.caller.discard_pending_keys()  # they assume that the action was stored
        on_committed(Message.bad(NOT_STORED_MESSAGE))

    async def handle_assist_command(self, command: Command) -> Message:
        return Message.bad("There is no undo and no hint in a duel.")

    def update_facts(self) -> object:
        """Set `facts` to the leading opponents' scores, and `caption` to the time and rank.

        In words mode the time and rank are facts instead, because a change of caption would cause
        the whole board to be spoken again.
        """
        match = self._match
        hands = self._duel.hands
        time_text = format_time_remaining(self._duel, self._replica.get_time())
        rank_text = format_rank(match.get_rank(self._player_index), len(hands))
        opponent_indices = [
            player_index for player_index in range(len(hands)) if player_index != self._player_index
        ]
        opponent_facts = [
            (match.participants[player_index].name, f"{hands[player_index].state.points:,}")
            for player_index in sorted(opponent_indices, key=match.get_rank)
        ]
        if self.session.caller.viewport.words:
            self.caption = self._title
            self.facts = (("Time left", time_text), ("Place", rank_text), *opponent_facts)
        else:
            self.caption = f"{time_text} left · {rank_text}"
            self.facts = tuple(opponent_facts[:_MAX_FACT_COUNT])
        return self.caption, self.facts

    def check_clock(self) -> float:
        remaining_seconds = self._duel.ends_at - self._replica.get_time()
        if self.session.caller.is_plain:
            self._notify_time_and_rank(remaining_seconds)
        return _get_seconds_to_next_tick(remaining_seconds)

    def _notify_time_and_rank(self, remaining_seconds: float) -> None:
        caller = self.session.caller
        rank = self._match.get_rank(self._player_index)
        if self._pending_warning_seconds and remaining_seconds <= self._pending_warning_seconds[0]:
            self._pending_warning_seconds = [
                threshold
                for threshold in self._pending_warning_seconds
                if threshold < remaining_seconds
            ]
            caller.show_notice(f"{format_count(ceil(remaining_seconds), 'second')} left.")
        if rank != self._last_rank:
            self._last_rank = rank
            caller.show_notice(f"You are now {format_rank(rank, len(self._duel.hands))}.")


class DuelScreen(MatchScreen[DuelMatch]):
    countdown_hint = f"You have {_DURATION_TEXT}. The most points wins."

    # Retained across the leave prompt, so that the view's marker or picks are preserved.
    _hand: DuelHandController | None = None

    async def _run_iteration(self) -> bool:
        match = self._match
        caller = self._session.caller
        own_index = self._match.find_participant_index(self._subscriber)
        duel = match.duel
        if (
            match.phase is not MatchPhase.PLAYING
            or duel is None
            or own_index is None
            or duel.hands[own_index].is_finished
        ):
            return await super()._run_iteration()
        if not (self._hand and self._hand.is_active):
            self._hand = DuelHandController(
                self._session, self._replica, self._subscriber, duel, own_index
            )
        self._session.set_activity(self._describe_activity())
        is_finished = await run_hand_loop(self._hand, Message.good("Go! Everyone has these cards."))
        if self._hand.is_active:
            return await self._confirm_leave()
        if not is_finished:
            caller.show_frame(self._hand.render_frame(Message.question("Time is up.")))
            await caller.wait_until(lambda: False, TIME_UP_DISPLAY_SECONDS)
        caller.discard_pending_keys()  # they were typed for the hand that has just ended
        return False

    def _render_frame(self, now: float) -> AnyFrame:
        if self._match.has_deal_failed:
            self._set_message(Message.bad(_DEAL_FAILED_MESSAGE))
        return super()._render_frame(now)

    def _render_play(self, now: float) -> AnyFrame:
        match = self._match
        display_options = self._session.display_options
        own_index = self._match.find_participant_index(self._subscriber)
        assert match.duel
        rows = []
        for player_index in sorted(range(len(match.participants)), key=match.get_rank):
            seat = match.participants[player_index]
            hand = match.duel.hands[player_index]
            if hand.is_finished:
                status = "done"
            elif seat.is_away:
                status = "away"
            else:
                status = ""
            cells = (
                format_ordinal(match.get_rank(player_index)),
                seat.name,
                f"{hand.state.points:,}",
                status,
            )
            rows.append(
                TableRow(cells, is_own=player_index == own_index, ink=SEAT_INKS[player_index])
            )
        time_text = f"{format_time_remaining(match.duel, now)} left"
        if display_options.plain:  # every change is reprinted or spoken, so show only minutes
            time_text = f"Under {int(match.duel.ends_at - now) // 60 + 1} min left"
        body = [
            build_banner(match.kind_name, display_options.plain),
            Text(time_text, colours.YELLOW, centre=True),
            Table(_SCORE_COLUMNS, rows),
        ]
        status_text = (
            "You are watching. Nobody's cards are shown."
            if own_index is None
            else "The others play on."
        )
        return build_match_screen(
            match, self._subscriber, display_options, body, Message(status_text), [Key("H", "help")]
        )

    def _get_redraw_delay_seconds(self, now: float) -> float | None:
        if self._match.phase is MatchPhase.PLAYING and self._match.duel:
            return _get_seconds_to_next_tick(self._match.duel.ends_at - now)
        return super()._get_redraw_delay_seconds(now)

    def _build_result_widgets(self) -> list[Widget]:
        if self._match.duel is None:
            return []
        return build_duel_result(self._match, self._subscriber, self._session.display_options)

    async def _show_help(self) -> None:
        await show_duel_help(self._session, self._match.game)


async def show_duel_help(session: PlayerSession, game: AnyGame) -> None:
    help_keys = [Key("T", "the game's own help"), Key("Enter", "close help")]
    screen = Screen(format_title(game), "Help", body=[Topics(_HELP_TOPICS)], keys=help_keys)
    if await wait_for_choice(session.caller, screen) == "t":
        await show_help(session, game)


def _get_seconds_to_next_tick(remaining_seconds: float) -> float:
    """Return the time until a countdown from `remaining_seconds` next shows a new second."""
    return remaining_seconds % 1 or 1
