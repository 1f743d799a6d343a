"""The load generator: simulated players who each make one move a second."""

import asyncio
import random
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle
from typing import NamedTuple

from benchmarks.callers.board import GAME_CODE
from benchmarks.callers.client import TelnetClient
from doorserver.games.catalogue import load_installed_games
from doorserver.kit import IllegalMove, Move

MAX_CONCURRENT_LOGINS = 8
STARTING_DEAL_COUNT = 3  # several, so that no single deal determines how often hands end
PLAY_PROBABILITY = 0.8  # the probability that a playable card is played


class KeyStep(NamedTuple):
    key: bytes
    is_move: bool  # moves are rate-limited and timed
    expected_output: bytes = b""  # the server discards the next key until it has sent this


ECHO_STEP = KeyStep(b"k", is_move=True)
_STEP_BY_MOVE = {"d": KeyStep(b"\r", is_move=True), "w": KeyStep(b" ", is_move=True)}
_PILE_STEP = KeyStep(b"p", is_move=True)
_DOWN_STEP = KeyStep(b"2", is_move=False)
_END_STEP = KeyStep(b"d", is_move=False, expected_output=b"Y/N")
_CONFIRM_STEP = KeyStep(b"y", is_move=False)
_DEAL_STEP = KeyStep(b"n", is_move=False, expected_output=b"redraw")


def generate_key_steps(deals, rng):
    """Return the key steps with which one player plays `deals` in order.

    Each playable card is played with `PLAY_PROBABILITY` until no play is left, so that callers
    see different screens. A winning move is omitted, because its animation is not a move.
    """
    rules = load_installed_games()[GAME_CODE].rules
    steps = []
    for deal in deals:
        state = rules.start(deal)
        marked_pile = 1
        while not state.stuck:
            # With one packet left, a draw would change nothing on the screen.
            probability = PLAY_PROBABILITY if len(state.deck) > 3 else 1
            candidates = [move for move in "1234w" if rng.random() < probability]
            for move in [*candidates, "d"]:
                with suppress(IllegalMove):
                    next_state = rules.play(state, Move(move))
                    break
            else:
                break
            if next_state.over:
                break
            if move.isdigit():
                steps += [_DOWN_STEP] * ((int(move) - marked_pile) % 4)
                marked_pile = int(move)
            steps.append(_STEP_BY_MOVE.get(move, _PILE_STEP))
            state = next_state
        steps += [_END_STEP, _CONFIRM_STEP, _DEAL_STEP]
    return steps[:-1]


@dataclass
class LoadStats:
    """The results of one run. Each latency is the seconds from a key to its screen."""

    move_latencies: list = field(default_factory=list)
    hand_change_latencies: list = field(default_factory=list)  # keys that end or deal a hand
    response_sizes: list = field(default_factory=list)
    unanswered_count: int = 0
    dropped_count: int = 0
    hand_count: int = 0


class SimulatedPlayer:
    """A client that schedules one move each second, even if the server has fallen behind.

    A move is timed from its scheduled time, so its latency includes queueing behind a late
    response. A key that is not a move is sent as soon as the previous response arrives.
    """

    def __init__(self, client, steps):
        self.client = client
        self._steps = iter(steps)
        self._scheduled_times = []
        self._pending_step = None
        self._sent_time = 0.0
        self._stats = LoadStats()
        client.on_data = self._on_response

    def start(self, stats, start_time, move_count):
        """Schedule `move_count` moves from event-loop time `start_time`, recorded in `stats`."""
        self._stats = stats
        self._schedule_move(start_time, move_count)

    @property
    def pending_move_count(self):
        return len(self._scheduled_times)

    def _schedule_move(self, scheduled_time, remaining_count):
        if remaining_count:
            loop = asyncio.get_running_loop()
            loop.call_at(scheduled_time, self._enqueue_move, scheduled_time, remaining_count)

    def _enqueue_move(self, scheduled_time, remaining_count):
        self._scheduled_times.append(time.perf_counter())
        self._schedule_move(scheduled_time + 1, remaining_count - 1)
        if self._pending_step is None:
            self._send_next_step()

    def _send_next_step(self):
        step = next(self._steps)
        self._pending_step = step
        if step.key == _DEAL_STEP.key:
            self._stats.hand_count += 1
        self._sent_time = self._scheduled_times[0] if step.is_move else time.perf_counter()
        self.client.transport.write(step.key)

    def _on_response(self, data):
        step = self._pending_step
        if step is None or step.expected_output not in data:
            return  # an unsolicited update, such as a notice
        latency = time.perf_counter() - self._sent_time
        if step.is_move:
            self._scheduled_times.pop(0)
            self._stats.move_latencies.append(latency)
            self._stats.response_sizes.append(len(data))
        else:
            self._scheduled_times[0] += latency  # exclude this step from the next move's latency
            if step in (_CONFIRM_STEP, _DEAL_STEP):
                self._stats.hand_change_latencies.append(latency)
        self._pending_step = None
        if self._scheduled_times:
            self._send_next_step()


