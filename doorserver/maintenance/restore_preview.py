"""The description of what restoring a backup would undo."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import BigInteger, Text, cast, func, select, type_coerce
from sqlalchemy.orm import Session

from doorserver.db import schema
from doorserver.db.database import Database
from doorserver.db.models import (
    AuditEntry,
    Call,
    ChatLine,
    Hand,
    MatchRecord,
    Month,
    Player,
    PlayerStatus,
    SysopNote,
)
from doorserver.hosting.records import get_board_date
from doorserver.services.installation import open_database, require_existing_database
from doorserver.settings import Settings
from doorserver.terminal.text import format_count
from doorserver.tournament.months.redealing import REDEAL_AUDIT_ACTION
from doorserver.utils.clock import MAX_CLOCK_SKEW
from doorserver.utils.errors import DoorserverError

_COMPARED_ID_COUNT = 10_000
_ACTIVITY_TIMESTAMP_COLUMNS = (
    Hand.dealt_at,
    Hand.scored_at,
    Call.started_at,
    Player.joined_at,
    AuditEntry.created_at,
)
_OTHER_RECORD_TABLES = {
    "match result": MatchRecord,
    "chat line": ChatLine,
    "feedback note": SysopNote,
}
# Audited actions that change no data, or whose effect a restore keeps.
_UNAFFECTED_ACTIONS = (
    *("backup", "db copy", "restore", "init", "hand show", "kick", "broadcast", "hosted add"),
    *("ban add", "board remove", "invite revoke", REDEAL_AUDIT_ACTION),
    *("user ban", "user demote", "user mute", "user password"),
)


class RestoreLosses(NamedTuple):
    player_count: int
    hand_count: int
    reverted_hand_count: int  # hands with moves that were made after the backup
    known_deal_count: int  # removed or reverted hands whose deals will be played again


def preview_restore(backup: Database, settings: Settings, now: datetime) -> list[str]:
    """Return sentences that give the age of `backup`, and what restoring it would remove."""
    with backup.read() as backup_db:
        # Future timestamps were written under a wrong clock, and are ignored.
        latest_timestamps = (
            backup_db.scalar(select(func.max(column)).where(column <= now + MAX_CLOCK_SKEW))
            for column in _ACTIVITY_TIMESTAMP_COLUMNS
        )
        last_activity_at = max(filter(None, latest_timestamps), default=None)
        if last_activity_at:
            lines = [_describe_backup_age(settings, last_activity_at, now)]
        else:
            lines = ["The backup has no past activity to date it by."]
        try:
            require_existing_database(settings)
            with open_database(settings) as board, board.read() as db:
                losses = _compute_restore_losses(db, backup_db, now)
                is_upgraded = schema.get_revision(board) == schema.REVISIONS[-1]
                other_losses = list(_describe_other_losses(db, backup_db)) if is_upgraded else []
        except DoorserverError:
            return [*lines, "There is no board here that can be read, to compare it with."]
    hands = format_count(losses.hand_count, "hand")
    players = format_count(losses.player_count, "player")
    lines.append(f"Restoring it removes {hands} and {players}.")
    if losses.reverted_hand_count:
        reverted_hands = format_count(losses.reverted_hand_count, "other hand")
        lines.append(f"It takes back the later moves of {reverted_hands}.")
    if losses.known_deal_count:
        lines.append(
            f"Players already know the deals of {losses.known_deal_count:,} of these, and will"
            " get the same cards again. `doorserver month reset` would start the month afresh, with"
            " new deals."
        )
    return lines + other_losses


def _describe_backup_age(settings: Settings, last_activity_at: datetime, now: datetime) -> str:
    hours = max(0, int((now - last_activity_at).total_seconds() // 3600))
    age = format_count(hours // 24, "day") if hours >= 48 else format_count(hours, "hour")
    activity_date = get_board_date(settings, last_activity_at)
    return f"The backup is {age} old, going by its last activity, on {activity_date}."


def _compute_restore_losses(db: Session, backup_db: Session, now: datetime) -> RestoreLosses:
    """Count the players, hands and moves that `db` has and `backup_db` lacks.

    Only columns that every release has are read, because `db` may not have been upgraded.
    """
    open_month_secrets = [
        month.secret for month in backup_db.scalars(select(Month)) if now < month.closes_at
    ]
    open_month_ids = set(db.scalars(select(Month.id).where(Month.secret.in_(open_month_secrets))))
    columns = Hand.__table__.columns
    dealt_at_ms = type_coerce(columns.dealt_at, BigInteger)  # avoids creating a `datetime` per row
    hands = select(columns.id, dealt_at_ms, columns.move_count, columns.month_id)
    removed_count = 0
    reverted_count = 0
    known_deal_count = 0
    # Most ranges of ids are unchanged, which one string from each database shows without a loop.
    hand_text = (
        cast(columns.id, Text)
        + " "
        + cast(dealt_at_ms, Text)
        + " "
        + cast(columns.move_count, Text)
    )
    first_id = db.scalar(select(func.min(columns.id)))
    while first_id is not None:
        is_in_range = columns.id.between(first_id, first_id + _COMPARED_ID_COUNT - 1)
        first_id = db.scalar(
            select(func.min(columns.id)).where(columns.id >= first_id + _COMPARED_ID_COUNT)
        )
        summary = select(func.aggregate_strings(hand_text, ",")).where(is_in_range)
        if db.scalar(summary) == backup_db.scalar(summary):
            continue
        batch = db.execute(hands.where(is_in_range)).all()
        backup_hands = backup_db.execute(hands.where(is_in_range))
        backup_move_counts = {
            (hand_id, dealt_at): move_count
            for hand_id, dealt_at, move_count, _ in backup_hands.all()
        }
        for hand_id, dealt_at, move_count, month_id in batch:
            backup_move_count = backup_move_counts.get((hand_id, dealt_at))
            if backup_move_count is None:
                removed_count += 1
            elif backup_move_count < move_count:
                reverted_count += 1
            else:
                continue
            if month_id in open_month_ids:
                known_deal_count += 1
    # A banned player is carried over.
    players = select(Player.id, Player.joined_at)
    is_removable = Player.status.not_in((PlayerStatus.BANNED, PlayerStatus.DELETED))
    removed_players = set(db.execute(players.where(is_removable))) - set(backup_db.execute(players))
    return RestoreLosses(len(removed_players), removed_count, reverted_count, known_deal_count)


def _describe_other_losses(db: Session, backup_db: Session) -> Iterator[str]:
    """Yield sentences about the later records, and the sysop's later changes, that `db` has."""
    phrases = []
    for noun, table in _OTHER_RECORD_TABLES.items():
        key = table.__table__.columns.id
        last_id = backup_db.scalar(select(func.max(key))) or 0
        if count := db.scalar(select(func.count()).where(key > last_id)):
            phrases.append(format_count(count, noun))
    if phrases:
        yield f"It also removes {', '.join(phrases)}."
    entries = select(AuditEntry.id, AuditEntry.created_at, AuditEntry.action).where(
        AuditEntry.action.not_in(_UNAFFECTED_ACTIONS)
    )
    later_entries = set(db.execute(entries)) - set(backup_db.execute(entries))
    if counts := Counter(entry.action for entry in later_entries):
        actions = ", ".join(f"{action} ({count:,})" for action, count in sorted(counts.items()))
        yield f"It undoes these changes by the sysop: {actions}."
