"""The DoorParty protocol: RLogin tunnelled through SSH, with a pinned host key."""

from contextlib import AsyncExitStack, suppress
from typing import Any

import asyncssh
from asyncssh.saslprep import SASLPrepError

from doorserver.hosting.door_config import RemoteDoor
from doorserver.hosting.door_transport import MAX_WRITE_BUFFER_BYTES, READ_CHUNK_BYTES
from doorserver.protocols.door_io import DoorProtocol
from doorserver.utils.errors import DoorError

RLOGIN_PORT = 513


async def fetch_host_key(host: str, port: int) -> tuple[str, str]:
    """Return the server's public key in the format of `host_key`, and its fingerprint."""
    try:
        key = await asyncssh.get_server_host_key(host, port, config=None)
    except asyncssh.Error as error:
        raise DoorError(f"{host} port {port} failed the SSH handshake: {error.reason}.") from None
    assert key  # None only with Kerberos key exchange
    return key.export_public_key().decode().strip(), key.get_fingerprint()


async def open_tunnel(door: RemoteDoor, protocol: DoorProtocol, exit_stack: AsyncExitStack) -> None:
    """Connect `protocol` to the server's RLogin port. Closing `exit_stack` disconnects."""
    try:
        connection = await asyncssh.connect(
            door.host,
            door.port,
            username=door.username,
            password=door.password.get_secret_value(),
            known_hosts=([asyncssh.import_public_key(door.host_key)], [], []),
            # Ignore the SSH configuration, keys and agent of the server's user.
            config=None,
            client_keys=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
        )
        exit_stack.callback(connection.close)
        await connection.create_connection(
            lambda: _TunnelSession(protocol),
            door.host,
            RLOGIN_PORT,
            window=8 * READ_CHUNK_BYTES,
            max_pktsize=READ_CHUNK_BYTES,
        )
    except asyncssh.KeyImportError:
        raise DoorError("host_key is not an SSH public key. Add the door again.") from None
    except SASLPrepError as error:
        raise DoorError(f"The username is not valid for SSH. {error}.") from None
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed):
        raise DoorError(
            f"{door.host} did not present the key in host_key, so no password was sent."
            " If its sysop has changed the key, add the door again."
        ) from None
    except asyncssh.PermissionDenied:
        raise DoorError(f"{door.host} refused the username and password.") from None
    except asyncssh.Error as error:
        raise DoorError(f"The SSH link to {door.host} failed: {error.reason!r}.") from None


class _TunnelSession(asyncssh.SSHTCPSession[bytes]):
    """An adapter from an asyncssh TCP channel to `DoorTransport`."""

    def __init__(self, protocol: DoorProtocol) -> None:
        self._protocol = protocol

    def connection_made(self, chan: asyncssh.SSHTCPChannel[bytes]) -> None:
        self._channel = chan

    def session_started(self) -> None:
        self._protocol.connection_made(self)

    def data_received(self, data: bytes, datatype: Any) -> None:
        self._protocol.data_received(data)

    def eof_received(self) -> bool:
        self._protocol.connection_lost()
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.connection_lost()

    def write(self, data: bytes) -> None:
        if (
            not self._channel.is_closing()
            and self._channel.get_write_buffer_size() < MAX_WRITE_BUFFER_BYTES
        ):
            with suppress(BrokenPipeError):
                self._channel.write(data)

    def pause_reading(self) -> None:
        self._channel.pause_reading()

    def resume_reading(self) -> None:
        self._channel.resume_reading()
