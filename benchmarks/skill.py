"""Time the standings queries on a large board's full month: python benchmarks/skill.py"""

import argparse
import random
import tempfile
import time
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from sqlalchemy import insert

from doorserver.db.models import Hand, Player
from doorserver.games.catalogue import load_installed_games
from doorserver.kit import Solution
from doorserver.services.installation import open_installation
from doorserver.settings import load_settings
from doorserver.tournament.deals.shuffle import VettedDeal
from doorserver.tournament.deals.storage import store_deals
from doorserver.tournament.months.lifecycle import get_or_create_month
from doorserver.tournament.play.moves import refresh_totals
from doorserver.tournament.standings.deal_results import (
    DealKey,
    authorize_deal_access,
    read_deal_ranking,
)
from doorserver.tournament.standings.player_stats import read_player_record, read_skill_table
from doorserver.tournament.standings.ranking import read_day_standings, read_month_standings

NOW = datetime(2027, 3, 31, 12, tzinfo=UTC)
# About as long as a real hand's moves, which is what makes its row slow to read.
MOVE_LOG = "d@123456 " * 80


def seed_full_month(db, tournament, player_count):
    """Give `player_count` players a random score on every regular deal. Return the month."""
    month = get_or_create_month(db, tournament, NOW.date().replace(day=1))
    rng = random.Random(1)
    deal = VettedDeal(1, tournament.game.rules.pack, Solution(25_200, True, ()))
    days = range(1, month.day_count + 1)
    player_ids = range(1, player_count + 1)
    store_deals(db, month.id, dict.fromkeys(product(days, range(1, month.deals_per_day + 1)), deal))
    players = [
        {"id": player_id, "handle": f"p{player_id}", "folded": f"p{player_id}"}
        for player_id in player_ids
    ]
    db.connection().execute(insert(Player).values(status="active", joined_at=NOW), players)
    insert_finished_hand = insert(Hand).values(
        month_id=month.id, dealt_at=NOW, finished_at=NOW, moves=MOVE_LOG
    )
    for day in days:
        hands = [
            {
                "player_id": player_id,
                "day": day,
                "number": number,
                "points": 100 * rng.randrange(253),
            }
            for player_id, number in product(player_ids, range(1, month.hands_per_day + 1))
        ]
        db.connection().execute(insert_finished_hand, hands)
        refresh_totals(db.connection(), [(month.id, player, day) for player in player_ids])
    return month


def report_query_time(installation, name, query, *args):
    for _ in range(2):  # the first compiles the query
        start_time = time.perf_counter()
        start_cpu = time.process_time()
        with installation.database.read() as db:
            query(db, *args)
    wall_seconds = time.perf_counter() - start_time
    cpu_seconds = time.process_time() - start_cpu
    print(f"{name}: {wall_seconds * 1000:,.0f} ms ({cpu_seconds * 1000:,.0f} ms of client CPU)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=10_000)
    parser.add_argument("--database", default="", help="an empty database's URL; else SQLite")
    options = parser.parse_args()
    environ = {"DOORSERVER_DATABASE__URL": options.database, "DOORSERVER_BOARD__TIMEZONE": "UTC"}
    with tempfile.TemporaryDirectory() as directory:
        settings = load_settings(Path(directory), games=load_installed_games(), environ=environ)
        with open_installation(settings, lambda: NOW) as installation:
            tournament = installation.get_tournament("treasure-trove")
            with installation.database.write() as db:
                month = seed_full_month(db, tournament, options.players)
                access = authorize_deal_access(db, tournament, DealKey(month.id, 9, 1), 1)
            report_query_time(installation, "A deal's traveller", read_deal_ranking, access.key)
            report_query_time(
                installation, "The month's standings", read_month_standings, month, NOW
            )
            report_query_time(installation, "A day's standings", read_day_standings, month, 9)
            report_query_time(installation, "Record", read_player_record, tournament, 1, NOW)
            report_query_time(installation, "Skill table", read_skill_table, month, NOW, 6)


if __name__ == "__main__":
    main()
