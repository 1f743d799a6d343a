from itertools import combinations, cycle
from random import Random
from statistics import median
from typing import NamedTuple

import pytest
from hypothesis import given, strategies as st

from doorserver.games.triple_take import TripleTake
from doorserver.games.triple_take.cards import SLOT_KEYS, Grid, format_slot_keys
from doorserver.games.triple_take.house import MIN_SEARCH_SECONDS
from doorserver.matches.race import DIFFICULTIES, Claim, PickResult, Race, plan_claim
from tests.support.matches import RACE_GRID, RACE_SOLUTION, find_invalid_triple, get_card_indexes
from tests.support.triples import VECTORS

ADA = 0
BOB = 1
NEW_RACE = Race.start(RACE_GRID, 2, 0)
FIRST_TRIPLE_KEYS = RACE_SOLUTION[0]
UNCHANGED_SLOT_INDICES = [
    index for index in range(12) if index not in get_card_indexes(FIRST_TRIPLE_KEYS)
]


class PressOutcome(NamedTuple):
    race: Race
    result: PickResult


def press_slot(race, player_index, slot_index, now):
    """Toggle a pick, and judge at once the claim that it completes, if any."""
    race, outcome = race.toggle_pick(player_index, slot_index, now)
    if isinstance(outcome, Claim):
        return race.judge_claim(player_index, outcome, now)
    return race, outcome


def press_keys(race, player_index, keys, now):
    for key in keys:
        race, result = press_slot(race, player_index, SLOT_KEYS.index(key), now)
    return PressOutcome(race, result)


def test_correct_claim_takes_triple():
    race, result = press_keys(NEW_RACE, ADA, FIRST_TRIPLE_KEYS, 4)
    assert result is PickResult.TAKEN
    assert race.grid == RACE_GRID.take_cards(get_card_indexes(FIRST_TRIPLE_KEYS))
    assert [race.get_rank(ADA), race.get_rank(BOB)] == [1, 2]
    assert [race.get_fastest_take_seconds(ADA), race.get_fastest_take_seconds(BOB)] == [4, None]


def test_repeated_key_unpicks_card():
    race, _ = press_keys(NEW_RACE, ADA, "qwq", 1)
    assert race.racers[ADA].picked_indices == {1}


def test_wrong_claim_locks_out_only_that_player_for_three_seconds():
    race, result = press_keys(NEW_RACE, ADA, find_invalid_triple(RACE_GRID), 10)
    assert (result, race.racers[ADA].miss_count) == (PickResult.WRONG, 1)
    assert press_keys(race, ADA, FIRST_TRIPLE_KEYS, 12.99) == (race, PickResult.LOCKED)
    assert press_keys(race, BOB, FIRST_TRIPLE_KEYS, 10).result is PickResult.TAKEN
    assert press_keys(race, ADA, FIRST_TRIPLE_KEYS, 13).result is PickResult.TAKEN


@pytest.mark.parametrize("early_key_count", range(3))
def test_beaten_claim_leaves_no_miss_or_picks_for_any_key_timing(early_key_count):
    """Check every triple that overlaps the one taken, on every grid of six deals."""
    beaten_count = 0
    for vector in VECTORS[:6]:
        grid = Grid.from_card_codes(vector["cards"].split(), steady=True)
        while triples := list(grid.iter_triples()):
            for claim_keys in (
                format_slot_keys(triple) for triple in triples if set(triple) & set(triples[0])
            ):
                race = Race.start(grid, 2, 0)
                if early_key_count:
                    race, _ = press_keys(race, BOB, claim_keys[:early_key_count], 5)
                race, _ = press_keys(race, ADA, format_slot_keys(triples[0]), 6)
                race, result = press_keys(race, BOB, claim_keys[early_key_count:], 6.5)
                # The replacement cards may also form a triple.
                assert result in (PickResult.BEATEN, PickResult.TAKEN)
                assert (race.racers[BOB].miss_count, race.racers[BOB].picked_indices) == (0, set())
                if result is PickResult.BEATEN:
                    beaten_count += 1
            grid = grid.take_cards(triples[0])
    assert beaten_count > 150


@pytest.mark.parametrize(("delay", "result"), [(1, PickResult.STALE), (1.01, PickResult.WRONG)])
def test_pick_within_grace_period_waives_wrong_claim_completed_later(delay, result):
    race, _ = press_keys(NEW_RACE, ADA, FIRST_TRIPLE_KEYS, 0)
    replaced_index = SLOT_KEYS.index(FIRST_TRIPLE_KEYS[0])
    other_keys = find_invalid_triple(race.grid, [replaced_index, *UNCHANGED_SLOT_INDICES]).replace(
        FIRST_TRIPLE_KEYS[0], ""
    )
    race, _ = press_keys(race, BOB, FIRST_TRIPLE_KEYS[0], delay)
    assert press_keys(race, BOB, other_keys, 30).result is result


def test_wrong_claim_of_unchanged_cards_is_not_waived():
    race, _ = press_keys(NEW_RACE, ADA, FIRST_TRIPLE_KEYS, 0)
    assert (
        press_keys(race, BOB, find_invalid_triple(RACE_GRID, UNCHANGED_SLOT_INDICES), 0.1).result
        is PickResult.WRONG
    )


def test_take_of_other_cards_preserves_picks():
    race, _ = press_keys(NEW_RACE, BOB, SLOT_KEYS[UNCHANGED_SLOT_INDICES[0]], 0)
    race, _ = press_keys(race, ADA, FIRST_TRIPLE_KEYS, 1)
    assert race.racers[BOB].picked_indices == {UNCHANGED_SLOT_INDICES[0]}


