"""The relay loop, which forwards keys and screens, and the local server's Unix socket."""

import json
import os
import select
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from doorserver import __version__
from doorserver.protocols.relay import (
    PROTOCOL_VERSION,
    SOCKET_FILE_NAME,
    MessageDecoder,
    MessageType,
    encode_message,
)
from doorserver.relay_client.caller_io import (
    LINGER_SECONDS,
    READ_CHUNK_BYTES,
    RESIZE_SIGNAL,
    CallerIo,
)
from doorserver.utils.errors import RequestError

# A server responds before it reads its database, so only a hung server takes this long.
RESPONSE_TIMEOUT_SECONDS = 5.0
# The pause after a final message, because a BBS clears the screen as soon as its door exits.
FINAL_MESSAGE_DISPLAY_SECONDS = 3.0
# The time allowed for the server to process pending keys after the caller's input has closed.
DRAIN_TIMEOUT_SECONDS = 30.0

SERVER_LOST_MESSAGE = (
    "The board has stopped answering. Your progress is safe, and any open game will wait."
)

# Resets colours, mouse reporting and bracketed paste, and shows the cursor on the last row.
_TERMINAL_RESET_SEQUENCE = b"\x1b[0m\x1b[?1006l\x1b[?1000l\x1b[?2004l\x1b[?25h\x1b[24;1H"
_MAX_ERROR_TEXT_BYTES = 2000
_MAX_IDLE_TIMEOUT_SECONDS = 2**32
# Larger than a TLS record, so that no decrypted data stays buffered where `select` misses it.
_SERVER_READ_BYTES = 65536
# The lowest limit on a Unix socket's path among the supported systems.
_MAX_SOCKET_PATH_BYTES = 103


class CallNotAcceptedError(RequestError):
    """The server neither accepted nor rejected the call, and the caller has seen no output."""


class RelayClient:
    """One relayed call of `door` or `play`. `hello_fields` are extra fields of `RelayHello`."""

    def __init__(self, command: str, caller_io: CallerIo, **hello_fields: object) -> None:
        self._is_door = command == "door"
        self._caller_io = caller_io
        self._hello = hello_fields | {
            "protocol": PROTOCOL_VERSION,
            "release": __version__,
            # A door's TERM describes the BBS's terminal, not the caller's.
            "terminal": os.environ.get("TERM", "") if command == "play" and os.isatty(1) else "",
            "size": caller_io.get_window_size(),
            "telnet": caller_io.is_socket,
        }
        self._decoder = MessageDecoder()
        self._pending_output = b""  # received from the server, and not yet sent to the caller
        self._has_sent_escapes = False
        self._has_ended = False
        self._is_input_closed = False

    def run(self, server_socket: socket.socket, signal_reader: socket.socket) -> None:
        """Relay until the call ends. Raise `RequestError` if the server rejects it."""
        self._server_socket = server_socket
        # A path may contain bytes that are not UTF-8, which JSON cannot represent.
        hello = json.dumps(self._hello, ensure_ascii=False).encode(errors="replace")
        self._send_message(MessageType.DOOR if self._is_door else MessageType.PLAY, hello)
        idle_timeout_seconds = self._wait_for_acceptance()
        with self._caller_io.open_socket(allow_interrupt=not self._is_door) as caller_socket:
            self._run_relay_loop(caller_socket, signal_reader, idle_timeout_seconds)
            self._raise_if_rejected()
            if not self._has_ended:
                self._show_server_lost_message(caller_socket)

    def _wait_for_acceptance(self) -> float:
        """Wait for the server's first message, and return its idle timeout in seconds."""
        while (messages := self._receive_messages()) is not None:
            if not messages:
                continue
            message_type, body = messages[0]
            if message_type is not MessageType.ACCEPTED:
                raise CallNotAcceptedError("The server has other settings or another database.")
            self._handle_messages(messages[1:])
            return _parse_idle_timeout(body)
        self._raise_if_rejected()
        raise CallNotAcceptedError("The server did not answer.")

    def _run_relay_loop(
        self,
        caller_socket: socket.socket,
        signal_reader: socket.socket,
        idle_timeout_seconds: float,
    ) -> None:
        """Forward data until the call ends or the server disconnects.

        A caller who accepts no output for `idle_timeout_seconds` counts as disconnected.
        """
        closing_timeout_seconds: float | None = None
        while self._pending_output or not self._has_ended:
            readers = [signal_reader]
            writers = []
            timeout_seconds = closing_timeout_seconds
            if self._pending_output:  # the server is not read meanwhile, for backpressure
                writers.append(caller_socket)
                timeout_seconds = timeout_seconds or idle_timeout_seconds
            else:
                readers.append(self._server_socket)
            if not self._is_input_closed:
                readers.append(caller_socket)
            readable, writable, _ = select.select(readers, writers, [], timeout_seconds)
            if not (readable or writable):
                self._has_ended = True
                return
            if writable:
                self._flush_output(caller_socket)
            if caller_socket in readable and not self._forward_input(caller_socket):
                closing_timeout_seconds = closing_timeout_seconds or DRAIN_TIMEOUT_SECONDS
            if signal_reader in readable and self._forward_signals(signal_reader):
                closing_timeout_seconds = LINGER_SECONDS
            if self._server_socket in readable:
                if (messages := self._receive_messages()) is None:
                    return
                self._handle_messages(messages)

    def _handle_messages(self, messages: list[tuple[MessageType, bytes]]) -> None:
        for message_type, body in messages:
            if message_type is MessageType.SCREEN:
                self._pending_output += body
                self._has_sent_escapes = self._has_sent_escapes or b"\x1b" in body
            elif message_type is MessageType.END:
                self._has_ended = True

    def _flush_output(self, caller_socket: socket.socket) -> None:
        try:
            sent_byte_count = caller_socket.send(self._pending_output)
            self._pending_output = self._pending_output[sent_byte_count:]
        except BlockingIOError:
            pass
        except OSError:
            self._pending_output = b""

    def _forward_input(self, caller_socket: socket.socket) -> bool:
        """Send the caller's keys to the server. Return False if the input has closed."""
        keys = b""
        with suppress(OSError):
            keys = caller_socket.recv(READ_CHUNK_BYTES)
        self._send_message(MessageType.KEYS if keys else MessageType.INPUT_CLOSED, keys)
        self._is_input_closed = not keys
        return bool(keys)

    def _forward_signals(self, signal_reader: socket.socket) -> bool:
        """Send pending signals to the server. Return True if one of them ends the call."""
        signal_numbers = signal_reader.recv(READ_CHUNK_BYTES)
        if any(number != RESIZE_SIGNAL for number in signal_numbers):
            self._send_message(MessageType.STOP)
            return True
        columns, rows = self._caller_io.get_window_size()
        self._send_message(MessageType.WINDOW_SIZE, columns.to_bytes(2) + rows.to_bytes(2))
        return False

    def _send_message(self, message_type: MessageType, body: bytes = b"") -> None:
        with suppress(OSError):  # data that the server sent before closing must still be read
            self._server_socket.sendall(encode_message(message_type, body))

    def _receive_messages(self) -> list[tuple[MessageType, bytes]] | None:
        """Read once from the server. Return the complete messages, or None at end of stream."""
        if self._decoder.has_invalid_data and len(self._decoder.buffer) > _MAX_ERROR_TEXT_BYTES:
            return None
        try:
            data = self._server_socket.recv(_SERVER_READ_BYTES)
        except OSError:
            return None
        return self._decoder.feed(data) if data else None

    def _raise_if_rejected(self) -> None:
        """Raise `RequestError` with any plain text that the server sent instead of a message."""
        if self._decoder.has_invalid_data:
            words = self._decoder.buffer[:_MAX_ERROR_TEXT_BYTES].decode(errors="replace").split()
            raise RequestError("".join(filter(str.isprintable, " ".join(words))))

    def _show_server_lost_message(self, caller_socket: socket.socket) -> None:
        reset_sequence = _TERMINAL_RESET_SEQUENCE if self._has_sent_escapes else b""
        text = SERVER_LOST_MESSAGE.replace(". ", ".\r\n").encode()
        with suppress(OSError):
            caller_socket.send(reset_sequence + b"\r\n" + text + b"\r\n")
        if self._is_door:
            select.select([caller_socket], [], [], FINAL_MESSAGE_DISPLAY_SECONDS)


