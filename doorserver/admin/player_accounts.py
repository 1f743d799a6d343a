"""Player accounts: reports, changes and deletion.

Every change is audited and takes effect for an online player. The functions that return a bool
return whether anything changed.
"""

from datetime import datetime
from typing import Any

from sqlalchemy import delete, func, or_, select, update
from sqlalchemy.orm import Session, class_mapper

from doorserver.accounts import players
from doorserver.accounts.boards import HOME_TAG
from doorserver.community.calls import disconnect_player, is_player_online
from doorserver.community.events import EventKind, publish_event
from doorserver.community.notices import create_notice
from doorserver.db.audit import record_audit_entry
from doorserver.db.models import (
    AuditEntry,
    Board,
    Call,
    ChatLine,
    Disqualification,
    Event,
    Hand,
    Identity,
    MatchEntry,
    MatchRating,
    Month,
    Notice,
    Player,
    PlayerStatus,
    SignIn,
    SysopNote,
)
from doorserver.hosting.records import delete_player_door_records
from doorserver.protocols.drop_files.writer import MAX_LEVEL
from doorserver.services.installation import Installation
from doorserver.terminal.validation import validate_reason
from doorserver.tournament.months.lifecycle import find_ready_month
from doorserver.tournament.standings.ranking import read_month_standings
from doorserver.tournament.voiding import reassign_champ_days
from doorserver.utils.errors import RequestError

SYSOP_REVOKED_MESSAGE = "You no longer have the sysop's menu."


# Cannot collide with a handle: chosen handles have no brackets, and board tags are upper case.
DELETED_PLACEHOLDER = "[deleted]"

# Limits the addresses in `user show`, because a mobile client gets a new one every day.
RECENT_ADDRESS_LIMIT = 10

_PLAYER_OWNED_TABLES = (
    Call,
    ChatLine,
    Disqualification,
    Identity,
    SysopNote,
    MatchEntry,
    MatchRating,
    SignIn,
)


def create_approved_player(db: Session, now: datetime, handle: str, password_hash: str) -> Player:
    players.check_handle_available(db, handle)
    player = players.add_player(db, now, handle, password_hash)
    record_audit_entry(db, now, "user add", player_id=player.id)
    return player


def approve_player(db: Session, now: datetime, player: Player) -> bool:
    """Activate a pending player. Raise `RequestError` if `player` is banned."""
    if player.status == PlayerStatus.BANNED:
        raise RequestError(f"{player.handle} is banned. `doorserver user unban` lifts the ban.")
    if player.status == PlayerStatus.ACTIVE:
        return False
    player.status = PlayerStatus.ACTIVE
    record_audit_entry(db, now, "user approve", player_id=player.id)
    return True


def require_local_account(player: Player) -> None:
    """Raise `RequestError` if `player` logs in through a BBS and so has no password."""
    if player.board_id is not None:
        raise RequestError(
            f"{player.handle} logs in through their own board, with no password here."
        )


def change_password(db: Session, now: datetime, player: Player, password_hash: str) -> None:
    """Set the password and disconnect the player, whose session may be compromised."""
    require_local_account(player)
    players.set_password_hash(db, player.id, password_hash)
    disconnect_player(db, now, player, "The sysop has changed your password. Please log in again.")
    record_audit_entry(db, now, "user password", player_id=player.id)


def rename_player(db: Session, now: datetime, player: Player, handle: str) -> None:
    """Change the player's handle to `handle`, keeping the tag of a remote board."""
    handle = players.validate_handle(handle)
    if player.board_id and (tag := db.get_one(Board, player.board_id).tag) != HOME_TAG:
        handle = f"[{tag}]{handle}"
    if players.find_player(db, handle) not in (None, player):
        raise RequestError(f"The handle {handle} is taken.")
    players.check_handle_not_confusable(db, handle, player)
    player.handle = handle
    player.folded_handle = players.fold_handle(handle)
    publish_event(db, now, EventKind.RENAMED, handle, player_id=player.id)
    create_notice(
        db, now, player.id, f"The sysop has changed your handle to {handle}.", urgent=True
    )
    record_audit_entry(db, now, "user rename", player_id=player.id)


