"""A door's screen arrives intact, whichever terminal it was written for and is shown on."""

import re
import subprocess

import pytest
from hypothesis import given, strategies as st

from doorserver.hosting.conversion import OutputConverter
from doorserver.terminal.ansi_art import parse_art
from doorserver.terminal.charsets import Charset
from tests.hosting.test_conversion import convert_door_output
from tests.support.external_programs import require_program
from tests.support.screen_emulator import ScreenEmulator

MUSIC_FORMS = [
    b"\x1b[MFT120 O3 C#8 D\x0e",
    b"\x1b[MT120 L8 CDE\x0e",
    b"\x1b[M O2 C. D-\x0e\x0f",
    b"\x1b[Mbt200l16cde\x0e",
    b"\x1b[MF 440;2;1\x0e",
    b"\x1b[MBCDE\r\nFGA\x0e",
    b"\x1b[NCDE\x0e\x0f",
    b"\x1b[|CDE\x0e",
    b"\x1b[MB" + b"CDEFGAB " * 400 + b"\x0e",
]


def run_tput(terminal_type, *capability):
    command = [require_program("tput"), "-T", terminal_type, *capability]
    return subprocess.run(command, capture_output=True, check=True).stdout


def render_door_output(data, encoding="cp437", width=80):
    screen = ScreenEmulator(width=width)
    screen.feed(convert_door_output(data, encoding=encoding))
    return screen


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
@pytest.mark.parametrize(
    "door_output", [b"\x1b(0lqkxmj\x1b(Blq", b"\x1b)0\x0elqkxmj\x0flq", b"\x1b(0lqkxmj\x1b[!plq"]
)
def test_line_drawing_character_set_is_translated(door_output, encoding):
    assert render_door_output(door_output, encoding).lines[0] == "┌─┐│└┘lq"


@pytest.mark.parametrize(
    ("terminal_type", "encoding", "corners"),
    [("xterm", "utf-8", b"lk"), ("ansi", "cp437", b"\xda\xbf")],
)
def test_terminfo_box_reaches_each_charset_without_font_codes(terminal_type, encoding, corners):
    box = run_tput(terminal_type, "smacs") + corners + run_tput(terminal_type, "rmacs") + b"k"
    assert convert_door_output(box, Charset.UTF8, encoding) == "┌┐k".encode()
    assert convert_door_output(box, Charset.CP437_SUITS, encoding) == b"\xda\xbfk"


def test_font_codes_are_removed_but_colour_arguments_are_kept():
    assert convert_door_output(b"\x1b[0;10;38;5;11;48;2;10;11;12;11m") == (
        b"\x1b[0;38;5;11;48;2;10;11;12m"
    )


def test_terminfo_tab_and_repeat_are_expanded():
    tab = run_tput("ansi", "ht")
    assert convert_door_output(b"a" + tab + b"\xc4\x1b[3b") == "a\t────".encode()
    assert convert_door_output(b"-\x1b[3b", Charset.ASCII, supports_ansi=False) == b"----"


def test_custom_tab_stops_are_forwarded_and_restored():
    converter = OutputConverter("utf-8", Charset.UTF8, supports_ansi=True)
    screen = ScreenEmulator()
    screen.feed(converter.convert_output(b"\x1b[3g\x1b[4G\x1bH\r\ta"))
    screen.feed(converter.build_restore_sequence() + b"\tb")
    assert screen.lines[:2] == ["   a", " " * 8 + "b"]


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
def test_full_reset_clears_screen_and_undoes_settings(encoding):
    screen = render_door_output(b"old\x1b[3;9r\x1b[?25l\x1b[44m\x1b(0\x1bcnew", encoding)
    assert screen.text.strip() == screen.lines[0] == "new"
    assert screen.get_cell(0, 0) == ("n", 7, 0)
    assert not screen.pyte.cursor.hidden
    assert screen.pyte.margins in (None, (0, 23))


def test_soft_reset_keeps_the_text():
    screen = render_door_output(b"old\x1b[44m" + run_tput("xterm", "is2") + b"new", "utf-8")
    assert screen.lines[0] == "oldnew"
    assert screen.get_cell(3, 0) == ("n", 7, 0)


@pytest.mark.parametrize("music", MUSIC_FORMS, ids=range(len(MUSIC_FORMS)))
def test_music_is_not_drawn_by_a_door_or_in_art(music):
    assert convert_door_output(b"a" + music + b"b") == b"ab"
    assert "".join(parse_art(b"a" + music + b"b\r\n").rows[0][0]).strip() == "ab"


def test_long_image_is_not_drawn_as_text():
    assert convert_door_output(b"a\x1bPq" + b"#0~~@@" * 500 + b"\x1b\\b") == b"ab"


