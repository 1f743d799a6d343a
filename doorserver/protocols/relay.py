"""The message format between a relay client and a server.

A message is a type byte, a two-byte length and a body. A server that rejects a call sends plain
text instead, which a relay of any release can display.
"""

from enum import IntEnum

# Incremented only for incompatible changes.
PROTOCOL_VERSION = 1
SOCKET_FILE_NAME = "serve.sock"

_HEADER_BYTES = 3
_MAX_BODY_BYTES = 0xFFFF


class MessageType(IntEnum):
    # From the relay
    DOOR = 1  # the hello of `door`, as JSON
    PLAY = 2  # the hello of `play`, as JSON
    KEYS = 3
    WINDOW_SIZE = 4  # columns and rows, two bytes each
    INPUT_CLOSED = 5  # no more keys will follow
    STOP = 6  # the relay received a termination signal
    # From the server. These are control characters, so plain text never starts with one.
    ACCEPTED = 0x11  # the body is the idle timeout in seconds
    SETTINGS_MISMATCH = 0x12  # the relay was given another settings file or database
    SCREEN = 0x13
    END = 0x14


_MESSAGE_TYPES = frozenset(MessageType)


def encode_message(message_type: MessageType, body: bytes = b"") -> bytes:
    """Encode `body` as one message, or as several if it exceeds `_MAX_BODY_BYTES`."""
    offsets = range(0, len(body) or 1, _MAX_BODY_BYTES)
    chunks = [body[offset : offset + _MAX_BODY_BYTES] for offset in offsets]
    return b"".join(bytes([message_type]) + len(chunk).to_bytes(2) + chunk for chunk in chunks)


class MessageDecoder:
    """An incremental message decoder, independent of packet boundaries."""

    def __init__(self) -> None:
        self.buffer = b""

    @property
    def has_invalid_data(self) -> bool:
        """Whether `buffer` starts with a byte that is not a message type."""
        return bool(self.buffer) and self.buffer[0] not in _MESSAGE_TYPES

    def feed(self, data: bytes) -> list[tuple[MessageType, bytes]]:
        """Append `data` to the buffer, and return the type and body of each complete message."""
        self.buffer += data
        messages = []
        while len(self.buffer) >= _HEADER_BYTES and not self.has_invalid_data:
            end = _HEADER_BYTES + int.from_bytes(self.buffer[1:_HEADER_BYTES])
            if len(self.buffer) < end:
                break
            messages.append((MessageType(self.buffer[0]), self.buffer[_HEADER_BYTES:end]))
            self.buffer = self.buffer[end:]
        return messages
