"""A cache of parsed door files, so that listing the doors costs one `stat` for each."""

import time
from pathlib import Path
from typing import NamedTuple

from doorserver.hosting.door_config import Door
from doorserver.hosting.door_loader import DoorCatalog, list_door_files, load_door
from doorserver.settings import Settings
from doorserver.utils.errors import RequestError

# File times are coarse, so a file this new could change again without its version changing.
_MIN_CACHEABLE_AGE_SECONDS = 2


class _FileVersion(NamedTuple):
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


class _CacheEntry(NamedTuple):
    version: _FileVersion
    door: Door


class DoorCatalogCache:
    """The valid doors of one data directory. Any thread may call `load_catalog`."""

    def __init__(self) -> None:
        self._entries: dict[str, _CacheEntry] = {}  # by door code; replaced, never mutated

    def load_catalog(self, settings: Settings, reload_code: str | None = None) -> DoorCatalog:
        """Return the current catalog. Parse only changed files, and that of `reload_code`.

        Reloading resolves and checks the door's paths again, which a symlink may have changed.
        """
        catalog = DoorCatalog({}, {})
        entries = {}
        for code, path in list_door_files(settings).items():
            version = _get_file_version(path)
            entry = self._entries.get(code)
            try:
                if entry and entry.version == version and code != reload_code:
                    catalog.doors[code] = entry.door
                else:
                    catalog.doors[code] = load_door(settings, path)
            except RequestError as error:
                catalog.errors[code] = str(error)
                continue
            if version:
                entries[code] = _CacheEntry(version, catalog.doors[code])
        self._entries = entries
        return catalog


def _get_file_version(path: Path) -> _FileVersion | None:
    """Return the version of `path`, or None if it is inaccessible or too new to cache."""
    try:
        stat = path.stat()
    except OSError:
        return None
    if abs(time.time() - stat.st_mtime) < _MIN_CACHEABLE_AGE_SECONDS:
        return None
    return _FileVersion(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
