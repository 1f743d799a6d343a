"""Expected errors, which are reported as a message instead of a traceback."""

import os
import socket
from collections.abc import Iterable


class DoorserverError(Exception):
    """An expected error, whose message names the cause and any remedy."""


class RequestError(DoorserverError):
    """A request is not permitted, or its input is invalid. The message is safe to show."""


class StorageError(DoorserverError):
    """The database is locked, full, corrupt or missing. The message is for the sysop only."""


class DoorError(DoorserverError):
    """A hosted door failed to start or to run. The message is for the sysop only."""


def format_exception_summary(error: Exception) -> str:
    """Format an unexpected `error` as "Type: message", for use inside a sentence."""
    return f"{type(error).__name__}: {error}".rstrip(":. ")


def format_suggestion(word: str, candidates: Iterable[str], cutoff: float = 0.5) -> str:
    """Return " Did you mean X?" for the member of `candidates` closest to `word`.

    Return "" if none has a similarity of at least `cutoff`, from 0 to 1.
    """
    from difflib import get_close_matches  # imported lazily to keep relay start-up fast

    spellings = {name.casefold(): name for name in candidates}
    matches = get_close_matches(word.casefold(), spellings, n=1, cutoff=cutoff)
    return f" Did you mean {spellings[matches[0]]}?" if matches else ""


def describe_network_error(error: OSError | UnicodeError) -> str:
    """Describe a connect or listen `error` as a lower-case clause."""
    if isinstance(error, socket.gaierror | UnicodeError):
        return "no such host is known"
    if isinstance(error, TimeoutError):
        return "it did not answer"
    return os.strerror(error.errno).lower() if error.errno else str(error)
