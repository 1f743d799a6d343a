"""The commands that control who may enter hosted doors."""

from typing import Annotated

import typer

from doorserver.accounts.players import get_locked_player
from doorserver.admin import player_accounts
from doorserver.cli.arguments import DoorCodeArgument, PlayerArgument, make_argument, make_option
from doorserver.cli.console import JsonOption, print_result
from doorserver.cli.context import open_cli_installation
from doorserver.db.locks import Resource
from doorserver.hosting import closures
from doorserver.hosting.door_loader import find_door_file


def close_hosted_door(
    ctx: typer.Context,
    code: DoorCodeArgument,
    reason: Annotated[str, make_option("--reason", "Why, for callers to read.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Keep callers out of a door. Those who are inside may finish."""
    code = code.lower()
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.DOORS) as db,
    ):
        find_door_file(installation.settings, code)
        closures.close_door(db, installation.clock(), code, reason)
    message = f"{code} is closed. `doorserver hosted open {code}` lets callers in again."
    print_result(as_json, {"code": code, "open": False}, message)


def open_hosted_door(
    ctx: typer.Context, code: DoorCodeArgument, as_json: JsonOption = False
) -> None:
    """Let callers into a door that was closed, or whose last test failed."""
    code = code.lower()
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.DOORS) as db,
    ):
        find_door_file(installation.settings, code)
        was_closed = closures.open_door(db, installation.clock(), code)
    message = f"{code} {'is now' if was_closed else 'was already'} open."
    print_result(as_json, {"code": code, "open": True}, message)


def set_user_level(
    ctx: typer.Context,
    handle: PlayerArgument,
    level: Annotated[int, make_argument("N", "From 0 to 255. A new player has 50.")],
    as_json: JsonOption = False,
) -> None:
    """Set a player's level, which doors are told and `min_level` is compared with."""
    with open_cli_installation(ctx) as installation, installation.database.write([]) as db:
        player = get_locked_player(db, handle)
        player_accounts.set_level(db, installation.clock(), player, level)
    json_data = {"player": player.handle, "level": level}
    print_result(as_json, json_data, f"{player.handle} has level {level}.")
