"""Container widgets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from doorserver.terminal import colours
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.drawing import box
from doorserver.ui.base import (
    LayoutConstraints,
    SpeechLines,
    Widget,
    measure_width,
    render_paragraph,
    stack_canvases,
)
from doorserver.ui.speech import ORDER_FIRST, Sentence, sentence


@dataclass(frozen=True, slots=True)
class Stack(Widget):
    """Widgets stacked vertically, with blank rows between them if `spaced` and not compact."""

    body: Sequence[Widget]
    spaced: bool = False
    width: int = 0  # the maximum width of the centred content; 0 is unlimited

    def draw(self, room: LayoutConstraints) -> Canvas:
        inner_constraints = room.with_width(min(self.width, room.width)) if self.width else room
        parts = [widget.draw(inner_constraints) for widget in self.body]
        width = max([room.width, *(part.width for part in parts)])
        return stack_canvases(width, parts, gap=1 if self.spaced and not room.is_compact else 0)

    def get_children(self) -> Sequence[Widget]:
        return self.body


@dataclass(frozen=True, slots=True)
class Panel(Widget):
    """Widgets in a box. When narrow, the box is replaced by a heading line with the title."""

    title: str
    body: Sequence[Widget]
    width: int = 0  # of the box; 0 uses the available width
    min_rows: int = 0  # the minimum inner height
    spaced: bool = False  # blank rows around and between the widgets, unless compact
    padding: int = 1  # columns between each side and the widgets
    ink: int = colours.BLUE
    note: str = ""  # short text for the bottom right corner

    def draw(self, room: LayoutConstraints) -> Canvas:
        is_spaced = self.spaced and not room.is_compact
        if room.narrow:
            content = Stack(self.body, is_spaced).draw(room.with_width(room.width))
            note = render_paragraph(
                room.width, self.note, colours.CYAN, indent=room.width - measure_width(self.note)
            )
            return stack_canvases(room.width, [self._render_heading(room.width), content, note])
        width = min(self.width or room.width, room.width)
        x = 1 + self.padding
        content = Stack(self.body, is_spaced).draw(room.with_width(width - 2 * x))
        vertical_padding = 1 if is_spaced else 0
        row_count = max(
            content.height + 2 * vertical_padding, 0 if room.is_compact else self.min_rows
        )
        top, sides, bottom = _render_box_rows(width, self.title, self.ink).rows
        canvas = Canvas(width, 0)
        canvas.rows = [top, *[sides] * row_count, bottom]
        if self.note:
            canvas.right(width - 2, row_count + 1, f" {self.note} ", colours.CYAN)
        canvas.embed(x, 1 + vertical_padding, content)
        return canvas

    def stretch_canvas(self, canvas: Canvas, height: int) -> Canvas:
        _, sides, _ = _render_box_rows(canvas.width, "", self.ink).rows
        canvas.rows[-1:-1] = [sides] * (height - canvas.height)
        return canvas

    def _render_heading(self, width: int) -> Canvas:
        if not self.title or measure_width(self.title) + 3 > width:
            return render_paragraph(width, self.title, colours.LIGHT_CYAN)
        line = Canvas(width, 1)
        line.put(0, 0, "─" * width, self.ink)
        line.put(1, 0, f" {self.title} ", colours.LIGHT_CYAN)
        return line

    def get_children(self) -> Sequence[Widget]:
        return self.body

    def words(self) -> SpeechLines:
        """Return the title and the contents' lines.

        The title is omitted if the contents are only asides, which may all have been spoken
        already.
        """
        lines = [*Widget.words(self)]
        has_only_asides = all(isinstance(line, Sentence) and not line.text for line in lines)
        return lines if has_only_asides else [sentence(self.title, self.note), *lines]


@lru_cache(maxsize=256)
def _render_box_rows(width: int, title: str, ink: int) -> Canvas:
    """Return a three-row box: the top, one row of sides, and the bottom."""
    canvas = Canvas(width, 3)
    box(canvas, 0, 0, width, 3, title, ink)
    return canvas


@dataclass(frozen=True, slots=True)
class Columns(Widget):
    """Widgets side by side, or stacked when narrow."""

    body: Sequence[Widget]
    widths: Sequence[int] = ()  # of the leading widgets; the others share the remaining width

    def draw(self, room: LayoutConstraints) -> Canvas:
        if room.narrow:
            return stack_canvases(
                room.width, self.render_blocks(room), gap=0 if room.is_compact else 1
            )
        flexible_count = len(self.body) - len(self.widths)
        remaining_width = room.width - sum(self.widths) - (len(self.body) - 1)
        widths = [*self.widths, *(remaining_width // flexible_count for _ in range(flexible_count))]
        parts = [
            widget.draw(room.with_width(width))
            for widget, width in zip(self.body, widths, strict=True)
        ]
        canvas = Canvas(room.width, max(part.height for part in parts))
        x = 0
        for widget, part, width in zip(self.body, parts, widths, strict=True):
            is_shorter = 0 < part.height < canvas.height
            canvas.embed(x, 0, widget.stretch_canvas(part, canvas.height) if is_shorter else part)
            x += width + 1
        return canvas

    def render_blocks(self, constraints: LayoutConstraints) -> list[Canvas]:
        if not constraints.narrow:
            return [self.draw(constraints)]
        return [
            block
            for widget in self.body
            for block in widget.render_blocks(constraints.with_width(constraints.width))
        ]

    def get_children(self) -> Sequence[Widget]:
        return self.body


@dataclass(frozen=True, slots=True)
class Decoration(Widget):
    """An optional widget, which is omitted from a full screen and from words mode."""

    widget: Widget

    def draw(self, room: LayoutConstraints) -> Canvas:
        return Canvas(room.width, 0) if room.omit_decoration else self.widget.draw(room)


@dataclass(frozen=True, slots=True)
class Worded(Widget):
    """A `widget` whose output in words mode is replaced by `sentences`, which may be empty.

    If `widget` is None, nothing is drawn.
    """

    widget: Widget | None
    sentences: Sequence[str | Sentence] = ()

    def draw(self, room: LayoutConstraints) -> Canvas:
        return self.widget.draw(room) if self.widget else Canvas(room.width, 0)

    def stretch_canvas(self, canvas: Canvas, height: int) -> Canvas:
        return self.widget.stretch_canvas(canvas, height) if self.widget else canvas

    def get_children(self) -> Sequence[Widget]:
        return [self.widget] if self.widget else []

    def words(self) -> SpeechLines:
        return self.sentences


class CachedWidget(Widget):
    """A `widget` that many frames share, which is drawn only once for each set of constraints.

    It must have no keys, no field and no page break.
    """

    def __init__(self, widget: Widget) -> None:
        self._widget = widget
        self._canvases: dict[LayoutConstraints, Canvas] = {}

    def draw(self, room: LayoutConstraints) -> Canvas:
        if (canvas := self._canvases.get(room)) is None:
            canvas = self._canvases[room] = self._widget.draw(room)
        return canvas.copy()

    def stretch_canvas(self, canvas: Canvas, height: int) -> Canvas:
        return self._widget.stretch_canvas(canvas, height)

    def words(self) -> SpeechLines:
        return self._widget.words()


class _SpokenFirst(Worded):
    __slots__ = ()

    def words(self) -> SpeechLines:
        lines = (Sentence(line) if isinstance(line, str) else line for line in Widget.words(self))
        return [line._replace(order=ORDER_FIRST) for line in lines]


def mark_spoken_first(widget: Widget) -> Widget:
    """Wrap `widget` so that its sentences precede the rest of the screen's in words mode."""
    return _SpokenFirst(widget)
