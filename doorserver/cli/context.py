"""The steps that many commands share."""

from contextlib import AbstractContextManager

import typer

from doorserver.cli.console import print_stderr
from doorserver.cli.invocation import Invocation
from doorserver.cli.ownership import reject_root_user
from doorserver.games.catalogue import load_installed_games
from doorserver.maintenance import bulletins
from doorserver.services.installation import Installation, open_installation
from doorserver.settings import Settings, load_settings
from doorserver.utils.errors import DoorserverError


def load_writable_settings(ctx: typer.Context) -> Settings:
    """Load the settings for a command that may write to the data directory.

    Opening the database counts as writing. Raise `RequestError` if running as root in another
    user's data directory.
    """
    settings = load_read_only_settings(ctx)
    reject_root_user(settings.data_dir, ctx.obj.arguments)
    return settings


def load_read_only_settings(ctx: typer.Context) -> Settings:
    invocation: Invocation = ctx.obj
    return load_settings(invocation.data_dir, invocation.config, games=load_installed_games())


def open_cli_installation(ctx: typer.Context) -> AbstractContextManager[Installation]:
    return open_installation(load_writable_settings(ctx), ctx.obj.clock)


def refresh_bulletins(installation: Installation) -> None:
    """Rewrite stale bulletins after a change to scores or handles, in case no server runs."""
    try:
        bulletins.write_stale_bulletins(installation, on_lock_wait=lambda: None)
    except DoorserverError as error:
        print_stderr(str(error))  # not fatal: the command's own change is committed
