"""The screens that narrow the door menu, by search text or by category."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from doorserver.hosting.categories import DoorGroup
from doorserver.hosting.door_config import MAX_NAME_LENGTH
from doorserver.hosting.registry import DoorListing
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.form import Form, FormCancelledError
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.pagination import NEXT_PAGE_KEY, DigitPager
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal.text import format_count
from doorserver.ui import Entry, Key, Menu, Screen, Text

_SEARCH_HINT = "Type part of a door's name, category or description."


class DoorFilter(NamedTuple):
    label: str  # for the menu's caption
    matches: Callable[[DoorListing], bool]


async def prompt_for_search(session: PlayerSession) -> DoorFilter | None:
    """Return a filter for doors that have every word typed, or None if the player cancels."""
    screen = Screen("FIND A DOOR", status=session.handle)
    form = Form(session.caller, screen, above=Text(_SEARCH_HINT))
    try:
        search_text = (await form.prompt_field("Find:", MAX_NAME_LENGTH)).strip()
    except FormCancelledError:
        return None
    words = _fold_text(search_text).split()

    def has_all_words(listing: DoorListing) -> bool:
        door = listing.door
        text = _fold_text(f"{door.name} {door.code} {door.category} {door.description}")
        return all(word in text for word in words)

    return DoorFilter(f'"{search_text}"', has_all_words) if words else None


async def select_category(session: PlayerSession, groups: Sequence[DoorGroup]) -> DoorFilter | None:
    """Return a filter for the one of `groups` that the player selects, or None."""
    pager = DigitPager(groups)
    while True:
        entries = [
            Entry(key, group.heading, value=format_count(len(group.listings), "door"))
            for key, group in pager.items_by_key.items()
        ]
        menu = Menu([*entries, *pager.build_next_page_entries("categories")], spaced=True)
        screen = Screen("CATEGORIES", "", session.handle, [menu], keys=[Key("Q", "back")])
        key = await wait_for_choice(session.caller, screen, [*pager.keys, *BACK_KEYS])
        if key != NEXT_PAGE_KEY:
            break
        pager.advance_page()
    if key in BACK_KEYS:
        return None
    group = pager.items_by_key[key]
    codes = {listing.door.code for listing in group.listings}
    return DoorFilter(group.heading, lambda listing: listing.door.code in codes)


def _fold_text(text: str) -> str:
    """Return `text` without case or accents."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(char for char in decomposed if not unicodedata.combining(char))
