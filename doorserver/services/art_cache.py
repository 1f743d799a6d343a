"""A cache of the sysop's ANSI art files, which may change while the server runs."""

import asyncio
import logging
import threading
from pathlib import Path
from typing import NamedTuple

from doorserver.terminal.ansi_art import DEFAULT_ART_WIDTH, MAX_ART_BYTES, parse_art
from doorserver.terminal.canvas import Canvas
from doorserver.utils.errors import RequestError

log = logging.getLogger(__name__)


class _FileVersion(NamedTuple):
    path: Path
    size: int
    mtime_ns: int
    ctime_ns: int  # also changes with the file's permissions


class _CacheEntry(NamedTuple):
    version: _FileVersion | None  # None if the file is missing or the directory is unreadable
    art: Canvas | None


class ArtCache:
    """Parsed art by name. Each file version is read once, so an error is logged once."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._entries: dict[str, _CacheEntry] = {}
        self._lock = threading.Lock()

    async def load_art(self, name: str, plain: bool) -> Canvas | None:
        """Return the art called `name`: `welcome`, `goodbye` or a game code.

        Return None if the file is missing or invalid, or if `plain` is true, because art is
        unreadable without colour.
        """
        return None if plain else await asyncio.to_thread(self._load_art_blocking, name)

    def _load_art_blocking(self, name: str) -> Canvas | None:
        with self._lock:
            cached = self._entries.get(name)
            version = None
            art = None
            try:
                version = self._get_file_version(name)
                if cached and cached.version == version:
                    return cached.art
                art = _read_art_file(version.path) if version else None
            except (OSError, RequestError) as error:
                is_repeated_error = version is None and cached and cached.version is None
                if not is_repeated_error:
                    path = version.path if version else self._directory
                    reason = f"{error.strerror}." if isinstance(error, OSError) else error
                    log.warning("%s is not shown: %s", path, reason)
            self._entries[name] = _CacheEntry(version, art)
            return art

    def _get_file_version(self, name: str) -> _FileVersion | None:
        try:
            files = sorted(self._directory.iterdir())
        except FileNotFoundError:
            return None
        for path in files:
            if path.name.lower() == f"{name}.ans":  # DOS file names are upper case
                stat = path.stat()
                return _FileVersion(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return None


def _read_art_file(path: Path) -> Canvas:
    """Parse `path`. Raise `RequestError` if it is not art that fits a caller's screen."""
    if not path.is_file():
        raise RequestError("It is not a file.")
    with path.open("rb") as file:
        art = parse_art(file.read(MAX_ART_BYTES + 1))
    if any(text[DEFAULT_ART_WIDTH:].strip() for text, _ in art.rows):
        raise RequestError(
            f"It is {art.width} columns wide, and a caller's screen is {DEFAULT_ART_WIDTH}."
        )
    return art
