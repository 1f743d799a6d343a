"""Rendering of cards for a 39-column screen, in the same three rows of four as their keys.

A card is nine columns by at least five rows: a title bar with its key, and four rows of shapes.
"""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from doorserver.games.triple_take.cards import COUNTS, FILLS, NO_CARD, PROPERTIES_BY_CARD, SLOT_KEYS
from doorserver.games.triple_take.layout import (
    COLUMN_COUNT,
    FELT_COLOUR,
    GRID_TOP_Y,
    INK_BY_COLOUR,
    CardRow,
    DisplayedCard,
    should_label_colours,
    split_into_rows,
)
from doorserver.kit import Canvas, CardLabel, DisplayOptions, Highlight, colours

CARD_WIDTH = 9
FACE_HEIGHT = 4
CARD_PITCH = CARD_WIDTH + 1
# At this screen height or more, each card has its own bottom border.
FULL_LAYOUT_MIN_HEIGHT = 24

# The rows of each shape, for each fill in `FILLS`.
_SHAPE_ROWS = {
    "circle": (("▄▀▀▄", "▀▄▄▀"), ("▄≡≡▄", "▀≡≡▀"), ("▄██▄", "▀██▀")),
    "square": (("█▀█", "█▄█"), ("≡≡≡", "≡≡≡"), ("███", "███")),
    "rectangle": (
        ("▐▀▌", "▐ ▌", "▐ ▌", "▐▄▌"),
        ("▐▀▌", "▐≡▌", "▐≡▌", "▐▄▌"),
        ("▐█▌", "▐█▌", "▐█▌", "▐█▌"),
    ),
}
# The (x, y) of each shape on a card with one, two or three. Three circles or squares in one row
# would touch, so they are staggered.
_SHAPE_OFFSETS = {
    "circle": (((2, 1),), ((0, 1), (5, 1)), ((0, 0), (5, 0), (2, 2))),
    "square": (((3, 1),), ((1, 1), (5, 1)), ((0, 0), (6, 0), (3, 2))),
    "rectangle": (((3, 0),), ((1, 0), (5, 0)), ((0, 0), (3, 0), (6, 0))),
}
_PLAIN_SHAPE_ROWS_BY_COUNT = {"one": (1,), "two": (0, 1), "three": (0, 1, 2)}
_PLAIN_SHAPES = {"circle": "(oo)", "square": "[oo]", "rectangle": "[ooooo]"}
_PLAIN_FILL_GLYPHS = {"empty": " ", "lined": "=", "solid": "#"}


def get_card_height(display_options: DisplayOptions) -> int:
    border_row_count = 2 if display_options.height >= FULL_LAYOUT_MIN_HEIGHT else 1
    return FACE_HEIGHT + border_row_count


def draw_cards(
    canvas: Canvas,
    cards: bytes,
    display_options: DisplayOptions,
    highlights: Mapping[int, Highlight],
) -> int:
    """Draw the twelve slots and their hotspots below the header. Return the next free row."""
    y = GRID_TOP_Y
    for card_row in split_into_rows(cards, highlights):
        row = render_card_row(tuple(map(DisplayedCard, *card_row)), display_options)
        canvas.embed(0, y, row)
        y += row.height
    return y


def list_tile_corners(card_height: int) -> list[tuple[int, int]]:
    """Return the corners of the tiles that `render_row_tiles` returns for all three rows."""
    corners = []
    for slot_index in range(len(SLOT_KEYS)):
        row_index, column_index = divmod(slot_index, COLUMN_COUNT)
        x = column_index * CARD_PITCH
        y = GRID_TOP_Y + row_index * card_height
        if column_index > 0:
            corners.append((x - 1, y))
        corners.append((x, y))
    return corners


@lru_cache(maxsize=4096)
def render_row_tiles(
    card_row: CardRow, plain: bool, label_colours: bool, height: int
) -> list[Canvas]:
    """Return the shared tiles of one row: its cards, alternating with the gutters between them."""
    tiles: list[Canvas] = []
    left_ink = FELT_COLOUR
    for displayed_card in map(DisplayedCard, *card_row):
        right_ink = displayed_card.highlight.ink if displayed_card.highlight else FELT_COLOUR
        if tiles:
            tiles.append(_render_gutter(left_ink, right_ink, plain, height))
        tiles.append(_render_card(displayed_card, plain, label_colours, height))
        left_ink = right_ink
    return tiles


