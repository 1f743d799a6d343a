"""A page that applies every change has the same cards as a page that starts from the last frame."""

import random

import pytest

from doorserver.kit import DisplayOptions, Message, RenderContext
from doorserver.screens.confirmation import add_confirmation_prompt
from doorserver.web.card_tracker import CardTracker
from tests.support import trove


def draw_over_first_pile(canvas):
    canvas.fill(0, 2, 10, 4)
    return canvas


@pytest.mark.parametrize("width", [79, 39])
def test_changes_add_up_to_cards_of_each_frame(width):
    rng = random.Random(width)
    view = trove.GAME.view(DisplayOptions(width=width))
    state = trove.RULES.start(trove.build_random_deal(1))
    modifiers = [
        *[lambda canvas: canvas] * 6,
        lambda canvas: add_confirmation_prompt(canvas, "Done?"),
        lambda _canvas: None,
        draw_over_first_pile,
    ]
    tracker = CardTracker()
    page_cards = {}
    for move_number in range(150):
        view.press(state, rng.choice("28"))
        context = RenderContext(message=Message(f"Move {move_number}"))
        canvas = rng.choice(modifiers)(view.draw(state, context))
        changes = tracker.apply_frame(canvas)
        assert all(card != page_cards.get(position) for position, card in changes.items())
        page_cards = {position: card for position, card in (page_cards | changes).items() if card}
        assert page_cards == CardTracker().apply_frame(canvas and canvas.copy())
        state = rng.choice(list(trove.find_legal_moves(state).values()))
