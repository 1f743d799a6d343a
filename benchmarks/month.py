"""Time the shuffle of a month, and a caller's moves during it: python benchmarks/month.py"""

import argparse
import asyncio
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from sqlalchemy import func, select

from doorserver.db.models import StoredDeal
from doorserver.games.catalogue import load_installed_games
from doorserver.maintenance.jobs import SHUFFLE_JOB, find_months_to_shuffle
from doorserver.server.lifecycle import LISTENER_MODULES, open_server
from doorserver.services.installation import open_installation
from doorserver.settings import load_settings
from doorserver.tournament.workers import WorkerPool

MAX_SHUFFLE_SECONDS = 10
# A month of 31 days. The next is shuffled only near its end.
EARLY_IN_MONTH = datetime(2027, 3, 9, 12, tzinfo=UTC)
LATE_IN_MONTH = datetime(2027, 3, 30, 12, tzinfo=UTC)
TELNET_ONLY_ENVIRON = {
    f"DOORSERVER_{name.upper()}__ENABLED": str(name == "telnet") for name in LISTENER_MODULES
}
ENVIRON = TELNET_ONLY_ENVIRON | {
    "DOORSERVER_TELNET__PORT": "0",
    "DOORSERVER_BOARD__TIMEZONE": "UTC",
}
BASELINE_MOVE_COUNT = 100
MOVE_INTERVAL_SECONDS = 0.03
TIMEOUT_SECONDS = 120


def get_cpu_seconds():
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def measure_shuffle(installation):
    """Shuffle an empty board's month, and return the seconds, including worker start-up."""
    start_time = time.perf_counter()
    start_cpu_seconds = get_cpu_seconds()
    list(SHUFFLE_JOB.run(installation, lambda *_: None))
    seconds = time.perf_counter() - start_time
    while multiprocessing.active_children():  # a worker's time is counted once it has ended
        time.sleep(0.01)
    cpu_seconds = get_cpu_seconds() - start_cpu_seconds
    with installation.database.read() as db:
        proved_count = db.scalar(select(func.count()).where(StoredDeal.proved))
    print(f"{proved_count} proved deals in {seconds:.1f} s, using {cpu_seconds:.1f} s of CPU")
    return seconds


async def measure_moves(installation, clock):
    """Time one caller's draws, before and while the server shuffles the next month."""
    async with (
        asyncio.timeout(TIMEOUT_SECONDS),
        open_server(installation) as (connection_manager, ports),
    ):
        reader, writer = await asyncio.open_connection("127.0.0.1", ports["telnet"])

        async def send_and_wait(keys, expected=b"Q=quit"):
            await asyncio.sleep(MOVE_INTERVAL_SECONDS)
            start_time = time.perf_counter()
            writer.write(keys)
            await reader.readuntil(expected)
            return (time.perf_counter() - start_time) * 1000

        await send_and_wait(b"", b"Handle:")
        await send_and_wait(b"new\rAda\rcorrect horse\rcorrect horse\r1p")
        idle_timings = [await send_and_wait(b"\r") for _ in range(BASELINE_MOVE_COUNT)]
        busy_timings = []
        clock.now = LATE_IN_MONTH
        connection_manager.services.scheduler.request_run()
        while await installation.database.run_read(
            find_months_to_shuffle, installation, LATE_IN_MONTH
        ):
            busy_timings.append(await send_and_wait(b"\r"))
        writer.close()
    for name, timings in (("quiet", idle_timings), ("shuffling", busy_timings)):
        print(
            f"A stored move, {name}: median {statistics.median(timings):.1f} ms,"
            f" worst {max(timings):.0f} ms of {len(timings)}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=5)
    month_count = parser.parse_args().months
    timings = []
    clock = SimpleNamespace(now=EARLY_IN_MONTH)
    for _ in range(month_count):
        with tempfile.TemporaryDirectory() as directory:
            settings = load_settings(Path(directory), games=load_installed_games(), environ=ENVIRON)
            with open_installation(settings, lambda: clock.now) as installation:
                timings.append(measure_shuffle(installation))
                if len(timings) == month_count:
                    asyncio.run(measure_moves(installation, clock))
    print(
        f"Wall time on {WorkerPool(timeout_seconds=1).worker_count} cores:"
        f" median {statistics.median(timings):.1f} s, worst {max(timings):.1f} s"
    )
    if max(timings) > MAX_SHUFFLE_SECONDS:
        sys.exit(f"Missed the target of {MAX_SHUFFLE_SECONDS} s.")


if __name__ == "__main__":
    main()
