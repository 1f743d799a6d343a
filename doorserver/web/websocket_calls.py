"""Calls over WebSocket: raw terminal bytes, and telnet inside WebSocket messages for fTelnet."""

import asyncio
import struct
from collections.abc import Callable
from typing import Any, cast

from aiohttp import WSCloseCode, WSMsgType, web

from doorserver.connection import Caller
from doorserver.services.handshake import HandshakeResult
from doorserver.terminal.charsets import Charset
from doorserver.transports.connection_manager import ConnectionManager, RetryableMessage
from doorserver.transports.stream_protocol import LINGER_SECONDS, SocketSink
from doorserver.transports.telnet import TelnetProtocol
from doorserver.utils.errors import RequestError
from doorserver.web.connections import ClientInfo, HttpConnection

# The page truncates pasted text to well below this.
MAX_MESSAGE_BYTES = 8192
# Reverse proxies close a connection after a minute without traffic.
PING_INTERVAL_SECONDS = 45.0
SUBPROTOCOL = "binary"
HEARTBEAT_TIMEOUT_MESSAGE = RetryableMessage("The browser stopped answering.")

# WebSocket frame header values from RFC 6455, section 5.2.
_FIN_BIT = 0x80
_LENGTH_16_BIT_MARKER = 126
_LENGTH_64_BIT_MARKER = 127


class WebSocketTransport(asyncio.Transport):
    """An asyncio transport that writes WebSocket frames.

    It builds the frames itself, because writes to a caller must be synchronous and aiohttp's send
    methods are coroutines.
    """

    def __init__(
        self, raw_transport: asyncio.Transport, websocket: web.WebSocketResponse, address: str
    ):
        super().__init__({"peername": (address, 0)})
        self._raw_transport = raw_transport
        self._websocket = websocket

    def write(self, data: Any, message_type: WSMsgType = WSMsgType.BINARY) -> None:
        if self.is_closing():
            return
        first_byte = _FIN_BIT | message_type
        length = len(data)
        if length < _LENGTH_16_BIT_MARKER:
            header = struct.pack("!BB", first_byte, length)
        elif length < 1 << 16:
            header = struct.pack("!BBH", first_byte, _LENGTH_16_BIT_MARKER, length)
        else:
            header = struct.pack("!BBQ", first_byte, _LENGTH_64_BIT_MARKER, length)
        self._raw_transport.write(header + data)

    def close(self) -> None:
        self.write(WSCloseCode.OK.to_bytes(2), WSMsgType.CLOSE)
        self._raw_transport.close()

    def is_closing(self) -> bool:
        return self._websocket.closed or self._raw_transport.is_closing()

    def abort(self) -> None:
        self._raw_transport.abort()

    def get_write_buffer_size(self) -> int:
        return self._raw_transport.get_write_buffer_size()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._raw_transport.set_write_buffer_limits(high, low)


class WebSocketCall:
    """A call with terminal bytes in binary messages, and a final text message with the reason."""

    def __init__(
        self,
        connection_manager: ConnectionManager,
        transport: WebSocketTransport,
        client: ClientInfo,
    ) -> None:
        self.transport = transport
        self.sink = SocketSink(transport, connection_manager.limits)
        self._is_encrypted = client.is_encrypted
        self._rejection_message = connection_manager.get_rejection_reason(client.address)
        self.caller: Caller | None = None  # `admit_call` calls `close` if it rejects the call
        self.caller = connection_manager.admit_call(self, "web", client.address, self.run_handshake)

    async def run_handshake(self, caller: Caller) -> HandshakeResult:
        caller.is_utf8_only = True
        return HandshakeResult(charset=Charset.UTF8, is_encrypted=self._is_encrypted)

    def data_received(self, data: bytes) -> None:
        if self.caller:
            self.caller.feed(data)

    def on_text_message(self, text: str) -> None:
        self.data_received(text.encode())

    def send_disconnect_message(self, disconnect_message: str) -> None:
        self.transport.write(disconnect_message.encode(), WSMsgType.TEXT)

    def send(self, data: bytes) -> None:
        self.sink.send(data)

    def close(self) -> None:
        self.send_disconnect_message(
            self.caller.disconnect_message if self.caller else (self._rejection_message or "")
        )
        self.sink.close()


class FtelnetCall(TelnetProtocol):
    """A telnet call carried in binary or text WebSocket messages."""

    def __init__(
        self,
        connection_manager: ConnectionManager,
        transport: WebSocketTransport,
        client: ClientInfo,
    ) -> None:
        super().__init__(connection_manager, "ftelnet", is_encrypted=client.is_encrypted)
        self.connection_made(transport)

    def on_text_message(self, text: str) -> None:
        self.data_received(text.encode())


CallFactory = Callable[
    [ConnectionManager, WebSocketTransport, ClientInfo], WebSocketCall | FtelnetCall
]


async def run_websocket_call(
    connection_manager: ConnectionManager,
    request: web.Request,
    client: ClientInfo,
    call_factory: CallFactory,
) -> web.StreamResponse:
    """Upgrade `request`, and feed its messages to a call from `call_factory` until it closes."""
    websocket = await _upgrade_to_websocket(request)
    connection = cast(HttpConnection, request.protocol)
    transport = WebSocketTransport(connection.raw_transport, websocket, client.address)
    call = call_factory(connection_manager, transport, client)
    caller = call.caller
    if caller is None:
        return websocket
    connection.attach_caller(caller, SocketSink(transport, connection_manager.limits))
    try:
        async for message in websocket:
            if message.type is WSMsgType.ERROR:
                caller.end_call(_describe_websocket_error(websocket))
                break
            # Refund the payload: it was charged as raw bytes, and is charged again below.
            caller.consume_input_quota(-len(message.data))
            if message.type is WSMsgType.TEXT:
                call.on_text_message(message.data)
            else:
                call.data_received(message.data)
    finally:
        caller.handle_disconnect()
    return websocket


async def _upgrade_to_websocket(request: web.Request) -> web.WebSocketResponse:
    requested_protocols = request.headers.get("Sec-WebSocket-Protocol", SUBPROTOCOL)
    if SUBPROTOCOL not in (name.strip() for name in requested_protocols.split(",")):
        raise RequestError(f"The WebSocket subprotocol must be {SUBPROTOCOL}.")
    websocket = web.WebSocketResponse(
        timeout=LINGER_SECONDS,
        heartbeat=PING_INTERVAL_SECONDS,
        protocols=[SUBPROTOCOL],
        compress=False,
        max_msg_size=MAX_MESSAGE_BYTES,
    )
    try:
        await websocket.prepare(request)
    except (web.HTTPBadRequest, ValueError):
        raise RequestError("This address takes only a well-formed WebSocket handshake.") from None
    return websocket


def _describe_websocket_error(websocket: web.WebSocketResponse) -> str:
    error = websocket.exception()
    if isinstance(error, TimeoutError):
        return HEARTBEAT_TIMEOUT_MESSAGE
    return f"A WebSocket message was malformed, or over {MAX_MESSAGE_BYTES:,} bytes."
