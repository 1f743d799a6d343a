"""Triple Take: find three cards that are all equal or all different in each of four properties."""

from doorserver.games.triple_take.game import TripleTake

__all__ = ["TripleTake"]
