"""The tables in which a backup stores files, beside the tables of the board's database.

A *root* is one file, or one directory with everything under it. File contents are stored as
compressed chunks, so memory use depends on neither the size nor the number of files.
"""

import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from doorserver.db.models.base import from_epoch_ms, to_epoch_ms
from doorserver.utils.errors import RequestError
from doorserver.utils.files import TEMP_FILE_PREFIX, sync_to_disk

CHUNK_BYTES = 1 << 20
# A file changed this recently can change again without a change to its timestamps.
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9
_NO_FOLLOW_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)

DROP_ARCHIVE_TABLES = "".join(
    f"DROP TABLE IF EXISTS backup_{name};" for name in ("chunks", "entries", "roots", "info")
)
_SCHEMA = """
CREATE TABLE backup_info (created_at INTEGER, data_directory BLOB);
CREATE TABLE backup_roots (
    id INTEGER PRIMARY KEY, kind TEXT, name BLOB, location BLOB, saved_at INTEGER
);
CREATE TABLE backup_entries (
    id INTEGER PRIMARY KEY,
    root_id INTEGER REFERENCES backup_roots ON DELETE CASCADE,
    path BLOB, -- relative to the root, and empty for the root itself
    mode INTEGER,
    mtime_ns INTEGER,
    size INTEGER,
    version TEXT, -- while the backup is written: identifies the copied state of the file
    is_present INTEGER, -- while the backup is written: whether the latest scan found the file
    UNIQUE (root_id, path)
);
CREATE TABLE backup_chunks (
    entry_id INTEGER REFERENCES backup_entries ON DELETE CASCADE,
    number INTEGER,
    data BLOB, -- zlib-compressed contents of a file, or the target of a symlink
    PRIMARY KEY (entry_id, number)
);
"""


class RootKind(StrEnum):
    """The kind of a root. Its value is the phrase that `backup list` shows."""

    SETTINGS = "settings"
    ART = "art"
    HOST_KEY = "host keys"
    TLS = "TLS files"  # named after the setting: "certificate" or "key"
    DOOR_FILE = "door files"
    PROFILE = "door profiles"
    DOOR_DIRECTORY = "door directory"  # named after the door's code
    DOOR_WRITE_PATH = "door write path"  # named after the door's code


DOOR_ROOT_KINDS = (RootKind.DOOR_DIRECTORY, RootKind.DOOR_WRITE_PATH)


class Root(NamedTuple):
    id: int
    kind: RootKind
    name: str
    location: Path  # the path from which it was copied
    saved_at: datetime
    size_bytes: int


