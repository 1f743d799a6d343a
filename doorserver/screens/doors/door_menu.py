"""The menu of hosted doors, in which each door has a fixed key."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from doorserver.hosting.bulletins import list_bulletins
from doorserver.hosting.categories import group_by_category
from doorserver.hosting.nodes import Occupant
from doorserver.hosting.registry import DoorListing
from doorserver.protocols.drop_files.writer import DOOR_COLUMN_COUNT
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.doors.door_entrance import show_door_entrance
from doorserver.screens.doors.door_filters import DoorFilter, prompt_for_search, select_category
from doorserver.screens.doors.door_list import (
    DoorList,
    DoorPage,
    EntryGroup,
    get_selection_key,
    paginate_doors,
)
from doorserver.screens.doors.door_status import build_door_entry
from doorserver.screens.doors.door_visit import visit_door
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.sysop_art import fit_banner_to_viewport, show_tall_art
from doorserver.terminal import colours as c, keys
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.text import format_count
from doorserver.ui import (
    Art,
    Entry,
    Key,
    LayoutConstraints,
    Message,
    Screen,
    Text,
    Viewport,
    Widget,
)

MAX_RECENT_DOORS = 3

# Commands are punctuation, so that a door can have any letter except Q.
_DETAILS_KEY = Key("=", "details", spoken="Equals")
_FIND_KEY = Key("?", "find", spoken="Question mark")
_CATEGORIES_KEY = Key("*", "categories", spoken="Star")
_PAGE_STEPS = {
    **dict.fromkeys((">", keys.PAGE_DOWN, keys.DOWN), 1),
    **dict.fromkeys(("<", keys.PAGE_UP, keys.UP), -1),
}
_LETTER_PAGE_STEPS = {"n": 1, "p": -1}  # each applies unless a door's key starts with it
_WIDE_NON_LIST_ROWS = 6
_NARROW_NON_LIST_ROWS = 9
_EXIT_HINT = "Ctrl-O three times leaves any door."
_BULLETINS_HINT = "Scores and news are under details."


class _MenuPage(NamedTuple):
    """The data of the page on the screen."""

    listings_by_key: dict[str, DoorListing]  # all permitted doors, by `get_selection_key`
    screen: Screen
    command_keys: list[str]
    page_count: int


async def show_door_menu(session: PlayerSession) -> None:
    """Run the door menu until the player leaves it or a door ends with a message."""
    art = await session.services.art_cache.load_art("doors", session.caller.is_plain)
    await show_tall_art(session.caller, art)
    await _DoorMenu(session, art).run()


async def select_door(session: PlayerSession, listing: DoorListing) -> bool:
    """Enter an open door, or show a closed one's entrance. Return False if a message was shown."""
    if listing.is_open:
        return await visit_door(session, listing.door.code)
    await show_door_entrance(session, listing.door.code)
    return True


def list_recent_doors(listings: Sequence[DoorListing]) -> list[DoorListing]:
    """Return up to `MAX_RECENT_DOORS` of `listings`, most recently played first."""
    times = {listing.key: listing.last_played_at for listing in listings if listing.last_played_at}
    played_listings = [listing for listing in listings if listing.key in times]
    played_listings.sort(key=lambda listing: times[listing.key], reverse=True)
    return played_listings[:MAX_RECENT_DOORS]


