"""The shuffle matches its specification in docs/player/fair-deals.md, and is unbiased."""

import hashlib
import hmac
import random
from collections import Counter
from datetime import date
from itertools import pairwise, permutations, product
from math import sqrt
from pathlib import Path

import pytest

from doorserver.games.catalogue import find_game
from doorserver.tournament.deals.shuffle import compute_commitment, shuffle_pack

pytestmark = pytest.mark.quick

SECRET = bytes(range(32))
DAY = date(2027, 3, 9)
FAIR_DEALS_PAGE = Path(__file__).parents[2] / "docs" / "player" / "fair-deals.md"
DOCUMENTED_PACKS = {
    "treasure-trove": ("A23456789TJQK", "CDHS"),
    "triple-take": ("123", "GPR", "ELS", "CRS"),
}


def compute_documented_deal(secret, game, day, number, attempt):
    """Implement the four documented steps without using any doorserver code."""
    pack = sorted(map("".join, product(*DOCUMENTED_PACKS[game])), key=str.encode)

    def compute_sort_key(card):
        text = " ".join(map(str, (game, day, number, attempt, pack.index(card))))
        return hmac.new(secret, text.encode(), hashlib.sha256).digest()

    return sorted(pack, key=compute_sort_key)


@pytest.mark.parametrize("game", DOCUMENTED_PACKS)
def test_documented_algorithm_reproduces_deals_and_commitment(game):
    digest = hashlib.sha256(f"{game} 2027-03 {SECRET.hex()}\n".encode())
    deals = []
    for day, number in product(("2027-03-09", "2027-03-10"), (1, 2, 10)):
        cards = compute_documented_deal(SECRET, game, day, number, number + 9)
        digest.update(" ".join([day, str(number), str(number + 9), *cards]).encode() + b"\n")
        deal_date = date.fromisoformat(day)
        attempt = number + 9
        pack = find_game(game).rules.pack
        actual_cards = shuffle_pack(pack, SECRET, game, deal_date, number, attempt)
        deals.append((deal_date, number, attempt, actual_cards))
        assert list(actual_cards) == cards
    assert compute_commitment(game, "2027-03", SECRET.hex(), reversed(deals)) == digest.hexdigest()


def test_documented_example_matches_documented_algorithm():
    cards = compute_documented_deal(SECRET, "treasure-trove", "2027-03-09", 2, 1)
    assert " ".join(cards[:13]) in FAIR_DEALS_PAGE.read_text(encoding="utf-8")


def shuffle_with_doorserver(pack, seed):
    return shuffle_pack(pack, SECRET, "treasure-trove", DAY, seed % 6 + 1, seed // 6 + 1)


def shuffle_with_naive_swaps(pack, seed):
    """Shuffle with the common Fisher-Yates bug of swapping with any index."""
    cards = list(pack)
    rng = random.Random(seed)
    for index in range(len(cards)):
        other_index = rng.randrange(len(cards))
        cards[index] = cards[other_index]
        cards[other_index] = cards[index]
    return tuple(cards)


def shuffle_with_short_keys(pack, seed):
    """Sort by keys so short that they collide, which favours the original order."""
    rng = random.Random(seed)
    return tuple(sorted(pack, key=lambda _: rng.randrange(8)))


def shuffle_with_cut_only(pack, seed):
    """Rotate the pack, which gives uniform positions but preserves adjacent cards."""
    cut = random.Random(seed).randrange(len(pack))
    return pack[cut:] + pack[:cut]


def compute_chi_squared_z_score(counts, cells):
    """Return the z-score of the chi-squared statistic of `counts` against uniform `cells`."""
    expected = counts.total() / len(cells)
    chi_squared = sum((counts[cell] - expected) ** 2 / expected for cell in cells)
    return (chi_squared - (len(cells) - 1)) / sqrt(2 * (len(cells) - 1))


def measure_bias(shuffler):
    """Return the highest z-score for card positions, adjacent pairs and 4-card permutations."""
    pack = find_game("treasure-trove").rules.pack
    deals = [shuffler(pack, seed) for seed in range(3000)]
    position_counts = Counter(pair for deal in deals for pair in enumerate(deal))
    adjacent_pair_counts = Counter(pair for deal in deals for pair in pairwise(deal))
    permutation_counts = Counter(shuffler(pack[:4], seed) for seed in range(12_000))
    return max(
        compute_chi_squared_z_score(position_counts, list(product(range(len(pack)), pack))),
        compute_chi_squared_z_score(adjacent_pair_counts, list(permutations(pack, 2))),
        compute_chi_squared_z_score(permutation_counts, list(permutations(pack[:4]))),
    )


# A fair shuffle exceeds this for about one secret in a thousand.
MAX_Z_SCORE = 4


def test_shuffle_bias_is_below_threshold():
    assert measure_bias(shuffle_with_doorserver) < MAX_Z_SCORE


@pytest.mark.parametrize(
    "biased_shuffler", [shuffle_with_naive_swaps, shuffle_with_short_keys, shuffle_with_cut_only]
)
def test_biased_shuffle_exceeds_threshold(biased_shuffler):
    assert measure_bias(biased_shuffler) > 2 * MAX_Z_SCORE
