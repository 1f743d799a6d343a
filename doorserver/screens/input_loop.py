"""The loop that shows a screen, keeps it up to date and waits for a key."""

import time
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from doorserver.connection import Caller
from doorserver.screens.player_session import PlayerSession
from doorserver.ui import AnyFrame

T = TypeVar("T")

# The minimum interval between data-driven redraws for a plain caller. Each redraw reprints the
# whole screen on a teletype, and interrupts a screen reader.
PLAIN_REDRAW_INTERVAL_SECONDS = 15


def wait_for_key_with_refresh(
    session: PlayerSession,
    load_data: Callable[[], Awaitable[T]],
    render_frame: Callable[[T], AnyFrame],
    choices: Collection[str] | None = None,
) -> Awaitable[str]:
    """Render the result of `load_data`, and again whenever it changes, until a key is pressed.

    `load_data` is called after any change on the board, at most once a second, so it should read
    only cached queries. Return the key in lower case: one of `choices`, or any key if `choices` is
    None. Return an empty string, meaning no key, if the player's own records may have changed and
    should be reloaded.
    """
    return _run_input_loop(session.caller, load_data, render_frame, choices, session=session)


async def wait_for_choice(
    caller: Caller,
    screen: AnyFrame | Callable[[], AnyFrame],
    choices: Collection[str] | None = None,
    timeout_seconds: float | None = None,
) -> str:
    """Show `screen` until one of `choices` is pressed, or any key if `choices` is None.

    Pass a function as `screen` if the frame depends on the viewport. Return the key in lower case.
    If `timeout_seconds` is given, return an empty string when the wait ends without a key.
    """

    async def get_frame() -> AnyFrame:
        return screen() if callable(screen) else screen

    return await _run_input_loop(caller, get_frame, lambda frame: frame, choices, timeout_seconds)


async def _run_input_loop(
    caller: Caller,
    load_data: Callable[[], Awaitable[T]],
    render_frame: Callable[[T], AnyFrame],
    choices: Collection[str] | None,
    timeout_seconds: float | None = None,
    session: PlayerSession | None = None,
) -> str:
    next_refresh_time = 0.0
    rendered_viewport = caller.viewport
    revision = session.services.database.changes.revision if session else 0
    rendered_data = await load_data()
    caller.show_frame(render_frame(rendered_data))
    while True:
        key = await (
            _read_key_until_change(session, revision)
            if session
            else caller.read_key(timeout_seconds)
        )
        if key := (key or "").lower():
            if choices is None or key in choices:
                return key
            caller.reject_key(key)
        elif timeout_seconds is not None:
            return ""
        can_refresh = session is not None and time.monotonic() >= next_refresh_time
        if session:
            if can_refresh:  # otherwise the wakeup repeats until the change can be shown
                revision = session.services.database.changes.revision
            if await session.check_record_changes():
                return ""
        if caller.display.is_stale or caller.viewport != rendered_viewport:
            rendered_viewport = caller.viewport
            rendered_data = await load_data()
            caller.show_frame(render_frame(rendered_data))
        elif can_refresh and (data := await load_data()) != rendered_data:
            rendered_data = data
            caller.show_frame(render_frame(data))
            if caller.is_plain:
                next_refresh_time = time.monotonic() + PLAIN_REDRAW_INTERVAL_SECONDS


async def _read_key_until_change(session: PlayerSession, revision: int) -> str | None:
    """Return the next key, or None on a wakeup, such as a change after the feed's `revision`."""
    caller = session.caller
    screen_waker = session.services.screen_waker
    # A change that preceded this screen's data may not have been checked for yet.
    screen_waker.schedule_wakeup(caller.wake_reader, min(revision, session.checked_revision))
    try:
        return await caller.read_key()
    finally:
        screen_waker.cancel_wakeup(caller.wake_reader)
