"""Running one of a door's own programs unattended, with scripted answers to its prompts."""

import asyncio
import re
from collections.abc import Sequence

from doorserver.hosting.door_config import DosDoor, LocalDoor, PromptResponse
from doorserver.hosting.door_run import DoorRun, build_call_info
from doorserver.hosting.door_transport import OutputRecorder
from doorserver.hosting.nodes import DoorBusy, Occupant
from doorserver.hosting.runners.dos import DosScreen
from doorserver.protocols.door_io import DoorTransport
from doorserver.services.installation import Installation
from doorserver.utils.async_utils import sleep_until_set
from doorserver.utils.errors import DoorError

COMMAND_TIMEOUT_SECONDS = 120
_POLL_INTERVAL_SECONDS = 0.05
_ERROR_EXCERPT_LENGTH = 200
_ESCAPE_SEQUENCE_PATTERN = re.compile(r"\x1b(?:\[[0-9;?]*|[()])?.")
_INSTALLER_OCCUPANT = Occupant(None, "its installation", is_exclusive=True)


class _ScriptedTerminal(OutputRecorder):
    """The terminal of a native program. `text` is its output since the last `write`."""

    def connection_made(self, transport: DoorTransport) -> None:
        self._transport = transport

    @property
    def text(self) -> str:
        return _ESCAPE_SEQUENCE_PATTERN.sub("", self.data.decode(errors="replace"))

    def write(self, data: bytes) -> None:
        self.data = b""
        self._transport.write(data)


def override_cycles(door: LocalDoor, cycles: int | None) -> LocalDoor:
    """Return `door` with the emulator speed `cycles`, or unchanged if that is unset."""
    if cycles and isinstance(door, DosDoor):
        return door.model_copy(update={"cycles": cycles})
    return door


async def run_scripted_command(
    installation: Installation,
    door: LocalDoor,
    command: Sequence[str],
    responses: Sequence[PromptResponse],
) -> None:
    """Run `command` in the sandbox of `door`, and type each response when its prompt appears.

    Raise `DoorError` if it fails, omits a prompt or exceeds `COMMAND_TIMEOUT_SECONDS`.
    """
    run = await DoorRun.acquire_node(
        installation.settings, installation.database, door, _INSTALLER_OCCUPANT
    )
    if isinstance(run, DoorBusy):
        raise DoorError(f"Another process is running the door {door.code}.")
    try:
        await run_command_on_node(installation, run, command, responses)
    finally:
        await run.close()


async def run_command_on_node(
    installation: Installation,
    run: DoorRun,
    command: Sequence[str],
    responses: Sequence[PromptResponse],
) -> None:
    """Run `command` as `run_scripted_command` does, on `run`, which the caller must close."""
    door = run.door
    assert isinstance(door, LocalDoor)
    terminal = _ScriptedTerminal()
    dos_screen = DosScreen() if isinstance(door, DosDoor) else None
    console = dos_screen or terminal
    pending_responses = list(responses)
    try:
        async with asyncio.timeout(COMMAND_TIMEOUT_SECONDS):
            call_info = build_call_info(installation.settings, installation.clock())
            await run.start(call_info, terminal, command, dos_screen)
            while not terminal.disconnected_event.is_set():
                if pending_responses and pending_responses[0].prompt in console.text:
                    console.write(pending_responses.pop(0).keys.encode())
                await sleep_until_set(_POLL_INTERVAL_SECONDS, event=terminal.disconnected_event)
        assert run.process
        exit_result = await run.process.wait_then_terminate(door.grace_seconds)
        run.require_lease()
        failure = exit_result.describe_error(door)
    except TimeoutError:
        failure = f"It did not exit within {COMMAND_TIMEOUT_SECONDS} seconds."
    if failure or pending_responses:
        details = [f"The command {command[0]!r} failed.", failure]
        if pending_responses:
            details.append(f"It never showed the prompt {pending_responses[0].prompt!r}.")
        if excerpt := " ".join(console.text.split())[-_ERROR_EXCERPT_LENGTH:]:
            details.append(f"Its screen ended with {excerpt!r}.")
        raise DoorError(" ".join(filter(None, details)))
