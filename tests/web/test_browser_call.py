"""The play page's WebSocket protocol, tested without a browser."""

import pytest
from sqlalchemy import func, select

from doorserver.db.models import Hand
from doorserver.web import browser_call
from tests.support.board import TROVE, wait_until

RESUME_HAND_QUERY = f"tab=a&again&game={TROVE}&hand"


def count_hands_and_moves(board):
    return board.read(lambda db: db.execute(select(func.count(), func.sum(Hand.move_count))).one())


@pytest.fixture
async def cookie(web_client):
    return await web_client.sign_in("Ada")


async def test_resume_location_resumes_open_hand_and_never_deals_new_one(
    server, web_client, cookie
):
    first_call = await web_client.connect_play_socket(cookie, RESUME_HAND_QUERY)
    await first_call.expect_text("Main Menu")
    assert count_hands_and_moves(server.board) == (0, None)
    await first_call.type_and_expect("p", "Score 0")
    assert first_call.control_messages["bookmark"] == [TROVE, True]
    await first_call.type_and_expect("\r", "32")
    # The server has not yet detected that the first connection is lost.
    second_call = await web_client.connect_play_socket(cookie, RESUME_HAND_QUERY)
    await second_call.expect_text("just as you left it", "32")
    await second_call.type_and_expect("dy", "review")
    assert second_call.control_messages["bookmark"] == [TROVE, False]
    assert second_call.control_messages["share"].endswith("9 March: 0 points.")
    await (await web_client.connect_play_socket(cookie, RESUME_HAND_QUERY)).expect_text("Main Menu")
    await (await web_client.connect_play_socket(cookie, "tab=a&game=chess&hand")).expect_text(
        "LOBBY"
    )
    assert count_hands_and_moves(server.board) == (1, 1)


@pytest.mark.parametrize(
    ("keys", "expected_draft", "expected_text"),
    [
        ("cI got ", ["chat", "I got "], "Say: I got 1500 points"),
        ("nHi,\r\rI got ", ["note", "Hi, \n\nI got "], "I got 1500 points"),
        ("spsecret", ["other", ""], "*" * len("1500 points")),
    ],
    ids=["chat", "note", "password"],
)
async def test_reconnect_reopens_field_so_that_text_reaches_no_menu(
    server, web_client, cookie, keys, expected_draft, expected_text
):
    first_call = await web_client.connect_play_socket(cookie)
    await first_call.expect_text("LOBBY")
    assert first_call.control_messages["draft"] is None
    first_call.type_keys(keys)
    await wait_until(lambda: first_call.control_messages["draft"] == expected_draft)
    second_call = await web_client.connect_play_socket(cookie, "tab=a&again", draft=expected_draft)
    await wait_until(lambda: second_call.control_messages.get("draft") == expected_draft)
    for key in "1500 points":
        second_call.type_keys(key)
    await second_call.expect_text(expected_text)
    await second_call.type_and_expect("\x1b", "LOBBY")
    assert second_call.control_messages["draft"] is None
    assert count_hands_and_moves(server.board) == (0, None)


@pytest.mark.parametrize(
    ("kind", "expected_text"), [("chat", "a[2Jb" + "x" * 193), ("note", "a[2Jb" + "x" * 61)]
)
async def test_restored_draft_is_filtered_and_truncated(web_client, cookie, kind, expected_text):
    call = await web_client.connect_play_socket(cookie, draft=[kind, "a\x1b[2Jb\0" + "x" * 3000])
    draft = await wait_until(lambda: call.control_messages.get("draft"))
    assert draft == [kind, expected_text]


async def test_automatic_reconnect_does_not_supersede_another_call(server, web_client, cookie):
    disconnected_call = await web_client.connect_play_socket(cookie)
    await disconnected_call.expect_text("LOBBY")
    await disconnected_call.socket.close()
    await wait_until(lambda: not server.connection_manager.calls)
    telnet = await server.log_in("Ada")
    reconnected_call = await web_client.connect_play_socket(cookie, "tab=a&again")
    await reconnected_call.expect_disconnect()
    assert reconnected_call.control_messages["end"]["next"] == "stay"
    assert "somewhere else" in reconnected_call.control_messages["end"]["why"]
    await telnet.type_and_expect("1", "Main Menu")
    await (await web_client.connect_play_socket(cookie)).expect_text("LOBBY")


async def test_automatic_reconnect_after_kick_gets_kick_message(server, web_client, cookie):
    await (await web_client.connect_play_socket(cookie)).expect_text("LOBBY")
    assert not server.board.run_command("kick", "Ada", "--reason", "Bedtime.").exit_code
    reconnected_call = await web_client.connect_play_socket(cookie, "tab=a&again")
    await reconnected_call.expect_disconnect()
    assert reconnected_call.control_messages["end"] == {
        "why": "The sysop has ended your call. Bedtime.",
        "next": "stay",
    }


@pytest.mark.parametrize("settings", [{"limits": {"idle_seconds": 1}}])
async def test_heartbeats_do_not_reset_idle_timeout(web_client, cookie, monkeypatch, settings):
    monkeypatch.setattr(browser_call, "HEARTBEAT_INTERVAL_SECONDS", 0.05)
    call = await web_client.connect_play_socket(cookie)
    await call.expect_disconnect()
    assert call.control_messages["end"]["next"] == "stay"
    assert "idle" in call.control_messages["end"]["why"]


