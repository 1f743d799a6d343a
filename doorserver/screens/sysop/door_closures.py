"""The sysop's screens for closing and opening hosted doors."""

from functools import partial

from doorserver.admin.sysop_api import SysopApi
from doorserver.hosting.door_reports import DoorReport
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.sysop.dialogs import (
    PANEL_WIDTH,
    prompt_and_submit,
    select_action,
    select_item,
)
from doorserver.terminal import colours as c
from doorserver.terminal.validation import MAX_REASON_LENGTH
from doorserver.ui import Entry, Key, Message, Panel, Text

_CAPTION = "Close a door"
_MAX_SEARCH_LENGTH = 32


async def show_door_closures(session: PlayerSession, sysop_api: SysopApi) -> None:
    search_text = ""

    async def set_search_text(text: str) -> None:
        nonlocal search_text
        search_text = text.strip().casefold()

    def is_match(door: DoorReport) -> bool:
        return search_text in f"{door.code} {door.name}".casefold()

    message = Message()
    while True:
        selection = await select_item(
            session,
            sysop_api,
            _CAPTION,
            lambda dashboard: list(filter(is_match, dashboard.doors)),
            _build_entry,
            message,
            empty_text="No door matches." if search_text else "There are no hosted doors.",
            extra_keys=[Key("F", "find")],
        )
        if selection is None:
            return
        if isinstance(selection, DoorReport):
            message = await _show_door_actions(session, sysop_api, selection)
        else:
            hint = Text("Type part of a door's name or code, or nothing for every door.")
            await prompt_and_submit(
                session, "Find a door", hint, "Find:", _MAX_SEARCH_LENGTH, set_search_text
            )


def _build_entry(key: str, door: DoorReport) -> Entry:
    if door.closed_reason is None:
        return Entry(key, door.name, value="open")
    return Entry(key, door.name, value="closed", ink=c.LIGHT_RED)


async def _show_door_actions(
    session: PlayerSession, sysop_api: SysopApi, door: DoorReport
) -> Message:
    """Offer to close or open `door`, and return a message that reports the result."""
    if door.closed_reason is None:
        status = "Open."
        action = Entry("C", "Close", "keep callers out")
    else:
        status = f"Closed. {door.closed_reason}"
        action = Entry("O", "Open", "let callers in")
    panel = Panel(door.name, [Text(status, c.WHITE)], PANEL_WIDTH, spaced=True)
    if not await select_action(session, "A door", panel, [action], Message()):
        return Message()
    if door.closed_reason is not None:
        await sysop_api.open_door(door.code)
        return Message.good(f"{door.name} is open.")
    question = Text(f"Close {door.name}? Callers will see your reason, if you give one.", c.WHITE)
    submit = partial(sysop_api.close_door, door.code)
    if await prompt_and_submit(session, "Close", question, "Reason:", MAX_REASON_LENGTH, submit):
        return Message.good(f"{door.name} is closed.")
    return Message()
