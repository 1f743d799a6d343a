"""The server side of the relay protocol, shared by local relays and `door --connect`."""

import logging
import struct
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from doorserver import __version__
from doorserver.connection import Caller, DisconnectedError
from doorserver.protocols.control_filter import ControlFilter
from doorserver.protocols.relay import PROTOCOL_VERSION, MessageDecoder, MessageType, encode_message
from doorserver.protocols.telnet import create_telnet_input_filter
from doorserver.services.handshake import HandshakeResult
from doorserver.terminal.charsets import sanitize_terminal_type
from doorserver.transports.board_auth import build_drop_file_handshake, find_destination
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.transports.keepalive import KeepaliveMonitor
from doorserver.transports.stream_protocol import StreamCallProtocol
from doorserver.utils.errors import RequestError
from doorserver.utils.logs import log_event

# A relay sends its hello as soon as it connects.
HELLO_TIMEOUT_SECONDS = 5.0

INVALID_HELLO_MESSAGE = (
    "This port is for `doorserver door --connect`, and the data received is not a relay hello."
)
STOPPED_MESSAGE = "Goodbye. Your progress is safe, and any open game will wait."

_WINDOW_SIZE_STRUCT = struct.Struct("!HH")
_WindowDimension = Annotated[int, Field(ge=0, le=0xFFFF)]

log = logging.getLogger(__name__)


class _VersionInfo(BaseModel):
    """The hello fields that every release sends."""

    model_config = ConfigDict(frozen=True, val_json_bytes="hex")

    protocol: int
    release: str = Field(pattern=r"^[0-9A-Za-z.+!-]{1,32}$")


class RelayHello(_VersionInfo):
    """The first message from a relay."""

    terminal: str = ""
    size: tuple[_WindowDimension, _WindowDimension] = (0, 0)
    telnet: bool = False  # the keys may contain telnet commands
    # Sent by `door`
    file_name: str = Field(default="", max_length=4096)
    file_data: bytes = Field(default=b"", repr=False)
    board: str | None = Field(default=None, max_length=200)
    game: str | None = Field(default=None, max_length=200)
    secret: str = Field(default="", repr=False, max_length=1000)
    # Sent by a local relay that was given explicit settings
    config: str | None = None
    database: str | None = Field(default=None, repr=False)


def parse_hello(body: bytes) -> RelayHello:
    """Parse the JSON `body`. Raise `RequestError` if it is invalid or of another version."""
    try:
        version_info = _VersionInfo.model_validate_json(body)
        if version_info.protocol == PROTOCOL_VERSION:
            return RelayHello.model_validate_json(body)
    except ValidationError as error:
        details = error.errors()[0]
        if details["type"] == "string_too_long":
            field_name = str(details["loc"][0]).replace("_", " ")
            max_length = details["ctx"]["max_length"]
            raise RequestError(
                f"The door sent a {field_name} of more than {max_length:,} characters."
            ) from None
        raise RequestError(INVALID_HELLO_MESSAGE) from None
    raise RequestError(
        f"This door is release {version_info.release} and the server is {__version__}, which"
        " cannot work together: upgrade the older one, and restart `serve` if it was upgraded."
    )


