"""Mapping of a board's callers to players. Every lookup is limited to that one board.

No single field identifies a caller. User numbers are reused, decrease when a user file is packed,
and repeat across BBSes; aliases pass from one user to another. An ambiguous caller gets a new
player, because a sysop can merge two players but cannot undo access to the wrong account.
"""

import logging
import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.accounts.board_handles import add_board_player, assign_handle
from doorserver.accounts.boards import BOARD_REMOVED_MESSAGE, HOME_TAG, record_board_warning
from doorserver.accounts.players import lock_and_reload_players
from doorserver.accounts.real_names import hash_real_name, is_real_name_distinctive
from doorserver.community.events import EventKind, publish_event
from doorserver.community.notices import create_notice
from doorserver.db.models import Board, Disqualification, Identity, Month, Player, PlayerStatus
from doorserver.protocols.drop_files.parser import DropFileIdentity, IdentityFlaw
from doorserver.utils.errors import RequestError
from doorserver.utils.logs import log_event

# Longer than any BBS allows, and short enough for a database index.
MAX_ALIAS_LENGTH = 255

# The word "bbs", or a version number and any text after it, such as "A48 (Linux/64)".
_VERSION_PATTERN = re.compile(r"\b(?:version\s*|v\s*)?\d+\.\d.*|\b(?:version\s*|v)\d.*|\bbbs\b")
# In this drop file the user number is an opaque key, not a record index, even if it is all digits.
_KEYED_DROP_FILE_KIND = "BBSDEV.DRP"
_EMPTY_DROP_FILE_IDENTITY = DropFileIdentity()
_NEW_ACCOUNT_NOTICE = (
    "You are a new player here. If you have played under another alias or user number, ask the"
    " sysop to merge the two, and you will have your old player back."
)

log = logging.getLogger(__name__)


def get_or_create_player(
    db: Session,
    now: datetime,
    board_id: int,
    alias: str,
    user_number: str | None = None,
    drop_file_identity: DropFileIdentity = _EMPTY_DROP_FILE_IDENTITY,
) -> Player:
    """Return the player for a board's caller, creating one if no stored identity matches.

    The returned player may be banned. Raise `RequestError` if the board has been removed, `alias`
    is blank, or `alias` or `user_number` is longer than `MAX_ALIAS_LENGTH`.
    """
    board = db.get_one(Board, board_id)
    if board.removed_at:
        raise RequestError(BOARD_REMOVED_MESSAGE)
    if not alias.strip():
        raise RequestError("Your board sent no name for you.")
    if max(len(alias), len(user_number or "")) > MAX_ALIAS_LENGTH:
        raise RequestError(f"Your board sent a name of more than {MAX_ALIAS_LENGTH} characters.")
    incoming = build_identity(alias, user_number, drop_file_identity)
    incoming.board_id = board.id
    incoming.since = now
    incoming.seen_at = now
    candidates = _find_candidate_identities(db, incoming)
    has_distinctive_name = is_real_name_distinctive(db, board.id, alias, drop_file_identity)
    corroborated = [
        stored
        for stored in candidates
        if _has_same_key(incoming, stored)
        or (has_distinctive_name and incoming.real_name == stored.real_name)
    ]
    match = _match_identity(incoming, candidates, corroborated, is_home_board=board.tag == HOME_TAG)
    if match is None:
        player = _register_new_identity(db, board, alias, incoming, candidates)
    elif match.alias != incoming.alias or (
        match.number and user_number and match.number != user_number
    ):
        player = _replace_identity(db, board, alias, incoming, match)
        if player.sysop and match not in corroborated:
            player.sysop = False
            log_event(log, "demoted", player=player.handle, reason="their board's details changed")
        is_rename_reverted = match.alias != incoming.alias and any(
            stored.player_id == player.id and _has_same_alias_and_number(incoming, stored)
            for stored in candidates
        )
        if is_rename_reverted and not _has_same_key(incoming, match):
            record_board_warning(board, IdentityFlaw.SHARED_NUMBER)
    else:
        player = db.get_one(Player, match.player_id)
        # The real name may have been edited and then restored.
        later_identities = [
            stored
            for stored in candidates
            if stored.seen_at > match.seen_at
            and (stored.possible_match_id or match.possible_match_id)
        ]
        if later_identities:
            lock_and_reload_players(db, [player])
        for stored in later_identities:
            _inherit_sanctions(db, player, incoming, stored)
        match.seen_at = now
        # A call that supplies fewer fields must not erase the stored ones.
        if user_number or (drop_file_identity.kind and not match.number):
            match.number = user_number
            match.kind = incoming.kind
            match.bbs = incoming.bbs
            match.real_name = incoming.real_name or match.real_name
    db.flush()
    db.refresh(player)
    return player


