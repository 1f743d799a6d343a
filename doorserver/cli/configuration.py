"""The `init`, `register`, `unregister` and `config` commands."""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from doorserver.admin import configuration
from doorserver.admin.configuration import (
    build_settings,
    dump_redacted_settings,
    require_path_absent,
    validate_board_text,
    validate_settings,
    write_settings_file,
)
from doorserver.cli.arguments import create_command_group, make_option
from doorserver.cli.console import JsonOption, print_line, print_result, print_stderr, prompt_line
from doorserver.cli.context import load_read_only_settings, open_cli_installation
from doorserver.cli.invocation import Invocation
from doorserver.cli.ownership import reject_root_user
from doorserver.db.audit import record_audit_entry
from doorserver.db.locks import Resource
from doorserver.services.certificate import load_certificate
from doorserver.services.installation import ensure_data_dir
from doorserver.settings import SETTINGS_FILE_NAME
from doorserver.settings.loader import find_data_dir
from doorserver.terminal.validation import validate_line
from doorserver.tournament import registration
from doorserver.utils.errors import RequestError

_PROMPTS_BY_SETTING = {
    "board.name": "Your board's name",
    "board.contact": "How callers can reach you",
    "board.timezone": "The time zone in which days turn",
    "accounts.signup": "Sign-up: open, approval, invite or closed",
}
_PUBLIC_LISTENERS = ("telnet", "web")
_WILDCARD_HOST = "0.0.0.0"

config_commands = create_command_group("Check and show the settings.")


def initialize_board(
    ctx: typer.Context,
    board_name: Annotated[str | None, make_option("--name TEXT", "Your board's name.")] = None,
    contact: Annotated[str | None, make_option("--contact TEXT", "How to reach you.")] = None,
    timezone: Annotated[str | None, make_option("--timezone ZONE", "As in Europe/London.")] = None,
    signup_mode: Annotated[
        str | None, make_option("--signup MODE", "open, approval, invite or closed.")
    ] = None,
    is_public: Annotated[
        bool | None, make_option("--public/--private", "Take calls from other machines.")
    ] = None,
    sysop_name: Annotated[
        str | None, make_option("--sysop NAME", "Your name, which registers the door.")
    ] = None,
    telnet_port: Annotated[int | None, make_option("--telnet-port PORT", "Else 2323.")] = None,
    web_port: Annotated[int | None, make_option("--web-port PORT", "Else 8023.")] = None,
    accept_defaults: Annotated[
        bool, typer.Option("--yes", "-y", help="Ask nothing: take the default for the rest.")
    ] = False,
) -> None:
    """Set a board up: answer a few questions, and get an annotated settings file."""
    invocation: Invocation = ctx.obj
    data_dir = find_data_dir(invocation.data_dir)
    reject_root_user(data_dir, invocation.arguments)
    settings_path = invocation.config or data_dir / SETTINGS_FILE_NAME
    require_path_absent(settings_path)
    option_values = {
        "board.name": board_name,
        "board.contact": contact,
        "board.timezone": timezone,
        "accounts.signup": signup_mode,
        "telnet.port": telnet_port,
        "web.port": web_port,
    }
    answers = {setting: value for setting, value in option_values.items() if value is not None}
    defaults = build_settings(answers)
    _validate_sysop_name(sysop_name or "")
    if not accept_defaults:
        print_stderr("Enter takes the answer in brackets. Ctrl-C stops, with nothing written.")
        for setting in [setting for setting in _PROMPTS_BY_SETTING if setting not in answers]:
            section, key = setting.split(".")
            default = getattr(getattr(defaults, section), key)
            answers[setting] = _prompt_until_valid(
                _PROMPTS_BY_SETTING[setting], default, partial(_validate_setting, setting)
            )
        if is_public is None:
            answer = _prompt_until_valid(
                "Take calls from other machines, y or n", "n", _validate_yes_or_no
            )
            is_public = answer.lower().startswith("y")
        if sysop_name is None:
            sysop_name = _prompt_until_valid(
                "Your name, to register the door (it is free)", "", _validate_sysop_name
            )
    if is_public:
        answers |= {f"{listener}.host": _WILDCARD_HOST for listener in _PUBLIC_LISTENERS}
    ensure_data_dir(data_dir)
    write_settings_file(settings_path, answers)
    print_line(f"Wrote {settings_path}, which explains every setting.")
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.REGISTRATION) as db,
    ):
        record_audit_entry(db, installation.clock(), "init")
        if sysop_name:
            registered_names = configuration.register_installation(
                db, installation.clock(), installation.settings.board.name, sysop_name
            )
    if sysop_name:
        print_line(f"Registered to {registered_names}.")
    print_line(f"Open the board with: {invocation.command_prefix} serve")


