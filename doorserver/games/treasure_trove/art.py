"""Treasure Trove's banners, emblem and win animation."""

from collections.abc import Iterator
from functools import cache
from itertools import cycle, islice

from doorserver.games.treasure_trove.cards import RANK_COUNT, SUIT_COUNT
from doorserver.games.treasure_trove.layout import BoardGeometry
from doorserver.games.treasure_trove.rules import WIN_POINTS
from doorserver.kit import WIDTH, Canvas, Frame, Key, colours, picture

_PALETTE = {
    "y": colours.YELLOW,
    "o": colours.BROWN,
    "r": colours.RED,
    "R": colours.LIGHT_RED,
    "w": colours.WHITE,
    "s": colours.GREY,
    "c": colours.CYAN,
    "C": colours.LIGHT_CYAN,
    "g": colours.GREEN,
    "G": colours.LIGHT_GREEN,
    "m": colours.MAGENTA,
    "M": colours.PINK,
    "k": colours.BLACK,
}

_CHEST_PIXELS = """\
....oyyoooooooyyo....
..oooyyoooooooyyooo..
.oorrrrrrrrrrrrrrroo.
.orkkkkkkkkkkkkkkkro.
.orkkkkkkyyykkkkkkro.
.orkkkkyyyoyyykkkkro.
.orkCCyyoyyyRRyykkro.
.oryccyyyyoyrryoyyro.
.yyyyoyGGyyyyyyyMMyy.
yyoyyyyggyoyyoyymmyoy
sssssssssssssssssssss
roossoooosssoooossoor
roossoooyyyyyooossoor
rrrssrrryykyyrrrssrrr
roossoooyykyyooossoor
roossooooyyyoooossoor
rrrssrrrrrrrrrrrssrrr
sssssssssssssssssssss"""

_SMALL_CHEST_PIXELS = """\
...oooooooooo...
..orkkkyykkkro..
..orCyyyoyRyro..
..yycyoyyyryyy..
..ssssssssssss..
..osoooyyoooso..
y.rsrrryyrrrsr.y
oyssssssssssssyo"""

_TITLE_PIXELS = """\
######.#####..######..####...#####.##..##.#####..######
#.##.#.##..##.##...#.##..##.##...#.##..##.##..##.##...#
..##...##..##.##.....##..##.###....##..##.##..##.##....
..##...#####..####...######..####..##..##.#####..####..
..##...##.##..##.....##..##....###.##..##.##.##..##....
..##...##..##.##...#.##..##.#...##.##..##.##..##.##...#
.####..##..##.######.##..##.#####...####..##..##.######
.......................................................
###########.########.....######...#####.####.##########
##..###..##..###..###...###..###...###...##...###....##
#...###...#..###...###.###....###..###...##...###.....#
....###......###...###.###....###..###...##...###..#...
....###......###..###..###....###...###.##....######...
....###......#######...###....###...###.##....###..#...
....###......###.###...###....###...###.##....###......
....###......###..###..###....###....####.....###.....#
....###......###...###..###..###.....####.....###....##
..#######...#####..####..######.......##.....##########"""

_SMALL_TITLE_PIXELS = """\
###.##...#..#.#.###
.#..#.#.#.#.#.#.#..
.#..##..#.#.#.#.##.
.#..#.#.#.#.#.#.#..
.#..#.#..#...#..###"""

# The glyph and ink of a full cell in each row of the title. Each word darkens downwards.
_GOLD_GRADIENT = (
    ("█", colours.WHITE),
    ("█", colours.YELLOW),
    ("▓", colours.YELLOW),
    ("▒", colours.YELLOW),
    ("█", colours.WHITE),
    ("█", colours.YELLOW),
    ("█", colours.YELLOW),
    ("▓", colours.YELLOW),
    ("░", colours.YELLOW),
)

_PLAIN_CHEST = r"""
   .-------------.
  / .-----------. \
  | |  *  .$. + | |
  | | .o$O$@$o. | |
 .o$O$*$o$O$o$@$Oo$.
 |===+===.-.===+===|
 |   |   |o|   |   |
 |   |   '-'   |   |
 '===+=========+==='"""[1:]

_PLAIN_TITLE = """\
-=*=-    T   R   E   A   S   U   R   E    -=*=-

$$$$$$$$  $$$$$$o    o$$$$o   $$    $$  $$$$$$$
'  $$  '  $$    $$  $$'  '$$  $$    $$  $$    '
   $$     $$   o$$  $$    $$  '$$  $$'  $$ooo
   $$     $$$$$$'   $$    $$   $$..$$   $$'''
   $$     $$  '$$.  $$.  .$$    $$$$    $$    .
  o$$o    $$    $$   '$$$$'      $$     $$$$$$$"""

