"""The `backup`, `restore`, `hosted restore` and `db` commands."""

from functools import partial
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from doorserver.cli.arguments import DoorCodeArgument, create_command_group, make_argument
from doorserver.cli.console import (
    JsonOption,
    ProgressBar,
    YesOption,
    print_json,
    print_line,
    print_result,
    print_stderr,
    print_table,
    require_confirmation,
)
from doorserver.cli.context import (
    load_read_only_settings,
    load_writable_settings,
    open_cli_installation,
    refresh_bulletins,
)
from doorserver.community.calls import list_running_nodes
from doorserver.db.audit import record_audit_entry
from doorserver.db.urls import parse_database_url
from doorserver.hosting.door_config import LocalDoor
from doorserver.hosting.door_loader import find_door_file, load_door
from doorserver.maintenance.backup_verification import open_verified_backup, read_verified_header
from doorserver.maintenance.board_backup import back_up_board
from doorserver.maintenance.database_copy import copy_database
from doorserver.maintenance.database_restore import restore_backup
from doorserver.maintenance.restore_access import describe_access_changes, plan_access_changes
from doorserver.maintenance.restore_files import restore_door
from doorserver.maintenance.restore_plan import plan_board_restore, plan_door_restore
from doorserver.maintenance.restore_preview import preview_restore
from doorserver.services.backup_directory import get_backup_directory, list_backups
from doorserver.services.file_archive import open_archive
from doorserver.services.installation import (
    open_database_for_backup,
    open_intact_database,
    require_existing_database,
    upgrade_with_backup,
)
from doorserver.settings import Settings
from doorserver.utils.errors import RequestError, StorageError

# How long `backup` waits for the callers of hosted doors to leave.
DOOR_TIMEOUT_SECONDS = 10

BackupFileArgument = Annotated[Path, make_argument("FILE", "One SQLite file.")]


db_commands = create_command_group("Migrate the database, or move to another.")