def register_board(
    ctx: typer.Context,
    board_name: Annotated[str, make_option("--bbs NAME", "Your board's name.")],
    sysop_name: Annotated[str, make_option("--sysop NAME", "Your name.")],
) -> None:
    """Register the door, which opens its calendar. It is free, and needs no key."""
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.REGISTRATION) as db,
    ):
        registered_names = configuration.register_installation(
            db, installation.clock(), board_name, sysop_name
        )
    print_line(f"Registered to {registered_names}. The calendar is open.")


def unregister_board(ctx: typer.Context) -> None:
    """Undo `register`. Today's hands can still be played."""
    with (
        open_cli_installation(ctx) as installation,
        installation.database.write(Resource.REGISTRATION) as db,
    ):
        configuration.unregister_installation(db, installation.clock())
    print_line("The door is unregistered, and its calendar starts no hands.")


@config_commands.command("check")
def check_settings(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """Find mistakes in the settings file and the environment. It changes nothing."""
    settings = load_read_only_settings(ctx)
    validate_settings(settings)
    validate_board_text(settings)
    if settings.tls.enabled:
        load_certificate(
            settings.resolve_path(settings.tls.certificate), settings.resolve_path(settings.tls.key)
        )
    file_exists = settings.file.is_file()
    if file_exists:
        message = f"{settings.file} is in order."
    else:
        message = f"The settings are in order. There is no {settings.file}, and none is needed."
    print_result(as_json, {"ok": True, "file": settings.file, "file_exists": file_exists}, message)


@config_commands.command("show")
def show_settings(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """Print the settings in force, defaults and environment included, without secrets."""
    sections = dump_redacted_settings(load_read_only_settings(ctx))
    toml_text = "\n\n".join(_format_toml_table(name, section) for name, section in sections.items())
    print_result(as_json, sections, toml_text)


def _prompt_until_valid(question: str, default: str, validate: Callable[[str], object]) -> str:
    """Prompt until `validate` accepts the answer. An empty line or end of input gives `default`.

    If standard input is not a terminal, raise the first `RequestError` instead of retrying.
    """
    while True:
        answer = prompt_line(f"{question} [{default}]: ") or default
        try:
            validate(answer)
        except RequestError as error:
            if not sys.stdin.isatty():
                raise  # a retry would consume the script's answer to the next question
            print_stderr(str(error))
        else:
            return answer


def _validate_setting(setting: str, answer: str) -> None:
    build_settings({setting: answer})


def _validate_yes_or_no(answer: str) -> None:
    if answer.lower() not in ("y", "yes", "n", "no"):
        raise RequestError("Answer y or n.")


def _validate_sysop_name(name: str) -> None:
    if name:
        validate_line(name, "sysop's name", registration.MAX_SYSOP_NAME_LENGTH)


def _format_toml_table(name: str, table: dict[str, Any]) -> str:
    lines = [f"[{name}]"]
    subtables = []
    for key, value in table.items():
        if isinstance(value, dict):
            subtables.append(_format_toml_table(f"{name}.{key}", value))
        elif value is not None:
            lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}")
    return "\n\n".join(["\n".join(lines), *subtables])
