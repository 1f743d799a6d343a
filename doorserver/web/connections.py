"""Limits on HTTP connections, and checks of a request's client address and origin.

Connections are limited in count, request size and time until they are admitted as calls.
"""

import asyncio
import re
from typing import Any, NamedTuple, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from doorserver.accounts.addresses import AddressCounter, is_in_networks, is_loopback, parse_address
from doorserver.connection import Caller
from doorserver.settings import Settings
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.transports.stream_protocol import SocketSink, get_peer_address
from doorserver.utils.errors import RequestError

# Reserves file descriptors for calls. At the limit the least recently used connection is closed, so
# that idle connections cannot lock out new clients.
MAX_CONNECTIONS = 400
# A browser opens six connections, and several browsers can share an address.
MAX_CONNECTIONS_PER_ADDRESS = 32
# The time allowed to read the previous response and send a complete request.
REQUEST_TIMEOUT_SECONDS = 15.0
# Mostly for the cookies of sibling sites, which arrive in one header line.
MAX_REQUEST_BYTES = 65536
# The rest of an oversized request is read and discarded within these limits. Closing a socket with
# unread input resets it, and the client would lose the response.
MAX_DISCARDED_BYTES = 4 * 1024 * 1024
LINGER_SECONDS = 1.0
FORWARDED_FOR_HEADER = "X-Forwarded-For"

# These headers only indicate that there is a proxy. The address is read from FORWARDED_FOR_HEADER
# alone, because a proxy forwards the others as the client sent them.
_PROXY_HEADERS = ("Forwarded", "Via", "X-Real-IP", "X-Forwarded-Host", "X-Forwarded-Proto")
_HOST_PORT_PATTERN = re.compile(r"\[(?P<ipv6_host>.*)\](?::\d+)?|(?P<host>[^:]*):\d+")
_MAX_QUOTED_ORIGIN_LENGTH = 100


class HttpConnectionFactory:
    """A protocol factory that limits the number of HTTP connections that are not calls."""

    def __init__(self, connection_manager: ConnectionManager, server: web.Server) -> None:
        self.connection_manager = connection_manager
        self.server = server
        settings = connection_manager.services.settings
        exempt_networks = (*settings.limits.exempt, *settings.proxy.trusted)
        # Ordered from least to most recently used.
        self.http_connections = AddressCounter[HttpConnection](exempt_networks)

    def __call__(self) -> "HttpConnection":
        return HttpConnection(self)

    def add_connection(self, connection: "HttpConnection") -> None:
        if (
            self.http_connections.count_by_address(connection.peer_address)
            >= MAX_CONNECTIONS_PER_ADDRESS
        ):
            connection.abort_connection("Too many connections from one address.")
            return
        if len(self.http_connections) >= MAX_CONNECTIONS:
            next(iter(self.http_connections)).abort_connection()
        self.http_connections.add(connection, connection.peer_address)

    def abort_all(self) -> None:
        for connection in list(self.http_connections):
            connection.abort_connection()


class HttpConnection(web.RequestHandler):
    """An aiohttp protocol that applies size and time limits to raw bytes before parsing."""

    def __init__(self, factory: HttpConnectionFactory) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(
            factory.server,
            loop=loop,
            access_log=cast(Any, None),
            auto_decompress=False,
            max_field_size=MAX_REQUEST_BYTES,
        )
        self.peer_address: str | None = None
        self._factory = factory
        self._caller: Caller | None = None  # set when the connection becomes a call
        self._request_byte_count = 0
        self._is_request_rejected = False
        self._timeout_handle = loop.call_later(REQUEST_TIMEOUT_SECONDS, self._on_request_timeout)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # aiohttp drops its reference when it closes the transport, which may then wait indefinitely
        # to flush. This reference allows aborting it.
        self.raw_transport = cast(asyncio.Transport, transport)
        self.peer_address = get_peer_address(transport)
        if self.peer_address is None:
            self.abort_connection()
        else:
            self._factory.add_connection(self)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._unregister_connection()
        self._caller = None
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._caller:
            # Charge raw bytes to the input quota, so that pings, empty messages and endless
            # fragments count too.
            self._sink.enforce_backlog_limit()  # pong frames add to the backlog
            if not self._caller.consume_input_quota(len(data)):
                return
        else:
            self._request_byte_count += len(data)
            if self._is_request_rejected or self._request_byte_count > MAX_REQUEST_BYTES:
                self._reject_oversized_request()
                return
        super().data_received(data)

    def pause_writing(self) -> None:
        super().pause_writing()
        if self._caller:
            self._caller.set_write_paused(True)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._caller:
            self._caller.set_write_paused(False)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> web.StreamResponse:
        """Log a malformed request as a one-line rejection, and delegate other errors.

        aiohttp would log a traceback, including the request's text, for every port scan.
        """
        if not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc, *args, **kwargs)
        reason = "The request is not HTTP, or has a line that is too long."
        self._factory.connection_manager.record_rejection("web", self.peer_address, reason)
        response = web.Response(status=status, text=reason)
        response.force_close()
        return response

    def begin_request(self) -> None:
        """Reset the byte count and timeout when a request has been parsed."""
        if self._is_request_rejected:
            return
        self._request_byte_count = 0
        self._timeout_handle.cancel()
        self._timeout_handle = asyncio.get_running_loop().call_later(
            REQUEST_TIMEOUT_SECONDS, self._on_request_timeout
        )
        if self in self._factory.http_connections:
            # Adding it again marks it as most recently used.
            self._factory.http_connections.add(self, self.peer_address)

    def attach_caller(self, caller: Caller, sink: SocketSink) -> None:
        """Replace the HTTP limits with the call limits of `caller`."""
        self._unregister_connection()
        self._caller = caller
        self._sink = sink

    def abort_connection(self, reason: str | None = None) -> None:
        """Close the connection immediately, and record a rejection if `reason` is given."""
        if reason:
            self._factory.connection_manager.record_rejection("web", self.peer_address, reason)
        self._unregister_connection()
        self.raw_transport.abort()

    def _reject_oversized_request(self) -> None:
        """Send status 413 on the first call, and close the connection after `LINGER_SECONDS`."""
        if self._request_byte_count > MAX_DISCARDED_BYTES:
            self.raw_transport.pause_reading()
        if self._is_request_rejected:
            return
        self._is_request_rejected = True
        reason = f"The request is too long: the limit is {MAX_REQUEST_BYTES // 1024} KiB."
        self._factory.connection_manager.record_rejection("web", self.peer_address, reason)
        response = (
            "HTTP/1.1 413 Content Too Large\r\nConnection: close\r\nContent-Type: text/plain\r\n"
            f"Content-Length: {len(reason)}\r\n\r\n{reason}"
        )
        self.raw_transport.write(response.encode())
        self._timeout_handle.cancel()
        self._timeout_handle = asyncio.get_running_loop().call_later(
            LINGER_SECONDS, self.abort_connection
        )

    def _on_request_timeout(self) -> None:
        self.abort_connection(
            "The request was not finished in time." if self._request_byte_count else None
        )

    def _unregister_connection(self) -> None:
        self._timeout_handle.cancel()
        self._factory.http_connections.discard(self)


