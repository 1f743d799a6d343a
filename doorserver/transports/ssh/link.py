"""DoorParty-style links: a board's SSH connection, with one caller's RLogin in each channel."""

import asyncio
import logging
from typing import cast

import asyncssh

from doorserver.accounts.boards import BOARD_ACCESS_REVOKED_MESSAGE, compute_connector_tag
from doorserver.connection import Caller
from doorserver.db.models import Board
from doorserver.protocols.rlogin import RloginGreeting
from doorserver.services.handshake import HandshakeResult
from doorserver.settings import Limits
from doorserver.transports.board_auth import UNTRUSTED_BOARD_MESSAGE, BoardAuthenticator
from doorserver.transports.connection_manager import BoardAuthError
from doorserver.transports.rlogin import BaseRloginProtocol, identify_board_caller
from doorserver.transports.rlogin_identity import split_tag
from doorserver.transports.ssh.connection import GuardedConnection
from doorserver.transports.stream_protocol import LINGER_SECONDS
from doorserver.utils.logs import log_event
from doorserver.utils.rate_limit import TokenBucket

# The connection manager does not count links. If a board has more than this many without
# callers, the oldest is closed.
MAX_EMPTY_LINKS = 32
# Bounds one caller's input in flight, so that their flood does not stall the whole link.
CHANNEL_WINDOW_BYTES = 16384
# The burst of raw input allowed before reading pauses, in seconds at the allowed rate.
BURST_SECONDS = 8.0
# The SSH version string of dpc2, the DoorParty connector, which is that of Go's SSH library.
_CONNECTOR_CLIENT_VERSION = "SSH-2.0-Go"

log = logging.getLogger(__name__)


class LinkRegistry:
    """The open links, oldest first. A link is closed when its board's access is revoked."""

    def __init__(self, board_authenticator: BoardAuthenticator) -> None:
        self.board_authenticator = board_authenticator
        self.open_links: list[Link] = []
        board_authenticator.on_reload = self._close_revoked_links

    def add(self, link: "Link") -> None:
        self.open_links.append(link)
        self.close_excess_links(link.board)
        self._close_revoked_links()

    def close_excess_links(self, board: Board) -> None:
        empty_links = [
            link for link in self.open_links if link.board.id == board.id and not link.channels
        ]
        for link in empty_links[:-MAX_EMPTY_LINKS]:
            link.close("the board has too many links with no caller")

    def close(self) -> None:
        for link in self.open_links.copy():
            link.close("the server is stopping")

    def _close_revoked_links(self) -> None:
        for link in self.open_links.copy():
            if failure := self.board_authenticator.find_auth_failure(link.board, link.address):
                link.close(failure.reason, failure.disconnect_message)


class Link:
    """One SSH connection authenticated as a board. Its channels are never forwarded."""

    def __init__(
        self,
        link_registry: LinkRegistry,
        board: Board,
        address: str,
        connection: GuardedConnection,
        transport: asyncio.Transport,
    ) -> None:
        self.board = board
        self.address = address
        self.board_authenticator = link_registry.board_authenticator
        self.channels: set[LinkChannel] = set()
        self.is_write_paused = False
        self.is_connector = connection.get_extra_info("client_version") == _CONNECTOR_CLIENT_VERSION
        self._link_registry = link_registry
        self._connection = connection
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._input_limit = TokenBucket(BURST_SECONDS)
        log_event(log, "link", address=address, board=board.tag)
        link_registry.add(self)

    @property
    def _limits(self) -> Limits:
        return self.board_authenticator.connection_manager.limits

    def open_channel(self) -> tuple[asyncssh.SSHTCPChannel[bytes], asyncssh.SSHTCPSession[bytes]]:
        # A half-closed channel is no longer a call but still uses memory, hence this limit.
        if self not in self._link_registry.open_links or len(self.channels) > self._limits.calls:
            raise asyncssh.ChannelOpenError(
                asyncssh.OPEN_RESOURCE_SHORTAGE,
                f"Cannot open a channel: the link is closing, or has over {self._limits.calls}.",
            )
        session = LinkChannel(self)
        self.channels.add(session)
        channel = self._connection.create_tcp_channel(window=CHANNEL_WINDOW_BYTES)
        return channel, cast(asyncssh.SSHTCPSession[bytes], session)

    def remove_channel(self, channel: "LinkChannel") -> None:
        self.channels.discard(channel)
        self._link_registry.close_excess_links(self.board)

    def consume_input_quota(self, byte_count: int) -> None:
        """Charge `byte_count` bytes of raw input, and pause reading if the quota is exceeded.

        Closing the link instead would end all of its calls.
        """
        bytes_per_second = self._limits.input_bytes_per_second * (len(self.channels) + 1)
        delay_seconds = self._input_limit.consume_tokens(
            byte_count / bytes_per_second, self._loop.time()
        )
        if delay_seconds and self._transport.is_reading():
            self._transport.pause_reading()
            self._loop.call_later(delay_seconds, self._transport.resume_reading)

    def enforce_backlog_limit(self) -> None:
        backlog_bytes = self._transport.get_write_buffer_size() + self._connection.unsent_byte_count
        if backlog_bytes > self._limits.output_backlog_bytes * (len(self.channels) + 1):
            self._connection.abort()

    def set_write_paused(self, is_paused: bool) -> None:
        self.is_write_paused = is_paused
        for channel in self.channels.copy():
            channel.update_write_paused()

    def close(self, reason: str, disconnect_message: str = BOARD_ACCESS_REVOKED_MESSAGE) -> None:
        """Log `reason`, send `disconnect_message` to any callers, and close after it can flush."""
        self.record_close(reason)
        for channel in self.channels:
            if channel.caller:
                channel.caller.end_call(disconnect_message)
                channel.caller.handle_disconnect()
        if self.channels:
            self._loop.call_later(LINGER_SECONDS, self._connection.close)
        else:
            self._connection.close()

    def record_close(self, reason: str) -> None:
        if self in self._link_registry.open_links:
            self._link_registry.open_links.remove(self)
            log_event(log, "link-ended", address=self.address, board=self.board.tag, reason=reason)


