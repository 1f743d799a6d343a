"""Measure the house's strength and CPU time on random fair deals: python benchmarks/house.py"""

import argparse
import random
import sys
import time
from statistics import mean

from doorserver.games.catalogue import load_installed_games
from doorserver.kit import Deal, Strength
from doorserver.tournament.house.players import play_deal

MIN_PAR_RATIO = 0.90
MAX_MEAN_SECONDS = 2.0


def generate_fair_deals(game, deal_count, seed):
    """Return `deal_count` pairs of a fair deal and its par."""
    rng = random.Random(seed)
    rules = game.rules
    deals = []
    while len(deals) < deal_count:
        deal = Deal(tuple(rng.sample(rules.pack, len(rules.pack))), rules.variant("fair"))
        if solution := game.solver.vet(rules.start(deal), "fair"):
            deals.append((deal, solution.par))
    return deals


def measure_strength(game, deals, strength):
    """Play `deals` and print the results. Return the share of par and the mean CPU seconds."""
    hands = []
    timings = []
    for deal, _ in deals:
        start_time = time.process_time()
        hands.append(play_deal(game, deal, strength))
        timings.append(time.process_time() - start_time)
        if game.rules.replay(deal, hands[-1].moves).points != hands[-1].points:
            sys.exit(f"The {strength.label}'s line does not replay on {' '.join(deal.cards)}")
    par_ratio = sum(hand.made for hand in hands) / sum(par for _, par in deals)
    mean_points = mean(hand.points for hand in hands)
    win_ratio = mean(hand.won for hand in hands)
    print(
        f"  {strength.label:<8} {par_ratio:6.1%} of par, {mean_points:6,.0f} points,"
        f" {win_ratio:5.1%} won. CPU a deal: mean {mean(timings):.3f} s,"
        f" worst {max(timings):.2f} s",
        flush=True,
    )
    return par_ratio, mean(timings)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deals", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1995)
    options = parser.parse_args()
    is_target_met = True
    for game in load_installed_games().values():
        if game.house and game.solver:
            deals = generate_fair_deals(game, options.deals, options.seed)
            par = mean(par for _, par in deals)
            print(f"{game.name}, {len(deals)} deals, mean par {par:,.0f} {game.solver.unit}")
            for strength in Strength:
                par_ratio, seconds = measure_strength(game, deals, strength)
                if strength is Strength.FALCON and (
                    par_ratio < MIN_PAR_RATIO or seconds > MAX_MEAN_SECONDS
                ):
                    is_target_met = False
    if not is_target_met:
        sys.exit(
            f"Missed the target: {MIN_PAR_RATIO:.0%} of par at a mean of {MAX_MEAN_SECONDS} s."
        )


if __name__ == "__main__":
    main()
