"""Opening and validating a backup that is to be restored."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from doorserver.db import schema
from doorserver.db.database import Database
from doorserver.db.models import Base
from doorserver.db.row_copy import reflect_tables
from doorserver.db.urls import build_sqlite_url
from doorserver.services.file_archive import ArchiveReader, open_archive
from doorserver.services.installation import ensure_data_dir
from doorserver.settings import Settings
from doorserver.utils.drafts import create_draft_directory
from doorserver.utils.errors import DoorserverError, RequestError, StorageError

_SQLITE_MAGIC = b"SQLite format 3\0"
_WAL_FORMAT_VERSION = 2


class VerifiedBackup(NamedTuple):
    database: Database  # at the latest revision; must not be written
    archive: ArchiveReader | None  # None for a plain copy of a database file


class _FileHeader(NamedTuple):
    page_size: int
    page_count: int
    uses_wal: bool


@contextmanager
def open_verified_backup(path: Path, settings: Settings) -> Iterator[VerifiedBackup]:
    """Yield the validated backup at `path`. If it needs an upgrade, yield an upgraded copy.

    Raise `RequestError` if the file is truncated, corrupt or not a doorserver backup.
    """
    uses_wal = read_verified_header(path).uses_wal
    ensure_data_dir(settings.data_dir)
    with ExitStack() as stack:
        archive = None if uses_wal else stack.enter_context(open_archive(path))
        if archive and not archive.has_database and (codes := archive.list_door_codes()):
            raise RequestError(
                f"{path} holds only a door's files. `doorserver hosted restore {codes[0]} FILE`"
                " puts them back."
            )
        database = stack.enter_context(closing(Database(build_sqlite_url(path))))
        try:
            needs_copy = uses_wal or _get_revision(database, path) != schema.REVISIONS[-1]
            if needs_copy:
                directory = stack.enter_context(create_draft_directory(settings.data_dir))
                copy_url = build_sqlite_url(_copy_database_files(path, directory))
                database = stack.enter_context(closing(Database(copy_url)))
            _validate_backup_contents(database, path, needs_upgrade=needs_copy)
        except DoorserverError as error:
            # The message may name the temporary copy. Name the sysop's file instead.
            raise RequestError(str(error).replace(f"The database {database}", str(path))) from None
        yield VerifiedBackup(database, archive)


def read_verified_header(path: Path) -> _FileHeader:
    """Return the header of `path`. Raise `RequestError` unless it is a complete SQLite file."""
    data = b""
    if path.is_file() or not path.exists():  # opening a pipe would block
        with path.open("rb") as file:
            data = file.read(32).ljust(32, b"\0")
    if not data.startswith(_SQLITE_MAGIC):
        raise RequestError(f"{path} is not a doorserver backup.")
    header = _FileHeader(
        page_size=int.from_bytes(data[16:18]),
        page_count=int.from_bytes(data[28:32]),
        uses_wal=data[18] == _WAL_FORMAT_VERSION,
    )
    # SQLite pads a truncated last page with zeros, so the size must be checked here.
    if path.stat().st_size < max(1, header.page_count) * header.page_size:
        raise RequestError(f"{path} is truncated, so copy it again or use another backup.")
    return header


def _copy_database_files(path: Path, directory: Path) -> Path:
    copy_path = directory / "backup"
    try:
        shutil.copyfile(path, copy_path)
        # A database that was copied as plain files has its latest commits in its WAL file.
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path}-wal", f"{copy_path}-wal")
    except OSError as error:
        raise RequestError(
            f"Nothing was restored: a working copy cannot be written in {directory.parent}:"
            f" {error.strerror}."
        ) from None
    return copy_path


def _get_revision(backup: Database, path: Path) -> str:
    if revision := schema.get_revision(backup):
        return revision
    raise RequestError(f"{path} is not a doorserver backup.")


def _validate_backup_contents(backup: Database, path: Path, *, needs_upgrade: bool) -> None:
    _get_revision(backup, path)
    with backup.connect() as connection:
        # Only rows are restored, so the indexes need not be compared with them.
        if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
            raise RequestError(f"{path} is damaged, so use another backup.")
        if "hands" not in (table.name for table in reflect_tables(connection)):
            raise RequestError(f"{path} is not a doorserver backup.")
        if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise RequestError(f"{path} has broken references, so use another backup.")
    if needs_upgrade:
        try:
            schema.upgrade_schema(backup)
        except StorageError as error:
            if getattr(error.__cause__, "sqlite_errorname", "") != "SQLITE_FULL":
                raise
            directory = Path(str(backup)).parents[1]
            raise RequestError(f"Nothing was restored: the disk of {directory} is full.") from None
    with backup.read() as db:
        for table in Base.metadata.sorted_tables:
            db.execute(table.select().limit(0))  # raises if a table or column is missing
