"""An installation's settings, database and tournaments, and the code that opens them."""

import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from doorserver.community.calls import require_no_running_nodes
from doorserver.db import schema
from doorserver.db.database import Database
from doorserver.db.engines import disable_shared_memory
from doorserver.db.models import Month
from doorserver.db.sqlite_file_monitor import get_overwrite_marker_path
from doorserver.db.urls import parse_database_url, parse_listen_url
from doorserver.games.catalogue import find_game, find_optional_game, load_installed_games
from doorserver.services.backup_directory import (
    choose_safety_backup_path,
    find_newest_database_backup,
    get_backup_directory,
)
from doorserver.services.backups import create_backup
from doorserver.settings import Settings
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.utils.clock import Clock, read_system_clock
from doorserver.utils.drafts import remove_abandoned_drafts
from doorserver.utils.errors import DoorserverError, RequestError, StorageError
from doorserver.utils.file_locks import acquire_job_lock

log = logging.getLogger(__name__)


class UpgradeResult(NamedTuple):
    old_revision: str | None  # None if the database was empty
    new_revision: str
    backup_path: Path | None = None


@dataclass(eq=False)
class Installation:
    """An opened board: everything that a command needs."""

    settings: Settings  # replaced by a reload, so long-lived objects must read it at each use
    database: Database
    clock: Clock
    tournaments: dict[str, Tournament]  # every installed game, by game code
    enabled_tournaments: dict[str, Tournament]  # those open to callers, in lobby order

    @property
    def has_card_games(self) -> bool:
        """False if `board.games` names only hosted doors."""
        return bool(self.enabled_tournaments)

    def get_tournament(self, game: str) -> Tournament:
        return self.tournaments[find_game(game).code]

    def select_tournaments(self, game: str | None) -> list[Tournament]:
        """Return the tournament of `game`, or every tournament if `game` is None."""
        return list(self.tournaments.values()) if game is None else [self.get_tournament(game)]

    def format_month_name(self, month: Month) -> str:
        return f"{self.get_game_name(month.game)} {month.label}"

    def get_game_name(self, code: str) -> str:
        """Return the game's display name, or `code` if the game is no longer installed."""
        return self.tournaments[code].game.name if code in self.tournaments else code


@contextmanager
def open_installation(
    settings: Settings, clock: Clock = read_system_clock
) -> Iterator[Installation]:
    """Open the installation, creating the data directory and migrating the database as needed."""
    enabled_codes = get_enabled_game_codes(settings)
    with open_intact_database(settings, clock()) as database:
        upgrade_with_backup(database, settings, clock())
        if database.backend_name == "sqlite":
            schema.enable_write_ahead_log(database)  # backups are not in WAL mode
            database.start_file_monitor()
        tournaments = {
            code: Tournament(game, settings.get_tournament_settings(code), settings.board.timezone)
            for code, game in load_installed_games().items()
        }
        enabled_tournaments = {code: tournaments[code] for code in enabled_codes}
        yield Installation(settings, database, clock, tournaments, enabled_tournaments)


def get_enabled_game_codes(settings: Settings) -> list[str]:
    """Return the codes of the games in `board.games`, or of all installed games if it is empty.

    Its other names are hosted doors, which `validate_lobby_codes` checks.
    """
    games = map(find_optional_game, settings.board.games or load_installed_games())
    return [game.code for game in games if game]


def open_database(settings: Settings) -> AbstractContextManager[Database]:
    """Open the board's database without migrating it."""
    ensure_data_dir(settings.data_dir)
    url = parse_database_url(settings.database.url, settings.data_dir)
    return closing(Database(url, parse_listen_url(settings.database.listen_url)))


@contextmanager
def open_intact_database(settings: Settings, now: datetime) -> Iterator[Database]:
    """Open the board's database without migrating it. Raise `RequestError` if it has been lost.

    An empty database is new only if there is no backup of it.
    """
    ensure_data_dir(settings.data_dir)
    for directory in (settings.data_dir, get_backup_directory(settings)):
        remove_abandoned_drafts(directory)
    if get_restore_marker_path(settings).exists():
        raise RequestError(
            f"A restore in {settings.data_dir} was interrupted, or is still running."
            " Run `doorserver restore FILE` again to complete it."
        )
    if path := get_sqlite_path(settings):
        marker_path = get_overwrite_marker_path(path)
        if marker_path.exists():
            raise RequestError(
                f"{path} was overwritten while doorserver had it open, so it may be a mixture of"
                f" two databases. {_suggest_restore(settings, now) or 'Restore a backup.'}"
                f" To use it as it is, delete {marker_path}."
            )
        # Before opening it, which would create the file or delete its write-ahead log.
        if not path.exists() or not path.stat().st_size:
            _require_no_backups(settings, now, f"The database {path} is missing or empty")
    with open_database(settings) as database:
        if schema.get_revision(database) is None:
            _require_no_backups(settings, now, f"The database {database} is empty")
        yield database


