"""One server against two on a PostgreSQL database, with and without chat."""

import asyncio
import os
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

from sqlalchemy import func, select

from benchmarks.callers import load
from benchmarks.callers.board import BenchmarkBoard, estimate_hand_count
from benchmarks.callers.client import TelnetClient
from benchmarks.callers.processes import ServerProcess
from benchmarks.callers.results import measure_load
from doorserver.db.models import ChatLine

CHAT_LINES_PER_SECOND = 20
SPEAKER_COUNT = 50  # enough that none exceeds the default limit of 5 lines in 10 seconds


@contextmanager
def create_benchmark_database():
    """Yield the URL of a temporary database, or None if there is no cluster, and a description."""
    cluster_url = os.environ.get("TEST_POSTGRES_URL")
    if not cluster_url:
        yield None, "skipped: TEST_POSTGRES_URL is not set. Run this under scripts/with-postgres"
        return
    import psycopg

    database_name = f"benchmark_{os.getpid()}"
    with psycopg.connect(cluster_url, autocommit=True) as connection:
        (fsync,) = connection.execute("SHOW fsync").fetchone()
        connection.execute(f"CREATE DATABASE {database_name}")
        try:
            yield f"{cluster_url.rpartition('/')[0]}/{database_name}", f"fsync is {fsync}"
        finally:
            connection.execute(f"DROP DATABASE {database_name} WITH (FORCE)")


async def measure_postgresql(temp_directory, options):
    """Measure the same load on one server and on two, which share a PostgreSQL database."""
    caller_count = options.callers // 2
    with create_benchmark_database() as (url, description):
        if url is None:
            yield description
            return
        yield f"{description}; PostgreSQL's CPU is not counted"
        postmaster = _find_postmaster(url)
        hands_per_day = estimate_hand_count(2 * options.seconds)
        board = BenchmarkBoard(temp_directory / "postgresql", url, hands_per_day)
        calm_results = []
        for server_count in (1, 2):
            with ExitStack() as stack:
                servers = [stack.enter_context(board.run_server()) for _ in range(server_count)]
                ports = [server.port for server in servers]
                handles = board.add_players(caller_count)
                speakers = await _connect_speakers(ports, board.add_players(SPEAKER_COUNT))
                players = await load.connect_players(ports, handles, board.list_todays_deals())
                start_cpu_seconds = postmaster.get_cpu_seconds() if postmaster else 0
                calm = await measure_load(servers, players, options.seconds)
                calm_results.append(calm)
                yield f"{server_count} serving {caller_count:,} callers: {calm}"
                if postmaster:
                    cpu_seconds = postmaster.get_cpu_seconds() - start_cpu_seconds
                    move_seconds = cpu_seconds / len(calm.stats.move_latencies)
                    yield f"  PostgreSQL's own processes: CPU {move_seconds * 1e6:.0f} µs a move"
                initial_line_count = _count_chat_lines(board)
                chatting, _ = await asyncio.gather(
                    measure_load(servers, players, options.seconds),
                    _send_chat_lines(speakers, options.seconds),
                )
                yield f"  with chat at {CHAT_LINES_PER_SECOND} lines a second: {chatting}"
                yield (
                    f"  {_count_chat_lines(board) - initial_line_count:,} lines stored, with"
                    f" {SPEAKER_COUNT} in the room;"
                    f" p99 {chatting.p99_seconds / calm.p99_seconds:.2f} times calm"
                )
                load.disconnect_players(players)
                for speaker in speakers:
                    speaker.transport.abort()
    one, two = calm_results
    yield (
        f"two servers against one: CPU {two.cpu_seconds_per_move / one.cpu_seconds_per_move:.2f}"
        f" times, p99 {two.p99_seconds / one.p99_seconds:.2f} times"
    )


def _find_postmaster(url):
    """Return the parent of the cluster's processes, or None if it is not on this machine."""
    import psycopg

    with psycopg.connect(url) as connection, suppress(OSError):
        stat = Path(f"/proc/{connection.info.backend_pid}/stat").read_text()
        if "(postgres)" in stat:
            parent_pid = int(stat.rpartition(")")[2].split()[1])
            return ServerProcess(parent_pid, connection.info.port, None, 0)
    return None


async def _connect_speakers(ports, handles):
    port_cycle = cycle(ports)

    async def connect_speaker(handle):
        client = await TelnetClient.connect(next(port_cycle))
        await client.log_in(handle, "c", b"Say:")
        client.on_data = lambda _data: None
        return client

    return await load.run_with_concurrency_limit(connect_speaker, handles)


async def _send_chat_lines(speakers, duration_seconds):
    loop = asyncio.get_running_loop()
    start_time = loop.time()
    line_count = duration_seconds * CHAT_LINES_PER_SECOND
    for index, speaker in enumerate(islice(cycle(speakers), line_count)):
        await asyncio.sleep(start_time + index / CHAT_LINES_PER_SECOND - loop.time())
        speaker.transport.write(f"This is line {index} of the benchmark.\r".encode())


def _count_chat_lines(board):
    with board.open() as installation, installation.database.read() as db:
        return db.scalar(select(func.count()).select_from(ChatLine))