_PLAIN_EMBLEM = r"""
   .--------.
  /_o$*$O$o$_\
  |===[()]===|
  |__________|"""[1:]

# At a few hundred bytes per frame, this frame rate fits a 57,600 baud line.
TICK_SECONDS = 0.07
LAST_FRAME_SECONDS = 1.0
PLAIN_FRAME_SECONDS = 2.0
_CHEST_HEIGHT = 9
_COIN_FLIGHT_TICKS = 14
_COIN_GLYPHS = (
    ("o", colours.YELLOW),
    ("♦", colours.LIGHT_RED),
    ("$", colours.YELLOW),
    ("O", colours.YELLOW),
    ("♦", colours.LIGHT_CYAN),
    ("$", colours.YELLOW),
    ("♦", colours.LIGHT_GREEN),
    ("o", colours.YELLOW),
    ("*", colours.WHITE),
)
_HEAP_GLYPHS = "▓▒▓$▓▒o▓▓░▓"
_HEAP_RADIUS = 3  # in columns
_WIN_HEADLINE = "T H E   T R O V E   I S   Y O U R S"
_WIN_SCORE_TEXT = f"All 52 cards home for {WIN_POINTS:,} points"


@cache
def render_chest(plain: bool) -> Canvas:
    return (
        _render_ascii_art(_PLAIN_CHEST) if plain else picture(_CHEST_PIXELS.splitlines(), _PALETTE)
    )


@cache
def render_banner(plain: bool) -> Canvas:
    banner = Canvas(WIDTH, 9, plain=plain)
    if plain:
        banner.stamp(2, 0, render_chest(plain))
        banner.stamp(27, 1, _render_ascii_art(_PLAIN_TITLE))
        return banner
    banner.stamp(1, 0, render_chest(plain))
    banner.stamp(24, 0, _render_gold_text(_TITLE_PIXELS))
    for x, y, glyph in ((1, 0, "+"), (6, 2, "·"), (16, 2, "+"), (22, 2, "·")):
        banner.put(x, y, glyph, colours.WHITE)
    return banner


@cache
def render_narrow_banner(plain: bool) -> Canvas:
    banner = Canvas(37, 4, plain=plain)
    banner.stamp(0, 0, render_emblem(plain))
    banner.put(20, 1 if plain else 0, "T R E A S U R E", colours.WHITE)
    if plain:
        banner.put(18, 2, "$$$  T R O V E  $$$")
    else:
        banner.stamp(18, 1, picture(["", *_SMALL_TITLE_PIXELS.splitlines()], {"#": colours.YELLOW}))
    return banner


@cache
def render_emblem(plain: bool) -> Canvas:
    return (
        _render_ascii_art(_PLAIN_EMBLEM)
        if plain
        else picture(_SMALL_CHEST_PIXELS.splitlines(), _PALETTE)
    )


def animate_win(board_canvas: Canvas, geometry: BoardGeometry) -> Iterator[Frame]:
    """Yield the win animation, which starts from `board_canvas` and retains its header.

    The cards turn gold, the board is wiped from the top, and coins pour from the chest.
    """
    backdrop = Canvas(geometry.width, geometry.height, plain=board_canvas.plain)
    backdrop.rows[0] = board_canvas.rows[0]
    backdrop.put(1, backdrop.height - 1, "Press any key")
    backdrop.hotspot(0, 0, backdrop.width, backdrop.height, " ")
    backdrop.keys = (Key("Space", "go on"),)
    chest = render_chest(board_canvas.plain)
    backdrop.stamp(
        backdrop.width // 2 - chest.width // 2, _get_floor_row(backdrop) - _CHEST_HEIGHT + 1, chest
    )
    backdrop.centre(2, _WIN_HEADLINE, colours.YELLOW)
    backdrop.centre(3, _WIN_SCORE_TEXT, colours.WHITE)
    if board_canvas.plain:
        # A plain terminal prints each frame below the previous one, so send only one.
        yield Frame(backdrop, PLAIN_FRAME_SECONDS)
        return
    canvas = board_canvas.copy()
    key_row_count = 2 if geometry.style.narrow else 1
    canvas.rows[-key_row_count:] = backdrop.rows[-key_row_count:]
    canvas.hotspots = backdrop.hotspots
    canvas.keys = backdrop.keys
    yield from _animate_gold_wave(canvas, geometry)
    for y in range(1, backdrop.height - 1):
        canvas.rows[y] = backdrop.rows[y]
        yield Frame(canvas.copy(), TICK_SECONDS / 3)
    yield from _animate_coins(backdrop, geometry.style.narrow)


