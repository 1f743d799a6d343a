"""A door transport on a file descriptor, and a protocol that records a door's output."""

import asyncio
import os

from doorserver.protocols.door_io import DoorProtocol, DoorTransport

# Small enough that one read does not delay other callers, and far below a caller's output backlog
# limit.
READ_CHUNK_BYTES = 4096
# The input buffered for a door that has stopped reading. Any excess is dropped.
MAX_WRITE_BUFFER_BYTES = 64 * 1024


class FileDescriptorTransport:
    """A `DoorTransport` that owns a pty or socket descriptor.

    asyncio's transports discard unread output when a write fails, which happens when a slow
    caller sends a key to a door that has just exited.
    """

    def __init__(self, fd: int, protocol: DoorProtocol) -> None:
        self._fd = fd
        self._protocol = protocol
        self._loop = asyncio.get_running_loop()
        self._write_buffer = b""
        self._is_open = True
        os.set_blocking(fd, False)
        self.resume_reading()
        protocol.connection_made(self)

    def write(self, data: bytes) -> None:
        if self._write_buffer:
            self._write_buffer = (self._write_buffer + data)[:MAX_WRITE_BUFFER_BYTES]
        elif self._is_open:
            self._write_buffer = self._write_nonblocking(data)
            if self._write_buffer:
                self._loop.add_writer(self._fd, self._on_writable)

    def pause_reading(self) -> None:
        if self._is_open:
            self._loop.remove_reader(self._fd)

    def resume_reading(self) -> None:
        if self._is_open:
            self._loop.add_reader(self._fd, self._on_readable)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._loop.remove_reader(self._fd)
            self._loop.remove_writer(self._fd)
            os.close(self._fd)

    def _on_readable(self) -> None:
        try:
            data = os.read(self._fd, READ_CHUNK_BYTES)
        except BlockingIOError:
            return
        except OSError:  # a pty raises EIO when the other end has closed
            data = b""
        if data:
            self._protocol.data_received(data)
        else:
            self.close()
            self._protocol.connection_lost()

    def _on_writable(self) -> None:
        self._write_buffer = self._write_nonblocking(self._write_buffer)
        if not self._write_buffer:
            self._loop.remove_writer(self._fd)

    def _write_nonblocking(self, data: bytes) -> bytes:
        """Write as much of `data` as possible, and return the remainder to retry."""
        try:
            return data[os.write(self._fd, data) :]
        except BlockingIOError:
            return data
        except OSError:
            return b""


class OutputRecorder:
    """A `DoorProtocol` that stores the last `READ_CHUNK_BYTES` of output in `data`."""

    def __init__(self) -> None:
        self.data = b""
        self.disconnected_event = asyncio.Event()

    def connection_made(self, transport: DoorTransport) -> None:
        pass

    def data_received(self, data: bytes) -> None:
        self.data = (self.data + data)[-READ_CHUNK_BYTES:]

    def connection_lost(self) -> None:
        self.disconnected_event.set()
