"""The state machine that plays a hand of any game: tournament, practice, lesson or duel.

A key is handled in the transport's callback and its move is drawn in the group commit's, so a key
needs no task, future or timer. Only a job, such as help or a reload, resumes the coroutine.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from doorserver.kit import Command, IllegalMove, Message, Move
from doorserver.screens.common import CONFIRMATION_KEYS
from doorserver.screens.confirmation import YES_NO_KEYS, build_confirmation_prompt
from doorserver.screens.input_loop import PLAIN_REDRAW_INTERVAL_SECONDS
from doorserver.screens.play.game_help import show_help
from doorserver.screens.play.hand_controller import HandController, HandJob
from doorserver.screens.session.saved_screens import SavedHandMessage, SavedHelp
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.keys import ENTER
from doorserver.ui import LEAVE_KEY, Speech

# Space and Enter do not skip the finale until then, as a winner is often still pressing them.
FINALE_SKIP_DELAY_SECONDS = 1.0

RESUMED_MESSAGE = Message.good("Your hand is just as you left it.")

#: What the coroutine does when the machine stops: await this and continue, or exit if it is None.
_Continuation = Callable[[], Awaitable[None]] | None


async def run_hand_loop(hand: HandController, message: Message) -> bool:
    """Play `hand`, showing `message` first. Return True if it finishes, or False if left open."""
    stack = hand.session.screen_stack
    machine = _HandMachine(hand, _restore_message(hand, message))
    with stack.track(lambda: _save_message(hand, machine.message)):
        if stack.is_next(SavedHelp):
            await show_help(hand.session, hand.game)
        await machine.run()
    if hand.state.over:
        hand.update_facts()
        await _play_finale(hand, machine.message)
    return bool(hand.state.over or hand.is_ended)


def _save_message(hand: HandController, message: Message) -> SavedHandMessage:
    text = message.text.removeprefix(RESUMED_MESSAGE.text).lstrip()
    # Without a message the state is constant, so that it is not sent again for every move.
    move_count = hand.move_count if text else 0
    return SavedHandMessage(text=text, ink=message.ink, caption=hand.caption, move_count=move_count)


def _restore_message(hand: HandController, default: Message) -> Message:
    """Return the previous call's message if `hand` has not moved since, or else `default`."""
    saved = hand.session.screen_stack.take_saved(SavedHandMessage)
    if not (saved and saved.text):
        return default
    if (saved.caption, saved.move_count) != (hand.caption, hand.move_count):
        return default
    if default == RESUMED_MESSAGE:
        return Message(f"{default.text} {saved.text}", saved.ink)
    return Message(saved.text, saved.ink)


