"""A process pool for solvers and house players, so that searches never block the event loop."""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

from doorserver.utils.errors import RequestError, format_exception_summary

Args = TypeVarTuple("Args")
T = TypeVar("T")

# Gives callers priority, without starving a shuffle on a busy host.
NICENESS = 10
# Added to the watchdog's limit, to allow for a worker's start-up.
STARTUP_GRACE_SECONDS = 20
# The executor marks a future as running while up to two other tasks are still ahead of it.
_MAX_TIMEOUTS_WHILE_RUNNING = 3

log = logging.getLogger(__name__)


class SolverTimeoutError(Exception):
    """A task timed out. It is raised inside the task, so the traceback shows where it hung."""


class WorkerError(RequestError):
    """A game's code failed or hung. The message is for a caller; the cause is logged."""


class WorkerPool:
    """A lazily started pool of `worker_count` processes, or one per usable core if that is 0.

    Each task is limited to `timeout_seconds`, measured from when a worker starts it.
    """

    def __init__(
        self, timeout_seconds: float, worker_count: int = 0, niceness: int = NICENESS
    ) -> None:
        self._timeout_seconds = timeout_seconds
        self._pending_futures: set[Future[Any]] = set()
        self._executor: ProcessPoolExecutor | None = None
        usable_cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        self.worker_count = worker_count or len(usable_cores) or os.cpu_count() or 1
        self._niceness = niceness

    def submit(self, function: Callable[[*Args], T], *args: *Args) -> Future[T]:
        """Schedule `function(*args)` in a worker, restarting the pool if it is broken."""
        _ensure_accessible_cwd()
        task = partial(_run_with_timeout, self._timeout_seconds, partial(function, *args))
        if self._executor is not None:
            try:
                return self._track_future(self._executor.submit(task))
            except BrokenExecutor:
                self.close()
        # Forking would copy the sockets and the threads' locks.
        spawn_context = multiprocessing.get_context("spawn")
        self._executor = ProcessPoolExecutor(
            self.worker_count, spawn_context, _initialize_worker, (self._niceness,)
        )
        threading.Thread(target=self._run_watchdog, args=(self._executor,), daemon=True).start()
        return self._track_future(self._executor.submit(task))

    async def run(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """Return `function(*args)` from a worker. On failure, log it and raise `WorkerError`."""
        try:
            return await asyncio.wrap_future(self.submit(function, *args))
        except Exception as error:
            log.exception("A game's solver or house failed: %s.", describe_worker_failure(error))
            raise WorkerError("The computer could not work that out.") from error

    def close(self) -> None:
        """Kill the workers, and discard running and queued tasks.

        At low priority on a busy host a task could take seconds, while the BBS waits for the
        door to exit.
        """
        if self._executor is not None:
            executor = self._executor
            self._executor = None
            processes = _list_processes(executor)
            executor.shutdown(wait=False, cancel_futures=True)
            for process in processes:
                process.kill()

    def _track_future(self, future: Future[T]) -> Future[T]:
        self._pending_futures.add(future)
        future.add_done_callback(self._pending_futures.discard)
        return future

    def _run_watchdog(self, executor: ProcessPoolExecutor) -> None:
        """Kill workers that miss their own timeout because they are suspended or in C code."""
        running_seconds: dict[Future[Any], int] = {}
        while executor is self._executor:
            time.sleep(1)
            running_futures = [
                future for future in self._pending_futures.copy() if future.running()
            ]
            running_seconds = {
                future: running_seconds.get(future, 0) + 1 for future in running_futures
            }
            if (
                max(running_seconds.values(), default=0)
                > _MAX_TIMEOUTS_WHILE_RUNNING * self._timeout_seconds + STARTUP_GRACE_SECONDS
            ):
                for process in _list_processes(executor):
                    process.kill()


def _list_processes(executor: ProcessPoolExecutor) -> list[BaseProcess]:
    return list((executor._processes or {}).values())  # no public API before Python 3.14


def _run_with_timeout(timeout_seconds: float, function: Callable[[], T]) -> T:
    def raise_timeout(*_: object) -> None:
        raise SolverTimeoutError(
            f"its time of {timeout_seconds:g} s (limits.solver_seconds) ran out"
        )

    if not hasattr(signal, "setitimer"):  # on Windows there is only the watchdog
        return function()
    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, timeout_seconds)
    try:
        return function()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def describe_worker_failure(error: Exception) -> str:
    if isinstance(error, BrokenExecutor):
        return "a solver's process crashed, was killed, or ran far past limits.solver_seconds"
    return str(error) if isinstance(error, SolverTimeoutError) else format_exception_summary(error)


def _ensure_accessible_cwd() -> None:
    """Change to the root directory if the working directory is inaccessible.

    A spawned worker enters the parent's working directory, which may be deleted or, after
    `sudo -u`, belong to another user. No configured path is relative to it.
    """
    try:
        os.chdir(Path.cwd())
    except OSError:
        os.chdir(os.sep)


def _initialize_worker(niceness: int) -> None:
    for name in ("SIGINT", "SIGHUP"):  # the parent handles these
        if signal_number := getattr(signal, name, None):
            signal.signal(signal_number, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(niceness)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
