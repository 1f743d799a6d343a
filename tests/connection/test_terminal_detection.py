"""Detection of a terminal's charset, window size and echo mode."""

import asyncio
from types import SimpleNamespace

import pytest

from doorserver.connection import Caller, caller as caller_module
from doorserver.settings import Limits
from doorserver.terminal.charsets import Charset
from tests.support.board import wait_until
from tests.support.screen_emulator import ScreenEmulator
from tests.support.terminal import (
    DO,
    DONT,
    ECHO,
    IAC,
    NAWS,
    PASSWORD,
    SB,
    SE,
    TTYPE,
    WILL,
    WONT,
    TerminalClient,
)
from tests.support.transports import ENABLED, RawSocketClient, run_checked_server

SUITS = set("♥♦♣♠")
WILL_ECHO = bytes([IAC, WILL, ECHO])
WONT_ECHO = bytes([IAC, WONT, ECHO])


@pytest.fixture
def long_probe_timeout(monkeypatch):
    monkeypatch.setattr(caller_module, "PROBE_TIMEOUT_SECONDS", 30)


async def connect_through_bbs(server, charset, delay_replies=False, fallback=None):
    """Connect by RLogin with no terminal type. Return the terminal and `release_replies`.

    If `delay_replies` is true, probe replies are buffered until `release_replies` is called.
    """
    board = server.board
    assert board.run_command("board", "add", "ABC", "--allow", "127.0.0.1").exit_code == 0
    if fallback:
        assert board.run_command("board", "set", "ABC", "--charset", fallback).exit_code == 0
    terminal = await TerminalClient.connect(server.ports["rlogin"], charset=charset, telnet=False)
    server.terminals.append(terminal)
    buffered_replies = []
    send_reply = terminal.screen.pyte.write_process_input
    if delay_replies:
        terminal.screen.pyte.write_process_input = buffered_replies.append
        terminal.screen._decoder.errors = "replace"  # the charset is wrong until the replies arrive
    terminal.send(b"\0\0[ABC]Ada\0ttrove\0")
    await terminal.expect_text("Main Menu")

    def release_replies():
        terminal.screen.pyte.write_process_input = send_reply
        send_reply("".join(buffered_replies))

    return terminal, release_replies


@pytest.mark.parametrize("charset", [Charset.UTF8, Charset.CP437_SUITS])
async def test_late_probe_reply_redraws_current_screen(board, monkeypatch, charset):
    monkeypatch.setattr(caller_module, "PROBE_TIMEOUT_SECONDS", 0.01)
    async with run_checked_server(board, rlogin=ENABLED) as server:
        ada, release_replies = await connect_through_bbs(server, charset, delay_replies=True)
        assert not SUITS & set(await ada.type_and_expect("p", "Score 0", "quit"))
        release_replies()
        await ada.wait_until(lambda: set(ada.text) >= {"♥", "♠"} and "\ufffd" not in ada.text)
        await ada.type_and_expect("q", "Score Menu")
        assert [caller.detected_charset for caller in server.connection_manager.calls] == [charset]


@pytest.mark.parametrize(
    ("delay_replies", "expected_charset"), [(True, "utf-8"), (False, "cp437-suits")]
)
async def test_board_charset_applies_only_without_probe_reply(
    board, monkeypatch, delay_replies, expected_charset
):
    monkeypatch.setattr(caller_module, "PROBE_TIMEOUT_SECONDS", 0.01 if delay_replies else 30)
    async with run_checked_server(board, rlogin=ENABLED) as server:
        await connect_through_bbs(
            server, Charset(expected_charset), delay_replies, fallback="utf-8"
        )
        assert [caller.detected_charset for caller in server.connection_manager.calls] == [
            expected_charset
        ]


@pytest.mark.parametrize("charset", [Charset.CP437, Charset.CP437_SUITS])
async def test_known_cp437_terminal_is_probed_for_suit_glyphs(long_probe_timeout, charset):
    screen = ScreenEmulator(charset)
    loop = asyncio.get_running_loop()
    caller = Caller(SimpleNamespace(send=screen.feed, close=list), Limits(), "door", None)
    screen.pyte.write_process_input = lambda reply: loop.call_soon(caller.feed, reply.encode())
    await caller.detect_terminal(Charset.CP437)
    assert caller.display.charset is charset
    caller.close()


@pytest.mark.parametrize("terminal_type", ["xterm", "ansi", "syncterm"])
async def test_putty_is_never_sent_answerback_byte(long_probe_timeout, server, terminal_type):
    ada = await server.log_in("Ada", terminal_type=terminal_type, charset=Charset.CP437)
    await ada.type_and_expect("1p", "Score 0", "quit")
    assert 5 not in ada.received


