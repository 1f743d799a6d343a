"""Deletes expired rows, so that the database does not grow without limit."""

from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session

from doorserver.community.calls import unregister_node
from doorserver.db.database import Database
from doorserver.db.locks import Resource
from doorserver.db.models import (
    Ban,
    Base,
    Call,
    ChatLine,
    DoorTime,
    FailedLogin,
    Invite,
    Month,
    Node,
    Notice,
    SignIn,
    StoredMatch,
)
from doorserver.db.month_base import CLOCK_SUSPICION_PERIOD, LATE_SEALING_THRESHOLD
from doorserver.db.row_copy import BATCH_ROWS
from doorserver.settings import Settings
from doorserver.terminal.text import format_count
from doorserver.utils.clock import MAX_CLOCK_SKEW

# Counted from when a notice is read. Unread notices are never pruned.
READ_NOTICE_RETENTION = timedelta(days=90)
# A node without a heartbeat leaves the online list within seconds. Its calls are closed only after
# this period, because it may only have lost its database connection.
NODE_GRACE_PERIOD = timedelta(days=1)
# A match's results outlive its log. One stays open this long only if no process can load it.
CLOSED_MATCH_RETENTION = timedelta(days=1)
OPEN_MATCH_RETENTION = timedelta(days=90)


def describe_expired_rows(db: Session, settings: Settings, now: datetime) -> list[str]:
    """Return what `prune_expired_rows` would delete, as phrases such as "3 old calls"."""
    if _is_clock_suspect(db, now):
        return []
    counts = {
        noun: db.scalar(select(func.count()).select_from(table).where(expiry_condition))
        for noun, (table, expiry_condition) in _build_retention_rules(settings, now).items()
    }
    return [format_count(count, noun) for noun, count in counts.items() if count]


def prune_expired_rows(database: Database, settings: Settings, now: datetime) -> list[str]:
    """Delete the rows that have expired at time `now`. Return phrases that count them.

    Their keys are selected in a read transaction, so that no write has to scan a table.
    """
    with database.read() as db:
        if _is_clock_suspect(db, now):
            return []
    descriptions = []
    for noun, (table, expiry_condition) in _build_retention_rules(settings, now).items():
        [key] = table.__table__.primary_key
        with database.read() as db:
            keys = list(db.scalars(select(key).where(expiry_condition)))
        if keys:
            descriptions.append(format_count(len(keys), noun))
            database.write_in_batches(
                partial(_delete_batch, table, expiry_condition, keys),
                # A new ban updates an expired one. No other write changes an expired row.
                Resource.ADDRESSES if table is Ban else [],
            )
    return descriptions


def _is_clock_suspect(db: Session, now: datetime) -> bool:
    """Return whether a month is overdue for sealing, or was recently sealed late."""
    is_recent = Month.sealed_at.is_(None) | Month.sealed_at.between(
        now - CLOCK_SUSPICION_PERIOD, now + MAX_CLOCK_SKEW
    )
    months = db.scalars(select(Month).where(is_recent))
    return any(
        (month.sealed_at or now) > month.closes_at + LATE_SEALING_THRESHOLD for month in months
    )


def _delete_batch(
    table: type[Base], expiry_condition: ColumnElement[bool], keys: list[object], db: Session
) -> bool:
    """Pop up to `BATCH_ROWS` of `keys`, and delete those rows. Return whether any remain.

    A row that another write has locked is left for the next run, since waiting could deadlock.
    """
    [key] = table.__table__.primary_key
    batch = keys[:BATCH_ROWS]
    del keys[:BATCH_ROWS]
    expired_query = select(key).where(key.in_(batch), expiry_condition)
    locked_keys = db.scalars(expired_query.with_for_update(skip_locked=True)).all()
    if table is Node:
        for node in db.scalars(select(Node).where(key.in_(locked_keys))).all():
            unregister_node(db, node.seen_at, node.name)
    db.connection().execute(delete(table).where(key.in_(locked_keys)))
    return bool(keys)


def _build_retention_rules(
    settings: Settings, now: datetime
) -> dict[str, tuple[type[Base], ColumnElement[bool]]]:
    """Return each pruned table and its expiry condition, keyed by the noun that reports use."""
    # Ages are counted from midnight, so that there is something to prune at most once a day.
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    day = timedelta(days=1)
    retention = settings.maintenance
    is_match_expired = (StoredMatch.changed_at < today - OPEN_MATCH_RETENTION) | (
        StoredMatch.number.is_(None) & (StoredMatch.changed_at < today - CLOSED_MATCH_RETENTION)
    )
    return {
        "crashed server": (Node, Node.seen_at < today - NODE_GRACE_PERIOD),
        "old call": (Call, Call.ended_at < today - retention.call_log_days * day),
        "old door visit": (DoorTime, DoorTime.day < (today - retention.call_log_days * day).date()),
        "old chat line": (ChatLine, ChatLine.created_at < today - retention.chat_log_days * day),
        "old match log": (StoredMatch, is_match_expired),
        "stale notice": (Notice, Notice.read_at < today - READ_NOTICE_RETENTION),
        "failed login": (FailedLogin, FailedLogin.created_at < today - day),
        "expired ban": (Ban, Ban.expires_at < today),
        "expired invite": (Invite, Invite.expires_at < today),
        "expired sign-in": (SignIn, SignIn.expires_at < today),
    }