@contextmanager
def open_database_for_backup(settings: Settings, clock: Clock) -> Iterator[Database]:
    """Open the existing database, even if it is a SQLite file on a full disk."""
    with ExitStack() as stack:
        try:
            require_existing_database(settings)
            database = stack.enter_context(open_installation(settings, clock)).database
        except StorageError as error:
            if not getattr(error.__cause__, "sqlite_errorname", "").startswith("SQLITE_IOERR_SHM"):
                raise
            # No process has the database open, or its -shm file would have been allocated.
            database = stack.enter_context(open_database(settings))
            disable_shared_memory(database.engine)
        yield database


def _require_no_backups(settings: Settings, now: datetime, problem: str) -> None:
    if suggestion := _suggest_restore(settings, now):
        raise RequestError(
            f"{problem}, but this board has backups. {suggestion}"
            " To start a new board instead, move the backups elsewhere."
        )


def _suggest_restore(settings: Settings, now: datetime) -> str | None:
    """Return advice that names the newest backup of the database, or None if there is none."""
    backup = find_newest_database_backup(settings, now)
    if backup is None:
        return None
    return f"`doorserver restore {shlex.quote(str(backup.path))}` restores the newest."


def get_sqlite_path(settings: Settings) -> Path | None:
    """Return the path of the board's database file, or None if the board uses PostgreSQL."""
    url = parse_database_url(settings.database.url, settings.data_dir)
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


def get_restore_marker_path(settings: Settings) -> Path:
    """Return the path of the file that exists while a restore has replaced part of the board."""
    return settings.data_dir / ".restore-incomplete"


def ensure_data_dir(path: Path) -> None:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise RequestError(f"The data directory {path} cannot be made: {error.strerror}.") from None
    if not os.access(path, os.W_OK | os.X_OK):
        raise RequestError(f"The data directory {path} is not writable by this user.")


def require_existing_database(settings: Settings) -> None:
    """Raise `RequestError` if the database is missing or has no schema.

    Otherwise a mistyped directory or a wiped database would produce a valid, empty copy.
    """
    path = get_sqlite_path(settings)
    if path and not path.exists():
        raise RequestError(f"There is no board to copy: {path} does not exist.")
    if path and not path.stat().st_size:  # opening it would delete its write-ahead log
        raise RequestError(f"There is no board to copy: {path} is empty.")
    with open_database(settings) as database:
        if schema.get_revision(database) is None:
            raise RequestError(f"There is no board to copy: {database} is empty.")


def upgrade_with_backup(database: Database, settings: Settings, now: datetime) -> UpgradeResult:
    """Migrate `database` to the latest revision, after backing it up unless it is empty.

    Raise `RequestError`, without migrating, if the backup fails, or if a process of the older
    release is still taking calls.
    """
    latest_revision = schema.REVISIONS[-1]
    if schema.get_revision(database) == latest_revision:
        return UpgradeResult(latest_revision, latest_revision)
    with acquire_job_lock(settings.data_dir, "upgrade"):
        old_revision = schema.get_revision(database)
        backup_path = None
        if old_revision not in (None, latest_revision):
            with database.read() as db:
                require_no_running_nodes(
                    db, now, f"upgrade the database to format {latest_revision}"
                )
            try:
                backup_path = choose_safety_backup_path(settings, "upgrade", now)
                create_backup(database, backup_path)
            except DoorserverError as error:
                raise RequestError(
                    f"Nothing was upgraded, because the backup failed. {error}"
                ) from error
        if old_revision != latest_revision:
            schema.upgrade_schema(database)
    if backup_path:
        log.info(
            "Upgraded the database from format %s to %s. Backup: %s",
            old_revision,
            latest_revision,
            backup_path,
        )
    return UpgradeResult(old_revision, latest_revision, backup_path)
