"""The interface through which screens play hosted doors."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from math import ceil
from typing import NamedTuple

from doorserver.community.events import EventBus
from doorserver.community.presence import OnlinePlayer
from doorserver.connection import Caller
from doorserver.db.database import Database
from doorserver.db.locks import Resource
from doorserver.hosting import records
from doorserver.hosting.access import read_visitor
from doorserver.hosting.bridge import Bridge, BridgeConfig, DoorEndReason
from doorserver.hosting.door_config import Door
from doorserver.hosting.door_queue import DoorQueue
from doorserver.hosting.door_run import DoorRun, build_call_info, get_door_terminal_type
from doorserver.hosting.last_screen import hold_last_screen
from doorserver.hosting.nodes import DoorBusy, Occupant
from doorserver.hosting.queue_entries import take_turn
from doorserver.hosting.registry import DoorRegistry
from doorserver.hosting.screen_feeds import LocalScreenFeed
from doorserver.hosting.watching import DoorWatching
from doorserver.protocols.drop_files.writer import MAX_MINUTES, Alias, CallInfo
from doorserver.settings import Settings
from doorserver.utils.async_utils import BackgroundTasks, sleep_until_set
from doorserver.utils.clock import Clock
from doorserver.utils.errors import DoorError, StorageError
from doorserver.utils.logs import log_event

# The most usage time that is lost if the server is killed.
USAGE_FLUSH_INTERVAL_SECONDS = 30
_MIN_ROW_COUNT = 20
_MAX_ROW_COUNT = 25
_NODE_WAIT_TIMEOUT_SECONDS = 10
_RETRY_INTERVAL_SECONDS = 0.1

log = logging.getLogger(__name__)


class DailyLimitReached(NamedTuple):
    """The player had already used all of today's minutes in the door."""


class DoorFailed(NamedTuple):
    """The door failed, and the cause has been logged."""

    has_started: bool


class DoorCompleted(NamedTuple):
    end_reason: DoorEndReason
    has_unread_output: bool = False


DoorOutcome = DoorCompleted | DoorFailed | DoorBusy | DailyLimitReached


