"""Readers that list the members of a door's archive or directory in one common form.

No reader writes a file, so `archives.py` alone validates paths and enforces limits.
"""

import io
import os
import re
import shutil
import stat
import subprocess
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from doorserver.utils.errors import RequestError

_SEVEN_ZIP_PROGRAM_NAMES = ("7zz", "7z")
_SEVEN_ZIP_LIST_TIMEOUT_SECONDS = 60
_ZIP_UNIX_MODE_SHIFT = 16  # the Unix mode is in the high 16 bits of `ZipInfo.external_attr`
_ZIP_ENCRYPTED_FLAG = 0x1
_SUPPORTED_ZIP_METHODS = (
    zipfile.ZIP_STORED,
    zipfile.ZIP_DEFLATED,
    zipfile.ZIP_BZIP2,
    zipfile.ZIP_LZMA,
)
# The signature of an ARJ or LZH archive, or of the DOS stub of a self-extracting one.
_ARJ_OR_LZH_PATTERN = re.compile(
    rb"\x60\xea|..-l[hz][0-9ds]-|MZ.{26}RJSX|MZ.{30,60}(?i:lh).*SFX", re.S
)
_SIGNATURE_BYTES = 128


class ArchiveMember(NamedTuple):
    name: str  # as stored, not yet validated
    is_directory: bool
    size_bytes: int
    modified_timestamp: float | None
    is_executable: bool
    # Members must be opened in order, and exactly `size_bytes` read from each.
    open_stream: Callable[[], AbstractContextManager[IO[bytes]]]


def is_archive(path: Path) -> bool:
    """Return whether the file at `path` is an archive, judging by its contents."""
    return zipfile.is_zipfile(path) or _is_arj_or_lzh(path) or _is_tar(path)


def open_members(path: Path, timezone: tzinfo) -> AbstractContextManager[Iterator[ArchiveMember]]:
    """Open the archive or directory at `path`. DOS file times are interpreted in `timezone`."""
    if path.is_dir():
        return nullcontext(_iterate_directory(path, path))
    if _is_tar(path):
        return _open_tar(path)
    if _is_arj_or_lzh(path):
        return _open_with_seven_zip(path, timezone, "an ARJ or LZH archive")
    if not zipfile.is_zipfile(path):
        raise RequestError("it is not a complete zip, tar, ARJ or LZH archive")
    with zipfile.ZipFile(path) as zip_file:
        entries = zip_file.infolist()
    if any(entry.flag_bits & _ZIP_ENCRYPTED_FLAG for entry in entries):
        raise RequestError("it is encrypted")
    if any(entry.compress_type not in _SUPPORTED_ZIP_METHODS for entry in entries):
        return _open_with_seven_zip(path, timezone, "a zip file with PKZIP 1 compression")
    return _open_zip(path, timezone)


def _is_arj_or_lzh(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_ARJ_OR_LZH_PATTERN.match(file.read(_SIGNATURE_BYTES)))


def _is_tar(path: Path) -> bool:
    try:
        with tarfile.open(path) as tar_file:
            return tar_file.next() is not None  # any file that starts with NULs is an empty tar
    except (tarfile.TarError, EOFError):
        return False


def _iterate_directory(root: Path, directory: Path) -> Iterator[ArchiveMember]:
    for path in sorted(directory.iterdir()):
        # Copying such a link's target could put the board's database or keys in the sandbox.
        if not Path(os.path.realpath(path)).is_relative_to(root.resolve()):
            raise RequestError(f"{path.relative_to(root)} is a link that leads outside it")
        status = path.stat()
        is_directory = stat.S_ISDIR(status.st_mode)
        if is_directory or stat.S_ISREG(status.st_mode):
            yield ArchiveMember(
                str(path.relative_to(root)),
                is_directory,
                0 if is_directory else status.st_size,
                status.st_mtime,
                bool(status.st_mode & stat.S_IXUSR),
                partial(io.FileIO, path),
            )
        if is_directory:
            yield from _iterate_directory(root, path)


@contextmanager
def _open_zip(path: Path, timezone: tzinfo) -> Iterator[Iterator[ArchiveMember]]:
    with zipfile.ZipFile(path) as zip_file:
        yield (
            ArchiveMember(
                entry.filename,
                entry.filename.endswith(("/", "\\")),
                entry.file_size,
                _parse_dos_time("{}-{}-{} {}:{}:{}".format(*entry.date_time), timezone),
                bool((entry.external_attr >> _ZIP_UNIX_MODE_SHIFT) & stat.S_IXUSR),
                partial(zip_file.open, entry),
            )
            for entry in zip_file.infolist()
        )


@contextmanager
def _open_tar(path: Path) -> Iterator[Iterator[ArchiveMember]]:
    def describe_entry(entry: tarfile.TarInfo) -> ArchiveMember:
        """Describe `entry`. A link to a file in the archive is read as a copy of that file."""
        try:
            stream = tar_file.extractfile(entry)
        except KeyError:
            raise RequestError(f"member {entry.name!r} links to a file outside it") from None
        if stream is None and not entry.isdir():
            raise RequestError(f"member {entry.name!r} is not a file or a directory")
        size_bytes = entry.size
        if stream and not entry.isfile():
            size_bytes = stream.seek(0, io.SEEK_END)
            stream.seek(0)
        return ArchiveMember(
            entry.name,
            entry.isdir(),
            size_bytes,
            entry.mtime,
            bool(entry.mode & stat.S_IXUSR),
            partial(_borrow_stream, stream or io.BytesIO()),
        )

    with tarfile.open(path) as tar_file:
        yield map(describe_entry, tar_file)


@contextmanager
def _open_with_seven_zip(
    path: Path, timezone: tzinfo, format_description: str
) -> Iterator[Iterator[ArchiveMember]]:
    """Read the members from 7-Zip's standard output, where they are concatenated."""
    program = next(filter(None, map(shutil.which, _SEVEN_ZIP_PROGRAM_NAMES)), None)
    if not program:
        raise RequestError(f"it is {format_description}, which needs the 7zip package installed")
    listing = subprocess.run(
        [program, "l", "-slt", "-ba", "--", path],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_SEVEN_ZIP_LIST_TIMEOUT_SECONDS,
        check=False,
    )
    if listing.returncode:
        raise RequestError(f"7-Zip could not list it, and exited with status {listing.returncode}")
    blocks = os.fsdecode(listing.stdout).split("\n\n")
    entries = [dict(re.findall(r"^(\w+) = (.*)$", block, re.MULTILINE)) for block in blocks]
    with subprocess.Popen(
        [program, "x", "-so", "--", path],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout
        yield (
            ArchiveMember(
                entry["Path"],
                entry.get("Folder") == "+",
                int(entry["Size"]),
                _parse_dos_time(entry.get("Modified", "").partition(".")[0], timezone),
                False,
                partial(_borrow_stream, process.stdout),
            )
            for entry in entries
            if "Path" in entry
        )
    if process.returncode:
        raise RequestError(f"it is corrupt: 7-Zip exited with status {process.returncode}")


def _parse_dos_time(text: str, timezone: tzinfo) -> float | None:
    """Return the POSIX timestamp of the local time `text`, or None if it is not a valid date."""
    try:
        return datetime.strptime(text, "%Y-%m-%d %H:%M:%S").replace(tzinfo=timezone).timestamp()
    except ValueError:
        return None


@contextmanager
def _borrow_stream(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield `stream` without closing it."""
    yield stream
