"""Installation of doors from profiles, and creation and removal of door configuration files."""

import json
import textwrap
from collections.abc import Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import SecretStr

from doorserver.db.audit import record_audit_entry
from doorserver.db.locks import Resource
from doorserver.games.catalogue import find_game
from doorserver.hosting import records
from doorserver.hosting.archives import ArchiveExtractor
from doorserver.hosting.door_config import (
    DOOR_CODE_PATTERN,
    PLACEHOLDER_NAMES,
    Door,
    DoorBulletin,
    DosDoor,
    LocalDoor,
)
from doorserver.hosting.door_loader import (
    build_door,
    find_door_file,
    get_hosted_directory,
    has_door,
    load_door_catalog,
)
from doorserver.hosting.door_profiles import DoorProfile
from doorserver.hosting.install_steps import InstallContext
from doorserver.hosting.lobby_doors import list_lobby_codes
from doorserver.hosting.menu_keys import save_menu_slots
from doorserver.hosting.runners.emulators import select_emulator
from doorserver.protocols.drop_files.writer import DROP_FILE_FORMATS
from doorserver.services.installation import Installation
from doorserver.settings import Settings
from doorserver.settings.loader import TomlTable
from doorserver.utils.errors import DoorError, RequestError
from doorserver.utils.files import PRIVATE_FILE_MODE, replace_atomically

_PLACEHOLDER_LIST_TEXT = ", ".join(f"{{{name}}}" for name in PLACEHOLDER_NAMES)
# The comment written above each setting, in file order. A door's file includes only the settings of
# its kind.
_SETTING_COMMENTS = {
    "name": "What the lobby's list calls it.",
    "description": "A line about it, for that list.",
    "category": 'The heading that it is listed under, such as "Role-playing".',
    "key": 'Its key in the menu, such as "L". With none, it keeps the number that it was given.',
    "visibility": '"public", or "sysop" to hide it from everyone else.',
    "min_level": "The lowest level that may enter. `doorserver user level` sets a player's.",
    "boards": 'Whose callers may enter, as in ["HOME", "ABC"]. With none, everyone.',
    "kind": '"native", "dos" or "remote".',
    "directory": "Where it starts, and the only place in which it can save. Under DOS, drive C.",
    "command": "A native program and its arguments, or the lines of a DOS batch file."
    f" These are filled in: {_PLACEHOLDER_LIST_TEXT}.",
    "drop_file": f"{', '.join(DROP_FILE_FORMATS)} or none. Under DOS it is in D:\\DROP.",
    "emulator": '"dosbox" or "dosbox-x". "auto" prefers DOSBox-X, which locks files between nodes.',
    "fossil": "A FOSSIL driver to load in place of the built-in one.",
    "io": '"pty" for standard input and output, or "socket" for the handle in its drop file.',
    "host": "The server to call.",
    "port": "Its port.",
    "protocol": '"rlogin", "telnet" or "doorparty".',
    "tag": "Callers arrive there as [TAG]alias. If you change it they become new players.",
    "secret": "What the server knows this board by: RLogin's first field. Else the alias is sent.",
    "send_tag": "With false they arrive by their alias alone, as a Synchronet BBS needs.",
    "terminal": 'The terminal type to give. "xtrn=CODE" opens one game on many servers.',
    "username": "For doorparty: this board's account.",
    "password": "For doorparty: its password.",
    "host_key": "For doorparty: the server's key. With any other, no password is sent.",
    "encoding": 'What it writes and reads: "cp437" or "utf-8".',
    "nodes": "Callers at once. Raise it only for a door that can share its files.",
    "minutes_per_day": "For each player. 0 is no limit.",
    "idle_minutes": "With no key for this long, a caller is brought back to the board.",
    "setup": "What `doorserver hosted setup` runs, written as the command is.",
    "nightly": "What maintenance runs once a day while nobody is inside.",
    "reset": "What starts a new game and deletes every player.",
    "reset_responses": 'Prompts of that command and the keys to type, as in [["Sure?", "y"]].',
    "reset_cycles": "The emulator's speed for the reset command. With 0 it is the same as cycles.",
    "lock_files": 'Removed once nobody is in the door, as in ["INUSE.FLG"].',
    "grace_seconds": "How long it has to save after a hang-up.",
    "normal_exits": "The exit statuses that are no failure.",
    "cycles": "The speed of the emulated PC. More is quicker, and costs more.",
    "sandbox": "With false it can read and change all that the server can, passwords included.",
    "network": "Whether it may use the network.",
    "read": "Other paths that it may read.",
    "write": "Other paths that it may change.",
    "environment": 'Variables to give it, as in { GAME_MODE = "hard" }.',
    "memory_mb": "It is stopped if it takes more memory than this.",
    "processes": "Or runs more processes.",
    "file_size_mb": "Or writes a larger file.",
    "disk_mb": "Or keeps more than this in the directories that it may change.",
}
_BULLETINS_COMMENT = """\
## Each score or news file that it writes has a [[bulletins]] table, with a title and a file.
## These tables come last. Every other setting goes above this line.
"""


