"""The two boards on which every interface is measured: a small one, and one with a year's hands."""

import copy
import random
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import cache
from itertools import product

from sqlalchemy import insert, select

from benchmarks.callers.board import GAME_CODE, BenchmarkBoard
from doorserver.db.models import Hand, Player, StoredDeal
from doorserver.kit import IllegalMove, Move, Strength
from doorserver.maintenance.hand_replay import MoveLog, replay_move_log
from doorserver.tournament.deals.storage import list_deals, store_deals, to_deal, to_solution
from doorserver.tournament.house.players import HouseHandResult
from doorserver.tournament.house.stored_hands import store_house_hands
from doorserver.tournament.months.finalization import seal_month
from doorserver.tournament.months.lifecycle import (
    find_ready_month,
    get_or_create_month,
    get_previous_month_start,
)
from doorserver.tournament.play.moves import encode_move, refresh_totals
from doorserver.tournament.standings.deal_results import DealKey

SMALL_PLAYER_COUNT = 10
DAYS_PLAYED_PER_MONTH = 4  # with 3 hands a day, 1,000 players play 144,000 hands a year
MOVES_PER_HAND = 54  # the mean in the `moves` measure
MOVE_INTERVAL_MS = 1500


class HistoryBoard(BenchmarkBoard):
    """A registered board with SSH enabled, whose stored hands all pass `check`."""

    def __init__(self, directory):
        super().__init__(directory)
        self.label = ""
        self.ports = {}
        self.run_command("register", "--bbs", "Benchmark", "--sysop", "Benchmark")

    def _seed_house_hands(self):
        """Store house hands with no moves for every deal, so that the house is idle."""
        hands = dict.fromkeys(Strength, HouseHandResult((), 0, 0, False))
        with self.open() as installation, installation.database.write() as db:
            deal_keys = select(StoredDeal.month_id, StoredDeal.day, StoredDeal.number)
            for key in db.execute(deal_keys).all():
                store_house_hands(db, DealKey(*key), hands)

    def clone(self, directory):
        """Return a copy of this board in `directory`, with unused web and SSH ports."""
        board = copy.copy(self)
        board.directory = shutil.copytree(self.directory, directory)
        board._command = (*self._command[:-1], directory)
        board.ports = {}
        with ExitStack() as stack:
            for name in ("web", "ssh"):
                listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                _, board.ports[name] = listener.getsockname()
        (directory / "doorserver.toml").write_text(
            "telnet.port = 0\nssh.enabled = true\nlimits.calls = 20000\n"
            f"tournament.{GAME_CODE}.hands_per_day = 3\n"
            + "".join(f"{name}.port = {port}\n" for name, port in board.ports.items())
        )
        return board

    def run_command(self, *arguments, input_text=""):
        """Run a `doorserver` command on this board, and return its standard output."""
        result = subprocess.run(
            (*self._command, *arguments), input=input_text, capture_output=True, text=True
        )
        if result.returncode:
            raise SystemExit(f"{arguments} failed:\n{result.stdout[-2000:]}{result.stderr}")
        return result.stdout

    def seed_history(self, month_count):
        """Store hands for the earlier days of this month, and for `month_count` sealed months.

        Every month reuses this month's deals, so that none has to be solved.
        """
        with self.open() as installation:
            database = installation.database
            tournament = installation.tournaments[GAME_CODE]
            now = installation.clock()
            with database.write() as db:
                month = find_ready_month(db, tournament, now)
                deals = list_deals(db, month)
                _seed_hands(db, tournament.game, month, range(1, month.get_current_day(now)))
            for _ in range(month_count):
                with database.write() as db:
                    first_day = get_previous_month_start(month.first_day)
                    month = get_or_create_month(db, tournament, first_day)
                    slots = product(
                        range(1, month.day_count + 1), range(1, month.deals_per_day + 1)
                    )
                    vetted_deals = {}
                    for index, slot in enumerate(slots):
                        deal = deals[index % len(deals)]
                        vetted_deals[slot] = (deal.attempt, deal.cards.split(), to_solution(deal))
                    store_deals(db, month.id, vetted_deals)
                    _seed_hands(db, tournament.game, month, range(1, month.day_count + 1))
                seal_month(database, month, month.closes_at)
        self._seed_house_hands()
        self.run_command("maintain")


def _seed_hands(db, game, month, days):
    """Give every player all the regular hands of `DAYS_PLAYED_PER_MONTH` random `days`."""
    rng = random.Random(month.first_day.month)
    deals = {(deal.day, deal.number): to_deal(month, deal) for deal in list_deals(db, month)}

    @cache
    def build_hand(day, number, _variant):
        dealt_at = month.get_day_start(day) + timedelta(seconds=rng.randrange(80_000))
        moves = _generate_moves(game.rules, deals[day, number], rng)
        log = MoveLog(deals[day, number], dealt_at, "".join(map(encode_move, moves)), len(moves))
        return {
            "day": day,
            "number": number,
            "dealt_at": dealt_at,
            "finished_at": dealt_at + timedelta(milliseconds=moves[-1].elapsed),
            "moves": log.moves,
            "move_count": log.move_count,
            **replay_move_log(game.rules, game.solver, log)._asdict(),
        }

    rows = []
    day_keys = []
    for player_id in db.scalars(select(Player.id)).all():
        for day in rng.sample(days, min(len(days), DAYS_PLAYED_PER_MONTH)):
            day_keys.append((month.id, player_id, day))
            for number in range(1, month.hands_per_day + 1):
                rows.append({"player_id": player_id, **build_hand(day, number, rng.randrange(8))})
    if rows:
        db.connection().execute(insert(Hand).values(month_id=month.id), rows)
        refresh_totals(db.connection(), day_keys)


def _generate_moves(rules, deal, rng):
    """Return up to `MOVES_PER_HAND` legal Treasure Trove moves, which mostly prefer a play."""
    state = rules.start(deal)
    moves = []
    for move_number in range(1, MOVES_PER_HAND + 1):
        for text in [*rng.sample("1234w", 4), "d"]:
            with suppress(IllegalMove):
                move = Move(text, move_number * MOVE_INTERVAL_MS)
                state = rules.play(state, move)
                moves.append(move)
                break
        if state.over:
            break
    return moves


@cache
def _build_template_boards(temp_directory, large_player_count):
    small_board = HistoryBoard(temp_directory / "small")
    large_board = small_board.clone(temp_directory / "large")
    small_board.label = "small board"
    small_board.add_players(SMALL_PLAYER_COUNT)
    small_board.seed_history(month_count=1)
    large_board.label = f"{large_player_count:,} players and a year"
    large_board.add_players(large_player_count)
    large_board.seed_history(month_count=12)
    return small_board, large_board


def clone_boards(temp_directory, options, measure_name):
    """Return copies of the small board, and of a large one with `options.callers / 2` players."""
    templates = _build_template_boards(
        temp_directory, max(SMALL_PLAYER_COUNT, options.callers // 2)
    )
    return [
        board.clone(temp_directory / f"{measure_name}-{board.directory.name}")
        for board in templates
    ]
