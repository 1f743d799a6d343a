"""Tests of the sysop's custom art on the title, Main Menu and goodbye screens."""

import pytest

from doorserver.screens import sysop_art
from doorserver.terminal.charsets import Charset
from tests.support.terminal import PASSWORD

TERMINAL_OPTIONS = [{}, {"terminal_type": "syncterm", "charset": Charset.CP437_SUITS}]


def write_art_file(board, name, row_count=0, data=None):
    (board.data_dir / "art").mkdir(exist_ok=True)
    lines = "".join(
        f"\x1b[1;35m░▒▓ {name} row {number}. ▓▒░\r\n" for number in range(1, row_count + 1)
    )
    (board.data_dir / "art" / name).write_bytes(data or lines.encode("cp437"))


@pytest.fixture
def set_display_seconds(monkeypatch):
    return lambda seconds: monkeypatch.setattr(sysop_art, "DISPLAY_SECONDS", seconds)


@pytest.mark.parametrize("options", TERMINAL_OPTIONS)
async def test_custom_art_replaces_built_in_art(board, server, options):
    write_art_file(board, "WELCOME.ANS", 15)
    write_art_file(board, "triple-take.ans", 11)
    write_art_file(board, "goodbye.ans", 16)
    board.ensure_player("Ada")
    ada = await server.connect_terminal(**options)
    await ada.expect_text("░▒▓ WELCOME.ANS row 1. ▓▒░", "row 15.", "UNREGISTERED", "The Card Room")
    await ada.log_in("Ada")
    await ada.type_and_expect("2", "Main Menu", "triple-take.ans row 1.", "row 11.")
    await ada.type_and_expect("qg", "goodbye.ans row 1.", "row 16.", "Goodbye, Ada.")


@pytest.mark.parametrize("options", TERMINAL_OPTIONS)
async def test_fullscreen_welcome_is_shown_in_full_and_preserves_typed_keys(
    board, server, set_display_seconds, options
):
    set_display_seconds(600)
    write_art_file(board, "welcome.ans", 24)
    board.register_board().ensure_player("Ada")
    ada = await server.connect_terminal(**options)
    await ada.expect_text("row 1.", "row 24.")
    await ada.type_and_expect(
        "Ada\r", "row 1.", "row 20.", "Registered to Example BBS", "Handle: Ada"
    )
    await ada.type_and_expect("wrong\r", "do not match")
    await ada.type_and_expect(f"Ada\r{PASSWORD}\r", "LOBBY")


@pytest.mark.parametrize("row_count", [16, 20, 21, 27])
async def test_login_prompt_follows_tall_art_without_key_press(
    board, server, set_display_seconds, row_count
):
    set_display_seconds(0)
    write_art_file(board, "welcome.ans", row_count)
    terminal = await server.connect_terminal()
    await terminal.expect_text(
        "Handle:", "UNREGISTERED", f"row {max(20 if row_count > 20 else row_count, row_count - 4)}."
    )
    assert b"row 1." in terminal.received


async def test_tall_banner_and_goodbye_art_are_shown_fullscreen(board, server, set_display_seconds):
    set_display_seconds(600)
    write_art_file(board, "treasure-trove.ans", 22)
    write_art_file(board, "goodbye.ans", 24)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1", "row 1.", "row 22.")
    await ada.type_and_expect("\r", "Main Menu")
    await ada.type_and_expect("qg", "goodbye.ans row 1.", "row 24.")


async def test_invalid_art_is_logged_once_and_corrected_file_is_shown_immediately(
    board, server, caplog
):
    default_screen = await (await server.connect_terminal()).expect_text("Handle:", "NEW")
    write_art_file(board, "welcome.ans", data=b"\x89PNG\r\n")
    for _ in range(2):
        assert (
            await (await server.connect_terminal()).expect_text("Handle:", "NEW") == default_screen
        )
    assert caplog.text.count("welcome.ans is not shown: It is not ANSI art") == 1
    write_art_file(board, "welcome.ans", 3)
    await (await server.connect_terminal()).expect_text("row 3.", "Handle:")
    (board.data_dir / "art" / "welcome.ans").unlink()
    assert await (await server.connect_terminal()).expect_text("Handle:", "NEW") == default_screen


async def test_unreadable_art_directory_is_logged_once(board, server, caplog):
    (board.data_dir / "art").touch()
    for _ in range(2):
        await (await server.connect_terminal()).expect_text("Handle:")
    assert caplog.text.count("art is not shown: Not a directory.") == 1


async def test_custom_art_is_not_loaded_for_plain_callers(board, server):
    write_art_file(board, "welcome.ans", 3)
    assert await server.connection_manager.services.art_cache.load_art("welcome", plain=False)
    assert (
        await server.connection_manager.services.art_cache.load_art("welcome", plain=True) is None
    )
