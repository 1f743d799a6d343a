"""The queue for a busy door, in which callers of all servers wait in order.

The first entries, as many as the door has free nodes, have their turn, and nobody behind them may
take those nodes. Each process times the reservations of its own callers.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import ceil

from doorserver.community.presence import OnlinePlayer
from doorserver.db.database import Database
from doorserver.hosting import queue_entries
from doorserver.hosting.door_config import Door
from doorserver.hosting.nodes import Occupant, count_free_nodes, list_occupants_by_door
from doorserver.hosting.registry import DoorRegistry
from doorserver.settings import Settings
from doorserver.utils.async_utils import sleep_until_set
from doorserver.utils.clock import Clock
from doorserver.utils.errors import StorageError

# How long a free node is held for the caller whose turn it is.
RESERVATION_SECONDS = 120.0
REMINDER_INTERVAL_SECONDS = 30.0
# Only a process that has a waiting caller polls.
POLL_INTERVAL_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass(eq=False)
class QueueTicket:
    """The state of one of this process's waiting callers, as of the latest poll."""

    player: OnlinePlayer
    door: Door
    position: int  # from 1
    occupants: list[Occupant]
    reservation_deadline: float | None = None  # monotonic; None until it is the caller's turn
    next_reminder_time: float = 0

    @property
    def has_turn(self) -> bool:
        return self.reservation_deadline is not None


class DoorQueue:
    """This process's waiting callers. A call waits for at most one door."""

    def __init__(
        self,
        get_settings: Callable[[], Settings],
        database: Database,
        clock: Clock,
        registry: DoorRegistry,
    ) -> None:
        self._get_settings = get_settings
        self._database = database
        self._clock = clock
        self._registry = registry
        self._tickets: dict[int, QueueTicket] = {}  # by call id
        self._poll_task: asyncio.Task[None] | None = None
        self._poll_requested = asyncio.Event()

    def find_ticket(self, player: OnlinePlayer) -> QueueTicket | None:
        return self._tickets.get(player.call_id)

    async def join_queue(
        self, player: OnlinePlayer, door: Door, occupants: list[Occupant]
    ) -> QueueTicket:
        """Put `player` last in the queue of `door`, and take them out of any other."""
        position = await self._database.run_write_for_players(
            [player.player_id], queue_entries.insert_entry, door.code, player.call_id, self._clock()
        )
        return self._add_ticket(QueueTicket(player, door, position, occupants))

    async def resume_ticket(self, player: OnlinePlayer) -> None:
        """Give the browser call of `player` the entry of their previous one, if it still counts."""
        player_id = player.player_id
        now = self._clock()
        if not await self._database.run_read(queue_entries.find_resumable_entry, player_id, now):
            return
        entry = await self._database.run_write_for_players(
            [player_id], queue_entries.transfer_entry, player_id, player.call_id, now
        )
        if entry is None:
            return
        door = (await self._registry.load_doors()).get(entry.door_code)
        if door is None:
            return
        occupants = (await self._registry.list_occupants([door]))[door.code]
        self._add_ticket(QueueTicket(player, door, entry.position, occupants))

    def _add_ticket(self, ticket: QueueTicket) -> QueueTicket:
        self._tickets[ticket.player.call_id] = ticket
        self.request_poll()
        if self._poll_task is None:
            self._poll_task = asyncio.create_task(self._run())
        return ticket

    async def leave_queue(self, ticket: QueueTicket) -> None:
        player = ticket.player
        await self._database.run_write_for_players(
            [player.player_id], queue_entries.delete_entry, ticket.door.code, player.call_id
        )
        self.discard_ticket(player, ticket.door)

    def discard_ticket(self, player: OnlinePlayer, door: Door) -> None:
        """Stop tracking `player`, whose entry for `door` has been deleted or no longer counts."""
        ticket = self.find_ticket(player)
        if ticket and ticket.door.code == door.code:
            del self._tickets[player.call_id]
            player.caller.wake_reader()
            self.request_poll()

    def request_poll(self) -> None:
        self._poll_requested.set()

    async def close(self) -> None:
        self._tickets.clear()
        self.request_poll()
        if self._poll_task:
            await self._poll_task

    async def _run(self) -> None:
        while self._tickets:
            self._poll_requested.clear()
            try:
                with suppress(StorageError):  # `OutageLogger` logs it
                    await self._poll_queues()
            except Exception:
                log.exception("Polling the door queues of %d callers failed", len(self._tickets))
            await sleep_until_set(POLL_INTERVAL_SECONDS, event=self._poll_requested)
        self._poll_task = None

    async def _poll_queues(self) -> None:
        tickets = list(self._tickets.values())
        doors = await self._registry.load_doors()
        call_ids_by_door, leases_by_door = await self._database.run_read(
            queue_entries.read_queues_and_leases, self._clock()
        )
        occupants_by_door = await asyncio.to_thread(
            list_occupants_by_door, self._get_settings(), doors.values(), leases_by_door
        )
        for ticket in tickets:
            player = ticket.player
            code = ticket.door.code
            call_ids = call_ids_by_door[code]
            if ticket is not self.find_ticket(player):
                continue
            if player.caller.has_ended:
                self.discard_ticket(player, ticket.door)
            elif code not in doors:
                await self._remove_from_queue(ticket, f"{ticket.door.name} is no longer open.")
            elif player.call_id in call_ids:  # otherwise this server's heartbeat is late
                ticket.door = doors[code]
                position = call_ids.index(player.call_id) + 1
                await self._update_ticket(ticket, position, occupants_by_door[code])

    async def _update_ticket(
        self, ticket: QueueTicket, position: int, occupants: list[Occupant]
    ) -> None:
        has_turn = position <= count_free_nodes(ticket.door, occupants)
        if (position, occupants, has_turn) != (ticket.position, ticket.occupants, ticket.has_turn):
            ticket.player.caller.wake_reader()
        ticket.position = position
        ticket.occupants = occupants
        if not has_turn:
            ticket.reservation_deadline = None  # maintenance has taken the door, if it was set
        elif ticket.reservation_deadline is None:
            await self._start_reservation(ticket)
        elif time.monotonic() >= ticket.reservation_deadline:
            await self._remove_from_queue(ticket, f"You missed your turn in {ticket.door.name}.")
        elif time.monotonic() >= ticket.next_reminder_time:
            _announce_turn(ticket, ticket.reservation_deadline - time.monotonic())

    async def _start_reservation(self, ticket: QueueTicket) -> None:
        listing = await self._registry.find_door(ticket.door.code, ticket.player.player_id)
        if listing is None or not listing.is_open:
            await self._remove_from_queue(ticket, f"{ticket.door.name} is no longer open.")
        elif ticket is self.find_ticket(ticket.player):
            ticket.reservation_deadline = time.monotonic() + RESERVATION_SECONDS
            _announce_turn(ticket, RESERVATION_SECONDS)
            ticket.player.caller.wake_reader()

    async def _remove_from_queue(self, ticket: QueueTicket, reason: str) -> None:
        await self.leave_queue(ticket)
        ticket.player.caller.show_urgent_notice(f"{reason} You have left its queue.")


def _announce_turn(ticket: QueueTicket, remaining_seconds: float) -> None:
    ticket.next_reminder_time = time.monotonic() + REMINDER_INTERVAL_SECONDS
    ticket.player.caller.show_urgent_notice(
        f"It is your turn in {ticket.door.name}. Open it within {ceil(remaining_seconds)} seconds."
    )
