"""The stored entries of the door queues, which are served in id order.

An entry counts only while its call is online, so a hang-up or a killed server cannot block the
queue. The entry of a browser counts for `RECONNECT_TIMEOUT` longer, because a reload or a move to
another server is a new call.
"""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from doorserver.community.calls import list_running_nodes
from doorserver.db.locks import lock_door_leases
from doorserver.db.models import Call, DoorLease, DoorQueueEntry
from doorserver.hosting.node_leases import read_leases_by_door

RECONNECT_TIMEOUT = timedelta(seconds=15)


class ResumedEntry(NamedTuple):
    door_code: str
    position: int  # from 1


def take_turn(db: Session, free_count: int, *, door_code: str, call_id: int, now: datetime) -> bool:
    """Return whether the call may take one of `free_count` nodes, and if so delete its entry."""
    call_ids = _read_waiting_calls(db, now)[door_code]
    ahead_count = call_ids.index(call_id) if call_id in call_ids else len(call_ids)
    if ahead_count >= free_count:
        return False
    delete_entry(db, door_code, call_id)
    return True


def _read_waiting_calls(db: Session, now: datetime) -> defaultdict[str, list[int]]:
    """Return the ids of the calls that count in each door's queue, in order, by door code."""
    query = (
        select(DoorQueueEntry.door, Call.id, Call.node, Call.ended_at)
        .join(Call, Call.id == DoorQueueEntry.call_id)
        .where(Call.ended_at.is_(None) | _build_reconnecting_filter(now))
        .order_by(DoorQueueEntry.id)
    )
    call_ids_by_door = defaultdict[str, list[int]](list)
    if rows := db.execute(query).all():
        running_nodes = {node.name for node in list_running_nodes(db, now)}
        for door_code, call_id, node, ended_at in rows:
            if ended_at or node in running_nodes:
                call_ids_by_door[door_code].append(call_id)
    return call_ids_by_door


def read_queues_and_leases(
    db: Session, now: datetime
) -> tuple[defaultdict[str, list[int]], dict[str, list[DoorLease]]]:
    """Read both from one snapshot, in which a caller who enters is in exactly one of them."""
    return _read_waiting_calls(db, now), read_leases_by_door(db)


def insert_entry(db: Session, door_code: str, call_id: int, now: datetime) -> int:
    """Replace the entry of `call_id`, and return its position. Delete those of ended calls."""
    lock_door_leases(db.connection())
    has_ended = select(Call.id).where(
        Call.id == DoorQueueEntry.call_id,
        Call.ended_at.is_not(None),
        ~_build_reconnecting_filter(now),
    )
    is_obsolete = (DoorQueueEntry.call_id == call_id) | has_ended.exists()
    db.connection().execute(delete(DoorQueueEntry).where(is_obsolete))
    position = len(_read_waiting_calls(db, now)[door_code]) + 1
    db.add(DoorQueueEntry(door=door_code, call_id=call_id))
    return position


def _build_reconnecting_filter(now: datetime) -> ColumnElement[bool]:
    """Match the calls of signed-in browsers that ended within `RECONNECT_TIMEOUT` of `now`."""
    is_recent = Call.ended_at.between(now - RECONNECT_TIMEOUT, now + RECONNECT_TIMEOUT)
    return Call.tab.is_not(None) & is_recent


def find_resumable_entry(db: Session, player_id: int, now: datetime) -> DoorQueueEntry | None:
    query = (
        select(DoorQueueEntry)
        .join(Call, Call.id == DoorQueueEntry.call_id)
        .where(Call.player_id == player_id, _build_reconnecting_filter(now))
    )
    return db.scalar(query.order_by(Call.id.desc()).limit(1))


def transfer_entry(db: Session, player_id: int, call_id: int, now: datetime) -> ResumedEntry | None:
    """Move the resumable entry of `player_id` to the call `call_id`, in the same position."""
    lock_door_leases(db.connection())
    entry = find_resumable_entry(db, player_id, now)
    if entry is None:
        return None
    position = _read_waiting_calls(db, now)[entry.door].index(entry.call_id) + 1
    entry.call_id = call_id
    return ResumedEntry(entry.door, position)


def delete_entry(db: Session, door_code: str, call_id: int) -> None:
    db.connection().execute(delete(DoorQueueEntry).filter_by(door=door_code, call_id=call_id))
