"""Logging, with one stable line per event for sysops and fail2ban to match."""

import asyncio
import json
import logging
import os
import re
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from doorserver.utils.nonblocking_writer import NonblockingWriter

# The log file of `play` and `door`, whose standard error is the caller's screen.
LOG_FILE_NAME = "doorserver.log"
# About 40,000 calls. One rotated file is kept, so the total is at most twice this size.
MAX_LOG_BYTES = 5 * 1024 * 1024

_STDERR_DESCRIPTOR = 2
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_UNQUOTED_VALUE_PATTERN = re.compile(r"[\w.:/-]+", re.ASCII)

# Limits per window on lines that unauthenticated clients can trigger.
RATE_WINDOW_SECONDS = 60
MAX_IDENTICAL_LINES = 10
MAX_TOTAL_LINES = 200


def log_event(logger: logging.Logger, event: str, **fields: object) -> None:
    """Log `event name=value ...` for `fields`.

    A value is JSON-quoted unless it is one plain word, so caller input cannot forge a line or a
    field.
    """
    logger.info(
        "%s %s", event, " ".join(f"{name}={_format_value(value)}" for name, value in fields.items())
    )


class RateLimitedLogger:
    """A logger for events that any client can trigger. Excess lines are only counted."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._line_counts: Counter[tuple[object, ...]] = Counter()
        self._suppressed_count = 0
        self._timer: asyncio.TimerHandle | None = None

    def log_event(self, event: str, **fields: object) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(
                RATE_WINDOW_SECONDS, self.reset_window
            )
        line_key = (event, *fields.values())
        if (
            self._line_counts[line_key] < MAX_IDENTICAL_LINES
            and self._line_counts.total() < MAX_TOTAL_LINES
        ):
            self._line_counts[line_key] += 1
            log_event(self._logger, event, **fields)
        else:
            self._suppressed_count += 1

    def reset_window(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._suppressed_count:
            log_event(self._logger, "not-logged", lines=self._suppressed_count)
        self._line_counts.clear()
        self._suppressed_count = 0
        self._timer = None


def _format_value(value: object) -> str:
    text = "-" if value is None else str(value)
    return text if _UNQUOTED_VALUE_PATTERN.fullmatch(text) else json.dumps(text)


class SharedFileHandler(logging.Handler):
    """A handler for an owner-only log file that several processes append to.

    The file is reopened for each record, because `RotatingFileHandler` would leave the other
    processes writing to the rotated file.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        line = f"{self.format(record)}\n".encode(errors="backslashreplace")
        # Errors are suppressed because they could only be reported on the caller's screen.
        with suppress(OSError):
            if self._path.stat().st_size >= MAX_LOG_BYTES:
                self._path.replace(f"{self._path}.1")
        with suppress(OSError), open(self._path, "ab", 0, opener=open_private_file) as file:
            file.write(line)


class NonblockingStderrHandler(logging.Handler):
    """A handler for standard error that never blocks, even if the reader has stalled."""

    def __init__(self) -> None:
        super().__init__()
        self.writer = NonblockingWriter(_STDERR_DESCRIPTOR, self._format_dropped_count)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.writer.write_line(self.format(record))
        except Exception:  # a formatting error, handled as the standard handlers do
            self.handleError(record)

    def flush(self) -> None:
        self.writer.drain_queue()

    def _format_dropped_count(self, count: int) -> str:
        attributes = {"msg": f"not-logged lines={count}", "levelname": "INFO"}
        return self.format(logging.makeLogRecord(attributes))


def open_private_file(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class _EscapingFormatter(logging.Formatter):
    """A formatter that escapes control characters and prefixes continuation lines.

    A message or traceback may contain caller input.
    """

    def format(self, record: logging.LogRecord) -> str:
        text = _CONTROL_CHARACTER_PATTERN.sub(
            lambda match: ascii(match[0])[1:-1], super().format(record)
        )
        return text.replace("\n", "\n| ")


_FORMATTER = _EscapingFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")


def log_command_event(data_dir: Path, event: str, **fields: object) -> None:
    """Log `event` to standard error and, for a lasting record, to the file in `data_dir`."""
    # A standalone logger leaves the global logging configuration unchanged.
    logger = logging.Logger("doorserver", logging.INFO)
    for handler in (logging.StreamHandler(sys.stderr), SharedFileHandler(data_dir / LOG_FILE_NAME)):
        handler.setFormatter(_FORMATTER)
        logger.addHandler(handler)
    log_event(logger, event, **fields)


def configure_logging(handler: logging.Handler) -> None:
    """Send doorserver's records from INFO up, and libraries' from ERROR up, to `handler`."""
    logging.captureWarnings(True)
    handler.setFormatter(_FORMATTER)
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("doorserver").setLevel(logging.INFO)
