"""Database records of hosted doors: player aliases, usage time, failures and nightly runs."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from datetime import date, datetime
from itertools import count
from math import inf
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from doorserver.community.usage import UsageDelta, add_usage
from doorserver.db.models import DoorAlias, DoorLease, DoorState, DoorTime, Player, UsageKind
from doorserver.hosting.door_config import Door
from doorserver.hosting.door_loader import get_hosted_directory
from doorserver.protocols.drop_files.writer import SYSOP_ALIAS, Alias
from doorserver.settings import Settings
from doorserver.utils.files import sync_to_disk

# The length of the shortest name field in the classic doors.
MAX_ALIAS_LENGTH = 20

# A remote server would parse square brackets as a board tag.
_BRACKET_TRANSLATION = str.maketrans("[]", "()")


class DoorMenuState(NamedTuple):
    """The columns of `DoorState` that determine how a door is listed."""

    door: str
    position: int | None
    menu_key: str | None
    closed_reason: str | None
    has_failed_test: bool


def find_alias(db: Session, player_id: int) -> Alias | None:
    row = db.get(DoorAlias, player_id)
    if row is None:
        return None
    return Alias(row.name, row.number, has_split_name=row.first_name_digest is not None)


def get_or_create_alias(db: Session, player_id: int) -> Alias:
    """Return the player's alias, creating it from their handle if necessary."""
    if existing_alias := find_alias(db, player_id):
        return existing_alias
    number = (db.scalar(select(func.max(DoorAlias.number))) or SYSOP_ALIAS.number) + 1
    candidates = _generate_alias_candidates(db.get_one(Player, player_id).handle)
    name = next(name for name in candidates if _is_alias_available(db, _hash_alias(name)))
    db.add(DoorAlias(player_id=player_id, number=number, name=name, digest=_hash_alias(name)))
    return Alias(name, number)


def append_to_alias_ledger(settings: Settings, alias: Alias) -> None:
    """Record the number and digest of `alias` in a file, in case the database is lost."""
    with _get_alias_ledger_path(settings).open("a", encoding="ascii") as file:
        file.write(f"\n{alias.number} {_hash_alias(alias.name)}")
        file.flush()
        sync_to_disk(file.fileno())


def read_alias_ledger(settings: Settings) -> list[tuple[int, str]]:
    """Return the number and digest of each alias in the ledger. Skip damaged lines."""
    try:
        text = _get_alias_ledger_path(settings).read_text("ascii", "replace")
    except FileNotFoundError:
        return []
    pairs = re.findall("^([0-9]{1,9}) ([0-9a-f]{64})$", text, re.MULTILINE)
    return [(int(number), digest) for number, digest in pairs]


def _get_alias_ledger_path(settings: Settings) -> Path:
    return get_hosted_directory(settings) / ".aliases"


def _generate_alias_candidates(handle: str) -> Iterator[str]:
    """Yield aliases for `handle` in order of preference.

    Characters that doors interpret as colour codes, field separators or paths are removed.
    """
    transliterated = "".join(map(_transliterate_character, handle.translate(_BRACKET_TRANSLATION)))
    name = " ".join(transliterated.split()).lstrip("-. ")
    if not _normalize_alias(name):
        name = "Player"
    yield name[:MAX_ALIAS_LENGTH].rstrip()
    for suffix in (f" {number}" for number in count(2)):
        yield name[: MAX_ALIAS_LENGTH - len(suffix)].rstrip() + suffix


def _transliterate_character(char: str) -> str:
    for candidate in (char, unicodedata.normalize("NFKD", char)[0]):
        if (candidate.isalnum() or candidate in " ()-._") and candidate.encode("cp437", "ignore"):
            return candidate
    return ""


def _normalize_alias(name: str) -> str:
    """Remove case, accents, spaces and punctuation from `name`, since a door may ignore them."""
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKD", name).lower())


def _hash_alias(name: str) -> str:
    return hashlib.sha256(_normalize_alias(name).encode()).hexdigest()


def _is_alias_available(db: Session, digest: str) -> bool:
    is_conflict = (DoorAlias.digest == digest) | (DoorAlias.first_name_digest == digest)
    existing_number = db.scalar(select(DoorAlias.number).where(is_conflict))
    return existing_number is None and digest != _hash_alias(SYSOP_ALIAS.name)


