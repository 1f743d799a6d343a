"""The `user` commands, which manage player accounts."""

from typing import Annotated, Any, Literal

import typer

from doorserver.accounts.passwords import hash_password
from doorserver.accounts.players import (
    check_handle_available,
    get_locked_player,
    get_player,
    lock_and_reload_players,
)
from doorserver.admin import player_accounts, player_identities, rulings
from doorserver.admin.player_accounts import delete_player
from doorserver.cli.arguments import (
    MonthArgument,
    PasswordStdinOption,
    PlayerArgument,
    ReasonOption,
    create_command_group,
    make_argument,
    make_option,
    parse_month,
)
from doorserver.cli.console import (
    JsonOption,
    YesOption,
    format_local_time,
    print_json,
    print_line,
    print_record,
    print_records,
    print_stderr,
    read_password,
    require_confirmation,
)
from doorserver.cli.context import open_cli_installation, refresh_bulletins
from doorserver.cli.door_access import set_user_level
from doorserver.db.locks import Resource
from doorserver.db.models import PlayerStatus
from doorserver.services.installation import Installation
from doorserver.terminal.text import format_count, format_ordinal
from doorserver.terminal.validation import validate_reason
from doorserver.utils.errors import RequestError
from doorserver.utils.logs import log_command_event

user_commands = create_command_group("Add, look at and look after players.")


@user_commands.command("add")
def add_user(
    ctx: typer.Context, handle: PlayerArgument, password_stdin: PasswordStdinOption = False
) -> None:
    """Add an approved player, whatever the sign-up setting."""
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            check_handle_available(db, handle)
        password_hash = hash_password(read_password(password_stdin))
        with installation.database.write(Resource.ACCOUNTS) as db:
            player = player_accounts.create_approved_player(
                db, installation.clock(), handle, password_hash
            )
    print_line(f"Added {player.handle}.")


