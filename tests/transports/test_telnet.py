"""Telnet negotiation, charset detection and timeouts, with well-behaved clients."""

import asyncio
import socket

import pytest

from doorserver.connection import caller as caller_module
from doorserver.terminal.charsets import Charset
from doorserver.transports import telnet
from doorserver.utils.errors import RequestError
from tests.support.board import wait_until
from tests.support.terminal import (
    BINARY,
    DO,
    DONT,
    ECHO,
    IAC,
    NAWS,
    PASSWORD,
    SB,
    SE,
    SGA,
    TTYPE,
    WILL,
    WONT,
    TerminalClient,
)
from tests.support.transports import (
    RawSocketClient,
    assert_enter_plays_one_move,
    count_stored_moves,
    run_checked_server,
)

CURSOR_POSITION_REQUEST = b"\x1b[6n"


@pytest.fixture
def long_negotiation_timeouts(monkeypatch):
    """Raise the timeouts, so that a slow reply under load does not count as no reply."""
    monkeypatch.setattr(telnet, "NEGOTIATION_TIMEOUT_SECONDS", 30)
    monkeypatch.setattr(caller_module, "PROBE_TIMEOUT_SECONDS", 30)


@pytest.fixture
def short_negotiation_timeouts(monkeypatch):
    monkeypatch.setattr(telnet, "NEGOTIATION_TIMEOUT_SECONDS", 0.01)
    monkeypatch.setattr(caller_module, "PROBE_TIMEOUT_SECONDS", 0.01)


def build_terminal_type_reply(terminal_type):
    return bytes([IAC, WILL, TTYPE, IAC, SB, TTYPE, 0, *terminal_type, IAC, SE])


async def test_five_options_are_offered_on_connect(server):
    offers = [(WILL, ECHO), (WILL, SGA), (WILL, BINARY), (DO, SGA), (DO, BINARY), (DO, TTYPE)]
    expected_prefix = b"".join(bytes([IAC, *offer]) for offer in [*offers, (DO, NAWS)])
    with RawSocketClient(server.ports["telnet"]) as client:
        assert (await client.read_until(expected_prefix)).startswith(expected_prefix)


async def test_unsupported_options_are_refused(server):
    terminal = await server.log_in("Ada")
    unsupported_options = set(range(255)) - {BINARY, ECHO, SGA, TTYPE, NAWS}
    for verb, reply_verb in ((DO, WONT), (WILL, DONT)):
        refusals = {
            bytes([IAC, reply_verb, option]) for option in unsupported_options if option < 100
        }
        terminal.send(b"".join(bytes([IAC, verb, refusal[2]]) for refusal in refusals))
        await terminal.wait_until(
            lambda refusals=refusals: refusals <= set(terminal.telnet_commands)
        )


async def test_disabling_an_option_is_acknowledged_once(server):
    terminal = await server.log_in("Ada")
    terminal.telnet_commands.clear()
    terminal.send(bytes([IAC, DONT, SGA, IAC, WONT, SGA]) * 3)
    await terminal.type_and_expect("1", "Main Menu")
    assert terminal.telnet_commands == [bytes([IAC, WONT, SGA]), bytes([IAC, DONT, SGA])]


async def test_client_that_replies_to_every_command_causes_no_loop(server):
    terminal = await server.connect_terminal()
    reply_verbs = {WILL: DO, DO: WILL, WONT: DONT, DONT: WONT}
    handle_command = terminal._handle_telnet_command

    def reply_to_command(command):
        if command[1] in reply_verbs:
            terminal.send(bytes([IAC, reply_verbs[command[1]], command[2]]))
        return handle_command(command)

    terminal._handle_telnet_command = reply_to_command
    terminal.send(bytes([IAC, DO, 99, IAC, WILL, 99]))
    server.board.ensure_player("Ada")
    await terminal.log_in("Ada")
    assert len(terminal.telnet_commands) == len(set(terminal.telnet_commands))


