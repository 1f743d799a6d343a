"""The runner of remote doors, over RLogin, telnet or a DoorParty SSH tunnel."""

import asyncio
import re
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

from doorserver.accounts.boards import MAX_TAG_LENGTH
from doorserver.hosting.door_config import RemoteDoor
from doorserver.hosting.door_transport import FileDescriptorTransport
from doorserver.protocols.door_io import DoorProtocol, DoorTransport
from doorserver.protocols.drop_files.writer import Alias, CallInfo
from doorserver.protocols.telnet import TelnetClient
from doorserver.terminal.charsets import Charset
from doorserver.utils.errors import DoorError, describe_network_error

CONNECT_TIMEOUT_SECONDS = 15
_MAX_BARE_ALIAS_LENGTH = 25  # Synchronet truncates a user name to this length


def derive_board_tag(board_name: str) -> str:
    """Return the initials of `board_name`, or "BBS" if it has none."""
    return "".join(re.findall(r"\b[A-Z0-9]", board_name.upper()))[:MAX_TAG_LENGTH] or "BBS"


def _format_bare_alias(alias: Alias) -> str:
    """Return a unique name that starts with an ASCII letter, as Synchronet requires.

    No alias contains "#", so a prefixed name cannot be another player's.
    """
    if re.match("[A-Za-z]", alias.name):
        return alias.name
    return f"P#{alias.number} {alias.name}"[:_MAX_BARE_ALIAS_LENGTH].rstrip()


async def connect_remote_door(
    door: RemoteDoor, call_info: CallInfo, protocol: DoorProtocol, exit_stack: AsyncExitStack
) -> None:
    """Connect `protocol` to the server of `door`. Closing `exit_stack` disconnects."""
    charset = Charset.UTF8 if door.encoding == "utf-8" else Charset.CP437
    if door.send_tag:
        alias = call_info.alias.name
        user_name = f"[{door.tag or derive_board_tag(call_info.board_name)}]{alias}"
    else:
        alias = _format_bare_alias(call_info.alias)
        user_name = alias
    encoded_user_name = charset.encode_text(user_name)
    terminal_type = Charset.ASCII.encode_text(door.terminal)
    if door.protocol == "telnet":
        protocol = TelnetClient(protocol, terminal_type, call_info.row_count, encoded_user_name)
    else:
        client_user = door.secret.get_secret_value().encode() or charset.encode_text(alias)
        # GameSrv would read a speed after `xtrn=CODE` as part of the code.
        if door.protocol == "rlogin" and "terminal" not in door.model_fields_set:
            terminal_type += b"/38400"
        handshake = b"\0".join([b"", client_user, encoded_user_name, terminal_type, b""])
        protocol = _RloginClient(protocol, handshake)
    with translate_network_errors(door.host, door.port):
        async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
            if door.protocol == "doorparty":
                # Imported here because asyncssh is slow to import.
                from doorserver.hosting.runners.doorparty import open_tunnel

                await open_tunnel(door, protocol, exit_stack)
            else:
                transport = FileDescriptorTransport(await _connect_socket(door), protocol)
                exit_stack.callback(transport.close)


@contextmanager
def translate_network_errors(host: str, port: int) -> Iterator[None]:
    """Convert a network error to a `DoorError` that names `host`, `port` and the cause."""
    try:
        yield
    except (OSError, UnicodeError) as error:
        reason = describe_network_error(error)
        raise DoorError(f"{host} port {port} cannot be reached: {reason}.") from None


async def _connect_socket(door: RemoteDoor) -> int:
    """Connect to the first reachable address of `door.host`, and return the descriptor."""
    loop = asyncio.get_running_loop()
    addresses = await loop.getaddrinfo(door.host, door.port, type=socket.SOCK_STREAM)
    for family, socket_type, _, _, address in addresses:
        try:
            with socket.socket(family, socket_type) as sock:
                sock.setblocking(False)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                await loop.sock_connect(sock, address)
                return sock.detach()
        except OSError as error:
            last_error = error
    raise last_error


class _RloginClient:
    """A protocol wrapper that sends the RLogin handshake.

    The server's NUL acknowledgement is forwarded, because `OutputConverter` discards NUL.
    """

    def __init__(self, protocol: DoorProtocol, handshake: bytes) -> None:
        self._protocol = protocol
        self._handshake = handshake

    def connection_made(self, transport: DoorTransport) -> None:
        transport.write(self._handshake)
        self._protocol.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._protocol.data_received(data)

    def connection_lost(self) -> None:
        self._protocol.connection_lost()
