"""Encoding of the difference between two rows, or two tiles, as ANSI sequences.

Functions take the terminal's `current_style`, and return the style in effect after their output.
"""

import re
from functools import cache, lru_cache
from operator import ne

from doorserver.terminal.canvas import WIDTH, Canvas, Row
from doorserver.terminal.charsets import Charset
from doorserver.terminal.colours import BASE_COLOUR_MASK, BRIGHT_BIT, DEFAULT_STYLE, PAPER_SHIFT

_BLANK_STYLE = bytes([DEFAULT_STYLE])
# Runs of changed cells, merged across gaps that take fewer bytes to rewrite than to skip.
_CHANGED_CELLS_PATTERN = re.compile(rb"[^\0]+(?:\0{1,4}[^\0]+)*")
_STYLE_RUN_PATTERN = re.compile(rb"(.)\1*", re.DOTALL)
# Rows are diffed in strips so that the results can be cached: a whole row is unique to one caller,
# but the same few cards change in the same strip for all callers.
_STRIP_WIDTH = 20
_STRIPS = [(x, slice(x, x + _STRIP_WIDTH)) for x in range(0, WIDTH, _STRIP_WIDTH)]
# An entry in either cache takes about 500 bytes.
STRIP_CACHE_SIZE = 8192
TILE_CACHE_SIZE = 16384
# An entry takes about 1 KiB.
ROW_CACHE_SIZE = 2048

_BITS_PER_CELL = 32  # in UTF-32
_UNKNOWN_COLUMN = -1
_ERASE_TO_END_OF_LINE = b"\x1b[K"
_SGR_RESET = 0
_SGR_BOLD = 1
_SGR_FOREGROUND_BASE = 30
_SGR_BACKGROUND_BASE = 40


def diff_tile(
    old: Canvas, new: Canvas, corner: tuple[int, int], current_style: int, charset: Charset
) -> tuple[bytes, int]:
    """Encode the change from tile `old` to tile `new`, whose top left is at `corner`."""
    if len(new.rows) == 1 and (
        result := _diff_text_span(old.rows[0], new.rows[0], corner, current_style, charset)
    ):
        return result
    return _diff_tile_cached(old, new, corner, current_style, charset)


def diff_screen_row(
    old: Row, new: Row, y: int, current_style: int, charset: Charset
) -> tuple[bytes, int]:
    """Encode the change of screen row `y`."""
    result = _diff_text_span(old, new, (0, y), current_style, charset)
    return result or _diff_screen_row_cached(old, new, y, current_style, charset)


def _diff_text_span(
    old: Row, new: Row, corner: tuple[int, int], current_style: int, charset: Charset
) -> tuple[bytes, int] | None:
    """Encode a change to the text of one short span of one style. Return None for any other change.

    It is not cached, since a typed letter or a changed rank is unique to one caller.
    """
    old_text, old_styles = old
    text, styles = new
    if old_styles != styles or old_text == text:
        return None
    span = _find_changed_span(old_text, text)
    if span.stop - span.start > _STRIP_WIDTH or len(set(styles[span])) != 1:
        return None
    x, y = corner
    style = styles[span.start]
    cells = charset.encode_text(format_style_change(current_style, style) + text[span])
    return _encode_cursor_move(y, _UNKNOWN_COLUMN, x + span.start) + cells, style


def _find_changed_span(old_text: str, text: str) -> slice:
    """Return the span from the first to the last difference between two texts of one length."""
    # Integers compare all cells in one step. The last cell is in the lowest bits.
    changes = int.from_bytes(old_text.encode("utf-32")) ^ int.from_bytes(text.encode("utf-32"))
    highest_bit_index = changes.bit_length() - 1
    lowest_bit_index = (changes & -changes).bit_length() - 1
    return slice(
        len(text) - 1 - highest_bit_index // _BITS_PER_CELL,
        len(text) - lowest_bit_index // _BITS_PER_CELL,
    )


@lru_cache(maxsize=TILE_CACHE_SIZE)
def _diff_tile_cached(
    old: Canvas, new: Canvas, corner: tuple[int, int], current_style: int, charset: Charset
) -> tuple[bytes, int]:
    (x, top) = corner
    output = b""
    for y, (old_row, new_row) in enumerate(zip(old.rows, new.rows, strict=True), top):
        if old_row != new_row:
            data, current_style = diff_row(old_row, new_row, x, y, current_style, charset)
            output += data
    return output, current_style


@lru_cache(maxsize=1024)
def render_full_row(row: Row, y: int, current_style: int, charset: Charset) -> tuple[bytes, int]:
    """Encode an erase of screen row `y`, followed by all of `row`."""
    text, _ = row
    blank_row = Canvas(len(text), 1).rows[0]
    cells, final_style = diff_row(blank_row, row, 0, y, DEFAULT_STYLE, charset)
    cursor_move = _encode_cursor_move(y, _UNKNOWN_COLUMN, 0)
    style_reset = format_style_change(current_style, DEFAULT_STYLE).encode()
    return cursor_move + style_reset + _ERASE_TO_END_OF_LINE + cells, final_style


