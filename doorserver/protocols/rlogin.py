"""Parsers for the RLogin handshake and window size messages (RFC 1282)."""

import re
import struct
from dataclasses import dataclass, field

from doorserver.protocols.control_filter import ControlFilter, ResizeCallback
from doorserver.terminal.charsets import decode_dos_text, sanitize_terminal_type
from doorserver.utils.errors import RequestError

# Enough for the longest password in UTF-8, plus a name and a terminal type.
MAX_GREETING_BYTES = 1024

INVALID_HANDSHAKE_MESSAGE = "This port speaks RLogin, and that was not an RLogin handshake."
HANDSHAKE_TOO_LONG_MESSAGE = "That RLogin handshake is too long."

_FIELD_COUNT = 3
# A stray 0xFF matches too, and is removed, because it is not a key in any supported charset.
_WINDOW_SIZE_PATTERN = re.compile(
    rb"(?P<incomplete>\xff(?:\xff(?:s(?:s.{0,7})?)?)?\Z)|\xff\xffss.{8}|\xff", re.DOTALL
)
# The marker, rows, columns, and the unused size in pixels.
_WINDOW_SIZE_STRUCT = struct.Struct("!4xHH4x")


@dataclass(frozen=True)
class RloginGreeting:
    # Either of these two fields may contain a secret.
    first_field: str = field(repr=False)
    second_field: str = field(repr=False)
    terminal: str  # without the speed suffix


def parse_greeting(data: bytes) -> tuple[RloginGreeting, bytes] | None:
    """Return the greeting and the bytes that follow it, or None if `data` is incomplete.

    Raise `RequestError` if it is not RLogin or exceeds `MAX_GREETING_BYTES`.
    """
    if data[:1] not in (b"", b"\0"):
        raise RequestError(INVALID_HANDSHAKE_MESSAGE)
    *fields, remainder = data[1:].split(b"\0", _FIELD_COUNT)
    is_complete = len(fields) == _FIELD_COUNT
    min_length = len(data) - len(remainder) if is_complete else len(data) + 1
    if min_length > MAX_GREETING_BYTES:
        raise RequestError(HANDSHAKE_TOO_LONG_MESSAGE)
    if not is_complete:
        return None
    first_field, second_field, terminal_field = fields
    terminal = sanitize_terminal_type(terminal_field.partition(b"/")[0].decode("latin-1"))
    greeting = RloginGreeting(decode_dos_text(first_field), decode_dos_text(second_field), terminal)
    return greeting, remainder


def create_rlogin_input_filter(on_resize: ResizeCallback) -> ControlFilter:
    """Return a filter that removes window size messages from a caller's keys, and reports them."""

    def handle_message(message: bytes) -> bytes:
        if len(message) == _WINDOW_SIZE_STRUCT.size:
            rows, columns = _WINDOW_SIZE_STRUCT.unpack(message)
            on_resize(columns, rows)
        return b""

    return ControlFilter(_WINDOW_SIZE_PATTERN, handle_message)