def set_muted(db: Session, now: datetime, player: Player, muted: bool) -> bool:
    if player.muted == muted:
        return False
    player.muted = muted
    notice_text = "The sysop has muted you in chat." if muted else "You may speak in chat again."
    create_notice(db, now, player.id, notice_text, urgent=True)
    record_audit_entry(db, now, "user mute" if muted else "user unmute", player_id=player.id)
    return True


def set_level(db: Session, now: datetime, player: Player, level: int) -> None:
    if not 0 <= level <= MAX_LEVEL:
        raise RequestError(f"The level cannot be {level}: it should be from 0 to {MAX_LEVEL}.")
    player.level = level
    record_audit_entry(db, now, "user level", str(level), player.id)


def set_sysop(db: Session, now: datetime, player: Player, is_sysop: bool) -> bool:
    if player.sysop == is_sysop:
        return False
    if is_sysop and player.status != PlayerStatus.ACTIVE:
        raise RequestError(f"{player.handle} is {player.status}, so they cannot be promoted.")
    player.sysop = is_sysop
    notice_text = (
        "You now have the sysop's menu, on the ! key." if is_sysop else SYSOP_REVOKED_MESSAGE
    )
    create_notice(db, now, player.id, notice_text, urgent=True)
    record_audit_entry(db, now, "user promote" if is_sysop else "user demote", player_id=player.id)
    return True


def ban_player(db: Session, now: datetime, player: Player, reason: str) -> bool:
    reason = validate_reason(reason)
    if player.status == PlayerStatus.BANNED:
        return False
    player.status = PlayerStatus.BANNED
    players.revoke_secondary_credentials(db, player)
    disconnect_player(db, now, player, f"The sysop has banned this account. {reason}".rstrip())
    record_audit_entry(db, now, "user ban", reason, player.id)
    return True


def unban_player(db: Session, now: datetime, player: Player) -> bool:
    if player.status != PlayerStatus.BANNED:
        return False
    player.status = PlayerStatus.ACTIVE
    record_audit_entry(db, now, "user unban", player_id=player.id)
    return True


def kick_player(db: Session, now: datetime, player: Player, reason: str) -> None:
    reason = validate_reason(reason)
    if not is_player_online(db, now, player.id):
        raise RequestError(f"{player.handle} is not online.")
    disconnect_player(db, now, player, f"The sysop has ended your call. {reason}".rstrip())
    record_audit_entry(db, now, "kick", reason, player.id)


def delete_player(installation: Installation, player_id: int) -> None:
    """Erase the personal data and unsealed hands of a player and of players merged into them.

    An anonymous player row remains, so that other players' sealed results do not change.
    """
    with installation.database.write() as db:
        now = installation.clock()
        player = db.get_one(Player, player_id)
        for merged_player in db.scalars(
            select(Player).where(Player.merged_into == player_id)
        ).all():
            _erase_player_data(db, installation, merged_player)
        _erase_player_data(db, installation, player)
        publish_event(db, now, EventKind.CHAT)
        record_audit_entry(db, now, "user delete", player_id=player_id)
    if installation.database.backend_name == "sqlite":
        # The write-ahead log holds old copies of the deleted rows until it is truncated.
        with installation.database.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def list_players(db: Session, status: PlayerStatus | None = None) -> list[dict[str, Any]]:
    """Return the players with `status`, or all that are not deleted, sorted by handle."""
    status_filter = Player.status == status if status else Player.status != PlayerStatus.DELETED
    matching_players = db.scalars(select(Player).where(status_filter))
    return [
        _summarize_player(player)
        for player in sorted(matching_players, key=lambda player: player.folded_handle)
    ]


