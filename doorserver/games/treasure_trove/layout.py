"""The board layout: a `Mosaic` of cached tiles, which are shared across frames and callers."""

from functools import cache, lru_cache
from typing import NamedTuple

from doorserver.games.treasure_trove import sprites
from doorserver.games.treasure_trove.cards import RANK_COUNT, SUIT_COUNT
from doorserver.games.treasure_trove.rules import (
    ALL_RANKS_MASK,
    CARD_POINTS,
    DRAW,
    PACKET_SIZE,
    PILE_SIZE,
    PLAY_DECK,
    TroveState,
)
from doorserver.games.treasure_trove.sprites import (
    CARD_WIDTH,
    CardStyle,
    join_horizontally,
    render_felt,
)
from doorserver.kit import (
    Canvas,
    CardLabel,
    DisplayOptions,
    Key,
    Mosaic,
    Pattern,
    RenderContext,
    colours,
    header_bar,
    keys_area,
    message_area,
    message_line,
    narrow_header,
    shorten,
)

PILE_WIDTH = 10
STUCK_INDICATOR_WIDTH = 6
STATUS_PANEL_HEIGHT = 3
# The stock shows one card edge for each `CARDS_PER_STOCK_EDGE` cards under its top card.
CARDS_PER_STOCK_EDGE = 9
MAX_STOCK_EDGES = 3
_DECK_HOTSPOT_HEIGHT = 3
# A tile is about 1.5 KiB. A cache miss costs only one join, so the cache need not hold every
# caller's tiles.
TILE_CACHE_SIZE = 2048

Facts = tuple[tuple[str, str], ...]

WIDE_STATUS_PANEL_WIDTH = 41
# Below this height, a narrow screen has the status panel beside the deck, not under it.
FULL_LAYOUT_MIN_HEIGHT = 23
_MIN_HEIGHT = 20
_BLANK_FACT = ("", "")
_STUCK_FACTS = (_BLANK_FACT, ("No play is left", ""))


class _SlotVariants(NamedTuple):
    filled: Canvas
    empty: Canvas
    accepted: Canvas
    highlighted: Canvas  # accepted, and the target of a hint


@lru_cache(maxsize=TILE_CACHE_SIZE)
def render_foundation_slots(
    style: CardStyle, suit: int, rank_mask: int, accepted_mask: int, highlighted_mask: int = 0
) -> tuple[Canvas, ...]:
    """Return a foundation's tiles, one per rank.

    There are few distinct slots, whereas a whole foundation is often unique to one caller.
    Each mask has one bit per rank: `rank_mask` for the cards present, `accepted_mask` for the ranks
    that can be played, and `highlighted_mask` for the target of a hint.
    """
    slots = []
    for rank, variants in enumerate(_render_slot_variants(style, suit)):
        if rank_mask >> rank & 1:
            slots.append(variants.filled)
        elif not accepted_mask >> rank & 1:
            slots.append(variants.empty)
        elif highlighted_mask >> rank & 1:
            slots.append(variants.highlighted)
        else:
            slots.append(variants.accepted)
    return tuple(slots)


@cache
def _render_slot_variants(style: CardStyle, suit: int) -> list[_SlotVariants]:
    """Return the tiles for each rank of a foundation of `suit`."""
    return [
        _SlotVariants(
            _crop_to_row(style, sprites.render_foundation_card(style, suit * RANK_COUNT + rank)),
            _crop_to_row(style, sprites.render_empty_slot(style)),
            _crop_to_row(style, sprites.render_accepted_slot(style, rank, is_highlighted=False)),
            _crop_to_row(style, sprites.render_accepted_slot(style, rank, is_highlighted=True)),
        )
        for rank in range(RANK_COUNT)
    ]


@cache
def _crop_to_row(style: CardStyle, sprite: Canvas) -> Canvas:
    return join_horizontally(style, sprite)


@lru_cache(maxsize=TILE_CACHE_SIZE)
def render_pile(style: CardStyle, top_card: bytes, card_count: int, is_marked: bool) -> Canvas:
    """Render a pile of `card_count` cards. `top_card` has one card, or is empty if the pile is."""
    edge_count = max(0, card_count - 1)
    return join_horizontally(
        style,
        sprites.render_pile_marker(style, "►") if is_marked else render_felt(1),
        render_felt(PILE_SIZE - 1 - edge_count),
        *[sprites.render_card_edge(style)] * edge_count,
        sprites.render_card_face(style, top_card[0])
        if top_card
        else sprites.render_empty_pile(style),
        sprites.render_pile_marker(style, "◄") if is_marked else render_felt(1),
    )


