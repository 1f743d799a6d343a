"""The screens of a busy door: the offer to join its queue, and the wait for a turn."""

from collections.abc import Sequence

from doorserver.hosting.door_config import Door
from doorserver.hosting.door_queue import RESERVATION_SECONDS, QueueTicket
from doorserver.hosting.nodes import Occupant
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.doors.door_watch import list_watchable_occupants, watch_door
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.session.saved_screens import SavedDoorQueue
from doorserver.terminal import colours as c, keys
from doorserver.terminal.text import format_count, format_ordinal
from doorserver.ui import Entry, Key, Menu, Panel, Screen, Text, Widget

_MAX_LISTED_OCCUPANTS = 3
_PANEL_WIDTH = 69


async def wait_in_queue(session: PlayerSession, door: Door, occupants: list[Occupant]) -> bool:
    """Offer the queue of the busy `door`. Return True if the player takes their turn from it."""
    queue = session.services.hosted_doors.queue
    player = session.online_player
    ticket = queue.find_ticket(player)
    if ticket is None or ticket.door.code != door.code:
        if not await _offer_queue(session, door, occupants, ticket):
            return False
        ticket = await queue.join_queue(player, door, occupants)
    return await wait_for_turn(session, ticket)


async def wait_for_turn(session: PlayerSession, ticket: QueueTicket) -> bool:
    """Show the position of `ticket`. Return True if the player takes their turn from there."""
    queue = session.services.hosted_doors.queue
    player = session.online_player
    door = ticket.door

    def build_screen() -> Screen:
        return _build_waiting_screen(session, ticket)

    while ticket is queue.find_ticket(player):
        session.set_activity(f"Waiting for {door.name}")
        screen = build_screen()
        choices = [*(key.press for key in screen.body_keys), *BACK_KEYS]
        if ticket.has_turn:
            choices.append(keys.ENTER)
        # With a timeout, this also returns when the queue wakes the caller.
        with session.screen_stack.track(SavedDoorQueue()):
            key = await wait_for_choice(session.caller, build_screen, choices, RESERVATION_SECONDS)
        if key in ("p", keys.ENTER):
            return True
        if key in BACK_KEYS:
            break
        if key == "l":
            await queue.leave_queue(ticket)
        elif key == "w":
            await watch_door(session, door)
    return False


async def _offer_queue(
    session: PlayerSession, door: Door, occupants: list[Occupant], other_ticket: QueueTicket | None
) -> bool:
    """Return whether the player chooses to join the queue. Any unlisted key declines."""
    note = (
        f"you lose your place for {other_ticket.door.name}"
        if other_ticket
        else "you are told when it is your turn"
    )
    entries = [Entry("J", "Join the queue", note), *_build_watch_entries(session, occupants)]
    body = [Text(_describe_busy_door(door, occupants), c.WHITE), Menu(entries)]
    screen = _build_screen(session, "Busy", body, Key("Enter", "go on"))
    while (key := await wait_for_choice(session.caller, screen)) == "w" and len(entries) > 1:
        await watch_door(session, door)
    return key == "j"


def _build_waiting_screen(session: PlayerSession, ticket: QueueTicket) -> Screen:
    door = ticket.door
    if ticket.has_turn:
        paragraphs = [Text(f"It is your turn in {door.name}.", c.LIGHT_GREEN)]
        entries = [Entry("P", "Play")]
    else:
        paragraphs = [
            Text(_describe_busy_door(door, ticket.occupants), c.WHITE),
            Text(f"You are {format_ordinal(ticket.position)} in the queue.", c.YELLOW),
            Text(
                "You keep your place for as long as this call lasts, whatever else you play."
                f" When it is your turn, you have {RESERVATION_SECONDS:g} seconds to open the door."
            ),
        ]
        entries = _build_watch_entries(session, ticket.occupants)
    body = [*paragraphs, Menu([*entries, Entry("L", "Leave the queue")])]
    return _build_screen(session, "The queue", body, Key("Q", "back"))


def _build_screen(
    session: PlayerSession, caption: str, body: Sequence[Widget], back_key: Key
) -> Screen:
    panel = Panel("", body, width=_PANEL_WIDTH, spaced=True, padding=3)
    return Screen("DOORS", caption, session.handle, [panel], keys=[back_key], middle=True)


def _build_watch_entries(session: PlayerSession, occupants: Sequence[Occupant]) -> list[Entry]:
    if watchable_occupants := list_watchable_occupants(session, occupants):
        return [Entry("W", "Watch", _format_occupants(watchable_occupants))]
    return []


def _describe_busy_door(door: Door, occupants: list[Occupant]) -> str:
    if not occupants:
        return f"{door.name} is being held for the next caller in its queue."
    return f"{door.name} is busy with {_format_occupants(occupants)}."


def _format_occupants(occupants: Sequence[Occupant]) -> str:
    names = [occupant.handle for occupant in occupants[:_MAX_LISTED_OCCUPANTS]]
    if len(occupants) > _MAX_LISTED_OCCUPANTS:
        names.append(format_count(len(occupants) - _MAX_LISTED_OCCUPANTS, "other"))
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"
