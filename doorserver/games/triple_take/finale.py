"""The win animation: rockets that burst into the three shapes, followed by the headline."""

from collections.abc import Iterator
from functools import cache
from math import cos, sin, tau
from typing import NamedTuple

from doorserver.games.triple_take.art import CYAN_PALETTE
from doorserver.games.triple_take.cards import COLOURS, FILLS, SHAPES
from doorserver.games.triple_take.layout import INK_BY_COLOUR, SHAPE_WIDTH, render_shape
from doorserver.kit import WIDTH, Canvas, DisplayOptions, Frame, Key, colours, picture, pixel_font

TICK_SECONDS = 0.08
LAST_FRAME_SECONDS = 1.5
# A plain terminal prints every frame in full, so it is sent only one.
PLAIN_FRAME_SECONDS = 3.0

# The tick at which each stage starts.
_HEADLINE_START_TICK = 34
_SHAPE_ROW_START_TICK = 46
_GLINT_START_TICK = 58
_LAST_TICK = 76
_CLIMB_TICKS = 6
_BURST_TICKS = 6
_FADE_TICKS = 4
_FADE_GLYPHS = "■∙∙·"  # one for each of the `_FADE_TICKS`
_SPARK_COUNT = 24
_STAR_COUNT = 28
# A star is dim for eight phases, and then flashes.
_STAR_PHASES = (("·", colours.BLUE),) * 8 + (
    ("·", colours.LIGHT_BLUE),
    ("+", colours.WHITE),
    ("·", colours.LIGHT_BLUE),
)
_ROCKET_CELLS = (
    ("■", colours.WHITE),
    ("│", colours.YELLOW),
    (":", colours.BROWN),
)  # from top to bottom
_INNER_BURST_SCALE = 0.6
_GLINT_WIDTH = 5  # in pixels, which is also its distance per tick
_SHAPE_ROW_PITCH = SHAPE_WIDTH + 2
_CLEARED_TEXT = "* * *   C L E A R E D !   * * *"


class _Rocket(NamedTuple):
    launch_tick: int
    x: int
    y: int
    shape: str
    colour: str


_ROCKETS = (
    _Rocket(0, 16, 9, "circle", "red"),
    _Rocket(6, 62, 8, "square", "green"),
    _Rocket(12, 39, 9, "rectangle", "purple"),
    _Rocket(18, 18, 11, "square", "purple"),
    _Rocket(21, 60, 10, "circle", "red"),
)


def animate_win(display_options: DisplayOptions, bonus_text: str) -> Iterator[Frame]:
    if display_options.plain:
        canvas = _create_blank_canvas(display_options.width, display_options.height, plain=True)
        yield Frame(_draw_plain_finale(canvas, bonus_text), PLAIN_FRAME_SECONDS)
        return
    for tick in range(_LAST_TICK + 1):
        canvas = _render_frame(tick, display_options.width, display_options.height).copy()
        if tick >= _SHAPE_ROW_START_TICK:
            canvas.centre(_get_bonus_text_row(canvas), bonus_text, colours.WHITE)
        yield Frame(canvas, LAST_FRAME_SECONDS if tick == _LAST_TICK else TICK_SECONDS)


def _create_blank_canvas(width: int, height: int, *, plain: bool = False) -> Canvas:
    canvas = Canvas(width, height, plain=plain)
    label_end = canvas.put(1, height - 1, "Any key", colours.YELLOW)
    canvas.put(label_end, height - 1, " skips")
    canvas.hotspot(0, 0, width, height, " ")
    canvas.keys = (Key("Space", "go on"),)
    return canvas


def _get_ground_row(canvas: Canvas) -> int:
    return canvas.height - 3


def _get_bonus_text_row(canvas: Canvas) -> int:
    return canvas.height - 11 if canvas.width == WIDTH else canvas.height // 2


