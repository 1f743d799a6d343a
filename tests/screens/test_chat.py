"""The chat room, over real sockets."""

import pytest

from doorserver.accounts.boards import HOME_TAG, get_board
from doorserver.accounts.identity_matching import get_or_create_player
from doorserver.community import chat
from doorserver.terminal.charsets import Charset
from doorserver.utils.errors import RequestError, StorageError
from tests.support.matches import fill_send_buffer


@pytest.fixture(autouse=True)
def _short_poll_interval(monkeypatch):
    monkeypatch.setattr("doorserver.screens.community.chat_screen.SCREEN_REFRESH_SECONDS", 0.05)


async def enter_chat(server, handle, **options):
    terminal = await server.log_in(handle, **options)
    await terminal.type_and_expect("c", "Say:")
    return terminal


def post_chat_message(board, handle, text):
    board.write(
        chat.post_chat_message,
        board.clock(),
        board.ensure_player(handle),
        text,
        board.installation.settings.limits,
    )


async def test_message_from_other_server_appears_and_preserves_partial_input(multi_backend_board):
    async with (
        multi_backend_board.seed_month().run_server() as first_server,
        multi_backend_board.run_server() as second_server,
    ):
        ada = await enter_chat(first_server, "Ada")
        bob = await enter_chat(second_server, "Bob")
        await ada.expect_text("Here: 2", "Bob")
        await ada.type_and_expect("I was just", "Say: I was just")
        bob.type_keys("hello\r/me waves\r")
        await ada.expect_text("12:00 Bob: hello", "* Bob waves", "Say: I was just")
        ada.type_keys(" saying\r")
        await bob.expect_text("Ada: I was just saying")
        await bob.type_and_expect("/q\r", "LOBBY")
        await ada.expect_text("Here: 1")


async def test_history_is_shown_on_entry_and_scrolls_back(server):
    for number in range(30):
        server.board.clock.advance_time(seconds=5)
        post_chat_message(server.board, "Bob", f"line {number}.")
    ada = await enter_chat(server, "Ada")
    assert "line 0." not in await ada.expect_text("line 29.")
    await ada.type_and_expect("\x1b[5~" * 9, "Tue 9 Mar", "line 0.", "Earlier")
    await ada.type_and_expect("\x1b", "LOBBY")


async def test_scrolling_past_oldest_message_does_not_delay_scrolling_forward(server):
    for number in range(30):
        server.board.clock.advance_time(seconds=5)
        post_chat_message(server.board, "Bob", f"line {number}.")
    ada = await enter_chat(server, "Ada")
    await ada.type_and_expect("\x1b[5~" * 9, "Tue 9 Mar")
    await ada.type_and_expect("\x1b[Aa", "Say: a")
    await ada.type_and_expect("\x1b[Ab", "Say: ab")
    await ada.type_and_expect("\x1b[Bc", "Say: abc")
    assert "Tue 9 Mar" not in ada.text


async def test_mute_applies_immediately_and_player_deletion_removes_messages(server):
    ada = await enter_chat(server, "Ada")
    bob = await enter_chat(server, "Bob")
    bob.type_keys("rude\r")
    await ada.expect_text("Bob: rude")
    assert server.board.run_command("user", "mute", "Bob").exit_code == 0
    await bob.type_and_expect("ruder\r", "The sysop has muted you")
    assert server.board.run_command("user", "delete", "Bob", "--yes").exit_code == 0
    await ada.wait_until(lambda: "rude" not in ada.text and "Bob" not in ada.text)
    assert b"ruder" not in ada.received


async def test_rename_updates_history_and_participant_list(server):
    ada = await enter_chat(server, "Ada")
    bob = await enter_chat(server, "Bob")
    bob.type_keys("hello\r")
    await ada.expect_text("Bob: hello", "Here: 2")
    assert server.board.run_command("user", "rename", "Bob", "Cy").exit_code == 0
    await ada.wait_until(lambda: "Cy: hello" in ada.text and "Bob" not in ada.text)
    assert ada.text.count("Cy") == 2


