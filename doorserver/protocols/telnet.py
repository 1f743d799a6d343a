"""Telnet commands in a hosted door's output and in a relayed caller's input.

The telnet listener uses telnetlib3 instead. It does not suit these streams: its parser writes
replies to an asyncio transport, and importing it would slow the start of every command.
"""

import re
import struct

from doorserver.protocols.control_filter import ControlFilter, ResizeCallback
from doorserver.protocols.door_io import DoorProtocol, DoorTransport
from doorserver.protocols.drop_files.writer import DOOR_COLUMN_COUNT

# Commands (RFC 854)
IAC = b"\xff"
DONT = b"\xfe"
DO = b"\xfd"
WONT = b"\xfc"
WILL = b"\xfb"
SB = b"\xfa"
SE = b"\xf0"
# Options
BINARY = b"\x00"
ECHO = b"\x01"
SGA = b"\x03"
TTYPE = b"\x18"
NAWS = b"\x1f"
NEW_ENVIRON = b"\x27"
# Subnegotiation codes
IS = b"\x00"
SEND = b"\x01"
VAR = b"\x00"
VALUE = b"\x01"


def _compile_command_pattern(max_subnegotiation_bytes: int) -> re.Pattern[bytes]:
    """Return a `ControlFilter` pattern for one telnet command.

    An oversized or unterminated subnegotiation matches up to `max_subnegotiation_bytes`, so that
    no byte is scanned twice.
    """
    subnegotiation = rb"\xfa(?:[^\xff]|\xff\xff){0,%d}+" % max_subnegotiation_bytes
    return re.compile(
        rb"(?P<incomplete>\xff(?:%b\xff?|[\xfb-\xfe])?\Z)" % subnegotiation
        + rb"|\xff(?:%b(?:\xff\xf0)?|[\xfb-\xfe].|.)" % subnegotiation,
        re.DOTALL,
    )


_DOOR_OUTPUT_PATTERN = _compile_command_pattern(max_subnegotiation_bytes=512)
_CALLER_INPUT_PATTERN = _compile_command_pattern(max_subnegotiation_bytes=255)
_WINDOW_SIZE_PATTERN = re.compile(rb"\xff\xfa\x1f(?P<size>(?:[^\xff]|\xff\xff){4})\xff\xf0")


def create_telnet_input_filter(on_resize: ResizeCallback) -> ControlFilter:
    """Return a filter that removes commands from a caller's keys, and reports window sizes.

    It sends no replies, because the BBS has already negotiated. It also removes an escaped 0xFF,
    which is not a key in any supported charset.
    """

    def handle_command(command: bytes) -> bytes:
        if match := _WINDOW_SIZE_PATTERN.fullmatch(command):
            columns, rows = struct.unpack("!HH", match["size"].replace(IAC + IAC, IAC))
            on_resize(columns, rows)
        return b""

    return ControlFilter(_CALLER_INPUT_PATTERN, handle_command)


class TelnetFilter:
    """A `DoorProtocol` wrapper that removes telnet commands from a door's output.

    It sends no replies: a door on a socket assumes that the BBS has already negotiated.
    """

    def __init__(self, protocol: DoorProtocol) -> None:
        self._protocol = protocol
        self._control_filter = ControlFilter(_DOOR_OUTPUT_PATTERN, self._consume_command)

    def connection_made(self, transport: DoorTransport) -> None:
        self._protocol.connection_made(transport)  # keys never contain 0xFF, so none is escaped

    def data_received(self, data: bytes) -> None:
        self._protocol.data_received(self._control_filter.feed(data))

    def connection_lost(self) -> None:
        self._protocol.connection_lost()

    def _consume_command(self, command: bytes) -> bytes:
        if command == IAC + IAC:
            return IAC
        self._handle_command(verb=command[1:2], option=command[2:3], request=command[3:4])
        return b""

    def _handle_command(self, verb: bytes, option: bytes, request: bytes) -> None:
        """Ignore a command. `request` is the first payload byte of a subnegotiation."""


class TelnetClient(TelnetFilter):
    """A filter that negotiates, and reports the terminal type, window size and user name."""

    def __init__(
        self, protocol: DoorProtocol, terminal_type: bytes, row_count: int, user_name: bytes
    ) -> None:
        super().__init__(protocol)
        self._window_size = struct.pack("!HH", DOOR_COLUMN_COUNT, row_count)
        self._option_values = {TTYPE: terminal_type, NEW_ENVIRON: VAR + b"USER" + VALUE + user_name}
        self._answered_requests: set[bytes] = set()

    def connection_made(self, transport: DoorTransport) -> None:
        self._transport = transport
        self._protocol.connection_made(self)

    def write(self, data: bytes) -> None:
        is_binary = DO + BINARY in self._answered_requests
        self._transport.write(data if is_binary else data.replace(b"\r", b"\r\0"))

    def pause_reading(self) -> None:
        self._transport.pause_reading()

    def resume_reading(self) -> None:
        self._transport.resume_reading()

    def _handle_command(self, verb: bytes, option: bytes, request: bytes) -> None:
        if verb == SB and request == SEND and option in self._option_values:
            self._send_subnegotiation(option, IS + self._option_values[option])
        elif verb in (DO, WILL) and verb + option not in self._answered_requests:
            self._answered_requests.add(verb + option)
            if verb == WILL:
                reply = DO if option in (BINARY, ECHO, SGA) else DONT
            else:
                reply = WILL if option in (BINARY, SGA, NAWS, *self._option_values) else WONT
            self._transport.write(IAC + reply + option)
            if verb == DO and option == NAWS:
                self._send_subnegotiation(NAWS, self._window_size)

    def _send_subnegotiation(self, option: bytes, payload: bytes) -> None:
        self._transport.write(IAC + SB + option + payload + IAC + SE)
