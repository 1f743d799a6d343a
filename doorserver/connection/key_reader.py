"""The part of `Caller` through which screens wait for keys and read them."""

import asyncio
import time
from collections.abc import Callable

from doorserver.connection.display import Display
from doorserver.connection.key_queue import FieldKind, KeyQueue
from doorserver.connection.keyboard import Keyboard, RepeatedClick, UnknownCommand
from doorserver.connection.terminal_detection import TerminalDetector
from doorserver.terminal.charsets import is_mud_client
from doorserver.terminal.key_decoder import Click, Paste
from doorserver.terminal.keys import ENTER
from doorserver.utils.rate_limit import WorkThrottle

PASTE_IGNORED_MESSAGE = "That looked like pasted text, so it was not taken for keys."
# A field is drawn only after its last pending key, so it yields only once per this many keys.
_FIELD_KEYS_PER_YIELD = 16


class DisconnectedError(Exception):
    """The call has ended. Raised wherever a screen is waiting for a key."""


class KeyReader:
    """A reader of the keys that `keyboard` adds to `key_queue`, by coroutine or by callback.

    Keys are delayed while processing them takes more than `busy_percent` of the elapsed time.
    """

    def __init__(
        self, display: Display, keyboard: Keyboard, key_queue: KeyQueue, busy_percent: int
    ) -> None:
        self.display = display
        self.keyboard = keyboard
        self.terminal = TerminalDetector(display, keyboard.decoder)
        self.handle: str | None = None  # None until login
        self.has_ended = False  # the peer has disconnected, or the server has ended the call
        self._loop = asyncio.get_running_loop()
        self.throttle = WorkThrottle(busy_percent, time.monotonic())
        self._key_queue = key_queue
        self._waiter: asyncio.Future[None] | None = None
        self._on_key_ready: Callable[[], None] | None = None  # from `request_key`
        self._is_wakeup_pending = False
        self._is_type_ahead_blocked = False  # until the next `read_key`
        self._is_question_unsent = False
        self._last_click_hotspots: object = None

    @property
    def is_line_mode(self) -> bool:
        """Whether the client echoes and edits input locally, and sends whole lines."""
        return self._key_queue.is_line_mode

    @property
    def is_mud_client(self) -> bool:
        return is_mud_client(self.terminal.terminal_type)

    @property
    def has_pending_keys(self) -> bool:
        return self._key_queue.has_key

    async def wait_until(
        self, predicate: Callable[[], object], timeout_seconds: float | None = None
    ) -> None:
        """Wait until `predicate` is true, `timeout_seconds` elapse or the call ends.

        `predicate` is evaluated at each wakeup. No key is consumed.
        """
        deadline = None if timeout_seconds is None else time.monotonic() + timeout_seconds
        while (
            not predicate()
            and not self.has_ended
            and (deadline is None or time.monotonic() < deadline)
        ):
            await self._wait_for_wakeup(None if deadline is None else deadline - time.monotonic())

    async def read_key(
        self, timeout_seconds: float | None = None, field_kind: FieldKind | None = None
    ) -> str | None:
        """Return the next key, or None on `wake_reader`, a timeout or input that is not a key.

        A text field must pass its `field_kind`: only fields receive pasted text and a line-mode
        client's line terminator. Raise `DisconnectedError` once the call has ended and no keys are
        queued.
        """
        self._begin_read(field_kind)
        if pending_count := len(self._key_queue.pending):
            if not field_kind or pending_count % _FIELD_KEYS_PER_YIELD == 0:
                await asyncio.sleep(0)  # yield, so that a long paste does not block other callers
        elif not self.has_ended and not self._is_wakeup_pending:
            await self._wait_for_wakeup(timeout_seconds)
        if field_kind:
            await self._wait_for_paste_end()
        if delay_seconds := self._end_wait():
            await asyncio.sleep(delay_seconds)
        return self.pop_key(field_kind)

    def request_key(self, on_key_ready: Callable[[], None]) -> None:
        """Call `on_key_ready` once, when `read_key` would return. It must then call `pop_key`.

        A key that arrives later is thus handled in the transport's own callback.
        """
        self._on_key_ready = on_key_ready
        if self._is_type_ahead_blocked:
            # The transport may deliver more packets from the read that is being handled.
            self._loop.call_soon(self._open_key_request)
        else:
            self._open_key_request()

    def cancel_key_request(self) -> None:
        self._on_key_ready = None

    def pop_key(self, field_kind: FieldKind | None = None) -> str | None:
        """Return the result of `read_key` without waiting."""
        key_queue = self._key_queue
        if not key_queue.pending:
            if self.has_ended:
                raise DisconnectedError
            return None
        self.throttle.begin_work(time.monotonic())
        key: str | Click | Paste | UnknownCommand
        if (
            key_queue.is_line_mode
            and not field_kind
            and (command := self.display.resolve_command(key_queue.next_line))
        ):
            key_queue.discard_line()
            key = command
        elif field_kind:
            key = self.keyboard.pop_field_key(is_logging_in=not self.handle)
        else:
            key = key_queue.pop_key()
        if isinstance(key, str):
            return self.display.filter_input(key)
        return self._convert_event_to_key(key)

    def reject_key(self, key: str) -> None:
        """Report that the screen does not use `key`, and discard the keys that arrived with it.

        Enter discards nothing, because scripts often send one after each key.
        """
        if key != ENTER:
            self._report_ignored_text(self._key_queue.discard_burst_remainder())
        self.display.reject_key(key)

    def accept_last_key(self, is_key_allowed: Callable[[str], bool] = lambda _key: False) -> bool:
        """Return whether to obey the last key read, which would deal a hand or make a move.

        If any unread key that arrived with it is neither Enter nor passes `is_key_allowed`, the
        input is taken for text: discard it all, show a notice and return False.
        """
        burst_keys = self._key_queue.peek_burst_remainder()
        if not burst_keys or all(is_key_allowed(key.lower()) for key in burst_keys):
            return True
        self._key_queue.discard_burst_remainder()
        self.display.show_notice(PASTE_IGNORED_MESSAGE)
        return False

    def block_type_ahead(self, *, is_question: bool = False) -> None:
        """Discard every key that arrives before the next `read_key`, which follows the next frame.

        If `is_question`, also discard keys while a slow connection is still sending that frame.
        """
        self._is_type_ahead_blocked = True
        self._is_question_unsent = is_question

    async def sleep_until_key(self, seconds: float) -> bool:
        """Sleep for `seconds`. Return False if a key, which stays queued, or a disconnect came."""
        await self.wait_until(lambda: self._key_queue.has_key, seconds)
        return not self._key_queue.has_key and not self.has_ended

    def wake_reader(self) -> None:
        """Make `read_key` return, so that the screen can redraw."""
        if self._on_key_ready and not self._is_wakeup_pending:
            self._loop.call_soon(self._answer_key_request)
        self._is_wakeup_pending = True
        self._release_waiter()

    def discard_pending_keys(self) -> None:
        self._key_queue.pending.clear()

    def _begin_read(self, field_kind: FieldKind | None) -> None:
        if field_kind is not self._key_queue.field_kind:
            self.keyboard.set_field_kind(field_kind)
        if self._is_type_ahead_blocked:
            self._is_type_ahead_blocked = False
            self.discard_pending_keys()

    def _end_wait(self) -> float:
        """Discard keys that must not be read, and return the seconds to delay the next one."""
        self._is_wakeup_pending = False
        if self._is_question_unsent:
            self._is_question_unsent = self.display.is_sending
            if self._is_question_unsent:
                self.discard_pending_keys()
        now = time.monotonic()
        self.throttle.finish_work(now)
        delay_seconds = self.throttle.compute_delay_seconds(now) if self._key_queue.pending else 0
        if delay_seconds and self.has_ended:
            self.discard_pending_keys()  # the caller has disconnected
        return delay_seconds

    def _open_key_request(self) -> None:
        if self._on_key_ready:
            self._begin_read(None)
            self.throttle.finish_work(time.monotonic())
            if self._key_queue.pending or self.has_ended or self._is_wakeup_pending:
                self._loop.call_soon(self._answer_key_request)

    def _answer_key_request(self) -> None:
        if (on_key_ready := self._on_key_ready) and not self._is_type_ahead_blocked:
            self._on_key_ready = None
            if delay_seconds := self._end_wait():
                self._loop.call_later(delay_seconds, on_key_ready)
            else:
                on_key_ready()

    async def _wait_for_paste_end(self) -> None:
        self.display.is_echo_enabled = not (self.is_line_mode or self.is_mud_client)
        while wait_seconds := self._key_queue.compute_paste_wait_seconds(
            time.monotonic(), not self.handle
        ):
            self.throttle.finish_work(time.monotonic())
            await asyncio.sleep(wait_seconds)

    def _report_ignored_text(self, paste: Paste) -> None:
        if paste.text.strip():
            self.display.show_notice(PASTE_IGNORED_MESSAGE)

    def _convert_event_to_key(self, event: Click | Paste | UnknownCommand) -> str | None:
        if isinstance(event, UnknownCommand):
            self.display.show_notice(
                f'"{event.text}" is not understood here. Type a key, or its name.'
            )
            return None
        if isinstance(event, Paste):
            self._report_ignored_text(event)
            return None
        frame = self.display.frame
        if not isinstance(event, RepeatedClick):
            self._last_click_hotspots = frame and frame.hotspots
        # Ignore the second click of a double click if the first one changed the screen.
        if frame and frame.hotspots == self._last_click_hotspots:
            return self.display.filter_input(event)
        return None

    async def _wait_for_wakeup(self, timeout_seconds: float | None) -> None:
        self.throttle.finish_work(time.monotonic())
        self._waiter = self._loop.create_future()
        timer = (
            None
            if timeout_seconds is None
            else self._loop.call_later(timeout_seconds, self._release_waiter)
        )
        try:
            await self._waiter
        finally:
            self._waiter = None
            if timer:
                timer.cancel()

    def _release_waiter(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