def validate_new_door_code(settings: Settings, code: str) -> str:
    """Return `code` in lower case. Raise `RequestError` if it is malformed or already in use."""
    code = code.lower()
    if not DOOR_CODE_PATTERN.fullmatch(code):
        raise RequestError(
            f"{code!r} cannot be a door's code: use up to 32 letters, digits, - and _."
        )
    if has_door(settings, code):
        raise RequestError(
            f"There is a door {code} already. Edit {find_door_file(settings, code)}."
        )
    try:
        game = find_game(code)
    except RequestError:
        return code
    raise RequestError(f"{code} is the code of {game.name}. Choose another.")


def apply_profile(
    installation: Installation,
    code: str,
    profile: DoorProfile,
    directory: Path,
) -> TomlTable:
    """Run the install steps of `profile` in `directory`, and return the new door's settings."""
    door_settings = profile.door_settings | {"directory": str(directory)}
    door = build_door(installation.settings, code, door_settings)
    assert isinstance(door, LocalDoor)
    extractor = ArchiveExtractor(door.directory, ZoneInfo(installation.settings.board.timezone))
    context = InstallContext(installation, door, extractor)
    for step_number, step in enumerate(profile.steps, 1):
        try:
            if step.is_needed(context):
                step.apply(context)
        except (RequestError, DoorError, OSError) as error:
            raise RequestError(
                f"Nothing was added: install step {step_number} of {profile.path} failed. {error}"
            ) from None
    if isinstance(door, DosDoor) and door.nodes > 1:
        emulator = select_emulator(door)
        if emulator.has_file_locking:
            # "auto" would share the files without locks on a host that has only DOSBox.
            door_settings["emulator"] = emulator.name
        else:
            door_settings["nodes"] = 1
    return door_settings


def add_door(installation: Installation, code: str, door_settings: TomlTable) -> Door:
    """Validate `door_settings` and write the door's file, owner-only as it may hold a password."""
    settings = installation.settings
    door = build_door(settings, code, door_settings)
    directory = get_hosted_directory(settings)
    directory.mkdir(mode=0o700, exist_ok=True)
    with replace_atomically(directory / f"{code}.toml", PRIVATE_FILE_MODE) as temp_path:
        temp_path.write_text(_format_door_file(door, door_settings), "utf-8")
    doors = load_door_catalog(settings).doors
    with installation.database.write(Resource.DOORS) as db:
        save_menu_slots(db, settings, doors)
        record_audit_entry(db, installation.clock(), "hosted add", detail=code)
    return door


def remove_door(installation: Installation, code: str) -> None:
    path = find_door_file(installation.settings, code)
    if code.lower() in list_lobby_codes(installation.settings):
        raise RequestError(f"{code} is in the lobby. Take it out of the setting board.games first.")
    with installation.database.write(Resource.DOORS) as db:
        records.delete_door_records(db, code.lower())
        record_audit_entry(db, installation.clock(), "hosted remove", detail=code.lower())
        path.unlink()


def _format_door_file(door: Door, door_settings: TomlTable) -> str:
    paragraphs = ["# A change applies to the next caller. After a single # is a default.\n"]
    for key, comment in _SETTING_COMMENTS.items():
        if key in type(door).model_fields:
            value = door_settings.get(key, getattr(door, key))
            value = "" if value is None or isinstance(value, SecretStr) else value
            prefix = "" if key in door_settings else "# "
            line = f"{prefix}{key} = {_format_toml_value(value)}"
            paragraphs.append(f"{textwrap.indent(textwrap.fill(comment, 90), '## ')}\n{line}\n")
    if isinstance(door, LocalDoor):
        paragraphs += _format_bulletin_tables(door.bulletins)
    return "\n".join(paragraphs)


def _format_bulletin_tables(bulletins: Sequence[DoorBulletin]) -> list[str]:
    """Return the last paragraphs of a door's file: in TOML, a table extends to the next one."""
    paragraphs = [_BULLETINS_COMMENT]
    for bulletin in bulletins:
        title = _format_toml_value(bulletin.title)
        file = _format_toml_value(bulletin.file)
        paragraphs.append(f"[[bulletins]]\ntitle = {title}\nfile = {file}\n")
    return paragraphs


def _format_toml_value(value: object) -> str:
    """Format `value` as TOML, which for a scalar or a list is JSON with DEL escaped.

    A Backspace typed at a prompt can leave DEL in the value.
    """
    if isinstance(value, dict):
        pairs = (" = ".join(map(_format_toml_value, pair)) for pair in value.items())
        return f"{{{', '.join(pairs)}}}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
