"""Door profiles: data files that say how to recognize, install and run one door.

A profile is a door's file without `directory`, plus the keys of `DoorProfile`.
docs/sysop/door-files.md documents the format.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from doorserver.hosting.autodetect import is_native_program
from doorserver.hosting.door_config import LocalDoor, RelativePattern
from doorserver.hosting.door_loader import (
    InvalidDoorSettingError,
    build_door,
    describe_door_setting_error,
    get_hosted_directory,
)
from doorserver.hosting.install_steps import InstallStep, parse_install_step
from doorserver.hosting.sandbox import find_paths_ignoring_case
from doorserver.settings import Settings
from doorserver.settings.loader import (
    TomlTable,
    describe_validation_error,
    parse_toml,
    read_settings_text,
)
from doorserver.settings.sections import Section
from doorserver.utils.errors import RequestError, format_suggestion

SHIPPED_PROFILE_DIRECTORY = Path(__file__).with_name("profiles")

_MIN_TYPO_SIMILARITY = 0.8


class _InstallSettings(Section):
    """The keys that a profile has and a door's file does not."""

    model_config = ConfigDict(extra="ignore")

    match_files: tuple[RelativePattern, ...] = ()
    package: str = Field(default="", pattern=r"^[a-z0-9+.-]*$")
    install: tuple[Annotated[Any, BeforeValidator(parse_install_step)], ...] = ()


class DoorProfile(NamedTuple):
    path: Path
    door: LocalDoor  # validated, with a placeholder directory
    door_settings: TomlTable  # as written, for the door's file
    match_files: tuple[str, ...]  # the first is the door's program
    package: str  # the system package, for a door that has no archive
    steps: tuple[InstallStep, ...]

    @property
    def is_shipped(self) -> bool:
        return self.path.parent == SHIPPED_PROFILE_DIRECTORY

    def matches_directory(self, directory: Path) -> bool:
        """Return whether `directory` has every match file, and a program of the right kind."""
        matches = [find_paths_ignoring_case(directory, pattern) for pattern in self.match_files]
        if not matches or not all(matches):
            return False
        return is_native_program(matches[0][0]) == (self.door.kind == "native")


class ProfileCatalog(NamedTuple):
    profiles: dict[str, DoorProfile]  # by lower-case file stem
    errors: dict[str, str]  # the error message of each invalid file, by lower-case file stem


def get_profile_directory(settings: Settings) -> Path:
    return settings.data_dir / "profiles"


def load_profile_catalog(settings: Settings) -> ProfileCatalog:
    """Load the shipped profiles and the sysop's, which replace shipped ones of the same name."""
    paths_by_name = {
        path.stem.lower(): path
        for directory in (SHIPPED_PROFILE_DIRECTORY, get_profile_directory(settings))
        for path in sorted(directory.glob("[!.]*.[tT][oO][mM][lL]"))
    }
    catalog = ProfileCatalog({}, {})
    for name, path in sorted(paths_by_name.items()):
        try:
            catalog.profiles[name] = _load_profile(settings, path)
        except RequestError as error:
            catalog.errors[name] = str(error)
    return catalog


def match_profile(profiles: Iterable[DoorProfile], directory: Path) -> DoorProfile | None:
    """Return the profile of the door in `directory`: the sysop's first, then the most specific."""
    return max(
        (profile for profile in profiles if profile.matches_directory(directory)),
        key=lambda profile: (not profile.is_shipped, len(profile.match_files)),
        default=None,
    )


def _load_profile(settings: Settings, path: Path) -> DoorProfile:
    text = read_settings_text(path)
    try:
        return _build_profile(settings, path, parse_toml(text, path))
    except InvalidDoorSettingError as error:
        raise RequestError(describe_door_setting_error(error, path, text)) from None


def _parse_install_settings(table: TomlTable) -> _InstallSettings:
    for key in table:
        hint = format_suggestion(key, _InstallSettings.model_fields, _MIN_TYPO_SIMILARITY)
        if hint and key not in _InstallSettings.model_fields:
            raise InvalidDoorSettingError(key, f"a profile has no setting {key}.{hint}")
    if not isinstance(table.get("install", []), list):
        raise InvalidDoorSettingError("install", "each step is an [[install]] table.")
    try:
        return _InstallSettings.model_validate(table)
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
        key = str(error["loc"][0])
        reason = describe_validation_error(error, _InstallSettings)
        if key == "install":
            message = f"install step {int(error['loc'][1]) + 1} is invalid: {reason}"
            raise InvalidDoorSettingError("", message) from None
        raise InvalidDoorSettingError(
            key, f"{key} cannot be {error['input']!r}: {reason}"
        ) from None


def _build_profile(settings: Settings, path: Path, table: TomlTable) -> DoorProfile:
    install_settings = _parse_install_settings(table)
    door_settings = {
        key: value for key, value in table.items() if key not in _InstallSettings.model_fields
    }
    if "directory" in door_settings:
        raise InvalidDoorSettingError("directory", "a profile cannot set directory.")
    if str(table.get("kind", "")).strip().lower() == "remote":
        raise InvalidDoorSettingError("kind", 'the kind of a profile is "native" or "dos".')
    code = path.stem.lower()
    directory = str(get_hosted_directory(settings) / code)
    door = build_door(settings, code, door_settings | {"directory": directory})
    assert isinstance(door, LocalDoor)
    if bool(install_settings.match_files) == bool(install_settings.package):
        raise InvalidDoorSettingError("package", "a profile needs either match_files or package.")
    if install_settings.package and door.kind != "native":
        raise InvalidDoorSettingError("package", "package is for native doors only.")
    return DoorProfile(
        path,
        door,
        door_settings,
        install_settings.match_files,
        install_settings.package,
        install_settings.install,
    )
