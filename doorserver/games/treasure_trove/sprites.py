"""Sprites for cards and card slots.

A wide card has three rows, and a fourth for its shadow. A narrow card has two and a half rows, and
takes two columns on a foundation.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from doorserver.games.treasure_trove.cards import CARD_LABELS, RANK_COUNT, RANK_LABELS, SUIT_SYMBOLS
from doorserver.kit import (
    Canvas,
    CardBack,
    CardFace,
    CardLabel,
    CardMark,
    CardSlot,
    DisplayOptions,
    OffsetMarks,
    Option,
    PlayingCard,
    colours,
)

FOUR_COLOUR_OPTION = Option("four-colour", "Four-colour deck", "Each suit has a colour of its own")
FELT_COLOUR = colours.GREEN
ROW_HEIGHT = 4  # in rows
CARD_PITCH = 5  # columns for a foundation card and its gap; 13 fill the available width
NARROW_ROW_HEIGHT = 3
NARROW_CARD_PITCH = 2
CARD_WIDTH = 5  # columns for a pile or deck card

# Ink and paper for clubs, diamonds, hearts and spades. Green ink is unreadable on a grey card, and
# a green card is invisible on the felt, so the four-colour deck varies the paper.
_TWO_COLOUR_PALETTE = (
    (colours.BLACK, colours.GREY),
    (colours.RED, colours.GREY),
    (colours.RED, colours.GREY),
    (colours.BLACK, colours.GREY),
)
_FOUR_COLOUR_PALETTE = (
    (colours.BLACK, colours.GREY),
    (colours.WHITE, colours.BLUE),
    (colours.WHITE, colours.RED),
    (colours.WHITE, colours.BLACK),
)
# The ink of each suit on a vector card, which is always white.
_FOUR_COLOUR_VECTOR_INKS = (colours.GREEN, colours.BLUE, colours.RED, colours.BLACK)


class CardStyle(NamedTuple):
    """The subset of `DisplayOptions` that affects card sprites, used as their cache key."""

    plain: bool = False
    four_colours: bool = False
    narrow: bool = False

    @classmethod
    def from_display_options(cls, display_options: DisplayOptions) -> "CardStyle":
        return cls(
            display_options.plain,
            not display_options.plain and FOUR_COLOUR_OPTION.name in display_options.options,
            display_options.narrow,
        )

    @property
    def row_height(self) -> int:
        return NARROW_ROW_HEIGHT if self.narrow else ROW_HEIGHT

    @property
    def card_pitch(self) -> int:
        return NARROW_CARD_PITCH if self.narrow else CARD_PITCH

    @property
    def overlapped_card_width(self) -> int:
        return CARD_WIDTH - 1 if self.narrow else CARD_WIDTH

    def get_card_colours(self, card: int) -> tuple[int, int]:
        """Return the ink and paper for `card`."""
        return (_FOUR_COLOUR_PALETTE if self.four_colours else _TWO_COLOUR_PALETTE)[
            card // RANK_COUNT
        ]


def join_horizontally(style: CardStyle, *sprites: Canvas) -> Canvas:
    """Concatenate `sprites` from left to right, which is much faster than stamping each."""
    joined = sprites[0].copy()
    for sprite in sprites[1:]:
        joined.width += sprite.width
        joined.rows = [
            (text + next_text, styles + next_styles)
            for (text, styles), (next_text, next_styles) in zip(
                joined.rows, sprite.rows, strict=True
            )
        ]
    del joined.rows[style.row_height :]
    joined.card_marks = (partial(_join_card_marks, sprites),)
    return joined


def mark_sprite(style: CardStyle, sprite: Canvas, face: CardFace) -> Canvas:
    """Return a copy of `sprite` whose only card mark is `face`, or `sprite` in a plain style."""
    if style.plain:
        return sprite
    marked = sprite.copy()
    marked.card_marks = ()
    marked.mark_card(0, 0, sprite.width, style.row_height, face, FELT_COLOUR)
    return marked


@cache
def render_felt(width: int) -> Canvas:
    return Canvas(width, ROW_HEIGHT, paper=FELT_COLOUR)


def render_text_sprite(width: int, ink: int, *lines: str) -> Canvas:
    sprite = render_felt(width).copy()
    for y, line in enumerate(lines):
        sprite.put(0, y, line, ink)
    return sprite


@cache
def render_card_face(style: CardStyle, card: int, width: int = CARD_WIDTH) -> Canvas:
    """Render a face-up card.

    Rank and suit are adjacent, as some terminals show suits as letters.
    """
    label = CARD_LABELS[card]
    suit_symbol = SUIT_SYMBOLS[card // RANK_COUNT]
    if style.plain:
        return render_text_sprite(CARD_PITCH, colours.GREY, ".---.", f"|{label:>3}|", "'---'")
    ink, paper = style.get_card_colours(card)
    if style.narrow:
        sprite = _render_narrow_card(ink, paper, label.ljust(width), suit_symbol.rjust(width))
    else:
        sprite = render_text_sprite(CARD_PITCH, colours.DARK_GREY, "", "", "", "▀" * width)
        middle_line = suit_symbol.center(width) if width == CARD_WIDTH else " " * width
        for y, line in enumerate((label.ljust(width), middle_line, label.rjust(width))):
            sprite.put(0, y, line, ink, paper)
    return mark_sprite(style, sprite, _build_face(style, card))


@cache
def render_foundation_card(style: CardStyle, card: int) -> Canvas:
    if not style.narrow:
        return render_card_face(style, card, CARD_PITCH - 1)
    rank = RANK_LABELS[card % RANK_COUNT]
    suit_symbol = SUIT_SYMBOLS[card // RANK_COUNT]
    if style.plain:
        return render_text_sprite(
            NARROW_CARD_PITCH, colours.GREY, rank.ljust(2, "|"), f"{suit_symbol}|", "-'"
        )
    ink, paper = style.get_card_colours(card)
    sprite = _render_narrow_card(ink, paper, rank.ljust(2), suit_symbol)
    for y in range(len(rank) - 1, 2):
        sprite.put(1, y, "▐", FELT_COLOUR, paper)
    sprite.put(0, 2, "  ")
    return mark_sprite(style, sprite, _build_face(style, card))


@cache
def render_overlapped_card(style: CardStyle, card: int) -> Canvas:
    """Render a fanned card whose right side is covered by the edge of the next card."""
    width = style.overlapped_card_width
    if style.plain:
        return render_text_sprite(width, colours.GREY, ".----", f"|{CARD_LABELS[card]:>3}", "'----")
    ink, paper = style.get_card_colours(card)
    if style.narrow:
        sprite = _render_narrow_card(ink, paper, CARD_LABELS[card].ljust(width), " " * width)
    else:
        sprite = render_card_face(style, card).copy()
        sprite.put(1, 2, " " * 3)
    for y in range(style.row_height - 1):
        sprite.put(width - 1, y, "▐", colours.DARK_GREY)
    return mark_sprite(style, sprite, _build_face(style, card, is_overlapped=True))


@cache
def render_card_back(style: CardStyle, count_label: str = "") -> Canvas:
    """Render a face-down card. Narrow and plain cards also show `count_label`."""
    if style.plain:
        return render_text_sprite(
            CARD_WIDTH, colours.GREY, ".---.", f"|{count_label:#>3}|", "'---'"
        )
    if style.narrow:
        sprite = _render_narrow_card(colours.LIGHT_CYAN, colours.BLUE, "░░$░░", "░░░░░")
        sprite.put(2, 0, "$", colours.YELLOW)
        if count_label:
            sprite.put(1, 1, f"{count_label:^3}", colours.WHITE)
        return mark_sprite(style, sprite, CardBack(count_label))
    sprite = render_text_sprite(CARD_WIDTH, colours.DARK_GREY, "", "", "", "▀" * CARD_WIDTH)
    for y, line in enumerate(("╔═══╗", "║░$░║", "╚═══╝")):
        sprite.put(0, y, line, colours.LIGHT_CYAN, colours.BLUE)
    sprite.put(2, 1, "$", colours.YELLOW)
    return mark_sprite(style, sprite, CardBack())


@cache
def render_card_edge(style: CardStyle) -> Canvas:
    """Render the one visible column of a face-down card that lies under another."""
    if style.plain:
        return render_text_sprite(1, colours.GREY, ".", "|", "'")
    if style.narrow:
        sprite = _render_narrow_card(colours.LIGHT_CYAN, colours.BLUE, "│", "│")
    else:
        sprite = render_text_sprite(1, colours.DARK_GREY, "", "", "", "▀")
        for y, char in enumerate("╔║╚"):
            sprite.put(0, y, char, colours.LIGHT_CYAN, colours.BLUE)
    return mark_sprite(style, sprite, CardBack(is_overlapped=True))


@cache
def render_empty_pile(style: CardStyle, label: str = "") -> Canvas:
    """Render the outline of an empty pile or stock, with `label` inside it."""
    if style.plain:
        return render_text_sprite(CARD_WIDTH, colours.GREY, ". . .", f":{label:^3}:", "' ' '")
    sprite = render_text_sprite(CARD_WIDTH, colours.BLACK, "┌───┐", f"│{label:^3}│", "└───┘")
    return mark_sprite(style, sprite, CardSlot(label, colours.BLACK))


@cache
def render_accepted_slot(style: CardStyle, rank: int, is_highlighted: bool = False) -> Canvas:
    """Render the slot for a `rank` that a foundation accepts, highlighted if a hint targets it."""
    label = RANK_LABELS[rank]
    face = CardSlot(label, colours.YELLOW if is_highlighted else colours.WHITE, is_highlighted)
    return mark_sprite(style, _render_accepted_slot_cells(style, label, is_highlighted), face)


def _render_accepted_slot_cells(style: CardStyle, label: str, is_highlighted: bool) -> Canvas:
    if style.narrow:
        sprite = render_text_sprite(
            NARROW_CARD_PITCH, colours.YELLOW if is_highlighted else colours.WHITE, label
        )
        if is_highlighted:
            sprite.put(0, 1, "▲", colours.YELLOW)
        else:
            sprite.put(0, 1, "_" if style.plain else "▀", colours.LIGHT_GREEN)
        return sprite
    if style.plain:
        return render_text_sprite(
            CARD_PITCH,
            colours.GREY,
            "",
            (f">{label}<" if is_highlighted else f"({label})").center(CARD_PITCH),
        )
    if is_highlighted:
        return render_text_sprite(CARD_PITCH, colours.YELLOW, "╔══╗", f"║{label:>2}║", "╚══╝")
    sprite = render_text_sprite(CARD_PITCH, colours.LIGHT_GREEN, "┌──┐", "│  │", "└──┘")
    sprite.put(1, 1, f"{label:>2}", colours.WHITE)
    return sprite


@cache
def render_empty_slot(style: CardStyle) -> Canvas:
    wide_dot = "  ·" if style.plain else " ·"
    sprite = render_text_sprite(
        style.card_pitch, colours.BLACK, "", "·" if style.narrow else wide_dot
    )
    return mark_sprite(style, sprite, CardLabel("·", colours.BLACK))


@cache
def render_hint_pointer(style: CardStyle) -> Canvas:
    """Render the arrow to the right of the stock or the deck card that a hint targets."""
    sprite = render_text_sprite(1, colours.YELLOW, "◄", "◄", "◄")
    return mark_sprite(style, sprite, CardLabel("◄", colours.YELLOW))


@cache
def render_pile_marker(style: CardStyle, arrow: str) -> Canvas:
    """Render the left side of the pile marker if `arrow` is "►", and otherwise the right side."""
    if style.plain:
        return render_text_sprite(1, colours.GREY, arrow, arrow, arrow)
    is_left_side = arrow == "►"
    if style.narrow:
        lines = ["█", "█", "▀"] if is_left_side else [arrow, arrow]
    else:
        lines = ["█", "█", "█"] if is_left_side else ["", arrow]
    sprite = render_text_sprite(1, colours.YELLOW, *lines)
    return mark_sprite(style, sprite, CardLabel(arrow, colours.YELLOW))


def _build_face(style: CardStyle, card: int, is_overlapped: bool = False) -> PlayingCard:
    suit, rank = divmod(card, RANK_COUNT)
    ink = _FOUR_COLOUR_VECTOR_INKS[suit] if style.four_colours else _TWO_COLOUR_PALETTE[suit][0]
    return PlayingCard(RANK_LABELS[rank], SUIT_SYMBOLS[suit], ink, is_overlapped)


def _join_card_marks(sprites: Sequence[Canvas]) -> Iterator[CardMark]:
    x = 0
    for sprite in sprites:
        yield OffsetMarks(x, 0, sprite.card_marks)
        x += sprite.width


def _render_narrow_card(ink: int, paper: int, *lines: str) -> Canvas:
    sprite = render_felt(len(lines[0])).copy()
    for y, line in enumerate(lines):
        sprite.put(0, y, line, ink, paper)
    sprite.put(0, len(lines), "▀" * sprite.width, paper)
    return sprite
