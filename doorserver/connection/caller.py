"""`Caller`, the interface to one connection for both transports and screens."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from doorserver.connection.call_timer import CallTimer
from doorserver.connection.display import ByteSink, Display
from doorserver.connection.key_queue import KeyQueue
from doorserver.connection.key_reader import KeyReader
from doorserver.connection.keyboard import Keyboard
from doorserver.settings import Limits
from doorserver.terminal.charsets import Charset, ProbeQuery
from doorserver.ui import AnyFrame, Viewport
from doorserver.utils.rate_limit import TokenBucket

# How long the first screen waits for each probe reply. A later reply is still applied.
PROBE_TIMEOUT_SECONDS = 0.8
# The input burst allowance, in seconds at the rate limit, which accommodates pastes.
INPUT_BURST_SECONDS = 8

_INPUT_FLOOD_MESSAGE = "That was more input than anyone can type, so this call is over."


class PassthroughTarget(Protocol):
    """A program that temporarily owns the caller's terminal. Its methods must not block."""

    def feed(self, data: bytes) -> None:
        """Receive the caller's raw input."""

    def set_write_paused(self, is_paused: bool) -> None:
        """Pause or resume output to the caller."""

    def show_notice(self, text: str) -> None:
        """Insert `text` into the program's output."""


class DeferredCloseSink:
    """A sink whose `close` can be suppressed, so that a disconnect message stays readable."""

    def __init__(self, sink: ByteSink) -> None:
        self._sink = sink
        self.send = sink.send
        self.is_close_deferred = False

    def close(self) -> None:
        if not self.is_close_deferred:
            self._sink.close()


