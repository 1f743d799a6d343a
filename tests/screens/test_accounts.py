"""Tests of sign-up, login, settings and notes, through a terminal."""

import asyncio

import pytest

from doorserver.accounts.invites import create_invite
from doorserver.accounts.players import find_player
from doorserver.db.models import PlayerStatus, SysopNote
from doorserver.terminal.charsets import Charset
from tests.support.board import wait_until
from tests.support.terminal import PASSWORD

PASSWORD_AND_CONFIRMATION = f"{PASSWORD}\r{PASSWORD}\r"


async def connect_to_title_screen(server, **options):
    terminal = await server.connect_terminal(**options)
    await terminal.expect_text("Handle:")
    return terminal


async def test_title_screen_shows_registration_status(server):
    assert "UNREGISTERED" in (await connect_to_title_screen(server)).text
    server.board.register_board()
    assert "Registered to Example BBS, sysop Sysop" in (await connect_to_title_screen(server)).text


async def test_unknown_handle_offers_signup_and_later_login_ignores_case(server):
    terminal = await connect_to_title_screen(server)
    await terminal.type_and_expect("Zoë  Q\r", "Nobody here is called Zoë Q. Sign up?")
    await terminal.type_and_expect("y" + PASSWORD_AND_CONFIRMATION, "LOBBY", "Zoë Q")
    await terminal.type_and_expect("g", "Goodbye, Zoë Q.")
    await terminal.expect_disconnect()
    player = server.board.read(find_player, "zoë q")
    assert player.password_hash.startswith("$argon2id$v=19$m=19456,t=2,p=1$")
    second_terminal = await connect_to_title_screen(
        server, terminal_type="syncterm", charset=Charset.CP437_SUITS
    )
    await second_terminal.log_in("ZOë Q")
    assert PASSWORD.encode() not in terminal.received + second_terminal.received


async def test_invalid_signup_field_shows_error_and_prompts_again(server):
    server.board.ensure_player("Ada")
    terminal = await connect_to_title_screen(server)
    await terminal.type_and_expect("NEW\r", "SIGN UP")
    for handle, expected_message in [
        ("ADA", "is taken"),
        ("[X]ada", "cannot contain ["),
        ("Sysop", "SYSOP is reserved"),
        ("new", "NEW is reserved"),
        ("  ", "1 to 20 characters"),
        ("x" * 5000, "longer than 20"),
        ("日本", "Latin, Greek or Cyrillic"),
    ]:
        await terminal.type_and_expect(f"{handle}\r", expected_message)
    await terminal.type_and_expect("Bob\rshort\r", "6 to 128 characters")
    await terminal.type_and_expect(f"{PASSWORD}\rsomething else\r", "did not match")
    await terminal.type_and_expect(PASSWORD_AND_CONFIRMATION, "LOBBY", "Bob")


async def test_undecodable_bytes_and_escape_codes_are_dropped_from_handle(server):
    terminal = await connect_to_title_screen(server)
    terminal.send(b"new\rA\xc3\x28\x80\xfe\x1b[2J\x07da\r" + PASSWORD_AND_CONFIRMATION.encode())
    await terminal.expect_text("LOBBY", "A(da")


async def test_failed_login_shows_contact_and_fifth_failure_disconnects(board):
    board.update_settings(board={"contact": "sysop@example.org"})
    board.seed_month().ensure_player("Ada")
    async with board.run_server() as server:
        terminal = await connect_to_title_screen(server)
        await terminal.type_and_expect("ada\rwrong\r", "do not match", "sysop@example.org")
        await terminal.type_and_expect(f"ada\r{'x' * 200}\r" * 4, "too many tries")
        await terminal.expect_disconnect()
        await server.log_in("Ada")


async def test_approval_signup_blocks_login_until_approved(board):
    board.update_settings(accounts={"signup": "approval"})
    async with board.seed_month().run_server() as server:
        terminal = await connect_to_title_screen(server)
        await terminal.type_and_expect("new\rAda\r" + PASSWORD_AND_CONFIRMATION, "Thank you, Ada")
        await terminal.type_and_expect(f"\rada\r{PASSWORD}\r", "waiting for the sysop's approval")
        board.write(lambda db: setattr(find_player(db, "Ada"), "status", PlayerStatus.ACTIVE))
        await terminal.log_in("Ada")


async def test_invite_signup_consumes_code(board):
    board.update_settings(accounts={"signup": "invite"})
    code = board.seed_month().write(create_invite, board.clock(), 1, None).code
    async with board.run_server() as server:
        ada = await connect_to_title_screen(server)
        await ada.type_and_expect(
            f"new\r{code.lower().replace('-', '')}\rAda\r" + PASSWORD_AND_CONFIRMATION, "LOBBY"
        )
        bob = await connect_to_title_screen(server)
        await bob.type_and_expect(f"new\r{code}\r", "wrong, used up or out of date")


