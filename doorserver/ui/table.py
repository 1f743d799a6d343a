"""A widget for one page of a table, which narrows or drops columns to fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from doorserver.terminal import colours
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.drawing import wrap_text
from doorserver.ui.base import (
    LayoutConstraints,
    SpeechLines,
    Widget,
    measure_last_row,
    measure_width,
    render_paragraph,
    stack_canvases,
)
from doorserver.ui.speech import ORDER_FIRST, Sentence, sentence

ESSENTIAL_PRIORITY = 9  # a column with this priority is never dropped
_WIDE_GAP = 2
_NARROW_GAP = 1
_MAX_UNINDENTED_CAPTION_WIDTH = 40


class _Cell(NamedTuple):
    text: str
    width: int
    align_right: bool


class Column(NamedTuple):
    heading: str
    width: int  # the preferred width
    align_right: bool = True  # for numbers; left-aligned text wraps if necessary
    priority: int = ESSENTIAL_PRIORITY  # the lowest is dropped first if the columns do not fit
    speech_format: str | None = None  # such as "{} points"; "" omits the cell in words mode

    def describe_cell(self, cell: str) -> str:
        if cell in ("", "-"):
            return ""
        if self.speech_format is not None:
            return self.speech_format.format(cell)
        return f"{self.heading.lower()} {cell}" if self.align_right else cell


class TableRow(NamedTuple):
    cells: Sequence[str]
    is_own: bool = False  # the viewing player's row
    is_selected: bool = False
    click_key: str = ""  # the key that a click on the row sends
    ink: int | None = None  # overrides the default colour


@dataclass(frozen=True, slots=True)
class Table(Widget):
    columns: Sequence[Column]
    rows: Sequence[TableRow]
    title: str = ""
    page_index: int = 0
    page_count: int = 1
    own_row: TableRow | None = None  # appended if the page has no row with `is_own`
    empty_text: str = ""  # shown if there are no rows
    min_rows: int = 0  # rows to reserve, so that the widgets below do not move

    def __post_init__(self) -> None:
        # Tuples make the table hashable, for `_render_table`.
        object.__setattr__(self, "columns", tuple(self.columns))
        object.__setattr__(self, "rows", tuple(map(_freeze_row, self.rows)))
        if self.own_row:
            object.__setattr__(self, "own_row", _freeze_row(self.own_row))

    def draw(self, room: LayoutConstraints) -> Canvas:
        # Unused constraints are dropped, so that each attempt to fit a screen shares one entry.
        is_compact = room.is_compact and self.min_rows > 0
        constraints = LayoutConstraints(room.width, 0, room.plain, is_compact=is_compact)
        return _render_table(self, constraints).copy()

    def _render_uncached(self, room: LayoutConstraints) -> Canvas:
        if self.rows:
            widths, gap = self._compute_column_widths(room.width)
            headings = TableRow(tuple(column.heading for column in self.columns))
            lines = [self._render_row(headings, widths, gap, room, colours.BLACK, colours.CYAN)]
            for index, row in enumerate(self._get_visible_rows()):
                ink = _select_row_ink(row, index)
                paper = colours.BLUE if row.is_own or row.is_selected else colours.BLACK
                lines.append(self._render_row(row, widths, gap, room, ink, paper))
        else:
            top_padding = Canvas(room.width, 0 if room.is_compact else self.min_rows // 2 - 1)
            lines = [
                top_padding,
                render_paragraph(room.width, self.empty_text, colours.GREY, centre=True),
            ]
        spare_rows = (
            0 if room.is_compact else self.min_rows + 1 - sum(line.height for line in lines)
        )
        return stack_canvases(
            room.width, [self._render_caption(room.width), *lines, Canvas(room.width, spare_rows)]
        )

    def words(self) -> SpeechLines:
        scope = (self.title, self.page_index)
        yield Sentence(sentence(self.title, self._page_label.lower()), scope, ORDER_FIRST)
        if not self.rows:
            yield Sentence(self.empty_text, scope)
        for row in self._get_visible_rows():
            yield Sentence(sentence(self._describe_row(row), "you" if row.is_own else ""), scope)
        for row in self.rows:
            if row.is_selected:
                yield sentence(f"Picked: {self._describe_row(row)}")

    def _describe_row(self, row: TableRow) -> str:
        """Join the cells of `row`, capitalizing a leading numeric column but never a handle."""
        cells = [*map(Column.describe_cell, self.columns, row.cells)]
        if self.columns[0].align_right:
            cells[0] = cells[0][:1].upper() + cells[0][1:]
        return ", ".join(filter(None, cells))

    @property
    def _page_label(self) -> str:
        return f"Page {self.page_index + 1:,} of {self.page_count:,}" if self.page_count > 1 else ""

    def _get_visible_rows(self) -> Sequence[TableRow]:
        if self.own_row and self.rows and not any(row.is_own for row in self.rows):
            return [*self.rows, self.own_row]
        return self.rows

    def _render_caption(self, width: int) -> Canvas:
        indent = 2 if width > _MAX_UNINDENTED_CAPTION_WIDTH else 0
        page_label = self._page_label
        canvas = render_paragraph(width, self.title, colours.YELLOW, indent=indent)
        if page_label and (not canvas.rows or measure_last_row(canvas) + len(page_label) >= width):
            canvas = stack_canvases(width, [canvas, Canvas(width, 1)])
        canvas.right(width - indent, canvas.height - 1, page_label, colours.CYAN)
        return canvas

    def _compute_column_widths(self, width: int) -> tuple[dict[int, int], int]:
        """Return the visible columns' widths by index, and the gap before each column."""
        columns = dict(enumerate(self.columns))
        cell_rows = [row.cells for row in self._get_visible_rows()]
        content_widths = {
            index: max(map(measure_width, [column.heading, *[cells[index] for cells in cell_rows]]))
            for index, column in columns.items()
        }
        widths = {
            index: max(content_widths[index], column.width) for index, column in columns.items()
        }
        if sum(widths.values()) + _WIDE_GAP * len(widths) <= width:
            return widths, _WIDE_GAP
        widths = {
            index: content_widths[index]
            if column.align_right
            else min(content_widths[index], column.width)
            for index, column in columns.items()
        }
        for index in sorted(columns, key=lambda index: columns[index].priority):
            if (
                sum(widths.values()) + len(widths) > width
                and columns[index].priority < ESSENTIAL_PRIORITY
            ):
                del widths[index]
        has_wide_gap = sum(content_widths[index] + _WIDE_GAP for index in widths) < width
        gap = _WIDE_GAP if has_wide_gap else _NARROW_GAP
        spare_width = width - sum(widths.values()) - gap * len(widths)
        flexible_indexes = [index for index in widths if not columns[index].align_right] or [
            *widths
        ]
        for index in flexible_indexes:
            extra_width = max(0, min(spare_width, content_widths[index] - widths[index]))
            widths[index] += extra_width
            spare_width -= extra_width
        while spare_width < 0:
            widths[max(flexible_indexes, key=widths.__getitem__)] -= 1
            spare_width += 1
        widths[max(flexible_indexes, key=widths.__getitem__)] += max(0, spare_width - 1)
        return widths, gap

    def _render_row(
        self,
        row: TableRow,
        widths: dict[int, int],
        gap: int,
        constraints: LayoutConstraints,
        ink: int,
        paper: int,
    ) -> Canvas:
        cells = tuple(
            _Cell(row.cells[index], width, self.columns[index].align_right)
            for index, width in widths.items()
        )
        canvas = _render_cells(cells, gap, constraints.width, ink, paper).copy()
        if row.is_selected or (row.is_own and not any(other.is_selected for other in self.rows)):
            canvas.put(0, 0, "►", colours.LIGHT_GREEN if row.is_selected else ink)
        elif row.is_own and constraints.plain:
            canvas.put(0, 0, "*")
        if row.click_key:
            canvas.hotspot(0, 0, constraints.width, canvas.height, row.click_key)
        return canvas


