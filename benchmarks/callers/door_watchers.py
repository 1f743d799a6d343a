"""The effect of watchers on a door player's round trip. It needs bubblewrap."""

import asyncio
import gc
import random
import socket
import time

from benchmarks.callers import load
from benchmarks.callers.board import BenchmarkBoard
from benchmarks.callers.client import TelnetClient
from benchmarks.callers.hosted_doors import configure_door, open_door_list
from benchmarks.callers.results import compute_percentile

WATCHER_COUNT = 20
MEAN_KEY_INTERVAL_SECONDS = 0.02

# Each key adds a coloured line, so the screen scrolls and every watcher's frame is a full one.
_DOOR_SCRIPT = r"""
stty raw -echo; printf ready
while read -rn1; do
    printf '\r\n\e[1;3%dmTurn %d: \e[0;32mthe orc hits you for %d damage, and you hit back.\e[0m>' \
        $((RANDOM % 8)) $((++turn)) $RANDOM
done
"""
_PERCENTILES = {"p50": 0.5, "p99": 0.99}


async def measure_door_watchers(temp_directory, options):
    """Time a player's keys alone, and then with watchers of whom one never reads."""
    board = BenchmarkBoard(temp_directory / "watchers")
    door_directory = temp_directory / "watched-door"
    door_directory.mkdir()
    configure_door(board, door_directory, kind="native", command=["bash", "-c", _DOOR_SCRIPT])
    with board.run_server() as server:
        player_handle, *watcher_handles = board.add_players(1 + WATCHER_COUNT)
        player = await TelnetClient.connect(server.port)
        await player.log_in(player_handle, "s", b"Door watchers")
        for keys, expected in ((b"w", b"allowed"), (b"q", b"LOBBY"), (b"d", b"DOORS")):
            await player.send_and_wait(keys, expected)
        await player.send_and_wait(b"1", b"ready")
        calm_timings = await _measure_round_trips(player, options.seconds)
        yield f"calm: {_format_percentiles(calm_timings)}"

        watchers = await load.run_with_concurrency_limit(
            lambda handle: _start_watching(server.port, handle), watcher_handles
        )
        frame_sizes = []
        for watcher in watchers:
            watcher.on_data = lambda data: frame_sizes.append(len(data))
        stalled_transport = watchers[0].transport
        stalled_socket = stalled_transport.get_extra_info("socket")
        stalled_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled_transport.pause_reading()
        timings = await _measure_round_trips(player, options.seconds)
        yield f"{WATCHER_COUNT} watchers, one never reading: {_format_percentiles(timings)}"
        for name, fraction in _PERCENTILES.items():
            ratio = compute_percentile(timings, fraction) / compute_percentile(
                calm_timings, fraction
            )
            yield f"  {name}: {ratio:.1f} times as long"
        frame_rate = len(frame_sizes) / (WATCHER_COUNT - 1) / options.seconds
        yield f"  {frame_rate:.1f} frames a second for each watcher"
        for client in (player, *watchers):
            client.transport.abort()


async def _start_watching(port, handle):
    client = await open_door_list(port, handle)
    await client.send_and_wait(b"1", b"Join the queue")
    await client.send_and_wait(b"w", b"damage")
    return client


async def _measure_round_trips(player, duration_seconds):
    """Press keys at random intervals, so that they are not in step with the watchers' frames."""
    rng = random.Random(1)
    timings = []
    gc.collect()
    gc.disable()  # a collection in this process would count as server latency
    deadline = time.monotonic() + duration_seconds
    while time.monotonic() < deadline:
        await asyncio.sleep(rng.uniform(0, 2 * MEAN_KEY_INTERVAL_SECONDS))
        timings.append(await player.send_and_wait(b"k", b">"))
    gc.enable()
    return timings


def _format_percentiles(timings):
    return ", ".join(
        f"{name} {compute_percentile(timings, fraction) * 1e6:,.0f} µs"
        for name, fraction in _PERCENTILES.items()
    )