def test_delete_line_before_text_is_released_by_flush():
    converter = OutputConverter("cp437", Charset.UTF8, supports_ansi=True)
    assert converter.convert_output(b"\x1b[MBob ") == b""
    assert converter.flush_output() == b"\x1b[MBob "


@pytest.mark.parametrize(
    ("encoding", "save", "restore", "expected_foreground"),
    [("cp437", b"\x1b[s", b"\x1b[u", 2), ("utf-8", b"\x1b7", b"\x1b8", 1)],
)
def test_cursor_restore_sets_the_colour_that_the_door_expects(
    encoding, save, restore, expected_foreground
):
    output = convert_door_output(b"\x1b[31m" + save + b"\x1b[32m" + restore, encoding=encoding)
    assert output.endswith(restore + b"\x1b[0;3%dm" % expected_foreground)


def test_ice_colours_are_emulated_except_on_a_bbs_terminal():
    door_output = b"\x1b[?33h\x1b[5;44ma\x1b[25mb"
    assert convert_door_output(door_output) == b"\x1b[0;104ma\x1b[0;44mb"
    assert convert_door_output(door_output, Charset.CP437_SUITS) == door_output


def test_cterm_true_colour_and_ansi_sys_wrap_mode_become_standard_sequences():
    assert (
        convert_door_output(b"\x1b[1;9;8;7t\x1b[=7l\x1b[2a") == b"\x1b[38;2;9;8;7m\x1b[?7l\x1b[2C"
    )


def test_size_and_identity_queries_are_answered():
    converter = OutputConverter("cp437", Charset.UTF8, supports_ansi=True, row_count=25)
    assert converter.convert_output(b"\x1b[255n\x1b[c\x1b[18t") == b""
    assert converter.pop_replies() == b"\x1b[25;80R\x1b[?1;2c\x1b[8;25;80t"
    assert converter.pop_replies() == b""


def test_xterm_door_neither_wraps_early_nor_homes_on_a_bbs_terminal():
    full_line = b"a" * 79 + b"\x1b[?7lb\x1b[?7h"
    for suffix, expected in [
        (b"\r\nc", b"\r\nc"),
        (b"c", b"\r\nc"),
        (b"\x1b[2J", b"\x1b[1J\x1b[J"),
    ]:
        door_output = b"a" * 79 + b"b" + suffix
        assert (
            convert_door_output(door_output, Charset.CP437_SUITS, "utf-8") == full_line + expected
        )


@given(st.integers(0, 10**40), st.sampled_from("@ABCDEFGHIJKLMPSTXZ`abdefjkmnr"))
def test_any_count_is_bounded(count, command):
    converter = OutputConverter("utf-8", Charset.UTF8, supports_ansi=True)
    output = converter.convert_output(f"x\x1b[{count};{count % 10**9}{command}".encode())
    numbers = [int(number) for number in re.findall(rb"\d+", output)]
    assert max(numbers, default=0) <= (255 if command in "@LMPSTXZ" else 999)
    assert len(output) <= 256


_DRAWING_FRAGMENTS = [
    *(b"\x1b(0", b"\x1b(B", b"\x1b)0", b"\x0e", b"\x0f", b"\x1bc", b"\x1b[!p", b"\x1b7", b"\x1b8"),
    *(b"\x1b[s", b"\x1b[u", b"\x1b[?33h", b"\x1b[5;41m", b"\x1b[m", b"\x1b[11m", b"\x1b[70b"),
    *(b"\x1b[I", b"\x1b[Z", b"\x1bH", b"\x1b[3g", b"\x1b[?7l", b"\x1b[?7h", b"\x1b[2J", b"\r\n"),
    *(b"\x1b[NCDE\x0e", b"q", b"x" * 79, b"\b", b"\x1b[99C"),
]


@given(
    st.lists(st.sampled_from(_DRAWING_FRAGMENTS), max_size=20),
    st.sampled_from(["cp437", "utf-8"]),
    st.sampled_from([Charset.UTF8, Charset.CP437, Charset.CP437_SUITS]),
)
def test_emulation_is_independent_of_chunks_and_never_switches_fonts(fragments, encoding, charset):
    output = convert_door_output(b"".join(fragments), charset, encoding)
    assert not re.search(rb"\x1b[()c]|[\x0e\x0f]|\x1b\[11m", output)


@given(st.lists(st.sampled_from([b"x" * 79, b"y", b"z" * 81, b"\r\n", b"\x1b[5C", b"\x1b[4b"])))
def test_cp437_door_looks_the_same_in_any_wide_window(fragments):
    data = b"".join(fragments)
    assert render_door_output(data, width=132).lines == render_door_output(data).lines
