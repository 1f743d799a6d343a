"""Tests of each limit over every transport."""

import asyncio
import contextlib
import shutil
import ssl

import pytest

from doorserver.accounts.player_info import PlayerInfo
from doorserver.db.models import Player
from doorserver.services.handshake import HandshakeResult
from doorserver.terminal.charsets import Charset
from doorserver.transports import tcp_listener
from doorserver.transports.ssh import asyncssh
from doorserver.transports.ssh.crypto import load_host_keys
from tests.support.board import wait_until
from tests.support.door_clients import connect_with_handshake
from tests.support.terminal import PASSWORD, TerminalClient
from tests.support.transports import (
    ENABLED,
    SECOND_ADDRESS,
    RawSocketClient,
    count_stored_moves,
    run_checked_server,
    write_certificate,
)
from tests.support.web_client import WebClient

NETWORK_TRANSPORTS = ["telnet", "tls", "rlogin", "ssh", "page", "ftelnet"]
parametrize_network_transports = pytest.mark.parametrize("transport_name", NETWORK_TRANSPORTS)
# A door call has no address, and its caller is already authenticated by the BBS.
parametrize_all_transports = pytest.mark.parametrize(
    "transport_name", [*NETWORK_TRANSPORTS, "door"]
)


@pytest.fixture(scope="module")
def key_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("credentials")
    load_host_keys(directory)
    write_certificate(directory)
    return directory


@pytest.fixture
def limited_server(board, transport_name, key_directory, monkeypatch):
    """Provide a context manager that runs a server with given limits and no exempt addresses.

    It yields a `TransportClient` for `transport_name`.
    """
    monkeypatch.setattr("doorserver.accounts.authenticator.INITIAL_DELAY_SECONDS", 0)
    shutil.copytree(key_directory, board.data_dir, dirs_exist_ok=True)
    board.ensure_player("Ada")
    section = {"page": "web", "ftelnet": "web", "door": "telnet"}.get(
        transport_name, transport_name
    )

    @contextlib.asynccontextmanager
    async def run_server(**limits):
        settings = {section: ENABLED, "limits": {"exempt": []} | limits}
        async with (
            run_checked_server(board, **settings) as server,
            contextlib.AsyncExitStack() as exit_stack,
        ):
            yield TransportClient(transport_name, server, exit_stack)

    return run_server


class TransportClient:
    def __init__(self, name, server, exit_stack):
        self.name = name
        self.server = server
        self._exit_stack = exit_stack

    async def connect_terminal(self, username="new", password=PASSWORD):
        """Return a connected terminal. Only SSH uses `username` and `password`."""
        server = self.server
        if self.name in ("page", "ftelnet"):
            web_client = await self._exit_stack.enter_async_context(WebClient(server))
            return await web_client.connect_terminal("/call" if self.name == "page" else "/telnet")
        if self.name == "ssh":
            streams = await self._open_ssh_streams(username, password)
        elif self.name == "door":
            streams = await self._open_door_streams()
        else:
            certificate = server.board.data_dir / "certificate.pem"
            ssl_context = (
                ssl.create_default_context(cafile=certificate) if self.name == "tls" else None
            )
            streams = await asyncio.open_connection(
                "127.0.0.1", server.ports[self.name], ssl=ssl_context
            )
        terminal = TerminalClient(*streams, telnet=self.name in ("telnet", "tls"))
        if self.name == "rlogin":
            terminal.send(b"\0\0\0xterm/9600\0")
        server.terminals.append(terminal)
        return terminal

    async def log_in(self):
        terminal = await self.connect_terminal("Ada")
        if self.name not in ("ssh", "door"):
            await terminal.log_in("Ada")
        await terminal.expect_text("LOBBY")
        return terminal

    async def read_rejection(self):
        try:
            return await read_disconnect_message(await self.connect_terminal())
        except asyncssh.DisconnectError as error:
            return error.reason

    async def send_wrong_password(self):
        if self.name == "ssh":
            with pytest.raises(asyncssh.Error):
                await self.connect_terminal("Ada", "a wrong guess")
        else:
            terminal = await self.connect_terminal()
            await terminal.expect_text("Handle:")
            terminal.type_keys("Ada\ra wrong guess\r")

    async def _open_ssh_streams(self, username, password):
        options = dict.fromkeys(["known_hosts", "client_keys", "agent_path", "config", "gss_host"])
        connection = await self._exit_stack.enter_async_context(
            asyncssh.connect(
                "127.0.0.1",
                self.server.ports["ssh"],
                username=username,
                password=password,
                **options,
            )
        )
        writer, reader, _ = await connection.open_session(term_type="xterm", encoding=None)
        return reader, writer

    async def _open_door_streams(self):
        board = self.server.board
        ada = board.read(
            lambda db, player_id: db.get_one(Player, player_id), board.ensure_player("Ada")
        )
        return await connect_with_handshake(
            self.server.connection_manager,
            HandshakeResult(PlayerInfo.from_row(ada), charset=Charset.UTF8),
        )


