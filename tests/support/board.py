"""A complete test installation: data directory, clock, command line and server."""

import asyncio
import contextlib
import io
import json
import tempfile
from datetime import date
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import typer.main

from doorserver.accounts.passwords import hash_password
from doorserver.accounts.players import add_player, find_player
from doorserver.accounts.recovery_codes import hash_recovery_code
from doorserver.cli.app import run
from doorserver.community.calls import begin_call
from doorserver.db import schema
from doorserver.db.database import Database
from doorserver.db.urls import DATABASE_FILE, build_sqlite_url
from doorserver.games.catalogue import load_installed_games
from doorserver.kit import Move, Solution
from doorserver.server.lifecycle import LISTENER_MODULES, open_server
from doorserver.services.installation import open_installation
from doorserver.settings import load_settings
from doorserver.tournament.deals.shuffle import VettedDeal
from doorserver.tournament.deals.storage import store_deals
from doorserver.tournament.months.finalization import seal_month
from doorserver.tournament.months.lifecycle import find_current_month, get_or_create_month
from doorserver.tournament.play.calendar import Calendar
from doorserver.tournament.play.dealing import store_new_hands
from doorserver.tournament.play.hands import (
    DayChoice,
    OpenHand,
    PlayerCall,
    build_dealt_hand,
    load_open_hand_or_calendar,
    prepare_new_hand,
    read_deal,
)
from doorserver.tournament.play.moves import store_hand_updates
from doorserver.tournament.registration import register_board
from doorserver.tournament.standings.champ_notices import notify_overtaken_champ
from doorserver.tournament.standings.ranking import read_month_standings
from tests.support import triples, trove
from tests.support.clock import FakeClock
from tests.support.terminal import PASSWORD, RECOVERY_CODE, TIMEOUT_SECONDS, TerminalClient

TROVE = "treasure-trove"
TRIPLES = "triple-take"
# The deals that `Board.seed_month` stores as hands 1, 2, 3... of every day. All are winnable.
TROVE_DEALS = [vector for vector in trove.VECTORS if vector["par"] == 25200]
TRIPLES_DEALS = [vector for vector in triples.VECTORS if vector["steady_most_cleared"] == 81]

# Typer otherwise rebuilds its parser for every command, which dominates a command's run time.
typer.main.get_command = cache(typer.main.get_command)


def encode_trove_moves(moves):
    """Return the keys that play Treasure Trove `moves`, with the marker starting on pile 1."""
    keys = ""
    marker_pile = 1
    for move in moves:
        if move.isdigit():
            keys += "2" * ((int(move) - marker_pile) % 4) + "p"
            marker_pile = int(move)
        else:
            keys += {"w": " ", "d": "\r"}[move]
    return keys


def get_known_deal(game, number):
    """Return the test vector deal that is seeded as hand `number` (1-based) of `game`."""
    if game == TROVE:
        vector = TROVE_DEALS[number - 1]
        solution = Solution(vector["par"], True, tuple(vector["par_line"]))
    else:
        vector = TRIPLES_DEALS[number - 1]
        solution = Solution(81, True, tuple(vector["steady_best_line"].split()))
    return VettedDeal(1, tuple(vector["cards"].split()), solution)


def resume_or_deal_hand(db, tournament, player_call, now, choice, stopwatches=None):
    """Run the steps of `PlayApi.resume_or_deal_hand` in the one transaction `db`."""
    loaded = load_open_hand_or_calendar(db, tournament, player_call, now, choice)
    if not isinstance(loaded, Calendar):
        return loaded
    new_hand = prepare_new_hand(loaded, player_call, now, choice)
    if stopwatches:
        new_hand = stopwatches.stamp_new_hand(new_hand)
    [inserted_hand] = store_new_hands(db.connection(), [new_hand])
    assert inserted_hand, "The guard rejected a hand that was chosen from the stored calendar."
    deal = read_deal(db, new_hand.month_id, new_hand.day, new_hand.number)
    return build_dealt_hand(inserted_hand, new_hand, deal, loaded)


async def wait_until(condition):
    """Poll `condition` and return its first truthy result. Time out after `TIMEOUT_SECONDS`."""
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not (result := condition()):
            await asyncio.sleep(0.01)
    return result