async def test_keys_received_while_heartbeat_is_overdue_are_dropped(
    server, web_client, cookie, monkeypatch
):
    monkeypatch.setattr(browser_call, "HEARTBEAT_INTERVAL_SECONDS", 0.05)
    call = await web_client.connect_play_socket(cookie)
    await call.type_and_expect("1p", "Score 0", "35")
    call.replies_to_heartbeats = False
    call.control_messages.pop("beat", None)
    await wait_until(lambda: "beat" in call.control_messages)
    monkeypatch.setattr(browser_call, "STALE_INPUT_SECONDS", 1e-9)
    await call.socket.send_bytes(b"\r")
    await call.socket.send_json({"press": "enter"})
    monkeypatch.setattr(browser_call, "HEARTBEAT_INTERVAL_SECONDS", 3600)
    await call.socket.send_json({"beat": True, "size": [40, 22]})
    await wait_until(lambda: call.control_messages["screen"]["presentation"] == "narrow")
    monkeypatch.setattr(browser_call, "STALE_INPUT_SECONDS", 3600)
    await call.socket.send_bytes(b"q")
    await wait_until(lambda: call.control_messages["bookmark"] != [TROVE, True])
    assert count_hands_and_moves(server.board) == (1, 0)


async def test_heartbeat_timeout_ends_call_and_allows_reconnect(web_client, cookie, monkeypatch):
    monkeypatch.setattr(browser_call, "HEARTBEAT_INTERVAL_SECONDS", 0.05)
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("LOBBY")
    call.replies_to_heartbeats = False
    monkeypatch.setattr(browser_call, "HEARTBEAT_TIMEOUT_SECONDS", 0.1)
    await call.expect_disconnect()
    assert call.control_messages["end"]["next"] == "redial"


async def test_busy_message_pauses_output(server, web_client, cookie):
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("LOBBY")
    (caller,) = server.connection_manager.calls
    await call.socket.send_json({"busy": True})
    await wait_until(lambda: caller.display.is_sending)
    await call.socket.send_json({"busy": False})
    await call.type_and_expect("1", "Main Menu")


@pytest.mark.parametrize("game_key", "12")
async def test_narrow_layout_hotspots_without_buttons_meet_touch_target_size(
    web_client, cookie, game_key
):
    call = await web_client.connect_play_socket(cookie, size=(40, 20))
    await call.type_and_expect(f"{game_key}p", "Score 0")
    screen = call.control_messages["screen"]
    button_keys = {press for *_, press in screen["keys"]}
    card_sizes = [
        (width, height) for _, _, width, height, key in screen["hotspots"] if key not in button_keys
    ]
    assert len(card_sizes) >= 4
    # A small phone's cell is 8 by 17 pixels.
    assert all(width * 8 >= 44 and height * 17 >= 44 for width, height in card_sizes), card_sizes


async def test_paired_keys_get_distinct_button_descriptions(web_client, cookie):
    call = await web_client.connect_play_socket(cookie, size=(40, 20))
    await call.type_and_expect("1p", "Score 0")
    assert call.control_messages["screen"]["keys"][:2] == [
        ["2", "mark down", "2"],
        ["8", "mark up", "8"],
    ]


async def test_press_message_for_unlisted_key_is_ignored(web_client, cookie):
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("LOBBY")
    assert ["1", "Treasure Trove", "1"] in call.control_messages["screen"]["keys"]
    for key in ("G", "2"):
        await call.socket.send_json({"press": key})
    await call.expect_text("TRIPLE TAKE", "Main Menu")


@pytest.mark.parametrize("message", ["", "[]", '{"size": [0, 1e99]}', '{"press": 1}', "[" * 5000])
async def test_invalid_json_message_ends_call(web_client, cookie, message):
    call = await web_client.connect_play_socket(cookie)
    await call.socket.send_str(message)
    await call.expect_disconnect()
    assert "cannot read" in call.control_messages["end"]["why"]


async def test_cards_message_has_only_changes_and_yields_to_notice(server, web_client, cookie):
    call = await web_client.connect_play_socket(cookie)
    await call.expect_text("LOBBY")
    assert "cards" not in call.control_messages
    await call.type_and_expect("1p", "Score 0")
    await call.type_and_expect("\r", "32")
    drawn_cards = call.control_messages["cards"]
    assert [card["kind"] for card in drawn_cards.values()] == ["PlayingCard"] * 3
    for card in drawn_cards.values():
        label = card["face"]["rank"] + card["face"]["suit"]
        assert call.screen.lines[card["y"]][card["x"] :].startswith(label)
        assert card["height"] == 4

    (caller,) = server.connection_manager.calls
    caller.display.show_notice("Closing soon.")
    await call.expect_text("Closing soon.")
    assert {call.control_messages["cards"][position]["height"] for position in drawn_cards} == {3}

    await call.type_and_expect("q", "Score Menu")
    assert drawn_cards.keys() < call.control_messages["cards"].keys()
    assert set(call.control_messages["cards"].values()) == {None}
