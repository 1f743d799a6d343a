"""Drop file generation for hosted doors.

Doors read fields by line number, so every line of a format is written. In the lists below, a
comment gives the line number, and the meaning where the value does not show it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from string import ascii_uppercase, digits
from typing import NamedTuple

from doorserver import __version__
from doorserver.terminal.charsets import Charset

# Some doors convert the minutes to seconds in a signed 16-bit integer.
MAX_MINUTES = 32767 // 60
DOOR_COLUMN_COUNT = 80
DEFAULT_LEVEL = 50  # the security level of an ordinary caller
MAX_LEVEL = 255  # some drop file formats and doors store the level in one byte
_BAUD_RATE = 38400  # the highest rate that all doors' serial routines accept
_SOFTWARE_NAME = f"doorserver {__version__}"
_PHONE_NUMBER = "000-000-0000"
_DORINFO_FORMAT = "DORINFO1.DEF"
_MAX_DORINFO_NAME_LENGTH = 16  # OpenDoors truncates the first name to this length
# The character that replaces the 1 in DORINFO1.DEF, indexed by node number, in each convention.
_OPENDOORS_NODE_CHARACTERS = digits + ascii_uppercase
_RBBS_NODE_CHARACTERS = digits + "0" + ascii_uppercase


class Alias(NamedTuple):
    """The name and user number that identify a player to doors. Neither changes or is reused."""

    name: str
    number: int
    has_split_name: bool = False  # whether saved games are under DORINFO's first and last name


# Reserved, because many doors grant privileges to user 1 or to a caller with the sysop's name.
SYSOP_ALIAS = Alias("Sysop", 1)


@dataclass(frozen=True)
class CallInfo:
    """The details of a call that are passed to a door."""

    alias: Alias
    board_name: str
    now: datetime  # in the board's time zone
    minutes_left: int = MAX_MINUTES
    supports_ansi: bool = True
    row_count: int = 24
    level: int = DEFAULT_LEVEL


@dataclass(frozen=True)
class DoorIoConfig:
    """The door's channel to the caller: COM1, a socket or, by default, standard I/O."""

    node: int
    uses_serial_port: bool = False
    socket_handle: int | None = None
    uses_utf8: bool = False


def build_drop_file(file_name: str, call_info: CallInfo, io_config: DoorIoConfig) -> bytes:
    """Return the contents of `file_name`, a key of `DROP_FILE_FORMATS` in either case."""
    format_name = file_name.upper()
    lines = DROP_FILE_FORMATS[format_name](call_info, io_config)
    if format_name == "BBSDEV.DRP":  # its specification requires CRLF and UTF-8
        return "".join(f"{line}\r\n" for line in lines).encode()
    line_ending = "\r\n" if io_config.uses_serial_port else "\n"
    return Charset.CP437.encode_text("".join(f"{line}{line_ending}" for line in lines))


def get_drop_file_name(file_name: str, node: int) -> str:
    """Return the name of `file_name` on `node`, in the same letter case.

    DORINFO has no node field, so door kits read the node number from the file's name.
    """
    if file_name.upper() != _DORINFO_FORMAT or node >= len(_OPENDOORS_NODE_CHARACTERS):
        return file_name
    node_name = file_name.replace("1", _OPENDOORS_NODE_CHARACTERS[node])
    return node_name.lower() if file_name.islower() else node_name


def write_drop_files(
    directory: Path, file_name: str, call_info: CallInfo, io_config: DoorIoConfig
) -> None:
    """Write `file_name` to `directory`, under every name that a door kit may search for."""
    contents = build_drop_file(file_name, call_info, io_config)
    for name in _list_drop_file_names(file_name.upper(), io_config):
        (directory / name).write_bytes(contents)


