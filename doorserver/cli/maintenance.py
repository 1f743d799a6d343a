"""The `maintain`, `check`, `status` and `audit` commands."""

import traceback
from functools import partial
from typing import Annotated

import typer

from doorserver.accounts.players import get_player
from doorserver.admin.status import build_board_status, list_audit_entries
from doorserver.cli.arguments import LimitOption, make_option
from doorserver.cli.console import (
    JsonOption,
    ProgressBar,
    print_json,
    print_line,
    print_record,
    print_records,
    print_stderr,
    wrap_and_indent,
)
from doorserver.cli.context import open_cli_installation, refresh_bulletins
from doorserver.maintenance import integrity_check
from doorserver.maintenance.health_checks import diagnose_clock_error
from doorserver.maintenance.jobs import JOBS
from doorserver.services.backup_directory import choose_safety_backup_path
from doorserver.services.backups import create_backup
from doorserver.terminal.text import format_count
from doorserver.tournament.deals.storage import ShuffleError
from doorserver.utils.errors import DoorserverError, RequestError


def run_maintenance(
    ctx: typer.Context,
    dry_run: Annotated[bool, make_option("--dry-run", "Only say what is due.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run the monthly job: shuffle, back up, seal, write bulletins and prune.

    It does only what is due, so run it as often as you like. `serve`, `door` and `play` run it too.
    """
    actions = []
    failures = []
    with open_cli_installation(ctx) as installation, ProgressBar() as progress:
        for job in JOBS:
            try:
                messages = job.plan(installation) if dry_run else job.run(installation, progress)
                for text in messages:
                    progress.clear()
                    actions.append({"chore": job.name, "text": text})
                    if not as_json:
                        print_line(text)
            except (DoorserverError, OSError) as error:
                if isinstance(error, ShuffleError):
                    progress.clear()
                    traceback.print_exception(error.__cause__)
                failures.append({"chore": job.name, "text": str(error)})
        with installation.database.read() as db:
            if clock_error := diagnose_clock_error(db, installation):
                progress.clear()
                print_stderr(clock_error)
    if as_json:
        print_json({"dry_run": dry_run, "actions": actions, "failures": failures})
    elif not actions and not failures:
        print_line("Nothing is due.")
    if failures:
        raise RequestError("\n".join(dict.fromkeys(failure["text"] for failure in failures)))


def check_integrity(
    ctx: typer.Context,
    repair: Annotated[
        bool, make_option("--repair", "Back up, then rebuild wrong totals from the moves.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Replay every hand, rebuild every total, and report any difference."""
    with open_cli_installation(ctx) as installation, ProgressBar() as progress:
        on_replay_progress = partial(progress, "Replaying hands")
        hand_count, discrepancies = integrity_check.check_integrity(
            installation, on_replay_progress
        )
        remaining = discrepancies
        backup_path = None
        exposed_paths = integrity_check.find_exposed_files(installation)
        if repair and any(discrepancy.is_repairable for discrepancy in discrepancies):
            backup_path = choose_safety_backup_path(
                installation.settings, "repair", installation.clock()
            )
            create_backup(installation.database, backup_path, partial(progress, "Backing up"))
            integrity_check.repair_discrepancies(installation, discrepancies)
            _, remaining = integrity_check.check_integrity(installation, on_replay_progress)
            progress.clear()
            refresh_bulletins(installation)
    for path in exposed_paths:
        if repair:
            integrity_check.make_file_private(path)
        print_stderr(
            f"{path} is now private." if repair else f"Other users may be able to read {path}."
        )
    repaired = [
        discrepancy.message for discrepancy in discrepancies if discrepancy not in remaining
    ]
    if as_json:
        differences = [
            {"text": discrepancy.message, "repairable": discrepancy.is_repairable}
            for discrepancy in remaining
        ]
        print_json(
            {
                "hands": hand_count,
                "differences": differences,
                "repaired": repaired,
                "backup": backup_path,
            }
        )
    else:
        for message in repaired:
            print_line(f"Repaired {message}")
        for discrepancy in remaining:
            print_line(discrepancy.message)
        if backup_path:
            print_line(f"The board as it was is kept in {backup_path}.")
        if not remaining:
            print_line(f"Replayed {format_count(hand_count, 'hand')}, and every total agrees.")
    if remaining:
        is_repairable = all(discrepancy.is_repairable for discrepancy in remaining)
        remedy = "`check --repair` can fix" if is_repairable else "may need a backup to be restored"
        raise RequestError(f"Found {format_count(len(remaining), 'difference')}, which {remedy}.")


def show_status(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """Show how the board stands, with each game's commitment for the month."""
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        record = build_board_status(db, installation)
    if as_json:
        print_json(record)
        return
    games = record.pop("games")
    registration = record["registered"]
    record["registered"] = "{bbs}, sysop {sysop}".format(**registration) if registration else False
    warnings = record.pop("warnings")
    print_record(installation, record)
    for warning in warnings:
        print_line(f"\nWarning\n{wrap_and_indent(warning)}")
    for game in games:
        print_line(f"\n{installation.get_game_name(game['game'])}, {game['month']}")
        if game["commitment"]:
            players = format_count(game["players"], "player")
            print_line(f"  {players}, {format_count(game['hands'], 'hand')} dealt")
            print_line(f"  Commitment {game['commitment']}")
        elif game["deals"]:
            print_line(f"  {game['deals_shuffled']:,} of {game['deals']:,} deals are shuffled.")
        else:
            print_line("  Not shuffled yet. `doorserver serve` or `doorserver maintain` does it.")


def show_audit_log(
    ctx: typer.Context,
    handle: Annotated[
        str | None, make_option("--player NAME", "Only what was done to this player.")
    ] = None,
    limit: LimitOption = 100,
    as_json: JsonOption = False,
) -> None:
    """List the sysops' latest changes, and their looks at deals still in play."""
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        rows = list_audit_entries(db, None if handle is None else get_player(db, handle).id, limit)
    print_records(installation, rows, as_json, empty_message="The audit log has no entries.")
    if len(rows) == limit:
        print_stderr(f"These are the latest {limit:,}. --limit lists more.")
