import pytest

from doorserver.terminal.charsets import Charset, decode_dos_text, infer_charset
from doorserver.terminal.text import format_ordinal, is_displayable, shorten

pytestmark = pytest.mark.lowest

DISPLAYABLE_CHARACTERS = "".join(filter(is_displayable, map(chr, range(0x10000))))


@pytest.mark.parametrize(
    ("charset", "expected_control_bytes"),
    [
        (Charset.ASCII, b""),
        (Charset.CP437, b""),
        (Charset.CP437_SUITS, b"\3\4\5\6\x10\x11\x1e\x1f"),
    ],
)
def test_displayable_character_encodes_to_one_safe_byte(charset, expected_control_bytes):
    encoded = charset.encode_text(DISPLAYABLE_CHARACTERS)
    assert len(encoded) == len(DISPLAYABLE_CHARACTERS)
    assert {byte for byte in encoded if byte < 0x20 or byte in (0x7F, 0xFF)} == set(
        expected_control_bytes
    )


def test_unencodable_characters_use_ascii_fallbacks():
    assert Charset.ASCII.encode_text("♥♦♣♠ é ┌─ Ж→") == b"HDCS e +- Z>"
    assert Charset.CP437.encode_text("♣é█ő") == b"C\x82\xdbo"


@pytest.mark.parametrize(
    ("terminal_type", "charset"),
    [
        ("syncterm", Charset.CP437_SUITS),
        ("ansi-bbs", Charset.CP437_SUITS),
        ("ansi-256color", Charset.CP437_SUITS),
        ("XTERM", Charset.UTF8),
        ("vt100", Charset.CP437),
        ("dumb", Charset.ASCII),
        ("", Charset.ASCII),
    ],
)
def test_charset_is_inferred_from_terminal_type(terminal_type, charset):
    assert infer_charset(terminal_type) is charset


@pytest.mark.parametrize("codec", ["cp437", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["Renée", "█▓", "plain"])
def test_dos_text_decodes_identically_from_each_encoding(text, codec):
    assert decode_dos_text(text.encode(codec)) == text


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ("é שלום".encode(), "é שלום"),
        ("שלום".encode("utf-16"), "שלום"),
        (b"\x1b[0m" + b"\0\xdb" * 200, "\x1b[0m" + "\0█" * 200),
        (b"\xc4\xb4 hi \xc3", "─┤ hi ├"),
        ("Renée\r\n\x1a\0\0\0".encode(), "Renée\r\n\x1a\0\0\0"),
    ],
)
def test_ambiguous_bytes_decode_with_correct_encoding(data, text):
    assert decode_dos_text(data) == text


def test_shortened_text_never_exceeds_width():
    assert [shorten("abcde", width) for width in (-1, 0, 1, 4, 5)] == ["", "", ".", "ab..", "abcde"]


def test_ordinals_have_correct_suffix():
    assert [format_ordinal(number) for number in (1, 12, 23, 111, 1002)] == [
        "1st",
        "12th",
        "23rd",
        "111th",
        "1,002nd",
    ]
