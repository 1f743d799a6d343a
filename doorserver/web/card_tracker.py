"""The vector cards that a page shows, and their changes from one frame to the next."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress, count
from operator import is_not

from doorserver.terminal.canvas import Canvas, Mosaic, Pattern
from doorserver.terminal.cards import CardRegion, list_visible_cards

_CardsByPosition = dict[str, CardRegion]  # by column and row, as in "14,2"


class CardTracker:
    """One page's cards. Between two mosaics of one pattern, it examines only the changed tiles."""

    def __init__(self) -> None:
        self._cards: _CardsByPosition = {}
        # Of the last frame, if it was a mosaic and each of its cards was on one tile.
        self._pattern: Pattern | None = None
        self._tiles: Sequence[Canvas] = ()

    def apply_frame(self, canvas: Canvas | None) -> dict[str, object]:
        """Return the JSON of each card that `canvas` changes, or None for one that it removes."""
        mosaic = canvas if isinstance(canvas, Mosaic) and canvas.has_only_tile_marks else None
        if mosaic and mosaic.pattern is self._pattern:
            changed_indexes = list(compress(count(), map(is_not, self._tiles, mosaic.tiles)))
            old_cards = _collect_tile_cards(mosaic.pattern, self._tiles, changed_indexes)
            new_cards = _collect_tile_cards(mosaic.pattern, mosaic.tiles, changed_indexes)
        else:
            old_cards = self._cards
            new_cards = _find_cards(canvas, (0, 0)) if canvas else {}
        self._pattern = mosaic.pattern if mosaic else None
        self._tiles = tuple(mosaic.tiles) if mosaic else ()
        changes: dict[str, object] = dict.fromkeys(old_cards.keys() - new_cards.keys())
        for position in changes:
            del self._cards[position]
        for position, region in new_cards.items():
            if region != self._cards.get(position):
                self._cards[position] = region
                face = region.face
                changes[position] = {
                    **region._asdict(),
                    "kind": type(face).__name__,
                    "face": face._asdict(),
                }
        return changes


def _collect_tile_cards(
    pattern: Pattern, tiles: Sequence[Canvas], indexes: Iterable[int]
) -> _CardsByPosition:
    cards: _CardsByPosition = {}
    for index in indexes:
        if tiles[index].card_marks:
            cards |= _find_cards_cached(tiles[index], pattern.corners[index])
    return cards


def _find_cards(canvas: Canvas, corner: tuple[int, int]) -> _CardsByPosition:
    """Return the visible cards of `canvas`, whose top left is at `corner` on the screen."""
    left, top = corner
    cards = {}
    for x, y, *other_fields in list_visible_cards(canvas.card_marks, canvas.rows):
        cards[f"{left + x},{top + y}"] = CardRegion._make((left + x, top + y, *other_fields))
    return cards


_find_cards_cached = lru_cache(maxsize=4096)(_find_cards)
