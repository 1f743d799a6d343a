"""The full-screen board: a `Mosaic` of cached tiles, which are shared by all callers."""

from collections.abc import Mapping
from functools import lru_cache, partial

from doorserver.games.triple_take import narrow_layout
from doorserver.games.triple_take.cards import NO_CARD, SLOT_KEYS, Grid
from doorserver.games.triple_take.layout import (
    CARD_HOTSPOTS,
    FELT_COLOUR,
    GRID_TOP_Y,
    iter_card_marks,
    list_tile_corners,
    render_row_tiles,
    should_label_colours,
    split_into_rows,
)
from doorserver.games.triple_take.rules import TripleTakeState
from doorserver.kit import (
    KEYS_ROW,
    MESSAGE_ROW,
    WIDTH,
    Canvas,
    DisplayOptions,
    Highlight,
    Key,
    Message,
    Mosaic,
    Pattern,
    RenderContext,
    colours,
    header_bar,
    message_area,
    message_line,
    narrow_header,
    shorten,
)

TITLE = "TRIPLE TAKE"

_HELP_KEY = Key("H", "help")
_WIDE_KEYS = (Key("Q..V", "pick"), _HELP_KEY, Key("^L", "redraw", "ctrl-l"))
_COUNTERS_X = 33

Facts = tuple[tuple[str, str], ...]


def render_wide_board(
    state: TripleTakeState,
    context: RenderContext,
    display_options: DisplayOptions,
    highlights: Mapping[int, Highlight],
) -> Canvas:
    grid = state.grid
    plain = display_options.plain
    label_colours = should_label_colours(display_options)
    pattern, keys_tile = _build_wide_pattern(display_options.height, plain, context.is_single_deal)
    tiles = [_render_header(context.caption, format_grid_counters(grid), state.score)]
    card_rows = split_into_rows(grid.cards, highlights)
    for card_row in card_rows:
        tiles += render_row_tiles(card_row, plain, label_colours)
    tiles += (_render_message_row(context.message, context.facts, WIDTH), keys_tile)
    board = Mosaic(pattern, tiles)
    # A card spans three tiles that other cards share, so the tiles cannot have its mark.
    board.card_marks = (partial(iter_card_marks, card_rows, display_options),)
    return board


def render_narrow_board(
    state: TripleTakeState,
    context: RenderContext,
    display_options: DisplayOptions,
    highlights: Mapping[int, Highlight],
) -> Canvas:
    """Render the board for a narrow screen.

    The facts go in the row below the cards if it is free, and otherwise in the message area's
    second row if the message does not need it.
    """
    width = display_options.width
    plain = display_options.plain
    label_colours = should_label_colours(display_options)
    card_height = narrow_layout.get_card_height(display_options)
    pattern, has_facts_row = _build_narrow_pattern(display_options, context.is_single_deal)
    tiles = [narrow_header(context.caption, f"Score {state.score:,}", width)]
    for card_row in split_into_rows(state.grid.cards, highlights):
        tiles += narrow_layout.render_row_tiles(card_row, plain, label_colours, card_height)
    facts_tile = _render_message_row(Message(), context.facts, width)
    message_tile = message_area(context.message, width)
    if has_facts_row:
        tiles += (facts_tile, message_tile)
    else:
        tiles.append(_add_facts_row(message_tile, facts_tile))
    counters = format_grid_counters(state.grid)
    tiles.append(_render_narrow_footer(counters, width, plain, context.is_single_deal))
    return Mosaic(pattern, tiles)


def format_grid_counters(grid: Grid) -> str:
    return f"Deck {len(grid.deck)} · Board {grid.face_up_count} · Cleared {grid.cleared_count}"


@lru_cache(maxsize=4096)
def _render_header(caption: str, counters: str, score: int) -> Canvas:
    """Render the kit's header, with `caption` as its title, and add the card counters."""
    header = header_bar(shorten(caption, _COUNTERS_X - 2), "", f"Score {score:,}").copy()
    header.put(_COUNTERS_X, 0, counters, colours.LIGHT_CYAN)
    return header


@lru_cache(maxsize=4096)
def _render_message_row(status_message: Message, facts: Facts, width: int) -> Canvas:
    """Render `status_message`, and as many of `facts` as fit to its right."""
    line = message_line(status_message, width).copy()
    x = width + 1
    min_x = len(status_message.text) + 3 if status_message.text else 1
    for name, value in facts:
        fact_x = x - len(name) - len(value) - 3
        if fact_x >= min_x:
            x = fact_x
            name_end = line.put(x, 0, name, colours.CYAN)
            line.put(name_end + 1, 0, value, colours.LIGHT_CYAN)
    return line


