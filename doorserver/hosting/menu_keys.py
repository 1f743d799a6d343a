"""Allocation of each door's position and key in the door menu.

Both are stored, so that adding, removing or editing one door never changes another's key.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from doorserver.db.models import AuditEntry
from doorserver.hosting.door_config import Door
from doorserver.hosting.door_loader import list_door_files
from doorserver.hosting.records import DoorMenuState, get_or_create_door_state, read_door_states
from doorserver.settings import Settings
from doorserver.utils.clock import EPOCH


class MenuSlot(NamedTuple):
    position: int  # from 1, in the order in which the doors were added
    key: str  # the door's `key`, or its position if it has none or another door holds it


def compute_menu_slots(
    db: Session, settings: Settings, doors: Mapping[str, Door], states: Mapping[str, DoorMenuState]
) -> dict[str, MenuSlot]:
    """Return the slot of each of `doors` by code, given all the stored `states`.

    If two doors request one key, the door that already holds it keeps it.
    """
    positions = {code: state.position for code, state in states.items() if state.position}
    configured_keys = {door.key for door in doors.values()}

    def allocate_position(code: str) -> None:
        position = max(positions.values(), default=0) + 1
        while str(position) != doors[code].key and str(position) in configured_keys:
            position += 1
        positions[code] = position

    def get_requested_key(code: str) -> str:
        return doors[code].key or str(positions[code])

    def is_holder(code: str) -> bool:
        return code in states and states[code].menu_key == get_requested_key(code)

    for code in _sort_by_time_added(db, settings, [*doors.keys() - positions.keys()]):
        allocate_position(code)
    codes_by_key: dict[str, str] = {}
    displaced_codes = []
    for code in sorted(doors, key=lambda code: (not is_holder(code), positions[code])):
        if codes_by_key.setdefault(get_requested_key(code), code) != code:
            displaced_codes.append(code)
    for code in displaced_codes:
        while str(positions[code]) in codes_by_key:
            allocate_position(code)
        codes_by_key[str(positions[code])] = code
    return {code: MenuSlot(positions[code], key) for key, code in codes_by_key.items()}


def has_unsaved_slots(slots: Mapping[str, MenuSlot], states: Mapping[str, DoorMenuState]) -> bool:
    return any(
        code not in states or (states[code].position, states[code].menu_key) != slot
        for code, slot in slots.items()
    )


def save_menu_slots(
    db: Session, settings: Settings, doors: Mapping[str, Door]
) -> dict[str, MenuSlot]:
    """Compute, store and return the slot of each of `doors`, which must be all the valid doors."""
    slots = compute_menu_slots(db, settings, doors, read_door_states(db))
    for code, slot in slots.items():
        state = get_or_create_door_state(db, code)
        state.position = slot.position
        state.menu_key = slot.key
    return slots


def _sort_by_time_added(db: Session, settings: Settings, codes: list[str]) -> list[str]:
    """Sort `codes` by the time of `hosted add`, or else by the modification time of the file."""
    if len(codes) < 2:
        return codes
    query = (
        select(AuditEntry.detail, func.max(AuditEntry.created_at))
        .filter_by(action="hosted add")
        .group_by(AuditEntry.detail)
    )
    audit_times: dict[str, datetime] = dict(db.execute(query).all())
    paths = list_door_files(settings)

    def get_time_added(code: str) -> datetime:
        try:
            return audit_times.get(code) or datetime.fromtimestamp(paths[code].stat().st_mtime, UTC)
        except (KeyError, OSError):  # the file has just been removed
            return EPOCH

    return sorted(codes, key=lambda code: (get_time_added(code), code))