class LinkChannel(BaseRloginProtocol):
    """One call on a link. The SSH channel serves as its asyncio transport."""

    def __init__(self, link: Link) -> None:
        super().__init__(link.board_authenticator.connection_manager, "link")
        self._link = link
        self._is_window_full = False

    def get_caller_address(self, transport: asyncio.BaseTransport) -> str:
        return self._link.address

    def is_shared_address(self, address: str) -> bool:
        return True

    async def identify_caller(self, caller: Caller, greeting: RloginGreeting) -> HandshakeResult:
        """Identify the caller by `[TAG]alias` in field 2.

        Field 1 is ignored. It repeats the alias, or is a password that a connector generated.
        """
        board = self._link.board
        # Reloading closes the link if the board's access has just been revoked.
        await self._link.board_authenticator.reload_boards()
        alias = self._extract_alias(greeting.second_field)
        if caller.disconnect_message:
            raise BoardAuthError(
                caller.disconnect_message, f"[{board.tag}]: its link has been ended"
            )
        return await identify_board_caller(
            self._connection_manager.services, caller, board, alias, greeting
        )

    def _extract_alias(self, name: str) -> str:
        """Return `name` without its tag. Raise `BoardAuthError` if this link may not use the tag.

        From the connector, the board's public tag may have been typed by the caller, so only the
        connector tag is accepted.
        """
        board = self._link.board
        connector_prefix = f"[{compute_connector_tag(board)}]"
        if name.startswith(connector_prefix):
            return name.removeprefix(connector_prefix)
        tag, alias = split_tag(name)
        if self._link.is_connector:
            reason = (
                "its connector sent a caller without the system_tag that"
                f" `doorserver board recipes {board.tag}` shows"
            )
        elif tag == board.tag:
            return alias
        elif tag:
            reason = f"its link sent the tag [{tag}]"
        else:
            reason = "its link sent a caller with no [TAG] before the name"
        raise BoardAuthError(UNTRUSTED_BOARD_MESSAGE, f"[{board.tag}]: {reason}")

    def session_started(self) -> None:
        self.update_write_paused()

    def data_received(self, data: bytes, datatype: int | None = None) -> None:
        super().data_received(data)

    def eof_received(self) -> bool:
        super().eof_received()
        return True  # stay open until the call closes the channel

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._link.remove_channel(self)

    def write(self, data: bytes) -> None:
        super().write(data)
        self._link.enforce_backlog_limit()

    def pause_writing(self) -> None:
        self._is_window_full = True
        self.update_write_paused()

    def resume_writing(self) -> None:
        self._is_window_full = False
        self.update_write_paused()

    def update_write_paused(self) -> None:
        if self.caller:
            self.caller.set_write_paused(self._is_window_full or self._link.is_write_paused)