@lru_cache(maxsize=ROW_CACHE_SIZE)
def _diff_screen_row_cached(
    old: Row, new: Row, y: int, current_style: int, charset: Charset
) -> tuple[bytes, int]:
    """Encode any change of screen row `y`. Most rows of a menu are the same for all callers."""
    return diff_row(old, new, 0, y, current_style, charset)


def diff_row(
    old: Row, new: Row, left: int, y: int, current_style: int, charset: Charset
) -> tuple[bytes, int]:
    """Encode the change from `old` to `new`, which start at column `left` of row `y`."""
    (old_text, old_styles) = old
    (text, styles) = new
    output = b""
    column = _UNKNOWN_COLUMN
    erase_from = WIDTH
    if styles[-1] == DEFAULT_STYLE and len(styles) == WIDTH:
        erase_from = _find_trailing_blank_start(text, styles)
        if _find_trailing_blank_start(old_text, old_styles) <= erase_from:
            erase_from = WIDTH
        else:
            old_text = old_text[:erase_from]
            old_styles = old_styles[:erase_from]
            text = text[:erase_from]
            styles = styles[:erase_from]
    for x, strip in _STRIPS:
        if old_text[strip] != text[strip] or old_styles[strip] != styles[strip]:
            start, end, cells, current_style = _diff_strip(
                old_text[strip] + text[strip],
                old_styles[strip] + styles[strip],
                current_style,
                charset,
            )
            output += _encode_cursor_move(y, column, left + x + start) + cells
            column = left + x + end
    if erase_from < WIDTH:
        output += (
            _encode_cursor_move(y, column, erase_from)
            + format_style_change(current_style, DEFAULT_STYLE).encode()
            + _ERASE_TO_END_OF_LINE
        )
        current_style = DEFAULT_STYLE
    return output, current_style


def _find_trailing_blank_start(text: str, styles: bytes) -> int:
    return max(len(text.rstrip()), len(styles.rstrip(_BLANK_STYLE)))


def _encode_cursor_move(y: int, column: int, target_column: int) -> bytes:
    """Encode a move to `target_column` of row `y`, relative to `column` if it is known."""
    if column < 0:
        return b"\x1b[%d;%dH" % (y + 1, target_column + 1)
    return b"\x1b[%dC" % (target_column - column) if target_column > column else b""


@lru_cache(maxsize=STRIP_CACHE_SIZE)
def _diff_strip(
    text: str, styles: bytes, current_style: int, charset: Charset
) -> tuple[int, int, bytes, int]:
    """Return the start and end columns of a strip's changes, their bytes, and the new style.

    `text` and `styles` are the old cells followed by the new, so the cache key is quick to compare.
    """
    strip_width = len(text) // 2
    # One byte per cell, which is non-zero if it changed. Integers compare all cells in one step.
    text_changes = int.from_bytes(bytes(map(ne, text[:strip_width], text[strip_width:])))
    style_changes = int.from_bytes(styles[:strip_width]) ^ int.from_bytes(styles[strip_width:])
    changed = (text_changes | style_changes).to_bytes(strip_width)
    text = text[strip_width:]
    styles = styles[strip_width:]
    output: list[str] = []
    start = column = strip_width - len(changed.lstrip(b"\0"))
    for change in _CHANGED_CELLS_PATTERN.finditer(changed):
        if change.start() > column:
            output.append(_encode_cursor_move(0, column, change.start()).decode())
        column = change.end()
        for run in _STYLE_RUN_PATTERN.finditer(styles, *change.span()):
            run_text = text[run.start() : run.end()]
            target_style = styles[run.start()]
            if target_style != current_style and (
                target_style >> PAPER_SHIFT != current_style >> PAPER_SHIFT
                or not run_text.isspace()
            ):
                output.append(format_style_change(current_style, target_style))
                current_style = target_style
            output.append(run_text)
    return start, column, charset.encode_text("".join(output)), current_style


@cache
def format_style_change(current_style: int, target_style: int) -> str:
    """Return the shortest SGR sequence from `current_style` to `target_style`.

    Bright inks are sent as bold.
    """
    # Old terminals end bold only on a reset. Their default colours vary, so set both afterwards.
    needs_reset = current_style & BRIGHT_BIT and not target_style & BRIGHT_BIT
    codes = [_SGR_RESET] if needs_reset else []
    if target_style & BRIGHT_BIT and not current_style & BRIGHT_BIT:
        codes.append(_SGR_BOLD)
    if needs_reset or target_style & BASE_COLOUR_MASK != current_style & BASE_COLOUR_MASK:
        codes.append(_SGR_FOREGROUND_BASE + (target_style & BASE_COLOUR_MASK))
    if needs_reset or target_style >> PAPER_SHIFT != current_style >> PAPER_SHIFT:
        codes.append(_SGR_BACKGROUND_BASE + (target_style >> PAPER_SHIFT))
    return f"\x1b[{';'.join(map(str, codes))}m" if codes else ""
