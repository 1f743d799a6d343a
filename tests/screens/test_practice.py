"""Tests of practice hands, through a terminal."""

import re

import pytest
from sqlalchemy import func, select

from doorserver.db.models import Hand
from doorserver.screens.play import practice
from tests.support import triples, trove
from tests.support.board import TRIPLES_DEALS, TROVE_DEALS, encode_trove_moves


@pytest.fixture
def set_practice_deal(monkeypatch):
    def set_deal(deal):
        async def get_fixed_deal(*_):
            return deal

        monkeypatch.setattr(practice, "_generate_deal", get_fixed_deal)

    return set_deal


async def test_undo_hint_and_peek_work_in_practice_and_store_no_hand(server, set_practice_deal):
    vector = TROVE_DEALS[0]
    set_practice_deal(trove.build_deal(vector))
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1x1u", "There is no move to take back.")
    await ada.type_and_expect(encode_trove_moves(vector["eager_line"]), "Score 10,100")
    await ada.type_and_expect("?", "there is nothing more to be made")
    await ada.type_and_expect("u", "taken back", "Score 9,800")
    await ada.type_and_expect("?", "Hint: draw. Hold the K♣ back")
    await ada.type_and_expect("!", "With every card known: draw. You can still make 25,200 points.")
    assert server.board.read(lambda db: db.scalar(select(func.count(Hand.id)))) == 0


async def test_winnable_deal_result_offers_winning_best_line(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1x2\r\rdy", "how par is made", "best line")
    assert re.search("Par +25,200 points", ada.text)
    await ada.type_and_expect("bl", "Best line, the end", "Score 25,200")
    await ada.type_and_expect("qr", "Ada, move 1 of 2", "Next: draw")
    await ada.type_and_expect("qn", "Practice · Winnable deal", "undo")


async def test_auto_redeal_game_shows_last_result_on_quit(server, set_practice_deal):
    vector = TRIPLES_DEALS[0]
    set_practice_deal(triples.build_deal(vector))
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2x1", "Practice · Steady deck", "Cleared 0")
    await ada.type_and_expect("\x1bq", "Main Menu", "Calendar")
    line = vector["steady_eager_line"].replace(" ", "")
    await ada.type_and_expect(f"x1{line}n", "That game scored 12,000. Here is a new deal.")
    await ada.type_and_expect("n\x1bq", "points in your last game", "81 cards", "You 72, 88%")
    await ada.type_and_expect("rs", "move 17 of 24", "To keep it")
    await ada.type_and_expect("qq", "Main Menu", "Calendar")
