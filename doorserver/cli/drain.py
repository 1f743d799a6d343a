"""The `drain` command.

It does not open the database, which a newly installed release would try to migrate.
"""

from typing import Annotated

import typer

from doorserver.cli.arguments import make_option, parse_duration
from doorserver.cli.context import load_read_only_settings
from doorserver.protocols.drain import STOPPED_LINE, get_drain_socket_name
from doorserver.relay_client.client import connect_to_local_server, has_server_socket
from doorserver.settings import Settings
from doorserver.terminal.text import format_count
from doorserver.utils.errors import RequestError


def drain_server(
    ctx: typer.Context,
    timeout: Annotated[
        str, make_option("--timeout TIME", "How long callers may stay, as in 90s or 10m.")
    ] = "5m",
) -> None:
    """Stop this server taking calls, warn its callers, and stop it when they have left."""
    timeout_seconds = int(parse_duration(timeout).total_seconds())
    settings = load_read_only_settings(ctx)
    no_server_message = (
        f"Nothing was drained: no server of release 2.1.0 or later is running on this machine"
        f" with the data directory {settings.data_dir} and the settings file {settings.file}."
    )
    if not has_server_socket(str(settings.data_dir), get_drain_socket_name(settings.file)):
        raise RequestError(no_server_message)
    try:
        _run_drain(settings, timeout_seconds)
    except ConnectionRefusedError:
        raise RequestError(no_server_message) from None
    except OSError as error:
        raise RequestError(f"The server in {settings.data_dir} did not answer: {error}.") from None
    print("The server has stopped.")


def _run_drain(settings: Settings, timeout_seconds: int) -> None:
    """Send the request, and print the server's progress until it has stopped."""
    socket_name = get_drain_socket_name(settings.file)
    with (
        connect_to_local_server(str(settings.data_dir), socket_name) as server_socket,
        server_socket.makefile("rb") as lines,
    ):
        server_socket.sendall(b"%d\n" % timeout_seconds)
        for line in lines:
            if line == STOPPED_LINE:
                return
            server_socket.settimeout(None)  # the server has answered, and its callers may be slow
            if call_count := int(line):
                print(f"Waiting for {format_count(call_count, 'call')} to end.", flush=True)
    raise RequestError("The server exited before it had finished draining. See its log.")
