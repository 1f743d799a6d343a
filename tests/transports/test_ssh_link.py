"""DoorParty-style links, legacy ciphers and the interactive SSH login."""

import asyncio

import pytest

from doorserver.transports.ssh import asyncssh
from tests.support.board import wait_until
from tests.support.door_clients import BOARD_SECRET, add_trusted_boards
from tests.support.terminal import PASSWORD, TerminalClient
from tests.support.transports import (
    ENABLED,
    SECOND_ADDRESS,
    assert_enter_plays_one_move,
    ban_address,
    run_checked_server,
)


@pytest.fixture
def server_factory(board, installed_host_keys, monkeypatch):
    monkeypatch.setattr("doorserver.accounts.authenticator.INITIAL_DELAY_SECONDS", 0)
    add_trusted_boards(board, "ABC", "XYZ")
    return lambda ssh=(), **limits: run_checked_server(
        board, ssh=ENABLED | dict(ssh), limits=limits
    )


async def open_terminal(server, connection):
    writer, reader, _ = await connection.open_session(term_type="xterm", encoding=None)
    server.terminals.append(TerminalClient(reader, writer, telnet=False))
    return server.terminals[-1]


async def test_each_caller_on_a_link_counts_as_a_call(server_factory, board, doors):
    async with server_factory(calls=3, calls_per_address=1) as server:
        link = await doors.open_ssh_link(server, "[abc]", source=SECOND_ADDRESS)
        terminals = [
            await doors.connect_link_caller(link, f"[ABC]Owl {number}") for number in range(3)
        ]
        for number, owl in enumerate(terminals):
            await owl.expect_text("LOBBY", f"[ABC]Owl {number}")
        assert [caller.transport for caller in server.connection_manager.calls] == ["link"] * 3
        assert "lines are busy" in await (await doors.connect_link_caller(link)).expect_disconnect()
        await terminals[0].close()
        await wait_until(lambda: len(server.connection_manager.calls) == 2)
        await assert_enter_plays_one_move(terminals[1], board)


async def test_board_can_open_one_link_per_caller(server_factory, doors):
    async with server_factory(calls_per_address=1) as server:
        for number in range(3):
            link = await doors.open_ssh_link(server, source=SECOND_ADDRESS)
            owl = await doors.connect_link_caller(link, f"[ABC]Owl {number}", "xtrn=ttrove")
            await owl.expect_text("Main Menu")


async def test_link_forwards_nothing_and_has_no_terminal(server_factory, doors, tmp_path):
    target_connections = []
    target_server = await asyncio.start_server(
        lambda *streams: target_connections.append(streams), "127.0.0.1", 0
    )
    async with target_server, server_factory() as server:
        link = await doors.open_ssh_link(server)
        await (
            await doors.connect_link_caller(
                link, destination=target_server.sockets[0].getsockname()
            )
        ).expect_text("LOBBY")
        assert not target_connections
        for open_channel in (link.open_session, lambda: link.open_unix_connection(str(tmp_path))):
            with pytest.raises(asyncssh.ChannelOpenError):
                await open_channel()
        with pytest.raises(asyncssh.ChannelListenError):
            await link.start_server(lambda *_: None, "127.0.0.1", 0)


@pytest.mark.parametrize(("name", "cause"), [("[XYZ]Owl", "the tag [XYZ]"), ("Ada", "no [TAG]")])
async def test_caller_without_the_links_tag_is_rejected(server_factory, board, doors, name, cause):
    async with server_factory() as server:
        link = await doors.open_ssh_link(server)
        terminal = await doors.connect_link_caller(link, name)
        assert "not recognise" in await terminal.expect_disconnect()
        assert server.log.find_lines("refused", "transport=link", cause)
        assert board.run_command("user", "list", "--json").json == []
        await (await doors.connect_link_caller(link)).expect_text("LOBBY")


async def test_connector_caller_with_tag_in_alias_cannot_impersonate_another(
    server_factory, board, doors
):
    recipes = board.run_command("board", "recipes", "ABC").stdout
    system_tag = recipes.partition("system_tag = ")[2].split()[0]
    assert system_tag not in board.run_command("board", "recipes", "XYZ").stdout
    async with server_factory() as server:
        link = await doors.open_ssh_link(server, client_version="Go")
        heron = await doors.connect_link_caller(link, f"[{system_tag}]Heron")
        await heron.expect_text("LOBBY", "[ABC]Heron")
        assert system_tag not in heron.text
        # The connector forwards an alias that starts with a tag unchanged.
        impostor = await doors.connect_link_caller(link, "[ABC]Heron")
        assert "not recognise" in await impostor.expect_disconnect()
        assert server.log.find_lines("refused", "system_tag", "board recipes ABC")
        assert not server.log.find_lines(system_tag)
        await heron.type_and_expect("w", "WHO'S ONLINE")


