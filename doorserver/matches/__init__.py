"""Live matches (Triple Take races, and duels of any game) and their ratings."""
