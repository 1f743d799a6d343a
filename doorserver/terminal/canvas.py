"""Frames of styled text: `Canvas`, the tiled `Mosaic`, and half-block pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import chain, count, zip_longest
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from doorserver.terminal import keys
from doorserver.terminal.cards import CardFace, CardMark, CardRegion, DrawnCard, OffsetMarks
from doorserver.terminal.colours import BLACK, BRIGHT_BIT, DEFAULT_STYLE, GREY, pack_style
from doorserver.terminal.text import sanitize_text

# SyncTERM wraps as soon as column 80 is written, so the last column is never used.
WIDTH = 79
HEIGHT = 24

Row = tuple[str, bytes]  # the characters, and one style byte per character

_PAPER_MASK = 0x70
# For each ink, a `bytes.translate` table that sets a style's ink and preserves its paper.
_INK_TRANSLATION_TABLES = [
    bytes(ink | style & _PAPER_MASK for style in range(256)) for ink in range(16)
]
_KEY_NAMES = (
    *(keys.ENTER, keys.ESCAPE, keys.BACKSPACE, keys.DELETE, keys.TAB, keys.HOME, keys.END),
    *(keys.UP, keys.DOWN, keys.LEFT, keys.RIGHT, keys.PAGE_UP, keys.PAGE_DOWN),
)
# Direction suffixes for the buttons of key pairs whose labels do not imply a direction.
_KEY_PAIR_DIRECTIONS = {"2/8": {"2": "down", "8": "up"}, "N/P": {"N": "on", "P": "back"}}


class Hotspot(NamedTuple):
    """A rectangle in which a click counts as a press of `key`."""

    x: int
    y: int
    width: int
    height: int
    key: str


@dataclass(frozen=True, slots=True)
class Key:
    """A key that a frame offers, with its `label` and a description, `does`.

    `press` is the key that a click sends. It defaults to the key that `label` names, or to "" if
    `label` does not name a single key.
    """

    label: str
    does: str
    press: str = ""
    spoken: str | None = None  # the label in words mode; None uses `label`, "" omits the key

    def __post_init__(self) -> None:
        object.__setattr__(self, "press", self.press or _parse_key_label(self.label))

    @property
    def buttons(self) -> list["Key"]:
        """One clickable `Key` per key in the label: two for "Up/Down", none for "1-3"."""
        labels = "Left/Up/Down/Right" if self.label == "Arrows" else self.label
        directions = _KEY_PAIR_DIRECTIONS.get(labels, {})
        parts = [
            Key(part, f"{self.does} {directions[part]}" if directions else self.does)
            for part in labels.split("/")
        ]
        if len(parts) > 1 and all(part.press for part in parts):
            return parts
        return [self] if self.press else []


def _parse_key_label(label: str) -> str:
    name = label.lower()
    if len(name) == 1 or name in _KEY_NAMES or name.startswith(("ctrl-", "alt-")):
        return name
    return " " if name == "space" else ""


@cache
def _build_blank_row(width: int, paper: int) -> Row:
    return " " * width, bytes([pack_style(GREY, paper)]) * width


class Canvas:
    """A grid of styled text. Rows are immutable, so copies share them and compare quickly.

    Drawing is clipped to the edges, and control characters are replaced. `plain` is a hint to
    drawing code that the terminal has only ASCII and no colour.
    """

    __slots__ = (
        "card_marks",
        "cursor",
        "field_width",
        "hotspots",
        "keys",
        "plain",
        "rows",
        "width",
    )

    def __init__(
        self, width: int = WIDTH, height: int = HEIGHT, *, paper: int = BLACK, plain: bool = False
    ) -> None:
        self.width = width
        self.plain = plain
        self.rows: list[Row] = [_build_blank_row(width, paper)] * height
        self.hotspots: tuple[Hotspot, ...] = ()
        self.card_marks: tuple[CardMark, ...] = ()  # for transports that draw vector cards
        self.keys: tuple[Key, ...] = ()  # for transports that show buttons
        self.cursor: tuple[int, int] | None = None
        self.field_width = 0  # of the field that has the cursor, if it can be redrawn alone

    @property
    def height(self) -> int:
        return len(self.rows)

    @property
    def text(self) -> str:
        return "\n".join(text.rstrip() for text, _ in self.rows)

    def copy(self) -> "Canvas":
        duplicate = object.__new__(Canvas)
        duplicate.width = self.width
        duplicate.plain = self.plain
        duplicate.rows = self.rows.copy()
        duplicate.hotspots = self.hotspots
        duplicate.card_marks = self.card_marks
        duplicate.keys = self.keys
        duplicate.cursor = self.cursor
        duplicate.field_width = self.field_width
        return duplicate

    def crop_rows(self, top: int, height: int) -> "Canvas":
        """Return up to `height` rows from row `top`, with their hotspots and cursor."""
        part = Canvas(self.width, min(height, self.height - top), plain=self.plain)
        part.embed(0, -top, self)
        return part

    def put(self, x: int, y: int, text: str, ink: int = GREY, paper: int | None = None) -> int:
        """Write `text` at (`x`, `y`) and return the next column.

        If `paper` is None, the cells keep their background colour.
        """
        text = sanitize_text(text)
        end = x + len(text)
        if 0 <= y < len(self.rows):
            if x < 0:
                text = text[-x:]
                x = 0
            if paper is None:
                styles = self.rows[y][1][x : x + len(text)].translate(_INK_TRANSLATION_TABLES[ink])
            else:
                styles = bytes([pack_style(ink, paper)]) * len(text)
            self._replace_cells(x, y, text, styles)
        return end

    def centre(self, y: int, text: str, ink: int = GREY, paper: int | None = None) -> None:
        self.put((self.width - len(sanitize_text(text))) // 2, y, text, ink, paper)

    def right(self, end: int, y: int, text: str, ink: int = GREY, paper: int | None = None) -> None:
        """Write `text` so that it ends just before column `end`."""
        self.put(end - len(sanitize_text(text)), y, text, ink, paper)

    def fill(self, x: int, y: int, width: int, height: int, paper: int = BLACK) -> None:
        for row in range(y, y + height):
            self.put(x, row, " " * width, DEFAULT_STYLE, paper)

    def stamp(self, x: int, y: int, sprite: "Canvas") -> None:
        """Copy the cells and card marks of `sprite`, but not its hotspots, to (`x`, `y`)."""
        if sprite.card_marks:
            self.card_marks += (OffsetMarks(x, y, sprite.card_marks),)
        rows = self.rows
        end = x + sprite.width
        if not (x >= 0 and end <= self.width and 0 <= y <= len(rows) - len(sprite.rows)):
            self._stamp_clipped(x, y, sprite)
        elif sprite.width == self.width:
            rows[y : y + len(sprite.rows)] = sprite.rows
        else:
            _splice_rows(rows, x, y, sprite)

    def embed(self, x: int, y: int, sprite: "Canvas") -> None:
        """Stamp `sprite` at (`x`, `y`), and copy its hotspots and cursor too."""
        self.stamp(x, y, sprite)
        if sprite.hotspots:
            self.hotspots += _move_hotspots(sprite.hotspots, x, y, len(self.rows))
        if sprite.cursor:
            cursor_x, cursor_y = sprite.cursor
            if 0 <= y + cursor_y < len(self.rows):
                self.cursor = (x + cursor_x, y + cursor_y)
                self.field_width = sprite.field_width

    def hotspot(self, x: int, y: int, width: int, height: int, key: str) -> None:
        self.hotspots += (Hotspot(x, y, width, height, key),)

    def mark_card(
        self, x: int, y: int, width: int, height: int, face: CardFace, paper: int = BLACK
    ) -> None:
        """Record that a rectangle, as it is drawn now, shows `face` on a background of `paper`.

        The mark is ignored if the rectangle is empty or not wholly inside the canvas.
        """
        if 0 <= x < x + width <= self.width and 0 <= y < y + height <= self.height:
            region = CardRegion(x, y, width, height, face, paper)
            self.card_marks += (DrawnCard(region, self.rows[y : y + height]),)

    def find_key_at(self, x: int, y: int) -> str | None:
        for hotspot in reversed(self.hotspots):
            if 0 <= x - hotspot.x < hotspot.width and 0 <= y - hotspot.y < hotspot.height:
                return hotspot.key
        return None

    def _stamp_clipped(self, x: int, y: int, sprite: "Canvas") -> None:
        for row, (text, styles) in enumerate(sprite.rows, y):
            if not 0 <= row < len(self.rows):
                continue
            if x < 0:
                self._replace_cells(0, row, text[-x:], styles[-x:])
            else:
                self._replace_cells(x, row, text, styles)

    def _replace_cells(self, x: int, y: int, text: str, styles: bytes) -> None:
        end = x + len(text)
        if end > self.width:
            available_width = max(0, self.width - x)
            text = text[:available_width]
            styles = styles[:available_width]
        old_text, old_styles = self.rows[y]
        self.rows[y] = (
            old_text[:x] + text + old_text[end:],
            old_styles[:x] + styles + old_styles[end:],
        )


def _splice_rows(rows: list[Row], x: int, top: int, sprite: Canvas) -> None:
    """Copy the cells of `sprite` into `rows` at (`x`, `top`). It must fit without clipping."""
    end = x + sprite.width
    previous_row = None
    for y, (text, styles) in enumerate(sprite.rows, top):
        if rows[y] is not previous_row:  # blank rows, and the sides of a box, are one object
            old_text, old_styles = previous_row = rows[y]
            left_text = old_text[:x]
            right_text = old_text[end:]
            left_styles = old_styles[:x]
            right_styles = old_styles[end:]
        rows[y] = (f"{left_text}{text}{right_text}", left_styles + styles + right_styles)


@lru_cache(maxsize=512)
def _move_hotspots(
    hotspots: tuple[Hotspot, ...], x: int, y: int, row_count: int
) -> tuple[Hotspot, ...]:
    """Return `hotspots` offset by (`x`, `y`), and clipped to the first `row_count` rows."""
    moved_hotspots = []
    for left, top, width, height, key in hotspots:
        start = max(0, y + top)
        end = min(row_count, y + top + height)
        if start < end:
            moved_hotspots.append(Hotspot(x + left, start, width, end - start, key))
    return tuple(moved_hotspots)


class Pattern(NamedTuple):
    """The fixed `backdrop` of a mosaic, and the top left corner of each tile.

    Tiles must keep their sizes, fit inside the backdrop and not overlap.
    """

    backdrop: Canvas
    corners: tuple[tuple[int, int], ...]

    def compose_rows(self, tiles: Sequence[Canvas]) -> list[Row]:
        tile_rows = list(map(attrgetter("rows"), tiles))
        backdrop_segments, row_getters = _plan_composition(
            self, tuple(map(attrgetter("width"), tiles)), tuple(map(len, tile_rows))
        )
        texts, styles = zip(*chain(*tile_rows, backdrop_segments), strict=True)
        return [("".join(getter(texts)), b"".join(getter(styles))) for getter in row_getters]


@lru_cache(maxsize=64)
def _plan_composition(
    pattern: Pattern, tile_widths: tuple[int, ...], tile_heights: tuple[int, ...]
) -> "tuple[list[Row], list[itemgetter[Any]]]":
    """Return the backdrop's segments between tiles, and a getter of each row's segments.

    The getters index a sequence of the tiles' rows, followed by the backdrop's segments.
    """
    spans_by_row: list[list[tuple[int, int, int]]] = [[] for _ in pattern.backdrop.rows]
    segment_indexes = count()
    for (x, top), width, height in zip(pattern.corners, tile_widths, tile_heights, strict=True):
        for y in range(top, top + height):
            spans_by_row[y].append((x, x + width, next(segment_indexes)))
    backdrop_segments: list[Row] = []

    def add_backdrop_segment(y: int, span: slice) -> int:
        text, styles = pattern.backdrop.rows[y]
        backdrop_segments.append((text[span], styles[span]))
        return next(segment_indexes)

    row_getters: list[itemgetter[Any]] = []
    for y, spans in enumerate(spans_by_row):
        # Start with an empty segment, since a getter of one index does not return a tuple.
        indexes = [add_backdrop_segment(y, slice(0))]
        x = 0
        for start, end, index in sorted(spans):
            if start > x:
                indexes.append(add_backdrop_segment(y, slice(x, start)))
            indexes.append(index)
            x = end
        indexes.append(add_backdrop_segment(y, slice(x, None)))
        row_getters.append(itemgetter(*indexes))
    return backdrop_segments, row_getters


class Mosaic(Canvas):
    """A frame composed of a `pattern` and shared `tiles`, which must not be modified afterwards.

    Between two mosaics of one pattern, the renderer compares tiles by identity and skips the cells
    of unchanged tiles. A mosaic that has been drawn on is rendered from its rows instead.
    """

    _composed_rows: list[Row] | None = None  # the initial value of `rows`, once it has been read

    def __init__(self, pattern: Pattern, tiles: Sequence[Canvas]) -> None:
        backdrop = pattern.backdrop
        self.width = backdrop.width
        self.plain = backdrop.plain
        self.hotspots = backdrop.hotspots
        self.keys = backdrop.keys
        self.cursor = None
        self.field_width = 0
        self.pattern = pattern
        self.tiles = tiles

    @property
    def height(self) -> int:
        return len(self.pattern.backdrop.rows if self._composed_rows is None else self.rows)

    @property
    def is_tiled(self) -> bool:
        """Whether there are tiles and no drawing has changed the rows composed from them."""
        return bool(self.tiles) and (
            self._composed_rows is None or self._composed_rows == self.rows
        )

    @property
    def has_only_tile_marks(self) -> bool:
        """Whether `card_marks` is known to consist of the tiles' own marks, all undisturbed."""
        has_own_marks = "card_marks" in vars(self)  # assigned, or else already read
        return self.is_tiled and not (has_own_marks or self.pattern.backdrop.card_marks)

    @cached_property
    def rows(self) -> list[Row]:  # type: ignore[override]
        self._composed_rows = self.pattern.compose_rows(self.tiles)
        return self._composed_rows.copy()

    @cached_property
    def card_marks(self) -> tuple[CardMark, ...]:  # type: ignore[override]
        tile_marks = [
            OffsetMarks(x, y, tile.card_marks)
            for (x, y), tile in zip(self.pattern.corners, self.tiles, strict=True)
            if tile.card_marks
        ]
        return (*self.pattern.backdrop.card_marks, *tile_marks)


def picture(rows: Sequence[str], palette: Mapping[str, int], paper: int = BLACK) -> Canvas:
    """Build a sprite of half blocks, two pixels per cell, from `rows` of letters.

    `palette` maps letters to colours; any other letter shows `paper`. A background must be one of
    the 8 dark colours, so if two different bright pixels share a cell, the lower one is dimmed.
    """
    sprite = Canvas(max(map(len, rows)), (len(rows) + 1) // 2, paper=paper)
    for y, pair in enumerate(zip_longest(rows[::2], rows[1::2], fillvalue="")):
        for x, letters in enumerate(zip_longest(*pair, fillvalue=" ")):
            top, bottom = (palette.get(letter, paper) for letter in letters)
            if top == bottom:
                if top != paper:
                    sprite.put(x, y, "█", top, paper)
            elif top < BRIGHT_BIT and (bottom >= BRIGHT_BIT or top == paper):
                sprite.put(x, y, "▄", bottom, top)
            else:
                sprite.put(x, y, "▀", top, bottom)
    return sprite
