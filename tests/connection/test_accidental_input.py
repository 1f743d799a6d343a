"""Pastes, client-added newlines and double clicks never deal, move in or end a hand."""

import asyncio
import contextlib
import re
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from sqlalchemy import select

from doorserver.connection import key_queue, keyboard
from doorserver.connection.key_reader import PASTE_IGNORED_MESSAGE
from doorserver.db.models import Hand, SysopNote
from tests.support.board import TROVE_DEALS, encode_trove_moves, wait_until
from tests.support.caller_state import is_waiting_for_key
from tests.support.long_run import choose_run_size
from tests.support.terminal import IAC, PASSWORD
from tests.support.transports import RawSocketClient, count_stored_moves, run_checked_server

MULTILINE_TEXT = "Hi,\r\rAll 2 pages of my record look odd."
BRACKETED_PASTE_MODE = 2004 << 5  # pyte shifts private mode numbers
TELNET_NOP = bytes([IAC, 241])  # a telnet command must not split the line after it


@pytest.fixture
def scripted_input():
    """Override the fixture in `conftest.py`, so that the production type-ahead rules apply."""


def wrap_bracketed_paste(text):
    return f"\x1b[200~{text}\x1b[201~"


def load_hands(board):
    query = select(Hand.id, Hand.move_count, Hand.finished_at).order_by(Hand.id)
    return board.read(lambda db: db.execute(query).all())


def load_notes(board):
    return board.read(lambda db: db.scalars(select(SysopNote.text)).all())


def get_only_caller(server):
    (caller,) = server.connection_manager.calls
    return caller


async def send_and_wait(terminal, caller, text):
    """Send `text`, and wait until the screens have consumed it or the call has ended."""
    previous_input_time = caller._last_input_time
    terminal.type_keys(text)
    await wait_until(lambda: caller._last_input_time != previous_input_time)
    await wait_until(
        lambda: caller.has_ended or (is_waiting_for_key(caller) and not caller._key_queue.pending)
    )


@pytest.mark.parametrize(
    "pasted_text",
    [
        MULTILINE_TEXT,
        MULTILINE_TEXT.replace("\r", "\r\n"),
        MULTILINE_TEXT.replace("\r", "\n"),
        wrap_bracketed_paste(MULTILINE_TEXT),
        MULTILINE_TEXT.replace(" 2", "\t2"),
    ],
    ids=["CR", "CR LF", "LF", "bracketed", "with a tab"],
)
async def test_multiline_paste_into_note_is_stored_as_one_note(server, pasted_text):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("n", "NOTE TO THE SYSOP")
    await ada.type_and_expect(pasted_text, "look odd.")
    assert load_notes(server.board) == []
    await ada.type_and_expect("\r/s\r", "has been sent")
    separator = " " if pasted_text.startswith("\x1b") else "\n\n"  # a marked paste is one line
    assert load_notes(server.board) == [f"Hi,{separator}All 2 pages of my record look odd."]
    assert load_hands(server.board) == []


@pytest.mark.parametrize("packets", [["Hi,\r", "\r", "x", "2", "p"], [*"Hi,\r\rx2p"]])
async def test_paste_split_across_packets_is_one_paste(server, monkeypatch, packets):
    monkeypatch.setattr(key_queue, "MAX_BURST_GAP_SECONDS", 600)
    monkeypatch.setattr(key_queue, "PASTE_END_TIMEOUT_SECONDS", 1)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("n", "NOTE TO THE SYSOP")
    caller = get_only_caller(server)
    for packet in packets:
        caller.feed(packet.encode())
        await asyncio.sleep(0.002)
    await ada.expect_text("Hi,", "x2p")
    assert load_hands(server.board) == load_notes(server.board) == []


@pytest.mark.parametrize("packets", [["/q\r", "2", "p"], [*"/q\r2p"]])
async def test_rest_of_split_paste_that_closes_field_is_ignored(server, monkeypatch, packets):
    monkeypatch.setattr(key_queue, "MAX_BURST_GAP_SECONDS", 600)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("c", "Say:")
    server.feed_keys_separately("Ada", packets)
    await ada.expect_text("LOBBY", PASTE_IGNORED_MESSAGE)
    assert load_hands(server.board) == []


async def test_note_typed_with_empty_line_stays_open_and_keeps_paragraphs(server):
    ada = await server.log_in("Ada")
    server.feed_keys_separately("Ada", "nHi sysop,\r\rGot 2 problems")
    await ada.expect_text("Hi sysop,", "Got 2 problems")
    assert load_hands(server.board) == load_notes(server.board) == []
    await ada.type_and_expect("\r/s\r", "has been sent")
    assert "  Hi sysop,\n\n  Got 2 problems\n" in server.board.run_command("feedback").stdout
    server.board.ensure_player("Bob")
    assert server.board.run_command("user", "promote", "Bob").exit_code == 0
    bob = await server.log_in("Bob")
    await bob.type_and_expect("!n", "Hi sysop, Got 2 problems")
    screen = await bob.type_and_expect("1", "From Ada", "Reply")
    assert re.search(r"Hi sysop, +│\n +│ +│\n +│ +Got 2 problems", screen)


