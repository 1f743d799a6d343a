"""Tests that menus reuse a call's query results, but never after they have changed."""

from dataclasses import replace
from datetime import timedelta
from itertools import count

import pytest

from doorserver.db.change_feed import ChangeFeed
from doorserver.screens.session.call_cache import CallCache
from doorserver.tournament.play.api import read_play_status
from doorserver.utils.errors import StorageError
from tests.support.board import TROVE


class CountingLoader:
    """A cache with one entry, whose value is the number of times that it was loaded."""

    def __init__(self):
        self.changes = ChangeFeed()
        self.cache = CallCache(self.changes)
        self._load_counts = count(1)

    async def load_count(self):
        return next(self._load_counts)

    async def get_result(self, **options):
        return await self.cache.get_or_load("key", ["news"], self.load_count, **options)


async def test_result_is_loaded_again_only_after_its_topic_changes_or_it_is_invalid():
    loader = CountingLoader()
    assert await loader.get_result() == 1
    loader.changes.publish_topics(["calls"])
    assert await loader.get_result() == 1
    loader.changes.publish_topics(["news"])
    assert await loader.get_result() == 2
    loader.changes.publish_all_topics()
    assert await loader.get_result() == 3
    assert await loader.get_result(is_valid=lambda value: value != 3) == 4


async def test_error_is_not_cached():
    async def raise_error():
        raise StorageError("The database is gone.")

    loader = CountingLoader()
    with pytest.raises(StorageError):
        await loader.cache.get_or_load("key", ["news"], raise_error)
    assert await loader.get_result() == 1


async def test_outdated_result_is_reported_once_and_only_if_it_was_reused():
    loader = CountingLoader()
    await loader.get_result()
    loader.changes.publish_all_topics()
    assert not loader.cache.discard_outdated_results()
    assert await loader.get_result() == await loader.get_result() == 2
    assert not loader.cache.discard_outdated_results()
    loader.changes.publish_all_topics()
    assert loader.cache.discard_outdated_results()
    assert not loader.cache.discard_outdated_results()


def test_play_status_is_valid_only_for_its_day_and_settings(board):
    player_id = board.seed_month().ensure_player("Ada")
    tournament = replace(board.installation.tournaments[TROVE])
    now = board.clock()
    status = board.read(read_play_status, tournament, player_id, now)
    midnight = status.calendar.month.get_day_start(status.calendar.today + 1)
    assert status.is_valid_for(tournament, midnight - timedelta(seconds=1))
    assert not status.is_valid_for(tournament, midnight)
    assert not status.is_valid_for(tournament, now - timedelta(days=1))
    assert not status.is_valid_for(replace(tournament), now)
    tournament.settings = tournament.settings.model_copy(update={"make_up": False})
    assert not status.is_valid_for(tournament, now)
