"""A hosted door's entrance: its details, and everything that a player can do with it."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from doorserver.hosting.bulletins import list_bulletins
from doorserver.hosting.nodes import Occupant
from doorserver.hosting.registry import DoorListing
from doorserver.screens.common import BACK_KEYS, format_local_time
from doorserver.screens.doors.bulletin_screen import show_door_bulletins
from doorserver.screens.doors.door_status import get_door_status
from doorserver.screens.doors.door_visit import describe_closure, visit_door
from doorserver.screens.doors.door_watch import list_watchable_occupants, watch_door
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.pagination import DIGIT_KEYS
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.sysop_art import fit_banner_to_viewport
from doorserver.terminal import colours as c
from doorserver.terminal.canvas import Canvas
from doorserver.ui import Art, Entry, Fact, Facts, Key, Menu, Panel, Screen, Stack, Text

_BODY_WIDTH = 63


class EntranceAction(NamedTuple):
    key: str  # one character, in upper case
    label: str
    run: Callable[[], Awaitable[object]]


async def show_door_entrance(session: PlayerSession, code: str) -> None:
    """Run the entrance of the door `code` until the player leaves it or may no longer use it."""
    caller = session.caller
    registry = session.services.door_registry
    while listing := await registry.find_door(code, session.player_id):
        session.set_activity("Choosing a door")
        occupants = (await registry.list_occupants([listing.door]))[code]
        art = await session.services.art_cache.load_art(code, caller.is_plain)
        actions = _list_actions(session, listing, occupants)
        actions_by_key = {action.key.lower(): action for action in actions}
        build_screen = partial(_build_screen, session, listing, occupants, actions, art)
        key = await wait_for_choice(caller, build_screen, [*actions_by_key, *BACK_KEYS])
        if key in BACK_KEYS:
            return
        await actions_by_key[key].run()


def _list_actions(
    session: PlayerSession, listing: DoorListing, occupants: Sequence[Occupant]
) -> list[EntranceAction]:
    """Return the actions that the entrance offers, in menu order."""
    door = listing.door
    actions = []
    if listing.is_open:
        actions.append(EntranceAction("P", "Play", partial(visit_door, session, door.code)))
        if list_watchable_occupants(session, occupants):
            actions.append(EntranceAction("W", "Watch", partial(watch_door, session, door)))
    for index, (key, bulletin) in enumerate(zip(DIGIT_KEYS, list_bulletins(door), strict=False)):
        show_bulletin = partial(show_door_bulletins, session, door, index)
        actions.append(EntranceAction(key, bulletin.title, show_bulletin))
    return actions


def _build_screen(
    session: PlayerSession,
    listing: DoorListing,
    occupants: Sequence[Occupant],
    actions: Sequence[EntranceAction],
    art: Canvas | None,
) -> Screen:
    door = listing.door
    status = get_door_status(session, listing, occupants)
    facts = [Fact("Key", listing.key), Fact("Status", status.text, status.ink)]
    if door.category:
        facts.insert(0, Fact("Category", door.category))
    if occupants:
        facts.append(Fact("Inside", ", ".join(occupant.handle for occupant in occupants)))
    if listing.last_played_at:
        facts.append(Fact("You last played", format_local_time(session, listing.last_played_at)))
    details = [
        Text(door.description, c.WHITE),
        Text("" if listing.is_open else describe_closure(listing), c.YELLOW),
        Facts(facts),
    ]
    menu = Menu([Entry(action.key, action.label) for action in actions])
    return Screen(
        "DOOR",
        door.name,
        session.handle,
        [
            Art(fit_banner_to_viewport(session.caller, art)),
            Panel("", details, _BODY_WIDTH, spaced=True, padding=2),
            Stack([menu], width=_BODY_WIDTH),
        ],
        keys=[Key("Q", "back")],
    )
