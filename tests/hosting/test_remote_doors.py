"""Remote doors, tested against a second doorserver and mock servers on loopback."""

import asyncio
import logging
import socket

import asyncssh
import pytest

from tests.support.board import Board
from tests.support.hosting import enter_door, get_door_failure_logs, write_door_config
from tests.support.terminal import PASSWORD

SECRET = "open sesame"


def write_remote_door(board, port, protocol, **door_settings):
    write_door_config(
        board, "far", kind="remote", host="127.0.0.1", port=port, protocol=protocol, **door_settings
    )


@pytest.fixture
async def remote_server(tmp_path):
    board = Board(tmp_path / "far")
    board.update_settings(board={"name": "Far Away"}, rlogin={"enabled": True})
    assert (
        board.seed_month()
        .run_command("board", "add", "ABC", "--secret-stdin", stdin=SECRET)
        .exit_code
        == 0
    )
    async with board.run_server() as server:
        yield server
    board.close()


async def test_rlogin_door_logs_in_to_remote_doorserver_without_logging_secret(
    server, remote_server, caplog
):
    caplog.set_level(logging.DEBUG)
    write_remote_door(
        server.board, remote_server.ports["rlogin"], "rlogin", tag="ABC", secret=SECRET
    )
    ada = await enter_door(await server.log_in("Ada"), "Far Away", "[ABC]Ada")
    await ada.type_and_expect("w", "WHO'S ONLINE")
    await ada.close()
    await asyncio.wait(remote_server.connection_manager.calls.values(), timeout=30)
    assert not remote_server.connection_manager.calls
    assert SECRET not in caplog.text


async def test_telnet_door_negotiates_terminal_with_remote_doorserver(server, remote_server):
    write_remote_door(server.board, remote_server.ports["telnet"], "telnet")
    remote_server.board.ensure_player("Grace")
    ada = await enter_door(await server.log_in("Ada"), "Handle:")
    await ada.type_and_expect(f"Grace\r{PASSWORD}\r", "LOBBY", "Far Away")
    [caller] = remote_server.connection_manager.calls
    assert (caller.terminal_type, caller.display.size) == ("ansi-bbs", (80, 24))


async def test_telnet_environment_request_gets_tagged_alias(server):
    async def handle_connection(reader, writer):
        writer.write(b"\xff\xfd\x27\xff\xfa\x27\x01\xff\xf0")
        negotiation = await reader.readuntil(b"\xff\xf0")
        writer.write(b"Welcome " + negotiation.partition(b"USER\x01")[2][:-2])
        writer.write(b" typed %r" % await reader.readexactly(3))
        await reader.read(1)
        writer.close()

    async with await asyncio.start_server(handle_connection, "127.0.0.1", 0) as mock_server:
        write_remote_door(server.board, mock_server.sockets[0].getsockname()[1], "telnet")
        ada = await enter_door(await server.log_in("Ada"), "Welcome [TCR]Ada")
        await ada.type_and_expect("y\r", r"typed b'y\r\x00'")
        await ada.type_and_expect("x", "DOORS")


@pytest.mark.parametrize(
    ("door_settings", "handle", "expected_fields"),
    [
        ({}, "Ada", "Ada|[TCR]Ada|ansi-bbs/38400"),
        ({"terminal": "xtrn=LORD"}, "Ada", "Ada|[TCR]Ada|xtrn=LORD"),
        ({"terminal": "ansi/9600"}, "Ada", "Ada|[TCR]Ada|ansi/9600"),
        ({"send_tag": False, "secret": "s"}, "Ada", "s|Ada|ansi-bbs/38400"),
        ({"send_tag": False, "secret": "s"}, "4x4", "s|P#2 4x4|ansi-bbs/38400"),
    ],
)
async def test_rlogin_handshake_follows_terminal_and_send_tag(
    server, door_settings, handle, expected_fields
):
    async def handle_connection(reader, writer):
        fields = [(await reader.readuntil(b"\0"))[:-1] for _ in range(4)]
        writer.write(b"\0<" + b"|".join(fields[1:]) + b">")
        writer.close()

    async with await asyncio.start_server(handle_connection, "127.0.0.1", 0) as mock_server:
        port = mock_server.sockets[0].getsockname()[1]
        write_remote_door(server.board, port, "rlogin", **door_settings)
        await enter_door(await server.log_in(handle), f"<{expected_fields}>")


async def test_unreachable_server_shows_summary_and_logs_cause(server, caplog):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    write_remote_door(server.board, port, "rlogin")
    ada = await enter_door(await server.log_in("Ada"), "Far could not be opened.")
    await ada.type_and_expect("\r", "LOBBY")
    assert "cannot be reached: connection refused" in get_door_failure_logs(caplog)[0]


async def test_invalid_ssh_username_shows_summary_and_logs_cause(server, caplog):
    key = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode().strip()
    account = {"username": "GROẞ", "password": SECRET, "host_key": key}
    write_remote_door(server.board, server.ports["telnet"], "doorparty", **account)
    await enter_door(await server.log_in("Ada"), "Far could not be opened.")
    assert (
        r"The username is not valid for SSH. Unassigned character: '\u1e9e'"
        in get_door_failure_logs(caplog)[0]
    )


class MockDoorPartyServer(asyncssh.SSHServer):
    def __init__(self, passwords):
        self.passwords = passwords

    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        self.passwords.append(password)
        return (username, password) == ("abc", SECRET)

    def connection_requested(self, dest_host, dest_port, orig_host, orig_port):
        async def handle_rlogin(reader, writer):
            fields = [await reader.readuntil(b"\0") for _ in range(4)]
            writer.write(b"\0Port %d, %s\r\n" % (dest_port, b"".join(fields).replace(b"\0", b"|")))
            writer.write(b"Heard " + await reader.readexactly(2))
            await reader.read(1)
            writer.close()

        return handle_rlogin


async def test_doorparty_host_key_is_pinned_and_changed_key_is_rejected(server, caplog):
    board = server.board
    passwords = []

    def start_doorparty_server(port):
        keys = [asyncssh.generate_private_key("ssh-ed25519")]
        return asyncssh.listen(
            "127.0.0.1",
            port,
            server_factory=lambda: MockDoorPartyServer(passwords),
            server_host_keys=keys,
        )

    async with start_doorparty_server(0) as listener:
        port = listener.get_port()
        add_result = await asyncio.to_thread(
            board.run_command,
            *("hosted", "add", "far", f"doorparty://127.0.0.1:{port}"),
            stdin=f"ABC\nabc\n{SECRET}\ny\n",
        )
        assert add_result.exit_code == 0, add_result.stderr
        assert "SHA256:" in add_result.stderr
        ada = await enter_door(await server.log_in("Ada"), "Port 513, |Ada|[ABC]Ada|ansi-bbs|")
        await ada.type_and_expect("hi", "Heard hi")
        await ada.type_and_expect("x", "DOORS")
    async with start_doorparty_server(port):
        await ada.type_and_expect("1", "Far could not be opened.")
    assert passwords == [SECRET]
    assert "did not present the key" in get_door_failure_logs(caplog)[0]
    assert SECRET not in caplog.text + add_result.stdout + add_result.stderr
    assert (board.data_dir / "hosted" / "far.toml").stat().st_mode & 0o777 == 0o600
