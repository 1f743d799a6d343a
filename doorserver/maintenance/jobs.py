"""The maintenance jobs. Each covers any missed period, and is safe to repeat, race or interrupt."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import date, datetime, timedelta
from functools import partial
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from doorserver.db.models import AuditEntry, Month
from doorserver.hosting.nightly import plan_nightly_commands, run_nightly_commands
from doorserver.maintenance import bulletins, pruning
from doorserver.maintenance.automatic_backups import (
    BackupSeries,
    plan_daily_backups,
    run_daily_backups,
)
from doorserver.maintenance.publishing import plan_publishing, publish_months
from doorserver.maintenance.timestamp_repair import plan_timestamp_repair, repair_timestamps
from doorserver.services.backup_directory import read_backup_info
from doorserver.services.installation import Installation
from doorserver.terminal.text import format_count
from doorserver.tournament.deals.storage import ShuffleError, shuffle_month
from doorserver.tournament.months.finalization import (
    delete_reset_month,
    list_months_to_seal,
    seal_month,
)
from doorserver.tournament.months.lifecycle import (
    Tournament,
    find_current_month,
    find_month,
    get_next_month_start,
    get_or_create_month,
    is_before_first_month,
)
from doorserver.tournament.workers import WorkerPool
from doorserver.utils.errors import DoorserverError, RequestError
from doorserver.utils.file_locks import acquire_job_lock
from doorserver.utils.thread_pacer import ThreadPacer

# The next month is shuffled during this many final days, so that it is ready on the 1st.
SHUFFLE_AHEAD_DAYS = 2

_SEALING_BACKUP_MAX_AGE = timedelta(days=1)

# Receives a label, the completed count and the total count. It may raise `JobCancelledError`.
JobProgressCallback = Callable[[str, int, int], None]


class JobCancelledError(Exception):
    """Raised by a progress callback to stop a job early. It is not a failure."""


class Job(NamedTuple):
    """One maintenance job. Jobs are independent, so one that fails does not block the others."""

    name: str
    # Returns a description of each action that is due, without changing anything.
    plan: Callable[[Installation], Iterable[str]]
    # Performs the actions, and yields a description of each as it completes.
    run: Callable[[Installation, JobProgressCallback], Iterable[str]]


class PendingShuffle(NamedTuple):
    tournament: Tournament
    first_day: date


def find_months_to_shuffle(
    db: Session, installation: Installation, now: datetime
) -> list[PendingShuffle]:
    """Return the months that need deals at time `now`, earliest first.

    A month that passed entirely while the board was off is never shuffled.
    """
    if is_before_first_month(db, now):
        return []
    pending_shuffles = []
    for tournament in installation.enabled_tournaments.values():
        first_day, month = find_current_month(db, tournament, now)
        if month is None or not month.commitment:
            pending_shuffles.append(PendingShuffle(tournament, first_day))
        month = month or Month(first_day=first_day, timezone=tournament.timezone)
        is_ending = month.get_current_day(now) > month.day_count - SHUFFLE_AHEAD_DAYS
        if is_ending and not month.sealed_at:
            next_first_day = get_next_month_start(first_day)
            next_month = find_month(db, tournament.game.code, next_first_day)
            if next_month is None or not next_month.commitment:
                pending_shuffles.append(PendingShuffle(tournament, next_first_day))
    return sorted(pending_shuffles, key=lambda shuffle: shuffle.first_day)


def _plan_shuffling(installation: Installation) -> list[str]:
    with installation.database.read() as db:
        pending_shuffles = find_months_to_shuffle(db, installation, installation.clock())
    return [
        f"Would shuffle {tournament.game.name} {day:%Y-%m}." for tournament, day in pending_shuffles
    ]


def _shuffle_months(installation: Installation, on_progress: JobProgressCallback) -> Iterator[str]:
    """Shuffle each pending month. Raise `ShuffleError` at the end if any game failed."""
    errors_by_game: dict[str, str] = {}  # error messages, by game code
    cause = None

    def find_remaining_months(db: Session) -> list[PendingShuffle]:
        pending_shuffles = find_months_to_shuffle(db, installation, installation.clock())
        return [
            shuffle
            for shuffle in pending_shuffles
            if shuffle.tournament.game.code not in errors_by_game
        ]

    with closing(WorkerPool(installation.settings.limits.solver_seconds)) as workers:
        while _plan_shuffling(installation):
            with installation.database.write() as db:
                pending_shuffles = find_remaining_months(db)
                if not pending_shuffles:
                    break
                tournament, first_day = pending_shuffles[0]
                month = get_or_create_month(db, tournament, first_day)
            name = installation.format_month_name(month)
            on_shuffle_progress = partial(on_progress, f"Shuffling {name}")
            try:
                shuffle_month(
                    installation.database, tournament.game, month, workers, on_shuffle_progress
                )
            except ShuffleError as error:
                errors_by_game[month.game] = f"{name} could not be shuffled: {error}"
                cause = error.__cause__
                continue
            with installation.database.read() as db:
                shuffled_month = db.get(Month, month.id)
            if shuffled_month:
                yield f"Shuffled {name}. Its commitment is {shuffled_month.commitment}."
    if errors_by_game:
        raise ShuffleError(" ".join(errors_by_game.values())) from cause


def _plan_sealing(installation: Installation) -> Iterator[str]:
    months = _load_ended_months(installation)
    if series := _get_sealing_series(installation, months):
        yield from series.describe_plan(
            installation.settings, _needs_sealing_backup(installation, series)
        )
    for month in months:
        action = "seal" if _has_results(month) else "drop"
        yield f"Would {action} {installation.format_month_name(month)}."


def _seal_months(installation: Installation, on_progress: JobProgressCallback) -> Iterator[str]:
    """Back up the database, seal every ended month, and delete the excess sealing backups."""
    if not _load_ended_months(installation):
        return
    on_lock_wait = partial(on_progress, "Waiting to seal", 0, 1)
    with acquire_job_lock(installation.settings.data_dir, "sealing", on_lock_wait):
        # Read again: the process that held the lock may have sealed them.
        months = _load_ended_months(installation)
        series = _get_sealing_series(installation, months)
        if series and _needs_sealing_backup(installation, series):
            try:
                yield from series.create_backup(installation, on_progress)
            except DoorserverError as error:
                raise RequestError(f"Sealing must wait for a backup. {error}") from None
        for month in months:
            yield from _seal_or_drop_month(installation, month)
        if series:
            yield from series.remove_excess_backups(installation.settings)


def _seal_or_drop_month(installation: Installation, month: Month) -> Iterator[str]:
    """Seal `month`, or delete it if it ended before it was shuffled."""
    name = installation.format_month_name(month)
    if month.reset_at:
        delete_reset_month(installation.database, installation.get_game_name(month.game), month)
    if not _has_results(month):
        with installation.database.write() as db:
            db.execute(delete(Month).where(Month.id == month.id, Month.commitment.is_(None)))
        yield f"Dropped {name}, which ended before it was shuffled."
        return
    winners = seal_month(installation.database, month, installation.clock())
    if winners is not None:
        names = " and ".join(winner.player for winner in winners) or "nobody"
        yield f"Sealed {name}, won by {names}."


def _has_results(month: Month) -> bool:
    """Return whether `month` was playable. One with closed days has hands before its shuffle."""
    return bool(month.commitment or (month.closed_day_count and not month.reset_at))


def _load_ended_months(installation: Installation) -> list[Month]:
    with installation.database.read() as db:
        return list_months_to_seal(db, installation.clock())


def _get_sealing_series(installation: Installation, months: list[Month]) -> BackupSeries | None:
    """Return the series of the backup before sealing `months`, or None if none is taken."""
    kept_count = installation.settings.maintenance.backups_kept
    if not months or not kept_count:
        return None
    return BackupSeries("before-sealing", months[-1].label, kept_count)


def _needs_sealing_backup(installation: Installation, series: BackupSeries) -> bool:
    """Return False if an attempt within `_SEALING_BACKUP_MAX_AGE` has backed up this same board.

    Otherwise a job that keeps failing would fill the disk. A restore or a reopening, like any
    other change by the sysop, is in the audit log.
    """
    now = installation.clock()
    with installation.database.read() as db:
        changed_at = db.scalar(
            select(AuditEntry.created_at).order_by(AuditEntry.id.desc()).limit(1)
        )
    oldest_time = max(filter(None, (now - _SEALING_BACKUP_MAX_AGE, changed_at)))
    backups = map(read_backup_info, series.list_current_backups(installation.settings))
    return not any(
        backup.has_database and oldest_time < backup.created_at <= now for backup in backups
    )


def _plan_bulletins(installation: Installation) -> Iterator[str]:
    if count := len(bulletins.find_stale_bulletins(installation)):
        directory = bulletins.get_bulletin_directory(installation)
        yield f"Would write {format_count(count, 'bulletin')} in {directory}."


def _write_bulletins(
    installation: Installation,
    on_progress: JobProgressCallback,
    on_step: Callable[[], None] = lambda: None,
) -> Iterator[str]:
    on_lock_wait = partial(on_progress, "Waiting to write bulletins", 0, 1)
    if count := bulletins.write_stale_bulletins(installation, on_lock_wait, on_step):
        directory = bulletins.get_bulletin_directory(installation)
        yield f"Wrote {format_count(count, 'bulletin')} in {directory}."


def _write_bulletins_paced(
    installation: Installation, on_progress: JobProgressCallback
) -> Iterator[str]:
    pacer = ThreadPacer()

    def on_step() -> None:
        on_progress("Writing bulletins", 0, 1)  # raises if the process is stopping
        pacer.sleep_if_due()

    return _write_bulletins(installation, on_progress, on_step)


def _run_timestamp_repair(
    installation: Installation, _on_progress: JobProgressCallback
) -> Iterator[str]:
    if count := repair_timestamps(installation):
        yield f"Corrected {format_count(count, 'time')} from a wrong clock."


def _plan_pruning(installation: Installation) -> list[str]:
    with installation.database.read() as db:
        descriptions = pruning.describe_expired_rows(
            db, installation.settings, installation.clock()
        )
    return [f"Would prune {', '.join(descriptions)}."] if descriptions else []


def _run_pruning(installation: Installation, _on_progress: JobProgressCallback) -> Iterator[str]:
    now = installation.clock()
    if descriptions := pruning.prune_expired_rows(
        installation.database, installation.settings, now
    ):
        yield f"Pruned {', '.join(descriptions)}."


SHUFFLE_JOB = Job("shuffle", _plan_shuffling, _shuffle_months)
SEAL_JOB = Job("seal", _plan_sealing, _seal_months)
PUBLISH_JOB = Job("publish", plan_publishing, publish_months)
BULLETINS_JOB = Job("bulletins", _plan_bulletins, _write_bulletins)
# For a process that has callers, whose moves it would otherwise delay on a large board.
PACED_BULLETINS_JOB = BULLETINS_JOB._replace(run=_write_bulletins_paced)
TIMESTAMP_REPAIR_JOB = Job("redate", plan_timestamp_repair, _run_timestamp_repair)
PRUNE_JOB = Job("prune", _plan_pruning, _run_pruning)
DAILY_BACKUP_JOB = Job("backup", plan_daily_backups, run_daily_backups)
NIGHTLY_JOB = Job("nightly", plan_nightly_commands, run_nightly_commands)
# Shuffling is first, as a caller may be waiting for it.
JOBS = (
    SHUFFLE_JOB,
    SEAL_JOB,
    PUBLISH_JOB,
    BULLETINS_JOB,
    TIMESTAMP_REPAIR_JOB,
    DAILY_BACKUP_JOB,
    PRUNE_JOB,
    NIGHTLY_JOB,
)
