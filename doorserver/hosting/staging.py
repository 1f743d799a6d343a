"""The temporary directory in which a door is unpacked and prepared until it is complete."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from zoneinfo import ZoneInfo

from doorserver.hosting.archive_readers import is_archive
from doorserver.hosting.archives import ArchiveExtractor
from doorserver.hosting.autodetect import find_programs, is_utility_program
from doorserver.hosting.door_loader import get_hosted_directory, has_door
from doorserver.hosting.door_profiles import DoorProfile, match_profile
from doorserver.hosting.sandbox import remove_tree
from doorserver.settings import Settings
from doorserver.utils.errors import RequestError

MAX_ARCHIVE_NESTING = 3  # levels of archive inside the sysop's archive

_STAGING_PREFIX = ".installing-"
# An older staging directory was left behind by a killed process.
_STAGING_MAX_AGE_SECONDS = 24 * 3600
_IGNORED_DIRECTORY_NAMES = ("__MACOSX",)


class StagingDirectory:
    """A directory that `commit` renames to `hosted/CODE`."""

    def __init__(self, settings: Settings, path: Path, destination: Path) -> None:
        self._settings = settings
        self.path = path
        self._destination = destination
        self.is_committed = False
        self.extractor = ArchiveExtractor(path, ZoneInfo(settings.board.timezone))

    def unpack_door(self, source: Path, profiles: Collection[DoorProfile]) -> Path:
        """Extract `source`, and return the directory that contains the door's programs.

        Inner archives are extracted only while no door has appeared, because those that accompany a
        door hold its add-ons or source code.
        """
        self.extractor.extract(source, self.path)
        directory = find_door_directory(self.path, profiles)
        extracted_archives: set[Path] = set()
        nesting_level = 0
        while not _contains_door(directory, profiles):
            files = {path for path in directory.glob("*") if path.is_file()}
            archives = sorted(filter(is_archive, files - extracted_archives))
            if not archives:
                break
            nesting_level += 1
            if nesting_level > MAX_ARCHIVE_NESTING:
                raise RequestError(
                    f"{source} cannot be unpacked: its archives are nested more than"
                    f" {MAX_ARCHIVE_NESTING} deep."
                )
            for archive in archives:
                self.extractor.extract(archive, directory)
            extracted_archives.update(archives)
            directory = find_door_directory(directory, profiles)
        return directory

    def commit(self, door_directory: Path) -> str:
        """Move the files into place, and return `door_directory` as a `directory` setting.

        The setting is relative to the data directory, so it stays valid if that is moved.
        """
        self.path.rename(self._destination)
        self.is_committed = True
        final_directory = self._destination / door_directory.relative_to(self.path)
        return str(final_directory.relative_to(self._settings.data_dir))


@contextmanager
def create_staging_directory(settings: Settings, code: str) -> Iterator[StagingDirectory]:
    """Yield an empty staging directory. Its files are kept only if the door's file is written."""
    hosted_directory = get_hosted_directory(settings)
    destination = hosted_directory / code
    if destination.exists():
        raise RequestError(
            f"{destination} exists already. Give that directory as the source, or move it away."
        )
    hosted_directory.mkdir(mode=0o700, exist_ok=True)
    for stale_path in hosted_directory.glob(f"{_STAGING_PREFIX}*"):
        with suppress(OSError):
            if time.time() - stale_path.stat().st_mtime > _STAGING_MAX_AGE_SECONDS:
                remove_tree(stale_path)
    path = Path(mkdtemp(prefix=_STAGING_PREFIX, dir=hosted_directory)).resolve()
    staging = StagingDirectory(settings, path, destination)
    try:
        yield staging
    finally:
        remove_tree(path)
        if staging.is_committed and not has_door(settings, code):
            remove_tree(destination)


def find_door_directory(root: Path, profiles: Collection[DoorProfile]) -> Path:
    """Return the directory of the door in `root`, descending while there is one subdirectory.

    If there is no door, return the outermost of those directories that has an archive, or `root`.
    """
    chain = [root]
    while len(subdirectories := _list_subdirectories(chain[-1])) == 1:
        chain += subdirectories
    recognized = [path for path in chain + subdirectories if match_profile(profiles, path)]
    if len(recognized) == 1:
        return recognized[0]
    for directory in chain:
        if _contains_door(directory, ()):
            return directory
    for directory in chain:
        if any(path.is_file() and is_archive(path) for path in directory.glob("*")):
            return directory
    return root


def _list_subdirectories(directory: Path) -> list[Path]:
    return [
        path
        for path in sorted(directory.glob("*"))
        if path.is_dir() and not path.is_symlink() and path.name not in _IGNORED_DIRECTORY_NAMES
    ]


def _contains_door(directory: Path, profiles: Collection[DoorProfile]) -> bool:
    has_main_program = not all(map(is_utility_program, find_programs(directory)))
    return has_main_program or match_profile(profiles, directory) is not None
