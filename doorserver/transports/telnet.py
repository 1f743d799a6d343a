"""The telnet listener, built on the public interface of telnetlib3's `TelnetWriter`.

telnetlib3's server, reader and shell are not used. Its defaults would accept compression and
buffer input without limit, so `_Negotiator` overrides option handling.
"""

import asyncio
import struct
from collections import deque
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from telnetlib3.stream_writer import TelnetWriter
from telnetlib3.telopt import BINARY, DO, DONT, EC, ECHO, IAC, IS, NAWS, SB, SGA, TTYPE, WILL, WONT

from doorserver.connection import Caller
from doorserver.services.handshake import HandshakeResult
from doorserver.terminal.charsets import sanitize_terminal_type
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.transports.stream_protocol import StreamCallProtocol
from doorserver.transports.tcp_listener import accept_connections

# How long to wait for a client to report its terminal type.
NEGOTIATION_TIMEOUT_SECONDS = 0.4
# A terminal type has at most 40 characters, and a window size has four bytes.
MAX_SUBNEGOTIATION_BYTES = 64
# The input quota charged for a command, which costs about this many times the CPU of a key.
COMMAND_COST_BYTES = 32

_LOCAL_OPTIONS = (ECHO, SGA, BINARY)
_REMOTE_OPTIONS = (SGA, BINARY, TTYPE, NAWS)
_WINDOW_SIZE_STRUCT = struct.Struct("!HH")


def run_listener(connection_manager: ConnectionManager) -> AbstractAsyncContextManager[int]:
    """Return a context manager that accepts telnet calls and yields the port."""
    return accept_connections(
        connection_manager, "telnet", lambda: TelnetProtocol(connection_manager)
    )


class TelnetProtocol(StreamCallProtocol):
    """One telnet call."""

    def __init__(
        self,
        connection_manager: ConnectionManager,
        transport_name: str = "telnet",
        *,
        is_encrypted: bool = False,
    ) -> None:
        super().__init__(connection_manager, transport_name)
        self._is_encrypted = is_encrypted

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if self.caller:
            self._negotiator = _Negotiator(self._sink.transport, self.caller)
            self._negotiator.request_options()

    async def perform_handshake(self, caller: Caller) -> HandshakeResult:
        await caller.wait_until(
            lambda: self._negotiator.is_terminal_type_resolved, NEGOTIATION_TIMEOUT_SECONDS
        )
        return HandshakeResult(is_encrypted=self._is_encrypted)

    def data_received(self, data: bytes) -> None:
        caller = self.caller
        cost_bytes = len(data) + COMMAND_COST_BYTES * data.count(IAC)
        if caller is None or not caller.consume_input_quota(cost_bytes):
            return
        negotiator = self._negotiator
        if IAC not in data and not negotiator.is_oob:
            caller.feed(data, is_quota_consumed=True)
            return
        was_resolved = negotiator.is_terminal_type_resolved
        if keys := negotiator.extract_keys(data):
            caller.feed(keys, is_quota_consumed=True)
        if negotiator.is_terminal_type_resolved != was_resolved:
            caller.wake_reader()
        self._sink.enforce_backlog_limit()  # the negotiator writes directly to the transport

    def send(self, data: bytes) -> None:
        self._sink.send(data.replace(IAC, IAC + IAC))


