"""The latency of normal callers while other clients flood the server, on loopback."""

import asyncio
import socket
import zlib
from contextlib import suppress

from benchmarks.callers import load
from benchmarks.callers.board import BenchmarkBoard
from benchmarks.callers.client import TelnetClient
from benchmarks.callers.results import measure_load

NORMAL_CALLER_COUNT = 100
IDLE_SOCKET_COUNT = 1000
FLOOD_COUNT = 100
DURATION_SECONDS = 10

_FLOOD_PAYLOADS = {
    "option requests": b"\xff\xfd\x22\xff\xfb\x27" * 40_000,
    "short window sizes": b"\xff\xfa\x1f\x00\xff\xf0" * 40_000,
    "an MCCP3 stream": b"\xff\xfa\x57\xff\xf0" + zlib.compress(b"x" * 20_000_000),
    "endless MXP": b"\xff\xfa\x5b" + b"x" * 240_000,
    "keys": b"x\r" * 120_000,
}


async def measure_abusive_clients(temp_directory, _options):
    board = BenchmarkBoard(temp_directory / "hostile", hands_per_day=10)
    with board.run_server() as server:
        port = server.port
        players = await load.connect_players(
            [port], board.add_players(NORMAL_CALLER_COUNT), board.list_todays_deals()
        )
        scenarios = {"nothing": asyncio.sleep(0)}
        for name, payload in _FLOOD_PAYLOADS.items():
            scenarios[f"{FLOOD_COUNT} floods of {name}"] = _send_floods(port, payload)
        (handle,) = board.add_players(1)
        scenarios["a caller who never reads"] = _run_non_reading_client(port, handle)
        scenarios[f"{IDLE_SOCKET_COUNT:,} idle sockets"] = _hold_idle_sockets(port)
        for name, scenario in scenarios.items():
            result, _ = await asyncio.gather(
                measure_load([server], players, DURATION_SECONDS), scenario
            )
            yield f"beside {name}: {result}; {server.get_resident_kib() / 1024:.0f} MiB"
        load.disconnect_players(players)


async def _send_floods(port, data):
    for _ in range(FLOOD_COUNT):
        client = await TelnetClient.connect(port, is_silent=True)
        client.transport.write(data)
        await asyncio.sleep(DURATION_SECONDS / FLOOD_COUNT)
        client.transport.abort()


async def _run_non_reading_client(port, handle):
    """Request full redraws within the input limit, and never read the responses."""
    client = await TelnetClient.connect(port)
    client.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    await client.start_hand(handle)
    client.transport.pause_reading()
    for _ in range(10 * DURATION_SECONDS):
        client.transport.write(b"r" * 100)
        await asyncio.sleep(0.1)
    client.transport.abort()


async def _hold_idle_sockets(port):
    clients = []
    for _ in range(IDLE_SOCKET_COUNT):
        with suppress(ConnectionError):
            clients.append(await TelnetClient.connect(port, is_silent=True))
        await asyncio.sleep(0.002)
    await asyncio.sleep(DURATION_SECONDS / 2)
    for client in clients:
        client.transport.abort()
