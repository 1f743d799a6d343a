"""The daily backup job, and the rotation that it shares with the backups before sealing."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from doorserver.db.database import Database
from doorserver.hosting.door_backups import DoorBusyError, back_up_door, prune_door_backups
from doorserver.hosting.door_config import LocalDoor
from doorserver.hosting.door_paths import list_local_doors
from doorserver.hosting.nodes import list_door_occupants
from doorserver.hosting.records import get_board_date
from doorserver.maintenance.board_backup import back_up_board
from doorserver.services.backup_directory import (
    choose_backup_path,
    ensure_backup_directory,
    find_excess_backups,
    find_series_backups,
    get_backup_directory,
    read_backup_info,
)
from doorserver.services.installation import Installation
from doorserver.settings import Settings
from doorserver.utils.errors import RequestError
from doorserver.utils.file_locks import acquire_job_lock

_DAILY_SERIES = "daily"


class BackupSeries(NamedTuple):
    """Rotated backups of the whole board, which are named `NAME-LABEL.db`."""

    name: str
    label: str  # the current date or month
    kept_count: int  # of labels, each of which can have several backups

    def list_current_backups(self, settings: Settings) -> list[Path]:
        return find_series_backups(settings, self.name, self.label).get(self.label, [])

    def describe_plan(self, settings: Settings, needs_backup: bool) -> Iterator[str]:
        if needs_backup:
            yield f"Would back up to {choose_backup_path(settings, self.name, self.label)}."
        for path in find_excess_backups(settings, self.name, self.label, self.kept_count):
            yield f"Would remove the old backup {path}."

    def create_backup(
        self, installation: Installation, on_progress: Callable[[str, int, int], None]
    ) -> Iterator[str]:
        """Back up to a new file, and yield messages. The caller must hold the series' job lock."""
        settings = installation.settings
        ensure_backup_directory(settings)
        path = choose_backup_path(settings, self.name, self.label)
        now = installation.clock()
        omissions = back_up_board(installation.database, settings, path, now, on_progress)
        yield f"Backed up to {path}."
        yield from (omission.message for omission in omissions)

    def remove_excess_backups(self, settings: Settings) -> Iterator[str]:
        for path in find_excess_backups(settings, self.name, self.label, self.kept_count):
            path.unlink(missing_ok=True)
            yield f"Removed the old backup {path}."


def plan_daily_backups(installation: Installation) -> Iterator[str]:
    series = _get_daily_series(installation)
    if not series.kept_count:
        return
    if not series.list_current_backups(installation.settings):
        yield from series.describe_plan(installation.settings, needs_backup=True)
    else:
        for door in _list_unsaved_doors(installation.settings, installation.database, series.label):
            yield f"Would back up {door.name}."


def run_daily_backups(
    installation: Installation, on_progress: Callable[[str, int, int], None]
) -> Iterator[str]:
    """Back up the board once a day. Back up a door that was then in use as soon as it is idle."""
    if not any(plan_daily_backups(installation)):
        return
    installation.database.check_files()  # or the lock would recreate a moved data directory
    settings = installation.settings
    on_wait = partial(on_progress, "Waiting to back up", 0, 1)
    with acquire_job_lock(settings.data_dir, "backup", on_wait):
        # Check again: the process that held the lock may have made the backup.
        series = _get_daily_series(installation)
        if not series.list_current_backups(settings):
            yield from series.create_backup(installation, on_progress)
            yield from series.remove_excess_backups(settings)
        failures = []
        for door in _list_unsaved_doors(settings, installation.database, series.label):
            now = installation.clock()
            on_chunk = partial(on_progress, f"Backing up {door.name}", 0, 1)
            try:
                path = back_up_door(
                    settings,
                    installation.database,
                    door,
                    _DAILY_SERIES,
                    now,
                    on_chunk,
                    locked_codes=(),
                )
            except DoorBusyError:
                continue
            except RequestError as error:
                failures.append(str(error))
                continue
            prune_door_backups(settings, door.code, _DAILY_SERIES, now)
            yield f"Backed up {door.name} to {path}."
    if failures:
        raise RequestError(" ".join(failures))


def _get_daily_series(installation: Installation) -> BackupSeries:
    settings = installation.settings
    today = get_board_date(settings, installation.clock())
    return BackupSeries(_DAILY_SERIES, str(today), settings.maintenance.daily_backups_kept)


def _list_unsaved_doors(settings: Settings, database: Database, today: str) -> list[LocalDoor]:
    """Return the idle doors of which no automatic backup has a copy from the date `today`."""
    doors = {door.code: door for door in list_local_doors(settings) if door.directory.is_dir()}
    for path in get_backup_directory(settings).glob(f"*-{today}*.db") if doors else ():
        with suppress(OSError):
            for code, saved_at in read_backup_info(path).get_door_save_times().items():
                if str(get_board_date(settings, saved_at)) == today:
                    doors.pop(code, None)
    return [door for door in doors.values() if not list_door_occupants(settings, database, door)]
