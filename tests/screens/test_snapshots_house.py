"""Snapshot tests of the house's scores, hints, the lessons and the archive."""

import pytest

from doorserver.kit import Strength
from doorserver.screens.play import practice
from doorserver.tournament.standings.deal_results import list_sealed_months
from tests.screens.test_snapshots_menus import LOGIN_STEPS, seed_populated_board
from tests.support import trove
from tests.support.board import TROVE, TROVE_DEALS, encode_trove_moves
from tests.support.house import enable_idle_house, seed_house_hands
from tests.support.screen_walker import ScreenStep, ScreenWalker

EAGER_KEYS = encode_trove_moves(TROVE_DEALS[0]["eager_line"])
SCENARIOS = {
    "house-scores": [
        ScreenStep("house-today", "1s", "The Falcon"),
        ScreenStep("house-month", "m", "You beat the Fox"),
        ScreenStep("house-result-crowded", "rs", "The house's Falcon"),
        ScreenStep("house-result", "qqpdy", "The Tortoise"),
    ],
    "archive": [
        ScreenStep("archive", "1a", "February 2027"),
        ScreenStep("archive-result", f"\r{EAGER_KEYS}dy", "Nobody played it"),
        ScreenStep("review-mistake", "rs", "A mistake of"),
    ],
    "lessons": [
        ScreenStep("lesson-offer", "2", "two-minute lesson"),
        ScreenStep("lesson-triple-take", "lqwewerqwe", "The fill fails"),
        ScreenStep("", "\x1bq", "The lesson is at L"),
        ScreenStep("lesson-treasure-trove", "q1lp2p2p\r \r\r \r\r", "Buried!"),
        ScreenStep("hint", "qx1?", "Hint: "),
        ScreenStep("practice-result-house", "dy", "The Tortoise"),
    ],
}


@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_screens_fit_every_size_and_match_snapshots(board, monkeypatch, scenario):
    async def get_fixed_deal(*_):
        return trove.build_deal(TROVE_DEALS[0])

    def get_house_points(_number, strength):
        return {Strength.TORTOISE: 600, Strength.FOX: 10_200, Strength.FALCON: 25_200}[strength]

    monkeypatch.setattr("secrets.token_bytes", lambda size: bytes(range(size)))
    monkeypatch.setattr(practice, "_generate_deal", get_fixed_deal)
    enable_idle_house(seed_populated_board(board), monkeypatch)
    seed_house_hands(board, days=range(1, 10), points=get_house_points)
    seed_house_hands(
        board, days=[1], points=get_house_points, month=board.read(list_sealed_months, TROVE)[0]
    )
    async with board.run_server() as server:
        await ScreenWalker(server, await server.connect_terminal(), monkeypatch).run_steps(
            [*LOGIN_STEPS, *SCENARIOS[scenario]]
        )
