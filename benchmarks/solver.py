"""Measure the Treasure Trove solver's proof rate and time: python benchmarks/solver.py"""

import argparse
import random
import statistics
import sys
import time
from itertools import islice

from doorserver.games.treasure_trove import TreasureTrove
from doorserver.games.treasure_trove.rules import WIN_POINTS
from doorserver.kit import Deal, Move

MIN_PROVED_RATIO = 0.97
MAX_MEAN_MS = 50
# 31 days of three regular and three free hands.
DEALS_PER_MONTH = 186

RULES = TreasureTrove.rules
SOLVER = TreasureTrove.solver


def generate_random_deals(seed):
    rng = random.Random(seed)
    while True:
        yield Deal(tuple(rng.sample(RULES.pack, len(RULES.pack))))


def measure_solving(deal_count, seed):
    """Solve `deal_count` deals and print the results. Return whether the targets are met."""
    timings_ms = []
    proved_count = 0
    win_count = 0
    for deal in islice(generate_random_deals(seed), deal_count):
        start_time = time.process_time()
        solution = SOLVER.solve(RULES.start(deal))
        timings_ms.append((time.process_time() - start_time) * 1000)
        if RULES.replay(deal, map(Move, solution.line)).points != solution.par:
            sys.exit(f"The line does not make par on {' '.join(deal.cards)}")
        if solution.proved:
            proved_count += 1
        if solution.par == WIN_POINTS:
            win_count += 1
    mean = statistics.mean(timings_ms)
    print(
        f"{deal_count:,} deals: {proved_count / deal_count:.1%} proved,"
        f" {win_count / deal_count:.1%} winnable"
    )
    print(
        f"CPU a deal: mean {mean:.1f} ms, median {statistics.median(timings_ms):.1f} ms,"
        f" worst {max(timings_ms):.0f} ms"
    )
    return proved_count / deal_count >= MIN_PROVED_RATIO and mean <= MAX_MEAN_MS


def measure_vetting(policy, seed):
    deals = generate_random_deals(seed)
    accepted_count = 0
    attempt_count = 0
    start_time = time.process_time()
    while accepted_count < DEALS_PER_MONTH:
        attempt_count += 1
        if SOLVER.vet(RULES.start(next(deals)), policy) is not None:
            accepted_count += 1
    cpu_seconds = time.process_time() - start_time
    print(f"{policy}: {accepted_count} kept of {attempt_count} in {cpu_seconds:.1f} s of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deals", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1992)
    options = parser.parse_args()
    is_target_met = measure_solving(options.deals, options.seed)
    for policy in ("fair", "winnable"):
        measure_vetting(policy, options.seed)
    if not is_target_met:
        sys.exit(f"Missed the target: {MIN_PROVED_RATIO:.0%} proved at a mean of {MAX_MEAN_MS} ms.")


if __name__ == "__main__":
    main()