@pytest.mark.parametrize("vector", VECTORS)
def test_race_on_steady_deck_ends_when_no_triple_remains(vector):
    race = Race.start(Grid.from_card_codes(vector["cards"].split(), steady=True), 2, 0)
    for turn, keys in enumerate(vector["steady_eager_line"].split()):
        assert not race.is_over
        race, result = press_keys(race, turn % 2, keys, turn / 10)
        assert result is PickResult.TAKEN
    assert race.is_over


def test_second_wrong_claim_after_one_take_is_not_waived():
    race, _ = press_keys(NEW_RACE, ADA, FIRST_TRIPLE_KEYS, 0)
    wrong_keys = find_invalid_triple(
        race.grid, [SLOT_KEYS.index(FIRST_TRIPLE_KEYS[0]), *UNCHANGED_SLOT_INDICES]
    )
    race, first_result = press_keys(race, BOB, wrong_keys, 0.1)
    assert (first_result, press_keys(race, BOB, wrong_keys, 0.2).result) == (
        PickResult.STALE,
        PickResult.WRONG,
    )


def test_player_beaten_to_every_triple_has_no_misses():
    race = NEW_RACE
    for turn, keys in enumerate(RACE_SOLUTION[:23]):
        race, _ = press_keys(race, ADA, keys, turn * 0.6)
        if not race.grid.has_triple_at(get_card_indexes(keys)):
            race, result = press_keys(race, BOB, keys, turn * 0.6 + 0.1)
            assert result is PickResult.BEATEN
    assert race.racers[BOB].miss_count == 0


@pytest.mark.parametrize("seed", range(10))
def test_brute_force_guessing_loses_to_slowest_computer(seed):
    """Bob tries combinations as fast as lockouts allow, and Ada plays as the computer."""
    rng = Random(seed)
    now = 0
    race = Race.start(Grid.from_card_codes(VECTORS[seed]["cards"].split(), steady=True), 2, 0)
    guesses = cycle(
        rng.sample(
            [format_slot_keys(slot_indices) for slot_indices in combinations(range(12), 3)], 220
        )
    )
    planned_claim = plan_claim(TripleTake.race, race.grid, DIFFICULTIES[0], now, rng)
    while not race.is_over:
        grid = race.grid
        lockout_end_time = now + race.racers[BOB].get_lockout_seconds(now)
        if lockout_end_time < planned_claim.claim_time:
            now = lockout_end_time + 0.001
            race, _ = press_keys(race.clear_picks(BOB), BOB, next(guesses), now)
        else:
            now = planned_claim.claim_time
            race, _ = press_keys(
                race.clear_picks(ADA), ADA, format_slot_keys(planned_claim.slot_indices), now
            )
        if not race.is_over and (race.grid != grid or now >= planned_claim.claim_time):
            planned_claim = plan_claim(
                TripleTake.race,
                race.grid,
                DIFFICULTIES[0],
                now + race.racers[ADA].get_lockout_seconds(now),
                rng,
            )
    assert race.racers[BOB].triple_count < race.racers[ADA].triple_count


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 14), st.floats(0, 1.5)), max_size=80))
def test_stale_pick_causes_lockout_only_after_waiver_for_same_take(presses):
    race = Race.start(RACE_GRID, 3, 0)
    now = 0
    is_stale = {}
    waivers = set()
    for player_index, choice, delay in presses:
        now += delay
        # A `choice` below 12 presses that slot's key, and any other presses a whole triple.
        for slot_index in [choice] if choice < 12 else next(race.grid.iter_triples(), ()):
            is_stale[player_index, slot_index] = any(
                slot_index in take.slot_indices and now - take.timestamp <= 1 for take in race.takes
            )
            is_claim = len(race.racers[player_index].picked_indices ^ {slot_index}) == 3
            race, result = press_slot(race, player_index, slot_index, now)
            if result is PickResult.WRONG and (player_index, len(race.takes)) not in waivers:
                assert not any(
                    is_stale[player_index, index]
                    for index in race.racers[player_index].last_miss.slot_indices
                )
            if is_claim and result in (PickResult.STALE, PickResult.BEATEN):
                waivers.add((player_index, len(race.takes)))
    assert 3 * sum(racer.triple_count for racer in race.racers) == race.grid.cleared_count


@pytest.mark.parametrize("difficulty", DIFFICULTIES, ids=lambda difficulty: difficulty.name)
def test_planned_claims_match_difficulty_timing_and_error_rate(difficulty):
    rng = Random(1)
    plans = []
    for vector in VECTORS:
        grid = Grid.from_card_codes(vector["cards"].split(), steady=True)
        while not grid.is_stuck:
            claim = plan_claim(TripleTake.race, grid, difficulty, 0, rng)
            plans.append((claim.claim_time, grid.has_triple_at(claim.slot_indices)))
            grid = grid.take_cards(next(grid.iter_triples()))
    claim_times = [claim_time for claim_time, _ in plans]
    profile = TripleTake.race.search_profiles[difficulty.strength]
    assert median(claim_times) == pytest.approx(profile.typical_seconds, rel=0.1)
    assert (
        MIN_SEARCH_SECONDS
        <= min(claim_times)
        < profile.typical_seconds / 2
        < profile.typical_seconds * 2
        < max(claim_times)
    )
    assert sum(not is_correct for _, is_correct in plans) / len(plans) == pytest.approx(
        profile.error_rate, abs=0.02
    )
