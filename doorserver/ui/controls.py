"""Interactive widgets: text fields, menus and tabs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

from doorserver.terminal import colours
from doorserver.terminal.canvas import Canvas, Key
from doorserver.terminal.line_editor import LineEditor
from doorserver.ui.base import (
    LayoutConstraints,
    SpeechLines,
    Widget,
    measure_width,
    render_paragraph,
    stack_canvases,
)
from doorserver.ui.speech import ORDER_LAST, Prompt, Sentence, sentence

_MIN_FIELD_WIDTH = 16
_PICTURE_WIDTH = 16


@dataclass(frozen=True, slots=True)
class Field(Widget):
    """A labelled single-line text field. It is open for input if `cursor` is not None."""

    label: str
    text: str = ""  # asterisks if `secret`
    cursor: int | None = None
    secret: bool = False
    hint: str = ""
    width: int = 0  # of the input box; 0 uses the remaining width
    indent: int = 0  # the input box's column when wide, for alignment with other fields

    @classmethod
    def from_editor(
        cls, label: str, editor: LineEditor, *, hint: str = "", width: int = 0, indent: int = 0
    ) -> Self:
        text = "*" * len(editor.text) if editor.is_secret else editor.text
        return cls(label, text, editor.cursor, editor.is_secret, hint, width, indent)

    @property
    def prompt(self) -> Prompt | None:
        if self.cursor is None:
            return None
        label = f"{self.label.removesuffix(':')} ({self.hint}):" if self.hint else self.label
        return Prompt(label, self.text, self.secret)

    def draw(self, room: LayoutConstraints) -> Canvas:
        x = measure_width(self.label) + 1 if self.label else 0
        indent = min(self.indent, room.width - self.width - 1) if room.narrow else self.indent
        x = max(x, indent)
        hint_width = measure_width(self.hint) + 2 if self.hint else 0
        width = min(
            self.width or max(room.width - x - hint_width, _MIN_FIELD_WIDTH), room.width - x
        )
        if self.cursor is None:
            line = render_paragraph(room.width, self.text or " ", colours.WHITE, indent=x)
            line = line if line.rows else Canvas(room.width, 1)
            line.right(x - 1, 0, self.label, colours.YELLOW)
        else:
            line = _render_field_label(self.label, x, room.width).copy()
            start = max(0, self.cursor - width + 1)
            line.put(
                x, 0, self.text[start : start + width].ljust(width), colours.WHITE, colours.BLUE
            )
            line.cursor = (x + self.cursor - start, 0)
            line.field_width = room.width
        if not self.hint:
            return line
        if x + width + hint_width <= room.width:
            line.put(x + width + 2, 0, self.hint, colours.CYAN)
        elif self.cursor is not None:
            return stack_canvases(
                room.width, [line, render_paragraph(room.width, self.hint, colours.CYAN, indent=x)]
            )
        return line

    def words(self) -> SpeechLines:
        """Return no lines: an open field is the prompt, and a closed one was already echoed."""
        return ()


@lru_cache(maxsize=64)
def _render_field_label(label: str, input_x: int, width: int) -> Canvas:
    """Return a shared row of `width` columns, with `label` before the input box at `input_x`."""
    line = Canvas(width, 1)
    line.right(input_x - 1, 0, label, colours.YELLOW)
    return line


@dataclass(frozen=True, slots=True)
class TextArea(Widget):
    """Completed `lines`, followed by the open `field`, which wraps."""

    lines: Sequence[str]
    field: Field

    def draw(self, room: LayoutConstraints) -> Canvas:
        width = room.width
        text = self.field.text
        cursor = self.field.cursor or 0
        input_area = Canvas(width, len(text) // width + 1, paper=colours.BLUE)
        for y in range(input_area.height):
            input_area.put(0, y, text[y * width : (y + 1) * width], colours.WHITE)
        input_area.cursor = (cursor % width, cursor // width)
        rows = [
            render_paragraph(width, line, colours.WHITE) if line else Canvas(width, 1)
            for line in self.lines
        ]
        return stack_canvases(width, [*rows, input_area])

    def get_children(self) -> Sequence[Widget]:
        return [self.field]


class Entry(NamedTuple):
    key: str
    label: str
    note: str = ""  # a description, which may be omitted from a full screen
    value: str = ""  # the current value, which is always shown
    ink: int = colours.LIGHT_GREEN  # of `value`
    badge: str = ""  # such as "2 unread"
    picture: Canvas | None = None  # at most 16 columns wide

    @property
    def indent(self) -> int:
        return len(self.key) + 3

    @property
    def width(self) -> int:
        """The combined width of the key, the label and the badge."""
        return (
            self.indent
            + measure_width(self.label)
            + (measure_width(self.badge) + 3 if self.badge else 0)
        )


@dataclass(frozen=True, slots=True)
class Menu(Widget):
    """A vertical or `horizontal` list of entries.

    When narrow, entries that have no notes or values are laid out in two columns.
    """

    entries: Sequence[Entry]
    horizontal: bool = False
    spaced: bool = False  # a blank row between entries, unless compact

    def draw(self, room: LayoutConstraints) -> Canvas:
        return _render_menu(tuple(self.entries), self.horizontal, self.spaced, room).copy()

    def _render_uncached(self, room: LayoutConstraints) -> Canvas:
        if self.horizontal:
            return self._render_flow(room, tab_stop=1)
        if room.narrow and not self._has_details:
            return self._render_flow(room, tab_stop=self._compute_second_column_x(room.width))
        if not room.omit_decoration and any(entry.picture for entry in self.entries):
            rows = [_render_entry_with_picture(entry, room) for entry in self.entries]
            is_spaced = True
        else:
            rows = self._render_aligned_rows(room) or self._render_wrapped_rows(room)
            is_spaced = self.spaced
        for entry, row in zip(self.entries, rows, strict=True):
            row.hotspot(0, 0, room.width, row.height, entry.key.lower())
        return stack_canvases(room.width, rows, gap=1 if is_spaced and not room.is_compact else 0)

    def get_keys(self) -> Iterable[Key]:
        return [Key(entry.key, entry.label) for entry in self.entries]

    def words(self) -> SpeechLines:
        sentences = [
            Sentence(
                sentence(f"{entry.key}: {entry.label}", entry.badge, entry.value),
                aside=sentence(entry.note[:1].upper() + entry.note[1:]),
            )
            for entry in self.entries
        ]
        return sentences if self._has_details else [" ".join(line.text for line in sentences)]

    @property
    def _has_details(self) -> bool:
        return any(entry.note or entry.value for entry in self.entries)

    def _compute_second_column_x(self, width: int) -> int:
        """Return the midpoint of `width`, shifted if that lets every row hold two entries."""
        left_width = max((entry.width for entry in self.entries[::2]), default=0)
        right_width = max((entry.width for entry in self.entries[1::2]), default=0)
        midpoint = width // 2 + 1
        return (
            max(left_width + 1, min(midpoint, width - right_width))
            if left_width + right_width < width
            else midpoint
        )

    def _render_flow(self, constraints: LayoutConstraints, tab_stop: int) -> Canvas:
        """Lay out the entries left to right at multiples of `tab_stop`, wrapping to new rows."""
        canvas = Canvas(constraints.width, 0)
        x = constraints.width
        gap = 2 if tab_stop == 1 else 1
        for entry in self.entries:
            if x + entry.width > constraints.width:
                label = _render_entry_label(entry, constraints)
                canvas = stack_canvases(constraints.width, [canvas, label])
                x = 0
            else:
                label = _render_entry_label(entry, constraints.with_width(entry.width))
                canvas.stamp(x, canvas.height - 1, label)
            canvas.hotspot(x, canvas.height - 1, entry.width, 1, entry.key.lower())
            x = math.ceil((x + entry.width + gap) / tab_stop) * tab_stop
        return canvas

    def _render_aligned_rows(self, constraints: LayoutConstraints) -> list[Canvas] | None:
        """Render one row per entry in aligned columns, or return None if any does not fit."""
        entries = self.entries
        rows = []
        value_x = max(
            (entry.width + 2 for entry in entries if entry.note or entry.value), default=0
        )
        value_width = max(
            (measure_width(entry.value) + 2 for entry in entries if entry.note and entry.value),
            default=0,
        )
        for entry in entries:
            note_x = value_x + value_width
            end = (
                note_x + measure_width(entry.note)
                if entry.note
                else value_x + measure_width(entry.value)
            )
            if end > constraints.width:
                return None
            row = _render_entry_label(entry, constraints)
            row.put(value_x, 0, entry.value, entry.ink)
            row.put(note_x, 0, entry.note, colours.CYAN)
            rows.append(row)
        return rows

    def _render_wrapped_rows(self, constraints: LayoutConstraints) -> list[Canvas]:
        """Render each entry with its first detail right-aligned if it fits, and the rest below."""
        width = constraints.width
        all_values_fit = all(
            entry.width + measure_width(entry.value) < width for entry in self.entries
        )
        rows = []
        for entry in self.entries:
            label = _render_entry_label(entry, constraints)
            parts = [label]
            spare_width = width - entry.width - 1 if all_values_fit else 0
            details = ((entry.value, entry.ink, True), (entry.note, colours.CYAN, False))
            for text, ink, is_required in details:
                if not text:
                    continue
                if measure_width(text) <= spare_width:
                    label.right(width, 0, text, ink)
                elif is_required or not constraints.omit_decoration:
                    parts.append(render_paragraph(width, text, ink, indent=entry.indent))
                spare_width = 0
            rows.append(stack_canvases(width, parts))
        return rows


@lru_cache(maxsize=512)
def _render_menu(
    entries: tuple[Entry, ...], horizontal: bool, spaced: bool, constraints: LayoutConstraints
) -> Canvas:
    return Menu(entries, horizontal, spaced)._render_uncached(constraints)


def _render_entry_label(entry: Entry, constraints: LayoutConstraints) -> Canvas:
    canvas = render_paragraph(constraints.width, entry.label, colours.WHITE, indent=entry.indent)
    canvas.put(
        0,
        0,
        f"[{entry.key}]" if constraints.plain else f" {entry.key} ",
        colours.YELLOW,
        colours.BLUE,
    )
    if entry.badge:
        canvas.put(
            entry.indent + measure_width(entry.label) + 1,
            0,
            f" {entry.badge} ",
            colours.WHITE,
            colours.MAGENTA,
        )
    return canvas


def _render_entry_with_picture(entry: Entry, constraints: LayoutConstraints) -> Canvas:

    left = 0 if constraints.narrow else 3
    gap = 1 if constraints.narrow else 4
    x = left + _PICTURE_WIDTH + gap
    width = constraints.width - x
    picture = entry.picture or Canvas(0, 0)
    parts = [
        _render_entry_label(entry, constraints.with_width(width)),
        render_paragraph(
            width, "" if constraints.narrow else entry.note, colours.GREY, indent=entry.indent
        ),
        render_paragraph(width, entry.value, entry.ink, indent=entry.indent),
    ]
    text = stack_canvases(width, parts)
    canvas = Canvas(constraints.width, max(text.height, picture.height))
    canvas.stamp(left + (_PICTURE_WIDTH - picture.width) // 2, 0, picture)
    canvas.stamp(x, 0, text)
    return canvas


@dataclass(frozen=True, slots=True)
class Tabs(Widget):
    """A row of tabs, each selected by a letter of its label."""

    tabs: Sequence[tuple[str, str]]  # pairs of a lower-case key and a label
    selected_key: str

    def draw(self, room: LayoutConstraints) -> Canvas:
        canvas = Canvas(room.width, 1)
        x = 0
        for key, label in self.tabs:
            key_index = label.lower().index(key)
            is_selected = key == self.selected_key
            if room.plain:
                label = label[:key_index].lower() + key.upper() + label[key_index + 1 :]
            if x + len(label) + 2 > room.width:
                canvas = stack_canvases(room.width, [canvas, Canvas(room.width, 1)])
                x = 0
            text = f"[{label}]" if is_selected and room.plain else f" {label} "
            y = canvas.height - 1
            if is_selected:
                canvas.put(x, y, text, colours.WHITE, colours.BLUE)
            else:
                canvas.put(x, y, text, colours.GREY, colours.BLACK)
            canvas.put(x + 1 + key_index, y, label[key_index], colours.YELLOW)
            canvas.hotspot(x, y, len(text), 1, key)
            x += len(text)
        return canvas

    def get_keys(self) -> Iterable[Key]:
        return [Key(key.upper(), label) for key, label in self.tabs]

    def words(self) -> SpeechLines:
        descriptions = (f"{key.upper()} {label}" for key, label in self.tabs)
        return [Sentence(sentence(f"Tables: {', '.join(descriptions)}"), order=ORDER_LAST)]
