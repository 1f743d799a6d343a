"""The artwork and widgets of the match screens: banners, flags, start lamps and player names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from doorserver.games.catalogue import AnyGame
from doorserver.terminal import colours, pixel_font
from doorserver.terminal.canvas import WIDTH, Canvas, picture
from doorserver.terminal.drawing import box
from doorserver.ui import Art, LayoutConstraints, SpeechLines, Widget, sentence
from doorserver.ui.base import NARROW_WIDTH, measure_width, render_paragraph, stack_canvases

# By seat index. Each is visible on the felt, and differs from the yellow of a pick and the red of a
# miss.
SEAT_INKS = (
    colours.LIGHT_CYAN,
    colours.LIGHT_GREEN,
    colours.PINK,
    colours.WHITE,
    colours.BROWN,
    colours.CYAN,
    colours.GREEN,
    colours.GREY,
)

_LAMP_PIXELS = (
    "     ####     ",
    "   ########   ",
    "   #**#####   ",
    "  ##**######  ",
    "  ##########  ",
    "  ##########  ",
    "  ##########  ",
    "   ########   ",
    "   ########   ",
    "     ####     ",
)
_PLAIN_LAMP = (
    "   .------.   ",
    "  /oooooooo\\  ",
    " |oooooooooo| ",
    "  \\oooooooo/  ",
    "   '------'   ",
)


def format_title(game: AnyGame | None) -> str:
    """Return the screen title for `game`'s duels, or for races if `game` is None."""
    return f"{game.name.upper()} DUELS" if game else "LIVE RACES"


def get_leave_key_label(plain: bool) -> str:
    """Return the key to show for leaving. A plain terminal may be unable to send a lone Esc."""
    return "L" if plain else "Esc"


@cache
def render_chequered_flag(width: int, height: int, plain: bool) -> Canvas:
    flag = Canvas(width, height)
    for y in range(height):
        square = "##" if plain else "██"
        squares = f"  {square}" if y % 2 else f"{square}  "
        flag.put(0, y, squares * width, colours.GREY)
    return flag


def build_banner(kind_name: str, plain: bool) -> Art:
    return Art(
        _render_banner(kind_name, WIDTH, "░░▒▒▓▓███", plain),
        _render_banner(kind_name, NARROW_WIDTH, "", plain),
    )


@cache
def render_start_lamps(inks: tuple[int | None, ...], plain: bool, narrow: bool) -> Canvas:
    """Render one start lamp for each of `inks`, inside a frame unless `narrow`."""
    if narrow:
        row = Canvas(NARROW_WIDTH, 5)
        for index, ink in enumerate(inks):
            row.stamp(13 * index - 1, 0, _render_lamp(ink, plain))
        return row
    frame = Canvas(57, 7)
    box(frame, 0, 0, frame.width, frame.height, ink=colours.GREY)
    for index, ink in enumerate(inks):
        frame.stamp(4 + 17 * index, 1, _render_lamp(ink, plain))
    return frame


@dataclass(frozen=True, slots=True)
class SeatRow(Widget):
    """A player's name, with `note` and a ready badge aligned to the right."""

    name: str
    ink: int
    note: str = ""
    is_ready: bool = False
    is_own: bool = False

    def draw(self, room: LayoutConstraints) -> Canvas:
        badge = " READY " if self.is_ready else ""
        end = room.width - len(badge)
        name = render_paragraph(end - measure_width(self.note) - 1, self.name, self.ink, indent=2)
        line = Canvas(room.width, name.height)
        line.stamp(0, 0, name)
        if self.is_own:
            line.put(0, 0, "►", colours.YELLOW)
        line.right(end - 1 if self.is_ready else end, 0, self.note)
        line.put(end, 0, badge, colours.WHITE, colours.GREEN)
        return line

    def words(self) -> SpeechLines:
        own_label = "you" if self.is_own else ""
        ready_label = "ready" if self.is_ready else ""
        return [sentence(self.name, own_label, self.note, ready_label)]


@dataclass(frozen=True, slots=True)
class ParticipantNames(Widget):
    """Pairs of a name and its ink, centred and wrapped onto as few rows as possible."""

    names: Sequence[tuple[str, int]]

    def draw(self, room: LayoutConstraints) -> Canvas:
        rows = [Canvas(0, 1)]
        for name, ink in self.names:
            x = rows[-1].width + 3 if rows[-1].width else 0
            if x + measure_width(name) > room.width:
                rows.append(Canvas(0, 1))
                x = 0
            extended_row = Canvas(x + measure_width(name), 1)
            extended_row.stamp(0, 0, rows[-1])
            extended_row.put(x, 0, name, ink)
            rows[-1] = extended_row
        return stack_canvases(room.width, rows)

    def words(self) -> SpeechLines:
        return [sentence("Playing", *(name for name, _ in self.names))]


@cache
def _render_banner(kind_name: str, width: int, shades: str, plain: bool) -> Canvas:
    """Render `kind_name` between two chequered flags, which fade outwards through `shades`."""
    canvas = Canvas(width, 4)
    pixels = pixel_font.build_text_pixels(f"{kind_name.upper()}!")
    x = (width - len(pixels[0])) // 2 + 1
    if plain:
        for y, line in enumerate(pixel_font.convert_pixels_to_ascii(pixels)):
            canvas.put(x, y, line)
    else:
        canvas.stamp(x, 0, picture(pixels, pixel_font.GOLD_PALETTE))
    for column, shade in enumerate(shades):
        for y in range(column % 2, canvas.height, 2):
            canvas.put(1 + 2 * column, y, shade * 2, colours.WHITE)
            canvas.put(width - 3 - 2 * column, y, shade * 2, colours.WHITE)
    return canvas


def _render_lamp(ink: int | None, plain: bool) -> Canvas:
    """Render one start lamp, which is unlit if `ink` is None."""
    if not plain:
        return picture(
            _LAMP_PIXELS,
            {"#": ink or colours.DARK_GREY, "*": colours.WHITE if ink else colours.DARK_GREY},
        )
    sprite = Canvas(len(_PLAIN_LAMP[0]), len(_PLAIN_LAMP))
    for y, line in enumerate(_PLAIN_LAMP):
        sprite.put(0, y, line.replace("o", "#" if ink else " "))
    return sprite
