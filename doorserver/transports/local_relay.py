"""The listener for local relays, on a Unix socket that only the server's user can open."""

import asyncio
import os
import socket
import struct
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import cast

from doorserver.accounts.boards import HOME_TAG
from doorserver.connection import Caller
from doorserver.protocols.relay import SOCKET_FILE_NAME, MessageType
from doorserver.services.handshake import HandshakeResult
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.transports.relay_server import RelayHello, RelayProtocol
from doorserver.transports.stream_protocol import SocketSink
from doorserver.transports.unix_listener import listen_on_unix_socket
from doorserver.utils.errors import RequestError

_UCRED_STRUCT = struct.Struct("iII")  # pid, uid, gid


class LocalRelayProtocol(RelayProtocol):
    """One call from a relay run by the server's user, whose board tag is trusted."""

    def __init__(self, connection_manager: ConnectionManager) -> None:
        super().__init__(connection_manager, "door")
        self._has_requested_admission = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._sink = SocketSink(cast(asyncio.Transport, transport), self._connection_manager.limits)
        self._peer_uid = _get_peer_uid(transport)

    def data_received(self, data: bytes) -> None:
        # Admission waits for the first byte, because `door` and `play` are counted separately.
        if not self._has_requested_admission:
            if self._connection_manager.drain.is_active:
                self._sink.close()  # with no answer, the relay serves its caller standalone
                return
            self._has_requested_admission = True
            is_play = data[0] == MessageType.PLAY
            self.hello_type = MessageType.PLAY if is_play else MessageType.DOOR
            self.caller = self._connection_manager.admit_call(
                self, "local" if is_play else "door", None, self.perform_handshake
            )
        super().data_received(data)

    def matches_settings(self, hello: RelayHello) -> bool:
        settings = self._connection_manager.services.settings
        is_same_file = not hello.config or Path(hello.config).resolve() == settings.file.resolve()
        return is_same_file and hello.database in (None, settings.database.url)

    async def identify_caller(self, caller: Caller, hello: RelayHello) -> HandshakeResult:
        if self._peer_uid and self._peer_uid != os.geteuid():  # root is allowed too
            raise RequestError(
                f"User {self._peer_uid} may not use the socket of another user's board."
            )
        if self.hello_type is MessageType.PLAY:
            return HandshakeResult(is_encrypted=True)
        return await self.identify_door_caller(hello.board or HOME_TAG, hello)


class StandaloneRelayProtocol(LocalRelayProtocol):
    """The single in-process call of `door` or `play` when no server handles it."""

    def __init__(self, connection_manager: ConnectionManager) -> None:
        super().__init__(connection_manager)
        self.closed_event = asyncio.Event()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.closed_event.set()


def listen_for_local_relays(
    connection_manager: ConnectionManager,
) -> AbstractAsyncContextManager[None]:
    return listen_on_unix_socket(
        connection_manager.services.settings.data_dir / SOCKET_FILE_NAME,
        lambda: LocalRelayProtocol(connection_manager),
        "doors will run standalone",
    )


def _get_peer_uid(transport: asyncio.BaseTransport) -> int | None:
    """Return the peer's user ID on Linux, for a check that is independent of file permissions."""
    if sys.platform != "linux":
        return None
    sock = transport.get_extra_info("socket")
    credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED_STRUCT.size)
    _, uid, _ = _UCRED_STRUCT.unpack(credentials)
    return int(uid)
