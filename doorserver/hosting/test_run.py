"""Running a door or its setup program from the sysop's terminal."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

from doorserver.connection import Caller
from doorserver.db.locks import Resource
from doorserver.hosting.bridge import Bridge, BridgeConfig, DoorEndReason
from doorserver.hosting.closures import record_test_result
from doorserver.hosting.door_config import Door, DosDoor, NativeDoor, RemoteDoor
from doorserver.hosting.door_run import DoorRun, build_call_info
from doorserver.hosting.door_transport import OutputRecorder
from doorserver.hosting.failure_hints import UNRESPONSIVE_DOS_DOOR_HINT, find_failure_hint
from doorserver.hosting.nodes import DoorBusy, Occupant
from doorserver.hosting.runners.dos import DosScreen
from doorserver.protocols.door_io import DoorTransport
from doorserver.services.installation import Installation
from doorserver.terminal.charsets import Charset
from doorserver.utils.errors import DoorError, RequestError

# An unattended test sends its first key after this long without output, and each later key after
# this long without an answer. It also waits this long after the answer, for the door to fail.
SETTLE_SECONDS = 1.0
# The time from the first key that a door has to answer. Shareware doors pause for up to 10 s.
ANSWER_TIMEOUT_SECONDS = 20.0
_MAX_SETTLE_SECONDS = 5.0  # for a door whose output never pauses
_POLL_INTERVAL_SECONDS = 0.02
# Sent in this order until one is answered. The harmless keys come first.
_PROBE_KEYS = (b"\r", b" ", b"\r", b"?", b"n", b"\r", b"q")
_MAX_RECORDED_BYTES = 16 * 1024
_ESCAPE_SEQUENCE_PATTERN = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]?|[ -/]*[0-~]?)")
_WORD_PATTERN = re.compile(rb"[A-Za-z]{2,}")
_INVISIBLE_BYTES = bytes(range(ord(" ") + 1))

_EARLY_EXIT_MESSAGE = "The door exited before any key was pressed."
_NO_ANSWER_MESSAGE = "The door did not answer any key."
_DOS_PROMPT_COMMAND = ("z:\\command.com",)


@dataclass(frozen=True)
class DoorTestResult:
    """The result of `hosted test`."""

    error_message: str | None
    first_output_delay_seconds: float | None = None
    dos_screen: str | None = None


class _ResponseMonitor:
    """A `DoorProtocol` and `DoorTransport` that sits between a door and `bridge`.

    It records whether the door sends text after a key. If `has_echo`, the door's terminal may echo
    keys by itself, so that much text is not counted.
    """

    def __init__(self, bridge: Bridge, *, has_echo: bool) -> None:
        self._bridge = bridge
        self._has_echo = has_echo
        self._echo_length = 0
        self._output_before_key = b""
        self._output_after_key = b""
        self.last_output_time = 0.0
        self.is_animated = False  # its output did not pause before the first key

    @property
    def text(self) -> str:
        output = _ESCAPE_SEQUENCE_PATTERN.sub(b"", self._output_before_key + self._output_after_key)
        return output.decode("ascii", "replace")

    @property
    def has_visible_text(self) -> bool:
        return _count_visible_bytes(self._output_before_key) > 0 or self.has_answered

    @property
    def has_answered(self) -> bool:
        if self.is_animated:  # a clock or a spinner continues whether or not keys are read
            return bool(_find_words(self._output_after_key) - _find_words(self._output_before_key))
        return _count_visible_bytes(self._output_after_key) > self._echo_length

    def connection_made(self, transport: DoorTransport) -> None:
        self._transport = transport
        self._bridge.connection_made(self)

    def data_received(self, data: bytes) -> None:
        self.last_output_time = time.monotonic()
        if self._bridge.key_count:
            self._output_after_key = (self._output_after_key + data)[:_MAX_RECORDED_BYTES]
        else:
            self._output_before_key = (self._output_before_key + data)[:_MAX_RECORDED_BYTES]
        self._bridge.data_received(data)

    def connection_lost(self) -> None:
        self._bridge.connection_lost()

    def write(self, data: bytes) -> None:
        if self._has_echo and not self.has_answered:
            for byte in b"".join(data.split()):
                self._echo_length += len("^X") if byte in _INVISIBLE_BYTES else 1
        self._transport.write(data)

    def pause_reading(self) -> None:
        self._transport.pause_reading()

    def resume_reading(self) -> None:
        self._transport.resume_reading()


def _find_words(output: bytes) -> set[bytes]:
    return set(_WORD_PATTERN.findall(_ESCAPE_SEQUENCE_PATTERN.sub(b" ", output)))


def _count_visible_bytes(output: bytes) -> int:
    return len(_ESCAPE_SEQUENCE_PATTERN.sub(b"", output).translate(None, _INVISIBLE_BYTES))


async def run_door_test(
    installation: Installation,
    door: Door,
    caller: Caller,
    unattended_keys: bytes | None,
    report_progress: Callable[[str], None],
) -> DoorTestResult:
    """Run `door` as the sysop on the terminal of `caller`. It passes if it answers a key.

    If `unattended_keys` is not None, send them, or `_PROBE_KEYS` if they are empty, and hang up.
    A failure closes the door to callers, and a pass clears the door's recorded failure.
    """
    started_at = installation.clock()
    result = await _run_and_check_door(installation, door, caller, unattended_keys, report_progress)
    await installation.database.run_scoped_write(
        Resource.DOORS, record_test_result, door.code, started_at, result.error_message
    )
    return result


async def _run_and_check_door(
    installation: Installation,
    door: Door,
    caller: Caller,
    unattended_keys: bytes | None,
    report_progress: Callable[[str], None],
) -> DoorTestResult:
    supports_ansi = caller.display.charset is not Charset.ASCII
    bridge = Bridge(caller, BridgeConfig(door.encoding, supports_ansi))
    monitor = _ResponseMonitor(bridge, has_echo=isinstance(door, NativeDoor) and door.io == "pty")
    screen = DosScreen() if isinstance(door, DosDoor) else None
    started_at = installation.clock()

    async def start_door(run: DoorRun) -> None:
        await run.start(build_call_info(installation.settings, started_at), monitor, console=screen)
        if unattended_keys is not None:
            await _wait_for_prompt(bridge, monitor)
            report_progress("Sending a key, and waiting for an answer.")
            keys = [unattended_keys] if unattended_keys else _PROBE_KEYS
            await _send_keys_until_answered(caller, monitor, keys)
            report_progress("Hanging up.")
            caller.end_call("")

    try:
        run = await _acquire_node(installation, door, is_exclusive=False)
        try:
            if unattended_keys is not None:
                report_progress(f"Starting {door.name}, and waiting for its first screen.")
            end_reason = await bridge.run(start_door(run))
            error_message = None
            if end_reason is not DoorEndReason.ESCAPED:
                error_message = await run.get_run_error(end_reason, bridge)
            # Capture the screen before the hang-up changes it.
            screen_text = screen.text if screen else None
        finally:
            await run.close()
    except DoorError as error:
        return DoorTestResult(str(error))

    hint = find_failure_hint(door, f"{error_message}\n{monitor.text}\n{screen_text}")
    # A door that has printed a known error often waits for a key and then exits.
    has_quit = end_reason is DoorEndReason.EXITED and not hint
    error_message = error_message or _get_response_error(bridge, monitor, end_reason, has_quit)
    if error_message and hint:
        error_message += f" {hint}"
    elif error_message and isinstance(door, DosDoor):
        error_message += f" {UNRESPONSIVE_DOS_DOOR_HINT}"
    return DoorTestResult(error_message, bridge.first_output_delay_seconds, screen_text)


def _get_response_error(
    bridge: Bridge, monitor: _ResponseMonitor, end_reason: DoorEndReason, has_quit: bool
) -> str | None:
    """Return why the door's output fails the test, or None. `has_quit` counts as an answer."""
    if not monitor.has_visible_text:
        return "The door sent no output, or only a blank screen."
    if end_reason is DoorEndReason.EXITED and not bridge.key_count:
        return _EARLY_EXIT_MESSAGE
    return None if monitor.has_answered or has_quit else _NO_ANSWER_MESSAGE


