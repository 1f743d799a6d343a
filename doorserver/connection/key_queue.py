"""The queue of a caller's unread keys, and the rules for which screens receive them.

Keys that arrive together form a burst: a paste, a line from a line-mode client, or a script. Once
a key of a burst has gone to a text field the burst is text, and no menu or game receives the rest.
`Caller` has the rules that screens apply to other bursts.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from doorserver.terminal.key_decoder import Click, Paste
from doorserver.terminal.keys import ENTER, ESCAPE, TAB

# Faster than any typing, but matched by a paste that is forwarded byte by byte.
MAX_BURST_GAP_SECONDS = 0.015
# The maximum delay between two packets of one paste.
PASTE_END_TIMEOUT_SECONDS = 0.12
# How many unread keys of a burst are examined, which bounds the cost of reading each key.
MAX_LOOKAHEAD_KEYS = 200


class FieldKind(Enum):
    """The kind of text field that is reading keys."""

    LINE = auto()
    SECRET = auto()  # a password, which a MUD client must not echo


@dataclass(slots=True)
class _Burst:
    is_text: bool = False
    is_line_started: bool = False  # a menu or game has read part of its current line
    key_count: int = 0
    completed_field_count: int = 0  # fields that this burst has closed
    is_complete: bool = False  # no further input arrived within the paste timeout


class _BurstKey(NamedTuple):
    key: str | Click
    burst: _Burst


class KeyQueue:
    """A queue of keys. A key that arrives alone, as most do, is stored without a burst."""

    __slots__ = (
        "_is_awaiting_paste_end",
        "_last_add_time",
        "_last_read_burst",
        "_open_burst",
        "field_kind",
        "is_line_mode",
        "pending",
    )

    def __init__(self) -> None:
        self.pending: deque[str | Click | _BurstKey] = deque()
        self.field_kind: FieldKind | None = None  # of the open field
        self.is_line_mode = False
        self._open_burst: _Burst | None = None  # the latest burst, while more keys may join it
        self._last_read_burst: _Burst | None = None  # of the last key read outside a field
        self._is_awaiting_paste_end = False
        self._last_add_time = 0.0

    @property
    def has_key(self) -> bool:
        """Whether a key is available, other than text left over from a closed field."""
        if not self.pending:
            return False
        entry = self.pending[0]
        return not (
            self.field_kind is None and isinstance(entry, _BurstKey) and entry.burst.is_text
        )

    @property
    def next_line(self) -> str:
        """A line-mode client's next line, or "" if it is partly read or classified as text."""
        entry = self.pending[0]
        if not (self.is_line_mode and isinstance(entry, _BurstKey)):
            return ""
        if entry.burst.is_text or entry.burst.is_line_started:
            return ""
        keys = [*self._iter_burst_keys(entry.burst)]
        return _join_keys(keys[: keys.index(ENTER)]) if ENTER in keys else ""

    def discard_line(self) -> None:
        """Discard `next_line` and its terminator."""
        for _ in range(len(self.next_line) + 1):
            entry = self.pending.popleft()
        self._last_read_burst = entry.burst if isinstance(entry, _BurstKey) else None

    def add(self, keys: list[str | Click | Paste], now: float) -> None:
        """Queue the `keys` of one packet, received at monotonic time `now`."""
        if self.field_kind is None and len(keys) == 1 and not isinstance(keys[0], Paste):
            self.pending.append(keys[0])
            return
        burst = self._open_burst
        is_continuation = (
            self._is_awaiting_paste_end or now - self._last_add_time < MAX_BURST_GAP_SECONDS
        )
        if not (burst and self.field_kind and is_continuation):
            burst = _Burst()
        for key in keys:
            if isinstance(key, Paste) and not burst.is_text:
                burst = _Burst(is_text=True)
            for burst_key in key.text if isinstance(key, Paste) else [key]:
                self.pending.append(_BurstKey(burst_key, burst))
                burst.key_count += 1
        self._open_burst = burst
        self._last_add_time = now

    def compute_paste_wait_seconds(self, now: float, is_logging_in: bool) -> float:
        """Return how long a field must wait before it reads its next key.

        If that key would close the field, the rest of its burst must arrive first. Otherwise the
        next screen would read the rest as commands.
        """
        self._is_awaiting_paste_end = False
        entry = self.pending[0] if self.pending else None
        if not (isinstance(entry, _BurstKey) and entry.key in (ENTER, ESCAPE)):
            return 0
        burst = entry.burst
        if burst.key_count == 1 or burst.is_complete:
            return 0
        if is_logging_in and (self.field_kind is FieldKind.LINE or burst.completed_field_count):
            return 0  # during login, a handle is followed only by more fields
        burst.is_text = True
        wait_seconds = max(0, self._last_add_time + PASTE_END_TIMEOUT_SECONDS - now)
        burst.is_complete = not wait_seconds
        self._is_awaiting_paste_end = bool(wait_seconds)
        return wait_seconds

    def pop_field_key(self, is_logging_in: bool) -> str | Click:
        """Remove and return the next key for the open field."""
        entry = self.pending.popleft()
        key, burst = entry if isinstance(entry, _BurstKey) else _BurstKey(entry, _Burst())
        burst.is_text = True
        if key == TAB and burst.key_count > 1 and self.field_kind is not FieldKind.SECRET:
            return " "
        if (
            key == ENTER
            and self.field_kind is FieldKind.SECRET
            and is_logging_in
            and burst.completed_field_count
        ):
            burst.is_text = False  # a handle plus a password is a login script, which may continue
        elif key == ESCAPE:
            self._skip_newline(burst)
        if key in (ENTER, ESCAPE):
            burst.completed_field_count += 1
            self.field_kind = self._open_burst = None
        return key

    def pop_key(self) -> str | Click | Paste:
        """Remove and return the next key for a menu or game, or a whole text burst as a `Paste`."""
        entry = self.pending.popleft()
        if not isinstance(entry, _BurstKey):
            self._last_read_burst = None
            return entry
        key, burst = entry
        self._last_read_burst = burst
        if burst.is_text:
            return Paste(_join_keys([key, *self._discard_burst(burst)]))
        burst.is_line_started = key != ENTER
        if key != ENTER:
            self._skip_newline(burst)
        return key

    def peek_burst_remainder(self) -> set[str]:
        """Return the unread keys that arrived with the last key read, other than Enter."""
        if self._last_read_burst is None:
            return set()
        keys = self._iter_burst_keys(self._last_read_burst)
        return {key for key in keys if isinstance(key, str) and key != ENTER}

    def discard_burst_remainder(self) -> Paste:
        """Remove the unread keys that arrived with the last key read, and return them as text."""
        burst = self._last_read_burst
        return Paste(_join_keys(self._discard_burst(burst)) if burst else "")

    def _skip_newline(self, burst: _Burst) -> None:
        """Skip a line-mode client's line terminator, so that only an empty line is Enter."""
        if self.is_line_mode and next(self._iter_burst_keys(burst), None) == ENTER:
            self.pending.popleft()
            burst.is_line_started = False

    def _iter_burst_keys(
        self, burst: _Burst, limit: int | None = MAX_LOOKAHEAD_KEYS
    ) -> Iterator[str | Click]:
        for entry in islice(self.pending, limit):
            if not (isinstance(entry, _BurstKey) and entry.burst is burst):
                return
            yield entry.key

    def _discard_burst(self, burst: _Burst) -> list[str | Click]:
        discarded_keys = list(self._iter_burst_keys(burst, None))
        for _ in discarded_keys:
            self.pending.popleft()
        return discarded_keys


def _join_keys(keys: list[str | Click]) -> str:
    return "".join(key if isinstance(key, str) and len(key) == 1 else "\n" for key in keys)
