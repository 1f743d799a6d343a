"""The `ban` and `invite` commands: address bans and sign-up codes."""

from typing import Annotated

import typer

from doorserver.accounts.addresses import list_active_bans, parse_network
from doorserver.accounts.invites import list_active_invites
from doorserver.admin import access
from doorserver.cli.arguments import (
    MAX_SQL_INTEGER,
    create_command_group,
    make_argument,
    make_option,
    parse_duration,
)
from doorserver.cli.console import (
    JsonOption,
    Record,
    YesOption,
    format_local_time,
    print_line,
    print_records,
    print_result,
    print_stderr,
    require_confirmation,
)
from doorserver.cli.context import open_cli_installation
from doorserver.db.locks import Resource
from doorserver.db.models import Invite
from doorserver.utils.logs import log_command_event

ban_commands = create_command_group("Keep addresses and ranges out.")

# By IP version. A range larger than a provider's allocation is probably a typing error.
_MIN_UNCONFIRMED_PREFIX_LENGTH = {4: 8, 6: 16}

AddressArgument = Annotated[
    str, make_argument("ADDRESS", "As in 192.0.2.7, 192.0.2.0/24 or 2001:db8::/64.")
]

invite_commands = create_command_group("Make, list and revoke sign-up codes.")


@ban_commands.command("add")
def add_ban(
    ctx: typer.Context,
    address: AddressArgument,
    duration_text: Annotated[
        str | None, make_option("--for TIME", "As in 30m or 7d. Else for good.")
    ] = None,
    reason: Annotated[str, make_option("--reason TEXT", "Why, for your records.")] = "",
    assume_yes: YesOption = False,
) -> None:
    """Refuse calls from an address or range, and end those in progress."""
    network = parse_network(address)
    duration = None if duration_text is None else parse_duration(duration_text)
    if network.prefixlen < _MIN_UNCONFIRMED_PREFIX_LENGTH[network.version]:
        require_confirmation(f"{network} is a large part of the Internet. Ban it all?", assume_yes)
    with open_cli_installation(ctx) as installation:
        with installation.database.write(Resource.ADDRESSES) as db:
            expires_at = access.ban_network(db, installation.clock(), network, reason, duration)
        log_command_event(
            installation.settings.data_dir,
            "ban",
            address=network.network_address if network.num_addresses == 1 else network,
            seconds=round(duration.total_seconds()) if duration else None,
            reason=reason or "sysop",
        )
    expiry_text = (
        f"until {format_local_time(installation, expires_at)}" if expires_at else "for good"
    )
    print_line(f"Banned {network} {expiry_text}.")


@ban_commands.command("list")
def list_bans(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the bans in force, with those that failed logins brought."""
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        rows = [
            {
                "address": ban.network,
                "made": ban.created_at,
                "until": ban.expires_at or (None if as_json else "for good"),
                "automatic": ban.automatic,
                "reason": ban.reason,
            }
            for ban in list_active_bans(db, installation.clock())
        ]
    print_records(installation, rows, as_json, empty_message="No address is banned.")


@ban_commands.command("remove")
def remove_ban(ctx: typer.Context, address: AddressArgument) -> None:
    """Lift a ban."""
    network = parse_network(address)
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.ADDRESSES) as db,
    ):
        overlapping = access.unban_network(db, installation.clock(), network)
    overlap_note = f" Still banned: {', '.join(overlapping)}." if overlapping else ""
    print_line(f"Lifted the ban of {network}.{overlap_note}")


@invite_commands.command("create")
def create_invite(
    ctx: typer.Context,
    max_uses: Annotated[
        int, make_option("--uses N", "How many may sign up with it.", min=1, max=MAX_SQL_INTEGER)
    ] = 1,
    lifetime_text: Annotated[
        str | None, make_option("--for TIME", "As in 12h or 7d. Else it never expires.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a code, and print it."""
    lifetime = None if lifetime_text is None else parse_duration(lifetime_text)
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.ACCOUNTS) as db,
    ):
        invite = access.create_invite(db, installation.clock(), max_uses, lifetime)
    print_result(as_json, _serialize_invite(invite), invite.code)
    if (signup_mode := installation.settings.accounts.signup) != "invite":
        print_stderr(
            f'Codes are asked for only when accounts.signup is "invite", and it is "{signup_mode}".'
        )


@invite_commands.command("list")
def list_invites(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the codes that can still be used."""
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        rows = [
            _serialize_invite(invite) for invite in list_active_invites(db, installation.clock())
        ]
    print_records(installation, rows, as_json, empty_message="There are no open invitations.")


@invite_commands.command("revoke")
def revoke_invite(
    ctx: typer.Context,
    code: Annotated[str, make_argument("CODE", "From `invite list`.")],
) -> None:
    """Withdraw a code. Players who have used it stay."""
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.ACCOUNTS) as db,
    ):
        invite = access.revoke_invite(db, installation.clock(), code)
    print_line(f"Revoked {invite.code}.")


def _serialize_invite(invite: Invite) -> Record:
    return {
        "code": invite.code,
        "uses_left": invite.uses_left,
        "made": invite.created_at,
        "expires": invite.expires_at,
    }
