"""A reconnection returns to the same screen, on a server that knows nothing of the earlier call."""

from contextlib import asynccontextmanager
from urllib.parse import urlencode

import pytest

from doorserver.community.notices import create_notice
from tests.support.board import TROVE, TROVE_DEALS, encode_trove_moves, wait_until
from tests.support.database import execute_sql
from tests.support.matches import RACE_SOLUTION
from tests.support.terminal import PASSWORD
from tests.support.web_client import WebClient

STATE_NAMES = ("sign_in", "screens", "recovery_code")


@pytest.fixture
async def cookie(web_client):
    return await web_client.sign_in("Ada")


@pytest.fixture
async def call(web_client, cookie):
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("LOBBY")
    return call


async def reconnect(web_client, cookie, state):
    """Return a call that starts as a page would whose last control messages were `state`."""
    game, in_hand = state["bookmark"]
    query = urlencode({"tab": "a", "game": game, **({"hand": 1} if in_hand else {})})
    call = await web_client.connect_terminal(f"/play?{query}", cookie)
    resume = {name: state[name] for name in STATE_NAMES}
    await call.socket.send_json({"size": (80, 25), "resume": resume})
    return call


@asynccontextmanager
async def connect_to_other_server(board):
    async with board.run_server() as server, WebClient(server) as client:
        yield client


async def run_steps(call, steps):
    for keys, expected_text in steps:
        await call.type_and_expect(keys, expected_text)


FINISH_HAND = [("1p", "Score 0"), ("\r", "32"), ("d", "(Y/N)"), ("y", "Result")]
ARCHIVE_HAND = [("1a", "Archive"), ("n", "2 of"), ("\r", "From the archive"), ("\r", "32")]
PRACTICE_HAND = [("1x", "Choose a deal"), ("1", "Score 0"), ("\r", "32")]
# The steps to a screen, then a key to press after reconnecting and the text that it must lead to.
SCREENS = {
    "result": (FINISH_HAND, "n", "Hand 2 of"),
    "scores after result": ([*FINISH_HAND, ("q", "Score Menu")], "q", "Main Menu"),
    "review": ([*FINISH_HAND, ("r", "close review"), ("l", "hand ends here")], "q", "Result"),
    "hand from calendar": (
        [("1c", "Su"), ("\r", "Score 0"), ("d", "(Y/N)"), ("y", "Result")],
        "q",
        "Score Menu",
    ),
    "help in hand": ([("1p", "Score 0"), ("h", "Page 1"), (" ", "Page 2")], "q", "Score 0"),
    "help": ([("1h", "Page 1"), (" ", "Page 2")], "q", "Main Menu"),
    "lesson": ([("1l", "1 of"), ("p", "2 of")], "d", "Leave the lesson?"),
    "calendar": ([("1c", "Su"), ("4", "4 Mar")], "q", "Main Menu"),
    "score tab": ([("1s", "Score Menu"), ("h", "Hall of fame")], "q", "Main Menu"),
    "practice menu": (PRACTICE_HAND[:1], "q", "Main Menu"),
    "practice result": ([*PRACTICE_HAND, ("d", "(Y/N)"), ("y", "Best line")], "r", "close review"),
    "archive": (ARCHIVE_HAND[:2], "q", "Main Menu"),
    "archive result": ([*ARCHIVE_HAND, ("d", "(Y/N)"), ("y", "Result")], "q", "Archive"),
    "settings": ([("s", "SETTINGS")], "q", "LOBBY"),
    "password form": ([("sp", "Old password:")], "/q\r", "password is unchanged"),
    "recovery code form": ([("sr", "Password:")], "/q\r", "code is unchanged"),
    "SSH keys": ([("sk", "no SSH keys")], "q", "Modem speed"),
    "SSH key form": ([("ska", "Password:")], "/q\r", "No key was added"),
    "Triple Take lesson": (
        [("2l", "1 of"), ("qwewer", "3 of"), ("qwe", "The fill fails")],
        "qwa",
        "4 of",
    ),
    "news": ([("e", "NEWS")], "q", "LOBBY"),
    "inbox of a game": ([("1i", "INBOX")], "q", "Main Menu"),
}


@pytest.fixture
def sealed_month(board, server):
    march = board.get_current_month()
    board.clock.set_time("2027-04-02 12:00")
    board.seed_month().seal_month(march)


