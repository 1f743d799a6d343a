"""The traveller's widgets: the table of all scores on a deal, and their histogram."""

import math
from functools import lru_cache

from doorserver.screens.common import count_pages
from doorserver.terminal import colours as c
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.text import format_count, format_ordinal
from doorserver.tournament.standings.deal_results import Traveller, TravellerRow
from doorserver.ui import (
    Art,
    CachedWidget,
    Column,
    Decoration,
    Panel,
    Table,
    TableRow,
    Text,
    Widget,
)

# The panel has one more row, for the player's own score when that is on another page.
TRAVELLER_PAGE_SIZE = 6

_TRAVELLER_COLUMNS = (
    Column("#", 2, speech_format="{}"),
    Column("Player", 15, align_right=False),
    Column("Points", 6, speech_format="{} points"),
    Column("Beat", 4, priority=1, speech_format="beat {}"),
)
_BIN_COUNT = 11
_BIN_WIDTH = 3
_CHART_ROWS = 4


def build_traveller_panel(
    traveller: Traveller,
    own_row: TravellerRow | None,
    selected_index: int,
    is_selectable: bool,
    *,
    own_rank_label: str,
    solo_text: str,
) -> Widget:
    """Build the table for the page in `traveller`.

    `selected_index` counts over all pages. Its row is marked only if `is_selectable` is true.
    `own_rank_label` precedes the rank of `own_row`. `solo_text` is shown if it is the only row.
    """

    def build_row(row: TravellerRow, is_selected: bool = False) -> TableRow:
        percent = "" if row.percent is None else f"{int(row.percent)}%"
        cells = (f"{row.rank:,}", row.player, f"{row.points:,}", percent)
        is_own = own_row is not None and row.player_id == own_row.player_id
        return TableRow(cells, is_own, is_selected)

    player_count = traveller.player_count
    page_count = count_pages(player_count, TRAVELLER_PAGE_SIZE)
    page_index, row_index = divmod(selected_index, TRAVELLER_PAGE_SIZE)
    rows = [
        build_row(row, is_selectable and index == row_index)
        for index, row in enumerate(traveller.rows)
    ]
    if own_row and not rows:
        rows = [build_row(own_row)]
    table = Table(_TRAVELLER_COLUMNS, rows, own_row=build_row(own_row) if own_row else None)
    caption = ""
    if own_row is None:
        title = f"On this deal: {format_count(player_count, 'player')}"
    elif player_count > 1:
        title = f"{own_rank_label}: {format_ordinal(own_row.rank)} of {player_count:,}"
    else:
        title = f"{own_rank_label}: only you"
        caption = solo_text or "You are the first to finish this deal."
    return Panel(
        title,
        [table, Text(caption, c.CYAN, centre=True)],
        min_rows=TRAVELLER_PAGE_SIZE + 2,
        padding=0,
        note=f"Page {page_index + 1:,} of {page_count:,}" if page_count > 1 else "",
    )


def build_score_histogram(
    traveller: Traveller, own_row: TravellerRow | None, par_points: int
) -> Widget:
    """Build a histogram of the scores, from 0 to `par_points` or the best score if higher."""
    own_points = own_row.points if own_row else 0
    max_points = max(par_points, *traveller.player_count_by_score, own_points, 1)
    last_index = _BIN_COUNT - 1
    bin_counts = [0] * _BIN_COUNT
    for points, player_count in traveller.player_count_by_score.items():
        bin_counts[points * last_index // max_points] += player_count
    max_count = max(*bin_counts, 1)
    heights = tuple(math.ceil(count * 2 * _CHART_ROWS / max_count) for count in bin_counts)
    own_bin_index = own_points * last_index // max_points if own_row else None
    max_label = f"par {max_points:,}" if max_points == par_points else f"{max_points:,}"
    return _build_histogram_panel(heights, own_bin_index, max_label)


@lru_cache(maxsize=128)
def _build_histogram_panel(
    heights: tuple[int, ...], own_bin_index: int | None, max_label: str
) -> Widget:
    chart = Art(_render_bars(heights, own_bin_index))
    return CachedWidget(Decoration(Panel("How the scores fell", [chart], note=f"0 to {max_label}")))


def _render_bars(heights: tuple[int, ...], own_bin_index: int | None) -> Canvas:
    """Render one bar for each of `heights`, which are in half rows."""
    chart = Canvas(_BIN_COUNT * _BIN_WIDTH + 1, _CHART_ROWS + 1)
    for index, height in enumerate(heights):
        ink = c.CYAN if height else c.BLUE
        if index == own_bin_index:
            ink = c.YELLOW
        full_rows, half_rows = divmod(height, 2)
        glyphs = "█" * full_rows + "▄" * half_rows if height else "_"
        for offset, glyph in enumerate(glyphs, 1):
            chart.put(1 + index * _BIN_WIDTH, _CHART_ROWS - offset, glyph * (_BIN_WIDTH - 1), ink)
    if own_bin_index is not None:
        chart.put(own_bin_index * _BIN_WIDTH, _CHART_ROWS, "▲you", c.YELLOW)
    return chart
