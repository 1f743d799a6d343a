"""The lifecycle of one run of a door on a node, for a caller, the sysop or maintenance."""

import asyncio
import os
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

from doorserver.db.database import Database
from doorserver.hosting.bridge import (
    FIRST_OUTPUT_TIMEOUT_SECONDS,
    FLOOD_LIMIT_BYTES,
    HANG_KEY_COUNT,
    HANG_TIMEOUT_SECONDS,
    Bridge,
    DoorEndReason,
)
from doorserver.hosting.door_config import Door, DosDoor, LocalDoor, NativeDoor, RemoteDoor
from doorserver.hosting.nodes import AdmissionCheck, DoorBusy, NodeLease, NodePool, Occupant
from doorserver.hosting.runners.dos import check_dos_door, start_dos_door
from doorserver.hosting.runners.native import (
    check_native_program,
    get_ansi_terminal_type,
    start_native_door,
)
from doorserver.hosting.runners.process import DoorProcess, LaunchSpec, start_door_process
from doorserver.hosting.runners.remote import connect_remote_door
from doorserver.hosting.sandbox import BYTES_PER_MIB
from doorserver.protocols.door_io import DoorProtocol
from doorserver.protocols.drop_files.writer import SYSOP_ALIAS, Alias, CallInfo
from doorserver.settings import Settings
from doorserver.utils.errors import DoorError

_LEASE_POLL_SECONDS = 0.5
_LOST_LEASE_MESSAGE = (
    "The door was stopped, because its node's lease could not be renewed in the database,"
    " and another machine may take the node."
)
_ERRORS_BY_END_REASON = {
    DoorEndReason.NO_OUTPUT: (
        f"The door sent no output within {FIRST_OUTPUT_TIMEOUT_SECONDS:g} seconds."
    ),
    DoorEndReason.HUNG: (
        f"The door did not respond to {HANG_KEY_COUNT} keys"
        f" within {HANG_TIMEOUT_SECONDS:g} seconds."
    ),
    DoorEndReason.OUTPUT_FLOOD: (
        f"The door sent more than {FLOOD_LIMIT_BYTES // BYTES_PER_MIB} MiB with no key pressed."
    ),
    DoorEndReason.ESCAPED: "The caller pressed Ctrl-O three times, so the door may have hung.",
}


def build_call_info(settings: Settings, now: datetime, alias: Alias = SYSOP_ALIAS) -> CallInfo:
    return CallInfo(alias, settings.board.name, now.astimezone(ZoneInfo(settings.board.timezone)))


def get_door_terminal_type(door: Door) -> str:
    """Return the terminal type that `door` is given, or "" if it is given none."""
    if isinstance(door, RemoteDoor):
        return door.terminal
    if isinstance(door, NativeDoor) and door.io == "pty":
        return get_ansi_terminal_type(door)
    return ""


async def get_launch_error(settings: Settings, door: Door) -> str | None:
    """Return the reason that `door` cannot start, or None.

    This neither runs the door nor connects to a remote server.
    """
    try:
        _check_platform_and_directory(door)
        if isinstance(door, DosDoor):
            check_dos_door(door, door.command)
        elif isinstance(door, NativeDoor):
            check_native_program(door, door.command[0])
        if isinstance(door, LocalDoor) and door.sandbox:
            await _check_sandbox(settings, door)
    except DoorError as error:
        return str(error)
    except OSError as error:
        return f"The door could not be started: {error}."
    return None


def _check_platform_and_directory(door: Door) -> None:
    if sys.platform != "linux":
        raise DoorError("Doors can be hosted only on Linux.")
    if isinstance(door, LocalDoor) and not os.access(f"{door.directory}/.", os.R_OK | os.X_OK):
        raise DoorError(f"The directory {door.directory} is missing or not readable.")


async def _check_sandbox(settings: Settings, door: LocalDoor) -> None:
    """Run `true` in the door's sandbox, and raise `DoorError` if it fails."""
    async with AsyncExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        node = NodeLease(0, directory, lock_fd=None)
        process = await start_door_process(settings, door, node, LaunchSpec(["true"]), stack)
        exit_result = await process.wait_for_exit()
    if exit_result.exceeded_limit or exit_result.supervisor_error:
        raise DoorError(exit_result.describe_error(door))
    if exit_result.status != 0:
        raise DoorError(
            f"The sandbox cannot start ({exit_result.stderr_tail})."
            " Fix the cause, or set sandbox = false in the door's file to run it unconfined."
        )


