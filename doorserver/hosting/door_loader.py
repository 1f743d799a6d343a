"""Finding, loading and validating door files, which are reread on every use."""

import fnmatch
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from doorserver.hosting.door_config import (
    DOOR_CLASSES_BY_KIND,
    DOOR_CODE_PATTERN,
    Door,
    DosDoor,
    NativeDoor,
    RemoteDoor,
)
from doorserver.settings import Settings
from doorserver.settings.loader import (
    TomlTable,
    describe_validation_error,
    parse_toml,
    read_settings_text,
)
from doorserver.utils.errors import RequestError, format_suggestion

_BULLETIN_HEADER_PATTERN = re.compile(r"^[ \t]*\[\[bulletins\]\]", re.MULTILINE)
# Error messages never include the values of these keys.
_SECRET_KEYS = ("secret", "password", "environment")


class DoorCatalog(NamedTuple):
    doors: dict[str, Door]  # by code
    errors: dict[str, str]  # the error message of each invalid file, by code


class InvalidDoorSettingError(RequestError):
    """An invalid or missing value for `key` in a door file.

    If `bulletin_index` is given, `key` is in that one of the file's `[[bulletins]]` tables.
    """

    def __init__(self, key: str, message: str, bulletin_index: int | None = None) -> None:
        super().__init__(message)
        self.key = key
        self.bulletin_index = bulletin_index


def get_hosted_directory(settings: Settings) -> Path:
    return settings.data_dir / "hosted"


def list_door_files(settings: Settings) -> dict[str, Path]:
    """Return the door files by lower-case code, excluding hidden files such as editor backups."""
    directory = get_hosted_directory(settings)
    try:
        names = os.listdir(directory)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}
    return dict(_build_door_paths(directory, tuple(names)))


@lru_cache(maxsize=1)  # building and sorting the paths costs ten times as much as listing them
def _build_door_paths(directory: Path, names: tuple[str, ...]) -> dict[str, Path]:
    paths = (directory / name for name in sorted(fnmatch.filter(names, "[!.]*.[tT][oO][mM][lL]")))
    return {path.stem.lower(): path for path in paths}


def has_door(settings: Settings, code: str) -> bool:
    return code.lower() in list_door_files(settings)


def find_door_file(settings: Settings, code: str) -> Path:
    files = list_door_files(settings)
    if code.lower() not in files:
        hint = format_suggestion(code, files) or " `doorserver hosted add` adds one."
        raise RequestError(f"There is no hosted door {code!r}.{hint}")
    return files[code.lower()]


def load_door_catalog(settings: Settings) -> DoorCatalog:
    catalog = DoorCatalog({}, {})
    for code, path in list_door_files(settings).items():
        try:
            catalog.doors[code] = load_door(settings, path)
        except RequestError as error:
            catalog.errors[code] = str(error)
    return catalog


def load_door(settings: Settings, path: Path) -> Door:
    """Load the door file at `path`. Raise `RequestError` with the file and line if invalid."""
    text = read_settings_text(path)
    try:
        return build_door(settings, path.stem.lower(), parse_toml(text, path))
    except InvalidDoorSettingError as error:
        raise RequestError(describe_door_setting_error(error, path, text)) from None


def describe_door_setting_error(error: InvalidDoorSettingError, path: Path, text: str) -> str:
    """Prefix `error` with `path`, and with the line of its key in the file's `text`."""
    offset = _find_key_offset(text, error.key) if error.key else None
    if error.bulletin_index is not None:
        headers = list(_BULLETIN_HEADER_PATTERN.finditer(text))
        if error.bulletin_index < len(headers):
            table_offset = headers[error.bulletin_index].start()
            offset = _find_key_offset(text, error.key, table_offset)
        else:  # the tables are inline
            offset = _find_key_offset(text, "bulletins")
    if offset is None:
        return f"{path}: {error}"
    line_number = text.count("\n", 0, offset) + 1
    return f"{path}, line {line_number}: {error}"


