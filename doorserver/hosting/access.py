"""The rule for who may see and enter a hosted door. Every way into a door applies it.

`DoorRegistry` applies both parts of the rule, so screens and web pages should use that.
"""

from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.accounts.boards import HOME_TAG
from doorserver.accounts.players import get_player_level
from doorserver.db.models import Board, DoorState, Identity, Player
from doorserver.hosting.door_config import Door
from doorserver.hosting.records import DoorMenuState
from doorserver.protocols.drop_files.writer import DEFAULT_LEVEL

FAILED_TEST_REASON = "It is out of order."


class Visitor(NamedTuple):
    """The attributes of a player that the rule depends on."""

    level: int
    is_sysop: bool
    board_tags: frozenset[str]


#: A web visitor who has not signed in sees the doors that a newly signed-up player would.
ANONYMOUS_VISITOR = Visitor(DEFAULT_LEVEL, is_sysop=False, board_tags=frozenset([HOME_TAG]))


def read_visitor(db: Session, player_id: int | None) -> Visitor:
    """Return the attributes of the player `player_id`, or `ANONYMOUS_VISITOR` for None.

    A player who signed up here belongs to the home board. A merged player belongs to every board
    from which they can call.
    """
    if player_id is None:
        return ANONYMOUS_VISITOR
    player = db.get_one(Player, player_id)
    identity_board_ids = select(Identity.board_id).filter_by(player_id=player_id, current=True)
    is_own_board = (Board.id == player.board_id) | Board.id.in_(identity_board_ids)
    tags = set(db.scalars(select(Board.tag).where(is_own_board, Board.removed_at.is_(None))))
    if player.board_id is None:
        tags.add(HOME_TAG)
    return Visitor(get_player_level(player), player.sysop, frozenset(tags))


def is_door_permitted(door: Door, visitor: Visitor) -> bool:
    """Return whether `visitor` may use `door`. If not, the door must not be shown to them."""
    if visitor.is_sysop:
        return True
    return (
        door.visibility == "public"
        and visitor.level >= door.min_level
        and (not door.boards or not visitor.board_tags.isdisjoint(door.boards))
    )


def get_closed_reason(state: DoorState | DoorMenuState) -> str | None:
    """Return None if the door is open, or else the reason for callers, which may be empty."""
    if state.closed_reason is not None:
        return state.closed_reason
    return FAILED_TEST_REASON if state.has_failed_test else None
