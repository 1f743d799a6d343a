"""The runner of DOS doors under DOSBox, and the mirror of the DOS console.

Drive C is the door's directory, and drive D is the node's directory.
"""

import asyncio
import re
import shutil
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from doorserver.hosting.door_config import NO_DROP_FILE, DosDoor, substitute_placeholders
from doorserver.hosting.door_transport import FileDescriptorTransport
from doorserver.hosting.nodes import NodeLease
from doorserver.hosting.runners.emulators import select_emulator
from doorserver.hosting.runners.process import (
    ISOLATED_PYTHON_COMMAND,
    DoorProcess,
    LaunchSpec,
    get_visible_node_directory,
    start_door_process,
)
from doorserver.hosting.sandbox import (
    find_paths_ignoring_case,
    find_system_program,
    has_untrusted_symlink,
)
from doorserver.protocols.door_io import DoorProtocol, DoorTransport
from doorserver.protocols.drop_files.writer import (
    DOOR_COLUMN_COUNT,
    CallInfo,
    DoorIoConfig,
    get_drop_file_name,
    write_drop_files,
)
from doorserver.settings import Settings
from doorserver.terminal.charsets import Charset
from doorserver.terminal.text import LOW_GLYPHS
from doorserver.utils.errors import DoorError

CONSOLE_PROGRAM_PATH = Path(__file__).with_name("console.com")
DRIVER_PROGRAM_PATH = Path(__file__).with_name("driver.com")
DOS_ROW_COUNT = 25

_SERVER_SOCKET_FD = 3  # the descriptor on which serial_ports.py sends the serial connections
_SERIAL_PORTS_SCRIPT_PATH = Path(__file__).with_name("serial_ports.py")
_SCRIPT_READ_PATHS = (
    Path(sys.base_prefix).resolve(),
    Path(ISOLATED_PYTHON_COMMAND[0]),
    _SERIAL_PORTS_SCRIPT_PATH,
)
_DROP_DIRECTORY_NAME = "DROP"
_HEADLESS_ENVIRONMENT = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    # Polling for these devices takes about a quarter of an idle DOSBox-X's CPU time.
    "SDL_AUTO_UPDATE_JOYSTICKS": "0",
    "SDL_AUTO_UPDATE_SENSORS": "0",
}

# console.asm sends a row index, then a character byte and an attribute byte for each cell.
_ROW_RECORD_BYTES = 1 + 2 * DOOR_COLUMN_COUNT
_CURSOR_ROW_INDEX = DOS_ROW_COUNT  # this record contains the cursor's column and row instead
_CP437_GLYPHS = LOW_GLYPHS + bytes(range(0x20, 0x7F)).decode() + "⌂"
_CP437_GLYPHS += bytes(range(0x80, 0xFF)).decode("cp437") + " "
_ANSI_COLOURS = "04261537"  # indexed by CGA colour number
_COLOUR_MASK = 0x07
_BRIGHT_ATTRIBUTE = 0x08
_BACKGROUND_SHIFT = 4

# Runs of keys with consecutive PC scan codes, by the scan code of the first.
_KEYBOARD_ROWS_BY_SCAN_CODE = {
    2: "1234567890-=",
    16: "qwertyuiop[]",
    30: "asdfghjkl;'`",
    43: "\\zxcvbnm,./",
    57: " ",
}
_SCAN_CODES = {
    key: scan_code
    for first_scan_code, row in _KEYBOARD_ROWS_BY_SCAN_CODE.items()
    for scan_code, key in enumerate(row, first_scan_code)
}
_SCAN_CODES |= {"\x1b": 1, "\b": 14, "\t": 15, "\r": 28}
_F1_SCAN_CODE = 59
_FUNCTION_KEY_SEQUENCES = ("OP", "OQ", "OR", "OS", "[15~", "[17~", "[18~", "[19~", "[20~", "[21~")
# Keys with no character, by their escape sequence without the ESC.
_SPECIAL_KEY_SCAN_CODES = {
    "[A": 72,  # Up
    "[B": 80,  # Down
    "[C": 77,  # Right
    "[D": 75,  # Left
    "[H": 71,  # Home
    "[F": 79,  # End
    "[1~": 71,  # Home
    "[4~": 79,  # End
    "[2~": 82,  # Insert
    "[3~": 83,  # Delete
    "[5~": 73,  # Page Up
    "[6~": 81,  # Page Down
    "[Z": 15,  # Shift-Tab
} | {sequence: code for code, sequence in enumerate(_FUNCTION_KEY_SEQUENCES, _F1_SCAN_CODE)}
_KEY_PATTERN = re.compile(r"\x1b(?P<sequence>\[[0-9;]*.|O.|[a-z])|.", re.DOTALL)


