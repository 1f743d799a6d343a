"""Measurement and storage of the calls and time that `admin/statistics.py` reports."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import cache
from itertools import islice
from typing import NamedTuple

from sqlalchemy import ColumnElement, Insert, delete, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from doorserver.db.json_rows import build_json_rows_subquery, encode_rows_parameter
from doorserver.db.models import Board, DailyUsage, Player, UsageKind

# The most time that the statistics lag, and that is lost if the process is killed.
CHECKPOINT_INTERVAL_SECONDS = 30
MAX_PLAYERS_PER_WRITE = 250


class UsageDelta(NamedTuple):
    """An amount to add to one `DailyUsage` row."""

    kind: str
    day: date
    code: str
    player_id: int
    call_count: int
    milliseconds: int


class _Visit(NamedTuple):
    kind: UsageKind
    code: str


class UsageMeter:
    """Times this process's calls and visits to games, and buffers the results for storage."""

    def __init__(self, get_board_date: Callable[[], date]) -> None:
        self._get_board_date = get_board_date
        self.monotonic_clock: Callable[[], float] = time.monotonic  # tests replace it
        self._last_checkpoint_time = self.monotonic_clock()
        self._timers: set[UsageTimer] = set()
        self._due_timers: set[UsageTimer] = set()  # that the latest checkpoint has not reached
        self._deltas_by_player: dict[int, list[UsageDelta]] = {}

    def start_call(self, player_id: int, board_tag: str) -> "UsageTimer":
        timer = UsageTimer(self, player_id, board_tag)
        self._timers.add(timer)
        return timer

    def end_call(self, timer: "UsageTimer") -> None:
        timer.record_elapsed_time()
        self._timers.discard(timer)
        self._due_timers.discard(timer)

    def add_delta(self, visit: _Visit, player_id: int, call_count: int, milliseconds: int) -> None:
        self._deltas_by_player.setdefault(player_id, []).append(
            UsageDelta(
                visit.kind, self._get_board_date(), visit.code, player_id, call_count, milliseconds
            )
        )

    def checkpoint_if_due(self) -> None:
        """Buffer the elapsed time of every open call, once in `CHECKPOINT_INTERVAL_SECONDS`.

        Each call handles at most `MAX_PLAYERS_PER_WRITE` timers, so as not to block the event loop.
        """
        now = self.monotonic_clock()
        if now - self._last_checkpoint_time >= CHECKPOINT_INTERVAL_SECONDS:
            self._last_checkpoint_time = now
            self._due_timers = self._timers.copy()
        for _ in range(min(MAX_PLAYERS_PER_WRITE, len(self._due_timers))):
            self._due_timers.pop().record_elapsed_time()

    def list_pending_player_ids(self) -> list[int]:
        """Return up to `MAX_PLAYERS_PER_WRITE` players who have buffered usage, oldest first."""
        return list(islice(self._deltas_by_player, MAX_PLAYERS_PER_WRITE))

    @contextmanager
    def take_deltas(self, player_ids: Collection[int]) -> Iterator[list[UsageDelta]]:
        """Yield the buffered usage of `player_ids`, and buffer it again if the block fails."""
        deltas = [
            delta for player_id in player_ids for delta in self._deltas_by_player.pop(player_id, ())
        ]
        try:
            yield deltas
        except Exception:  # not cancellation, after which the writer thread still commits
            for delta in deltas:
                self._deltas_by_player.setdefault(delta.player_id, []).append(delta)
            raise


class UsageTimer:
    """The timer of one call, and of the game that the caller is in."""

    __slots__ = ("_call", "_game", "_meter", "_player_id", "_recorded_until")

    def __init__(self, meter: UsageMeter, player_id: int, board_tag: str) -> None:
        self._meter = meter
        self._player_id = player_id
        self._call = _Visit(UsageKind.BOARD, board_tag)
        self._game: _Visit | None = None
        self._recorded_until = meter.monotonic_clock()
        meter.add_delta(self._call, player_id, call_count=1, milliseconds=0)

    @contextmanager
    def visit_game(self, game_code: str) -> Iterator[None]:
        """Count the block as a visit to `game_code`, unless the caller is already in that game."""
        outer_game = self._game
        game = _Visit(UsageKind.GAME, game_code)
        self.record_elapsed_time()
        if game != outer_game:
            self._meter.add_delta(game, self._player_id, call_count=1, milliseconds=0)
        self._game = game
        try:
            yield
        finally:
            self.record_elapsed_time()
            self._game = outer_game

    def record_elapsed_time(self) -> None:
        now = self._meter.monotonic_clock()
        milliseconds = round((now - self._recorded_until) * 1000)
        self._recorded_until = now
        for visit in (self._call, self._game):
            if visit:
                self._meter.add_delta(visit, self._player_id, 0, milliseconds)


def get_board_tag(db: Session, player_id: int) -> str:
    """Return the tag of the player's board, or "" if the player calls directly."""
    return db.scalar(select(Board.tag).join(Player).where(Player.id == player_id)) or ""


def add_usage(db: Session, deltas: Sequence[UsageDelta]) -> None:
    """Add `deltas` with one statement. A merged player's usage goes to the surviving player."""
    if deltas:
        rows = [(kind, day.isoformat(), *other_fields) for kind, day, *other_fields in deltas]
        connection = db.connection()
        connection.execute(_build_upsert(connection.dialect.name), encode_rows_parameter(rows))


def move_usage(
    db: Session,
    condition: ColumnElement[bool],
    *,
    day: date | None = None,
    player_id: int | None = None,
) -> None:
    """Reassign the rows that match `condition` to `day` or `player_id`, summing any duplicates."""
    rows = db.execute(select(DailyUsage.__table__).where(condition))
    deltas = [
        UsageDelta(*row)._replace(day=day or row.day, player_id=player_id or row.player_id)
        for row in rows
    ]
    db.connection().execute(delete(DailyUsage).where(condition))
    add_usage(db, deltas)


@cache
def _build_upsert(dialect: str) -> Insert:
    deltas = build_json_rows_subquery(
        dialect,
        kind="text",
        day="date",
        code="text",
        player_id="integer",
        call_count="integer",
        milliseconds="bigint",
    ).c
    key = (deltas.kind, deltas.day, deltas.code, func.coalesce(Player.merged_into, Player.id))
    sums = (
        select(*key, func.sum(deltas.call_count), func.sum(deltas.milliseconds))
        .where(Player.id == deltas.player_id)
        .group_by(*key)
    )
    dialect_module = sqlite if dialect == "sqlite" else postgresql
    insert = dialect_module.insert(DailyUsage).from_select(UsageDelta._fields, sums)
    upsert: Insert = insert.on_conflict_do_update(
        index_elements=DailyUsage.__table__.primary_key,
        set_={
            "call_count": DailyUsage.call_count + insert.excluded.call_count,
            "milliseconds": DailyUsage.milliseconds + insert.excluded.milliseconds,
        },
    )
    return upsert
