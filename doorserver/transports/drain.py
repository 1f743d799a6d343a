"""Draining a server: warning its callers, and waiting for their calls to end before it stops."""

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from math import inf

from doorserver.connection import Caller
from doorserver.protocols.drain import STOPPED_LINE, get_drain_socket_name
from doorserver.settings import Settings
from doorserver.terminal.text import format_count
from doorserver.transports.unix_listener import listen_on_unix_socket
from doorserver.utils.logs import log_event

_POLL_INTERVAL_SECONDS = 0.25
# From this duration, a warning gives the time in minutes.
_MIN_SECONDS_AS_MINUTES = 120

log = logging.getLogger(__name__)


class Drain:
    """The drain of the server that has `callers`. Those who outlast it get `disconnect_message`."""

    def __init__(self, callers: Collection[Caller], disconnect_message: str) -> None:
        self._callers = callers
        self._disconnect_message = disconnect_message
        self._deadline = inf  # monotonic
        self._started_event = asyncio.Event()
        self._warned_callers: set[Caller] = set()
        self._writers: list[asyncio.StreamWriter] = []  # to the `drain` commands that are waiting

    @property
    def is_active(self) -> bool:
        return self._started_event.is_set()

    async def handle_request(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Start the drain that a `drain` command requests, and report its progress to `writer`."""
        try:
            timeout_seconds = int(await reader.readline())
        except (ValueError, OSError):
            writer.close()
            return
        self.start_drain(timeout_seconds)
        self._writers.append(writer)
        writer.write(b"%d\n" % len(self._callers))

    def start_drain(self, timeout_seconds: float) -> None:
        """Give the open calls `timeout_seconds` to end. A further request can only shorten that."""
        deadline = time.monotonic() + timeout_seconds
        if deadline < self._deadline:
            self._deadline = deadline
            self._warned_callers.clear()
            log_event(log, "drain", calls=len(self._callers), seconds=round(timeout_seconds))
        self._started_event.set()

    async def wait_until_drained(self) -> None:
        """Return once a drain has started, and either every call has ended or it has timed out."""
        await self._started_event.wait()
        while self._callers and (remaining_seconds := self._deadline - time.monotonic()) > 0:
            call_count = len(self._callers)
            for caller in self._callers:
                self._limit_call(caller, remaining_seconds)
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            if len(self._callers) != call_count:
                self._send_progress(b"%d\n" % len(self._callers))

    def report_server_stopped(self) -> None:
        self._send_progress(STOPPED_LINE)
        for writer in self._writers:
            writer.close()

    def _limit_call(self, caller: Caller, remaining_seconds: float) -> None:
        """Warn a logged-in `caller` once, and end the call within `remaining_seconds`.

        The deadline also gives a last warning, and the time left in a hosted door's drop file.
        """
        if not caller.handle or caller in self._warned_callers:
            return
        self._warned_callers.add(caller)
        if caller.remaining_seconds is None or caller.remaining_seconds > remaining_seconds:
            caller.show_urgent_notice(
                f"This server stops in {_format_seconds(remaining_seconds)}."
                " Please call again to continue."
            )
            caller.set_deadline(remaining_seconds, self._disconnect_message)

    def _send_progress(self, line: bytes) -> None:
        for writer in self._writers:
            if not writer.is_closing():
                writer.write(line)


def listen_for_drain_requests(
    drain: Drain, settings: Settings
) -> AbstractAsyncContextManager[None]:
    return listen_on_unix_socket(
        settings.data_dir / get_drain_socket_name(settings.file),
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), drain.handle_request),
        "`drain` will not work",
    )


def _format_seconds(seconds: float) -> str:
    if seconds < _MIN_SECONDS_AS_MINUTES:
        return format_count(max(1, round(seconds)), "second")
    return format_count(round(seconds / 60), "minute")