class ArchiveWriter:
    """A writer of files to the SQLite file on `connection`, which creates the tables for them.

    `on_chunk` is called after each chunk or directory entry, and may raise to cancel the backup.
    """

    def __init__(
        self,
        connection: sqlite3.Connection,
        data_dir: Path,
        now: datetime,
        on_chunk: Callable[[], None],
    ) -> None:
        self._connection = connection
        self._now = now
        self._on_chunk = on_chunk
        connection.executescript(f"PRAGMA foreign_keys=ON; {_SCHEMA}")
        connection.execute(
            "INSERT INTO backup_info VALUES (?, ?)", (to_epoch_ms(now), bytes(data_dir.resolve()))
        )

    def create_root(
        self, kind: RootKind, name: str, location: Path, saved_at: datetime | None = None
    ) -> int:
        """Add an empty root for the files at `location`, and return its id."""
        return self._insert_row(
            "INSERT INTO backup_roots VALUES (NULL, ?, ?, ?, ?)",
            (kind, os.fsencode(name), bytes(location), to_epoch_ms(saved_at or self._now)),
        )

    def delete_root(self, root_id: int) -> None:
        self._connection.execute("DELETE FROM backup_roots WHERE id = ?", (root_id,))

    def synchronize_root(self, root_id: int, location: Path) -> None:
        """Make a root equal to the files at `location`. Copy only those that changed since.

        Symlinks under `location` are stored, not followed. Sockets, pipes and devices are omitted.
        """
        execute = self._connection.execute
        execute("UPDATE backup_entries SET is_present = 0 WHERE root_id = ?", (root_id,))
        location = Path(os.path.realpath(location))
        pending_directories = []
        if self._synchronize_entry(root_id, location, location):
            pending_directories.append(location)
        while pending_directories:
            with os.scandir(pending_directories.pop()) as entries:
                for entry in entries:
                    is_draft = entry.name.startswith(TEMP_FILE_PREFIX)
                    if not is_draft and self._synchronize_entry(root_id, location, Path(entry)):
                        pending_directories.append(Path(entry))
        execute("DELETE FROM backup_entries WHERE root_id = ? AND NOT is_present", (root_id,))

    def copy_roots(self, archive: "ArchiveReader", roots: list[Root]) -> None:
        """Copy all of `roots`, or none, from the earlier backup `archive`. Keep their times."""
        with ExitStack() as rollback:
            for root in roots:
                root_id = self.create_root(root.kind, root.name, root.location, root.saved_at)
                rollback.callback(self.delete_root, root_id)
                for entry in archive.iter_entries(root):
                    entry_id = self._insert_entry(root_id, entry.path, entry.mode, entry.mtime_ns)
                    self._write_chunks(entry_id, archive.iter_chunks(entry), version=None)
            rollback.pop_all()

    def _synchronize_entry(self, root_id: int, location: Path, path: Path) -> bool:
        """Store `path` unless its present version is stored. Return whether it is a directory."""
        self._on_chunk()
        status = path.lstat()
        mode = status.st_mode
        relative_path = (
            b"" if path == location else os.fsencode(path.relative_to(location).as_posix())
        )
        version = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        is_stored = self._connection.execute(
            "UPDATE backup_entries SET is_present = 1"
            " WHERE root_id = ? AND path = ? AND version = ?",
            (root_id, relative_path, version),
        ).rowcount
        if is_stored or not (stat.S_ISDIR(mode) or stat.S_ISLNK(mode) or stat.S_ISREG(mode)):
            return stat.S_ISDIR(mode)
        is_settled = time.time_ns() - status.st_ctime_ns > _TIMESTAMP_RESOLUTION_NS
        entry_id = self._insert_entry(root_id, relative_path, mode, status.st_mtime_ns)
        self._write_chunks(entry_id, _iter_file_chunks(path, mode), version if is_settled else None)
        return stat.S_ISDIR(mode)

    def _insert_entry(self, root_id: int, path: bytes, mode: int, mtime_ns: int) -> int:
        self._connection.execute(
            "DELETE FROM backup_entries WHERE root_id = ? AND path = ?", (root_id, path)
        )
        return self._insert_row(
            "INSERT INTO backup_entries VALUES (NULL, ?, ?, ?, ?, 0, NULL, 1)",
            (root_id, path, mode, min(max(mtime_ns, 0), 2**63 - 1)),
        )

    def _write_chunks(self, entry_id: int, chunks: Iterator[bytes], version: str | None) -> None:
        size = 0
        for number, chunk in enumerate(chunks):
            self._insert_row(
                "INSERT INTO backup_chunks VALUES (?, ?, ?)",
                (entry_id, number, zlib.compress(chunk, zlib.Z_BEST_SPEED)),
            )
            size += len(chunk)
            self._on_chunk()
        self._connection.execute(
            "UPDATE backup_entries SET size = ?, version = ? WHERE id = ?",
            (size, version, entry_id),
        )

    def _insert_row(self, statement: str, values: tuple[object, ...]) -> int:
        return self._connection.execute(statement, values).lastrowid or 0


def _iter_file_chunks(path: Path, mode: int) -> Iterator[bytes]:
    if stat.S_ISLNK(mode):
        yield bytes(path.readlink())
    elif stat.S_ISREG(mode):
        # The flags apply if a door has replaced the file with a symlink or a pipe since the scan.
        with open(
            path, "rb", opener=lambda name, flags: os.open(name, flags | _NO_FOLLOW_FLAGS)
        ) as file:
            # Stop at the present size, because a door may be appending to the file.
            for _ in range(0, os.fstat(file.fileno()).st_size, CHUNK_BYTES):
                yield file.read(CHUNK_BYTES) or b""


class Entry(NamedTuple):
    id: int
    path: bytes
    mode: int
    mtime_ns: int
    size: int


class DamagedArchiveError(RequestError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} is damaged ({cause}), so use another backup.")


