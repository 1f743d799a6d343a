"""Backups of hosted doors' files, which are never taken while a door can write them."""

import errno
import os
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from doorserver.db.database import Database
from doorserver.hosting.door_config import LocalDoor
from doorserver.hosting.door_paths import DoorPathIndex, list_writable_paths
from doorserver.hosting.nodes import DoorBusy, NodeLease, NodePool, Occupant, list_door_occupants
from doorserver.hosting.records import get_board_date
from doorserver.hosting.sandbox import has_untrusted_symlink
from doorserver.services.backup_directory import (
    choose_backup_path,
    ensure_backup_directory,
    find_excess_backups,
)
from doorserver.services.backups import create_backup_file
from doorserver.services.file_archive import ArchiveWriter, RootKind
from doorserver.services.installation import get_sqlite_path
from doorserver.settings import Settings
from doorserver.utils.errors import RequestError, StorageError

_BACKUP_OCCUPANT = Occupant(None, "a backup", is_exclusive=True)
_IDLE_POLL_SECONDS = 0.1


class DoorBusyError(RequestError):
    def __init__(self, door: LocalDoor, occupants: Iterable[Occupant]) -> None:
        handles = ", ".join(occupant.handle for occupant in occupants)
        super().__init__(f"{door.name} is in use by {handles}.")


def back_up_door(
    settings: Settings,
    database: Database,
    door: LocalDoor,
    series: str,
    now: datetime,
    on_chunk: Callable[[], None] = lambda: None,
    *,
    locked_codes: Collection[str] | None = None,
) -> Path:
    """Back up the files of `door` to a new `SERIES-CODE-DATE.db`, and return its path.

    `series` is a prefix such as "before-reset". `locked_codes` names the doors of which the
    caller holds an exclusive node, by default `door` alone. Raise `RequestError` if the backup
    fails, or `DoorBusyError` if another door that can write these files is in use.
    """
    ensure_backup_directory(settings)
    path = choose_backup_path(settings, f"{series}-{door.code}", str(get_board_date(settings, now)))
    with create_backup_file(path, None, lambda *_: None) as connection:
        archive = ArchiveWriter(connection, settings.data_dir, now, on_chunk)
        codes = [door.code] if locked_codes is None else locked_codes
        if errors := save_doors(archive, DoorPathIndex(settings), database, [door], codes):
            raise errors[door.code]
    return path


def prune_door_backups(settings: Settings, code: str, series: str, now: datetime) -> None:
    """Keep the backups in `series` of door `code` for `daily_backups_kept` days, at least one."""
    kept_count = max(1, settings.maintenance.daily_backups_kept)
    today = str(get_board_date(settings, now))
    for path in find_excess_backups(settings, f"{series}-{code}", today, kept_count):
        path.unlink(missing_ok=True)


def save_doors(
    archive: ArchiveWriter,
    path_index: DoorPathIndex,
    database: Database | None,
    doors: Sequence[LocalDoor],
    locked_codes: Collection[str] = (),
) -> dict[str, RequestError]:
    """Add the files of `doors`, which are one of `DoorPathIndex.group_doors`, to `archive`.

    Return the error of each door that failed by code. Nothing of such a door is added.

    The files are first copied with the doors open. They are then locked only while the files that
    have changed are copied again, so callers wait briefly even for a large door. `locked_codes`
    names the doors that the caller has already locked. `database` is as for `NodePool`.
    """
    settings = path_index.settings
    sharing_doors = path_index.list_sharing_doors(doors[0])
    unlocked_doors = [door for door in sharing_doors if door.code not in locked_codes]
    for door in unlocked_doors:
        if occupants := list_door_occupants(settings, database, door):
            return {member.code: DoorBusyError(door, occupants) for member in doors}
    copies = [_DoorCopy(archive, path_index, door) for door in doors]
    try:
        for copy in copies if unlocked_doors else ():
            with suppress(OSError):  # a caller may have entered, and the door removed a file
                copy.synchronize_roots()
        with lock_doors(settings, database, unlocked_doors):
            for copy in copies:
                try:
                    copy.synchronize_roots()
                except OSError as error:
                    copy.discard_roots(error)
    except (OSError, StorageError, DoorBusyError) as error:
        for copy in copies:
            copy.discard_roots(error)
    return {copy.door.code: copy.error for copy in copies if copy.error}


