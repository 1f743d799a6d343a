"""Watching a caller's door, from this process or any other.

A watcher in another process repeats a `DOOR_SCREEN` event. While those arrive, the door's process
stores the screen in the node's lease, where the watcher's process polls it.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf
from weakref import WeakValueDictionary

from sqlalchemy import update
from sqlalchemy.orm import Session

from doorserver.community.events import EventBus, EventKind, publish_event
from doorserver.db.database import Database
from doorserver.db.models import DoorLease, Event
from doorserver.hosting.node_leases import list_live_leases
from doorserver.hosting.registry import DoorRegistry
from doorserver.hosting.screen_feeds import LocalScreenFeed, ScreenFeed
from doorserver.hosting.screen_image import ScreenImage
from doorserver.utils.async_utils import BackgroundTasks, sleep_until_set
from doorserver.utils.clock import Clock
from doorserver.utils.errors import StorageError

SYSOP_NOTICE = "The sysop is looking at your screen."
RELAY_INTERVAL_SECONDS = 0.5
REQUEST_INTERVAL_SECONDS = 5.0
# The screen is removed from the database this long after the last request for it.
RELAY_TIMEOUT_SECONDS = 3 * REQUEST_INTERVAL_SECONDS

# The texts of a `DOOR_SCREEN` event.
_WATCHER_REQUEST = "watcher"
_FIRST_SYSOP_REQUEST = "sysop"
_REPEATED_SYSOP_REQUEST = "sysop again"


@dataclass(eq=False)
class _LocalVisit:
    feed: LocalScreenFeed
    show_notice: Callable[[str], None]
    relay_deadline: float = -inf  # monotonic
    is_relaying: bool = False
    is_sysop_announced: bool = False


class DoorWatching:
    """The screens of the callers who are in doors."""

    def __init__(
        self, database: Database, clock: Clock, events: EventBus, registry: DoorRegistry
    ) -> None:
        self._database = database
        self._clock = clock
        self._registry = registry
        self._visits: dict[int, _LocalVisit] = {}  # by lease id
        self._remote_feeds: WeakValueDictionary[int, ScreenFeed] = WeakValueDictionary()
        self._relay_tasks = BackgroundTasks()
        events.add_listener(EventKind.DOOR_SCREEN, self._handle_request)

    @contextmanager
    def register_visit(
        self, lease_id: int, feed: LocalScreenFeed, show_notice: Callable[[str], None]
    ) -> Iterator[None]:
        """Offer `feed` to watchers during the block. `show_notice` writes to its player."""
        self._visits[lease_id] = _LocalVisit(feed, show_notice)
        try:
            yield
        finally:
            del self._visits[lease_id]
            feed.end_feed()

    async def is_watching_permitted(self, watcher_id: int, door_code: str) -> bool:
        """Return whether the player `watcher_id` may enter the door, and so may watch it."""
        listing = await self._registry.find_door(door_code, watcher_id)
        return listing is not None and listing.is_open

    async def open_feed(self, watcher_id: int, door_code: str, player_id: int) -> ScreenFeed | None:
        """Return the screen of `player_id` in a door, or None unless `watcher_id` may watch it."""
        if not await self.is_watching_permitted(watcher_id, door_code):
            return None
        leases = await self._database.run_read(
            list_live_leases,
            DoorLease.door == door_code,
            DoorLease.player_id == player_id,
            DoorLease.is_watchable.is_(True),
        )
        if not leases:
            return None
        lease_id = leases[-1].id
        if visit := self._visits.get(lease_id):
            return visit.feed
        feed = _RemoteScreenFeed(self._database, self._clock, lease_id, is_for_sysop=False)
        return self._remote_feeds.setdefault(lease_id, feed)

    def open_sysop_feed(self, lease_id: int) -> ScreenFeed:
        """Return the screen on the node `lease_id` whatever its player's setting, and tell them.

        `SysopApi.authorize_screen_view` must have returned `lease_id`.
        """
        if visit := self._visits.get(lease_id):
            visit.show_notice(SYSOP_NOTICE)
            return visit.feed
        return _RemoteScreenFeed(self._database, self._clock, lease_id, is_for_sysop=True)

    async def close(self) -> None:
        await self._relay_tasks.wait_for_all()

    async def _handle_request(self, event: Event) -> None:
        lease_id = event.subject or 0
        visit = self._visits.get(lease_id)
        if visit is None or (event.text == _WATCHER_REQUEST and not visit.feed.is_watchable):
            return
        # The first request may have preceded the visit's registration.
        is_unannounced = event.text == _REPEATED_SYSOP_REQUEST and not visit.is_sysop_announced
        if event.text == _FIRST_SYSOP_REQUEST or is_unannounced:
            visit.show_notice(SYSOP_NOTICE)
            visit.is_sysop_announced = True
        visit.relay_deadline = time.monotonic() + RELAY_TIMEOUT_SECONDS
        if not visit.is_relaying:
            visit.is_relaying = True
            self._relay_tasks.start_task(self._relay_screen(lease_id, visit))

    async def _relay_screen(self, lease_id: int, visit: _LocalVisit) -> None:
        """Store the screen of `visit` in its lease until the requests stop, and then remove it."""
        feed = visit.feed
        stored_image = None
        ended_event = asyncio.Event()

        def check_for_end() -> None:
            if feed.has_ended:
                ended_event.set()

        with feed.subscribe(check_for_end):
            while not feed.has_ended and time.monotonic() < visit.relay_deadline:
                if (image := feed.image) and image != stored_image:
                    with suppress(StorageError):
                        await self._store_screen(lease_id, image.to_json())
                        stored_image = image
                await sleep_until_set(RELAY_INTERVAL_SECONDS, event=ended_event)
        visit.is_relaying = False
        with suppress(StorageError):  # it is also deleted with the lease
            await self._store_screen(lease_id, None)

    async def _store_screen(self, lease_id: int, screen: str | None) -> None:
        statement = update(DoorLease).filter_by(id=lease_id).values(screen=screen)
        await self._database.run_write_for_players([], lambda db: db.execute(statement))


class _RemoteScreenFeed(ScreenFeed):
    """The screen of a door in another process."""

    def __init__(
        self, database: Database, clock: Clock, lease_id: int, *, is_for_sysop: bool
    ) -> None:
        super().__init__()
        self._database = database
        self._clock = clock
        self._lease_id = lease_id
        self._request_text = _FIRST_SYSOP_REQUEST if is_for_sysop else _WATCHER_REQUEST
        self._next_request_time = -inf

    async def _update_images(self) -> None:
        while self._subscribers and not self.has_ended:
            with suppress(StorageError):  # `OutageLogger` logs it
                await self._repeat_request()
                is_live, screen = await self._database.run_read(self._read_screen)
                if not is_live:
                    self.end_feed()
                elif screen:
                    await self._publish_image(ScreenImage.from_json(screen))
            await asyncio.sleep(RELAY_INTERVAL_SECONDS)

    async def _repeat_request(self) -> None:
        if time.monotonic() >= self._next_request_time:
            await self._database.run_write_for_players(
                [],
                publish_event,
                self._clock(),
                EventKind.DOOR_SCREEN,
                self._request_text,
                subject=self._lease_id,
            )
            self._next_request_time = time.monotonic() + REQUEST_INTERVAL_SECONDS
            if self._request_text == _FIRST_SYSOP_REQUEST:
                self._request_text = _REPEATED_SYSOP_REQUEST

    def _read_screen(self, db: Session) -> tuple[bool, str | None]:
        """Return whether the lease is live, and its screen if one is stored."""
        leases = list_live_leases(db, DoorLease.id == self._lease_id)
        return bool(leases), leases[0].screen if leases else None
