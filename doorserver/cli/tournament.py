"""The `hand`, `fairplay`, `month` and `scores` commands."""

import csv
import re
import sys
from functools import partial
from typing import Annotated, Any

import typer

from doorserver.accounts.players import get_player
from doorserver.admin import hand_reports, rulings
from doorserver.admin.hand_reports import find_shared_addresses, find_timing_anomalies
from doorserver.cli.arguments import (
    MAX_SQL_INTEGER,
    GameArgument,
    GameOption,
    LimitOption,
    MonthOption,
    ReasonOption,
    create_command_group,
    make_argument,
    make_option,
    parse_date,
    parse_month,
)
from doorserver.cli.console import (
    JsonOption,
    ProgressBar,
    YesOption,
    format_local_time,
    print_json,
    print_line,
    print_record,
    print_records,
    print_stderr,
    print_table,
    require_confirmation,
    wrap_and_indent,
)
from doorserver.cli.context import open_cli_installation, refresh_bulletins
from doorserver.maintenance.timestamp_repair import repair_timestamps
from doorserver.services.backup_directory import choose_safety_backup_path
from doorserver.services.backups import create_backup
from doorserver.services.installation import Installation
from doorserver.services.score_reports import ScoresReport, build_scores_report, select_months
from doorserver.terminal.text import format_count
from doorserver.terminal.validation import MAX_REASON_LENGTH, validate_line

hand_commands = create_command_group("List, look at and void played hands.")

HandIdArgument = Annotated[
    int, make_argument("ID", "From `hand list`.", min=1, max=MAX_SQL_INTEGER)
]


month_commands = create_command_group("Start this month again, or undo a wrong clock's sealing.")

_SHUFFLE_HINT = (
    "A running server shuffles new deals within a minute; `doorserver maintain` does it now."
)

_STANDINGS_COLUMNS = ("rank", "player", "points", "bonus", "total")
# Matches where a spreadsheet could start a cell with a formula, which an apostrophe prevents. One
# that splits on another delimiter, such as ";", ignores the quotes around a handle.
_CSV_FORMULA_PATTERN = re.compile(r"""(?:^|(?<=[,;|\t]))(?=[\s"]*[=+\-@])""")


@hand_commands.command("list")
def list_played_hands(
    ctx: typer.Context,
    handle: Annotated[str | None, make_option("--player NAME", "One player's.")] = None,
    game_code: GameOption = None,
    month_text: Annotated[
        str | None, make_option("--month MONTH", "One month's, as in 2027-03.")
    ] = None,
    date_text: Annotated[
        str | None, make_option("--date DATE", "One day's, as in 2027-03-09.")
    ] = None,
    limit: LimitOption = 100,
    as_json: JsonOption = False,
) -> None:
    """List hands, the latest dealt first."""
    if month_text is not None and date_text is not None:
        raise typer.BadParameter("give --month or --date, not both.")
    first_day = None if month_text is None else parse_month(month_text)
    day_of_month = None
    if date_text is not None:
        selected_date = parse_date(date_text)
        first_day = selected_date.replace(day=1)
        day_of_month = selected_date.day
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        select_months(db, installation, game_code, first_day)  # raises for an unknown month
        hand_filter = hand_reports.HandFilter(
            None if handle is None else get_player(db, handle).id,
            None if game_code is None else installation.get_tournament(game_code).game.code,
            first_day,
            day_of_month,
        )
        rows = hand_reports.list_hands(db, installation.clock(), hand_filter, limit)
    print_records(
        installation,
        rows,
        as_json,
        empty_message="No hands match.",
        json_only_keys=("dealt", "void_reason"),
    )
    if len(rows) == limit:
        print_stderr(f"These are the latest {limit:,}. --limit lists more.")


