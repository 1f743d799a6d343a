"""Temporary directories that the next process removes if their owner is killed."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from doorserver.utils.errors import RequestError
from doorserver.utils.file_locks import create_file_lock
from doorserver.utils.files import TEMP_FILE_PREFIX

_DIRECTORY_SUFFIX = ".directory"
_LOCK_SUFFIX = ".lock"


@contextmanager
def create_draft_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty owner-only directory in `parent`, and then remove it with its contents.

    A lock file beside it is held meanwhile, which distinguishes it from an abandoned directory.
    """
    remove_abandoned_drafts(parent)
    directory = parent / f"{TEMP_FILE_PREFIX}{secrets.token_hex(8)}{_DIRECTORY_SUFFIX}"
    lock = create_file_lock(directory.with_suffix(_LOCK_SUFFIX))
    try:
        try:
            parent.stat()  # the lock would create a missing `parent`
            lock.acquire()
            directory.mkdir(mode=0o700)
        except OSError as error:
            raise RequestError(f"Nothing can be written in {parent}: {error.strerror}.") from None
        yield directory
    finally:
        _remove_draft(directory)
        lock.release()


def remove_abandoned_drafts(parent: Path) -> None:
    """Remove each draft directory in `parent` whose lock is not held by any process."""
    with suppress(OSError):
        for path in list(parent.glob(f"{TEMP_FILE_PREFIX}*.*")):
            if path.suffix in (_DIRECTORY_SUFFIX, _LOCK_SUFFIX):
                lock = create_file_lock(path.with_suffix(_LOCK_SUFFIX))
                with suppress(OSError), lock.acquire(timeout=0):  # `Timeout` is an `OSError`
                    _remove_draft(path.with_suffix(_DIRECTORY_SUFFIX))


def _remove_draft(directory: Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(directory, ignore_errors=True)
    with suppress(OSError):
        directory.with_suffix(_LOCK_SUFFIX).unlink()