@cache
def render_card_points(style: CardStyle, row: int, is_complete: bool) -> Canvas:
    decoration, ink = ("$$$", colours.YELLOW) if is_complete else ("", colours.BLACK)
    points = str(CARD_POINTS[row])
    lines = [decoration, points, decoration]
    if style.narrow:  # in ASCII, only the last row is clear of the foundation's labels
        lines = [decoration, decoration, points] if style.plain else [decoration, points]
    sprite = sprites.render_text_sprite(3 if style.narrow else 4, ink, *lines)
    return join_horizontally(style, sprites.mark_sprite(style, sprite, CardLabel(points, ink)))


@lru_cache(maxsize=TILE_CACHE_SIZE)
def render_fan(style: CardStyle, cards: bytes, is_highlighted: bool = False) -> Canvas:
    """Render the face-up deck cards, right-aligned so that the playable one never moves."""
    overlap = style.overlapped_card_width
    if not cards:
        return join_horizontally(style, render_felt(2 * overlap + CARD_WIDTH + 1))
    return join_horizontally(
        style,
        render_felt(overlap * (PACKET_SIZE - len(cards))),
        *[sprites.render_overlapped_card(style, card) for card in cards[:-1]],
        sprites.render_card_face(style, cards[-1]),
        sprites.render_hint_pointer(style) if is_highlighted else render_felt(1),
    )


