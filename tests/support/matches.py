"""Helpers for race and duel tests: known deals and a manually advanced match clock."""

import socket
from dataclasses import replace
from random import Random

from doorserver.games.triple_take.cards import SLOT_KEYS, Grid, format_slot_keys
from doorserver.kit import Deal
from doorserver.matches.duel import DuelDeal
from doorserver.matches.match import COUNTDOWN_SECONDS, ActionKind
from doorserver.matches.seats import Subscriber
from tests.support.board import TRIPLES_DEALS, wait_until

RACE_CARDS = TRIPLES_DEALS[0]["cards"].split()
# The keys of the 27 triples that clear `RACE_CARDS`.
RACE_SOLUTION = TRIPLES_DEALS[0]["steady_best_line"].split()
RACE_GRID = Grid.from_card_codes(RACE_CARDS, steady=True)


def get_card_indexes(keys):
    return tuple(sorted(map(SLOT_KEYS.index, keys)))


def find_invalid_triple(grid, indexes=range(12)):
    """Return the keys of three cards in `grid` that do not form a triple."""
    first, second, *other_indexes = indexes
    third = next(index for index in other_indexes if not grid.has_triple_at((first, second, index)))
    return format_slot_keys((first, second, third))


async def fill_send_buffer(server, terminal, handle):
    """Pause reading and request redraws until the server's send buffer is full.

    Return the server's transport for the call of `handle`.
    """
    caller = next(caller for caller in server.connection_manager.calls if caller.handle == handle)
    transport = caller._sink._sink.transport
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    terminal.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    terminal.writer.transport.pause_reading()
    await wait_until(lambda: terminal.type_keys("\x0c") or caller.display.is_sending)
    return transport


def enable_house(server, game):
    """Enable the house player after start-up, so that it does not play the month's deals."""
    tournaments = server.connection_manager.services.installation.enabled_tournaments
    settings = tournaments[game].settings.model_copy(update={"house": True})
    tournaments[game] = replace(tournaments[game], settings=settings)


def build_subscriber(board, handle):
    """Return a `Subscriber` for a new call by `handle` that has no connection."""
    player_id, call_id = board.begin_call(handle)
    return Subscriber(player_id, call_id, handle, lambda: None)


async def vacate_matches(match_manager):
    """Make every attendee leave, and wait until each match is closed with its results stored."""
    for replica in match_manager.replicas.values():
        for attendee in replica.match.attendees.values():
            replica.submit_action(ActionKind.LEAVE, attendee)
    await wait_until(lambda: not match_manager.replicas)


class MatchController:
    """A replacement for the clock, deals and random generator of a match registry."""

    def __init__(self, match_registry):
        self.match_registry = match_registry
        self.now = 0.0
        self._managers = []
        self.attach_manager(match_registry)

    def attach_manager(self, match_manager):
        """Also control `match_manager`, which belongs to another server."""
        self._managers.append(match_manager)
        match_manager.monotonic_clock = lambda: self.now
        for replica in match_manager.replicas.values():  # loaded under the real clock
            replica._clock_offset = replica.match.now - self.now
        match_manager.shuffle_pack = lambda: RACE_CARDS
        match_manager.rng = Random(1)

    def stub_duel_deals(self, vector, house_moves=()):
        async def create_deal(_game, strength):
            return DuelDeal(Deal(tuple(vector["cards"].split())), house_moves if strength else ())

        for match_manager in self._managers:
            match_manager.duel_deal_factory = create_deal
        return self

    @property
    def first_match(self):
        return self.first_replica.match

    @property
    def first_replica(self):
        return next(iter(self.match_registry.replicas.values()))

    def advance_time(self, seconds):
        """Advance the match clock by `seconds` and run each match's due work, as timers would."""
        self.now += seconds
        for match_manager in self._managers:
            for replica in match_manager.replicas.values():
                replica.run_due_work()

    async def store_claim(self, subscriber, keys):
        """Pick the cards of `keys` for `subscriber` at the first table, and log the claim."""
        replica = self.first_replica
        for key in keys:
            claim = replica.match.toggle_pick(subscriber, SLOT_KEYS.index(key), replica.get_time())
        return await replica.store_action(ActionKind.PLAY, subscriber, claim.encode())

    async def wait_for_writes(self):
        """Wait until every queued action is applied, including those that it causes."""
        replicas = self.match_registry.replicas.values()
        await wait_until(
            lambda: (
                not any(
                    replica._pending_writes or replica._finalize_task or replica._deal_task
                    for replica in replicas
                )
            )
        )

    async def start_race(self, server, *handles):
        """Start a race among `handles` at table 1, and return their terminals."""
        terminals = []
        for handle in handles:
            terminal = await server.log_in(handle)
            await terminal.type_and_expect("r\r" if terminals else "ro", "Table 1", "not ready")
            terminals.append(terminal)
        for terminal in terminals:
            terminal.type_keys(" ")
        await self.run_countdown(*terminals)
        return terminals

    async def run_countdown(self, *terminals):
        for terminal in terminals:
            await terminal.expect_text("The race starts in 3")
        self.advance_time(COUNTDOWN_SECONDS)
        for terminal in terminals:
            await terminal.expect_text("GO!", "Cleared 0")