@pytest.mark.parametrize(
    ("terminal_type", "charset"),
    [
        ("xterm", Charset.UTF8),
        ("syncterm", Charset.UTF8),
        ("syncterm", Charset.CP437_SUITS),
        ("ansi-bbs", Charset.CP437_SUITS),
        ("XTERM", Charset.CP437),
    ],
)
async def test_probe_detects_the_charset(long_negotiation_timeouts, server, terminal_type, charset):
    terminal = await server.log_in("Ada", terminal_type=terminal_type, charset=charset)
    await terminal.type_and_expect("1p", "Score 0", "quit")
    assert [caller.detected_charset for caller in server.connection_manager.calls] == [charset]
    screens = terminal.received.rpartition(CURSOR_POSITION_REQUEST)[2]
    assert bool(set(screens) & {3, 4, 5, 6}) == (charset is Charset.CP437_SUITS)
    assert (5 in terminal.received) == (charset is Charset.CP437_SUITS)
    assert bool(set(terminal.text) & set("♥♦♣♠")) == (charset is not Charset.CP437)


@pytest.mark.parametrize(
    ("terminal_type", "charset"),
    [(b"xterm", Charset.UTF8), (b"ANSI-BBS", Charset.CP437_SUITS), (b"ANSI", Charset.CP437)],
)
async def test_terminal_type_selects_charset_without_probe_reply(
    monkeypatch, long_negotiation_timeouts, server, terminal_type, charset
):
    monkeypatch.setattr(caller_module, "PROBE_TIMEOUT_SECONDS", 0.01)
    with RawSocketClient(server.ports["telnet"]) as client:
        await client.send(build_terminal_type_reply(terminal_type))
        await client.read_until(b"Handle:")
        assert [caller.detected_charset for caller in server.connection_manager.calls] == [charset]


async def test_late_terminal_type_is_still_applied(monkeypatch, long_negotiation_timeouts, server):
    monkeypatch.setattr(telnet, "NEGOTIATION_TIMEOUT_SECONDS", 0.01)
    with RawSocketClient(server.ports["telnet"]) as client:
        await client.read_until(CURSOR_POSITION_REQUEST)
        await client.send(build_terminal_type_reply(b"syncterm"))
        await wait_until(
            lambda: (
                [caller.terminal_type for caller in server.connection_manager.calls] == ["syncterm"]
            )
        )
        await client.send(b"\x1b[1;4R\x1b[1;8R\x1b[1;2R")
        await client.read_until(b"Handle:")
        assert [
            caller.keyboard.decoder.del_is_delete for caller in server.connection_manager.calls
        ] == [True]


async def test_control_characters_in_terminal_type_are_removed(server):
    with RawSocketClient(server.ports["telnet"]) as client:
        await client.send(build_terminal_type_reply(b"x\x1b[2J\r\n\x9bterm\x07"))
        await client.read_until(CURSOR_POSITION_REQUEST)
        await wait_until(
            lambda: (
                [caller.terminal_type for caller in server.connection_manager.calls] == ["x[2Jterm"]
            )
        )


@pytest.mark.parametrize("late_reply", [b"", b"\x1b[1;2R"])
async def test_silent_client_plays_in_plain_ascii(short_negotiation_timeouts, server, late_reply):
    server.board.ensure_player("Ada")
    with RawSocketClient(server.ports["telnet"]) as client:
        await client.read_until(b"Handle:")
        await client.send(late_reply + f"Ada\n{PASSWORD}\n".encode())
        await client.read_until(b"LOBBY")
        await client.send(b"1p\n\n")
        client.sock.shutdown(socket.SHUT_WR)
        screens = (await client.read_until()).partition(CURSOR_POSITION_REQUEST)[2]
    assert screens.isascii() and b"\x1b" not in screens and b"Score" in screens
    assert count_stored_moves(server.board) == 1