class HostedDoorService:
    def __init__(
        self,
        get_settings: Callable[[], Settings],
        database: Database,
        clock: Clock,
        events: EventBus,
        registry: DoorRegistry,
    ) -> None:
        self._get_settings = get_settings
        self._database = database
        self._clock = clock
        self._cleanup_tasks = BackgroundTasks()
        self.queue = DoorQueue(get_settings, database, clock, registry)
        self.watching = DoorWatching(database, clock, events, registry)

    async def play_door(
        self, door: Door, player: OnlinePlayer, *, is_watchable: bool
    ) -> DoorOutcome:
        """Connect `player` to `door`, and return as soon as they have left it.

        Cleanup runs in a background task, because the door may still be saving.
        """
        caller = player.caller
        player_id = player.player_id
        supports_ansi = not caller.is_plain
        occupant = Occupant(player_id, caller.handle or "", is_watchable=is_watchable)
        alias = await self._database.run_read(records.find_alias, player_id)
        if alias is None:
            alias = await self._database.run_scoped_write(
                Resource.DOORS, records.get_or_create_alias, player_id
            )
            with suppress(OSError):  # the database has the alias, and the ledger is a spare copy
                await asyncio.to_thread(records.append_to_alias_ledger, self._get_settings(), alias)
        try:
            run = await self._acquire_node(door, player, occupant)
            if isinstance(run, DoorBusy):
                return run
            self.queue.discard_ticket(player, door)
            try:
                outcome = await self._play_on_node(
                    run, caller, player_id, alias, supports_ansi, is_watchable
                )
            finally:
                self._cleanup_tasks.start_task(self._close_run(run, caller))
        except DoorError as error:
            await self._record_failure(door, caller, str(error))
            return DoorFailed(has_started=False)
        if isinstance(outcome, DoorCompleted) and outcome.has_unread_output:
            await hold_last_screen(
                caller, self._get_idle_timeout_seconds(door), supports_ansi=supports_ansi
            )
        return outcome

    async def close(self) -> None:
        """Wait for the cleanup of doors that are still saving."""
        await self._cleanup_tasks.wait_for_all()
        await self.watching.close()
        await self.queue.close()

    async def _close_run(self, run: DoorRun, caller: Caller) -> None:
        """Close `run`, and record a limit that the door exceeded after its caller had left."""
        await run.close()
        self.queue.request_poll()
        if error_message := await run.get_late_limit_error():
            await self._record_failure(run.door, caller, error_message)

    async def _acquire_node(
        self, door: Door, player: OnlinePlayer, occupant: Occupant
    ) -> DoorRun | DoorBusy:
        """Acquire a node, retrying for up to `_NODE_WAIT_TIMEOUT_SECONDS`.

        Retry only while the door is occupied by the same player's previous visit or by an
        exclusive run.
        """
        deadline = time.monotonic() + _NODE_WAIT_TIMEOUT_SECONDS
        while True:
            check_turn = partial(
                take_turn, door_code=door.code, call_id=player.call_id, now=self._clock()
            )
            run = await DoorRun.acquire_node(
                self._get_settings(), self._database, door, occupant, check_turn
            )
            if not isinstance(run, DoorBusy):
                return run
            is_temporary = any(
                other.is_exclusive or other.player_id == occupant.player_id
                for other in run.occupants
            )
            if not is_temporary or player.caller.has_ended or time.monotonic() > deadline:
                return run
            await asyncio.sleep(_RETRY_INTERVAL_SECONDS)

    async def _play_on_node(
        self,
        run: DoorRun,
        caller: Caller,
        player_id: int,
        alias: Alias,
        supports_ansi: bool,
        is_watchable: bool,
    ) -> DoorOutcome:
        door = run.door
        start_time = time.monotonic()
        started_at = self._clock()
        finished_event = asyncio.Event()
        seconds_used_by_door = await self._database.run_read(
            records.read_seconds_used, player_id, self._get_board_date()
        )
        time_limit_seconds = records.compute_seconds_left(door, seconds_used_by_door)
        if time_limit_seconds <= 0:
            return DailyLimitReached()
        if caller.remaining_seconds is not None:
            time_limit_seconds = min(time_limit_seconds, caller.remaining_seconds)
        row_count = _get_row_count(caller)
        bridge_config = BridgeConfig(
            door.encoding,
            supports_ansi,
            time_limit_seconds,
            self._get_idle_timeout_seconds(door),
            get_door_terminal_type(door),
            row_count,
        )
        visitor = await self._database.run_read(read_visitor, player_id)
        feed = LocalScreenFeed(door.encoding, row_count, is_watchable=is_watchable)
        bridge = Bridge(caller, bridge_config, feed.append_output)
        call_info = replace(
            build_call_info(self._get_settings(), self._clock(), alias),
            minutes_left=max(1, int(min(time_limit_seconds / 60, MAX_MINUTES))),
            supports_ansi=supports_ansi,
            row_count=row_count,
            level=visitor.level,
        )
        usage_task = asyncio.create_task(self._track_usage(door, player_id, bridge, finished_event))
        try:
            assert run.node.database_lease
            with self.watching.register_visit(run.node.database_lease.id, feed, bridge.show_notice):
                end_reason = await bridge.run(run.start(call_info, bridge))
        finally:
            finished_event.set()
            await usage_task
        log_event(
            log,
            "door",
            door=door.code,
            player=caller.handle,
            node=run.node.number,
            seconds=round(time.monotonic() - start_time),
            ending=end_reason,
        )
        if error_message := await run.get_run_error(end_reason, bridge):
            await self._record_failure(door, caller, error_message)
            if end_reason is DoorEndReason.EXITED:
                return DoorFailed(has_started=bridge.first_output_delay_seconds is not None)
        elif bridge.first_output_delay_seconds is not None and (
            bridge.key_count or end_reason is DoorEndReason.EXITED
        ):
            with suppress(StorageError):
                await self._database.run_scoped_write(
                    Resource.DOORS, records.clear_door_failure, door.code, started_at
                )
        has_exited = end_reason is DoorEndReason.EXITED
        return DoorCompleted(end_reason, has_exited and bridge.has_unread_output)

    async def _track_usage(
        self, door: Door, player_id: int, bridge: Bridge, finished_event: asyncio.Event
    ) -> None:
        """Store usage periodically until `finished_event` is set, if the door has sent output."""
        recorded_until = time.monotonic()
        unrecorded_visit_count = 1
        while True:
            await sleep_until_set(USAGE_FLUSH_INTERVAL_SECONDS, event=finished_event)
            is_finished = finished_event.is_set()
            seconds = ceil(time.monotonic() - recorded_until)
            if bridge.first_output_delay_seconds is not None:
                with suppress(StorageError):  # the next write then includes this interval
                    await self._database.run_write_for_players(
                        [player_id],
                        records.add_door_usage,
                        door.code,
                        player_id,
                        self._get_board_date(),
                        seconds,
                        unrecorded_visit_count,
                        self._clock(),
                    )
                    recorded_until += seconds
                    unrecorded_visit_count = 0
            if is_finished:
                return

    async def _record_failure(self, door: Door, caller: Caller, cause: str) -> None:
        log_event(log, "door-failed", door=door.code, player=caller.handle, cause=cause)
        with suppress(StorageError):
            await self._database.run_scoped_write(
                Resource.DOORS, records.record_door_failure, door.code, self._clock(), cause
            )

    def _get_idle_timeout_seconds(self, door: Door) -> float:
        return min(door.idle_minutes * 60, self._get_settings().limits.idle_seconds)

    def _get_board_date(self) -> date:
        return records.get_board_date(self._get_settings(), self._clock())


def _get_row_count(caller: Caller) -> int:
    if caller.transport == "web":  # the page shows a door at full size, whatever its window's
        return _MAX_ROW_COUNT
    if not caller.display.size:
        return CallInfo.row_count
    _, row_count = caller.display.size
    return min(max(row_count, _MIN_ROW_COUNT), _MAX_ROW_COUNT)
