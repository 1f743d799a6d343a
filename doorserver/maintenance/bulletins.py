"""The rendering and writing of bulletins: score files for a BBS or a web server to publish.

Each bulletin is written as ANSI, ASCII, HTML and JSON.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from doorserver.maintenance.bulletin_tables import BULLETIN_TITLES, Bulletin, load_bulletins
from doorserver.services.installation import Installation
from doorserver.terminal import colours as c
from doorserver.terminal.ansi_art import serialize_art
from doorserver.terminal.bbs_codes import sanitize_bbs_text
from doorserver.terminal.canvas import WIDTH, Canvas
from doorserver.terminal.charsets import Charset
from doorserver.terminal.text import shorten
from doorserver.tournament.standings.tables import (
    BRONZE_MEDAL,
    GOLD_MEDAL,
    NO_MEDAL,
    SILVER_MEDAL,
    ScoreRow,
    ScoreTable,
)
from doorserver.utils.errors import RequestError
from doorserver.utils.file_locks import acquire_job_lock
from doorserver.utils.files import PUBLIC_FILE_MODE, replace_atomically
from doorserver.utils.month_formats import format_short_month
from doorserver.utils.templates import create_template_environment

# The row limit of the ANSI and ASCII files, about three screens. HTML and JSON have no limit.
MAX_TERMINAL_ROWS = 60

_TABLE_SUFFIXES = ("ans", "asc", "html")
_PUBLIC_DIRECTORY_MODE = 0o755
_MARGIN = 3
_COLUMN_GAP = 2
_RULE_WIDTH = WIDTH - 2
_HEADINGS_Y = 6
_FIRST_ROW_Y = 8
_EMPTY_TABLE_HEIGHT = 3
_MAX_BOARD_NAME_WIDTH = 58
_BANNER_BLOCK_COUNT_BY_Y = {1: 2, 2: 3, 3: 2}  # the solid blocks at each end of a banner row
_INK_BY_MEDAL = {
    NO_MEDAL: c.GREY,
    GOLD_MEDAL: c.YELLOW,
    SILVER_MEDAL: c.WHITE,
    BRONZE_MEDAL: c.LIGHT_CYAN,
}

_get_template_environment = cache(create_template_environment)


def get_bulletin_directory(installation: Installation) -> Path:
    return installation.settings.resolve_path(installation.settings.bulletins.directory)


def find_stale_bulletins(installation: Installation) -> list[Bulletin]:
    """Return the bulletins whose files are missing or differ from the current scores."""
    board_name = installation.settings.board.name
    now = installation.clock()
    bulletins = []
    with installation.database.read() as db:
        for tournament in installation.enabled_tournaments.values():
            bulletins += load_bulletins(db, tournament, board_name, now)
    output_directory = get_bulletin_directory(installation)
    return [bulletin for bulletin in bulletins if not _is_up_to_date(bulletin, output_directory)]


def write_stale_bulletins(
    installation: Installation,
    on_lock_wait: Callable[[], None],
    on_step: Callable[[], None] = lambda: None,
) -> int:
    """Write the stale bulletins, and return their count.

    `on_lock_wait` is called while the job lock is unavailable, and may raise to cancel the wait.
    `on_step` is called before each file and each HTML row, and may sleep or raise likewise.
    Raise `RequestError` if a file cannot be written.
    """
    output_directory = get_bulletin_directory(installation)
    # Scores are read under the lock, so that a slow writer cannot overwrite newer files.
    with acquire_job_lock(installation.settings.data_dir, "bulletins", on_lock_wait):
        stale_bulletins = find_stale_bulletins(installation)
        try:
            for bulletin in stale_bulletins:
                _write_bulletin(bulletin, output_directory, on_step)
        except OSError as error:
            raise RequestError(
                f"Bulletins cannot be written in {output_directory}: {error.strerror}."
            ) from None
    return len(stale_bulletins)


def _write_bulletin(
    bulletin: Bulletin, output_directory: Path, on_step: Callable[[], None]
) -> None:
    if not output_directory.is_dir():
        output_directory.mkdir(parents=True)
        # Override the umask, since the BBS may run as another user.
        output_directory.chmod(_PUBLIC_DIRECTORY_MODE)
    on_step()
    table = bulletin.content.build_table()
    # The JSON file is written last, so that if it is up to date, the other files are too.
    for suffix, render in (
        ("ans", partial(_render_ansi, bulletin, table)),
        ("asc", partial(_render_ascii, bulletin, table)),
        ("html", partial(_render_html, bulletin, table, on_step)),
        ("json", partial(_render_json, bulletin)),
    ):
        on_step()
        path = output_directory / f"{bulletin.file_stem}.{suffix}"
        with replace_atomically(path, PUBLIC_FILE_MODE) as temp_path:
            temp_path.write_bytes(render())


def _is_up_to_date(bulletin: Bulletin, output_directory: Path) -> bool:
    try:
        stored_json = (output_directory / f"{bulletin.file_stem}.json").read_bytes()
    except OSError:
        return False
    return stored_json == _render_json(bulletin) and all(
        (output_directory / f"{bulletin.file_stem}.{suffix}").exists() for suffix in _TABLE_SUFFIXES
    )


def _render_json(bulletin: Bulletin) -> bytes:
    return json.dumps(bulletin.json_data).encode() + b"\n"


def _render_html(bulletin: Bulletin, table: ScoreTable, on_step: Callable[[], None]) -> bytes:
    def iter_rows() -> Iterator[ScoreRow]:
        for row in table.rows:
            on_step()
            yield row

    template = _get_template_environment("doorserver.maintenance").get_template("bulletin.html")
    html = template.render(
        bulletin=bulletin, table=table, rows=iter_rows(), titles=BULLETIN_TITLES, zip=zip
    )
    return html.encode()


def _render_ansi(bulletin: Bulletin, table: ScoreTable) -> bytes:
    canvas = _draw_bulletin(bulletin, table, plain=False)
    title = f"{bulletin.game_name}: {bulletin.title}"
    return serialize_art(canvas, title=title, author=bulletin.board_name, date=bulletin.date)


def _render_ascii(bulletin: Bulletin, table: ScoreTable) -> bytes:
    text = _draw_bulletin(bulletin, table, plain=True).text
    return Charset.ASCII.encode_text(text.replace("\n", "\r\n") + "\r\n")


def _draw_bulletin(bulletin: Bulletin, table: ScoreTable, plain: bool) -> Canvas:
    """Draw the banner, `table` and the footer. If `plain` is true, use no block graphics."""
    rows = table.rows[:MAX_TERMINAL_ROWS]
    omitted_count = len(table.rows) - len(rows)
    body_height = len(rows) or _EMPTY_TABLE_HEIGHT
    if omitted_count:
        body_height += 1
    bottom_rule_y = _FIRST_ROW_Y + body_height
    note_y = bottom_rule_y + 1
    footer_y = note_y + 1 if table.note else note_y
    canvas = Canvas(height=footer_y + 1, plain=plain)

    def draw_row(y: int, cells: Sequence[str], ink: int) -> None:
        x = _MARGIN
        widths = bulletin.content.column_widths
        for column, width, cell in zip(table.columns, widths, cells, strict=True):
            text = shorten(sanitize_bbs_text(cell), width)
            canvas.put(x, y, text.rjust(width) if column.is_numeric else text, ink)
            x += width + _COLUMN_GAP

    _draw_banner(canvas, bulletin)
    draw_row(_HEADINGS_Y, [column.heading for column in table.columns], c.CYAN)
    canvas.put(1, _HEADINGS_Y + 1, "─" * _RULE_WIDTH, c.BLUE)
    for y, row in enumerate(rows, _FIRST_ROW_Y):
        draw_row(y, row.cells, _INK_BY_MEDAL[row.medal])
        if row.medal == GOLD_MEDAL:
            canvas.put(1, y, "*" if plain else "»", c.LIGHT_RED)
    if not rows:
        canvas.centre(_FIRST_ROW_Y + 1, table.empty_text, c.WHITE)
    elif omitted_count:
        canvas.centre(bottom_rule_y - 1, f"and {omitted_count:,} more", c.CYAN)
    canvas.put(1, bottom_rule_y, "─" * _RULE_WIDTH, c.BLUE)
    canvas.put(_MARGIN, note_y, table.note, c.GREY)
    _draw_footer(canvas, footer_y, bulletin)
    return canvas


def _draw_banner(canvas: Canvas, bulletin: Bulletin) -> None:
    """Draw the game's name and the bulletin's title in rows 0 to 4 of `canvas`."""
    if canvas.plain:
        for y in (0, 4):
            canvas.put(1, y, "=" * _RULE_WIDTH)
    else:
        canvas.put(1, 0, "▄" * _RULE_WIDTH, c.BLUE)
        canvas.fill(1, 1, _RULE_WIDTH, len(_BANNER_BLOCK_COUNT_BY_Y), c.BLUE)
        canvas.put(1, 4, "▀" * _RULE_WIDTH, c.BLUE)
        for y, block_count in _BANNER_BLOCK_COUNT_BY_Y.items():
            gradient = "█" * block_count + "▓▓▒▒░░"
            canvas.put(1, y, gradient, c.LIGHT_BLUE)
            canvas.right(WIDTH - 1, y, gradient[::-1], c.LIGHT_BLUE)
    separator = "-" if canvas.plain else "·"
    canvas.centre(1, " ".join(bulletin.game_name.upper()), c.YELLOW)
    canvas.centre(2, "─── * ───" if canvas.plain else "─── ■ ───", c.LIGHT_BLUE)
    canvas.centre(3, f"{bulletin.title} {separator} {bulletin.content.caption}", c.WHITE)


def _draw_footer(canvas: Canvas, y: int, bulletin: Bulletin) -> None:
    board_name = shorten(sanitize_bbs_text(bulletin.board_name), _MAX_BOARD_NAME_WIDTH)
    canvas.put(_MARGIN, y, board_name, c.LIGHT_CYAN)
    date_text = f"{bulletin.date.day} {format_short_month(bulletin.date)}"
    canvas.right(WIDTH - _MARGIN, y, date_text, c.CYAN)
