"""The `board` commands, which manage the BBSes that send callers to this server."""

import codecs
import textwrap
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer

from doorserver.accounts import boards
from doorserver.accounts.addresses import parse_network
from doorserver.admin import access
from doorserver.admin.access import BoardChanges, describe_board_trust
from doorserver.cli.arguments import create_command_group, make_argument, make_option
from doorserver.cli.console import (
    JsonOption,
    YesOption,
    print_json,
    print_line,
    print_records,
    print_result,
    read_board_secret,
    require_confirmation,
)
from doorserver.cli.context import open_cli_installation
from doorserver.cli.recipes import build_recipes, format_recipes
from doorserver.db.locks import Resource
from doorserver.db.models import Board
from doorserver.terminal.charsets import Charset
from doorserver.terminal.text import format_count
from doorserver.terminal.validation import validate_line
from doorserver.utils.errors import RequestError

board_commands = create_command_group("BBSes that send callers, by RLogin or drop file.")

# The line numbers of DOOR.SYS that hold a name. Others must be rejected: line 14 is a password.
DOOR_SYS_NAME_LINES = (10, 36)

TagArgument = Annotated[str, make_argument("TAG", "Its callers show as \\[TAG]alias.")]
SecretStdinOption = Annotated[
    bool, make_option("--secret-stdin", "Read its RLogin secret from standard input.")
]
AllowOption = Annotated[
    list[str] | None,
    make_option("--allow CIDR", "An address or range that it calls from. Repeat for more."),
]
NameFieldOption = Annotated[
    int | None,
    make_option("--name-field 1|2", "The RLogin field with the name. Usually 2.", min=1, max=2),
]
AliasLineOption = Annotated[
    int | None,
    make_option("--alias-line 10|36", "The DOOR.SYS line with the alias: 10 for Synchronet."),
]
NameOption = Annotated[
    str | None, make_option("--name NAME", 'Its full name, for tables. "" forgets it.')
]
CharsetOption = Annotated[
    str | None,
    make_option(
        "--charset NAME", "For callers who cannot be detected: cp437, utf-8, ascii or auto."
    ),
]


@board_commands.command("add")
def add_board(
    ctx: typer.Context,
    tag: TagArgument,
    secret_stdin: SecretStdinOption = False,
    allowed_networks: AllowOption = None,
    name_field: NameFieldOption = None,
    alias_line: AliasLineOption = None,
    name: NameOption = None,
    charset: CharsetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Trust a board by a secret, its addresses or both. With neither, only by drop file."""
    boards.normalize_tag(tag)
    changes = _build_login_changes(secret_stdin, allowed_networks, name_field, alias_line)
    changes |= _build_display_changes(name, charset)
    _apply_board_changes(ctx, access.add_board, "Added", tag, changes, as_json)


@board_commands.command("set")
def update_board(
    ctx: typer.Context,
    tag: TagArgument,
    secret_stdin: SecretStdinOption = False,
    no_secret: Annotated[bool, make_option("--no-secret", "Forget its secret.")] = False,
    allowed_networks: AllowOption = None,
    no_allow: Annotated[bool, make_option("--no-allow", "Forget its addresses.")] = False,
    name_field: NameFieldOption = None,
    alias_line: AliasLineOption = None,
    name: NameOption = None,
    charset: CharsetOption = None,
    clear_warnings: Annotated[
        bool, make_option("--clear-warnings", "Forget its warnings, until they are earned again.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Change a board, which keeps its players. HOME is the board of `door` without --board."""
    if secret_stdin and no_secret:
        raise typer.BadParameter("give --secret-stdin or --no-secret, not both.")
    if allowed_networks and no_allow:
        raise typer.BadParameter("give --allow or --no-allow, not both.")
    changes = _build_login_changes(secret_stdin, allowed_networks, name_field, alias_line)
    changes |= _build_display_changes(name, charset)
    if clear_warnings:
        changes["identity_flaws"] = []
    if no_secret:
        changes["secret_hash"] = None
    if no_allow:
        changes["allow"] = []
    if not changes:
        raise typer.BadParameter("Give something to change, such as --secret-stdin.")
    _apply_board_changes(ctx, access.update_board, "Changed", tag, changes, as_json)


@board_commands.command("list")
def list_boards(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the boards, and what each is trusted by. Secrets are never shown."""
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        boards_with_records = [
            (board, access.describe_board(db, board)) for board in boards.list_boards(db)
        ]
    if as_json:
        print_json([record for _, record in boards_with_records])
        return
    rows = [
        {
            "tag": board.tag,
            "name": board.name,
            "trusted_by": describe_board_trust(board),
            **{key: record[key] for key in ("name_field", "alias_line", "charset", "players")},
            "last_from": board.last_address,
        }
        for board, record in boards_with_records
    ]
    print_records(
        installation, rows, False, empty_message="No boards. `doorserver board add TAG` adds one."
    )
    for _, record in boards_with_records:
        for warning in record["warnings"]:
            print_line(f"\n{textwrap.fill(warning, 79)}")


@board_commands.command("recipes")
def show_recipes(
    ctx: typer.Context,
    tag: TagArgument,
    host: Annotated[
        str | None, make_option("--host NAME", "This machine's name, as the board reaches it.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the lines to paste into that BBS, as `board add` printed them."""
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.ACCOUNTS) as db,
    ):
        board = boards.get_board(db, installation.clock(), tag)
    settings = installation.settings
    json_data = [recipe._asdict() for recipe in build_recipes(board, settings, host)]
    heading = f"{board.tag} is trusted by {describe_board_trust(board)}."
    print_result(as_json, json_data, heading, *format_recipes(board, settings, host))


