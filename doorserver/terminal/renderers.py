"""Renderers, which encode each frame as its difference from the previous frame.

`render_frame` yields one row or tile at a time and updates its state as it goes, so a frame may be
abandoned part-way, as when a key interrupts output at a simulated baud rate.
"""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import is_not, ne

from doorserver.terminal.canvas import HEIGHT, WIDTH, Canvas, Mosaic, Pattern, Row
from doorserver.terminal.charsets import Charset
from doorserver.terminal.colours import DEFAULT_STYLE
from doorserver.terminal.frame_diff import diff_screen_row, diff_tile, render_full_row
from doorserver.terminal.text import sanitize_text

# Includes a cursor move, because only SyncTERM homes the cursor on a clear.
CLEAR_SCREEN = b"\x1b[0;37;40m\x1b[2J\x1b[H"
_SET_KEYBOARD_MODES = b"\x1b[?2004h\x1b>"  # bracketed paste and numeric keypad
_RESET_KEYBOARD_MODES = b"\x1b[?2004l"
_ERASE_PREVIOUS_CHARACTER = b"\b \b"
_CURSOR_VISIBILITY_CODES = {True: b"\x1b[?25h", False: b"\x1b[?25l"}
_MOUSE_REPORTING_CODES = {True: b"\x1b[?1000h\x1b[?1006h", False: b"\x1b[?1006l\x1b[?1000l"}


class AnsiRenderer:
    """A renderer for terminals that support ANSI cursor movement and colour."""

    def __init__(self, charset: Charset, *, mouse: bool = True) -> None:
        self._charset = charset
        self._is_mouse_allowed = mouse
        # The terminal's contents: either rows, or a pattern with tiles. All are empty if unknown.
        self._displayed_rows: list[Row] = []
        self._pattern: Pattern | None = None
        self._tiles: list[Canvas] = []
        self._current_style = DEFAULT_STYLE
        self._is_cursor_visible: bool | None = None
        self._is_mouse_enabled = False
        self._size: tuple[int, int] | None = None  # of the last frame

    def invalidate_screen(self) -> None:
        """Make the next frame clear the screen and render in full."""
        self._displayed_rows = []
        self._pattern = None
        self._tiles = []
        self._is_cursor_visible = None

    def render_frame(self, frame: Canvas) -> Iterator[bytes]:
        if (size := (frame.width, frame.height)) != self._size:
            is_first_frame = self._size is None
            self._size = size
            self.invalidate_screen()
            if is_first_frame:
                yield _SET_KEYBOARD_MODES
        if not (self._displayed_rows or self._tiles):
            self._displayed_rows = Canvas(*size).rows
            self._current_style = DEFAULT_STYLE
            yield CLEAR_SCREEN
        if frame.cursor is None and self._is_cursor_visible is not False:
            self._is_cursor_visible = False
            yield _CURSOR_VISIBILITY_CODES[False]
        is_mouse_enabled = self._is_mouse_allowed and bool(frame.hotspots)
        if is_mouse_enabled != self._is_mouse_enabled:
            self._is_mouse_enabled = is_mouse_enabled
            yield _MOUSE_REPORTING_CODES[is_mouse_enabled]
        if not (isinstance(frame, Mosaic) and frame.is_tiled):
            yield from self._render_rows(frame.rows)
        elif frame.pattern is self._pattern:
            displayed_tiles = self._tiles
            tiles = frame.tiles
            corners = frame.pattern.corners
            for index in compress(count(), map(is_not, tiles, displayed_tiles)):
                data, self._current_style = diff_tile(
                    displayed_tiles[index],
                    tiles[index],
                    corners[index],
                    self._current_style,
                    self._charset,
                )
                displayed_tiles[index] = tiles[index]
                yield data
        else:
            pattern = frame.pattern
            tiles = frame.tiles
            yield from self._render_rows(pattern.compose_rows(tiles), is_tiled=True)
            self._displayed_rows = []
            self._pattern = pattern
            self._tiles = list(tiles)
        if frame.cursor is not None:
            x, y = frame.cursor
            show_cursor = b"" if self._is_cursor_visible else _CURSOR_VISIBILITY_CODES[True]
            self._is_cursor_visible = True
            yield b"\x1b[%d;%dH" % (y + 1, x + 1) + show_cursor

    def render_terminal_reset(self) -> bytes:
        """Return bytes that reset the terminal's modes and move the cursor below the last frame."""
        modes = _RESET_KEYBOARD_MODES + _CURSOR_VISIBILITY_CODES[True]
        if self._is_mouse_enabled:
            modes = _MOUSE_REPORTING_CODES[False] + modes
        _, row_count = self._size or (WIDTH, HEIGHT)
        return b"\x1b[0m%s\x1b[%d;1H\r\n" % (modes, row_count)

    def _render_rows(self, rows: list[Row], is_tiled: bool = False) -> Iterator[bytes]:
        if self._pattern:
            is_tiled = True
            self._displayed_rows = self._pattern.compose_rows(self._tiles)
            self._pattern = None
            self._tiles = []
        displayed_rows = self._displayed_rows
        changed_row_indexes = list(compress(count(), map(ne, rows, displayed_rows)))
        # A switch to or from a mosaic changes most rows, and full rows are cached.
        use_full_rows = is_tiled and len(changed_row_indexes) > 2 * len(rows) // 3
        for y in changed_row_indexes:
            if use_full_rows:
                data, self._current_style = render_full_row(
                    rows[y], y, self._current_style, self._charset
                )
            else:
                data, self._current_style = diff_screen_row(
                    displayed_rows[y], rows[y], y, self._current_style, self._charset
                )
            displayed_rows[y] = rows[y]
            yield data


