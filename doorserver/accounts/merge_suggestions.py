"""Pairs of players who may be one person, for the sysop to merge or dismiss."""

from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session, aliased

from doorserver.db.models import Board, Identity, Player


class MergeSuggestion(NamedTuple):
    identity_id: int  # the new player's
    new_handle: str
    old_handle: str
    old_status: str
    evidence: str  # the fields that are equal, such as "user number (7)"


def list_merge_suggestions(db: Session) -> list[MergeSuggestion]:
    """Return the suggestions that are neither merged nor dismissed, newest first."""
    old_identity = aliased(Identity)
    old_player = aliased(Player)
    query = (
        select(Identity, Player.handle, old_identity, old_player)
        .join(Player, Player.id == Identity.player_id)
        .join(Board, Board.id == Identity.board_id)
        .join(old_identity, old_identity.id == Identity.possible_match_id)
        .join(old_player, old_player.id == old_identity.player_id)
        .where(old_player.id != Player.id, Board.removed_at.is_(None))
        .order_by(Identity.id.desc())
    )
    return [
        MergeSuggestion(new.id, handle, player.handle, player.status, _describe_evidence(new, old))
        for new, handle, old, player in db.execute(query)
    ]


def dismiss_merge_suggestion(db: Session, identity_id: int) -> None:
    db.execute(update(Identity).filter_by(id=identity_id).values(possible_match_id=None))


def dismiss_board_merge_suggestions(db: Session, board_id: int) -> None:
    db.execute(update(Identity).filter_by(board_id=board_id).values(possible_match_id=None))


def _describe_evidence(new_identity: Identity, old_identity: Identity) -> str:
    fields = []
    if new_identity.alias == old_identity.alias:
        fields.append("alias")
    if new_identity.number and new_identity.number == old_identity.number:
        fields.append(f"user number ({new_identity.number})")
    return " and ".join(fields) or "former details"
