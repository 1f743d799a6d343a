"""The commands that handle calls: `serve`, `play` and `door`.

`play` and `door` reach this module only if `relaying.try_relay` did not relay the call.
"""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from doorserver.accounts.addresses import is_loopback
from doorserver.accounts.boards import HOME_TAG
from doorserver.cli.arguments import make_option
from doorserver.cli.console import format_error
from doorserver.cli.context import open_cli_installation
from doorserver.cli.relaying import build_door_call, relay_to_hub
from doorserver.protocols.drop_files.kinds import parse_socket_handle
from doorserver.relay_client.caller_io import CallerIo, open_signal_socket
from doorserver.relay_client.client import RelayClient, show_rejection
from doorserver.relay_client.drop_file_loader import load_drop_file
from doorserver.services.installation import Installation
from doorserver.tournament.registration import get_registration
from doorserver.utils.errors import DoorserverError, RequestError
from doorserver.utils.logs import (
    LOG_FILE_NAME,
    NonblockingStderrHandler,
    SharedFileHandler,
    configure_logging,
    log_event,
    open_private_file,
)
from doorserver.utils.nonblocking_writer import NonblockingWriter

_CONNECTION_HINTS = {
    "telnet": "telnet {host} {port}",
    "web": "http://{url_host}:{port}/    (in a browser)",
    "tls": "{host} port {port}    (in a terminal program, as telnet over TLS)",
    "ssh": "ssh -p {port} new@{host}    (then your handle in place of new)",
    "rlogin": "rlogin to {host} port {port}    (boards: see `doorserver board add`)",
    "connect": "doorserver door DROPFILE --connect {url_host}:{port}    (from another BBS)",
}

_STDOUT_FD = 1
_STDERR_FD = 2

log = logging.getLogger(__name__)


def run_server(ctx: typer.Context) -> None:
    """Run the board: create what is missing, migrate, maintain and listen."""
    from doorserver.server import lifecycle
    from doorserver.utils.runtime import use_single_heap_arena

    use_single_heap_arena()
    log_handler = NonblockingStderrHandler()
    configure_logging(log_handler)
    stdout_writer = NonblockingWriter(_STDOUT_FD)  # may share a pipe with the log
    try:
        with open_cli_installation(ctx) as installation:
            on_ready = partial(
                _print_startup_message,
                stdout_writer.write_line,
                ctx.obj.command_prefix,
                installation,
            )
            asyncio.run(lifecycle.run_server(installation, on_ready))
    except (DoorserverError, OSError) as error:
        log_handler.writer.write_line(format_error(error))
        raise typer.Exit(1) from None
    finally:
        log_handler.flush()
    stdout_writer.write_line("Stopped.")
    stdout_writer.drain_queue()


def play_locally(ctx: typer.Context) -> None:
    """Log in from this terminal, with no telnet client."""
    if sys.platform == "win32":
        raise RequestError("`play` needs a Unix terminal; run `serve` and use a browser.")
    with open_cli_installation(ctx) as installation:
        _start_file_logging(installation)
        _run_standalone_call(installation, "play", RelayClient("play", CallerIo(None)))


