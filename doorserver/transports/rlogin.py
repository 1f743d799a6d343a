"""The RLogin listener, for a trusted board's callers and for players who connect directly."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from doorserver.accounts.identity_matching import get_or_create_player
from doorserver.accounts.login_revalidation import check_login_allowed
from doorserver.accounts.players import fold_handle
from doorserver.connection import Caller, DisconnectedError
from doorserver.db.models import Board
from doorserver.protocols.rlogin import RloginGreeting, create_rlogin_input_filter, parse_greeting
from doorserver.services.container import Services
from doorserver.services.handshake import HandshakeResult
from doorserver.transports.board_auth import (
    BoardAuthenticator,
    Destination,
    build_board_handshake,
    find_destination,
)
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.transports.keepalive import KeepaliveMonitor
from doorserver.transports.rlogin_identity import extract_password, find_board_claim
from doorserver.transports.stream_protocol import StreamCallProtocol
from doorserver.transports.tcp_listener import accept_connections
from doorserver.utils.errors import RequestError

# Measured from the handshake's first byte to its last. It allows for a few retransmissions.
HANDSHAKE_TIMEOUT_SECONDS = 5.0
# For a board's caller who reports no terminal type and answers no probe.
DEFAULT_BOARD_TERMINAL_TYPE = "cp437"
# Sent as TCP urgent data. The client then reports its window size, and every later change.
WINDOW_SIZE_REQUEST = b"\x80"

HANDSHAKE_TIMEOUT_MESSAGE = "The RLogin handshake did not arrive in time."
HANDSHAKE_TRUNCATED_MESSAGE = "The RLogin handshake was cut short."


@asynccontextmanager
async def run_listener(connection_manager: ConnectionManager) -> AsyncIterator[int]:
    """Accept RLogin calls, and yield the port."""
    board_authenticator = BoardAuthenticator(connection_manager, requires_secret=False)
    await board_authenticator.open()
    async with accept_connections(
        connection_manager, "rlogin", lambda: RloginProtocol(board_authenticator)
    ) as port:
        yield port


class BaseRloginProtocol(StreamCallProtocol):
    """RLogin on any byte stream. Subclasses implement `identify_caller`."""

    def __init__(self, connection_manager: ConnectionManager, transport_name: str) -> None:
        super().__init__(connection_manager, transport_name)
        self._handshake_buffer = b""
        self._greeting: RloginGreeting | RequestError | None = None  # None until it is parsed
        self._has_acknowledged = False
        self._control_filter = create_rlogin_input_filter(self._on_resize)
        self._keepalive: KeepaliveMonitor | None = None

    async def identify_caller(self, caller: Caller, greeting: RloginGreeting) -> HandshakeResult:
        raise NotImplementedError

    async def perform_handshake(self, caller: Caller) -> HandshakeResult:
        greeting = await self._wait_for_greeting(caller)
        self.send(b"")  # sends the acknowledgement
        handshake = await self.identify_caller(caller, greeting)
        if handshake.is_behind_bbs:
            self._keepalive = KeepaliveMonitor(
                caller, self.write, self._connection_manager.limits.silent_line_seconds
            )
        return handshake

    def data_received(self, data: bytes) -> None:
        caller = self.caller
        if caller is None:
            return
        if self._greeting is None:
            data = self._feed_handshake(data)
            caller.wake_reader()
        if data and caller.consume_input_quota(len(data)):
            keys = self._control_filter.feed(data)
            if self._keepalive:
                keys = self._keepalive.filter_input(keys)
            if keys:
                caller.feed(keys, is_quota_consumed=True)

    def send(self, data: bytes) -> None:
        if self._keepalive:
            self._keepalive.send(data)
        else:
            self.write(data)

    def write(self, data: bytes) -> None:
        """Write `data`, preceded the first time by the NUL that acknowledges the handshake.

        A rejection needs the NUL too, because some gateways display nothing until they get it.
        """
        self._sink.send(data if self._has_acknowledged else b"\0" + data)
        self._has_acknowledged = True

    def close(self) -> None:
        if self._keepalive:
            self._keepalive.stop()
        super().close()

    async def _wait_for_greeting(self, caller: Caller) -> RloginGreeting:
        # PuTTY prompts for a name after it connects, so only the login timeout limits this wait.
        await caller.wait_until(lambda: self._handshake_buffer or self._greeting)
        await caller.wait_until(lambda: self._greeting, HANDSHAKE_TIMEOUT_SECONDS)
        if isinstance(self._greeting, RequestError):
            raise self._greeting
        if self._greeting is not None:
            return self._greeting
        if not caller.has_ended:
            raise RequestError(HANDSHAKE_TIMEOUT_MESSAGE)
        if self._handshake_buffer and not caller.disconnect_message:
            raise RequestError(HANDSHAKE_TRUNCATED_MESSAGE)
        raise DisconnectedError

    def _feed_handshake(self, data: bytes) -> bytes:
        """Append `data` to the handshake, and return any bytes that follow its end."""
        self._handshake_buffer += data
        try:
            result = parse_greeting(self._handshake_buffer)
        except RequestError as error:
            self._greeting = error
            remainder = b""
        else:
            if result is None:
                return b""
            self._greeting, remainder = result
        self._handshake_buffer = b""
        return remainder

    def _on_resize(self, columns: int, rows: int) -> None:
        if self.caller:
            self.caller.resize_window(columns, rows)


class RloginProtocol(BaseRloginProtocol):
    """One call to the RLogin port, from a board or directly from a player."""

    def __init__(self, board_authenticator: BoardAuthenticator) -> None:
        super().__init__(board_authenticator.connection_manager, "rlogin")
        self._board_authenticator = board_authenticator
        self._services = board_authenticator.connection_manager.services

    def is_shared_address(self, address: str) -> bool:
        return self._board_authenticator.is_board_address(address)

    async def identify_caller(self, caller: Caller, greeting: RloginGreeting) -> HandshakeResult:
        assert caller.address
        await self._board_authenticator.reload_boards()
        if claim := find_board_claim(greeting, caller.address, self._board_authenticator.boards):
            board = await self._board_authenticator.authenticate_for_call(caller, claim)
            return await identify_board_caller(self._services, caller, board, claim.alias, greeting)
        self._connection_manager.enforce_address_limits(caller)
        # Only direct callers get this request, because a board's gateway might display the byte.
        with suppress(OSError), self._sink.transport.get_extra_info("socket").dup() as sock:
            sock.send(WINDOW_SIZE_REQUEST, socket.MSG_OOB)
        return await self._identify_direct_caller(caller, greeting)

    async def _identify_direct_caller(
        self, caller: Caller, greeting: RloginGreeting
    ) -> HandshakeResult:
        """Log in with the greeting's password, or fall back to the interactive login."""
        authenticator = self._services.authenticator
        handle = greeting.second_field
        game, door_code = _resolve_destination(self._services, caller, greeting)
        interactive_login = HandshakeResult(
            game=game, door_code=door_code, wants_signup=fold_handle(handle) == "new"
        )
        if (password := extract_password(greeting)) is None:
            return interactive_login  # no password is tried, so no failure is counted
        player = await authenticator.find_player(handle)
        if player is None or player.password_hash is None:
            return interactive_login
        player = await authenticator.verify_credentials(
            handle, password, caller.address, "rlogin", recovery_code=password
        )
        if player is None:
            return interactive_login
        check_login_allowed(player)
        return HandshakeResult(player, game, door_code=door_code)


async def identify_board_caller(
    services: Services, caller: Caller, board: Board, alias: str, greeting: RloginGreeting
) -> HandshakeResult:
    """Return the handshake for the caller `alias` of an already authenticated `board`."""
    game, door_code = _resolve_destination(services, caller, greeting)
    caller.terminal_type = caller.terminal_type or DEFAULT_BOARD_TERMINAL_TYPE
    now = services.clock()
    resolve_player = partial(get_or_create_player, now=now, board_id=board.id, alias=alias)
    handshake = await build_board_handshake(
        services.database, now, board, caller.address, resolve_player
    )
    return handshake._replace(game=game, door_code=door_code)


def _resolve_destination(
    services: Services, caller: Caller, greeting: RloginGreeting
) -> Destination:
    """Return the game or door in the terminal field, or else store it as the terminal type."""
    terminal_field = greeting.terminal
    if terminal_field.lower().startswith("xtrn="):
        return find_destination(services.settings, terminal_field.partition("=")[2])
    with suppress(RequestError):
        return find_destination(services.settings, terminal_field)
    caller.terminal_type = terminal_field
    return Destination()
