"""The built-in title and goodbye art: a doorway at night, with large lettering.

Colour art is stored as rows of letters, one letter per pixel and two pixels per cell.
"""

from functools import cache
from typing import NamedTuple

from doorserver.terminal import colours as c
from doorserver.terminal.canvas import WIDTH, Canvas, picture
from doorserver.ui.base import NARROW_WIDTH

ART_HEIGHT = 14
_LETTERING_X = 25

_FONT_LETTERS = "DEGHINORSTV"
_PIXEL_FONT = """
######.. .####### ..###### ###..### ####### ###...### ..####.. #######. .####### ######### ###..###
#######. ######## .####### ###..### ####### ####..### .######. #######. ######## ######### ###..###
###..### ###..... ####.... ###..### ..###.. #####.### ###..### ###..### ###..... ...###... ###..###
###..### ###..... ###..... ###..### ..###.. ######### ###..### ###..### ###..... ...###... ###..###
###..### ######.. ###.#### ######## ..###.. ######### ###..### #######. #######. ...###... ###..###
###..### ######.. ###.#### ######## ..###.. ###.##### ###..### ######.. .####### ...###... ###..###
###..### ###..... ###..### ###..### ..###.. ###..#### ###..### ###.###. .....### ...###... ###..###
###..### ###..... ###..### ###..### ..###.. ###...### ###..### ###..### .....### ...###... .######.
#######. ######## ######## ###..### ####### ###...### .######. ###..### ######## ...###... ..####..
######.. .####### .######. ###..### ####### ###...### ..####.. ###..### #######. ...###... ...##...
"""
_ASCII_FONT = """
8888b... 8888888. .d8888b. 88...88. 888888 88b..88. .d888b.. 88888b.. .d8888b. 88888888 88...88.
88.`Y8b. 88...... d8'..... 88...88. ..88.. 888b.88. d8'.`8b. 88..`88. 88,..... ...88... 88...88.
88...88. 88888... 88..888. 8888888. ..88.. 88Y8b88. 88...88. 88888P'. `Y8888b. ...88... Y8,.,8P.
88.,d8P. 88...... Y8,..88. 88...88. ..88.. 88.Y888. Y8,.,8P. 88.`8b.. .....`88 ...88... .Y8.8P..
8888P'.. 8888888. .Y8888P. 88...88. 888888 88..Y88. .Y888P.. 88..`8b. Y88888P' ...88... ..Y8P...
"""
_SMALL_PIXEL_FONT = {
    "E": "#####/##.../####./##.../#####",
    "R": "####./##.##/####./##.##/##.##",
    "S": ".####/##.../.###./...##/####.",
    "V": "##.##/##.##/##.##/.###./..#..",
}

# A cell whose two pixels are both one of these letters is shaded, as (glyph, ink, paper).
_SHADES = {
    "o": ("▓", c.YELLOW, c.BROWN),
    "p": ("▒", c.YELLOW, c.BROWN),
    "q": ("░", c.YELLOW, c.BROWN),
    "d": ("▒", c.BROWN, c.BLACK),
    "e": ("░", c.BROWN, c.BLACK),
    "i": ("▓", c.LIGHT_CYAN, c.CYAN),
    "j": ("░", c.LIGHT_CYAN, c.CYAN),
    "l": ("░", c.BLUE, c.CYAN),
    "m": ("▒", c.BLUE, c.BLACK),
    "n": ("░", c.BLUE, c.BLACK),
    "s": ("░", c.DARK_GREY, c.GREY),
    "t": ("▒", c.GREY, c.BLACK),
}
# Any other cell shows each pixel in the nearest solid colour.
_INKS = {
    letter: ink
    for letters, ink in {
        "W": c.WHITE, "Yop": c.YELLOW, "Bqd": c.BROWN, "R": c.RED, "Ci": c.LIGHT_CYAN,
        "jl": c.CYAN, "Nm": c.BLUE, "Gs": c.GREY, "t": c.DARK_GREY,
    }.items()
    for letter in letters
}  # fmt: skip
# One pixel letter for each row of a glyph, followed by one for its shadow.
_GOLD_GRADIENT = "WWYYooppqqR"
_CYAN_GRADIENT = "WWCCiijjllN"
_SMALL_CYAN_GRADIENT = "WCiijN"
_STAR_STYLES = (("∙", c.WHITE), ("·", c.LIGHT_CYAN), ("+", c.LIGHT_BLUE))