def build_identity(
    alias: str, user_number: str | None, drop_file_identity: DropFileIdentity
) -> Identity:
    """Return an unsaved `Identity` whose fields are normalized for storage and comparison."""
    return Identity(
        # Not `fold_handle`: two aliases that are distinct on the board must remain distinct.
        alias=unicodedata.normalize("NFC", alias.strip(" ")).lower(),
        number=user_number,
        kind=drop_file_identity.kind,
        bbs="".join(filter(str.isprintable, drop_file_identity.bbs)).casefold() or None,
        real_name=hash_real_name(drop_file_identity.real_name, alias),
    )


def _match_identity(
    incoming: Identity,
    candidates: Sequence[Identity],
    corroborated: Sequence[Identity],
    *,
    is_home_board: bool,
) -> Identity | None:
    """Return the candidate that is the same person as `incoming`, or None if none clearly is.

    `candidates` are the current and former identities with the same alias or user number, most
    recently seen first. `corroborated` are those that also have the same unique key or distinctive
    real name; only they survive a change of alias or number. If `is_home_board` is true, BBS names
    are also compared, because any number of BBSes may share the home board.
    """

    def is_compatible(stored: Identity) -> bool:
        if not stored.current or _has_different_real_name(incoming, stored):
            return False
        if is_home_board and is_from_different_bbs(incoming, stored):
            # The BBS has been renamed only if every other field matches.
            return stored in corroborated and _has_same_alias_and_number(incoming, stored)
        return True

    compatible = list(filter(is_compatible, candidates))
    alias_matches = [stored for stored in compatible if stored.alias == incoming.alias]
    if not incoming.number:
        return next(iter(alias_matches), None)
    for stored in alias_matches:
        if stored.number == incoming.number:
            return stored
    for stored in alias_matches:
        # Packing lowers a number. Different BBS software may assign any number.
        if stored in corroborated and (
            _has_lower_user_number(incoming, stored) or incoming.bbs != stored.bbs
        ):
            return stored
    number_matches = [stored for stored in compatible if _has_same_user_number(incoming, stored)]
    for stored in number_matches:
        if stored in corroborated:
            # The real name is inconclusive if packing the user file also explains the number.
            is_ambiguous = any(_has_lower_user_number(incoming, other) for other in alias_matches)
            return None if is_ambiguous else stored
    # An identity stored by the first release may have no alias. If one has this user number, its
    # alias may have been the caller's.
    if not all(stored.alias for stored in number_matches):
        return None
    return next(
        (stored for stored in alias_matches if not _has_comparable_number(incoming, stored)), None
    )


def is_from_different_bbs(incoming: Identity, stored: Identity) -> bool:
    """Return whether the BBS names differ, ignoring version numbers.

    The field's meaning depends on the drop file kind, so different kinds are not compared.
    """
    if not (incoming.bbs and stored.bbs and incoming.kind == stored.kind):
        return False
    return _strip_version(incoming.bbs) != _strip_version(stored.bbs)


def is_known_alias(db: Session, board_id: int, alias: str) -> bool:
    normalized_alias = build_identity(alias, None, _EMPTY_DROP_FILE_IDENTITY).alias
    query = select(Identity.id).filter_by(board_id=board_id, alias=normalized_alias)
    return db.scalar(query) is not None


def _has_same_key(incoming: Identity, stored: Identity) -> bool:
    """Return whether both have the same non-numeric BBSDEV.DRP key, which is never reassigned."""
    key = incoming.number
    return bool(key and not key.isdecimal() and key == stored.number)


def _has_same_alias_and_number(incoming: Identity, stored: Identity) -> bool:
    return incoming.alias == stored.alias and incoming.number == stored.number


def _has_same_user_number(incoming: Identity, stored: Identity) -> bool:
    """Return whether the user numbers are equal and from the same BBS and drop file kind."""
    return (
        stored.number == incoming.number
        and stored.kind in (None, incoming.kind)
        and not is_from_different_bbs(incoming, stored)
    )


def _has_comparable_number(incoming: Identity, stored: Identity) -> bool:
    """Return whether both have user numbers of one type: record indexes, or opaque keys."""
    if not (incoming.number and stored.number):
        return False
    return incoming.number.isdecimal() == stored.number.isdecimal()


def _has_lower_user_number(incoming: Identity, stored: Identity) -> bool:
    """Return whether packing a user file, which only lowers numbers, explains the new number."""
    old_number = stored.number or ""
    new_number = incoming.number or ""
    return (
        incoming.kind != _KEYED_DROP_FILE_KIND
        and old_number.isdecimal()
        and new_number.isdecimal()
        and int(new_number) < int(old_number)
    )


