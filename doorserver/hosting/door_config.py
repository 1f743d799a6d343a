"""The schema of a hosted door's file.

docs/sysop/door-files.md documents the format.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, StringConstraints

from doorserver.accounts.boards import TAG_PATTERN
from doorserver.protocols.drop_files.writer import DROP_FILE_FORMATS, MAX_LEVEL
from doorserver.settings.sections import (
    FilePath,
    Lowercased,
    NonNegativeInteger,
    Port,
    PositiveInteger,
    Seconds,
    Section,
)
from doorserver.terminal.validation import validate_line
from doorserver.utils.errors import RequestError, format_suggestion

PLACEHOLDER_NAMES = ("drop_file", "drop_dir", "node", "socket", "user_number")
NO_DROP_FILE = "none"
MAX_NAME_LENGTH = 30
MAX_DESCRIPTION_LENGTH = 120
MAX_CATEGORY_LENGTH = 20
DOOR_CODE_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}")

_PLACEHOLDER_PATTERN = re.compile(r"(?<!\$)\{(\w+)\}")  # excludes shell variables such as ${HOME}


def substitute_placeholders(templates: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Replace each `{name}` in `templates` with `values[name]`."""
    return [
        _PLACEHOLDER_PATTERN.sub(lambda match: str(values[match[1]]), template)
        for template in templates
    ]


def _validate_single_line(text: str) -> str:
    if re.search("[\0-\x1f]", text):  # for example from "cd \bre" in a TOML basic string
        raise ValueError(
            "the value contains a control character. Put text with backslashes in single quotes"
        )
    return text


def _validate_path(path: Path) -> Path:
    return Path(_validate_single_line(str(path)))


def _validate_argument(text: str) -> str:
    if "\0" in text:
        raise ValueError("the value contains a NUL character")
    for name in _PLACEHOLDER_PATTERN.findall(text):
        if name not in PLACEHOLDER_NAMES:
            known_names = ", ".join(f"{{{known_name}}}" for known_name in PLACEHOLDER_NAMES)
            hint = format_suggestion(name, PLACEHOLDER_NAMES, 0.7) or f" There are {known_names}."
            raise ValueError(f"there is no placeholder {{{name}}}.{hint}")
    return text


def _require_list(value: Any) -> Any:
    if not isinstance(value, list):
        raise ValueError('it should be a list, as in ["./door", "{drop_file}"], not a string')
    return value


def _build_display_text_validator(field_name: str, max_length: int) -> AfterValidator:
    def validate_text(text: str) -> str:
        try:
            return text and validate_line(text, field_name, max_length)
        except RequestError as error:
            raise ValueError(str(error).replace("The", "the", 1)) from None

    return AfterValidator(validate_text)


def _validate_relative_pattern(pattern: str) -> str:
    pattern = _validate_single_line(pattern).replace("\\", "/")
    if pattern.startswith("/") or ".." in pattern.split("/") or not pattern.strip("./*"):
        raise ValueError("it should name a file inside the door's directory")
    return pattern


def _validate_drop_file_name(name: str) -> str:
    """Return `name` in upper case, unless it is entirely in lower case.

    Some native doors open only the lower-case door32.sys.
    """
    if name.lower() == NO_DROP_FILE:
        return NO_DROP_FILE
    if name.upper() not in DROP_FILE_FORMATS:
        hint = format_suggestion(name, DROP_FILE_FORMATS)
        raise ValueError(f"it should be {', '.join(DROP_FILE_FORMATS)} or none.{hint}")
    return name if name.islower() else name.upper()


def _validate_board_tag(text: str) -> str:
    tag = text.removeprefix("[").removesuffix("]")
    if text and not re.fullmatch(TAG_PATTERN, tag):
        raise ValueError("it should be up to 8 letters and digits, such as ABC")
    return tag


def _validate_menu_key(value: object) -> str:
    key = str(value).strip()
    if type(value) not in (str, int) or not re.fullmatch("[A-Za-z0-9]{0,3}", key):
        raise ValueError('it should be up to 3 letters and digits, such as "L"')
    if key.upper().startswith("Q"):
        raise ValueError("it cannot start with Q, which leaves the menu")
    return key.upper()


def _normalize_permitted_tag(text: str) -> str:
    if not text:
        raise ValueError("a board's tag cannot be empty")
    return _validate_board_tag(text).upper()


_CoerceToList = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
CommandArgument = Annotated[str, AfterValidator(_validate_argument)]
_SingleLine = Annotated[str, AfterValidator(_validate_single_line)]
_ValidatedPath = Annotated[FilePath, AfterValidator(_validate_path)]
_Command = Annotated[tuple[CommandArgument, ...], BeforeValidator(_require_list)]
_BatchLines = Annotated[
    tuple[Annotated[CommandArgument, AfterValidator(_validate_single_line)], ...], _CoerceToList
]
RelativePattern = Annotated[str, AfterValidator(_validate_relative_pattern)]
_BoardTags = Annotated[
    tuple[Annotated[str, AfterValidator(_normalize_permitted_tag)], ...], _CoerceToList
]
_DropFileName = Annotated[str, AfterValidator(_validate_drop_file_name)]
_Encoding = Annotated[
    Literal["cp437", "utf-8"],
    BeforeValidator(lambda name: str(name).lower().replace("utf8", "utf-8")),
]


