"""The base protocol and the output sink for calls on a byte stream."""

import asyncio
from typing import cast

from doorserver.accounts.addresses import parse_address
from doorserver.connection import Caller
from doorserver.services.handshake import HandshakeResult
from doorserver.settings import Limits
from doorserver.transports.connection_manager import ConnectionManager

# The time allowed for flushing the last screen before the socket is aborted.
LINGER_SECONDS = 2.0
# While more than this is unsent, frames are skipped.
WRITE_HIGH_WATER_BYTES = 8192


class SocketSink:
    """A `ByteSink` on an asyncio transport, with a bounded write buffer and close time."""

    __slots__ = ("_linger_timer", "_max_backlog_bytes", "transport")

    def __init__(self, transport: asyncio.Transport, limits: Limits) -> None:
        self.transport = transport
        self._max_backlog_bytes = limits.output_backlog_bytes
        self._linger_timer: asyncio.TimerHandle | None = None
        transport.set_write_buffer_limits(WRITE_HIGH_WATER_BYTES)

    def send(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)
            self.enforce_backlog_limit()

    def enforce_backlog_limit(self) -> None:
        if self.transport.get_write_buffer_size() > self._max_backlog_bytes:
            self.transport.abort()

    def close(self) -> None:
        if not self.transport.is_closing():
            self.transport.close()
        if self._linger_timer is None and self._is_close_pending():
            self._linger_timer = asyncio.get_running_loop().call_later(
                LINGER_SECONDS, self._abort_if_pending
            )

    def _is_close_pending(self) -> bool:
        """Return whether closing depends on the peer, to read data or to finish TLS shutdown."""
        transport = self.transport
        return bool(transport.get_write_buffer_size() or transport.get_extra_info("sslcontext"))

    def _abort_if_pending(self) -> None:
        # asyncio cannot abort a transport that has already drained and closed.
        if self._is_close_pending():
            self.transport.abort()


class StreamCallProtocol(asyncio.Protocol):
    """One call on a byte stream. It requests admission, and is the `Caller`'s `ByteSink`."""

    def __init__(self, connection_manager: ConnectionManager, transport_name: str) -> None:
        self._connection_manager = connection_manager
        self._transport_name = transport_name
        self.caller: Caller | None = None  # None if rejected, and after the connection is lost

    async def perform_handshake(self, caller: Caller) -> HandshakeResult:
        raise NotImplementedError

    def get_caller_address(self, transport: asyncio.BaseTransport) -> str | None:
        return get_peer_address(transport)

    def is_shared_address(self, address: str) -> bool:
        """Return whether `address` belongs to a board, and so may carry many callers."""
        return False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._sink = SocketSink(cast(asyncio.Transport, transport), self._connection_manager.limits)
        if (address := self.get_caller_address(transport)) is None:
            self._sink.transport.abort()
            return
        self.caller = self._connection_manager.admit_call(
            self,
            self._transport_name,
            address,
            self.perform_handshake,
            is_shared_address=self.is_shared_address(address),
        )

    def eof_received(self) -> bool:
        """Stay open for writing, so that piped input gets its output. TLS has no half-close."""
        if self.caller:
            self.caller.handle_disconnect()
        return self.caller is not None and not self._sink.transport.get_extra_info("sslcontext")

    def connection_lost(self, exc: Exception | None) -> None:
        if self.caller:
            self.caller.handle_disconnect()
        self.caller = None

    def pause_writing(self) -> None:
        if self.caller:
            self.caller.set_write_paused(True)

    def resume_writing(self) -> None:
        if self.caller:
            self.caller.set_write_paused(False)

    def send(self, data: bytes) -> None:
        self._sink.send(data)

    def close(self) -> None:
        self._sink.close()


def get_peer_address(transport: asyncio.BaseTransport) -> str | None:
    """Return the peer's normalized IP address, or None if it has already disconnected."""
    peer_name = transport.get_extra_info("peername")
    return str(parse_address(peer_name[0])) if peer_name else None
