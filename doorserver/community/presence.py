"""This process's logged-in players, and their synchronization to the database."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.orm import Session

from doorserver.community import calls
from doorserver.community.calls import Activity, BrowserTab
from doorserver.community.events import EVENT_POLL_SECONDS, EventBus, EventKind
from doorserver.community.notices import NoticeInfo
from doorserver.community.usage import UsageDelta, UsageMeter, UsageTimer, add_usage, get_board_tag
from doorserver.connection import Caller
from doorserver.db.announcements import mark_heartbeat
from doorserver.db.database import Database
from doorserver.db.models import Call, Event, Notice
from doorserver.db.outage_logger import OutageLogger
from doorserver.utils.clock import Clock
from doorserver.utils.errors import StorageError

log = logging.getLogger(__name__)


# Receives each new notice of a player, or None for one that is muted or already deleted.
NoticeHandler = Callable[[NoticeInfo | None], None]


@dataclass(eq=False, slots=True)
class OnlinePlayer:
    """A logged-in call, with what is needed to route events and invitations to it."""

    caller: Caller
    player_id: int
    call_id: int
    on_notice: NoticeHandler
    usage_timer: UsageTimer
    notices_enabled: bool = True
    direct_game_code: str | None = None  # set if a board launched one game, bypassing the lobby
    activity: Activity | None = None


class Presence:
    """Stores this process's calls and heartbeat, and delivers events to its online players."""

    def __init__(
        self,
        database: Database,
        events: EventBus,
        clock: Clock,
        command: str,
        usage_meter: UsageMeter,
    ) -> None:
        self._usage_meter = usage_meter
        self._database = database
        self._clock = clock
        self._command = command
        self.node = secrets.token_hex(8)
        self.online_players: dict[int, OnlinePlayer] = {}  # by player id
        # By call id, while the write that begins the call is in progress.
        self._joining_callers: dict[int | None, Caller] = {}
        self._pending_activities: dict[int, Activity] = {}  # not stored yet, by call id
        # Players whose ended call may still be stored as open, because a write failed.
        self._orphaned_player_ids: set[int] = set()
        self._outage_logger = OutageLogger(str(database))
        self._last_heartbeat_at = clock()
        self._running_nodes = {self.node}  # just before the latest heartbeat
        for kind in (EventKind.HANG_UP, EventKind.RENAMED, EventKind.NOTICE):
            events.add_listener(kind, self._deliver_player_event)
        events.add_listener(EventKind.BROADCAST, self._deliver_broadcast)

    async def open(self) -> None:
        await self._database.run_write_for_players([], self._update_heartbeat, self._clock())

    async def close(self) -> None:
        with suppress(StorageError):
            while self._usage_meter.list_pending_player_ids():
                await self._store_pending_changes()
            await self._database.run_write_for_players(
                [], calls.unregister_node, self._clock(), self.node
            )

    async def run(self) -> None:
        with self._database.subscribe_to_failures(self._outage_logger.record_failure):
            while True:
                try:
                    with suppress(StorageError):  # `OutageLogger` logs it
                        await self._sync_to_database()
                except Exception:
                    log.exception("Storing the presence of node %s failed", self.node)
                await asyncio.sleep(EVENT_POLL_SECONDS)

    async def add_player(
        self,
        caller: Caller,
        player_id: int,
        tab: BrowserTab | None = None,
        validate: Callable[[Session], None] = lambda _db: None,
        on_notice: NoticeHandler = lambda _notice: None,
    ) -> OnlinePlayer:
        """Begin a call for `player_id`, and end any earlier one.

        `validate` runs first in the same transaction, and may raise to reject the login.
        """
        self._orphaned_player_ids.discard(player_id)
        now = self._clock()
        transport = caller.transport
        address = caller.address
        call_id: int | None = None

        def begin_checked_call(db: Session) -> tuple[int, str]:
            nonlocal call_id
            validate(db)
            call_id = calls.begin_call(db, now, player_id, self.node, transport, address, tab)
            # A `HANG_UP` event for this call may be delivered before the write returns.
            self._joining_callers[call_id] = caller
            return call_id, get_board_tag(db, player_id)

        try:
            call_id, board_tag = await self._database.run_write_for_players(
                [player_id], begin_checked_call
            )
        except StorageError:
            self._orphaned_player_ids.add(player_id)
            raise
        finally:
            self._joining_callers.pop(call_id, None)
        if superseded_player := self.online_players.get(player_id):
            superseded_player.caller.end_call(calls.CALL_SUPERSEDED_MESSAGE)
        usage_timer = self._usage_meter.start_call(player_id, board_tag)
        online_player = OnlinePlayer(caller, player_id, call_id, on_notice, usage_timer)
        self.online_players[player_id] = online_player
        return online_player

    async def remove_player(self, online_player: OnlinePlayer) -> None:
        player_id = online_player.player_id
        if self.online_players.get(player_id) is online_player:
            del self.online_players[player_id]
        self._usage_meter.end_call(online_player.usage_timer)
        now = self._clock()

        def store_call_end(db: Session, deltas: list[UsageDelta]) -> None:
            calls.end_call(db, now, player_id, online_player.call_id)
            add_usage(db, deltas)

        try:
            with self._usage_meter.take_deltas([player_id]) as deltas:
                await self._database.run_write_for_players([player_id], store_call_end, deltas)
        except StorageError:
            self._orphaned_player_ids.add(player_id)

    def set_activity(self, online_player: OnlinePlayer, activity: Activity) -> None:
        """Set the activity shown in the online list. The next sync stores all changes together."""
        if activity != online_player.activity:
            online_player.activity = self._pending_activities[online_player.call_id] = activity

    async def _sync_to_database(self) -> None:
        database = self._database
        now = self._clock()
        for player_id in self._orphaned_player_ids.copy():
            if player_id in self._orphaned_player_ids:  # otherwise the player has reconnected
                online_player = self.online_players.get(player_id)
                active_call_id = online_player.call_id if online_player else None
                await database.run_write_for_players(
                    [player_id], calls.end_orphaned_call, now, player_id, self.node, active_call_id
                )
                self._orphaned_player_ids.discard(player_id)
        self._usage_meter.checkpoint_if_due()
        await self._store_pending_changes()
        if (
            abs(now - self._last_heartbeat_at) >= calls.HEARTBEAT_INTERVAL
            or self._outage_logger.is_outage_active
        ):
            running_nodes = await database.run_write_for_players([], self._update_heartbeat, now)
            # A node's calls are online only while it has a heartbeat, which expires with no write.
            if running_nodes != self._running_nodes or self.node not in running_nodes:
                self._running_nodes = running_nodes
                database.changes.publish_topics([Call.__tablename__])
            self._last_heartbeat_at = now
            self._outage_logger.record_recovery()

    async def _store_pending_changes(self) -> None:
        """Store the changed activities and one batch of buffered usage, in one transaction."""
        activities = self._pending_activities.copy()
        player_ids = self._usage_meter.list_pending_player_ids()
        if not activities and not player_ids:
            return

        def store_changes(db: Session, deltas: list[UsageDelta]) -> None:
            calls.store_activities(db, activities)
            add_usage(db, deltas)

        with self._usage_meter.take_deltas(player_ids) as deltas:
            await self._database.run_write_for_players(player_ids, store_changes, deltas)
        self._pending_activities = dict(self._pending_activities.items() - activities.items())

    def _update_heartbeat(self, db: Session, now: datetime) -> set[str]:
        """Store this node's heartbeat, and return the nodes that counted as running before it."""
        running_nodes = {node.name for node in calls.list_running_nodes(db, now)}
        if self.node in running_nodes:
            mark_heartbeat(db.connection())
        calls.update_heartbeat(db, now, self.node, self._command)
        return running_nodes

    async def _deliver_player_event(self, event: Event) -> None:
        joining_caller = self._joining_callers.get(event.subject)
        if event.kind == EventKind.HANG_UP and joining_caller:
            joining_caller.end_call(event.text)
        online_player = self.online_players.get(event.player_id or 0)
        if online_player is None:
            return
        if event.kind == EventKind.RENAMED:
            online_player.caller.handle = event.text
        elif event.kind == EventKind.NOTICE:
            notice = await self._database.run_read(lambda db: db.get(Notice, event.subject))
            if notice and (notice.urgent or online_player.notices_enabled):
                online_player.on_notice(NoticeInfo.from_row(notice))
            else:
                online_player.on_notice(None)
        elif event.subject == online_player.call_id:
            online_player.caller.end_call(event.text)

    async def _deliver_broadcast(self, event: Event) -> None:
        for online_player in self.online_players.values():
            online_player.caller.show_notice(f"Sysop: {event.text}")
