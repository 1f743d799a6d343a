"""A minimal telnet client. It must use little CPU, since it shares the cores with the server."""

import asyncio
import re
import time

from benchmarks.callers.board import PASSWORD

TIMEOUT_SECONDS = 60
# Enough earlier bytes to find an expected string that is split between two packets.
_OVERLAP_BYTES = 64

_IAC = b"\xff"
_WILL = b"\xfb"
_WONT = b"\xfc"
_DO = b"\xfd"
_SUPPORTED_OPTIONS = b"\x00\x03\x18"  # BINARY, SGA and TTYPE
_OPTION_REQUEST_PATTERN = re.compile(rb"\xff([\xfb\xfd])(.)", re.DOTALL)
_TTYPE_SEND = b"\xff\xfa\x18\x01\xff\xf0"
_TTYPE_IS = b"\xff\xfa\x18\x00xterm\xff\xf0"
_CURSOR_QUERY = b"\x1b[6n"
_CURSOR_REPORT = b"\x1b[1;2R"


class TelnetClient(asyncio.Protocol):
    """A UTF-8 terminal that replies to negotiation and cursor queries, unless `is_silent`."""

    def __init__(self, is_silent):
        self.is_silent = is_silent
        self.is_closed = False
        self.on_data = None  # if set, receives all data in place of `send_and_wait`
        self._received = b""
        self._expected = b""
        self._match_future = None
        self._negotiated_options = set()

    @classmethod
    async def connect(cls, port, is_silent=False):
        loop = asyncio.get_running_loop()
        _, client = await loop.create_connection(lambda: cls(is_silent), "127.0.0.1", port)
        return client

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, exc):
        self.is_closed = True

    def data_received(self, data):
        if self.on_data:
            self.on_data(data)
            return
        if not self.is_silent:
            self._reply_to_negotiation(data)
        self._received = self._received[-_OVERLAP_BYTES:] + data
        is_waiting = self._match_future and not self._match_future.done()
        if is_waiting and self._expected in self._received:
            self._match_future.set_result(None)

    async def send_and_wait(self, keys, expected):
        """Send `keys`, wait for the bytes `expected`, and return the elapsed seconds."""
        start_time = time.perf_counter()
        if keys or expected not in self._received:
            self._received = b""
            self._expected = expected
            self._match_future = asyncio.get_running_loop().create_future()
            self.transport.write(keys)
            await asyncio.wait_for(self._match_future, TIMEOUT_SECONDS)
        return time.perf_counter() - start_time

    async def log_in(self, handle, keys, expected):
        """Log in as `handle`, send `keys` in the lobby, and wait for the bytes `expected`."""
        await self.send_and_wait(b"", b"Handle:")
        await self.send_and_wait(f"{handle}\r{PASSWORD}\r{keys}".encode(), expected)

    async def start_hand(self, handle):
        """Log in as `handle`, and deal or resume a Treasure Trove tournament hand."""
        await self.log_in(handle, "1p", b"redraw")

    def _reply_to_negotiation(self, data):
        reply = b""
        for verb, option in _OPTION_REQUEST_PATTERN.findall(data):
            if (verb, option) in self._negotiated_options:
                continue
            self._negotiated_options.add((verb, option))
            if verb == _WILL:
                reply += _IAC + _DO + option
            elif option in _SUPPORTED_OPTIONS:
                reply += _IAC + _WILL + option
            else:
                reply += _IAC + _WONT + option
        if _TTYPE_SEND in data:
            reply += _TTYPE_IS
        if _CURSOR_QUERY in data:
            reply += _CURSOR_REPORT
        self.transport.write(reply)
