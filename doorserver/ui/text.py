"""Display-only widgets: text, facts, progress bars, rules and art."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from doorserver.terminal import colours
from doorserver.terminal.canvas import Canvas
from doorserver.ui.base import (
    LayoutConstraints,
    SpeechLines,
    Widget,
    measure_last_row,
    measure_width,
    render_paragraph,
    stack_canvases,
)
from doorserver.ui.speech import sentence


@dataclass(frozen=True, slots=True)
class Text(Widget):
    """A paragraph. Empty text occupies no rows."""

    text: str
    ink: int = colours.GREY
    centre: bool = False
    bullet: str = ""  # such as "» "; omitted in words mode

    def draw(self, room: LayoutConstraints) -> Canvas:
        return render_paragraph(
            room.width, self.text, self.ink, centre=self.centre, prefix=self.bullet
        )

    def words(self) -> SpeechLines:
        return [sentence(self.text)]


@dataclass(frozen=True, slots=True)
class Topics(Widget):
    """Paragraphs, each with a heading: beside it when wide, and above it when narrow."""

    topics: Mapping[str, str]

    def draw(self, room: LayoutConstraints) -> Canvas:
        return stack_canvases(room.width, self.render_blocks(room), gap=0 if room.is_compact else 1)

    def render_blocks(self, constraints: LayoutConstraints) -> list[Canvas]:
        indent = 0 if constraints.narrow else max(map(measure_width, self.topics), default=0) + 4
        blocks = []
        for topic, text in self.topics.items():
            block = render_paragraph(constraints.width, text, colours.GREY, indent=indent)
            if constraints.narrow:
                block = stack_canvases(
                    constraints.width,
                    [render_paragraph(constraints.width, topic, colours.LIGHT_CYAN), block],
                )
            else:
                block.put(1, 0, topic, colours.LIGHT_CYAN)
            blocks.append(block)
        return blocks

    def words(self) -> SpeechLines:
        return [f"{sentence(topic)} {text}" for topic, text in self.topics.items()]


class Fact(NamedTuple):
    label: str
    value: str
    ink: int = colours.WHITE


@dataclass(frozen=True, slots=True)
class Facts(Widget):
    """Labels with right-aligned values, or one `horizontal` row of values above their labels."""

    facts: Sequence[Fact]
    horizontal: bool = False

    def draw(self, room: LayoutConstraints) -> Canvas:
        if self.horizontal and self.facts and (row := self._render_horizontal(room.width)):
            return row
        return _render_fact_list(tuple(self.facts), room.width).copy()

    def _render_horizontal(self, width: int) -> Canvas | None:
        widths = [max(measure_width(label), measure_width(value)) for label, value, _ in self.facts]
        gap = (width - sum(widths)) // max(1, len(widths))
        if gap < 1:
            return None
        canvas = Canvas(width, 2)
        x = gap // 2
        for (label, value, _), cell_width in zip(self.facts, widths, strict=True):
            canvas.put(x, 0, value.center(cell_width), colours.YELLOW)
            canvas.put(x, 1, label.center(cell_width), colours.CYAN)
            x += cell_width + gap
        return canvas

    def words(self) -> SpeechLines:
        return [
            sentence(label, value) if ":" in label else sentence(f"{label}: {value}")
            for label, value, _ in self.facts
        ]


@lru_cache(maxsize=256)
def _render_fact_list(facts: tuple[Fact, ...], width: int) -> Canvas:
    return stack_canvases(width, [_render_fact(fact, width) for fact in facts])


@lru_cache(maxsize=1024)
def _render_fact(fact: Fact, width: int) -> Canvas:
    label, value, ink = fact
    canvas = render_paragraph(width, label, colours.GREY)
    if canvas.rows and measure_last_row(canvas) + measure_width(value) < width:
        canvas.right(width, canvas.height - 1, value, ink)
        return canvas
    return stack_canvases(
        width,
        [canvas, render_paragraph(width, value, ink, indent=max(0, width - measure_width(value)))],
    )


@dataclass(frozen=True, slots=True)
class Progress(Widget):
    """A progress bar for a `fraction` from 0 to 1. Words mode outputs only `label`."""

    fraction: float
    label: str = ""
    ink: int = colours.LIGHT_GREEN

    def draw(self, room: LayoutConstraints) -> Canvas:
        canvas = Canvas(room.width, 1)
        width = room.width - measure_width(self.label) - 1 if self.label else room.width
        filled_width = int(width * min(self.fraction, 1))
        canvas.put(0, 0, "█" * filled_width, self.ink)
        canvas.put(max(0, filled_width), 0, "░" * (width - filled_width), colours.BLUE)
        canvas.right(room.width, 0, self.label, colours.WHITE)
        return canvas

    def words(self) -> SpeechLines:
        return [sentence(self.label)]


@dataclass(frozen=True, slots=True)
class Rule(Widget):
    """A horizontal line with a centred `title`. A title that is too long replaces the line."""

    title: str = ""

    def draw(self, room: LayoutConstraints) -> Canvas:
        if measure_width(f"── {self.title} ──") > room.width:
            return render_paragraph(room.width, self.title, colours.WHITE, centre=True)
        canvas = Canvas(room.width, 1)
        if self.title:
            canvas.centre(0, f"── {self.title} ──", colours.CYAN)
            canvas.centre(0, self.title, colours.WHITE)
        else:
            canvas.put(0, 0, "─" * room.width, colours.BLUE)
        return canvas

    def words(self) -> SpeechLines:
        return [sentence(self.title)]


@dataclass(init=False, unsafe_hash=True, slots=True)
class Art(Widget):
    """The first of `pictures` that fits the width, centred in at least `min_rows` rows.

    The text `says` is shown instead if none fits, or if the art is `optional` and the screen is
    full.
    """

    _pictures: tuple[Canvas | None, ...]
    _alt_text: str
    _is_optional: bool
    _min_rows: int

    def __init__(
        self, *pictures: Canvas | None, says: str = "", optional: bool = True, min_rows: int = 0
    ) -> None:
        self._pictures = pictures
        self._alt_text = says
        self._is_optional = optional
        self._min_rows = min_rows

    def draw(self, room: LayoutConstraints) -> Canvas:
        max_width = room.width + 2 * room.margin
        picture = next(
            (
                candidate
                for candidate in self._pictures
                if candidate and candidate.width <= max_width
            ),
            None,
        )
        if picture is None or (room.omit_decoration and self._is_optional):
            return render_paragraph(room.width, self._alt_text, colours.WHITE, centre=True)
        row_count = picture.height if room.is_compact else max(picture.height, self._min_rows)
        canvas = Canvas(max(room.width, picture.width), row_count)
        x = (canvas.width - picture.width) // 2
        y = (row_count - picture.height + 1) // 2
        canvas.embed(x, y, picture)
        return canvas

    def words(self) -> SpeechLines:
        return [sentence(self._alt_text)]
