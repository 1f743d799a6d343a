"""This process's replicas of all open matches, which it keeps in step with the database."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from random import Random, SystemRandom
from typing import Any

from sqlalchemy.exc import IntegrityError

from doorserver.community.presence import Presence
from doorserver.db.database import Database
from doorserver.db.match_log import (
    ACTIONS_TOPIC,
    Action,
    LoggedAction,
    MatchLog,
    insert_match,
    read_match_logs,
)
from doorserver.db.models import StoredMatch
from doorserver.db.models.matches import RACE_LADDER
from doorserver.games.catalogue import (
    AnyGame,
    find_race_game,
    load_installed_games,
    require_race_game,
)
from doorserver.kit import Strength
from doorserver.matches.absences import AbsenceMonitor
from doorserver.matches.announcer import MatchAnnouncer
from doorserver.matches.duel import DuelDeal, generate_duel_deal
from doorserver.matches.duel_match import DuelMatch
from doorserver.matches.match import ActionKind, Match, MatchPhase
from doorserver.matches.race import DIFFICULTIES, Difficulty
from doorserver.matches.race_match import RaceMatch, encode_race_deal
from doorserver.matches.ratings import get_ladder_code
from doorserver.matches.replica import CLOSED_MESSAGE, NOT_STORED_MESSAGE, MatchReplica
from doorserver.matches.seats import Subscriber
from doorserver.tournament.play.group_commit import GroupCommit
from doorserver.tournament.workers import WorkerError, WorkerPool
from doorserver.utils.async_utils import BackgroundTasks, sleep_until_set
from doorserver.utils.clock import Clock
from doorserver.utils.errors import RequestError, StorageError

# How often the change feed is checked, which needs no query.
CHANGE_CHECK_INTERVAL_SECONDS = 0.25
# If more tables open at once, the rest wait outside the writer's queue, which moves share.
MAX_QUEUED_INSERTS = 8

_MATCH_TOPICS = (StoredMatch.__tablename__,)
_DIFFICULTY_BY_OPPONENT = {difficulty.strength.name: difficulty for difficulty in DIFFICULTIES}

log = logging.getLogger(__name__)


class MatchManager:
    """The open matches of the whole board, and the `ReplicaHost` of each.

    Tests can replace `monotonic_clock`, `rng`, `shuffle_pack` and `duel_deal_factory`.
    """

    def __init__(
        self,
        database: Database,
        writer: GroupCommit,
        presence: Presence,
        clock: Clock,
        workers: WorkerPool,
    ) -> None:
        self.database = database
        self.writer = writer
        self.clock = clock
        self.tasks = BackgroundTasks()
        self.monotonic_clock: Callable[[], float] = time.monotonic
        self.rng: Random = SystemRandom()
        self.shuffle_pack: Callable[[], Sequence[str]] = self._shuffle_race_pack
        self.duel_deal_factory: Callable[[AnyGame, Strength | None], Awaitable[DuelDeal]] = (
            lambda game, strength: workers.run(generate_duel_deal, game, strength)
        )
        self.replicas: dict[int, MatchReplica[Match]] = {}  # by match id
        self.list_subscribers: set[Subscriber] = set()  # callers on the match list screen
        self._announcer = MatchAnnouncer(presence)
        self._absence_monitor = AbsenceMonitor(database, clock)
        self._last_list_entries: dict[int, object] = {}  # the fields that the list shows, by id
        self._insert_semaphore = asyncio.Semaphore(MAX_QUEUED_INSERTS)
        self._load_lock = asyncio.Lock()  # so that no two loads create a replica of one match
        self._loaded_version: int | None = None  # of `_MATCH_TOPICS`, before the last full load
        self._check_requested = asyncio.Event()

    async def open(self) -> None:
        """Load the open matches, and start following the changes of other processes."""
        await self._load_changes()
        self.tasks.start_task(self._follow_changes())

    async def close(self) -> None:
        """Store the queued actions. The matches stay open, for another process or the next one."""
        await asyncio.gather(*(replica.stop() for replica in self.replicas.values()))
        await self.tasks.cancel_all()

    async def open_match(
        self,
        subscriber: Subscriber,
        difficulty: Difficulty | None = None,
        game: AnyGame | None = None,
    ) -> MatchReplica[Match]:
        """Open a match and seat `subscriber` in it, or raise `RequestError`.

        It is a duel if `game` is given, and otherwise a race. With a `difficulty`, the opponent is
        the computer.
        """
        if game is None:
            require_race_game()
        opponent = difficulty.strength.name if difficulty else None
        first_action = Action(ActionKind.JOIN, 0, subscriber.player_id, subscriber.call_id)
        try:
            match_id = await self._insert_match(get_ladder_code(game), opponent, first_action)
            await self._load_matches(unless_loaded_id=match_id)
        except StorageError as error:
            raise RequestError(NOT_STORED_MESSAGE) from error
        if (replica := self.replicas.get(match_id)) is None:
            raise RequestError(CLOSED_MESSAGE)
        replica.subscribers[subscriber.call_id] = subscriber
        self._leave_other_matches(replica, subscriber.player_id)
        replica.run_due_work()
        return replica

    async def join_match(
        self, replica: MatchReplica[Match], subscriber: Subscriber, *, as_spectator: bool = False
    ) -> None:
        """Add `subscriber` to a match, or raise `RequestError`."""
        await replica.add_subscriber(subscriber, as_spectator=as_spectator)
        self._leave_other_matches(replica, subscriber.player_id)

    def list_open_replicas(self, ladder: str) -> list[MatchReplica[Match]]:
        """Return the open matches on `ladder`, those with a free seat first."""
        replicas = (
            replica
            for replica in self.replicas.values()
            if replica.match.ladder == ladder and replica.match.phase is not MatchPhase.CLOSED
        )
        return sorted(
            replicas, key=lambda replica: (not replica.match.has_free_seat, replica.match.number)
        )

    def get_open_replica(self, ladder: str, number: int) -> MatchReplica[Match]:
        """Return the match at table `number` on `ladder`, or raise `RequestError`."""
        for replica in self.list_open_replicas(ladder):
            if replica.match.number == number:
                return replica
        raise RequestError(CLOSED_MESSAGE)

    def find_resumable_match(self, player_id: int) -> MatchReplica[Match] | None:
        """Return the match that `player_id` has joined and not left, in an earlier call."""
        for replica in self.replicas.values():
            if player_id in replica.match.attendees:
                return replica
        return None

    # The `ReplicaHost` protocol

    def read_monotonic_clock(self) -> float:
        return self.monotonic_clock()

    async def generate_deal(self, match: Match) -> str:
        if isinstance(match, RaceMatch):
            return encode_race_deal(self.shuffle_pack(), self.rng.getrandbits(64))
        strength = match.difficulty.strength if match.difficulty else None
        try:
            duel_deal = await self.duel_deal_factory(match.game, strength)
        except WorkerError:
            return ""
        return duel_deal.encode()

    def on_replica_changed(self, replica: MatchReplica[Match]) -> None:
        match = replica.match
        list_entry = match.phase, tuple(match.seats), len(match.spectators)
        if self._last_list_entries.get(replica.match_id) != list_entry:
            self._last_list_entries[replica.match_id] = list_entry
            for subscriber in self.list_subscribers:
                subscriber.wake()
        if replica.is_finalized:
            self.replicas.pop(replica.match_id, None)
            del self._last_list_entries[replica.match_id]

    async def _insert_match(self, ladder: str, opponent: str | None, first_action: Action) -> int:
        async with self._insert_semaphore:
            while True:
                with suppress(IntegrityError):  # another process took the table number
                    return await self.database.run_write_for_players(
                        [], insert_match, self.clock(), ladder, opponent, first_action
                    )

    def _shuffle_race_pack(self) -> Sequence[str]:
        game, _ = require_race_game()
        return self.rng.sample(game.rules.pack, len(game.rules.pack))

    def _leave_other_matches(self, joined_replica: MatchReplica[Match], player_id: int) -> None:
        for replica in self.replicas.values():
            attendee = replica.match.attendees.get(player_id)
            if attendee and replica is not joined_replica:
                replica.submit_action(ActionKind.LEAVE, attendee)

    async def _follow_changes(self) -> None:
        changes = self.database.changes
        with changes.subscribe(ACTIONS_TOPIC, self._on_actions_pushed, self._check_requested.set):
            while True:
                self._check_requested.clear()
                try:
                    with suppress(StorageError):  # `OutageLogger` logs it
                        await self._load_changes()
                        await self._absence_monitor.check_attendees(self.replicas.values())
                except Exception:
                    log.exception("Loading the changes of %d matches failed", len(self.replicas))
                await sleep_until_set(CHANGE_CHECK_INTERVAL_SECONDS, event=self._check_requested)

    def _on_actions_pushed(self, payload: Any) -> None:
        """Apply another process's actions, or read the log if earlier ones have not arrived."""
        match_id, rows = payload
        actions = [
            LoggedAction(sequence, Action(*fields), handle) for sequence, fields, handle in rows
        ]
        replica = self.replicas.get(match_id)
        if replica and actions and actions[0].sequence <= replica.action_count:
            replica.apply_actions(actions)
        else:
            self.database.changes.publish_topics(_MATCH_TOPICS)
            self._check_requested.set()

    async def _load_changes(self) -> None:
        version = self.database.changes.get_version(_MATCH_TOPICS)
        if version != self._loaded_version:
            await self._load_matches()
            self._loaded_version = version

    async def _load_matches(self, unless_loaded_id: int | None = None) -> None:
        """Apply the unread actions of every open match.

        Do nothing if another load has found the match `unless_loaded_id` meanwhile, so that many
        tables that open together share one load.
        """
        async with self._load_lock:
            if unless_loaded_id in self.replicas:
                return
            known_counts = {
                match_id: replica.action_count for match_id, replica in self.replicas.items()
            }
            for match_log in await self.database.run_read(read_match_logs, known_counts):
                if match_log.row.id not in known_counts:
                    self._add_replica(match_log)
                elif replica := self.replicas.get(match_log.row.id):
                    replica.apply_actions(match_log.actions)

    def _add_replica(self, match_log: MatchLog) -> None:
        row, actions = match_log
        if (match := _create_match(row)) is None:
            return
        replica = MatchReplica(self, row, match)
        self.replicas[row.id] = replica
        replica.apply_actions(actions)
        is_starting_up = self._loaded_version is None
        creator = next(iter(match.attendees.values()), None)
        if creator and match.has_free_seat and not match.difficulty and not is_starting_up:
            excluded_player_ids = {subscriber.player_id for subscriber in self.list_subscribers}
            for other in self.replicas.values():
                if not other.match.difficulty:
                    excluded_player_ids.update(other.match.attendees)
            self._announcer.announce_match(
                match, creator, excluded_player_ids, self.monotonic_clock()
            )


def _create_match(row: StoredMatch) -> Match | None:
    """Return the initial state for `row`, or None if this process lacks its game."""
    assert row.number
    difficulty = _DIFFICULTY_BY_OPPONENT[row.opponent] if row.opponent else None
    if row.ladder == RACE_LADDER:
        return RaceMatch(row.number, difficulty) if find_race_game() else None
    game = load_installed_games().get(row.ladder)
    return DuelMatch(row.number, difficulty, game) if game else None
