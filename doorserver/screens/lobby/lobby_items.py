"""The games and hosted doors that the lobby lists."""

from collections.abc import Mapping
from functools import partial

from doorserver.hosting.registry import LISTING_TOPICS, DoorListing
from doorserver.screens.doors.door_menu import select_door
from doorserver.screens.doors.door_status import build_door_entry
from doorserver.screens.lobby.main_menu import show_main_menu
from doorserver.screens.player_session import PlayerSession
from doorserver.services.handshake import ResumeLocation
from doorserver.terminal import colours as c
from doorserver.terminal.text import format_count
from doorserver.tournament.play.api import PlayStatus
from doorserver.ui import Entry


async def load_lobby_doors(session: PlayerSession) -> dict[str, DoorListing]:
    """Return the player's permitted doors by code. They are cached for the call.

    Entering a door does not use the cache.
    """
    registry = session.services.door_registry
    listings = await session.call_cache.get_or_load(
        ("doors", registry.get_listing_version()),
        LISTING_TOPICS,
        partial(registry.list_doors, session.player_id),
    )
    return {listing.door.code: listing for listing in listings}


async def build_item_entries(
    session: PlayerSession, codes_by_key: Mapping[str, str], doors: Mapping[str, DoorListing]
) -> list[Entry]:
    """Return the entries of `codes_by_key`. A door that is not in `doors` leaves its key unused."""
    entries = []
    listed_doors = [doors[code].door for code in codes_by_key.values() if code in doors]
    occupants_by_code = await session.services.door_registry.list_occupants(listed_doors)
    for key, code in codes_by_key.items():
        if code in session.tournaments:
            status = await session.get_play_status(session.tournaments[code])
            entries.append(_build_game_entry(session, key, status))
        elif code in doors:
            entries.append(build_door_entry(session, key, doors[code], occupants_by_code[code]))
    return entries


async def open_item(session: PlayerSession, code: str, doors: Mapping[str, DoorListing]) -> None:
    if code in session.tournaments:
        with session.use_resume_location(ResumeLocation(code)):
            await show_main_menu(session, session.tournaments[code])
    else:
        await select_door(session, doors[code])


def _build_game_entry(session: PlayerSession, key: str, status: PlayStatus) -> Entry:
    game = status.tournament.game
    return Entry(
        key,
        game.name,
        game.blurb,
        _describe_game_status(status),
        ink=c.LIGHT_GREEN if status.is_playable else c.CYAN,
        picture=game.emblem(session.display_options),
    )


def _describe_game_status(status: PlayStatus) -> str:
    calendar = status.calendar
    if status.open_hand:
        return "Your hand is waiting"
    if status.clock_error:
        return "Closed by a wrong clock"
    if calendar is None:
        return "This month's hands are being shuffled"
    if calendar.disqualification_reason is not None:
        return "The sysop has taken you out of this month"
    if not status.is_playable:
        return f"Today's hands are done: {calendar.sum_day_points(calendar.today):,} points"
    if calendar.day_to_play != calendar.today:
        return "The free hand that you won is waiting"
    remaining_count = len(calendar.list_remaining_hands(calendar.today))
    return f"{format_count(remaining_count, 'hand')} to play today"
