"""The `hosted` commands, which manage third-party doors."""

import asyncio
import os
import select
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

import typer

from doorserver.cli.arguments import (
    DoorCodeArgument,
    create_command_group,
    make_argument,
    make_option,
)
from doorserver.cli.console import (
    JsonOption,
    YesOption,
    format_local_time,
    print_line,
    print_records,
    print_result,
    print_stderr,
    require_confirmation,
)
from doorserver.cli.context import open_cli_installation
from doorserver.cli.database import restore_hosted_door
from doorserver.cli.door_access import close_hosted_door, open_hosted_door
from doorserver.cli.door_reset import reset_hosted_door
from doorserver.cli.door_sources import add_door_from_source
from doorserver.cli.door_wizard import SOURCE_HELP
from doorserver.connection import Caller
from doorserver.hosting import records
from doorserver.hosting.door_loader import find_door_file, load_door, load_door_catalog
from doorserver.hosting.door_profiles import get_profile_directory, load_profile_catalog
from doorserver.hosting.door_reports import build_door_reports
from doorserver.hosting.door_run import get_launch_error
from doorserver.hosting.installer import remove_door, validate_new_door_code
from doorserver.hosting.nodes import list_door_occupants
from doorserver.hosting.test_run import DoorTestResult, run_door_setup, run_door_test
from doorserver.relay_client.caller_io import use_raw_mode
from doorserver.settings import Limits
from doorserver.settings.sections import MAX_DAYS
from doorserver.terminal.charsets import Charset
from doorserver.utils.errors import RequestError

hosted_commands = create_command_group("Other people's doors: native, DOS and remote.")

_ESCAPE_HINT = "Ctrl-O three times gets you out."
_INPUT_READ_BYTES = 4096
_STDIN_FD = 0
_SCREEN_BORDER = "-" * 80


class _StdoutSink:
    """A caller's output sink on standard output. Writes block, which delays only this command."""

    def __init__(self, show_output: bool) -> None:
        self._show_output = show_output

    def send(self, data: bytes) -> None:
        if self._show_output:
            print(data.decode(errors="replace"), end="", flush=True)

    def close(self) -> None:
        pass


