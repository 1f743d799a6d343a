"""One visit to a hosted door: the access check, the run, and the message shown afterwards."""

from doorserver.connection import DisconnectedError
from doorserver.hosting.bridge import DoorEndReason
from doorserver.hosting.nodes import DoorBusy
from doorserver.hosting.registry import DoorListing
from doorserver.hosting.service import DailyLimitReached, DoorCompleted, DoorFailed, DoorOutcome
from doorserver.screens.common import show_message
from doorserver.screens.doors.door_art import show_entrance_art
from doorserver.screens.doors.door_queue_screen import wait_in_queue
from doorserver.screens.player_session import PlayerSession

NOT_PERMITTED_MESSAGE = "That door is not open to you."

_EXIT_MESSAGES = {
    DoorEndReason.TIME_LIMIT: "Your time in {} is up for today.",
    DoorEndReason.IDLE_TIMEOUT: "You were idle too long in {}.",
    DoorEndReason.ESCAPED: "You have left {}.",
    DoorEndReason.NO_OUTPUT: "{} did not answer. The sysop has been told.",
    DoorEndReason.HUNG: "{} stopped answering. The sysop has been told.",
    DoorEndReason.OUTPUT_FLOOD: (
        "{} would not stop sending, so it was closed. The sysop has been told."
    ),
}


async def visit_door(session: PlayerSession, code: str) -> bool:
    """Run the door `code` if the player may enter it now. Every way into a door calls this.

    Return True after a normal exit. Otherwise show the reason, or offer a busy door's queue, and
    return False.
    """
    caller = session.caller
    has_waited = False
    while listing := await _find_open_door(session, code):
        door = listing.door
        if not has_waited:
            await show_entrance_art(session, door)
        session.set_activity(f"Playing {door.name}")
        outcome = await session.services.hosted_doors.play_door(
            door, session.online_player, is_watchable=session.preferences.watchable
        )
        session.call_cache.clear()  # the lobby's cached minutes left are out of date
        if caller.has_ended:
            raise DisconnectedError
        if isinstance(outcome, DoorBusy) and listing.minutes_left == 0:
            outcome = DailyLimitReached()
        if not isinstance(outcome, DoorBusy):
            if message := _describe_outcome(door.name, outcome):
                await show_message(caller, "DOORS", message)
            return message is None
        has_waited = await wait_in_queue(session, door, outcome.occupants)
        if not has_waited:
            break
    return False


def describe_closure(listing: DoorListing) -> str:
    return f"{listing.door.name} is closed. {listing.closed_reason}".rstrip()


async def _find_open_door(session: PlayerSession, code: str) -> DoorListing | None:
    """Return the door `code` if the player may enter it now. Otherwise show the reason."""
    registry = session.services.door_registry
    listing = await registry.find_door(code, session.player_id)
    if listing and listing.is_open:
        return listing
    if listing:
        message = describe_closure(listing)
    elif code in await registry.load_doors():
        message = NOT_PERMITTED_MESSAGE
    else:
        message = _format_launch_failure("That door")
    await show_message(session.caller, "DOORS", message)
    return None


def _describe_outcome(door_name: str, outcome: DoorOutcome) -> str | None:
    match outcome:
        case DailyLimitReached():
            return f"You have used today's time in {door_name}. It opens again tomorrow."
        case DoorFailed(has_started=True):
            return f"{door_name} stopped unexpectedly. The sysop has been told."
        case DoorCompleted(end_reason):
            if end_reason in _EXIT_MESSAGES:
                return _EXIT_MESSAGES[end_reason].format(door_name)
            return None
    return _format_launch_failure(door_name)


def _format_launch_failure(door_name: str) -> str:
    return f"{door_name} could not be opened. The sysop has been told."
