"""Triple Take's banners and emblem. The three cards in each picture form a triple."""

from collections.abc import Sequence
from functools import cache

from doorserver.kit import WIDTH, Canvas, colours, picture, pixel_font

#: Has the same keys as `pixel_font.GOLD_PALETTE`.
CYAN_PALETTE = {
    "0": colours.WHITE,
    "1": colours.LIGHT_CYAN,
    "2": colours.LIGHT_CYAN,
    "3": colours.CYAN,
    "s": colours.BLUE,
}

_BANNER_PALETTE = {
    "#": colours.WHITE,
    "e": colours.GREY,
    "r": colours.RED,
    "g": colours.GREEN,
    "p": colours.MAGENTA,
}
_BANNER_CARD_PIXELS = (
    "             #########             ",
    "            ###########            ",
    " #########  ###ggggg###  ######### ",
    "########### ###g###g### ###########",
    "########### ###ggggg### ##ppppppp##",
    "########### ###g###g### ##p#####p##",
    "####rrr#### ###ggggg### ##ppppppp##",
    "###rrrrr### ########### ###########",
    "##rrrrrrr## ###ggggg### ##ppppppp##",
    "##rrrrrrr## ###g###g### ##p#####p##",
    "##rrrrrrr## ###ggggg### ##ppppppp##",
    "###rrrrr### ###g###g### ###########",
    "####rrr#### ###ggggg### ##ppppppp##",
    "########### ########### ##p#####p##",
    "########### e#########e ##ppppppp##",
    "###########  eeeeeeeee  ###########",
    "e#########e             e#########e",
    " eeeeeeeee               eeeeeeeee ",
)
_EMBLEM_PALETTE = {"r": colours.LIGHT_RED, "g": colours.LIGHT_GREEN, "p": colours.PINK}
_EMBLEM_PIXELS = (
    "            ppp",
    "            p p",
    " rrr  ggggg p p",
    "rrrrr g   g p p",
    "rrrrr ggggg p p",
    "rrrrr g   g p p",
    " rrr  ggggg p p",
    "            ppp",
)
_SMALL_TITLE_PIXELS = (
    "",
    "#####..##..#..#.####",
    "..#...#..#.#.#..#...",
    "..#...####.##...###.",
    "..#...#..#.#.#..#...",
    "..#...#..#.#..#.####",
)
_PLAIN_BANNER_CARDS = (
    "            .--------.",
    " .--------. |  +--+  | .--------.",
    " |        | |  |==|  | | [____] |",
    " |  .--.  | |  +--+  | |        |",
    " | (####) | |  +--+  | | [____] |",
    " |  `--'  | |  |==|  | |        |",
    " |        | |  +--+  | | [____] |",
    " '--------' '--------' '--------'",
)
_PLAIN_EMBLEM = (
    "             +-+",
    " .-.  +---+  | |",
    "(###) |===|  | |",
    " `-'  +---+  +-+",
)


@cache
def render_banner(plain: bool) -> Canvas:
    canvas = Canvas(WIDTH, 9, plain=plain)
    canvas.stamp(
        0,
        0,
        _render_ascii_art(_PLAIN_BANNER_CARDS)
        if plain
        else picture(_BANNER_CARD_PIXELS, _BANNER_PALETTE),
    )
    # Kerning: remove one column between the T and the A.
    take_pixels = [row[:10] + row[11:] for row in pixel_font.build_text_pixels("TAKE", wide=True)]
    for y, pixels, palette in (
        (0, pixel_font.build_text_pixels("TRIPLE"), pixel_font.GOLD_PALETTE),
        (5, take_pixels, CYAN_PALETTE),
    ):
        canvas.stamp(
            37,
            y,
            _render_ascii_art(pixel_font.convert_pixels_to_ascii(pixels))
            if plain
            else picture(pixels, palette),
        )
    return canvas


@cache
def render_narrow_banner(plain: bool) -> Canvas:
    canvas = Canvas(37, 4, plain=plain)
    canvas.stamp(0, 0, render_emblem(plain))
    canvas.put(19, 1 if plain else 0, "T  R  I  P  L  E", colours.YELLOW)
    if plain:
        canvas.put(22, 3, "T  A  K  E")
    else:
        canvas.stamp(17, 1, picture(_SMALL_TITLE_PIXELS, {"#": colours.LIGHT_CYAN}))
    return canvas


@cache
def render_emblem(plain: bool) -> Canvas:
    return _render_ascii_art(_PLAIN_EMBLEM) if plain else picture(_EMBLEM_PIXELS, _EMBLEM_PALETTE)


def _render_ascii_art(lines: Sequence[str]) -> Canvas:
    canvas = Canvas(max(map(len, lines)), len(lines), plain=True)
    for y, line in enumerate(lines):
        canvas.put(0, y, line)
    return canvas
