"""The single implementation of the header, message and key rows, and drawing primitives.

On a wide canvas, row 0 is the header, rows 1 to 20 the body, row 22 the message and row 23 the
keys. A notice may cover row 21 at any time, or the last two rows of a narrow canvas.
"""

import re
import textwrap
from functools import lru_cache
from typing import NamedTuple

from doorserver.terminal import colours
from doorserver.terminal.canvas import WIDTH, Canvas, Key
from doorserver.terminal.text import sanitize_text, shorten

NOTICE_ROW = 21
MESSAGE_ROW = 22
KEYS_ROW = 23

# Captions start in this column, unless a long one needs the space beside a short title.
_CAPTION_X = 20
_HEADER_GAP = 3
_MAX_KEY_GAP = 3
_WRAPPED_KEY_GAP = 2
_LINE_BREAK_PATTERN = re.compile(r"[\t-\r]")


class Message(NamedTuple):
    text: str = ""
    ink: int = colours.GREY

    @classmethod
    def good(cls, text: str) -> "Message":
        return cls(text, colours.LIGHT_GREEN)

    @classmethod
    def bad(cls, text: str) -> "Message":
        return cls(text, colours.LIGHT_RED)

    @classmethod
    def question(cls, text: str) -> "Message":
        return cls(text, colours.YELLOW)


def header(canvas: Canvas, title: str, caption: str = "", status: str = "") -> None:
    canvas.rows[0] = header_bar(title, caption, status, canvas.width).rows[0]


@lru_cache(maxsize=4096)
def header_bar(title: str, caption: str, status: str, width: int = WIDTH) -> Canvas:
    """Return a one-row header as a shared sprite, shortening `title` and `caption` to fit."""
    title = shorten(title, width - 1 - len(status) - _HEADER_GAP)
    return _render_header_row(title, caption, status, width, margin=1)


@lru_cache(maxsize=1024)
def narrow_header(caption: str, status: str, width: int) -> Canvas:
    """Return a header with `caption` in the title's position, as a shared sprite.

    The margins are dropped before `caption` is shortened.
    """
    available_width = width - len(status) - 1
    margin = 1 if len(caption) + 2 <= available_width else 0
    return _render_header_row(shorten(caption, available_width), "", status, width, margin)


@lru_cache(maxsize=1024)
def render_wrapped_header(title: str, caption: str, status: str, width: int) -> Canvas:
    """Return a shared header, with `caption` or `status` on extra rows if one is too short."""
    for bar_caption, bar_status in ((caption, status), ("", status), (caption, ""), ("", "")):
        parts = filter(None, (bar_caption, bar_status))
        parts_width = sum(len(sanitize_text(part)) + _HEADER_GAP for part in parts)
        if len(sanitize_text(title)) + 2 + parts_width <= width:
            break
    extra_lines = []
    if not bar_caption:
        extra_lines += [(line, colours.LIGHT_CYAN) for line in wrap_text(caption, width - 2)]
    if not bar_status:
        extra_lines += [(line, colours.WHITE) for line in wrap_text(status, width - 2)]
    canvas = Canvas(width, 1 + len(extra_lines), paper=colours.BLUE)
    canvas.stamp(0, 0, header_bar(title, bar_caption, bar_status, width))
    for y, (line, ink) in enumerate(extra_lines, 1):
        canvas.put(1, y, line, ink)
    return canvas


def _render_header_row(title: str, caption: str, status: str, width: int, margin: int) -> Canvas:
    bar = Canvas(width, 1, paper=colours.BLUE)
    status_x = width - margin - len(status)
    title_end = bar.put(margin, 0, title, colours.YELLOW)
    if caption:
        caption_end = status_x - 2 if status else status_x
        x = max(title_end + _HEADER_GAP, min(_CAPTION_X, caption_end - len(caption)))
        bar.put(x, 0, shorten(caption, max(0, caption_end - x)), colours.LIGHT_CYAN)
    bar.put(status_x, 0, status, colours.WHITE)
    return bar


