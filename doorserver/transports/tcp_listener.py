"""The TCP listener shared by all transports, with optional PROXY header and TLS steps."""

import asyncio
import errno
import itertools
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from doorserver.accounts.addresses import ADDRESS_BANNED_MESSAGE, is_in_networks, parse_address
from doorserver.settings import ListenerSettings
from doorserver.settings.sections import StreamListenerSettings
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.utils.async_utils import BackgroundTasks
from doorserver.utils.errors import RequestError, describe_network_error

# Large enough for all callers to reconnect at once after a restart.
LISTEN_BACKLOG = 1024
# The accept loop yields to other tasks after this many connections.
ACCEPT_BATCH_SIZE = 32
# The delay after an accept error, such as running out of file descriptors.
ACCEPT_RETRY_SECONDS = 0.5
# A proxy sends its header as soon as it connects.
PROXY_HEADER_TIMEOUT_SECONDS = 5.0
# Two round trips on a very slow connection.
TLS_HANDSHAKE_TIMEOUT_SECONDS = 20.0
# A client can read a rejection only after the PROXY header and TLS handshake. A rejected
# connection has no slot in the connection manager, so these two limits bound those steps.
MAX_REJECTED_CONNECTIONS = 8
REJECTION_TIMEOUT_SECONDS = 2.0

# Called for each connection, so that a renewed certificate takes effect. None disables TLS.
TlsContextProvider = Callable[[], ssl.SSLContext] | None

log = logging.getLogger(__name__)


@asynccontextmanager
async def accept_connections(
    connection_manager: ConnectionManager,
    listener_name: str,
    protocol_factory: Callable[[], asyncio.Protocol],
    get_tls_context: TlsContextProvider = None,
) -> AsyncIterator[int]:
    """Accept connections as the settings section `listener_name` specifies, and yield the port.

    `protocol_factory` is called after any PROXY header and TLS handshake.
    """
    listener: ListenerSettings = getattr(connection_manager.services.settings, listener_name)
    expects_proxy_header = isinstance(listener, StreamListenerSettings) and listener.proxy_protocol
    preamble = ConnectionPreamble(
        connection_manager, listener_name, expects_proxy_header, get_tls_context
    )
    loop = asyncio.get_running_loop()
    tasks = BackgroundTasks()

    def start_connection(sock: socket.socket, peer_host: str) -> None:
        if expects_proxy_header or get_tls_context:
            tasks.start_task(preamble.run(sock, peer_host, protocol_factory))
        else:
            tasks.start_task(loop.connect_accepted_socket(protocol_factory, sock))

    with bind_sockets(listener_name, listener) as sockets:
        for sock in sockets:
            tasks.start_task(_run_accept_loop(listener_name, sock, start_connection))
        try:
            yield sockets[0].getsockname()[1]
        finally:
            await tasks.cancel_all()


@contextmanager
def bind_sockets(listener_name: str, listener: ListenerSettings) -> Iterator[list[socket.socket]]:
    """Yield a listening socket for each address of `listener.host`. "::" accepts IPv4 too."""
    with ExitStack() as exit_stack:
        sockets: list[socket.socket] = []
        try:
            port = listener.port
            address_infos = socket.getaddrinfo(listener.host, port, type=socket.SOCK_STREAM)
            for family, _, _, _, (host, _, *ipv6_fields) in dict.fromkeys(address_infos):
                try:
                    sock = socket.create_server(
                        (host, port, *ipv6_fields),
                        family=family,
                        backlog=LISTEN_BACKLOG,
                        dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
                    )
                except OSError as error:
                    # A name such as localhost may resolve to IPv6 on a system without IPv6.
                    if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                        raise
                    last_error = error
                else:
                    sockets.append(exit_stack.enter_context(sock))
                    sock.setblocking(False)
                    port = sock.getsockname()[1]  # with port 0, all sockets use the first's port
            if not sockets:
                raise last_error
        except (OSError, UnicodeError) as error:
            raise _build_listen_error(listener_name, listener, error) from None
        yield sockets