def _list_drop_file_names(format_name: str, io_config: DoorIoConfig) -> set[str]:
    is_dos = io_config.uses_serial_port  # DOS has 8.3 names, and ignores letter case
    node = io_config.node
    names = {format_name}
    if format_name == _DORINFO_FORMAT:
        opendoors_suffix = _OPENDOORS_NODE_CHARACTERS[node : node + 1]
        suffixes = {"", opendoors_suffix, _RBBS_NODE_CHARACTERS[node : node + 1]}
        names |= {f"DORINFO{suffix}.DEF" for suffix in suffixes}
        if not is_dos:
            names |= {f"DORINFO{node}.DEF", f"dorinfo{opendoors_suffix}.def"}
    return names if is_dos else names | {name.lower() for name in names}


def _build_door32_lines(call_info: CallInfo, io_config: DoorIoConfig) -> list[object]:
    if io_config.socket_handle:
        connection_lines = [2, io_config.socket_handle]  # telnet, and the socket
    elif io_config.uses_serial_port:
        connection_lines = [1, 1]  # serial, and COM1
    else:
        connection_lines = [0, 0]  # local, with no handle
    return [
        *connection_lines,
        _BAUD_RATE,
        _SOFTWARE_NAME,
        call_info.alias.number,
        call_info.alias.name,  # 6: real name
        call_info.alias.name,
        call_info.level,
        call_info.minutes_left,
        int(call_info.supports_ansi),
        io_config.node,
    ]


def _build_door_sys_lines(call_info: CallInfo, io_config: DoorIoConfig) -> list[object]:
    date = f"{call_info.now:%m/%d/%y}"
    time = f"{call_info.now:%H:%M}"
    if io_config.uses_serial_port:
        port = "COM1:"
    elif io_config.socket_handle:
        port = f"COM0:SOCKET{io_config.socket_handle}"
    else:
        port = "COM0:STDIO"
    return [
        port,
        _BAUD_RATE,
        8,  # 3: data bits
        io_config.node,
        _BAUD_RATE,
        "Y",  # 6: local screen
        "N",  # 7: printer
        "N",  # 8: page bell
        "N",  # 9: caller alarm
        call_info.alias.name,  # 10: real name
        call_info.board_name,  # 11: location
        _PHONE_NUMBER,
        _PHONE_NUMBER,
        "NONE",  # 14: password
        call_info.level,
        1,  # 16: call count
        date,  # 17: last call
        call_info.minutes_left * 60,
        call_info.minutes_left,
        "GR" if call_info.supports_ansi else "NG",
        call_info.row_count,
        "N",  # 22: expert mode
        1,  # 23: registered conferences
        1,  # 24: current conference
        "12/31/99",  # 25: account expiry
        call_info.alias.number,
        "N",  # 27: transfer protocol
        *(0, 0, 0, 0),  # 28-31: file transfer counts and limit
        "01/01/70",  # 32: date of birth
        "C:\\",  # 33: user file directory
        "C:\\",  # 34: message directory
        SYSOP_ALIAS.name,
        call_info.alias.name,
        "00:00",  # 37: next event
        "Y",  # 38: error correction
        "N",  # 39: ANSI in NG mode
        "Y",  # 40: record locking
        7,  # 41: default colour
        0,  # 42: time credits
        date,  # 43: last scan for new files
        time,  # 44: this call
        time,  # 45: last call
        *(0, 0, 0, 0),  # 46-49: file transfer limit and totals
        "None",  # 50: comment
        0,  # 51: doors opened
        0,  # 52: messages posted
    ]


def _format_dorinfo_name(alias: Alias) -> str:
    """Return a name of at most `_MAX_DORINFO_NAME_LENGTH` characters that is unique to `alias`.

    RMDoor identifies a player by the first name alone, so the whole name goes in that field. A
    truncated name ends with "#", which no alias contains, and the user number.
    """
    if len(alias.name) <= _MAX_DORINFO_NAME_LENGTH:
        return alias.name
    suffix = f"#{alias.number}"
    return alias.name[: _MAX_DORINFO_NAME_LENGTH - len(suffix)] + suffix


