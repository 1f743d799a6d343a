import datetime
import random

import pytest
from hypothesis import given, strategies as st

from doorserver.terminal import colours
from doorserver.terminal.ansi_art import MAX_ART_BYTES, MAX_ART_HEIGHT, parse_art, serialize_art
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.charsets import Charset
from doorserver.terminal.sauce import split_sauce
from doorserver.terminal.text import is_displayable
from doorserver.utils.errors import RequestError
from tests.support.canvas_strategies import DRAW_OPERATIONS, apply_draw_operations
from tests.support.long_run import choose_run_size
from tests.support.screen_emulator import ScreenEmulator, get_canvas_cells

SAUCE_FIELDS = {
    "charset": Charset.CP437_SUITS,
    "title": "Champs",
    "author": "Renée",
    "date": datetime.date(2027, 3, 9),
}


def build_sauce_record(width=0, comment_count=0, flags=0, data_type=1):
    record = bytearray(b"SAUCE00".ljust(90) + bytes(38))
    record[94] = data_type
    record[95] = 1
    record[104] = comment_count
    record[105] = flags
    record[96:98] = width.to_bytes(2, "little")
    return (b"COMNT" + b"c" * 64 * comment_count if comment_count else b"") + record


def render_to_cells(art):
    canvas = Canvas(80, 24)
    canvas.stamp(0, 0, art)
    return get_canvas_cells(canvas)


@pytest.mark.parametrize(
    ("data", "expected_text"),
    [
        (b"a\r\n\r\nb\r\n\r\n", "a\n\nb"),
        (b"a\nb", "a\nb"),
        (b"x" * 80 + b"\x1b[2Cy", "x" * 80 + "\n  y"),
        (b"x" * 80 + b"\r\ny", "x" * 80 + "\n\ny"),
        (b"a\x1aSECRET", "a"),
        (b"abc\x1a" + build_sauce_record(width=2), "ab\nc"),
        (b"a" + build_sauce_record(comment_count=2), "a"),
        (b"\x01\x03\x05\x10\x7f\xff\xdb\x07", "☺♥♣►⌂ █"),
        (b"\x1b[0ma\0b", "a b"),
        (b"a\x1b[s\r\nb\x1b[uc", "ac\nb"),
        (b"a\tb\x08c", "a       c"),
        (b"old\r\nold\x1b[2Jnew", "new"),
        (b"\x1b[255B\x1b[6n\x1b[Ha", "a"),
        (b"\x1b[?7h\x1b[=3h\x1b(U\x1b]0;title\x07a\x1b[1;", "a"),
        ("\ufeff日\u202e█".encode(), "??█"),
    ],
)
def test_art_file_renders_expected_text(data, expected_text):
    assert parse_art(data).text == expected_text


@pytest.mark.parametrize(
    ("data", "expected_cell"),
    [
        (b"\x1b[1;33;44mx", ("x", colours.YELLOW, colours.BLUE)),
        (b"\x1b[1;31m\x1b[mx", ("x", colours.GREY, colours.BLACK)),
        (b"\x1b[1;7;31;44mx", ("x", colours.LIGHT_BLUE, colours.RED)),
        (b"\x1b[8;44mx", (" ", None, colours.BLUE)),
        (b"\x1b[5;44m ", (" ", None, colours.BLUE)),
        (b"\x1b[5;44m " + build_sauce_record(flags=1), ("█", colours.LIGHT_BLUE, colours.GREY)),
        (
            b"\x1b[5;31;44m\xdf" + build_sauce_record(flags=1),
            ("▄", colours.LIGHT_BLUE, colours.RED),
        ),
        (b"\x1b[?33h\x1b[5;30;47m\xb0", ("▓", colours.WHITE, colours.BLACK)),
        (b"\x1b[5;31;44mx" + build_sauce_record(flags=1), ("x", colours.RED, colours.BLUE)),
        (b"\x1b[92mx", ("x", colours.LIGHT_GREEN, colours.BLACK)),
        (b"\x1b[38;5;226;48;2;0;0;160mx", ("x", colours.YELLOW, colours.BLUE)),
    ],
)
def test_sgr_codes_render_expected_cell(data, expected_cell):
    assert get_canvas_cells(parse_art(data))[0][0] == expected_cell


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\n"])
def test_unicode_encoded_art_renders_like_cp437(codec, line_end):
    text = "\x1b[1;36m╔═╗ ░▒▓█\r\n\x1b[44m╚═╝ é\r\n"
    file_text = text.replace("\r\n", line_end).encode(codec)
    assert parse_art(file_text).rows == parse_art(text.encode("cp437")).rows


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (b"", "draws nothing"),
        (b"\x1b[2J \r\n\x1a" + build_sauce_record(), "draws nothing"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not ANSI art"),
        (b"\x7fELF\2\1\0\0", "not ANSI art"),
        (b"a" + build_sauce_record(data_type=5), "not ANSI art"),
        (b"a" + build_sauce_record(width=9000), "9000 columns"),
        (b"\x1b[999999999Ba", "too long"),
        (b"a" * (MAX_ART_BYTES + 1), "too big"),
    ],
    ids=range(8),
)
def test_invalid_art_raises_request_error(data, expected_message):
    with pytest.raises(RequestError, match=expected_message):
        parse_art(data)


