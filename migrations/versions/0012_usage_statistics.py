"""Usage statistics, initialized from the call log and the time spent in hosted doors."""

from collections import Counter
from datetime import date, datetime
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

# A longer call was timed by a wrong clock.
_MAX_CALL_MILLISECONDS = 24 * 60 * 60 * 1000
_YEAR_3000_MILLISECONDS = 32_503_680_000_000


def upgrade() -> None:
    usage = op.create_table(
        "daily_usage",
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("day", sa.Date(), primary_key=True),
        sa.Column("code", sa.Text(), primary_key=True),
        sa.Column("player_id", sa.Integer(), sa.ForeignKey("players.id"), primary_key=True),
        sa.Column("call_count", sa.Integer(), nullable=False),
        sa.Column("milliseconds", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_daily_usage_player_id", "daily_usage", ["player_id"])
    op.execute(
        "INSERT INTO daily_usage (kind, day, code, player_id, call_count, milliseconds)"
        " SELECT 'door', day, door, player_id, visits, CAST(seconds AS BIGINT) * 1000"
        " FROM door_times"
    )
    if rows := _summarize_calls(op.get_bind()):
        op.bulk_insert(usage, rows)


def _summarize_calls(connection: sa.Connection) -> list[dict[str, object]]:
    """Return the usage rows of the logged calls, each counted on the day on which it started."""
    timezone_query = sa.text("SELECT timezone FROM months ORDER BY id DESC LIMIT 1")
    timezone = ZoneInfo(connection.scalar(timezone_query) or "UTC")
    calls_query = sa.text(
        "SELECT started_at, coalesce(ended_at, started_at), coalesce(tag, ''), player_id"
        " FROM calls JOIN players ON players.id = player_id"
        " LEFT JOIN boards ON boards.id = board_id"
        f" WHERE started_at BETWEEN 0 AND {_YEAR_3000_MILLISECONDS}"
    )
    call_counts = Counter[tuple[date, str, int]]()
    milliseconds = Counter[tuple[date, str, int]]()
    for started_at, ended_at, tag, player_id in connection.execute(calls_query):
        key = (datetime.fromtimestamp(started_at / 1000, timezone).date(), tag, player_id)
        call_counts[key] += 1
        if 0 < ended_at - started_at <= _MAX_CALL_MILLISECONDS:
            milliseconds[key] += ended_at - started_at
    return [
        {
            "kind": "board",
            "day": day,
            "code": tag,
            "player_id": player_id,
            "call_count": call_count,
            "milliseconds": milliseconds[day, tag, player_id],
        }
        for (day, tag, player_id), call_count in call_counts.items()
    ]
