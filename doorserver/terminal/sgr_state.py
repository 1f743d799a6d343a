"""SGR (colour and attribute) state for ANSI art, reduced to 16 inks and 8 papers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from doorserver.terminal.colours import BLACK, BRIGHT_BIT, GREY, pack_style

_VGA_PALETTE = [
    bytes.fromhex(colour)
    for colour in (
        *("000000", "aa0000", "00aa00", "aa5500", "0000aa", "aa00aa", "00aaaa", "aaaaaa"),
        *("555555", "ff5555", "55ff55", "ffff55", "5555ff", "ff55ff", "55ffff", "ffffff"),
    )
]
# The 256-colour palette is 16 VGA colours, a 6x6x6 RGB cube, and a greyscale ramp.
_CUBE_START_INDEX = 16
_CUBE_LEVELS = (0, 95, 135, 175, 215, 255)
_GREYSCALE_START_INDEX = 232
_EXTENDED_COLOUR_DIGIT = 8  # the last digit of SGR 38 and 48
_RGB_MODE = 2
_INDEXED_MODE = 5
_FIRST_BRIGHT_COLOUR_CODE = 90
_ATTRIBUTE_ON_CODES = {1: "bold", 5: "blink", 6: "blink", 7: "reverse", 8: "hidden"}
_ATTRIBUTE_OFF_CODES = {2: "bold", 22: "bold", 25: "blink", 27: "reverse", 28: "hidden"}
# Each glyph looks like its counterpart with the ink and paper swapped.
_INVERSE_GLYPHS = dict(zip(" █▀▄▌▐░▓▒", "█ ▄▀▐▌▓░▒", strict=True))


@dataclass
class SgrState:
    ice_colours: bool = False  # blink means a bright background
    ink: int = GREY
    paper: int = BLACK
    bold: bool = False
    blink: bool = False
    reverse: bool = False
    hidden: bool = False

    def apply_codes(self, parameters: list[int]) -> None:
        """Apply the `parameters` of an SGR sequence, `ESC [ ... m`."""
        codes = iter(parameters)
        for code in codes:
            if code == 0:
                self.ink = GREY
                self.paper = BLACK
                self.bold = self.blink = self.reverse = self.hidden = False
            elif attribute := _ATTRIBUTE_ON_CODES.get(code) or _ATTRIBUTE_OFF_CODES.get(code):
                setattr(self, attribute, code in _ATTRIBUTE_ON_CODES)
            elif 30 <= code <= 39 or 90 <= code <= 97:
                self.ink = _parse_colour(code, codes, GREY)
            elif 40 <= code <= 49 or 100 <= code <= 107:
                self.paper = _parse_colour(code, codes, BLACK)

    def build_cell(self, char: str) -> tuple[str, int]:
        """Return the character and style byte that best approximate `char` in this state."""
        ink, paper = (self.paper, self.ink) if self.reverse else (self.ink, self.paper)
        # As on a PC, bold and blink apply after the colours have been reversed.
        if self.bold:
            ink |= BRIGHT_BIT
        if self.blink and self.ice_colours:
            paper |= BRIGHT_BIT
        if self.hidden or ink == paper:
            char = " "
        if paper & BRIGHT_BIT and char in _INVERSE_GLYPHS and (char == " " or not ink & BRIGHT_BIT):
            char, ink, paper = _INVERSE_GLYPHS[char], paper, ink
        return char, pack_style(ink, paper)


def _parse_colour(code: int, remaining_codes: Iterator[int], default: int) -> int:
    """Return the colour that SGR `code` selects, taking any arguments from `remaining_codes`."""
    digit = code % 10
    if digit < _EXTENDED_COLOUR_DIGIT:
        return digit | BRIGHT_BIT if code >= _FIRST_BRIGHT_COLOUR_CODE else digit
    if digit == _EXTENDED_COLOUR_DIGIT:
        mode = next(remaining_codes, 0)
        if mode == _RGB_MODE:
            return _find_nearest_colour([next(remaining_codes, 0) for _ in "rgb"])
        if mode == _INDEXED_MODE:
            return _convert_256_colour(next(remaining_codes, 0))
    return default


def _convert_256_colour(index: int) -> int:
    if index < _CUBE_START_INDEX:
        return index
    if index >= _GREYSCALE_START_INDEX:
        level = 8 + 10 * (index - _GREYSCALE_START_INDEX)
        return _find_nearest_colour([level, level, level])
    cube_index = index - _CUBE_START_INDEX
    return _find_nearest_colour([_CUBE_LEVELS[cube_index // stride % 6] for stride in (36, 6, 1)])


def _find_nearest_colour(rgb: list[int]) -> int:
    return min(range(len(_VGA_PALETTE)), key=lambda colour: math.dist(rgb, _VGA_PALETTE[colour]))
