"""Exclusive file locks, which work between threads and processes and are released by a crash.

The relay client must not import this module, because `filelock` is slow to import.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from doorserver.utils.errors import RequestError
from doorserver.utils.files import PRIVATE_FILE_MODE

JOB_LOCK_TIMEOUT_SECONDS = 30
# The interval at which a process waiting for a job lock can abort.
_JOB_LOCK_POLL_SECONDS = 0.05


def create_file_lock(path: Path) -> BaseFileLock:
    """Return an unacquired lock on `path`, which is created owner-only and never deleted."""
    return FileLock(path, mode=PRIVATE_FILE_MODE, thread_local=False, preserve_lock_file=True)


@contextmanager
def acquire_job_lock(
    data_dir: Path, job_name: str, on_wait: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Hold the exclusive lock for `job_name` among all processes that share `data_dir`.

    `on_wait` is called after each failed attempt, and may raise to abort. Raise `RequestError`
    after `JOB_LOCK_TIMEOUT_SECONDS`.
    """
    path = data_dir / f".{job_name}.lock"
    lock = create_file_lock(path)
    deadline = time.monotonic() + JOB_LOCK_TIMEOUT_SECONDS
    while not _try_acquire_lock(lock):
        on_wait()
        if time.monotonic() > deadline:
            raise RequestError(
                f"Gave up after {JOB_LOCK_TIMEOUT_SECONDS} s of waiting for the {job_name} lock."
                f" Another process holds it, and is slow or has been stopped:"
                f" `fuser -v {path}` names it."
            )
    try:
        yield
    finally:
        lock.release()


def _try_acquire_lock(lock: BaseFileLock) -> bool:
    try:
        # `filelock` would create a missing directory, and so recreate a moved data directory.
        Path(lock.lock_file).parent.stat()
        lock.acquire(timeout=_JOB_LOCK_POLL_SECONDS)
    except Timeout:
        return False
    except OSError as error:
        raise RequestError(f"The lock {lock.lock_file} cannot be used: {error.strerror}.") from None
    return True
