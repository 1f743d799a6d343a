"""Parsing and serialization of ANSI art files.

Art is rendered to a canvas and never passed through, so it works in every charset and none of its
escape sequences reaches a caller.
"""

import datetime
import re
import unicodedata
from itertools import groupby
from operator import itemgetter

from doorserver.terminal.ansi_tokenizer import AnsiDialect, AnsiToken, AnsiTokenizer
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.charsets import Charset, decode_dos_text
from doorserver.terminal.colours import DEFAULT_STYLE, PAPER_SHIFT
from doorserver.terminal.frame_diff import format_style_change
from doorserver.terminal.sauce import append_sauce, split_sauce
from doorserver.terminal.sgr_state import SgrState
from doorserver.terminal.text import LOW_GLYPHS, sanitize_text
from doorserver.utils.errors import RequestError

DEFAULT_ART_WIDTH = 80
# One screen is 24 rows and about 10 KB. These limits allow long and wide art, and bound the work
# for a malicious file.
MAX_ART_BYTES = 512 * 1024
MAX_ART_WIDTH = 320
MAX_ART_HEIGHT = 1000
# Unicode normalization holds the GIL for a time that is quadratic in the length of such a run.
MAX_CONSECUTIVE_MARKS = 30

_BINARY_FILE_SIGNATURES = (
    b"\x89PNG",
    b"GIF8",
    b"\xff\xd8\xff",
    b"PK\3\4",
    b"\x1f\x8b",
    b"%PDF",
    b"XBIN\x1a",
)
# Any other control character is drawn as a glyph.
_INTERPRETED_CONTROL_CHARACTERS = "\a\b\t\n\f\r\x1b"
# The Moebius editor writes a colour reset, then only text, SGR sequences and CR LF.
_MOEBIUS_OUTPUT_PATTERN = re.compile(r"\x1b\[0m(?:[^\x1b\r\n]|\x1b\[[0-9;]*m|\r\n)*+")
# Moebius's UTF-8 output has a newline before each row, including the first.
_LEADING_NEWLINE_PATTERN = re.compile(r"\A(\x1b\[0m(?:\x1b\[[0-9;]*m)*)\n")
# These bytes are control codes in a text file, but glyphs in an art editor's output.
_EDITOR_GLYPHS = {code: LOW_GLYPHS[code] for code in b"\a\b\t\f"}
_NUMERIC_PARAMETERS_PATTERN = re.compile(r"[0-9]{0,9}(?:;[0-9]{0,9})*")
_CONTROL_GLYPHS = dict(enumerate(LOW_GLYPHS)) | {0x7F: "⌂", 0xA0: " "}
_BLANK_CELL = (" ", DEFAULT_STYLE)
_TAB_STOP = 8
# Modes of the erase-in-line and erase-in-display sequences.
_ERASE_TO_END = 0
_ERASE_TO_START = 1
_ERASE_ALL = 2

_Cells = list[tuple[str, int]]  # a character and a style byte per cell


def trim_trailing_blanks(cells: _Cells) -> _Cells:
    """Remove trailing spaces on the default background from `cells` in place, and return it."""
    while cells:
        char, style = cells[-1]
        if char != " " or style >> PAPER_SHIFT != DEFAULT_STYLE >> PAPER_SHIFT:
            break
        cells.pop()
    return cells


