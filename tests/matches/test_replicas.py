"""Replicas of one match in several processes, which share only a database."""

import asyncio
import time
from contextlib import asynccontextmanager
from random import Random

import pytest
from sqlalchemy import func, select

from doorserver.community import calls
from doorserver.db.models import MatchAction, MatchEntry, MatchRating, MatchRecord, StoredMatch
from doorserver.games.triple_take.cards import format_slot_keys
from doorserver.maintenance.pruning import prune_expired_rows
from doorserver.matches import match as match_module
from doorserver.matches.match import COUNTDOWN_SECONDS, ActionKind, MatchPhase
from doorserver.matches.race import DIFFICULTIES, LOCKOUT_SECONDS, Claim, PickResult
from doorserver.matches.seats import Subscriber
from doorserver.server.lifecycle import open_services
from doorserver.utils.errors import RequestError
from tests.support.board import wait_until
from tests.support.matches import MatchController, find_invalid_triple, get_card_indexes


class Cluster:
    """The services of two processes, with one match clock."""

    def __init__(self, board, services):
        self.board = board
        self.services = services
        self.managers = [service.matches for service in services]
        self.controller = MatchController(self.managers[0])
        self.controller.attach_manager(self.managers[1])

    def begin_call(self, handle, process_index=0):
        board = self.board
        player_id = board.ensure_player(handle)
        node = self.services[process_index].presence.node
        call_id = board.write(calls.begin_call, board.clock(), player_id, node, "test", None)
        return Subscriber(player_id, call_id, handle, lambda: None)

    async def start_race(self, player_count):
        """Seat players on alternate processes. Return each one's replica and subscriber."""
        subscribers = [self.begin_call(f"P{index}", index % 2) for index in range(player_count)]
        replica = await self.managers[0].open_match(subscribers[0])
        replicas = [
            replica,
            await wait_until(lambda: self.managers[1].replicas.get(replica.match_id)),
        ]
        players = [(replicas[index % 2], subscribers[index]) for index in range(player_count)]
        for replica, subscriber in players[1:]:
            await replica.add_subscriber(subscriber)
        for replica, subscriber in players:
            await replica.store_action(ActionKind.TOGGLE_READY, subscriber)
        await wait_until(lambda: all(replica.match.next_deal for replica in replicas))
        self.controller.advance_time(COUNTDOWN_SECONDS)
        await wait_until(lambda: all(replica.match.race for replica in replicas))
        return players


@asynccontextmanager
async def open_cluster(board):
    board.seed_month()
    async with (
        open_services(board.open_installation(), "serve") as first,
        open_services(board.open_installation(), "serve") as second,
    ):
        yield Cluster(board, [first.services, second.services])


def count_rows(board, *tables):
    return [
        board.read(lambda db, table: db.scalar(select(func.count()).select_from(table)), table)
        for table in tables
    ]


@pytest.mark.parametrize("seed", range(3))
async def test_rival_claims_never_give_a_card_to_two_players(multi_backend_board, seed):
    """Four racers claim concurrently, each from their own process's possibly outdated grid."""
    won_cards = {}
    beaten_count = 0

    async def claim_until_over(replica, subscriber, rng):
        nonlocal beaten_count
        won_cards[subscriber.player_id] = cards = []
        while replica.match.phase is MatchPhase.PLAYING:
            race = replica.match.race
            keys = format_slot_keys(rng.choice(list(race.grid.iter_triples())))
            if rng.random() < 0.05 and race.grid.cleared_count < 60:
                keys = find_invalid_triple(race.grid)
            claim = Claim(get_card_indexes(keys), len(race.takes))
            outcome = await replica.store_action(ActionKind.PLAY, subscriber, claim.encode())
            if outcome is PickResult.TAKEN:
                cards += [race.grid.cards[index] for index in claim.slot_indices]
            elif outcome is PickResult.BEATEN:
                beaten_count += 1
            elif outcome is PickResult.LOCKED:
                cluster.controller.advance_time(LOCKOUT_SECONDS)

    async with open_cluster(multi_backend_board) as cluster:
        players = await cluster.start_race(4)
        await asyncio.gather(
            *(
                claim_until_over(replica, subscriber, Random(f"{seed}-{index}"))
                for index, (replica, subscriber) in enumerate(players)
            )
        )
        first, second = (replica.match for replica, _ in players[:2])
        await wait_until(lambda: first.results[0].ratings and second.results[0].ratings)
    all_cards = [card for cards in won_cards.values() for card in cards]
    assert len(all_cards) == len(set(all_cards)) == first.race.grid.cleared_count
    assert beaten_count > 0
    assert first.race == second.race
    assert [3 * score.score for score in first.get_scores()] == list(map(len, won_cards.values()))
    assert first.results[0].ratings == second.results[0].ratings
    assert count_rows(multi_backend_board, MatchRecord) == [1]
    assert set(
        multi_backend_board.read(lambda db: db.scalars(select(MatchRating.races)).all())
    ) == {1}


