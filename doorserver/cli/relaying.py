"""The fast path of `door` and `play`: relay to a server without importing the full program."""

import os
import sys

from doorserver.protocols.drop_files.kinds import parse_socket_handle
from doorserver.relay_client.caller_io import CallerIo, open_signal_socket
from doorserver.relay_client.client import (
    CallNotAcceptedError,
    RelayClient,
    connect_to_local_server,
    has_server_socket,
    show_rejection,
)
from doorserver.relay_client.drop_file_loader import load_drop_file
from doorserver.utils.errors import RequestError

_GLOBAL_OPTIONS = ("--config", "--data-dir")
_OPTIONS_BY_COMMAND = {
    "play": _GLOBAL_OPTIONS,
    "door": (*_GLOBAL_OPTIONS, "--game", "--board", "--connect", "--secret-file", "--host-key"),
}
# The time that a hub has to verify the secret and look up the player.
_HUB_HANDSHAKE_TIMEOUT_SECONDS = 20.0

Options = dict[str, str]


def try_relay(arguments: list[str]) -> int | None:
    """Relay the call that `arguments` describe to a running server, and return the exit code.

    Return None if `arguments` are not a valid `door` or `play` command, or if no local server
    accepted the call.
    """
    positionals, options = _split_arguments(arguments)
    if positionals == ["door"] and os.environ.get("BBSDEV_DRP"):
        positionals.append(os.environ["BBSDEV_DRP"])
    command = positionals[0] if positionals else ""
    if (command, len(positionals)) not in (("play", 1), ("door", 2)):
        return None
    if not all(name in _OPTIONS_BY_COMMAND[command] and value for name, value in options.items()):
        return None
    if "--connect" in options:
        return relay_to_hub(positionals[1], options)
    if "--secret-file" in options or "--host-key" in options:
        return None
    if not has_server_socket(_resolve_data_dir(options)):
        return None
    return _relay_to_local_server(positionals, options)


def build_door_call(
    caller_io: CallerIo,
    file_name: str,
    file_data: bytes,
    options: Options,
    **handshake_fields: object,
) -> RelayClient:
    """Create the relay client for a `door` call with the given drop file and `options`."""
    return RelayClient(
        "door",
        caller_io,
        file_name=file_name,
        file_data=file_data.hex(),
        board=options.get("--board"),
        game=options.get("--game"),
        **handshake_fields,
    )


def relay_to_hub(drop_file_path: str, options: Options) -> int:
    """Run `door --connect`, and return the exit code."""
    from doorserver.protocols.drop_files.parser import redact_private_lines
    from doorserver.relay_client.remote import connect_to_hub, read_secret

    caller_io = CallerIo(None)
    try:
        file_name, file_data = load_drop_file(drop_file_path)
        caller_io = CallerIo(parse_socket_handle(file_name, file_data))
        secret = read_secret(options.get("--secret-file"))
        file_data = redact_private_lines(file_name, file_data)
        client = build_door_call(
            caller_io, os.path.basename(file_name), file_data, options, secret=secret
        )
        server_socket = connect_to_hub(options["--connect"], options.get("--host-key"))
        with server_socket, open_signal_socket() as signal_socket:
            server_socket.settimeout(_HUB_HANDSHAKE_TIMEOUT_SECONDS)
            client.run(server_socket, signal_socket)
    except RequestError as error:
        return _report_rejected_call(caller_io, options, error)
    return 0


def _relay_to_local_server(positionals: list[str], options: Options) -> int | None:
    """Relay over the Unix socket. Return the exit code, or None if the call was not accepted."""
    config_path = options.get("--config")
    caller_io = CallerIo(None)
    try:
        handshake_fields = {
            "config": config_path and os.path.abspath(config_path),
            "database": os.environ.get("DOORSERVER_DATABASE__URL"),
        }
        if positionals[0] == "door":
            file_name, file_data = load_drop_file(positionals[1])
            caller_io = CallerIo(parse_socket_handle(file_name, file_data))
            client = build_door_call(caller_io, file_name, file_data, options, **handshake_fields)
        else:
            client = RelayClient("play", caller_io, **handshake_fields)
        with (
            connect_to_local_server(_resolve_data_dir(options)) as server_socket,
            open_signal_socket() as signal_socket,
        ):
            client.run(server_socket, signal_socket)
    except (OSError, CallNotAcceptedError) as error:
        is_stale = isinstance(error, ConnectionRefusedError)
        _log_event(options, "alone", reason="The server's socket is stale." if is_stale else error)
        return None
    except RequestError as error:
        if positionals[0] == "door":
            return _report_rejected_call(caller_io, options, error)
        print(error, file=sys.stderr)
        return 1
    return 0


def _report_rejected_call(caller_io: CallerIo, options: Options, error: RequestError) -> int:
    _log_event(options, "refused", address=None, transport="door", reason=error)
    show_rejection(caller_io, str(error))
    return 1


def _log_event(options: Options, event: str, **fields: object) -> None:
    import logging
    from pathlib import Path

    from doorserver.cli.ownership import switch_to_directory_owner
    from doorserver.utils.logs import LOG_FILE_NAME, SharedFileHandler, configure_logging, log_event

    data_dir = Path(_resolve_data_dir(options))
    configure_logging(SharedFileHandler(data_dir / LOG_FILE_NAME))
    # A BBS that runs as root may relay its callers to a server that runs as another user.
    with switch_to_directory_owner(data_dir):
        log_event(logging.getLogger(__name__), event, **fields)


def _split_arguments(arguments: list[str]) -> tuple[list[str], Options]:
    """Split `arguments` into positionals and options, assuming that every option takes a value.

    That holds for `door` and `play`. Invalid arguments fall through to the full parser.
    """
    positionals: list[str] = []
    options: Options = {}
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            positionals += remaining
        elif argument.startswith("-"):
            name, equals, value = argument.partition("=")
            options[name] = value if equals else next(remaining, "")
        else:
            positionals.append(argument)
    return positionals, options


def _resolve_data_dir(options: Options) -> str:
    """Return the data directory that the settings loader would use.

    On Linux, avoid importing platformdirs, to save startup time.
    """
    if data_dir := options.get("--data-dir") or os.environ.get("DOORSERVER_DATA_DIR"):
        return os.path.expanduser(data_dir)
    if sys.platform == "linux" and "XDG_DATA_HOME" not in os.environ:
        return os.path.expanduser("~/.local/share/doorserver")
    from platformdirs import user_data_dir

    return user_data_dir("doorserver", appauthor=False)
