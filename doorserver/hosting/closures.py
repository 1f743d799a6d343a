"""Closing and opening of hosted doors. A closure does not affect callers who are already inside."""

from datetime import datetime

from sqlalchemy.orm import Session

from doorserver.db.audit import record_audit_entry
from doorserver.hosting import records
from doorserver.hosting.access import get_closed_reason
from doorserver.terminal.validation import validate_reason


def close_door(db: Session, now: datetime, door_code: str, reason: str) -> None:
    """Keep callers out of the door, and show them `reason`, which may be empty."""
    reason = validate_reason(reason)
    records.get_or_create_door_state(db, door_code).closed_reason = reason
    record_audit_entry(db, now, "hosted close", f"{door_code} {reason}".rstrip())


def open_door(db: Session, now: datetime, door_code: str) -> bool:
    """Undo `close_door`, and override a failed test. Return False if the door was open."""
    state = records.get_or_create_door_state(db, door_code)
    if get_closed_reason(state) is None:
        return False
    state.closed_reason = None
    state.has_failed_test = False
    record_audit_entry(db, now, "hosted open", door_code)
    return True


def record_test_result(
    db: Session, door_code: str, started_at: datetime, error_message: str | None
) -> None:
    """Record a `hosted test` that began at `started_at`. The door is closed while it has failed."""
    records.get_or_create_door_state(db, door_code).has_failed_test = error_message is not None
    if error_message is None:
        records.clear_door_failure(db, door_code, started_at)
    else:
        records.record_door_failure(db, door_code, started_at, error_message)