def show_rejection(caller_io: CallerIo, message: str) -> None:
    """Write `message` to stderr and to a door's caller, and pause so the caller can read it."""
    print(message, file=sys.stderr, flush=True)
    if caller_io.socket or caller_io.is_terminal:
        with caller_io.open_socket(allow_interrupt=False) as caller_socket:
            if caller_io.socket:
                caller_socket.send(message.encode("ascii", "replace") + b"\r\n")
            select.select([caller_socket], [], [], FINAL_MESSAGE_DISPLAY_SECONDS)


@contextmanager
def resolve_socket_address(data_dir: str, file_name: str = SOCKET_FILE_NAME) -> Iterator[str]:
    """Yield the address of the socket `file_name` in `data_dir`.

    On Linux, a path that is too long is shortened through a descriptor for the directory.
    """
    path = os.path.join(data_dir, file_name)
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH_BYTES or not os.path.isdir("/proc/self/fd"):
        yield path
        return
    directory_fd = os.open(data_dir, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{directory_fd}/{file_name}"
    finally:
        os.close(directory_fd)


def has_server_socket(data_dir: str, file_name: str = SOCKET_FILE_NAME) -> bool:
    return hasattr(socket, "AF_UNIX") and os.path.exists(os.path.join(data_dir, file_name))


@contextmanager
def connect_to_local_server(
    data_dir: str, file_name: str = SOCKET_FILE_NAME
) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as server_socket:
        server_socket.settimeout(RESPONSE_TIMEOUT_SECONDS)
        with resolve_socket_address(data_dir, file_name) as address:
            server_socket.connect(address)
        yield server_socket


def _parse_idle_timeout(body: bytes) -> float:
    with suppress(ValueError):
        timeout_seconds = float(body)
        if 0 < timeout_seconds < _MAX_IDLE_TIMEOUT_SECONDS:
            return timeout_seconds
    raise CallNotAcceptedError(f"The server sent an invalid idle timeout: {body[:32]!r}.")
