"""Doors' nightly commands, which run once a day with exclusive access to the door."""

import asyncio
import time
from collections.abc import Callable, Iterator
from functools import partial

from doorserver.db.locks import Resource
from doorserver.hosting import records
from doorserver.hosting.door_backups import DoorBusyError, back_up_door, prune_door_backups
from doorserver.hosting.door_config import LocalDoor
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.hosting.door_run import DoorRun, build_call_info
from doorserver.hosting.door_transport import OutputRecorder
from doorserver.hosting.nodes import DoorBusy, Occupant
from doorserver.services.installation import Installation
from doorserver.utils.async_utils import sleep_until_set
from doorserver.utils.errors import DoorError, RequestError

NIGHTLY_TIMEOUT_SECONDS = 15 * 60
# A shutdown waits this long for a command, because an interrupted one can leave a game's data
# partly updated.
SHUTDOWN_GRACE_SECONDS = 15
_POLL_INTERVAL_SECONDS = 0.2
_BACKUP_SERIES = "before-nightly"

_MAINTENANCE_OCCUPANT = Occupant(None, "its nightly run", is_exclusive=True)


def plan_nightly_commands(installation: Installation) -> list[str]:
    return [
        f"Would run the nightly command of {door.name}."
        for door in _list_pending_doors(installation)
    ]


def run_nightly_commands(
    installation: Installation, progress: Callable[[str, int, int], None]
) -> Iterator[str]:
    """Run each pending nightly command, and yield a message for each that succeeds.

    A busy door is skipped until the next maintenance run. Failures are recorded, and raised as one
    `RequestError` after all doors have been tried.
    """
    failures = []
    for door in _list_pending_doors(installation):
        progress(f"Running the nightly command of {door.name}", 0, 1)
        try:
            if asyncio.run(_run_nightly_command(installation, door, progress)):
                yield f"Ran the nightly command of {door.name}."
        except DoorError as error:
            cause = f"The nightly command of {door.name} failed. {error}"
            failures.append(cause)
            with installation.database.write(Resource.DOORS) as db:
                records.record_door_failure(db, door.code, installation.clock(), cause)
    if failures:
        raise RequestError(" ".join(failures))


def _list_pending_doors(installation: Installation) -> list[LocalDoor]:
    doors = load_door_catalog(installation.settings).doors.values()
    nightly_doors = [door for door in doors if isinstance(door, LocalDoor) and door.nightly]
    if not nightly_doors:
        return []
    with installation.database.read() as db:
        today = records.get_board_date(installation.settings, installation.clock())
        completed_codes = records.read_completed_nightly_codes(db, today)
    return [door for door in nightly_doors if door.code not in completed_codes]


async def _run_nightly_command(
    installation: Installation, door: LocalDoor, progress: Callable[[str, int, int], None]
) -> bool:
    """Back up `door` and run its command. Return False if it is busy or has already run today."""
    settings = installation.settings
    now = installation.clock()
    on_chunk = partial(progress, f"Backing up {door.name}", 0, 1)
    run = await DoorRun.acquire_node(settings, installation.database, door, _MAINTENANCE_OCCUPANT)
    if isinstance(run, DoorBusy):
        return False
    try:
        today = records.get_board_date(settings, now)
        if door.code in await installation.database.run_read(
            records.read_completed_nightly_codes, today
        ):
            return False
        try:
            await asyncio.to_thread(
                back_up_door, settings, installation.database, door, _BACKUP_SERIES, now, on_chunk
            )
        except DoorBusyError:
            return False
        except RequestError as error:
            raise DoorError(f"It must wait for a backup. {error}") from None
        prune_door_backups(settings, door.code, _BACKUP_SERIES, now)
        if not await installation.database.run_scoped_write(
            Resource.DOORS, records.claim_nightly_run, door.code, today
        ):
            return False
        recorder = OutputRecorder()
        start_time = time.monotonic()
        await run.start(build_call_info(settings, now), recorder, door.nightly)
        while not recorder.disconnected_event.is_set():
            elapsed_seconds = time.monotonic() - start_time
            if elapsed_seconds > NIGHTLY_TIMEOUT_SECONDS:
                raise DoorError(
                    f"The command did not exit within {NIGHTLY_TIMEOUT_SECONDS} seconds,"
                    " and may have been waiting for a key."
                )
            if elapsed_seconds > SHUTDOWN_GRACE_SECONDS:
                # `progress` raises if a shutdown has been requested.
                progress(f"Running the nightly command of {door.name}", 0, 1)
            await sleep_until_set(_POLL_INTERVAL_SECONDS, event=recorder.disconnected_event)
        assert run.process
        exit_result = await run.process.wait_then_terminate(door.grace_seconds)
        run.require_lease()
        exit_result = exit_result._replace(stderr=exit_result.stderr + recorder.data)
        if exit_error := exit_result.describe_error(door):
            raise DoorError(exit_error)
        return True
    finally:
        await run.close()