class ArchiveReader:
    """A reader of the files in the backup at `path`. Every stored value is untrusted.

    A backup of release 1.0.0, or a copy of a database file, has no roots and no `created_at`.
    """

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self.path = path
        self.created_at: datetime | None = None
        self.data_directory: Path | None = None  # of the board that wrote the backup
        self.roots: list[Root] = []
        schema_objects = dict(self._iter_rows("SELECT name, type FROM sqlite_master"))
        if "view" in schema_objects.values():  # a query of a view might never end
            raise RequestError(f"{path} is not a doorserver backup.")
        self.has_database = "alembic_version" in schema_objects
        if "backup_info" in schema_objects:
            try:
                self._load_index()
            except (TypeError, ValueError, OverflowError) as error:
                raise DamagedArchiveError(path, f"its list of files is invalid: {error}") from None

    def list_door_roots(self, code: str) -> list[Root]:
        return [root for root in self.roots if root.kind in DOOR_ROOT_KINDS and root.name == code]

    def list_door_codes(self) -> list[str]:
        return sorted({root.name for root in self.roots if root.kind in DOOR_ROOT_KINDS})

    def iter_entries(self, root: Root) -> Iterator[Entry]:
        """Yield the entries of `root`, each directory before its contents."""
        query = (
            "SELECT id, path, mode, mtime_ns, size FROM backup_entries"
            " WHERE root_id = ? ORDER BY path"
        )
        for row in self._iter_rows(query, root.id):
            if list(map(type, row)) != [int, bytes, int, int, int] or not 0 <= row[2] <= 0xFFFF:
                raise DamagedArchiveError(self.path, f"an entry of {root.name!r} is invalid")
            yield Entry(*row)

    def iter_chunks(self, entry: Entry) -> Iterator[bytes]:
        """Yield the contents of `entry`, and verify their checksums and total size."""
        error = DamagedArchiveError(self.path, f"{os.fsdecode(entry.path)!r} cannot be unpacked")
        remaining_bytes = entry.size
        query = "SELECT data FROM backup_chunks WHERE entry_id = ? ORDER BY number"
        for (data,) in self._iter_rows(query, entry.id):
            decompressor = zlib.decompressobj()
            try:
                chunk = decompressor.decompress(data, CHUNK_BYTES + 1)
            except (zlib.error, TypeError):
                raise error from None
            remaining_bytes -= len(chunk)
            if remaining_bytes < 0 or not decompressor.eof:
                raise error
            yield chunk
        if remaining_bytes:
            raise error

    def iter_root_chunks(self, root: Root) -> Iterator[bytes]:
        """Yield the contents of `root`, which is one file."""
        for entry in self.iter_entries(root):
            yield from self.iter_chunks(entry)

    def extract_root(self, root: Root, destination: Path) -> None:
        """Create `root` at the unused path `destination`. Write nothing outside that path."""
        destination = destination.parent.resolve() / destination.name
        for entry in self.iter_entries(root):
            name = os.fsdecode(entry.path)
            path = destination / name
            is_contained = (
                "\0" not in name
                and ".." not in path.parts
                and path.is_relative_to(destination)
                and os.path.realpath(path.parent) == str(path.parent)  # no symlink is followed
                and path.parent.is_dir()
                and not os.path.lexists(path)
            )
            if not is_contained:
                raise DamagedArchiveError(self.path, f"the path {name!r} is not allowed")
            self._extract_entry(entry, path, allow_symlink=path != destination)
        if not destination.exists():
            raise DamagedArchiveError(self.path, f"{root.name!r} has no contents")

    def _extract_entry(self, entry: Entry, path: Path, *, allow_symlink: bool) -> None:
        permissions = entry.mode & 0o777  # without the set-user-ID and set-group-ID bits
        if stat.S_ISDIR(entry.mode):
            path.mkdir()
            path.chmod(permissions | stat.S_IRWXU)
        elif stat.S_ISREG(entry.mode):
            with path.open("xb") as file:
                file.writelines(self.iter_chunks(entry))
                file.flush()
                sync_to_disk(file.fileno())
            path.chmod(permissions | stat.S_IRUSR)
            os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns))  # doors compare file dates
        else:
            target = next(self.iter_chunks(entry), b"\0")
            if not (allow_symlink and stat.S_ISLNK(entry.mode)) or b"\0" in target:
                raise DamagedArchiveError(self.path, f"{path.name!r} has an invalid file type")
            path.symlink_to(os.fsdecode(target))

    def _load_index(self) -> None:
        [(created_at, data_directory)] = self._iter_rows("SELECT * FROM backup_info LIMIT 2")
        self.created_at = from_epoch_ms(created_at)
        self.data_directory = _decode_path(data_directory)
        query = (
            "SELECT id, kind, name, location, saved_at,"
            " (SELECT total(max(size, 0)) FROM backup_entries WHERE root_id = backup_roots.id)"
            " FROM backup_roots ORDER BY id"
        )
        for root_id, kind, name, location, saved_at_ms, size in self._iter_rows(query):
            saved_at = from_epoch_ms(saved_at_ms)
            name = os.fsdecode(name)
            if saved_at is None or name in ("", "..") or _decode_path(name).name != name:
                raise ValueError(f"the name {name!r} is not allowed")
            self.roots.append(
                Root(root_id, RootKind(kind), name, _decode_path(location), saved_at, int(size))
            )

    def _iter_rows(self, query: str, *values: object) -> Iterator[Any]:
        try:
            yield from iter(self._connection.execute(query, values).fetchone, None)
        except sqlite3.Error as error:
            raise DamagedArchiveError(self.path, str(error)) from None


def _decode_path(value: bytes | str) -> Path:
    text = os.fsdecode(value)
    if "\0" in text:
        raise ValueError(f"the path {text!r} is not allowed")
    return Path(os.path.normpath(text))


@contextmanager
def open_archive(path: Path) -> Iterator[ArchiveReader]:
    """Open the backup at `path` without changing it or creating files beside it."""
    try:
        connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)
    except sqlite3.Error as error:
        raise RequestError(f"The backup {path} cannot be opened: {error}.") from None
    with closing(connection):
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2 * CHUNK_BYTES)
        yield ArchiveReader(connection, path)