async def test_alias_change_on_home_board_updates_history(server):
    board = server.board
    home_board_id = board.write(get_board, board.clock(), HOME_TAG).id
    board.write(get_or_create_player, board.clock(), home_board_id, "Owl", "key-7")
    post_chat_message(board, "Owl", "hello")
    ada = await enter_chat(server, "Ada")
    bob = await enter_chat(server, "Bob")
    bob.type_keys("hi\r")
    await ada.expect_text("Owl: hello", "Bob: hi")
    board.write(get_or_create_player, board.clock(), home_board_id, "Lark", "key-7")
    await ada.expect_text("Lark: hello")


async def test_rejected_message_shows_reason_and_stays_in_editor(server, monkeypatch):
    ada = await enter_chat(server, "Ada")
    await ada.type_and_expect(
        "1\r2\r3\r4\r5\rsixth\r", "you can send that in 10 seconds", "Say: sixth"
    )
    server.board.clock.advance_time(seconds=10)
    await ada.type_and_expect("\r", "Ada: sixth")
    await ada.type_and_expect("x" * 201 + "\r", "Only 200 characters fit", "200/200")
    await ada.type_and_expect("\x15/help\r", "The commands are", "Say: /help")

    def raise_storage_error(*_):
        raise StorageError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(chat, "post_chat_message", raise_storage_error)
        await ada.type_and_expect("\x15again\r", "cannot take that just now")
    await ada.type_and_expect("\r", "Ada: again")


def test_configured_length_and_rate_limits_are_enforced(board):
    board.update_settings(limits={"chat_line_length": 3, "chat_lines": 1, "chat_seconds": 60})
    for text in ("four", "  "):
        with pytest.raises(RequestError, match="1 to 3 characters"):
            post_chat_message(board, "Ada", text)
    post_chat_message(board, "Ada", "one")
    post_chat_message(board, "Bob", "two")
    with pytest.raises(RequestError, match="60 seconds"):
        post_chat_message(board, "Ada", "two")


@pytest.mark.parametrize("charset", [Charset.UTF8, Charset.CP437_SUITS])
async def test_control_and_wide_characters_are_sanitized_for_other_callers(server, charset):
    terminal_type = "xterm" if charset is Charset.UTF8 else "syncterm"
    ada = await enter_chat(server, "Ada", terminal_type=terminal_type, charset=charset)
    post_chat_message(
        server.board, "Bob", "\x1b[2J\x9b31m\x07\r\n漢字😀\u202e [b]|04 " + "w" * 120 + " end"
    )
    await ada.expect_text("Bob: ?[2J?31m??????? [b]|04", " end", "CHAT")
    assert all(line[59:62] == "│ │" for line in ada.screen.lines[2:19])
    assert b"\x07" not in ada.received


async def test_ascii_caller_chats_without_escape_codes(server):
    bob = await enter_chat(server, "Bob")
    ada = await server.log_in("Ada")
    server.connection_manager.services.presence.online_players[
        server.board.ensure_player("Ada")
    ].caller.configure_terminal(Charset.ASCII)
    await ada.type_and_expect("c", "Here (2): Ada, Bob", "Say:")
    del ada.received[:]
    await ada.type_and_expect("hal", "Say: hal")
    assert ada.received == b"hal"
    bob.type_keys("café\r")
    await ada.wait_until(
        lambda: b"Bob: cafe" in ada.received and ada.received.endswith(b"Say: hal")
    )
    await ada.type_and_expect("f\r", "Ada: half")
    assert b"\x1b" not in ada.received


async def test_stalled_reader_does_not_block_others_and_later_gets_latest_frame(server):
    ada = await enter_chat(server, "Ada")
    bob = await enter_chat(server, "Bob")
    await fill_send_buffer(server, bob, "Bob")
    for number in range(20):
        server.board.clock.advance_time(seconds=5)
        await ada.type_and_expect(f"line {number}.\r", f"Ada: line {number}.")
    assert "line 19." not in bob.text
    bob.writer.transport.resume_reading()
    await bob.expect_text("Ada: line 19.")
