"""Watching another caller's door."""

import time
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from doorserver.connection import Caller
from doorserver.hosting.door_config import Door
from doorserver.hosting.nodes import Occupant
from doorserver.hosting.screen_feeds import ScreenFeed
from doorserver.hosting.screen_image import ScreenImage
from doorserver.screens.common import BACK_KEYS, show_message
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.pagination import NEXT_PAGE_KEY, DigitPager
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import colours as c, keys
from doorserver.terminal.canvas import Canvas
from doorserver.ui import AnyFrame, Entry, Key, Menu, Panel, Screen, Speech, Viewport
from doorserver.ui.speech import extract_words

# The longest that a watcher who has lost their permission can still see changes.
PERMISSION_CHECK_INTERVAL_SECONDS = 15.0
# Each redraw reprints the screen on a teletype, and interrupts a screen reader.
PLAIN_FRAME_INTERVAL_SECONDS = 2.0
# How long the status row covers the last row of a door that fills the window.
STATUS_HINT_SECONDS = 4.0

_TITLE = "WATCHING"
_SCROLL_COLUMN_COUNT = 21  # two steps cross a door's screen in a narrow window
_SCROLL_ROW_COUNT = 5
# A line-mode client cannot send arrow keys, so letters also scroll.
_COLUMN_STEPS = {keys.LEFT: -1, "l": -1, keys.RIGHT: 1, "r": 1}
_ROW_STEPS = {keys.UP: -1, "u": -1, keys.DOWN: 1, "d": 1}
_BACK_KEY = Key("Q", "back")
_SCROLL_KEY = Key("Arrows", "scroll")


class _Window(NamedTuple):
    """The part of a door's screen that fits the watcher's viewport."""

    left: int = 0
    top: int | None = None  # None follows the door's cursor


def list_watchable_occupants(
    session: PlayerSession, occupants: Sequence[Occupant]
) -> list[Occupant]:
    return [
        occupant
        for occupant in occupants
        if occupant.is_watchable and occupant.player_id != session.player_id
    ]


async def watch_door(session: PlayerSession, door: Door) -> None:
    """Let the player choose one of the watchable callers in `door`, and show their screen."""
    occupants = (await session.services.door_registry.list_occupants([door]))[door.code]
    candidates = list_watchable_occupants(session, occupants)
    if len(candidates) > 1:
        if (chosen := await _select_occupant(session, door, candidates)) is None:
            return
        candidates = [chosen]
    watching = session.services.hosted_doors.watching
    feed = None
    if candidates and (player_id := candidates[0].player_id):
        feed = await watching.open_feed(session.player_id, door.code, player_id)
    if feed is None:
        await show_message(session.caller, _TITLE, f"Nobody in {door.name} can be watched now.")
        return
    session.set_activity(f"Watching {door.name}")
    check_permission = partial(watching.is_watching_permitted, session.player_id, door.code)
    await show_screen_feed(session.caller, feed, candidates[0].handle, check_permission)


async def show_screen_feed(
    caller: Caller, feed: ScreenFeed, handle: str, check_permission: Callable[[], Awaitable[bool]]
) -> None:
    """Show `feed`, the screen of `handle`, until it ends, Q is pressed or the permission fails."""
    window = _Window()
    permission_check_time = time.monotonic() + PERMISSION_CHECK_INTERVAL_SECONDS
    next_frame_time = 0.0
    shown_frame = None
    hint_deadline = time.monotonic() + STATUS_HINT_SECONDS
    with feed.subscribe(caller.wake_reader):
        while not feed.has_ended:
            if time.monotonic() >= permission_check_time:
                if not await check_permission():
                    await show_message(caller, _TITLE, "You may no longer watch this door.")
                    return
                permission_check_time = time.monotonic() + PERMISSION_CHECK_INTERVAL_SECONDS
            image = feed.image
            hint_seconds = hint_deadline - time.monotonic()
            frame = _render_frame(image, handle, caller.viewport, window, hint_seconds > 0)
            delay_seconds = next_frame_time - time.monotonic()
            if (frame is not shown_frame and delay_seconds <= 0) or caller.display.is_stale:
                caller.show_frame(frame)
                shown_frame = frame
                if image and caller.is_plain:
                    next_frame_time = time.monotonic() + PLAIN_FRAME_INTERVAL_SECONDS
            timeout_seconds = hint_seconds if hint_seconds > 0 else None
            key = await caller.read_key(timeout_seconds if frame is shown_frame else delay_seconds)
            key = (key or "").lower()
            if key in BACK_KEYS:
                return
            if image and not caller.viewport.words and key in _COLUMN_STEPS | _ROW_STEPS:
                window = _scroll_window(window, key, image, caller.viewport)
                next_frame_time = 0
            elif key:
                caller.reject_key(key)
    await show_message(caller, _TITLE, f"{handle} has left the door.")


