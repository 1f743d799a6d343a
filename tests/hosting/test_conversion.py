"""Conversion of door output and caller input, and removal of telnet commands."""

import re

import pytest
from hypothesis import given, strategies as st

from doorserver.hosting.conversion import OutputConverter
from doorserver.hosting.door_transport import OutputRecorder
from doorserver.hosting.key_translation import InputConverter
from doorserver.protocols.telnet import TelnetFilter
from doorserver.terminal.charsets import Charset
from tests.support.screen_emulator import ScreenEmulator


def convert_door_output(data, charset=Charset.UTF8, encoding="cp437", supports_ansi=True):
    """Convert `data`, and assert that converting it byte by byte gives the same result."""
    batch_converter, bytewise_converter = (
        OutputConverter(encoding, charset, supports_ansi=supports_ansi) for _ in range(2)
    )
    result = batch_converter.convert_output(data)
    assert b"".join(bytewise_converter.convert_output(bytes([byte])) for byte in data) == result
    return result


@pytest.mark.parametrize(
    ("charset", "expected"),
    [
        (Charset.UTF8, "☺♥♣↑▓é x".encode()),
        (Charset.CP437_SUITS, b"\x01\x03\x05^\xb2\x82 x"),
        (Charset.CP437, b"oHC^\xb2\x82 x"),
        (Charset.ASCII, b"oHC^#e x"),
    ],
)
def test_glyphs_are_encoded_in_callers_charset(charset, expected):
    assert convert_door_output(b"\x01\x03\x05\x18\xb2\x82\xffx", charset) == expected
    assert convert_door_output("☺♥♣↑▓é x".encode(), charset, "utf-8") == expected


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
@pytest.mark.parametrize(
    "door_output",
    [
        b"\x1b]52;c;aGk=\x07",
        b"\x1b]0;title\x1b\\",
        b"\x1b_SyncTERM:C;S;file;aGk=\x1b\\",
        b"\x1bP1$r\x1b\\",
        b"\x1b[5i",
        b"\x1b[21t",
        b"\x1b[0;68;13p",
        b"\x1b[0;0 D",
        b"\x1b[=255h",
        b"\x1b[NT120 O3 C#8 D\x0e",
    ],
)
def test_non_drawing_escape_sequences_are_dropped(door_output, encoding):
    assert convert_door_output(b"a" + door_output + b"b", encoding=encoding) == b"ab"


def test_drawing_sequences_and_cursor_requests_are_forwarded():
    door_output = b"\x1b[1;33;44mA\x1b[25;1H\x1b[K\x1b[s\x1b[6n\x1b[u\x1b[M\x1b[?25l\a\r\n"
    assert convert_door_output(door_output) == door_output


def test_repeat_count_is_clamped_to_255():
    door_output = b"\x1b[9999L\x1b[256;1S\x1b[12M\x1b[T\x1b[999;999H"
    assert convert_door_output(door_output, encoding="utf-8") == door_output.replace(
        b"9999", b"255"
    ).replace(b"256;1", b"255")


def test_application_cursor_mode_is_forwarded_and_restored():
    converter = OutputConverter("utf-8", Charset.UTF8, supports_ansi=True)
    assert converter.convert_output(b"\x1b[?1h\x1b=") == b"\x1b[?1h"
    assert converter.build_restore_sequence().startswith(b"\x1b[?1l")


@pytest.mark.parametrize("width", [80, 132])
def test_cp437_output_clears_and_wraps_like_ansi_sys(width):
    screen = ScreenEmulator(width=width)
    screen.feed(convert_door_output(b"\r\nold\x1b[2J" + b"a" * 80 + b"b\x1b[77Ccd\r\ne\x1b[255Cfg"))
    assert screen.lines[:5] == ["a" * 80, "b" + " " * 77 + "cd", "", "e" + " " * 78 + "f", "g"]


def test_escape_sequences_are_removed_for_caller_without_ansi():
    assert (
        convert_door_output(b"\x1b[1;31mRed\x1b[5;1Hnext", Charset.ASCII, supports_ansi=False)
        == b"Red\r\nnext"
    )


def test_restore_sequence_resets_modes_margins_and_colours():
    converter = OutputConverter("utf-8", Charset.UTF8, supports_ansi=True)
    screen = ScreenEmulator()
    initial_modes = set(screen.pyte.mode)
    screen.feed(
        converter.convert_output(b"\x1b[?25;7l\x1b[?1000h\x1b[3;9r\x1b[41m")
        + converter.build_restore_sequence()
    )
    assert screen.pyte.mode == initial_modes
    assert screen.pyte.margins in (None, (0, 23))
    assert screen.pyte.cursor.attrs.bg == "default"


_SEQUENCE_FRAGMENTS = [
    b"\x1b",
    b"[",
    b"]",
    b"\x1b[",
    b"5",
    b";",
    b"?",
    b"i",
    b"h",
    b"M",
    b"\xc2\x9b",
    b"\x05",
]


@given(
    st.lists(st.sampled_from(_SEQUENCE_FRAGMENTS) | st.binary(max_size=3)),
    st.sampled_from(["cp437", "utf-8"]),
)
def test_arbitrary_output_yields_only_allowed_control_sequences(chunks, encoding):
    converter = OutputConverter(encoding, Charset.UTF8, supports_ansi=True)
    text = b"".join(map(converter.convert_output, chunks)).decode()
    allowed_pattern = (
        r"\x1b\[[0-9;:]*[@A-HJ-MPSTXZ`bdfmnrsu]|\x1b\[\??[0-9]+[hl]|\x1b[78DEM]|[\a\b\t\n\r]"
    )
    assert not re.search(r"[\x00-\x1f\x7f-\x9f]", re.sub(allowed_pattern, "", text))


@pytest.mark.parametrize(
    ("encoding", "is_utf8_input", "input_chunks", "expected"),
    [
        ("cp437", True, [b"\xc3", b"\xa9\x7f\r", b"\n\x1b[A\n"], b"\x82\b\r\x1b[A\r"),
        ("cp437", False, [b"\x82\b\x7f\r\0\r\r"], b"\x82\b\x7f\r\r\r"),
        ("utf-8", False, [b"\x82\b\r\n"], "é\x7f\r".encode()),
    ],
)
def test_input_is_converted_to_door_encoding_and_key_codes(
    encoding, is_utf8_input, input_chunks, expected
):
    converter = InputConverter(
        encoding, is_utf8_input=is_utf8_input, is_bbs_caller=not is_utf8_input
    )
    assert b"".join(map(converter.convert_input, input_chunks)) == expected


def test_telnet_commands_split_across_packets_are_removed():
    telnet = TelnetFilter(recorder := OutputRecorder())
    for byte in b"a\xff\xfb\x01b\xff\xfa\x18\x01\xff\xf0c\xff\xffd":
        telnet.data_received(bytes([byte]))
    assert recorder.data == b"abc\xffd"


def test_unterminated_subnegotiation_discards_at_most_its_length_limit():
    telnet = TelnetFilter(recorder := OutputRecorder())
    telnet.data_received(b"\xff\xfa" * 2048 + b"\xff\xf1a\xff\xfa" + b"x" * 512 + b"b")
    assert recorder.data == b"ab"