async def test_concurrently_opened_matches_get_distinct_numbers(multi_backend_board):
    async with open_cluster(multi_backend_board) as cluster:
        subscribers = [cluster.begin_call(f"P{index}", index % 2) for index in range(10)]
        replicas = await asyncio.gather(
            *(
                cluster.managers[index % 2].open_match(subscriber)
                for index, subscriber in enumerate(subscribers)
            )
        )
    assert sorted(replica.match.number for replica in replicas) == list(range(1, 11))


async def test_match_closes_when_last_disconnected_player_joins_another(board):
    async with open_cluster(board) as cluster:
        (replica, ada), (bob_replica, bob) = await cluster.start_race(2)
        await replica.remove_subscriber(ada)
        bob_replica.disconnect_subscriber(bob)
        await wait_until(lambda: replica.match.deadline)
        assert replica.match.phase is MatchPhase.PLAYING
        manager = cluster.managers[0]
        other_replica = await manager.open_match(cluster.begin_call(bob.name), DIFFICULTIES[0])
        await wait_until(lambda: list(manager.replicas.values()) == [other_replica])
        with pytest.raises(RequestError, match="just closed"):
            await manager.join_match(replica, ada)


async def test_player_wrongly_logged_as_disconnected_is_reconnected(board):
    async with open_cluster(board) as cluster:
        (replica, _), (_, bob) = await cluster.start_race(2)
        await replica.submit_action(ActionKind.DISCONNECT, bob)
        assert replica.match.seats[1].is_away
        await wait_until(lambda: not replica.match.seats[1].is_away)


async def test_match_advances_and_closes_on_timers(board, monkeypatch):
    monkeypatch.setattr(match_module, "COUNTDOWN_SECONDS", 0.01)
    monkeypatch.setattr(match_module, "RECONNECT_TIMEOUT_SECONDS", 0.01)
    async with open_cluster(board) as cluster:
        for manager in cluster.managers:
            manager.monotonic_clock = time.monotonic
        ada = cluster.begin_call("Ada")
        replica = await cluster.managers[0].open_match(ada, DIFFICULTIES[0])
        await wait_until(lambda: replica.match.phase is MatchPhase.PLAYING)
        replica.disconnect_subscriber(ada)
        await wait_until(lambda: not any(manager.replicas for manager in cluster.managers))


async def test_pruning_deletes_closed_log_and_keeps_results_and_open_match(multi_backend_board):
    board = multi_backend_board
    async with open_cluster(board) as cluster:
        players = await cluster.start_race(2)
        for replica, subscriber in players:
            await replica.submit_action(ActionKind.TICK)  # returns the actions that are unread
            race = replica.match.race
            claim = Claim(next(race.grid.iter_triples()), len(race.takes))
            await replica.store_action(ActionKind.PLAY, subscriber, claim.encode())
        for replica, subscriber in players:
            await replica.remove_subscriber(subscriber)
        await wait_until(lambda: not any(manager.replicas for manager in cluster.managers))
        await cluster.managers[0].open_match(cluster.begin_call("Cy"))
    installation = board.installation
    board.clock.advance_time(days=2)
    pruned = prune_expired_rows(installation.database, installation.settings, board.clock())
    assert "1 old match log" in pruned
    assert count_rows(board, StoredMatch, MatchAction, MatchRecord, MatchEntry) == [1, 1, 1, 2]
