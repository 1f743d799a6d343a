"""Fitting of text art, such as a score table, to a narrower screen without losing any word."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress, dropwhile

from doorserver.terminal.ansi_art import trim_trailing_blanks
from doorserver.terminal.canvas import Canvas, Row
from doorserver.terminal.colours import DEFAULT_STYLE

# Repeated spaces and line-drawing characters, of which only the first carries information.
_FILLER_RUN_PATTERN = re.compile(r"([ \u2500-\u25ff]|[-=_*.~#](?=[-=_*.~#]{3}))\1+")
# Two spaces after the end of a sentence do not separate columns.
_COLUMN_GAP_PATTERN = re.compile(r"(?<![\s.!?]) {2,}|[│║|]")
_MIN_TABLE_FIELD_COUNT = 3
_CONTINUATION_INDENT = 2
# A row is centred if it is indented this far, and its margins differ by no more than this.
_CENTRING_TOLERANCE_COLUMNS = 8
_BLANK_STYLE = bytes([DEFAULT_STYLE])


def reflow_art(art: Canvas, max_width: int) -> Canvas:
    """Return `art` in at most `max_width` columns, with no blank rows above or columns after it.

    A long row loses repeated spaces and rules, and is then wrapped between words. The rows of a
    table all lose the same columns and wrap at the same ones, so that they stay aligned.
    """
    rows = list(dropwhile(lambda row: not row[0], map(_trim_row, art.rows)))
    if any(len(text) > max_width for text, _ in rows):
        table_lines = _reflow_table(rows, max_width)
        rows = [
            line
            for y, row in enumerate(rows)
            for line in table_lines.get(y) or _reflow_row(row, art.width, max_width)
        ]
    canvas = Canvas(max((len(text) for text, _ in rows), default=0), 0)
    canvas.rows = [_pad_row(row, canvas.width) for row in rows]
    return canvas


def _reflow_table(rows: list[Row], max_width: int) -> dict[int, list[Row]]:
    """Return the lines of each tabular row by its index, or nothing if they cannot be aligned."""
    table = {
        y: row for y, row in enumerate(rows) if _count_fields(row[0]) >= _MIN_TABLE_FIELD_COUNT
    }
    width = max((len(text) for text, _ in table.values()), default=0)
    table = {y: _pad_row(row, width) for y, row in table.items()}
    filler_columns = set(range(width))
    for text, _ in table.values():
        filler_columns.intersection_update(_list_filler_columns(text))
    deleted_columns = _choose_columns(sorted(filler_columns), width - max_width)
    table = {y: _delete_columns(row, deleted_columns) for y, row in table.items()}
    # A space for each column that is blank in every row.
    profile = "".join(
        " " if set(column) == {" "} else "x"
        for column in zip(*(text for text, _ in table.values()), strict=True)
    )
    longest_field = max(map(len, profile.split()), default=0)
    if len(profile) > max_width and longest_field > max_width - _CONTINUATION_INDENT:
        return {}
    spans = list(_iter_line_spans(profile, max_width))
    return {y: _split_row(row, spans) for y, row in table.items()}


def _count_fields(text: str) -> int:
    return sum(any(map(str.isalnum, field)) for field in _COLUMN_GAP_PATTERN.split(text))


def _reflow_row(row: Row, original_width: int, max_width: int) -> list[Row]:
    text, styles = row
    left_margin = len(text) - len(trim_trailing_blanks(list(zip(text, styles, strict=True))[::-1]))
    is_centred = (
        left_margin >= _CENTRING_TOLERANCE_COLUMNS
        and abs(original_width - len(text) - left_margin) <= _CENTRING_TOLERANCE_COLUMNS
    )
    if is_centred:
        new_margin = max(0, max_width - (len(text) - left_margin)) // 2
        text, styles = _indent_row((text[left_margin:], styles[left_margin:]), new_margin)
    columns = _choose_columns(_list_filler_columns(text), len(text) - max_width)
    text, styles = _delete_columns((text, styles), columns)
    if not any(map(str.isalnum, text)):  # a rule or a picture
        return [(text[:max_width], styles[:max_width])]
    return _split_row((text, styles), list(_iter_line_spans(text, max_width)))


def _list_filler_columns(text: str) -> list[int]:
    return [
        column
        for run in _FILLER_RUN_PATTERN.finditer(text)
        for column in range(run.start() + 1, run.end())
    ]


def _choose_columns(columns: Sequence[int], count: int) -> set[int]:
    """Return up to `count` of the sorted `columns`, so that the longest runs are cut first."""
    run_offsets: dict[int, int] = {}
    for column in columns:
        run_offsets[column] = run_offsets.get(column - 1, 0) + 1
    return set(sorted(columns, key=run_offsets.__getitem__, reverse=True)[: max(0, count)])


def _iter_line_spans(text: str, max_width: int) -> Iterator[slice]:
    """Yield the lines of `text`, wrapped at spaces, leaving room to indent all but the first."""
    start = 0
    width = max_width
    while len(text) - start > width:
        space_index = text.rfind(" ", start + 1, start + width + 1)
        end = start + width if space_index < 0 else space_index
        yield slice(start, end)
        start = end if space_index < 0 else end + 1
        width = max_width - _CONTINUATION_INDENT
    yield slice(start, len(text))


def _split_row(row: Row, spans: Sequence[slice]) -> list[Row]:
    text, styles = row
    first_line, *other_lines = (_trim_row((text[span], styles[span])) for span in spans)
    return [
        first_line,
        *(_indent_row(line, _CONTINUATION_INDENT) for line in other_lines if line[0].strip()),
    ]


def _delete_columns(row: Row, columns: set[int]) -> Row:
    text, styles = row
    is_kept = [column not in columns for column in range(len(text))]
    return "".join(compress(text, is_kept)), bytes(compress(styles, is_kept))


def _trim_row(row: Row) -> Row:
    text, styles = row
    width = len(trim_trailing_blanks(list(zip(text, styles, strict=True))))
    return text[:width], styles[:width]


def _pad_row(row: Row, width: int) -> Row:
    text, styles = row
    return text.ljust(width), styles.ljust(width, _BLANK_STYLE)


def _indent_row(row: Row, indent: int) -> Row:
    text, styles = row
    return " " * indent + text, _BLANK_STYLE * indent + styles
