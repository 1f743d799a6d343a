"""The runner of native Linux doors, on a pty or an inherited socket."""

import os
import shutil
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

from doorserver.hosting.door_config import NO_DROP_FILE, NativeDoor, substitute_placeholders
from doorserver.hosting.door_transport import FileDescriptorTransport
from doorserver.hosting.nodes import NodeLease
from doorserver.hosting.runners.process import (
    DoorProcess,
    LaunchSpec,
    get_visible_node_directory,
    start_door_process,
)
from doorserver.hosting.sandbox import PROGRAM_SEARCH_PATH
from doorserver.protocols.door_io import DoorProtocol
from doorserver.protocols.drop_files.writer import (
    DOOR_COLUMN_COUNT,
    CallInfo,
    DoorIoConfig,
    get_drop_file_name,
    write_drop_files,
)
from doorserver.protocols.telnet import TelnetFilter
from doorserver.settings import Settings
from doorserver.utils.errors import DoorError

DOOR_SOCKET_FD = 3  # the socket's descriptor number in the door's process
_STDIN_FD = 0
_STDOUT_FD = 1
_STDERR_FD = 2


def check_native_program(door: NativeDoor, program_name: str) -> None:
    """Raise `DoorError` unless `program_name` is an executable that `door` can run."""
    path = door.directory / program_name
    if "/" not in program_name:
        if not shutil.which(program_name, path=door.environment.get("PATH", PROGRAM_SEARCH_PATH)):
            hint = (
                f' For the one in its directory, write "./{program_name}".' if path.exists() else ""
            )
            raise DoorError(f"There is no program {program_name} on the door's PATH.{hint}")
    elif not path.is_file():
        raise DoorError(f"There is no program {path}.")
    elif not os.access(path, os.X_OK):
        raise DoorError(f"{path} is not executable. Run chmod +x on it.")


def get_ansi_terminal_type(door: NativeDoor) -> str:
    """Return the value of TERM for a caller who has ANSI."""
    return door.environment.get("TERM", "xterm" if door.encoding == "utf-8" else "ansi")


async def start_native_door(
    settings: Settings,
    door: NativeDoor,
    node: NodeLease,
    command: Sequence[str],
    call_info: CallInfo,
    protocol: DoorProtocol,
    exit_stack: AsyncExitStack,
) -> DoorProcess:
    """Start `command`, connected to `protocol`. Only `door.command` itself can use a socket."""
    check_native_program(door, command[0])
    uses_utf8 = door.encoding == "utf-8"
    is_main_command = command is door.command
    uses_socket = door.io == "socket" and is_main_command
    if door.drop_file != NO_DROP_FILE:
        io_config = DoorIoConfig(
            node.number, socket_handle=DOOR_SOCKET_FD if uses_socket else None, uses_utf8=uses_utf8
        )
        write_drop_files(node.directory, door.drop_file, call_info, io_config)
    placeholder_values = _build_placeholder_values(
        door, get_visible_node_directory(door, node), node, call_info, uses_socket
    )
    environment = _build_environment(door, call_info, placeholder_values)
    if uses_socket:
        server_fd, door_fd = _create_socket_pair()
        target_fds = [DOOR_SOCKET_FD]
    else:
        server_fd, door_fd = _open_pty(call_info.row_count, uses_utf8)
        target_fds = [_STDIN_FD, _STDOUT_FD]
        # Standard error is hidden from callers, but the sysop needs that of a setup program.
        if not is_main_command:
            target_fds.append(_STDERR_FD)
    with ExitStack() as fd_stack:
        fd_stack.callback(os.close, door_fd)
        fd_stack.callback(os.close, server_fd)
        launch_spec = LaunchSpec(
            substitute_placeholders(command, placeholder_values),
            environment,
            descriptors=dict.fromkeys(target_fds, door_fd),
            carrier_fd=server_fd,
            uses_pty=not uses_socket,
        )
        process = await start_door_process(settings, door, node, launch_spec, exit_stack)
        transport = FileDescriptorTransport(
            os.dup(server_fd), TelnetFilter(protocol) if uses_socket else protocol
        )
    exit_stack.callback(transport.close)
    return process


def _build_environment(
    door: NativeDoor, call_info: CallInfo, placeholder_values: dict[str, object]
) -> dict[str, str]:
    uses_utf8 = door.encoding == "utf-8"
    environment = {
        "TERM": get_ansi_terminal_type(door) if call_info.supports_ansi else "dumb",
        "LANG": "C.UTF-8" if uses_utf8 else "C",
        "NCURSES_NO_UTF8_ACS": "1",
        # Otherwise .NET resizes a memory file to 2 TiB at startup, which exceeds `file_size_mb`.
        "DOTNET_EnableWriteXorExecute": "0",
    }
    if door.drop_file.upper() == "BBSDEV.DRP":
        environment["BBSDEV_DRP"] = str(placeholder_values["drop_file"])
    values = substitute_placeholders(list(door.environment.values()), placeholder_values)
    environment.update(zip(door.environment, values, strict=True))
    return environment


def _build_placeholder_values(
    door: NativeDoor, directory: Path, node: NodeLease, call_info: CallInfo, uses_socket: bool
) -> dict[str, object]:
    return {
        "drop_file": directory / get_drop_file_name(door.drop_file, node.number),
        "drop_dir": directory,
        "node": node.number,
        "socket": DOOR_SOCKET_FD if uses_socket else -1,
        "user_number": call_info.alias.number,
    }


def _create_socket_pair() -> tuple[int, int]:
    server_socket, door_socket = socket.socketpair()
    return server_socket.detach(), door_socket.detach()


def _open_pty(row_count: int, uses_utf8: bool) -> tuple[int, int]:
    """Open a pty with flow control and signal keys disabled. Return its master and slave."""
    import termios
    import tty

    master_fd, slave_fd = os.openpty()
    attributes = termios.tcgetattr(slave_fd)
    attributes[tty.IFLAG] &= ~termios.IXON
    attributes[tty.LFLAG] &= ~termios.ISIG
    attributes[tty.CC][termios.VERASE] = b"\x7f" if uses_utf8 else b"\b"
    termios.tcsetattr(slave_fd, termios.TCSANOW, attributes)
    termios.tcsetwinsize(slave_fd, (row_count, DOOR_COLUMN_COUNT))
    return master_fd, slave_fd
