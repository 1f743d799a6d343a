"""One process's copy of a match, which applies the match's log and appends to it.

No process owns a match. Each replica logs a tick when a deadline is due and stores the results, and
both are idempotent, so a match continues for as long as any process is running.
"""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from math import ceil
from typing import Generic, Protocol, TypeVar

from doorserver.db.database import Database
from doorserver.db.match_log import Action, LoggedAction, MatchAppend, close_match
from doorserver.db.models import StoredMatch
from doorserver.matches.match import ActionKind, Match, MatchPhase, RoundResult
from doorserver.matches.ratings import MatchResult, is_result_stored, store_match_result
from doorserver.matches.seats import Attendee, Subscriber
from doorserver.tournament.play.group_commit import GroupCommit, WriteOutcome
from doorserver.utils.async_utils import BackgroundTasks
from doorserver.utils.clock import Clock
from doorserver.utils.errors import RequestError, StorageError
from doorserver.utils.logs import log_event

# While its clock runs, a match logs an action at least this often. A crash therefore sets the clock
# back by at most this long, and a process that has just started is at most this far behind.
TICK_INTERVAL_SECONDS = 5.0
RETRY_INTERVAL_SECONDS = 2.0

CLOSED_MESSAGE = "That table has just closed."
NOT_STORED_MESSAGE = "The board could not save that. Please try again."

MatchT = TypeVar("MatchT", bound=Match, covariant=True)

log = logging.getLogger(__name__)


class ReplicaHost(Protocol):
    """What a replica needs from `MatchManager`."""

    database: Database
    writer: GroupCommit
    clock: Clock
    tasks: BackgroundTasks

    def read_monotonic_clock(self) -> float: ...

    async def generate_deal(self, match: Match) -> str:
        """Return the text of a new deal for `match`, or "" if generating it fails."""

    def on_replica_changed(self, replica: "MatchReplica[Match]") -> None: ...