@cache
def _render_frame(tick: int, width: int, height: int) -> Canvas:
    canvas = _create_blank_canvas(width, height)
    _draw_stars(canvas, tick)
    for rocket in _ROCKETS:
        _draw_rocket(
            canvas, rocket._replace(x=rocket.x * width // WIDTH), tick - rocket.launch_tick
        )
    if tick >= _HEADLINE_START_TICK and width == WIDTH:
        _draw_headline(
            canvas,
            2,
            pixel_font.build_text_pixels("ALL 81", wide=True),
            pixel_font.GOLD_PALETTE,
            tick,
        )
        _draw_headline(canvas, 7, pixel_font.build_text_pixels("CLEARED!"), CYAN_PALETTE, tick)
    elif tick >= _HEADLINE_START_TICK:
        _draw_headline(
            canvas,
            _get_bonus_text_row(canvas) - 7,
            pixel_font.build_text_pixels("ALL 81"),
            pixel_font.GOLD_PALETTE,
            tick,
        )
        canvas.centre(_get_bonus_text_row(canvas) - 2, _CLEARED_TEXT, colours.LIGHT_CYAN)
    _draw_shape_row(canvas, tick - _SHAPE_ROW_START_TICK)
    return canvas


def _draw_rocket(canvas: Canvas, rocket: _Rocket, age_ticks: int) -> None:
    """Draw `rocket` as it is `age_ticks` after launch: climbing, bursting, fading, or absent."""
    burst_age = age_ticks - _CLIMB_TICKS
    if 0 <= age_ticks < _CLIMB_TICKS:
        ground_y = _get_ground_row(canvas)
        y = ground_y - (ground_y - rocket.y) * (age_ticks + 1) // _CLIMB_TICKS
        for offset, (glyph, ink) in enumerate(_ROCKET_CELLS):
            canvas.put(rocket.x, min(y + offset, ground_y), glyph, ink)
    elif 0 <= burst_age < _BURST_TICKS + _FADE_TICKS:
        max_radius = 6 if canvas.width == WIDTH else 4
        progress = min(1, (burst_age + 1) / _BURST_TICKS)
        radius = max_radius * (1 - (1 - progress) ** 2)
        fade_age = burst_age - _BURST_TICKS
        glyph = _FADE_GLYPHS[max(0, fade_age)]
        ink = colours.WHITE if burst_age == 0 else INK_BY_COLOUR[rocket.colour]
        if fade_age > 1:  # the sparks dim and fall
            ink -= colours.BRIGHT_BIT
            rocket = rocket._replace(y=rocket.y + fade_age - 1)
        if 0 < burst_age <= _BURST_TICKS:
            _draw_burst(canvas, rocket, radius * _INNER_BURST_SCALE, "·", colours.YELLOW)
        _draw_burst(canvas, rocket, radius, glyph, ink)


def _draw_burst(canvas: Canvas, rocket: _Rocket, radius: float, glyph: str, ink: int) -> None:
    for unit_x, unit_y in _iter_outline_points(rocket.shape):
        # A cell is twice as tall as it is wide.
        x = round(2 * radius * unit_x)
        y = round(radius * unit_y)
        canvas.put(rocket.x + x, rocket.y + y, glyph, ink)


def _iter_outline_points(shape_name: str) -> Iterator[tuple[float, float]]:
    """Yield evenly spaced (x, y) points on the outline of a shape whose radius is about 1."""
    x_scale = 1 if shape_name == "square" else 0.5
    for spark_index in range(_SPARK_COUNT):
        if shape_name == "circle":
            yield cos(tau * spark_index / _SPARK_COUNT), sin(tau * spark_index / _SPARK_COUNT)
        else:
            side_index, fraction = divmod(4 * spark_index / _SPARK_COUNT, 1)
            offset = 2 * fraction - 1
            unit_x, unit_y = ((offset, -1), (1, offset), (-offset, 1), (-1, -offset))[
                int(side_index)
            ]
            yield x_scale * unit_x, unit_y


def _draw_stars(canvas: Canvas, tick: int) -> None:
    for star_index in range(_STAR_COUNT * canvas.width // WIDTH):
        # Modular exponentiation scatters the stars deterministically, so frames can be cached.
        x = pow(3, star_index + 5, WIDTH) % canvas.width
        y = star_index * 8 % _get_ground_row(canvas)
        phase = (tick // 2 + star_index * 3) % len(_STAR_PHASES)
        glyph, ink = _STAR_PHASES[phase]
        canvas.put(x, y, glyph, ink)


def _draw_headline(
    canvas: Canvas, y: int, rows: list[str], palette: dict[str, int], tick: int
) -> None:
    """Draw the pixel `rows` as of `tick`: revealed from the centre, then crossed by a glint."""
    width = len(rows[0])
    reveal_ticks = _SHAPE_ROW_START_TICK - _HEADLINE_START_TICK
    remaining_ticks = _SHAPE_ROW_START_TICK - 1 - tick
    hidden_width = max(0, width * remaining_ticks // (2 * reveal_ticks))
    glint_x = (tick - _GLINT_START_TICK) * _GLINT_WIDTH - (canvas.width - width) // 2
    visible_rows = [
        "".join(
            "0" if pixel.isdigit() and -_GLINT_WIDTH <= x + row // 2 - glint_x < 0 else pixel
            for x, pixel in enumerate(pixels[hidden_width : width - hidden_width], hidden_width)
        )
        for row, pixels in enumerate(rows)
    ]
    canvas.stamp((canvas.width - width) // 2 + hidden_width, y, picture(visible_rows, palette))


def _draw_shape_row(canvas: Canvas, visible_count: int) -> None:
    count = canvas.width // _SHAPE_ROW_PITCH
    for index in range(min(visible_count, count)):
        shape = SHAPES[index % 3]
        fill = FILLS[(index + index // 3) % 3]
        colour = COLOURS[(index - index // 3) % 3]
        x = (canvas.width - count * _SHAPE_ROW_PITCH) // 2 + 1 + index * _SHAPE_ROW_PITCH
        canvas.stamp(
            x, _get_bonus_text_row(canvas) + 2, render_shape(shape, fill, colour, canvas.plain)
        )


def _draw_plain_finale(canvas: Canvas, bonus_text: str) -> Canvas:
    row = _get_bonus_text_row(canvas)
    for y, pixels in enumerate(pixel_font.build_text_pixels("ALL 81"), max(1, row - 10)):
        canvas.centre(y, "".join("#" if pixel.isdigit() else " " for pixel in pixels))
    canvas.centre(max(9, row - 2), _CLEARED_TEXT)
    canvas.centre(row, bonus_text)
    _draw_shape_row(canvas, canvas.width)
    return canvas
