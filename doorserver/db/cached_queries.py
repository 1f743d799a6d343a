"""Cached query results, shared by all screens and web pages of a process.

A query runs again only on access, and only if the change feed reports a write to one of its
topics. A screen is woken within `SCREEN_REFRESH_SECONDS` of a change and accepts results up to
`STALE_AFTER_SECONDS` old, so it lags the database by less than 2 seconds.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Hashable
from copy import copy
from datetime import datetime
from itertools import takewhile
from math import inf
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from sqlalchemy.orm import Session

from doorserver.db.change_feed import ChangeFeed
from doorserver.db.database import Database
from doorserver.utils.clock import Clock
from doorserver.utils.errors import StorageError

T = TypeVar("T")

# The minimum interval between a screen's last frame and a wakeup. It is longer than a fast player's
# interval between moves, whose own frames then show the changes.
SCREEN_REFRESH_SECONDS = 1.1
# A refresh starts before the value is stale, so that under steady access no reader blocks.
REFRESH_AFTER_SECONDS = 0.5
STALE_AFTER_SECONDS = 0.75
# The maximum fraction of wall-clock time spent on one `is_slow` query, such as the skill table.
SLOW_QUERY_TIME_FRACTION = 0.1
# How long a reader with an `on_refresh` callback waits before it uses the stale value.
STALE_READ_TIMEOUT_SECONDS = 0.02
# The minimum time for which an unreferenced query stays in the cache after its last use. It is
# longer than the minute after which every open screen reads its data again.
RETENTION_SECONDS = 90
_WAKEUP_TICKS_PER_REFRESH = 20


class CachedQuery(Generic[T]):
    """The latest result of one query. Call `get` or `refresh_if_stale` before reading `value`.

    The result is current until `changes` publishes one of `topics`, or any topic if that is None.
    Without `changes` it is never current, and so expires after `REFRESH_AFTER_SECONDS`.
    """

    value: T

    def __init__(
        self,
        run_query: Callable[[], Awaitable[T]],
        changes: ChangeFeed | None = None,
        topics: Collection[str] | None = None,
        *,
        is_slow: bool = False,
    ) -> None:
        self._run_query = run_query
        self._changes = changes
        self._topics = topics
        self._version: int | None = None  # of `topics`, at the start of the latest query
        self._current_revision: int | None = None  # of `changes`, when `value` was found current
        self.is_slow = is_slow
        # All times are from `time.monotonic`.
        self.read_at: float | None = None  # start of the query that produced `value`, if any
        self.error: Exception | None = None  # raised by the latest query
        self.refresh_at = -inf
        self.stale_at = -inf
        self.refresh_started_at = -inf
        self.refresh_task: asyncio.Task[None] | None = None
        self.refresh_callbacks: set[Callable[[], None]] = set()  # called when that task ends
        self._pending_patches: list[Callable[[T], None]] = []

    @property
    def is_current(self) -> bool:
        """Whether `value` includes every write that this process knows of."""
        if self._changes is None or self.refresh_task or self._version is None:
            return False
        revision = self._changes.revision
        if revision != self._current_revision:
            if self._version != self._changes.get_version(self._topics):
                return False
            self._current_revision = revision
        return True

    def mark_stale(self) -> None:
        self._version = None
        self.refresh_at = self.stale_at = -inf

    def patch_value(self, patch: Callable[[T], None]) -> None:
        """Apply `patch` to `value` in place, to reflect a write that this process just committed.

        `patch` must be idempotent, since it is also applied to the result of a running refresh.
        """
        if self.read_at:
            patch(self.value)
        if self.refresh_task:
            self._pending_patches.append(patch)

    def start_refresh_if_due(self) -> None:
        """Start the query if `value` is not current, unless it started too recently."""
        if self.is_current:
            return
        now = time.monotonic()
        if now >= self.refresh_at and not self.refresh_task:
            self._version = self._changes.get_version(self._topics) if self._changes else None
            self.refresh_started_at = now
            self.refresh_at = now + REFRESH_AFTER_SECONDS
            self.refresh_task = asyncio.create_task(self._refresh_value(now))
        elif self._changes:
            self._changes.request_redraw()  # the reader gets an old value, and must read again

    def refresh_in_background(self, on_refresh: Callable[[], None]) -> None:
        """Refresh `value` if due, without waiting. If it is stale, call `on_refresh` later."""
        self.start_refresh_if_due()
        if self.refresh_task and self.refresh_started_at >= self.stale_at:
            self.refresh_callbacks.add(on_refresh)

    async def get(self, on_refresh: Callable[[], None] | None = None) -> T:
        """Return the value after calling `refresh_if_stale` with `on_refresh`."""
        await refresh_if_stale(self, on_refresh=on_refresh)
        return self.value

    async def _refresh_value(self, started_at: float) -> None:
        try:
            value = await self._run_query()
            for patch in self._pending_patches:
                patch(value)
            self.value = value
            self.read_at = started_at
            self.error = None
        except Exception as error:
            self.error = error
            self._version = None
        self.refresh_task = None
        self._pending_patches = []
        now = time.monotonic()
        if self.refresh_at > -inf:  # otherwise `mark_stale` was called during the query
            if isinstance(self.error, StorageError) and not self.read_at:
                self.refresh_at = now  # with no value to use, the next reader needs a new attempt
            elif self.error:
                self.refresh_at = now + REFRESH_AFTER_SECONDS
            elif self.is_slow:
                self.refresh_at = max(
                    self.refresh_at, started_at + (now - started_at) / SLOW_QUERY_TIME_FRACTION
                )
            self.stale_at = max(self.refresh_at, now) + STALE_AFTER_SECONDS - REFRESH_AFTER_SECONDS
        if self._changes:
            self._changes.request_redraw()
        while self.refresh_callbacks:
            self.refresh_callbacks.pop()()


async def refresh_if_stale(
    *cached_queries: CachedQuery[Any], on_refresh: Callable[[], None] | None = None
) -> None:
    """Refresh those of `cached_queries` that are due, and raise the error of any that failed.

    If `on_refresh` is None, wait for every stale query. Otherwise leave the stale value in place
    after `STALE_READ_TIMEOUT_SECONDS` or a `StorageError`, and call `on_refresh` when a running
    query completes. A query with no value yet is still awaited, unless it `is_slow`.
    """
    stale_tasks = {}
    for cached_query in cached_queries:
        cached_query.start_refresh_if_due()
    now = time.monotonic()
    for cached_query in cached_queries:
        if cached_query.refresh_task:
            # A query that is refreshed back to back is as fresh as it can be. Calling every
            # `on_refresh` for it would only add to the load that delays it.
            reference_time = cached_query.refresh_started_at if on_refresh else now
            if reference_time >= cached_query.stale_at or not cached_query.read_at:
                stale_tasks[cached_query] = cached_query.refresh_task
    if stale_tasks:
        required_tasks = [
            task
            for query, task in stale_tasks.items()
            if not (on_refresh and (query.read_at or query.is_slow))
        ]
        if required_tasks:
            await asyncio.wait(required_tasks)
        else:
            latest_start = max(query.refresh_started_at for query in stale_tasks)
            timeout_seconds = latest_start + STALE_READ_TIMEOUT_SECONDS - now
            if timeout_seconds > 0:
                await asyncio.wait(stale_tasks.values(), timeout=timeout_seconds)
        for cached_query in stale_tasks:
            if on_refresh and cached_query.refresh_task:
                cached_query.refresh_callbacks.add(on_refresh)
    for cached_query in cached_queries:
        if cached_query.error and not (
            on_refresh and cached_query.read_at and isinstance(cached_query.error, StorageError)
        ):
            raise copy(cached_query.error) from cached_query.error


class QueryCache:
    """A process's cached queries by key. Unused ones expire after `RETENTION_SECONDS`."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self.clock = clock
        self._queries: WeakValueDictionary[Hashable, CachedQuery[Any]] = WeakValueDictionary()
        # The strong references to the queries used in this retention period and the previous one.
        self._recent_queries: set[CachedQuery[Any]] = set()
        self._older_queries: set[CachedQuery[Any]] = set()
        self._period_ends_at = -inf

    def find(self, key: Hashable) -> CachedQuery[Any] | None:
        return self._queries.get(key)

    def get_or_create(
        self,
        key: Hashable,
        query: Callable[[Session, datetime], T],
        topics: Collection[str] | None = None,
        *,
        is_slow: bool = False,
    ) -> CachedQuery[T]:
        """Return the entry for `key`, creating it from `query(db, now)` if there is none.

        `topics` are the tables that `query` reads. By default, any write makes it run again.
        """
        if (cached_query := self._queries.get(key)) is None:
            cached_query = CachedQuery(
                lambda: self._database.run_read(query, self.clock()),
                self._database.changes,
                topics,
                is_slow=is_slow,
            )
            self._queries[key] = cached_query
        if (now := time.monotonic()) >= self._period_ends_at:
            self._period_ends_at = now + RETENTION_SECONDS
            self._older_queries = self._recent_queries
            self._recent_queries = set()
        self._recent_queries.add(cached_query)
        return cached_query