def run_door(
    ctx: typer.Context,
    drop_file_path: Annotated[
        Path,
        typer.Argument(
            metavar="DROPFILE",
            envvar="BBSDEV_DRP",
            readable=False,  # so that an unreadable file is logged like other drop file errors
            help="DOOR32.SYS, DOOR.SYS, DORINFOn.DEF, CHAIN.TXT or BBSDEV.DRP, or its directory.",
        ),
    ],
    game_code: Annotated[
        str | None, make_option("--game GAME", "Open this game, and exit on leaving it.")
    ] = None,
    board_tag: Annotated[
        str, make_option("--board TAG", "The board that the caller is on.")
    ] = HOME_TAG,
    hub_address: Annotated[
        str | None,
        make_option("--connect HOST:PORT", "Send the caller to a hub on another machine."),
    ] = None,
    secret_file: Annotated[
        str | None,
        make_option(
            "--secret-file FILE", "With the board's secret. Or set DOORSERVER_BOARD_SECRET."
        ),
    ] = None,
    host_key: Annotated[
        str | None,
        make_option("--host-key KEY", "The hub's, from `board add`. Or set DOORSERVER_HOST_KEY."),
    ] = None,
) -> None:
    """Run as a door under another BBS, for the caller in its drop file."""
    option_values = {
        "--game": game_code,
        "--board": board_tag,
        "--secret-file": secret_file,
        "--host-key": host_key,
    }
    options = {name: value for name, value in option_values.items() if value}
    if hub_address is not None:
        raise typer.Exit(relay_to_hub(str(drop_file_path), options | {"--connect": hub_address}))
    if secret_file or host_key:
        raise typer.BadParameter("--secret-file and --host-key are for use with --connect.")
    caller_io = CallerIo(None)
    try:
        with open_cli_installation(ctx) as installation:
            _start_file_logging(installation)
            file_name, file_data = _load_drop_file_or_log(drop_file_path)
            caller_io = CallerIo(parse_socket_handle(file_name, file_data))
            with _redirect_stderr(installation.settings.data_dir / LOG_FILE_NAME):
                client = build_door_call(caller_io, file_name, file_data, options)
                _run_standalone_call(installation, "door", client)
    except DoorserverError as error:
        show_rejection(caller_io, str(error))
        raise typer.Exit(1) from None


def _start_file_logging(installation: Installation) -> None:
    configure_logging(SharedFileHandler(installation.settings.data_dir / LOG_FILE_NAME))


def _print_startup_message(
    write_line: Callable[[str], None],
    command_prefix: str,
    installation: Installation,
    ports: dict[str, int],
) -> None:
    """Write how to connect to each listener in `ports`, and any setup steps that remain."""
    settings = installation.settings
    write_line(f"{settings.board.name} is open. To call it:")
    hosts = {name: getattr(settings, name).host for name in ports}
    for name, port in ports.items():
        host = "localhost" if hosts[name] in ("0.0.0.0", "::") else hosts[name]
        url_host = f"[{host}]" if ":" in host else host
        write_line("    " + _CONNECTION_HINTS[name].format(host=host, url_host=url_host, port=port))
    write_line(f"    {command_prefix} play    (from this machine, with no client)")
    if loopback_listeners := [name for name, host in hosts.items() if is_loopback(host)]:
        setting_names = " and ".join(f"{name}.host" for name in loopback_listeners)
        if len(loopback_listeners) == len(hosts):
            write_line(f"Only this machine can call. To open it to the world, set {setting_names}")
        else:
            write_line(
                f"Other machines cannot call by {' or '.join(loopback_listeners)}."
                f" To let them, set {setting_names}"
            )
        write_line(f'to "0.0.0.0" in {settings.file}')
    with installation.database.read() as db:
        if installation.has_card_games and get_registration(db) is None:
            write_line("The door is UNREGISTERED, so its calendar is shut. Registering is free:")
            write_line(f'    {command_prefix} register --bbs "Your BBS" --sysop "Your name"')
    write_line("Ctrl-C stops it.")


def _load_drop_file_or_log(drop_file_path: Path) -> tuple[str, bytes]:
    try:
        return load_drop_file(str(drop_file_path))
    except RequestError as error:
        log_event(log, "refused", address=None, transport="door", reason=error)
        raise


def _run_standalone_call(installation: Installation, command: str, client: RelayClient) -> None:
    """Relay `client` to a single-call server that runs in a thread of this process."""
    from doorserver.server.lifecycle import serve_single_call

    client_socket, server_socket = socket.socketpair()
    with open_signal_socket() as signal_socket, ThreadPoolExecutor(1) as executor:
        server_future = executor.submit(
            asyncio.run, serve_single_call(installation, command, server_socket)
        )
        try:
            with client_socket:
                client.run(client_socket, signal_socket)
        finally:
            server_future.result()  # a server startup error takes precedence


@contextmanager
def _redirect_stderr(path: Path) -> Iterator[None]:
    """Append file descriptor 2 to `path` for the duration of the context.

    On a pty, warnings from libraries or solver processes would corrupt the caller's screen.
    """
    saved_fd = os.dup(_STDERR_FD)
    try:
        with open(path, "ab", opener=open_private_file) as file:
            os.dup2(file.fileno(), _STDERR_FD)
        yield
    finally:
        os.dup2(saved_fd, _STDERR_FD)
        os.close(saved_fd)
