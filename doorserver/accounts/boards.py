"""Remote BBSes (boards): their tags, their authentication, and warnings about drop files."""

import hashlib
import logging
import re
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from doorserver.accounts.addresses import Network, is_in_networks, parse_network
from doorserver.accounts.passwords import MAX_PASSWORD_LENGTH, MIN_PASSWORD_LENGTH, hash_password
from doorserver.community.calls import disconnect_player
from doorserver.community.events import EventKind, publish_event
from doorserver.db.models import Board, Identity, Player
from doorserver.protocols.drop_files.parser import IdentityFlaw
from doorserver.utils.errors import RequestError, format_suggestion
from doorserver.utils.logs import log_event

# The board that `door` uses without `--board`. It is created on first use.
HOME_TAG = "HOME"
# A bracketed tag of this length plus the longest handle fills a table's name column.
MAX_TAG_LENGTH = 8
# The longest name that fits a table on the narrowest screen.
MAX_BOARD_NAME_LENGTH = 30
# Other door servers allow tags such as SJ!, so accept any ASCII punctuation except brackets and
# backslash.
TAG_PATTERN = rf"[A-Za-z0-9][!-Z^-~]{{0,{MAX_TAG_LENGTH - 1}}}"
# Keyed by IP version. A wider range also contains unrelated hosts, so it is not exempt from
# per-address limits.
_MIN_BOARD_PREFIX_LENGTHS = {4: 24, 6: 64}

_CONNECTOR_TAG_LENGTH = 16  # hexadecimal digits

BOARD_REMOVED_MESSAGE = "Your board no longer sends callers here."
BOARD_ACCESS_REVOKED_MESSAGE = (
    "Your board's link to this door has been ended. Any open hand will wait."
)


_ADVICE_BY_FLAW = {
    IdentityFlaw.FIRST_WORD: (
        "Its DORINFO has only the first word of an alias, so it cannot tell callers apart:"
        " Night Owl and Night Hawk are one player. Have the BBS write DOOR32.SYS."
    ),
    IdentityFlaw.NO_NUMBER: (
        "Its drop files have no user number of each caller's own, so they cannot tell apart two"
        " who have had the same alias, and a new alias is a new player. Use DOOR32.SYS if you can."
    ),
    IdentityFlaw.SHARED_NUMBER: (
        "A player has been renamed and then renamed back, so two callers may share a user number."
        " Look for `rename` in the log. `user unrename NAME` parts them."
    ),
    IdentityFlaw.TWO_BBSES: (
        "More than one BBS seems to be using it, and their callers cannot always be told apart."
        " Give each a tag of its own, with `board add TAG` and `door --board TAG`."
    ),
}

log = logging.getLogger(__name__)


class BoardAuthFailure(NamedTuple):
    """The reason that a board's earlier authentication is no longer valid."""

    reason: str  # for the log
    disconnect_message: str = BOARD_ACCESS_REVOKED_MESSAGE


def normalize_tag(tag: str) -> str:
    """Return `tag` in upper case without brackets. Raise `RequestError` if it is invalid."""
    bare_tag = tag.strip().removeprefix("[").removesuffix("]")
    if not re.fullmatch(TAG_PATTERN, bare_tag):
        raise RequestError(
            f"A board's tag has 1 to {MAX_TAG_LENGTH} ASCII characters,"
            " starts with a letter or digit, and has no spaces or brackets."
        )
    return bare_tag.upper()


def hash_secret(secret: str) -> str:
    if not (MIN_PASSWORD_LENGTH <= len(secret) <= MAX_PASSWORD_LENGTH and secret.isprintable()):
        raise RequestError(
            f"A secret has {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} printable characters."
        )
    return hash_password(secret)


def compute_connector_tag(board: Board) -> str:
    """Return the system tag for the DoorParty connector of `board`. It changes with the secret.

    The connector adds no tag to an alias that already has one, so a caller could impersonate
    another by choosing the alias `[TAG]Heron`. This tag is never shown to callers.
    """
    assert board.secret_hash
    digest = hashlib.sha256(f"connector {board.id} {board.secret_hash}".encode()).hexdigest()
    return digest[:_CONNECTOR_TAG_LENGTH].upper()


def list_boards(db: Session) -> list[Board]:
    return list(db.scalars(select(Board).where(Board.removed_at.is_(None)).order_by(Board.tag)))


def find_board(db: Session, tag: str) -> Board | None:
    return db.scalar(
        select(Board).where(Board.tag == normalize_tag(tag), Board.removed_at.is_(None))
    )


def get_board(db: Session, now: datetime, tag: str) -> Board:
    """Return the board with `tag`, creating the home board on first use.

    Raise `RequestError` if there is no such board.
    """
    if board := find_board(db, tag):
        return board
    tag = normalize_tag(tag)
    if tag == HOME_TAG:
        return _create_board(db, now, HOME_TAG)
    hint = format_suggestion(tag, [board.tag for board in list_boards(db)])
    raise RequestError(
        f"There is no board {tag}.{hint or f' `doorserver board add {tag}` adds it.'}"
    )


