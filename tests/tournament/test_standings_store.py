"""The standings in memory against SQL, after random play, rulings and outside writes."""

import asyncio
import random
import time
from contextlib import suppress

import pytest
from sqlalchemy import select

from doorserver.admin.rulings import void_hand
from doorserver.db.cached_queries import QueryCache
from doorserver.db.change_monitor import ChangeMonitor
from doorserver.db.models import Hand, Player
from doorserver.kit import IllegalMove
from doorserver.tournament.play.api import PlayApi
from doorserver.tournament.play.calendar import read_calendar
from doorserver.tournament.play.group_commit import GroupCommit
from doorserver.tournament.play.hands import (
    CallSupersededError,
    DayChoice,
    OpenHand,
    StopwatchRegistry,
)
from doorserver.tournament.standings.deal_results import DealKey, read_deal_ranking
from doorserver.tournament.standings.outside_scores import follow_outside_scores
from doorserver.tournament.standings.ranking import read_day_standings, read_month_standings
from doorserver.tournament.standings.store import StandingsStore
from doorserver.utils.async_utils import BackgroundTasks
from doorserver.utils.errors import RequestError
from tests.support.board import TRIPLES, get_known_deal
from tests.support.long_run import choose_run_size
from tests.support.terminal import TIMEOUT_SECONDS

DAYS = (8, 9, 10)  # a missed day, today and a banked day
HANDLES = ("Ada", "Bob", "Cy", "Di")


class ProcessStub:
    """The standings and the group commit of one server, on a board that others also write to."""

    def __init__(self, board):
        self.board = board
        self.installation = board.open_installation()
        self.database = self.installation.database
        self.tournament = self.installation.tournaments[TRIPLES]
        self.month = board.get_current_month(TRIPLES)
        self.query_cache = QueryCache(self.database, board.clock)
        self.store = StandingsStore(self.query_cache)
        self.group_commit = GroupCommit(self.database, [self.store.apply_changes])
        self.calls = {handle: board.begin_call(handle) for handle in HANDLES}

    def build_play_api(self, handle):
        return PlayApi(
            self.database,
            self.query_cache,
            self.board.clock,
            self.group_commit,
            self.tournament,
            self.calls[handle],
            StopwatchRegistry(self.board.clock),
        )

    async def play_randomly(self, handle, rng):
        """Deal or resume a hand, and then claim a triple, make a wrong claim or end the hand."""
        choice = DayChoice(self.month.get_date(rng.choice(DAYS)))
        with suppress(RequestError, IllegalMove):
            stored_hand = await self.build_play_api(handle).resume_or_deal_hand(choice)
            hand = OpenHand(self.tournament.game, self.calls[handle], stored_hand)
            update = hand.build_finish_update(self.board.clock())
            if rng.random() < 0.6:
                line = get_known_deal(TRIPLES, hand.number).solution.line
                move = rng.choice(line[: hand.move_count + 2])
                update = hand.prepare_move(move, self.board.clock()).update
            assert await self.group_commit.store_write(update)

    async def wait_until_memory_matches_sql(self):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(AssertionError):
                return await self.assert_memory_matches_sql()
            await asyncio.sleep(0.01)
        return await self.assert_memory_matches_sql()

    async def assert_memory_matches_sql(self):
        read = self.board.read
        month = self.month
        standings = await self.store.get_month_query(month).get()
        expected = read(read_month_standings, month, self.board.clock())
        assert (standings.get_page(), standings.champs) == (expected.get_page(), expected.champs)
        for day in DAYS:
            day_standings = await self.store.get_day_query(month, day).get()
            assert day_standings.get_page() == read(read_day_standings, month, day).get_page()
            key = DealKey(month.id, day, 1)
            traveller = (await self.store.get_deal_query(key).get()).get_traveller(0, 9)
            assert traveller == read(read_deal_ranking, key).get_traveller(0, 9)


def void_random_hand(db, installation, rng):
    if hands := db.scalars(select(Hand).filter_by(void_reason=None).order_by(Hand.id)).all():
        void_hand(db, installation, rng.choice(hands), "A test.")


def rename_player(db, player_id):
    db.get_one(Player, player_id).handle += "x"


@pytest.fixture
def board(multi_backend_board, query_cache_ttl):
    query_cache_ttl(0)
    multi_backend_board.update_settings(
        tournament={
            "hands_per_day": 1,
            "play_ahead_opens": 1,
            "play_ahead_needs_no_missed_days": False,
            "extra_days_per_day": 0,
        }
    )
    return multi_backend_board.seed_month().register_board()


