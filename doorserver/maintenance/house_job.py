"""The job that plays the house's hands. Only the scheduler runs it, so `maintain` stays quick."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from doorserver.db.models import Month
from doorserver.maintenance.jobs import Job, JobCancelledError, JobProgressCallback
from doorserver.services.installation import Installation
from doorserver.terminal.text import format_count
from doorserver.tournament.house.stored_hands import find_nearest_unplayed_day, play_day
from doorserver.tournament.workers import WorkerPool
from doorserver.utils.errors import StorageError
from doorserver.utils.file_locks import acquire_job_lock

# The lowest priority, below shuffling, hints and reviews.
WORKER_NICENESS = 19
# At that priority a busy machine gives the worker little CPU, so its timeout is longer.
SOLVER_TIMEOUT_MULTIPLIER = 15


def _get_house_game_codes(installation: Installation) -> set[str]:
    return {code for code, tournament in installation.tournaments.items() if tournament.has_house}


def _find_next_unplayed_day(
    installation: Installation, game_codes: set[str]
) -> tuple[Month, int] | None:
    if not game_codes:
        return None
    with installation.database.read() as db:
        return find_nearest_unplayed_day(db, game_codes, installation.clock())


def _plan_house_play(installation: Installation) -> list[str]:
    if _find_next_unplayed_day(installation, _get_house_game_codes(installation)):
        return ["The house would play."]
    return []


def _abort_job() -> None:
    raise JobCancelledError  # another process holds the lock


def _play_house_hands(
    installation: Installation, on_progress: JobProgressCallback
) -> Iterator[str]:
    """Play every unplayed day. Raise an `ExceptionGroup` at the end if any game failed."""
    if not _plan_house_play(installation):
        return
    game_codes = _get_house_game_codes(installation)
    day_count = 0
    failures = []
    timeout_seconds = SOLVER_TIMEOUT_MULTIPLIER * installation.settings.limits.solver_seconds
    on_day_progress = partial(on_progress, "House")
    with (
        acquire_job_lock(installation.settings.data_dir, "house", _abort_job),
        closing(WorkerPool(timeout_seconds, 1, WORKER_NICENESS)) as workers,
    ):
        while unplayed_day := _find_next_unplayed_day(installation, game_codes):
            month, day = unplayed_day
            game = installation.tournaments[month.game].game
            try:
                play_day(installation.database, game, month, day, workers, on_day_progress)
                day_count += 1
            except (JobCancelledError, StorageError):
                raise
            except Exception as error:
                workers.close()  # cancels the day's remaining deals
                game_codes.remove(game.code)
                failures.append(error)
                error.add_note(f"The house was playing {installation.format_month_name(month)}.")
    if day_count:
        yield f"The house has played {format_count(day_count, 'day')} of deals."
    if failures:
        raise ExceptionGroup("A game's house players failed.", failures)


HOUSE_JOB = Job("house", _plan_house_play, _play_house_hands)
