"""Starting a new game in a hosted door, with its `reset` command."""

from contextlib import ExitStack
from pathlib import Path

from doorserver.db.audit import record_audit_entry
from doorserver.hosting.door_backups import DoorBusyError, back_up_door, lock_doors
from doorserver.hosting.door_config import Door, DosDoor, LocalDoor
from doorserver.hosting.door_paths import DoorPathIndex
from doorserver.hosting.door_run import DoorRun, get_launch_error
from doorserver.hosting.nodes import DoorBusy, Occupant
from doorserver.hosting.scripted_run import override_cycles, run_command_on_node
from doorserver.services.installation import Installation
from doorserver.utils.errors import DoorError, RequestError

_RESET_OCCUPANT = Occupant(None, "its reset", is_exclusive=True)


def require_resettable_door(door: Door, door_file: Path) -> LocalDoor:
    """Return `door`, or raise `RequestError` if `door_file` gives it no `reset` command."""
    if not isinstance(door, LocalDoor):
        raise RequestError(f"Cannot reset {door.name}: it is a remote door.")
    if not door.reset:
        raise RequestError(f"Cannot reset {door.name}: {door_file} has no reset command.")
    return door


async def reset_door(installation: Installation, door: LocalDoor) -> Path:
    """Back up `door`, run its `reset` command, and return the path of the backup.

    Callers are kept out of it, and of every door that shares its files, from before the backup
    until the command has exited. Raise `RequestError` if a step fails or the door is in use.
    """
    settings = installation.settings
    database = installation.database
    if launch_error := await get_launch_error(settings, door):
        raise RequestError(f"Cannot reset {door.name}. {launch_error}")
    if isinstance(door, DosDoor):
        door = override_cycles(door, door.reset_cycles)
    run = await DoorRun.acquire_node(settings, database, door, _RESET_OCCUPANT)
    if isinstance(run, DoorBusy):
        raise DoorBusyError(door, run.occupants)
    with ExitStack() as stack:
        try:
            doors = DoorPathIndex(settings).list_sharing_doors(door)
            other_doors = [other for other in doors if other.code != door.code]
            stack.enter_context(lock_doors(settings, database, other_doors))
            now = installation.clock()
            # On this thread, so that an interrupt stops the backup before the node is released.
            backup_path = back_up_door(
                settings,
                database,
                door,
                "before-reset",
                now,
                locked_codes=[other.code for other in doors],
            )
            await database.run_write_for_players(
                [], record_audit_entry, now, "hosted reset", door.code
            )
            try:
                await run_command_on_node(installation, run, door.reset, door.reset_responses)
            except DoorError as error:
                raise RequestError(
                    f"The reset of {door.name} did not finish. {error} To put its files back, run"
                    f" `doorserver hosted restore {door.code} {backup_path}`."
                ) from None
        finally:
            await run.close()
    return backup_path