@board_commands.command("remove")
def remove_board(
    ctx: typer.Context, tag: TagArgument, assume_yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Stop trusting a board. Its players' scores stay."""
    if boards.normalize_tag(tag) == boards.HOME_TAG:
        raise RequestError(
            "The home board cannot be removed."
            " `board set HOME --no-secret --no-allow` disables its RLogin access."
        )
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            record = access.describe_board(db, boards.get_board(db, installation.clock(), tag))
        tag = record["tag"]
        players_text = format_count(record["players"], "player")
        require_confirmation(
            f"Remove {tag}? Its {players_text} cannot come back, even if you add it again.",
            assume_yes,
        )
        with installation.database.write() as db:
            access.remove_board(db, installation.clock(), tag)
    print_result(as_json, record, f"Removed {tag}. Its players' scores stay.")


def _build_login_changes(
    secret_stdin: bool,
    allowed_networks: list[str] | None,
    name_field: int | None,
    alias_line: int | None,
) -> dict[str, Any]:
    """Return the authentication columns that the options set, with their new values."""
    if alias_line not in (None, *DOOR_SYS_NAME_LINES):
        raise typer.BadParameter("DOOR.SYS has names on 10 and 36.", param_hint="--alias-line")
    values = {
        "allow": list(dict.fromkeys(str(parse_network(text)) for text in allowed_networks or ())),
        "name_field": name_field,
        "alias_line": alias_line,
        "secret_hash": boards.hash_secret(read_board_secret()) if secret_stdin else None,
    }
    return {column: value for column, value in values.items() if value}


def _build_display_changes(name: str | None, charset: str | None) -> dict[str, Any]:
    """Return the display columns that the options set. A blank `name` clears the name."""
    changes: dict[str, Any] = {}
    if name is not None:
        changes["name"] = (
            validate_line(name, "name", boards.MAX_BOARD_NAME_LENGTH) if name.strip() else None
        )
    if charset is not None:
        changes["charset"] = _parse_charset(charset)
    return changes


def _parse_charset(name: str) -> Charset | None:
    """Parse a charset name or codec alias, such as UTF8 or IBM437. Return None for "auto"."""
    if name.lower() == "auto":
        return None
    with suppress(LookupError, ValueError):
        return Charset(name.lower() if name.lower() in list(Charset) else codecs.lookup(name).name)
    raise typer.BadParameter(f"choose from {', '.join(Charset)} or auto.", param_hint="--charset")


def _apply_board_changes(
    ctx: typer.Context,
    action: Callable[..., Board],
    result_verb: str,
    tag: str,
    changes: BoardChanges,
    as_json: bool,
) -> None:
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.ACCOUNTS) as db,
    ):
        board = action(db, installation.clock(), tag, changes)
        record = access.describe_board(db, board)
    message = f"{result_verb} {board.tag}, trusted by {describe_board_trust(board)}."
    print_result(as_json, record, message, *format_recipes(board, installation.settings))
