"""Creation of players for a board's callers, with handles derived from their aliases."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import count

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.accounts.boards import HOME_TAG
from doorserver.accounts.players import (
    MAX_HANDLE_LENGTH,
    check_handle_not_confusable,
    fold_handle,
    normalize_handle,
)
from doorserver.db.models import Board, Player, PlayerStatus
from doorserver.terminal.text import sanitize_text, shorten
from doorserver.utils.errors import RequestError

_BRACKETS_TO_PARENTHESES = str.maketrans("[]", "()")


def add_board_player(db: Session, now: datetime, board: Board, alias: str) -> Player:
    player = Player(board_id=board.id, status=PlayerStatus.ACTIVE, joined_at=now)
    assign_handle(db, player, board, alias)
    db.add(player)
    db.flush()
    return player


def assign_handle(db: Session, player: Player, board: Board, alias: str) -> None:
    """Give `player` the first available handle derived from `alias` and the tag of `board`."""
    player.handle = next(
        handle
        for handle in _generate_handle_candidates(db, player, board, alias)
        if is_handle_available(db, handle, player)
    )
    player.folded_handle = fold_handle(player.handle)


def is_handle_available(db: Session, handle: str, player: Player) -> bool:
    """Return whether `handle` is unused or already belongs to `player`."""
    owner_id = db.scalar(select(Player.id).where(Player.folded_handle == fold_handle(handle)))
    return owner_id in (None, player.id)


def _generate_handle_candidates(
    db: Session, player: Player, board: Board, alias: str
) -> Iterator[str]:
    """Yield an infinite sequence of handles for `alias`, in order of preference."""
    name = sanitize_text(normalize_handle(alias)).translate(_BRACKETS_TO_PARENTHESES)
    short_name = normalize_handle(shorten(name, MAX_HANDLE_LENGTH))
    if board.tag == HOME_TAG:
        with suppress(RequestError):
            check_handle_not_confusable(db, short_name, player)
            yield short_name
    yield f"[{board.tag}]{short_name}"
    for number in count(2):
        suffix = f" {number}"
        stem = normalize_handle(shorten(name, MAX_HANDLE_LENGTH - len(suffix)))
        yield f"[{board.tag}]{stem}{suffix}"
