"""A backup of the whole board: its database, its own files and its doors' files."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from doorserver.db.database import Database
from doorserver.hosting.door_backups import save_doors, wait_until_idle
from doorserver.hosting.door_config import LocalDoor
from doorserver.hosting.door_loader import get_hosted_directory
from doorserver.hosting.door_paths import DoorPathIndex
from doorserver.hosting.door_profiles import get_profile_directory
from doorserver.hosting.records import get_board_date
from doorserver.services.backup_directory import get_backup_directory, list_backups
from doorserver.services.backups import create_backup_file
from doorserver.services.file_archive import ArchiveWriter, RootKind, open_archive
from doorserver.settings import Settings
from doorserver.utils.errors import RequestError

# The names of the files that a backup holds from each directory, and that a restore accepts.
FILE_PATTERNS = {
    RootKind.ART: ("[!.]*.[aA][nN][sS]", "[!.]*.[aA][sS][cC]", "[!.]*.[tT][xX][tT]"),
    RootKind.HOST_KEY: ("ssh_host_*", "relay_host_key.pem"),
    RootKind.DOOR_FILE: ("[!.]*",),
    RootKind.PROFILE: ("[!.]*.toml",),
}


class BackupOmission(NamedTuple):
    """A door or file that could not be copied."""

    name: str  # a door's code, or a file's path
    message: str
    has_earlier_copy: bool = False


def back_up_board(
    database: Database,
    settings: Settings,
    path: Path,
    now: datetime,
    on_progress: Callable[[str, int, int], None],
    *,
    door_timeout_seconds: float = 0,
    locked_codes: Collection[str] = (),
    is_database_locked: bool = False,
) -> list[BackupOmission]:
    """Write a backup of the whole board to `path`, and return what could not be copied.

    Wait `door_timeout_seconds` in total for doors that are in use. A door that cannot be copied is
    taken from the newest automatic backup that has it. `locked_codes` names the doors that the
    caller has locked. `is_database_locked` means that the caller is in an exclusive write, which
    already keeps other machines out of the doors.
    """
    omissions = []
    on_chunk = partial(on_progress, "Backing up files", 0, 1)
    with create_backup_file(path, database, partial(on_progress, "Backing up")) as connection:
        archive = ArchiveWriter(connection, settings.data_dir, now, on_chunk)
        for kind, name, file_path in _iter_board_files(settings):
            root_id = archive.create_root(kind, name, file_path)
            try:
                archive.synchronize_root(root_id, file_path)
            except OSError as error:
                archive.delete_root(root_id)
                # A TLS file may belong to root on a board that does not use it.
                if kind is not RootKind.TLS:
                    message = f"The backup lacks {file_path}: {error.strerror}."
                    omissions.append(BackupOmission(str(file_path), message))
        deadline = time.monotonic() + door_timeout_seconds
        lease_database = None if is_database_locked else database
        path_index = DoorPathIndex(settings)
        for doors in path_index.group_doors():
            sharing_doors = path_index.list_sharing_doors(doors[0])
            wait_until_idle(settings, lease_database, sharing_doors, deadline, on_chunk)
            errors = save_doors(archive, path_index, lease_database, doors, locked_codes)
            omissions += [
                _add_earlier_copy(archive, settings, door, str(errors[door.code]))
                for door in doors
                if door.code in errors
            ]
    return omissions


def _iter_board_files(settings: Settings) -> Iterator[tuple[RootKind, str, Path]]:
    """Yield the kind, name and path of each of the board's own files."""
    files = [
        (RootKind.SETTINGS, settings.file.name, settings.file),
        (RootKind.TLS, "certificate", settings.resolve_path(settings.tls.certificate)),
        (RootKind.TLS, "key", settings.resolve_path(settings.tls.key)),
    ]
    directories = {
        RootKind.ART: settings.resolve_path(settings.art.directory),
        RootKind.HOST_KEY: settings.data_dir,
        RootKind.DOOR_FILE: get_hosted_directory(settings),
        RootKind.PROFILE: get_profile_directory(settings),
    }
    for kind, directory in directories.items():
        for pattern in FILE_PATTERNS[kind]:
            files += [(kind, path.name, path) for path in sorted(directory.glob(pattern))]
    for kind, name, path in files:
        with suppress(PermissionError):  # the board cannot use the file either
            if path.is_file():
                yield kind, name, path


def _add_earlier_copy(
    archive: ArchiveWriter, settings: Settings, door: LocalDoor, reason: str
) -> BackupOmission:
    """Add the newest intact copy of `door` from the automatic backups, if there is one."""
    copies = [
        (saved_at, backup.path)
        for backup in list_backups(get_backup_directory(settings))
        if (saved_at := backup.get_door_save_times().get(door.code))
    ]
    for saved_at, path in sorted(copies, key=lambda copy: copy[0], reverse=True):
        with suppress(RequestError), open_archive(path) as earlier_archive:
            archive.copy_roots(earlier_archive, earlier_archive.list_door_roots(door.code))
            message = (
                f"{reason} The backup has its files as they were on"
                f" {get_board_date(settings, saved_at)}, from {path.name}."
            )
            return BackupOmission(door.code, message, has_earlier_copy=True)
    return BackupOmission(door.code, f"{reason} The backup lacks its files.")
