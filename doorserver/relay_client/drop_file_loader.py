"""Drop file lookup and loading.

The relay client imports this module for every call, so it avoids the slow import of pathlib.
"""
# ruff: noqa: PTH112, PTH113, PTH123

import os
import time

from doorserver.protocols.drop_files.kinds import (
    KIND_NAMES,
    MAX_DROP_FILE_BYTES,
    DropFileKind,
    check_drop_file_size,
    get_drop_file_kind,
    match_file_name,
)
from doorserver.utils.errors import RequestError

# A BBS writes all the files for a call together, so an older file belongs to another caller.
SAME_CALL_WINDOW_SECONDS = 5
_MAX_CLOCK_SKEW_SECONDS = 24 * 3600


def load_drop_file(path: str) -> tuple[str, bytes]:
    """Return the path and contents of the drop file at `path`.

    If `path` is a directory, load the preferred drop file in it.
    """
    try:
        if os.path.isdir(path):
            path = _select_drop_file(path)
        elif not os.path.isfile(path):
            raise RequestError(f"There is no drop file at {path}.")
        get_drop_file_kind(path)
        with open(path, "rb") as file:
            data = file.read(MAX_DROP_FILE_BYTES + 1)
    except OSError as error:
        raise RequestError(f"Cannot read the drop file {path}: {error.strerror}.") from None
    check_drop_file_size(path, data)
    return path, data


def _select_drop_file(directory: str) -> str:
    """Return the path of the preferred format among the newest drop files in `directory`."""
    with os.scandir(directory) as entries:
        mtimes = {
            entry.path: entry.stat().st_mtime
            for entry in entries
            if match_file_name(entry.name) and entry.is_file()
        }
    # A file with a future timestamp would otherwise be selected for every call until that time.
    max_mtime = time.time() + _MAX_CLOCK_SKEW_SECONDS
    mtimes = {path: mtime for path, mtime in mtimes.items() if mtime < max_mtime} or mtimes
    newest_mtime = max(mtimes.values(), default=0)
    for kind in DropFileKind:
        paths = sorted(path for path in mtimes if match_file_name(path) is kind)
        if not any(newest_mtime - mtimes[path] <= SAME_CALL_WINDOW_SECONDS for path in paths):
            continue
        if len(paths) > 1:  # nodes share the directory, so a guess could select another caller
            names = " and ".join(map(os.path.basename, paths))
            raise RequestError(f"{directory} holds {names}. Give the path of this caller's file.")
        return paths[0]
    raise RequestError(f"{directory} holds no drop file: {KIND_NAMES}.")
