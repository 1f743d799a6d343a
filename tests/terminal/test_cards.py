"""Card marks, which follow a sprite onto a frame and yield to whatever is drawn over them."""

import pytest

from doorserver.kit import Canvas, Mosaic, Pattern, PlayingCard, colours
from doorserver.terminal.cards import CardRegion, list_visible_cards

FACE = PlayingCard("Q", "♠")


def render_card():
    sprite = Canvas(4, 5, paper=colours.GREY)
    sprite.put(0, 2, "Q♠", colours.BLACK)
    sprite.mark_card(0, 0, 4, 5, FACE, colours.GREEN)
    return sprite


def list_cards(canvas):
    return list_visible_cards(canvas.card_marks, canvas.rows)


def test_mark_follows_sprite_through_stamp_mosaic_and_copy():
    tile = Canvas(10, 6)
    tile.stamp(2, 1, render_card())
    mosaic = Mosaic(Pattern(Canvas(), ((20, 10),)), [tile])
    expected = [CardRegion(22, 11, 4, 5, FACE, colours.GREEN)]
    assert list_cards(mosaic) == list_cards(mosaic.copy()) == expected


@pytest.mark.parametrize(
    ("covered_rows", "expected_spans"),
    [([4], [(0, 4)]), ([0, 4], [(1, 3)]), ([2], []), ([2, 3, 4], []), (range(5), [])],
)
def test_card_loses_rows_that_are_drawn_over(covered_rows, expected_spans):
    canvas = render_card()
    for y in covered_rows:
        canvas.put(3, y, "?")
    assert [(card.y, card.height) for card in list_cards(canvas)] == expected_spans


@pytest.mark.parametrize(("x", "y"), [(-1, 0), (7, 0), (0, -3), (0, 8)])
def test_card_that_is_mostly_or_laterally_clipped_is_omitted(x, y):
    canvas = Canvas(10, 10)
    canvas.stamp(x, y, render_card())
    assert list_cards(canvas) == []


def test_mark_outside_canvas_is_ignored():
    canvas = Canvas(10, 10)
    canvas.mark_card(8, 0, 4, 5, FACE)
    canvas.mark_card(0, -1, 4, 5, FACE)
    assert list_cards(canvas) == []
