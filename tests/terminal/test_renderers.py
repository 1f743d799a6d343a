import re
from itertools import islice

import pytest
from hypothesis import given, strategies as st

from doorserver.terminal import colours
from doorserver.terminal.canvas import Canvas, Mosaic, Pattern
from doorserver.terminal.charsets import Charset
from doorserver.terminal.renderers import create_renderer
from tests.support.canvas_strategies import DRAW_OPERATIONS, apply_draw_operations
from tests.support.screen_emulator import ScreenEmulator, get_canvas_cells

CURSORS = st.none() | st.tuples(st.integers(0, 78), st.sampled_from([0, 2, 23]))
# Per step: draw operations, whether to draw on the previous frame, the cursor, and the number of
# chunks to send.
STEPS = st.lists(
    st.tuples(DRAW_OPERATIONS, st.booleans(), CURSORS, st.none() | st.integers(0, 5)),
    min_size=1,
    max_size=6,
)


def render_steps(charset, steps):
    """Render `steps` and then the last frame in full. Return the output and that frame."""
    renderer = create_renderer(charset)
    frame = None
    output = b""
    for operations, reuses_frame, cursor, chunk_limit in steps:
        frame = apply_draw_operations(operations, frame if reuses_frame else None)
        frame.cursor = cursor
        output += b"".join(islice(renderer.render_frame(frame), chunk_limit))
    return output + b"".join(renderer.render_frame(frame)), frame


def render_operations(renderer, *operations, cursor=None):
    frame = apply_draw_operations(operations)
    frame.cursor = cursor
    return b"".join(renderer.render_frame(frame))


@pytest.mark.parametrize("charset", [Charset.UTF8, Charset.CP437, Charset.CP437_SUITS])
@given(steps=STEPS)
def test_ansi_terminal_matches_last_frame(charset, steps):
    output, frame = render_steps(charset, steps)
    screen = ScreenEmulator(charset)
    screen.feed(output)
    if charset is Charset.CP437:
        assert b"\x05" not in output
        ascii_fallbacks = str.maketrans("♣♥►", "CH>")
        frame.rows = [(text.translate(ascii_fallbacks), styles) for text, styles in frame.rows]
    assert screen.get_cells(79, 24) == get_canvas_cells(frame)
    # Even a space in column 80 would make SyncTERM wrap.
    stepped_screen = ScreenEmulator(charset)
    for chunk in re.split(rb"(?=\x1b)", output):
        stepped_screen.feed(chunk)
        assert stepped_screen.pyte.cursor.x < 80
    cursor = screen.pyte.cursor
    assert (None if cursor.hidden else (cursor.x, cursor.y)) == frame.cursor


@given(STEPS)
def test_plain_output_has_no_escapes_and_ends_with_last_frame(steps):
    output, frame = render_steps(Charset.ASCII, steps)
    assert {byte for byte in output if not 0x20 <= byte < 0x7F} <= set(b"\r\n\b")
    screen = ScreenEmulator(Charset.ASCII)
    screen.feed(output)
    lines = [Charset.ASCII.encode_text(text).decode() for text, _ in frame.rows]
    if frame.cursor:
        x, y = frame.cursor
        lines.append(lines.pop(y)[:x])
        assert screen.pyte.cursor.x == x
    expected = [line.rstrip() for line in lines if line.strip()]
    displayed_lines = list(filter(None, screen.lines))
    assert displayed_lines[len(displayed_lines) - len(expected) :] == expected


def build_tile(width, text, ink, paper):
    sprite = Canvas(width, 2, paper=paper)
    sprite.put(0, 0, text, ink)
    sprite.right(width, 1, text[:3], ink)
    return sprite


# Black tiles may be erased to the end of the line only if they reach it.
TILES = [
    [
        build_tile(width, text, ink, paper)
        for text in ("", "10♥", "a longer line, over two strips")
        for ink, paper in ((colours.GREY, colours.BLACK), (colours.YELLOW, colours.BLUE))
    ]
    for width in (5, 33, 79)
]
PATTERNS = [
    Pattern(apply_draw_operations([(0, y, "backdrop " * 9) for y in range(24)]), corners)
    for corners in [((3, 0), (8, 0), (0, 22)), ((74, 3), (0, 4), (0, 1))]
]
# A pattern, its tiles, draw operations on the mosaic, and the number of chunks to send.
MOSAICS = st.tuples(
    st.sampled_from([PATTERNS[0], *PATTERNS]),
    st.tuples(*map(st.sampled_from, TILES)),
    st.just([]) | st.just([]) | DRAW_OPERATIONS,
    st.none() | st.integers(0, 5),
)


