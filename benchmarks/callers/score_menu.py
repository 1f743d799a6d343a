"""The latency of the Score Menu's tables, with a full month of hands."""

import asyncio
from datetime import timedelta

from benchmarks.callers.board import BenchmarkBoard
from benchmarks.callers.client import TelnetClient
from benchmarks.callers.results import format_timings
from doorserver.server.lifecycle import open_server

TABS = {"t": "today", "m": "month", "k": "skill", "c": "Champs", "r": "record", "b": "boards"}
# Each table is opened from this tab, which has no rows.
EMPTY_TAB_KEY = b"h"
# Over the repeats, this adds up to enough time for the skill query that the first one starts.
SETTLE_SECONDS = 0.25


async def measure_score_menu(temp_directory, options):
    """Time each table. The server runs in this process, so that its clock can be set to any day."""
    for player_count in (options.callers // 2, options.callers * 5):
        board = BenchmarkBoard(temp_directory / f"scores-{player_count}")
        handle = board.add_players(player_count)[0]
        month = board.seed_finished_hands()
        for day in (month.day_count - 2, month.day_count // 2):
            now = month.get_day_start(day) + timedelta(hours=23)
            with board.open(lambda now=now: now) as installation:
                async with open_server(installation) as (_, ports):
                    results = await _measure_tabs(ports["telnet"], handle)
            yield f"{player_count:,} players, {month.day_count - day} days banked: {results}"


async def _measure_tabs(port, handle):
    client = await TelnetClient.connect(port)
    await client.log_in(handle, "1s", b"tables")
    results = []
    for key, name in TABS.items():
        timings = []
        for _ in range(9):
            await client.send_and_wait(EMPTY_TAB_KEY, b"\x1b")
            await asyncio.sleep(SETTLE_SECONDS)
            timings.append(await client.send_and_wait(key.encode(), b"\x1b"))
        results.append(f"{name}: {format_timings(timings)}")
    client.transport.abort()
    return "; ".join(results)
