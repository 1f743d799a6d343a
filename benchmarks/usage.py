"""Time the statistics of one month on a large board.

Usage: python -m benchmarks.usage [PLAYERS_PER_DAY]
"""

import sys
import time
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import insert

from doorserver.admin.statistics import read_month_statistics
from doorserver.community.usage import UsageDelta, add_usage
from doorserver.db.database import Database
from doorserver.db.models import Player, PlayerStatus, UsageKind
from doorserver.db.schema import upgrade_schema
from doorserver.db.urls import build_sqlite_url

FIRST_DAY = date(2027, 3, 1)
DAY_COUNT = 31
CODE_COUNT = 20  # of each kind


def seed_usage(database: Database, player_count: int) -> None:
    """Store a month in which every player calls, plays a game and visits a door every day."""
    player_ids = range(1, player_count + 1)
    fields = {"status": PlayerStatus.ACTIVE, "joined_at": datetime.now(UTC)}
    with database.write() as db:
        db.execute(
            insert(Player),
            [{"handle": str(n), "folded_handle": str(n), **fields} for n in player_ids],
        )
        for day_number in range(1, DAY_COUNT + 1):
            day = FIRST_DAY.replace(day=day_number)
            deltas = [
                UsageDelta(kind, day, str(player_id % CODE_COUNT), player_id, 1, 600_000)
                for kind in UsageKind
                for player_id in player_ids
            ]
            add_usage(db, deltas)


def main() -> None:
    player_count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    with (
        TemporaryDirectory() as directory,
        closing(Database(build_sqlite_url(Path(directory, "usage.db")))) as database,
    ):
        upgrade_schema(database)
        seed_usage(database, player_count)
        started_at = time.perf_counter()
        with database.read() as db:
            statistics = read_month_statistics(db, FIRST_DAY)
        print(f"{statistics.total.calls:,} calls: {time.perf_counter() - started_at:.3f} s")


if __name__ == "__main__":
    main()
