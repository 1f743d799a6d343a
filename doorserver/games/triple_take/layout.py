"""Rendering of cards for a wide screen, in a hand, a race or a help page.

Adjacent cards share the column between them, half each, which leaves a card wide enough for three
circles.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

from doorserver.games.triple_take.cards import COUNTS, NO_CARD, PROPERTIES_BY_CARD, SLOT_KEYS
from doorserver.kit import (
    WIDTH,
    Canvas,
    CardFace,
    CardLabel,
    CardMark,
    CardSlot,
    DisplayOptions,
    Highlight,
    Hotspot,
    OffsetMarks,
    Option,
    Row,
    ShapeCard,
    colours,
)

SHAPE_WIDTH = 6
FACE_HEIGHT = 5
FACE_WIDTH = len(COUNTS) * SHAPE_WIDTH

INK_BY_COLOUR = {"green": colours.LIGHT_GREEN, "purple": colours.PINK, "red": colours.LIGHT_RED}

# The outline of each shape. `o` marks an interior cell, and `^` and `_` mark cells whose top or
# bottom half is outline. The half cells at the sides separate adjacent shapes.
_SHAPE_OUTLINES = {
    "circle": ("", " ▄^^▄ ", "▐oooo▌", " ▀__▀ ", ""),
    "square": ("", "▐^^^^▌", "▐oooo▌", "▐____▌", ""),
    "rectangle": (" ▐^^▌ ", " ▐oo▌ ", " ▐oo▌ ", " ▐oo▌ ", " ▐__▌ "),
}
_PLAIN_SHAPE_OUTLINES = {
    "circle": ("", " .--.", " (oo)", " `--'", ""),
    "square": ("", " +--+", " |oo|", " +--+", ""),
    "rectangle": (" +-+", " |o|", " |o|", " |o|", " +-+"),
}
_FILL_GLYPHS = {"empty": "▀ ▄", "lined": "▀≡▄", "solid": "███"}
_PLAIN_FILL_GLYPHS = {"empty": " ", "lined": "=", "solid": "#"}
_INLINE_SHAPE_BRACKETS = {"circle": "()", "square": "[]", "rectangle": "││"}
_INLINE_FILL_GLYPHS = {"empty": " ", "lined": "≡", "solid": "█"}

COLOUR_BLIND_OPTION = Option("colour-blind", "Colour names", "Colour-blind aid for Triple Take")

FELT_COLOUR = colours.BLUE
GRID_TOP_Y = 1
COLUMN_COUNT = 4
CARD_HEIGHT = FACE_HEIGHT + 2
CARD_PITCH = FACE_WIDTH + 1
GRID_LEFT_X = (WIDTH - COLUMN_COUNT * CARD_PITCH + 1) // 2

CARD_HOTSPOTS = tuple(
    Hotspot(
        GRID_LEFT_X + slot_index % COLUMN_COUNT * CARD_PITCH,
        GRID_TOP_Y + slot_index // COLUMN_COUNT * CARD_HEIGHT,
        FACE_WIDTH,
        CARD_HEIGHT,
        key,
    )
    for slot_index, key in enumerate(SLOT_KEYS)
)

# Each colour name is flanked by a distinct symbol, which is faster to match by eye than a word.
_COLOUR_SYMBOLS = {"green": "+", "purple": "~", "red": "*"}

# The cards, keys and highlights of one row of slots.
CardRow = tuple[Sequence[int], Sequence[str], tuple[Highlight | None, ...]]
_ROW_SPANS = [
    slice(start, start + COLUMN_COUNT) for start in range(0, len(SLOT_KEYS), COLUMN_COUNT)
]
# The rows of a card's top border, face and bottom border. Each is a tile, because a pick changes
# only the borders.
_CARD_TILE_ROWS = (slice(0, 1), slice(1, CARD_HEIGHT - 1), slice(CARD_HEIGHT - 1, CARD_HEIGHT))


@cache
def render_shape(shape_name: str, fill: str, colour: str, plain: bool = False) -> Canvas:
    sprite = Canvas(SHAPE_WIDTH, FACE_HEIGHT)
    ink = INK_BY_COLOUR[colour]
    if plain:
        for y, line in enumerate(_PLAIN_SHAPE_OUTLINES[shape_name]):
            sprite.put(0, y, line.replace("o", _PLAIN_FILL_GLYPHS[fill]), ink)
        return sprite
    # A dim background above and below the lines gives the "lined" fill a density between "empty"
    # and "solid". The lines themselves are on black, because some terminals render bright and dim
    # colours identically.
    paper = ink - colours.BRIGHT_BIT if fill == "lined" else colours.BLACK
    fill_table = str.maketrans("^o_", _FILL_GLYPHS[fill])
    for y, line in enumerate(_SHAPE_OUTLINES[shape_name]):
        for x, placeholder in enumerate(line):
            # Blank cells retain the default style, so that the frame diff never reports them as
            # changed.
            if (glyph := placeholder.translate(fill_table)) != " ":
                sprite.put(x, y, glyph, ink, paper if placeholder in "^_" else colours.BLACK)
    return sprite


@cache
def render_card_face(card: int, plain: bool = False) -> Canvas:
    sprite = Canvas(FACE_WIDTH, FACE_HEIGHT)
    if card != NO_CARD:
        number, colour, fill, shape_name = PROPERTIES_BY_CARD[card]
        count = COUNTS.index(number) + 1
        # Plain cards have side borders, so their shapes are closer together.
        pitch = SHAPE_WIDTH - 1 if plain else SHAPE_WIDTH
        left_x = (FACE_WIDTH - count * pitch) // 2
        for index in range(count):
            sprite.stamp(left_x + index * pitch, 0, render_shape(shape_name, fill, colour, plain))
    return sprite


class DisplayedCard(NamedTuple):
    """A card, with the key and highlight to draw on it."""

    card: int
    key: str = ""
    highlight: Highlight | None = None

    def build_face(self) -> CardFace:
        """Return the vector card. It always names its colour, as a cue for colour-blind players."""
        highlight = self.highlight
        if self.card == NO_CARD:
            return CardSlot(highlight.label, highlight.ink, True) if highlight else CardLabel()
        number, colour, fill, shape = PROPERTIES_BY_CARD[self.card]
        return ShapeCard(
            COUNTS.index(number) + 1,
            shape,
            fill,
            INK_BY_COLOUR[colour],
            key=self.key.upper(),
            caption=colour,
            highlight_ink=highlight.ink if highlight else None,
            highlight_label=highlight.label if highlight else "",
        )


def should_label_colours(display_options: DisplayOptions) -> bool:
    """Return whether each card must show the name of its colour."""
    return display_options.plain or COLOUR_BLIND_OPTION.name in display_options.options


def draw_cards(
    canvas: Canvas,
    cards: bytes,
    display_options: DisplayOptions,
    highlights: Mapping[int, Highlight] | None = None,
) -> None:
    """Draw the twelve slots, with their hotspots, on rows 1 to 21 of a full-screen `canvas`.

    `highlights` is keyed by slot index. Row 21 has only the cards' bottom borders.
    """
    rows = canvas.rows
    card_rows = split_into_rows(cards, highlights or {})
    for index, card_row in enumerate(card_rows):
        y = GRID_TOP_Y + index * CARD_HEIGHT
        rows[y : y + CARD_HEIGHT] = _render_screen_rows(card_row, display_options)
    canvas.hotspots += CARD_HOTSPOTS
    canvas.card_marks += (partial(iter_card_marks, card_rows, display_options),)


def iter_card_marks(
    card_rows: Sequence[CardRow], display_options: DisplayOptions
) -> Iterator[CardMark]:
    """Yield the card marks of a full screen that shows `card_rows`."""
    for index, card_row in enumerate(card_rows):
        sprite = render_card_row(tuple(map(DisplayedCard, *card_row)), display_options)
        yield OffsetMarks(GRID_LEFT_X - 1, GRID_TOP_Y + index * CARD_HEIGHT, sprite.card_marks)


def split_into_rows(cards: bytes, highlights: Mapping[int, Highlight]) -> list[CardRow]:
    """Split the twelve `cards` into rows. `highlights` is keyed by slot index."""
    slot_highlights = tuple(map(highlights.get, range(len(cards))))
    return [(cards[span], SLOT_KEYS[span], slot_highlights[span]) for span in _ROW_SPANS]


def list_tile_corners() -> list[tuple[int, int]]:
    """Return the corners of the tiles that `render_row_tiles` returns for all three rows."""
    corners = []
    for slot_index, (x, y, *_) in enumerate(CARD_HOTSPOTS):
        if slot_index % COLUMN_COUNT == 0:
            corners.append((x - 1, y))
        corners += [(x, y + rows.start) for rows in _CARD_TILE_ROWS]
        corners.append((x + FACE_WIDTH, y))
    return corners


@lru_cache(maxsize=8192)
def render_row_tiles(card_row: CardRow, plain: bool, label_colours: bool) -> list[Canvas]:
    """Return the shared tiles of one row of cards: a gutter, then each card and its next gutter."""
    cards, keys, highlights = card_row
    first_gutter, *gutters = _render_gutters(highlights, plain)
    tiles = [first_gutter]
    for displayed_card, gutter in zip(
        zip(cards, keys, highlights, strict=True), gutters, strict=True
    ):
        tiles += _render_card_tiles(displayed_card, plain, label_colours)
        tiles.append(gutter)
    return tiles


@lru_cache(maxsize=1024)
def render_card_row(cards: Sequence[DisplayedCard], display_options: DisplayOptions) -> Canvas:
    """Return a cached sprite of `cards` side by side. It must not be modified."""
    sprite = Canvas(len(cards) * CARD_PITCH + 1, CARD_HEIGHT)
    sprite.rows = _join_cards(cards, display_options, margin=0)
    if not display_options.plain:
        for x in range(0, sprite.width, CARD_PITCH):  # a gutter has part of a highlight's border
            sprite.mark_card(x, 0, 1, CARD_HEIGHT, CardLabel(), FELT_COLOUR)
        for index, card in enumerate(cards):
            x = 1 + index * CARD_PITCH
            sprite.mark_card(x, 0, FACE_WIDTH, CARD_HEIGHT, card.build_face(), FELT_COLOUR)
    return sprite


@lru_cache(maxsize=256)
def render_inline_cards(cards: bytes, display_options: DisplayOptions) -> Canvas:
    """Return a cached sprite of `cards` in one row. It must not be modified."""
    line = Canvas(height=1)
    x = 0
    for card in cards:
        number, colour, fill, shape = PROPERTIES_BY_CARD[card]
        if should_label_colours(display_options):
            x = line.put(x, 0, colour[0].upper(), colours.WHITE)
        shapes = _INLINE_FILL_GLYPHS[fill].join(_INLINE_SHAPE_BRACKETS[shape]) * (
            COUNTS.index(number) + 1
        )
        line.put(x, 0, shapes, INK_BY_COLOUR[colour])
        if not display_options.plain:
            line.mark_card(x, 0, len(shapes), 1, DisplayedCard(card).build_face())
        x += len(shapes) + 2
    sprite = Canvas(x - 2, 1)
    sprite.stamp(0, 0, line)
    return sprite


# An entry is about 3 KiB. The cache holds the current rows of a few hundred callers.
@lru_cache(maxsize=2048)
def _render_screen_rows(card_row: CardRow, display_options: DisplayOptions) -> list[Row]:
    return _join_cards(list(map(DisplayedCard, *card_row)), display_options, margin=GRID_LEFT_X - 1)


def _join_cards(
    cards: Sequence[DisplayedCard], display_options: DisplayOptions, margin: int
) -> list[Row]:
    plain = display_options.plain
    label_colours = should_label_colours(display_options)
    first_gutter, *gutters = _render_gutters(tuple(card.highlight for card in cards), plain)
    sprites = [_render_margin(margin, plain), first_gutter]
    for displayed_card, gutter in zip(cards, gutters, strict=True):
        sprites += (_render_card(displayed_card, plain, label_colours), gutter)
    sprites.append(_render_margin(margin, plain))
    rows = []
    for parts in zip(*(sprite.rows for sprite in sprites), strict=True):
        texts, styles = zip(*parts, strict=True)
        rows.append(("".join(texts), b"".join(styles)))
    return rows


@lru_cache(maxsize=2048)
def _render_card_tiles(
    displayed_card: tuple[int, str, Highlight | None], plain: bool, label_colours: bool
) -> list[Canvas]:
    sprite = _render_card(DisplayedCard(*displayed_card), plain, label_colours)
    return [_intern_tile(tuple(sprite.rows[rows])) for rows in _CARD_TILE_ROWS]


@lru_cache(maxsize=1024)
def _intern_tile(rows: tuple[Row, ...]) -> Canvas:
    """Return one shared tile for equal `rows`, because the renderer compares tiles by identity."""
    tile = Canvas(FACE_WIDTH, 0)
    tile.rows = list(rows)
    return tile


@lru_cache(maxsize=8)
def _render_margin(width: int, plain: bool) -> Canvas:
    return Canvas(width, CARD_HEIGHT, paper=colours.BLACK if plain else FELT_COLOUR)


@lru_cache(maxsize=256)
def _render_gutters(highlights: tuple[Highlight | None, ...], plain: bool) -> list[Canvas]:
    """Render the column before each card of a row with `highlights`, and the one after the last."""
    inks = [highlight.ink if highlight else FELT_COLOUR for highlight in (None, *highlights, None)]
    return [_render_gutter(left_ink, right_ink, plain) for left_ink, right_ink in pairwise(inks)]


@lru_cache(maxsize=256)
def _render_gutter(left_ink: int, right_ink: int, plain: bool) -> Canvas:
    """Render the column between two cards, whose borders have `left_ink` and `right_ink`."""
    if plain or left_ink == right_ink == FELT_COLOUR:
        return _render_margin(1, plain)
    sprite = Canvas(1, CARD_HEIGHT, paper=FELT_COLOUR)
    for y in range(1, CARD_HEIGHT - 1):
        if left_ink == FELT_COLOUR:
            sprite.put(0, y, "▐", right_ink)
        else:
            sprite.put(0, y, "█" if left_ink == right_ink else "▌", left_ink, right_ink)
    return sprite


# Large enough for every card in every slot, picked and unpicked, for one set of display options.
@lru_cache(maxsize=2048)
def _render_card(displayed_card: DisplayedCard, plain: bool, label_colours: bool) -> Canvas:
    card, key, highlight = displayed_card
    if card == NO_CARD and not highlight:
        return _render_margin(FACE_WIDTH, plain)
    sprite = Canvas(FACE_WIDTH, CARD_HEIGHT, paper=colours.BLACK if plain else FELT_COLOUR)
    sprite.stamp(0, 1, render_card_face(card, plain))
    _draw_card_border(sprite, highlight, plain)
    inset = 1 if plain else 0
    x = inset
    end = FACE_WIDTH - inset
    if key:
        key_label = f"[{key.upper()}]" if plain and highlight else f" {key.upper()} "
        ink, paper = (colours.BLACK, colours.GREY) if highlight else (colours.WHITE, colours.BLACK)
        x = sprite.put(x, 0, key_label, ink, paper)
    label = highlight.label if highlight else ""
    if label_colours and card != NO_CARD:
        colour = PROPERTIES_BY_CARD[card].colour
        symbol = _COLOUR_SYMBOLS[colour]
        colour_label = colour[0].upper() if label else f"{symbol}{colour}{symbol}"
        end -= len(colour_label)
        sprite.put(end, 0, colour_label, colours.WHITE, colours.BLACK)
    if highlight and label:
        sprite.put(x, 0, f" {label[: end - x - 2]} ", highlight.ink, colours.BLACK)
    return sprite


def _draw_card_border(sprite: Canvas, highlight: Highlight | None, plain: bool) -> None:
    if not plain:
        ink = highlight.ink if highlight else colours.BLACK
        sprite.put(0, 0, "▄" * FACE_WIDTH, ink)
        sprite.put(0, CARD_HEIGHT - 1, "▀" * FACE_WIDTH, ink)
        return
    top_corner, vertical, bottom_corner, horizontal = "####" if highlight else ".|'-"
    for y, glyph in enumerate(top_corner + vertical * FACE_HEIGHT + bottom_corner):
        sprite.put(0, y, glyph)
        sprite.put(FACE_WIDTH - 1, y, glyph)
    for y in (0, CARD_HEIGHT - 1):
        sprite.put(1, y, horizontal * (FACE_WIDTH - 2))
