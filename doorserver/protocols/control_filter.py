"""An incremental parser that separates in-band control messages from a byte stream.

It serves RLogin's window sizes, and telnet commands on the streams where telnetlib3 is not used.
"""

import re
from collections.abc import Callable

# Takes columns and rows.
ResizeCallback = Callable[[int, int], None]


class ControlFilter:
    """Removes control messages from a stream, independent of packet boundaries.

    `pattern` matches one message. Its group `incomplete` matches the start of a message at the end
    of the data, and must be bounded in length because that is buffered. `handle_message` receives
    each complete message, and returns the bytes that replace it in the stream.
    """

    def __init__(
        self, pattern: re.Pattern[bytes], handle_message: Callable[[bytes], bytes]
    ) -> None:
        self._pattern = pattern
        self._handle_message = handle_message
        self._buffer = b""

    def feed(self, data: bytes) -> bytes:
        """Return `data` with its control messages replaced."""
        data = self._buffer + data
        self._buffer = b""
        return self._pattern.sub(self._replace_match, data)

    def _replace_match(self, match: re.Match[bytes]) -> bytes:
        if match["incomplete"]:
            self._buffer = match[0]
            return b""
        return self._handle_message(match[0])