@cache
def render_stock(
    style: CardStyle, remaining_count: int, has_drawn_cards: bool, is_highlighted: bool = False
) -> Canvas:
    """Render the face-down deck cards, with `remaining_count` beside them."""
    count_label = render_felt(5).copy()
    y = 0 if style.narrow else 1
    if remaining_count:
        count_label.put(0, y, str(remaining_count), colours.WHITE)
        count_label.put(0, y + 1, "left", colours.BLACK)
    elif has_drawn_cards:
        count_label.put(0, y + 1, "turn", colours.BLACK)
    edge_count = min(MAX_STOCK_EDGES, max(0, remaining_count - 1) // CARDS_PER_STOCK_EDGE)
    return join_horizontally(
        style,
        render_felt(1 + MAX_STOCK_EDGES - edge_count),
        *[sprites.render_card_edge(style)] * edge_count,
        sprites.render_card_back(style)
        if remaining_count
        else _render_empty_stock(style, has_drawn_cards),
        sprites.render_hint_pointer(style) if is_highlighted else render_felt(1),
        count_label,
    )


@cache
def render_compact_stock(
    style: CardStyle, remaining_count: int, has_drawn_cards: bool, is_highlighted: bool = False
) -> Canvas:
    """Render the stock for the compact layout, with `remaining_count` on its top card."""
    return join_horizontally(
        style,
        render_felt(1),
        sprites.render_card_back(style, str(remaining_count))
        if remaining_count
        else _render_empty_stock(style, has_drawn_cards),
        sprites.render_hint_pointer(style) if is_highlighted else render_felt(1),
    )


@cache
def render_stuck_indicator(style: CardStyle, is_stuck: bool) -> Canvas:
    """Render the persistent "No play left" label, or a blank tile if `is_stuck` is false."""
    lines = ("No", "play", "left") if is_stuck else ()
    return join_horizontally(
        style, sprites.render_text_sprite(STUCK_INDICATOR_WIDTH, colours.YELLOW, *lines)
    )


def render_status_panel(facts: Facts, width: int) -> list[Canvas]:
    """Return one tile per panel row, or none if `facts` is empty. A single fact is centred."""
    if not facts:
        return []
    rows = [_BLANK_FACT, *facts] if len(facts) == 1 else list(facts[:STATUS_PANEL_HEIGHT])
    rows += [_BLANK_FACT] * (STATUS_PANEL_HEIGHT - len(rows))
    return [
        _render_fact_row(label, value, colours.YELLOW if y == 1 else colours.WHITE, width)
        for y, (label, value) in enumerate(rows)
    ]


def render_piles(style: CardStyle, state: TroveState, marked_pile_index: int) -> list[Canvas]:
    return [
        render_pile(style, cards[-1:], len(cards), row == marked_pile_index)
        for row, cards in enumerate(state.piles)
    ]


def render_foundations(style: CardStyle, state: TroveState, highlighted_move: str) -> list[Canvas]:
    """Return each foundation's tiles: the points per card, and then the slots."""
    highlighted_row = None
    highlighted_mask = 0
    if highlighted_move and highlighted_move != DRAW:
        card = state.get_card_for_move(highlighted_move)
        if card is not None:
            highlighted_row = state.get_foundation_index(card)
            highlighted_mask = 1 << (card % RANK_COUNT)
    tiles: list[Canvas] = []
    for row, rank_mask in enumerate(state.held):
        tiles.append(render_card_points(style, row, rank_mask == ALL_RANKS_MASK))
        tiles += render_foundation_slots(
            style,
            state.suits[row] if rank_mask else 0,
            rank_mask,
            state.get_accepted_rank_mask(row),
            highlighted_mask if row == highlighted_row else 0,
        )
    return tiles


class BoardGeometry:
    """The coordinates of the board's parts for one card style and screen size."""

    def __init__(self, style: CardStyle, width: int, height: int) -> None:
        self.style = style
        self.width = width
        self.height = height
        self.is_compact = style.narrow and height < FULL_LAYOUT_MIN_HEIGHT
        # The top margin is omitted where the board only just fits, and in plain mode, where the
        # header would otherwise scroll off the screen.
        self.top_y = 1 if style.plain or height in (_MIN_HEIGHT, FULL_LAYOUT_MIN_HEIGHT) else 2
        self.deck_y = self.top_y + SUIT_COUNT * style.row_height
        self.foundations_x = width - RANK_COUNT * style.card_pitch
        render_stock_tile = render_compact_stock if self.is_compact else render_stock
        self.fan_x = render_stock_tile(style, remaining_count=0, has_drawn_cards=False).width
        self.stuck_indicator_x = self.fan_x + render_fan(style, b"").width
        if not style.narrow:
            self.status_panel_origin = (self.stuck_indicator_x + STUCK_INDICATOR_WIDTH, self.deck_y)
            self.status_panel_width = WIDE_STATUS_PANEL_WIDTH
        elif self.is_compact:
            self.status_panel_origin = (self.stuck_indicator_x, self.deck_y)
            self.status_panel_width = width - self.stuck_indicator_x
        else:
            self.status_panel_origin = (0, self.deck_y + style.row_height)
            self.status_panel_width = width


get_board_geometry = cache(BoardGeometry)


class BoardLayout:
    """One caller's board renderer.

    Most moves are draws, so it caches the tiles that a draw does not change.
    """

    def __init__(self, display_options: DisplayOptions, keys: tuple[Key, ...]) -> None:
        self.geometry = get_board_geometry(
            CardStyle.from_display_options(display_options),
            display_options.width,
            display_options.height,
        )
        self._patterns = [
            _build_pattern(self.geometry, keys, with_facts) for with_facts in (False, True)
        ]
        self._keys_tile = keys_area(keys, display_options.width, display_options.plain)
        self._render_stock = render_compact_stock if self.geometry.is_compact else render_stock
        self._stuck_indicator_tiles = [
            []
            if self.geometry.is_compact
            else [render_stuck_indicator(self.geometry.style, is_stuck)]
            for is_stuck in (False, True)
        ]
        self._pile_tiles: list[Canvas] = []
        self._piles_cache_key: object = None
        self._foundation_tiles: list[Canvas] = []
        self._foundations_cache_key: object = None
        self._status_panel_tiles: list[Canvas] = []
        self._status_panel_facts: Facts = ()

    def render(
        self,
        state: TroveState,
        context: RenderContext,
        marked_pile_index: int,
        highlighted_move: str = "",
    ) -> Canvas:
        geometry = self.geometry
        caption = context.caption
        message = context.message
        facts = context.facts
        style = geometry.style
        score = f"Score {state.points:,}"
        cache_key: object = (state.piles, marked_pile_index)
        if cache_key != self._piles_cache_key:
            self._pile_tiles = render_piles(style, state, marked_pile_index)
            self._piles_cache_key = cache_key
        cache_key = (highlighted_move, state) if highlighted_move else (state.held, state.suits)
        if cache_key != self._foundations_cache_key:
            self._foundation_tiles = render_foundations(style, state, highlighted_move)
            self._foundations_cache_key = cache_key
        if state.stuck and geometry.is_compact:
            facts = _STUCK_FACTS
        if facts != self._status_panel_facts:
            self._status_panel_tiles = render_status_panel(facts, geometry.status_panel_width)
            self._status_panel_facts = facts
        if style.narrow:
            header_tile = narrow_header(caption, score, geometry.width)
            message_tile = message_area(message, geometry.width)
        else:
            header_tile = header_bar("TREASURE TROVE", caption, score)
            message_tile = message_line(message)
        tiles = [
            *self._pile_tiles,
            *self._foundation_tiles,
            header_tile,
            self._render_stock(
                style, len(state.deck) - state.drawn, state.drawn > 0, highlighted_move == DRAW
            ),
            render_fan(style, state.face_up_cards, highlighted_move == PLAY_DECK),
            *self._stuck_indicator_tiles[state.stuck],
            *self._status_panel_tiles,
            message_tile,
            self._keys_tile,
        ]
        return Mosaic(self._patterns[bool(facts)], tiles)


def _render_empty_stock(style: CardStyle, has_drawn_cards: bool) -> Canvas:
    return sprites.render_empty_pile(style, "«««" if has_drawn_cards else "")


@lru_cache(maxsize=TILE_CACHE_SIZE)
def _render_fact_row(label: str, value: str, ink: int, width: int) -> Canvas:
    """Render one row of the status panel.

    If `label` does not fit, use the text before its colon, then its last word, then no label.
    """
    line = Canvas(width, 1, paper=colours.BLUE)
    margin = 2 if width >= WIDE_STATUS_PANEL_WIDTH else 1
    value = shorten(value, width - 2 * margin)
    label_width = width - 2 * margin - len(value) - 1
    labels = (label, label.partition(":")[0], label.rpartition(" ")[2])
    line.put(
        margin,
        0,
        next((candidate for candidate in labels if len(candidate) <= label_width), ""),
        colours.LIGHT_CYAN,
    )
    line.right(width - margin, 0, value, ink)
    return line


@cache
def _build_pattern(geometry: BoardGeometry, keys: tuple[Key, ...], with_facts: bool) -> Pattern:
    """Build the backdrop and tile positions, in the order of the tiles in `BoardLayout.render`."""
    style = geometry.style
    deck_y = geometry.deck_y
    canvas = Canvas(geometry.width, geometry.height, plain=style.plain)
    keys_tile = keys_area(keys, geometry.width, style.plain)
    message_y = geometry.height - 2 * keys_tile.height
    canvas.fill(0, 1, geometry.width, message_y - 1, sprites.FELT_COLOUR)
    row_tops = range(geometry.top_y, deck_y, style.row_height)
    corners = [(0, y) for y in row_tops]
    for row, y in enumerate(row_tops):
        canvas.hotspot(0, y, geometry.foundations_x - 1, style.row_height, f"pile-{row + 1}")
        corners.append((PILE_WIDTH, y))
        corners += [(x, y) for x in range(geometry.foundations_x, geometry.width, style.card_pitch)]
    canvas.hotspot(0, deck_y, geometry.fan_x, _DECK_HOTSPOT_HEIGHT, "enter")
    canvas.hotspot(
        geometry.fan_x,
        deck_y,
        geometry.stuck_indicator_x - geometry.fan_x,
        _DECK_HOTSPOT_HEIGHT,
        " ",
    )
    canvas.embed(0, geometry.height - keys_tile.height, keys_tile)
    canvas.keys = keys
    corners += [(0, 0), (0, deck_y), (geometry.fan_x, deck_y)]
    if not geometry.is_compact:
        corners.append((geometry.stuck_indicator_x, deck_y))
    if with_facts:
        x, y = geometry.status_panel_origin
        corners += [(x, y + offset) for offset in range(STATUS_PANEL_HEIGHT)]
        if not (style.plain or style.narrow):
            canvas.put(
                x, y + STATUS_PANEL_HEIGHT, "▀" * geometry.status_panel_width, colours.DARK_GREY
            )
    return Pattern(canvas, (*corners, (0, message_y), (0, geometry.height - keys_tile.height)))