@lru_cache(maxsize=1024)
def _add_facts_row(message_tile: Canvas, facts_tile: Canvas) -> Canvas:
    """Return `message_tile` with `facts_tile` on its second row, if that row is blank."""
    row_text, _ = message_tile.rows[1]
    if row_text.strip():
        return message_tile
    tile = message_tile.copy()
    tile.stamp(0, 1, facts_tile)
    return tile


@lru_cache(maxsize=256)
def _render_narrow_footer(counters: str, width: int, plain: bool, is_single_deal: bool) -> Canvas:
    """Render `counters` above the key row."""
    footer = _render_backdrop(width, 2, plain, is_single_deal).copy()
    footer.put(1, 0, counters, colours.LIGHT_CYAN)
    return footer


@lru_cache(maxsize=64)
def _build_narrow_pattern(
    display_options: DisplayOptions, is_single_deal: bool
) -> tuple[Pattern, bool]:
    """Return the pattern for `render_narrow_board`, and whether it has a row for the facts."""
    height = display_options.height
    canvas = _render_backdrop(
        display_options.width, height, display_options.plain, is_single_deal
    ).copy()
    empty_slots = bytes([NO_CARD]) * len(SLOT_KEYS)
    next_free_y = narrow_layout.draw_cards(canvas, empty_slots, display_options, {})
    corners = [
        (0, 0),
        *narrow_layout.list_tile_corners(narrow_layout.get_card_height(display_options)),
    ]
    message_y = height - 4
    has_facts_row = next_free_y < message_y
    if has_facts_row:
        corners.append((0, next_free_y))
    return Pattern(canvas, (*corners, (0, message_y), (0, height - 2))), has_facts_row


@lru_cache(maxsize=16)
def _build_wide_pattern(height: int, plain: bool, is_single_deal: bool) -> tuple[Pattern, Canvas]:
    """Return the pattern for the tiles of `render_wide_board`, and the last tile: the key row."""
    canvas = _render_backdrop(WIDTH, height, plain, is_single_deal).copy()
    if not plain:
        canvas.fill(0, GRID_TOP_Y, WIDTH, MESSAGE_ROW - GRID_TOP_Y, FELT_COLOUR)
    canvas.hotspots += CARD_HOTSPOTS
    corners = ((0, 0), *list_tile_corners(), (0, MESSAGE_ROW), (0, height - 1))
    return Pattern(canvas, corners), canvas.crop_rows(height - 1, 1)


@lru_cache(maxsize=16)
def _render_backdrop(width: int, height: int, plain: bool, is_single_deal: bool) -> Canvas:
    """Render a screen that is blank except for the key row and its buttons."""
    buttons = (Key("O", "OVER?"), Key("N", "END" if is_single_deal else "DEAL"), Key("Esc", "QUIT"))
    canvas = Canvas(width, height, plain=plain)
    x = 1
    y = height - 1
    gap = 1
    labelled_keys: tuple[Key, ...] = (_HELP_KEY,)
    if width == WIDTH:
        # The title is in the key row, because the caption and counters fill the header.
        x = canvas.put(1, KEYS_ROW, TITLE, colours.LIGHT_CYAN) + 2
        labelled_keys = _WIDE_KEYS
        gap = 2
    for key in labelled_keys:
        end = canvas.put(x, y, key.label, colours.YELLOW)
        end = canvas.put(end, y, ("=" if plain else " ") + key.does)
        if key.press:
            canvas.hotspot(x, y, end - x, 1, key.press)
        x = end + 2
    x = width - sum(len(key.label) + len(key.does) + 3 + gap for key in buttons) + 1
    left_bracket, right_bracket = "[]" if plain else "  "
    for key in buttons:
        end = canvas.put(x, y, left_bracket + key.label, colours.YELLOW, colours.BLUE)
        end = canvas.put(end, y, f" {key.does}{right_bracket}", colours.WHITE, colours.BLUE)
        canvas.hotspot(x, y, end - x, 1, key.press)
        x = end + gap
    canvas.keys = (*buttons, _HELP_KEY)
    return canvas
