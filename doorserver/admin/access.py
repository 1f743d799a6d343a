"""Audited access control: trusted BBSes, address bans and invitations."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy.orm import Session, class_mapper

from doorserver.accounts import addresses, boards, invites
from doorserver.accounts.addresses import Network, parse_network
from doorserver.accounts.boards import format_board_warnings
from doorserver.accounts.merge_suggestions import dismiss_board_merge_suggestions
from doorserver.db.audit import record_audit_entry
from doorserver.db.models import Board, Invite
from doorserver.terminal.text import format_count
from doorserver.terminal.validation import validate_reason
from doorserver.utils.errors import RequestError, format_suggestion

BoardChanges = Mapping[str, object]  # new values by attribute name


def add_board(db: Session, now: datetime, tag: str, changes: BoardChanges) -> Board:
    return _apply_board_changes(db, now, "board add", boards.add_board(db, now, tag), changes)


def update_board(db: Session, now: datetime, tag: str, changes: BoardChanges) -> Board:
    """Apply `changes`. Clearing the board's warnings also dismisses its merge suggestions."""
    board = boards.get_board(db, now, tag)
    if "identity_flaws" in changes:
        dismiss_board_merge_suggestions(db, board.id)
    return _apply_board_changes(db, now, "board set", board, changes)


def remove_board(db: Session, now: datetime, tag: str) -> None:
    board = boards.get_board(db, now, tag)
    boards.remove_board(db, now, board)
    record_audit_entry(db, now, "board remove", board.tag)


def describe_board(db: Session, board: Board) -> dict[str, Any]:
    """Return the board's JSON record, which omits its secret."""
    return {
        "tag": board.tag,
        "name": board.name,
        "secret": board.secret_hash is not None,
        "allow": board.allow,
        "name_field": board.name_field,
        "alias_line": board.alias_line,
        "charset": board.charset,
        "warnings": format_board_warnings(board),
        "players": boards.count_players(db, board),
        "last_address": board.last_address,
        "added_at": board.added_at,
    }


def describe_board_trust(board: Board) -> str:
    """Return how `board` authenticates, such as "secret and 192.0.2.0/24"."""
    credentials = ["secret" if board.secret_hash else "", " or ".join(board.allow)]
    return " and ".join(filter(None, credentials)) or "drop file only"


def ban_network(
    db: Session, now: datetime, network: Network, reason: str, duration: timedelta | None
) -> datetime | None:
    """Ban `network` for `duration`, replacing any earlier ban of the same range.

    Return the expiry time, or None for a permanent ban (`duration` is None).
    """
    reason = validate_reason(reason)
    expires_at = now + duration if duration else None
    addresses.add_ban(db, now, network, reason, expires_at)
    expiry_text = f"until {expires_at:%Y-%m-%d %H:%M} UTC" if expires_at else "for good"
    record_audit_entry(db, now, "ban add", f"{network} {expiry_text}. {reason}".rstrip())
    return expires_at


def unban_network(db: Session, now: datetime, network: Network) -> list[str]:
    """Remove the ban of `network`, and return the banned ranges that still overlap it."""
    active_bans = {ban.network: ban for ban in addresses.list_active_bans(db, now)}
    removed_ban = active_bans.pop(str(network), None)
    overlapping = [cidr for cidr in active_bans if parse_network(cidr).overlaps(network)]
    if removed_ban is None:
        hint = format_suggestion(str(network), overlapping, 0)
        hint = hint or format_suggestion(str(network), active_bans)
        raise RequestError(f"There is no ban of {network}.{hint}")
    addresses.remove_ban(db, now, removed_ban)
    record_audit_entry(db, now, "ban remove", str(network))
    return overlapping


def create_invite(db: Session, now: datetime, max_uses: int, lifetime: timedelta | None) -> Invite:
    invite = invites.create_invite(db, now, max_uses, now + lifetime if lifetime else None)
    record_audit_entry(
        db, now, "invite create", f"{_mask_invite_code(invite)}, {format_count(max_uses, 'use')}"
    )
    return invite


def revoke_invite(db: Session, now: datetime, code: str) -> Invite:
    try:
        invite = invites.get_valid_invite(db, now, code)
    except RequestError:
        hint = format_suggestion(
            code, (invite.code for invite in invites.list_active_invites(db, now))
        )
        raise RequestError(f"There is no open invitation {code!r}.{hint}") from None
    db.delete(invite)
    record_audit_entry(db, now, "invite revoke", _mask_invite_code(invite))
    return invite


def _apply_board_changes(
    db: Session, now: datetime, action: str, board: Board, changes: BoardChanges
) -> Board:
    for attribute_name, value in changes.items():
        setattr(board, attribute_name, value)
    board.last_address = None  # it was authenticated with the previous credentials
    boards.validate_and_publish_board(db, now, board)
    column_names = [class_mapper(Board).columns[name].name for name in changes]
    changed_columns = ", ".join(name.removesuffix("_hash") for name in column_names) or "nothing"
    record_audit_entry(
        db,
        now,
        action,
        f"{board.tag}: set {changed_columns}; trusted by {describe_board_trust(board)}",
    )
    return board


def _mask_invite_code(invite: Invite) -> str:
    """Return a prefix that identifies the code in the audit log but cannot be used to sign up."""
    return f"{invite.code[:4]}-****"
