"""Browser sign-ins, each identified by a cookie token of which only the hash is stored."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from doorserver.accounts.login_revalidation import check_account_unchanged
from doorserver.accounts.player_info import PlayerInfo
from doorserver.community.calls import disconnect_player
from doorserver.db.models import Call, Player, PlayerStatus, SignIn

# Lifetime after the last request, with and without "Keep me signed in".
PERSISTENT_SIGN_IN_LIFETIME = timedelta(days=90)
TEMPORARY_SIGN_IN_LIFETIME = timedelta(hours=12)
# At this limit, a new sign-in deletes the one that expires first.
MAX_SIGN_INS_PER_PLAYER = 20
# A sign-in is renewed once less than this fraction of its lifetime remains.
_RENEWAL_THRESHOLD = 0.99
_TOKEN_BYTES = 32

SIGNED_OUT_MESSAGE = "You have signed out, so this call is over."


class SignedInPlayer(NamedTuple):
    sign_in: SignIn
    player: PlayerInfo


def create_sign_in(db: Session, now: datetime, player: PlayerInfo, is_persistent: bool) -> str:
    """Create a sign-in and return its token.

    `player` is the row as read when the password was verified. Raise `RequestError` if the account
    has changed since.
    """
    check_account_unchanged(db, player)
    player_id = player.id
    query = select(SignIn).filter_by(player_id=player_id).order_by(SignIn.expires_at.desc())
    for excess_sign_in in db.scalars(query.offset(MAX_SIGN_INS_PER_PLAYER - 1)).all():
        db.delete(excess_sign_in)
    token = secrets.token_urlsafe(_TOKEN_BYTES)
    expires_at = now + _get_lifetime(is_persistent)
    db.add(
        SignIn(
            token_hash=_hash_token(token),
            player_id=player_id,
            is_persistent=is_persistent,
            expires_at=expires_at,
        )
    )
    return token


def find_sign_in(db: Session, now: datetime, token: str) -> SignedInPlayer | None:
    """Return the unexpired sign-in for `token` and its active player, or None."""
    query = (
        select(SignIn, Player)
        .join(Player)
        .where(SignIn.token_hash == _hash_token(token), SignIn.expires_at > now)
        .where(Player.status == PlayerStatus.ACTIVE)
    )
    row = db.execute(query).first()
    if row is None:
        return None
    sign_in, player = row
    return SignedInPlayer(sign_in, PlayerInfo.from_row(player))


def needs_renewal(sign_in: SignIn, now: datetime) -> bool:
    """Return whether to extend `sign_in`. Renewing on every request would make each a write."""
    return sign_in.expires_at - now < _get_lifetime(sign_in.is_persistent) * _RENEWAL_THRESHOLD


def renew_sign_in(db: Session, now: datetime, sign_in_id: int) -> None:
    if sign_in := db.get(SignIn, sign_in_id):
        sign_in.expires_at = now + _get_lifetime(sign_in.is_persistent)


def sign_out(db: Session, now: datetime, sign_in: SignIn, all_devices: bool) -> None:
    """Delete `sign_in` and disconnect the call that it started.

    If `all_devices` is true, delete all of the player's sign-ins and disconnect any call.
    """
    player = db.get_one(Player, sign_in.player_id)
    call = db.get(Call, player.call_id) if player.call_id else None
    if all_devices or (call and call.sign_in_id == sign_in.id):
        disconnect_player(db, now, player, SIGNED_OUT_MESSAGE)
    if all_devices:
        revoke_sign_ins(db, player.id)
    else:
        db.execute(delete(SignIn).filter_by(id=sign_in.id))


def revoke_sign_ins(db: Session, player_id: int) -> None:
    db.execute(delete(SignIn).filter_by(player_id=player_id))


def _get_lifetime(is_persistent: bool) -> timedelta:
    return PERSISTENT_SIGN_IN_LIFETIME if is_persistent else TEMPORARY_SIGN_IN_LIFETIME


def _hash_token(token: str) -> str:
    """Hash `token` with unsalted SHA-256, which is sufficient for 256 random bits."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