class ClientInfo(NamedTuple):
    address: str
    host: str  # as in the client's URL, including any port
    is_encrypted: bool
    is_address_hidden: bool  # behind a proxy that did not forward the client's address


def get_client_info(request: web.Request, settings: Settings) -> ClientInfo:
    """Return the client's address, host and scheme, using the headers of trusted proxies.

    Raise `RequestError` if X-Forwarded-For is malformed or comes from an untrusted peer.
    """
    peer_address = cast(HttpConnection, request.protocol).peer_address
    assert peer_address is not None
    headers = request.headers
    trusted_networks = settings.proxy.trusted
    host = headers.get("Host", "")
    hops = [hop for line in headers.getall(FORWARDED_FOR_HEADER, ()) for hop in line.split(",")]
    is_peer_trusted = is_in_networks(peer_address, trusted_networks)
    if hops and not is_peer_trusted:
        raise RequestError(
            f"{FORWARDED_FOR_HEADER} came from {peer_address}, which is not in proxy.trusted."
        )
    # Each proxy appends a hop. Anything left of the last untrusted hop may be forged.
    address = peer_address
    for hop in reversed(hops):
        address = _parse_hop_address(hop)
        if not is_in_networks(address, trusted_networks):
            break
    is_address_hidden = not hops and (
        any(name in headers for name in _PROXY_HEADERS)
        or (is_loopback(peer_address) and bool(host) and not is_loopback(_strip_port(host)))
    )
    is_encrypted = False
    if is_peer_trusted:
        scheme = headers.get("X-Forwarded-Proto", "").partition(",")[0].strip().lower()
        is_encrypted = scheme in ("https", "wss")
        host = headers.get("X-Forwarded-Host", host).partition(",")[0].strip()
    return ClientInfo(address, host, is_encrypted, is_address_hidden)


def check_origin(request: web.Request, client: ClientInfo, settings: Settings) -> None:
    """Raise `RequestError` if the Origin header is neither this site nor in `web.origins`.

    A request without Origin is not from a browser, so another site cannot have caused it.
    """
    origin = request.headers.get("Origin")
    if (
        origin is not None
        and not is_allowed_origin(origin, settings)
        and not _is_same_origin(origin, client)
    ):
        quoted_origin = ascii(origin[:_MAX_QUOTED_ORIGIN_LENGTH])
        raise RequestError(f"The origin {quoted_origin} is neither this page's nor in web.origins.")


def check_same_origin(request: web.Request, client: ClientInfo) -> None:
    """Raise `RequestError` unless the request is same-origin, regardless of `web.origins`.

    Every request that creates or acts on the sign-in cookie needs this check.
    """
    origin = request.headers.get("Origin")
    if origin is None:
        is_same_origin = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    else:
        is_same_origin = _is_same_origin(origin, client) and not (
            client.is_encrypted and origin.startswith("http:")
        )
    if not is_same_origin:
        quoted_origin = ascii((origin or "")[:_MAX_QUOTED_ORIGIN_LENGTH])
        raise RequestError(f"Only the board's own pages may sign in, and {quoted_origin} is not.")


def is_frame_request(request: web.Request) -> bool:
    """Return whether the response will be embedded in another page.

    Browsers send Sec-Fetch-Dest only over HTTPS, so frame-redirect.js checks too.
    """
    return request.headers.get("Sec-Fetch-Dest") in ("iframe", "frame", "embed", "object")


def is_allowed_origin(origin: str, settings: Settings) -> bool:
    return "*" in settings.web.origins or origin.lower() in settings.web.origins


def _is_same_origin(origin: str, client: ClientInfo) -> bool:
    scheme, _, host = origin.lower().partition("://")
    default_port_suffix = ":443" if scheme == "https" else ":80"
    return bool(host) and host == client.host.lower().removesuffix(default_port_suffix)


def _parse_hop_address(hop: str) -> str:
    try:
        return str(parse_address(_strip_port(hop.strip())))
    except ValueError:
        raise RequestError(
            f"{FORWARDED_FOR_HEADER} contains a value that is not an address."
        ) from None


def _strip_port(text: str) -> str:
    match = _HOST_PORT_PATTERN.fullmatch(text)
    return (match["ipv6_host"] or match["host"] or "") if match else text
