"""Events between processes, stored in one table."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from enum import StrEnum

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session

from doorserver.db.announcements import publish_message
from doorserver.db.database import Database
from doorserver.db.locks import lock_events
from doorserver.db.models import Event
from doorserver.utils.async_utils import sleep_until_set
from doorserver.utils.errors import StorageError

# The interval of the check for this process's own events, and of retries. It runs no query unless
# the change feed reports a write to the table.
EVENT_POLL_SECONDS = 0.25
_EVENTS_TOPIC = Event.__tablename__

EventHandler = Callable[[Event], Awaitable[None]]

log = logging.getLogger(__name__)


class EventKind(StrEnum):
    HANG_UP = "hang-up"  # end the call with id `subject`, and show `text`
    NOTICE = "notice"  # the player has a new notice with id `subject`
    BROADCAST = "broadcast"  # show the sysop's `text` to all online players
    RENAMED = "renamed"  # the player's handle is now `text`
    BOARDS = "boards"  # a board has been added, changed or removed
    BANS = "bans"  # the list of banned addresses has changed
    CHAT = "chat"  # stored chat lines have been deleted or reassigned
    DOOR_SCREEN = "door-screen"  # store the screen of the door lease with id `subject`


def publish_event(
    db: Session,
    now: datetime,
    kind: EventKind,
    text: str = "",
    *,
    player_id: int | None = None,
    subject: int | None = None,
) -> None:
    """Add an event to the transaction `db`. `EventKind` defines `text` and `subject`."""
    # An earlier change may wait for a row whose holder needs the events lock, so it goes first.
    db.flush()
    lock_events(db.connection())
    db.add(Event(created_at=now, kind=kind, text=text, player_id=player_id, subject=subject))
    publish_message(db.connection(), _EVENTS_TOPIC)


_LATEST_EVENT_ID_QUERY = select(func.coalesce(func.max(Event.id), 0))
_NEW_EVENTS_QUERY = select(Event).where(Event.id > bindparam("last_id")).order_by(Event.id)


class EventBus:
    """Delivers the events of all processes to this process's listeners, in id order."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._listeners: defaultdict[str, list[EventHandler]] = defaultdict(list)
        self._last_event_id = 0
        self._delivered_version = -1  # of the events table, in the change feed
        self._poll_requested = asyncio.Event()

    def add_listener(self, kind: EventKind, listener: EventHandler) -> None:
        self._listeners[kind].append(listener)

    def request_poll(self) -> None:
        """Poll without waiting for the interval. Call this after publishing an event."""
        self._poll_requested.set()

    async def open(self) -> None:
        """Set the polling position, so that only events published from now on are delivered."""
        await self._database.poll_outside_writes()
        self._last_event_id = await self._database.run_read(
            lambda db: db.scalars(_LATEST_EVENT_ID_QUERY).one()
        )

    async def run(self) -> None:
        """Deliver new events as the change feed reports them, until cancelled."""
        with self._database.changes.subscribe(
            _EVENTS_TOPIC, lambda _payload: self.request_poll(), self.request_poll
        ):
            while True:
                self._poll_requested.clear()
                try:
                    with suppress(StorageError):  # `OutageLogger` logs it
                        await self._poll_events()
                except Exception:
                    log.exception("Delivering events after id %d failed", self._last_event_id)
                await sleep_until_set(EVENT_POLL_SECONDS, event=self._poll_requested)

    async def _poll_events(self) -> None:
        version = self._database.changes.get_version([_EVENTS_TOPIC])
        if version == self._delivered_version:
            return
        parameters = {"last_id": self._last_event_id}
        events = await self._database.run_read(
            lambda db: db.scalars(_NEW_EVENTS_QUERY, parameters).all()
        )
        for event in events:
            previous_event_id = self._last_event_id
            self._last_event_id = event.id
            try:
                for listener in self._listeners[event.kind]:
                    await listener(event)
            except StorageError:
                # Redeliver on the next poll. Otherwise a ban, for example, would be lost.
                self._last_event_id = previous_event_id
                raise
        self._delivered_version = version