# Only codes on which DOS and pyte agree: none reaches an edge or erases with a colour.
ANSI_FRAGMENTS = st.sampled_from(
    [
        *(b"ab", b"\xdb\xb0", b"\x03 ", b"\r\n", b"\r"),
        *(b"\x1b[" + code for code in b"A 2A B C 3C D 2D H 3;5H 2;2f 4G E F".split()),
        *(b"\x1b[" + code for code in b"m 1m 22m 31m 1;33m 44m 0;36;42m 39;49m".split()),
        *(b"\x1b[m\x1b[" + code for code in b"K 1K 2K J 1J".split()),
    ]
)


@given(st.lists(ANSI_FRAGMENTS, max_size=20).map(b"".join))
def test_art_rendering_matches_pyte(data):
    data += b"end"
    screen = ScreenEmulator(Charset.CP437_SUITS)
    screen.feed(data)
    assert render_to_cells(parse_art(data)) == screen.get_cells(80, 24)


def test_random_bytes_render_valid_canvas_or_raise_request_error():
    rng = random.Random(1)
    outcomes = set()
    fragments = [
        b"\x1b[",
        b"\x1b[38;",
        b"\x1b",
        b"9" * 12,
        *(bytes([byte]) for byte in b"0125;;mABCHJKsu\n"),
    ]
    for _ in range(choose_run_size(1500, 100_000)):
        data = b"".join(rng.choice([*fragments, rng.randbytes(2)]) for _ in range(40))
        data += rng.choice(
            [b"", b"SAUCE" + rng.randbytes(123), build_sauce_record(rng.randrange(9))]
        )
        try:
            art = parse_art(data)
        except RequestError:
            outcomes.add("rejected")
            continue
        outcomes.add("drawn")
        assert 0 < art.height <= MAX_ART_HEIGHT
        assert all(len(text) == len(styles) == art.width for text, styles in art.rows)
        assert all(map(is_displayable, set(art.text) - {"\n"}))
    assert outcomes == {"drawn", "rejected"}


@given(DRAW_OPERATIONS)
def test_serialized_canvas_renders_identically_in_pyte(operations):
    canvas = apply_draw_operations(operations)
    screen = ScreenEmulator(Charset.CP437_SUITS, height=25)
    screen.feed(serialize_art(canvas, **SAUCE_FIELDS).partition(b"\x1a")[0])
    assert screen.get_cells(79, 24) == get_canvas_cells(canvas)


@pytest.mark.parametrize("width", [79, 80, 132])
def test_tall_canvas_of_full_rows_round_trips(width):
    canvas = Canvas(width, 300, paper=colours.BLUE)
    canvas.put(width - 2, 299, "A♣", colours.WHITE)
    parsed_canvas = parse_art(serialize_art(canvas, **SAUCE_FIELDS))
    assert [row[:width] for row in get_canvas_cells(parsed_canvas)] == get_canvas_cells(canvas)


def test_serialized_sauce_record_has_standard_layout():
    canvas = Canvas(height=2)
    canvas.put(0, 0, "hi")
    data = serialize_art(canvas, **SAUCE_FIELDS | {"title": "T" * 50})
    art = data[:-129]
    record = data[-128:]
    assert (art, data[-129]) == (b"\x1b[0mhi\r\n\r\n", 0x1A)
    assert record[:90] == b"SAUCE00" + b"T" * 35 + b"Ren\x82e".ljust(40) + b"20270309"
    assert record[90:106] == bytes([len(art), 0, 0, 0, 1, 1, 80, 0, 2, 0, 0, 0, 0, 0, 0, 0])
    assert record[106:] == b"IBM VGA".ljust(22, b"\0")
    _, sauce = split_sauce(data)
    assert (sauce.title, sauce.author, sauce.width) == ("T" * 35, "Renée", 80)


FULL_ROWS = ["█" * 80, "▒" * 79 + "x", "end"]


@pytest.mark.parametrize(
    "file_text",
    [
        "\x1b[0m\x1b[38;5;12m" + "".join(f"\n{row}\x1b[38;5;9m" for row in FULL_ROWS),
        "\r\n".join(FULL_ROWS),
        "".join(FULL_ROWS),
    ],
    ids=["as Moebius exports it", "CR LF", "no line ends"],
)
def test_full_width_utf8_rows_are_not_double_spaced(file_text):
    assert parse_art(file_text.encode()).text.split("\n") == FULL_ROWS


def test_rows_of_coloured_spaces_are_not_double_spaced():
    assert parse_art(b"\x1b[0m\x1b[48;5;4m" + (b"\n" + b" " * 80) * 3).height == 3


@pytest.mark.parametrize(
    "suffix", [b"", b"\x1a" + build_sauce_record(width=80)], ids=["bare", "with SAUCE"]
)
def test_control_bytes_from_art_editor_render_as_glyphs(suffix):
    assert parse_art(b"\x1b[0m\x1b[1;33m\xdb\a\b\t\f\xdb\r\nend" + suffix).text == "█•◘○♀█\nend"