class _Negotiator(TelnetWriter):
    """Accepts five options, refuses the rest, and reads the terminal type and window size."""

    slc_simulated = False

    def __init__(self, transport: asyncio.Transport, caller: Caller) -> None:
        super().__init__(transport, protocol=None, server=True)
        self.slctab = {}  # used only in line mode
        # True once the client has reported its terminal type or refused to.
        self.is_terminal_type_resolved = False
        self._caller = caller
        self._is_server_echo_enabled = True
        self._keys = bytearray()
        self._subnegotiation_byte_count = 0
        caller.keyboard.has_local_echo = True  # until the client accepts server echo
        # PuTTY can be configured to send Backspace as Erase Character.
        self.set_iac_callback(EC, lambda _command: self._keys.extend(b"\b"))

    def _ignore_callback(self, *args: Any, **kwargs: Any) -> None:
        """Skip the registration of a callback for line mode or for an unused option.

        The base constructor registers dozens, which take about half of a connection's memory.
        """

    set_slc_callback: Callable[..., None] = _ignore_callback
    set_ext_callback: Callable[..., None] = _ignore_callback
    set_ext_send_callback: Callable[..., None] = _ignore_callback
    set_ext_offer_callback: Callable[..., None] = _ignore_callback

    def request_options(self) -> None:
        for option in _LOCAL_OPTIONS:
            self.iac(WILL, option)
        for option in _REMOTE_OPTIONS:
            self.iac(DO, option)

    def extract_keys(self, data: bytes) -> bytes:
        """Process the telnet commands in `data`, and return the remaining bytes.

        They are returned in one piece, so that a line sent in one packet is recognized as such.
        """
        index = 0
        while index < len(data):
            byte = data[index : index + 1]
            if byte == IAC or self.is_oob:
                if not self._skip_excess_payload(byte) and self.feed_byte(byte):
                    self._keys += byte
                index += 1
            else:
                iac_index = data.find(IAC, index)
                end = len(data) if iac_index < 0 else iac_index
                self._keys += data[index:end]
                index = end
        keys = bytes(self._keys)
        self._keys.clear()
        return keys

    def _skip_excess_payload(self, byte: bytes) -> bool:
        """Count subnegotiation payload, and return True if `byte` must not reach `feed_byte`.

        One byte over `MAX_SUBNEGOTIATION_BYTES` is let through, so that `handle_subnegotiation`
        can recognize an oversized payload and ignore it.
        """
        is_iac = byte == IAC
        # Payload is either an ordinary byte with no IAC before it, or the second of IAC IAC.
        is_payload = self.cmd_received == SB and is_iac == self.iac_received
        if not is_payload:
            if not is_iac:
                self._subnegotiation_byte_count = 0
            return False
        self._subnegotiation_byte_count += 1
        if self._subnegotiation_byte_count <= MAX_SUBNEGOTIATION_BYTES + 1:
            return False
        self.iac_received = False
        return True

    def handle_do(self, opt: bytes) -> bool:
        if opt == ECHO and self._caller.is_mud_client:
            # This is a reply to `_set_server_echo`, possibly to an earlier call.
            return self._is_server_echo_enabled
        if opt not in _LOCAL_OPTIONS:
            self.iac(WONT, opt)
        elif not self.local_option.enabled(opt):
            self.iac(WILL, opt)
        if opt == ECHO:
            self._caller.keyboard.has_local_echo = False
        return opt in _LOCAL_OPTIONS

    def handle_will(self, opt: bytes) -> None:
        if opt not in _REMOTE_OPTIONS:
            self.iac(DONT, opt)
        elif not self.remote_option.enabled(opt):
            self.iac(DO, opt)
            self.remote_option[opt] = True
            if opt == TTYPE:
                self.request_ttype()

    def handle_dont(self, opt: bytes) -> None:
        if opt == ECHO:
            self._caller.keyboard.has_local_echo = True
        if self.local_option.enabled(opt) and not (opt == ECHO and self._caller.is_mud_client):
            self.iac(WONT, opt)

    def handle_wont(self, opt: bytes) -> None:
        if self.remote_option.enabled(opt):
            self.iac(DONT, opt)
        self.remote_option[opt] = False
        if opt == TTYPE:
            self._set_terminal_type("")

    def handle_subnegotiation(self, buf: deque[bytes]) -> None:
        data = b"".join(buf)
        if data.startswith(TTYPE + IS) and len(data) <= MAX_SUBNEGOTIATION_BYTES:
            terminal_type = data.removeprefix(TTYPE + IS).decode("latin-1")
            self._set_terminal_type(sanitize_terminal_type(terminal_type))
        elif data.startswith(NAWS) and len(data) == len(NAWS) + _WINDOW_SIZE_STRUCT.size:
            columns, rows = _WINDOW_SIZE_STRUCT.unpack(data.removeprefix(NAWS))
            self._caller.resize_window(columns, rows)

    def _set_terminal_type(self, terminal_type: str) -> None:
        """Record the first terminal type reported.

        On a slow connection it arrives after `NEGOTIATION_TIMEOUT_SECONDS`, but still in time for
        charset selection.
        """
        if self.is_terminal_type_resolved:
            return
        self.is_terminal_type_resolved = True
        self._caller.terminal_type = terminal_type
        if self._caller.is_mud_client:
            self._set_server_echo(False)
            self._caller.keyboard.has_local_echo = True
            self._caller.keyboard.set_input_hidden = self._set_server_echo

    def _set_server_echo(self, enabled: bool) -> None:
        """Toggle server echo. A MUD client hides input while it is on, which suits passwords."""
        if enabled != self._is_server_echo_enabled:
            self._is_server_echo_enabled = enabled
            self.send_iac(IAC + (WILL if enabled else WONT) + ECHO)