def _freeze_row(row: TableRow) -> TableRow:
    return row if isinstance(row.cells, tuple) else row._replace(cells=tuple(row.cells))


@lru_cache(maxsize=256)
def _render_table(table: Table, constraints: LayoutConstraints) -> Canvas:
    return table._render_uncached(constraints)


def _select_row_ink(row: TableRow, index: int) -> int:
    if row.ink is not None:
        return row.ink
    if row.is_own:
        return colours.YELLOW
    return colours.GREY if index % 2 and not row.is_selected else colours.WHITE


@lru_cache(maxsize=1024)
def _render_cells(cells: tuple[_Cell, ...], gap: int, width: int, ink: int, paper: int) -> Canvas:
    """Render one table row, on as many lines as its tallest wrapped cell needs."""
    wrapped_cells = [wrap_text(cell.text, cell.width) for cell in cells]
    canvas = Canvas(width, max(1, *map(len, wrapped_cells)), paper=paper)
    for y in range(canvas.height):
        padded_texts = []
        for cell, lines in zip(cells, wrapped_cells, strict=True):
            text = lines[y] if y < len(lines) else ""
            padded_texts.append(
                text.rjust(cell.width) if cell.align_right else text.ljust(cell.width)
            )
        canvas.put(gap, y, (" " * gap).join(padded_texts), ink)
    return canvas
