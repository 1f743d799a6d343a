"""The real names in drop files: their hashes, and whether one can identify a caller."""

import hashlib
import re
import unicodedata

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from doorserver.db.models import Identity
from doorserver.protocols.drop_files.parser import DropFileIdentity

_HASH_LENGTH = 16  # hexadecimal digits
# A name that contains any of these words is a BBS's or a user's substitute for a real name.
_PLACEHOLDER_WORDS = frozenset(
    (
        *("anon", "anonym", "anonyme", "anonymous", "asdf", "bbs", "blank", "default", "doe"),
        *("empty", "guest", "hidden", "member", "real", "no", "nobody", "noname", "none", "not"),
        *("null", "player", "private", "realname", "redacted", "secret", "someone", "sysop"),
        *("undefined", "undisclosed", "unknown", "unnamed", "unset", "unspecified", "user"),
        *("visitor", "withheld", "your"),
    )
)
_MIN_NAME_LETTERS = 3  # excludes "N/A", "-" and initials


def hash_real_name(real_name: str, alias: str) -> str | None:
    """Hash `real_name`, ignoring case and spaces. Real names are only compared, never stored.

    Return None if it is blank or equals `alias`, which some BBSes send for a missing real name.
    """
    normalized = _normalize_name(real_name)
    if normalized in ("", _normalize_name(alias)):
        return None
    return hashlib.sha256(normalized.encode(errors="replace")).hexdigest()[:_HASH_LENGTH]


def is_real_name_distinctive(
    db: Session, board_id: int, alias: str, drop_file_identity: DropFileIdentity
) -> bool:
    """Return whether the real name is evidence of identity that is independent of `alias`.

    It is not if it is a placeholder, repeats all or part of `alias` or the BBS name, or belongs to
    several players of the board `board_id`.
    """
    real_name = drop_file_identity.real_name
    words = _split_words(real_name)
    if (
        len("".join(words)) < _MIN_NAME_LETTERS
        or _PLACEHOLDER_WORDS.intersection(words)
        or set(words) <= {*_split_words(alias), *_split_words(drop_file_identity.bbs)}
        or _normalize_name(alias).startswith(_normalize_name(real_name))
    ):
        return False
    player_count_query = select(func.count(Identity.player_id.distinct())).filter_by(
        board_id=board_id, real_name=hash_real_name(real_name, alias)
    )
    return db.scalars(player_count_query).one() <= 1


def _normalize_name(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def _split_words(name: str) -> list[str]:
    """Return the runs of letters in `name`, case-folded."""
    return re.findall(r"[^\W\d_]+", unicodedata.normalize("NFKC", name).casefold())
