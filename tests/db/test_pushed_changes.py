"""Announcements between processes by LISTEN/NOTIFY, and the polls that replace a lost one."""

import asyncio
from contextlib import asynccontextmanager, suppress

import psycopg
import pytest
from sqlalchemy import update

from doorserver.community.calls import update_heartbeat
from doorserver.db.announcement_sender import CHANNEL_NAME_SQL
from doorserver.db.announcements import publish_message
from doorserver.db.change_monitor import ChangeMonitor
from doorserver.db.models import News, Player
from tests.support.board import wait_until
from tests.support.pgbouncer import run_pgbouncer
from tests.support.ports import find_unused_port

MONITOR_MODULE = "doorserver.db.change_monitor"


class Subscriber:
    """A process that records the messages and resynchronizations of the topic "test"."""

    def __init__(self, board):
        self.database = board.open_installation().database
        self.monitor = ChangeMonitor(self.database)
        self.messages = []
        self.resync_count = 0

    def count_resync(self):
        self.resync_count += 1

    async def wait_for_resync(self, write):
        """Call `write`, and wait for a resynchronization after it."""
        await self.database.poll_outside_writes()
        await asyncio.sleep(0)
        self.resync_count = 0
        write()
        await wait_until(lambda: self.resync_count)


@asynccontextmanager
async def run_subscriber(board):
    subscriber = Subscriber(board)
    changes = subscriber.database.changes
    await subscriber.database.poll_outside_writes()
    with changes.subscribe("test", subscriber.messages.append, subscriber.count_resync):
        task = asyncio.create_task(subscriber.monitor.run())
        try:
            yield subscriber
        finally:
            task.cancel()
            await asyncio.wait([task])


def publish_payload(database, payload, **options):
    with database.begin_transaction([]) as connection:
        publish_message(connection, "test", payload, **options)


@pytest.fixture
async def subscriber(postgres_board, monkeypatch):
    """Provide a listening process that ignores the writes to other tests' databases."""
    monkeypatch.setattr(f"{MONITOR_MODULE}.ANNOUNCEMENT_GRACE_SECONDS", 600)
    monkeypatch.setattr(f"{MONITOR_MODULE}.LISTENING_POLL_SECONDS", 0.02)
    monkeypatch.setattr(f"{MONITOR_MODULE}.POLL_SECONDS", 0.02)
    monkeypatch.setattr(f"{MONITOR_MODULE}.MIN_RETRY_SECONDS", 0.02)
    postgres_board.ensure_player("Ada")
    postgres_board.close()  # sends its announcement
    async with run_subscriber(postgres_board) as subscriber:
        await wait_until(lambda: subscriber.monitor.is_listening)
        publish_payload(postgres_board.installation.database, "ready")
        await wait_until(lambda: subscriber.messages)
        await subscriber.database.poll_outside_writes(600)
        subscriber.messages.clear()
        subscriber.resync_count = 0
        yield subscriber


async def test_committed_messages_arrive_whole_and_in_order(postgres_board, subscriber):
    database = postgres_board.installation.database
    payloads = [None, {"text": "'\"\\ \0 é 🂡 %s"}, "x" * 30_000, 1, 1]
    publish_payload(subscriber.database, "its own")
    with suppress(ZeroDivisionError), database.begin_transaction([]) as connection:
        publish_message(connection, "test", "rolled back")
        raise ZeroDivisionError
    with database.begin_transaction([]) as connection:
        publish_message(connection, "another topic", "unrelated")
    for payload in payloads:
        publish_payload(database, payload, is_urgent=False)
    await wait_until(lambda: len(subscriber.messages) >= len(payloads))
    assert (subscriber.messages, subscriber.resync_count) == (payloads, 0)


async def test_announced_write_changes_only_its_topics(postgres_board, subscriber):
    database = postgres_board.installation.database
    changes = subscriber.database.changes
    topics = ("players.muted", "players.handle", "hands", "calls")
    versions = {topic: changes.get_version([topic]) for topic in topics}
    with database.write([]) as db:
        update_heartbeat(db, postgres_board.clock(), "other", "serve")
    with database.write([1]) as db:
        db.execute(update(Player).values(muted=True))
        publish_message(db.connection(), "test")
    await wait_until(lambda: subscriber.messages)
    changed_topics = [topic for topic in topics if changes.get_version([topic]) > versions[topic]]
    assert changed_topics == ["players.muted"]


async def test_announced_writes_and_rollbacks_do_not_count_as_lost(postgres_board, subscriber):
    database = postgres_board.installation.database
    for _ in range(200):  # a concurrent test's write to another database counts as lost
        await subscriber.database.poll_outside_writes()
        version = subscriber.database.changes.get_version(["hands"])
        subscriber.messages.clear()
        with suppress(ZeroDivisionError), database.begin_transaction([]):
            raise ZeroDivisionError
        publish_payload(database, None)
        await wait_until(lambda: subscriber.messages)
        await subscriber.database.poll_outside_writes()
        if subscriber.database.changes.get_version(["hands"]) == version:
            return
    pytest.fail("Every announced write caused a resynchronization.")


