"""The conversion of a `ScoreTable` to a table that a screen shows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from doorserver.screens.pagination import PagedTable
from doorserver.terminal import colours as c
from doorserver.tournament.standings.tables import ScoreRow, ScoreTable
from doorserver.ui import Column, TableRow
from doorserver.ui.table import ESSENTIAL_PRIORITY


class ColumnLayout(NamedTuple):
    """The screen layout of a `ScoreColumn`. The fields are as in `Column`."""

    width: int
    priority: int = ESSENTIAL_PRIORITY
    speech_format: str | None = None
    heading: str | None = None  # overrides the heading of the `ScoreColumn`


class ExtraColumn(NamedTuple):
    """A last column that only screens show."""

    column: Column
    format_cell: Callable[[ScoreRow], str]


def render_score_table(
    page: ScoreTable,
    layouts: Sequence[ColumnLayout],
    own_row: ScoreRow | None,
    extra_column: ExtraColumn | None = None,
) -> PagedTable:
    """Convert `page`, with one of `layouts` for each of its columns.

    `own_row` is the viewer's row, on any page. Every row of the same player is highlighted.
    """
    own_player_id = own_row.player_id if own_row else None

    def render_row(row: ScoreRow) -> TableRow:
        cells = (*row.cells, extra_column.format_cell(row)) if extra_column else row.cells
        is_own = row is own_row or (own_player_id is not None and row.player_id == own_player_id)
        return TableRow(cells, is_own=is_own, ink=c.CYAN if row.is_house else None)

    columns = [
        Column(
            layout.heading or column.heading,
            layout.width,
            column.is_numeric,
            layout.priority,
            layout.speech_format,
        )
        for column, layout in zip(page.columns, layouts, strict=True)
    ]
    if extra_column:
        columns.append(extra_column.column)
    return PagedTable(
        page.title,
        columns,
        [render_row(row) for row in page.rows],
        page.total_row_count,
        own_row=render_row(own_row) if own_row else None,
        empty_text=page.empty_text,
    )
