"""What the sysop is told of each valid door: its key, its closure and any mistakes in its file.

These mistakes depend on other doors, the database or the door's own files, and disable no door.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.accounts.boards import HOME_TAG
from doorserver.db.models import Board
from doorserver.hosting import records
from doorserver.hosting.access import get_closed_reason
from doorserver.hosting.bulletins import is_bulletin_missing
from doorserver.hosting.door_config import Door, DoorBulletin, LocalDoor
from doorserver.hosting.door_loader import (
    InvalidDoorSettingError,
    describe_door_setting_error,
    list_door_files,
)
from doorserver.hosting.door_profiles import DoorProfile, load_profile_catalog
from doorserver.hosting.menu_keys import compute_menu_slots
from doorserver.settings import Settings
from doorserver.settings.loader import read_settings_text
from doorserver.utils.errors import RequestError, format_suggestion


class DoorReport(NamedTuple):
    code: str
    name: str
    key: str
    closed_reason: str | None  # None if the door is open; may be empty
    warnings: list[str]  # each names the file and the line


def build_door_reports(
    db: Session, settings: Settings, doors: Mapping[str, Door]
) -> dict[str, DoorReport]:
    """Return the report of each of `doors` by code, in the order in which they were added."""
    states = records.read_door_states(db)
    slots = compute_menu_slots(db, settings, doors, states)
    codes_by_key = {slot.key: code for code, slot in slots.items()}
    board_tags = {HOME_TAG, *db.scalars(select(Board.tag).where(Board.removed_at.is_(None)))}
    paths = list_door_files(settings)
    profiles = load_profile_catalog(settings).profiles.values() if doors else ()

    def describe_errors(code: str, errors: list[InvalidDoorSettingError]) -> list[str]:
        try:
            text = read_settings_text(paths[code]) if errors else ""
        except (KeyError, RequestError):  # the file has just been removed
            return []
        return [describe_door_setting_error(error, paths[code], text) for error in errors]

    reports = {}
    for code in sorted(doors, key=slots.__getitem__):
        door = doors[code]
        key = slots[code].key
        errors = [*_iter_unknown_boards(door, board_tags), *_iter_missing_bulletins(door, profiles)]
        if door.key and door.key != key:
            holder = codes_by_key[door.key]
            message = f"key {door.key} belongs to the door {holder}, so this door has {key}."
            errors.insert(0, InvalidDoorSettingError("key", message))
        reports[code] = DoorReport(
            code,
            door.name,
            key,
            get_closed_reason(states[code]) if code in states else None,
            describe_errors(code, errors),
        )
    return reports


def _iter_unknown_boards(door: Door, board_tags: set[str]) -> Iterator[InvalidDoorSettingError]:
    for tag in door.boards:
        if tag not in board_tags:
            hint = format_suggestion(tag, sorted(board_tags))
            message = f"there is no board {tag}, so that tag admits nobody.{hint}"
            yield InvalidDoorSettingError("boards", message)


def _iter_missing_bulletins(
    door: Door, profiles: Collection[DoorProfile]
) -> Iterator[InvalidDoorSettingError]:
    """Yield an error for each missing bulletin, unless the profile of `door` names its file.

    Such a name is no mistake: the door writes the file once it has scores or news.
    """
    if not isinstance(door, LocalDoor):
        return
    for index, bulletin in enumerate(door.bulletins):
        if is_bulletin_missing(door, bulletin) and not any(
            _is_profile_bulletin(profile, door, bulletin) for profile in profiles
        ):
            message = (
                f"the bulletin {bulletin.file} is missing from {door.directory}."
                " A door may write it only after it has been played."
            )
            yield InvalidDoorSettingError("file", message, bulletin_index=index)


def _is_profile_bulletin(profile: DoorProfile, door: LocalDoor, bulletin: DoorBulletin) -> bool:
    """Return whether `profile` is that of `door`, and names the file of `bulletin`."""
    if all(bulletin.file.lower() != known.file.lower() for known in profile.door.bulletins):
        return False
    if profile.package:
        return profile.door.command == door.command
    return profile.matches_directory(door.directory)
