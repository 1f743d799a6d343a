import unicodedata

import pytest
from hypothesis import given, strategies as st

from doorserver.terminal import colours
from doorserver.terminal.canvas import Canvas, picture
from tests.support.screen_emulator import get_canvas_cells


@pytest.mark.parametrize(
    ("x", "y", "expected_text"),
    [
        (1, 0, " abc"),
        (-2, 0, "c"),
        (3, 0, "   ab"),
        (-9, 0, ""),
        (9, 0, ""),
        (0, -1, ""),
        (0, 1, ""),
    ],
)
def test_put_and_stamp_clip_identically(x, y, expected_text):
    written = Canvas(5, 1)
    stamped = Canvas(5, 1)
    sprite = Canvas(3, 1)
    sprite.put(0, 0, "abc")
    stamped.stamp(x, y, sprite)
    assert written.put(x, y, "abc") == x + 3
    assert written.text == stamped.text == expected_text


@given(st.integers(-20, 20), st.integers(-3, 3), st.text(), st.none() | st.integers(0, 7))
def test_any_text_preserves_row_dimensions(x, y, text, paper):
    canvas = Canvas(10, 2)
    canvas.put(x, y, text, colours.YELLOW, paper)
    canvas.stamp(x, y, canvas.copy())
    assert [(len(text), len(styles)) for text, styles in canvas.rows] == [(10, 10)] * 2


def test_control_wide_combining_and_rtl_characters_are_replaced():
    rendered_characters = set()
    for start in range(0, 0x20000, 0x400):
        canvas = Canvas(0x1000, 1)
        canvas.put(0, 0, " ".join(map(chr, range(start, start + 0x400))))
        rendered_characters.update(canvas.text)
    assert set("aéЖ♥█") <= rendered_characters
    for char in rendered_characters - {" "}:
        assert unicodedata.category(char)[0] in "LNPS"
        assert unicodedata.east_asian_width(char) not in "WF"
        assert unicodedata.bidirectional(char) not in ("R", "AL")


def test_control_codes_are_replaced_with_question_marks():
    canvas = Canvas(10, 1)
    canvas.put(0, 0, "\x1b[2J\r\n\x9b")
    assert canvas.text == "?[2J???"


def test_combining_accent_does_not_shift_aligned_text():
    canvas = Canvas(6, 2)
    canvas.right(6, 0, "Zoe\u0308")
    canvas.centre(1, "e\u0301e\u0301")
    assert canvas.text == "   Zoë\n  éé"


def test_put_preserves_paper_unless_specified():
    canvas = Canvas(2, 1, paper=colours.GREEN)
    canvas.put(0, 0, "a", colours.WHITE)
    canvas.put(1, 0, "b", colours.RED, colours.GREY)
    assert get_canvas_cells(canvas) == [
        [("a", colours.WHITE, colours.GREEN), ("b", colours.RED, colours.GREY)]
    ]


def test_drawing_on_copy_leaves_original_unchanged():
    original = Canvas(3, 1)
    duplicate = original.copy()
    duplicate.put(0, 0, "x")
    duplicate.hotspot(0, 0, 1, 1, "x")
    assert (original.text, original.find_key_at(0, 0)) == ("", None)


def test_last_added_hotspot_takes_precedence():
    canvas = Canvas()
    canvas.hotspot(0, 0, 3, 1, "a")
    canvas.hotspot(1, 0, 1, 1, "b")
    assert [canvas.find_key_at(x, 0) for x in range(4)] == ["a", "b", "a", None]


def test_picture_uses_ink_for_bright_pixel():
    sprite = picture(["YR Y", "RYRY"], {"Y": colours.YELLOW, "R": colours.RED})
    assert get_canvas_cells(sprite) == [
        [
            ("▀", colours.YELLOW, colours.RED),
            ("▄", colours.YELLOW, colours.RED),
            ("▄", colours.RED, 0),
            ("█", colours.YELLOW, 0),
        ]
    ]