@pytest.mark.parametrize(
    ("keys", "expected_text"), [("new", "not taking new"), ("Ada", "is closed")]
)
async def test_closed_signup_rejects_new_players(board, keys, expected_text):
    board.update_settings(accounts={"signup": "closed"})
    async with board.seed_month().run_server() as server:
        await (await connect_to_title_screen(server)).type_and_expect(f"{keys}\r", expected_text)


async def test_second_login_disconnects_first_and_resumes_hand(server):
    first_terminal = await server.log_in("Ada")
    await first_terminal.type_and_expect("1p\r\r", "29")
    second_terminal = await server.log_in("Ada")
    assert "logged in somewhere else" in await first_terminal.expect_disconnect()
    await second_terminal.type_and_expect("1p", "just as you left it", "29")


async def test_password_change_requires_old_password(server):
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("spwrong\r", "not your password")
    await terminal.type_and_expect(f"{PASSWORD}\rnew secret\rnew secret\r", "has been changed")
    second_terminal = await connect_to_title_screen(server)
    await second_terminal.type_and_expect(f"ada\r{PASSWORD}\r", "do not match")
    await second_terminal.log_in("ada", "new secret")


async def test_preferred_charset_overrides_detected_charset(server):
    terminal = await server.log_in("Ada", terminal_type="syncterm", charset=Charset.CP437_SUITS)
    await terminal.type_and_expect("s", "looks like CP437 + suits", "♥")
    await terminal.type_and_expect("cccc", "plain ASCII", "[C]")
    second_terminal = await server.log_in("Ada")
    start_offset = len(second_terminal.received)
    await second_terminal.type_and_expect("1p", "Score 0", "Q=quit")
    assert second_terminal.received[start_offset:].isascii()
    assert b"\x1b" not in second_terminal.received[start_offset:]


async def test_answerback_to_club_glyph_is_ignored_and_switches_suits_to_letters(server):
    terminal = await server.log_in("Ada", terminal_type="ansi", charset=Charset.CP437_SUITS)
    await terminal.type_and_expect("s", "♣")
    await terminal.type_and_expect("PuTTYPuTTY", "C S", "Q back")
    start_offset = len(terminal.received)
    await terminal.type_and_expect("PuTTYb", "2400 baud")
    await terminal.type_and_expect("bbbbbq1p\r", "Score 0", "32")
    assert 5 not in terminal.received[start_offset:]


LONG_NOTE_TEXT = " ".join(f"word{number}" for number in range(40))


@pytest.mark.parametrize(
    ("keys", "expected_text"),
    [
        ("Hello.\r  Thanks! \r\r", "Hello. Thanks!"),
        (f"{LONG_NOTE_TEXT}\r\r", LONG_NOTE_TEXT),
        ("x" * 68 + " y\r\r", "x" * 68 + " y"),
        ("x" * 150 + "\r\r", "x" * 150),
        ("\rHi sysop,\r\r\rGot 2\rproblems\r", "Hi sysop,\n\nGot 2 problems"),
        ("x" * 68 + " \ry\r", "x" * 68 + " y"),
    ],
)
async def test_wrapped_note_is_stored_in_full(server, keys, expected_text):
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("n", "NOTE TO THE SYSOP")
    await terminal.type_and_expect(f"{keys}/s\r", "has been sent")
    assert server.board.read(lambda db: db.query(SysopNote).one()).text == expected_text


async def test_full_note_discards_further_text_and_waits_for_send_command(server):
    terminal = await server.log_in("Ada")
    server.feed_keys_separately("Ada", "n" + "a\r" * 11 + "x" * 70 + "\r1p\r\r2 more")
    await terminal.expect_text("The note is full", "2 more")
    await terminal.type_and_expect("\r/s\r", "has been sent")
    assert server.board.read(lambda db: db.query(SysopNote).one()).text == "a " * 11 + "x" * 68


LOGIN_PROMPT_INPUTS = [
    "",
    "ad",
    "ada\r",
    "ada\rcorr",
    "who\r",
    "new\r",
    "new\rBob\r",
    "new\rBob\rsecret\r",
]
SCREEN_INPUTS = [
    "",
    "s",
    "sp",
    "n",
    "1",
    "1c",
    "1s",
    "1h",
    "1x",
    "1x1",
    "1p",
    "1pd",
    "1ph",
    "1pdy",
    "2p",
]


async def test_disconnect_at_any_prompt_leaks_no_task_or_call(server):
    server.board.ensure_player("Ada")
    initial_tasks = asyncio.all_tasks()
    for keys in LOGIN_PROMPT_INPUTS + [f"ada\r{PASSWORD}\r{keys}" for keys in SCREEN_INPUTS]:
        terminal = await connect_to_title_screen(server)
        terminal.type_keys(keys)
        terminal.writer.write_eof()
        await terminal.expect_disconnect()
        await terminal.close()
    await wait_until(lambda: asyncio.all_tasks() <= initial_tasks)
    assert not server.connection_manager.calls
    assert not server.connection_manager.services.presence.online_players
