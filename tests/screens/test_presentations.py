"""Tests of presentation selection, resizing and key handling, over real sockets."""

import copy
from dataclasses import replace

import pytest

from doorserver.accounts.players import find_player, fold_handle
from doorserver.admin.messages import post_news
from doorserver.community import notices
from doorserver.db.models import Hand
from doorserver.games.catalogue import load_installed_games
from doorserver.terminal.charsets import Charset
from tests.support.board import TROVE, wait_until
from tests.support.terminal import PASSWORD

UP = "\x1b[A"


def find_caller(server, handle="Ada"):
    return next(caller for caller in server.connection_manager.calls if caller.handle == handle)


def get_move_counts(board):
    return [hand.move_count for hand in board.read(lambda db: db.query(Hand).all())]


async def send_and_capture(terminal, keys, expected_text):
    """Send `keys`, and return the output received until `expected_text` appears."""
    del terminal.received[:]
    terminal.type_keys(keys)
    await terminal.wait_until(
        lambda: expected_text.encode() in terminal.received, repr(expected_text)
    )
    return terminal.received.decode()


def get_max_line_width(terminal):
    return max(map(len, terminal.screen.lines))


async def test_words_command_lasts_one_call_and_setting_persists(server):
    server.board.ensure_player("Ada")
    ada = await server.connect_terminal()
    await ada.expect_text("WORDS for a screen reader")
    await ada.type_and_expect("Words\r", "Words are on for this call", "Type your handle")
    output = await send_and_capture(ada, f"Ada\r{PASSWORD}\r", "Slash says everything again.")
    assert "1: Treasure Trove, 3 hands to play today." in output
    assert "\x1b" not in output and PASSWORD not in output
    assert "1: Treasure Trove" in await send_and_capture(ada, "/", "no news")
    assert (
        await send_and_capture(ada, "z", "again.")
        == "Z does nothing here. Slash says everything again.\r\n"
    )
    await send_and_capture(ada, "s", "Q back")
    assert await send_and_capture(ada, "v", "words.") == "Saved.\r\nV: Presentation, words.\r\n"
    output = await send_and_capture(ada, "qg", "Thank you for calling The Card Room.")
    assert "LOBBY" in output and "no news" not in output
    second_terminal = await server.connect_terminal()
    await second_terminal.expect_text("Handle:")
    await second_terminal.type_and_expect(f"Ada\r{PASSWORD}\r", "1: Treasure Trove")
    second_terminal.type_keys("sv")
    await second_terminal.wait_until(
        lambda: "Saved." in second_terminal.text and get_max_line_width(second_terminal) < 40
    )


async def test_player_named_words_can_log_in_and_empty_password_enables_words_mode(server):
    server.board.ensure_player("Placeholder")
    server.board.write(rename_to_words)
    owner_terminal = await server.connect_terminal()
    other_terminal = await server.connect_terminal()
    await owner_terminal.log_in("words")
    await other_terminal.expect_text("Handle:")
    await other_terminal.type_and_expect("words\r", "Password:")
    await other_terminal.type_and_expect("\r", "Words are on for this call")


def rename_to_words(db):
    player = find_player(db, "Placeholder")
    player.handle = "Words"
    player.folded_handle = fold_handle("Words")


async def test_mud_client_defaults_to_words_mode_and_gets_notice_once(server):
    board = server.board
    player = board.ensure_player("Ada")
    ada = await server.connect_terminal(terminal_type="MUDLET", charset=Charset.ASCII)
    await ada.expect_text("Type your handle", "Handle:")
    await send_and_capture(ada, f"Ada\r\n{PASSWORD}\r\n", "Slash says")
    await send_and_capture(ada, "1\r\n", "Today ends in")
    board.write(notices.create_notice, board.clock(), player, "Bob took your Champ day.")
    output = await send_and_capture(ada, "", "1 unread")
    assert output.count("Bob took your Champ day.") == 1
    assert "Calendar" not in output and "\x1b" not in output


