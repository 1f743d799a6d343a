"""A terminal client that decodes a real connection with pyte."""

import asyncio
import os
import re

from doorserver.terminal.charsets import Charset
from tests.support.screen_emulator import ScreenEmulator

# Telnet commands
IAC = 255
DONT = 254
DO = 253
WONT = 252
WILL = 251
SB = 250
SE = 240
# Telnet options
BINARY = 0
ECHO = 1
SGA = 3
TTYPE = 24
NAWS = 31

RECOVERY_CODE = "7K3M-0Q1X-WD9F-T4HB-Z6NC"
PASSWORD = "correct horse"
# Only a failing test waits this long.
TIMEOUT_SECONDS = 30

_TELNET_COMMAND_PATTERN = re.compile(
    rb"\xff(?:\xfa.*?\xff\xf0|[\xfb-\xfe].|[^\xfa-\xfe])", re.DOTALL
)


class TerminalClient:
    """A client that reads continuously. If `telnet` is false, the stream is raw bytes."""

    def __init__(self, reader, writer, terminal_type="xterm", charset=Charset.UTF8, telnet=True):
        self.reader = reader
        self.writer = writer
        self.terminal_type = terminal_type
        self.is_telnet = telnet
        self.screen = ScreenEmulator(charset)
        self.screen.pyte.write_process_input = lambda reply: self.send(reply.encode())
        self.received = bytearray()  # excludes telnet commands
        self.telnet_commands = []
        self.is_closed = False
        self._partial_command = b""
        self._updated_event = asyncio.Event()
        self._reader_task = asyncio.create_task(self._run_read_loop())

    @classmethod
    async def connect(cls, port, source="127.0.0.1", **options):
        """Connect to `port` from `source`, which may be any loopback address."""
        streams = await asyncio.open_connection("127.0.0.1", port, local_addr=(source, 0))
        return cls(*streams, **options)

    @classmethod
    async def from_pty(cls, master_fd, **options):
        """Return a terminal on the pty `master_fd`. Closing the terminal closes the descriptor."""
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader()
        read_transport, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(os.dup(master_fd), "rb", 0)
        )
        writer, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(master_fd, "wb", 0))
        terminal = cls(reader, writer, telnet=False, **options)
        terminal._reader_task.add_done_callback(lambda _: read_transport.close())
        return terminal

    @property
    def text(self):
        return self.screen.text

    def send(self, data):
        if not self.writer.is_closing():
            self.writer.write(data)

    def type_keys(self, keys):
        self.send(keys.encode("utf-8" if self.screen.charset is Charset.UTF8 else "cp437"))

    def click_cell(self, x, y):
        self.type_keys(f"\x1b[<0;{x + 1};{y + 1}M\x1b[<0;{x + 1};{y + 1}m")

    def click_text(self, text):
        y, line = next((y, line) for y, line in enumerate(self.screen.lines) if text in line)
        self.click_cell(line.index(text), y)

    async def wait_until(self, condition, description="the condition"):
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                while not condition():
                    if self.is_closed:
                        raise TimeoutError
                    self._updated_event.clear()
                    await self._updated_event.wait()
        except TimeoutError:
            reason = (
                "Connection closed" if self.is_closed else f"Timed out after {TIMEOUT_SECONDS} s"
            )
            raise AssertionError(
                f"{reason} while waiting for {description}:\n{self.text}"
            ) from None

    async def expect_text(self, *texts):
        """Wait until all of `texts` are on the screen, and return the screen's text."""

        def are_texts_visible():
            screen = self.text
            return all(text in screen for text in texts)

        await self.wait_until(are_texts_visible, repr(texts))
        return self.text

    async def type_and_expect(self, keys, *texts):
        self.type_keys(keys)
        return await self.expect_text(*texts)

    async def expect_disconnect(self):
        await self.wait_until(lambda: self.is_closed, "a disconnect")
        return self.text

    async def log_in(self, handle, password=PASSWORD):
        await self.expect_text("Handle:")
        await self.type_and_expect(f"{handle}\r{password}\r", "LOBBY", "goodbye")
        return self

    async def start_trove_hand(self):
        """Deal or resume a Treasure Trove hand from the lobby, and wait until it accepts moves."""
        await self.type_and_expect("1p", "Hand 1 of", "quit")
        return self

    async def close(self):
        self.writer.close()
        self._reader_task.cancel()
        await asyncio.wait([self._reader_task])
        if not self._reader_task.cancelled():
            self._reader_task.result()  # re-raise a read error, such as a decoding failure

    async def _run_read_loop(self):
        try:
            while data := await self.reader.read(65536):
                data = self._strip_telnet_commands(data) if self.is_telnet else data
                self.received += data
                self.screen.feed(data)
                self._updated_event.set()
        except OSError:
            pass
        finally:
            self.is_closed = True
            self._updated_event.set()

    def _strip_telnet_commands(self, chunk):
        data = self._partial_command + chunk
        payload = b""
        while (index := data.find(IAC)) >= 0:
            payload += data[:index]
            data = data[index:]
            command = _TELNET_COMMAND_PATTERN.match(data)
            if not command:
                self._partial_command = data
                return payload
            payload += self._handle_telnet_command(command[0])
            data = data[command.end() :]
        self._partial_command = b""
        return payload + data

    def _handle_telnet_command(self, command):
        verb = command[1]
        option = command[2] if len(command) > 2 else None
        if verb == IAC:
            return b"\xff"
        is_first_request = command not in self.telnet_commands
        self.telnet_commands.append(command)
        if verb == SB and option == TTYPE:
            self.send(bytes([IAC, SB, TTYPE, 0, *self.terminal_type.encode(), IAC, SE]))
        elif verb == DO and is_first_request:
            self.send(bytes([IAC, WILL if option in (BINARY, SGA, TTYPE) else WONT, option]))
        elif verb == WILL and is_first_request:
            self.send(bytes([IAC, DO, option]))
        return b""
