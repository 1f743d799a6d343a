"""The audit log of sysop changes and of sysop access to unplayed deals."""

import getpass
import os
from datetime import datetime

from sqlalchemy.orm import Session

from doorserver.db.models import AuditEntry, Player


def record_audit_entry(
    db: Session, now: datetime, action: str, detail: str = "", player_id: int | None = None
) -> None:
    """Add an audit entry to `db`, which must be the transaction that makes the audited change.

    `detail` must not contain handles, since it is retained after a player is deleted.
    """
    entry = AuditEntry(created_at=now, action=action, player_id=player_id, detail=detail)
    entry.actor, entry.actor_id = db.info.get("actor") or (_get_system_user(), None)
    db.add(entry)


def set_audit_actor(db: Session, player: Player) -> None:
    """Attribute this transaction's later audit entries to `player` instead of the OS user."""
    db.info["actor"] = (player.handle, player.id)


def _get_system_user() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # in a container, the uid may have no passwd entry
        return "unknown"
