"""Sources of a door's current screen, for its watchers.

A feed gives out images and takes no input, so a watcher cannot type into the door. The door only
appends to a bounded buffer, and never waits for a feed.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from doorserver.hosting.screen_image import ScreenImage

if TYPE_CHECKING:
    from doorserver.hosting.screen_emulation import DoorScreenEmulator

# The most unparsed output that is kept, which is dozens of screens. An overflow drops half of it.
MAX_BACKLOG_BYTES = 256 * 1024
# The backlog of a watchable door is parsed from this size, even if nobody is watching.
COMPACTION_THRESHOLD_BYTES = 16 * 1024
FRAME_INTERVAL_SECONDS = 0.1
# The minimum interval between two watchers' redraws, so that a key waits for one of them at most.
WAKEUP_SPACING_SECONDS = 0.02

# Parsing takes short slices, with pauses that leave the event loop idle for most of the time.
_SLICE_BYTES = 32
_MIN_PAUSE_SECONDS = 0.002  # a timer cannot be much shorter
_PAUSE_SECONDS_PER_PARSING_SECOND = 4
_CLEAR_SCREEN_SEQUENCE = b"\x1b[2J"
# The output before a clear that is still parsed, since it may set colours and modes.
_CLEAR_PRELUDE_BYTES = 256


class ScreenFeed(ABC):
    """The latest `image` of one visit's screen, which is None until the first has been drawn."""

    def __init__(self) -> None:
        self.image: ScreenImage | None = None
        self.has_ended = False
        self._subscribers: list[Callable[[], None]] = []
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def subscribe(self, on_change: Callable[[], None]) -> Iterator[None]:
        """Keep `image` current during the block, and call `on_change` when it changes or ends."""
        self._subscribers.append(on_change)
        self._start_task()
        try:
            yield
        finally:
            self._subscribers.remove(on_change)
            if not self._subscribers:
                self.image = None

    def end_feed(self) -> None:
        self.has_ended = True
        for on_change in self._subscribers:
            on_change()

    def _start_task(self) -> None:
        if self._task is None:
            self._task = asyncio.create_task(self._run_task())

    async def _run_task(self) -> None:
        try:
            await self._update_images()
        finally:
            self._task = None

    @abstractmethod
    async def _update_images(self) -> None:
        """Call `_publish_image` for as long as there is anything to publish."""

    async def _publish_image(self, image: ScreenImage) -> None:
        """Set `image`, and wake the subscribers in turn, over at least `FRAME_INTERVAL_SECONDS`."""
        subscribers = self._subscribers.copy()
        if subscribers and image != self.image:
            self.image = image
            for on_change in subscribers:
                on_change()
                await asyncio.sleep(
                    max(WAKEUP_SPACING_SECONDS, FRAME_INTERVAL_SECONDS / len(subscribers))
                )
        else:
            await asyncio.sleep(FRAME_INTERVAL_SECONDS)


class LocalScreenFeed(ScreenFeed):
    """The screen of a door in this process, drawn from its raw output on demand.

    Unless `is_watchable`, nothing is parsed before the sysop subscribes. The screen is then drawn
    from the last `MAX_BACKLOG_BYTES` of output, so it can lack text that is older than those.
    """

    def __init__(self, encoding: str, row_count: int, *, is_watchable: bool) -> None:
        super().__init__()
        self._encoding = encoding
        self._row_count = row_count
        self.is_watchable = is_watchable
        self._backlog = bytearray()
        self._emulator: DoorScreenEmulator | None = None

    def append_output(self, data: bytes) -> None:
        backlog = self._backlog
        backlog += data
        if len(backlog) > MAX_BACKLOG_BYTES:
            del backlog[: -MAX_BACKLOG_BYTES // 2]
        if self._subscribers or self._needs_compaction:
            self._start_task()

    @property
    def _needs_compaction(self) -> bool:
        return self.is_watchable and len(self._backlog) > COMPACTION_THRESHOLD_BYTES

    async def _update_images(self) -> None:
        while not self.has_ended:
            self._skip_erased_output()
            is_outdated = self._subscribers and (self._backlog or self.image is None)
            if not (is_outdated or self._needs_compaction):
                return
            emulator = self._emulator or await asyncio.to_thread(self._create_emulator)
            self._emulator = emulator
            await self._parse_backlog(emulator)
            await self._publish_image(emulator.capture_image())

    def _create_emulator(self) -> "DoorScreenEmulator":
        # Imported here, on a thread, because pyte is slow to import and most boards never need it.
        from doorserver.hosting.screen_emulation import DoorScreenEmulator

        return DoorScreenEmulator(self._encoding, self._row_count)

    def _skip_erased_output(self) -> None:
        """Drop the part of a large backlog that its last clearing of the screen has erased."""
        if len(self._backlog) > COMPACTION_THRESHOLD_BYTES:
            clear_index = self._backlog.rfind(_CLEAR_SCREEN_SEQUENCE)
            del self._backlog[: max(0, clear_index - _CLEAR_PRELUDE_BYTES)]

    async def _parse_backlog(self, emulator: "DoorScreenEmulator") -> None:
        """Parse as many bytes as the backlog has now, so that a busy door still yields images."""
        remaining_bytes = len(self._backlog)
        pause_seconds = 0.0
        while remaining_bytes > 0 and not self.has_ended:
            start_cpu_seconds = time.thread_time()
            emulator.feed(bytes(self._backlog[:_SLICE_BYTES]))
            del self._backlog[:_SLICE_BYTES]
            remaining_bytes -= _SLICE_BYTES
            cpu_seconds = time.thread_time() - start_cpu_seconds
            pause_seconds += cpu_seconds * _PAUSE_SECONDS_PER_PARSING_SECOND
            if pause_seconds < _MIN_PAUSE_SECONDS:
                await asyncio.sleep(0)
            else:
                await asyncio.sleep(pause_seconds)
                pause_seconds = 0
