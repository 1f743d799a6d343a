"""The delay between a claim on one server and its appearance on a rival's screen on another."""

import asyncio
import json
import random
import time
from itertools import chain

from sqlalchemy import select

from benchmarks.callers import load
from benchmarks.callers.board import BenchmarkBoard
from benchmarks.callers.client import TIMEOUT_SECONDS, TelnetClient
from benchmarks.callers.postgresql import create_benchmark_database
from benchmarks.callers.results import compute_percentile, format_ms
from doorserver.db.models import MatchAction
from doorserver.games.catalogue import require_race_game
from doorserver.matches.match import ActionKind
from doorserver.screens.matches.race_view import TAKE_HIGHLIGHT_SECONDS

P99_TARGET_SECONDS = 0.05
# The previous highlight has ended by then, so the next bytes on either screen are the claim's.
CLAIM_INTERVAL_SECONDS = TAKE_HIGHLIGHT_SECONDS + 0.5


async def measure_race_claims(temp_directory, options):
    """Measure races whose two players are on different servers of one PostgreSQL database."""
    table_count = max(1, options.callers // 20)
    with create_benchmark_database() as (url, description):
        yield description
        if url is None:
            return
        board = BenchmarkBoard(temp_directory / "claims", url)
        with board.run_server() as first_server, board.run_server() as second_server:
            hosts = await _connect_clients(first_server.port, board.add_players(table_count))
            guests = await _connect_clients(second_server.port, board.add_players(table_count))
            tables = list(zip(hosts, guests, strict=True))
            for host, guest in tables:
                await _start_countdown(host, guest)
            await guests[-1].send_and_wait(b"", b"unpick")
            await asyncio.sleep(1)  # for the rest of the first frames
            results = await asyncio.gather(
                *(
                    _claim_triples(table, card_codes, options.seconds)
                    for table, card_codes in zip(tables, _read_deals(board), strict=True)
                )
            )
            for client in hosts + guests:
                client.transport.abort()
    own_latencies, rival_latencies = zip(*chain.from_iterable(results), strict=True)
    yield f"{table_count:,} tables, {len(own_latencies):,} claims"
    yield f"on the claimant's screen: {_format_latencies(own_latencies)}"
    yield f"on the other server: {_format_latencies(rival_latencies)}"
    yield f"  target for its p99: {format_ms(P99_TARGET_SECONDS)}"


async def _connect_clients(port, handles):
    """Return a client in the lobby for each of `handles`."""

    async def connect_client(handle):
        client = await TelnetClient.connect(port)
        await client.log_in(handle, "", b"Goodbye")
        return client

    return await load.run_with_concurrency_limit(connect_client, handles)


async def _start_countdown(host, guest):
    await host.send_and_wait(b"r", b"Open a table")
    await host.send_and_wait(b"o", b"not ready")
    await host.send_and_wait(b" ", b"READY")
    await guest.send_and_wait(b"r", b"chairs free")
    # If the table arrived after the list opened, an older one is selected.
    await guest.send_and_wait(b"q", b"Goodbye")
    await guest.send_and_wait(b"r", b"chairs free")
    await guest.send_and_wait(b"j", b"not ready")
    await guest.send_and_wait(b" ", b"starts in")


def _read_deals(board):
    """Return the card codes of each match's first deal, in the order that they were opened."""
    query = (
        select(MatchAction.match_id, MatchAction.text)
        .filter_by(kind=ActionKind.DEAL)
        .order_by(MatchAction.match_id, MatchAction.sequence)
    )
    card_codes_by_match = {}
    with board.open() as installation, installation.database.read() as db:
        for match_id, text in db.execute(query):
            card_codes_by_match.setdefault(match_id, json.loads(text)["cards"])
    return list(card_codes_by_match.values())


async def _claim_triples(clients, card_codes, duration_seconds):
    """Claim from alternate `clients`. Return each claim's seconds to both screens, own first."""
    _, race_mode = require_race_game()
    grid = race_mode.deal_grid(card_codes)
    claimant, rival = clients
    latencies = []
    await asyncio.sleep(random.uniform(0, CLAIM_INTERVAL_SECONDS))
    for _ in range(max(1, int(duration_seconds / CLAIM_INTERVAL_SECONDS))):
        if grid.is_stuck:
            break
        slot_indices = next(grid.iter_triples())
        *pick_keys, claim_key = (race_mode.slot_keys[index].encode() for index in slot_indices)
        for key in pick_keys:
            await claimant.send_and_wait(key, b"")
        arrivals = asyncio.gather(_expect_data(claimant), _expect_data(rival))
        sent_at = time.perf_counter()
        claimant.transport.write(claim_key)
        arrival_times = await asyncio.wait_for(arrivals, TIMEOUT_SECONDS)
        latencies.append([arrived_at - sent_at for arrived_at in arrival_times])
        grid = grid.take_cards(slot_indices)
        claimant, rival = rival, claimant
        await asyncio.sleep(CLAIM_INTERVAL_SECONDS)
    return latencies


def _expect_data(client):
    """Return a future for the `time.perf_counter` at which `client` next receives data."""
    future = asyncio.get_running_loop().create_future()

    def record_arrival(_data):
        client.on_data = None
        future.set_result(time.perf_counter())

    client.on_data = record_arrival
    return future


def _format_latencies(latencies):
    p50, p99 = (format_ms(compute_percentile(latencies, fraction)) for fraction in (0.5, 0.99))
    return f"p50 {p50}, p99 {p99}, worst {format_ms(max(latencies))}"
