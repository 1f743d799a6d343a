"""Benchmarks of hosted doors. They need bubblewrap, and the DOS door needs DOSBox and nasm."""

import asyncio
import json
import shutil
import statistics
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from benchmarks.callers import load
from benchmarks.callers.board import BenchmarkBoard, estimate_hand_count
from benchmarks.callers.client import TelnetClient
from benchmarks.callers.processes import run_server_process
from benchmarks.callers.results import format_timings, measure_load
from tests.support.hosting import find_pids_in_directory

DOOR_CALLER_COUNT = 50
CARD_PLAYER_COUNT = 100
LAUNCH_COUNT = 10
KEYS_PER_SECOND = 1000  # the echo benchmark sends this many keys for each of `--seconds`
ECHO_COMMAND = ["sh", "-c", "stty raw -echo; printf ready; exec cat 2>/dev/null"]

_DOS_SOURCE_DIRECTORY = Path(__file__).parents[2] / "tests" / "hosting" / "doors"
_DOS_SOURCE_NAMES = {"polling the UART": "echo.asm", "polling the FOSSIL": "fossil_echo.asm"}
_IDLE_SECONDS = 5
_ESCAPE_SEQUENCE = b"\x0f" * 3


class EchoResult(NamedTuple):
    cpu_seconds: float  # the server's, for each key
    round_trip_seconds: float  # the median

    def __str__(self):
        return (
            f"CPU {self.cpu_seconds * 1e6:.0f} µs a key;"
            f" round trip p50 {self.round_trip_seconds * 1e6:.0f} µs"
        )


async def measure_hosted_doors(temp_directory, options):
    """Compare a door with a bare relay, time its launch, and measure its effect on card players."""
    door_caller_count = min(DOOR_CALLER_COUNT, options.callers)
    node_count = door_caller_count + 1
    command = (sys.executable, Path(__file__).with_name("bare_relay.py"), *ECHO_COMMAND)
    with run_server_process(*command, log_path=temp_directory / "log") as relay:
        client = await TelnetClient.connect(relay.port, is_silent=True)
        await client.send_and_wait(b"", b"ready")
        baseline = await _measure_echoes(relay, client, options.seconds)
    yield f"bare relay: {baseline}"

    hands_per_day = estimate_hand_count(2 * options.seconds)
    board = BenchmarkBoard(temp_directory / "hosted", hands_per_day=hands_per_day)
    with (board.directory / "doorserver.toml").open("a") as settings_file:
        settings_file.write("limits.input_bytes_per_second = 1000000\n")
    door_directory = temp_directory / "door"
    door_directory.mkdir()
    configure_door(board, door_directory, kind="native", command=ECHO_COMMAND, nodes=node_count)
    with board.run_server() as server:
        (handle,) = board.add_players(1)
        client = await open_door_list(server.port, handle)
        yield f"key to a native door's first byte: {await _measure_launches(client, b'ready')}"
        await client.send_and_wait(b"1", b"ready")
        result = await _measure_echoes(server, client, options.seconds)
        cpu_ratio = result.cpu_seconds / baseline.cpu_seconds
        latency_ratio = result.round_trip_seconds / baseline.round_trip_seconds
        yield f"door: {result}"
        yield f"  {cpu_ratio:.1f} times the relay's CPU, {latency_ratio:.1f} times its round trip"
        await _exit_door(client)

        handles = board.add_players(min(CARD_PLAYER_COUNT, options.callers))
        players = await load.connect_players([server.port], handles, board.list_todays_deals())
        idle_result = await measure_load([server], players, options.seconds)
        yield f"{len(players)} card players, doors empty: {idle_result}"
        door_callers = await load.run_with_concurrency_limit(
            lambda handle: _enter_door(server.port, handle), board.add_players(door_caller_count)
        )
        busy_result, _ = await asyncio.gather(
            measure_load([server], players, options.seconds),
            load.run_load(door_callers, options.seconds),
        )
        yield f"beside {door_caller_count} callers in doors: {busy_result}"
        yield f"  p99: {busy_result.p99_seconds / idle_result.p99_seconds:.1f} times as long"
        load.disconnect_players(players + door_callers)

        if not (shutil.which("dosbox") and shutil.which("nasm")):
            yield "DOS: skipped, because dosbox or nasm is not installed"
            return
        configure_door(board, door_directory, kind="dos", command=["DOOR.COM"], nodes=node_count)
        _assemble_dos_door(door_directory, "echo.asm")
        await client.send_and_wait(b"q", b"LOBBY")
        await client.send_and_wait(b"d", b"DOORS")
        yield f"key to a DOS door's first byte: {await _measure_launches(client, b'D')}"
        for emulator in filter(shutil.which, ("dosbox", "dosbox-x")):
            door_settings = {"kind": "dos", "command": ["DOOR.COM"], "emulator": emulator}
            configure_door(board, door_directory, **door_settings, nodes=node_count)
            await client.send_and_wait(b"q", b"LOBBY")
            await client.send_and_wait(b"d", b"DOORS")
            yield f"  under {emulator}: {await _measure_launches(client, b'D')}"
            for description, source_name in _DOS_SOURCE_NAMES.items():
                _assemble_dos_door(door_directory, source_name)
                cpu_share = await _measure_idle_cpu_share(client, door_directory)
                yield f"  idle under {emulator}, {description}: {cpu_share:.1%} of a core"