async def test_wrong_secret_counts_as_failed_login(server_factory, doors):
    async with server_factory() as server:
        with pytest.raises(asyncssh.PermissionDenied):
            await doors.open_ssh_link(server, secret="not sesame")
        assert server.log.find_lines("login-failed", "wrong=secret")
        assert server.log.find_lines("refused", "[ABC]: wrong secret")
        assert not server.log.find_lines("sesame")


async def test_password_distinguishes_player_and_board_with_same_name(server_factory, board, doors):
    board.ensure_player("Abc")
    async with server_factory() as server:
        await (
            await open_terminal(server, await doors.open_ssh_link(server, secret=PASSWORD))
        ).expect_text("LOBBY")
        await (await doors.connect_link_caller(await doors.open_ssh_link(server))).expect_text(
            "LOBBY", "[ABC]Owl"
        )
        assert not server.log.find_lines("login-failed")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("remove ABC --yes", "was removed"),
        ("set ABC --secret-stdin", "secret was changed"),
        ("set ABC --allow 192.0.2.7", "no longer one of"),
    ],
)
async def test_board_revocation_closes_only_its_link(server_factory, board, doors, command, cause):
    async with server_factory() as server:
        link = await doors.open_ssh_link(server)
        other_link = await doors.open_ssh_link(server, "XYZ")
        owl = await doors.connect_link_caller(link)
        await owl.expect_text("LOBBY")
        assert (
            board.run_command("board", *command.split(), stdin=f"new {BOARD_SECRET}").exit_code == 0
        )
        assert "Your board" in await owl.expect_disconnect()
        await link.wait_closed()
        assert server.log.find_lines("link-ended", "board=ABC", cause)
        await (await doors.connect_link_caller(other_link, "[XYZ]Owl")).expect_text("LOBBY")


async def test_sysop_ban_rejects_callers_on_open_link(server_factory, doors):
    async with server_factory() as server:
        link = await doors.open_ssh_link(server, source=SECOND_ADDRESS)
        await ban_address(server, SECOND_ADDRESS)
        assert "not accepted" in await (await doors.connect_link_caller(link)).expect_disconnect()


async def test_input_flood_ends_only_that_callers_call(server_factory, board, doors):
    async with server_factory() as server:
        link = await doors.open_ssh_link(server)
        owl = await doors.connect_link_caller(link)
        lark = await doors.connect_link_caller(link, "[ABC]Lark")
        await owl.expect_text("LOBBY")
        await lark.expect_text("LOBBY")
        owl.send(b"\0" * 100_000)
        await server.log.expect_line("transport=link", "more input than anyone can type")
        await assert_enter_plays_one_move(lark, board)


async def test_oldest_empty_link_is_closed_over_the_limit(server_factory, doors, monkeypatch):
    monkeypatch.setattr("doorserver.transports.ssh.link.MAX_EMPTY_LINKS", 1)
    async with server_factory() as server:
        active_link = await doors.open_ssh_link(server)
        owl = await doors.connect_link_caller(active_link)
        await owl.expect_text("LOBBY")
        oldest_empty_link = await doors.open_ssh_link(server)
        await doors.open_ssh_link(server)
        await oldest_empty_link.wait_closed()
        await owl.type_and_expect("1", "Main Menu")


@pytest.mark.parametrize(
    "algorithm_options",
    [{"encryption_algs": "aes256-cbc"}, {"kex_algs": "diffie-hellman-group14-sha1"}],
)
async def test_legacy_ciphers_are_accepted_only_when_enabled(server_factory, algorithm_options):
    def connect_ssh(server):
        options = {"username": "new", "known_hosts": None, "config": None} | algorithm_options
        return asyncssh.connect("127.0.0.1", server.ports["ssh"], **options)

    async with server_factory() as server:
        with pytest.raises(asyncssh.KeyExchangeFailed):
            await connect_ssh(server)
        await server.log.expect_line("refused", "ssh.old_ciphers")
    async with server_factory({"old_ciphers": True}) as server, connect_ssh(server) as connection:
        await (await open_terminal(server, connection)).expect_text("SIGN UP")


async def test_user_name_bbs_opens_interactive_login(server_factory, board, doors):
    board.ensure_player("O'Brien")
    async with server_factory() as server:
        await (await open_terminal(server, await doors.open_ssh_link(server, "BBS", None))).log_in(
            "O'Brien"
        )