class ArtBuffer:
    """An emulated DOS screen that grows downwards instead of scrolling.

    If `keep_cleared_screens` is true, clearing the screen starts a new one below what is drawn.
    """

    def __init__(
        self,
        width: int,
        sgr_state: SgrState,
        *,
        wraps_immediately: bool,
        keep_cleared_screens: bool = False,
    ) -> None:
        self._keep_cleared_screens = keep_cleared_screens
        self._top = 0  # the first row of the current screen
        self._width = width
        self._sgr_state = sgr_state
        self._wraps_immediately = wraps_immediately  # otherwise wrap at the next character
        self._is_wrap_pending = False
        self._rows: list[_Cells | None] = []
        self._x = self._y = 0
        self._saved_cursor = (0, 0)

    def apply_token(self, token: AnsiToken) -> None:
        match token.lastgroup:
            case "text":
                self.write(token[0])
            case "control" if token[0] not in _INTERPRETED_CONTROL_CHARACTERS:
                self.write(token[0])
            case "control" | "escape_command":
                self.apply_control_code(token[0])
            case "csi_command":
                self.apply_csi_sequence(token["parameters"], token["csi_command"])

    def write(self, text: str) -> None:
        for char in unicodedata.normalize("NFC", text).translate(_CONTROL_GLYPHS):
            if not (glyph := sanitize_text(char)[:1]):
                continue
            if self._is_wrap_pending:
                self._move_cursor(0, self._y + 1)
            self._get_current_row()[self._x] = self._sgr_state.build_cell(glyph)
            if self._x + 1 < self._width:
                self._x += 1
            elif self._wraps_immediately:
                self._move_cursor(0, self._y + 1)
            else:
                self._is_wrap_pending = True

    def apply_control_code(self, code: str) -> None:
        x = self._x
        y = self._y
        match code:
            case "\r":
                self._move_cursor(0, y)
            case "\n":
                self._move_cursor(0, y + 1)
            case "\b":
                self._move_cursor(x - 1, y)
            case "\t":
                self._move_cursor(x + _TAB_STOP - x % _TAB_STOP, y)
            case "\f":
                self._erase_display(_ERASE_ALL)
            case "\x1b7" | "\x1b8":
                self.apply_csi_sequence("", "s" if code == "\x1b7" else "u")

    def apply_csi_sequence(self, parameters: str, final: str) -> None:
        if parameters == "?33" and final in "hl":
            self._sgr_state.ice_colours = final == "h"
        if not _NUMERIC_PARAMETERS_PATTERN.fullmatch(parameters):
            return
        numbers = [int(number or 0) for number in parameters.split(";")]
        first_parameter, second_parameter = (max(1, number) for number in [*numbers, 1][:2])
        x = self._x
        y = self._y
        cursor_targets = {
            "A": (x, y - first_parameter),
            "B": (x, y + first_parameter),
            "C": (x + first_parameter, y),
            "D": (x - first_parameter, y),
            "E": (0, y + first_parameter),
            "F": (0, y - first_parameter),
            "G": (first_parameter - 1, y),
            "H": (second_parameter - 1, self._top + first_parameter - 1),
            "f": (second_parameter - 1, self._top + first_parameter - 1),
            "u": self._saved_cursor,
        }
        if final in cursor_targets:
            target_x, target_y = cursor_targets[final]
            self._move_cursor(target_x, target_y)
        elif final == "m":
            self._sgr_state.apply_codes(numbers)
        elif final == "s":
            self._saved_cursor = (x, y)
        elif final == "K":
            self._erase_line(numbers[0])
        elif final == "J":
            self._erase_display(numbers[0])

    def to_canvas(self) -> Canvas:
        rows = [row or [_BLANK_CELL] * self._width for row in self._rows]
        while rows and not trim_trailing_blanks(rows[-1].copy()):
            rows.pop()
        art = Canvas(self._width, 0)
        art.rows = [
            ("".join(char for char, _ in row), bytes(style for _, style in row)) for row in rows
        ]
        return art

    def _move_cursor(self, x: int, y: int) -> None:
        self._x = min(max(x, 0), self._width - 1)
        self._y = max(y, self._top)
        self._is_wrap_pending = False

    def _get_current_row(self) -> _Cells:
        if self._y >= MAX_ART_HEIGHT:
            raise RequestError(
                f"It is too long for ANSI art: the limit is {MAX_ART_HEIGHT:,} rows."
            )
        self._rows += [None] * (self._y + 1 - len(self._rows))
        row = self._rows[self._y] = self._rows[self._y] or [_BLANK_CELL] * self._width
        return row

    def _erase_line(self, mode: int) -> None:
        start = self._x if mode == _ERASE_TO_END else 0
        end = self._x + 1 if mode == _ERASE_TO_START else self._width
        self._get_current_row()[start:end] = [self._sgr_state.build_cell(" ")] * (end - start)

    def _erase_display(self, mode: int) -> None:
        if mode >= _ERASE_ALL:
            if self._keep_cleared_screens:
                self._top = len(self._rows)
            else:
                self._rows = []
            self._move_cursor(0, 0)
            return
        self._erase_line(mode)
        if mode == _ERASE_TO_END:
            del self._rows[self._y + 1 :]
        else:
            self._rows[self._top : self._y] = [None] * (self._y - self._top)


