"""Tests of the built-in title and goodbye art."""

import pytest

from doorserver.screens.artwork import render_goodbye_art, render_title_art
from doorserver.terminal.charsets import Charset
from doorserver.terminal.renderers import create_renderer
from tests.support.screen_emulator import ScreenEmulator, get_canvas_cells

pytestmark = pytest.mark.parametrize(
    ("render_art", "variant_index", "width"),
    [
        (render_art, variant_index, width)
        for render_art in (render_title_art, render_goodbye_art)
        for variant_index, width in enumerate((79, 39))
    ],
)


@pytest.mark.parametrize("charset", [Charset.UTF8, Charset.CP437, Charset.CP437_SUITS])
def test_colour_art_renders_exactly_in_every_charset_within_size_limit(
    render_art, variant_index, width, charset
):
    canvas = render_art(False)[variant_index]
    output = b"".join(create_renderer(charset).render_frame(canvas))
    screen = ScreenEmulator(charset)
    screen.feed(output)
    assert screen.get_cells(width, canvas.height) == get_canvas_cells(canvas)
    assert len(output) < 6000


def test_plain_art_is_uncoloured_ascii(render_art, variant_index, width):
    canvas = render_art(True)[variant_index]
    assert canvas.width == width
    assert canvas.height <= 14
    assert canvas.text.isascii()
    assert {style for _, styles in canvas.rows for style in styles} == {7}
