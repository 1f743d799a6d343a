"""The server's interface to a running door, through its supervisor process."""

import asyncio
import getpass
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from doorserver.hosting.door_config import LocalDoor, NativeDoor
from doorserver.hosting.nodes import NodeLease
from doorserver.hosting.runners.disk_usage import FREE_SPACE_LIMIT, RESERVE_MIB
from doorserver.hosting.runners.process_tree import DOOR_NICENESS, SIGNAL_STATUS_OFFSET
from doorserver.hosting.sandbox import (
    BYTES_PER_MIB,
    PROGRAM_SEARCH_PATH,
    SANDBOX_NODE_DIRECTORY,
    SANDBOX_USER_NAME,
    build_bwrap_command,
    build_etc_files,
    build_prlimit_command,
    find_database_file,
    find_system_program,
)
from doorserver.settings import Settings
from doorserver.terminal.text import sanitize_text

# The server's interpreter, isolated from the environment, for the scripts in this package.
ISOLATED_PYTHON_COMMAND = (str(Path(sys.executable).resolve()), "-I", "-S")
SYSTEM_ZONEINFO_DIRECTORY = Path("/usr/share/zoneinfo")

# The supervisor is imported so that its bytecode is cached. A script is recompiled on every start,
# which would delay the caller.
_IMPORT_ROOT = str(Path(__file__).parents[3])
_SUPERVISOR_ARGUMENTS = (
    "-c",
    f"import sys; sys.path.append({_IMPORT_ROOT!a});"
    " from doorserver.hosting.runners.supervisor import main; main()",
)
_MAX_STDERR_LINES = 3
_MAX_STDERR_CHARACTERS = 300
_RECEIVE_BUFFER_BYTES = 65536
_FIRST_FILE_FD = 10  # above the door's own descriptors; bubblewrap reads and closes these


@dataclass(frozen=True)
class LaunchSpec:
    """The command, environment and descriptors of a door's process."""

    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    # Maps each descriptor number in the door to the server's descriptor that it duplicates.
    descriptors: Mapping[int, int] = field(default_factory=dict)
    carrier_fd: int | None = None  # the server's end, which the supervisor closes to hang up
    uses_pty: bool = False  # whether standard input is a pty
    extra_read_paths: Sequence[Path] = ()


class ExitResult(NamedTuple):
    status: int | None  # None if the supervisor terminated the door
    exceeded_limit: str  # the name of the exceeded setting, `FREE_SPACE_LIMIT` or ""
    stderr: bytes
    supervisor_error: str = ""  # why the supervisor itself failed

    @property
    def stderr_tail(self) -> str:
        lines = [line.strip() for line in self.stderr.decode(errors="replace").splitlines()]
        tail = " / ".join([line for line in lines if line][-_MAX_STDERR_LINES:])
        return sanitize_text(tail[-_MAX_STDERR_CHARACTERS:])

    def describe_error(self, door: LocalDoor) -> str | None:
        """Return the error message for the sysop, or None if the exit was normal for `door`."""
        normal_statuses = door.normal_exits if isinstance(door, NativeDoor) else (0,)
        exceeded_limit = self.exceeded_limit
        if self.status == SIGNAL_STATUS_OFFSET + signal.SIGXFSZ:
            exceeded_limit = "file_size_mb"
        if self.supervisor_error:
            return f"The door's supervisor failed: {self.supervisor_error}."
        if exceeded_limit == FREE_SPACE_LIMIT:
            return (
                "The door was terminated to keep free space for the database, whose disk is down"
                f" to its reserve ({RESERVE_MIB} MiB, or a tenth of a small disk)."
            )
        if exceeded_limit:
            limit_value = getattr(door, exceeded_limit)
            message = f"The door was terminated for exceeding {exceeded_limit} = {limit_value}."
        elif self.status is None or self.status in normal_statuses:
            return None
        elif self.status - SIGNAL_STATUS_OFFSET in signal.valid_signals():
            message = f"The door crashed ({signal.strsignal(self.status - SIGNAL_STATUS_OFFSET)})."
        else:
            message = f"The door exited with status {self.status}."
        return f"{message} Last output: {self.stderr_tail}" if self.stderr_tail else message


def get_visible_node_directory(door: LocalDoor, node: NodeLease) -> Path:
    """Return the path at which the door's process accesses the directory of `node`."""
    return SANDBOX_NODE_DIRECTORY if door.sandbox else node.directory


async def start_door_process(
    settings: Settings,
    door: LocalDoor,
    node: NodeLease,
    launch_spec: LaunchSpec,
    exit_stack: AsyncExitStack,
) -> "DoorProcess":
    """Start `launch_spec` with the door's limits and sandbox. Closing `exit_stack` hangs up."""
    environment = _build_base_environment(settings, door) | dict(launch_spec.environment)
    setsid_command = [find_system_program("setsid")]
    if launch_spec.uses_pty:
        setsid_command.append("--ctty")
    command = [*build_prlimit_command(door), "--", *setsid_command, "--"]
    command += [find_system_program("nice"), "-n", str(DOOR_NICENESS), "--", *launch_spec.command]
    descriptors = dict(launch_spec.descriptors)
    with ExitStack() as fd_stack:
        if door.sandbox:
            file_fds = {}
            for fd, (path, text) in enumerate(build_etc_files(door).items(), _FIRST_FILE_FD):
                file_fds[path] = fd
                descriptors[fd] = _create_filled_pipe(os.fsencode(text))
                fd_stack.callback(os.close, descriptors[fd])
            bwrap_command = await asyncio.to_thread(
                build_bwrap_command,
                settings,
                door,
                node.directory,
                environment,
                launch_spec.extra_read_paths,
                file_fds,
            )
            command = [*bwrap_command, "--", *command]
        else:
            assignments = [f"{name}={value}" for name, value in environment.items()]
            command = [find_system_program("env"), *assignments, *command]
        process = DoorProcess(
            settings, door, node, replace(launch_spec, command=command, descriptors=descriptors)
        )
    exit_stack.push_async_callback(process.terminate_door)
    return process