class PlainRenderer:
    """A renderer for teletypes: each changed frame is printed in full, prompt last."""

    def __init__(self) -> None:
        self._lines: list[bytes] | None = None
        self._prompt = b""

    def invalidate_screen(self) -> None:
        self._lines = None

    def render_frame(self, frame: Canvas) -> Iterator[bytes]:
        lines = [Charset.ASCII.encode_text(text) for text, _ in frame.rows]
        prompt = b""
        if frame.cursor is not None:
            x, y = frame.cursor
            prompt = lines.pop(y)[:x]
        lines = [line.rstrip() for line in lines]
        if lines != self._lines:
            self._lines = None
            self._prompt = b""
            yield b"\r\n"
            pairs = zip([b"", *lines], lines, strict=False)
            output_lines = [line for previous_line, line in pairs if line or previous_line]
            for number, line in enumerate(output_lines, 1):
                # A newline after a full screen would scroll away the header and its score.
                yield line + (b"\r\n" if number < frame.height else b"")
            self._lines = lines
        previous_prompt = self._prompt
        self._prompt = prompt
        erase_count, common_length = _diff_prompt(previous_prompt, prompt)
        yield _ERASE_PREVIOUS_CHARACTER * erase_count + prompt[common_length:]

    def render_terminal_reset(self) -> bytes:
        return b"\r\n"


class FixedPlainRenderer:
    """A renderer for plain ASCII on a terminal that has cursor addressing and reports clicks.

    Each changed frame replaces the screen, so that its rows stay aligned with its hotspots.
    """

    def __init__(self) -> None:
        self._displayed_data = b""

    def invalidate_screen(self) -> None:
        self._displayed_data = b""

    def render_frame(self, frame: Canvas) -> Iterator[bytes]:
        lines = [Charset.ASCII.encode_text(text).rstrip() for text, _ in frame.rows]
        data = CLEAR_SCREEN + b"\r\n".join(lines)
        if frame.cursor is not None:
            x, y = frame.cursor
            data += b"\x1b[%d;%dH" % (y + 1, x + 1)
        data += _CURSOR_VISIBILITY_CODES[frame.cursor is not None]
        if data != self._displayed_data:
            self._displayed_data = data
            yield data

    def render_terminal_reset(self) -> bytes:
        return _CURSOR_VISIBILITY_CODES[True] + b"\r\n"


class WordsRenderer:
    """A renderer for words mode: one sentence per line, followed by the open field."""

    def __init__(self, charset: Charset) -> None:
        self._charset = charset
        # The last output line, while a field is open.
        self._prompt_label = ""
        self._prompt_text = ""

    def render_sentences(
        self,
        sentences: Sequence[str],
        columns: int | None,
        prompt_label: str = "",
        prompt_text: str = "",
    ) -> bytes:
        """Encode `sentences` and the prompt. Word-wrap to `columns` unless it is None."""
        output = ""
        if sentences or prompt_label != self._prompt_label:
            lines = [sanitize_text(text) for text in sentences]
            if columns:
                lines = [
                    line for text in lines for line in textwrap.wrap(text, max(1, columns - 1))
                ]
            if self._prompt_label:
                output += "\r\n"
            output += "".join(f"{line}\r\n" for line in lines)
            output += f"{sanitize_text(prompt_label)} " if prompt_label else ""
            self._prompt_label = prompt_label
            self._prompt_text = ""
        previous_text = self._prompt_text
        self._prompt_text = sanitize_text(prompt_text)
        erase_count, common_length = _diff_prompt(previous_text, self._prompt_text)
        return self._charset.encode_text(
            output + "\b \b" * erase_count + self._prompt_text[common_length:]
        )

    def render_terminal_reset(self) -> bytes:
        return self.render_sentences((), None)


def _diff_prompt(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """Return the number of characters to erase from `old`, and the common prefix length."""
    common_length = next(compress(count(), map(ne, old, new)), min(len(old), len(new)))
    return len(old) - common_length, common_length


Renderer = AnsiRenderer | PlainRenderer | FixedPlainRenderer


def create_renderer(charset: Charset, *, mouse: bool = True, can_scroll: bool = True) -> Renderer:
    """Return the renderer for `charset`. Plain ASCII frames scroll only if `can_scroll` is true."""
    if charset is not Charset.ASCII:
        return AnsiRenderer(charset, mouse=mouse)
    return PlainRenderer() if can_scroll else FixedPlainRenderer()
