import asyncio

import pytest

from doorserver.utils.rate_limit import MAX_WORK_DELAY_SECONDS, WORK_BURST_SECONDS, WorkThrottle
from tests.support.board import TROVE_DEALS, encode_trove_moves, wait_until


def simulate_delays(cost_seconds, key_count, idle_seconds=0.0, busy_percent=10):
    """Return the delay before each of `key_count` keys that take `cost_seconds` to process."""
    now = 0.0
    delays = []
    throttle = WorkThrottle(busy_percent, now)
    for _ in range(key_count):
        now += idle_seconds
        delays.append(throttle.compute_delay_seconds(now))
        now += delays[-1]
        throttle.begin_work(now)
        now += cost_seconds
        throttle.finish_work(now)
    return delays


@pytest.mark.parametrize("cost_seconds", [0.001, 0.02, 0.09])
@pytest.mark.parametrize("busy_percent", [10, 50])
def test_continuous_work_is_throttled_to_busy_percent_after_burst(cost_seconds, busy_percent):
    delays = simulate_delays(
        cost_seconds, int(10 * WORK_BURST_SECONDS / cost_seconds), busy_percent=busy_percent
    )
    assert not any(delays[: int(WORK_BURST_SECONDS / cost_seconds) - 1])
    assert cost_seconds / (cost_seconds + delays[-1]) == pytest.approx(busy_percent / 100)


def test_auto_repeated_key_is_never_delayed():
    assert not any(simulate_delays(0.002, 100_000, idle_seconds=1 / 30))


def test_slow_keys_with_pauses_are_never_delayed():
    assert max(simulate_delays(5, 100, idle_seconds=MAX_WORK_DELAY_SECONDS)) == pytest.approx(0)


async def test_flooding_caller_is_throttled_without_delaying_others_and_ends_on_disconnect(server):
    ada = await server.log_in("Ada")
    bob = await server.log_in("Bob")
    flooding_caller = next(
        caller for caller in server.connection_manager.calls if caller.handle == "Bob"
    )
    flooding_caller.throttle = WorkThrottle(1, asyncio.get_running_loop().time())
    flooding_caller.throttle._balance_seconds = 0  # the burst allowance is used up
    await bob.type_and_expect("s" + "m" * 10_000, "Saved.")
    await ada.type_and_expect("1p" + encode_trove_moves(TROVE_DEALS[0]["par_line"]), "Score 25,200")
    assert len(flooding_caller._key_queue.pending) > 9_000
    await bob.close()
    await wait_until(lambda: flooding_caller not in server.connection_manager.calls)


async def test_tournament_moves_are_not_charged(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0", "quit")
    [caller] = server.connection_manager.calls
    initial_balance = caller.throttle._balance_seconds
    await ada.type_and_expect("\r\r\r", "26")
    assert caller.throttle._balance_seconds == initial_balance
