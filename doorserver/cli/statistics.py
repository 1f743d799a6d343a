"""The `stats` command."""

import typer

from doorserver.admin.statistics import read_month_statistics
from doorserver.cli.arguments import MonthOption, parse_month
from doorserver.cli.console import JsonOption, print_json, print_line, print_table
from doorserver.cli.context import open_cli_installation
from doorserver.hosting.records import get_board_date
from doorserver.terminal.text import format_count
from doorserver.utils.month_formats import format_iso_month, format_month


def show_statistics(
    ctx: typer.Context, month: MonthOption = None, as_json: JsonOption = False
) -> None:
    """Show a month's calls, minutes and players, by game, door, board and day."""
    with open_cli_installation(ctx) as installation:
        today = get_board_date(installation.settings, installation.clock())
        day = today if month is None else parse_month(month)
        with installation.database.read() as db:
            statistics = read_month_statistics(db, day)
    groups_by_label = {
        "game": statistics.games,
        "door": statistics.doors,
        "board": statistics.boards,
        "day": {str(day): totals for day, totals in statistics.days.items()},
    }
    if as_json:
        tables = {
            f"{label}s": [{label: key or None, **totals._asdict()} for key, totals in group.items()]
            for label, group in groups_by_label.items()
        }
        print_json({"month": format_iso_month(day), **statistics.total._asdict(), **tables})
        return
    calls, minutes, players = statistics.total
    print_line(
        f"{format_month(day)}: {format_count(calls, 'call')}, {format_count(minutes, 'minute')},"
        f" {format_count(players, 'player')}."
    )
    for label, group in groups_by_label.items():
        if group:
            print_line()
            rows = [(key or "(direct)", *totals) for key, totals in group.items()]
            print_table([label.capitalize(), "Calls", "Minutes", "Players"], rows)
