"""Replaces timestamps that were written under a wrong clock with the current time.

A timestamp before `EARLIEST_VALID_TIME` is certainly wrong. A future one may be right, if the
clock is now behind. So maintenance changes only the future timestamps that would block a player.
The rest are changed by `month reopen`, where the sysop confirms the clock.
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import InstrumentedAttribute, Session

from doorserver.accounts.sign_ins import PERSISTENT_SIGN_IN_LIFETIME, TEMPORARY_SIGN_IN_LIFETIME
from doorserver.community.calls import unregister_node
from doorserver.community.events import EventKind, publish_event
from doorserver.community.usage import move_usage
from doorserver.db.models import (
    Ban,
    Base,
    Board,
    Call,
    ChatLine,
    DailyUsage,
    DoorState,
    DoorTime,
    FailedLogin,
    Identity,
    Invite,
    MatchRecord,
    News,
    Node,
    Notice,
    Player,
    SignIn,
    StoredMatch,
    SysopNote,
    UsageKind,
)
from doorserver.hosting.records import get_board_date
from doorserver.services.installation import Installation
from doorserver.terminal.text import format_count
from doorserver.tournament.months.lifecycle import is_before_first_month
from doorserver.utils.clock import EARLIEST_VALID_TIME, MAX_CLOCK_SKEW

_ONE_DAY = timedelta(days=1)

# The audit log is excluded: it keeps the timestamps as they were written.
_HISTORY_COLUMNS: tuple[InstrumentedAttribute[Any], ...] = (
    Call.started_at,
    Call.ended_at,
    ChatLine.created_at,
    Notice.created_at,
    Notice.read_at,
    News.created_at,
    SysopNote.created_at,
    Player.joined_at,
    Player.last_call_at,
    Identity.since,
    Identity.seen_at,
    Board.added_at,
    MatchRecord.finished_at,
    StoredMatch.changed_at,
    DoorState.failed_at,
    DoorTime.played_at,
)


class _RepairRule(NamedTuple):
    table: Any
    condition: ColumnElement[bool]
    apply_repair: Callable[[Session], object]


def plan_timestamp_repair(installation: Installation) -> list[str]:
    with installation.database.read() as db:
        repairs = _find_needed_repairs(db, installation, include_history=False)
    count = sum(row_count for _, row_count in repairs)
    return [f"Would correct {format_count(count, 'time')} from a wrong clock."] if count else []


def repair_timestamps(installation: Installation, *, include_history: bool = False) -> int:
    """Repair wrong timestamps, and return their count.

    If `include_history` is true, also repair the future timestamps in `_HISTORY_COLUMNS`.
    """
    with installation.database.read() as db:
        repairs = _find_needed_repairs(db, installation, include_history=include_history)
    for rule, _ in repairs:
        with installation.database.write() as db:
            rule.apply_repair(db)
    return sum(count for _, count in repairs)


def _find_needed_repairs(
    db: Session, installation: Installation, *, include_history: bool
) -> list[tuple[_RepairRule, int]]:
    """Return each repair rule that matches any rows, with its row count."""
    now = installation.clock()
    if is_before_first_month(db, now):
        return []
    rules = [*_iter_blocking_timestamp_rules(installation, now)]
    for column in _HISTORY_COLUMNS:
        if include_history:
            condition = _build_out_of_range_condition(column, now)
        else:
            condition = column < EARLIEST_VALID_TIME
        rules.append(_build_update_rule(column, condition, now))
    rules.append(_build_usage_rule(installation, now, include_history=include_history))
    counts = [
        db.scalar(select(func.count()).select_from(rule.table).where(rule.condition))
        for rule in rules
    ]
    return [(rule, count) for rule, count in zip(rules, counts, strict=True) if count]


def _iter_blocking_timestamp_rules(
    installation: Installation, now: datetime
) -> Iterator[_RepairRule]:
    today = get_board_date(installation.settings, now)
    yield _build_expiry_reset_rule(Ban, now)
    yield _build_expiry_reset_rule(Invite, now)
    for is_persistent, lifetime in (
        (True, PERSISTENT_SIGN_IN_LIFETIME),
        (False, TEMPORARY_SIGN_IN_LIFETIME),
    ):
        expires_too_late = (SignIn.is_persistent == is_persistent) & (
            SignIn.expires_at > now + lifetime + MAX_CLOCK_SKEW
        )
        yield _build_update_rule(SignIn.expires_at, expires_too_late, now + lifetime)
    yield _build_delete_rule(FailedLogin, FailedLogin.created_at > now + MAX_CLOCK_SKEW)
    yield _build_delete_rule(DoorTime, DoorTime.day > today + _ONE_DAY)
    yield _build_update_rule(DoorState.nightly_on, DoorState.nightly_on > today + _ONE_DAY, today)
    has_future_heartbeat = Node.seen_at > now + _ONE_DAY

    def retire_crashed_nodes(db: Session) -> None:
        for name in db.scalars(select(Node.name).where(has_future_heartbeat)).all():
            unregister_node(db, now, name)

    yield _RepairRule(Node, has_future_heartbeat, retire_crashed_nodes)


def _build_usage_rule(
    installation: Installation, now: datetime, *, include_history: bool
) -> _RepairRule:
    """Build a rule that adds wrongly dated usage statistics to those of the day of `now`."""
    today = get_board_date(installation.settings, now)
    has_wrong_day = DailyUsage.day < EARLIEST_VALID_TIME.date()
    if include_history:
        has_wrong_day |= DailyUsage.day > today + _ONE_DAY
    condition = DailyUsage.kind.in_(UsageKind) & has_wrong_day  # so that the primary key is used
    return _RepairRule(DailyUsage, condition, lambda db: move_usage(db, condition, day=today))


def _build_out_of_range_condition(
    column: InstrumentedAttribute[Any], now: datetime
) -> ColumnElement[bool]:
    return (column < EARLIEST_VALID_TIME) | (column > now + MAX_CLOCK_SKEW)


def _build_update_rule(
    column: InstrumentedAttribute[Any], condition: ColumnElement[bool], new_value: object
) -> _RepairRule:
    statement = update(column.class_).where(condition).values({column: new_value})
    return _RepairRule(column.class_, condition, lambda db: db.connection().execute(statement))


def _build_delete_rule(table: type[Base], condition: ColumnElement[bool]) -> _RepairRule:
    return _RepairRule(
        table, condition, lambda db: db.connection().execute(delete(table).where(condition))
    )


def _build_expiry_reset_rule(table: type[Ban | Invite], now: datetime) -> _RepairRule:
    """Build a rule that restarts a wrongly dated ban or invite at `now`, for the same time."""
    condition = _build_out_of_range_condition(table.created_at, now)

    def reset_expiry(db: Session) -> None:
        row: Any
        for row in db.scalars(select(table).where(condition)).all():
            if row.expires_at:
                row.expires_at = now + (row.expires_at - row.created_at)
            row.created_at = now
        if table is Ban:
            publish_event(db, now, EventKind.BANS)

    return _RepairRule(table, condition, reset_expiry)
