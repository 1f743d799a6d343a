"""Detection of a caller who has disconnected from a BBS that keeps its own connection open."""

import asyncio
import re
from collections.abc import Callable

from doorserver.connection import Caller
from doorserver.terminal.ansi_tokenizer import ends_with_incomplete_csi
from doorserver.terminal.charsets import Charset

# The ANSI device status report. A terminal replies automatically and displays nothing.
STATUS_REQUEST = b"\x1b[5n"
STATUS_RESPONSE = b"\x1b[0n"

KEEPALIVE_TIMEOUT_MESSAGE = (
    "Your terminal has stopped answering, so this call is over. Any open game will wait."
)

_CHECKS_PER_TIMEOUT = 6
# Enough recent output to detect an incomplete escape sequence.
_OUTPUT_TAIL_BYTES = 32
_INCOMPLETE_UTF8_PATTERN = re.compile(rb"([\xc2-\xf4]|[\xe0-\xf4].|[\xf0-\xf4]..)\Z")


class KeepaliveMonitor:
    """Ends a call whose terminal has answered a probe, then sends nothing for `timeout_seconds`.

    All of the call's input and output passes through it. Only the idle timeout applies to a
    terminal that never answers. A terminal that gets no escape sequences is never probed.
    """

    def __init__(
        self, caller: Caller, send_bytes: Callable[[bytes], None], timeout_seconds: float
    ) -> None:
        self._caller = caller
        self._send_bytes = send_bytes
        self._interval_seconds = timeout_seconds / _CHECKS_PER_TIMEOUT
        self._pending_probe_count = 0
        self._silent_check_count = 0
        self._has_probed = False
        self._output_tail = b""
        self._timer: asyncio.TimerHandle | None = None

    def send(self, data: bytes) -> None:
        self._send_bytes(data)
        self._output_tail = (self._output_tail + data[-_OUTPUT_TAIL_BYTES:])[-_OUTPUT_TAIL_BYTES:]
        if not self._has_probed and self._caller.handle and b"\x1b[" in data:
            self._send_probe()

    def filter_input(self, data: bytes) -> bytes:
        """Return `data` without probe responses, so that they do not reset the idle timeout."""
        self._silent_check_count = 0
        response_count = min(self._pending_probe_count, data.count(STATUS_RESPONSE))
        self._pending_probe_count -= response_count
        if response_count and self._timer is None:
            self._schedule_check()
        return data.replace(STATUS_RESPONSE, b"", response_count)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _can_probe(self) -> bool:
        """Return False if a probe would split an escape sequence or a UTF-8 character."""
        if ends_with_incomplete_csi(self._output_tail):
            return False
        is_utf8 = self._caller.display.charset is Charset.UTF8
        return not (is_utf8 and _INCOMPLETE_UTF8_PATTERN.search(self._output_tail))

    def _send_probe(self) -> None:
        if self._can_probe() and not self._caller.has_ended:
            self._has_probed = True
            self._pending_probe_count += 1
            self._send_bytes(STATUS_REQUEST)

    def _schedule_check(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(
            self._interval_seconds, self._check_liveness
        )

    def _check_liveness(self) -> None:
        if self._can_probe():  # silence does not count while no probe can be sent
            self._silent_check_count += 1
        if self._silent_check_count > _CHECKS_PER_TIMEOUT:
            self._caller.end_call(KEEPALIVE_TIMEOUT_MESSAGE)
            self._caller.handle_disconnect()
            return
        if self._silent_check_count > 1:
            self._send_probe()
        self._schedule_check()