async def test_bracketed_paste_is_enabled_then_disabled_on_disconnect(server):
    ada = await server.log_in("Ada")
    assert BRACKETED_PASTE_MODE in ada.screen.pyte.mode
    ada.type_keys("g")
    await ada.expect_disconnect()
    assert BRACKETED_PASTE_MODE not in ada.screen.pyte.mode


async def test_pasted_password_excludes_newline_and_trailing_text(server):
    server.board.ensure_player("Ada")
    for pasted_text in (wrap_bracketed_paste(f"{PASSWORD}\n") + "\r", f"{PASSWORD}\r2p"):
        ada = await server.connect_terminal()
        await ada.expect_text("Handle:")
        await ada.type_and_expect("Ada\r", "Password:")
        await ada.type_and_expect(pasted_text, "LOBBY")
        await ada.type_and_expect("w", "WHO'S ONLINE")
    assert load_hands(server.board) == []


@pytest.mark.parametrize("navigation_keys", ["1", "1p", "2p"], ids=["menu", "trove", "triples"])
@pytest.mark.parametrize(
    "pasted_text",
    [
        "Please read my note today",
        "Please",
        "2 pages",
        "were you",
        wrap_bracketed_paste("pdyqwe\r"),
    ],
)
async def test_paste_without_open_field_is_ignored(server, navigation_keys, pasted_text):
    ada = await server.log_in("Ada")
    await send_and_wait(ada, get_only_caller(server), navigation_keys)
    hands_before = load_hands(server.board)
    await ada.type_and_expect(pasted_text, PASTE_IGNORED_MESSAGE)
    assert load_hands(server.board) == hands_before


