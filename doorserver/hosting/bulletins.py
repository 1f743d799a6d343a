"""Reading of the score and news files that hosted doors write, which are untrusted.

A file is drawn on a canvas, so none of its escape sequences reaches a reader.
"""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from doorserver.hosting.door_config import Door, DoorBulletin, LocalDoor
from doorserver.terminal.ansi_art import MAX_ART_BYTES, MAX_ART_HEIGHT, draw_art
from doorserver.terminal.ansi_tokenizer import ends_with_incomplete_csi
from doorserver.terminal.bbs_codes import convert_backtick_codes
from doorserver.terminal.canvas import Canvas
from doorserver.utils.errors import RequestError

MISSING_MESSAGE = "The door has not written this bulletin yet."
INCOMPLETE_MESSAGE = "The door has not finished writing this bulletin."
EMPTY_MESSAGE = "This bulletin is empty just now."
NOT_A_FILE_MESSAGE = "This bulletin is a link or a special file, so it is not shown."
UNREADABLE_MESSAGE = "The board cannot read this bulletin."
TOO_LARGE_MESSAGE = f"This bulletin is larger than the limit of {MAX_ART_BYTES // 1024} KB."
NOT_TEXT_MESSAGE = f"This bulletin is not text, or is longer than {MAX_ART_HEIGHT:,} lines."

CACHED_BULLETIN_COUNT = 32
# Bounds the search of a directory that a door has filled.
_MAX_DIRECTORY_ENTRIES = 50_000
_MAX_TIMESTAMP_SECONDS = 2**34  # a door can set any time, and `datetime` ends in the year 9999


class BulletinError(RequestError):
    """A bulletin cannot be shown. The message is one sentence, and is safe to publish."""


class BulletinContent(NamedTuple):
    art: Canvas  # the same object until the file's content changes; do not draw on it
    modified_at: datetime


def list_bulletins(door: Door) -> tuple[DoorBulletin, ...]:
    return door.bulletins if isinstance(door, LocalDoor) else ()


def read_bulletin(door: Door, bulletin: DoorBulletin) -> BulletinContent:
    """Read and draw `bulletin` of `door`, or raise `BulletinError`. This blocks."""
    assert isinstance(door, LocalDoor)
    if sys.platform == "win32":  # which has no `dir_fd`, and runs no door
        raise BulletinError(UNREADABLE_MESSAGE)
    try:
        data, modified_seconds = _read_file(door.directory, bulletin.file)
    except FileNotFoundError:
        raise BulletinError(MISSING_MESSAGE) from None
    except OSError as error:
        is_wrong_type = error.errno in (errno.ELOOP, errno.ENOTDIR, errno.ENXIO)
        raise BulletinError(NOT_A_FILE_MESSAGE if is_wrong_type else UNREADABLE_MESSAGE) from None
    art = _draw_bulletin(data)
    if art is None:
        raise BulletinError(NOT_TEXT_MESSAGE)
    if not art.rows:
        raise BulletinError(EMPTY_MESSAGE)
    modified_seconds = min(max(modified_seconds, 0), _MAX_TIMESTAMP_SECONDS)
    return BulletinContent(art, datetime.fromtimestamp(modified_seconds, UTC))


def is_bulletin_missing(door: LocalDoor, bulletin: DoorBulletin) -> bool:
    """Return whether `read_bulletin` would find no file for `bulletin`, without reading one."""
    if sys.platform == "win32":
        return False
    try:
        with _open_file(door.directory, bulletin.file):
            return False
    except OSError as error:
        return isinstance(error, FileNotFoundError)


@contextmanager
def _open_file(directory: Path, pattern: str) -> Iterator[int]:
    """Yield a descriptor of the file `pattern` under `directory`.

    Each component is opened relative to its parent's descriptor with `O_NOFOLLOW`, so a door cannot
    substitute a link between a check and a use. `O_NONBLOCK` keeps a FIFO from blocking the open.
    """
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    with ExitStack() as stack:
        fd = os.open(directory, flags | os.O_DIRECTORY)
        stack.callback(os.close, fd)
        for segment in PurePosixPath(pattern).parts:
            fd = os.open(_find_entry_name(fd, segment), flags, dir_fd=fd)
            stack.callback(os.close, fd)
        yield fd


def _read_file(directory: Path, pattern: str) -> tuple[bytes, float]:
    """Return the content and modification time of the regular file `pattern` under `directory`."""
    with _open_file(directory, pattern) as fd:
        before = os.fstat(fd)
        if not stat.S_ISREG(before.st_mode) or before.st_nlink > 1:
            raise BulletinError(NOT_A_FILE_MESSAGE)
        with open(fd, "rb", closefd=False) as file:
            data = file.read(MAX_ART_BYTES + 1)
        after = os.fstat(fd)
    if len(data) > MAX_ART_BYTES:
        raise BulletinError(TOO_LARGE_MESSAGE)
    has_changed = (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns)
    if has_changed or (b"\x1a" not in data and ends_with_incomplete_csi(data)):
        raise BulletinError(INCOMPLETE_MESSAGE)
    return data, after.st_mtime


def _find_entry_name(directory_fd: int, pattern: str) -> str:
    """Return the name of the newest entry that matches the glob `pattern`, ignoring case."""
    with os.scandir(directory_fd) as entries:
        matches = [
            (entry.stat(follow_symlinks=False).st_mtime_ns, entry.name)
            for entry in islice(entries, _MAX_DIRECTORY_ENTRIES)
            if fnmatchcase(entry.name.lower(), pattern.lower())
        ]
    _, name = max(matches, default=(0, pattern))
    return name


@lru_cache(maxsize=CACHED_BULLETIN_COUNT)
def _draw_bulletin(data: bytes) -> Canvas | None:
    """Return the drawing of `data`, or None if it is invalid, so that a failure is cached too."""
    try:
        return draw_art(convert_backtick_codes(data), keep_cleared_screens=True)
    except RequestError:
        return None
