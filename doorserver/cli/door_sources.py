"""The source of `hosted add`: a link, an archive, a directory or a system package."""

from pathlib import Path

from doorserver.cli.console import print_stderr
from doorserver.cli.door_wizard import SOURCE_HELP, DoorWizard
from doorserver.hosting.autodetect import find_programs, read_door_name
from doorserver.hosting.door_config import Door, NativeDoor
from doorserver.hosting.door_loader import get_hosted_directory
from doorserver.hosting.door_profiles import DoorProfile, load_profile_catalog, match_profile
from doorserver.hosting.installer import add_door, apply_profile
from doorserver.hosting.runners.native import check_native_program
from doorserver.hosting.staging import (
    StagingDirectory,
    create_staging_directory,
    find_door_directory,
)
from doorserver.services.installation import Installation
from doorserver.settings.loader import TomlTable
from doorserver.utils.errors import DoorError, RequestError


def add_door_from_source(
    installation: Installation,
    code: str,
    source: str | None,
    *,
    accept_defaults: bool,
    ignore_profiles: bool,
) -> Door:
    """Install the door at `source` as `code`.

    If `source` is None, use the package profile named `code`, or else prompt for a source.
    """
    settings = installation.settings
    wizard = DoorWizard(settings, code, accept_defaults)
    profiles, profile_errors = ({}, {}) if ignore_profiles else load_profile_catalog(settings)
    package_profiles = {name: profile for name, profile in profiles.items() if profile.package}
    if not source and code not in package_profiles and not profile_errors:
        source = wizard.read_source()
    if source and "://" in source:
        return add_door(installation, code, wizard.collect_remote_settings(source))
    if profile_errors:  # the invalid profile may be this door's
        reason = " ".join(profile_errors.values())
        raise RequestError(f"Nothing was added, because a profile is invalid. {reason}")
    path = Path(source or code).expanduser().absolute()
    installer = _LocalDoorInstaller(installation, code, wizard, list(profiles.values()))
    if (source or code) in package_profiles:
        return installer.add_package(package_profiles[source or code])
    if path.is_file():
        return installer.add_archive(path)
    if path.is_dir():
        return installer.add_directory(path)
    raise RequestError(f"There is nothing at {path}. Give {SOURCE_HELP}.")


class _LocalDoorInstaller:
    def __init__(
        self, installation: Installation, code: str, wizard: DoorWizard, profiles: list[DoorProfile]
    ) -> None:
        self._installation = installation
        self._settings = installation.settings
        self._code = code
        self._wizard = wizard
        self._profiles = profiles

    def add_archive(self, archive: Path) -> Door:
        with create_staging_directory(self._settings, self._code) as staging:
            directory = staging.unpack_door(archive, self._profiles)
            if profile := match_profile(self._profiles, directory):
                door_settings = self._apply_profile(profile, directory)
            elif not any(find_programs(path) for path in (directory, *directory.rglob("*/"))):
                raise RequestError(
                    f"Nothing was added: {archive} contains no DOS or Linux program."
                )
            else:
                print_stderr("No profile matches this door, so its settings are a guess.")
                name = read_door_name(directory) or read_door_name(staging.path)
                door_settings = self._wizard.collect_local_settings(directory, name)
            return self._commit(staging, directory, door_settings)

    def add_directory(self, source_directory: Path) -> Door:
        """Add the door in place, unless a profile would modify files outside `hosted/`.

        Such a door is copied, since another BBS may depend on its configuration files.
        """
        directory = find_door_directory(source_directory, self._profiles).resolve()
        profile = match_profile(self._profiles, directory)
        if not profile:
            name = read_door_name(source_directory)
            door_settings = self._wizard.collect_local_settings(source_directory, name)
            return add_door(self._installation, self._code, door_settings)
        if directory.is_relative_to(get_hosted_directory(self._settings).resolve()):
            return add_door(self._installation, self._code, self._apply_profile(profile, directory))
        with create_staging_directory(self._settings, self._code) as staging:
            print_stderr(f"Copying {directory}, which is left unchanged.")
            staging.extractor.extract(directory, staging.path)
            return self._commit(staging, staging.path, self._apply_profile(profile, staging.path))

    def add_package(self, profile: DoorProfile) -> Door:
        """Add a door whose program is installed system-wide, with a directory for its saves."""
        assert isinstance(profile.door, NativeDoor)
        try:
            check_native_program(profile.door, profile.door.command[0])
        except DoorError as error:
            raise RequestError(f"{error} Install the {profile.package} package.") from None
        directory = get_hosted_directory(self._settings) / self._code
        if directory.is_dir():  # kept by `hosted remove`
            return add_door(self._installation, self._code, self._apply_profile(profile, directory))
        with create_staging_directory(self._settings, self._code) as staging:
            return self._commit(staging, staging.path, self._apply_profile(profile, staging.path))

    def _apply_profile(self, profile: DoorProfile, directory: Path) -> TomlTable:
        print_stderr(f"Installing {profile.door.name}, with the profile {profile.path.stem}.")
        door_settings = apply_profile(self._installation, self._code, profile, directory)
        if door_settings.get("nodes", 1) != profile.door_settings.get("nodes", 1):
            print_stderr("It has one node, because sharing its files safely needs DOSBox-X.")
        return door_settings

    def _commit(self, staging: StagingDirectory, directory: Path, door_settings: TomlTable) -> Door:
        directory_setting = staging.commit(directory)
        print_stderr(f"Its files are in {self._settings.resolve_path(Path(directory_setting))}.")
        door_settings = door_settings | {"directory": directory_setting}
        return add_door(self._installation, self._code, door_settings)