def _build_base_environment(settings: Settings, door: LocalDoor) -> dict[str, str]:
    user_name = SANDBOX_USER_NAME
    if not door.sandbox:
        with suppress(KeyError, OSError):  # the server's user has no name
            user_name = getpass.getuser()
    return {
        "PATH": PROGRAM_SEARCH_PATH,
        "HOME": str(door.directory),
        "USER": user_name,
        "LOGNAME": user_name,
        "TZ": _get_tz_value(settings.board.timezone),
    }


def _get_tz_value(zone_name: str) -> str:
    """Return `zone_name`, or its POSIX rule if only Python's tzdata package has that zone.

    The C library silently uses UTC for a zone that the system lacks.
    """
    packaged_file = resources.files("tzdata") / "zoneinfo" / zone_name
    if (SYSTEM_ZONEINFO_DIRECTORY / zone_name).is_file() or not packaged_file.is_file():
        return zone_name
    return packaged_file.read_bytes().splitlines()[-1].decode()  # the footer of a TZif file


def _create_filled_pipe(data: bytes) -> int:
    """Return the read end of a pipe that yields `data`, which must fit in the pipe's buffer."""
    read_fd, write_fd = os.pipe()
    with os.fdopen(write_fd, "wb") as pipe:
        pipe.write(data)
    return read_fd


class DoorProcess:
    """A supervisor process and the control socket to it."""

    def __init__(
        self, settings: Settings, door: LocalDoor, node: NodeLease, launch_spec: LaunchSpec
    ) -> None:
        writable_paths = [door.directory, node.directory]
        if isinstance(door, NativeDoor):
            writable_paths += filter(os.path.exists, door.write)
        database_file = find_database_file(settings)
        database_directory = database_file.parent if database_file else settings.data_dir
        supervisor_arguments = {
            "command": list(launch_spec.command),
            "directory": str(door.directory),
            "descriptors": dict(launch_spec.descriptors),
            "carrier_fd": launch_spec.carrier_fd,
            "is_sandboxed": door.sandbox,
            "grace_seconds": door.grace_seconds,
            "max_memory_bytes": door.memory_mb * BYTES_PER_MIB,
            "max_process_count": door.processes,
            "max_disk_bytes": door.disk_mb * BYTES_PER_MIB,
            "writable_paths": list(map(os.path.realpath, writable_paths)),
            "database_directory": os.path.realpath(database_directory),
        }
        shared_fds = {node.lock_fd, launch_spec.carrier_fd, *launch_spec.descriptors.values()}
        inherited_fds = [fd for fd in shared_fds if fd is not None]
        self._socket, supervisor_socket = socket.socketpair()
        with supervisor_socket:
            self._supervisor = subprocess.Popen(
                [*ISOLATED_PYTHON_COMMAND, *_SUPERVISOR_ARGUMENTS, *map(str, inherited_fds)],
                stdin=supervisor_socket.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                pass_fds=inherited_fds,
                start_new_session=True,
            )
        self._socket.sendall(marshal.dumps(supervisor_arguments))
        self._socket.setblocking(False)
        self._exit_task = asyncio.create_task(self._wait_for_supervisor())

    async def wait_for_exit(self) -> ExitResult:
        """Wait until all of the door's processes have exited."""
        return await asyncio.shield(self._exit_task)

    async def wait_then_terminate(self, timeout_seconds: float) -> ExitResult:
        """Wait up to `timeout_seconds` for the door to exit, then terminate it.

        The wait obtains the exit status of a door that has already closed its connection.
        """
        await asyncio.wait([self._exit_task], timeout=timeout_seconds)
        return await self.terminate_door()

    async def terminate_door(self) -> ExitResult:
        """Signal the supervisor to hang up, and wait for the result."""
        with suppress(OSError):  # the supervisor has already exited
            self._socket.shutdown(socket.SHUT_WR)
        return await self.wait_for_exit()

    async def _wait_for_supervisor(self) -> ExitResult:
        loop = asyncio.get_running_loop()
        report = b""
        with self._socket:
            while chunk := await loop.sock_recv(self._socket, _RECEIVE_BUFFER_BYTES):
                report += chunk
            status = await asyncio.to_thread(self._supervisor.wait)
        result = marshal.loads(report) if report else f"it exited with status {status}"
        if isinstance(result, str):
            return ExitResult(None, "", b"", supervisor_error=sanitize_text(result))
        return ExitResult(*result)
