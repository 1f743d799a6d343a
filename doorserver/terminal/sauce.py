"""SAUCE, the metadata record at the end of an ANSI art file."""

import datetime
import struct
from typing import NamedTuple

from doorserver.terminal.charsets import Charset
from doorserver.terminal.text import sanitize_text

END_OF_FILE = b"\x1a"

# The 128-byte record: signature and version, title, author, group, date, size, data type, file
# type, width, height, four unused bytes, comment count, flags, font.
_SAUCE_RECORD = struct.Struct("<7s35s20s20s8sIBBHH4xBB22s")
_COMMENT_BLOCK_MARKER = b"COMNT"
_COMMENT_LINE_BYTES = 64
_DATA_TYPE_NONE = 0
_DATA_TYPE_CHARACTER = 1
_FILE_TYPE_ANSI = 1
_TEXT_FILE_TYPES = (0, _FILE_TYPE_ANSI, 2)  # ASCII, ANSI and animated ANSI
_ICE_COLOURS_FLAG = 1
_TITLE_BYTES = 35
_NAME_BYTES = 20  # of the author and of the group
_MAX_SAUCE_HEIGHT = 0xFFFF


class SauceRecord(NamedTuple):
    title: str = ""
    author: str = ""
    width: int = 0  # 0 if unspecified
    ice_colours: bool = False  # blink means a bright background
    is_text: bool = True  # false for bitmaps, audio and BBS-specific colour codes


def split_sauce(data: bytes) -> tuple[bytes, SauceRecord]:
    """Return `data` without its SAUCE record and comments, and the record or a default."""
    body = data[: -_SAUCE_RECORD.size]
    record = data[-_SAUCE_RECORD.size :]
    if len(record) < _SAUCE_RECORD.size or not record.startswith(b"SAUCE"):
        return data, SauceRecord()
    _, title, author, *_, data_type, file_type, width, _, comment_count, flags, _ = (
        _SAUCE_RECORD.unpack(record)
    )
    comments_size = len(_COMMENT_BLOCK_MARKER) + comment_count * _COMMENT_LINE_BYTES
    if comment_count and body[-comments_size:].startswith(_COMMENT_BLOCK_MARKER):
        body = body[:-comments_size]
    is_text = data_type == _DATA_TYPE_NONE or (
        data_type == _DATA_TYPE_CHARACTER and file_type in _TEXT_FILE_TYPES
    )
    return body, SauceRecord(
        _decode_sauce_field(title),
        _decode_sauce_field(author),
        width,
        bool(flags & _ICE_COLOURS_FLAG),
        is_text,
    )


def append_sauce(
    art: bytes, *, title: str, author: str, date: datetime.date, width: int, height: int
) -> bytes:
    record = _SAUCE_RECORD.pack(
        b"SAUCE00",
        _encode_sauce_field(title, _TITLE_BYTES),
        _encode_sauce_field(author, _NAME_BYTES),
        _encode_sauce_field("", _NAME_BYTES),  # group
        b"%04d%02d%02d" % (date.year, date.month, date.day),
        len(art),
        _DATA_TYPE_CHARACTER,
        _FILE_TYPE_ANSI,
        width,
        min(height, _MAX_SAUCE_HEIGHT),
        0,  # comment count
        0,  # flags
        b"IBM VGA",
    )
    return art + END_OF_FILE + record


def _decode_sauce_field(field: bytes) -> str:
    return sanitize_text(field.rstrip(b" \0").decode("cp437"))


def _encode_sauce_field(text: str, size: int) -> bytes:
    return Charset.CP437.encode_text(sanitize_text(text))[:size].ljust(size)
