"""The cost of a key on each kind of screen, in each presentation and by each transport."""

import asyncio
import random
import sys
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.callers import load
from benchmarks.callers.client import TelnetClient
from benchmarks.callers.history import clone_boards
from benchmarks.callers.other_clients import BrowserClient, NarrowClient, SshClient, WordsClient
from benchmarks.callers.processes import ProcessCpuClock, run_server_process
from benchmarks.callers.results import measure_load
from doorserver.games.triple_take.cards import format_slot_keys
from doorserver.games.triple_take.rules import TripleTakeRules
from doorserver.kit import Move

MAX_SKIPPED_STEPS = 15  # each caller starts a random number of keys in, so that screens differ
SETTLE_SECONDS = 2
BASELINES = {
    "telnet": (TelnetClient, "baseline.py"),
    "ssh": (SshClient, "bare_transports.py"),
    "web": (BrowserClient, "bare_transports.py"),
}


def cycle_keys(*keys):
    return lambda _deals, _rng: cycle(load.KeyStep(key, is_move=True) for key in keys)


def generate_typing_steps(_deals, rng):
    """Yield the keys of random words, each of which is then erased."""
    while True:
        letters = rng.choices(b"abcdefghijklmnopqrstuvwxyz", k=12)
        for key in [*letters, *b"\x7f" * len(letters)]:
            yield load.KeyStep(bytes([key]), is_move=True)


def generate_trove_steps(deals_by_game, rng):
    return load.generate_key_steps(deals_by_game["treasure-trove"], rng)


def generate_triple_steps(deals_by_game, rng):
    """Yield the keys that take random triples. Only the third pick of each is a move."""
    rules = TripleTakeRules()
    state = rules.start(deals_by_game["triple-take"][0])
    while triples := list(state.grid.iter_triples()):
        slot_keys = format_slot_keys(rng.choice(triples))
        state = rules.play(state, Move(slot_keys))
        for key in slot_keys:
            yield load.KeyStep(key.encode(), is_move=key == slot_keys[-1])


class Scenario(NamedTuple):
    label: str
    # Pairs of keys and the bytes that they produce, from the lobby. If empty, nobody logs in.
    path: list[tuple[str, bytes]]
    generate_steps: Callable  # takes today's deals by game code, and a random number generator
    client_class: type = TelnetClient
    transport_name: str = "telnet"


_LOBBY_STEP = ("", b"Goodbye")
_TROVE_PATH = [("1p", b"redraw")]
_TRIPLE_PATH = [("2p", b"OVER?")]
SCREEN_SCENARIOS = [
    Scenario("a key in a field", [], generate_typing_steps),
    Scenario("a key in chat", [("c", b"Say:")], generate_typing_steps),
    Scenario(
        "a key that moves a menu's marker",
        [("1c", b"Arrows"), ("15", b"")],
        cycle_keys(b"\x1b[C", b"\x1b[D"),
    ),
    Scenario("a key that opens another menu", [_LOBBY_STEP], cycle_keys(b"1", b"q")),
    Scenario("a pick in a race", [_LOBBY_STEP, ("r1", b"unpick")], cycle_keys(b"q")),
    Scenario("a move in a duel", [_LOBBY_STEP, ("1d1", b"redraw")], cycle_keys(b"\r")),
]
MOVE_SCENARIOS = [
    Scenario("a move in Treasure Trove", _TROVE_PATH, generate_trove_steps),
    Scenario("a move in Triple Take, of three keys", _TRIPLE_PATH, generate_triple_steps),
    Scenario("a move when narrow", _TROVE_PATH, generate_trove_steps, NarrowClient),
    Scenario("a move in words", [("1p", b"Score 0")], generate_trove_steps, WordsClient),
    Scenario("a move by SSH", _TROVE_PATH, generate_trove_steps, SshClient, "ssh"),
    Scenario("a move in the browser", _TROVE_PATH, generate_trove_steps, BrowserClient, "web"),
]


