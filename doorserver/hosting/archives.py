"""Extraction of doors' archives, with path validation and size limits."""

import os
import re
from datetime import tzinfo
from pathlib import Path, PurePosixPath

from doorserver.hosting.archive_readers import ArchiveMember, open_members
from doorserver.hosting.sandbox import BYTES_PER_MIB, has_untrusted_symlink
from doorserver.utils.errors import RequestError

# Archives are extracted beside the database, and must not fill its disk.
MAX_UNPACKED_MIB = 1024
MAX_UNPACKED_FILE_COUNT = 20_000
MAX_PATH_DEPTH = 32
NATIVE_PROGRAM_SIGNATURES = (b"\x7fELF", b"#!")

_COPY_CHUNK_BYTES = BYTES_PER_MIB
_EXECUTABLE_FILE_MODE = 0o755


def normalize_member_path(name: str) -> PurePosixPath:
    """Return the member `name` as a relative path, without any drive letter or leading slash.

    Raise `RequestError` if it has a `..` component or more than `MAX_PATH_DEPTH` components.
    """
    path = PurePosixPath(re.sub(r"^([A-Za-z]:)?/*", "", name.replace("\\", "/")))
    if ".." in path.parts:
        raise RequestError(f"member {name!r} has a path outside the door's directory")
    if len(path.parts) > MAX_PATH_DEPTH:
        raise RequestError(f"member {name[:80]!r} is more than {MAX_PATH_DEPTH} directories deep")
    return path


class ArchiveExtractor:
    """Extracts archives inside `root`. The limits apply to the total of all of them."""

    def __init__(self, root: Path, timezone: tzinfo) -> None:
        self._root = root
        self._timezone = timezone
        self._total_bytes = 0
        self._file_count = 0

    def extract(self, source: Path, output_directory: Path) -> None:
        """Copy the members of the archive or directory `source` into `output_directory`.

        Raise `RequestError` on failure. The caller removes whatever has been written.
        """
        is_nested = source.is_relative_to(self._root)
        try:
            with open_members(source, self._timezone) as members:
                for member in members:
                    self._check_limits(member)
                    self._write_member(member, output_directory)
        except Exception as error:  # each compression method raises its own exception types
            reason = error.strerror if isinstance(error, OSError) else None
            reason = reason or str(error) or "it is truncated"
            source_name = f"The inner archive {source.name!r}" if is_nested else source
            raise RequestError(f"{source_name} cannot be unpacked: {reason}.") from None

    def _check_limits(self, member: ArchiveMember) -> None:
        self._total_bytes += member.size_bytes
        self._file_count += 1
        if (
            self._total_bytes > MAX_UNPACKED_MIB * BYTES_PER_MIB
            or self._file_count > MAX_UNPACKED_FILE_COUNT
        ):
            raise RequestError(
                f"it contains more than {MAX_UNPACKED_MIB:,} MiB"
                f" or {MAX_UNPACKED_FILE_COUNT:,} files"
            )

    def _write_member(self, member: ArchiveMember, output_directory: Path) -> None:
        path = output_directory / normalize_member_path(member.name)
        if has_untrusted_symlink(path, [self._root]):  # made by an earlier install command
            raise RequestError(f"member {member.name!r} would be written through a symbolic link")
        if member.is_directory:
            path.mkdir(parents=True, exist_ok=True)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # it may be the archive that is being read
        with member.open_stream() as stream, path.open("xb+") as file:
            while remaining_bytes := member.size_bytes - file.tell():
                if not file.write(stream.read(min(remaining_bytes, _COPY_CHUNK_BYTES))):
                    raise RequestError(f"member {member.name!r} is truncated")
            file.seek(0)
            # An archive made on DOS or Windows has no execute bits.
            if member.is_executable or file.read(4).startswith(NATIVE_PROGRAM_SIGNATURES):
                path.chmod(_EXECUTABLE_FILE_MODE)
        if member.modified_timestamp is not None:
            os.utime(path, (member.modified_timestamp, member.modified_timestamp))
