"""Tests that the bytes sent to a caller do not depend on any hidden card."""

import random
from itertools import accumulate

import pytest

from doorserver.games.catalogue import find_game
from doorserver.games.treasure_trove.cards import PACK as TROVE_PACK
from doorserver.games.triple_take.cards import PACK as TRIPLES_PACK
from doorserver.kit import Deal, Move, Solution
from doorserver.tournament.deals.shuffle import VettedDeal
from doorserver.ui import Presentation
from tests.support.board import TRIPLES, TROVE, Board, encode_trove_moves, get_known_deal

#: The keys that query a part of the board in words mode.
QUERY_KEYS = {TROVE: "alkfs/", TRIPLES: "b1234567pt/"}


def get_visible_cards(game, state):
    if game == TROVE:
        return {
            TROVE_PACK[card]
            for card in b"".join(pile[-1:] for pile in state.piles) + state.face_up_cards
        }
    return {TRIPLES_PACK[card] for card in state.grid.cards}


def permute_hidden_cards(game, line):
    """Return the first deal with a different par, and every card that `line` hides moved."""
    rules = find_game(game).rules
    cards = get_known_deal(game, 1).cards
    initial_state = rules.start(Deal(cards, rules.variant("fair")))
    states = accumulate(map(Move, line), rules.play, initial=initial_state)
    visible_cards = {cards[16]} if game == TROVE else set()
    visible_cards.update(*(get_visible_cards(game, state) for state in states))
    hidden_cards = [card for card in cards if card not in visible_cards]
    rotation = random.Random(1).randrange(1, len(hidden_cards))
    replacements = dict(
        zip(hidden_cards, hidden_cards[rotation:] + hidden_cards[:rotation], strict=True)
    )
    assert len(replacements) > 20
    return VettedDeal(
        7, tuple(replacements.get(card, card) for card in cards), Solution(12, False, ())
    )


async def capture_output(directory, game, deal, keys, presentation):
    """Send `keys`, and return the bytes received from the Main Menu to the disconnect."""
    board = Board(directory)
    try:
        board.seed_month(
            deal_factory=lambda code, number: deal if code == game else get_known_deal(code, number)
        )
        async with board.run_server() as server:
            terminal = await server.log_in("Ada")
            (caller,) = server.connection_manager.calls
            caller.display.set_preferred_presentation(presentation)
            terminal.type_keys(keys)
            await terminal.expect_disconnect()
        return terminal.received[terminal.received.index(b"Main Menu") :]
    finally:
        board.close()


def build_call_input(game, line, presentation):
    """Return keys that play `line`, make an illegal move, open help, redraw, resume and quit."""
    query_keys = QUERY_KEYS[game] if presentation is Presentation.WORDS else ""
    if game == TROVE:
        return f"1p{encode_trove_moves(line)}{query_keys}?uhqrqqpqqqg"
    return f"2p{''.join(line)}{query_keys}ohq\x0c\x1bqqp\x1bqqqg"


@pytest.mark.parametrize("presentation", Presentation)
@pytest.mark.parametrize(("game", "move_count"), [(TROVE, 6), (TRIPLES, 3)])
async def test_output_is_identical_until_differing_card_is_revealed(
    tmp_path, game, move_count, presentation
):
    deal = get_known_deal(game, 1)
    line = deal.solution.line

    async def capture_both_deals(played_count):
        keys = build_call_input(game, line[:played_count], presentation)
        deals = (deal, permute_hidden_cards(game, line[:move_count]))
        return [
            await capture_output(
                tmp_path / f"{played_count}-{variant.attempt}", game, variant, keys, presentation
            )
            for variant in deals
        ]

    original_output, permuted_output = await capture_both_deals(move_count)
    assert b"just as you left it" in original_output
    assert original_output == permuted_output
    original_output, permuted_output = await capture_both_deals(move_count + 1)
    assert original_output != permuted_output
