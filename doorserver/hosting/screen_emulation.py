"""A terminal emulator that turns a door's raw output into the cells of its screen. No I/O."""

import re
from contextlib import suppress
from functools import lru_cache

import pyte

from doorserver.hosting.conversion import OutputConverter
from doorserver.hosting.screen_image import ScreenImage
from doorserver.hosting.text_attributes import TextAttributes, apply_sgr_parameters
from doorserver.protocols.drop_files.writer import DOOR_COLUMN_COUNT
from doorserver.terminal import colours as c
from doorserver.terminal.canvas import Row
from doorserver.terminal.charsets import Charset
from doorserver.terminal.text import sanitize_text

_COLOUR_NAMES = ("black", "red", "green", "brown", "blue", "magenta", "cyan", "white")
# A channel of a 24-bit colour counts as lit from the first value, and as bright from the second.
_LIT_CHANNEL_VALUE = 0x50
_BRIGHT_CHANNEL_VALUE = 0xD0
_CONCEAL_CODE = 8
_INK_MASK = c.BASE_COLOUR_MASK | c.BRIGHT_BIT
_CSI_SEQUENCE_PATTERN = re.compile(r"(\x1b\[[0-9;:?]*.)")
# The commands that pyte lacks: save and restore the cursor, scroll, and select the other screen.
_UNSUPPORTED_COMMAND_PATTERN = re.compile(r"\x1b\[(?:[su]|\d*[ST]|\?(?:47|1047|1049)[hl])")


class _Screen(pyte.Screen):
    _attributes = TextAttributes()

    def select_graphic_rendition(self, *attrs: int) -> None:
        self._attributes, _ = apply_sgr_parameters(self._attributes, ";".join(map(str, attrs)))
        super().select_graphic_rendition(*attrs)

    def draw(self, data: str) -> None:
        """Draw concealed text as spaces. pyte would show it, and it may be a password."""
        is_concealed = _CONCEAL_CODE in self._attributes.flag_codes
        super().draw(" " * len(data) if is_concealed else data)

    def save_cursor(self) -> None:
        """Keep one saved position, as terminals do. pyte would keep an unbounded stack."""
        self.savepoints.clear()
        super().save_cursor()

    def restore_cursor(self) -> None:
        super().restore_cursor()
        self.save_cursor()  # pyte has popped it

    def scroll_lines(self, line_count: int, *, is_up: bool) -> None:
        top, bottom = self.margins or (0, self.lines - 1)
        cursor_y = self.cursor.y
        self.cursor.y = bottom if is_up else top
        for _ in range(min(line_count, self.lines)):
            if is_up:
                self.index()
            else:
                self.reverse_index()
        self.cursor.y = cursor_y


class DoorScreenEmulator:
    """The screen of a door that writes `encoding` to a terminal of `row_count` rows."""

    def __init__(self, encoding: str, row_count: int) -> None:
        self._converter = OutputConverter(
            encoding, Charset.UTF8, supports_ansi=True, row_count=row_count
        )
        self._screen = _Screen(DOOR_COLUMN_COUNT, row_count)
        self._stream = pyte.Stream(self._screen)
        self._rows: list[Row] = [("", b"")] * row_count

    def feed(self, data: bytes) -> None:
        text = self._converter.convert_output(data).decode()
        self._converter.pop_replies()  # only the player's terminal answers the door
        for part in _CSI_SEQUENCE_PATTERN.split(text):
            if _UNSUPPORTED_COMMAND_PATTERN.fullmatch(part):
                self._run_unsupported_command(part)
            elif part:
                # pyte raises various errors for a command that it cannot run, and then recovers.
                with suppress(Exception):
                    self._stream.feed(part)

    def capture_image(self) -> ScreenImage:
        screen = self._screen
        for y in screen.dirty.intersection(range(screen.lines)):
            line = screen.buffer[y]
            cells = [line[x] for x in range(screen.columns)]
            styles = bytes(
                _convert_style(cell.fg, cell.bg, cell.bold, cell.reverse) for cell in cells
            )
            text = "".join(map(_convert_character, (cell.data for cell in cells), styles))
            self._rows[y] = (text, styles)
        screen.dirty.clear()
        return ScreenImage(tuple(self._rows), screen.cursor.y)

    def _run_unsupported_command(self, sequence: str) -> None:
        screen = self._screen
        command = sequence[-1]
        if command == "s":
            screen.save_cursor()
        elif command == "u":
            attributes = screen.cursor.attrs  # the converter sends any change of these itself
            screen.restore_cursor()
            screen.cursor.attrs = attributes
        elif command in "ST":
            screen.scroll_lines(int(sequence[2:-1] or 1), is_up=command == "S")
        else:
            screen.erase_in_display(2)


@lru_cache(maxsize=4096)
def _convert_character(text: str, style: int) -> str:
    """Return one displayable character for a cell, or a space if its `style` makes it invisible."""
    if style >> c.PAPER_SHIFT == style & _INK_MASK:
        return " "
    return sanitize_text(text)[:1] or " "


@lru_cache(maxsize=1024)
def _convert_style(foreground: str, background: str, is_bold: bool, is_reversed: bool) -> int:
    ink = _convert_colour(foreground, c.GREY) | (c.BRIGHT_BIT if is_bold else 0)
    paper = _convert_colour(background, c.BLACK)
    return c.pack_style(paper, ink) if is_reversed else c.pack_style(ink, paper)


def _convert_colour(name: str, default_colour: int) -> int:
    """Return the nearest of the 16 colours to pyte's colour `name`, which may be hexadecimal."""
    base_name = name.removeprefix("bright")
    if base_name in _COLOUR_NAMES:
        return _COLOUR_NAMES.index(base_name) | (c.BRIGHT_BIT if base_name != name else 0)
    with suppress(ValueError):
        red, green, blue = bytes.fromhex(name)
        brightest = max(red, green, blue)
        threshold = max(_LIT_CHANNEL_VALUE, brightest // 2)
        channels = ((red, c.RED), (green, c.GREEN), (blue, c.BLUE))
        colour = sum(bit for value, bit in channels if value >= threshold)
        return colour | (c.BRIGHT_BIT if brightest >= _BRIGHT_CHANNEL_VALUE else 0)
    return default_colour