class _DoorCopy:
    """The roots of one door in an archive. It has none once `error` is set."""

    def __init__(self, archive: ArchiveWriter, path_index: DoorPathIndex, door: LocalDoor) -> None:
        self.door = door
        self._archive = archive
        self._paths_by_root_id = {}
        paths = list_writable_paths(path_index.settings, door)
        self.error = _find_path_error(path_index, door, paths)
        for path in filter(os.path.exists, [] if self.error else paths):
            kind = RootKind.DOOR_DIRECTORY if path == door.directory else RootKind.DOOR_WRITE_PATH
            self._paths_by_root_id[archive.create_root(kind, door.code, path)] = path

    def synchronize_roots(self) -> None:
        for root_id, path in self._paths_by_root_id.items():
            self._archive.synchronize_root(root_id, path)

    def discard_roots(self, cause: Exception) -> None:
        for root_id in self._paths_by_root_id:
            self._archive.delete_root(root_id)
        self._paths_by_root_id.clear()
        if not isinstance(cause, DoorBusyError):
            cause = RequestError(f"The files of {self.door.name} cannot be read: {cause}.")
        self.error = self.error or cause


def _find_path_error(
    path_index: DoorPathIndex, door: LocalDoor, paths: Sequence[Path]
) -> RequestError | None:
    """Return an error if `paths` lacks the directory of `door`, or a door could redirect one."""
    if door.directory not in paths:
        return RequestError(f"The directory of {door.name} contains the board's own files.")
    for path in paths:
        if has_untrusted_symlink(path, path_index.writable_paths):
            return RequestError(f"{path} follows a link that a door can change.")
    return None


def wait_until_idle(
    settings: Settings,
    database: Database | None,
    doors: Sequence[LocalDoor],
    deadline: float,
    on_wait: Callable[[], None],
) -> None:
    """Wait until nobody is in any of `doors`, or until monotonic time `deadline`."""
    while time.monotonic() < deadline and any(
        list_door_occupants(settings, database, door) for door in doors
    ):
        on_wait()
        time.sleep(_IDLE_POLL_SECONDS)


@contextmanager
def lock_doors(
    settings: Settings, database: Database | None, doors: Iterable[LocalDoor]
) -> Iterator[None]:
    """Hold an exclusive node of each of `doors`. Raise `DoorBusyError` if one is in use.

    `database` is as for `NodePool`. Raise `TimeoutError` afterwards if a lease was lost meanwhile.
    """
    with ExitStack() as stack:
        nodes_by_name = {}
        for door in doors if sys.platform == "linux" else ():  # no door runs on other systems
            try:
                nodes_by_name[door.name] = _lock_door(settings, database, door, stack)
            except OSError as error:
                # On a full disk the door is unoccupied, and no caller can get a node either.
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
        yield
        for name, node in nodes_by_name.items():
            if node.is_lost:
                raise TimeoutError(
                    f"the lease on {name} could not be renewed in the database,"
                    " so a caller on another machine may have changed its files"
                )


def _lock_door(
    settings: Settings, database: Database | None, door: LocalDoor, stack: ExitStack
) -> NodeLease:
    """Hold an exclusive node of `door` until `stack` is closed."""
    node_pool = NodePool(settings, database, door)
    try:
        node = node_pool.acquire_node(_BACKUP_OCCUPANT)
    except StorageError:
        if get_sqlite_path(settings) is None:
            raise
        # A SQLite board has one machine, and must be able to back up from a full disk.
        return _lock_door(settings, None, door, stack)
    if isinstance(node, DoorBusy):
        raise DoorBusyError(door, node.occupants)
    stack.callback(node_pool.release_node, node)
    return node
