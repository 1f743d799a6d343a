"""Discovery, validation and lookup of the installed games."""

import logging
import pickle
import re
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from doorserver.kit import Game, House, RaceMode, Rules, Solver
from doorserver.utils.errors import RequestError, format_suggestion

AnyGame = Game[Any]
AnyRaceMode = RaceMode[Any]

# These sort first, so that their lobby keys stay 1 and 2 whatever else is installed.
_BUILT_IN_GAME_CODES = ("treasure-trove", "triple-take")

log = logging.getLogger(__name__)


@cache
def load_installed_games() -> dict[str, AnyGame]:
    """Return the installed games by code, in lobby order.

    A game that fails to load or validate is logged and skipped, so that the server still starts.
    """
    games: dict[str, AnyGame] = {}
    game_entry_points = entry_points(group="doorserver.games")
    for entry_point in sorted(
        game_entry_points,
        key=lambda entry_point: (entry_point.name not in _BUILT_IN_GAME_CODES, entry_point.name),
    ):
        try:
            game = entry_point.load()()
            _validate_game(game, games)
            games[game.code] = game
        except Exception as error:
            log.error("Loading the game %s failed, so it was left out: %r", entry_point.name, error)
    return games


def find_game(code: str) -> AnyGame:
    """Return the game whose code or alias is `code`, ignoring case, or raise `RequestError`."""
    if game := find_optional_game(code):
        return game
    games = load_installed_games()
    hint = format_suggestion(code, games) or f" The games are {', '.join(games)}."
    raise RequestError(f"There is no game {code!r}.{hint}")


def find_optional_game(code: str) -> AnyGame | None:
    """Return the game whose code or alias is `code`, ignoring case, or None."""
    games = load_installed_games().values()
    return next((game for game in games if code.lower() in (game.code, *game.aliases)), None)


def get_game_name(code: str) -> str:
    """Return the game's display name, or `code` if the game is no longer installed."""
    game = load_installed_games().get(code)
    return game.name if game else code


def find_race_game() -> AnyGame | None:
    """Return the game that races use: the first in lobby order that has a `race` member."""
    return next((game for game in load_installed_games().values() if game.race), None)


def is_race_game(game_code: str) -> bool:
    race_game = find_race_game()
    return race_game is not None and race_game.code == game_code


def require_race_game() -> tuple[AnyGame, AnyRaceMode]:
    """Return the game that races use and its `race` member, or raise `RequestError`."""
    game = find_race_game()
    if game is None or game.race is None:
        raise RequestError("No installed game supports races.")
    return game, game.race


def _validate_game(game: AnyGame, loaded_games: dict[str, AnyGame]) -> None:
    """Raise `ValueError` or `TypeError` if `game` is malformed or its code is in `loaded_games`.

    Each of these defects would otherwise break the lobby or the shuffle for every game.
    """
    if not re.fullmatch("[a-z0-9-]+", game.code):
        raise ValueError(f"its code may have only a-z, 0-9 and -, unlike {game.code!r}")
    if game.code in loaded_games:
        raise ValueError(f"{loaded_games[game.code].name} has the code {game.code} already")
    if not game.name:
        raise ValueError("its name is empty")
    if not (isinstance(game.rules, Rules) and isinstance(game.solver, Solver | None)):
        raise TypeError("its rules and solver must be instances of kit.Rules and kit.Solver")
    if not isinstance(game.house, House | None):
        raise TypeError("its house must be an instance of kit.House")
    if not isinstance(game.race, RaceMode | None):
        raise TypeError("its race must be an instance of kit.RaceMode")
    if game.lesson and game.lesson[0].table is None:
        raise ValueError("the first task of its lesson must have a `table` state")
    pack = game.rules.pack
    if not pack or any(not isinstance(card, str) or card.split() != [card] for card in pack):
        raise ValueError("its pack must be words with no white space")
    try:
        pickle.loads(pickle.dumps(game))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TypeError(f"it must be picklable: {error}") from None
