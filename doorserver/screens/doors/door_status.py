"""The short status that menus show beside a hosted door."""

from collections.abc import Sequence
from typing import NamedTuple

from doorserver.hosting.nodes import Occupant, count_free_nodes
from doorserver.hosting.registry import DoorListing
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import colours as c
from doorserver.ui import Entry

OPEN_STATUS_TEXT = "open"


class DoorStatus(NamedTuple):
    text: str
    ink: int


def get_door_status(
    session: PlayerSession, listing: DoorListing, occupants: Sequence[Occupant]
) -> DoorStatus:
    if not listing.is_open:
        return DoorStatus("closed", c.LIGHT_RED)
    ticket = session.services.hosted_doors.queue.find_ticket(session.online_player)
    if ticket and ticket.door.code == listing.door.code:
        return DoorStatus("your turn" if ticket.has_turn else "in queue", c.YELLOW)
    minutes_left = listing.minutes_left
    is_full = count_free_nodes(listing.door, occupants) == 0
    labels = []
    if occupants:
        labels.append("busy" if is_full else f"{len(occupants)} playing")
    if minutes_left is not None:
        labels.append(f"{minutes_left} min left" if minutes_left else "no time left")
    ink = c.LIGHT_RED if is_full or minutes_left == 0 else c.LIGHT_GREEN
    return DoorStatus(", ".join(labels) or OPEN_STATUS_TEXT, ink)


def abbreviate_status(text: str) -> str:
    """Return the first label of the status `text`, in as few words as possible."""
    return text.partition(",")[0].removesuffix(" left").replace(" playing", " in")


def get_door_note(listing: DoorListing) -> str:
    """Return the reason for a door's closure if there is one, or else its description."""
    return listing.closed_reason or listing.door.description


def build_door_entry(
    session: PlayerSession, key: str, listing: DoorListing, occupants: Sequence[Occupant]
) -> Entry:
    status = get_door_status(session, listing, occupants)
    return Entry(key, listing.door.name, get_door_note(listing), status.text, status.ink)