async def _wait_for_prompt(bridge: Bridge, monitor: _ResponseMonitor) -> None:
    """Wait for output, and then for it to pause. `bridge` ends the test if none arrives."""
    await _poll_until(lambda: bridge.first_output_delay_seconds is not None, inf)
    monitor.is_animated = not await _poll_until(
        lambda: time.monotonic() - monitor.last_output_time > SETTLE_SECONDS, _MAX_SETTLE_SECONDS
    )


async def _send_keys_until_answered(
    caller: Caller, monitor: _ResponseMonitor, keys: Sequence[bytes]
) -> None:
    deadline = time.monotonic() + ANSWER_TIMEOUT_SECONDS
    for key in keys:
        caller.feed(key)
        if await _poll_until(lambda: monitor.has_answered, SETTLE_SECONDS):
            break
    if await _poll_until(lambda: monitor.has_answered, deadline - time.monotonic()):
        await asyncio.sleep(SETTLE_SECONDS)


async def _poll_until(condition: Callable[[], bool], timeout_seconds: float) -> bool:
    """Return whether `condition` became true within `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    return True


async def run_door_setup(installation: Installation, door: Door, caller: Caller) -> None:
    """Run the setup program of `door` with exclusive access.

    For a DOS door, show the DOS screen, and open a DOS prompt if no setup program is configured.
    """
    if isinstance(door, RemoteDoor) or not (door.setup or isinstance(door, DosDoor)):
        hint = "" if isinstance(door, RemoteDoor) else ' Name one in its file: setup = ["./config"]'
        raise RequestError(f"{door.name} has no set-up program.{hint}")
    call_info = build_call_info(installation.settings, installation.clock())
    run = await _acquire_node(installation, door, is_exclusive=True)
    try:
        if isinstance(door, DosDoor):
            bridge = Bridge(caller, BridgeConfig("utf-8", supports_ansi=True))
            start_coroutine = run.start(
                call_info, OutputRecorder(), door.setup or _DOS_PROMPT_COMMAND, DosScreen(bridge)
            )
        else:
            bridge = Bridge(caller, BridgeConfig(door.encoding, supports_ansi=True))
            start_coroutine = run.start(call_info, bridge, door.setup)
        end_reason = await bridge.run(start_coroutine)
        if end_reason is DoorEndReason.EXITED and (
            error_message := await run.get_run_error(end_reason, bridge)
        ):
            raise DoorError(error_message)
    finally:
        await run.close()


async def _acquire_node(installation: Installation, door: Door, *, is_exclusive: bool) -> DoorRun:
    run = await DoorRun.acquire_node(
        installation.settings,
        installation.database,
        door,
        Occupant(None, "the sysop", is_exclusive),
    )
    if isinstance(run, DoorBusy):
        names = " and ".join(occupant.handle for occupant in run.occupants)
        raise RequestError(f"{door.name} is in use by {names}. Try again when it is free.")
    return run
