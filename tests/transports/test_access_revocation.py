"""Revoking access ends logins in progress, on every transport."""

import asyncio
import shutil
from contextlib import asynccontextmanager

import pytest
from sqlalchemy import select

from doorserver.accounts.passwords import verify_password
from doorserver.community.calls import disconnect_player
from doorserver.db.models import Call, Player
from tests.support.board import wait_until
from tests.support.door_clients import BOARD_SECRET, add_trusted_boards
from tests.support.drop_files import resolve_door32_player
from tests.support.terminal import PASSWORD, TIMEOUT_SECONDS, TerminalClient
from tests.support.transports import ENABLED, run_checked_server
from tests.support.web_client import WebClient

RESET_PASSWORD_COMMAND = ("user", "password", "Ada", "--password-stdin")
PLAYER_REVOCATIONS = {
    "password": (RESET_PASSWORD_COMMAND, "has just been changed"),
    "ban": (("user", "ban", "Ada"), "has been banned"),
    "delete": (("user", "delete", "Ada", "--yes"), "has just been changed"),
    "merge": (("user", "merge", "Ada", "Bob", "--yes"), "has just been changed"),
}
BOARD_REVOCATIONS = {
    "secret": (("board", "set", "ABC", "--secret-stdin"), "link to this door has been ended"),
    "address": (("board", "set", "ABC", "--allow", "192.0.2.7"), "link to this door has been"),
    "remove": (("board", "remove", "ABC", "--yes"), "no longer sends callers"),
    "ban": (("user", "ban", "[ABC]Owl"), "has been banned"),
}


@pytest.fixture
def server_factory(host_key_directory):
    def start_server(board):
        shutil.copytree(host_key_directory, board.data_dir, dirs_exist_ok=True)
        add_trusted_boards(board, "ABC")
        board.ensure_player("Ada")
        board.ensure_player("Bob")
        return run_checked_server(board, ssh=ENABLED, web=ENABLED, rlogin=ENABLED, connect=ENABLED)

    return start_server


def run_sysop_command(board, command):
    result = board.run_command(*command, stdin="something else")
    assert result.exit_code == 0, result.stderr


def list_call_ids(board):
    return board.read(lambda db: db.scalars(select(Call.id)).all())


@asynccontextmanager
async def pause_before_presence_join(server):
    """Pause authenticated logins until the block exits. Yield a function that waits for one."""
    presence = server.connection_manager.services.presence
    authenticated_event = asyncio.Event()
    release_event = asyncio.Event()
    add_player = presence.add_player

    async def join_after_release(*arguments):
        authenticated_event.set()
        await release_event.wait()
        return await add_player(*arguments)

    presence.add_player = join_after_release
    try:
        yield lambda: asyncio.wait_for(authenticated_event.wait(), TIMEOUT_SECONDS)
    finally:
        presence.add_player = add_player
        release_event.set()


async def connect_rlogin(server, first_field, second_field):
    server.terminals.append(await TerminalClient.connect(server.ports["rlogin"], telnet=False))
    server.terminals[-1].send(f"\0{first_field}\0{second_field}\0xterm\0".encode())
    return server.terminals[-1]


async def log_in_player(login_method, server, web_client):
    if login_method == "rlogin":
        return await connect_rlogin(server, PASSWORD, "Ada")
    if login_method == "cookie":
        return await web_client.connect_play_socket(await web_client.sign_in("Ada"))
    terminal = await server.connect_terminal()
    await terminal.expect_text("Handle:")
    terminal.type_keys(f"Ada\r{PASSWORD}\r")
    return terminal


async def log_in_board_caller(login_method, server, doors):
    if login_method == "rlogin":
        return await connect_rlogin(server, BOARD_SECRET, "[ABC]Owl")
    if login_method == "link":
        return await doors.connect_link_caller(await doors.open_ssh_link(server))
    arguments, env = (
        doors.build_connect_options(server)
        if login_method == "connect"
        else (["--board", "ABC"], {})
    )
    return await doors.spawn_door("Owl", 7, *arguments, env=env)


async def read_disconnect_message(terminal):
    screen = await terminal.expect_disconnect()
    return (
        terminal.control_messages["end"]["why"] if hasattr(terminal, "control_messages") else screen
    )


@pytest.mark.parametrize("revocation", PLAYER_REVOCATIONS)
async def test_revocation_before_ssh_session_opens_ends_the_call(
    server_factory, multi_backend_board, doors, revocation
):
    command, expected_message = PLAYER_REVOCATIONS[revocation]
    async with server_factory(multi_backend_board) as server:
        connection = await doors.open_ssh_link(server, "Ada", PASSWORD)
        run_sysop_command(multi_backend_board, command)
        writer, reader, _ = await connection.open_session(term_type="xterm", encoding=None)
        server.terminals.append(terminal := TerminalClient(reader, writer, telnet=False))
        await terminal.expect_text(expected_message)
        await terminal.expect_disconnect()
    assert not list_call_ids(multi_backend_board)