async def read_disconnect_message(terminal):
    return " ".join((await terminal.expect_disconnect()).split())


@parametrize_network_transports
@pytest.mark.parametrize(
    ("limit", "expected_message"),
    [
        ("calls", "All our lines are busy"),
        ("calls_per_address", "too many calls from your address"),
        ("calls_not_logged_in", "Too many callers are logging in"),
    ],
)
async def test_call_over_limit_is_rejected_with_reason_and_first_call_continues(
    limited_server, limit, expected_message
):
    async with limited_server(**{limit: 1}) as client:
        first_terminal = await client.server.connect_terminal()
        await first_terminal.expect_text("Handle:")
        assert expected_message in await client.read_rejection()
        await first_terminal.log_in("Ada")
        await first_terminal.close()
        await wait_until(lambda: not client.server.connection_manager.calls)
        await client.log_in()


@parametrize_network_transports
async def test_login_timeout_disconnects_the_call(limited_server):
    async with limited_server() as client:
        terminal = await client.connect_terminal()
        await terminal.expect_text("Handle:")
        [caller] = client.server.connection_manager.calls
        deadline, disconnect_message = caller.timer.deadline
        assert (
            0
            < deadline - asyncio.get_running_loop().time()
            < client.server.connection_manager.limits.login_seconds
        )
        caller.set_deadline(0, disconnect_message)
        assert "took too long to log in" in await read_disconnect_message(terminal)


@parametrize_network_transports
async def test_failed_logins_ban_the_address_and_not_the_player(limited_server):
    async with limited_server(failed_logins=1) as client:
        await client.send_wrong_password()
        await wait_until(lambda: client.server.connection_manager.get_rejection_reason("127.0.0.1"))
        if client.name == "tls":  # A banned address is disconnected before the TLS handshake.
            with pytest.raises(ConnectionError):
                await client.connect_terminal()
        else:
            assert "not accepted" in await client.read_rejection()
        await client.server.log_in("Ada", source=SECOND_ADDRESS)


@parametrize_network_transports
async def test_signup_over_address_limit_is_rejected(limited_server):
    async with limited_server(signups_per_address=1) as client:
        await client.server.connection_manager.services.authenticator.sign_up(
            "Bob", PASSWORD, "127.0.0.1"
        )
        terminal = await client.connect_terminal()
        if client.name != "ssh":
            await terminal.expect_text("Handle:")
            terminal.type_keys("new\r")
        await terminal.expect_text("Too many players have signed up from your address")


@parametrize_all_transports
async def test_move_limit_rejects_moves_and_idle_timeout_disconnects(limited_server):
    async with limited_server(moves_per_hand=2) as client:
        terminal = await client.log_in()
        await terminal.type_and_expect("1p\r\r\r", "had all its 2 moves")
        assert count_stored_moves(client.server.board) == 2
        [caller] = client.server.connection_manager.calls
        caller.timer.last_key_time -= client.server.connection_manager.limits.idle_seconds
        caller.set_deadline(None)  # makes the timer recheck the idle time
        assert "idle too long" in await read_disconnect_message(terminal)


@parametrize_all_transports
async def test_excessive_input_rate_disconnects_the_call(limited_server):
    async with limited_server() as client:
        terminal = await client.log_in()
        for _ in range(10):
            terminal.type_keys("\0" * 4000)
        assert "more input than anyone can type" in await read_disconnect_message(terminal)


@parametrize_all_transports
async def test_excessive_output_backlog_disconnects_the_call(limited_server):
    async with limited_server() as client:
        terminal = await client.log_in()
        terminal.screen.feed = lambda _: None  # pyte would take minutes to parse this output
        [caller] = client.server.connection_manager.calls
        # More than the kernel buffers. The terminal runs on this event loop, so it cannot read in
        # the meantime.
        for _ in range(1024):
            caller._sink.send(bytes(16384))
        await wait_until(lambda: not client.server.connection_manager.calls)


@pytest.mark.parametrize("transport_name", ["tls"])
async def test_tls_handshake_is_skipped_beyond_rejected_connection_limit(
    limited_server, monkeypatch
):
    monkeypatch.setattr(tcp_listener, "MAX_REJECTED_CONNECTIONS", 1)
    monkeypatch.setattr(tcp_listener, "REJECTION_TIMEOUT_SECONDS", 600)
    async with limited_server(calls=1) as client:
        await client.log_in()
        with RawSocketClient(client.server.ports["tls"]):
            await client.server.log.expect_line("refused", "busy")
            with pytest.raises(ConnectionError):
                await client.connect_terminal()
