"""Configuration lines that a sysop pastes into a BBS to send its callers to this server."""

import json
import shlex
import socket
from collections.abc import Iterator
from typing import NamedTuple

from doorserver.accounts import boards
from doorserver.accounts.addresses import is_loopback
from doorserver.db.models import Board
from doorserver.settings import SETTINGS_FILE_NAME, ListenerSettings, Settings
from doorserver.utils.bundled import get_executable_path

# Example paths on the BBS's machine.
_BBS_PROGRAM_PATH = "/usr/local/bin/doorserver"
_BBS_SECRET_PATH = "/etc/doorserver/secret"
_BBS_SCRIPT_PATH = "/usr/local/bin/cardroom"


class Recipe(NamedTuple):
    """The configuration lines for one connection method. The field names are JSON keys."""

    way: str  # the listener's settings section, or "door"
    heading: str
    lines: dict[str, str]  # by destination, such as "Synchronet" or "Script"
    warning: str | None = None


def build_recipes(board: Board, settings: Settings, host: str | None = None) -> list[Recipe]:
    """Return a recipe for each connection method that `board` can authenticate with.

    `host` overrides this machine's public host name.
    """
    recipes = [_build_drop_file_recipe(board, settings)]
    if board.secret_hash:
        recipes += [
            _build_connect_recipe(board, settings, host),
            _build_doorparty_recipe(board, settings, host),
        ]
    if boards.has_remote_access(board):
        recipes.append(_build_rlogin_recipe(board, settings, host))
    return recipes


def format_recipes(board: Board, settings: Settings, host: str | None = None) -> Iterator[str]:
    """Yield the board's recipes as lines of text."""
    for recipe in build_recipes(board, settings, host):
        yield from ("", recipe.heading)
        yield from (
            f"  {destination + ':':<12}{line}" for destination, line in recipe.lines.items()
        )
        if recipe.warning:
            yield f"  {recipe.warning}"
    yield ""
    if board.secret_hash:
        yield "Put the board's secret in place of SECRET, and its own paths in place of these."
    elif board.allow:
        yield "It cannot use --connect or the DoorParty link until it has a secret."
    else:
        yield "It cannot use RLogin until it has a secret or an address."


def _build_drop_file_recipe(board: Board, settings: Settings) -> Recipe:
    options = ["--board", board.tag, "--data-dir", str(settings.data_dir)]
    if settings.file != settings.data_dir / SETTINGS_FILE_NAME:
        options += ["--config", str(settings.file)]
    return Recipe(
        "door",
        "By drop file, on this machine:",
        _build_door_config_lines(get_executable_path(), options, "doorCardRoom"),
    )


def _build_connect_recipe(board: Board, settings: Settings, host: str | None) -> Recipe:
    from doorserver.transports.connect import load_relay_host_key

    options = ["--connect", _format_public_address(settings.connect, host), "--board", board.tag]
    options += [
        "--secret-file",
        _BBS_SECRET_PATH,
        "--host-key",
        load_relay_host_key(settings.data_dir).fingerprint,
    ]
    return Recipe(
        "connect",
        f"By drop file, from another machine, with the secret in {_BBS_SECRET_PATH} there:",
        _build_door_config_lines(_BBS_PROGRAM_PATH, options, "doorCardRoomConnect"),
        _get_listener_warning("--connect", "connect", settings),
    )


def _build_door_config_lines(program: str, options: list[str], menu_name: str) -> dict[str, str]:
    """Return the lines that run `program door` with `options`, by BBS package.

    Synchronet and Mystic truncate long command lines, so they call a wrapper script.
    `menu_name` names the entry for ENiGMA.
    """
    return {
        "Script": f'exec {shlex.quote(program)} door "$@" {shlex.join(options)}',
        "Synchronet": f"{_BBS_SCRIPT_PATH} %f    (that script, after a line #!/bin/sh)",
        "Mystic": f"{_BBS_SCRIPT_PATH} %Pdoor32.sys    (the same, as command D3)",
        "ENiGMA": _format_enigma_entry(
            menu_name,
            "abracadabra",
            name="doorserver",
            dropFileType="DOOR32",
            cmd=program,
            args=["door", "{dropFilePath}", *options],
            io="stdio",
            encoding="cp437",
        ),
    }


