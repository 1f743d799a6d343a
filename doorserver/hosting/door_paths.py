"""The paths that hosted doors can write, and which doors share them."""

import os
from collections import defaultdict
from pathlib import Path

from doorserver.hosting.door_config import LocalDoor, NativeDoor
from doorserver.hosting.door_loader import get_hosted_directory, load_door_catalog
from doorserver.services.backup_directory import get_backup_directory
from doorserver.services.installation import get_sqlite_path
from doorserver.settings import Settings


class DoorPathIndex:
    """The local doors by writable path, so that a lookup reads no other door's file or paths."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.doors = list_local_doors(settings)
        self.writable_paths: list[Path] = []  # of all doors
        # Both have real paths as keys, and indexes into `doors` as values.
        self._indexes_by_path = defaultdict[Path, set[int]](set)
        self._indexes_by_ancestor = defaultdict[Path, set[int]](set)
        for index, door in enumerate(self.doors):
            paths = list_writable_paths(settings, door)
            self.writable_paths += paths
            for path in map(_resolve_symlinks, paths):
                self._indexes_by_path[path].add(index)
                for ancestor in path.parents:
                    self._indexes_by_ancestor[ancestor].add(index)

    def list_sharing_doors(self, door: LocalDoor) -> list[LocalDoor]:
        """Return `door`, and each other door that can write one of its files."""
        indexes = set[int]()
        for path in map(_resolve_symlinks, list_writable_paths(self.settings, door)):
            indexes |= self._indexes_by_ancestor[path]
            for containing_path in (path, *path.parents):
                indexes |= self._indexes_by_path[containing_path]
        sharing_doors = (self.doors[index] for index in sorted(indexes))
        return [door, *(other for other in sharing_doors if other.code != door.code)]

    def group_doors(self) -> list[list[LocalDoor]]:
        """Partition `doors` so that the members of a group have the same sharing doors."""
        groups = defaultdict[frozenset[str], list[LocalDoor]](list)
        for door in self.doors:
            groups[frozenset(other.code for other in self.list_sharing_doors(door))].append(door)
        return list(groups.values())


def list_local_doors(settings: Settings) -> list[LocalDoor]:
    doors = load_door_catalog(settings).doors.values()
    return [door for door in doors if isinstance(door, LocalDoor)]


def list_writable_paths(settings: Settings, door: LocalDoor) -> list[Path]:
    """Return the directory and `write` paths of `door`, except any with the board's own files."""
    paths = [door.directory, *(door.write if isinstance(door, NativeDoor) else ())]
    return [path for path in paths if not contains_board_files(settings, path)]


def contains_board_files(settings: Settings, path: Path) -> bool:
    """Return whether `path` is or contains the database, settings, door files or backups."""
    board_paths = [get_hosted_directory(settings), get_backup_directory(settings), settings.file]
    if database_path := get_sqlite_path(settings):
        board_paths.append(database_path)
    return any(is_inside(board_path, path) for board_path in board_paths)


def is_inside(path: Path, directory: Path) -> bool:
    """Return whether `path` is `directory` or is under it, with symlinks resolved."""
    return _resolve_symlinks(path).is_relative_to(_resolve_symlinks(directory))


def _resolve_symlinks(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike `Path.resolve`, this accepts a symlink loop
