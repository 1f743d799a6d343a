"""Display of the sysop's custom art, which may be of any height."""

from doorserver.connection import Caller
from doorserver.terminal import drawing
from doorserver.terminal.canvas import Canvas

# Long enough to see a picture, and short enough to tolerate on every call.
DISPLAY_SECONDS = 2.5
# Tall art scrolls one row per step, or several if it would exceed `MAX_SCROLL_STEPS` steps.
SCROLL_INTERVAL_SECONDS = 0.1
MAX_SCROLL_STEPS = 60
# Art of up to this many rows is shown above a menu. Taller art has a screen of its own.
MAX_BANNER_ROWS = 8

_PAPER_SHIFT = 4  # a cell's style byte has the background colour in its high four bits


def fit_art_to_viewport(caller: Caller, art: Canvas | None) -> Canvas | None:
    """Return `art` cropped to the caller's viewport width, or None if it cannot be shown.

    On a narrow screen only blank margins are cropped, and art that is still too wide is not shown.
    """
    viewport = caller.viewport
    if art is None or viewport.words:
        return None
    left = 0
    width = min(art.width, viewport.width)
    if art.width > viewport.width and viewport.narrow:
        used_columns = [
            x
            for text, styles in art.rows
            for x, char in enumerate(text)
            if char != " " or styles[x] >> _PAPER_SHIFT
        ]
        left = min(used_columns, default=0)
        width = max(used_columns, default=0) + 1 - left
    if width > viewport.width:
        return None
    cropped = Canvas(width, art.height)
    cropped.stamp(-left, 0, art)
    return cropped


def fit_banner_to_viewport(caller: Caller, art: Canvas | None) -> Canvas | None:
    """Return `art` as `fit_art_to_viewport` does, or None if it is too tall for a banner."""
    return fit_art_to_viewport(caller, art) if art and art.height <= MAX_BANNER_ROWS else None


async def show_tall_art(caller: Caller, art: Canvas | None) -> None:
    """Show `art` on a screen of its own if it is too tall for a banner."""
    if art and art.height > MAX_BANNER_ROWS:
        await show_fullscreen_art(caller, art)


def render_art_frame(caller: Caller, art: Canvas, top: int) -> Canvas:
    """Return a frame with `art` centred, and its first row at `top`, which may be negative."""
    canvas = Canvas(caller.viewport.width, caller.viewport.height)
    canvas.stamp((canvas.width - art.width) // 2, top, art)
    return canvas


async def scroll_art(caller: Caller, art: Canvas) -> None:
    """Scroll through the rows above the last screenful of `art`, stopping if a key is pressed."""
    overflow_rows = art.height - caller.viewport.height
    if overflow_rows <= 0:
        return
    for offset in range(0, overflow_rows, overflow_rows // MAX_SCROLL_STEPS + 1):
        seconds = SCROLL_INTERVAL_SECONDS if offset else DISPLAY_SECONDS / 2
        if not await _show_timed_frame(caller, render_art_frame(caller, art, -offset), seconds):
            return


async def show_fullscreen_art(caller: Caller, art: Canvas | None) -> None:
    """Show `art` for `DISPLAY_SECONDS`. A key ends it early, and is left for the next screen."""
    art = fit_art_to_viewport(caller, art)
    if art is None:
        return
    await scroll_art(caller, art)
    spare_rows = caller.viewport.height - art.height
    if spare_rows > 0:
        canvas = render_art_frame(caller, art, (spare_rows - 1) // 2)
        drawing.footer(canvas, ("Enter", "go on"))
    else:
        canvas = render_art_frame(caller, art, spare_rows)
    await _show_timed_frame(caller, canvas, DISPLAY_SECONDS)


async def _show_timed_frame(caller: Caller, canvas: Canvas, duration_seconds: float) -> bool:
    """Show `canvas` for `duration_seconds`. Return False as soon as a key is pending."""
    if caller.has_pending_keys:
        return False
    caller.show_frame(canvas)
    while caller.display.is_sending:  # at modem speed, start timing once the frame is sent
        if not await caller.sleep_until_key(SCROLL_INTERVAL_SECONDS):
            return False
    return await caller.sleep_until_key(duration_seconds)