def add_board(db: Session, now: datetime, tag: str) -> Board:
    tag = normalize_tag(tag)
    if tag == HOME_TAG:
        raise RequestError(f"The tag {HOME_TAG} is reserved for callers of `door` without --board.")
    if find_board(db, tag):
        raise RequestError(f"There is already a board {tag}; `doorserver board set` changes it.")
    return _create_board(db, now, tag)


def validate_and_publish_board(db: Session, now: datetime, board: Board) -> None:
    """Validate a changed `board` and notify running servers.

    Raise `RequestError` if its callers cannot be distinguished from another board's.
    """
    for other_board in list_boards(db):
        if other_board is not board and _are_boards_ambiguous(board, other_board):
            raise RequestError(
                f"{board.tag} and {other_board.tag} share an address, and one sends no tag,"
                " so their callers could not be told apart; have both send a tag."
            )
    publish_event(db, now, EventKind.BOARDS)


def remove_board(db: Session, now: datetime, board: Board) -> None:
    """Mark `board` as removed and disconnect its players.

    The players keep their handles and scores. A later board with the same tag does not inherit
    them.
    """
    board.removed_at = now
    board.secret_hash = None
    board.allow = []
    board.last_address = None
    board_player_ids = select(Identity.player_id).where(Identity.board_id == board.id)
    online_query = select(Player).where(
        Player.id.in_(board_player_ids), Player.call_id.is_not(None)
    )
    for player in db.scalars(online_query).all():
        disconnect_player(db, now, player, BOARD_REMOVED_MESSAGE)
    publish_event(db, now, EventKind.BOARDS)


def count_players(db: Session, board: Board) -> int:
    query = select(func.count(Identity.player_id.distinct())).filter_by(board_id=board.id)
    return db.scalar(query) or 0


def has_remote_access(board: Board) -> bool:
    return bool(board.secret_hash or board.allow)


def is_untagged(board: Board) -> bool:
    """Return whether `board` is identified only by address, with RLogin field 1 as the alias."""
    return board.name_field == 1 and bool(board.allow)


def is_address_allowed(board: Board, address: str) -> bool:
    return not board.allow or is_in_networks(address, _parse_networks(board.allow))


def revalidate_board(
    authenticated_board: Board, current_board: Board | None, address: str | None
) -> BoardAuthFailure | None:
    """Return the reason that a board's authentication is no longer valid, or None if it is.

    `authenticated_board` is the row as read at authentication, and `current_board` is the same row
    now. `address` is None for a board on this machine, which needs no authentication.
    """
    if current_board is None or current_board.removed_at:
        return BoardAuthFailure("the board was removed", BOARD_REMOVED_MESSAGE)
    if address is None:
        return None
    if current_board.secret_hash != authenticated_board.secret_hash:
        return BoardAuthFailure("the board's secret was changed")
    if not (has_remote_access(current_board) and is_address_allowed(current_board, address)):
        return BoardAuthFailure("the address is no longer one of the board's")
    return None


def is_board_address(board: Board, address: str) -> bool:
    """Return whether `address` belongs to `board` itself, so that all its callers share it."""
    board_networks = (
        network
        for network in _parse_networks(board.allow)
        if network.prefixlen >= _MIN_BOARD_PREFIX_LENGTHS[network.version]
    )
    return address == board.last_address or is_in_networks(address, board_networks)


def record_board_warning(board: Board, flaw: IdentityFlaw) -> None:
    """Store and log `flaw` unless `board` already has it. It stays until the sysop clears it."""
    if flaw not in (flaws := board.identity_flaws or []):
        board.identity_flaws = [*flaws, flaw]
        log_event(log, "board-warning", board=board.tag, advice=_ADVICE_BY_FLAW[flaw])


def format_board_warnings(board: Board) -> list[str]:
    return [
        f"Board {board.tag}: {_ADVICE_BY_FLAW[IdentityFlaw(flaw)]}"
        for flaw in board.identity_flaws or ()
    ]


def list_board_warnings(db: Session) -> list[str]:
    return [warning for board in list_boards(db) for warning in format_board_warnings(board)]


def _create_board(db: Session, now: datetime, tag: str) -> Board:
    board = Board(tag=tag, added_at=now)
    db.add(board)
    db.flush()
    return board


def _are_boards_ambiguous(first_board: Board, second_board: Board) -> bool:
    """Return whether a caller from one board could be attributed to the other.

    Callers choose their own aliases, so a caller of an untagged board could put the other
    board's tag in theirs.
    """
    if not (is_untagged(first_board) or is_untagged(second_board)):
        return False
    if any(board.secret_hash and not is_untagged(board) for board in (first_board, second_board)):
        return False
    return any(
        first_network.overlaps(second_network)
        for first_network in _parse_networks(first_board.allow)
        for second_network in _parse_networks(second_board.allow)
    )


def _parse_networks(allowlist: Iterable[str]) -> list[Network]:
    return [parse_network(network) for network in allowlist]
