from types import SimpleNamespace

from doorserver.kit import Solution
from doorserver.screens.results.score_card import HandResult, build_score_card
from doorserver.ui import Message


def test_card_accepts_unhashable_game_and_solution_line():
    game = SimpleNamespace(solver=SimpleNamespace(unit="cards"))
    result = HandResult(300, 3, Message("points"))
    card = build_score_card(game, result, Solution(4, True, ["take"]), None)
    assert list(card.words()) == ["300 points.", "Par is 4 cards. You made 75% of it."]
