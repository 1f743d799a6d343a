"""Pagination of menus that are selected from by digit, and of long tables."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from doorserver.screens.common import (
    DEFAULT_PAGE_SIZE,
    ROW_CLICK_INDEXES,
    build_paging_keys,
    count_pages,
)
from doorserver.terminal import colours as c
from doorserver.tournament.standings.deal_results import DealKey
from doorserver.ui import (
    Column,
    Entry,
    Fact,
    Facts,
    Key,
    Rule,
    Stack,
    Table,
    TableRow,
    Text,
    Widget,
    mark_spoken_first,
)

T = TypeVar("T")

DIGIT_KEYS = "123456789"
NEXT_PAGE_KEY = "0"


class DigitPager(Generic[T]):
    """A list whose items are bound to the keys 1 to 9, one page at a time."""

    def __init__(self, items: Sequence[T]) -> None:
        self._items = items
        self._offset = 0

    @property
    def items_by_key(self) -> dict[str, T]:
        return dict(zip(DIGIT_KEYS, self._items[self._offset :], strict=False))

    @property
    def keys(self) -> list[str]:
        return [*self.items_by_key, *(entry.key for entry in self.build_next_page_entries(""))]

    def build_next_page_entries(self, item_label: str) -> list[Entry]:
        """Return the menu entry for `NEXT_PAGE_KEY`, or an empty list if there is one page."""
        item_count = len(self._items)
        if item_count <= len(DIGIT_KEYS):
            return []
        last_number = self._offset + len(self.items_by_key)
        value = f"these are {self._offset + 1} to {last_number} of {item_count}"
        return [Entry(NEXT_PAGE_KEY, f"More {item_label}", value=value)]

    def set_items(self, items: Sequence[T]) -> None:
        """Replace the items, and stay on the current page if it still exists."""
        self._items = items
        if self._offset >= len(items):
            self._offset = 0

    def advance_page(self) -> None:
        """Move to the next page, wrapping from the last to the first."""
        self._offset += len(DIGIT_KEYS)
        if self._offset >= len(self._items):
            self._offset = 0


class HandLink(NamedTuple):
    """The hand that a selectable table row refers to."""

    deal: DealKey
    caption: str
    description: str  # shown as the message while the row is selected


class PagedTable(NamedTuple):
    """One page of a table, with notes or statistics below it."""

    title: str
    columns: Sequence[Column] = ()
    rows: Sequence[TableRow] = ()
    row_count: int = 0  # the total over all pages
    own_row: TableRow | None = None  # shown below the page if it is not in `rows`
    empty_text: str = ""  # shown if `rows` is empty
    notes: Sequence[str] = ()  # the first is highlighted
    statistics: Sequence[Fact] = ()  # an alternative to `notes`
    footnote: str = ""
    links: Sequence[HandLink] = ()  # one per row if rows are selectable
    page_index: int = 0
    page_size: int = DEFAULT_PAGE_SIZE

    @property
    def page_count(self) -> int:
        return count_pages(self.row_count, self.page_size)

    @property
    def paging_keys(self) -> list[Key]:
        return build_paging_keys(self.page_count)

    def build_widgets(self) -> list[Widget]:
        table = Table(
            self.columns,
            self.rows,
            self.title,
            self.page_index,
            self.page_count,
            self.own_row,
            self.empty_text,
            min_rows=self.page_size + 1,
        )
        notes = [
            Text(note, c.WHITE if index == 0 else c.GREY) for index, note in enumerate(self.notes)
        ]
        summary = Stack([Rule(), *notes, Facts(self.statistics, horizontal=True)])
        return [table, mark_spoken_first(summary)]


def make_rows_selectable(rows: Sequence[TableRow], selected_index: int) -> list[TableRow]:
    """Return one page of `rows` with click keys, and with the row at `selected_index` selected."""
    return [
        row._replace(is_selected=index == selected_index, click_key=click_key)
        for (click_key, index), row in zip(ROW_CLICK_INDEXES.items(), rows, strict=False)
    ]