async def test_resize_redraws_hand_and_undersized_window_ignores_keys(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p\r", "32", "redraw")
    wide_text = ada.text
    caller = find_caller(server)
    caller.resize_window(40, 25)
    await ada.wait_until(lambda: get_max_line_width(ada) < 40 and "32" in ada.text)
    caller.resize_window(39, 25)
    await ada.expect_text("needs 40 by 20", "It is 39 by 25")
    initial_key_count = caller.key_press_count
    ada.type_keys("\r\r dyq")
    await wait_until(
        lambda: caller.key_press_count == initial_key_count + 6 and not caller.has_pending_keys
    )
    caller.resize_window(80, 24)
    await ada.wait_until(lambda: ada.text == wide_text)
    assert get_move_counts(server.board) == [1]


async def test_typing_words_in_undersized_window_enables_words_mode_without_move(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "redraw")
    find_caller(server).resize_window(32, 10)
    await ada.expect_text("WORDS")
    for key in "words":
        initial_key_count = find_caller(server).key_press_count
        ada.type_keys(key)
        await wait_until(lambda: find_caller(server).key_press_count > initial_key_count)  # noqa: B023
    await ada.wait_until(lambda: b"35 to draw" in ada.received)
    await send_and_capture(ada, "\rq", "Score Menu")
    assert get_move_counts(server.board) == [0]


@pytest.mark.usefixtures("installed_wide_only_game")
async def test_wide_only_game_reports_required_size_and_is_spoken_in_words_mode(board):
    async with board.seed_month().run_server() as server:
        ada = await server.log_in("Ada")
        caller = find_caller(server)
        caller.resize_window(80, 23)
        await ada.type_and_expect("3p", "This game needs 80 by 24", "It is 80 by 23")
        await ada.type_and_expect(f"{UP}{UP}q", "Score Menu")
        assert get_move_counts(board) == [0]
        caller.display.set_words_override()
        output = await send_and_capture(ada, "qp", "Keys: Up higher, Down lower")
        assert "HIGH-LOW Tue 9 Mar" in output and "? ? ? ?" in output
        assert "─" not in output and "+" not in output
        del ada.received[:]
        ada.type_keys(UP)
        await ada.wait_until(lambda: ada.received.startswith((b"Right!", b"Wrong.")))
        assert get_move_counts(board) == [1] and b"Keys:" not in ada.received


async def test_lobby_paginates_more_than_nine_games(server, monkeypatch):
    tournaments = server.connection_manager.services.installation.enabled_tournaments.copy()
    monkeypatch.setattr("doorserver.screens.player_session.PlayerSession.tournaments", tournaments)
    monkeypatch.setattr(
        "doorserver.screens.lobby.lobby_screen.list_lobby_codes", lambda _: list(tournaments)
    )
    for number in range(3, 13):
        game = copy.copy(load_installed_games()[TROVE])
        game.name = f"Game {number}."
        tournaments[f"game-{number}"] = replace(tournaments[TROVE], game=game)
    ada = await server.log_in("Ada")
    await ada.expect_text(
        *(f"Game {number}." for number in range(3, 10)), "1 to 9 of 12", "Goodbye"
    )
    await ada.type_and_expect("0", "Game 12.", "10 to 12 of 12")
    await ada.type_and_expect("3", "GAME 12.", "Main Menu")
    await ada.type_and_expect("q0", "Treasure Trove", "1 to 9 of 12")
    find_caller(server).resize_window(40, 20)
    await ada.expect_text("Space for more")
    await ada.type_and_expect(" ", "Game 9.", "2 of")


async def test_long_news_is_truncated_in_lobby_and_complete_on_news_screen(server):
    board = server.board
    for number in range(7):
        board.write(post_news, board.clock(), f"Item {number} " + "long " * 40 + f"end{number}")
    ada = await server.log_in("Ada")
    assert "end0" not in await ada.expect_text("Item 6", "Read all the news")
    ada.click_text("Read all the news")
    await ada.expect_text("NEWS", "end6", "end0")
    find_caller(server).resize_window(80, 23)
    await ada.expect_text("end6", "1 of 4")
    ada.click_text("for more")
    await ada.expect_text("end4", "2 of 4")


async def test_frame_callback_receives_keys_and_follows_words_override(server):
    ada = await server.log_in("Ada")
    frames = []
    display = find_caller(server).display
    display.on_frame = frames.append
    await ada.type_and_expect("1", "Main Menu", "Q back")
    menu_frame = frames[-1]
    assert (menu_frame.presentation, menu_frame.width, menu_frame.height) == ("wide", 79, 24)
    assert {"p": "Play", "q": "Back"}.items() <= {
        key.press: key.does for key in menu_frame.keys
    }.items()
    assert {hotspot.key for hotspot in menu_frame.hotspots} == {
        key.press for key in menu_frame.keys
    }
    display.set_words_override()
    await ada.expect_text("P: Play")
    assert (frames[-1].presentation, frames[-1].keys) == ("words", menu_frame.keys)
    assert frames[-1].sentences[0] == "TREASURE TROVE, Main Menu."
    await ada.type_and_expect("qsp", "Old password:")
    await ada.type_and_expect("abc", "***")
    assert frames[-1].prompt == ("Old password:", "***", True)


async def test_custom_art_is_shown_on_narrow_screen_only_if_it_fits(board, server):
    (board.data_dir / "art").mkdir()
    (board.data_dir / "art" / "welcome.ans").write_text(" " * 30 + "a small picture\r\n")
    (board.data_dir / "art" / "goodbye.ans").write_text("a wide picture" + "=" * 50 + "\r\n")
    board.ensure_player("Ada")
    ada = await server.connect_terminal()
    await ada.expect_text("Handle:")
    next(iter(server.connection_manager.calls)).resize_window(40, 25)
    await ada.wait_until(lambda: get_max_line_width(ada) < 40 and "a small picture" in ada.text)
    await ada.type_and_expect(f"Ada\r{PASSWORD}\r", "LOBBY")
    assert "wide picture" not in await ada.type_and_expect("g", "Goodbye, Ada.")
