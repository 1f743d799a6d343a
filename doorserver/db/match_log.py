"""The statements that open and close matches, and that append to and read their action logs."""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from sqlalchemy import Connection, Executable, bindparam, insert, select, update
from sqlalchemy.orm import Session

from doorserver.db.announcements import publish_message
from doorserver.db.json_rows import build_json_rows_subquery, encode_rows_parameter
from doorserver.db.models import MatchAction, Player, StoredMatch

#: A message's payload is a match id and its new `LoggedAction`s, which a new match omits.
ACTIONS_TOPIC = "match actions"


class Action(NamedTuple):
    """An entry in a match's log. `time_ms` is on the match's clock, and `kind` defines `text`."""

    kind: str
    time_ms: int
    player_id: int | None = None
    call_id: int | None = None
    text: str = ""


class LoggedAction(NamedTuple):
    sequence: int
    action: Action
    handle: str  # the current handle of the action's player, or "" if it has no player


class MatchAppend(NamedTuple):
    """A pending write of `action`, by a process that has read `known_count` of the match's actions.

    If `is_conditional`, the action is dropped when the log is longer than that.
    """

    match_id: int
    known_count: int
    action: Action
    is_conditional: bool = False


class MatchLog(NamedTuple):
    """A match, and the part of its log that was requested."""

    row: StoredMatch
    actions: list[LoggedAction]


_LOCK_QUERY = (
    select(StoredMatch.id, StoredMatch.action_count)
    .where(StoredMatch.id.in_(bindparam("ids", expanding=True)))
    .order_by(StoredMatch.id)  # a fixed order prevents deadlocks
    .with_for_update(key_share=True)
)
_COUNT_UPDATE = update(StoredMatch).where(StoredMatch.id == bindparam("match_id"))
_ACTION_INSERT = insert(MatchAction)


def insert_match(
    db: Session, now: datetime, ladder: str, opponent: str | None, first_action: Action
) -> int:
    """Open a match with the lowest free table number, and return its id.

    Raise `IntegrityError` if a concurrent transaction takes that number.
    """
    used_numbers = set(db.scalars(select(StoredMatch.number).where(StoredMatch.number > 0)))
    row = StoredMatch(
        token=secrets.token_hex(16),
        ladder=ladder,
        number=next(number for number in count(1) if number not in used_numbers),
        opponent=opponent,
        action_count=1,
        changed_at=now,
    )
    db.add(row)
    db.flush()
    db.add(MatchAction(match_id=row.id, sequence=0, **first_action._asdict()))
    publish_message(db.connection(), ACTIONS_TOPIC, (row.id, []))
    return row.id


def close_match(db: Session, now: datetime, match_id: int) -> None:
    """Free the match's table number, and let its log expire. This is idempotent."""
    statement = update(StoredMatch).where(StoredMatch.id == match_id, StoredMatch.number > 0)
    db.connection().execute(statement.values(number=None, changed_at=now))


def append_actions(
    connection: Connection, appends: Sequence[MatchAppend]
) -> list[list[LoggedAction] | None]:
    """Store `appends` in order, and publish them to other processes.

    Return for each one its match's log from `known_count` or earlier to the end, or None if the
    match does not exist.
    """
    match_ids = list({append.match_id for append in appends})
    previous_counts = dict(connection.execute(_LOCK_QUERY, {"ids": match_ids}).all())
    action_counts = previous_counts.copy()
    known_counts = previous_counts.copy()
    rows: list[dict[str, Any]] = []
    for match_id, known_count, action, is_conditional in appends:
        if (sequence := action_counts.get(match_id)) is None:
            continue
        known_counts[match_id] = min(known_counts[match_id], known_count)
        if not is_conditional or sequence == known_count:
            rows.append({"match_id": match_id, "sequence": sequence, **action._asdict()})
            action_counts[match_id] += 1
    if rows:
        connection.execute(_ACTION_INSERT, rows)
        connection.execute(
            _COUNT_UPDATE,
            [
                {"match_id": match_id, "action_count": action_count}
                for match_id, action_count in action_counts.items()
            ],
        )
    actions_by_match = _read_actions(connection, known_counts)
    for match_id, previous_count in previous_counts.items():
        if new_actions := actions_by_match[match_id][previous_count - known_counts[match_id] :]:
            publish_message(connection, ACTIONS_TOPIC, (match_id, new_actions))
    return [
        actions_by_match[append.match_id] if append.match_id in action_counts else None
        for append in appends
    ]


def read_match_logs(db: Session, known_counts: Mapping[int, int]) -> list[MatchLog]:
    """Return the matches that have unread actions, and are open or in `known_counts`.

    `known_counts` has the number of actions already read from each log, by match id.
    """
    query = select(StoredMatch).where((StoredMatch.number > 0) | StoredMatch.id.in_(known_counts))
    rows = [row for row in db.scalars(query) if row.action_count > known_counts.get(row.id, 0)]
    actions_by_match = _read_actions(
        db.connection(), {row.id: known_counts.get(row.id, 0) for row in rows}
    )
    return [MatchLog(row, actions_by_match[row.id]) for row in rows]


def _read_actions(
    connection: Connection, known_counts: Mapping[int, int]
) -> defaultdict[int, list[LoggedAction]]:
    actions_by_match: defaultdict[int, list[LoggedAction]] = defaultdict(list)
    if known_counts:
        query = _build_actions_query(connection.dialect.name)
        parameters = encode_rows_parameter(list(known_counts.items()))
        for match_id, sequence, handle, *fields in connection.execute(query, parameters):
            actions_by_match[match_id].append(LoggedAction(sequence, Action(*fields), handle or ""))
    return actions_by_match


@cache
def _build_actions_query(dialect: str) -> Executable:
    inputs = build_json_rows_subquery(dialect, match_id="int", known_count="int")
    is_unread = (MatchAction.match_id == inputs.c.match_id) & (
        MatchAction.sequence >= inputs.c.known_count
    )
    action_columns = [getattr(MatchAction, name) for name in Action._fields]
    return (
        select(MatchAction.match_id, MatchAction.sequence, Player.handle, *action_columns)
        .select_from(inputs)
        .join(MatchAction, is_unread)
        .outerjoin(Player, Player.id == MatchAction.player_id)
        .order_by(MatchAction.sequence)
    )
