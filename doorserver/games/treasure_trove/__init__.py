"""Treasure Trove, based on Rusty Johnson's 1992 door."""

from doorserver.games.treasure_trove.game import TreasureTrove

__all__ = ["TreasureTrove"]