def _build_doorparty_recipe(board: Board, settings: Settings, host: str | None) -> Recipe:
    public_host = _get_public_host(settings.ssh, host)
    port = settings.ssh.port
    tag = board.tag
    tunnel = ["ssh", "-N", "-L", "127.0.0.1:5513:hub:513", "-p", str(port), "-l", tag, public_host]
    return Recipe(
        "ssh",
        f"By the DoorParty link, with {tag} as the SSH user and the secret as its password:",
        {
            "Tunnel": shlex.join(tunnel),
            "Synchronet": f"?rlogin 127.0.0.1:5513 -q -s [{tag}] -s %a    (through that tunnel)",
            "dpc2": f"system_tag = {boards.compute_connector_tag(board)}    (keep it from callers)",
            "ENiGMA": _format_enigma_entry(
                "doorCardRoomLink",
                "door_party",
                host=public_host,
                sshPort=port,
                username=tag,
                password="SECRET",
                bbsTag=tag,
            ),
        },
        _get_listener_warning("SSH", "ssh", settings),
    )


def _build_rlogin_recipe(board: Board, settings: Settings, host: str | None) -> Recipe:
    address = _format_public_address(settings.rlogin, host)
    port = settings.rlogin.port
    tag = "" if boards.is_untagged(board) else f"[{board.tag}]"
    name_description = f"{tag}alias" if tag else "the alias"
    secret_description = "the secret" if board.secret_hash else "anything"
    secret_placeholder = "SECRET" if board.secret_hash else "none"
    if board.name_field == 1:
        name_flag = "-c"
        secret_flag = "-s"
        field_layout = f"{name_description} in field 1, and {secret_description} in field 2"
    else:
        name_flag = "-s"
        secret_flag = "-c"
        field_layout = f"{secret_description} in field 1, and {name_description} in field 2"
    tag_option = f"{name_flag} {tag} " if tag else ""
    options = f"-q {secret_flag} {secret_placeholder} {tag_option}{name_flag} %a"
    lines = {"Synchronet": f"?rlogin {address} {options}"}
    if board.name_field == 2:
        lines["Mystic"] = f"/addr={address} /user={tag}@USER@ /pass={secret_placeholder} /PROMPT"
        if not board.secret_hash:  # ENiGMA's goldmine module cannot send a secret
            public_host = _get_public_host(settings.rlogin, host)
            lines["ENiGMA"] = _format_enigma_entry(
                "doorCardRoomRlogin", "goldmine", host=public_host, rloginPort=port, bbsTag=tag
            )
    heading = f"By RLogin to port {port}: {field_layout}."
    return Recipe("rlogin", heading, lines, _get_listener_warning("RLogin", "rlogin", settings))


def _format_enigma_entry(menu_name: str, module: str, **config: object) -> str:
    """Return a complete entry for ENiGMA's HJSON menu file. JSON is valid HJSON."""
    return f"{menu_name}: " + json.dumps({"module": module, "config": config})


def _get_public_host(listener: ListenerSettings, host_override: str | None) -> str:
    return host_override or (
        socket.gethostname() if listener.host in ("0.0.0.0", "::") else listener.host
    )


def _format_public_address(listener: ListenerSettings, host_override: str | None) -> str:
    host = _get_public_host(listener, host_override)
    return f"[{host}]:{listener.port}" if ":" in host else f"{host}:{listener.port}"


def _get_listener_warning(display_name: str, section: str, settings: Settings) -> str | None:
    """Return a warning if the listener in settings `section` is disabled or bound to loopback."""
    listener: ListenerSettings = getattr(settings, section)
    if not listener.enabled:
        return f"{display_name} is off. Set {section}.enabled to true in {settings.file}"
    if is_loopback(listener.host):
        return f'Only this machine can call it. To let others, set {section}.host to "0.0.0.0".'
    return None
