"""Recovery codes, each of which lets its player replace a forgotten password once."""

import hashlib
import hmac
import secrets

from sqlalchemy.orm import Session

from doorserver.accounts.player_info import PlayerInfo, RecoveryCodeStatus
from doorserver.db.models import Player

# Crockford's base 32, which omits the letters that resemble digits.
_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_TYPING_CORRECTIONS = str.maketrans("OIL", "011")
_GROUP_COUNT = 5
_GROUP_LENGTH = 4


def replace_recovery_code(db: Session, player_id: int) -> str:
    """Store the hash of a new code, which revokes the previous one, and return the code."""
    code = "-".join(
        "".join(secrets.choice(_ALPHABET) for _ in range(_GROUP_LENGTH))
        for _ in range(_GROUP_COUNT)
    )
    player = db.get_one(Player, player_id)
    player.recovery_code_hash = hash_recovery_code(code)
    player.is_recovery_code_unconfirmed = True
    return code


def create_missing_recovery_code(db: Session, player_id: int, call_id: int) -> str | None:
    """Return a new code if the player has a password but no code, and otherwise None.

    `call_id` must be the player's current call, so a call ended by a password reset gets none.
    """
    player = db.get_one(Player, player_id)
    status = PlayerInfo.from_row(player).recovery_code_status
    if player.call_id == call_id and status is RecoveryCodeStatus.MISSING:
        return replace_recovery_code(db, player_id)
    return None


def confirm_recovery_code(db: Session, player_id: int, call_id: int) -> None:
    """Record that the code is saved, unless a later call than `call_id` may have replaced it."""
    player = db.get_one(Player, player_id)
    if player.call_id == call_id:
        player.is_recovery_code_unconfirmed = False


def matches_recovery_code(player: PlayerInfo, text: str) -> bool:
    return hmac.compare_digest(player.recovery_code_hash or "", hash_recovery_code(text))


def hash_recovery_code(text: str) -> str:
    """Hash `text`, ignoring case, spaces and punctuation.

    Unsalted SHA-256 is sufficient for 100 random bits, and adds no cost to a login.
    """
    normalized = "".join(filter(str.isalnum, text)).upper().translate(_TYPING_CORRECTIONS)
    return hashlib.sha256(normalized.encode()).hexdigest()
