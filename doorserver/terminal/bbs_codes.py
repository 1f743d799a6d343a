"""The printable codes that BBSes and doors embed in text files."""

import re

from doorserver.terminal.charsets import Charset
from doorserver.terminal.text import sanitize_text

_BBS_CODE_REPLACEMENTS = {b"@": "a", b"|": "!"}
# The colour codes of LORD and its relatives follow the PC's palette order, which is not ANSI's.
_ANSI_DIGITS_BY_PC_COLOUR = "04261537"
_SGR_BY_BACKTICK_CODE = {
    **{
        code.encode(): f"\x1b[{1 if index >= 8 else 22};3{_ANSI_DIGITS_BY_PC_COLOUR[index % 8]}m"
        for index, code in enumerate("^1234567890!@#$%")
    },
    **{
        f"r{index}".encode(): f"\x1b[4{digit}m"
        for index, digit in enumerate(_ANSI_DIGITS_BY_PC_COLOUR)
    },
}
_BACKTICK_CODE_PATTERN = re.compile(rb"`(r[0-7]|[!-~])")
_LEADING_BACKTICK_COLOUR_PATTERN = re.compile(rb"^ *`[0-9!@#$%]", re.MULTILINE)


def sanitize_bbs_text(text: str, charset: Charset = Charset.ASCII) -> str:
    """Sanitize `text`, and replace the characters that start a BBS control code in `charset`.

    A BBS executes its codes in any file that it displays, such as Synchronet's @HANGUP@ and
    Mystic's |CL. Characters that are transliterated to those, such as │ in ASCII, are also
    replaced.
    """
    text = sanitize_text(text)
    replacements = {
        ord(char): _BBS_CODE_REPLACEMENTS.get(charset.encode_text(char), char) for char in set(text)
    }
    return text.translate(replacements)


def convert_backtick_codes(data: bytes) -> bytes:
    """Replace colour codes such as "`2" with ANSI, and delete the other backtick codes.

    Return `data` unchanged if it is already ANSI, or if none of its lines starts with such a code.
    """
    if b"\x1b" in data or not _LEADING_BACKTICK_COLOUR_PATTERN.search(data):
        return data
    return _BACKTICK_CODE_PATTERN.sub(
        lambda match: _SGR_BY_BACKTICK_CODE.get(match[1], "").encode(), data
    )
