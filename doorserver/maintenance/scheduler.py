"""Runs the maintenance jobs in the background of a running board."""

import asyncio
import logging
import threading
import time

from doorserver.maintenance import jobs
from doorserver.maintenance.health_checks import ClockMonitor
from doorserver.maintenance.house_job import HOUSE_JOB
from doorserver.maintenance.jobs import Job, JobCancelledError, JobProgressCallback
from doorserver.services.installation import Installation
from doorserver.tournament.deals.storage import ShuffleError
from doorserver.utils.async_utils import sleep_until_set
from doorserver.utils.errors import DoorserverError

CHECK_INTERVAL_SECONDS = 30
# The interval between bulletin updates grows within these bounds, so that writing them takes at
# most `MAX_BULLETIN_TIME_FRACTION` of the time on a board with thousands of players. The job sleeps
# for most of that time.
MIN_BULLETIN_INTERVAL_SECONDS = 15
MAX_BULLETIN_INTERVAL_SECONDS = 60
MAX_BULLETIN_TIME_FRACTION = 0.025
PRUNE_INTERVAL_SECONDS = 3600
# Long, so that a full disk causes neither a flood of log lines nor repeated backup attempts.
RETRY_DELAY_SECONDS = 600
# The wait for the bulletins lock at exit. It is short, because a BBS waits for its door to exit.
FINAL_WRITE_TIMEOUT_SECONDS = 1

log = logging.getLogger(__name__)


class Scheduler:
    """Runs each maintenance job in a thread when it is due, and retries those that fail."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._run_requested = asyncio.Event()
        self._shuffle_finished = asyncio.Event()
        self._stop_event = asyncio.Event()
        self._thread_stop_event = threading.Event()  # `_stop_event`, for the jobs' threads
        self._next_run_times: dict[Job, float] = {}
        self._clock_monitor = ClockMonitor(installation)
        self.is_shuffle_failing = False

    def request_run(self) -> None:
        """Check for due jobs immediately, because a caller is waiting for a shuffle."""
        self._run_requested.set()

    def stop(self) -> None:
        """Make `run` return at the next safe point."""
        self._thread_stop_event.set()
        self._stop_event.set()
        self._shuffle_finished.set()
        self._run_requested.set()

    async def run(self) -> None:
        """Run the jobs until `stop` is called."""
        # The loops are concurrent, because a shuffle can take minutes on a small machine.
        await asyncio.gather(
            self._run_month_loop(),
            self._run_bulletin_loop(),
            self._run_house_loop(),
            self._run_nightly_loop(),
        )

    async def write_final_bulletins(self) -> None:
        """Update the bulletins before exiting, because no other process may be running."""
        deadline = time.monotonic() + FINAL_WRITE_TIMEOUT_SECONDS

        def check_deadline(*_: object) -> None:
            if time.monotonic() > deadline:
                raise JobCancelledError

        await asyncio.to_thread(self._run_job, jobs.BULLETINS_JOB, check_deadline)

    async def _run_month_loop(self) -> None:
        while not self._thread_stop_event.is_set():
            self._run_requested.clear()
            if await self._clock_monitor.check_clock():
                self._next_run_times.pop(jobs.TIMESTAMP_REPAIR_JOB, None)
            succeeded = await self._run_if_due(jobs.SHUFFLE_JOB, retry_delay_seconds=0)
            self.is_shuffle_failing = not succeeded
            self._shuffle_finished.set()
            await self._run_if_due(jobs.SEAL_JOB)
            await self._run_if_due(jobs.PUBLISH_JOB)
            await self._run_if_due(
                jobs.TIMESTAMP_REPAIR_JOB, interval_seconds=PRUNE_INTERVAL_SECONDS
            )
            await self._run_if_due(jobs.PRUNE_JOB, interval_seconds=PRUNE_INTERVAL_SECONDS)
            await sleep_until_set(CHECK_INTERVAL_SECONDS, event=self._run_requested)

    async def _run_house_loop(self) -> None:
        while not self._thread_stop_event.is_set():
            await self._shuffle_finished.wait()
            self._shuffle_finished.clear()
            await self._run_if_due(HOUSE_JOB)

    async def _run_nightly_loop(self) -> None:
        while not self._thread_stop_event.is_set():
            # Sleep first: this process may have been started for a call to a hosted door.
            await sleep_until_set(CHECK_INTERVAL_SECONDS, event=self._stop_event)
            await self._run_if_due(jobs.DAILY_BACKUP_JOB)
            await self._run_if_due(jobs.NIGHTLY_JOB)

    async def _run_bulletin_loop(self) -> None:
        write_seconds = 0.0
        while not self._thread_stop_event.is_set():
            # Sleep first, so that a door's start-up is not slowed.
            delay_seconds = max(
                MIN_BULLETIN_INTERVAL_SECONDS, write_seconds / MAX_BULLETIN_TIME_FRACTION
            )
            delay_seconds = min(delay_seconds, MAX_BULLETIN_INTERVAL_SECONDS)
            await sleep_until_set(delay_seconds, event=self._stop_event)
            start_time = time.monotonic()
            await self._run_if_due(jobs.PACED_BULLETINS_JOB)
            write_seconds = time.monotonic() - start_time

    async def _run_if_due(
        self,
        job: Job,
        interval_seconds: float = 0,
        retry_delay_seconds: float = RETRY_DELAY_SECONDS,
    ) -> bool:
        """Run `job` if its next run time has come. Return False if it ran and failed.

        The next run is due after `interval_seconds`, or `retry_delay_seconds` if it failed.
        """
        if self._thread_stop_event.is_set() or time.monotonic() < self._next_run_times.get(job, 0):
            return True
        succeeded = await asyncio.to_thread(self._run_job, job, self._raise_if_stopping)
        delay_seconds = interval_seconds if succeeded else retry_delay_seconds
        self._next_run_times[job] = time.monotonic() + delay_seconds
        return succeeded

    def _run_job(self, job: Job, on_progress: JobProgressCallback) -> bool:
        """Run `job` and log its actions or its error. Return False if it failed."""
        # Bulletins are written too often to log at INFO.
        level = logging.DEBUG if job.name == jobs.BULLETINS_JOB.name else logging.INFO
        try:
            for description in job.run(self._installation, on_progress):
                log.log(level, "%s", description)
        except JobCancelledError:
            pass
        except Exception as error:
            # A `ShuffleError` comes from a game's code, so its author needs the traceback.
            is_expected = isinstance(error, DoorserverError | OSError)
            needs_traceback = isinstance(error, ShuffleError) or not is_expected
            log.error("Maintenance failed (%s): %s", job.name, error, exc_info=needs_traceback)
            return False
        return True

    def _raise_if_stopping(self, _name: str, _done: int, _total: int) -> None:
        if self._thread_stop_event.is_set():
            raise JobCancelledError
