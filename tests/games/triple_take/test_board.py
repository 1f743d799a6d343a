"""The tiled board, which must show the same cards as the row-based drawing that races use."""

import random
from operator import is_not

import pytest

from doorserver.games.triple_take import layout, narrow_layout
from doorserver.games.triple_take.board import render_narrow_board, render_wide_board
from doorserver.games.triple_take.cards import NO_CARD, Grid
from doorserver.games.triple_take.rules import TripleTakeState
from doorserver.kit import PICKED_HIGHLIGHT, Canvas, DisplayOptions, Message, RenderContext

CONTEXT = RenderContext("Hand 1", Message(), ())


def build_state(cards):
    return TripleTakeState(Grid(bytes(cards), b"", steady=False))


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(("width", "height", "end_y"), [(79, 24, 22), (39, 24, 19), (39, 20, 16)])
def test_tiles_compose_same_cards_as_draw_cards(width, height, end_y, plain):
    options = DisplayOptions(width=width, height=height, plain=plain)
    render_board = render_narrow_board if options.narrow else render_wide_board
    draw_cards = narrow_layout.draw_cards if options.narrow else layout.draw_cards
    rng = random.Random(1)
    for _ in range(20):
        state = build_state(rng.sample(range(NO_CARD + 1), 12))
        highlights = dict.fromkeys(rng.sample(range(12), 3), PICKED_HIGHLIGHT)
        expected = Canvas(width, height, plain=plain)
        draw_cards(expected, state.grid.cards, options, highlights)

        board = render_board(state, CONTEXT, options, highlights)

        assert board.rows[1:end_y] == expected.rows[1:end_y]


def test_pick_replaces_only_two_borders_and_two_gutters():
    state = build_state(range(12))
    before = render_wide_board(state, CONTEXT, DisplayOptions(), {})
    after = render_wide_board(state, CONTEXT, DisplayOptions(), {5: PICKED_HIGHLIGHT})

    assert sum(map(is_not, before.tiles, after.tiles)) == 4
