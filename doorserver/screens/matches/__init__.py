"""The screens for live matches: Triple Take races, and duels of any game."""

from doorserver.screens.matches.match_list import run_match_list

__all__ = ["run_match_list"]
