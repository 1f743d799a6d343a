"""Updates this process's standings with the scores that other processes have stored.

Their messages name the changed scores, whose current values are then read. Values in a message
could be older than those of a later write by another process, and would overwrite them.
"""

import asyncio
import logging
from collections.abc import Callable, Collection

from sqlalchemy import Connection

from doorserver.db.announcements import publish_message
from doorserver.db.database import Database
from doorserver.tournament.standings.score_changes import ScoreChange, ScoreKey, read_score_changes
from doorserver.tournament.standings.store import STANDINGS_TOPICS
from doorserver.utils.errors import StorageError

MIN_READ_INTERVAL_SECONDS = 0.25
_SCORES_TOPIC = "scores"

#: Receives the changes, and the version of `STANDINGS_TOPICS` from before they were read.
ScorePublisher = Callable[[list[ScoreChange], int], None]

log = logging.getLogger(__name__)


def announce_scores(connection: Connection, keys: Collection[ScoreKey]) -> None:
    """Tell other processes that the transaction of `connection` may have changed `keys`."""
    publish_message(connection, _SCORES_TOPIC, list(keys), is_urgent=False)


async def follow_outside_scores(database: Database, publish_changes: ScorePublisher) -> None:
    """Call `publish_changes` for the scores that other processes announce, until cancelled."""
    loop = asyncio.get_running_loop()
    pending_keys: set[ScoreKey] = set()
    has_pending_keys = asyncio.Event()

    def add_keys(rows: list[list[int]]) -> None:
        pending_keys.update(map(ScoreKey._make, rows))
        has_pending_keys.set()

    def read_changes(keys: list[ScoreKey]) -> None:
        version = database.changes.get_version(STANDINGS_TOPICS)
        with database.read() as db:
            score_changes = read_score_changes(db.connection(), keys)
        loop.call_soon_threadsafe(publish_changes, score_changes, version)

    # A resynchronization needs no callback, since it reloads the standings.
    with database.changes.subscribe(_SCORES_TOPIC, add_keys):
        while True:
            await has_pending_keys.wait()
            has_pending_keys.clear()
            keys = list(pending_keys)
            pending_keys.clear()
            try:
                # On the writer thread, so that it is published in order with this process's groups.
                await loop.run_in_executor(database.write_executor, read_changes, keys)
            except Exception as error:
                database.changes.publish_topics(STANDINGS_TOPICS)
                if not isinstance(error, StorageError):  # `OutageLogger` logs that
                    log.exception("Reading %d changed scores failed", len(keys))
            await asyncio.sleep(MIN_READ_INTERVAL_SECONDS)