@hosted_commands.command("add")
def add_hosted_door(
    ctx: typer.Context,
    code: DoorCodeArgument,
    source: Annotated[str | None, make_argument("[SOURCE]", f"Where it is: {SOURCE_HELP}.")] = None,
    accept_defaults: Annotated[
        bool, make_option("--yes", "Take every suggestion without asking.")
    ] = False,
    ignore_profiles: Annotated[
        bool, make_option("--no-profile", "Ask the questions even if the door is recognised.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Install a door. One that has no profile needs a few answers."""
    with open_cli_installation(ctx) as installation:
        settings = installation.settings
        code = validate_new_door_code(settings, code)
        door = add_door_from_source(
            installation,
            code,
            source,
            accept_defaults=accept_defaults,
            ignore_profiles=ignore_profiles,
        )
        path = find_door_file(settings, code)
        launch_error = asyncio.run(get_launch_error(settings, door))
    next_step = (
        f"It cannot run yet. {launch_error}"
        if launch_error
        else f"Try it: doorserver hosted test {code}"
    )
    json_data = {"code": code, "file": path, "problem": launch_error}
    print_result(as_json, json_data, f"Wrote {path}, which explains its other settings.", next_step)


@hosted_commands.command("profiles")
def list_profiles(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the doors that `hosted add` recognises and installs with no questions."""
    with open_cli_installation(ctx) as installation:
        profiles, errors = load_profile_catalog(installation.settings)
        rows = [
            {
                "profile": name,
                "name": profile.door.name,
                "kind": profile.door.kind,
                "category": profile.door.category,
                "needs": profile.package or profile.match_files[0],
                "match_files": profile.match_files,
                "package": profile.package or None,
                "file": profile.path,
            }
            for name, profile in profiles.items()
        ]
        print_records(
            installation,
            rows,
            as_json,
            empty_message="No profiles.",
            json_only_keys=("match_files", "package", "file"),
        )
        if not as_json:
            print_line(f"\nYour own profiles go in {get_profile_directory(installation.settings)}.")
    if errors:
        raise RequestError(" ".join(errors.values()))


@hosted_commands.command("list")
def list_doors(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the hosted doors, who is in them, and whether each can run."""
    with open_cli_installation(ctx) as installation:
        settings = installation.settings
        doors, config_errors = load_door_catalog(settings)
        with installation.database.read() as db:
            visit_counts = records.read_visit_counts(db)
            failures = {state.door: state for state in records.list_failed_doors(db)}
            reports = build_door_reports(db, settings, doors)
        rows = []
        notes = []
        for code in sorted([*doors, *config_errors]):
            door = doors.get(code)
            report = reports.get(code)
            warnings = report.warnings if report else []
            failed_state = failures.get(code)
            problem = asyncio.run(get_launch_error(settings, door)) if door else config_errors[code]
            occupants = list_door_occupants(settings, installation.database, door) if door else []
            rows.append(
                {
                    "code": code,
                    "key": report.key if report else None,
                    "name": door.name if door else None,
                    "kind": door.kind if door else None,
                    "can_run": problem is None,
                    "open": report is not None and report.closed_reason is None,
                    "nodes": door.nodes if door else None,
                    "inside": [occupant.handle for occupant in occupants],
                    "visits": visit_counts.get(code, 0),
                    "problem": problem,
                    "failed_at": failed_state.failed_at if failed_state else None,
                    "failure": failed_state.failure if failed_state else None,
                    "closed_reason": report.closed_reason if report else None,
                    "warnings": warnings,
                }
            )
            notes += [f"{code}: {warning}" for warning in warnings]
            if report and report.closed_reason is not None:
                notes.append(f"{code} is closed. {report.closed_reason}".rstrip())
            if problem:
                notes.append(f"{code}: {problem}")
            elif failed_state and failed_state.failed_at:
                failure_time = format_local_time(installation, failed_state.failed_at)
                notes.append(f"{code} last failed at {failure_time}. {failed_state.failure}")
        empty_message = "No hosted doors. `doorserver hosted add CODE` adds one."
        print_records(
            installation,
            rows,
            as_json,
            empty_message=empty_message,
            json_only_keys=("problem", "failed_at", "failure", "closed_reason", "warnings"),
        )
    if notes and not as_json:
        print_line("\n".join(["", *notes]))


@hosted_commands.command("remove")
def remove_hosted_door(
    ctx: typer.Context,
    code: DoorCodeArgument,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Remove a door's file. Its directory and its saved games stay."""
    with open_cli_installation(ctx) as installation:
        path = find_door_file(installation.settings, code)
        require_confirmation(f"Remove {path}?", assume_yes)
        remove_door(installation, code)
    json_data = {"code": code.lower(), "file": path}
    print_result(as_json, json_data, f"Removed {path}. The door's own files are untouched.")


hosted_commands.command("close")(close_hosted_door)
hosted_commands.command("open")(open_hosted_door)
hosted_commands.command("reset")(reset_hosted_door)
hosted_commands.command("restore")(restore_hosted_door)


@hosted_commands.command("test")
def test_hosted_door(
    ctx: typer.Context,
    code: DoorCodeArgument,
    show_screen: Annotated[
        bool, make_option("--screen", "Print the DOS screen even if all is well.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a door from this terminal, and say what went wrong. With no terminal, send a key."""

    async def run_test() -> DoorTestResult:
        interactive = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
        async with _open_local_caller(interactive=interactive, show_output=not as_json) as caller:
            keys = None if interactive else _read_piped_input()
            return await run_door_test(installation, door, caller, keys, print_stderr)

    with open_cli_installation(ctx) as installation:
        door = load_door(installation.settings, find_door_file(installation.settings, code))
        result = asyncio.run(run_test())
    lines = []
    if result.dos_screen is not None and (show_screen or result.error_message):
        lines += [
            "The DOS screen, which callers do not see:",
            _SCREEN_BORDER,
            result.dos_screen,
            _SCREEN_BORDER,
        ]
    if not result.error_message:
        delay_seconds = result.first_output_delay_seconds
        lines.append(f"{door.name} works. Its first output took {delay_seconds:.1f} s.")
    else:
        lines.append(
            f"Callers are kept out until it passes, or `doorserver hosted open {door.code}`."
        )
    json_data = {
        "code": door.code,
        "works": not result.error_message,
        "fault": result.error_message,
        "first_output_after": result.first_output_delay_seconds,
        "dos_screen": result.dos_screen,
    }
    print_result(as_json, json_data, *lines)
    if result.error_message:
        raise RequestError(f"{door.name} does not work. {result.error_message}")


@hosted_commands.command("setup")
def set_up_hosted_door(ctx: typer.Context, code: DoorCodeArgument) -> None:
    """Open a door's own set-up program, or a DOS prompt, with callers kept out."""

    async def run_setup() -> None:
        async with _open_local_caller(interactive=True, show_output=True) as caller:
            await run_door_setup(installation, door, caller)

    with open_cli_installation(ctx) as installation:
        door = load_door(installation.settings, find_door_file(installation.settings, code))
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise RequestError("A set-up program needs a terminal.")
        asyncio.run(run_setup())


@asynccontextmanager
async def _open_local_caller(*, interactive: bool, show_output: bool) -> AsyncIterator[Caller]:
    """Yield a caller on this terminal. If `interactive`, feed it standard input in raw mode."""
    caller = Caller(_StdoutSink(show_output), Limits(idle_seconds=MAX_DAYS), "local", None)
    await caller.detect_terminal(Charset.UTF8 if interactive else Charset.ASCII)
    if not interactive:
        yield caller
        return

    def read_stdin() -> None:
        with suppress(OSError):
            if data := os.read(_STDIN_FD, _INPUT_READ_BYTES):
                return caller.feed(data)
        return caller.handle_disconnect()

    print_line(_ESCAPE_HINT)
    with use_raw_mode(_STDIN_FD, allow_interrupt=False):
        asyncio.get_running_loop().add_reader(_STDIN_FD, read_stdin)
        yield caller


def _read_piped_input() -> bytes:
    """Return the input that is already waiting on a non-terminal standard input."""
    with suppress(OSError, ValueError):
        if not sys.stdin.isatty() and select.select([sys.stdin], [], [], 0)[0]:
            return os.read(sys.stdin.fileno(), _INPUT_READ_BYTES)
    return b""
