"""Drop file formats, their file names and their size limit.

The relay client imports this module for every call, so it avoids the slow import of pathlib.
"""

import re
from enum import StrEnum

from doorserver.utils.errors import RequestError

# The longest format has 52 short lines.
MAX_DROP_FILE_BYTES = 16 * 1024


class DropFileKind(StrEnum):
    """Drop file formats, in order of preference for a BBS that writes several."""

    BBSDEV = "BBSDEV.DRP"
    DOOR32 = "DOOR32.SYS"
    DOOR_SYS = "DOOR.SYS"
    CHAIN = "CHAIN.TXT"
    DORINFO = "DORINFOn.DEF"
    DOORFILE = "DOORFILE.SR"


KIND_NAMES = ", ".join(DropFileKind)
# The bytes that saving as Unicode adds to ASCII text: a byte order mark, and UTF-16's zeros.
_UNICODE_MARKER_BYTES = b"\xef\xbb\xbf\xfe\xff\0"
# The lines that precede the socket handle, in the formats that can specify one.
_SOCKET_PREFIX_REGEXES = {DropFileKind.DOOR32: rb"2", DropFileKind.BBSDEV: rb"\S+\s+socket"}


def get_drop_file_kind(path: str) -> DropFileKind:
    """Return the format that the file name in `path` implies, or raise `RequestError`."""
    if kind := match_file_name(path):
        return kind
    raise RequestError(f"{path} does not have a drop file name. Expected one of: {KIND_NAMES}.")


def check_drop_file_size(path: str, data: bytes) -> None:
    if len(data) > MAX_DROP_FILE_BYTES:
        raise RequestError(
            f"{path} is too big to be a drop file: the limit is {MAX_DROP_FILE_BYTES:,} bytes."
        )


def parse_socket_handle(path: str, data: bytes) -> int | None:
    """Return the socket handle that the drop file specifies, or None for standard I/O.

    BBSes write -1 or 0 for standard I/O. The handle is not verified to be a socket.
    """
    prefix_regex = _SOCKET_PREFIX_REGEXES.get(get_drop_file_kind(path))
    if prefix_regex is None:
        return None
    text = data.translate(None, _UNICODE_MARKER_BYTES)
    match = re.match(rb"(?i)\s*" + prefix_regex + rb"\s+([0-9]{1,10})\s", text)
    if match is None:
        return None
    return int(match[1]) or None


def match_file_name(path: str) -> DropFileKind | None:
    file_name = re.split(r"[/\\]", path)[-1].upper()  # the path may be from another OS
    if re.fullmatch(r"DORINFO?[0-9A-Z]{0,3}\.DEF", file_name):
        return DropFileKind.DORINFO
    return next((kind for kind in DropFileKind if kind == file_name), None)