class _DoorMenu:
    def __init__(self, session: PlayerSession, art: Canvas | None) -> None:
        self._session = session
        self._art = art
        self._filter: DoorFilter | None = None
        self._page_index = 0

    async def run(self) -> None:
        session = self._session
        while True:
            session.set_activity("Choosing a door")
            listings = await session.services.door_registry.list_doors(session.player_id)
            page = await self._load_page(listings)
            key = await self._read_selection(page, page.screen)
            if key in page.listings_by_key:
                if not await select_door(session, page.listings_by_key[key]):
                    return
            elif key in BACK_KEYS:
                if self._filter is None:
                    return
                self._set_filter(None)
            elif key == _DETAILS_KEY.press:
                await self._show_details(page)
            elif key == _FIND_KEY.press:
                self._set_filter(await prompt_for_search(session))
            elif key == _CATEGORIES_KEY.press:
                self._set_filter(await select_category(session, group_by_category(listings)))
            else:
                step = (_PAGE_STEPS | _LETTER_PAGE_STEPS)[key]
                self._page_index = (self._page_index + step) % page.page_count

    def _set_filter(self, door_filter: DoorFilter | None) -> None:
        self._filter = door_filter
        self._page_index = 0

    async def _show_details(self, page: _MenuPage) -> None:
        """Ask for a door's key, and show that door's entrance."""
        screen = replace(
            page.screen,
            message=Message("Details of which door? Press its key."),
            keys=[Key("Q", "cancel")],
        )
        key = await self._read_selection(page._replace(command_keys=list(BACK_KEYS)), screen)
        if key in page.listings_by_key:
            await show_door_entrance(self._session, page.listings_by_key[key].door.code)

    async def _read_selection(self, page: _MenuPage, screen: Screen) -> str:
        """Show `screen`, and return a command key or the selection key of a door on any page.

        A typed key selects its door as soon as no other key starts with it, and otherwise on Enter.
        """
        caller = self._session.caller
        door_keys = {listing.key.lower() for listing in page.listings_by_key.values()}
        prefix = ""
        while True:
            longer_keys = [key for key in door_keys if key.startswith(prefix) and key != prefix]
            is_line_complete = caller.is_line_mode and not caller.has_pending_keys
            if prefix in door_keys and (is_line_complete or not longer_keys):
                return get_selection_key(prefix)
            choices = {*page.command_keys, *page.listings_by_key}
            next_characters = {key[len(prefix)] for key in longer_keys}
            if prefix:
                choices |= {keys.BACKSPACE, keys.ENTER}
            frame = _add_prefix_prompt(screen, prefix, page) if prefix else screen
            key = await wait_for_choice(caller, frame, choices | next_characters)
            if key in next_characters:
                prefix += key
            elif key == keys.ENTER and prefix in door_keys:
                return get_selection_key(prefix)
            elif key == keys.BACKSPACE:
                prefix = prefix[:-1]
            elif prefix and key in (keys.ENTER, *BACK_KEYS):
                prefix = ""
            else:
                return key

    async def _load_page(self, listings: Sequence[DoorListing]) -> _MenuPage:
        session = self._session
        viewport = session.caller.viewport
        header_widgets = self._build_header_widgets(listings)
        matches = list(filter(self._filter.matches, listings)) if self._filter else listings
        row_count = viewport.height - _measure_non_list_rows(session, header_widgets)
        pages = paginate_doors(group_by_category(matches), viewport, row_count)
        self._page_index = min(self._page_index, len(pages) - 1)
        page = pages[self._page_index]
        doors = [listing.door for listing in page.listings]
        occupants_by_code = await session.services.door_registry.list_occupants(doors)

        initials = {listing.key[0].lower() for listing in listings}
        letter_keys = [letter for letter in _LETTER_PAGE_STEPS if letter not in initials]
        footer_keys = [_DETAILS_KEY, _FIND_KEY] if listings else []
        if len({listing.door.category.casefold() for listing in listings}) > 1:
            footer_keys.append(_CATEGORIES_KEY)
        command_keys = [*(key.press for key in footer_keys), *_PAGE_STEPS, *letter_keys, *BACK_KEYS]
        captions = [self._filter.label] if self._filter else []
        if len(pages) > 1:
            captions.append(f"Page {self._page_index + 1} of {len(pages)}")
            footer_keys += [
                Key("N" if "n" in letter_keys else ">", "next page"),
                Key("P" if "p" in letter_keys else "<", "previous"),
            ]
        else:
            captions.append(format_count(len(matches), "door"))
        empty_text = "No door matches." if self._filter else "There are no other doors here yet."
        screen = Screen(
            "DOORS",
            " · ".join(captions),
            session.handle,
            [
                *header_widgets,
                _build_door_list(session, page, occupants_by_code) if matches else Text(empty_text),
            ],
            message=_build_hint(listings, viewport),
            keys=[*footer_keys, Key("Q", "back")],
            more=[">"],
        )
        listings_by_key = {get_selection_key(listing.key): listing for listing in listings}
        return _MenuPage(listings_by_key, screen, command_keys, len(pages))

    def _build_header_widgets(self, listings: Sequence[DoorListing]) -> list[Widget]:
        """Return the banner, the width warning and the recent doors, where each applies."""
        caller = self._session.caller
        widgets: list[Widget] = []
        if banner := fit_banner_to_viewport(caller, self._art):
            widgets.append(Art(banner))
        if caller.display.size and caller.transport != "web":
            column_count, _ = caller.display.size
            if column_count < DOOR_COLUMN_COUNT:
                widgets.append(Text(f"These doors need {DOOR_COLUMN_COUNT} columns.", c.YELLOW))
        if recent_listings := list_recent_doors(listings):
            names = ", ".join(f"{listing.door.name} ({listing.key})" for listing in recent_listings)
            widgets.append(Text(f"Last played: {names}", c.LIGHT_CYAN))
        return widgets


def _build_hint(listings: Sequence[DoorListing], viewport: Viewport) -> Message:
    if viewport.narrow or not any(list_bulletins(listing.door) for listing in listings):
        return Message(_EXIT_HINT)
    return Message(f"{_BULLETINS_HINT} {_EXIT_HINT}")


def _measure_non_list_rows(session: PlayerSession, header_widgets: Sequence[Widget]) -> int:
    viewport = session.caller.viewport
    constraints = LayoutConstraints(
        viewport.width - 2, viewport.height, viewport.plain, viewport.narrow, margin=1
    )
    frame_rows = _NARROW_NON_LIST_ROWS if viewport.narrow else _WIDE_NON_LIST_ROWS
    return frame_rows + sum(widget.draw(constraints).height for widget in header_widgets)


def _build_door_list(
    session: PlayerSession, page: DoorPage, occupants_by_code: Mapping[str, list[Occupant]]
) -> DoorList:
    def build_entry(listing: DoorListing) -> Entry:
        entry = build_door_entry(
            session, listing.key, listing, occupants_by_code[listing.door.code]
        )
        return entry if page.has_descriptions else entry._replace(note="")

    return DoorList(
        [
            [EntryGroup(group.heading, list(map(build_entry, group.listings))) for group in column]
            for column in page.columns
        ]
    )


def _add_prefix_prompt(screen: Screen, prefix: str, page: _MenuPage) -> Screen:
    """Return `screen` with the prompt for the rest of a key that starts with `prefix`."""
    listing = page.listings_by_key.get(get_selection_key(prefix))
    text = f"Key {prefix.upper()}: type the rest of it"
    if listing is None:
        return replace(screen, message=Message(f"{text}."), keys=[Key("Q", "cancel")])
    return replace(
        screen,
        message=Message(f"{text}, or Enter for {listing.door.name}."),
        keys=[Key("Enter", "select"), Key("Q", "cancel")],
    )
