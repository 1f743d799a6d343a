"""The directory of automatic backups: their names, their order and their rotation."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from doorserver.services.file_archive import DOOR_ROOT_KINDS, Root, open_archive
from doorserver.settings import Settings
from doorserver.utils.clock import MAX_CLOCK_SKEW
from doorserver.utils.errors import RequestError
from doorserver.utils.files import list_sqlite_files


class BackupInfo(NamedTuple):
    path: Path
    created_at: datetime
    size_bytes: int
    has_database: bool
    has_archive: bool  # whether it has the tables for files, which may be empty
    roots: list[Root]
    error_message: str | None = None  # why the file cannot be read

    def list_contents(self) -> list[str]:
        """Return the kinds of data that it holds, other than doors' own files."""
        kinds = (root.kind.value for root in self.roots if root.kind not in DOOR_ROOT_KINDS)
        return list(dict.fromkeys(["database", *kinds] if self.has_database else kinds))

    def get_door_save_times(self) -> dict[str, datetime]:
        """Return the time at which each door's files were copied, by door code."""
        return {root.name: root.saved_at for root in self.roots if root.kind in DOOR_ROOT_KINDS}


def get_backup_directory(settings: Settings) -> Path:
    return settings.resolve_path(settings.maintenance.backup_directory)


def ensure_backup_directory(settings: Settings) -> Path:
    path = get_backup_directory(settings)
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise RequestError(
            f"The backup directory {path} cannot be made: {error.strerror}."
        ) from None
    return path


def get_replaced_files_directory(backup_path: Path) -> Path:
    """Return the directory for replaced files that belongs with the backup at `backup_path`."""
    return backup_path.with_suffix(".files")


def choose_backup_path(settings: Settings, series: str, label: str) -> Path:
    """Return the first unused path of `SERIES-LABEL.db`, `SERIES-LABEL-2.db` and so on.

    `label` is a date or a month, in ISO format.
    """
    stem = f"{series}-{label}"
    names = (f"{stem}.db" if number == 1 else f"{stem}-{number}.db" for number in count(1))
    paths = (get_backup_directory(settings) / name for name in names)
    return next(path for path in paths if not _is_path_used(path))


def _is_path_used(path: Path) -> bool:
    return any(map(Path.exists, [*list_sqlite_files(path), get_replaced_files_directory(path)]))


def choose_safety_backup_path(settings: Settings, operation: str, now: datetime) -> Path:
    """Return an unused path for the backup taken before `operation`, such as "restore".

    Maintenance never prunes these backups.
    """
    ensure_backup_directory(settings)
    return choose_backup_path(settings, f"before-{operation}", f"{now:%Y-%m-%d}")


def find_series_backups(settings: Settings, series: str, label: str) -> dict[str, list[Path]]:
    """Return the backups of `series` by label, for all labels with the format of `label`."""
    label_pattern = re.sub("[0-9]", "[0-9]", label)
    paths_by_label: dict[str, list[Path]] = {}
    for path in sorted(get_backup_directory(settings).glob(f"{series}-*.db")):
        if match := re.fullmatch(rf"{series}-({label_pattern})(-[0-9]+)?\.db", path.name):
            paths_by_label.setdefault(match[1], []).append(path)
    return paths_by_label


def find_excess_backups(
    settings: Settings, series: str, newest_label: str, kept_count: int
) -> list[Path]:
    """Return the backups of `series` before the `kept_count` labels that end at `newest_label`.

    A later label comes from a wrong clock or from before a restore, and is kept without counting.
    """
    paths_by_label = find_series_backups(settings, series, newest_label)
    older_labels = sorted((label for label in paths_by_label if label < newest_label), reverse=True)
    return [path for label in older_labels[kept_count - 1 :] for path in paths_by_label[label]]


def read_backup_info(path: Path) -> BackupInfo:
    """Describe the backup at `path`, without verifying all of it."""
    status = path.stat()
    modified_at = datetime.fromtimestamp(status.st_mtime, UTC)
    try:
        with open_archive(path) as archive:
            created_at = archive.created_at or modified_at
            return BackupInfo(
                path,
                created_at,
                status.st_size,
                archive.has_database,
                bool(archive.created_at),
                archive.roots,
            )
    except RequestError as error:
        return BackupInfo(path, modified_at, status.st_size, False, False, [], str(error))


def list_backups(*directories: Path) -> list[BackupInfo]:
    """Return the backups in `directories`, newest first.

    The modification time only breaks ties, because copying a file changes it.
    """
    backups = []
    for path in {path for directory in directories for path in directory.glob("*.db")}:
        with suppress(OSError):  # another process may have pruned it
            if path.is_file():
                backups.append((read_backup_info(path), path.stat().st_mtime_ns))
    backups.sort(key=lambda pair: (pair[0].created_at, pair[1]), reverse=True)
    return [backup for backup, _ in backups]


def find_newest_database_backup(settings: Settings, now: datetime) -> BackupInfo | None:
    """Return the newest backup with a database, in the backup directory or the data directory."""
    directory = get_backup_directory(settings)
    backups = list_backups(directory, settings.data_dir)
    # One from the future was made under a wrong clock, so it is the last choice.
    for backup in sorted(backups, key=lambda backup: backup.created_at > now + MAX_CLOCK_SKEW):
        # In the data directory, a database that has no tables for files is not a backup.
        if backup.has_database and (backup.has_archive or backup.path.parent == directory):
            return backup
    return None
