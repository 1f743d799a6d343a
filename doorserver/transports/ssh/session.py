"""The terminal session of an SSH connection, which may have only one."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import asyncssh

from doorserver.connection import Caller
from doorserver.terminal.charsets import sanitize_terminal_type
from doorserver.transports.stream_protocol import WRITE_HIGH_WATER_BYTES

_TERMINAL_ONLY_MESSAGE = "This board offers a terminal only: no commands and no file transfer."


class TerminalSession(asyncssh.SSHServerSession[bytes]):
    def __init__(self, caller: Caller, on_flow_change: Callable[[], None]) -> None:
        self._caller = caller
        self._on_flow_change = on_flow_change
        self._channel: asyncssh.SSHServerChannel[bytes] | None = None
        self.is_started = False
        self.is_write_paused = False  # the client's window is full

    @property
    def unsent_byte_count(self) -> int:
        return self._channel.get_write_buffer_size() if self._channel else 0

    def send(self, data: bytes) -> None:
        if self._channel:
            with suppress(BrokenPipeError):
                self._channel.write(data)

    def send_exit_status(self) -> None:
        if self._channel:
            self._channel.exit(0)

    def clear_environment(self) -> None:
        """Discard the client's environment variables, which asyncssh stores without limit.

        asyncssh has no hook to refuse them, and its public view of them is read-only.
        """
        if self._channel:
            self._channel._env.clear()

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._channel = chan
        chan.set_write_buffer_limits(WRITE_HIGH_WATER_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        self._channel = None
        self._caller.handle_disconnect()

    def pty_requested(
        self, term_type: str, term_size: tuple[int, int, int, int], term_modes: Mapping[int, int]
    ) -> bool:
        self._caller.terminal_type = sanitize_terminal_type(term_type)
        columns, rows, _, _ = term_size
        self._caller.resize_window(columns, rows)
        return True

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        self._caller.resize_window(width, height)

    def shell_requested(self) -> bool:
        """Accept the request. The session runs the board's screens, not a system shell."""
        return True

    def exec_requested(self, command: str) -> bool:
        self._caller.end_call(_TERMINAL_ONLY_MESSAGE)
        return False

    def subsystem_requested(self, subsystem: str) -> bool:
        self._caller.end_call(_TERMINAL_ONLY_MESSAGE)
        return False

    def session_started(self) -> None:
        self.is_started = True
        self._caller.wake_reader()

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._caller.feed(data)

    def eof_received(self) -> bool:
        """Stay open for writing, so that piped input gets its output."""
        self._caller.handle_disconnect()
        return True

    def pause_writing(self) -> None:
        self.is_write_paused = True
        self._on_flow_change()

    def resume_writing(self) -> None:
        self.is_write_paused = False
        self._on_flow_change()