async def _select_occupant(
    session: PlayerSession, door: Door, candidates: list[Occupant]
) -> Occupant | None:
    pager = DigitPager(candidates)
    while True:
        entries = [Entry(key, occupant.handle) for key, occupant in pager.items_by_key.items()]
        entries += pager.build_next_page_entries("players")
        body = [Panel("Whose screen?", [Menu(entries)], spaced=True, padding=2)]
        screen = Screen(_TITLE, door.name, session.handle, body, keys=[_BACK_KEY])
        choices = [*(entry.key.lower() for entry in entries), *BACK_KEYS]
        key = await wait_for_choice(session.caller, screen, choices)
        if key != NEXT_PAGE_KEY:
            return pager.items_by_key.get(key)
        pager.advance_page()


@lru_cache(maxsize=16)  # so that the watchers of one door share each frame
def _render_frame(
    image: ScreenImage | None,
    handle: str,
    viewport: Viewport,
    window: _Window,
    forces_status_row: bool,
) -> AnyFrame:
    if viewport.words:
        lines = _list_sentences(image) if image else []
        return Speech(f"Watching {handle}.", lines=lines, keys=[_BACK_KEY])
    canvas = Canvas(viewport.width, viewport.height, plain=viewport.plain)
    canvas.keys = (_SCROLL_KEY, _BACK_KEY)
    if image:
        left, top = _clamp_window(window, image, viewport)
        right = left + viewport.width
        for y, (text, styles) in enumerate(image.rows[top : top + viewport.height]):
            canvas.rows[y] = (text[left:right], styles[left:right])
    if image is None or forces_status_row or _has_status_row(image, viewport):
        _draw_status_row(canvas, handle, viewport)
    return canvas


def _draw_status_row(canvas: Canvas, handle: str, viewport: Viewport) -> None:
    y = canvas.height - 1
    canvas.fill(0, y, canvas.width, 1, c.BLUE)
    canvas.put(1, y, handle if viewport.narrow else f"Watching {handle}", c.WHITE)
    canvas.right(canvas.width, y, " Arrows scroll  Q back ", c.YELLOW)
    canvas.hotspot(canvas.width - len("Q back "), y, len("Q back"), 1, "q")


def _list_sentences(image: ScreenImage) -> list[str]:
    """Return the words of each row, with no position, so that scrolled rows are not repeated."""
    lines = [extract_words(text) for text, _ in image.rows]
    return [line for line in lines if line]


def _count_used_rows(image: ScreenImage) -> int:
    """Count the rows down to the last one that has the cursor, text or a coloured background."""
    for y in range(len(image.rows) - 1, image.cursor_y, -1):
        text, styles = image.rows[y]
        if text.strip() or max(styles) >> c.PAPER_SHIFT:
            return y + 1
    return image.cursor_y + 1


def _has_status_row(image: ScreenImage, viewport: Viewport) -> bool:
    """Return whether to show the status row. In a wide window, it never hides the door's rows."""
    return viewport.words or viewport.narrow or _count_used_rows(image) < viewport.height


def _clamp_window(window: _Window, image: ScreenImage, viewport: Viewport) -> tuple[int, int]:
    """Return the left column and top row of `window`, kept inside `image`."""
    visible_row_count = viewport.height - (1 if _has_status_row(image, viewport) else 0)
    max_left = len(image.rows[0][0]) - viewport.width
    max_top = _count_used_rows(image) - visible_row_count
    top = image.cursor_y + 1 - visible_row_count if window.top is None else window.top
    return max(0, min(window.left, max_left)), max(0, min(top, max_top))


def _scroll_window(window: _Window, key: str, image: ScreenImage, viewport: Viewport) -> _Window:
    left, top = _clamp_window(window, image, viewport)
    if key in _COLUMN_STEPS:
        return window._replace(left=left + _COLUMN_STEPS[key] * _SCROLL_COLUMN_COUNT)
    return window._replace(top=top + _ROW_STEPS[key] * _SCROLL_ROW_COUNT)
