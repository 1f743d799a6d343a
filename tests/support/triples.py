"""Triple Take deals and hands for tests."""

import json
import random
from pathlib import Path

from doorserver.games.triple_take import TripleTake
from doorserver.games.triple_take.cards import format_slot_keys
from doorserver.kit import Deal, Move

GAME = TripleTake()
RULES = GAME.rules
VECTORS = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "vectors/triple-take.jsonl").read_text().splitlines()
]


def build_deal(vector, variant="steady"):
    return Deal(tuple(vector["cards"].split()), variant)


def build_random_deal(seed, variant="steady"):
    return Deal(tuple(random.Random(seed).sample(RULES.pack, len(RULES.pack))), variant)


def build_stacked_deal(top_cards, variant="classic"):
    """Return a deal that starts with `top_cards`, followed by the other cards in pack order."""
    cards = top_cards.split()
    return Deal((*cards, *(card for card in RULES.pack if card not in cards)), variant)


def replay_moves(deal, moves):
    return RULES.replay(deal, map(Move, moves.split() if isinstance(moves, str) else moves))


def generate_random_states(deal, seed):
    """Yield each state of a hand that takes random triples until none remains."""
    rng = random.Random(seed)
    state = RULES.start(deal)
    yield state
    while triples := list(state.grid.iter_triples()):
        state = RULES.play(state, Move(format_slot_keys(rng.choice(triples))))
        yield state
