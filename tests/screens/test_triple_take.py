"""Triple Take's tournament and practice, over real sockets."""

import pytest

from doorserver.games.triple_take.cards import SLOT_KEYS
from doorserver.games.triple_take.layout import CARD_HOTSPOTS
from doorserver.screens.play import practice
from tests.support.board import TRIPLES, get_known_deal
from tests.support.matches import RACE_GRID, RACE_SOLUTION, find_invalid_triple

PERFECT_SCORE = 27 * 500 + 5000


def select_with_keyboard(terminal, keys):
    terminal.type_keys(keys)


def select_with_mouse(terminal, keys):
    for key in keys:
        hotspot = CARD_HOTSPOTS[SLOT_KEYS.index(key)]
        terminal.click_cell(hotspot.x + hotspot.width // 2, hotspot.y + hotspot.height // 2)


@pytest.fixture
def fixed_practice_deal(monkeypatch):
    monkeypatch.setattr(practice, "find_vetted_deal", lambda *_: get_known_deal(TRIPLES, 1))


async def start_hand(server, keys="2p"):
    ada = await server.log_in("Ada")
    await ada.type_and_expect(keys, "Deck 69 · Board 12 · Cleared 0", "Score 0", "QUIT")
    return ada


async def clear_deck(ada, select_cards):
    select_cards(ada, "".join(RACE_SOLUTION[:-1]))
    await ada.expect_text("Deck 0 · Board 3 · Cleared 78")
    select_cards(ada, RACE_SOLUTION[-1])
    await ada.wait_until(lambda: "Deck 0" not in ada.text, "the finale")


@pytest.mark.parametrize("select_cards", [select_with_keyboard, select_with_mouse])
async def test_full_clear_earns_free_hand(server, select_cards):
    ada = await start_hand(server)
    await clear_deck(ada, select_cards)
    await ada.type_and_expect("x", "earned a free hand", "You are Champ of Tue 9 Mar")
    row = server.board.run_command("scores", TRIPLES, "--json").json["standings"][0]
    assert (row["player"], row["points"], row["bonus"]) == ("Ada", PERFECT_SCORE, 5000)


@pytest.mark.parametrize("select_cards", [select_with_keyboard, select_with_mouse])
async def test_practice_clear_redeals_and_is_not_scored(server, fixed_practice_deal, select_cards):
    ada = await start_hand(server, "2x1")
    await clear_deck(ada, select_cards)
    await ada.type_and_expect("x", f"scored {PERFECT_SCORE:,}", "Cleared 0")
    assert server.board.run_command("scores", TRIPLES, "--json").json["standings"] == []


@pytest.mark.parametrize(
    "inputs",
    [("o", "n", "\x1b"), ("\x1bo", "\x1bd", "\x1bq"), ("OVER?", "DEAL", "QUIT")],
    ids=["plain keys", "Alt keys", "buttons"],
)
async def test_over_deal_and_quit_work_by_key_alt_key_and_click(server, inputs):
    ada = await start_hand(server)
    over_input, deal_input, quit_input = inputs
    send_input = ada.click_text if over_input == "OVER?" else ada.type_keys
    await ada.type_and_expect(RACE_SOLUTION[0], "Score 500")
    send_input(over_input)
    await ada.expect_text("there is still a triple", "Score 500")
    send_input(quit_input)
    await ada.expect_text("Score Menu")
    await ada.type_and_expect("qp", "Hand 1 of 3", "Cleared 3", "QUIT")
    send_input(deal_input)
    await ada.expect_text("Give up this hand?")
    await ada.type_and_expect("y", "Result", "Score 500")
    await ada.type_and_expect("n", "Hand 2 of 3", "Cleared 0")


async def test_deal_key_in_practice_needs_no_confirmation(server, fixed_practice_deal):
    ada = await start_hand(server, "2x1")
    await ada.type_and_expect(RACE_SOLUTION[0], "Score 500")
    await ada.type_and_expect("\x1bd", "scored 500", "Cleared 0")


async def test_speed_bonus_decreases_while_disconnected(server):
    ada = await start_hand(server)
    await ada.type_and_expect(find_invalid_triple(RACE_GRID), "No triple, -100", "Score -100")
    server.board.clock.advance_time(seconds=4)
    await ada.type_and_expect(RACE_SOLUTION[0], "+180 for speed", "Score 380")
    await ada.close()
    server.board.clock.advance_time(seconds=30)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2p", "just as you left it", "Score 380")
    await ada.type_and_expect(RACE_SOLUTION[1], "+50 for speed", "Score 730")