def message(canvas: Canvas, message: Message) -> None:
    canvas.rows[-2] = message_line(message, canvas.width).rows[0]


@lru_cache(maxsize=4096)
def message_line(message: Message, width: int = WIDTH) -> Canvas:
    """Return `message` as a shared one-row sprite."""
    return render_message(message, width, row_count=1)


def render_message(message: Message, width: int, row_count: int | None = None) -> Canvas:
    """Render `message` on `row_count` rows, or on as many as it needs (at least one) if None.

    Text is shortened to fit a single row. Otherwise it is wrapped, and excess lines are cut off.
    """
    if row_count == 1:
        lines = [shorten(message.text, width - 1)]
    else:
        lines = wrap_text(message.text, width - 1)[:row_count]
    canvas = Canvas(width, row_count or max(1, len(lines)))
    for y, line in enumerate(lines):
        canvas.put(1, y, line, message.ink)
    return canvas


def footer(canvas: Canvas, *keys: Key | tuple[str, ...]) -> None:
    """Draw `keys` on as many bottom rows of `canvas` as they need, and set `canvas.keys`.

    A tuple is the label, the description and, optionally, the key that a click sends.
    """
    canvas.keys = tuple(key if isinstance(key, Key) else Key(*key) for key in keys)
    labels = render_key_labels(canvas.keys, canvas.width, canvas.plain)
    canvas.embed(0, canvas.height - labels.height, labels)


@lru_cache(maxsize=256)
def render_key_labels(keys: tuple[Key, ...], width: int, plain: bool) -> Canvas:
    """Return a shared sprite of `keys` with their hotspots, on as many rows as they need."""
    spare_width = width - 1 - sum(len(key.label) + 1 + len(key.does) for key in keys)
    gap = min(_MAX_KEY_GAP, spare_width // max(1, len(keys) - 1))
    if gap <= 0:
        gap = _WRAPPED_KEY_GAP
    canvas = Canvas(width, 1)
    x = 1
    for key in keys:
        label = key.label
        separator = "=" if plain else " "
        for index, text in enumerate(wrap_text(key.does, width - 2 - len(label)) or [""]):
            if index > 0:  # a continuation line is indented by the label's width
                label = " " * len(label)
                separator = " "
            if index > 0 or (x > 1 and x + len(label) + 1 + len(text) > width):
                canvas.rows += Canvas(width, 1).rows
                x = 1
            y = canvas.height - 1
            label_end = canvas.put(x, y, label, colours.YELLOW)
            end = canvas.put(label_end, y, separator + text)
            if key.press:
                canvas.hotspot(x, y, end - x, 1, key.press)
            x = end + gap
    return canvas


def wrap_text(text: str, width: int) -> list[str]:
    """Sanitize `text` and wrap it to `width` columns, splitting longer words.

    Line breaks in `text` count as spaces.
    """
    text = sanitize_text(
        text if text.isprintable() else _LINE_BREAK_PATTERN.sub(" ", text.expandtabs())
    )
    if len(text) <= width:
        return [text] if text.strip() else []
    return textwrap.wrap(text, max(1, width))


def box(
    canvas: Canvas,
    x: int,
    y: int,
    width: int,
    height: int,
    title: str = "",
    ink: int = colours.BLUE,
) -> None:
    canvas.put(x, y, "┌" + "─" * (width - 2) + "┐", ink)
    for row in range(y + 1, y + height - 1):
        canvas.put(x, row, "│", ink)
        canvas.put(x + width - 1, row, "│", ink)
    canvas.put(x, y + height - 1, "└" + "─" * (width - 2) + "┘", ink)
    if title:
        canvas.put(x + 2, y, f" {shorten(title, width - 6)} ", colours.LIGHT_CYAN)


def paragraph(
    canvas: Canvas, x: int, y: int, width: int, text: str, ink: int = colours.GREY
) -> int:
    """Write `text` at (`x`, `y`), wrapped to `width` columns. Return the row below it."""
    for line in wrap_text(text, width):
        canvas.put(x, y, line, ink)
        y += 1
    return y
