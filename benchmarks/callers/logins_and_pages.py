"""The wait for a burst of logins, and for each web page."""

import asyncio
import time

import aiohttp

from benchmarks.callers.board import GAME_CODE
from benchmarks.callers.client import TelnetClient
from benchmarks.callers.history import clone_boards
from benchmarks.callers.processes import ProcessCpuClock
from benchmarks.callers.results import format_ms, format_timings
from doorserver.tournament.months.lifecycle import get_previous_month_start
from doorserver.utils.clock import read_system_clock
from doorserver.web.score_tables import TABLE_VIEWS

REQUESTS_PER_PAGE = 9


async def measure_logins(temp_directory, options):
    """Time callers who all connect at once, until each sees the lobby."""

    async def log_in(handle):
        client = await TelnetClient.connect(server.port)
        await client.log_in(handle, "", b"Goodbye")
        return client, time.perf_counter() - start_time

    for board in clone_boards(temp_directory, options, "logins"):
        handles = board.add_players(max(1, options.callers // 10))
        with board.run_server() as server:
            clock = ProcessCpuClock(server.pid)
            start_cpu_seconds = clock.get_cpu_seconds()
            start_time = time.perf_counter()
            clients, timings = zip(*await asyncio.gather(*map(log_in, handles)), strict=True)
            cpu_seconds = (clock.get_cpu_seconds() - start_cpu_seconds) / len(handles)
            for client in clients:
                client.transport.abort()
        yield (
            f"{board.label}, {len(handles):,} at once: {format_timings(timings)};"
            f" CPU {format_ms(cpu_seconds)} each"
        )


async def measure_web_pages(temp_directory, options):
    """Time each public page. The worst request is normally the first, which fills the caches."""
    last_month = f"{get_previous_month_start(read_system_clock().date().replace(day=1)):%Y-%m}"
    standings = f"/standings/{GAME_CODE}"
    paths = [
        *("/", "/sign-in", "/sign-up", "/terminal", "/healthz"),
        *(f"{standings}/{view}".rstrip("/") for view in TABLE_VIEWS if view != "ladder"),
        "/standings/triple-take/ladder",
        *(f"{standings}.json", f"{standings}/{last_month}", f"{standings}/{last_month}/skill"),
        *("/players/1", f"/players/1/{last_month}"),
    ]
    for board in clone_boards(temp_directory, options, "web-pages"):
        yield f"{board.label}:"
        with board.run_server() as server:
            clock = ProcessCpuClock(server.pid)
            base_url = f"http://127.0.0.1:{board.ports['web']}"
            async with aiohttp.ClientSession(base_url, raise_for_status=True) as session:
                for path in paths:
                    start_cpu_seconds = clock.get_cpu_seconds()
                    timings = [await _time_request(session, path) for _ in range(REQUESTS_PER_PAGE)]
                    cpu_seconds = (clock.get_cpu_seconds() - start_cpu_seconds) / len(timings)
                    yield f"  {path}: {format_timings(timings)}; CPU {format_ms(cpu_seconds)} each"


async def _time_request(session, path):
    start_time = time.perf_counter()
    async with session.get(path) as response:
        await response.read()
    return time.perf_counter() - start_time
