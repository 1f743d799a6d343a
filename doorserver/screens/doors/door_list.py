"""The widget that lists doors under their categories, and the division of doors into pages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, groupby
from typing import NamedTuple

from doorserver.hosting.categories import DoorGroup
from doorserver.hosting.registry import DoorListing
from doorserver.screens.doors.door_status import OPEN_STATUS_TEXT, abbreviate_status, get_door_note
from doorserver.terminal import colours as c
from doorserver.terminal.canvas import Canvas
from doorserver.ui import (
    Entry,
    Key,
    LayoutConstraints,
    Menu,
    SpeechLines,
    Viewport,
    Widget,
    sentence,
)
from doorserver.ui.base import render_paragraph, stack_canvases

_COLUMN_GAP = 3
_DOORS_PER_SPOKEN_PAGE = 10
_KEY_PADDING = 3  # the brackets or spaces around a key, and the space after them
_SIDE_MARGINS = 2


class DoorPage(NamedTuple):
    columns: list[list[DoorGroup]]
    has_descriptions: bool

    @property
    def listings(self) -> list[DoorListing]:
        groups = (group for column in self.columns for group in column)
        return [listing for group in groups for listing in group.listings]


class EntryGroup(NamedTuple):
    heading: str
    entries: Sequence[Entry]


def get_selection_key(door_key: str) -> str:
    """Return the key that a click on the door with `door_key` sends.

    It is distinct from every typed key, since `door_key` may be "UP" or the start of another.
    """
    return f"door-{door_key.lower()}"


def paginate_doors(
    groups: Sequence[DoorGroup], viewport: Viewport, row_count: int
) -> list[DoorPage]:
    """Divide `groups` into at least one page, each of at most `row_count` rows.

    Descriptions are shown only if all the doors then fit on one page, or in words mode.
    """
    if viewport.words:
        columns = _fill_columns(groups, _DOORS_PER_SPOKEN_PAGE, heading_rows=0)
        return [DoorPage([column], has_descriptions=True) for column in columns]
    column_count = 1 if viewport.narrow else 2
    if sum(len(group.listings) for group in groups) <= column_count * row_count:
        for columns in _list_arrangements(groups, column_count):
            if _measure_described_rows(columns, viewport) <= row_count:
                return [DoorPage(columns, has_descriptions=True)]
    columns = _fill_columns(groups, row_count, heading_rows=1)
    return [
        DoorPage(columns[index : index + column_count], has_descriptions=False)
        for index in range(0, len(columns), column_count)
    ]


def _list_arrangements(
    groups: Sequence[DoorGroup], max_column_count: int
) -> list[list[list[DoorGroup]]]:
    """Return the ways to put `groups` in one column or two, most readable first.

    One column is best, then two that divide no group, and then the most even division.
    """
    if max_column_count == 1:
        return [[list(groups)]]
    door_count = sum(len(group.listings) for group in groups)
    boundaries = set(accumulate(len(group.listings) for group in groups))
    left_counts = sorted(
        range(door_count - 1, 0, -1),
        key=lambda count: (count not in boundaries, abs(door_count - 2 * count)),
    )
    return [[list(groups)], *(_split_groups(groups, count) for count in left_counts)]


def _split_groups(groups: Sequence[DoorGroup], left_count: int) -> list[list[DoorGroup]]:
    """Return two columns, of which the first has `left_count` doors."""
    left_column = []
    right_column = []
    for heading, listings in groups:
        if left_listings := listings[:left_count]:
            left_column.append(DoorGroup(heading, left_listings))
        if right_listings := listings[left_count:]:
            right_column.append(DoorGroup(heading, right_listings))
        left_count -= len(left_listings)
    return [left_column, right_column]


def _measure_described_rows(columns: list[list[DoorGroup]], viewport: Viewport) -> int:
    """Return the height of the tallest of `columns` with descriptions and no blank rows."""
    width = _get_column_width(viewport.width - _SIDE_MARGINS, len(columns))
    listings = DoorPage(columns, has_descriptions=True).listings
    indent = max((len(listing.key) for listing in listings), default=1) + _KEY_PADDING

    def measure_group(group: DoorGroup) -> int:
        notes = (get_door_note(listing) for listing in group.listings)
        note_rows = sum(_render_note(note, width, indent).height for note in notes)
        return (1 if group.heading else 0) + len(group.listings) + note_rows

    return max(sum(map(measure_group, column)) for column in columns)


def _get_column_width(total_width: int, column_count: int) -> int:
    return (total_width - _COLUMN_GAP * (column_count - 1)) // column_count


def _fill_columns(
    groups: Sequence[DoorGroup], row_count: int, heading_rows: int
) -> list[list[DoorGroup]]:
    """Fill columns of `row_count` rows. A group that continues in a column repeats its heading."""
    columns: list[list[DoorGroup]] = [[]]
    free_rows = row_count
    for heading, listings in groups:
        overhead_rows = heading_rows if heading else 0
        while listings:
            if free_rows <= overhead_rows and columns[-1]:
                columns.append([])
                free_rows = row_count
            count = min(len(listings), max(1, free_rows - overhead_rows))
            columns[-1].append(DoorGroup(heading, listings[:count]))
            listings = listings[count:]
            free_rows -= overhead_rows + count
    return columns


@dataclass(frozen=True, slots=True)
class DoorList(Widget):
    """Columns of entries under headings. Unlike in `Menu`, a key may have several characters."""

    columns: Sequence[Sequence[EntryGroup]]

    def draw(self, room: LayoutConstraints) -> Canvas:
        if room.narrow or len(self.columns) == 1:
            return self._render_column(self._list_groups(), room)
        width = _get_column_width(room.width, len(self.columns))
        parts = [self._render_column(column, room.with_width(width)) for column in self.columns]
        canvas = Canvas(room.width, max(part.height for part in parts))
        for index, part in enumerate(parts):
            canvas.embed(index * (width + _COLUMN_GAP), 0, part)
        return canvas

    def get_keys(self) -> Iterable[Key]:
        entries = self._list_entries()
        return [Key(entry.key, entry.label, get_selection_key(entry.key)) for entry in entries]

    def words(self) -> SpeechLines:
        lines = []
        for heading, entries in self._list_groups():
            lines += [sentence(heading), *Menu(entries).words()]
        return lines

    def _list_groups(self) -> list[EntryGroup]:
        """Return the groups of all columns, joining any that continues in the next column."""
        groups = (group for column in self.columns for group in column)
        return [
            EntryGroup(heading, [entry for part in parts for entry in part.entries])
            for heading, parts in groupby(groups, key=lambda group: group.heading)
        ]

    def _list_entries(self) -> list[Entry]:
        return [entry for group in self._list_groups() for entry in group.entries]

    def _render_column(self, groups: Sequence[EntryGroup], room: LayoutConstraints) -> Canvas:
        key_width = max((len(entry.key) for entry in self._list_entries()), default=1)
        gap = 0 if room.is_compact else 1
        blocks = []
        for heading, entries in groups:
            rows = [_render_entry(entry, key_width, room) for entry in entries]
            heading_rows = [_render_heading(heading, room.width)] if heading else []
            row_gap = gap if any(entry.note for entry in entries) else 0
            entry_rows = stack_canvases(room.width, rows, row_gap)
            blocks.append(stack_canvases(room.width, [*heading_rows, entry_rows]))
        return stack_canvases(room.width, blocks, gap)


def _render_heading(heading: str, width: int) -> Canvas:
    row = Canvas(width, 1)
    row.put(0, 0, "─" * width, c.BLUE)
    row.put(1, 0, f" {heading} ", c.LIGHT_CYAN)
    return row


def _render_note(note: str, width: int, indent: int) -> Canvas:
    return render_paragraph(width, note, c.CYAN, indent=indent)


@lru_cache(maxsize=512)  # do not draw on the result
def _render_entry(entry: Entry, key_width: int, room: LayoutConstraints) -> Canvas:
    """Render the key, label and value of `entry` on one row, and its note below.

    A value that does not fit is abbreviated. If it still does not, it takes a row of its own,
    unless it only says that the door is open.
    """
    indent = key_width + _KEY_PADDING
    free_width = room.width - indent - len(entry.label) - 1
    value = entry.value if len(entry.value) <= free_width else abbreviate_status(entry.value)
    row = Canvas(room.width, 1)
    key_label = f"[{entry.key}]" if room.plain else f" {entry.key:>{key_width}} "
    row.put(0, 0, key_label, c.YELLOW, c.BLUE)
    label_end = row.put(indent, 0, entry.label, c.WHITE)
    rows = [row]
    if len(value) <= free_width:
        if not entry.note and not room.narrow:  # a leader, across the gap to the value
            row.put(label_end + 1, 0, "·" * (free_width - len(value) - 1), c.BLUE)
        row.right(room.width, 0, value, entry.ink)
    elif value != OPEN_STATUS_TEXT:
        rows.append(render_paragraph(room.width, entry.value, entry.ink, indent=indent))
    canvas = stack_canvases(room.width, [*rows, _render_note(entry.note, room.width, indent)])
    canvas.hotspot(0, 0, room.width, canvas.height, get_selection_key(entry.key))
    return canvas
