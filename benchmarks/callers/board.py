"""A board for benchmarks, with a shuffled month and generated players."""

import random
import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta
from itertools import product

from sqlalchemy import insert, select

from benchmarks.callers.processes import run_server_process
from doorserver.accounts.passwords import hash_password
from doorserver.accounts.recovery_codes import hash_recovery_code
from doorserver.db.models import Hand, Player, PlayerStatus, StoredDeal
from doorserver.games.catalogue import load_installed_games
from doorserver.kit import Strength
from doorserver.services.installation import open_installation
from doorserver.settings import load_settings
from doorserver.tournament.deals.storage import list_deals, to_deal
from doorserver.tournament.house.players import HouseHandResult
from doorserver.tournament.house.stored_hands import store_house_hands
from doorserver.tournament.months.lifecycle import find_ready_month
from doorserver.tournament.play.moves import refresh_totals
from doorserver.tournament.standings.deal_results import DealKey
from doorserver.utils.clock import read_system_clock

GAME_CODE = "treasure-trove"
PASSWORD = "correct horse"


def estimate_hand_count(duration_seconds):
    """Return enough hands a day for `duration_seconds` of play. Few hands have under 20 moves."""
    return min(20, 6 + duration_seconds // 20)


class BenchmarkBoard:
    """A board with default settings, except for its ports, hands a day and call limit."""

    def __init__(self, directory, database_url="", hands_per_day=3):
        self.directory = directory
        directory.mkdir()
        (directory / "doorserver.toml").write_text(
            f'telnet.port = 0\nweb.port = 0\ndatabase.url = "{database_url}"\n'
            f"tournament.{GAME_CODE}.hands_per_day = {hands_per_day}\nlimits.calls = 20000\n"
        )
        self._player_count = 0
        self._command = (sys.executable, "-m", "doorserver", "--data-dir", directory)
        subprocess.run((*self._command, "maintain"), check=True, capture_output=True)
        self._seed_house_hands()

    def _seed_house_hands(self):
        """Store house hands for every deal, so that screens show them and the house is idle."""
        hands = {strength: HouseHandResult((), 5000 * strength, 0, False) for strength in Strength}
        with self.open() as installation, installation.database.write() as db:
            deal_keys = select(StoredDeal.month_id, StoredDeal.day, StoredDeal.number)
            for key in db.execute(deal_keys).all():
                store_house_hands(db, DealKey(*key), hands)

    def open(self, clock=read_system_clock):
        return open_installation(load_settings(self.directory, games=load_installed_games()), clock)

    @contextmanager
    def run_server(self, port=0):
        with run_server_process(
            *self._command, "serve", log_path=self.directory / "serve.log", port=port
        ) as server:
            yield server

    def add_players(self, player_count):
        handles = [f"p{self._player_count + number}" for number in range(player_count)]
        self._player_count += player_count
        common_values = {
            "password_hash": hash_password(PASSWORD),
            "recovery_code_hash": hash_recovery_code(PASSWORD[::-1]),
            "status": PlayerStatus.ACTIVE,
        }
        rows = [
            {"handle": handle, "folded": handle, "joined_at": read_system_clock(), **common_values}
            for handle in handles
        ]
        with self.open() as installation, installation.database.begin_transaction() as connection:
            connection.execute(insert(Player), rows)
        return handles

    def list_todays_deals(self, game_code=GAME_CODE):
        with self.open() as installation, installation.database.read() as db:
            month = find_ready_month(db, installation.tournaments[game_code], installation.clock())
            deals = list_deals(db, month, month.get_current_day(installation.clock()))
            return [to_deal(month, deal) for deal in deals[: month.hands_per_day]]

    def count_stored_moves(self):
        with self.open() as installation, installation.database.read() as db:
            return sum(db.scalars(select(Hand.move_count)))

    def seed_finished_hands(self):
        """Give every player a finished hand on each regular deal of the month, with no moves."""
        rng = random.Random(1)
        with self.open() as installation, installation.database.write() as db:
            month = find_ready_month(db, installation.tournaments[GAME_CODE], installation.clock())
            player_ids = db.scalars(select(Player.id)).all()
            for day in range(1, month.day_count + 1):
                rows = []
                for player_id, number in product(player_ids, range(1, month.hands_per_day + 1)):
                    timestamp = month.get_day_start(day) + timedelta(seconds=rng.randrange(80_000))
                    points = 100 * rng.randrange(200)
                    row = {"player_id": player_id, "day": day, "number": number}
                    row |= dict.fromkeys(("dealt_at", "finished_at", "scored_at"), timestamp)
                    row |= dict.fromkeys(("points", "made"), points)
                    rows.append(row)
                db.connection().execute(insert(Hand).values(month_id=month.id), rows)
                refresh_totals(
                    db.connection(), [(month.id, player_id, day) for player_id in player_ids]
                )
            return month

    def get_database_bytes(self):
        with self.open() as installation, installation.database.connect() as connection:
            page_count = connection.exec_driver_sql("PRAGMA page_count").scalar()
            page_bytes = connection.exec_driver_sql("PRAGMA page_size").scalar()
            return page_count * page_bytes