def describe_player(db: Session, installation: Installation, player: Player) -> dict[str, Any]:
    """Return the JSON record that `user show` prints."""
    addresses = (
        select(Call.address)
        .where(Call.player_id == player.id, Call.address.is_not(None))
        .group_by(Call.address)
        .order_by(func.max(Call.id).desc())
        .limit(RECENT_ADDRESS_LIMIT)
    )
    disqualified_months = select(Disqualification.first_day).where(
        Disqualification.player_id == player.id
    )
    identities = (
        select(Board.tag, Identity)
        .join(Identity)
        .filter_by(player_id=player.id)
        .order_by(Identity.id)
    )
    now = installation.clock()
    standings = []
    for tournament in installation.tournaments.values():
        month = find_ready_month(db, tournament, now)
        if month is None:
            continue
        rank_info = read_month_standings(db, month, now).get_rank_info(player.id)
        if rank_info.rank:
            standings.append(
                {
                    "game": month.game,
                    "month": month.label,
                    "rank": rank_info.rank,
                    "of": rank_info.player_count,
                    "total": rank_info.total,
                }
            )
    return _summarize_player(player) | {
        "online": is_player_online(db, now, player.id),
        "board": db.scalar(select(Board.tag).where(Board.id == player.board_id)),
        "known_as": [
            _serialize_identity(tag, identity) for tag, identity in db.execute(identities)
        ],
        "joined_from": player.joined_from,
        "addresses": list(db.scalars(addresses)),
        "calls": db.scalar(select(func.count()).where(Call.player_id == player.id)),
        "hands": db.scalar(select(func.count()).where(Hand.player_id == player.id)),
        "disqualified": sorted(
            f"{first_day:%Y-%m}" for first_day in db.scalars(disqualified_months)
        ),
        "standings": standings,
    }


def _erase_player_data(db: Session, installation: Installation, player: Player) -> None:
    now = installation.clock()
    _erase_player_messages(db, player.id)
    disconnect_player(db, now, player, "The sysop has deleted this account.")
    for table in _PLAYER_OWNED_TABLES:
        db.execute(delete(table).where(table.player_id == player.id))
    delete_player_door_records(db, player.id)
    _delete_unsealed_hands(db, now, player.id)
    _clear_player_row(player, now)


def _erase_player_messages(db: Session, player_id: int) -> None:
    mentions_player = or_(Notice.player_id == player_id, Notice.about_id == player_id)
    db.execute(delete(Notice).where(mentions_player))
    db.execute(update(AuditEntry).where(AuditEntry.player_id == player_id).values(detail=""))
    db.execute(
        update(AuditEntry).where(AuditEntry.actor_id == player_id).values(actor=DELETED_PLACEHOLDER)
    )
    # Redact instead of deleting, because a server may not have handled a disconnect event yet.
    update_events = update(Event).where(Event.player_id == player_id)
    db.execute(update_events.values(text=DELETED_PLACEHOLDER))


def _delete_unsealed_hands(db: Session, now: datetime, player_id: int) -> None:
    for month in db.scalars(select(Month).where(Month.sealed_at.is_(None))).all():
        db.execute(delete(Hand).where(Hand.player_id == player_id, Hand.month_id == month.id))
        reassign_champ_days(db, now, month, player_id)
    update_voided_hands = update(Hand).where(
        Hand.player_id == player_id, Hand.void_reason.is_not(None)
    )
    db.execute(update_voided_hands.values(void_reason=DELETED_PLACEHOLDER))


def _clear_player_row(player: Player, now: datetime) -> None:
    """Anonymize `player`. Every nullable column is cleared, so a new one cannot be missed."""
    for attribute_name, column in class_mapper(Player).columns.items():
        if column.nullable:
            setattr(player, attribute_name, None)
    # `folded_handle` is unique, and upper case cannot collide with a real case-folded handle.
    player.handle = DELETED_PLACEHOLDER
    player.folded_handle = f"DELETED {player.id}"
    player.status = PlayerStatus.DELETED
    player.muted = False
    player.preferences = {}
    player.joined_at = now
    player.sysop = False


def _serialize_identity(tag: str, identity: Identity) -> dict[str, Any]:
    fields = {name: getattr(identity, name) for name in ("alias", "number", "since", "current")}
    return {"board": tag, **fields}


def _summarize_player(player: Player) -> dict[str, Any]:
    return {
        "player": player.handle,
        "status": player.status,
        "muted": player.muted,
        "sysop": player.sysop,
        "level": players.get_player_level(player),
        "joined": player.joined_at,
        "last_call": player.last_call_at,
    }
