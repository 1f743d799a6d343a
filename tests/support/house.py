"""House player hands for a test board, without the background job."""

from functools import cache

from doorserver.games.catalogue import find_game
from doorserver.kit import Deal, Strength
from doorserver.tournament.house.players import HouseHandResult, play_deal
from doorserver.tournament.house.stored_hands import store_house_hands
from doorserver.tournament.standings.deal_results import DealKey
from tests.support.board import TROVE, get_known_deal


@cache
def play_house_hand(game_code, number, strength):
    """Return the house player's real result for seeded deal `number` at `strength`."""
    game = find_game(game_code)
    deal = Deal(get_known_deal(game_code, number).cards, game.rules.variant("fair"))
    return play_deal(game, deal, strength)


def seed_house_hands(board, days=(9,), game=TROVE, points=None, month=None):
    """Store house hands for every deal of `days`.

    If `points` is given, each hand has no moves and scores `points(number, strength)`.
    """
    month = month or board.get_current_month(game)

    def build_hand(number, strength):
        if points is None:
            return play_house_hand(game, number, strength)
        score = points(number, strength)
        return HouseHandResult((), score, score, score == 25_200)

    for day in days:
        for number in range(1, month.deals_per_day + 1):
            hands = {strength: build_hand(number, strength) for strength in Strength}
            board.write(store_house_hands, DealKey(month.id, day, number), hands)


def enable_idle_house(board, monkeypatch):
    """Enable the house player, but keep its background job from playing any deals."""
    monkeypatch.setattr("doorserver.maintenance.house_job._get_house_game_codes", lambda _: set())
    board.update_settings(tournament={"house": True})
    return board