def _assemble_dos_door(door_directory, source_name):
    source_path = _DOS_SOURCE_DIRECTORY / source_name
    subprocess.run(["nasm", "-o", door_directory / "door.com", source_path], check=True)


async def _measure_idle_cpu_share(client, door_directory):
    """Return the share of a core that the door's processes use while it waits for a key."""
    await client.send_and_wait(b"1", b"DOS door")
    await asyncio.sleep(1)
    pids = find_pids_in_directory(door_directory)
    start_cpu_seconds = sum(map(_get_process_cpu_seconds, pids))
    await asyncio.sleep(_IDLE_SECONDS)
    cpu_seconds = sum(map(_get_process_cpu_seconds, pids)) - start_cpu_seconds
    await _exit_door(client)
    return cpu_seconds / _IDLE_SECONDS


def configure_door(board, door_directory, **door_settings):
    (board.directory / "hosted").mkdir(exist_ok=True)
    door_settings |= {"name": "Echo", "directory": str(door_directory)}
    text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in door_settings.items())
    (board.directory / "hosted" / "echo.toml").write_text(text)


async def open_door_list(port, handle):
    client = await TelnetClient.connect(port)
    await client.log_in(handle, "d", b"DOORS")
    return client


async def _enter_door(port, handle):
    client = await open_door_list(port, handle)
    await client.send_and_wait(b"1", b"ready")
    return load.SimulatedPlayer(client, cycle([load.ECHO_STEP]))


async def _exit_door(client):
    await client.send_and_wait(_ESCAPE_SEQUENCE, b"You have left")
    await client.send_and_wait(b"\r", b"LOBBY")
    await client.send_and_wait(b"d", b"DOORS")
    await asyncio.sleep(1)  # lets the door exit, so that the next launch is timed alone


async def _measure_launches(client, expected):
    """Time `LAUNCH_COUNT` launches, each until the door sends the bytes `expected`."""
    timings = []
    for _ in range(LAUNCH_COUNT):
        timings.append(await client.send_and_wait(b"1", expected))
        await _exit_door(client)
    return f"{format_timings(timings)} of {LAUNCH_COUNT}"


async def _measure_echoes(server, client, duration_seconds):
    key_count = duration_seconds * KEYS_PER_SECOND
    start_cpu_seconds = _get_process_cpu_seconds(server.pid)
    timings = [await client.send_and_wait(b"k", b"k") for _ in range(key_count)]
    cpu_seconds = _get_process_cpu_seconds(server.pid) - start_cpu_seconds
    return EchoResult(cpu_seconds / key_count, statistics.median(timings))


def _get_process_cpu_seconds(pid):
    """Return the CPU time of the process `pid`, without that of its children."""
    clock_id = (~pid << 3) | 2  # Linux's CPU-time clock for that process
    return time.clock_gettime(clock_id)
