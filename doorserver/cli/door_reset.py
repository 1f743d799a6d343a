"""The `hosted reset` command."""

import asyncio

import typer

from doorserver.cli.arguments import DoorCodeArgument
from doorserver.cli.console import JsonOption, YesOption, print_result, require_confirmation
from doorserver.cli.context import open_cli_installation
from doorserver.hosting.door_loader import find_door_file, load_door
from doorserver.hosting.reset import require_resettable_door, reset_door


def reset_hosted_door(
    ctx: typer.Context,
    code: DoorCodeArgument,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Start a door's new season: back it up, then run its reset command."""
    with open_cli_installation(ctx) as installation:
        door_file = find_door_file(installation.settings, code)
        door = require_resettable_door(load_door(installation.settings, door_file), door_file)
        require_confirmation(f"Start {door.name} afresh, without its saved games?", assume_yes)
        backup_path = asyncio.run(reset_door(installation, door))
    message = f"Reset {door.name}. Its old files are kept in {backup_path}."
    print_result(as_json, {"code": door.code, "backup": backup_path}, message)
