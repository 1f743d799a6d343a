"""One SSH connection, which counts as a call until it authenticates as a board's link."""

import asyncio

import asyncssh

from doorserver.connection import Caller
from doorserver.db.models import Board
from doorserver.services.handshake import HandshakeResult
from doorserver.transports.ssh.auth import SshAuthServer
from doorserver.transports.ssh.connection import PACKET_OVERHEAD_RATIO, GuardedConnection
from doorserver.transports.ssh.link import Link, LinkRegistry
from doorserver.transports.ssh.session import TerminalSession
from doorserver.transports.stream_protocol import LINGER_SECONDS, StreamCallProtocol

# Rejected connections are not calls, so a separate limit applies while they read the reason.
MAX_REJECTED_CONNECTIONS = 32
# Before it reads a rejection, a client sends only its version and its algorithm lists.
MAX_REJECTED_INPUT_BYTES = 16384


class SshProtocol(StreamCallProtocol):
    """Sits between the socket and asyncssh, to enforce the input and output limits it lacks."""

    def __init__(
        self,
        link_registry: LinkRegistry,
        options: asyncssh.SSHServerConnectionOptions,
        rejected_connections: set["SshProtocol"],
    ) -> None:
        super().__init__(link_registry.board_authenticator.connection_manager, "ssh")
        self._link_registry = link_registry
        self._options = options
        self._rejected_connections = rejected_connections
        self._link: Link | None = None
        self._session: TerminalSession | None = None
        self._is_write_paused = False
        self._discarded_byte_count = 0  # input received after a rejection
        self._disconnect_text = b""  # output from before the session, for the disconnect message
        self._linger_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        server = self._create_auth_server(self.caller) if self.caller else asyncssh.SSHServer()
        self._connection = GuardedConnection(
            self._options, server, self._charge_expensive_operation
        )
        if transport.is_closing():
            return
        # A rejected client needs the version exchange too, or it would not display the reason.
        self._connection.connection_made(transport)
        if self.caller is None:
            self._reject_connection()

    def is_shared_address(self, address: str) -> bool:
        return self._link_registry.board_authenticator.is_board_address(address)

    async def perform_handshake(self, caller: Caller) -> HandshakeResult:
        return await self._auth_server.wait_for_login()

    def data_received(self, data: bytes) -> None:
        cost_bytes = -(-len(data) // PACKET_OVERHEAD_RATIO)  # rounded up
        if self._link:
            self._link.consume_input_quota(cost_bytes)
            self._connection.data_received(data)
            self._link.enforce_backlog_limit()
        elif self.caller is None:
            self._discarded_byte_count += len(data)
            if self._discarded_byte_count > MAX_REJECTED_INPUT_BYTES:
                self._connection.abort()
        elif self._session and self.caller.consume_input_quota(cost_bytes):
            self._connection.data_received(data)
            self._session.clear_environment()
            self._enforce_backlog_limit(self._session)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.connection_lost(exc)
        self._rejected_connections.discard(self)
        if self._link:
            self._link.record_close("hang-up")
        if self._linger_timer:
            self._linger_timer.cancel()

    def eof_received(self) -> bool:
        self._connection.eof_received()
        return False

    def pause_writing(self) -> None:
        self._is_write_paused = True
        self._update_write_paused()

    def resume_writing(self) -> None:
        self._is_write_paused = False
        self._update_write_paused()

    def send(self, data: bytes) -> None:
        if self._session and self._session.is_started:
            self._session.send(data)
            self._enforce_backlog_limit(self._session)
        else:
            self._disconnect_text += data

    def close(self) -> None:
        if self._link or self._session is None or self._sink.transport.is_closing():
            return
        if self._session.is_started:
            # The client disconnects after it has displayed the last screen.
            self._session.send_exit_status()
            self._schedule_close()
        else:
            self._connection.disconnect(
                asyncssh.DISC_BY_APPLICATION, self._format_disconnect_reason()
            )

    def _create_auth_server(self, caller: Caller) -> SshAuthServer:
        self._session = TerminalSession(caller, self._update_write_paused)
        self._auth_server = SshAuthServer(
            self._link_registry.board_authenticator, caller, self._session, self._convert_to_link
        )
        return self._auth_server

    def _convert_to_link(self, board: Board) -> Link:
        assert self.caller and self.caller.address
        address = self.caller.address
        self.caller.end_call(f"It became the link of {board.tag}.")
        self._link = Link(
            self._link_registry, board, address, self._connection, self._sink.transport
        )
        return self._link

    def _charge_expensive_operation(self) -> None:
        """Charge one second of the input quota."""
        if quota_owner := self._link or self.caller:
            quota_owner.consume_input_quota(self._connection_manager.limits.input_bytes_per_second)

    def _reject_connection(self) -> None:
        self._connection.send_disconnect_reason(self._format_disconnect_reason())
        if len(self._rejected_connections) < MAX_REJECTED_CONNECTIONS:
            self._rejected_connections.add(self)
            self._schedule_close()
        else:
            self._connection.abort()

    def _format_disconnect_reason(self) -> str:
        return " ".join(self._disconnect_text.decode("ascii", "replace").split()) or "Goodbye."

    def _schedule_close(self) -> None:
        self._linger_timer = asyncio.get_running_loop().call_later(
            LINGER_SECONDS, self._connection.close
        )

    def _update_write_paused(self) -> None:
        if self._link:
            self._link.set_write_paused(self._is_write_paused)
        elif self.caller and self._session:
            self.caller.set_write_paused(self._is_write_paused or self._session.is_write_paused)

    def _enforce_backlog_limit(self, session: TerminalSession) -> None:
        backlog_bytes = (
            self._sink.transport.get_write_buffer_size()
            + session.unsent_byte_count
            + self._connection.unsent_byte_count
        )
        if backlog_bytes > self._connection_manager.limits.output_backlog_bytes:
            self._connection.abort()
