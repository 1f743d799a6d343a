"""SSH, tested with asyncssh's client. test_real_clients.py covers OpenSSH."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from doorserver.accounts import authenticator
from doorserver.accounts.passwords import hash_password
from doorserver.accounts.players import add_player
from doorserver.db.models import PlayerStatus
from doorserver.transports.ssh import asyncssh, protocol
from doorserver.transports.ssh.crypto import HOST_KEY_ALGORITHMS, load_host_keys
from doorserver.utils.errors import RequestError
from tests.support.board import wait_until
from tests.support.terminal import PASSWORD, TerminalClient
from tests.support.transports import (
    ENABLED,
    SECOND_ADDRESS,
    RawSocketClient,
    assert_enter_plays_one_move,
    ban_address,
    count_stored_moves,
    run_checked_server,
)

pytestmark = pytest.mark.lowest


@pytest.fixture
def server_factory(board, installed_host_keys, monkeypatch):
    monkeypatch.setattr(authenticator, "INITIAL_DELAY_SECONDS", 0.0001)
    board.ensure_player("Ada")
    return lambda **limits: run_checked_server(board, ssh=ENABLED, limits=limits)


class PasswordListClient(asyncssh.SSHClient):
    def __init__(self, *passwords):
        self.passwords = list(passwords)
        self.banners = ""

    def password_auth_requested(self):
        return self.passwords.pop(0) if self.passwords else None

    def auth_banner_received(self, msg, lang):
        self.banners += msg


def connect_ssh(server, user="Ada", client=None, source="127.0.0.1", client_keys=None):
    return asyncssh.connect(
        "127.0.0.1",
        server.ports["ssh"],
        local_addr=(source, 0),
        username=user,
        client_factory=lambda: client or PasswordListClient(PASSWORD),
        known_hosts=None,
        client_keys=client_keys,
        agent_path=None,
        config=None,
        gss_host=None,
        x509_trusted_certs=None,
    )


async def open_terminal(server, connection, terminal_type="xterm", **options):
    writer, reader, _ = await connection.open_session(
        term_type=terminal_type, encoding=None, **options
    )
    server.terminals.append(TerminalClient(reader, writer, telnet=False))
    return server.terminals[-1]


async def test_valid_credentials_skip_the_title_screen(server_factory, board):
    async with server_factory() as server, connect_ssh(server, "ADA") as connection:
        terminal = await open_terminal(server, connection, "x\x1b[2Jterm" + "m" * 99)
        await terminal.expect_text("LOBBY", "Ada")
        assert [caller.terminal_type for caller in server.connection_manager.calls] == [
            ("x[2Jterm" + "m" * 99)[:40]
        ]
        await assert_enter_plays_one_move(terminal, board)
        terminal.type_keys("qg")
        await terminal.expect_disconnect()
        assert b"Handle:" not in terminal.received
        assert terminal.writer.channel.get_exit_status() == 0
        await server.log.expect_line("transport=ssh player=Ada", "ending=goodbye")


async def test_user_name_new_signs_up_without_password_and_can_log_in_again(server_factory):
    password = "½ a µ of café"
    async with server_factory() as server:
        async with connect_ssh(server, "New", PasswordListClient()) as connection:
            terminal = await open_terminal(server, connection)
            assert "does not encrypt" not in await terminal.expect_text("SIGN UP", "Handle:")
            await terminal.type_and_expect(f"Zoë B\r{password}\r{password}\r", "LOBBY")
        async with connect_ssh(server, "zoë b", PasswordListClient(password)) as connection:
            await (await open_terminal(server, connection)).expect_text("LOBBY", "Zoë B")


async def test_piped_keys_without_pty_are_processed(server_factory, board):
    async with server_factory() as server, connect_ssh(server) as connection:
        result = await connection.run(input=b"1p\n\n", encoding=None)
        assert b"Score" in result.stdout and count_stored_moves(board) == 1


async def test_wrong_password_shows_banner_and_allows_retry(server_factory):
    client = PasswordListClient("wrong guess", PASSWORD)
    async with server_factory() as server, connect_ssh(server, client=client):
        assert "do not match" in client.banners and "user name new" in client.banners
        assert server.log.find_lines("login-failed", "transport=ssh")
        assert not server.log.find_lines("wrong guess")


async def test_pending_player_gets_approval_banner(server_factory, board):
    board.write(add_player, board.clock(), "Bob", hash_password(PASSWORD), PlayerStatus.PENDING)
    async with server_factory() as server:
        with pytest.raises(asyncssh.PermissionDenied):
            await connect_ssh(server, "Bob", client := PasswordListClient(PASSWORD))
        assert "approval" in client.banners


async def test_call_ends_after_five_attempts_and_failures_ban_the_address(server_factory):
    async with server_factory(failed_logins=7) as server:
        with pytest.raises(asyncssh.DisconnectError, match="too many tries"):
            await connect_ssh(server, "Nobody", PasswordListClient(*"abcdefgh"), SECOND_ADDRESS)
        with pytest.raises(asyncssh.DisconnectError):
            await connect_ssh(server, "Ada", PasswordListClient("a", "b", PASSWORD), SECOND_ADDRESS)
        assert len(server.log.find_lines("login-failed")) == 7
        await wait_until(lambda: server.connection_manager.get_rejection_reason(SECOND_ADDRESS))
        with RawSocketClient(server.ports["ssh"], SECOND_ADDRESS) as raw_client:
            await raw_client.read_until(b"not accepted")


async def test_disconnect_during_verification_counts_as_failure(server_factory, monkeypatch):
    verification_started = asyncio.Event()
    client_disconnected = asyncio.Event()

    async def reject_after_disconnect(*_):
        verification_started.set()
        await client_disconnected.wait()

    monkeypatch.setattr(
        authenticator.Authenticator, "verify_password_hash", reject_after_disconnect
    )
    async with server_factory() as server:
        connect_task = asyncio.ensure_future(connect_ssh(server, source=SECOND_ADDRESS))
        await verification_started.wait()
        connect_task.cancel()
        await wait_until(
            lambda: all(
                caller.has_ended and not caller.disconnect_message
                for caller in server.connection_manager.calls
            )
        )
        client_disconnected.set()
        await server.log.expect_line(f"login-failed address={SECOND_ADDRESS}")


@pytest.mark.parametrize("session_options", [{"command": "true"}, {"subsystem": "sftp"}])
async def test_commands_and_subsystems_are_rejected(server_factory, session_options):
    async with server_factory() as server, connect_ssh(server) as connection:
        with pytest.raises(asyncssh.ChannelOpenError):
            await connection.open_session(**session_options)
        await server.log.expect_line("transport=ssh", "a terminal only")


async def test_forwarding_and_second_session_are_rejected(server_factory, board, tmp_path):
    async with server_factory() as server, connect_ssh(server) as connection:
        terminal = await open_terminal(server, connection, env={"NAME": "value"})
        await terminal.expect_text("LOBBY")
        for open_channel in (
            lambda: connection.open_connection("127.0.0.1", server.ports["telnet"]),
            lambda: connection.open_unix_connection(str(tmp_path / "socket")),
            connection.open_session,
        ):
            with pytest.raises(asyncssh.ChannelOpenError):
                await open_channel()
        with pytest.raises(asyncssh.ChannelListenError):
            await connection.start_server(lambda *_: None, "127.0.0.1", 0)
        with pytest.raises(asyncssh.ChannelListenError):
            await connection.start_unix_server(lambda: None, str(tmp_path / "socket"))
        send_request = terminal.writer.channel._make_request
        encode_string = asyncssh.packet.String
        assert not await send_request(b"auth-agent-req@openssh.com")
        assert not await send_request(
            b"x11-req", b"\0", encode_string("MIT-MAGIC-COOKIE-1"), encode_string("00"), bytes(4)
        )
        await assert_enter_plays_one_move(terminal, board)
        (caller,) = server.connection_manager.calls
        assert not caller._sink._session._channel.get_environment_bytes()


@pytest.mark.parametrize("flood_type", ["keys", "padding"])
async def test_input_flood_ends_the_call(server_factory, flood_type):
    async with server_factory() as server, connect_ssh(server) as connection:
        terminal = await open_terminal(server, connection)
        await terminal.expect_text("LOBBY")
        for _ in range(40):
            if flood_type == "keys":
                terminal.send(b"\0" * 1000)
            else:
                connection.send_debug("x" * 8000)
        await server.log.expect_line("transport=ssh", "more input than anyone can type")


async def test_repeated_key_exchanges_end_the_call(server_factory):
    async with (
        server_factory(input_bytes_per_second=10**6) as server,
        connect_ssh(server) as connection,
    ):
        (caller,) = server.connection_manager.calls
        for _ in range(200):
            if not caller.has_ended:
                connection._send_kexinit()
                connection._kexinit_sent = True
                await wait_until(lambda: connection._kex_complete or caller.disconnect_message)
        await server.log.expect_line("transport=ssh", "more input than anyone can type")


async def test_full_window_skips_frames_and_recovers(server_factory):
    async with server_factory() as server, connect_ssh(server) as connection:
        writer, reader, _ = await connection.open_session(
            term_type="xterm", encoding=None, window=1024
        )
        writer.write(b"\x1b[1;2R1p" + b"\x0c" * 60 + b"q")
        (caller,) = server.connection_manager.calls
        await wait_until(lambda: caller.display.is_sending and not caller.has_pending_keys)
        assert caller._sink._session.unsent_byte_count < 24_000
        server.terminals.append(TerminalClient(reader, writer, telnet=False))
        await server.terminals[-1].expect_text("Main Menu")


async def test_output_deferred_by_unfinished_key_exchange_is_bounded(server_factory):
    async with (
        server_factory(output_backlog_bytes=32768) as server,
        connect_ssh(server) as connection,
    ):
        terminal = await open_terminal(server, connection)
        await terminal.type_and_expect("1p", "Score 0")
        connection._transport.pause_reading()
        connection._send_kexinit()
        connection._kex_complete = True  # so that the client keeps sending keys
        terminal.type_keys("\x0c" * 200)
        await wait_until(lambda: not server.connection_manager.calls)


@pytest.mark.parametrize(
    "data", [b"GET /secret HTTP/1.1\r\n", b"secret" * 2000, b"SSH-2.0-x\r\n" + b"\xffsecret" * 9]
)
async def test_malformed_handshake_is_rejected_with_its_cause(server_factory, data):
    async with server_factory() as server:
        with RawSocketClient(server.ports["ssh"]) as raw_client:
            await raw_client.send(data)
            await raw_client.read_until()
        await server.log.expect_line(
            "refused", "transport=ssh", "The SSH handshake failed: Protocol"
        )
        assert not server.log.find_lines("secret")


async def test_unfinished_handshake_is_counted_and_can_be_banned(server_factory):
    async with server_factory(calls_per_address=1) as server:
        with RawSocketClient(server.ports["ssh"], SECOND_ADDRESS) as silent_client:
            await silent_client.read_until(b"SSH-2.0-doorserver\r\n")
            with RawSocketClient(server.ports["ssh"], SECOND_ADDRESS) as second_client:
                await second_client.read_until(b"too many calls from your address")
            await ban_address(server, SECOND_ADDRESS)
            assert b"not accepted" in await silent_client.read_until()


async def test_rejected_connections_are_limited_in_count_input_and_time(
    server_factory, monkeypatch
):
    monkeypatch.setattr(protocol, "MAX_REJECTED_CONNECTIONS", 1)
    monkeypatch.setattr(protocol, "LINGER_SECONDS", 600)
    async with server_factory() as server:
        await ban_address(server, SECOND_ADDRESS)
        with RawSocketClient(server.ports["ssh"], SECOND_ADDRESS) as lingering_client:
            await lingering_client.read_until(b"not accepted")
            with RawSocketClient(server.ports["ssh"], SECOND_ADDRESS) as excess_client:
                assert b"not accepted" in await excess_client.read_until()
            await lingering_client.send(b"x" * 2 * protocol.MAX_REJECTED_INPUT_BYTES)
            await lingering_client.read_until()
        monkeypatch.setattr(protocol, "LINGER_SECONDS", 0.01)
        with RawSocketClient(server.ports["ssh"], SECOND_ADDRESS) as silent_client:
            assert b"not accepted" in await silent_client.read_until()


async def test_unfinished_handshake_times_out(server_factory):
    async with server_factory(login_seconds=0.05) as server:
        with RawSocketClient(server.ports["ssh"]) as raw_client:
            assert b"too long to log in" in await raw_client.read_until()


async def test_shutdown_notifies_the_caller(server_factory):
    async with server_factory() as server, connect_ssh(server) as connection:
        terminal = await open_terminal(server, connection)
        await terminal.expect_text("LOBBY")
        await server.connection_manager.close()
        assert "shutting down" in await terminal.expect_disconnect()


def test_concurrent_key_generation_yields_same_private_keys(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(load_host_keys, [tmp_path] * 3)
    assert others == [first, first] and load_host_keys(tmp_path) == first
    modes = {key_path.name: key_path.stat().st_mode & 0o777 for key_path in tmp_path.iterdir()}
    assert modes == dict.fromkeys(HOST_KEY_ALGORITHMS, 0o600)


def test_invalid_host_key_raises_and_is_not_replaced(tmp_path, host_key_directory):
    key_path = tmp_path / "ssh_host_ed25519_key"
    for content, expected_message in [
        (b"", "is damaged"),
        ((host_key_directory / key_path.name).read_bytes()[:100], "is damaged"),
        ((host_key_directory / "ssh_host_rsa_key").read_bytes(), "ssh-ed25519 is needed"),
    ]:
        key_path.write_bytes(content)
        with pytest.raises(RequestError, match=expected_message):
            load_host_keys(tmp_path)
        assert key_path.read_bytes() == content


def test_import_prints_no_warnings():
    command = [sys.executable, "-c", "import doorserver.transports.ssh"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
