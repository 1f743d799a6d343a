"""The hosted doors that `board.games` puts in the lobby."""

from doorserver.games.catalogue import find_optional_game, load_installed_games
from doorserver.hosting.door_loader import list_door_files
from doorserver.settings import Settings
from doorserver.utils.errors import RequestError, format_suggestion


def list_lobby_codes(settings: Settings) -> list[str]:
    """Return the codes of the lobby's games and doors in order, with game aliases resolved."""
    codes = []
    for name in settings.board.games or load_installed_games():
        game = find_optional_game(name)
        codes.append(game.code if game else name.lower())
    return list(dict.fromkeys(codes))


def validate_lobby_codes(settings: Settings) -> None:
    """Raise `RequestError` if `board.games` names neither a game nor a door's file."""
    known_codes = [*load_installed_games(), *list_door_files(settings)]
    for code in list_lobby_codes(settings):
        if code not in known_codes:
            hint = format_suggestion(code, known_codes) or (
                f" The games are {', '.join(load_installed_games())},"
                " and `doorserver hosted list` lists the doors."
            )
            raise RequestError(
                f"The setting board.games is wrong. There is no game or door {code!r}.{hint}"
            )