_OPEN_DOOR = """
       ttsssstt
     ssttssssttss
   ttsssppppppssstt
  tttsppppppppppsttt
 ssttBoooooooooopttss
 sssBBBoooooooooppsss
ttttBdBBYYYYYYYYootttt
tttBBdBBYYYYYYYYooottt
sssBBdBBYYYY...YYoosss
sssBBdBBYYY.....Yoosss
ttt...BBYYYY...YYoottt
tttBBBBBYYYYY.YYYoottt
sssBBdBBYYY.....Yoosss
sssBBdBBY.......Yoosss
tttBBdBY..Y.....Yoottt
tttBBdBBYYY.....Yoottt
sssBBdBBYYY.....Yoosss
sssBBdBBYYYY...YYoosss
ttt...BBYYYY.Y.YYoottt
tttBBBBBYYYY.Y.YYoottt
sssBBBBBYYYY.Y.YYoosss
sssBBBBYYYY..Y..Yoosss
tttBBooooooddddoooottt
tttooooooooddddoooottt
nmddqppoooooodddddddooooppppqqqqdddddeeeee
nmddqppoooooodddddddooooppppqqqqdddddeeeee
eddqqpppppooooddddddddoooopppppppqqqqqqqqqddddddddeeeeeeee
eddqqpppppooooddddddddoooopppppppqqqqqqqqqddddddddeeeeeeee
"""
_CLOSED_DOOR = """
       ttsssstt
     ssttssssttss
   ttsssBBBBBBssstt
  tttsBBBBBBBBBBsttt
 ssttBBBBB..BBBBBttss
 sssBBBB......BBBBsss
ttttBBB..Y..Y..BBBtttt
tttBBBB.YY..YY.BBBBttt
sssBBBB.oo..oo.BBBBsss
sssBBBB.oo..oo.BBBBsss
tttBBBB........BBBBttt
tttBBBBBBBBBBBBBBBBttt
sss.....BBdBBBdBBBBsss
sssBBBdBBBdBBBdBBBBsss
tttBBBdBBBdBBBdBYYBttt
tttBBBdBBBdBBBdBBBBttt
sssBBBdBBBdBBBdBBBBsss
sssBBBdBBBdBBBdBBBBsss
ttt.....BBdBBBdBBBBttt
tttBBBdBBBdBBBdBBBBttt
sssBBBdBBBdBBBdBBBBsss
sssBBBdBBBdBBBdBBBBsss
tttBBBBBBBBBBBBBBBBttt
tttYYYYYYYYYYYYYYYYttt
nmmddqqqqqqqqqqqqqqqddee
nmmddqqqqqqqqqqqqqqqddee
 nneeeddddddddddddddddeeee
 nneeeddddddddddddddddeeee
"""
_ACES = """
WWWWWWW
WWWWWWW WWWWWWW
WWW.WWW WWWWWWW
WW...WW WWWWWWW
W.....W WWRWRWW
W.....W WRRRRRW
WWW.WWW WRRRRRW
WW...WW WWRRRWW
WWWWWWW WWWRWWW
WWWWWWW WWWWWWW
        WWWWWWW
"""
_MOON = """
   WWW
 WWWG
 WWG
WWWG
WWWG
WWWG
WWWWG
 WWWWG  WW
 WWWWWWWW
   WWWW
"""

