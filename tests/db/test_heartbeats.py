"""Another process's heartbeats invalidate no cache, and hide none of its other writes."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from doorserver.community.events import EventBus
from doorserver.community.presence import Presence
from doorserver.community.usage import UsageMeter
from doorserver.db import sqlite_write_detector
from doorserver.db.models import DoorLease, News
from doorserver.hosting.node_leases import LeaseRenewer, insert_lease


class Process:
    """A process that polls for outside writes, and has a node and two door leases."""

    def __init__(self, board, door_code):
        self._clock = board.clock
        self.database = board.open_installation().database
        usage_meter = UsageMeter(board.clock().date)
        events = EventBus(self.database)
        self._presence = Presence(self.database, events, board.clock, "serve", usage_meter)
        self._renewer = LeaseRenewer()
        with self.database.write([]) as db:
            for node in (1, 2):
                lease = DoorLease(
                    door=door_code,
                    node=node,
                    machine="test",
                    handle="Ada",
                    is_exclusive=False,
                    is_watchable=False,
                )
                self._renewer._leases.add(insert_lease(db, lease, 0))

    async def send_heartbeat(self):
        self._clock.now += timedelta(seconds=1)
        await self._presence.open()

    def renew_leases(self):
        self._renewer._renew_leases(self.database)

    def post_news(self):
        with self.database.write([]) as db:
            db.add(News(created_at=self._clock(), text="Hello"))

    async def poll_for_invalidation(self):
        version = self.database.changes.get_version(["hands"])
        await self.database.poll_outside_writes()
        return self.database.changes.get_version(["hands"]) != version


async def start_processes(board):
    processes = [Process(board, door_code) for door_code in ("lord", "teos")]
    for process in processes:
        await process.send_heartbeat()
    assert await processes[0].poll_for_invalidation()
    return processes


async def test_heartbeats_and_lease_renewals_invalidate_no_cache(multi_backend_board):
    poller, other = await start_processes(multi_backend_board)
    for _ in range(200):  # on PostgreSQL, a concurrent test's write to another database counts
        for process in (poller, other):
            await process.send_heartbeat()
        other.renew_leases()
        poller.post_news()
        if not await poller.poll_for_invalidation():
            return
    pytest.fail("Every poll after a heartbeat invalidated the caches.")


@pytest.mark.parametrize("sender_index", [0, 1])
async def test_write_beside_heartbeat_invalidates_caches(multi_backend_board, sender_index):
    processes = await start_processes(multi_backend_board)
    poller, other = processes
    await processes[sender_index].send_heartbeat()
    processes[sender_index].renew_leases()
    other.post_news()
    assert await poller.poll_for_invalidation()


async def test_own_heartbeat_after_forward_clock_step_hides_no_write(multi_backend_board):
    poller, other = await start_processes(multi_backend_board)
    multi_backend_board.clock.now += timedelta(hours=1)
    await poller.send_heartbeat()
    other.post_news()
    assert await poller.poll_for_invalidation()


async def test_other_programs_sqlite_write_beside_heartbeat_is_detected_later(board, monkeypatch):
    monkeypatch.setattr(sqlite_write_detector, "MAX_IGNORE_SECONDS", 0)
    poller, other = await start_processes(board)
    with closing(sqlite3.connect(other.database.url.database)) as connection, connection:
        connection.execute("DELETE FROM door_leases")
    await other.send_heartbeat()
    assert await poller.poll_for_invalidation()
