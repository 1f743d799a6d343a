import asyncio

import pytest

from doorserver.db import cached_queries
from doorserver.db.cached_queries import CachedQuery, refresh_if_stale
from doorserver.utils.errors import StorageError

pytestmark = pytest.mark.quick


@pytest.fixture
def query_results(query_cache_ttl):
    """Return a queue from which each query takes its result or exception."""
    query_cache_ttl(3600)
    return asyncio.Queue()


@pytest.fixture
def cached_query(query_results):
    async def run_query():
        if isinstance(result := await query_results.get(), Exception):
            raise result
        return result

    return CachedQuery(run_query)


async def test_readers_share_one_query_and_value_survives_storage_error(
    query_results, cached_query
):
    for result in (StorageError("gone"), "first", StorageError("gone again")):
        query_results.put_nowait(result)
    with pytest.raises(StorageError, match="gone"):
        await cached_query.get(lambda: None)
    cached_query.mark_stale()
    assert await asyncio.gather(cached_query.get(), cached_query.get()) == ["first", "first"]
    cached_query.mark_stale()
    with pytest.raises(StorageError, match="again"):
        await cached_query.get()
    assert await cached_query.get(lambda: None) == "first"


async def test_slow_query_does_not_block_reader_and_calls_on_refresh(query_results):
    refreshed = asyncio.Event()
    slow_query = CachedQuery(query_results.get, is_slow=True)
    await refresh_if_stale(slow_query, on_refresh=refreshed.set)
    assert slow_query.read_at is None
    for old_value, new_value in ((None, "first"), ("first", "second")):
        if old_value:
            slow_query.mark_stale()
            assert await slow_query.get(refreshed.set) == old_value
        refreshed.clear()
        query_results.put_nowait(new_value)
        await asyncio.wait_for(refreshed.wait(), 30)
        assert await slow_query.get(refreshed.set) == new_value


async def test_patch_survives_refresh_that_started_before_it(query_results, cached_query):
    query_results.put_nowait({"Ada": 0})
    await cached_query.get()
    cached_query.mark_stale()
    await cached_query.get(lambda: None)
    cached_query.patch_value(lambda points: points.update(Ada=100))
    assert cached_query.value == {"Ada": 100}
    query_results.put_nowait({"Ada": 0, "Bob": 5})
    assert await cached_query.get() == {"Ada": 100, "Bob": 5}


async def test_back_to_back_refresh_registers_no_callback(query_results, cached_query):
    query_results.put_nowait("first")
    await cached_query.get()
    cached_query.refresh_at = 0
    assert await cached_query.get(lambda: None) == "first"
    refresh_task = cached_query.refresh_task
    cached_query.stale_at = cached_query.refresh_started_at + 1e-9  # the refresh is overdue
    assert await cached_query.get(lambda: None) == "first"
    assert not cached_query.refresh_callbacks
    query_results.put_nowait("second")
    await refresh_task
    assert await cached_query.get() == "second"


def test_staleness_plus_poll_interval_is_under_two_seconds():
    assert cached_queries.STALE_AFTER_SECONDS + 1.05 * cached_queries.SCREEN_REFRESH_SECONDS < 2
