"""Player lookup and creation, handle validation, and player preferences."""

import unicodedata
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Self

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.sign_ins import revoke_sign_ins
from doorserver.community.events import EventKind
from doorserver.db.locks import lock_players
from doorserver.db.models import Event, Player, PlayerStatus
from doorserver.kit import Strength
from doorserver.protocols.drop_files.writer import DEFAULT_LEVEL
from doorserver.terminal.text import is_displayable
from doorserver.utils.errors import RequestError, format_suggestion

# A handle of this length, prefixed with a board's tag, fits the name column of every table.
MAX_HANDLE_LENGTH = 20
# The number of handles on each side of a misspelled one that are searched for a suggestion.
SUGGESTION_CANDIDATE_COUNT = 250
RESERVED_HANDLES = ("new", "sysop")
_HOUSE_HANDLES = ("The House", *(f"The {strength.label}" for strength in Strength))
# Login keywords and the house players' names. An existing player with such a handle keeps it.
_HANDLES_RESERVED_AT_SIGNUP = ("bbs", "words", *_HOUSE_HANDLES)

BAUD_RATES = (0, 2400, 9600, 14400, 19200, 38400)


@dataclass(frozen=True, slots=True)
class Preferences:
    """A player's settings, stored as JSON in `Player.preferences`."""

    charset: str = ""  # a Charset value, or empty to detect it
    baud: int = 0  # 0 disables throttling
    mouse: bool = True
    notices: bool = True
    watchable: bool = False  # other callers may watch this player in a hosted door
    options: tuple[str, ...] = ()  # the enabled game options
    presentation: str = ""  # a Presentation value, or empty to select it from the terminal
    lessons_offered: tuple[str, ...] = ()  # game codes

    @classmethod
    def from_player(cls, player: PlayerInfo) -> Self:
        """Load the preferences of `player`, ignoring unknown keys."""
        stored = player.preferences
        values = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
        return cls(**values)


class _PrototypeTable(dict[int, str]):
    """A lazily filled `str.translate` table that maps each character to its prototype."""

    def __missing__(self, code_point: int) -> str:
        self[code_point] = _find_prototype(chr(code_point))
        return self[code_point]


_PROTOTYPE_TABLE = _PrototypeTable()


def normalize_handle(handle: str) -> str:
    return " ".join(unicodedata.normalize("NFC", handle).split())


def fold_handle(handle: str) -> str:
    """Return the case-folded key by which handles are compared for equality."""
    text = unicodedata.normalize("NFKC", normalize_handle(handle)).casefold()
    return "".join(char if char.isprintable() else "\ufffd" for char in text)


def validate_handle(handle: str) -> str:
    """Return `handle` normalized. Raise `RequestError` if it is invalid for a local player."""
    handle = normalize_handle(handle)
    if not 1 <= len(handle) <= MAX_HANDLE_LENGTH:
        raise RequestError(f"A handle has 1 to {MAX_HANDLE_LENGTH} characters.")
    if "[" in handle:
        raise RequestError("A handle cannot contain [, which marks callers from other boards.")
    if not all(map(is_displayable, handle)):
        raise RequestError(
            "A handle takes Latin, Greek or Cyrillic letters, digits and punctuation."
        )
    if fold_handle(handle) in RESERVED_HANDLES:
        raise RequestError(f"The handle {handle.upper()} is reserved.")
    return handle


def check_handle_available(db: Session, handle: str, last_checked_id: int = 0) -> str:
    """Return `handle` normalized. Raise `RequestError` if it is invalid, taken or confusable.

    See `check_handle_not_confusable` for `last_checked_id`.
    """
    handle = _check_handle_unused(db, handle)
    check_handle_not_confusable(db, handle, last_checked_id=last_checked_id)
    return handle


def read_last_player_id(db: Session) -> int:
    return db.scalar(select(func.max(Player.id))) or 0


def check_handle_not_confusable(
    db: Session, handle: str, owner: Player | None = None, last_checked_id: int = 0
) -> None:
    """Raise `RequestError` if `handle` resembles a reserved handle or another player's.

    The handle of `owner` is ignored. This scans every player, so do not run it on each call. To
    repeat a check made a moment ago, pass the `read_last_player_id` from before it as
    `last_checked_id`. Only newer and recently renamed players are then compared.
    """
    skeletons = compute_handle_skeletons(handle)
    for reserved_handle in (*RESERVED_HANDLES, *_HANDLES_RESERVED_AT_SIGNUP):
        if skeletons & (
            compute_handle_skeletons(reserved_handle)
            | compute_handle_skeletons(reserved_handle.lower())
            | compute_handle_skeletons(reserved_handle.upper())
        ):
            raise RequestError(
                f"The handle {reserved_handle.upper()} and its lookalikes are reserved."
            )
    query = select(Player.handle).where(Player.status != PlayerStatus.DELETED)
    if last_checked_id:
        renamed_ids = list(db.scalars(select(Event.player_id).filter_by(kind=EventKind.RENAMED)))
        query = query.where((Player.id > last_checked_id) | Player.id.in_(renamed_ids))
    for existing_handle in db.scalars(query.where(Player.id != owner.id) if owner else query):
        if skeletons & compute_handle_skeletons(existing_handle):
            raise RequestError(f"That handle looks like {existing_handle}, which is taken.")


