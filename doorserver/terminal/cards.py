"""Card marks: which cells of a frame show which card, for a client that draws vector cards.

Drawing only accumulates marks. `list_visible_cards` resolves them, and is never called for a
terminal.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from doorserver.terminal import colours

if TYPE_CHECKING:
    from doorserver.terminal.canvas import Row


class PlayingCard(NamedTuple):
    """A face-up card of the standard pack."""

    rank: str  # such as "A" or "10"
    suit: str  # one of "♣♦♥♠"
    ink: int = colours.BLACK
    is_overlapped: bool = False  # its right side is under the next card


class ShapeCard(NamedTuple):
    """A face-up card with `shape_count` identical shapes."""

    shape_count: int
    shape: str  # "circle", "square" or "rectangle"
    fill: str  # "empty", "lined" or "solid"
    ink: int
    key: str = ""  # shown at the top left
    caption: str = ""  # shown at the top right
    highlight_ink: int | None = None  # the colour of a thick border
    highlight_label: str = ""  # shown on that border


class CardBack(NamedTuple):
    """A face-down card."""

    label: str = ""
    is_overlapped: bool = False


class CardSlot(NamedTuple):
    """The outline of a position that has no card."""

    label: str = ""
    ink: int = colours.WHITE
    is_highlighted: bool = False


class CardLabel(NamedTuple):
    """Text or an arrow beside a card, centred in its rectangle. Empty `text` blanks the cells."""

    text: str = ""
    ink: int = colours.WHITE


CardFace = PlayingCard | ShapeCard | CardBack | CardSlot | CardLabel


class CardRegion(NamedTuple):
    """A rectangle of cells that shows `face` on a background of `paper`."""

    x: int
    y: int
    width: int
    height: int
    face: CardFace
    paper: int


class DrawnCard(NamedTuple):
    """A `region`, with the whole `rows` that it spanned when it was marked."""

    region: CardRegion
    rows: "Sequence[Row]"


class OffsetMarks(NamedTuple):
    """The `marks` of a sprite that was stamped at (`x`, `y`)."""

    x: int
    y: int
    marks: "Sequence[CardMark]"


#: A callable defers the work of marking until the marks are resolved.
CardMark: TypeAlias = DrawnCard | OffsetMarks | Callable[[], "Iterable[CardMark]"]


def list_visible_cards(marks: Iterable[CardMark], rows: "Sequence[Row]") -> list[CardRegion]:
    """Return the regions of `marks` that the frame's `rows` still show, in drawing order.

    A region loses each row that was clipped or drawn over after it was marked. It is omitted unless
    the remaining rows are adjacent and are at least half of it.
    """
    regions = []
    for x, y, (region, marked_rows) in _flatten_marks(marks, 0, 0):
        left = x + region.x
        if left < 0:
            continue
        span = slice(left, left + region.width)
        marked_span = slice(region.x, region.x + region.width)
        intact_ys = [
            row_y
            for row_y, (text, styles) in enumerate(marked_rows, y + region.y)
            if 0 <= row_y < len(rows)
            and rows[row_y][0][span] == text[marked_span]
            and rows[row_y][1][span] == styles[marked_span]
        ]
        height = len(intact_ys)
        if 2 * height >= region.height and intact_ys[-1] - intact_ys[0] < height:
            regions.append(
                CardRegion(left, intact_ys[0], region.width, height, region.face, region.paper)
            )
    return regions


def _flatten_marks(
    marks: Iterable[CardMark], x: int, y: int
) -> Iterator[tuple[int, int, DrawnCard]]:
    """Yield each card in `marks` with its total offset, starting from (`x`, `y`)."""
    for mark in marks:
        if isinstance(mark, DrawnCard):
            yield x, y, mark
        elif isinstance(mark, OffsetMarks):
            yield from _flatten_marks(mark.marks, x + mark.x, y + mark.y)
        else:
            yield from _flatten_marks(mark(), x, y)