def get_board_date(settings: Settings, now: datetime) -> date:
    return now.astimezone(ZoneInfo(settings.board.timezone)).date()


def add_door_usage(
    db: Session,
    door_code: str,
    player_id: int,
    day: date,
    seconds: int,
    visit_count: int,
    now: datetime,
) -> None:
    key = {"door": door_code, "player_id": player_id, "day": day}
    query = select(DoorTime).filter_by(**key).with_for_update()  # against `delete_door_records`
    row = db.scalar(query) or DoorTime(**key, seconds=0, visits=0)
    row.seconds += seconds
    row.visits += visit_count
    row.played_at = now
    db.add(row)
    delta = UsageDelta(UsageKind.DOOR, day, door_code, player_id, visit_count, seconds * 1000)
    add_usage(db, [delta])


def read_seconds_used(db: Session, player_id: int, day: date) -> dict[str, int]:
    """Return the seconds that the player used on `day`, by door code."""
    rows = db.scalars(select(DoorTime).filter_by(player_id=player_id, day=day))
    return {row.door: row.seconds for row in rows}


def compute_seconds_left(door: Door, seconds_used_by_door: dict[str, int]) -> float:
    if not door.minutes_per_day:
        return inf
    return max(0, door.minutes_per_day * 60 - seconds_used_by_door.get(door.code, 0))


def read_last_played_times(db: Session, player_id: int) -> dict[str, datetime | None]:
    """Return when the player was last in each door, by door code."""
    query = select(DoorTime.door, func.max(DoorTime.played_at)).filter_by(player_id=player_id)
    return dict(db.execute(query.group_by(DoorTime.door)).all())


def read_door_states(db: Session) -> dict[str, DoorMenuState]:
    """Return each door's state by code. Loading ORM objects would double the menu's latency."""
    columns = [getattr(DoorState, name) for name in DoorMenuState._fields]
    return {row.door: DoorMenuState(*row) for row in db.execute(select(*columns))}


def read_visit_counts(db: Session) -> dict[str, int]:
    """Return the visit counts within the call retention period, by door code."""
    query = select(DoorTime.door, func.sum(DoorTime.visits)).group_by(DoorTime.door)
    return dict(db.execute(query).all())


def record_door_failure(db: Session, door_code: str, now: datetime, cause: str) -> None:
    state = get_or_create_door_state(db, door_code)
    state.failed_at = now
    state.failure = cause


def clear_door_failure(db: Session, door_code: str, visit_started_at: datetime) -> None:
    """Clear the door's failure after a good visit, unless it occurred during that visit."""
    state = db.get(DoorState, door_code)
    if state and state.failed_at and state.failed_at <= visit_started_at:
        state.failed_at = None
        state.failure = None


def list_failed_doors(db: Session) -> list[DoorState]:
    """Return the state of each door with an uncleared failure, most recent failure first."""
    query = select(DoorState).where(DoorState.failed_at.is_not(None))
    return list(db.scalars(query.order_by(DoorState.failed_at.desc())))


def read_completed_nightly_codes(db: Session, day: date) -> set[str]:
    return set(db.scalars(select(DoorState.door).where(DoorState.nightly_on >= day)))


def claim_nightly_run(db: Session, door_code: str, day: date) -> bool:
    """Record a nightly run on `day`. Return False if one is recorded on or after `day`.

    A second run could grant players two days' turns. The comparison includes later days in case
    the clock has been set back.
    """
    state = get_or_create_door_state(db, door_code)
    if state.nightly_on and state.nightly_on >= day:
        return False
    state.nightly_on = day
    return True


def delete_door_records(db: Session, door_code: str) -> None:
    for table in (DoorTime, DoorState):
        db.execute(delete(table).where(table.door == door_code))


def delete_player_door_records(db: Session, player_id: int) -> None:
    """Delete the player's usage and alias name.

    The alias number and digest remain, so that no other player inherits their saved games.
    """
    db.execute(delete(DoorTime).where(DoorTime.player_id == player_id))
    db.execute(update(DoorAlias).where(DoorAlias.player_id == player_id).values(name=""))
    is_own_lease = DoorLease.player_id == player_id
    db.execute(update(DoorLease).where(is_own_lease).values(handle="", screen=None))


def get_or_create_door_state(db: Session, door_code: str) -> DoorState:
    state = db.get(DoorState, door_code) or DoorState(door=door_code)
    db.add(state)
    return state