_PLAIN_OPEN_DOOR = r"""
       _.-----._
    .-'\__|_|__/'-.
   /\_.'       '._/\
  /_ /|\         \ _\
 |__| | |    _    |__|
 |__| | |   (_)   |__|
 |__| | |   /#\   |__|
 |__| |o|  /###\  |__|
 |__| | |   ###   |__|
 |__| | |   # #   |__|
_|__|_|/____#_#___|__|_
     \ . . . \#\ . . '-._
      \ . . . \##\ . . . '-._
"""
_PLAIN_CLOSED_DOOR = r"""
       _.-----._
    .-'\__|_|__/'-.
   /\_.'  ___  '._/\
  /_ /   /_|_\   \ _\
 |__| |  |_|_|  | |__|
 |__|=|=  | |   | |__|
 |__| |   | |   | |__|
 |__| |   | |   |o|__|
 |__|=|=  | |   | |__|
 |__| |   | |   | |__|
_|__|_|___|_|___|_|__|_
     . . . . . . . .
"""
_PLAIN_ACES = """
.--.--.--.-----.
|A |A |A |A    |
|C |D |H |  S  |
|  |  |  |    A|
'--'--'--'-----'
"""
_PLAIN_MOON = r"""
   _..     *
 .' .'
 |  |    .
 '. '._.,
   '-..-'    +
"""

_TITLE_TAGLINE = "the same cards for every caller"
_GOODBYE_TAGLINE = "new cards tomorrow"
_DOORS_ONLY_TITLE_TAGLINE = "a game behind every door"
_DOORS_ONLY_GOODBYE_TAGLINE = "new turns tomorrow"


class _Layer(NamedTuple):
    """Rows of pixels or text, and the position of their top left corner."""

    left: int
    top: int
    rows: list[str]


@cache
def render_title_art(plain: bool, has_card_games: bool = True) -> tuple[Canvas, Canvas]:
    """Return the wide and narrow title art. The canvases are cached: do not draw on them."""
    tagline = _TITLE_TAGLINE if has_card_games else _DOORS_ONLY_TITLE_TAGLINE
    if plain:
        ornament = _PLAIN_ACES if has_card_games else _PLAIN_MOON
        wide = _render_plain_banner(_PLAIN_OPEN_DOOR, "DOOR", "SERVER", ornament, tagline)
        lettering = _Layer(2, 0, _render_large_letters("DOOR", plain=True))
        narrow = _compose_text_layers(NARROW_WIDTH, 9, lettering)
        narrow.centre(6, "S   E   R   V   E   R")
        narrow.centre(8, tagline)
        return wide, narrow
    ornament = _ACES if has_card_games else _MOON
    wide = _render_colour_banner(_OPEN_DOOR, "DOOR", "SERVER", ornament, ornament_x=63)
    wide.right(WIDTH - 1, 12, tagline, c.CYAN, c.BLACK)
    narrow = _compose_pixel_layers(
        NARROW_WIDTH,
        10,
        *_build_word_layers(2, 0, _render_large_letters("DOOR"), _GOLD_GRADIENT),
        *_build_word_layers(2, 12, _render_small_letters("SERVER"), _SMALL_CYAN_GRADIENT),
    )
    narrow.centre(9, tagline, c.CYAN)
    return wide, narrow


@cache
def render_goodbye_art(plain: bool, has_card_games: bool = True) -> tuple[Canvas, Canvas]:
    """Return the wide and narrow goodbye art. The canvases are cached: do not draw on them."""
    tagline = _GOODBYE_TAGLINE if has_card_games else _DOORS_ONLY_GOODBYE_TAGLINE
    if plain:
        wide = _render_plain_banner(_PLAIN_CLOSED_DOOR, "GOOD", "NIGHT", _PLAIN_MOON, tagline)
        door = _Layer(0, 0, _split_rows(_PLAIN_CLOSED_DOOR))
        moon = _Layer(24, 0, _split_rows(_PLAIN_MOON))
        return wide, _compose_text_layers(NARROW_WIDTH, 12, door, moon)
    stars = ((63, 0), (73, 1), (77, 2), (63, 4), (77, 6), (74, 9))
    wide = _render_colour_banner(
        _CLOSED_DOOR, "GOOD", "NIGHT", _MOON, ornament_x=66, extra_stars=stars
    )
    wide.right(WIDTH - 8, 12, tagline, c.CYAN, c.BLACK)
    door = _Layer(2, 0, _split_rows(_CLOSED_DOOR))
    moon = _Layer(27, 2, _split_rows(_MOON))
    narrow = _compose_pixel_layers(NARROW_WIDTH, ART_HEIGHT, door, moon)
    _draw_stars(narrow, (2, 0), (24, 0), (36, 1), (26, 7), (36, 8), (31, 10))
    return wide, narrow


