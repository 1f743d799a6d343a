"""Decoding of a caller's input into queued keys, and parsing of line-mode commands.

A line-mode user may type "practice" instead of X. If that were read letter by letter, its P would
deal a tournament hand.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from doorserver.connection.key_queue import FieldKind, KeyQueue
from doorserver.terminal.canvas import Key
from doorserver.terminal.key_decoder import Click, CursorReport, InputEvent, KeyDecoder, Paste

DOUBLE_CLICK_SECONDS = 0.5  # the default on Windows and macOS
DOUBLE_CLICK_TOLERANCE_CELLS = 1

# A line with fewer distinct letters is more likely one repeated key, or two alternating keys.
_MIN_DISTINCT_LETTERS = 3


class UnknownCommand(NamedTuple):
    """A typed word that matches no key, or more than one."""

    text: str


def parse_command_line(
    line: str, available_keys: Sequence[Key], *, is_exhaustive: bool
) -> str | UnknownCommand | None:
    """Return the key that `line` names, an `UnknownCommand`, or None for a sequence of keys.

    If `is_exhaustive` is false, the screen may accept letters that are not in `available_keys`, as
    a word game does, so an unmatched word is treated as keys.
    """
    text = " ".join(line.lower().split())
    if len(text) < 2:
        return None
    for list_names in (_list_full_names, _list_short_names):
        if matching_keys := {key.press for key in available_keys if text in list_names(key)}:
            return matching_keys.pop() if len(matching_keys) == 1 else UnknownCommand(text)
    is_word = text.isalpha() and len(set(text)) >= _MIN_DISTINCT_LETTERS
    if is_exhaustive and is_word and not set(text) <= {key.press for key in available_keys}:
        return UnknownCommand(text)
    return None


def _list_full_names(key: Key) -> tuple[str, ...]:
    return key.label.lower(), key.does.lower().strip(" ?").removeprefix("the ")


def _list_short_names(key: Key) -> list[str]:
    """Return the first and last words of `key.does`, with and without a final "s"."""
    words = re.findall(r"[a-z']+", key.does.lower())
    return [name for word in words[:1] + words[-1:] for name in (word, word.removesuffix("s"))]


class RepeatedClick(Click):
    """The second or later click of a multiple click."""

    __slots__ = ()


class Keyboard:
    """A decoder of one caller's input, which also detects line mode and double clicks.

    `on_keys` is called with the number of keys queued. `on_cursor_report` is called with the column
    of each cursor report, and returns False to discard the keys that preceded it in the packet.
    """

    def __init__(
        self,
        key_queue: KeyQueue,
        on_keys: Callable[[int], None],
        on_cursor_report: Callable[[int], bool],
    ) -> None:
        self.decoder = KeyDecoder()
        self.has_local_echo = False  # the client echoes locally, so it may be in line mode
        self.set_input_hidden: Callable[[bool], None] | None = None  # set if the client supports it
        self._on_keys = on_keys
        self._on_cursor_report = on_cursor_report
        self._key_queue = key_queue
        self._has_sent_single_key = False
        self._flush_timer: asyncio.TimerHandle | None = None
        self._last_click: tuple[Click, float] | None = None

    def feed(self, data: bytes, now: float) -> None:
        key_queue = self._key_queue
        if (
            len(data) == 1
            and key_queue.field_kind is None
            and (key := self.decoder.decode_single_byte(data[0]))
        ):
            key_queue.is_line_mode = False
            self._has_sent_single_key = True
            key_queue.pending.append(key)
            self._on_keys(1)
            return
        self.cancel_flush_timer()
        events = self.decoder.feed(data)
        # A line-mode client sends only whole lines, each terminated by LF.
        if not data.endswith(b"\n"):
            key_queue.is_line_mode = False
            self._has_sent_single_key = True
        elif len(events) > 1 and (self.has_local_echo or not self._has_sent_single_key):
            key_queue.is_line_mode = True
        self._enqueue_events(events, now)
        if timeout_seconds := self.decoder.flush_timeout_seconds:
            self._flush_timer = asyncio.get_running_loop().call_later(
                timeout_seconds,
                lambda: self._enqueue_events(self.decoder.flush(), now + timeout_seconds),
            )

    def set_field_kind(self, field_kind: FieldKind | None) -> None:
        self._key_queue.field_kind = field_kind
        if self.set_input_hidden:
            self.set_input_hidden(field_kind is FieldKind.SECRET)

    def pop_field_key(self, is_logging_in: bool) -> str | Click:
        key = self._key_queue.pop_field_key(is_logging_in)
        if self._key_queue.field_kind is None:
            self.set_field_kind(None)
        return key

    def cancel_flush_timer(self) -> None:
        if self._flush_timer:
            self._flush_timer.cancel()
        self._flush_timer = None

    def _enqueue_events(self, events: list[InputEvent], now: float) -> None:
        keys: list[str | Click | Paste] = []
        for event in events:
            if isinstance(event, Click):
                keys.append(self._classify_click(event, now))
            elif not isinstance(event, CursorReport):
                keys.append(event)
            elif not self._on_cursor_report(event.column):
                keys.clear()
        if keys:
            self._key_queue.add(keys, now)
            self._on_keys(len(keys))

    def _classify_click(self, click: Click, now: float) -> Click:
        previous = self._last_click
        self._last_click = (click, now)
        if previous is None:
            return click
        previous_click, previous_time = previous
        distance = max(abs(click.x - previous_click.x), abs(click.y - previous_click.y))
        if now - previous_time > DOUBLE_CLICK_SECONDS or distance > DOUBLE_CLICK_TOLERANCE_CELLS:
            return click
        return RepeatedClick(click.x, click.y)