async def measure_screen_keys(temp_directory, options):
    """Compare a key outside a tournament hand with a key in the baseline."""
    baseline = await _measure_baseline(temp_directory, options, "telnet")
    yield f"baseline, {options.callers // 4:,} callers: {baseline}"
    for board in clone_boards(temp_directory, options, "keys"):
        yield f"{board.label}:"
        for scenario in SCREEN_SCENARIOS:
            result = await _measure_scenario(board, scenario, options)
            ratio = result.cpu_seconds_per_move / baseline.cpu_seconds_per_move
            yield f"  {scenario.label}: {result}; {ratio:.1f} times the baseline's"


async def measure_other_moves(temp_directory, options):
    """Compare each kind of move with Treasure Trove's by telnet, less any transport's cost."""
    bare_seconds = {}
    for name in BASELINES:
        baseline = await _measure_baseline(temp_directory, options, name)
        bare_seconds[name] = baseline.cpu_seconds_per_move
        yield f"bare {name}, {options.callers // 4:,} callers: {baseline}"
    for board in clone_boards(temp_directory, options, "other-moves"):
        yield f"{board.label}:"
        reference_seconds = None
        for scenario in MOVE_SCENARIOS:
            result = await _measure_scenario(board, scenario, options)
            extra_seconds = bare_seconds[scenario.transport_name] - bare_seconds["telnet"]
            net_seconds = result.cpu_seconds_per_move - extra_seconds
            reference_seconds = reference_seconds or net_seconds
            ratio = net_seconds / reference_seconds
            yield f"  {scenario.label}: {result}; {ratio:.1f} times Treasure Trove's by telnet"


async def _measure_baseline(temp_directory, options, transport_name):
    client_class, script_name = BASELINES[transport_name]

    async def connect_player(_):
        client = await client_class.connect(server.port)
        await client.send_and_wait(b"", b"ready")
        return load.SimulatedPlayer(client, cycle([load.ECHO_STEP]))

    command = (sys.executable, Path(__file__).with_name(script_name), transport_name)
    with run_server_process(*command, log_path=temp_directory / "log") as server:
        players = await load.run_with_concurrency_limit(connect_player, range(options.callers // 4))
        return await _measure_players(server, players, options)


async def _measure_scenario(board, scenario, options):
    """Run `scenario` on a new server process, with new players."""
    handles = board.add_players(options.callers // 4)
    deals_by_game = {
        code: board.list_todays_deals(code) for code in ("treasure-trove", "triple-take")
    }

    async def connect_client(handle):
        port = board.ports.get(scenario.transport_name, server.port)
        client = await scenario.client_class.connect(port)
        if scenario.path:
            await client.log_in(handle, *scenario.path[0])
        else:
            await client.send_and_wait(b"", b"Handle:")
        return handle, client

    async def prepare_player(handle, client):
        for keys, expected in scenario.path[1:]:
            await client.send_and_wait(keys.encode(), expected)
        rng = random.Random(handle)
        steps = iter(scenario.generate_steps(deals_by_game, rng))
        for step in islice(steps, rng.randrange(MAX_SKIPPED_STEPS)):
            await client.send_and_wait(step.key, b"")
        return load.SimulatedPlayer(client, steps)

    with board.run_server() as server:
        clients = await load.run_with_concurrency_limit(connect_client, handles)
        players = await asyncio.gather(*(prepare_player(*pair) for pair in clients))
        await asyncio.sleep(SETTLE_SECONDS)
        return await _measure_players(server, players, options)


async def _measure_players(server, players, options):
    # A hand of Triple Take has only about 24 moves.
    duration_seconds = max(1, min(options.seconds // 3, 15))
    result = await measure_load([ProcessCpuClock(server.pid)], players, duration_seconds)
    load.disconnect_players(players)
    await asyncio.sleep(0.1)  # the connections close before the server is stopped
    return result