def check_dos_door(door: DosDoor, batch_lines: Sequence[str]) -> None:
    """Raise `DoorError` unless DOSBox, the FOSSIL driver and the first program are usable."""
    find_system_program(select_emulator(door).name)
    if door.fossil and not door.fossil.is_file():
        raise DoorError(f"There is no FOSSIL driver at {door.fossil}.")
    if door.fossil and has_untrusted_symlink(door.fossil, [door.directory]):
        raise DoorError(f"{door.fossil} is a link in the door's directory. Name the file itself.")
    # Only the first line is checked, because later lines may run in another directory.
    match = re.match(r"(?:call +)?([\w\\-]+\.(?:exe|com|bat))\b", batch_lines[0], re.IGNORECASE)
    if match:
        program = match[1]
        if not find_paths_ignoring_case(door.directory, program.replace("\\", "/").strip("/")):
            raise DoorError(f"There is no {program} in {door.directory}.")


async def start_dos_door(
    settings: Settings,
    door: DosDoor,
    node: NodeLease,
    batch_lines: Sequence[str],
    call_info: CallInfo,
    protocol: DoorProtocol,
    exit_stack: AsyncExitStack,
    console: DoorProtocol | None = None,
) -> DoorProcess:
    """Run `batch_lines` in DOSBox, with COM1 connected to `protocol`.

    If `console` is given, mirror the DOS screen to it on COM2.
    """
    check_dos_door(door, batch_lines)
    _write_node_files(door, node, batch_lines, call_info, mirror_console=console is not None)
    protocols = [protocol, console] if console else [protocol]
    node_directory = get_visible_node_directory(door, node)
    config_path = str(node_directory / "dosbox.cfg")
    emulator = select_emulator(door)
    dosbox_command = (find_system_program(emulator.name), *emulator.arguments, "-conf", config_path)
    command = [
        *ISOLATED_PYTHON_COMMAND,
        str(_SERIAL_PORTS_SCRIPT_PATH),
        str(len(protocols)),
        config_path,
        *dosbox_command,
    ]
    server_socket, child_socket = socket.socketpair()
    with server_socket:
        with child_socket:
            launch_spec = LaunchSpec(
                command,
                environment=_HEADLESS_ENVIRONMENT | {"HOME": str(node_directory)},
                descriptors={_SERVER_SOCKET_FD: child_socket.fileno()},
                extra_read_paths=_SCRIPT_READ_PATHS,
            )
            process = await start_door_process(settings, door, node, launch_spec, exit_stack)
        await _wait_until_readable(server_socket)
        _, port_fds, _, _ = socket.recv_fds(server_socket, 1, len(protocols))
    for port_fd, port_protocol in zip(port_fds, protocols, strict=False):
        exit_stack.callback(FileDescriptorTransport(port_fd, port_protocol).close)
    for port_protocol in protocols[len(port_fds) :]:
        port_protocol.connection_lost()  # DOSBox never connected; its exit result gives the cause
    return process


def _write_node_files(
    door: DosDoor,
    node: NodeLease,
    batch_lines: Sequence[str],
    call_info: CallInfo,
    *,
    mirror_console: bool,
) -> None:
    (node.directory / _DROP_DIRECTORY_NAME).mkdir()
    if door.drop_file != NO_DROP_FILE:
        io_config = DoorIoConfig(node.number, uses_serial_port=True)
        write_drop_files(
            node.directory / _DROP_DIRECTORY_NAME, door.drop_file, call_info, io_config
        )
    drop_file_name = get_drop_file_name(door.drop_file.upper(), node.number)
    placeholder_values = {
        "drop_dir": f"D:\\{_DROP_DIRECTORY_NAME}",
        "drop_file": f"D:\\{_DROP_DIRECTORY_NAME}\\{drop_file_name}",
        "node": node.number,
        "socket": -1,
        "user_number": call_info.alias.number,
    }
    # A batch file invoked without `call` never returns. DOSBox accepts `call` before any command,
    # so add it to every line except labels.
    lines = [
        line if line.startswith(":") else f"call {line}"
        for line in substitute_placeholders(batch_lines, placeholder_values)
    ]
    (node.directory / "RUN.BAT").write_bytes(Charset.CP437.encode_text("\r\n".join([*lines, ""])))
    _write_emulator_config(door, node, mirror_console=mirror_console)