def _get_dorinfo_name_lines(alias: Alias) -> tuple[str, str]:
    """Return DORINFO's first name and last name for `alias`."""
    if not alias.has_split_name:
        return _format_dorinfo_name(alias), ""
    first_name, _, last_name = alias.name.partition(" ")
    if first_name == last_name:  # a word repeated on both lines would be read only once
        return alias.name, ""
    return first_name, last_name


def _build_dorinfo_lines(call_info: CallInfo, _io_config: DoorIoConfig) -> list[object]:
    first_name, last_name = _get_dorinfo_name_lines(call_info.alias)
    return [
        call_info.board_name,
        SYSOP_ALIAS.name,
        "",  # 3: sysop's last name
        "COM1",
        f"{_BAUD_RATE} BAUD,N,8,1",
        0,  # 6: network type
        first_name,
        last_name,
        call_info.board_name,  # 9: location
        int(call_info.supports_ansi),
        call_info.level,
        call_info.minutes_left,
        -1,  # 13: FOSSIL driver
    ]


def _build_chain_lines(call_info: CallInfo, _io_config: DoorIoConfig) -> list[object]:
    now = call_info.now
    seconds_since_midnight = now.hour * 3600 + now.minute * 60 + now.second
    return [
        call_info.alias.number,
        call_info.alias.name,
        call_info.alias.name,  # 3: real name
        "",  # 4: call sign
        21,  # 5: age
        "M",  # 6: sex
        "0.00",  # 7: gold
        f"{now:%m/%d/%y}",  # 8: last call
        DOOR_COLUMN_COUNT,
        call_info.row_count,
        call_info.level,
        0,  # 12: is co-sysop
        0,  # 13: is sysop
        int(call_info.supports_ansi),
        1,  # 15: is remote
        f"{call_info.minutes_left * 60:.2f}",
        "C:\\",  # 17: text file directory
        "C:\\",  # 18: data directory
        "DOOR.LOG",
        _BAUD_RATE,
        1,  # 21: COM port
        call_info.board_name,
        SYSOP_ALIAS.name,
        seconds_since_midnight,  # 24: login time
        0,  # 25: seconds online
        *(0, 0, 0, 0),  # 26-29: file transfer totals
        "8N1",
        _BAUD_RATE,
        0,  # 32: network node
    ]


def _build_doorfile_lines(call_info: CallInfo, _io_config: DoorIoConfig) -> list[object]:
    return [
        call_info.alias.name,
        int(call_info.supports_ansi),
        int(call_info.supports_ansi),  # 3: IBM graphics characters
        call_info.row_count,
        _BAUD_RATE,
        1,  # 6: COM port
        call_info.minutes_left,
        call_info.alias.name,  # 8: real name
    ]


def _build_bbsdev_lines(call_info: CallInfo, io_config: DoorIoConfig) -> list[object]:
    deadline = call_info.now.astimezone(UTC) + timedelta(minutes=call_info.minutes_left)
    return [
        "1.0",  # 1: format version
        "socket" if io_config.socket_handle else "stdio",
        io_config.socket_handle or "",
        call_info.alias.name,
        call_info.alias.number,
        DOOR_COLUMN_COUNT,
        call_info.row_count,
        "Y" if call_info.supports_ansi else "N",
        "N",  # 9: RIP
        "",  # 10: CTerm version
        f"{deadline:%Y-%m-%dT%H:%M:%SZ}",
        "UTF-8" if io_config.uses_utf8 else "IBM437",
        "en-US",
        _SOFTWARE_NAME,
        call_info.board_name,
        SYSOP_ALIAS.name,
        call_info.level,
        io_config.node,
        "N",  # 19: local display
    ]


DROP_FILE_FORMATS: dict[str, Callable[[CallInfo, DoorIoConfig], list[object]]] = {
    "DOOR32.SYS": _build_door32_lines,
    "DOOR.SYS": _build_door_sys_lines,
    "DORINFO1.DEF": _build_dorinfo_lines,
    "CHAIN.TXT": _build_chain_lines,
    "DOORFILE.SR": _build_doorfile_lines,
    "BBSDEV.DRP": _build_bbsdev_lines,
}
