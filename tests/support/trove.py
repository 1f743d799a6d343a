"""Treasure Trove test vectors, and builders for deals and states."""

import json
import random
from pathlib import Path

from doorserver.games.treasure_trove import TreasureTrove
from doorserver.kit import Deal, IllegalMove, Move

GAME = TreasureTrove()
RULES = GAME.rules
_VECTORS_PATH = Path(__file__).parents[1] / "vectors" / "treasure-trove.jsonl"
VECTORS = [json.loads(line) for line in _VECTORS_PATH.read_text().splitlines()]


def build_deal(vector):
    return Deal(tuple(vector["cards"].split()))


def build_random_deal(seed):
    return Deal(tuple(random.Random(seed).sample(RULES.pack, 52)))


def apply_moves(state, moves):
    for move in moves:
        state = RULES.play(state, Move(move))
    return state


def replay_vector(vector, moves=""):
    return apply_moves(RULES.start(build_deal(vector)), moves)


def find_legal_moves(state):
    """Return a dictionary that maps each legal move in `state` to the resulting state."""
    states_by_move = {}
    for move in "1234wd":
        try:
            states_by_move[move] = apply_moves(state, move)
        except IllegalMove:
            continue
    return states_by_move


def build_initial_state(base, tops="2C 3C 4C 6C", deck=""):
    """Return an initial state with `base`, `tops` on the piles, and `deck` first in the deck."""
    tops = tops.split()
    deck = deck.split()
    remaining = [card for card in RULES.pack if card not in (base, *tops, *deck)]
    piles = [
        card for top in tops for card in (remaining.pop(0), remaining.pop(0), remaining.pop(0), top)
    ]
    return RULES.start(Deal((*piles, base, *deck, *remaining)))
