"""The choice of where each file of a backup is restored.

A backup is untrusted, so its paths are only hints. Each destination is in the data directory, or is
a directory that one of this board's present door files names.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from doorserver.hosting.door_config import DOOR_CODE_PATTERN, LocalDoor
from doorserver.hosting.door_loader import get_hosted_directory
from doorserver.hosting.door_paths import (
    contains_board_files,
    is_inside,
    list_local_doors,
    list_writable_paths,
)
from doorserver.hosting.door_profiles import get_profile_directory
from doorserver.hosting.records import get_board_date
from doorserver.hosting.sandbox import has_untrusted_symlink
from doorserver.maintenance.board_backup import FILE_PATTERNS
from doorserver.services.backup_directory import get_backup_directory
from doorserver.services.file_archive import ArchiveReader, DamagedArchiveError, Root, RootKind
from doorserver.settings import Settings
from doorserver.settings.loader import SETTINGS_FILE_NAME, TomlTable, parse_toml, read_settings_text
from doorserver.utils.errors import RequestError
from doorserver.utils.files import NOTEPAD_ENCODINGS, decode_text

MAX_EDITED_FILE_BYTES = 1 << 20
RELOCATED_DOORS_DIRECTORY = "doors"

_DATABASE_SETTINGS = (("database", "url"), ("database", "listen_url"))
_WRITTEN_PATH_SETTINGS = (("maintenance", "backup_directory"), ("bulletins", "directory"))
_READ_PATH_SETTINGS = (("art", "directory"), ("tls", "certificate"), ("tls", "key"))


class PlannedRoot(NamedTuple):
    root: Root
    destination: Path
    edited_text: str | None = None  # replaces the stored contents of a TOML file


@dataclass
class FileRestorePlan:
    archive: ArchiveReader | None
    board_files: list[PlannedRoot] = field(default_factory=list)
    door_paths: list[PlannedRoot] = field(default_factory=list)  # none is inside another
    notes: list[str] = field(default_factory=list)  # sentences for the preview


def plan_board_restore(archive: ArchiveReader | None, settings: Settings) -> FileRestorePlan:
    """Plan the restore of every file in `archive`. Unchanged board files are left out."""
    if archive is None or not archive.roots:
        notes = ["It holds no settings, art, keys or doors, so those stay as they are."]
        return FileRestorePlan(archive, notes=notes)
    planner = _Planner(archive, settings)
    planner.add_settings()
    planner.add_doors()
    planner.add_other_files()
    plan = planner.plan
    replaced_names = [
        str(planned.destination.relative_to(settings.data_dir))
        for planned in plan.board_files
        if os.path.lexists(planned.destination)
    ]
    if replaced_names:
        plan.notes.append(f"It replaces these files: {', '.join(replaced_names)}.")
    return plan


def plan_door_restore(
    archive: ArchiveReader, settings: Settings, door: LocalDoor
) -> FileRestorePlan:
    """Plan the restore of the files of `door` to the paths that its present door file names."""
    roots = archive.list_door_roots(door.code)
    if not roots:
        codes = ", ".join(archive.list_door_codes()) or "none"
        raise RequestError(f"{archive.path} has no files of {door.code}. Its doors are: {codes}.")
    planner = _Planner(archive, settings)
    for root in roots:
        if destination := _find_present_path(settings, root, [door]):
            planner.add_door_root(root, destination)
        else:
            planner.plan.notes.append(f"It skips {root.location}, which the door no longer uses.")
    return planner.plan


def _find_present_path(settings: Settings, root: Root, doors: Iterable[LocalDoor]) -> Path | None:
    """Return the writable path of one of `doors` that corresponds to `root`, if there is one."""
    paths = []
    for door in doors:
        door_paths = list_writable_paths(settings, door)
        is_own_directory = root.kind is RootKind.DOOR_DIRECTORY and root.name == door.code
        if is_own_directory and door.directory in door_paths:
            return door.directory
        paths += door_paths
    if root.location in paths and not has_untrusted_symlink(root.location, paths):
        return root.location.resolve()
    return None


class _Planner:
    def __init__(self, archive: ArchiveReader, settings: Settings) -> None:
        self._archive = archive
        self._settings = settings
        self.plan = FileRestorePlan(archive)
        # The paths that the board reads after the restore, by section and key.
        self._read_paths: dict[tuple[str, str], Path] = {
            (section, key): settings.resolve_path(getattr(getattr(settings, section), key))
            for section, key in _READ_PATH_SETTINGS
        }
        self._door_destinations: dict[Root, Path] = {}

    def add_settings(self) -> None:
        """Add the settings file, with this machine's values for the locations in it."""
        settings = self._settings
        for root in self._list_roots(RootKind.SETTINGS)[:1]:
            document = self._parse_document(root)
            if document is None:
                self.plan.notes.append("Its settings are not valid TOML, and are not restored.")
                return
            original_text = document.as_string()
            present_table = parse_toml(
                read_settings_text(settings.file, required=False), settings.file
            )
            self._localize_settings(document, present_table)
            destination = settings.data_dir / SETTINGS_FILE_NAME
            if settings.file.parent == settings.data_dir:
                destination = settings.file
            else:
                self.plan.notes.append(
                    f"{settings.file} stays as it is. The backup's settings go to {destination}."
                )
            if destination == settings.file:
                for section, key in _READ_PATH_SETTINGS:
                    section_model = type(getattr(settings, section))
                    value = (
                        _get_value(document, section, key)
                        or section_model.model_fields[key].default
                    )
                    self._read_paths[section, key] = self._resolve_setting(value)
            text = document.as_string()
            self._add_board_file(root, destination, None if text == original_text else text)

    def add_doors(self) -> None:
        settings = self._settings
        present_doors = list_local_doors(settings)
        codes = self._archive.list_door_codes()
        roots = [root for code in codes for root in self._archive.list_door_roots(code)]
        for root in sorted(roots, key=lambda root: len(root.location.parts)):
            if not DOOR_CODE_PATTERN.fullmatch(root.name):
                raise DamagedArchiveError(self._archive.path, f"{root.name!r} is not a door's code")
            destination = _find_present_path(settings, root, present_doors)
            self.add_door_root(root, destination or self._choose_door_destination(root))
        for root in self._list_roots(RootKind.DOOR_FILE):
            destination = get_hosted_directory(settings) / root.name
            self._add_board_file(root, destination, self._edit_door_file(root))

    def add_door_root(self, root: Root, destination: Path) -> None:
        self._door_destinations[root] = destination
        plan = self.plan
        if not any(destination.is_relative_to(other.destination) for other in plan.door_paths):
            plan.door_paths = [
                other
                for other in plan.door_paths
                if not other.destination.is_relative_to(destination)
            ]
            plan.door_paths.append(PlannedRoot(root, destination))
        saved_on = get_board_date(self._settings, root.saved_at)
        plan.notes.append(
            f"It puts the files of {root.name}, as they were on {saved_on}, in {destination}."
        )

    def add_other_files(self) -> None:
        for root in self._list_roots(RootKind.HOST_KEY):
            self._add_board_file(root, self._settings.data_dir / root.name)
        for root in self._list_roots(RootKind.ART):
            self._add_board_file(root, self._read_paths["art", "directory"] / root.name)
        for root in self._list_roots(RootKind.PROFILE):
            self._add_board_file(root, get_profile_directory(self._settings) / root.name)
        for root in self._list_roots(RootKind.TLS):
            destination = self._read_paths.get(("tls", root.name))
            # A certificate that is present has been renewed, if it differs.
            if destination and not os.path.lexists(destination):
                self._add_board_file(root, destination)

    def _list_roots(self, kind: RootKind) -> list[Root]:
        roots = [root for root in self._archive.roots if root.kind is kind]
        for root in roots:
            if not any(fnmatchcase(root.name, pattern) for pattern in FILE_PATTERNS.get(kind, "*")):
                raise DamagedArchiveError(
                    self._archive.path, f"the name {root.name!r} is not allowed"
                )
        return roots

    def _add_board_file(self, root: Root, destination: Path, text: str | None = None) -> None:
        if self._has_contents(destination, root, text):
            return
        data_dir = self._settings.data_dir
        if (
            destination.is_relative_to(data_dir)
            and is_inside(destination.parent, data_dir)
            and not destination.is_dir()
        ):
            self.plan.board_files.append(PlannedRoot(root, destination, text))
        else:
            self.plan.notes.append(
                f"It skips {destination}, which is not a file in the data directory."
            )

    def _has_contents(self, path: Path, root: Root, text: str | None) -> bool:
        """Return whether the file at `path` already has `text`, or else the contents of `root`."""
        chunks = [text.encode()] if text else self._archive.iter_root_chunks(root)
        try:
            if not path.is_file():
                return False
            with path.open("rb") as file:
                return all(file.read(len(chunk)) == chunk for chunk in chunks) and not file.read(1)
        except OSError:
            return False

    def _localize_settings(self, document: tomlkit.TOMLDocument, present_table: TomlTable) -> None:
        """Replace each location in `document` that is not this board's with the present value."""
        for section, key in (*_DATABASE_SETTINGS, *_WRITTEN_PATH_SETTINGS, *_READ_PATH_SETTINGS):
            value = _get_value(document, section, key)
            present_value = _get_value(present_table, section, key)
            if value == present_value or self._is_usable_location(section, key, value):
                continue
            if not isinstance(document.get(section), dict):
                document[section] = tomlkit.table()
            table: Any = document[section]
            if present_value is None:
                del table[key]
            else:
                table[key] = present_value
            # A database URL may contain a password.
            backup_value = f", not {value!r}" if value and section != "database" else ""
            self.plan.notes.append(f"{section}.{key} keeps this machine's value{backup_value}.")

    def _is_usable_location(self, section: str, key: str, value: object) -> bool:
        if (section, key) in _DATABASE_SETTINGS or (section, key) == (
            "maintenance",
            "backup_directory",
        ):
            return False
        if value is None:
            return True
        path = self._resolve_setting(value)
        is_only_read = (section, key) in _READ_PATH_SETTINGS
        return is_inside(path, self._settings.data_dir) or (
            is_only_read and os.access(path, os.F_OK)
        )

    def _resolve_setting(self, value: object) -> Path:
        path = os.path.expanduser(str(value).strip().replace("\0", ""))  # noqa: PTH111 - never raises
        return Path(os.path.normpath(self._settings.data_dir / path))

    def _choose_door_destination(self, root: Root) -> Path:
        """Return a path in the data directory for `root`, which no present door uses."""
        for other_root, destination in self._door_destinations.items():
            if root.location.is_relative_to(other_root.location):
                return destination / root.location.relative_to(other_root.location)
        data_dir = self._settings.data_dir.resolve()
        old_data_dir = self._archive.data_directory
        if old_data_dir and root.location.is_relative_to(old_data_dir):
            path = Path(os.path.realpath(data_dir / root.location.relative_to(old_data_dir)))
            if self._is_free_for_door(path):
                return path
        parent = Path(os.path.realpath(data_dir / RELOCATED_DOORS_DIRECTORY))
        if not self._is_free_for_door(parent / root.name):
            raise RequestError(
                f"The door {root.name} cannot be restored:"
                f" {parent} is not a directory for doors in the data directory."
            )
        names = (root.name if number == 1 else f"{root.name}-{number}" for number in count(1))
        return next(
            path
            for path in map(parent.joinpath, names)
            if not os.path.lexists(path) and path not in self._door_destinations.values()
        )

    def _is_free_for_door(self, path: Path) -> bool:
        settings = self._settings
        return (
            is_inside(path, settings.data_dir)
            and not contains_board_files(settings, path)
            and not is_inside(path, get_backup_directory(settings))
            and not path.relative_to(settings.data_dir.resolve()).parts[0].startswith(".")
        )

    def _edit_door_file(self, door_file: Root) -> str | None:
        """Return the door file with the new paths of its moved files, or None if none moved."""
        code = Path(door_file.name).stem.lower()
        moves = {root: path for root, path in self._door_destinations.items() if root.name == code}
        document = self._parse_document(door_file) if moves else None
        if document is None:
            return None
        original_text = document.as_string()
        for root, destination in moves.items():
            if root.location != destination:
                _replace_path_prefix(document, str(root.location), str(destination))
            directory = self._resolve_setting(document.get("directory", ""))
            if root.kind is RootKind.DOOR_DIRECTORY and os.path.realpath(directory) != str(
                destination
            ):
                document["directory"] = str(destination)
        return None if document.as_string() == original_text else document.as_string()

    def _parse_document(self, root: Root) -> tomlkit.TOMLDocument | None:
        """Parse the TOML file `root`, or return None if it is invalid or too large."""
        if root.size_bytes > MAX_EDITED_FILE_BYTES:
            return None
        data = b"".join(self._archive.iter_root_chunks(root))
        text = re.sub(r"\r\n?", "\n", decode_text(data, NOTEPAD_ENCODINGS)).rstrip("\x1a\0")
        try:
            parse_toml(text, root.location)  # applies the limits of a settings file
            return tomlkit.parse(text)
        except (RequestError, TOMLKitError, RecursionError):
            return None


def _get_value(table: TomlTable, section: str, key: str) -> object:
    values = table.get(section)
    return values.get(key) if isinstance(values, dict) else None


def _replace_path_prefix(container: Any, old_path: str, new_path: str) -> None:
    """Replace `old_path` where it begins a path in a string of the TOML table or array."""
    pattern = re.compile(rf"(?<![\w./-]){re.escape(old_path)}(?![\w.-])")
    for key in list(container) if isinstance(container, dict) else range(len(container)):
        value = container[key]
        if isinstance(value, dict | list):
            _replace_path_prefix(value, old_path, new_path)
        elif isinstance(value, str) and pattern.search(value):
            container[key] = pattern.sub(lambda _: new_path, str(value))
