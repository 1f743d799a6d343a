"""The totals that a group of writes has changed, as read back in its own transaction.

They are absolute values, so applying one to the standings in memory twice is harmless.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, func, select
from sqlalchemy.orm import aliased

from doorserver.db.json_rows import JsonRowsAggregate, JsonRowsStatement, build_json_rows_subquery
from doorserver.db.models import DayLeader, DayScore, Hand, Player
from doorserver.db.models.tournament import IS_COUNTED_HAND
from doorserver.tournament.standings.ranking import build_leader_subquery


class ScoreKey(NamedTuple):
    """The hand whose write may have changed the standings."""

    month_id: int
    player_id: int
    day: int
    today: int  # the month's current day; later days are banked
    number: int

    @property
    def day_key(self) -> tuple[int, int, int]:
        return self.month_id, self.player_id, self.day


class ScoreChange(NamedTuple):
    """A player's totals and the day's leader, after a write. It begins with its `ScoreKey`."""

    month_id: int
    player_id: int
    day: int
    today: int
    number: int
    handle: str
    day_points: int
    changed_at: int | None  # the tie-break, in Unix milliseconds
    month_points: int | None  # without banked days; None if the player has no other day
    hand_points: int | None  # None unless the hand is finished and counts
    leader_id: int | None  # None if nobody has scored on the day
    leader_handle: str
    leader_points: int
    recorded_leader_id: int | None  # from `DayLeader`


def read_score_changes(connection: Connection, keys: Collection[ScoreKey]) -> list[ScoreChange]:
    """Return the current values for `keys`, omitting any whose player has no score that day."""
    rows = _SCORE_CHANGES_QUERY.fetch_rows(connection, list(keys))
    return [ScoreChange._make(row) for row in rows]


def _build_score_changes_query(dialect: str) -> Select[Any]:
    input_rows = build_json_rows_subquery(dialect, **dict.fromkeys(ScoreKey._fields, "int"))
    key = input_rows.c
    own_score = aliased(DayScore)
    leader_score = aliased(DayScore)
    leader = aliased(Player)
    month_points = select(func.sum(DayScore.points)).where(
        DayScore.month_id == key.month_id,
        DayScore.player_id == key.player_id,
        DayScore.day <= key.today,
    )
    hand_points = select(Hand.points).where(
        *(getattr(Hand, name) == key[name] for name in ("player_id", "month_id", "day", "number")),
        IS_COUNTED_HAND,
    )
    recorded_leader_id = select(DayLeader.player_id).where(
        DayLeader.month_id == key.month_id, DayLeader.day == key.day
    )
    columns = JsonRowsAggregate(
        *key,
        Player.handle,
        own_score.points,
        own_score.changed_at,
        month_points.scalar_subquery(),
        hand_points.scalar_subquery(),
        leader.id,
        leader.handle,
        leader_score.points,
        recorded_leader_id.scalar_subquery(),
    )
    # Outer joins, which SQLite does not reorder: it must start from the few input rows.
    return (
        select(columns)
        .select_from(input_rows)
        .outerjoin(Player, Player.id == key.player_id)
        .outerjoin(
            own_score,
            (own_score.month_id == key.month_id)
            & (own_score.player_id == key.player_id)
            & (own_score.day == key.day),
        )
        .outerjoin(leader, leader.id == build_leader_subquery(key.month_id, key.day))
        .outerjoin(
            leader_score,
            (leader_score.month_id == key.month_id)
            & (leader_score.player_id == leader.id)
            & (leader_score.day == key.day),
        )
        .where(func.coalesce(own_score.day, 0) > 0)
    )


_SCORE_CHANGES_QUERY = JsonRowsStatement(_build_score_changes_query)
