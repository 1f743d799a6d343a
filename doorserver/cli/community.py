"""The `who`, `kick`, `broadcast`, `news` and `feedback` commands.

They work through the database, so they reach callers in every server and door process.
"""

import json
import time
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from doorserver.accounts.players import get_locked_player
from doorserver.admin import messages, player_accounts
from doorserver.cli.arguments import (
    MAX_SQL_INTEGER,
    PlayerArgument,
    ReasonOption,
    create_command_group,
    make_argument,
    make_option,
)
from doorserver.cli.console import (
    JsonOption,
    Record,
    format_local_time,
    print_line,
    print_records,
    print_result,
    wrap_and_indent,
)
from doorserver.cli.context import open_cli_installation
from doorserver.community.calls import list_online_calls
from doorserver.db.locks import Resource
from doorserver.services.installation import Installation
from doorserver.terminal.text import format_count, sanitize_text
from doorserver.utils.errors import format_suggestion

WATCH_INTERVAL_SECONDS = 1.0


# The number of already-read notes listed, as context for the unread ones.
DEFAULT_READ_NOTE_LIMIT = 10
# Likely guesses at a command name, which must not be posted as news.
_RESERVED_COMMAND_WORDS = ("add", "clear", "delete", "edit", "help", "ls", "rm", "show")

TextArgument = Annotated[str, make_argument("TEXT", "One line, in quotes.")]
IdArgument = Annotated[int, make_argument("ID", "From the list.", min=1, max=MAX_SQL_INTEGER)]


class _DefaultListGroup(TyperGroup):
    """A group that runs `list` if no command is given."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("--") and args[0] != "--help"):
            args = ["list", *args]
        return super().parse_args(ctx, args)


class _DefaultPostGroup(_DefaultListGroup):
    """A group that also runs `post` if its first argument does not resemble a command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and not args[0].startswith("-"):
            resembles_command = (
                format_suggestion(args[0], self.commands, 0.75)
                or args[0] in _RESERVED_COMMAND_WORDS
            )
            if not resembles_command:
                args = ["post", *args]
        return super().parse_args(ctx, args)


news_commands = create_command_group(
    'List the lobby\'s news, or post some: news "TEXT".', _DefaultPostGroup
)
feedback_commands = create_command_group(
    "Read and answer callers' notes to the sysop.", _DefaultListGroup
)


def list_online_players(
    ctx: typer.Context,
    watch: Annotated[
        bool, make_option("--watch", "Follow it until Ctrl-C. JSON is a line per change.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the players who are on, on every server and door."""
    with open_cli_installation(ctx) as installation:
        if watch:
            with suppress(KeyboardInterrupt):
                _watch_online_callers(installation, as_json)
        else:
            _print_online_callers(installation, _load_online_callers(installation), as_json)


def kick_player(ctx: typer.Context, handle: PlayerArgument, reason: ReasonOption = "") -> None:
    """End a player's call. Their hand waits, and they may call again."""
    with open_cli_installation(ctx) as installation, installation.database.write([]) as db:
        player = get_locked_player(db, handle)
        player_accounts.kick_player(db, installation.clock(), player, reason)
    print_line(f"Ended {player.handle}'s call.")


def broadcast_message(
    ctx: typer.Context,
    words: Annotated[list[str], make_argument("TEXT", "What to say.")],
) -> None:
    """Show a line to everyone who is on."""
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.MESSAGES) as db,
    ):
        recipient_count = messages.broadcast_message(db, installation.clock(), " ".join(words))
    print_line(
        f"Sent to {format_count(recipient_count, 'player')}."
        if recipient_count
        else "Nobody is on to see it."
    )


@news_commands.command("post")
def post_news(ctx: typer.Context, text: TextArgument) -> None:
    """Put an item at the top of the lobby's news."""
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.MESSAGES) as db,
    ):
        news_item = messages.post_news(db, installation.clock(), text)
    print_line(f"Posted as item {news_item.id}.")


@news_commands.command("list")
def list_news(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the news, newest first, as the lobby does."""
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        rows = messages.list_news(db)
    empty_message = 'There is no news. Post some: doorserver news "TEXT"'
    print_records(installation, rows, as_json, empty_message=empty_message)


@news_commands.command("remove")
def remove_news(ctx: typer.Context, news_id: IdArgument) -> None:
    """Take an item out of the lobby."""
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.MESSAGES) as db,
    ):
        news_item = messages.remove_news(db, installation.clock(), news_id)
    print_line(f"Removed: {news_item.text}")


@feedback_commands.command("list")
def list_notes(
    ctx: typer.Context,
    unread_only: Annotated[bool, make_option("--new", "Only the unread notes.")] = False,
    show_all: Annotated[bool, make_option("--all", "Every note, however old.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the unread notes with the latest read ones, and mark them read."""
    if unread_only and show_all:
        raise typer.BadParameter("give --new or --all, not both.")
    if unread_only:
        read_note_limit = 0
    elif show_all:
        read_note_limit = MAX_SQL_INTEGER
    else:
        read_note_limit = DEFAULT_READ_NOTE_LIMIT
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            notes = messages.list_notes(db, read_note_limit)
        notes_text = "\n\n".join(
            _format_note(note, format_local_time(installation, note["sent"])) for note in notes
        )
        print_result(
            as_json, notes, notes_text or f"There are no {'new ' if unread_only else ''}notes."
        )
        # Mark the notes read only after printing them, so that a broken pipe loses none.
        if unread_ids := [note["id"] for note in notes if note["new"]]:
            with installation.database.write(Resource.MESSAGES) as db:
                messages.mark_notes_read(db, installation.clock(), unread_ids)


@feedback_commands.command("reply")
def reply_to_note(ctx: typer.Context, note_id: IdArgument, text: TextArgument) -> None:
    """Answer a note. Its writer sees the answer now, or at their next call."""
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.MESSAGES) as db,
    ):
        player = messages.reply_to_note(db, installation.clock(), note_id, text)
    print_line(f"Sent to {player.handle}.")


def _load_online_callers(installation: Installation) -> list[Record]:
    with installation.database.read() as db:
        return [call._asdict() for call in list_online_calls(db, installation.clock())]


def _print_online_callers(installation: Installation, callers: list[Record], as_json: bool) -> None:
    print_records(
        installation, callers, as_json, empty_message="Nobody is on.", json_only_keys=["node"]
    )


def _watch_online_callers(installation: Installation, as_json: bool) -> None:
    from rich.console import Console

    previous_callers = None
    while True:
        callers = _load_online_callers(installation)
        if callers != previous_callers:
            previous_callers = callers
            if as_json:
                print_line(json.dumps(callers, default=lambda timestamp: timestamp.isoformat()))
            else:
                Console().clear()  # writes nothing to a pipe
                board_name = installation.settings.board.name
                print_line(f"{board_name}: {len(callers):,} on. Ctrl-C stops watching.\n")
                _print_online_callers(installation, callers, as_json=False)
                print_line()
        time.sleep(WATCH_INTERVAL_SECONDS)


def _format_note(note: dict[str, Any], sent_time: str) -> str:
    heading = (
        f"Note {note['id']} from {note['player']}, {sent_time}{' (new)' if note['new'] else ''}"
    )
    paragraphs = [wrap_and_indent(sanitize_text(text)) for text in note["text"].split("\n\n")]
    return f"{heading}\n" + "\n\n".join(paragraphs)