@given(st.lists(MOSAICS, min_size=2, max_size=8))
def test_mosaic_renders_like_its_rows_after_any_frames(steps):
    renderer = create_renderer(Charset.UTF8)
    screen = ScreenEmulator()
    for pattern, tiles, operations, chunk_limit in steps:
        frame = Mosaic(pattern, tiles)
        expected = pattern.backdrop.copy()
        for (x, y), sprite in zip(pattern.corners, tiles, strict=True):
            expected.stamp(x, y, sprite)
        for operation in operations:
            frame.put(*operation)
            expected.put(*operation)
        screen.feed(b"".join(islice(renderer.render_frame(frame), chunk_limit)))
        if chunk_limit is None:
            assert screen.get_cells(79, 24) == get_canvas_cells(expected)
        assert frame.copy().rows == expected.rows


def test_one_row_tile_sends_only_changed_characters():
    renderer = create_renderer(Charset.UTF8)
    screen = ScreenEmulator()
    pattern = Pattern(Canvas(), ((5, 3),))
    for label, rank in (("Month", "9th"), ("Month", "109th"), ("Today", "9th"), ("Today", "7th")):
        line = Canvas(20, 1, paper=colours.BLUE)
        line.put(0, 0, label, colours.CYAN)
        line.right(20, 0, rank.rjust(6), colours.WHITE)
        screen.feed(output := b"".join(renderer.render_frame(Mosaic(pattern, [line]))))
        assert screen.get_cells(79, 24) == get_canvas_cells(Mosaic(pattern, [line]))
    assert re.sub(rb"\x1b\[[\d;]*m", b"", output) == b"\x1b[4;23H7"


def test_only_changed_cells_are_sent():
    renderer = create_renderer(Charset.UTF8)
    render_operations(renderer, (0, 3, "Score 100"))
    assert render_operations(renderer, (0, 3, "Score 100")) == b""
    assert render_operations(renderer, (0, 3, "Score 200")) == b"\x1b[4;7H2"


@pytest.mark.parametrize(("x", "char"), [(0, "x"), (40, "é"), (41, "♥"), (78, "Ā")])
def test_one_changed_character_is_sent_alone(x, char):
    renderer = create_renderer(Charset.UTF8)
    render_operations(renderer, (0, 3, "a" * 79))
    output = render_operations(renderer, (0, 3, "a" * 79), (x, 3, char))
    assert output == f"\x1b[4;{x + 1}H{char}".encode()


def test_invalidate_screen_repairs_corrupted_terminal():
    renderer = create_renderer(Charset.UTF8)
    screen = ScreenEmulator()
    screen.feed(
        render_operations(renderer, (0, 0, "table", colours.YELLOW))
        + b"\x1b[9;9H\x1b[45mline noise"
    )
    renderer.invalidate_screen()
    screen.feed(render_operations(renderer, (0, 0, "table", colours.YELLOW)))
    assert screen.get_cells(79, 24) == get_canvas_cells(
        apply_draw_operations([(0, 0, "table", colours.YELLOW)])
    )


def test_terminal_reset_restores_colours_cursor_and_mouse():
    renderer = create_renderer(Charset.UTF8)
    screen = ScreenEmulator()
    frame = Canvas(paper=colours.GREEN)
    modes = set(screen.pyte.mode)
    frame.hotspot(0, 0, 1, 1, "p")
    screen.feed(b"".join(renderer.render_frame(frame)))
    assert screen.pyte.mode - modes
    screen.feed(renderer.render_terminal_reset())
    assert screen.pyte.mode == modes
    assert screen.pyte.cursor.attrs == screen.pyte.default_char


def test_plain_renderer_echoes_typing_without_reprinting_frame():
    renderer = create_renderer(Charset.ASCII)
    render_operations(renderer, (0, 0, "Title"), (0, 5, "Handle: a"), cursor=(9, 5))
    assert (
        render_operations(renderer, (0, 0, "Title"), (0, 5, "Handle: ad"), cursor=(10, 5)) == b"d"
    )
    assert (
        render_operations(renderer, (0, 0, "Title"), (0, 5, "Handle: a"), cursor=(9, 5)) == b"\b \b"
    )


def test_plain_full_frame_keeps_top_row_on_24_line_terminal():
    renderer = create_renderer(Charset.ASCII)
    screen = ScreenEmulator(Charset.ASCII)
    for word in ("first", "second"):
        screen.feed(render_operations(renderer, *((0, y, f"{word} {y}") for y in range(24))))
        assert screen.lines == [f"{word} {y}" for y in range(24)]


def test_mosaic_keeps_tiles_when_rows_are_read_and_is_untiled_once_drawn_on():
    tiles = [build_tile(5, "10♥", colours.YELLOW, colours.BLUE)]
    mosaic = Mosaic(Pattern(Canvas(), ((3, 0),)), tiles)
    assert "10♥" in mosaic.text
    assert mosaic.tiles == tiles
    assert mosaic.is_tiled
    mosaic.put(0, 5, "overlay")
    assert not mosaic.is_tiled