@pytest.mark.parametrize("answerback", [b"", b"1p"])
async def test_terminal_without_club_glyph_gets_suit_letters(
    long_probe_timeout, server, answerback
):
    server.board.ensure_player("Ada")
    ada = await server.connect_terminal(terminal_type="ansi", charset=Charset.CP437_SUITS)
    feed = ada.screen.feed

    def feed_like_qodem(data):
        ada.send(answerback * data.count(5))
        feed(data.replace(b"\5", b""))

    ada.screen.feed = feed_like_qodem
    await ada.log_in("Ada")
    assert not SUITS & set(await ada.type_and_expect("1p", "Score 0", "quit"))
    assert ada.received.count(5) == 1


@pytest.mark.parametrize(
    ("terminal_type", "charset", "expected_handle"),
    [
        ("syncterm", Charset.CP437_SUITS, "Ada"),
        ("ansi-bbs", Charset.CP437_SUITS, "Ada"),
        ("xterm", Charset.CP437_SUITS, "Adx"),  # through a BBS that converts the glyphs
        ("ansi", Charset.CP437, "Adx"),
    ],
)
async def test_byte_7f_is_forward_delete_only_in_bbs_terminal(
    long_probe_timeout, server, terminal_type, charset, expected_handle
):
    ada = await server.connect_terminal(terminal_type=terminal_type, charset=charset)
    await ada.expect_text("Handle:")
    await ada.type_and_expect("Adax\x1b[D\x7f\r", f"called {expected_handle}.")


async def test_telnet_window_size_change_updates_size_and_redraws(server):
    ada = await server.log_in("Ada")
    (caller,) = server.connection_manager.calls
    for size, payload in (((255, 50), [0, IAC, IAC, 0, 50]), (None, [0, 0, 0, 0])):
        ada.screen.pyte.reset()
        ada.send(bytes([IAC, SB, NAWS, *payload, IAC, SE]))
        await ada.expect_text("LOBBY", "goodbye")
        assert caller.display.size == size


async def test_telnet_erase_character_is_backspace(server):
    ada = await server.connect_terminal()
    await ada.expect_text("Handle:")
    ada.send(b"Adax" + bytes([IAC, 247]) + b"\r")
    await ada.expect_text("called Ada.")


async def test_mud_client_echoes_locally_except_for_password(server):
    server.board.ensure_player("Ada")
    ada = await server.connect_terminal(terminal_type="Mudlet")

    def list_echo_commands():
        return [command for command in ada.telnet_commands if command in (WILL_ECHO, WONT_ECHO)]

    await ada.expect_text("Handle")
    assert list_echo_commands() == [WILL_ECHO, WONT_ECHO]
    ada.type_keys("Ada\r\n")
    await wait_until(lambda: list_echo_commands() == [WILL_ECHO, WONT_ECHO, WILL_ECHO])
    ada.send(bytes([IAC, DO, ECHO]) + f"{PASSWORD}\r\n".encode())
    await ada.wait_until(lambda: b"lobby" in ada.received.lower())
    assert list_echo_commands() == [WILL_ECHO, WONT_ECHO, WILL_ECHO, WONT_ECHO]
    ada.type_keys("c\r\n")
    await ada.wait_until(lambda: b"Say:" in ada.received)
    ada.type_keys("good evening\r\n")
    await ada.wait_until(lambda: b"good evening" in ada.received)
    ada.type_keys("/q\r\n")
    await ada.wait_until(lambda: ada.received.count(b"LOBBY") == 2)
    assert ada.received.count(b"good evening") == 1
    assert b"\x1b" not in ada.received and b"*" not in ada.received


async def test_late_mud_client_terminal_type_enables_words_mode(server):
    with RawSocketClient(server.ports["telnet"]) as client:
        await client.read_until(b"Handle:")
        await client.send(bytes([IAC, WILL, TTYPE, IAC, SB, TTYPE, 0, *b"Mudlet", IAC, SE]))
        await client.read_until(WONT_ECHO)
        await wait_until(
            lambda: all(caller.viewport.words for caller in server.connection_manager.calls)
        )


async def test_screen_is_redrawn_after_line_mode_echo(server):
    ada = await server.log_in("Ada")
    ada.send(bytes([IAC, DONT, ECHO]))
    ada.screen.feed(b"\x1b[24Hz\r\n")
    assert "LOBBY" not in ada.text
    await ada.type_and_expect("z\r\n", "LOBBY")