@pytest.mark.parametrize("name", SCREENS)
async def test_other_server_shows_the_same_screen(request, server, web_client, name):
    steps, next_key, next_text = SCREENS[name]
    server.board.register_board()
    if "archive" in name:
        request.getfixturevalue("sealed_month")
    await server.detect_outside_writes()
    cookie = await web_client.sign_in("Ada")
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("LOBBY")
    await run_steps(call, steps)
    await call.wait_until(lambda: "looking..." not in call.text, "the analysis of a review")
    async with connect_to_other_server(server.board) as other_client:
        state = dict(call.control_messages)
        expected_lines = list(call.screen.lines)
        cookie = other_client.rename_cookie(cookie, web_client)
        resumed = await reconnect(other_client, cookie, state)
        await resumed.wait_until(
            lambda: resumed.screen.lines == expected_lines, "\n".join(expected_lines)
        )
        for state_name in ("bookmark", "share"):
            assert resumed.control_messages[state_name] == state[state_name]
        assert resumed.control_messages["screens"][-1] == state["screens"][-1]
        await resumed.type_and_expect(next_key, next_text)


@pytest.mark.parametrize("steps", [PRACTICE_HAND, ARCHIVE_HAND], ids=["practice", "archive"])
async def test_unscored_hand_keeps_its_deal_and_moves(
    sealed_month, web_client, cookie, call, steps
):
    await run_steps(call, steps)
    resumed = await reconnect(web_client, cookie, call.control_messages)
    expected_lines = call.screen.lines[:17]
    await resumed.expect_text("just as you left it")
    await resumed.wait_until(lambda: resumed.screen.lines[:17] == expected_lines)
    await resumed.type_and_expect("u", "taken back")


async def test_hand_keeps_its_last_message_until_another_move(web_client, cookie, call):
    await call.type_and_expect(f"2p{RACE_SOLUTION[0]}", "Cleared 3")
    state = dict(call.control_messages)
    message_text = state["screens"][-1]["text"]
    assert "+" in message_text
    for _ in range(2):
        call = await reconnect(web_client, cookie, call.control_messages)
        screen_text = await call.expect_text(f"just as you left it. {message_text}")
        assert screen_text.count("just as you left it") == 1
    await call.type_and_expect(RACE_SOLUTION[1], "Cleared 6")
    resumed = await reconnect(web_client, cookie, state)
    assert message_text not in await resumed.expect_text("just as you left it", "Cleared 6")


async def test_inbox_reopens_at_the_notices_that_it_showed(server, web_client, cookie):
    board = server.board
    for number in range(30):
        board.write(create_notice, board.clock(), board.ensure_player("Ada"), f"Notice {number}.")
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("LOBBY")
    await run_steps(call, [("i", "Page 1 of"), ("n", "Page 2 of"), ("n", "Page 3 of")])
    # Not read from the screen, where a banner may be announcing any of the new notices.
    page_texts = [f"Notice {number}." for number in range(3, 12)]
    await call.expect_text(*page_texts)
    for is_read in (False, True):
        if is_read:
            execute_sql(board, "UPDATE notices SET read_at = 1")
        resumed = await reconnect(web_client, cookie, call.control_messages)
        await resumed.expect_text("INBOX", *page_texts)


async def test_game_that_redeals_practice_keeps_its_deal(web_client, cookie, call):
    await call.type_and_expect("2x1", "Practice ·", "Cleared 0")
    resumed = await reconnect(web_client, cookie, call.control_messages)
    await resumed.expect_text("Practice ·", "Cleared 0")
    await wait_until(lambda: resumed.control_messages.get("cards"))
    assert resumed.control_messages["cards"] == call.control_messages["cards"]


async def test_result_keeps_its_share_text_and_opens_no_hidden_review(web_client, cookie, call):
    await run_steps(call, FINISH_HAND)
    call.control_messages["screens"][-1] |= {"selected_index": 10**6, "review_key": "b"}
    resumed = await reconnect(web_client, cookie, call.control_messages)
    await resumed.expect_text("Result", "once March is sealed")
    assert resumed.control_messages["share"].endswith("9 March: 0 points.")


async def test_hand_that_finished_unseen_shows_its_result(server, web_client, cookie, call):
    await call.type_and_expect("1p", "Score 0")
    state = dict(call.control_messages)
    await call.type_and_expect(encode_trove_moves(TROVE_DEALS[0]["par_line"]), "Score 25,200")
    await (await reconnect(web_client, cookie, state)).expect_text("Result", "25,200")
    assert execute_sql(server.board, "SELECT count(*) FROM hands") == [(1,)]