def _has_different_real_name(incoming: Identity, stored: Identity) -> bool:
    return bool(incoming.real_name and stored.real_name and incoming.real_name != stored.real_name)


def _strip_version(bbs_name: str) -> str:
    return re.sub(r"\W", "", _VERSION_PATTERN.sub("", bbs_name))


def _find_candidate_identities(db: Session, incoming: Identity) -> Sequence[Identity]:
    condition = Identity.alias == incoming.alias
    if incoming.number:
        condition |= Identity.number == incoming.number
    query = select(Identity).where(Identity.board_id == incoming.board_id, condition)
    return db.scalars(query.order_by(Identity.seen_at.desc(), Identity.id.desc())).all()


def _register_new_identity(
    db: Session, board: Board, alias: str, incoming: Identity, candidates: Sequence[Identity]
) -> Player:
    """Create a player for `incoming`, and log each current candidate that it did not match."""
    player = add_board_player(db, incoming.since, board, alias)
    incoming.player_id = player.id
    db.add(incoming)
    current_candidates = [stored for stored in candidates if stored.current]
    for stored in current_candidates:
        existing_player = db.get_one(Player, stored.player_id)
        log_event(
            log, "kept-apart", board=board.tag, player=player.handle, other=existing_player.handle
        )
        if is_from_different_bbs(incoming, stored):
            record_board_warning(board, IdentityFlaw.TWO_BBSES)
        _inherit_sanctions(db, player, incoming, stored)
    if possible_match := _find_possible_match(incoming, current_candidates):
        incoming.possible_match_id = possible_match.id
        create_notice(db, incoming.since, player.id, _NEW_ACCOUNT_NOTICE, urgent=True)
    return player


def _find_possible_match(incoming: Identity, candidates: Sequence[Identity]) -> Identity | None:
    """Return the unmatched candidate that is most likely the same person as `incoming`, if any."""
    alias_matches = [stored for stored in candidates if stored.alias == incoming.alias]
    alias_matches.sort(key=lambda stored: stored.number != incoming.number)
    number_matches = [
        stored
        for stored in candidates
        if not (
            _has_different_real_name(incoming, stored) or is_from_different_bbs(incoming, stored)
        )
    ]
    return next(iter(alias_matches + number_matches), None)


def _inherit_sanctions(db: Session, player: Player, incoming: Identity, stored: Identity) -> None:
    """Copy the ban, mute and disqualifications of the player of `stored` to `player`.

    Do so only if `incoming` differs from `stored` in nothing but the real name, which a caller can
    edit. A newcomer who has only the alias or only the user number inherits nothing.
    """
    if (
        not stored.current
        or stored.alias != incoming.alias
        or (_has_comparable_number(incoming, stored) and stored.number != incoming.number)
        or is_from_different_bbs(incoming, stored)
    ):
        return
    sanctioned_player = db.get_one(Player, stored.player_id)
    if sanctioned_player.status == PlayerStatus.BANNED:
        player.status = PlayerStatus.BANNED
    player.muted |= sanctioned_player.muted
    sealed_first_days = select(Month.first_day).where(Month.sealed_at.is_not(None))
    query = select(Disqualification.first_day, Disqualification.reason).where(
        Disqualification.player_id == stored.player_id,
        Disqualification.first_day.not_in(sealed_first_days),
    )
    for first_day, reason in db.execute(query).all():
        db.merge(Disqualification(player_id=player.id, first_day=first_day, reason=reason))


def _replace_identity(
    db: Session, board: Board, alias: str, incoming: Identity, previous: Identity
) -> Player:
    """Make `incoming` the current identity of a player whose alias or user number has changed.

    `previous` remains stored, so that the sysop can undo the change.
    """
    player = db.get_one(Player, previous.player_id)
    lock_and_reload_players(db, [player])
    previous.current = False
    previous.handle = player.handle
    incoming.player_id = player.id
    incoming.replaces_id = previous.id
    incoming.real_name = incoming.real_name or previous.real_name
    db.add(incoming)
    if incoming.alias == previous.alias:
        log_event(
            log,
            "renumber",
            board=board.tag,
            player=player.handle,
            was=previous.number,
            now=incoming.number,
        )
        return player
    # An identity that was merged into a player from another board does not control the handle.
    if player.board_id == board.id:
        assign_handle(db, player, board, alias)
        publish_event(db, incoming.since, EventKind.RENAMED, player.handle, player_id=player.id)
    log_event(
        log,
        "rename",
        board=board.tag,
        player=player.handle,
        was=previous.handle,
        number=previous.number,
    )
    return player
