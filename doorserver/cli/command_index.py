"""The index of top-level commands, whose modules are imported only when they are run.

Those modules import the whole server, which takes several times as long as printing the help.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup


class CommandEntry(NamedTuple):
    target: str  # a function or `typer.Typer`, as `module:name` in this package
    summary: str  # the first paragraph of the target's help


COMMANDS_BY_PANEL = {
    "Taking calls": {
        "serve": CommandEntry(
            "calls:run_server",
            "Run the board: create what is missing, migrate, maintain and listen.",
        ),
        "play": CommandEntry(
            "calls:play_locally", "Log in from this terminal, with no telnet client."
        ),
        "drain": CommandEntry(
            "drain:drain_server",
            "Stop this server taking calls, warn its callers, and stop it when they have left.",
        ),
        "door": CommandEntry(
            "calls:run_door", "Run as a door under another BBS, for the caller in its drop file."
        ),
    },
    "Setting up": {
        "init": CommandEntry(
            "configuration:initialize_board",
            "Set a board up: answer a few questions, and get an annotated settings file.",
        ),
        "config": CommandEntry("configuration:config_commands", "Check and show the settings."),
        "register": CommandEntry(
            "configuration:register_board",
            "Register the door, which opens its calendar. It is free, and needs no key.",
        ),
        "unregister": CommandEntry(
            "configuration:unregister_board", "Undo `register`. Today's hands can still be played."
        ),
        "board": CommandEntry(
            "boards:board_commands", "BBSes that send callers, by RLogin or drop file."
        ),
        "hosted": CommandEntry(
            "hosted:hosted_commands", "Other people's doors: native, DOS and remote."
        ),
    },
    "Players": {
        "user": CommandEntry("users:user_commands", "Add, look at and look after players."),
        "invite": CommandEntry("access:invite_commands", "Make, list and revoke sign-up codes."),
        "fairplay": CommandEntry(
            "tournament:show_fair_play_report",
            "List shared addresses and inhuman timing. This is evidence, never a verdict.",
        ),
    },
    "Live": {
        "who": CommandEntry(
            "community:list_online_players",
            "List the players who are on, on every server and door.",
        ),
        "kick": CommandEntry(
            "community:kick_player",
            "End a player's call. Their hand waits, and they may call again.",
        ),
        "broadcast": CommandEntry(
            "community:broadcast_message", "Show a line to everyone who is on."
        ),
        "news": CommandEntry(
            "community:news_commands", 'List the lobby\'s news, or post some: news "TEXT".'
        ),
        "feedback": CommandEntry(
            "community:feedback_commands", "Read and answer callers' notes to the sysop."
        ),
        "ban": CommandEntry("access:ban_commands", "Keep addresses and ranges out."),
    },
    "Tournament": {
        "scores": CommandEntry("tournament:show_scores", "Show a month's standings and Champs."),
        "hand": CommandEntry("tournament:hand_commands", "List, look at and void played hands."),
        "month": CommandEntry(
            "tournament:month_commands", "Start this month again, or undo a wrong clock's sealing."
        ),
        "deals": CommandEntry("deals:deal_commands", "Show, publish and verify deals."),
        "solve": CommandEntry(
            "deals:solve_deal",
            "Find the best result with every card known, and a line that makes it.",
        ),
    },
    "Care of the data": {
        "status": CommandEntry(
            "maintenance:show_status",
            "Show how the board stands, with each game's commitment for the month.",
        ),
        "stats": CommandEntry(
            "statistics:show_statistics",
            "Show a month's calls, minutes and players, by game, door, board and day.",
        ),
        "audit": CommandEntry(
            "maintenance:show_audit_log",
            "List the sysops' latest changes, and their looks at deals still in play.",
        ),
        "maintain": CommandEntry(
            "maintenance:run_maintenance",
            "Run the monthly job: shuffle, back up, seal, write bulletins and prune.",
        ),
        "backup": CommandEntry(
            "database:back_up_database",
            "Copy the whole board to one SQLite file. Callers can play on meanwhile.",
        ),
        "restore": CommandEntry(
            "database:restore_database", "Replace the board with a backup. Stop the server first."
        ),
        "check": CommandEntry(
            "maintenance:check_integrity",
            "Replay every hand, rebuild every total, and report any difference.",
        ),
        "db": CommandEntry("database:db_commands", "Migrate the database, or move to another."),
    },
}

_ENTRY_BY_NAME = {
    name: entry for entries in COMMANDS_BY_PANEL.values() for name, entry in entries.items()
}


class RootCommandGroup(TyperGroup):
    """The root group, which lists placeholders, and loads a command when it is invoked."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for panel, entries in COMMANDS_BY_PANEL.items():
            for name, entry in entries.items():
                self.add_command(TyperCommand(name, help=entry.summary, rich_help_panel=panel))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _clear_flag_metavars(self, ctx)
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, remaining_args = super().resolve_command(ctx, args)
        command = load_command(name)
        _clear_flag_metavars(command, ctx)
        return name, command, remaining_args


@cache
def load_command(name: str) -> Any:
    """Import the top-level command or group `name`, and return it as a Click command."""
    target = resolve_name(f"{__package__}.{_ENTRY_BY_NAME[name].target}")
    parent = typer.Typer(add_completion=False)
    if isinstance(target, typer.Typer):
        parent.add_typer(target, name=name)
    else:
        parent.command(name)(target)
    return typer.main.get_group(parent).commands[name]


def _clear_flag_metavars(command: Any, ctx: Any) -> None:
    """Clear the metavar of every flag of `command` and its subcommands, including `--help`.

    Otherwise Typer's help shows `<bool>` after a flag, as if it took a value.
    """
    for parameter in command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _clear_flag_metavars(subcommand, ctx)