async def test_word_typed_at_menu_is_discarded_from_first_unused_letter(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1", "Main Menu")
    await send_and_wait(ada, get_only_caller(server), "map")
    assert load_hands(server.board) == []


async def test_word_typed_in_game_is_discarded_from_first_unused_letter(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0")
    await send_and_wait(ada, get_only_caller(server), "ready")
    await ada.type_and_expect("q", "Score Menu")
    assert [finished_at for _, _, finished_at in load_hands(server.board)] == [None]


async def test_type_ahead_is_processed_through_menus_and_in_hand_but_not_across_deal(server):
    server.board.ensure_player("Ada")
    ada = await server.connect_terminal()
    await ada.type_and_expect(f"Ada\r{PASSWORD}\r1sq\rp\r\r", "Score 0")
    await ada.type_and_expect("\r2\r8\rh", "close help")
    assert count_stored_moves(server.board) == 3


@pytest.mark.parametrize("game", ["1", "2"], ids=["trove", "triples"])
@pytest.mark.parametrize("text", ["pear", "pass", "pdy", "p qwe"])
async def test_deal_key_followed_by_other_keys_deals_nothing(server, game, text):
    ada = await server.log_in("Ada")
    await ada.type_and_expect(game, "Main Menu")
    await ada.type_and_expect(text, PASTE_IGNORED_MESSAGE)
    assert load_hands(server.board) == []


@pytest.mark.parametrize(
    ("game", "packets"),
    [("1", ["dy"]), ("1", ["d", "y"]), ("2", ["any"]), ("2", ["deny"]), ("2", ["n", "\r", "Y"])],
)
async def test_keys_received_before_question_is_shown_do_not_answer_it(server, game, packets):
    ada = await server.log_in("Ada")
    await ada.type_and_expect(f"{game}p", "Score 0")
    for packet in packets:
        get_only_caller(server).feed(packet.encode())
    await ada.expect_text("(Y/N)")
    await ada.type_and_expect("nh", "close help")
    assert [(hand.move_count, hand.finished_at) for hand in load_hands(server.board)] == [(0, None)]


async def test_key_received_while_question_is_unsent_does_not_answer_it(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0")
    caller = get_only_caller(server)
    caller.set_write_paused(True)
    for key in "dy":
        await send_and_wait(ada, caller, key)
    caller.set_write_paused(False)
    await ada.expect_text("(Y/N)")
    assert load_hands(server.board)[0].finished_at is None
    await ada.type_and_expect("y", "Where you stand")


async def test_keys_typed_past_last_move_do_not_deal_next_hand(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0")
    winning_keys = encode_trove_moves(TROVE_DEALS[0]["par_line"])
    await ada.type_and_expect(f"{winning_keys}\r\r", "Where you stand")
    await ada.type_and_expect("q", "Hall of fame")
    assert len(load_hands(server.board)) == 1


async def test_keys_after_unused_key_are_discarded_on_calendar(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1", "Main Menu")
    await ada.type_and_expect("call me\r", PASTE_IGNORED_MESSAGE)
    assert load_hands(server.board) == []


async def test_key_typed_just_after_field_closes_is_processed(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("c", "Say:")
    caller = get_only_caller(server)
    for key in "/q\r1p":
        caller.feed(key.encode())
        await asyncio.sleep(2 * key_queue.MAX_BURST_GAP_SECONDS)
    await ada.expect_text("Score 0")


# Per field: the lobby keys (None before login), further input to reach it, and its label.
FIELDS = {
    "handle": (None, [], "Handle:"),
    "password": (None, ["Ada\r"], "Password:"),
    "new handle": (None, ["new\r"], "SIGN UP"),
    "new password": (None, ["new\r", "Bob\r"], "Password:"),
    "note": ("n", [], "NOTE TO THE SYSOP"),
    "chat": ("c", [], "Say:"),
    "old password": ("sp", [], "Old password:"),
    "changed password": ("sp", [f"{PASSWORD}\r"], "New password:"),
    "sysop's news": ("!", ["e", "p"], "News:"),
}
# Input that closes a field, and input that would then deal, move in or end a hand.
PASTE_FRAGMENTS = [
    "\r",
    "\n",
    "\r\n\r\n",
    "\x1b\x1b",
    "\x1b\r",
    "/q\r",
    "\r/s\r",
    "\x1b[201~",
    "\x1b[<0;30;3M",
]
PASTE_FRAGMENTS += ["1p", "2p", "q", "x", " ", "dy", "ny", "qwe", "y", "n", f"{PASSWORD}!\r"]
PASTES = st.lists(st.sampled_from(PASTE_FRAGMENTS) | st.text(max_size=8), min_size=2, max_size=20)


def generate_pastes(count):
    """Generate `count` pastes in advance, since Hypothesis cannot drive a running server."""
    examples = []

    @settings(max_examples=count, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(PASTES.map("".join).filter(lambda text: len(text) > 1))
    def collect_example(text):
        examples.append(text)

    collect_example()
    return examples


@pytest.mark.parametrize("field", FIELDS)
async def test_paste_into_any_field_leaves_hands_unchanged(board, field, monkeypatch):
    monkeypatch.setattr(key_queue, "PASTE_END_TIMEOUT_SECONDS", 0.001)
    monkeypatch.setattr("doorserver.accounts.authenticator.INITIAL_DELAY_SECONDS", 0)
    monkeypatch.setattr("doorserver.accounts.authenticator.hash_password", lambda _: "hash")
    monkeypatch.setattr(
        "doorserver.accounts.authenticator.verify_password",
        lambda _, password: password == PASSWORD,
    )
    keys, lines, label = FIELDS[field]
    rng = Random(field)
    limits = {"failed_logins": 10_000, "exempt": ["127.0.0.0/8"]}
    pastes = rng.sample(generate_pastes(choose_run_size(60, 2000)), choose_run_size(5, 200))
    pastes += [f"x{closing_keys}qq1p\rdy" for closing_keys in ("\r\rx", "\r/q\r", "\x1b\x1b\rq")]
    async with run_checked_server(board, limits=limits) as server:
        board.play_hand("Ada", 100, finish=False)
        assert board.run_command("user", "promote", "Ada").exit_code == 0
        hands_before = load_hands(board)
        for index, text in enumerate(pastes):
            ada = await (server.log_in("Ada") if keys else server.connect_terminal())
            await ada.expect_text("LOBBY" if keys else "Handle:")
            caller = get_only_caller(server)
            for step in filter(None, [keys, *lines]):
                await send_and_wait(ada, caller, step.replace("Bob", f"Bob {index}"))
            await ada.expect_text(label)
            await send_and_wait(ada, caller, wrap_bracketed_paste(text) if index % 3 == 1 else text)
            await ada.close()
            await wait_until(lambda: not server.connection_manager.calls)
            assert load_hands(board) == hands_before, repr(text)


@contextlib.asynccontextmanager
async def connect_line_mode_client(server):
    """Yield a client at Treasure Trove's Main Menu that, like nc, sends whole lines."""
    server.board.ensure_player("Ada")
    with RawSocketClient(server.ports["telnet"]) as client:
        await client.read_until(b"Handle:")
        await client.send(f"Ada\n{PASSWORD}\n1\n".encode())
        await client.read_until(b"Main Menu")
        yield client


@pytest.mark.parametrize("terminator", [b"\n", b"\r\n"])
async def test_line_mode_sends_enter_only_for_empty_line(server, terminator):
    async with connect_line_mode_client(server) as client:
        assert get_only_caller(server).is_line_mode
        for line in (b"p", b"2", b"", b"8", b"q"):
            client.received = b""
            await client.send(TELNET_NOP + line + terminator)
            await client.read_until(b"Score")
        await client.read_until(b"Score Menu")
        assert count_stored_moves(server.board) == 1


async def test_line_mode_command_presses_named_key_and_unknown_word_is_rejected(server):
    async with connect_line_mode_client(server) as client:
        for line, expected_output in [
            (b"please", b'"please" is not understood'),
            (b"Score  Menu", b"Hall of fame"),
            (b"q\npractice", b"Practice"),
        ]:
            client.received = b""
            await client.send(line + b"\n")
            await client.read_until(expected_output)
        await wait_until(lambda: not get_only_caller(server).has_pending_keys)
        assert load_hands(server.board) == []


@pytest.mark.parametrize(
    ("game", "accidental_word", "end_command"),
    [("1", "ready", "done"), ("2", "any", "n")],
    ids=["trove", "triples"],
)
async def test_word_containing_end_hand_keys_leaves_hand_open(
    server, game, accidental_word, end_command
):
    server.board.ensure_player("Ada")
    with RawSocketClient(server.ports["telnet"]) as client:
        for line, expected_output in [
            (f"words\nAda\n{PASSWORD}\n{game}", b"Main Menu"),
            ("play", b"Keys:"),
            (accidental_word, b"is not understood"),
            (end_command, b"(Y/N)"),
            ("no", b"Keys:"),
            (end_command, b"(Y/N)"),
        ]:
            client.received = b""
            await client.send(f"{line}\n".encode())
            await client.read_until(expected_output)
        assert [
            (move_count, finished_at) for _, move_count, finished_at in load_hands(server.board)
        ] == [(0, None)]
        await client.send(b"yes\n")
        await client.read_until(b"Where you stand")


async def test_word_typed_at_board_does_not_answer_its_confirmation(server):
    server.board.ensure_player("Ada")
    with RawSocketClient(server.ports["telnet"]) as client:
        for line, expected_output in [
            (f"Ada\n{PASSWORD}\n2", b"Main Menu"),
            ("p", b"Deck"),
            ("any", b"Y/N"),
        ]:
            client.received = b""
            await client.send(f"{line}\n".encode())
            await client.read_until(expected_output)
        await wait_until(lambda: is_waiting_for_key(get_only_caller(server)))
        assert [finished_at for _, _, finished_at in load_hands(server.board)] == [None]
        await client.send(b"y\n")
        await client.read_until(b"Where you stand")


async def test_three_picks_that_spell_a_word_make_a_move(server):
    server.board.ensure_player("Ada")
    with RawSocketClient(server.ports["telnet"]) as client:
        await client.send(f"words\nAda\n{PASSWORD}\n2\np\n".encode())
        await client.read_until(b"pick a card")
        await client.send(b"red\n")
        await wait_until(lambda: count_stored_moves(server.board) == 1)


async def test_enter_in_same_packet_as_key_is_kept_in_character_mode(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0")
    ada.type_keys("2\r\n")
    await wait_until(lambda: count_stored_moves(server.board) == 1)


async def test_second_click_of_double_click_is_ignored_on_new_screen(server, monkeypatch):
    monkeypatch.setattr(keyboard, "DOUBLE_CLICK_SECONDS", 600)
    ada = await server.log_in("Ada")
    caller = get_only_caller(server)
    await send_and_wait(ada, caller, "1q1")  # on the first visit, the lesson is listed first
    back_hotspot = next(hotspot for hotspot in caller.display.frame.hotspots if hotspot.key == "q")
    play_hotspot = next(hotspot for hotspot in caller.display.frame.hotspots if hotspot.key == "p")
    click = f"\x1b[<0;{play_hotspot.x + 1};{play_hotspot.y + 1}M"
    await send_and_wait(ada, caller, f"\x1b[<0;{back_hotspot.x + 1};{back_hotspot.y + 1}M")
    caller.display.frame.hotspot(
        play_hotspot.x, play_hotspot.y, 1, 1, "1"
    )  # as in a lobby with many games
    await send_and_wait(ada, caller, click * 2)
    await ada.expect_text("Main Menu")
    assert load_hands(server.board) == []
    monkeypatch.setattr(keyboard, "DOUBLE_CLICK_SECONDS", -1)
    await ada.type_and_expect(click, "Score 0")


async def test_repeated_clicks_on_unchanged_screen_are_all_processed(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0")
    draw_hotspot = next(
        hotspot
        for hotspot in get_only_caller(server).display.frame.hotspots
        if hotspot.key == "enter"
    )
    ada.type_keys(f"\x1b[<0;{draw_hotspot.x + 1};{draw_hotspot.y + 1}M" * 3)
    await wait_until(lambda: count_stored_moves(server.board) == 3)