@hand_commands.command("show")
def show_hand(ctx: typer.Context, hand_id: HandIdArgument, as_json: JsonOption = False) -> None:
    """Show a hand with its deal and timed moves. Until its month is sealed, this is audited."""
    with open_cli_installation(ctx) as installation, installation.database.write([]) as db:
        record = hand_reports.inspect_hand(
            db, installation.clock(), hand_reports.get_hand(db, hand_id)
        )
    if as_json:
        print_json(record)
        return
    cards = record.pop("cards")
    moves = record.pop("moves")
    if not record.pop("proved") and record["par"] is not None:
        record["par"] = f"at least {record['par']:,}"
    print_record(installation, record)
    timed_moves = [f"{move['move']}@{move['milliseconds'] / 1000:.1f}" for move in moves]
    for heading, words in (("Cards", cards), ("Moves, at seconds from the deal", timed_moves)):
        print_line(f"\n{heading}\n{wrap_and_indent(' '.join(words) or 'None')}")


@hand_commands.command("void")
def void_hand(
    ctx: typer.Context, hand_id: HandIdArgument, reason: ReasonOption, assume_yes: YesOption = False
) -> None:
    """Strike a hand of an unsealed month, with the free hands that it earned."""
    validate_line(reason, "reason", MAX_REASON_LENGTH)
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            chain = rulings.find_hands_to_void(db, installation, hand_reports.get_hand(db, hand_id))
            record = hand_reports.summarize_hand(db, installation.clock(), chain[0])
        description = "{player}'s hand {number} of {date}".format(**record)
        description += f" in {installation.get_game_name(record['game'])}"
        if len(chain) > 1:
            description += f" and the {format_count(len(chain) - 1, 'free hand')} it earned"
        require_confirmation(f"Void {description}?", assume_yes)
        with installation.database.write() as db:
            chain = rulings.void_hand(db, installation, hand_reports.get_hand(db, hand_id), reason)
        refresh_bulletins(installation)
    voided_hands = format_count(len(chain), "hand")
    lost_points = format_count(sum(hand.points for hand in chain), "point")
    print_line(f"Voided {voided_hands}. {record['player']} loses {lost_points}, and is told why.")


def show_fair_play_report(
    ctx: typer.Context,
    month_text: MonthOption = None,
    game_code: GameOption = None,
    as_json: JsonOption = False,
) -> None:
    """List shared addresses and inhuman timing. This is evidence, never a verdict."""
    first_day = None if month_text is None else parse_month(month_text)
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        months = select_months(db, installation, game_code, first_day)
        shared_addresses = find_shared_addresses(db, months) if months else []
        timing_anomalies = [
            row for month in months for row in find_timing_anomalies(db, installation, month)
        ]
    if as_json:
        print_json({"shared_addresses": shared_addresses, "timing": timing_anomalies})
        return
    print_line("Shared addresses")
    _print_shared_addresses(shared_addresses)
    print_line("\nHands played very fast or very evenly")
    print_records(installation, timing_anomalies, False, empty_message="  None.")
    if shared_addresses or timing_anomalies:
        print_line(
            "\nThis is evidence, not a verdict: households share an address, and a stalled line"
        )
        print_line("delivers moves in a burst. `doorserver hand show ID` times every move.")


@month_commands.command("reset")
def reset_month(
    ctx: typer.Context,
    game_code: Annotated[str | None, make_argument("[GAME]", "One game. Else every game.")] = None,
    assume_yes: YesOption = False,
) -> None:
    """Throw away this month's hands, scores and deals, as after a trial."""
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            months = rulings.find_months_to_reset(db, installation, game_code)
        month_names = " and ".join(map(installation.format_month_name, months))
        require_confirmation(f"Throw away every hand, score and deal of {month_names}?", assume_yes)
        rulings.reset_months(installation, [month.id for month in months])
        refresh_bulletins(installation)
    print_line(f"Reset {month_names}.")
    print_line(_SHUFFLE_HINT)


