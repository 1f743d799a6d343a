"""Reading a PROXY header from an accepted socket."""

import asyncio
import socket
from typing import Self

from proxyprotocol.result import is_ipv4, is_ipv6

from doorserver.protocols.proxy import parse_proxy_header
from doorserver.utils.errors import RequestError


class ProxiedSocket(socket.socket):
    """A socket that reports the caller's address as its peer, hiding the proxy."""

    peer_address: tuple[str, int]

    def getpeername(self) -> tuple[str, int]:
        return self.peer_address

    def dup(self) -> Self:
        duplicate = super().dup()
        duplicate.peer_address = self.peer_address
        return duplicate


async def read_proxy_header(sock: socket.socket) -> socket.socket:
    """Read exactly the header from `sock`, and return the socket to use from then on."""
    loop = asyncio.get_running_loop()
    header = b""
    while isinstance(result := parse_proxy_header(header), int):
        data = await loop.sock_recv(sock, result)
        if not data:
            raise RequestError("The PROXY header was cut short.") if header else ConnectionError()
        header += data
    if not (is_ipv4(result) or is_ipv6(result)):
        return sock  # the proxy's own connection, such as a health check
    proxied_socket = ProxiedSocket(fileno=sock.detach())
    proxied_socket.peer_address = result.peername[:2]
    proxied_socket.setblocking(False)
    return proxied_socket