def _render_small_letters(word: str) -> list[str]:
    """Return `word` as five rows of pixels, with `#` for each set pixel."""
    glyphs = [_SMALL_PIXEL_FONT[letter].split("/") for letter in word]
    return [" ".join(row).replace(".", " ") for row in zip(*glyphs, strict=True)]


def _render_large_letters(word: str, *, plain: bool = False) -> list[str]:
    """Return `word` as ten rows of `#` pixels or, if `plain` is true, as five lines of ASCII."""
    lines = (_ASCII_FONT if plain else _PIXEL_FONT).strip().splitlines()
    return [
        " ".join(line.split()[_FONT_LETTERS.index(letter)] for letter in word).replace(".", " ")
        for line in lines
    ]


def _render_colour_banner(
    door: str,
    first_word: str,
    second_word: str,
    ornament: str,
    *,
    ornament_x: int,
    extra_stars: tuple[tuple[int, int], ...] = (),
) -> Canvas:
    art = _compose_pixel_layers(
        WIDTH,
        ART_HEIGHT,
        _Layer(0, 0, _split_rows(door)),
        *_build_word_layers(_LETTERING_X, 0, _render_large_letters(first_word), _GOLD_GRADIENT),
        *_build_word_layers(_LETTERING_X, 12, _render_large_letters(second_word), _CYAN_GRADIENT),
        _Layer(ornament_x, 0, _split_rows(ornament)),
    )
    _draw_stars(art, (1, 0), (22, 0), (20, 1), *extra_stars)
    return art


def _build_word_layers(left: int, top: int, rows: list[str], gradient: str) -> list[_Layer]:
    """Return the shadow layer and the foreground layer of `rows`, coloured with `gradient`."""
    shadow = [row.replace("#", gradient[-1]) for row in rows]
    foreground = [row.replace("#", gradient[y]) for y, row in enumerate(rows)]
    return [_Layer(left, top + 1, shadow), _Layer(left, top, foreground)]


def _compose_pixel_layers(width: int, height: int, *layers: _Layer) -> Canvas:
    """Draw `layers` from back to front. A space is transparent and a full stop is black."""
    pixels = [[" "] * width for _ in range(2 * height)]
    for left, top, rows in layers:
        for y, row in enumerate(rows, top):
            for x, letter in enumerate(row, left):
                if letter != " ":
                    pixels[y][x] = letter
    art = picture(["".join(row) for row in pixels], _INKS)
    for y in range(height):
        for x, (upper, lower) in enumerate(zip(pixels[2 * y], pixels[2 * y + 1], strict=True)):
            if upper == lower and upper in _SHADES:
                glyph, ink, paper = _SHADES[upper]
                art.put(x, y, glyph, ink, paper)
    return art


def _draw_stars(art: Canvas, *positions: tuple[int, int]) -> None:
    for index, (x, y) in enumerate(positions):
        glyph, ink = _STAR_STYLES[index % len(_STAR_STYLES)]
        art.put(x, y, glyph, ink)


def _render_plain_banner(
    door: str, first_word: str, second_word: str, ornament: str, tagline: str
) -> Canvas:
    art = _compose_text_layers(
        WIDTH,
        ART_HEIGHT,
        _Layer(0, 0, _split_rows(door)),
        _Layer(_LETTERING_X, 0, _render_large_letters(first_word, plain=True)),
        _Layer(_LETTERING_X, 6, _render_large_letters(second_word, plain=True)),
        _Layer(62, 0, _split_rows(ornament)),
    )
    art.right(WIDTH - 1, 12, tagline)
    return art


def _compose_text_layers(width: int, height: int, *layers: _Layer) -> Canvas:
    art = Canvas(width, height, plain=True)
    for left, top, rows in layers:
        for y, row in enumerate(rows, top):
            art.put(left, y, row)
    return art


def _split_rows(drawing: str) -> list[str]:
    return drawing.strip("\n").split("\n")
