"""The statements that store moves and the day and month totals. This is the hot path.

Totals are always recomputed from the hands, never incremented.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ClauseElement, Connection, delete, exists, func, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from doorserver.db.json_rows import JsonRowsStatement, build_json_rows_subquery
from doorserver.db.models import DayScore, Hand, MonthScore, Player
from doorserver.games.catalogue import AnyGame
from doorserver.kit import GameState, Move
from doorserver.tournament.standings.score_changes import ScoreKey
from doorserver.utils.clock import MILLISECOND

DayKey = tuple[int, int, int]  # month id, player id, day

_MAX_DAYS_IN_MONTH = 31


class Score(NamedTuple):
    """The columns of a hand that are derived from its moves."""

    points: int = 0
    made: int = 0
    won: bool = False
    scored_at: datetime | None = None

    def compute_after_move(
        self, game: AnyGame, state: GameState, move: Move, dealt_at: datetime
    ) -> "Score":
        points = state.points
        made = game.solver.measure(state) if game.solver else points
        if points == self.points:
            return Score(points, made, state.won, self.scored_at)
        return Score(points, made, state.won, dealt_at + move.elapsed * MILLISECOND)


class HandUpdate(NamedTuple):
    """A pending write of one move or of a hand's end. Times are in Unix milliseconds.

    The field order must match the input columns in `_build_update_statements`.
    """

    hand_id: int
    call_id: int
    previous_move_count: int
    new_move_count: int
    log_entry: str  # appended to `Hand.moves`; empty if the update only ends the hand
    points: int
    made: int
    won: bool
    scored_at: int | None
    finished_at: int | None
    player_id: int
    has_new_points: bool
    score_key: ScoreKey | None  # set if the points changed or the hand ends


def encode_move(move: Move) -> str:
    if move.text.split() != [move.text]:
        raise ValueError(f"Cannot encode move {move.text!r}: its text must be exactly one word")
    return f"{move.text}@{move.elapsed} "


def decode_moves(move_log: str) -> list[Move]:
    entries = (entry.rpartition("@") for entry in move_log.split())
    return [Move(text, int(elapsed)) for text, _, elapsed in entries]


def store_hand_updates(connection: Connection, updates: Sequence[HandUpdate]) -> list[bool]:
    """Store `updates` and refresh the affected totals. Return whether each one was stored.

    An update is rejected if its call was superseded, or its hand was voided, reset or closed.
    """
    results = [True] * len(updates)
    if _UPDATE_STATEMENT.execute(connection, updates).rowcount != len(updates):
        stored_keys = set(map(tuple, _STORED_QUERY.execute(connection, updates)))
        results = [
            (hand_update.hand_id, hand_update.call_id, hand_update.previous_move_count)
            in stored_keys
            for hand_update in updates
        ]
    day_keys = {
        hand_update.score_key.day_key
        for hand_update in updates
        if hand_update.score_key and hand_update.has_new_points
    }
    if day_keys:
        refresh_totals(connection, day_keys)
    return results


def refresh_totals(connection: Connection, day_keys: Collection[DayKey]) -> None:
    """Recompute the day and month totals for `day_keys`, after a deal or a change of points."""
    rows = list(day_keys)
    _DAY_TOTALS_UPSERT.execute(connection, rows)
    _MONTH_TOTALS_UPSERT.execute(connection, rows)


def rebuild_totals(db: Session, month_id: int, player_id: int) -> None:
    """Delete and recompute a player's totals for a month, after any change to their hands."""
    db.flush()
    for table in (DayScore, MonthScore):
        db.execute(delete(table).filter_by(month_id=month_id, player_id=player_id))
    day_keys = [(month_id, player_id, day) for day in range(1, _MAX_DAYS_IN_MONTH + 1)]
    refresh_totals(db.connection(), day_keys)


def _build_update_statements(dialect: str) -> tuple[ClauseElement, ClauseElement]:
    """Build the conditional UPDATE for `HandUpdate` rows, and a query for those now stored."""
    score_columns = {
        "points": "int",
        "made": "int",
        "won": "boolean",
        "scored_at": "bigint",
        "finished_at": "bigint",
    }
    inputs = build_json_rows_subquery(
        dialect,
        hand_id="int",
        call_id="int",
        previous_move_count="int",
        new_move_count="int",
        log_entry="text",
        **score_columns,
    ).c
    current_call_id = select(Player.call_id).where(Player.id == Hand.player_id).scalar_subquery()
    owner_filters = (Hand.id == inputs.hand_id, current_call_id == inputs.call_id)
    update_statement = (
        update(Hand)
        .where(*owner_filters)
        .where(Hand.move_count == inputs.previous_move_count, Hand.finished_at.is_(None))
        .values(moves=Hand.moves + inputs.log_entry, move_count=inputs.new_move_count)
        .values({name: inputs[name] for name in score_columns})
    )
    last_entry_start = func.length(Hand.moves) - func.length(inputs.log_entry) + 1
    stored_query = (
        select(inputs.hand_id, inputs.call_id, inputs.previous_move_count)
        .where(*owner_filters)
        .where(Hand.move_count == inputs.new_move_count, Hand.void_reason.is_(None))
        .where(Hand.finished_at.is_not_distinct_from(inputs.finished_at))
        .where(func.substr(Hand.moves, last_entry_start) == inputs.log_entry)
    )
    return update_statement, stored_query


def _build_totals_upserts(dialect: str) -> list[ClauseElement]:
    """Build the upserts of `DayScore` and then `MonthScore` for `DayKey` rows."""
    inputs = build_json_rows_subquery(dialect, month_id="int", player_id="int", day="int").c
    day_keys = select(*inputs).distinct().subquery().c
    month_keys = select(inputs.month_id, inputs.player_id).distinct().subquery().c
    hand_filters = [getattr(Hand, key.name) == key for key in day_keys]
    hand_filters.append(Hand.void_reason.is_(None))
    day_filters = [getattr(DayScore, key.name) == key for key in month_keys]
    day_aggregates = (func.sum(Hand.points), func.max(Hand.scored_at))
    month_aggregates = (func.sum(DayScore.points), func.min(DayScore.day), func.max(DayScore.day))
    build_insert = sqlite.insert if dialect == "sqlite" else postgresql.insert
    statements: list[ClauseElement] = []
    for model, keys, filters, aggregates in (
        (DayScore, day_keys, hand_filters, day_aggregates),
        (MonthScore, month_keys, day_filters, month_aggregates),
    ):
        # One correlated subquery per aggregate, so that the planner cannot scan the whole month.
        values = [select(aggregate).where(*filters).scalar_subquery() for aggregate in aggregates]
        totals = select(*keys, *values).where(exists().where(*filters))
        table = model.__table__
        insert = build_insert(model).from_select(list(table.c), totals)
        new_values = {
            column: insert.excluded[column.name] for column in table.c if not column.primary_key
        }
        statements.append(
            insert.on_conflict_do_update(index_elements=table.primary_key, set_=new_values)
        )
    return statements


_UPDATE_STATEMENT = JsonRowsStatement(lambda dialect: _build_update_statements(dialect)[0])
_STORED_QUERY = JsonRowsStatement(lambda dialect: _build_update_statements(dialect)[1])
_DAY_TOTALS_UPSERT = JsonRowsStatement(lambda dialect: _build_totals_upserts(dialect)[0])
_MONTH_TOTALS_UPSERT = JsonRowsStatement(lambda dialect: _build_totals_upserts(dialect)[1])