@lru_cache(maxsize=1024)
def render_card_row(cards: Sequence[DisplayedCard], display_options: DisplayOptions) -> Canvas:
    """Return a cached sprite of `cards` side by side. It must not be modified."""
    height = get_card_height(display_options)
    sprite = Canvas(len(cards) * CARD_PITCH - 1, height)
    card_numbers, keys, highlights = zip(*cards, strict=True)
    x = 0
    for tile in render_row_tiles(
        (card_numbers, keys, highlights),
        display_options.plain,
        should_label_colours(display_options),
        height,
    ):
        sprite.stamp(x, 0, tile)
        x += tile.width
    for index, key in enumerate(keys):
        if key:
            sprite.hotspot(index * CARD_PITCH, 0, CARD_WIDTH, height, key)
    return sprite


@lru_cache(maxsize=2048)
def _render_card(
    displayed_card: DisplayedCard, plain: bool, label_colours: bool, height: int
) -> Canvas:
    card, key, highlight = displayed_card
    sprite = Canvas(CARD_WIDTH, height, paper=colours.BLACK if plain else FELT_COLOUR)
    if card == NO_CARD and not highlight:
        return sprite
    face = _render_plain_card_face(card, bool(highlight)) if plain else _render_card_face(card)
    sprite.stamp(0, 1, face)
    if plain:
        sprite.put(0, 0, "*" * CARD_WIDTH if highlight else f".{'-' * (CARD_WIDTH - 2)}.")
    elif highlight:
        sprite.put(0, 0, "█" * CARD_WIDTH, highlight.ink)
        sprite.put(0, 1 + FACE_HEIGHT, "▀" * CARD_WIDTH, highlight.ink)
    else:
        sprite.put(0, 1 + FACE_HEIGHT, "▀" * CARD_WIDTH, colours.BLACK)
    label_paper = colours.GREY if highlight else FELT_COLOUR
    if key:
        key_label = key.upper() if plain else f" {key.upper()} "
        ink = colours.BLACK if highlight else colours.YELLOW
        sprite.put(1 if plain else 0, 0, key_label, ink, label_paper)
    if label_colours and card != NO_CARD:
        ink = colours.BLACK if highlight else colours.WHITE
        sprite.right(CARD_WIDTH, 0, PROPERTIES_BY_CARD[card].colour, ink, label_paper)
    if not plain:
        top = 0 if key or label_colours else 1  # a help page writes on an unused title bar
        sprite.mark_card(0, top, CARD_WIDTH, height - top, displayed_card.build_face(), FELT_COLOUR)
    return sprite


@lru_cache(maxsize=256)
def _render_gutter(left_ink: int, right_ink: int, plain: bool, height: int) -> Canvas:
    """Render the column between two cards, whose borders have `left_ink` and `right_ink`."""
    sprite = Canvas(1, height, paper=colours.BLACK if plain else FELT_COLOUR)
    if plain or left_ink == right_ink == FELT_COLOUR:
        return sprite
    for y in range(1 + FACE_HEIGHT):
        if left_ink == FELT_COLOUR:
            sprite.put(0, y, "▐", right_ink, FELT_COLOUR)
        else:
            sprite.put(0, y, "█" if left_ink == right_ink else "▌", left_ink, right_ink)
    sprite.mark_card(0, 0, 1, height, CardLabel(), FELT_COLOUR)
    return sprite


@cache
def _render_card_face(card: int) -> Canvas:
    sprite = Canvas(CARD_WIDTH, FACE_HEIGHT)
    if card != NO_CARD:
        number, colour, fill, shape_name = PROPERTIES_BY_CARD[card]
        rows = _SHAPE_ROWS[shape_name][FILLS.index(fill)]
        for x, top_y in _SHAPE_OFFSETS[shape_name][COUNTS.index(number)]:
            for y, line in enumerate(rows, top_y):
                sprite.put(x, y, line, INK_BY_COLOUR[colour])
    return sprite


def _render_plain_card_face(card: int, is_highlighted: bool) -> Canvas:
    """Render a card's face in ASCII, with its shapes stacked vertically."""
    sprite = Canvas(CARD_WIDTH, FACE_HEIGHT)
    lines = [""] * 3
    if card != NO_CARD:
        number, _, fill, shape_name = PROPERTIES_BY_CARD[card]
        for y in _PLAIN_SHAPE_ROWS_BY_COUNT[number]:
            lines[y] = _PLAIN_SHAPES[shape_name].replace("o", _PLAIN_FILL_GLYPHS[fill])
    vertical, corner, horizontal = "***" if is_highlighted else "|'-"
    for y, line in enumerate(lines):
        sprite.put(0, y, vertical + line.center(CARD_WIDTH - 2) + vertical)
    sprite.put(0, FACE_HEIGHT - 1, corner + horizontal * (CARD_WIDTH - 2) + corner)
    return sprite
