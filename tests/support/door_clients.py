"""Clients for calls that come from a BBS: the `door` process and the DoorParty SSH link."""

import asyncio
import contextlib
import os
import socket

from doorserver.accounts.boards import add_board, hash_secret
from doorserver.terminal.charsets import Charset
from doorserver.transports.connect import load_relay_host_key
from doorserver.transports.ssh import asyncssh
from doorserver.transports.stream_protocol import SocketSink, StreamCallProtocol
from tests.support.external_programs import require_program
from tests.support.process import DOORSERVER_COMMAND
from tests.support.terminal import TIMEOUT_SECONDS, TerminalClient

BOARD_SECRET = "open sesame"
_SECRET_HASH = hash_secret(BOARD_SECRET)


def add_trusted_boards(board, *tags):
    with board.installation.database.write() as db:
        for tag in tags:
            add_board(db, board.clock(), tag).secret_hash = _SECRET_HASH


def write_door32(directory, alias="Owl", user_number=12, minutes=45, socket_handle=-1, ansi=1):
    path = directory / f"node{user_number}" / "door32.sys"
    path.parent.mkdir(exist_ok=True)
    lines = (
        2,  # connection type: telnet
        socket_handle,
        38400,  # baud rate
        "Example BBS",
        user_number,
        "A Name",
        alias,
        50,  # security level
        minutes,
        ansi,
        1,  # node number
    )
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode("cp437"))
    return path


async def connect_with_handshake(connection_manager, handshake_result):
    """Start a call that returns `handshake_result`, and return the client's streams.

    Like a door call, it has no address, but it needs no relay or drop file.
    """

    class StubCall(StreamCallProtocol):
        async def perform_handshake(self, caller):
            return handshake_result

        def data_received(self, data):
            if self.caller:
                self.caller.feed(data)

        def connection_made(self, transport):
            self._sink = SocketSink(transport, connection_manager.limits)
            self.caller = connection_manager.admit_call(self, "door", None, self.perform_handshake)

    client_socket, server_socket = socket.socketpair()
    await asyncio.get_running_loop().connect_accepted_socket(
        lambda: StubCall(connection_manager, "door"), server_socket
    )
    return await asyncio.open_connection(sock=client_socket)


class DoorClients(contextlib.AsyncExitStack):
    """A context manager that runs commands on ptys, as a BBS does, and kills them on exit."""

    def __init__(self, temp_directory):
        super().__init__()
        self.temp_directory = temp_directory

    async def spawn_command(
        self, *arguments, env=(), charset=Charset.CP437, command=DOORSERVER_COMMAND, **options
    ):
        """Run `command` on a new pty. Return a `TerminalClient` with a `process` attribute."""
        master_fd, slave_fd = os.openpty()
        process = await asyncio.create_subprocess_exec(
            require_program("setsid"),
            "--ctty",
            *command,
            *map(str, arguments),
            **{"stdin": slave_fd, "stdout": slave_fd, "stderr": slave_fd} | options,
            env=os.environ | dict(env),
        )
        os.close(slave_fd)
        terminal = await TerminalClient.from_pty(master_fd, charset=charset)
        terminal.process = process
        self.push_async_callback(self._close_terminal, terminal)
        return terminal

    async def spawn_door(self, alias="Owl", user_number=12, *arguments, **options):
        return await self.spawn_command(
            "door", write_door32(self.temp_directory, alias, user_number), *arguments, **options
        )

    def build_connect_options(self, server, tag="ABC", secret=BOARD_SECRET):
        """Return the arguments and environment for a `door` that connects to `server` by TCP."""
        environment = {
            "DOORSERVER_DATA_DIR": str(self.temp_directory / "elsewhere"),
            "DOORSERVER_BOARD_SECRET": secret,
            "DOORSERVER_HOST_KEY": load_relay_host_key(server.board.data_dir).fingerprint,
        }
        return ["--connect", f"127.0.0.1:{server.ports['connect']}", "--board", tag], environment

    async def open_ssh_link(
        self, server, tag="ABC", secret=BOARD_SECRET, source="127.0.0.1", **options
    ):
        connection = asyncssh.connect(
            "127.0.0.1",
            server.ports["ssh"],
            local_addr=(source, 0),
            username=tag,
            password=secret,
            known_hosts=None,
            client_keys=None,
            agent_path=None,
            config=None,
            **options,
        )
        return await self.enter_async_context(connection)

    async def connect_link_caller(
        self, link, name="[ABC]Owl", terminal_type="ansi-bbs", destination=("127.0.0.1", 513)
    ):
        reader, writer = await link.open_connection(*destination)
        terminal = TerminalClient(reader, writer, charset=Charset.CP437, telnet=False)
        self.push_async_callback(self._close_terminal, terminal)
        terminal.send(f"\0anything\0{name}\0{terminal_type}\0".encode())
        return terminal

    async def _close_terminal(self, terminal):
        with contextlib.suppress(asyncssh.Error):
            await terminal.close()
        if process := getattr(terminal, "process", None):
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def wait_for_exit_code(terminal):
    terminal.type_keys(" ")  # dismiss the final message
    return await asyncio.wait_for(terminal.process.wait(), TIMEOUT_SECONDS)