class Caller(KeyReader):
    """One connection. Transports feed it input, and screens read keys and show frames."""

    def __init__(self, sink: ByteSink, limits: Limits, transport: str, address: str | None) -> None:
        self._deferred_close_sink = DeferredCloseSink(sink)
        key_queue = KeyQueue()
        super().__init__(
            Display(self._deferred_close_sink, self.wake_reader),
            Keyboard(key_queue, self._on_keys, self._on_cursor_report),
            key_queue,
            limits.busy_percent,
        )
        self.transport = transport
        self.address = address
        self.is_utf8_only = False  # the terminal cannot decode CP437, regardless of settings
        self.key_press_count = 0
        self.disconnect_message = ""  # the first non-empty message passed to `end_call`
        self._sink = sink
        self._limits = limits
        self.timer = CallTimer(limits.idle_seconds, self.show_notice, self.end_call)
        self._passthrough_target: PassthroughTarget | None = None
        self._input_bucket = TokenBucket(INPUT_BURST_SECONDS)
        self._last_input_time = time.monotonic()

    # For transports

    @property
    def terminal_type(self) -> str:
        return self.terminal.terminal_type

    @terminal_type.setter
    def terminal_type(self, name: str) -> None:
        self.terminal.set_terminal_type(name)

    def consume_input_quota(self, byte_count: int) -> bool:
        """Charge `byte_count` unparsed bytes to the rate limit, ending the call if it is exceeded.

        Return whether the call is still active.
        """
        self._last_input_time = time.monotonic()
        bytes_per_second = self._limits.input_bytes_per_second
        excess_seconds = self._input_bucket.consume_tokens(
            byte_count / bytes_per_second, self._last_input_time
        )
        if excess_seconds or len(self._key_queue.pending) > bytes_per_second * INPUT_BURST_SECONDS:
            self.end_call(_INPUT_FLOOD_MESSAGE)
        return not self.has_ended

    def feed(self, data: bytes, *, is_quota_consumed: bool = False) -> None:
        """Process input `data`, calling `consume_input_quota` unless `is_quota_consumed`."""
        if self.has_ended:
            return
        if not is_quota_consumed and not self.consume_input_quota(len(data)):
            return
        if self._passthrough_target:
            self.timer.last_key_time = self._last_input_time
            self._passthrough_target.feed(self.terminal.strip_late_cursor_report(data))
        else:
            self.keyboard.feed(self.display.strip_answerback(data), self._last_input_time)

    def press_key(self, key: str) -> None:
        """Queue `key` by name, as for a button on a web page."""
        if (
            not self.has_ended
            and self._passthrough_target is None
            and self.consume_input_quota(len(key))
        ):
            self._key_queue.pending.append(key)
            self._on_keys(1)

    def set_write_paused(self, is_paused: bool) -> None:
        self.display.set_write_paused(is_paused)
        if self._passthrough_target:
            self._passthrough_target.set_write_paused(is_paused)

    def resize_window(self, columns: int, rows: int) -> None:
        """Set the window size. Zero `columns` or `rows` means that the size is unknown."""
        self.display.set_size((columns, rows) if columns > 0 and rows > 0 else None)

    def handle_disconnect(self) -> None:
        """Record that the peer has disconnected. Keys already queued are still delivered."""
        if not self.has_ended:
            self.has_ended = True
            self.timer.stop()
            self.wake_reader()

    # For screens

    @property
    def viewport(self) -> Viewport:
        return self.display.viewport

    @property
    def is_plain(self) -> bool:
        """Whether each frame is printed below the previous one: on a teletype or in words mode."""
        return self.display.viewport.plain

    @property
    def detected_charset(self) -> Charset:
        return self.terminal.detected_charset

    @property
    def is_input_utf8(self) -> bool:
        return self.terminal.is_input_utf8

    @property
    def remaining_seconds(self) -> float | None:
        """The time until the deadline, or None if there is no deadline."""
        deadline = self.timer.deadline
        return None if deadline is None else max(0, deadline.expiry_time - time.monotonic())

    async def detect_terminal(
        self, known_charset: Charset | None = None, fallback_charset: Charset | None = None
    ) -> None:
        """Probe the terminal's charset, starting from the transport's `known_charset`.

        `fallback_charset` applies if the terminal does not reply.
        """
        terminal = self.terminal
        terminal.start_probe(known_charset, fallback_charset, is_utf8_only=self.is_utf8_only)
        while query := terminal.pending_query:
            await self.wait_until(
                lambda: terminal.pending_query is not query, PROBE_TIMEOUT_SECONDS
            )
            if terminal.pending_query is query:
                break
        terminal.apply_configuration()

    def configure_terminal(
        self, charset: Charset | None, *, baud: int = 0, mouse: bool = True
    ) -> None:
        """Apply the player's settings. If `charset` is None, the detected charset is used."""
        self.terminal.set_preferences(charset, baud, mouse)

    def show_frame(self, frame: AnyFrame) -> None:
        self.display.show_frame(frame)

    def show_notice(self, text: str) -> None:
        self.display.show_notice(text)

    def show_urgent_notice(self, text: str) -> None:
        """Show `text` even in a hosted door, which an ordinary notice does not interrupt."""
        (self._passthrough_target or self.display).show_notice(text)

    @contextmanager
    def passthrough_to(self, target: PassthroughTarget) -> Iterator[Callable[[bytes], None]]:
        """Route raw input to `target`, and yield a function that sends raw output to the caller."""
        self.discard_pending_keys()
        self._passthrough_target = target
        self.display.suspend_output()
        try:
            target.set_write_paused(self.display.is_sending)
            yield self._sink.send
        finally:
            self._passthrough_target = None
            self.display.resume_output()

    def set_deadline(self, seconds: float | None, disconnect_message: str = "") -> None:
        """End the call after `seconds`, with a warning first. None removes the deadline."""
        self.timer.set_deadline(seconds, disconnect_message)

    def end_call(self, disconnect_message: str) -> None:
        """End the call from outside its screens. A move that is being stored is completed."""
        self.has_ended = True
        self.disconnect_message = self.disconnect_message or disconnect_message
        self.timer.stop()
        self.discard_pending_keys()
        self.wake_reader()

    async def wait_before_close(self, seconds: float) -> None:
        """Keep the last output visible for `seconds`.

        A key ends the wait after a normal logout, but not after a forced disconnect, which may have
        interrupted typing.
        """
        if not self.has_ended:
            await self.sleep_until_key(seconds)
        elif self.disconnect_message:
            self._deferred_close_sink.is_close_deferred = True
            try:
                self.close()
                await asyncio.sleep(seconds)
            finally:
                self._sink.close()

    def close(self) -> None:
        self.end_call("")
        self.keyboard.cancel_flush_timer()
        self.display.close(self.disconnect_message)

    def _on_keys(self, count: int) -> None:
        self.key_press_count += count
        self.timer.last_key_time = self._last_input_time
        if self._key_queue.is_line_mode and not self.is_plain:
            self.display.redraw_screen()  # the client's local echo overwrote and scrolled it
        self._release_waiter()
        self._answer_key_request()

    def _on_cursor_report(self, column: int) -> bool:
        """Pass `column` to the probe. Return False if preceding keys may be an answerback."""
        query = self.terminal.pending_query
        if query and not self.is_line_mode:  # line-mode clients echo and scroll, so stay plain
            self.terminal.handle_cursor_report(column)
            self._release_waiter()
        return query is not ProbeQuery.CLUB or self.detected_charset is Charset.CP437_SUITS