@pytest.mark.parametrize("seed", range(choose_run_size(2, 50)))
async def test_standings_in_memory_match_sql_after_random_writes(board, seed):
    rng = random.Random(seed)
    process = ProcessStub(board)
    other_process = ProcessStub(board)
    process.calls = other_process.calls
    for _ in range(60):
        board.clock.advance_time(seconds=rng.randrange(3))
        writer = rng.choice((process, process, process, other_process))
        action = rng.random()
        if action < 0.08:
            await writer.database.run_write(void_random_hand, writer.installation, rng)
        elif action < 0.12:
            await writer.database.run_write(rename_player, process.calls["Ada"].player_id)
        else:
            handles = rng.sample(HANDLES, rng.randint(1, len(HANDLES)))
            await asyncio.gather(
                *(writer.play_randomly(handle, random.Random(rng.random())) for handle in handles)
            )
        if writer is other_process:
            await process.database.poll_outside_writes()
        await process.assert_memory_matches_sql()
    assert set(board.read(lambda db: db.scalars(select(Hand.day)).all())) == set(DAYS)


@pytest.mark.parametrize("seed", range(choose_run_size(1, 20)))
async def test_standings_of_two_concurrent_servers_converge_on_sql(board, seed, monkeypatch):
    """On PostgreSQL only announcements can update them, since a lost one is never detected."""
    monkeypatch.setattr("doorserver.db.change_monitor.ANNOUNCEMENT_GRACE_SECONDS", 600)
    for name in (
        "db.change_monitor.POLL_SECONDS",
        "db.announcement_sender.BATCH_DELAY_SECONDS",
        "tournament.standings.outside_scores.MIN_READ_INTERVAL_SECONDS",
    ):
        monkeypatch.setattr(f"doorserver.{name}", 0.01)
    rng = random.Random(seed)
    processes = [ProcessStub(board), ProcessStub(board)]
    processes[0].calls = processes[1].calls
    tasks = BackgroundTasks()
    for process in processes:
        publish_changes = process.group_commit.publish_score_changes
        tasks.start_task(ChangeMonitor(process.database).run())
        tasks.start_task(follow_outside_scores(process.database, publish_changes))
    try:
        for _ in range(20):
            board.clock.advance_time(seconds=1)
            await asyncio.gather(
                *(
                    rng.choice(processes).play_randomly(handle, random.Random(rng.random()))
                    for handle in HANDLES
                )
            )
            if rng.random() < 0.1:
                writer = rng.choice(processes)
                await writer.database.run_write(void_random_hand, writer.installation, rng)
            for process in processes:
                await process.wait_until_memory_matches_sql()
    finally:
        await tasks.cancel_all()


async def test_group_reported_after_later_ruling_does_not_undo_ruling(board, monkeypatch):
    """A busy event loop can start the ruling's reload before it runs the group's callback."""
    process = ProcessStub(board)
    await process.assert_memory_matches_sql()
    finish_group = process.group_commit._finish_group
    committed_groups = asyncio.Queue()
    monkeypatch.setattr(
        process.group_commit, "_finish_group", lambda *group: committed_groups.put_nowait(group)
    )
    deal_task = asyncio.create_task(process.build_play_api("Ada").resume_or_deal_hand(None))
    group = await committed_groups.get()
    await process.database.run_write(void_random_hand, process.installation, random.Random(0))
    await process.assert_memory_matches_sql()
    finish_group(*group)
    await deal_task
    await process.assert_memory_matches_sql()


async def test_month_standings_held_across_midnight_receive_new_scores(board):
    process = ProcessStub(board)
    month_query = process.store.get_month_query(process.month)
    await month_query.get()
    board.clock.advance_time(days=1)
    await process.build_play_api("Ada").resume_or_deal_hand(None)
    standings = await month_query.get()
    assert (standings.today, [row.player for row in standings.get_page()]) == (10, ["Ada"])


@pytest.mark.parametrize(
    ("command", "expected_error"),
    [
        (("user", "disqualify", "Ada", "2027-03", "--yes"), "taken you out of this month"),
        (("hand", "void", "1", "--reason", "A bot", "--yes"), "played all today's hands"),
        (("user", "ban", "Ada"), "This call is over"),
    ],
)
async def test_stale_calendar_cannot_deal_forbidden_hand(board, command, expected_error):
    hand = board.play_hand("Ada", 10**6, game=TRIPLES)
    assert hand.score.won
    process = ProcessStub(board)
    calendar = board.read(
        read_calendar, process.tournament.settings, hand.month, hand.call.player_id, board.clock()
    )
    assert calendar.list_remaining_hands(hand.day)
    assert board.run_command(*command).exit_code == 0
    with pytest.raises((RequestError, CallSupersededError), match=expected_error):
        await process.build_play_api("Ada").resume_or_deal_hand(None, calendar)
    assert board.read(lambda db: db.scalars(select(Hand.id)).all()) == [hand.id]