@pytest.mark.parametrize("is_sealed", [False, True])
async def test_hand_closed_by_month_end_is_reported(server, web_client, is_sealed):
    board = server.board
    cookie = await web_client.sign_in("Ada", keep="on")
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("LOBBY")
    await call.type_and_expect("1p", "Score 0")
    state = dict(call.control_messages)
    await call.socket.close()
    march = board.get_current_month()
    board.clock.set_time("2027-04-01 12:00")
    board.seed_month()
    if is_sealed:
        board.seal_month(march)
        assert execute_sql(board, "SELECT text FROM notices") == [
            ("March is over, so your open hand of Treasure Trove was closed at its score of 0.",)
        ]
    resumed = await reconnect(web_client, cookie, state)
    await resumed.expect_text("Main Menu", "The month is over")
    await (await reconnect(web_client, cookie, resumed.control_messages)).expect_text(
        "Main Menu", "The month is over"
    )


async def test_location_of_another_sign_in_is_ignored(web_client, call):
    await call.type_and_expect("1p", "Score 0")
    cookie = await web_client.sign_in("Ada")
    await (await reconnect(web_client, cookie, call.control_messages)).expect_text("LOBBY")


async def test_sign_in_page_explains_a_password_change(web_client, cookie, call):
    assert "signed out" not in (await web_client.get("/")).text
    await call.type_and_expect("sp", "Old password:")
    await call.type_and_expect(f"{PASSWORD}\rnew secret\rnew secret\r", "has been changed")
    resumed = await reconnect(web_client, cookie, call.control_messages)
    await wait_until(lambda: "end" in resumed.control_messages)
    assert resumed.control_messages["end"]["next"] == "sign-in"
    assert "when your password is changed" in (await web_client.get("/sign-in", cookie)).text


async def test_only_the_true_recovery_code_is_shown_again(server, web_client, cookie):
    execute_sql(server.board, "UPDATE players SET recovery_code_hash = NULL")
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("recovery code")
    state = dict(call.control_messages)
    await (await reconnect(web_client, cookie, state)).expect_text("LOBBY", state["recovery_code"])
    resumed = await reconnect(web_client, cookie, state | {"recovery_code": "forged"})
    assert "forged" not in await resumed.expect_text("LOBBY", "Press Y if you saved")


async def test_page_holds_the_code_only_until_confirmed_and_never_in_saved_screens(
    server, web_client, cookie, call
):
    await call.type_and_expect(f"sr{PASSWORD}\r", "is your password recovery code")
    code = call.control_messages["recovery_code"]
    assert code in call.text
    assert code not in str([call.control_messages[name] for name in ("screens", "draft")])
    await call.type_and_expect("yq", "LOBBY")
    assert call.control_messages["recovery_code"] is None
    assert "recovery" not in call.text


@pytest.mark.parametrize(
    ("screens", "expected_text"),
    [
        ([{"name": "choice", "key": "p"}], "Main Menu"),
        ([{"name": "hand", "deal": [1, 9, 1]}], "no longer open"),
        ([{"name": "hand", "deal": [2**70, 9, 1]}], "Main Menu"),
        ([{"name": "menu", "text": "\x1b[2J漢", "ink": 7}], "Main Menu"),
        ([{"name": "choice", "key": "c"}, {"name": "calendar", "day": 99}], "Su"),
        ([{"name": "choice", "key": "h"}, {"name": "help", "page_index": 99}], "Main Menu"),
        ([{"name": "choice", "key": "l"}, {"name": "lesson", "moves": ["?"] * 99}], "Lesson"),
        (
            [
                {"name": "choice", "key": "x"},
                {"name": "practice", "mode_index": 0, "seed": "00" * 32, "day": "2027-03-09"},
                {"name": "practice-hand", "moves": [["?", 0]], "is_finished": True},
            ],
            "could not be resumed",
        ),
        ([{"name": []}, {}], "Main Menu"),
    ],
)
async def test_invalid_saved_screens_deal_and_reveal_nothing(
    server, web_client, cookie, call, screens, expected_text
):
    state = call.control_messages | {"bookmark": [TROVE, False], "screens": screens}
    await (await reconnect(web_client, cookie, state)).expect_text(expected_text)
    assert execute_sql(server.board, "SELECT count(*) FROM hands") == [(0,)]