@pytest.mark.parametrize("enter", ["\r", "\r\n", "\r\0", "\n"])
async def test_each_line_ending_plays_one_move(server, enter):
    await assert_enter_plays_one_move(await server.log_in("Ada"), server.board, enter)


async def test_commands_split_across_packets_produce_no_keys(server):
    terminal = await server.log_in("Ada")
    (caller,) = server.connection_manager.calls
    initial_key_count = caller.key_press_count
    for byte in [IAC, SB, NAWS, 0, IAC, IAC, 0, 0, IAC, SE, IAC, 241, IAC, DO, ord("g")]:
        last_input_time = caller._last_input_time
        terminal.send(bytes([byte]))
        await wait_until(
            lambda last_input_time=last_input_time: caller._last_input_time != last_input_time
        )
    await terminal.type_and_expect("1", "Main Menu")
    assert caller.key_press_count == initial_key_count + 1


@pytest.mark.parametrize(
    "line", [b"x" * 3000, bytes(range(128, 255)) * 4], ids=["overlong", "undecodable"]
)
async def test_invalid_line_at_prompt_does_not_prevent_login(server, line):
    server.board.ensure_player("Ada")
    terminal = await server.connect_terminal()
    await terminal.expect_text("Handle:")
    terminal.send(line + b"\x7f" * 60)
    await terminal.log_in("Ada")


async def test_idle_timeout_warns_first_and_is_reset_only_by_keys(board):
    async with run_checked_server(board) as server:
        terminal = await server.log_in("Ada")
        (caller,) = server.connection_manager.calls

        def advance_idle_time(seconds):
            caller.timer.last_key_time -= seconds
            caller.timer.check_timeouts()

        advance_idle_time(850)
        await terminal.expect_text("Still there?")
        await terminal.type_and_expect("1", "Main Menu")
        advance_idle_time(850)
        assert not caller.has_ended
        terminal.send(bytes([IAC, 241, IAC, SB, NAWS, 0, 80, 0, 24, IAC, SE]) + b"\x1b[1;1R")
        terminal.send(bytes([IAC, DO, 99]))
        await terminal.wait_until(lambda: bytes([IAC, WONT, 99]) in terminal.telnet_commands)
        advance_idle_time(51)
        assert "idle too long" in await terminal.expect_disconnect()


async def test_idle_timeout_fires_without_input(board):
    async with run_checked_server(board, limits={"idle_seconds": 0.2}) as server:
        assert "idle too long" in await (await server.connect_terminal()).expect_disconnect()


async def test_ipv6_wildcard_accepts_ipv4_and_ipv6(board, monkeypatch):
    if not (socket.has_dualstack_ipv6() and hasattr(socket, "SO_BINDTODEVICE")):
        pytest.skip("this needs Linux with IPv6")
    bind = socket.socket.bind

    def bind_to_loopback(sock, address):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        bind(sock, address)

    monkeypatch.setattr(socket.socket, "bind", bind_to_loopback)
    async with run_checked_server(board, telnet={"host": "::"}) as server:
        for host in ("::1", "127.0.0.1"):
            terminal = TerminalClient(*await asyncio.open_connection(host, server.ports["telnet"]))
            server.terminals.append(terminal)
            await terminal.expect_text("Handle:")
        assert [caller.address for caller in server.connection_manager.calls] == [
            "::1",
            "127.0.0.1",
        ]


async def test_listener_host_can_be_a_name(board):
    async with run_checked_server(board, telnet={"host": "localhost"}) as server:
        await (await server.connect_terminal()).expect_text("Handle:")


async def test_port_in_use_error_names_the_setting(board):
    with (
        socket.create_server(("127.0.0.1", 0)) as occupied_socket,
        pytest.raises(RequestError, match=r"address already in use.*change telnet\.port"),
    ):
        async with run_checked_server(board, telnet={"port": occupied_socket.getsockname()[1]}):
            pass
