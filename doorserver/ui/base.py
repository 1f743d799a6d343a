"""The widget base class, viewports, and rendering helpers that widgets share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from doorserver.terminal.canvas import HEIGHT, WIDTH, Canvas, Key
from doorserver.terminal.drawing import wrap_text
from doorserver.terminal.text import sanitize_text
from doorserver.ui.speech import Sentence

NARROW_WIDTH = 39
MIN_HEIGHT = 20

SpeechLines = Iterable[str | Sentence]


class LayoutConstraints(NamedTuple):
    """The space that a widget is drawn in.

    A body that is too tall is laid out again with `is_compact`, and then with `omit_decoration`,
    before it is paginated.
    """

    width: int
    body_height: int  # for widgets that fill the body; others use the rows they need
    plain: bool = False
    narrow: bool = False
    is_compact: bool = False  # omit blank rows
    omit_decoration: bool = False
    margin: int = 0  # extra columns on each side that art may use

    def with_width(self, width: int) -> "LayoutConstraints":
        return LayoutConstraints(
            width, self.body_height, self.plain, self.narrow, self.is_compact, self.omit_decoration
        )


class Widget(ABC):
    """An immutable part of a screen, which can be drawn at any width or described in words."""

    @abstractmethod
    def draw(self, room: LayoutConstraints) -> Canvas:
        """Return a canvas of `room.width` columns and as many rows as needed, possibly none."""

    def words(self) -> SpeechLines:
        return [line for child in self.get_children() for line in child.words()]

    def get_keys(self) -> Iterable[Key]:
        """Return the keys that this widget offers and labels itself, as a menu does."""
        return ()

    def get_children(self) -> Sequence["Widget"]:
        return ()

    def render_blocks(self, constraints: LayoutConstraints) -> list[Canvas]:
        """Render the widget as blocks between which a page break is allowed."""
        return [self.draw(constraints)]

    def stretch_canvas(self, canvas: Canvas, height: int) -> Canvas:
        """Return this widget's `canvas`, extended to `height` rows if the widget stretches."""
        return canvas


def flatten_widgets(widgets: Iterable[Widget]) -> list[Widget]:
    """Return `widgets` and all their descendants, in reading order."""
    flattened = []
    for widget in widgets:
        flattened.append(widget)
        if children := widget.get_children():
            flattened += flatten_widgets(children)
    return flattened


def stack_canvases(width: int, parts: Iterable[Canvas], gap: int = 0) -> Canvas:
    """Stack `parts` vertically, centred in `width` columns, with `gap` blank rows between."""
    parts = [part for part in parts if part.rows]
    if len(parts) == 1 and parts[0].width == width:
        return parts[0].copy()
    heights = [len(part.rows) + gap for part in parts]
    canvas = Canvas(width, max(0, sum(heights) - gap))
    y = 0
    for part, height in zip(parts, heights, strict=True):
        canvas.embed((width - part.width) // 2, y, part)
        y += height
    return canvas


def render_paragraph(
    width: int, text: str, ink: int, *, centre: bool = False, prefix: str = "", indent: int = 0
) -> Canvas:
    """Render `text` wrapped to `width` columns.

    Lines are indented by `indent`, or else by the width of `prefix`, which precedes the first line.
    """
    return _render_paragraph(width, text, ink, centre, prefix, indent).copy()


@lru_cache(maxsize=2048)
def _render_paragraph(
    width: int, text: str, ink: int, centre: bool, prefix: str, indent: int
) -> Canvas:
    x = indent or len(prefix)
    lines = wrap_text(text, width - x)
    canvas = Canvas(width, len(lines))
    for y, line in enumerate(lines):
        canvas.put((width - len(line)) // 2 if centre else x, y, line, ink)
    if prefix:
        canvas.put(0, 0, prefix, ink)
    return canvas


def measure_last_row(canvas: Canvas) -> int:
    """Return the width of the last row of `canvas`, excluding trailing spaces."""
    text, _ = canvas.rows[-1]
    return len(text.rstrip())


def measure_width(text: str) -> int:
    """Return the number of cells that `text` occupies."""
    return len(sanitize_text(text))


class Presentation(StrEnum):
    WIDE = "wide"
    NARROW = "narrow"
    WORDS = "words"


class Viewport(NamedTuple):
    """The size and capabilities that a caller's frames are laid out for."""

    width: int = WIDTH
    height: int = HEIGHT
    plain: bool = False  # no colour, and each frame is printed below the previous one
    words: bool = False

    @property
    def narrow(self) -> bool:
        return self.width < WIDTH

    @property
    def presentation(self) -> Presentation:
        if self.words:
            return Presentation.WORDS
        return Presentation.NARROW if self.narrow else Presentation.WIDE


def select_viewport(
    size: tuple[int, int] | None, requested: Presentation | None, plain: bool = False
) -> Viewport:
    """Return the viewport for a window of `size` columns and rows, or of unknown size if None.

    The `requested` presentation is used, except that a window too small for wide gets narrow.
    """
    if requested is Presentation.WORDS:
        return Viewport(plain=True, words=True)
    columns, rows = size or (WIDTH + 1, HEIGHT)
    if requested is Presentation.NARROW or columns <= WIDTH or rows < HEIGHT:
        return Viewport(NARROW_WIDTH, min(max(rows, MIN_HEIGHT), HEIGHT), plain)
    return Viewport(plain=plain)
