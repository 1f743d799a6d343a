"""Recognizes heartbeats, which are frequent writes that change nothing that a screen shows.

A heartbeat only advances the timestamp of a node or of some door leases. It is not announced, and
a poll that finds no other outside write invalidates no cache.
"""

from typing import NamedTuple

from sqlalchemy import Connection

HEARTBEAT_TABLES = frozenset({"nodes", "door_leases"})

_HEARTBEATS_SQL = (
    "SELECT name, seen_at, {xmin} FROM nodes"
    " UNION ALL SELECT 'lease ' || id, renewed_ms, {xmin} FROM door_leases"
)
_XMIN_SQL_BY_DIALECT = {"postgresql": "xmin::text::bigint", "sqlite": "0"}


class Heartbeat(NamedTuple):
    """One write, which may have renewed several rows."""

    timestamp_ms: int
    xmin: int  # the low 32 bits of its transaction's id on PostgreSQL, and 0 on SQLite


class HeartbeatReader:
    def __init__(self) -> None:
        self._timestamps_by_key: dict[str, int] = {}

    def read_new_heartbeats(self, connection: Connection) -> set[Heartbeat]:
        """Return the latest heartbeat of each row that has had any since the previous call."""
        xmin_sql = _XMIN_SQL_BY_DIALECT[connection.dialect.name]
        rows = connection.exec_driver_sql(_HEARTBEATS_SQL.format(xmin=xmin_sql)).all()
        previous_timestamps = self._timestamps_by_key
        self._timestamps_by_key = {key: timestamp_ms for key, timestamp_ms, _ in rows}
        return {
            Heartbeat(timestamp_ms, xmin)
            for key, timestamp_ms, xmin in rows
            if key in previous_timestamps and timestamp_ms > previous_timestamps[key]
        }
