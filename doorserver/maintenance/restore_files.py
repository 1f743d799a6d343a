"""Unpacking the files of a backup, and exchanging them for the board's present files."""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from doorserver.db.database import Database
from doorserver.hosting.door_backups import back_up_door, lock_doors
from doorserver.hosting.door_config import LocalDoor
from doorserver.hosting.door_paths import DoorPathIndex
from doorserver.maintenance.restore_plan import FileRestorePlan, PlannedRoot
from doorserver.services.backup_directory import get_replaced_files_directory
from doorserver.services.backups import sync_directory
from doorserver.services.file_archive import DamagedArchiveError, RootKind
from doorserver.settings import Settings
from doorserver.utils.drafts import create_draft_directory
from doorserver.utils.errors import RequestError
from doorserver.utils.files import PRIVATE_FILE_MODE, sync_to_disk


class StagedFiles:
    """The files of `plan`, unpacked in `directory` and ready to be moved into place."""

    def __init__(self, plan: FileRestorePlan, directory: Path, data_dir: Path) -> None:
        self._plan = plan
        self._directory = directory
        self._data_dir = data_dir
        self.has_directories = bool(plan.door_paths)
        self.has_changes = bool(plan.door_paths or plan.board_files)

    def get_staged_path(self, planned: PlannedRoot) -> Path:
        return self._directory / str(planned.root.id)

    def install(
        self, choose_keep_directory: Callable[[], Path], backed_up_paths: Collection[Path]
    ) -> Path | None:
        """Move every file into place. Return the directory of the replaced files, if any.

        What is replaced goes to `choose_keep_directory()`, unless it is one of `backed_up_paths`.
        """
        keep_directory = None
        # Board files come first, because a door's directory can contain symlinks.
        for planned in (*self._plan.board_files, *self._plan.door_paths):
            destination = planned.destination
            kept_path = self._directory / f"replaced-{planned.root.id}"
            if _has_contents(destination) and destination not in backed_up_paths:
                keep_directory = keep_directory or choose_keep_directory()
                keep_directory.mkdir(mode=0o700, exist_ok=True)
                kept_path = keep_directory / f"{planned.root.id}-{planned.root.name}"
                if destination.is_relative_to(self._data_dir):
                    kept_path = keep_directory / destination.relative_to(self._data_dir)
            try:
                _exchange_path(self.get_staged_path(planned), destination, kept_path)
            except OSError as error:
                raise RequestError(
                    f"The restore is incomplete, because {destination} cannot be replaced: {error}."
                    " Correct that, and run it again."
                ) from None
        return keep_directory


@contextmanager
def stage_files(plan: FileRestorePlan, settings: Settings) -> Iterator[StagedFiles]:
    """Unpack and verify the files of `plan` in a temporary directory in the data directory."""
    data_dir = settings.data_dir
    planned_roots = (*plan.board_files, *plan.door_paths)
    size_bytes = sum(planned.root.size_bytes for planned in planned_roots)
    if size_bytes > (free_bytes := shutil.disk_usage(data_dir).free):
        raise RequestError(
            f"Nothing was restored: the files need {size_bytes:,} bytes, and the disk of"
            f" {data_dir} has {free_bytes:,} free."
        )
    with create_draft_directory(data_dir) as directory:
        staged_files = StagedFiles(plan, directory, data_dir)
        for planned in planned_roots:
            try:
                _stage_root(plan, planned, staged_files.get_staged_path(planned))
            except OSError as error:
                raise RequestError(
                    f"Nothing was restored: {planned.root.name} cannot be unpacked in {data_dir}:"
                    f" {error.strerror}."
                ) from None
        yield staged_files


def restore_door(
    plan: FileRestorePlan, settings: Settings, database: Database, door: LocalDoor, now: datetime
) -> Path:
    """Back up the present files of `door`, replace them as `plan` says, and return the backup."""
    doors = DoorPathIndex(settings).list_sharing_doors(door)
    with stage_files(plan, settings) as staged_files, lock_doors(settings, database, doors):
        locked_codes = [locked_door.code for locked_door in doors]
        path = back_up_door(
            settings, database, door, "before-restore", now, locked_codes=locked_codes
        )
        destinations = [planned.destination for planned in plan.door_paths]
        staged_files.install(lambda: get_replaced_files_directory(path), destinations)
    return path


def _stage_root(plan: FileRestorePlan, planned: PlannedRoot, path: Path) -> None:
    assert plan.archive
    plan.archive.extract_root(planned.root, path)
    is_directory_expected = planned.root.kind is RootKind.DOOR_DIRECTORY
    if planned.root.kind is not RootKind.DOOR_WRITE_PATH and path.is_dir() != is_directory_expected:
        raise DamagedArchiveError(
            plan.archive.path, f"{planned.root.name!r} has the wrong file type"
        )
    if planned in plan.board_files and planned.root.kind is not RootKind.ART:
        path.chmod(PRIVATE_FILE_MODE)
    if planned.edited_text is not None:
        with path.open("wb") as file:
            file.write(planned.edited_text.encode())
            file.flush()
            sync_to_disk(file.fileno())


def _has_contents(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else os.path.lexists(path)


def _exchange_path(staged_path: Path, destination: Path, kept_path: Path) -> None:
    """Move the contents of `destination` to `kept_path`, and those of `staged_path` in their place.

    An existing directory stays, since it may be a mount point or its parent may be read-only.
    """
    for parent in (destination.parent, kept_path.parent):
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if staged_path.is_dir() and destination.is_dir():
        _move_contents(destination, kept_path)
        _move_contents(staged_path, destination)
        sync_directory(destination)
        return
    if destination.is_symlink() or destination.is_dir() or staged_path.is_dir():
        with suppress(FileNotFoundError):
            shutil.move(destination, kept_path)
    elif destination.exists():
        shutil.copy2(destination, kept_path)
    shutil.move(staged_path, destination)
    sync_directory(destination.parent)


def _move_contents(source: Path, target: Path) -> None:
    target.mkdir(mode=0o700, exist_ok=True)
    for path in list(source.iterdir()):
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            path.chmod(mode | stat.S_IRWXU)  # moving a directory changes its ".." entry
        if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            path.unlink()  # it has no contents, and cannot be copied to another disk
        else:
            shutil.move(path, target / path.name)