class DoorBulletin(Section):
    """A score or news file that a door writes. `file` is relative to the door's directory."""

    title: Annotated[
        str, Field(min_length=1), _build_display_text_validator("title", MAX_NAME_LENGTH)
    ]
    file: RelativePattern


Cycles = Annotated[PositiveInteger, Field(ge=100, le=1_000_000)]


class PromptResponse(NamedTuple):
    """The `keys` to type at an unattended command once `prompt` is on its screen."""

    prompt: str
    keys: Annotated[str, StringConstraints(strip_whitespace=False)]  # Enter and Space are keys


class _BaseDoor(Section):
    code: str = Field(exclude=True)  # derived from the file name
    name: Annotated[
        str, Field(min_length=1), _build_display_text_validator("name", MAX_NAME_LENGTH)
    ]
    description: Annotated[
        str, _build_display_text_validator("description", MAX_DESCRIPTION_LENGTH)
    ] = ""
    category: Annotated[str, _build_display_text_validator("category", MAX_CATEGORY_LENGTH)] = ""
    key: Annotated[str, BeforeValidator(_validate_menu_key)] = ""  # empty means its position
    visibility: Annotated[Literal["public", "sysop"], Lowercased] = "public"
    min_level: NonNegativeInteger = Field(default=0, le=MAX_LEVEL)
    boards: _BoardTags = ()  # empty means every board
    encoding: _Encoding = "cp437"
    nodes: PositiveInteger = Field(default=1, le=255)
    minutes_per_day: NonNegativeInteger = Field(default=0, le=1440)  # 0 means unlimited
    idle_minutes: Seconds = 10


class _BaseLocalDoor(_BaseDoor):
    directory: _ValidatedPath
    lock_files: Annotated[tuple[RelativePattern, ...], _CoerceToList] = ()
    bulletins: tuple[DoorBulletin, ...] = ()
    reset_responses: tuple[PromptResponse, ...] = ()
    grace_seconds: Seconds = Field(default=5, le=20)
    sandbox: bool = True
    memory_mb: PositiveInteger = Field(default=512, ge=16, le=1 << 20)
    processes: PositiveInteger = Field(default=64, le=1 << 16)
    file_size_mb: PositiveInteger = Field(default=256, le=1 << 20)
    disk_mb: PositiveInteger = Field(default=512, le=1 << 24)


class NativeDoor(_BaseLocalDoor):
    """A Linux program. Each command is a program name followed by its arguments."""

    kind: Annotated[Literal["native"], Lowercased]
    command: _Command = Field(min_length=1)
    setup: _Command = ()
    nightly: _Command = ()
    reset: _Command = ()
    drop_file: _DropFileName = "DOOR32.SYS"
    io: Annotated[Literal["pty", "socket"], Lowercased] = "pty"
    environment: dict[Annotated[str, Field(pattern=r"^\w+$")], CommandArgument] = Field(
        default_factory=dict
    )
    normal_exits: tuple[NonNegativeInteger, ...] = (0,)
    network: bool = False
    read: Annotated[tuple[_ValidatedPath, ...], _CoerceToList] = ()
    write: Annotated[tuple[_ValidatedPath, ...], _CoerceToList] = ()


class DosDoor(_BaseLocalDoor):
    """A DOS program. Each command is a list of batch file lines."""

    kind: Annotated[Literal["dos"], Lowercased]
    command: _BatchLines = Field(min_length=1)
    setup: _BatchLines = ()
    nightly: _BatchLines = ()
    reset: _BatchLines = ()
    drop_file: _DropFileName = "DOOR.SYS"
    emulator: Annotated[Literal["auto", "dosbox", "dosbox-x"], Lowercased] = "auto"
    fossil: _ValidatedPath | None = None  # replaces the built-in FOSSIL
    cycles: Cycles = 3000
    reset_cycles: NonNegativeInteger = Field(default=0, le=1_000_000)  # 0 means `cycles`


class RemoteDoor(_BaseDoor):
    """A link to a remote server."""

    kind: Annotated[Literal["remote"], Lowercased]
    host: _SingleLine = Field(min_length=1)
    port: Port = Field(ge=1)
    protocol: Annotated[Literal["rlogin", "telnet", "doorparty"], Lowercased]
    nodes: PositiveInteger = Field(default=16, le=255)
    tag: Annotated[str, AfterValidator(_validate_board_tag)] = ""
    send_tag: bool = True
    terminal: _SingleLine = "ansi-bbs"
    secret: SecretStr = SecretStr("")
    username: _SingleLine = ""
    password: SecretStr = SecretStr("")
    host_key: _SingleLine = ""


LocalDoor = NativeDoor | DosDoor
Door = LocalDoor | RemoteDoor
DOOR_CLASSES_BY_KIND: dict[str, type[Door]] = {
    "native": NativeDoor,
    "dos": DosDoor,
    "remote": RemoteDoor,
}