@pytest.mark.parametrize("login_method", ["telnet", "rlogin", "cookie"])
async def test_password_reset_after_verification_rejects_the_login(
    server_factory, board, login_method
):
    async with server_factory(board) as server, WebClient(server) as web_client:
        async with pause_before_presence_join(server) as wait_for_authentication:
            terminal = await log_in_player(login_method, server, web_client)
            await wait_for_authentication()
            run_sysop_command(board, RESET_PASSWORD_COMMAND)
        await wait_until(lambda: list_call_ids(board) or not server.connection_manager.calls)
        assert not list_call_ids(board)
        assert "has just been changed" in await read_disconnect_message(terminal)


async def test_sign_out_during_websocket_login_rejects_the_login(server_factory, board):
    async with server_factory(board) as server, WebClient(server) as web_client:
        cookie = await web_client.sign_in("Ada")
        async with pause_before_presence_join(server) as wait_for_authentication:
            terminal = await web_client.connect_play_socket(cookie)
            await wait_for_authentication()
            await web_client.post_form("/sign-out", cookie)
        await wait_until(lambda: list_call_ids(board) or not server.connection_manager.calls)
        assert not list_call_ids(board)
        assert await read_disconnect_message(terminal) == "You are no longer signed in."


@pytest.mark.parametrize(
    ("login_method", "revocation"),
    [
        *(("rlogin", revocation) for revocation in BOARD_REVOCATIONS),
        ("link", "secret"),
        ("connect", "secret"),
        ("door", "remove"),
    ],
)
async def test_revocation_after_board_authentication_rejects_the_login(
    server_factory, board, doors, login_method, revocation
):
    command, expected_message = BOARD_REVOCATIONS[revocation]
    async with server_factory(board) as server:
        async with pause_before_presence_join(server) as wait_for_authentication:
            terminal = await log_in_board_caller(login_method, server, doors)
            await wait_for_authentication()
            run_sysop_command(board, command)
        await terminal.expect_text(expected_message)
    assert not list_call_ids(board)


async def test_secret_change_does_not_affect_local_door(server_factory, board, doors):
    async with server_factory(board) as server:
        async with pause_before_presence_join(server) as wait_for_authentication:
            terminal = await log_in_board_caller("door", server, doors)
            await wait_for_authentication()
            run_sysop_command(board, BOARD_REVOCATIONS["secret"][0])
        await terminal.expect_text("LOBBY")


async def test_unrename_during_login_rejects_the_login(server_factory, board, doors):
    async with server_factory(board) as server:
        await asyncio.to_thread(
            resolve_door32_player, board, "Heron", 7, "A Name", bbs="Example BBS", tag="ABC"
        )
        async with pause_before_presence_join(server) as wait_for_authentication:
            terminal = await log_in_board_caller("door", server, doors)
            await wait_for_authentication()
            run_sysop_command(board, ("user", "unrename", "[ABC]Owl", "--yes"))
        await terminal.expect_text("has just been changed")
    assert not list_call_ids(board)


@pytest.mark.parametrize("revocation", ["secret", "address"])
async def test_board_revocation_ends_only_its_rlogin_calls(server_factory, board, revocation):
    command, expected_message = BOARD_REVOCATIONS[revocation]
    async with server_factory(board) as server:
        owl = await log_in_board_caller("rlogin", server, None)
        ada = await connect_rlogin(server, PASSWORD, "Ada")
        for terminal in (owl, ada):
            await terminal.expect_text("LOBBY")
        run_sysop_command(board, command)
        await owl.expect_text(expected_message)
        await ada.type_and_expect("s", "SETTINGS")


async def test_removing_the_only_allowed_address_ends_the_boards_calls(server_factory, board):
    async with server_factory(board) as server:
        run_sysop_command(board, ("board", "add", "NEAR", "--allow", "127.0.0.1"))
        owl = await connect_rlogin(server, "anything", "[NEAR]Owl")
        await owl.expect_text("LOBBY")
        run_sysop_command(board, ("board", "set", "NEAR", "--no-allow"))
        await owl.expect_text("link to this door has been ended")


async def test_password_reset_blocks_a_password_change_in_progress(server, board, monkeypatch):
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("sp", "Old password:")
    await terminal.type_and_expect(f"{PASSWORD}\rthe thief's own\r", "Again:")
    # Simulate a disconnect event that has not been delivered yet.
    monkeypatch.setattr("doorserver.community.calls.publish_event", lambda *_, **__: None)
    run_sysop_command(board, RESET_PASSWORD_COMMAND)
    await terminal.type_and_expect("the thief's own\r", "has just been changed")
    ada = await server.connection_manager.services.authenticator.find_player("Ada")
    assert verify_password(ada.password_hash, "something else")


async def test_kick_before_login_returns_ends_the_call(server, board, monkeypatch):
    ada = board.ensure_player("Ada")
    database = server.connection_manager.services.database
    original_write = database.run_write_for_players

    async def write_then_disconnect(players, *arguments):
        result = await original_write(players, *arguments)
        if players == [ada] and result:
            (caller,) = server.connection_manager.calls
            board.write(
                lambda db: disconnect_player(db, board.clock(), db.get(Player, ada), "Kicked.")
            )
            await wait_until(lambda: caller.disconnect_message)
        return result

    monkeypatch.setattr(database, "run_write_for_players", write_then_disconnect)
    assert "Kicked." in await (await log_in_player("telnet", server, None)).expect_disconnect()