class RelayProtocol(StreamCallProtocol):
    """One call in the format of `protocols.relay`. Subclasses implement `identify_caller`."""

    hello_type = MessageType.DOOR
    # The rejection to log if the relay disconnects before its hello, or None to log none.
    missing_hello_message: str | None = None

    def __init__(self, connection_manager: ConnectionManager, transport_name: str) -> None:
        super().__init__(connection_manager, transport_name)
        self._decoder = MessageDecoder()
        self._hello: RelayHello | RequestError | None = None  # None until it is parsed
        self._control_filter: ControlFilter | None = None
        self._keepalive: KeepaliveMonitor | None = None
        self._is_handshake_complete = False

    async def identify_caller(self, caller: Caller, hello: RelayHello) -> HandshakeResult:
        raise NotImplementedError

    def matches_settings(self, hello: RelayHello) -> bool:
        """Return whether the relay expects this server's settings file and database."""
        return True

    async def identify_door_caller(self, tag: str, hello: RelayHello) -> HandshakeResult:
        """Return the handshake for the drop file in `hello`, written by the board `tag`."""
        services = self._connection_manager.services
        game, door_code = find_destination(services.settings, hello.game)
        handshake = await build_drop_file_handshake(
            services.installation, tag, hello.file_name, hello.file_data, game
        )
        return handshake._replace(door_code=door_code)

    async def perform_handshake(self, caller: Caller) -> HandshakeResult:
        hello = await self._wait_for_hello(caller)
        if not self.matches_settings(hello):
            self._sink.send(encode_message(MessageType.SETTINGS_MISMATCH))
            caller.end_call(
                "The relay has other settings or another database, and runs standalone."
            )
            raise DisconnectedError
        limits = self._connection_manager.limits
        self._sink.send(encode_message(MessageType.ACCEPTED, b"%f" % limits.idle_seconds))
        caller.terminal_type = sanitize_terminal_type(hello.terminal)
        handshake = await self.identify_caller(caller, hello)
        if hello.release != __version__:
            log_event(log, "other-release", address=caller.address, release=hello.release)
        if handshake.is_behind_bbs:
            self._keepalive = KeepaliveMonitor(
                caller, self._send_screen, limits.silent_line_seconds
            )
        self._is_handshake_complete = True
        return handshake

    def data_received(self, data: bytes) -> None:
        caller = self.caller
        if caller is None or isinstance(self._hello, RequestError):
            return
        # The hello is exempt from the input quota. The maximum message size bounds it.
        if self._hello and not caller.consume_input_quota(len(data)):
            return
        for message_type, body in self._decoder.feed(data):
            if self._hello is None:
                self._handle_hello(caller, message_type, body)
            elif isinstance(self._hello, RelayHello):
                self._handle_message(caller, message_type, body)
        if self._decoder.has_invalid_data:
            self._hello = RequestError(INVALID_HELLO_MESSAGE)
            caller.end_call(INVALID_HELLO_MESSAGE)

    def send(self, data: bytes) -> None:
        if not self._is_handshake_complete:
            # Output at this stage is a rejection, which is sent as plain text. The disconnect
            # message is the same text as `data`, before line wrapping and charset conversion.
            self._sink.send(self.caller.disconnect_message.encode() if self.caller else data)
            self._sink.close()
        elif self._keepalive:
            self._keepalive.send(data)
        else:
            self._send_screen(data)

    def close(self) -> None:
        if self._keepalive:
            self._keepalive.stop()
        if self._is_handshake_complete:
            self._sink.send(encode_message(MessageType.END))
        super().close()

    async def _wait_for_hello(self, caller: Caller) -> RelayHello:
        await caller.wait_until(lambda: self._hello, HELLO_TIMEOUT_SECONDS)
        if isinstance(self._hello, RequestError):
            raise self._hello
        if self._hello is not None:
            return self._hello
        if not caller.has_ended:
            raise RequestError(
                f"The relay's hello did not arrive within {HELLO_TIMEOUT_SECONDS:g} seconds."
            )
        if self.missing_hello_message and not caller.disconnect_message:
            raise RequestError(self.missing_hello_message)
        raise DisconnectedError

    def _handle_hello(self, caller: Caller, message_type: MessageType, body: bytes) -> None:
        try:
            if message_type is not self.hello_type:
                raise RequestError(INVALID_HELLO_MESSAGE)
            hello = parse_hello(body)
        except RequestError as error:
            self._hello = error
        else:
            self._hello = hello
            columns, rows = hello.size
            caller.resize_window(columns, rows)
            if hello.telnet:
                self._control_filter = create_telnet_input_filter(caller.resize_window)
        caller.wake_reader()

    def _handle_message(self, caller: Caller, message_type: MessageType, body: bytes) -> None:
        if message_type is MessageType.KEYS:
            keys = self._control_filter.feed(body) if self._control_filter else body
            if self._keepalive:
                keys = self._keepalive.filter_input(keys)
            if keys:
                caller.feed(keys, is_quota_consumed=True)
        elif message_type is MessageType.WINDOW_SIZE and len(body) == _WINDOW_SIZE_STRUCT.size:
            columns, rows = _WINDOW_SIZE_STRUCT.unpack(body)
            caller.resize_window(columns, rows)
        elif message_type is MessageType.STOP:
            caller.end_call(STOPPED_MESSAGE)
            caller.handle_disconnect()
        elif message_type is MessageType.INPUT_CLOSED:
            caller.handle_disconnect()

    def _send_screen(self, data: bytes) -> None:
        self._sink.send(encode_message(MessageType.SCREEN, data))