class ScreenWaker:
    """Wakes open screens after a change, each at most once in `SCREEN_REFRESH_SECONDS`.

    All screens share one timer, since a timer per key press would add 5% to a move's cost. Each
    keeps its own deadline, so that one change does not redraw all of them at the same moment.
    """

    def __init__(self, changes: ChangeFeed) -> None:
        self._changes = changes
        # The monotonic deadline and the revision by callback, in insertion order: earliest first.
        self._wakeups: dict[Callable[[], None], tuple[float, int]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def schedule_wakeup(self, callback: Callable[[], None], revision: int) -> None:
        """Call `callback` once, when the change feed has passed `revision`.

        Replace any earlier wakeup for `callback`.
        """
        self._wakeups.pop(callback, None)
        self._wakeups[callback] = (time.monotonic() + SCREEN_REFRESH_SECONDS, revision)
        if self._timer is None:
            self._start_timer()

    def cancel_wakeup(self, callback: Callable[[], None]) -> None:
        self._wakeups.pop(callback, None)

    def _start_timer(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(
            SCREEN_REFRESH_SECONDS / _WAKEUP_TICKS_PER_REFRESH, self._run_expired_wakeups
        )

    def _run_expired_wakeups(self) -> None:
        wakeups = self._wakeups
        if not wakeups:
            self._timer = None
            return
        self._start_timer()
        now = time.monotonic()
        for callback in list(takewhile(lambda callback: wakeups[callback][0] <= now, wakeups)):
            _, revision = wakeups.pop(callback)
            if revision == self._changes.revision:
                self.schedule_wakeup(callback, revision)
            else:
                callback()