async def test_exclusive_write_of_exiting_command_causes_resync(postgres_board, subscriber):
    assert postgres_board.run_command("user", "delete", "Ada", "--yes").exit_code == 0
    await wait_until(lambda: subscriber.resync_count)


async def test_lost_announcement_causes_resync(postgres_board, subscriber, monkeypatch):
    database = postgres_board.installation.database
    monkeypatch.setattr(f"{MONITOR_MODULE}.ANNOUNCEMENT_GRACE_SECONDS", 0.05)
    monkeypatch.setattr(database.announcement_sender, "_send_batch", lambda _: None)
    await subscriber.wait_for_resync(lambda: publish_payload(database, "lost"))
    assert (subscriber.messages, subscriber.monitor.is_listening) == ([], True)


async def test_malformed_notifications_are_ignored(postgres_board, postgres_url, subscriber):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        for payload in ("", "hello", "1 x y", "1 0 {", "1 0 5", '1 0 ["a",[[]]]'):
            connection.execute(f"SELECT pg_notify({CHANNEL_NAME_SQL}, %s)", [payload])
    publish_payload(postgres_board.installation.database, "valid")
    await wait_until(lambda: subscriber.messages)
    assert (subscriber.messages, subscriber.resync_count) == (["valid"], 0)


async def test_cut_listen_connection_causes_resync_and_reconnects(
    postgres_board, postgres_url, subscriber, caplog
):
    database = postgres_board.installation.database
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        terminated = connection.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND query LIKE 'LISTEN%'"
        )
        assert terminated.fetchall() == [(True,)]
    publish_payload(database, "missed")
    await wait_until(lambda: "the LISTEN connection failed" in caplog.text)
    await wait_until(lambda: subscriber.monitor.is_listening)
    await wait_until(lambda: subscriber.resync_count or subscriber.messages)
    publish_payload(database, "pushed")
    await wait_until(lambda: "pushed" in subscriber.messages)


async def test_sqlite_write_by_other_process_causes_resync(board):
    database = board.installation.database
    async with run_subscriber(board) as subscriber:

        def write_news():
            with database.write([]) as db:
                db.add(News(created_at=board.clock(), text="Hello"))
                publish_message(db.connection(), "test", "not delivered")

        await subscriber.wait_for_resync(write_news)
        assert subscriber.messages == []


def test_status_says_whether_changes_are_pushed(postgres_board, postgres_url, monkeypatch):
    board = postgres_board
    board.ensure_player("Ada")

    def read_status(url, listen_url=""):
        board.update_settings(database={"url": url, "listen_url": listen_url})
        status = board.run_command("status", "--json").json
        return status["changes"], " ".join(text for text in status["warnings"] if "polled" in text)

    assert read_status(postgres_url) == ("pushed", "")
    with run_pgbouncer(postgres_url) as pooled_url:
        assert read_status(pooled_url, postgres_url) == ("pushed", "")
        changes, warning = read_status(pooled_url)
        assert (changes, "set database.listen_url" in warning) == ("polled", True)
        monkeypatch.setattr(f"{MONITOR_MODULE}.PROBE_TIMEOUT_SECONDS", 0.2)
        other_database_url = f"{postgres_url.rpartition('/')[0]}/postgres"
        for listen_url in (pooled_url, other_database_url):
            changes, warning = read_status(postgres_url, listen_url)
            assert (changes, "did not arrive" in warning) == ("polled", True)
    unreachable_url = f"postgresql://door:hunter2@127.0.0.1:{find_unused_port()}/door"
    changes, warning = read_status(postgres_url, unreachable_url)
    assert (changes, "connection failed" in warning) == ("polled", True)
    assert "hunter2" not in warning


async def test_pgbouncer_is_polled_unless_listen_url_is_direct(
    postgres_board, postgres_url, caplog
):
    board = postgres_board
    with run_pgbouncer(postgres_url) as pooled_url:
        board.update_settings(database={"url": pooled_url})
        database = board.installation.database
        async with run_subscriber(board) as subscriber:
            await wait_until(lambda: "so set database.listen_url" in caplog.text)
            await subscriber.wait_for_resync(lambda: publish_payload(database, "polled"))
            assert (subscriber.messages, subscriber.monitor.is_listening) == ([], False)
        board.update_settings(database={"listen_url": postgres_url})
        async with run_subscriber(board) as subscriber:
            await wait_until(lambda: subscriber.monitor.is_listening)
            publish_payload(database, "pushed")
            await wait_until(lambda: "pushed" in subscriber.messages)
        board.close()
