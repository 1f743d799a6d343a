"""The rules of a race, in which players share one grid of cards, and its computer opponent.

This module reads no clock. Each timestamp is a parameter, in seconds from an arbitrary origin.
"""

import json
from dataclasses import dataclass, replace
from enum import Enum, auto
from random import Random
from typing import NamedTuple, Self

from doorserver.games.catalogue import AnyRaceMode
from doorserver.kit import TRIPLE_SIZE, RaceGrid, SlotIndices, Strength

MIN_PLAYERS = 2
MAX_PLAYERS = 8
LOCKOUT_SECONDS = 3.0
# A pick is stale if it arrives this soon after its card was replaced, as it may have been meant for
# the old card. One wrong claim with a stale pick is waived per take, which covers an accident but
# not a brute-force search.
STALE_PICK_GRACE_SECONDS = 1.0


class Difficulty(NamedTuple):
    description: str
    strength: Strength

    @property
    def name(self) -> str:
        return self.strength.label


DIFFICULTIES = (
    Difficulty("gentle", Strength.TORTOISE),
    Difficulty("brisk", Strength.FOX),
    Difficulty("fierce", Strength.FALCON),
)


class PlannedClaim(NamedTuple):
    """The computer's next claim, which is cancelled if another player takes one of its cards."""

    slot_indices: SlotIndices
    claim_time: float


def plan_claim(
    race_mode: AnyRaceMode, grid: RaceGrid, difficulty: Difficulty, now: float, rng: Random
) -> PlannedClaim:
    """Plan the computer's next claim, with a search from `now`. `grid` must contain a triple."""
    profile = race_mode.search_profiles[difficulty.strength]
    slot_indices, seconds = race_mode.simulate_search(grid, profile, rng)
    return PlannedClaim(slot_indices, now + seconds)


class Claim(NamedTuple):
    """Three picks, with what their racer had seen. It is judged when it is logged."""

    slot_indices: SlotIndices
    seen_take_count: int
    has_stale_pick: bool = False

    def encode(self) -> str:
        return json.dumps(self)

    @classmethod
    def decode(cls, text: str) -> Self:
        slot_indices, seen_take_count, has_stale_pick = json.loads(text)
        return cls(tuple(slot_indices), seen_take_count, has_stale_pick)


class PickResult(Enum):
    PICKED = auto()  # picked or unpicked, with no claim yet
    TAKEN = auto()
    WRONG = auto()  # a wrong claim, which is the only result with a penalty
    BEATEN = auto()  # another player took those cards first
    STALE = auto()  # a wrong claim that was waived because of a stale pick
    LOCKED = auto()
    NO_CARD = auto()


class TakenTriple(NamedTuple):
    player_index: int
    slot_indices: SlotIndices
    previous_grid: RaceGrid
    timestamp: float

    @property
    def cards(self) -> bytes:
        return bytes(self.previous_grid.cards[slot_index] for slot_index in self.slot_indices)

    def has_invalidated(self, slot_indices: frozenset[int]) -> bool:
        """Return whether `slot_indices` is a subset of a triple that lost a card to this take."""
        return any(
            slot_indices.issubset(triple) and not set(triple).isdisjoint(self.slot_indices)
            for triple in self.previous_grid.iter_triples()
        )


class WrongClaim(NamedTuple):
    slot_indices: SlotIndices
    grid: RaceGrid
    timestamp: float


class RacerState(NamedTuple):
    triple_count: int = 0
    miss_count: int = 0
    last_miss: WrongClaim | None = None
    picked_indices: frozenset[int] = frozenset()
    stale_indices: frozenset[int] = frozenset()  # the subset of the picks that are stale
    # Picks that another player's take cancelled. The remaining keys of the claim may still arrive.
    invalidated_indices: frozenset[int] = frozenset()
    take_count_at_last_waiver: int = 0  # `len(Race.takes)` when a wrong claim was last waived

    def get_lockout_seconds(self, now: float) -> float:
        """Return the seconds of lockout that remain at `now`, or 0."""
        if self.last_miss is None:
            return 0.0
        return max(0.0, LOCKOUT_SECONDS - (now - self.last_miss.timestamp))

    def with_picks_cleared(self, invalidated_indices: frozenset[int] = frozenset()) -> Self:
        return self._replace(
            picked_indices=frozenset(),
            stale_indices=frozenset(),
            invalidated_indices=invalidated_indices,
        )


