"""Enumeration of the CLI's commands."""

import typer.main

from doorserver.cli.app import app
from doorserver.cli.command_index import load_command


def collect_commands(command=None, command_path=()):
    """Return every command and group, keyed by its tuple of command words."""
    command = command or typer.main.get_command(app)
    commands_by_path = {command_path: command}
    for name, subcommand in getattr(command, "commands", {}).items():
        loaded_command = subcommand if command_path else load_command(name)
        commands_by_path |= collect_commands(loaded_command, (*command_path, name))
    return commands_by_path
