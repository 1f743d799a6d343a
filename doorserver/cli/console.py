"""Console input and output: tables, JSON, prompts and progress bars.

Text from players is never interpreted as Rich markup.
"""

import getpass
import json
import sys
import textwrap
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from doorserver.cli.arguments import make_option
from doorserver.services.installation import Installation
from doorserver.terminal.text import sanitize_text
from doorserver.utils.errors import DoorserverError, RequestError

MAX_STDIN_LINE_LENGTH = 4096

JsonOption = Annotated[bool, make_option("--json", "Print JSON, and nothing else.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

Record = Mapping[str, object]


# Wide enough that piped table rows never wrap, which would break grep.
_PIPE_WIDTH = 10_000

_PROGRESS_BAR_WIDTH = 30
# A terminal gets frequent updates. A log gets occasional lines, and none for a short task.
_TERMINAL_UPDATE_INTERVAL_SECONDS = 0.1
_LOG_UPDATE_INTERVAL_SECONDS = 2.0


class ProgressBar(AbstractContextManager["ProgressBar"]):
    """Progress on standard error: a bar on a terminal, and periodic lines otherwise.

    An instance is a callback that takes a label and the completed and total amounts.
    """

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._last_update_time = time.monotonic()
        self._line_width = 0

    def __call__(self, label: str, completed: int, total: int) -> None:
        now = time.monotonic()
        interval_seconds = (
            _TERMINAL_UPDATE_INTERVAL_SECONDS if self._is_terminal else _LOG_UPDATE_INTERVAL_SECONDS
        )
        if now - self._last_update_time < interval_seconds:
            return
        self._last_update_time = now
        fraction = completed / max(total, 1)
        if self._is_terminal:
            bar = "#" * int(fraction * _PROGRESS_BAR_WIDTH)
            self._overwrite_line(f"{label} [{bar:<{_PROGRESS_BAR_WIDTH}}] {fraction:.0%}")
        else:
            print_stderr(f"{label}: {fraction:.0%}")

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        """Erase the bar, so that other output can be printed."""
        if self._line_width:
            self._overwrite_line("")

    def _overwrite_line(self, line: str) -> None:
        print(f"\r{line:<{self._line_width}}\r{line}", end="", file=sys.stderr, flush=True)
        self._line_width = len(line)


def print_line(text: str = "") -> None:
    print(text, flush=True)


def print_stderr(text: str) -> None:
    """Print `text` to standard error, which takes all output other than the command's result."""
    print(text, file=sys.stderr, flush=True)


def format_error(error: DoorserverError | OSError) -> str:
    if isinstance(error, DoorserverError):
        return str(error)
    if isinstance(error, FileNotFoundError) and not Path(error.filename or "").is_absolute():
        try:
            Path.cwd()
        except FileNotFoundError:
            return (
                "The current directory has been deleted. Change to another, or use absolute paths."
            )
    path_prefix = f"{error.filename}: " if error.filename else ""
    return f"{path_prefix}{error.strerror or error}."


def print_json(data: object) -> None:
    print_line(json.dumps(data, indent=2, default=_to_json_value))


def print_result(as_json: bool, json_data: object, *lines: str) -> None:
    """Print `json_data` if `as_json` is true, and `lines` otherwise."""
    if as_json:
        print_json(json_data)
    else:
        print_line("\n".join(lines))


def wrap_and_indent(text: str, width: int = 76) -> str:
    return textwrap.indent(textwrap.fill(text, width), "  ")


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[object]], empty_message: str = ""
) -> None:
    """Print `rows` under `headings`, or `empty_message` if there are none.

    Integers are right-aligned, with thousands separators.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    if not rows:
        print_line(empty_message)
        return
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    cell_rows = [[_format_cell(value) for value in row] for row in rows]
    widths = [max(map(len, cells)) for cells in zip(headings, *cell_rows, strict=True)]
    separator = f" {box.SIMPLE_HEAD.substitute(console.options).mid_vertical} "
    needs_wrapping = sum(widths) + len(separator) * (len(widths) - 1) > console.width
    cell_formats = []
    for index, (heading, width) in enumerate(zip(headings, widths, strict=True)):
        is_numeric = any(type(row[index]) is int for row in rows)
        cell_formats.append(f"{{:{'>' if is_numeric else '<'}{width}}}")
        table.add_column(
            heading,
            justify="right" if is_numeric else "left",
            overflow="fold",
            width=None if needs_wrapping else width,
        )
    if needs_wrapping:
        for cells in cell_rows:
            table.add_row(*map(Text, cells))
        console.print(table)
    else:
        # Rich takes about 100 µs to lay out a cell, so it prints only the headings.
        console.print(table)
        row_format = separator.join(cell_formats)
        print_line("\n".join(row_format.format(*cells) for cells in cell_rows))


def print_records(
    installation: Installation,
    rows: Sequence[Record],
    as_json: bool,
    *,
    empty_message: str,
    json_only_keys: Sequence[str] = (),
) -> None:
    """Print `rows` as JSON, or as a table with a column for each key not in `json_only_keys`."""
    if as_json:
        print_json(rows)
        return
    keys = [key for key in (rows[0] if rows else ()) if key not in json_only_keys]
    cells = [[_to_display_value(installation, key, row[key]) for key in keys] for row in rows]
    print_table([_format_heading(key) for key in keys], cells, empty_message=empty_message)


def print_record(installation: Installation, record: Record) -> None:
    """Print one field of `record` per line, omitting values that are None or empty."""
    fields = {}
    for key, value in record.items():
        display_value = _to_display_value(installation, key, value)
        if display_value not in (None, ""):
            fields[_format_heading(key)] = display_value
    width = max(map(len, fields))
    for heading, value in fields.items():
        print_line(f"{heading:<{width}}  {_format_cell(value)}")


def format_local_time(installation: Installation, timestamp: datetime) -> str:
    return f"{timestamp.astimezone(ZoneInfo(installation.settings.board.timezone)):%Y-%m-%d %H:%M}"


def prompt_line(prompt: str) -> str:
    """Write `prompt` to standard error and return the stripped reply, or "" at end of input."""
    print(prompt, end="", file=sys.stderr, flush=True)
    line = _read_stdin_line()
    if not (line and sys.stdin.isatty()):
        print_stderr("")  # no terminal echoed a newline
    return line.removeprefix("\ufeff").strip()


def require_confirmation(question: str, assume_yes: bool) -> None:
    """Ask `question` unless `assume_yes` is true. Raise `RequestError` if the reply is not yes."""
    if not assume_yes and prompt_line(f"{question} [y/N] ").lower() not in ("y", "yes"):
        raise RequestError("Nothing was changed. Answer y, or give --yes.")


def read_password(from_stdin: bool) -> str:
    """Read a password from standard input if `from_stdin` is true, or else from the terminal.

    A password is never an argument, because `ps` and the shell history would expose it.
    """
    if not (from_stdin or sys.stdin.isatty()):
        raise RequestError("There is no terminal to ask for a password on: use --password-stdin.")
    return _read_hidden_input("password", from_stdin)


def read_board_secret() -> str:
    """Read a board's secret for `--secret-stdin`, with a hidden prompt if input is a terminal."""
    return _read_hidden_input("secret", from_stdin=not sys.stdin.isatty())


def _to_json_value(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return sanitize_text(str(value))


def _format_heading(key: str) -> str:
    return "ID" if key == "id" else key.replace("_", " ").capitalize()


def _to_display_value(installation: Installation, key: str, value: object) -> object:
    if isinstance(value, datetime):
        return format_local_time(installation, value)
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return str(value) if key == "id" else value  # IDs are retyped, so omit separators


def _read_stdin_line() -> str:
    line = sys.stdin.readline(MAX_STDIN_LINE_LENGTH + 1)
    if len(line) > MAX_STDIN_LINE_LENGTH:
        raise RequestError(
            f"A line of standard input is longer than {MAX_STDIN_LINE_LENGTH:,} characters."
        )
    return line


def _read_hidden_input(label: str, from_stdin: bool) -> str:
    try:
        if from_stdin:
            return _read_stdin_line().removeprefix("\ufeff").rstrip("\r\n")
        value = getpass.getpass(f"{label.capitalize()}: ")
        if getpass.getpass("Again: ") != value:
            raise RequestError(f"The two {label}s differ. Nothing was changed.")
    except UnicodeDecodeError:
        raise RequestError(f"The {label} is not {sys.stdin.encoding} text.") from None
    return value
