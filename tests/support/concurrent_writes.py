"""A stub of a server on PostgreSQL, whose writes can be paused before their commit."""

import asyncio
import threading
from contextlib import asynccontextmanager
from types import SimpleNamespace

from sqlalchemy import event

from doorserver.admin.rulings import void_hand
from doorserver.community.events import EventBus
from doorserver.community.presence import Presence
from doorserver.community.usage import UsageMeter
from doorserver.db.cached_queries import QueryCache
from doorserver.db.models import Hand
from doorserver.tournament.play.api import PlayApi
from doorserver.tournament.play.group_commit import GroupCommit
from doorserver.tournament.play.hands import DayChoice, OpenHand, PlayerCall, StopwatchRegistry
from doorserver.tournament.play.moves import store_hand_updates
from doorserver.tournament.standings.champ_notices import ChampNotifier
from tests.support.board import TROVE, get_known_deal, resume_or_deal_hand, wait_until
from tests.support.database import dump_tables
from tests.support.terminal import TIMEOUT_SECONDS

LOCK_WAITER_COUNT_SQL = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'
"""


class ServerStub:
    """Calls the same functions as screens and commands, and therefore takes the same locks."""

    def __init__(self, board, monitor_connection):
        self.installation = board.open_installation()
        self.clock = board.clock
        self._monitor_connection = monitor_connection
        self.database = self.installation.database
        self.tournament = self.installation.tournaments[TROVE]
        self.group_commit = GroupCommit(self.database)

    def build_play_api(self, call):
        query_cache = QueryCache(self.database, self.clock)
        return PlayApi(
            self.database,
            query_cache,
            self.clock,
            self.group_commit,
            self.tournament,
            call,
            StopwatchRegistry(self.clock),
        )

    async def resume_or_deal_hand(self, call, date=None):
        return await self.build_play_api(call).resume_or_deal_hand(date and DayChoice(date))

    async def deal_and_finish_hand(self, call, date=None):
        def deal_and_finish(db):
            stored = resume_or_deal_hand(
                db, self.tournament, call, self.clock(), date and DayChoice(date)
            )
            finish_update = OpenHand(self.tournament.game, call, stored).build_finish_update(
                self.clock()
            )
            store_hand_updates(db.connection(), [finish_update])

        await self.database.run_write_for_players([call.player_id], deal_and_finish)

    async def store_updates(self, *updates):
        hand_ids = await asyncio.gather(*map(self.group_commit.store_write, updates))
        return [hand_id is not None for hand_id in hand_ids]

    async def notify_overtaken_champ(self, hand):
        notifier = ChampNotifier(self.database, self.clock, self.installation.get_game_name)
        notifier._pending_days.add((hand.month.id, hand.day))
        await notifier.record_leaders()

    async def log_in(self, player_id):
        presence = Presence(
            self.database,
            EventBus(self.database),
            self.clock,
            "serve",
            UsageMeter(self.clock().date),
        )
        online_player = await presence.add_player(
            SimpleNamespace(transport="test", address=None), player_id
        )
        return PlayerCall(player_id, online_player.call_id)

    async def void_hand(self, hand):
        await self.database.run_write(
            lambda db: void_hand(db, self.installation, db.get(Hand, hand.id), "A solver.")
        )

    @asynccontextmanager
    async def pause_before_commit(self, awaitable, statement=""):
        """Run `awaitable`, pausing at the first commit after SQL that contains `statement`."""
        statement_matches = []
        reached = threading.Event()
        released = threading.Event()

        def record_statement(_connection, _cursor, sql, *_):
            statement_matches.append(statement in sql)

        def block_commit(_connection):
            if any(statement_matches):
                reached.set()
                released.wait(TIMEOUT_SECONDS)

        event.listen(self.database.engine, "before_cursor_execute", record_statement)
        event.listen(self.database.engine, "commit", block_commit)
        task = asyncio.ensure_future(awaitable)
        try:
            await wait_until(lambda: reached.is_set() or task.done())
            assert reached.is_set(), task.result()
            yield task
        finally:
            released.set()
            await task

    async def start_until_blocked(self, awaitable):
        """Start `awaitable`, and return its task once it is done or waiting for a lock."""

        def count_lock_waiters():
            return self._monitor_connection.execute(LOCK_WAITER_COUNT_SQL).fetchone()[0]

        initial_waiter_count = count_lock_waiters()
        task = asyncio.ensure_future(awaitable)
        await wait_until(lambda: task.done() or count_lock_waiters() > initial_waiter_count)
        return task

    async def run_concurrently(self, first, second, statement=""):
        """Run `second` while `first` is paused before its commit, and return both results."""
        async with self.pause_before_commit(first, statement) as paused_task:
            second_task = await self.start_until_blocked(second)
        return await paused_task, await second_task


def prepare_scoring_move(board, handle):
    """Return an open hand, and the unstored update that scores its first points."""
    hand = board.take_hand(board.begin_call(handle))
    for move in get_known_deal(TROVE, hand.number).solution.line:
        if (update := hand.prepare_move(move, board.clock()).update).points:
            return hand, update
        assert board.play_moves(hand, [move])
    raise AssertionError(f"No move of the solution scores in hand {hand.number} of {handle}.")


def read_columns(board, table, *columns):
    return [tuple(getattr(row, name) for name in columns) for row in dump_tables(board)[table]]