def _render_ascii_art(text: str) -> Canvas:
    lines = text.splitlines()
    sprite = Canvas(max(map(len, lines)), len(lines), plain=True)
    for y, line in enumerate(lines):
        sprite.put(0, y, line)
    return sprite


def _render_gold_text(pixels: str) -> Canvas:
    sprite = picture(pixels.splitlines(), {"#": colours.YELLOW})
    for y, (shade, ink) in enumerate(_GOLD_GRADIENT):
        text, _ = sprite.rows[y]
        for x, char in enumerate(text):
            if char == "█":
                sprite.put(x, y, shade, ink, colours.BROWN)
            elif char != " ":
                # A half cell cannot be shaded, so use the closer of the two solid colours.
                sprite.put(x, y, char, colours.BROWN if shade == "░" else ink)
    return sprite


def _get_floor_row(backdrop: Canvas) -> int:
    return backdrop.height - 4


def _animate_gold_wave(canvas: Canvas, geometry: BoardGeometry) -> Iterator[Frame]:
    """Turn the cards to gold in a wave from the top left corner."""
    style = geometry.style
    gold_card_lines = ("▓▒", "▒$") if style.narrow else ("▓▒▒░", "▒$$░", "▒░░░")
    for diagonal in range(RANK_COUNT + SUIT_COUNT - 1):
        for row in range(SUIT_COUNT):
            rank = diagonal - row
            if 0 <= rank < RANK_COUNT:
                for y, line in enumerate(gold_card_lines, geometry.top_y + row * style.row_height):
                    canvas.put(
                        geometry.foundations_x + rank * style.card_pitch,
                        y,
                        line,
                        colours.YELLOW,
                        colours.BROWN,
                    )
        yield Frame(canvas.copy(), TICK_SECONDS)


def _animate_coins(backdrop: Canvas, narrow: bool) -> Iterator[Frame]:
    """Launch one coin per tick from the chest, and add each to a heap on `backdrop` as it lands."""
    coin_count = 18 if narrow else 40
    min_distance = 14 if narrow else 15
    distance_range = 3 if narrow else 18
    # Alternate between left and right. A stride of 7 makes the distances look random.
    landing_offsets = [
        (min_distance + index // 2 * 7 % distance_range) * (1 if index % 2 else -1)
        for index in range(coin_count)
    ]
    coins = list(enumerate(islice(cycle(_COIN_GLYPHS), coin_count)))
    heap_heights = [0] * backdrop.width
    centre_x = backdrop.width // 2
    floor_y = _get_floor_row(backdrop)
    lid_y = floor_y - _CHEST_HEIGHT + 3
    for tick in range(coin_count + _COIN_FLIGHT_TICKS):
        landing_index = tick - _COIN_FLIGHT_TICKS
        if landing_index >= 0:
            _add_coin_to_heap(backdrop, heap_heights, centre_x + landing_offsets[landing_index])
        canvas = backdrop.copy()
        for index, (glyph, ink) in coins[max(0, landing_index + 1) : tick + 1]:
            progress = (tick - index) / _COIN_FLIGHT_TICKS
            peak_height = 8 + index % 4
            arc_height = peak_height * 4 * progress * (1 - progress)
            x = centre_x + round(landing_offsets[index] * progress)
            y = round(lid_y + (floor_y - lid_y) * progress - arc_height)
            row_text, _ = backdrop.rows[y]
            if row_text[x] == " ":
                canvas.put(x, y, glyph, ink)
        yield Frame(canvas, TICK_SECONDS)
    yield Frame(backdrop, LAST_FRAME_SECONDS)


def _add_coin_to_heap(backdrop: Canvas, heap_heights: list[int], column: int) -> None:
    """Raise the heap around `column` by one unit. `heap_heights` is in half cells."""
    for x in range(column - _HEAP_RADIUS, column + _HEAP_RADIUS + 1):
        heap_heights[x] += 1
        row = _get_floor_row(backdrop) - (heap_heights[x] - 1) // 2
        if heap_heights[x] % 2:
            backdrop.put(x, row, "▄", colours.YELLOW, colours.BLACK)
        else:
            # A hash of the coordinates gives an irregular but repeatable texture.
            glyph = _HEAP_GLYPHS[(x * x + 5 * row) % len(_HEAP_GLYPHS)]
            backdrop.put(x, row, glyph, colours.YELLOW, colours.BROWN)
