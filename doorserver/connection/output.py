"""Output to one caller: frame encoding, baud rate simulation and notice overlays."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

from doorserver.terminal import colours
from doorserver.terminal.canvas import WIDTH, Canvas
from doorserver.terminal.charsets import Charset
from doorserver.terminal.drawing import NOTICE_ROW, wrap_text
from doorserver.terminal.renderers import WordsRenderer, create_renderer
from doorserver.ui.speech import Prompt

TICKS_PER_SECOND = 30
BITS_PER_BYTE = 10  # including the start and stop bits

NOTICE_SECONDS = 6.0
# One minute of display time. The oldest notice is dropped on overflow.
MAX_PENDING_NOTICES = 10
_NARROW_NOTICE_ROWS = 2
_NOTICE_MARGIN_COLUMNS = 4


class BaudRateThrottle:
    """A modem speed simulator, which sends a frame's chunks a few bytes per tick."""

    __slots__ = ("_buffer", "_chunks", "_send", "_timer", "baud")

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self.baud = 0  # 0 disables throttling
        self._buffer = b""  # the unsent remainder of the current chunk
        self._chunks: Iterator[bytes] = iter(())
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_sending(self) -> bool:
        return self._timer is not None

    def send_chunks(self, chunks: Iterator[bytes]) -> None:
        self.stop()
        self._chunks = chunks
        self._send_next_slice()

    def stop(self) -> None:
        """Flush the current chunk, so that no escape sequence is split, and drop the others."""
        if self._timer:
            self._timer.cancel()
        remainder = self._buffer
        self._buffer = b""
        self._chunks = iter(())
        self._timer = None
        if remainder:
            self._send(remainder)

    def _send_next_slice(self) -> None:
        self._timer = None
        size = max(1, self.baud // BITS_PER_BYTE // TICKS_PER_SECOND)
        while len(self._buffer) < size and (chunk := next(self._chunks, None)) is not None:
            self._buffer += chunk
        data = self._buffer[:size]
        self._buffer = self._buffer[size:]
        if data:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(1 / TICKS_PER_SECOND, self._send_next_slice)
            self._send(data)


def _split_evenly(text: str, width: int, row_count: int) -> list[str]:
    """Split `text` into the fewest parts that each fit `row_count` rows of `width` columns.

    The parts have similar lengths, so that the last one is not a single word.
    """

    def split_at_width(line_width: int) -> list[str]:
        lines = wrap_text(text, line_width)
        return [
            " ".join(lines[start : start + row_count]) for start in range(0, len(lines), row_count)
        ]

    parts = split_at_width(width)
    if len(parts) <= 1:
        return parts
    min_width = max(*map(len, text.split()), len(text) // (len(parts) * row_count))
    for line_width in range(min_width, width):
        if len(even_parts := split_at_width(line_width)) == len(parts):
            return even_parts
    return parts


class NoticeQueue:
    """Notices that overlay the screen one at a time, or are all output at once in words mode."""

    __slots__ = ("_on_expired", "_timer", "pending")

    def __init__(self, on_expired: Callable[[], None]) -> None:
        self._on_expired = on_expired
        self.pending: deque[str] = deque(maxlen=MAX_PENDING_NOTICES)
        self._timer: asyncio.TimerHandle | None = None

    def add(self, text: str, width: int | None) -> None:
        """Queue `text`, split into several notices if it is too long for `width` columns."""
        if width is None:
            self.pending.append(text)
            return
        rows_per_notice = _NARROW_NOTICE_ROWS if width < WIDTH else 1
        self.pending.extend(_split_evenly(text, width - _NOTICE_MARGIN_COLUMNS, rows_per_notice))

    def render_overlay(self, frame: Canvas) -> Canvas:
        """Return a copy of `frame` with the first notice on it, and start its timer if needed."""
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(
                NOTICE_SECONDS, self._expire_current
            )
        frame, lines = (
            frame.copy(),
            wrap_text(self.pending[0], frame.width - _NOTICE_MARGIN_COLUMNS),
        )
        end = min(frame.height, NOTICE_ROW + 1) if frame.width == WIDTH else frame.height
        for y, line in enumerate(lines, end - len(lines)):
            prefix = " » " if y == end - len(lines) else "   "
            frame.put(0, y, f"{prefix}{line}".ljust(frame.width), colours.WHITE, colours.MAGENTA)
        return frame

    def pop_all(self) -> list[str]:
        self.cancel_timer()
        notices = [*self.pending]
        self.pending.clear()
        return notices

    def cancel_timer(self) -> None:
        """Cancel the first notice's timer. It restarts when the notice is next shown."""
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _expire_current(self) -> None:
        self._timer = None
        self.pending.popleft()
        self._on_expired()


class ByteSink(Protocol):
    """A transport's output interface. Its methods must not block or raise."""

    def send(self, data: bytes) -> None: ...

    def close(self) -> None:
        """Disconnect once pending output is sent, or after a short timeout."""


class FrameWriter:
    """The renderers for one terminal and charset, and the last frame written."""

    __slots__ = (
        "_baud_throttle",
        "_last_frame",
        "_renderer",
        "_sink",
        "_words_renderer",
        "charset",
    )

    def __init__(
        self,
        sink: ByteSink,
        baud_throttle: BaudRateThrottle,
        charset: Charset,
        mouse: bool,
        can_scroll: bool = True,
    ) -> None:
        self._sink = sink
        self._baud_throttle = baud_throttle
        self.charset = charset
        self._renderer = create_renderer(charset, mouse=mouse, can_scroll=can_scroll)
        self._words_renderer: WordsRenderer | None = None
        self._last_frame: Canvas | None = None

    def write_frame(self, frame: Canvas) -> None:
        previous_frame = self._last_frame
        self._last_frame = frame
        if self._baud_throttle.baud:
            if previous_frame and self.charset is not Charset.ASCII:
                unchanged_row_count = sum(
                    old == new for old, new in zip(previous_frame.rows, frame.rows, strict=False)
                )
                if (
                    unchanged_row_count < frame.height // 3
                ):  # clear before a new screen, as a BBS does
                    self._renderer.invalidate_screen()
            self._baud_throttle.send_chunks(self._renderer.render_frame(frame))
        elif data := b"".join(self._renderer.render_frame(frame)):
            self._sink.send(data)

    def write_sentences(
        self, sentences: list[str], prompt: Prompt | None, columns: int | None
    ) -> None:
        """Send `sentences` and `prompt`, unthrottled, since interrupted speech is not resent."""
        self._words_renderer = self._words_renderer or WordsRenderer(self.charset)
        label, prompt_text, _ = prompt or Prompt("")
        if data := self._words_renderer.render_sentences(sentences, columns, label, prompt_text):
            self._sink.send(data)

    def invalidate_screen(self) -> None:
        """Make the next frame render in full."""
        self._baud_throttle.stop()
        self._renderer.invalidate_screen()

    def restore_terminal(self, final_frame: Canvas | None = None) -> None:
        """Render `final_frame`, if given, and then reset the terminal's modes."""
        self._baud_throttle.stop()
        data = self._words_renderer.render_terminal_reset() if self._words_renderer else b""
        if final_frame:
            data += b"".join(self._renderer.render_frame(final_frame))
        if final_frame or self._last_frame:
            data += self._renderer.render_terminal_reset()
        if data:
            self._sink.send(data)