@month_commands.command("reopen")
def reopen_months(ctx: typer.Context, assume_yes: YesOption = False) -> None:
    """Take back what a wrong clock sealed, and replace any published deals. Set the clock first."""
    with open_cli_installation(ctx) as installation:
        with installation.database.read() as db:
            steps = rulings.plan_reopening(db, installation)
        now = installation.clock()
        print_stderr(
            f"This machine's clock says {format_local_time(installation, now)}. Going by that:"
        )
        for step in steps:
            print_stderr(f"  {_describe_reopen_step(installation, step)}")
        require_confirmation("Is the clock right, and shall this be done?", assume_yes)
        backup_path = choose_safety_backup_path(installation.settings, "reopen", now)
        with ProgressBar() as progress:
            create_backup(installation.database, backup_path, partial(progress, "Backing up"))
        completed_steps = rulings.reopen_months(installation, steps)
        corrected_count = repair_timestamps(installation, include_history=True)
        refresh_bulletins(installation)
    for step in completed_steps:
        name = installation.format_month_name(step.month)
        if step.should_discard:
            print_line(f"Threw away {name}. It will be shuffled afresh when it comes.")
        elif step.redeal_plan:
            hands_text = format_count(step.redeal_plan.kept_hand_count, "hand")
            print_line(f"Reopened {name}, with {hands_text} and a new secret.")
        else:
            hands_text = format_count(step.hand_count, "hand")
            print_line(
                f"Reopened {name}, with {hands_text}, {step.closed_hand_count:,} open again."
            )
    if corrected_count:
        print_line(f"Corrected {format_count(corrected_count, 'time')} from the wrong clock.")
    print_line(f"The board as it was is kept in {backup_path}.")
    if any(step.redeal_plan for step in completed_steps):
        print_line(_SHUFFLE_HINT)


def show_scores(
    ctx: typer.Context,
    game_code: GameArgument,
    month_text: MonthOption = None,
    as_csv: Annotated[bool, make_option("--csv", "Print the standings as CSV.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show a month's standings and Champs."""
    if as_csv and as_json:
        raise typer.BadParameter("give --csv or --json, not both.")
    first_day = None if month_text is None else parse_month(month_text)
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        tournament = installation.get_tournament(game_code)
        report = build_scores_report(db, tournament, first_day, installation.clock())
    if as_json:
        print_json(report)
    elif as_csv:
        _print_standings_csv(report)
    else:
        _print_score_tables(tournament.game.name, report)


def _print_shared_addresses(rows: list[dict[str, Any]]) -> None:
    if not rows:
        print_line("  None.")
    for row in rows:
        print_line(f"  {row['address']}: {', '.join(row['players'])}")
        for pair in row["followed"]:
            print_line(
                f"    {pair['player']} played {format_count(pair['deals'], 'deal')}"
                f" after {pair['after']}, and did better on {pair['did_better']}."
            )


def _describe_reopen_step(installation: Installation, step: rulings.ReopenStep) -> str:
    name = installation.format_month_name(step.month)
    hands_text = format_count(step.hand_count, "hand")
    if step.redeal_plan:
        return f"{name} is not over, and is reopened. {step.redeal_plan.describe_effects()}"
    if not step.should_discard:
        return f"{name} is not over. It is reopened, and keeps its {hands_text}."
    hands_note = f", with its {hands_text}" if step.hand_count else ""
    return f"{name} has not come yet. It is thrown away{hands_note}."


def _print_score_tables(game_name: str, report: ScoresReport) -> None:
    print_line(f"{game_name}, {report['month']}{' (sealed)' if report['sealed'] else ''}")
    rows = [list(row.values()) for row in report["standings"]]
    print_table(
        [column.capitalize() for column in _STANDINGS_COLUMNS],
        rows,
        empty_message="Nobody has played.",
    )
    if report["champs"]:
        print_line()
        rows = [list(row.values()) for row in report["champs"]]
        print_table(("Date", "Champ", "Points"), rows)


def _print_standings_csv(report: ScoresReport) -> None:
    writer = csv.DictWriter(sys.stdout, _STANDINGS_COLUMNS, lineterminator="\n")
    writer.writeheader()
    for row in report["standings"]:
        writer.writerow({**row, "player": _CSV_FORMULA_PATTERN.sub("'", row["player"])})