@user_commands.command("list")
def list_users(
    ctx: typer.Context,
    status: Annotated[
        Literal["pending", "active", "banned"] | None,
        make_option("--status", "Only these players."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the players."""
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        rows = player_accounts.list_players(db, PlayerStatus(status) if status else None)
    empty_message = f"There are no {status} players." if status else "There are no players."
    print_records(installation, rows, as_json, empty_message=empty_message)


@user_commands.command("show")
def show_user(ctx: typer.Context, handle: PlayerArgument, as_json: JsonOption = False) -> None:
    """Show a player's account, addresses and standing."""
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        record = player_accounts.describe_player(db, installation, get_player(db, handle))
    if as_json:
        print_json(record)
        return
    record["standings"] = [
        f"{format_ordinal(row['rank'])} of {row['of']:,} in {row['game']} with {row['total']:,}"
        for row in record["standings"]
    ]
    record["known_as"] = [_format_identity(installation, row) for row in record["known_as"]]
    print_record(installation, record)


@user_commands.command("password")
def change_password(
    ctx: typer.Context, handle: PlayerArgument, password_stdin: PasswordStdinOption = False
) -> None:
    """Give a player a new password, and end their call if they are on."""
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            player_accounts.require_local_account(get_player(db, handle))
        password_hash = hash_password(read_password(password_stdin))
        with installation.database.write([]) as db:
            player = get_locked_player(db, handle)
            player_accounts.change_password(db, installation.clock(), player, password_hash)
    print_line(f"{player.handle} has a new password.")


@user_commands.command("rename")
def rename_user(
    ctx: typer.Context,
    handle: PlayerArgument,
    new_handle: Annotated[str, make_argument("NEW", "Their new handle.")],
) -> None:
    """Change a player's handle. Their scores follow it."""
    with open_cli_installation(ctx) as installation:
        with installation.database.write(Resource.ACCOUNTS) as db:
            player = get_locked_player(db, handle)
            old_handle = player.handle
            player_accounts.rename_player(db, installation.clock(), player, new_handle)
        refresh_bulletins(installation)
    print_line(f"{old_handle} is now {player.handle}.")


@user_commands.command("approve")
def approve_users(
    ctx: typer.Context,
    handles: Annotated[list[str], make_argument("NAME...", "Players who are waiting.")],
) -> None:
    """Let in players who signed up and are waiting for approval."""
    lines = []
    with open_cli_installation(ctx) as installation, installation.database.write([]) as db:
        players = [get_player(db, handle) for handle in handles]
        lock_and_reload_players(db, players)
        for player in players:
            changed = player_accounts.approve_player(db, installation.clock(), player)
            lines.append(f"{player.handle} {'is now' if changed else 'was already'} approved.")
    print_line("\n".join(lines))


user_commands.command("level")(set_user_level)


@user_commands.command("mute")
def mute_user(ctx: typer.Context, handle: PlayerArgument) -> None:
    """Stop a player speaking in chat. They can still play."""
    with open_cli_installation(ctx) as installation, installation.database.write([]) as db:
        player = get_locked_player(db, handle)
        changed = player_accounts.set_muted(db, installation.clock(), player, True)
    print_line(f"{player.handle} {'is now' if changed else 'was already'} muted.")


@user_commands.command("unmute")
def unmute_user(ctx: typer.Context, handle: PlayerArgument) -> None:
    """Undo `user mute`."""
    with open_cli_installation(ctx) as installation, installation.database.write([]) as db:
        player = get_locked_player(db, handle)
        changed = player_accounts.set_muted(db, installation.clock(), player, False)
    print_line(f"{player.handle} {'may speak again' if changed else 'was not muted'}.")


@user_commands.command("ban")
def ban_user(ctx: typer.Context, handle: PlayerArgument, reason: ReasonOption = "") -> None:
    """Stop a player logging in, and end their call. Their scores stay."""
    with open_cli_installation(ctx) as installation:
        with installation.database.write([]) as db:
            player = get_locked_player(db, handle)
            changed = player_accounts.ban_player(db, installation.clock(), player, reason)
        if changed:
            log_command_event(
                installation.settings.data_dir,
                "player-ban",
                player=player.handle,
                reason=reason or "sysop",
            )
    print_line(f"{player.handle} {'is now' if changed else 'was already'} banned.")


@user_commands.command("unban")
def unban_user(ctx: typer.Context, handle: PlayerArgument) -> None:
    """Undo `user ban`."""
    with open_cli_installation(ctx) as installation, installation.database.write([]) as db:
        player = get_locked_player(db, handle)
        changed = player_accounts.unban_player(db, installation.clock(), player)
    print_line(f"{player.handle} {'may log in again' if changed else 'was not banned'}.")


@user_commands.command("promote")
def promote_user(ctx: typer.Context, handle: PlayerArgument) -> None:
    """Give a player the sysop's menu on the board."""
    with open_cli_installation(ctx) as installation, installation.database.write([]) as db:
        player = get_locked_player(db, handle)
        changed = player_accounts.set_sysop(db, installation.clock(), player, True)
    print_line(
        f"{player.handle} {'now has' if changed else 'already had'} the sysop's menu, on the ! key."
    )
    if player.board_id:
        print_stderr(
            "They log in through another BBS, so whoever runs that BBS can use the menu too."
        )


@user_commands.command("demote")
def demote_user(ctx: typer.Context, handle: PlayerArgument) -> None:
    """Undo `user promote`, at once."""
    with open_cli_installation(ctx) as installation, installation.database.write([]) as db:
        player = get_locked_player(db, handle)
        changed = player_accounts.set_sysop(db, installation.clock(), player, False)
    print_line(
        f"{player.handle} {'no longer has' if changed else 'did not have'} the sysop's menu."
    )


@user_commands.command("unrename")
def undo_rename(ctx: typer.Context, handle: PlayerArgument, assume_yes: YesOption = False) -> None:
    """Undo a board's latest rename of a player. The later caller gets a player of their own."""
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            player = get_player(db, handle)
            old_identity, new_identity = player_identities.get_latest_rename(db, player)
        require_confirmation(
            f"Give {player.handle} back to the caller who was {old_identity.handle}, less the hands"
            f" dealt since {format_local_time(installation, new_identity.since)}?",
            assume_yes,
        )
        with installation.database.write() as db:
            player = get_player(db, handle)
            _, latest_identity = player_identities.get_latest_rename(db, player)
            if latest_identity.id != new_identity.id:
                raise RequestError(
                    f"{player.handle} was renamed during confirmation. Nothing was changed."
                )
            result = player_identities.undo_rename(db, installation, player)
        new_handle = result.new_player.handle
        log_command_event(
            installation.settings.data_dir, "unrename", player=player.handle, other=new_handle
        )
        refresh_bulletins(installation)
    moved_hands = format_count(result.moved_hand_count, "hand")
    print_line(f"{player.handle} is back. {new_handle} is a new player, with {moved_hands}.")
    if result.deleted_hand_count:
        deleted_hands = format_count(result.deleted_hand_count, "hand")
        print_line(f"Withdrew {deleted_hands} from a day they shared, which both may now play.")


@user_commands.command("merge")
def merge_users(
    ctx: typer.Context,
    source_handle: Annotated[str, make_argument("NAME", "The player who goes.")],
    target_handle: Annotated[
        str, make_argument("INTO", "The player who stays, with their handle and password.")
    ],
    assume_yes: YesOption = False,
) -> None:
    """Join two players who are one person. Either one's way in then leads to INTO."""
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            source = get_player(db, source_handle)
            target = get_player(db, target_handle)
            player_identities.validate_merge(db, source, target)
        require_confirmation(f"Merge {source.handle} into {target.handle}, for good?", assume_yes)
        with installation.database.write() as db:
            voided_count = player_identities.merge_players(
                db, installation, get_player(db, source_handle), get_player(db, target_handle)
            )
        log_command_event(
            installation.settings.data_dir, "merge", player=target.handle, other=source.handle
        )
        refresh_bulletins(installation)
    print_line(f"{source.handle} is now part of {target.handle}.")
    if voided_count:
        voided_hands = format_count(voided_count, "hand")
        print_line(f"Voided {voided_hands} from days that both played. The first try stands.")


@user_commands.command("disqualify")
def disqualify_user(
    ctx: typer.Context,
    handle: PlayerArgument,
    month_text: MonthArgument,
    reason: ReasonOption = "",
    assume_yes: YesOption = False,
) -> None:
    """Take a player out of an unsealed month, in every game."""
    first_day = parse_month(month_text)
    reason = validate_reason(reason)
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            player = get_player(db, handle)
            rulings.find_disqualification_months(db, installation, player, first_day)
        month_label = f"{first_day:%Y-%m}"
        require_confirmation(
            f"Void all {player.handle}'s hands of {month_label}, and deal them no more?", assume_yes
        )
        with installation.database.write() as db:
            voided_count = rulings.disqualify_player(
                db, installation, get_player(db, handle), first_day, reason
            )
        refresh_bulletins(installation)
    voided_hands = format_count(voided_count, "hand")
    print_line(f"{player.handle} is out of {month_label}, with {voided_hands} voided.")


@user_commands.command("reinstate")
def reinstate_user(ctx: typer.Context, handle: PlayerArgument, month_text: MonthArgument) -> None:
    """Undo `user disqualify`, while the month is unsealed."""
    first_day = parse_month(month_text)
    with open_cli_installation(ctx) as installation:
        with installation.database.write() as db:
            player = get_player(db, handle)
            restored_count = rulings.reinstate_player(db, installation, player, first_day)
        refresh_bulletins(installation)
    restored_hands = format_count(restored_count, "hand")
    print_line(f"{player.handle} is back in {first_day:%Y-%m}, with {restored_hands} restored.")


@user_commands.command("delete")
def delete_user(ctx: typer.Context, handle: PlayerArgument, assume_yes: YesOption = False) -> None:
    """Remove a player and their personal data. Sealed results stay, with no name."""
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            player = get_player(db, handle)
        require_confirmation(
            f"Delete {player.handle} and their unsealed hands, for good?", assume_yes
        )
        delete_player(installation, player.id)
        refresh_bulletins(installation)
    print_line(
        f"Deleted {player.handle}. The handle is free; earlier backups and logs still have it."
    )


def _format_identity(installation: Installation, identity: dict[str, Any]) -> str:
    number = f" #{identity['number']}" if identity["number"] else ""
    start_time = format_local_time(installation, identity["since"])
    return f"{identity['alias']}{number} on {identity['board']} from {start_time}"
