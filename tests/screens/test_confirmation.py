"""Tests of the Y/N prompt on a game's board."""

import pytest

from doorserver.kit import DisplayOptions, Message, RenderContext
from doorserver.screens.confirmation import (
    YES_NO_KEYS,
    add_confirmation_prompt,
    build_confirmation_prompt,
)
from doorserver.screens.play.hand_controller import render_board_frame
from tests.support import trove
from tests.support.board import TROVE_DEALS


@pytest.mark.parametrize(
    "options", [DisplayOptions(), DisplayOptions(width=39, height=20)], ids=["wide", "narrow"]
)
def test_prompt_added_to_board_matches_prompt_drawn_by_game(options):
    view = trove.GAME.view(options, False)
    state = trove.GAME.rules.start(trove.build_deal(TROVE_DEALS[0]))
    board = render_board_frame(view, state, RenderContext("Hand 1", Message("An old message.")))
    context = RenderContext("Hand 1", build_confirmation_prompt("Leave?"))
    expected = render_board_frame(view, state, context, YES_NO_KEYS)
    prompted = add_confirmation_prompt(board, "Leave?")
    assert "Leave? (Y/N)" in prompted.text
    assert (prompted.text, prompted.keys) == (expected.text, YES_NO_KEYS)