class _HandMachine:
    """At any time it waits for exactly one of a key, a commit and a job."""

    _stopped: asyncio.Future[_Continuation]

    def __init__(self, hand: HandController, message: Message) -> None:
        self.message = message
        self._hand = hand
        self._session = hand.session
        self._caller = hand.session.caller
        self._changes = hand.session.services.database.changes
        self._screen_waker = hand.session.services.screen_waker
        self._is_confirming_end = False
        self._previous_state = hand.state  # before the move that is being committed
        self._clock_timer: asyncio.TimerHandle | None = None
        self._next_refresh_time = 0.0
        self._needs_frame = True
        # What the latest frame was rendered from.
        self._rendered_facts: object = None
        self._rendered_viewport = self._caller.viewport
        self._rendered_revision = 0

    async def run(self) -> None:
        """Handle keys and run jobs until the hand finishes or is left."""
        self._caller.block_type_ahead()
        while True:
            self._stopped = asyncio.get_running_loop().create_future()
            try:
                self._advance()
                continuation = await self._stopped
            finally:
                self._stopped.cancel()  # a commit in progress must not draw over the next screen
                self._caller.cancel_key_request()
                self._screen_waker.cancel_wakeup(self._caller.wake_reader)
                self._set_clock_timer(None)
            if continuation is None:
                return
            await continuation()

    def _on_input(self) -> None:
        if self._stopped.done():
            return
        try:
            key = self._caller.pop_key()
            if not self._hand.is_active:
                self._stopped.set_result(None)
            elif not key:
                self._stopped.set_result(self._refresh)
            elif self._is_confirming_end:
                self._on_confirmation_key(key.lower())
            else:
                self._on_key(key.lower())
        except Exception as error:
            self._stopped.set_exception(error)

    def _on_key(self, key: str) -> None:
        hand = self._hand
        view = hand.view
        if key == LEAVE_KEY:
            self._stopped.set_result(None)
            return
        if view.look.words:
            hand.update_facts()
            self._render_frame()  # gives the view the current facts, in case `key` asks for them
        action = view.press(hand.state, key)
        if view.look.words:
            self.message = Message()  # it has already been spoken
        self._needs_frame = True
        if isinstance(action, str):
            self._play_move(action)
        elif isinstance(action, Command):
            self._execute_command(action)
        else:
            if action is not None:
                self.message = action
            elif self._was_key_ignored():
                self._caller.reject_key(key)
            self._advance()

    def _on_confirmation_key(self, key: str) -> None:
        if key in CONFIRMATION_KEYS:
            self._is_confirming_end = False
            self._needs_frame = True
        else:
            self._caller.reject_key(key)
        if key == "y":
            self._hand.end_hand(self._on_committed)
        else:
            self._advance()

    def _on_committed(self, result: Move | Message | HandJob) -> None:
        if self._stopped.done():
            return
        try:
            if isinstance(result, Move):
                hand = self._hand
                self.message = hand.view.narrate(self._previous_state, result, hand.state)
                self._advance()
            elif isinstance(result, Message):
                self.message = result
                self._advance()
            else:
                self._start_job(result)
        except Exception as error:
            self._stopped.set_exception(error)

    def _play_move(self, text: str) -> None:
        hand = self._hand
        if not self._caller.accept_last_key(hand.view.uses_key):
            self._advance()
            return
        self._previous_state = hand.state
        try:
            hand.play_move(text, self._on_committed)
        except IllegalMove as error:
            self._on_committed(Message.bad(str(error)))

    def _execute_command(self, command: Command) -> None:
        hand = self._hand
        if command is Command.QUIT:
            self._stopped.set_result(None)
        elif command is Command.HELP:
            self._stopped.set_result(partial(show_help, self._session, hand.game))
        elif command is Command.REDRAW:
            self._caller.display.invalidate_screen()
            self._advance()
        elif command is not Command.END:
            self._start_job(partial(hand.handle_assist_command, command))
        elif hand.is_practice and hand.game.auto_redeal_practice and not hand.is_single_deal:
            hand.end_hand(self._on_committed)
        else:
            self._caller.block_type_ahead(is_question=True)
            self._is_confirming_end = True
            self._advance()

    def _start_job(self, job: HandJob) -> None:
        async def run_job() -> None:
            self.message = await job()

        self._stopped.set_result(run_job)

    def _advance(self) -> None:
        """Stop if the hand is over. Otherwise show a frame if one is needed, and request a key."""
        hand = self._hand
        caller = self._caller
        if hand.is_ended or hand.state.over or not hand.is_active:
            self._stopped.set_result(None)
            return
        if self._needs_frame or caller.display.is_stale:
            self._needs_frame = False
            self._rendered_revision = self._changes.revision
            self._rendered_viewport = caller.viewport
            self._rendered_facts = hand.update_facts()
            caller.show_frame(self._render_frame())
        if (seconds := hand.check_clock()) is not None and self._clock_timer is None:
            self._set_clock_timer(seconds)
        revision = min(self._rendered_revision, self._session.checked_revision)
        self._screen_waker.schedule_wakeup(caller.wake_reader, revision)
        caller.request_key(self._on_input)

    async def _refresh(self) -> None:
        """Handle a wakeup, and set `_needs_frame` if anything visible has changed."""
        hand = self._hand
        caller = self._caller
        if await self._session.check_record_changes():
            self.message = await hand.check_external_changes() or self.message
            self._needs_frame = True
        if caller.viewport != self._rendered_viewport:
            self._needs_frame = True
        now = time.monotonic()
        if caller.is_plain and not (hand.redraws_plain_screen and now >= self._next_refresh_time):
            return
        self._rendered_revision = self._changes.revision
        await hand.load_facts()
        if hand.update_facts() != self._rendered_facts:
            self._needs_frame = True
            self._next_refresh_time = now + PLAIN_REDRAW_INTERVAL_SECONDS

    def _set_clock_timer(self, seconds: float | None) -> None:
        if self._clock_timer:
            self._clock_timer.cancel()
        self._clock_timer = None
        if seconds is not None:
            self._clock_timer = asyncio.get_running_loop().call_later(seconds, self._on_clock_tick)

    def _on_clock_tick(self) -> None:
        self._clock_timer = None
        self._caller.wake_reader()

    def _render_frame(self) -> Canvas | Speech:
        """Render the hand. The game also draws the question, so that its facts stay up to date."""
        hand = self._hand
        if self._is_confirming_end:
            return hand.render_frame(build_confirmation_prompt(hand.game.end_question), YES_NO_KEYS)
        return hand.render_frame(self.message)

    def _was_key_ignored(self) -> bool:
        """Return True if a key that produced no action did not move a marker either.

        This is checked only in words mode, where an unused key is announced, and when more keys are
        pending, since those are then discarded.
        """
        hand = self._hand
        caller = self._caller
        if hand.view.look.words:
            context = hand.build_render_context(self.message)
            return hand.view.describe(hand.state, context) is not None
        if not (caller.has_pending_keys and (displayed_frame := caller.display.frame)):
            return False
        frame = self._render_frame()
        return isinstance(frame, Canvas) and frame.rows == displayed_frame.rows


async def _play_finale(hand: HandController, message: Message) -> None:
    """Play the game's final animation, consuming a key that skips it.

    If keys are already pending, skip the animation. They were typed for the hand, so the next
    screen does not receive them.
    """
    caller = hand.session.caller
    caller.show_frame(hand.render_frame(message))
    if caller.has_pending_keys:
        caller.block_type_ahead()
        return
    if caller.viewport.words:
        return
    elapsed_seconds = 0.0
    for canvas, seconds in hand.view.finale(hand.state, hand.build_render_context(message)):
        if not caller.display.is_sending:  # on a slow connection, drop whole frames
            caller.show_frame(canvas)
        key = await caller.read_key(seconds)
        if caller.display.is_stale:  # the remaining frames were drawn for the previous viewport
            return
        if key and (elapsed_seconds >= FINALE_SKIP_DELAY_SECONDS or key not in (" ", ENTER)):
            return
        elapsed_seconds += seconds
