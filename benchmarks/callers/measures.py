"""Benchmarks of tournament play and of call set-up. Each yields lines of results."""

import asyncio
import socket
import statistics
import sys
import time
from pathlib import Path

from benchmarks.callers import load
from benchmarks.callers.board import BenchmarkBoard, estimate_hand_count
from benchmarks.callers.client import TelnetClient
from benchmarks.callers.processes import run_server_process
from benchmarks.callers.results import format_timings, measure_load

P99_TARGET_SECONDS = 0.025
MID_HAND_SECONDS = 15
MAX_CAPACITY_STEPS = 16
CHURN_ROUND_COUNT = 5


async def measure_moves(temp_directory, options):
    """Compare the baseline and the server at one rate. Report memory, bytes and database growth."""
    caller_count = options.callers
    script_path = Path(__file__).with_name("baseline.py")
    with run_server_process(sys.executable, script_path, log_path=temp_directory / "log") as server:
        players = await load.connect_baseline_players(server.port, caller_count)
        baseline = await measure_load([server], players, options.seconds)
        load.disconnect_players(players)
    yield f"baseline, {caller_count:,} callers: {baseline}"

    hands_per_day = estimate_hand_count(options.seconds)
    board = BenchmarkBoard(temp_directory / "moves", hands_per_day=hands_per_day)
    handles = board.add_players(caller_count)
    deals = board.list_todays_deals()
    half_count = caller_count // 2
    initial_bytes = board.get_database_bytes()
    with board.run_server() as server:
        ports = [server.port]
        # The first half fill the caches that all callers share.
        players = await load.connect_players(ports, handles[:half_count], deals, MID_HAND_SECONDS)
        half_kib = server.get_resident_kib()
        players += await load.connect_players(ports, handles[half_count:], deals, MID_HAND_SECONDS)
        kib_per_caller = (server.get_resident_kib() - half_kib) / (caller_count - half_count)
        initial_move_count = board.count_stored_moves()
        phases = [("in mid-hand", MID_HAND_SECONDS), ("as hands end", options.seconds)]
        for phase, duration_seconds in phases:
            result = await measure_load([server], players, duration_seconds)
            ratio = result.cpu_seconds_per_move / baseline.cpu_seconds_per_move
            yield f"door, {caller_count:,} callers {phase}: {result}"
            yield f"  CPU: {ratio:.1f} times the baseline's, {result.stats.hand_count} new hands"
        move_count = board.count_stored_moves()
        total_mib = server.get_resident_kib(include_children=True) / 1024
        load.disconnect_players(players)
    yield f"  moves stored: {move_count - initial_move_count:,}"
    yield f"  bytes for a move: median {statistics.median(result.stats.response_sizes):.0f}"
    yield f"  memory: {kib_per_caller:.1f} KiB for each further caller; {total_mib:.0f} MiB in all"
    hand_count = caller_count + result.stats.hand_count
    hand_bytes = (board.get_database_bytes() - initial_bytes) / hand_count
    yield f"  database: {hand_bytes:,.0f} bytes a hand, at {move_count / hand_count:.0f} moves"


async def measure_hand_ends(temp_directory, options):
    """Measure callers who end a hand, see its result and deal the next, once a second."""
    caller_count = options.callers // 20
    board = BenchmarkBoard(temp_directory / "hand-ends", hands_per_day=20)
    with board.run_server() as server:
        handles = board.add_players(caller_count)
        players = await load.connect_hand_ending_players(server.port, handles)
        await measure_load([server], players, 2)  # warms the caches
        result = await measure_load([server], players, 16)
        load.disconnect_players(players)
    yield f"{caller_count:,} hands a second, each ended, shown and dealt: {result}"


async def measure_capacity(temp_directory, options):
    """Add callers until the p99 latency exceeds `P99_TARGET_SECONDS`."""
    board = BenchmarkBoard(temp_directory / "capacity", hands_per_day=16)
    deals = board.list_todays_deals()
    players = []
    with board.run_server() as server:
        for _ in range(MAX_CAPACITY_STEPS):
            handles = board.add_players(options.callers // 8)
            players += await load.connect_players([server.port], handles, deals)
            result = await measure_load([server], players, options.seconds // 2)
            yield f"{len(players):,} callers: {result}"
            if result.stats.unanswered_count or result.p99_seconds > P99_TARGET_SECONDS:
                break
        load.disconnect_players(players)


async def measure_startup(temp_directory, _options):
    """Measure the time from process start to listening, and from connecting to the title."""
    board = BenchmarkBoard(temp_directory / "starting")
    listen_timings = []
    startup_timings = []
    for _ in range(5):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            _, free_port = listener.getsockname()
        with board.run_server(free_port) as server:
            listen_timings.append(server.listen_seconds)
            startup_timings.append(server.startup_seconds)
    yield f"start to telnet answering: {format_timings(listen_timings)}"
    yield f"start to the web too: {format_timings(startup_timings)}"
    with board.run_server() as server:
        timings = [await _measure_title(server.port, is_silent=False) for _ in range(200)]
        yield f"title, a terminal that answers: {format_timings(timings)}"
        timings = [await _measure_title(server.port, is_silent=True) for _ in range(5)]
        yield f"title, a silent client: {format_timings(timings)}"


async def _measure_title(port, is_silent):
    """Return the seconds from connecting to `port` until the title screen's prompt."""
    start_time = time.perf_counter()
    client = await TelnetClient.connect(port, is_silent)
    await client.send_and_wait(b"", b"Handle:")
    elapsed_seconds = time.perf_counter() - start_time
    client.transport.abort()
    return elapsed_seconds


async def measure_churn(temp_directory, options):
    """Measure memory and open files over calls that log in, make a move and disconnect."""
    board = BenchmarkBoard(temp_directory / "churn")
    handles = board.add_players(100)

    async def run_short_call(index):
        client = await TelnetClient.connect(server.port)
        await client.start_hand(handles[index % len(handles)])
        await client.send_and_wait(b"\rh", b"close help")
        client.transport.abort()

    with board.run_server() as server:
        for round_number in range(1, CHURN_ROUND_COUNT + 1):
            await load.run_with_concurrency_limit(run_short_call, range(options.callers))
            await asyncio.sleep(1)
            call_count = round_number * options.callers
            file_count = len(list(Path(f"/proc/{server.pid}/fd").iterdir()))
            resident_mib = server.get_resident_kib() / 1024
            yield f"after {call_count:,} calls: {resident_mib:.1f} MiB, {file_count} open files"
