"""Invitation codes, required for sign-up when `accounts.signup` is "invite"."""

import secrets
from datetime import datetime

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from doorserver.db.models import Invite
from doorserver.utils.errors import RequestError

# Omits 0, O, 1, I and L, which are easily confused when a code is read aloud or typed.
_CODE_ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
_CODE_LENGTH = 8
_CODE_GROUP_LENGTH = 4  # characters before the hyphen


def create_invite(
    db: Session, now: datetime, use_count: int, expires_at: datetime | None
) -> Invite:
    code = _normalize_code("".join(secrets.choice(_CODE_ALPHABET) for _ in range(_CODE_LENGTH)))
    invite = Invite(code=code, uses_left=use_count, created_at=now, expires_at=expires_at)
    db.add(invite)
    return invite


def list_active_invites(db: Session, now: datetime) -> list[Invite]:
    is_unexpired = or_(Invite.expires_at.is_(None), Invite.expires_at > now)
    return list(db.scalars(select(Invite).where(is_unexpired).order_by(Invite.created_at)))


def get_valid_invite(db: Session, now: datetime, code: str) -> Invite:
    """Return the invite for `code`. Raise `RequestError` if it is unknown or has expired."""
    invite = db.get(Invite, _normalize_code(code))
    if invite is None or (invite.expires_at and invite.expires_at <= now):
        raise RequestError("That invitation code is wrong, used up or out of date.")
    return invite


def redeem_invite(db: Session, now: datetime, code: str) -> None:
    """Consume one use of the invite `code`, and delete the invite after its last use."""
    invite = get_valid_invite(db, now, code)
    invite.uses_left -= 1
    if invite.uses_left == 0:
        db.delete(invite)


def _normalize_code(code: str) -> str:
    """Return `code` in its stored form, such as "ABCD-2345"."""
    characters = "".join(filter(str.isalnum, code)).upper()
    return f"{characters[:_CODE_GROUP_LENGTH]}-{characters[_CODE_GROUP_LENGTH:]}"
