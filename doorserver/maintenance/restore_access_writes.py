"""The writes that apply an `AccessChange` to restored data. Each takes its session last."""

from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Executable, func, select
from sqlalchemy.orm import Session, class_mapper

from doorserver.accounts.boards import HOME_TAG, find_board
from doorserver.db.audit import record_audit_entry
from doorserver.db.models import Base, Board, DoorAlias, Identity, Month, Player, PlayerStatus
from doorserver.hosting.records import DoorMenuState, get_or_create_door_state
from doorserver.tournament.months.redealing import redeal_month

ModelT = TypeVar("ModelT", bound=Base)


def _copy_row(row: ModelT, **overrides: object) -> ModelT:
    """Return a new object with the values of `row`. An `id` of None is allocated on insertion."""
    names = class_mapper(type(row)).columns.keys()
    return type(row)(**{name: getattr(row, name) for name in names} | overrides)


def redeal_restored_month(month_id: int, now: datetime, db: Session) -> None:
    redeal_month(db, db.get_one(Month, month_id), now)


def copy_door_closure(state: DoorMenuState, db: Session) -> None:
    get_or_create_door_state(db, state.door).closed_reason = state.closed_reason


def merge_row(row: Base, db: Session) -> None:
    db.merge(_copy_row(row))


def execute_statement(statement: Executable, db: Session) -> None:
    db.execute(statement)


def execute_audited(
    statement: Executable,
    now: datetime,
    action: str,
    detail: str,
    player_id: int | None,
    db: Session,
) -> None:
    """Execute `statement`. Its audit entry tells a later restore that the values are recent."""
    db.execute(statement)
    record_audit_entry(db, now, action, detail, player_id)


def insert_banned_player(
    player: Player, player_id: int | None, identities: list[Any], db: Session
) -> None:
    """Add the banned `player`, unless the backup has them as `player_id`, and their `identities`.

    Without these rows, a board's caller would be admitted as a new player.
    """
    board_ids = {board.id: _find_restored_board_id(db, board) for _, board in identities}
    if player_id is None:
        folded_handle = player.folded_handle
        if db.scalar(select(Player.id).filter_by(folded_handle=folded_handle)):
            folded_handle = f"BANNED {player.id} {player.joined_at}"
        board_id = board_ids.get(player.board_id)
        new_player = _copy_row(
            player, id=None, folded_handle=folded_handle, call_id=None, board_id=board_id
        )
        db.add(new_player)
        db.flush()
        player_id = new_player.id
    for identity, board in identities:
        if board_id := board_ids[board.id]:
            key = {
                "board_id": board_id,
                "player_id": player_id,
                "alias": identity.alias,
                "number": identity.number,
            }
            if not db.scalar(select(Identity.id).filter_by(**key)):
                db.add(
                    _copy_row(identity, id=None, replaces_id=None, possible_match_id=None, **key)
                )


def _find_restored_board_id(db: Session, board: Board) -> int | None:
    """Return the id of `board` in the restored data. Add the home board, which needs no secret."""
    restored_board = find_board(db, board.tag)
    if restored_board is None and board.tag == HOME_TAG:
        restored_board = _copy_row(board, id=None)
        db.add(restored_board)
        db.flush()
    return restored_board.id if restored_board else None


def insert_alias(alias: DoorAlias, now: datetime, db: Session) -> None:
    """Give `alias` back to its player, or retire it if it conflicts with a restored alias."""
    conflicts = select(DoorAlias.number).where(
        (DoorAlias.player_id == alias.player_id)
        | (DoorAlias.number == alias.number)
        | (DoorAlias.digest == alias.digest)
    )
    if db.scalar(conflicts):
        retire_alias(alias.number, alias.digest, now, db)
    else:
        db.add(_copy_row(alias))


def retire_alias(number: int, digest: str, now: datetime, db: Session) -> None:
    """Give `number` and `digest`, unless both are in use, to an anonymous deleted player."""
    has_number = db.scalar(select(DoorAlias.number).filter_by(number=number))
    has_digest = db.scalar(select(DoorAlias.number).filter_by(digest=digest))
    if has_number and has_digest:
        return
    if has_number:
        number = (db.scalar(select(func.max(DoorAlias.number))) or 0) + 1
    if has_digest:
        digest = f"retired {number}"
    player = Player(
        handle="[deleted]",
        folded_handle=f"RETIRED {number}",  # upper case cannot collide with a case-folded handle
        status=PlayerStatus.DELETED,
        joined_at=now,
    )
    db.add(player)
    db.flush()
    db.add(DoorAlias(player_id=player.id, number=number, name="", digest=digest))
    db.flush()