class MatchReplica(Generic[MatchT]):
    """A match, its clock, and the calls on this process that attend it.

    The clock is the time of a logged action plus the monotonic time since this process applied it.
    It therefore needs no synchronized wall clocks, and stops while no process is running.
    """

    def __init__(self, host: ReplicaHost, row: StoredMatch, match: MatchT) -> None:
        self._host = host
        self._token = row.token
        self.match_id = row.id
        self.match = match
        self.action_count = 0
        self.subscribers: dict[int, Subscriber] = {}  # by call id
        self.is_finalized = False  # true once every result is stored and the row is closed
        self._clock_offset = 0.0  # the match's time minus the monotonic time
        self._pending_writes: set[asyncio.Future[bool]] = set()
        self._failed_departures: dict[int | None, Action] = {}  # to retry, by call id
        self._has_write_failed = False  # true from a failure until the next timer
        self._is_stopped = False
        self._timer: asyncio.TimerHandle | None = None
        self._deal_task: asyncio.Task[object] | None = None
        self._finalize_task: asyncio.Task[object] | None = None
        self._stored_result_count = 0

    def get_time(self) -> float:
        """Return the current time on the match's clock, in seconds."""
        if not self.match.is_clock_running:
            return self.match.now
        return self._host.read_monotonic_clock() + self._clock_offset

    def submit_action(
        self, kind: ActionKind, actor: Subscriber | Attendee | None = None, text: str = ""
    ) -> asyncio.Future[bool]:
        """Queue an action by `actor` in the group commit. Do not cancel the returned future.

        It is True once the action has been applied, and False if the write has failed.
        """
        time_ms = ceil(self.get_time() * 1000)
        if actor is None:
            return self._append(Action(kind, time_ms, text=text))
        return self._append(Action(kind, time_ms, actor.player_id, actor.call_id, text))

    async def store_action(
        self, kind: ActionKind, subscriber: Subscriber, text: str = ""
    ) -> object:
        """Log an action, and return its outcome. Raise `RequestError` if the write fails."""
        if not await asyncio.shield(self.submit_action(kind, subscriber, text)):
            raise RequestError(NOT_STORED_MESSAGE)
        return subscriber.last_outcome

    async def add_subscriber(self, subscriber: Subscriber, *, as_spectator: bool = False) -> None:
        """Log that `subscriber` has joined. Raise `RequestError` if that fails."""
        self._failed_departures.pop(subscriber.call_id, None)
        self.subscribers[subscriber.call_id] = subscriber
        try:
            await self.store_action(
                ActionKind.WATCH if as_spectator else ActionKind.JOIN, subscriber
            )
            if self.match.phase is MatchPhase.CLOSED:
                raise RequestError(CLOSED_MESSAGE)
        except BaseException:
            self.disconnect_subscriber(subscriber)  # a failed write may still have been stored
            raise

    async def remove_subscriber(self, subscriber: Subscriber) -> None:
        """Log that `subscriber` has left. If the match closes, wait until its number is free."""
        del self.subscribers[subscriber.call_id]
        if self.match.phase is not MatchPhase.CLOSED:
            await asyncio.shield(self.submit_action(ActionKind.LEAVE, subscriber))
        if self.match.phase is MatchPhase.CLOSED and self._finalize_task:
            await asyncio.wait([self._finalize_task], timeout=RETRY_INTERVAL_SECONDS)

    def disconnect_subscriber(self, subscriber: Subscriber) -> None:
        """Log that the call of `subscriber` has ended, which reserves their seat."""
        del self.subscribers[subscriber.call_id]
        if self.match.phase is not MatchPhase.CLOSED:
            self.submit_action(ActionKind.DISCONNECT, subscriber)

    def apply_actions(self, logged_actions: Sequence[LoggedAction]) -> None:
        """Apply those of `logged_actions`, a contiguous part of the log, that are new."""
        match = self.match
        previous_summary = self._get_shared_summary()
        monotonic_now = self._host.read_monotonic_clock()
        for sequence, action, handle in logged_actions:
            if sequence != self.action_count:
                continue
            self.action_count += 1
            was_clock_running = match.is_clock_running
            outcome = self._apply_action(action, handle)
            offset = match.now - monotonic_now
            self._clock_offset = max(self._clock_offset, offset) if was_clock_running else offset
            if subscriber := self.subscribers.get(action.call_id or 0):
                subscriber.last_outcome = outcome
        if self._get_shared_summary() != previous_summary:
            self._notify_change()
        self.run_due_work()

    def run_due_work(self) -> None:
        """Start whatever the state of the match requires, and set the timer for the next check."""
        if self._is_stopped:
            return
        match = self.match
        self._update_deal_task()
        has_unstored_result = self._stored_result_count < len(match.results)
        is_closing = match.phase is MatchPhase.CLOSED and not self.is_finalized
        if (has_unstored_result or is_closing) and not self._finalize_task:
            self._finalize_task = self._host.tasks.start_task(self._finalize())
        if self._has_write_failed or self._pending_writes:
            return  # the timer or the write's callback calls this again
        self._set_timer(None)
        if match.phase is MatchPhase.CLOSED:
            return
        while self._failed_departures:
            self._append(self._failed_departures.popitem()[1])
        for subscriber in self.subscribers.values():
            # Another process took the call for ended, because this one missed its heartbeats.
            if (attendee := match.find_attendee(subscriber)) and not attendee.is_connected:
                self.submit_action(ActionKind.WATCH, subscriber)
        if match.is_clock_running:
            tick_time = match.now + TICK_INTERVAL_SECONDS
            if (update_time := match.next_update_time) is not None:
                tick_time = min(tick_time, update_time)
            if (delay_seconds := tick_time - self.get_time()) > 0:
                self._set_timer(delay_seconds)
            else:
                self.submit_action(ActionKind.TICK)

    async def stop(self) -> None:
        """Start no more work, and wait for the queued writes. The match stays open."""
        self._is_stopped = True
        self._set_timer(None)
        if self._pending_writes:
            await asyncio.wait(self._pending_writes)

    def _append(self, action: Action) -> asyncio.Future[bool]:
        future: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._pending_writes.add(future)
        is_tick = action.kind == ActionKind.TICK  # which another process may log first
        append = MatchAppend(self.match_id, self.action_count, action, is_conditional=is_tick)
        self._host.writer.submit(append, partial(self._on_appended, action, future))
        return future

    def _on_appended(
        self, action: Action, future: asyncio.Future[bool], outcome: WriteOutcome
    ) -> None:
        self._pending_writes.remove(future)
        future.set_result(isinstance(outcome, list))
        if isinstance(outcome, list):
            self.apply_actions(outcome)
        elif isinstance(outcome, Exception):
            self._handle_write_failure(action, outcome)
        else:  # the row has been deleted
            self.match.close()
            self._notify_change()
            self.run_due_work()

    def _handle_write_failure(self, action: Action, error: Exception) -> None:
        if not isinstance(error, StorageError):  # `OutageLogger` logs those
            log.error("Storing %s for match %d failed", action, self.match_id, exc_info=error)
        # Nobody can play while the database is unavailable, so that time must not count.
        self._clock_offset = self.match.now - self._host.read_monotonic_clock()
        is_departure = action.kind in (ActionKind.LEAVE, ActionKind.DISCONNECT)
        if is_departure and action.call_id not in self.subscribers:
            self._failed_departures[action.call_id] = action._replace(time_ms=0)
        self._has_write_failed = True
        self._set_timer(None if self._is_stopped else RETRY_INTERVAL_SECONDS)

    def _apply_action(self, action: Action, handle: str) -> object:
        try:
            return self.match.apply_action(action, handle)
        except Exception:  # a game's code may raise anything, for example after an upgrade
            log.exception("Applying %s failed, so match %d is closed", action.kind, self.match_id)
            self.match.close()
            return None

    def _get_shared_summary(self) -> object:
        """Return a value that changes when every subscriber needs a redraw.

        Most ticks, and most moves in a duel, leave it unchanged.
        """
        match = self.match
        seats = [(seat, seat.is_ready, seat.is_away) for seat in match.seats]
        attendees = [(attendee, attendee.is_connected) for attendee in match.attendees.values()]
        return match.phase, match.deadline, seats, attendees, match.get_play_summary()

    def _notify_change(self) -> None:
        self._host.on_replica_changed(self)
        for subscriber in self.subscribers.values():
            subscriber.wake()

    def _set_timer(self, delay_seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if delay_seconds is not None:
            self._timer = asyncio.get_running_loop().call_later(delay_seconds, self._on_timer)

    def _on_timer(self) -> None:
        self._has_write_failed = False
        self.run_due_work()

    def _update_deal_task(self) -> None:
        """Generate a deal during the countdown, if this process serves the first player.

        Once the countdown has ended, any player's process does, in case the first has crashed.
        """
        match = self.match
        if match.phase is not MatchPhase.COUNTDOWN or match.next_deal:
            if self._deal_task:
                # Otherwise repeatedly opening and leaving matches would queue unbounded work.
                self._deal_task.cancel()
                self._deal_task = None
            return
        call_ids = [seat.attendee.call_id for seat in match.seats if seat.attendee]
        dealer_call_ids = call_ids if match.deadline is None else call_ids[:1]
        if not self._deal_task and not self.subscribers.keys().isdisjoint(dealer_call_ids):
            self._deal_task = self._host.tasks.start_task(self._store_deal())

    async def _store_deal(self) -> None:
        deal_text = await self._host.generate_deal(self.match)
        while True:
            if await asyncio.shield(self.submit_action(ActionKind.DEAL, text=deal_text)):
                break
            await asyncio.sleep(RETRY_INTERVAL_SECONDS)
        self._deal_task = None
        self.run_due_work()  # in case a new countdown has already begun

    async def _finalize(self) -> None:
        """Store the results in order, and then close the row if the match is closed."""
        host = self._host
        results = self.match.results
        while not self.is_finalized:
            try:
                if self._stored_result_count < len(results):
                    await self._store_result(self._stored_result_count)
                    self._stored_result_count += 1
                elif self.match.phase is MatchPhase.CLOSED:
                    await host.database.run_write_for_players(
                        [], close_match, host.clock(), self.match_id
                    )
                    self.is_finalized = True
                else:
                    break
                self._notify_change()
            except StorageError as error:
                self._mark_delayed(results[self._stored_result_count :], error)
                await asyncio.sleep(RETRY_INTERVAL_SECONDS)
        self._finalize_task = None

    async def _store_result(self, round_index: int) -> None:
        round_result = self.match.results[round_index]
        result = MatchResult(
            f"{self._token}-{round_index}",
            self._host.clock(),
            round_result.duration_seconds,
            round_result.finishers,
            self.match.ladder,
        )
        # Import openskill now, because a slow import inside the transaction would block all moves.
        await asyncio.to_thread(import_module, "openskill.models")
        try:
            # The locks on the players' rows make processes store the same result one at a time.
            was_stored, ratings = await self._host.database.run_write_for_players(
                [finisher.player_id for finisher in result.finishers],
                lambda db: (is_result_stored(db, result), store_match_result(db, result)),
            )
        except StorageError:
            raise
        except Exception:  # one invalid result must not keep the match open
            log.exception("Storing a match result failed, so it was discarded: %s", result)
            round_result.ratings = {}
            return
        round_result.ratings = ratings
        if ratings and not was_stored:
            log_event(log, "race", racers=len(ratings), seconds=result.duration_seconds)

    def _mark_delayed(self, results: Sequence[RoundResult], error: StorageError) -> None:
        for result in results:
            if not result.is_delayed:
                log.warning("Storing a match result failed, and will be retried: %s", error)
                result.is_delayed = True
                self._notify_change()