def _write_emulator_config(door: DosDoor, node: NodeLease, *, mirror_console: bool) -> None:
    """Write dosbox.cfg, and the resident programs that it loads, to the directory of `node`."""
    driver_command = _install_program(DRIVER_PROGRAM_PATH, node.directory / "DRIVER.COM")
    startup_commands = [driver_command]
    shutdown_commands = [f"{driver_command} /W"]
    if door.fossil:
        # DOS identifies an EXE by its contents, so the .COM suffix works for any driver.
        fossil_command = _install_program(door.fossil, node.directory / "FOSSIL.COM")
        startup_commands = [f"{driver_command} /N", fossil_command]
    if mirror_console:
        console_command = _install_program(CONSOLE_PROGRAM_PATH, node.directory / "CONSOLE.COM")
        startup_commands.insert(0, console_command)
        shutdown_commands.insert(0, console_command)
    emulator = select_emulator(door)
    autoexec_lines = [
        "@echo off",
        "mount c .",
        f'mount d "{get_visible_node_directory(door, node)}"',
        "c:",  # DOSBox-X cannot change the current drive in secure mode
        f"{emulator.config_program_path} -securemode",  # a door may have its own CONFIG.EXE
        "cls",
        *startup_commands,
        "call d:\\run.bat",
        *shutdown_commands,
        "exit",
    ]
    port_count = 2 if mirror_console else 1
    config = emulator.build_config(door.cycles, port_count, autoexec_lines)
    (node.directory / "dosbox.cfg").write_text(config, "utf-8")


def _install_program(source_path: Path, destination_path: Path) -> str:
    """Copy a program to `destination_path` on drive D, and return the DOS command that runs it."""
    shutil.copyfile(source_path, destination_path)
    return f"d:\\{destination_path.name}"


async def _wait_until_readable(sock: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    readable_event = asyncio.Event()
    loop.add_reader(sock, readable_event.set)
    try:
        await readable_event.wait()
    finally:
        loop.remove_reader(sock)


class DosScreen:
    """A copy of the DOS screen, updated from the row records that console.asm sends.

    If `viewer` is given, this is also its `DoorTransport`, using UTF-8 and ANSI sequences.
    """

    def __init__(self, viewer: DoorProtocol | None = None) -> None:
        self._viewer = viewer
        self._rows = [b""] * (DOS_ROW_COUNT + 1)
        self._buffer = b""

    @property
    def text(self) -> str:
        lines = (
            "".join(_CP437_GLYPHS[code] for code in row[::2]).rstrip()
            for row in self._rows[:DOS_ROW_COUNT]
        )
        return "\n".join(lines).strip("\n")

    def connection_made(self, transport: DoorTransport) -> None:
        self._transport = transport
        if self._viewer:
            self._viewer.connection_made(self)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        while len(self._buffer) >= _ROW_RECORD_BYTES:
            row_index = min(self._buffer[0], _CURSOR_ROW_INDEX)
            self._rows[row_index] = self._buffer[1:_ROW_RECORD_BYTES]
            self._buffer = self._buffer[_ROW_RECORD_BYTES:]
            if self._viewer:
                self._viewer.data_received("".join(self._render_row(row_index)).encode())

    def connection_lost(self) -> None:
        if self._viewer:
            self._viewer.connection_lost()

    def write(self, data: bytes) -> None:
        """Send each key in the UTF-8 `data` to DOS as a character byte and a scan code."""
        for match in _KEY_PATTERN.finditer(data.decode(errors="ignore").replace("\x7f", "\b")):
            if sequence := match["sequence"]:
                # ESC followed by a letter is that letter with Alt.
                scan_code = _SPECIAL_KEY_SCAN_CODES.get(sequence) or _SCAN_CODES.get(sequence)
                if scan_code:
                    self._transport.write(bytes([0, scan_code]))
            else:
                char = match[0]
                char_code = char.encode("cp437", "replace")[0]
                self._transport.write(bytes([char_code, _SCAN_CODES.get(char.lower(), 0)]))

    def pause_reading(self) -> None:
        self._transport.pause_reading()

    def resume_reading(self) -> None:
        self._transport.resume_reading()

    def _render_row(self, row_index: int) -> Iterator[str]:
        if row_index < DOS_ROW_COUNT:
            row = self._rows[row_index]
            yield f"\x1b[?7l\x1b[{row_index + 1}H"
            cells = zip(row[1::2], row[::2], strict=True)
            for attribute, cell_run in groupby(cells, itemgetter(0)):
                bold = "1;" if attribute & _BRIGHT_ATTRIBUTE else ""
                foreground = _ANSI_COLOURS[attribute & _COLOUR_MASK]
                background = _ANSI_COLOURS[(attribute >> _BACKGROUND_SHIFT) & _COLOUR_MASK]
                yield f"\x1b[0;{bold}3{foreground};4{background}m"
                yield from (_CP437_GLYPHS[code] for _, code in cell_run)
        cursor_column, cursor_row = self._rows[_CURSOR_ROW_INDEX][:2] or b"\0\0"
        yield f"\x1b[{cursor_row + 1};{cursor_column + 1}H"