@cache
def _get_password_hash():
    return hash_password(PASSWORD)


@cache
def _build_template_database():
    """Return the bytes of an empty database. Copying it is faster than migrating for each test."""
    with tempfile.TemporaryDirectory() as temp_directory:
        path = Path(temp_directory) / DATABASE_FILE
        with contextlib.closing(Database(build_sqlite_url(path))) as database:
            schema.upgrade_schema(database)
        return path.read_bytes()


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)


class Board:
    """A test installation whose clock starts on 9 March 2027 UTC.

    By default only telnet is enabled, on an ephemeral port.
    """

    def __init__(self, data_dir, database_url=""):
        self.data_dir = data_dir
        self.clock = FakeClock()
        self._settings_sections = {
            name: {"enabled": name == "telnet", "port": 0} for name in LISTENER_MODULES
        }
        self._exit_stack = contextlib.ExitStack()
        self._installation = None
        self.update_settings(board={"timezone": "UTC"}, database={"url": database_url})
        self.update_settings(tournament={"house": False})  # house play takes minutes of CPU

    def update_settings(self, **sections):
        """Update the settings file, as in `update_settings(tournament={"hands_per_day": 1})`."""
        for name, table in sections.items():
            self._settings_sections[name] = self._settings_sections.get(name, {}) | table
        self.data_dir.mkdir(exist_ok=True)
        text = "".join(
            f"[{name}]\n"
            + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
            for name, table in self._settings_sections.items()
        )
        (self.data_dir / "doorserver.toml").write_text(text)
        self._installation = None

    def open_installation(self):
        """Open a separate `Installation` on the same data, as another process would."""
        settings = load_settings(self.data_dir, games=load_installed_games(), environ={})
        return self._exit_stack.enter_context(open_installation(settings, self.clock))

    def close(self):
        self._exit_stack.close()
        self._installation = None

    @property
    def installation(self):
        if self._installation is None:
            database_path = self.data_dir / DATABASE_FILE
            if not self._settings_sections["database"]["url"] and not database_path.exists():
                database_path.touch(0o600)
                database_path.write_bytes(_build_template_database())
            self._installation = self.open_installation()
        return self._installation

    def read(self, query, *args):
        with self.installation.database.read() as db:
            return query(db, *args)

    def write(self, action, *args):
        with self.installation.database.write() as db:
            return action(db, *args)

    def get_current_month(self, game=TROVE):
        _, month = self.read(find_current_month, self.installation.tournaments[game], self.clock())
        return month

    def read_standings(self, month=None):
        return self.read(read_month_standings, month or self.get_current_month(), self.clock())

    def seed_month(self, first_day=None, deal_factory=get_known_deal):
        """Store known deals for a month of both games, which is much faster than shuffling.

        `first_day` is an ISO date and defaults to the current month. The deals are not derived from
        the month's secret, so `deals verify` rejects them.
        """
        with self.installation.database.write() as db:
            for game in (TROVE, TRIPLES):
                tournament = self.installation.tournaments[game]
                current_first_day, _ = find_current_month(db, tournament, self.clock())
                month = get_or_create_month(
                    db, tournament, date.fromisoformat(first_day or str(current_first_day))
                )
                deals = {
                    (day, number): deal_factory(game, number)
                    for day in range(1, month.day_count + 1)
                    for number in range(1, month.deals_per_day + 1)
                }
                store_deals(db, month.id, deals)
        return self

    def register_board(self):
        self.write(register_board, self.clock(), "Example BBS", "Sysop")
        return self

    def ensure_player(self, handle):
        """Return the ID of the player `handle`, creating it with `PASSWORD` if necessary."""
        with self.installation.database.write() as db:
            player = find_player(db, handle)
            if player is None:
                player = add_player(db, self.clock(), handle, _get_password_hash())
                player.recovery_code_hash = hash_recovery_code(RECOVERY_CODE)
            return player.id

    def begin_call(self, handle):
        """Start a call for `handle` in the database, without a connection."""
        player_id = self.ensure_player(handle)
        return PlayerCall(
            player_id, self.write(begin_call, self.clock(), player_id, "", "test", None)
        )

    def take_hand(self, player_call, day=None, game=TROVE, after_hand_number=None):
        return self.take_chosen_hand(
            player_call,
            game,
            day and DayChoice(self.get_current_month(game).get_date(day), after_hand_number),
        )

    def take_chosen_hand(self, player_call, game, choice, stopwatches=None):
        tournament = self.installation.tournaments[game]
        with self.installation.database.write([player_call.player_id]) as db:
            stored_hand = resume_or_deal_hand(
                db, tournament, player_call, self.clock(), choice, stopwatches
            )
        return stored_hand and OpenHand(tournament.game, player_call, stored_hand)

    def store_update(self, update):
        with self.installation.database.begin_transaction([update.player_id]) as connection:
            [is_stored] = store_hand_updates(connection, [update])
        return is_stored

    def end_hand(self, hand):
        return self.store_update(hand.build_finish_update(self.clock()))

    def seal_month(self, month):
        """Seal `month` as punctual maintenance would have, so that its deals are published."""
        return seal_month(self.installation.database, month, min(self.clock(), month.closes_at))

    def leave_hand(self, hand):
        self.write(notify_overtaken_champ, self.clock(), hand.game.name, hand.month, hand.day)

    def play_moves(self, hand, moves):
        """Advance the clock by one second and store `moves`. Return False if one is rejected."""
        self.clock.advance_time(seconds=1)
        return self.play_moves_immediately(hand, moves)

    def play_moves_immediately(self, hand, moves):
        with self.installation.database.begin_transaction([hand.call.player_id]) as connection:
            for move in moves:
                prepared_move = hand.prepare_move(move, self.clock())
                if prepared_move is None or store_hand_updates(
                    connection, [prepared_move.update]
                ) != [True]:
                    return False
                hand.apply_move(prepared_move)
        return True

    def play_hand(self, handle, min_points=0, day=None, game=TROVE, finish=True):
        """Deal or resume a hand, and play its best line until it has at least `min_points`."""
        hand = self.take_hand(self.begin_call(handle), day, game)
        moves = []
        state = hand.state
        for move in get_known_deal(game, hand.number).solution.line[hand.move_count :]:
            if state.points >= min_points:
                break
            moves.append(move)
            state = hand.game.rules.play(state, Move(move))
        assert self.play_moves(hand, moves)
        if finish:
            self.end_hand(hand)
        self.leave_hand(hand)
        return hand

    def play_todays_hands(self, handle, game=TROVE):
        for _ in range(self.get_current_month(game).hands_per_day):
            self.play_hand(handle, game=game)

    def run_command(self, *arguments, stdin=""):
        """Run a CLI command in this process, using this board's clock."""
        stdout = io.StringIO()
        stderr = io.StringIO()
        with (
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
            mock.patch("sys.stdin", io.StringIO(stdin)),
        ):
            exit_code = run(["--data-dir", str(self.data_dir), *map(str, arguments)], self.clock)
        return CommandResult(exit_code, stdout.getvalue(), stderr.getvalue())

    @contextlib.asynccontextmanager
    async def run_server(self):
        async with open_server(self.open_installation()) as (connection_manager, ports):
            connection_manager.services.hand_timers.monotonic_clock = (
                self.clock.get_monotonic_seconds
            )
            server = RunningServer(self, connection_manager, ports)
            try:
                yield server
            finally:
                for terminal in server.terminals:
                    await terminal.close()


class RunningServer:
    def __init__(self, board, connection_manager, ports):
        self.board = board
        self.connection_manager = connection_manager
        self.ports = ports
        self.terminals = []

    async def detect_outside_writes(self):
        """Make the server notice the board's writes now, instead of at its next poll."""
        await self.connection_manager.services.database.poll_outside_writes()

    async def connect_terminal(self, **options):
        self.terminals.append(await TerminalClient.connect(self.ports["telnet"], **options))
        return self.terminals[-1]

    def feed_keys_separately(self, handle, keys):
        """Give each of `keys` to the call of `handle` as a read of its own, like a typist."""
        [caller] = [caller for caller in self.connection_manager.calls if caller.handle == handle]
        for key in keys:
            caller.feed(key.encode())

    async def log_in(self, handle, **options):
        """Return a terminal in the lobby, logged in as `handle`, who is created if necessary."""
        self.board.ensure_player(handle)
        return await (await self.connect_terminal(**options)).log_in(handle)