def compute_handle_skeletons(handle: str) -> set[str]:
    """Return the Unicode confusable skeletons of `handle`.

    Two handles are confusable if they share a skeleton. The comparison ignores case, but there
    are two skeletons because homoglyphs depend on case: I resembles l, and i does not.
    """
    return {
        _compute_skeleton(_compute_skeleton(handle).casefold()),
        _compute_skeleton(handle.casefold()),
    }


def find_player(db: Session, handle: str) -> Player | None:
    query = select(Player).where(
        Player.folded_handle == fold_handle(handle), Player.status != PlayerStatus.DELETED
    )
    return db.scalar(query)


def get_player(db: Session, handle: str) -> Player:
    """Return the player with `handle`, or raise `RequestError` with the closest match.

    Use this only for the sysop, because the error discloses another handle.
    """
    if player := find_player(db, handle):
        return player
    # Limit the candidates to alphabetical neighbours, because this may run in a write transaction.
    query = (
        select(Player.handle)
        .where(Player.status != PlayerStatus.DELETED)
        .limit(SUGGESTION_CANDIDATE_COUNT)
    )
    preceding_query = query.where(Player.folded_handle < fold_handle(handle)).order_by(
        Player.folded_handle.desc()
    )
    following_query = query.where(Player.folded_handle > fold_handle(handle)).order_by(
        Player.folded_handle
    )
    handles = [*db.scalars(preceding_query), *db.scalars(following_query)]
    raise RequestError(f"There is no player {handle!r}.{format_suggestion(handle, handles)}")


def get_locked_player(db: Session, handle: str) -> Player:
    """Return the player as `get_player` does, locked as `lock_and_reload_players` does."""
    player = get_player(db, handle)
    lock_and_reload_players(db, [player])
    return player


def lock_and_reload_players(db: Session, players: Collection[Player]) -> None:
    """Add `players` to the scope of the write `db`, which must have locked no player yet.

    They are read again, because another write may have changed them before the lock was granted.
    """
    lock_players(db.connection(), [player.id for player in players])
    for player in players:
        db.refresh(player)


def get_player_level(player: Player) -> int:
    return DEFAULT_LEVEL if player.level is None else player.level


def add_player(
    db: Session,
    now: datetime,
    handle: str,
    password_hash: str | None,
    status: PlayerStatus = PlayerStatus.ACTIVE,
) -> Player:
    handle = _check_handle_unused(db, handle)
    player = Player(
        handle=handle,
        folded_handle=fold_handle(handle),
        password_hash=password_hash,
        status=status,
        joined_at=now,
    )
    db.add(player)
    db.flush()
    return player


def set_password_hash(db: Session, player_id: int, password_hash: str) -> None:
    """Store `password_hash`, and revoke every credential that the old password could create."""
    player = db.get_one(Player, player_id)
    player.password_hash = password_hash
    revoke_secondary_credentials(db, player)


def revoke_secondary_credentials(db: Session, player: Player) -> None:
    """Revoke the recovery code, SSH keys and browser sign-ins of `player`."""
    player.recovery_code_hash = None
    player.ssh_keys = None
    revoke_sign_ins(db, player.id)


def save_preferences(db: Session, player_id: int, preferences: Preferences) -> None:
    db.get_one(Player, player_id).preferences = asdict(preferences)


def _check_handle_unused(db: Session, handle: str) -> str:
    handle = validate_handle(handle)
    if find_player(db, handle):
        raise RequestError(f"The handle {handle} is taken.")
    return handle


def _compute_skeleton(text: str) -> str:
    return unicodedata.normalize("NFKD", text).translate(_PROTOTYPE_TABLE)


def _find_prototype(char: str) -> str:
    """Return the string that represents `char` and all of its homoglyphs.

    The library's table maps a prototype to all of its homoglyphs, and each homoglyph to the
    prototype only. Of two characters that map only to each other, the lower is used.
    """
    homoglyphs = _find_homoglyphs(char)
    if len(homoglyphs) != 1:
        return char
    [homoglyph] = homoglyphs
    if len(homoglyph) == 1 and len(_find_homoglyphs(homoglyph)) == 1:
        return min(char, homoglyph)
    return homoglyph


def _find_homoglyphs(char: str) -> list[str]:
    # Imported lazily: loading the table takes 0.1 s, and most commands do not need it.
    from confusable_homoglyphs.confusables import is_confusable  # type: ignore[import-untyped]

    return [
        homoglyph["c"] for entry in is_confusable(char) or () for homoglyph in entry["homoglyphs"]
    ]