async def run_with_concurrency_limit(function, items, max_concurrency=MAX_CONCURRENT_LOGINS):
    """Await `function` on each of `items`, and return the results in order."""
    semaphore = asyncio.Semaphore(max_concurrency)

    async def run_item(item):
        async with semaphore:
            return await function(item)

    return await asyncio.gather(*map(run_item, items))


async def connect_players(ports, handles, deals, reserved_move_count=0):
    """Log in a player for each of `handles`, and advance each to a random point in a hand.

    Hands then end at a steady rate, but none within the first `reserved_move_count` moves.
    """
    port_cycle = cycle(ports)
    clients = {}

    async def connect_client(handle):
        clients[handle] = await TelnetClient.connect(next(port_cycle))
        await clients[handle].start_hand(handle)

    async def advance_to_mid_hand(handle):
        client = clients[handle]
        rng = random.Random(handle)
        skipped_deal_count = rng.randrange(STARTING_DEAL_COUNT)
        steps = generate_key_steps(deals[skipped_deal_count:], rng)
        first_hand = steps[: steps.index(_END_STEP)]
        move_indexes = [index for index, step in enumerate(first_hand) if step.is_move]
        start_index = rng.choice(move_indexes[: max(1, len(move_indexes) - reserved_move_count)])
        for _ in range(skipped_deal_count):
            await client.send_and_wait(_END_STEP.key, _END_STEP.expected_output)
            await client.send_and_wait(_CONFIRM_STEP.key, b"Where you stand")
            await client.send_and_wait(_DEAL_STEP.key, _DEAL_STEP.expected_output)
        keys = b"".join(step.key for step in steps[:start_index])
        await client.send_and_wait(keys + b"h", b"close help")
        await client.send_and_wait(b"q", b"redraw")
        return SimulatedPlayer(client, steps[start_index:])

    await run_with_concurrency_limit(connect_client, handles)
    return await run_with_concurrency_limit(advance_to_mid_hand, handles, max_concurrency=100)


async def connect_hand_ending_players(port, handles):
    """Log in players whose only timed action is to end a hand and deal the next."""
    steps = [_END_STEP, _CONFIRM_STEP, _DEAL_STEP._replace(is_move=True)]

    async def connect_player(handle):
        client = await TelnetClient.connect(port)
        await client.start_hand(handle)
        return SimulatedPlayer(client, cycle(steps))

    return await run_with_concurrency_limit(connect_player, handles)


async def connect_baseline_players(port, player_count):
    async def connect_player(_):
        client = await TelnetClient.connect(port)
        await client.send_and_wait(b"", b"ready")
        return SimulatedPlayer(client, cycle([ECHO_STEP]))

    return await run_with_concurrency_limit(connect_player, range(player_count))


async def run_load(players, duration_seconds):
    """Have each of `players` move once a second, at a random offset, and return the stats."""
    stats = LoadStats()
    rng = random.Random(2)
    start_time = asyncio.get_running_loop().time() + 0.2
    for player in players:
        player.start(stats, start_time + rng.random(), duration_seconds)
    await asyncio.sleep(duration_seconds + 0.3)
    for _ in range(100):
        if not any(player.pending_move_count for player in players):
            break
        await asyncio.sleep(0.1)
    stats.unanswered_count = sum(player.pending_move_count for player in players)
    stats.dropped_count = sum(player.client.is_closed for player in players)
    return stats


def disconnect_players(players):
    for player in players:
        player.client.transport.abort()