@dataclass(frozen=True, slots=True)
class Race:
    """The immutable state of a race. `racers` is indexed by `player_index`."""

    grid: RaceGrid
    racers: tuple[RacerState, ...]
    started_at: float
    takes: tuple[TakenTriple, ...] = ()

    @classmethod
    def start(cls, grid: RaceGrid, player_count: int, now: float) -> Self:
        return cls(grid, (RacerState(),) * player_count, now)

    @property
    def is_over(self) -> bool:
        return self.grid.is_stuck

    def get_rank(self, player_index: int) -> int:
        """Return the player's rank by triples taken, from 1. Ties share a rank."""
        return 1 + sum(
            other.triple_count > self.racers[player_index].triple_count for other in self.racers
        )

    def get_fastest_take_seconds(self, player_index: int) -> float | None:
        """Return the player's shortest time from a grid change to a take, or None with no takes."""
        change_times = (self.started_at, *(take.timestamp for take in self.takes))
        durations = (
            take.timestamp - change_time
            for take, change_time in zip(self.takes, change_times, strict=False)
            if take.player_index == player_index
        )
        return min(durations, default=None)

    def clear_picks(self, player_index: int) -> Self:
        return self._replace_racer(player_index, self.racers[player_index].with_picks_cleared())

    def toggle_pick(
        self, player_index: int, slot_index: int, now: float
    ) -> tuple[Self, PickResult | Claim]:
        """Pick or unpick a slot, and return the new race and the result.

        A third pick clears the picks, and returns them as a `Claim` for `judge_claim`.
        """
        racer = self.racers[player_index]
        if racer.get_lockout_seconds(now):
            return self, PickResult.LOCKED
        recent_takes = self._list_recent_takes(now)
        is_stale_pick = any(slot_index in take.slot_indices for take in recent_takes)
        is_slot_empty = self.grid.is_slot_empty(slot_index)
        # Absorb the remaining keys of a beaten claim, so that they do not start a new claim.
        intended_indices = racer.invalidated_indices | racer.picked_indices | {slot_index}
        continues_beaten_claim = (
            racer.invalidated_indices
            and slot_index not in racer.invalidated_indices
            and any(take.has_invalidated(intended_indices) for take in recent_takes)
        )
        if continues_beaten_claim or (is_slot_empty and is_stale_pick):
            is_claim_complete = len(intended_indices) >= TRIPLE_SIZE
            racer = racer.with_picks_cleared(frozenset() if is_claim_complete else intended_indices)
            return self._replace_racer(player_index, racer), PickResult.BEATEN
        if is_slot_empty:
            return self, PickResult.NO_CARD
        picked_indices = racer.picked_indices ^ {slot_index}
        stale_indices = (
            racer.stale_indices | {slot_index} if is_stale_pick else racer.stale_indices
        ) & picked_indices
        if len(picked_indices) < TRIPLE_SIZE:
            racer = racer._replace(
                picked_indices=picked_indices,
                stale_indices=stale_indices,
                invalidated_indices=frozenset(),
            )
            return self._replace_racer(player_index, racer), PickResult.PICKED
        claim = Claim(tuple(sorted(picked_indices)), len(self.takes), bool(stale_indices))
        return self.clear_picks(player_index), claim

    def judge_claim(self, player_index: int, claim: Claim, now: float) -> tuple[Self, PickResult]:
        """Apply `claim`, and return the new race and the result, which do not depend on picks."""
        racer = self.racers[player_index]
        slot_indices = claim.slot_indices
        picked_indices = frozenset(slot_indices)
        if racer.get_lockout_seconds(now):
            return self, PickResult.LOCKED
        unseen_takes = self.takes[claim.seen_take_count :]
        if any(not picked_indices.isdisjoint(take.slot_indices) for take in unseen_takes):
            return self, PickResult.BEATEN
        if self.grid.has_triple_at(slot_indices):
            return self._take_triple(player_index, slot_indices, now), PickResult.TAKEN
        if claim.has_stale_pick and racer.take_count_at_last_waiver < len(self.takes):
            racer = racer._replace(take_count_at_last_waiver=len(self.takes))
            is_beaten = any(
                take.has_invalidated(picked_indices)
                for take in self._list_recent_takes(now) or self.takes[-1:]
            )
            result = PickResult.BEATEN if is_beaten else PickResult.STALE
            return self._replace_racer(player_index, racer), result
        racer = racer._replace(
            miss_count=racer.miss_count + 1, last_miss=WrongClaim(slot_indices, self.grid, now)
        )
        return self._replace_racer(player_index, racer), PickResult.WRONG

    def _list_recent_takes(self, now: float) -> list[TakenTriple]:
        return [take for take in self.takes if now - take.timestamp <= STALE_PICK_GRACE_SECONDS]

    def _take_triple(self, player_index: int, slot_indices: SlotIndices, now: float) -> Self:
        racers = list(self.racers)
        for index, racer in enumerate(self.racers):
            if index == player_index:
                racers[index] = racer.with_picks_cleared()._replace(
                    triple_count=racer.triple_count + 1
                )
            elif not racer.picked_indices.isdisjoint(slot_indices):
                racers[index] = racer.with_picks_cleared(invalidated_indices=racer.picked_indices)
        return replace(
            self,
            grid=self.grid.take_cards(slot_indices),
            racers=tuple(racers),
            takes=(*self.takes, TakenTriple(player_index, slot_indices, self.grid, now)),
        )

    def _replace_racer(self, player_index: int, racer: RacerState) -> Self:
        return replace(
            self, racers=(*self.racers[:player_index], racer, *self.racers[player_index + 1 :])
        )