def _find_key_offset(text: str, key: str, start_offset: int = 0) -> int | None:
    """Return the offset of the first line of `text`, from `start_offset`, that sets `key`."""
    pattern = re.compile(rf"^[ \t]*[\"'\[]*{re.escape(key)}[\"']?[ \t]*[=.\]]", re.MULTILINE)
    key_match = pattern.search(text, start_offset)
    return key_match.start() if key_match else None


def build_door(settings: Settings, code: str, table: TomlTable) -> Door:
    """Validate the parsed door file `table`, and return the door with absolute paths.

    Raise `InvalidDoorSettingError` for the first invalid key.
    """
    if not DOOR_CODE_PATTERN.fullmatch(code):
        raise InvalidDoorSettingError("code", "a door's code is up to 32 letters, digits, - and _.")
    kind = str(table.get("kind", "")).strip().lower()
    if kind not in DOOR_CLASSES_BY_KIND:
        hint = format_suggestion(kind, DOOR_CLASSES_BY_KIND)
        raise InvalidDoorSettingError("kind", f'kind should be "native", "dos" or "remote".{hint}')
    door_class = DOOR_CLASSES_BY_KIND[kind]
    known_keys = [key for key in door_class.model_fields if key != "code"]
    for key in table:
        if key not in known_keys:
            hint = format_suggestion(key, known_keys, 0.6)
            raise InvalidDoorSettingError(key, f"a {kind} door has no setting {key}.{hint}")
    try:
        door = door_class.model_validate(table | {"code": code, "kind": kind})
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
        key = str(error["loc"][0])
        bulletin_index = None
        if key == "bulletins" and len(error["loc"]) > 1:
            bulletin_index = int(error["loc"][1])
        if key == "bulletins" and error["type"] != "value_error":
            message = "each [[bulletins]] table needs a title and a file, and has no other setting."
            raise InvalidDoorSettingError(key, message, bulletin_index) from None
        if error["type"] == "missing":
            raise InvalidDoorSettingError(key, f"a {kind} door needs {key}.") from None
        summary = "is invalid" if key in _SECRET_KEYS else f"cannot be {error['input']!r}"
        reason = describe_validation_error(error, door_class)
        raise InvalidDoorSettingError(key, f"{key} {summary}: {reason}", bulletin_index) from None
    if isinstance(door, RemoteDoor):
        return _validate_remote_door(door)
    return _resolve_door_paths(settings, door)


def _validate_remote_door(door: RemoteDoor) -> RemoteDoor:
    if "\0" in door.secret.get_secret_value():
        raise InvalidDoorSettingError("secret", "secret contains a NUL character.")
    if door.protocol == "doorparty":
        for key in ("username", "password", "host_key"):
            if not getattr(door, key):
                raise InvalidDoorSettingError(
                    key, f"a doorparty link needs {key}, which `hosted add` writes."
                )
    return door


def _resolve_door_paths(settings: Settings, door: NativeDoor | DosDoor) -> Door:
    # `Path.resolve` would raise on a symlink loop.
    directory = Path(os.path.realpath(settings.resolve_path(door.directory)))
    if get_hosted_directory(settings).resolve().is_relative_to(directory):
        raise InvalidDoorSettingError(
            "directory", "directory contains the board's data directory. Use a separate one."
        )
    paths: dict[str, object] = {"directory": directory}
    if isinstance(door, NativeDoor):
        for key in ("read", "write"):
            granted_paths = tuple(map(settings.resolve_path, getattr(door, key)))
            paths[key] = granted_paths
            # The door could replace a path in its own directory with a symlink to any target.
            if any(path.is_relative_to(directory) for path in granted_paths):
                raise InvalidDoorSettingError(
                    key, f"{key} is for paths outside the door's own directory."
                )
    elif door.drop_file.upper() == "BBSDEV.DRP":
        raise InvalidDoorSettingError("drop_file", "BBSDEV.DRP is for native doors only.")
    elif door.fossil:
        paths["fossil"] = directory / door.fossil.expanduser()
    return door.model_copy(update=paths)
