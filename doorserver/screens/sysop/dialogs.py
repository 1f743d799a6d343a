"""The dialogs of the sysop's screens: selecting an item or an action, and entering a line."""

import textwrap
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from doorserver.admin.sysop_api import SysopApi, SysopDashboard
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.form import CANCEL_KEY, read_line
from doorserver.screens.input_loop import wait_for_choice, wait_for_key_with_refresh
from doorserver.screens.pagination import DIGIT_KEYS, NEXT_PAGE_KEY, DigitPager
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import colours as c
from doorserver.terminal.line_editor import LineEditor
from doorserver.ui import (
    Decoration,
    Entry,
    Field,
    Key,
    Menu,
    Message,
    Panel,
    Screen,
    Stack,
    Text,
    Widget,
)
from doorserver.utils.errors import RequestError

T = TypeVar("T")

SYSOP_MENU_TITLE = "SYSOP'S MENU"
BACK_KEY = Key("Q", "back")
PANEL_WIDTH = 63  # of a panel that shows a single item

_LIST_ROWS = 17
_NARROW_LIST_TEXT_WIDTH = 32
_FIELD_VISIBLE_LENGTH = 24


def shorten_for_list(session: PlayerSession, text: str, max_width: int) -> str:
    """Truncate `text` to `max_width` columns, or fewer if narrow. Words mode gets all of it."""
    viewport = session.caller.viewport
    if viewport.words:
        return text
    width = _NARROW_LIST_TEXT_WIDTH if viewport.narrow else max_width
    return textwrap.shorten(text, width, placeholder=" (more)")


async def load_live_dashboard(
    session: PlayerSession, sysop_api: SysopApi
) -> Callable[[], Awaitable[SysopDashboard]]:
    """Load the dashboard, and return a function that gives it to an open screen as it changes."""
    query = sysop_api.create_dashboard_query()
    await query.get()
    return partial(query.get, session.caller.wake_reader)


async def select_item(
    session: PlayerSession,
    sysop_api: SysopApi,
    caption: str,
    list_items: Callable[[SysopDashboard], Sequence[T]],
    build_entry: Callable[[str, T], Entry],
    message: Message,
    *,
    empty_text: str,
    extra_keys: Sequence[Key] = (),
) -> T | str | None:
    """Show `list_items(dashboard)` as a live paged menu of `build_entry(key, item)` entries.

    Return the selected item, the pressed key if it is one of `extra_keys`, or None to go back.
    """
    get_dashboard = await load_live_dashboard(session, sysop_api)
    pager = DigitPager[T]([])
    choices: list[str] = []  # updated with each frame

    async def load_items() -> Sequence[T]:
        return list_items(await get_dashboard())

    def build_screen(items: Sequence[T]) -> Screen:
        pager.set_items(items)
        choices[:] = [*pager.keys, *(extra_key.press for extra_key in extra_keys), *BACK_KEYS]
        entries = [build_entry(key, item) for key, item in pager.items_by_key.items()]
        item_count = len(entries)
        entries += pager.build_next_page_entries("of them")
        keys = [*extra_keys, BACK_KEY]
        content: Widget
        if items:
            content = Menu(entries, spaced=len(entries) < len(DIGIT_KEYS))
            keys.insert(0, Key(f"1-{item_count}" if item_count > 1 else "1", "pick", spoken=""))
        else:
            content = Text(empty_text, centre=True)
        body = [Panel("", [content], min_rows=_LIST_ROWS, spaced=True)]
        return Screen(SYSOP_MENU_TITLE, caption, session.handle, body, message, keys)

    while True:
        key = await wait_for_key_with_refresh(session, load_items, build_screen, choices)
        if key in BACK_KEYS:
            return None
        if key == NEXT_PAGE_KEY:
            pager.advance_page()
        elif key:
            return pager.items_by_key.get(key, key)


async def select_action(
    session: PlayerSession,
    caption: str,
    subject: Widget,
    actions: Sequence[Entry],
    message: Message,
) -> str | None:
    """Show `subject` above a menu of `actions`. Return the pressed key, or None to go back."""
    keys = [*(Key(action.key, action.label.lower()) for action in actions), BACK_KEY]
    body = [subject]
    if actions:
        body.append(Panel("", [Menu(actions)], PANEL_WIDTH))
    screen = Screen(SYSOP_MENU_TITLE, caption, session.handle, body, message, keys, middle=True)
    choices = [*(action.key.lower() for action in actions), *BACK_KEYS]
    key = await wait_for_choice(session.caller, screen, choices)
    return None if key in BACK_KEYS else key


async def prompt_and_submit(
    session: PlayerSession,
    caption: str,
    above: Widget,
    label: str,
    max_length: int,
    submit: Callable[[str], Awaitable[object]],
) -> bool:
    """Read a line and pass it to `submit`. Return True on success, or False if cancelled.

    If `submit` raises `RequestError`, show the error and keep the text for correction.
    """
    text = ""
    message = Message()

    def build_screen() -> Screen:
        field = Panel("", [Field.from_editor(label, editor)], PANEL_WIDTH, spaced=True)
        # Long text scrolls within the field, so it is also shown in full below it.
        preview_text = editor.text if len(editor.text) > _FIELD_VISIBLE_LENGTH else ""
        preview = Decoration(Text(preview_text, c.CYAN))
        keys = [Key("Enter", "go ahead", spoken=""), CANCEL_KEY]
        body = [Stack([above], width=PANEL_WIDTH), field, Stack([preview], width=PANEL_WIDTH)]
        return Screen(SYSOP_MENU_TITLE, caption, session.handle, body, message, keys, middle=True)

    while True:
        editor = LineEditor(max_length, text=text)
        try:
            line = await read_line(session.caller, build_screen, editor)
            if line is None:
                return False
            await submit(line)
        except RequestError as error:
            text = editor.text
            message = Message.bad(str(error))
        else:
            return True