class DoorRun:
    """The owner of a node lease, and of the process or connection on it, until `close`."""

    def __init__(
        self, settings: Settings, door: Door, node_pool: NodePool, node: NodeLease
    ) -> None:
        self._settings = settings
        self.door = door
        self._node_pool = node_pool
        self.node = node
        self._exit_stack = AsyncExitStack()
        self.process: DoorProcess | None = None
        self._is_exit_reported = False
        self._lease_task: asyncio.Task[None] | None = None
        self._has_lost_lease = False

    @classmethod
    async def acquire_node(
        cls,
        settings: Settings,
        database: Database,
        door: Door,
        occupant: Occupant,
        check_admission: AdmissionCheck | None = None,
    ) -> "DoorRun | DoorBusy":
        _check_platform_and_directory(door)
        node_pool = NodePool(settings, database, door)
        try:
            node = await asyncio.to_thread(node_pool.acquire_node, occupant, check_admission)
        except OSError as error:
            raise DoorError(f"Could not allocate a node for the door: {error}.") from None
        return node if isinstance(node, DoorBusy) else cls(settings, door, node_pool, node)

    async def start(
        self,
        call_info: CallInfo,
        protocol: DoorProtocol,
        command: Sequence[str] | None = None,
        console: DoorProtocol | None = None,
    ) -> None:
        """Start the door, or `command` if given, and connect it to `protocol`.

        `console` receives the DOS screen, and is ignored for other kinds of door.
        """
        settings = self._settings
        door = self.door
        node = self.node
        stack = self._exit_stack
        self.require_lease()
        try:
            if isinstance(door, RemoteDoor):
                await connect_remote_door(door, call_info, protocol, stack)
            elif isinstance(door, NativeDoor):
                self.process = await start_native_door(
                    settings, door, node, command or door.command, call_info, protocol, stack
                )
            else:
                self.process = await start_dos_door(
                    settings,
                    door,
                    node,
                    command or door.command,
                    call_info,
                    protocol,
                    stack,
                    console,
                )
        except OSError as error:
            raise DoorError(f"The door could not be started: {error}.") from None
        if self.process:
            self._lease_task = asyncio.create_task(self._hang_up_on_lost_lease(protocol))

    def require_lease(self) -> None:
        """Raise `DoorError` if the node's lease is lost, or its loss has stopped the door."""
        if self.node.is_lost or self._has_lost_lease:
            raise DoorError(_LOST_LEASE_MESSAGE)

    async def _hang_up_on_lost_lease(self, protocol: DoorProtocol) -> None:
        while not self.node.is_lost:  # noqa: ASYNC110 - it is lost by a timeout
            await asyncio.sleep(_LEASE_POLL_SECONDS)
        self._has_lost_lease = True
        protocol.connection_lost()
        await self._exit_stack.aclose()

    async def get_run_error(self, end_reason: DoorEndReason, bridge: Bridge) -> str | None:
        """Return the error message for a run that ended with `end_reason`, or None."""
        if self._has_lost_lease:
            return _LOST_LEASE_MESSAGE
        if end_reason is not DoorEndReason.EXITED:
            return _ERRORS_BY_END_REASON.get(end_reason)
        door = self.door
        has_output = bridge.first_output_delay_seconds is not None
        stderr_suffix = ""
        if self.process and isinstance(door, LocalDoor):
            exit_result = await self.process.wait_then_terminate(door.grace_seconds)
            self._is_exit_reported = True
            if exit_error := exit_result.describe_error(door):
                if has_output:
                    return exit_error
                return await get_launch_error(self._settings, door) or exit_error
            if isinstance(door, NativeDoor) and exit_result.stderr_tail:
                stderr_suffix = f" Last output: {exit_result.stderr_tail}"
        return None if has_output else f"The door exited without sending output.{stderr_suffix}"

    async def get_late_limit_error(self) -> str | None:
        """After `close`, return the message for an exceeded limit that `get_run_error` missed."""
        if self.process and isinstance(self.door, LocalDoor) and not self._is_exit_reported:
            exit_result = await self.process.wait_for_exit()
            if exit_result.exceeded_limit:
                return exit_result.describe_error(self.door)
        return None

    async def close(self) -> None:
        """Drop the carrier, wait for the door's processes to exit, and release the node."""
        try:
            if self._lease_task and self._has_lost_lease:
                await self._lease_task
            elif self._lease_task:
                self._lease_task.cancel()
            await self._exit_stack.aclose()
        finally:
            await asyncio.to_thread(self._node_pool.release_node, self.node)