def back_up_database(
    ctx: typer.Context,
    target: Annotated[str, make_argument("FILE", "One SQLite file, or the word list.")],
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Copy the whole board to one SQLite file. Callers can play on meanwhile.

    `backup list` lists the automatic backups, with what each holds.
    """
    if target == "list":
        _list_backups(load_read_only_settings(ctx), as_json)
        return
    backup_path = Path(target)
    settings = load_writable_settings(ctx)
    with open_database_for_backup(settings, ctx.obj.clock) as database:
        if backup_path.is_file() and backup_path.stat().st_size:
            require_confirmation(f"{backup_path} exists. Replace it?", assume_yes)
        now = ctx.obj.clock()
        with ProgressBar() as progress:
            omissions = back_up_board(
                database,
                settings,
                backup_path,
                now,
                progress,
                door_timeout_seconds=DOOR_TIMEOUT_SECONDS,
            )
        try:
            with database.write([]) as db:  # audited: a backup exposes unplayed deals
                record_audit_entry(db, now, "backup", str(backup_path.absolute()))
        except StorageError as error:
            print_stderr(f"The backup is complete, but is not in the audit log. {error}")
    for omission in omissions:
        print_stderr(omission.message)
    size_bytes = backup_path.stat().st_size
    missing_names = [omission.name for omission in omissions if not omission.has_earlier_copy]
    json_data = {"file": backup_path.absolute(), "bytes": size_bytes, "missing": missing_names}
    print_result(as_json, json_data, f"Backed up to {backup_path} ({size_bytes // 1024:,} KiB).")
    if missing_names:
        raise RequestError(f"{backup_path} holds everything except {', '.join(missing_names)}.")


def _list_backups(settings: Settings, as_json: bool) -> None:
    """Print the automatic backups. This needs no database, which may have been lost."""
    directory = get_backup_directory(settings)
    records = []
    rows = []
    for backup in list_backups(directory):
        contents = backup.list_contents()
        door_codes = sorted(backup.get_door_save_times())
        records.append(
            {
                "file": backup.path,
                "made": backup.created_at,
                "bytes": backup.size_bytes,
                "holds": contents,
                "doors": door_codes,
                "problem": backup.error_message,
            }
        )
        local_time = backup.created_at.astimezone(ZoneInfo(settings.board.timezone))
        rows.append(
            [
                backup.path.name,
                f"{local_time:%Y-%m-%d %H:%M}",
                backup.size_bytes // 1024,
                "cannot be read" if backup.error_message else ", ".join(contents),
                ", ".join(door_codes),
            ]
        )
    if as_json:
        print_json(records)
        return
    headings = ["File", "Made", "KiB", "Holds", "Doors"]
    print_table(headings, rows, empty_message=f"There are no backups in {directory}.")
    if rows:
        print_line(f"They are in {directory}.")


def restore_database(
    ctx: typer.Context,
    backup_path: BackupFileArgument,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Replace the board with a backup. Stop the server first.

    The file is checked before anything is touched, and what it replaces is kept.
    """
    settings = load_writable_settings(ctx)
    with open_verified_backup(backup_path, settings) as backup, ProgressBar() as progress:
        now = ctx.obj.clock()
        file_plan = plan_board_restore(backup.archive, settings)
        _print_preview(
            [
                *preview_restore(backup.database, settings, now),
                *describe_access_changes(plan_access_changes(backup, settings, now)),
                *file_plan.notes,
            ]
        )
        require_confirmation(
            f"Replace every player and score of this board with those in {backup_path}?", assume_yes
        )
        result = restore_backup(backup, file_plan, settings, ctx.obj.clock(), progress)
    try:
        with open_cli_installation(ctx) as installation:
            refresh_bulletins(installation)
    except RequestError as error:  # the restored settings may name a game that is not installed
        print_stderr(f"The board is restored, but cannot start yet. {error}")
    message = f"Restored {backup_path}."
    if kept_paths := [str(path) for path in result if path]:
        message += f" What it replaced is kept in {' and '.join(kept_paths)}."
    json_data = {
        "file": backup_path.absolute(),
        "kept": result.safety_backup_path,
        "kept_files": result.replaced_files_directory,
    }
    print_result(as_json, json_data, message)


def restore_hosted_door(
    ctx: typer.Context,
    code: DoorCodeArgument,
    backup_path: BackupFileArgument,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Put back one door's files from a backup. Its present files are backed up first."""
    with open_cli_installation(ctx) as installation:
        settings = installation.settings
        door = load_door(settings, find_door_file(settings, code))
        if not isinstance(door, LocalDoor):
            raise RequestError(f"{door.name} is a remote door, so it has no files here.")
        read_verified_header(backup_path)
        with open_archive(backup_path) as archive:
            plan = plan_door_restore(archive, settings, door)
            _print_preview(plan.notes)
            require_confirmation(f"Replace the files and saved games of {door.name}?", assume_yes)
            kept_path = restore_door(
                plan, settings, installation.database, door, installation.clock()
            )
        with installation.database.write([]) as db:
            record_audit_entry(db, installation.clock(), "hosted restore", door.code)
    json_data = {"code": door.code, "file": backup_path.absolute(), "kept": kept_path}
    message = f"Restored {door.name} from {backup_path}. What it replaced is kept in {kept_path}."
    print_result(as_json, json_data, message)


def _print_preview(lines: list[str]) -> None:
    """Print `lines`, in which a name from a backup may contain control characters."""
    for line in lines:
        print_stderr("".join(char if char.isprintable() else "?" for char in line))


@db_commands.command("upgrade")
def upgrade_database(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """Back up, then migrate the database to this release. Any other command would, too."""
    settings = load_writable_settings(ctx)
    with open_intact_database(settings, ctx.obj.clock()) as database:
        old_revision, new_revision, backup_path = upgrade_with_backup(
            database, settings, ctx.obj.clock()
        )
    if as_json:
        print_json(
            {
                "database": str(database),
                "from": old_revision,
                "to": new_revision,
                "backup": backup_path,
            }
        )
    elif backup_path:
        print_line(f"Backed up to {backup_path}.")
        print_line(f"Upgraded {database} from format {old_revision} to {new_revision}.")
    elif old_revision is None:
        print_line(f"Created {database}, in format {new_revision}.")
    else:
        print_line(f"{database} is up to date, in format {new_revision}.")


@db_commands.command("copy")
def copy_to_database(
    ctx: typer.Context,
    url: Annotated[str, make_argument("URL", "postgresql://USER@HOST/NAME or sqlite:///FILE.")],
    as_json: JsonOption = False,
) -> None:
    """Copy everything to another database, which must be empty. This one stays as it is."""
    require_existing_database(load_writable_settings(ctx))
    with open_cli_installation(ctx) as installation, ProgressBar() as progress:
        destination = parse_database_url(url, installation.settings.data_dir)
        target_name, row_count = copy_database(
            installation, destination, partial(progress, "Copying")
        )
        with installation.database.write([]) as db:
            record_audit_entry(db, installation.clock(), "db copy", f"to {target_name}")
            running_nodes = list_running_nodes(db, installation.clock())
    if running_nodes:
        print_stderr(
            "The board is running, and whatever callers do from now on is not in the copy."
        )
    next_step = f"To use it, set database.url to that URL in {installation.settings.file}"
    json_data = {"database": target_name, "rows": row_count}
    print_result(as_json, json_data, f"Copied {row_count:,} rows to {target_name}.", next_step)
