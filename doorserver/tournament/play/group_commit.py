"""The group commit, which stores every write to a tournament hand and every action in a match."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from doorserver.db.database import Database
from doorserver.db.match_log import LoggedAction, MatchAppend, append_actions
from doorserver.tournament.play.dealing import InsertedHand, NewHand, store_new_hands
from doorserver.tournament.play.moves import HandUpdate, store_hand_updates
from doorserver.tournament.standings.outside_scores import announce_scores
from doorserver.tournament.standings.score_changes import ScoreChange, read_score_changes
from doorserver.tournament.standings.store import STANDINGS_TOPICS
from doorserver.utils.errors import StorageError

# A transaction costs as much CPU as several moves, so under contention commits are at least this
# far apart. A single caller is never delayed.
COMMIT_INTERVAL_SECONDS = 0.020
# The interval after a group with a match's action, for which rivals are waiting too.
MATCH_COMMIT_INTERVAL_SECONDS = 0.010
# Published instead of the tables' topics, since the standings are updated rather than reloaded.
_PLAY_TOPIC = "play"

PlayWrite = HandUpdate | NewHand | MatchAppend
#: The updated hand's id, the inserted hand or the match's new actions. Otherwise it is None if the
#: write was rejected, or the error.
WriteOutcome = int | InsertedHand | list[LoggedAction] | Exception | None
WriteCallback = Callable[[WriteOutcome], None]
ScoreListener = Callable[[list[ScoreChange]], None]

log = logging.getLogger(__name__)


class _GroupResult(NamedTuple):
    outcomes: list[WriteOutcome]
    score_changes: list[ScoreChange]
    standings_version: int  # of `STANDINGS_TOPICS`, no later than the first transaction


class GroupCommit:
    """Stores writes in groups that share one transaction and one fsync.

    Writes submitted during a commit form the next group. It uses callbacks, since a task would
    be scheduled behind every caller that it had just woken. Each of `score_listeners` receives a
    group's changes of score before the callback of any of its writes runs.
    """

    def __init__(self, database: Database, score_listeners: Sequence[ScoreListener] = ()) -> None:
        self._database = database
        self._score_listeners = score_listeners
        self._writes: list[PlayWrite] = []
        self._callbacks: list[WriteCallback] = []
        self._queued_at = 0.0  # monotonic time of the oldest queued write
        self._is_busy = False  # a commit is running or scheduled
        # Running totals, for the metrics.
        self.stored_count = 0
        self.failed_count = 0
        self.group_count = 0
        self.total_seconds = 0.0

    def submit(self, write: PlayWrite, callback: WriteCallback) -> None:
        """Queue `write`, and call `callback` on the event loop once its transaction has ended."""
        if not self._writes:
            self._queued_at = time.monotonic()
        self._writes.append(write)
        self._callbacks.append(callback)
        if not self._is_busy:
            self._is_busy = True
            loop = asyncio.get_running_loop()
            loop.call_soon(self._dispatch_group, loop)

    async def store_write(self, write: HandUpdate | NewHand) -> int | InsertedHand | None:
        """Submit `write`, and return its `WriteOutcome`. Raise the outcome if it is an error."""
        future: asyncio.Future[WriteOutcome] = asyncio.get_running_loop().create_future()

        def resolve_future(outcome: WriteOutcome) -> None:
            if not future.cancelled():
                future.set_result(outcome)

        self.submit(write, resolve_future)
        outcome = await future
        if isinstance(outcome, Exception):
            raise outcome
        assert not isinstance(outcome, list)
        return outcome

    def _dispatch_group(self, loop: asyncio.AbstractEventLoop) -> None:
        writes = self._writes
        callbacks = self._callbacks
        self._writes = []
        self._callbacks = []
        self._is_busy = bool(writes)
        queued_at = self._queued_at
        started_at = loop.time()

        def commit_group() -> None:
            result = self._commit_writes(writes, queued_at)
            loop.call_soon_threadsafe(self._finish_group, writes, callbacks, result, started_at)
            self._database.checkpoint_between_writes()

        if writes:
            self._database.write_executor.submit(commit_group)

    def _finish_group(
        self,
        writes: list[PlayWrite],
        callbacks: list[WriteCallback],
        result: _GroupResult,
        started_at: float,
    ) -> None:
        loop = asyncio.get_running_loop()
        duration_seconds = loop.time() - started_at
        is_contended = len(writes) + len(self._writes) > 1
        self.group_count += 1
        self.total_seconds += duration_seconds
        interval_seconds = COMMIT_INTERVAL_SECONDS
        if MatchAppend in map(type, writes):
            interval_seconds = MATCH_COMMIT_INTERVAL_SECONDS
        if is_contended and duration_seconds < interval_seconds:
            loop.call_at(started_at + interval_seconds, self._dispatch_group, loop)
        else:
            self._dispatch_group(loop)
        if result.score_changes:
            self.publish_score_changes(result.score_changes, result.standings_version)
        for write, callback, outcome in zip(writes, callbacks, result.outcomes, strict=True):
            if isinstance(write, HandUpdate) and write.log_entry:  # count only moves
                if isinstance(outcome, int):
                    self.stored_count += 1
                else:
                    self.failed_count += 1
            callback(outcome)

    def publish_score_changes(self, score_changes: list[ScoreChange], version: int) -> None:
        """Pass `score_changes`, read at `version` of `STANDINGS_TOPICS`, to the listeners."""
        changes = self._database.changes
        try:
            for listener in self._score_listeners:
                listener(score_changes)
        except Exception:  # the writes are stored, so their callbacks must still run
            log.exception("Applying %d changes of score failed", len(score_changes))
            changes.publish_all_topics()
        if changes.get_version(STANDINGS_TOPICS) != version:
            # The standings may have loaded a later write, which `score_changes` have overwritten.
            changes.publish_topics(STANDINGS_TOPICS)
        changes.publish_topics([_PLAY_TOPIC])

    def _commit_writes(self, writes: Sequence[PlayWrite], queued_at: float) -> _GroupResult:
        try:
            return self._run_transaction(writes, queued_at)
        except Exception as error:
            if len(writes) == 1 or isinstance(error, StorageError):
                return _GroupResult([error] * len(writes), [], 0)
        # Retry individually, so that a bug in one game does not fail the other writes.
        results = [self._commit_writes([write], queued_at) for write in writes]
        return _GroupResult(
            [outcome for result in results for outcome in result.outcomes],
            [change for result in results for change in result.score_changes],
            min(result.standings_version for result in results),
        )

    def _run_transaction(self, writes: Sequence[PlayWrite], queued_at: float) -> _GroupResult:
        updates = [write for write in writes if isinstance(write, HandUpdate)]
        new_hands = [write for write in writes if isinstance(write, NewHand)]
        appends = [write for write in writes if isinstance(write, MatchAppend)]
        hand_writes = [write for write in writes if not isinstance(write, MatchAppend)]
        score_keys = [write.score_key for write in hand_writes if write.score_key]
        player_ids = [write.player_id for write in hand_writes]
        with self._database.begin_transaction(player_ids, queued_at, topics=()) as connection:
            standings_version = self._database.changes.get_version(STANDINGS_TOPICS)
            stored_flags = iter(store_hand_updates(connection, updates) if updates else ())
            inserted_hands = iter(store_new_hands(connection, new_hands) if new_hands else ())
            score_changes = read_score_changes(connection, score_keys) if score_keys else []
            if score_keys:
                announce_scores(connection, score_keys)
            match_logs = iter(append_actions(connection, appends) if appends else ())
        outcomes: list[WriteOutcome] = []
        for write in writes:
            if isinstance(write, NewHand):
                outcomes.append(next(inserted_hands))
            elif isinstance(write, MatchAppend):
                outcomes.append(next(match_logs))
            else:
                outcomes.append(write.hand_id if next(stored_flags) else None)
        return _GroupResult(outcomes, score_changes, standings_version)
