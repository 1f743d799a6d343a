"""The root command: global options and exit codes."""

from pathlib import Path
from typing import Annotated

import typer

from doorserver import __version__
from doorserver.cli.arguments import make_option
from doorserver.cli.command_index import RootCommandGroup
from doorserver.cli.invocation import Invocation
from doorserver.utils.clock import Clock, read_system_clock
from doorserver.utils.errors import DoorserverError

app = typer.Typer(
    help="A multiplayer BBS door server: duplicate card tournaments in ANSI.",
    cls=RootCommandGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_GLOBAL_OPTIONS = ("--config", "--data-dir")


def _show_version(requested: bool) -> None:
    if requested:
        typer.echo(f"doorserver {__version__}")
        raise typer.Exit


@app.callback()
def _store_global_options(
    ctx: typer.Context,
    config_path: Annotated[
        Path | None,
        make_option(
            "--config FILE", "Settings, in place of the data directory's own.", readable=False
        ),
    ] = None,
    data_dir: Annotated[
        Path | None,
        make_option("--data-dir DIR", "Where the board's data is kept.", readable=False),
    ] = None,
    _version: Annotated[
        bool, make_option("--version", "Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    ctx.obj.config = config_path
    ctx.obj.data_dir = data_dir


def run(arguments: list[str], clock: Clock = read_system_clock) -> int:
    """Run the command in `arguments`. Return 0 on success, 1 on an error and 2 on wrong usage."""
    invocation = Invocation(clock, arguments)
    try:
        app(_move_global_options_first(arguments), prog_name="doorserver", obj=invocation)
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except (DoorserverError, OSError) as error:
        from doorserver.cli.console import format_error, print_stderr  # too slow for `--help`

        print_stderr(format_error(error))
    return 1


def _move_global_options_first(arguments: list[str]) -> list[str]:
    """Reorder `arguments` so that global options are also accepted after the command name."""
    global_options: list[str] = []
    other_arguments: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            other_arguments += [argument, *remaining]
        elif argument in _GLOBAL_OPTIONS:
            value = next(remaining, None)
            if value is None:
                return [argument]  # the parser reports the missing value
            global_options += [argument, value]
        elif argument.partition("=")[0] in _GLOBAL_OPTIONS:
            global_options.append(argument)
        else:
            other_arguments.append(argument)
    return global_options + other_arguments
