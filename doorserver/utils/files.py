"""File helpers: text decoding, temporary files and atomic replacement."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from doorserver.utils.errors import RequestError

PRIVATE_FILE_MODE = 0o600
PUBLIC_FILE_MODE = 0o644
MAX_PEM_FILE_BYTES = 256 * 1024  # a key or a certificate chain
NOTEPAD_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# An older temporary file was left behind by a killed process.
_TEMP_FILE_MAX_AGE_SECONDS = 24 * 3600
TEMP_FILE_PREFIX = ".doorserver-draft-"


def read_limited_file(path: Path, max_bytes: int) -> bytes:
    """Return the content of `path`. Raise `RequestError` if it is larger than `max_bytes`."""
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise RequestError(f"{path} is too large: the limit is {max_bytes // 1024:,} KiB.")
    return data


@contextmanager
def create_temp_file(directory: Path) -> Iterator[Path]:
    """Yield an empty owner-only file in `directory`, then delete it and any SQLite sidecars.

    Stale temporary files in `directory` are deleted first.
    """
    for leftover_path in directory.glob(f"{TEMP_FILE_PREFIX}*"):
        with suppress(OSError):
            if time.time() - leftover_path.stat().st_mtime > _TEMP_FILE_MAX_AGE_SECONDS:
                leftover_path.unlink()
    try:
        descriptor, name = tempfile.mkstemp(prefix=TEMP_FILE_PREFIX, dir=directory)
    except OSError as error:
        raise RequestError(f"Nothing can be written in {directory}: {error.strerror}.") from None
    os.close(descriptor)
    try:
        yield Path(name)
    finally:
        for sqlite_path in list_sqlite_files(Path(name)):
            sqlite_path.unlink(missing_ok=True)


@contextmanager
def replace_atomically(path: Path, mode: int) -> Iterator[Path]:
    """Yield a temporary file that replaces `path`, with `mode`, if the block succeeds."""
    with create_temp_file(path.parent) as temp_path:
        yield temp_path
        temp_path.chmod(mode)
        temp_path.replace(path)


def create_file_if_missing(path: Path, build_content: Callable[[], bytes]) -> None:
    """Atomically create an owner-only `path` from `build_content()`, unless it exists.

    If several processes race, the first one's file is kept.
    """
    if path.exists():
        return
    with create_temp_file(path.parent) as temp_path, temp_path.open("wb") as file:
        file.write(build_content())
        file.flush()
        sync_to_disk(file.fileno())
        with suppress(FileExistsError):
            os.link(temp_path, path)


def sync_to_disk(descriptor: int) -> None:
    """Flush `descriptor` to storage, including the drive's cache, which macOS `fsync` skips."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # network file systems may not support it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def decode_text(data: bytes, encodings: Sequence[str]) -> str:
    """Decode `data` with the detected member of `encodings`, or the last if none matches."""
    if data.isascii() and b"\0" not in data:  # avoids chardet, which costs 0.15 s and 30 MiB
        return data.decode()
    import chardet

    # Trim DOS end-of-file padding, and append spaces so that chardet does not accept a final high
    # byte as truncated UTF-8.
    sample = data[: len(data.rstrip(b"\x1a\0")) + 1] + b"  "
    fallback_encoding = encodings[-1]
    detection = chardet.detect(
        sample,
        include_encodings=encodings,
        no_match_encoding=fallback_encoding,
        max_bytes=len(sample),
    )
    return data.decode(detection["encoding"] or fallback_encoding, "replace")


def list_sqlite_files(path: Path) -> list[Path]:
    return [path.with_name(path.name + suffix) for suffix in ("", "-wal", "-shm", "-journal")]
