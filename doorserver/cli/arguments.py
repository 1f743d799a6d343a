"""Shared command-line arguments, and parsers for months, dates and durations."""

import calendar
import re
from datetime import date, timedelta
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from doorserver.utils.errors import RequestError, format_suggestion


def create_command_group(
    help_text: str, group_class: type[TyperGroup] | None = None
) -> typer.Typer:
    """Create a command group. Without a `group_class`, it prints its help if given no command."""
    return typer.Typer(help=help_text, cls=group_class, no_args_is_help=group_class is None)


def make_option(usage: str, help_text: str, **typer_options: Any) -> Any:
    """Create an option from its `usage` as help shows it, such as `--repair` or `--for TIME`."""
    name, _, metavar = usage.partition(" ")
    return typer.Option(name, metavar=metavar or None, help=help_text, **typer_options)


def make_argument(metavar: str, help_text: str, **typer_options: Any) -> Any:
    """Create an argument. A trailing `...` in `metavar` is removed, because Typer adds its own."""
    return typer.Argument(metavar=metavar.removesuffix("..."), help=help_text, **typer_options)


GameArgument = Annotated[str, make_argument("GAME", "A game's code, such as treasure-trove.")]
PlayerArgument = Annotated[str, make_argument("NAME", "A player's handle.")]
DoorCodeArgument = Annotated[str, make_argument("CODE", "A short name for the door, as in lord.")]
MonthArgument = Annotated[str, make_argument("MONTH", "As in 2027-03.")]
DateArgument = Annotated[str, make_argument("DATE", "As in 2027-03-09.")]
MonthOption = Annotated[str | None, make_option("--month MONTH", "As in 2027-03. Else this month.")]
GameOption = Annotated[str | None, make_option("--game GAME", "One game. Else every game.")]
ReasonOption = Annotated[str, make_option("--reason TEXT", "Why. The player is shown this.")]
# The largest INTEGER value that both SQLite and PostgreSQL accept.
MAX_SQL_INTEGER = 2**31 - 1
LimitOption = Annotated[
    int, make_option("--limit N", "The most to list.", min=1, max=MAX_SQL_INTEGER)
]

PasswordStdinOption = Annotated[
    bool, make_option("--password-stdin", "Read the password from standard input.")
]


# Far enough from `date.min` and `date.max` that date arithmetic cannot overflow.
_VALID_YEARS = range(1970, 3000)
_DURATION_UNITS = {
    "seconds": timedelta(seconds=1),
    "minutes": timedelta(minutes=1),
    "hours": timedelta(hours=1),
    "days": timedelta(days=1),
    "weeks": timedelta(weeks=1),
    "years": timedelta(days=365),
}
# A longer duration is effectively permanent, which omitting the duration already expresses.
_MAX_DURATION = 100 * _DURATION_UNITS["years"]


def parse_month(text: str) -> date:
    """Return the first day of a YYYY-MM month, or raise `RequestError` with a suggestion."""
    nearest = _find_nearest_date(text)
    if nearest and re.fullmatch(f"{nearest.year}-0?{nearest.month}", text.strip()):
        return nearest.replace(day=1)
    hint = f"Did you mean {nearest:%Y-%m}?" if nearest else "Write one as 2027-03."
    raise RequestError(f"{text!r} is not a month. {hint}")


def parse_date(text: str) -> date:
    """Parse a YYYY-MM-DD date, or raise `RequestError` with a suggestion."""
    nearest = _find_nearest_date(text)
    if nearest and re.fullmatch(f"{nearest.year}-0?{nearest.month}-0?{nearest.day}", text.strip()):
        return nearest
    hint = f"Did you mean {nearest}?" if nearest else "Write one as 2027-03-09."
    raise RequestError(f"{text!r} is not a date. {hint}")


def parse_duration(text: str) -> timedelta:
    """Parse a duration such as `30m`, `12h`, `7d` or `2 weeks`, or raise `RequestError`."""
    match = re.fullmatch(r"([0-9]{1,12})\s*([a-z]+)", text.strip().lower())
    hint = ""
    if match:
        amount = int(match[1])
        unit_prefix = re.sub("^(min|sec|hr)s?$", lambda abbreviation: abbreviation[0][0], match[2])
        for unit_name, unit in _DURATION_UNITS.items():
            if unit_name.startswith(unit_prefix):
                if not 0 < amount <= _MAX_DURATION // unit:
                    raise RequestError(f"The duration {text!r} must be from 1s to 100y.")
                return amount * unit
        hint = format_suggestion(unit_prefix, _DURATION_UNITS, 0.7)
    raise RequestError(f"{text!r} is not a duration, such as 30m, 12h, 7d or 2w.{hint}")


def _find_nearest_date(text: str) -> date | None:
    """Return the valid date closest to `text`, accepting any common order of its parts.

    Return None unless `text` contains exactly one plausible year and a month.
    """
    text = re.sub(r"^([0-9]{4})([0-9]{2})([0-9]{2})?$", r"\1 \2 \3", text.strip().lower())
    numbers = [int(digits) for digits in re.findall("[0-9]{1,9}", text)]
    years = [number for number in numbers if number in _VALID_YEARS]
    if len(years) != 1:
        return None
    year = years[0]
    month_and_day = [number for number in numbers if number != year]
    if numbers[0] != year:
        month_and_day.reverse()  # the order was day, month, year
    named_months = [month for month in range(1, 13) if calendar.month_abbr[month].lower() in text]
    month_and_day = named_months + month_and_day
    if not month_and_day:
        return None
    month = month_and_day[0]
    day = 1
    if len(month_and_day) > 1:
        day = month_and_day[1]
        if month > 12 and day <= 12:
            month, day = day, month
    month = min(max(month, 1), 12)
    _, days_in_month = calendar.monthrange(year, month)
    return date(year, month, min(max(day, 1), days_in_month))