def parse_art(data: bytes) -> Canvas:
    """Return `draw_art(data)`, but also raise `RequestError` if it draws nothing."""
    art = draw_art(data)
    if not art.rows:
        raise RequestError("It draws nothing.")
    return art


def draw_art(data: bytes, *, keep_cleared_screens: bool = False) -> Canvas:
    """Render the art file `data` as DOS would, or as a modern terminal would if saved for one.

    Raise `RequestError` if it is invalid, with a message worded to follow the file name and a
    colon.
    """
    if len(data) > MAX_ART_BYTES:
        raise RequestError(f"It is too big for ANSI art: the limit is {MAX_ART_BYTES // 1024} KB.")
    body, sauce = split_sauce(data)
    text = decode_dos_text(_truncate_at_eof_marker(body)).partition("\x1a")[0]
    if (
        not sauce.is_text
        or data.startswith(_BINARY_FILE_SIGNATURES)
        or ("\0" in text and "\x1b[" not in text)
    ):
        raise RequestError("It is not ANSI art. Save it from an ANSI editor as an .ans file.")
    if sauce.width > MAX_ART_WIDTH:
        raise RequestError(f"It is {sauce.width} columns wide, and the limit is {MAX_ART_WIDTH}.")
    _check_combining_marks(text)
    is_dos_format = "\r" in text or "\n" not in text
    is_dos_format &= text.encode("cp437", "replace") == _truncate_at_eof_marker(body)
    if not is_dos_format:
        text = _LEADING_NEWLINE_PATTERN.sub(r"\1", text)
    elif body != data or _MOEBIUS_OUTPUT_PATTERN.fullmatch(text):
        text = text.translate(_EDITOR_GLYPHS)
    buffer = ArtBuffer(
        sauce.width or DEFAULT_ART_WIDTH,
        SgrState(sauce.ice_colours),
        wraps_immediately=is_dos_format,
        keep_cleared_screens=keep_cleared_screens,
    )
    for token in AnsiTokenizer(AnsiDialect.ART_FILE).iterate_tokens(text):
        buffer.apply_token(token)
    return buffer.to_canvas()


def serialize_art(
    canvas: Canvas,
    *,
    title: str,
    author: str,
    date: datetime.date,
    charset: Charset = Charset.CP437,
) -> bytes:
    """Encode `canvas` as an ANSI art file with a SAUCE record.

    The default `charset` writes suits and arrows as letters, since their bytes are control codes.
    """
    width = max(canvas.width, DEFAULT_ART_WIDTH)
    output = ["\x1b[0m"]
    for row in canvas.rows:
        cells = trim_trailing_blanks(list(zip(*row, strict=True)))
        current_style = DEFAULT_STYLE
        for style, run in groupby(cells, key=itemgetter(1)):
            output.append(format_style_change(current_style, style))
            output.extend(char for char, _ in run)
            current_style = style
        if (
            current_style != DEFAULT_STYLE
        ):  # an active colour would fill the next line as it scrolls in
            output.append("\x1b[0m")
        if len(cells) != width:  # a full row has already wrapped
            output.append("\r\n")
    art = charset.encode_text("".join(output))
    return append_sauce(
        art, title=title, author=author, date=date, width=width, height=canvas.height
    )


def _check_combining_marks(text: str) -> None:
    mark_count = 0
    for char in text:
        mark_count = mark_count + 1 if unicodedata.category(char).startswith("M") else 0
        if mark_count > MAX_CONSECUTIVE_MARKS:
            raise RequestError(
                f"It has more than {MAX_CONSECUTIVE_MARKS} combining marks on one character."
            )


def _truncate_at_eof_marker(body: bytes) -> bytes:
    """Remove the DOS EOF marker and what follows, which would mislead encoding detection."""
    is_utf16 = body.startswith((b"\xff\xfe", b"\xfe\xff"))  # where 0x1A can be half of a character
    return body if is_utf16 else body.partition(b"\x1a")[0]