@dataclass(frozen=True)
class ConnectionPreamble:
    """One listener's PROXY and TLS steps, during which each connection holds a reserved slot."""

    connection_manager: ConnectionManager
    listener_name: str
    expects_proxy_header: bool
    get_tls_context: TlsContextProvider
    _rejected_sockets: set[socket.socket] = field(default_factory=set)

    async def run(
        self, sock: socket.socket, peer_host: str, protocol_factory: Callable[[], asyncio.Protocol]
    ) -> None:
        """Run the steps on `sock`, then pass it to a new protocol, or reject and close it."""
        address = str(parse_address(peer_host))
        task = asyncio.current_task()
        assert task
        release_slot = partial(self.connection_manager.release_slot, task)
        is_awaiting_tls_slot = False
        with ExitStack() as cleanup:
            cleanup.callback(release_slot)
            cleanup.enter_context(sock)
            try:
                if self.expects_proxy_header:
                    sock = cleanup.enter_context(await self._read_proxy_header(task, sock, address))
                    address = str(parse_address(sock.getpeername()[0]))
                if self.get_tls_context:
                    is_awaiting_tls_slot = True
                    self.connection_manager.reserve_slot(task, address)
                    is_awaiting_tls_slot = False
                cleanup.pop_all()  # from here on, the transport closes the socket
                cleanup.callback(release_slot)
                await self._attach_protocol(sock, _HandoverProtocol(release_slot, protocol_factory))
            except RequestError as error:
                self.connection_manager.record_rejection(self.listener_name, address, str(error))
                if not self.get_tls_context:
                    with suppress(OSError):
                        sock.send(f"{error}\r\n".encode())
                elif is_awaiting_tls_slot and str(error) != ADDRESS_BANNED_MESSAGE:
                    release_slot()
                    await self._send_tls_rejection(sock, self.get_tls_context(), error)
            except OSError:
                pass  # the peer disconnected, as port scanners and health checks do

    async def _send_tls_rejection(
        self, sock: socket.socket, tls_context: ssl.SSLContext, error: RequestError
    ) -> None:
        if len(self._rejected_sockets) >= MAX_REJECTED_CONNECTIONS:
            return
        loop = asyncio.get_running_loop()
        closed_event = asyncio.Event()
        with suppress(OSError), ExitStack() as cleanup:  # OSError includes TimeoutError
            async with self._track_rejected_socket(sock):
                transport, _ = await loop.connect_accepted_socket(
                    lambda: _DiscardProtocol(closed_event), sock.dup(), ssl=tls_context
                )
                cleanup.callback(transport.abort)
                transport.write(f"{error}\r\n".encode())
                transport.close()
                await closed_event.wait()

    async def _read_proxy_header(
        self, task: asyncio.Task[None], sock: socket.socket, address: str
    ) -> socket.socket:
        # Imported here, so that a server without a proxy does not load proxyprotocol.
        from doorserver.transports.proxy import read_proxy_header

        if not is_in_networks(address, self.connection_manager.services.settings.proxy.trusted):
            raise RequestError("This port takes calls only from a proxy in proxy.trusted.")
        try:
            # The proxy's address carries many callers, so the per-address limit does not apply.
            self.connection_manager.reserve_slot(task, address=None)
        except RequestError:
            # Read the header anyway, so that the rejection is logged with the caller's address
            # and sent in the caller's protocol.
            if len(self._rejected_sockets) < MAX_REJECTED_CONNECTIONS:
                with suppress(TimeoutError):
                    async with self._track_rejected_socket(sock):
                        return await read_proxy_header(sock)
            raise
        async with self._enforce_timeout(PROXY_HEADER_TIMEOUT_SECONDS, "The PROXY header"):
            return await read_proxy_header(sock)

    async def _attach_protocol(self, sock: socket.socket, protocol: asyncio.Protocol) -> None:
        loop = asyncio.get_running_loop()
        if self.get_tls_context is None:
            await loop.connect_accepted_socket(lambda: protocol, sock)
            return
        try:
            async with self._enforce_timeout(TLS_HANDSHAKE_TIMEOUT_SECONDS, "The TLS handshake"):
                await loop.connect_accepted_socket(
                    lambda: protocol, sock, ssl=self.get_tls_context()
                )
        except ssl.SSLError as error:
            cause = (error.reason or "no reason given").lower().replace("_", " ")
            raise RequestError(f"The TLS handshake failed: {cause}.") from None

    @asynccontextmanager
    async def _track_rejected_socket(self, sock: socket.socket) -> AsyncIterator[None]:
        self._rejected_sockets.add(sock)
        try:
            async with asyncio.timeout(REJECTION_TIMEOUT_SECONDS):
                yield
        finally:
            self._rejected_sockets.discard(sock)

    @asynccontextmanager
    async def _enforce_timeout(self, timeout_seconds: float, step_name: str) -> AsyncIterator[None]:
        """Raise `RequestError` after `timeout_seconds`, or the login timeout if that is less."""
        try:
            async with asyncio.timeout(
                min(timeout_seconds, self.connection_manager.limits.login_seconds)
            ):
                yield
        except TimeoutError:
            raise RequestError(f"{step_name} took too long.") from None


class _DiscardProtocol(asyncio.Protocol):
    def __init__(self, closed_event: asyncio.Event) -> None:
        self._closed_event = closed_event

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed_event.set()


class _HandoverProtocol(asyncio.Protocol):
    """Releases the reserved slot immediately before the real protocol requests admission."""

    def __init__(
        self, release_slot: Callable[[], None], protocol_factory: Callable[[], asyncio.Protocol]
    ) -> None:
        self._release_slot = release_slot
        self._protocol_factory = protocol_factory

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._release_slot()
        protocol = self._protocol_factory()
        transport.set_protocol(protocol)
        protocol.connection_made(transport)


async def _run_accept_loop(
    listener_name: str,
    server_socket: socket.socket,
    on_accept: Callable[[socket.socket, str], None],
) -> None:
    """Call `on_accept` with each accepted socket and its peer's host, until cancelled.

    `loop.create_server` would start TLS before a PROXY header could be read.
    """
    loop = asyncio.get_running_loop()
    has_logged_error = False
    for attempt_count in itertools.count(1):
        try:
            sock, (peer_host, *_) = await loop.sock_accept(server_socket)
        except ConnectionError:
            continue
        except OSError as error:
            if not has_logged_error:
                log.error("Calls to %s cannot be accepted: %s.", listener_name, error.strerror)
            has_logged_error = True
            await asyncio.sleep(ACCEPT_RETRY_SECONDS)
            continue
        has_logged_error = False
        with suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        on_accept(sock, peer_host)
        if attempt_count % ACCEPT_BATCH_SIZE == 0:
            await asyncio.sleep(0)


def _build_listen_error(
    listener_name: str, listener: ListenerSettings, error: OSError | UnicodeError
) -> RequestError:
    cause = describe_network_error(error)
    return RequestError(
        f"Cannot listen for {listener_name} on {listener.host} port {listener.port} ({cause}):"
        f" stop what is using it, or change {listener_name}.port or {listener_name}.host."
    )
