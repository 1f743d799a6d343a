"""Monthly duplicate tournaments, for any game."""
