"""Data transfer between a caller and a door, with flow control and timeouts."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from enum import StrEnum
from math import inf

from doorserver.connection import Caller
from doorserver.hosting.conversion import OutputConverter
from doorserver.hosting.key_translation import InputConverter, strip_terminal_reports
from doorserver.protocols.door_io import DoorTransport
from doorserver.protocols.drop_files.writer import CallInfo
from doorserver.terminal.charsets import Charset
from doorserver.terminal.key_decoder import ESCAPE_TIMEOUT_SECONDS
from doorserver.utils.rate_limit import TokenBucket

# Three consecutive Ctrl-O keys, which no game uses and no telnet client intercepts.
ESCAPE_SEQUENCE = b"\x0f" * 3
ESCAPE_WINDOW_SECONDS = 3.0
WARNING_LEAD_SECONDS = 60
FIRST_OUTPUT_TIMEOUT_SECONDS = 30.0
# A door is hung if this many keys have produced no output for this long.
HANG_KEY_COUNT = 10
HANG_TIMEOUT_SECONDS = 120.0
# About 100 times a modem's speed, and a small fraction of the server's capacity.
MAX_BYTES_PER_SECOND = 512 * 1024
BURST_SECONDS = 0.1
# The fixed cost of one read, in bytes. The first read after a key is not charged for it.
READ_OVERHEAD_BYTES = 256
# The maximum output between two keys.
FLOOD_LIMIT_BYTES = 16 * 1024 * 1024

# The pause in output after which CSI M is taken as Delete Line, and not as the start of music.
_MUSIC_TIMEOUT_SECONDS = 0.3
_POLL_INTERVAL_SECONDS = 1.0
_THROTTLE_PAUSE_SECONDS = BURST_SECONDS / 10
_RESET_SCREEN_SEQUENCE = b"\x1b[0m\x1b[2J\x1b[H"


class DoorEndReason(StrEnum):
    EXITED = "left"  # the door closed the connection
    CALL_ENDED = "call-over"
    TIME_LIMIT = "time-up"
    IDLE_TIMEOUT = "idle"
    ESCAPED = "broke-out"
    NO_OUTPUT = "silent"
    HUNG = "hung"
    OUTPUT_FLOOD = "flood"


@dataclass(frozen=True)
class BridgeConfig:
    """The door's terminal, the caller's ANSI support and the time limits of one door session."""

    encoding: str
    supports_ansi: bool
    time_limit_seconds: float = inf
    idle_timeout_seconds: float = inf
    terminal_type: str = ""  # as given to the door; by default its encoding implies one
    row_count: int = CallInfo.row_count


class Bridge:
    """A caller's `PassthroughTarget` and a door's `DoorProtocol`.

    Output is not buffered. While writing to the caller is paused, reading from the door is paused
    too, which blocks the door. `on_output` also receives the door's raw output.
    """

    def __init__(
        self, caller: Caller, config: BridgeConfig, on_output: Callable[[bytes], None] | None = None
    ) -> None:
        self._caller = caller
        self._on_output = on_output
        self._config = config
        self._loop = asyncio.get_running_loop()
        charset = caller.display.charset
        self._output_converter = OutputConverter(
            config.encoding, charset, supports_ansi=config.supports_ansi, row_count=config.row_count
        )
        self._input_converter = InputConverter(
            config.encoding,
            is_utf8_input=caller.is_input_utf8,
            is_bbs_caller=charset is Charset.CP437_SUITS,
            door_terminal_type=config.terminal_type,
            is_mode_set=self._output_converter.is_mode_set,
        )
        self._input_flush_timer: asyncio.TimerHandle | None = None
        self._output_flush_timer: asyncio.TimerHandle | None = None
        self._expected_echo_length = 0
        self._send_to_caller: Callable[[bytes], None] = lambda _data: None
        self._transport: DoorTransport | None = None
        self._end_reason: DoorEndReason | None = None
        self._is_write_paused = False
        self._is_throttled = False
        self._start_time = self._loop.time()
        self._last_key_time = self._start_time
        self._output_rate_limit = TokenBucket(BURST_SECONDS)
        self._bytes_since_last_key = 0
        self._unanswered_key_count = 0
        self._first_unanswered_key_time = inf
        self._escape_key_times: list[float] = []  # of the consecutive Ctrl-O keys so far
        self._warned_deadlines: set[float] = set()
        self.first_output_delay_seconds: float | None = None
        self.key_count = 0

    @property
    def has_unread_output(self) -> bool:
        """Whether the screen has text, other than an echo, that came after the last key."""
        return self._output_converter.visible_character_count > self._expected_echo_length

    async def run(self, connect_coroutine: Coroutine[None, None, None]) -> DoorEndReason:
        """Run `connect_coroutine`, pass data in both directions, and return why the session ended.

        An exception from `connect_coroutine` propagates.
        """
        task = asyncio.create_task(connect_coroutine)
        task.add_done_callback(lambda _: self._caller.wake_reader())
        with self._caller.passthrough_to(self) as self._send_to_caller:
            try:
                self._send_to_caller(self._output_converter.convert_output(_RESET_SCREEN_SEQUENCE))
                while not self._end_reason:
                    if task.done():
                        task.result()
                    timeout_seconds = self._check_deadlines()
                    was_connected = task.done()
                    await self._caller.wait_until(
                        lambda: self._end_reason or task.done() != was_connected,  # noqa: B023
                        timeout_seconds,
                    )
                return self._end_reason
            finally:
                self._set_end_reason(DoorEndReason.CALL_ENDED)
                self._send_to_caller(self._output_converter.build_restore_sequence())
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)

    # PassthroughTarget methods

    def feed(self, data: bytes) -> None:
        if self._end_reason:
            return
        if input_bytes := strip_terminal_reports(data):
            self._last_key_time = self._loop.time()
            self._bytes_since_last_key = 0
            # The echo of earlier keys may not have arrived yet.
            echoed_count = self._output_converter.visible_character_count
            pending_count = max(0, self._expected_echo_length - echoed_count)
            self._expected_echo_length = pending_count + len(input_bytes.strip())
            self._output_converter.visible_character_count = 0
            self.key_count += 1
            self._unanswered_key_count += 1
            self._first_unanswered_key_time = min(
                self._first_unanswered_key_time, self._last_key_time
            )
            self._detect_escape_sequence(input_bytes)
        self._send_to_door(self._input_converter.convert_input(data))
        if self._input_flush_timer:
            self._input_flush_timer.cancel()
        if self._input_converter.has_incomplete_sequence:
            self._input_flush_timer = self._loop.call_later(
                ESCAPE_TIMEOUT_SECONDS, self._flush_input
            )

    def set_write_paused(self, is_paused: bool) -> None:
        self._is_write_paused = is_paused
        self._schedule_output_flush()
        self._update_flow_control()

    def show_notice(self, text: str) -> None:
        self._send_to_caller(self._output_converter.format_notice(text))

    # DoorProtocol methods

    def connection_made(self, transport: DoorTransport) -> None:
        self._transport = transport
        self._update_flow_control()

    def data_received(self, data: bytes) -> None:
        if self._end_reason:
            return
        now = self._loop.time()
        cost_bytes = len(data)
        if self._bytes_since_last_key:
            cost_bytes += READ_OVERHEAD_BYTES
        self._forward_output(self._output_converter.convert_output(data))
        self._send_to_door(self._output_converter.pop_replies())
        if self._on_output:
            self._on_output(data)
        self._schedule_output_flush()
        self._bytes_since_last_key += len(data)
        delay_seconds = self._output_rate_limit.consume_tokens(
            cost_bytes / MAX_BYTES_PER_SECOND, now
        )
        if self._bytes_since_last_key > FLOOD_LIMIT_BYTES:
            self._set_end_reason(DoorEndReason.OUTPUT_FLOOD)
        elif delay_seconds and not self._is_throttled:
            self._set_throttled(True)
            self._loop.call_later(_THROTTLE_PAUSE_SECONDS, self._set_throttled, False)

    def connection_lost(self) -> None:
        self._flush_output()
        self._set_end_reason(DoorEndReason.EXITED)

    def _send_to_door(self, data: bytes) -> None:
        if data and self._transport and not self._end_reason:
            self._transport.write(data)

    def _flush_input(self) -> None:
        self._send_to_door(self._input_converter.flush_input())

    def _forward_output(self, output: bytes) -> None:
        if output:
            self._send_to_caller(output)
            self._unanswered_key_count = 0
            self._first_unanswered_key_time = inf
            if self.first_output_delay_seconds is None:
                self.first_output_delay_seconds = self._loop.time() - self._start_time

    def _schedule_output_flush(self) -> None:
        """Restart the music timeout, which runs only while the door's output is being read."""
        if self._output_flush_timer:
            self._output_flush_timer.cancel()
        if self._output_converter.has_ambiguous_output and not self._is_write_paused:
            self._output_flush_timer = self._loop.call_later(
                _MUSIC_TIMEOUT_SECONDS, self._flush_output
            )

    def _flush_output(self) -> None:
        if not self._end_reason:
            self._forward_output(self._output_converter.flush_output())

    def _set_throttled(self, is_throttled: bool) -> None:
        self._is_throttled = is_throttled
        self._update_flow_control()

    def _update_flow_control(self) -> None:
        if self._transport is None:
            return
        if self._is_write_paused or self._is_throttled or self._end_reason:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def _set_end_reason(self, end_reason: DoorEndReason) -> None:
        if self._end_reason is None:
            self._end_reason = end_reason
            self._update_flow_control()
            self._caller.wake_reader()

    def _detect_escape_sequence(self, input_bytes: bytes) -> None:
        for byte in input_bytes:
            recent_times = [
                key_time
                for key_time in self._escape_key_times
                if key_time > self._last_key_time - ESCAPE_WINDOW_SECONDS
            ]
            self._escape_key_times = (
                [*recent_times, self._last_key_time] if byte == ESCAPE_SEQUENCE[0] else []
            )
            if len(self._escape_key_times) == len(ESCAPE_SEQUENCE):
                self._set_end_reason(DoorEndReason.ESCAPED)

    def _check_deadlines(self) -> float:
        """Send any due warning or end the session, and return the seconds until the next check."""
        now = self._loop.time()
        config = self._config
        time_limit = self._start_time + config.time_limit_seconds
        if call_deadline := self._caller.timer.deadline:  # a drain can shorten the call
            time_limit = min(time_limit, call_deadline.expiry_time)
        deadlines = {
            DoorEndReason.CALL_ENDED: now if self._caller.has_ended else inf,
            DoorEndReason.TIME_LIMIT: time_limit,
            DoorEndReason.IDLE_TIMEOUT: self._last_key_time + config.idle_timeout_seconds,
        }
        if self.first_output_delay_seconds is None:
            deadlines[DoorEndReason.NO_OUTPUT] = self._start_time + FIRST_OUTPUT_TIMEOUT_SECONDS
        if self._unanswered_key_count >= HANG_KEY_COUNT and not self._is_write_paused:
            deadlines[DoorEndReason.HUNG] = self._first_unanswered_key_time + HANG_TIMEOUT_SECONDS
        for end_reason, deadline in deadlines.items():
            if now >= deadline:
                self._set_end_reason(end_reason)
                return 0
        self._warn_before_deadline(
            deadlines[DoorEndReason.TIME_LIMIT],
            config.time_limit_seconds,
            "Your time here ends in {} seconds.",
        )
        self._warn_before_deadline(
            deadlines[DoorEndReason.IDLE_TIMEOUT],
            config.idle_timeout_seconds,
            "Still there? Press a key in {} seconds.",
        )
        return min(
            _POLL_INTERVAL_SECONDS,
            config.idle_timeout_seconds / 4,
            config.time_limit_seconds / 4,
            min(deadlines.values()) - now,
        )

    def _warn_before_deadline(
        self, deadline: float, limit_seconds: float, message_template: str
    ) -> None:
        remaining_seconds = deadline - self._loop.time()
        if (
            remaining_seconds <= min(WARNING_LEAD_SECONDS, limit_seconds / 2)
            and deadline not in self._warned_deadlines
        ):
            self._warned_deadlines.add(deadline)
            self.show_notice(message_template.format(max(1, round(remaining_seconds))))
