"""Snapshot testing: navigate screens on one call, and check each at every size and in words."""

import inspect
import os
import re
import struct
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest

from doorserver.terminal.canvas import Canvas
from tests.support.board import wait_until
from tests.support.caller_state import is_waiting_for_key
from tests.support.terminal import IAC, NAWS, SB, SE, WILL

SNAPSHOT_DIRECTORY = Path(__file__).parents[1] / "screens" / "snapshots"
WIDE_SIZE = (80, 24)
NARROW_SIZE = (40, 25)
WINDOW_SIZES = [(40, 20), NARROW_SIZE, (80, 23), (132, 50), WIDE_SIZE]

_TRUNCATION_PATTERN = re.compile(r"[^\s.]\.\.(?![.\w])")  # excludes a range such as Q..V
_SYNC_MARKER_PATTERN = re.compile(rb"\x1b\]2;\d+\x07")


class ScreenStep(NamedTuple):
    """A step that types `keys` on a wide screen and waits for `expected_text`.

    If `snapshot_name` is not empty, the screen is then compared with that snapshot.
    """

    snapshot_name: str
    keys: str
    expected_text: str
    setup: Callable | None = None  # called with the server before the keys are typed


class ScreenWalker:
    def __init__(self, server, terminal, monkeypatch):
        self.server = server
        self.terminal = terminal
        self.failures = []
        self._current_location = ""
        self._sync_marker_ids = count()
        self.on_page = lambda name, size, page_index: None
        terminal.send(bytes([IAC, WILL, NAWS]))
        original_put = Canvas.put
        original_stamp = Canvas.stamp

        def put_with_clip_check(canvas, x, y, text, *styles, **options):
            end = original_put(canvas, x, y, text, *styles, **options)
            visible_text = (
                text[max(0, -x) : max(0, canvas.width - x)] if 0 <= y < canvas.height else ""
            )
            if sum(map(str.isalnum, visible_text)) < sum(map(str.isalnum, text)):
                self._record_failure(f"{text!r} is clipped")
            return end

        def stamp_with_clip_check(canvas, x, y, sprite):
            for text, _ in sprite.rows:
                if any(map(str.isalnum, text[: max(0, -x)] + text[max(0, canvas.width - x) :])):
                    self._record_failure(f"{text!r} is clipped")
            original_stamp(canvas, x, y, sprite)

        monkeypatch.setattr(Canvas, "put", put_with_clip_check)
        monkeypatch.setattr(Canvas, "stamp", stamp_with_clip_check)
        monkeypatch.setattr("doorserver.connection.display.RESIZE_DEBOUNCE_SECONDS", 0.01)
        monkeypatch.setattr("doorserver.connection.output.NoticeQueue.add", lambda *_: None)

    async def run_steps(self, steps):
        await self.terminal.expect_text("Handle:")
        self.caller = next(
            caller for caller in self.server.connection_manager.calls if caller.handle is None
        )
        await self._resize_window(WIDE_SIZE)
        for name, keys, text, setup in steps:
            self._current_location = name or text
            if setup:
                setup_result = setup(self.server)
                if inspect.isawaitable(setup_result):
                    await setup_result
            await self.terminal.type_and_expect(keys, text)
            await self._wait_until_idle()
            if name:
                self._compare_snapshot(name, await self._capture_snapshot(name))
        if self.failures:
            pytest.fail("\n".join(dict.fromkeys(self.failures)), pytrace=False)

    async def _capture_snapshot(self, name):
        """Check the screen at every size, and return its wide, narrow and words text."""
        start_offset = len(self.terminal.received)
        self.caller.display.set_words_override(True)
        await self._wait_until_idle()
        speech = _SYNC_MARKER_PATTERN.sub(b"", self.terminal.received[start_offset:]).decode()
        # The first line only restores the terminal's modes.
        speech = speech.partition("\r\n")[2].replace("\r\n", "\n")
        if not speech.strip() or re.search("[\x1b\u2500-\u25ff]", speech):
            self._record_failure(f"the words presentation is empty or not plain text: {speech!r}")
        self.caller.display.set_words_override(None)
        pages = {size: await self._capture_pages(name, size) for size in WINDOW_SIZES}
        sections = [
            *(("wide", page) for page in pages[WIDE_SIZE]),
            *(("narrow", page) for page in pages[NARROW_SIZE]),
        ]
        return "".join(
            f"== {kind}\n{text.rstrip()}\n" for kind, text in [*sections, ("words", speech)]
        )

    async def _capture_pages(self, name, size):
        terminal = self.terminal
        display = self.caller.display
        self._current_location = f"{name} at {size}"
        await self._resize_window(size)
        start_offset = len(terminal.received)
        pages = []
        terminal.screen.feed(b"\x1b[2J")
        display.redraw_screen()
        page_count = 1 if display.prompt else max(1, len(display._presenter.pages))
        for page_index in range(page_count):
            if page_index:
                display.filter_input(">")
            await self._wait_until_idle()
            text = terminal.text.rstrip()
            pages.append(text)
            self.on_page(name, size, page_index)
            if display._presenter.is_hidden:
                self._record_failure("the screen does not fit the window")
            elif (
                text != display.frame.copy().text.rstrip()
                or b"\n" in terminal.received[start_offset:]
            ):
                self._record_failure(f"the screen wraps or scrolls:\n{text}")
            if truncation := _TRUNCATION_PATTERN.search(text):
                self._record_failure(f"{text[: truncation.end()].splitlines()[-1]!r} is truncated")
        for _ in pages[1:]:
            display.filter_input("<")
        return pages

    async def _resize_window(self, size):
        await self._wait_until_idle()
        self.terminal.screen.set_size(*size)
        self.terminal.send(bytes([IAC, SB, NAWS]) + struct.pack(">HH", *size) + bytes([IAC, SE]))
        await wait_until(lambda: self.caller.display.size == size)
        await self._wait_until_idle()

    async def _wait_until_idle(self):
        """Wait until the screen is waiting for a key and the terminal has received all output."""
        caller = self.caller
        marker = str(next(self._sync_marker_ids))

        def is_idle():
            return is_waiting_for_key(caller) and not caller.display.is_stale

        await wait_until(is_idle)
        caller._sink.send(f"\x1b]2;{marker}\x07".encode())
        await self.terminal.wait_until(lambda: self.terminal.screen.pyte.title == marker)

    def _record_failure(self, description):
        self.failures.append(f"{self._current_location}: {description}")

    def _compare_snapshot(self, name, actual):
        path = SNAPSHOT_DIRECTORY / f"{name}.txt"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            path.write_text(actual, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != actual:
            self.failures.append(
                f"{name} differs from its snapshot. To accept it, set UPDATE_SNAPSHOTS=1:\n{actual}"
            )
