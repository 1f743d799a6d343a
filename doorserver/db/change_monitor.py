"""Applies other processes' writes to this process's change feed.

On PostgreSQL it listens for their announcements, and polls only to detect a lost one. On SQLite,
and while LISTEN does not work, it polls more often, and any outside write but a heartbeat changes
every topic.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from doorserver.db.announcement_sender import CHANNEL_NAME_SQL, AnnouncementSender
from doorserver.db.announcements import Batch, BatchDecoder
from doorserver.db.database import Database
from doorserver.db.engines import build_connection_parameters
from doorserver.utils.errors import StorageError

# Short enough for interactive chat between processes, and cheap enough to poll continuously.
POLL_SECONDS = 0.25
LISTENING_POLL_SECONDS = 1.0
# How long after a transaction has been seen to finish its announcement counts as lost.
ANNOUNCEMENT_GRACE_SECONDS = 0.9
PROBE_INTERVAL_SECONDS = 5.0
PROBE_TIMEOUT_SECONDS = 3.0
# The delay before listening again doubles after each consecutive failure.
MIN_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 30.0

log = logging.getLogger(__name__)


class ListenError(Exception):
    """Notifications cannot be received. The message is the cause, without a final period."""


class ChangeMonitor:
    """Listens and polls for the outside writes to `database`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.is_listening = False

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._poll_continuously())
            if sender := self._database.announcement_sender:
                tasks.create_task(self._listen_continuously(sender))

    async def _poll_continuously(self) -> None:
        while True:
            await asyncio.sleep(LISTENING_POLL_SECONDS if self.is_listening else POLL_SECONDS)
            grace_seconds = ANNOUNCEMENT_GRACE_SECONDS if self.is_listening else 0
            try:
                with suppress(StorageError):  # `OutageLogger` logs it
                    await self._database.poll_outside_writes(grace_seconds)
            except Exception:
                log.exception("Polling for other processes' writes failed")

    async def _listen_continuously(self, sender: AnnouncementSender) -> None:
        retry_seconds = MIN_RETRY_SECONDS
        is_failure_logged = False
        while True:
            try:
                async with aclosing(_receive_batches(self._database, sender)) as batches:
                    async for batch in batches:
                        if not self.is_listening:
                            if is_failure_logged:
                                log.info("Other servers' changes are pushed again.")
                            is_failure_logged = False
                            retry_seconds = MIN_RETRY_SECONDS
                            await self._database.poll_outside_writes()  # for what was missed
                            self.is_listening = True
                        if batch.sender_id != sender.sender_id:
                            self._apply_batch(batch)
            except ListenError as error:
                if not is_failure_logged:
                    log.warning("%s", format_polling_warning(error))
                is_failure_logged = True
            except StorageError:
                pass  # `OutageLogger` logs it
            except Exception:
                log.exception("Receiving other processes' announcements failed")
            self.is_listening = False
            await asyncio.sleep(retry_seconds)
            retry_seconds = min(2 * retry_seconds, MAX_RETRY_SECONDS)

    def _apply_batch(self, batch: Batch) -> None:
        changes = self._database.changes
        tracker = self._database.transaction_tracker
        for announcement in batch.announcements:
            if announcement.topics is None:
                changes.publish_all_topics()
            else:
                changes.publish_topics(announcement.topics)
            for topic, payload_json in announcement.messages:
                changes.deliver_message(topic, payload_json)
            tracker.mark_known(announcement.transaction_id)
        tracker.mark_known(batch.transaction_id)


async def check_listening(database: Database) -> None:
    """Raise `ListenError` unless a notification to this process arrives. Do nothing on SQLite."""
    if sender := database.announcement_sender:
        async with aclosing(_receive_batches(database, sender)) as batches:
            await anext(batches)


def format_polling_warning(error: ListenError) -> str:
    return f"Other servers' changes are polled for, not pushed: {error}."


async def _receive_batches(
    database: Database, sender: AnnouncementSender
) -> AsyncGenerator[Batch, None]:
    """Yield every batch from the first of `sender`'s own, which proves that the channel works.

    Raise `ListenError` if the connection fails, or if a periodic probe does not arrive.
    """
    import psycopg
    from psycopg import sql

    channel_name = await database.run_read(
        lambda db: db.connection().exec_driver_sql(f"SELECT {CHANNEL_NAME_SQL}").scalar_one()
    )
    parameters = build_connection_parameters(database.listen_url or database.url)
    decoder = BatchDecoder()
    is_verified = False
    try:
        async with await psycopg.AsyncConnection.connect(**parameters) as connection:
            # A pooler reports a process id of its own. In transaction mode, it would leave the
            # LISTEN on a server connection that it then gives to other clients.
            cursor = await connection.execute("SELECT pg_backend_pid()")
            is_pooled = await cursor.fetchone() != (connection.info.backend_pid,)
            if is_pooled and not database.listen_url:
                raise ListenError(
                    "database.url names a connection pooler, so set database.listen_url to a"
                    " direct connection to PostgreSQL"
                )
            await connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel_name)))
            while True:
                sender.send_probe()
                has_received_own_batch = False
                timeout_seconds = PROBE_INTERVAL_SECONDS if is_verified else PROBE_TIMEOUT_SECONDS
                async with aclosing(connection.notifies(timeout=timeout_seconds)) as notifications:
                    async for notification in notifications:
                        batch = decoder.decode_payload(notification.payload)
                        if batch and batch.sender_id == sender.sender_id:
                            is_verified = has_received_own_batch = True
                        if batch and is_verified:
                            yield batch
                if not has_received_own_batch:
                    raise ListenError(
                        f"a test notification did not arrive within {timeout_seconds:g} seconds."
                        " database.listen_url must be a direct connection to the board's database"
                    )
    except psycopg.Error as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ListenError(f"the LISTEN connection failed: {cause}") from error
