"""A pixel font for banners. It has only the characters that the built-in banners use."""

from collections.abc import Sequence

from doorserver.terminal import colours

_FONT_CHARACTERS = "ACDEIKLPRT18!"
_FONT_SHEET = (
    ".####. .##### #####. ###### ###### ##..## ##.... #####. #####. ###### ..##.. .####. ..##..",
    "##..## ##.... ##..## ##.... ..##.. ##.##. ##.... ##..## ##..## ..##.. .###.. ##..## ..##..",
    "##..## ##.... ##..## ##.... ..##.. ####.. ##.... ##..## ##..## ..##.. ..##.. ##..## ..##..",
    "###### ##.... ##..## #####. ..##.. ###... ##.... #####. #####. ..##.. ..##.. .####. ..##..",
    "##..## ##.... ##..## ##.... ..##.. ####.. ##.... ##.... ##.##. ..##.. ..##.. ##..## ..##..",
    "##..## ##.... ##..## ##.... ..##.. ##.##. ##.... ##.... ##..## ..##.. ..##.. ##..## ......",
    "##..## .##### #####. ###### ###### ##..## ###### ##.... ##..## ..##.. ###### .####. ..##..",
)
_GLYPH_PITCH = 7  # six pixels and a gap
_GLYPHS = dict(zip(_FONT_CHARACTERS, zip(*map(str.split, _FONT_SHEET), strict=True), strict=True))
_GLYPHS["U"] = ("##..##",) * (len(_FONT_SHEET) - 1) + (".####.",)
_GLYPHS[" "] = ("..",) * len(_FONT_SHEET)

#: A text pixel's palette key is the index of its row of cells, and a shadow pixel's is `s`.
#: The ink changes only between cells, because one cell cannot have two bright colours.
GOLD_PALETTE = {
    "0": colours.WHITE,
    "1": colours.YELLOW,
    "2": colours.YELLOW,
    "3": colours.LIGHT_RED,
    "s": colours.BLUE,
}

# Keyed by whether the top and the bottom pixel of a cell are set.
_ASCII_BY_PIXEL_PAIR = {
    (False, False): " ",
    (False, True): "m",
    (True, False): '"',
    (True, True): "#",
}


def build_text_pixels(text: str, *, wide: bool = False) -> list[str]:
    """Return `text` as eight rows of pixels for `picture`. If `wide`, it is 1.5 times as wide."""
    rows = [".".join(_GLYPHS[letter][y] for letter in text) for y in range(len(_FONT_SHEET))]
    if wide:
        rows = [
            "".join(pixel * (2 - x % _GLYPH_PITCH % 2) for x, pixel in enumerate(row))
            for row in rows
        ]
    return _add_shading(rows)


def convert_pixels_to_ascii(rows: Sequence[str]) -> list[str]:
    """Convert the result of `build_text_pixels` to ASCII, two rows to a line, with no shadow."""
    return [
        "".join(
            _ASCII_BY_PIXEL_PAIR[top.isdigit(), bottom.isdigit()]
            for top, bottom in zip(top_row, bottom_row, strict=True)
        )
        for top_row, bottom_row in zip(rows[::2], rows[1::2], strict=True)
    ]


def _add_shading(rows: Sequence[str]) -> list[str]:
    """Replace each `#` with its palette key, and add a shadow one pixel down and to the right."""
    blank_row = "." * len(rows[0])
    shaded_rows = []
    for y, (row, row_above) in enumerate(zip([*rows, blank_row], [blank_row, *rows], strict=True)):
        shadow_row = "." + row_above.replace("#", "s")
        pixel_pairs = zip(row + ".", shadow_row, strict=True)
        shaded_rows.append(
            "".join(str(y // 2) if pixel == "#" else shadow for pixel, shadow in pixel_pairs)
        )
    return shaded_rows
