"""The 81 cards, the definition of a triple, and the grid of twelve slots with its deck.

A card is its index in `PACK`. Its four base-3 digits are its count, colour, fill and shape.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations, product
from typing import NamedTuple, Self

from doorserver.kit import TRIPLE_SIZE, SlotIndices

COUNTS = ("one", "two", "three")
COLOURS = ("green", "purple", "red")
FILLS = ("empty", "lined", "solid")
SHAPES = ("circle", "rectangle", "square")
PROPERTIES = {"count": COUNTS, "colour": COLOURS, "fill": FILLS, "shape": SHAPES}

PACK = tuple(map("".join, product("123", "GPR", "ELS", "CRS")))
CARD_BY_CODE = {code: card for card, code in enumerate(PACK)}

_BASE3_DIGITS = tuple(product(range(3), repeat=len(PROPERTIES)))
_CARD_BY_DIGITS = {digits: card for card, digits in enumerate(_BASE3_DIGITS)}
#: `THIRD_CARD[a][b]` is the only card that forms a triple with `a` and `b`. Three base-3 digits
#: are all equal or all different exactly when their sum is a multiple of three.
THIRD_CARD = tuple(
    bytes(
        _CARD_BY_DIGITS[
            -(count + other_count) % 3,
            -(colour + other_colour) % 3,
            -(fill + other_fill) % 3,
            -(shape + other_shape) % 3,
        ]
        for other_count, other_colour, other_fill, other_shape in _BASE3_DIGITS
    )
    for count, colour, fill, shape in _BASE3_DIGITS
)

#: The key of each slot, in reading order.
SLOT_KEYS = "qwerasdfzxcv"
#: The value of a slot that the deck could not refill.
NO_CARD = len(PACK)


class CardProperties(NamedTuple):
    """The names of a card's four property values."""

    number: str
    colour: str
    fill: str
    shape: str


PROPERTIES_BY_CARD = tuple(CardProperties(*values) for values in product(*PROPERTIES.values()))


class PropertyMismatch(NamedTuple):
    """A property in which two cards agree and the third does not."""

    property_name: str
    pair_value: str
    odd_value: str


def is_triple(first: int, second: int, third: int) -> bool:
    return THIRD_CARD[first][second] == third


def find_mismatches(first: int, second: int, third: int) -> list[PropertyMismatch]:
    """Return each property that prevents the three cards from forming a triple."""
    mismatches = []
    for name, *values in zip(
        PROPERTIES,
        PROPERTIES_BY_CARD[first],
        PROPERTIES_BY_CARD[second],
        PROPERTIES_BY_CARD[third],
        strict=True,
    ):
        if len(set(values)) == 2:
            mismatches.append(
                PropertyMismatch(name, max(values, key=values.count), min(values, key=values.count))
            )
    return mismatches


def format_slot_keys(slot_indices: Iterable[int]) -> str:
    return "".join(SLOT_KEYS[slot_index] for slot_index in sorted(slot_indices))


def find_completing_card_index(other_cards: bytes, deck: bytes) -> int | None:
    """Return the index of the first `deck` card that forms a triple with two `other_cards`."""
    completing_cards = {THIRD_CARD[first][second] for first, second in combinations(other_cards, 2)}
    return next(
        (deck_index for deck_index, card in enumerate(deck) if card in completing_cards), None
    )


class Grid(NamedTuple):
    """The face-up cards and the deck that refills them.

    The `repr` of this class seeds the house players, so renaming it or a field changes their play.
    """

    cards: bytes  # a card or `NO_CARD` for each slot
    deck: bytes  # in dealing order
    steady: bool  # whether a refill swaps cards to guarantee a triple; see `_ensure_triple`

    @classmethod
    def from_card_codes(cls, card_codes: Iterable[str], *, steady: bool) -> Self:
        cards = bytes(CARD_BY_CODE[code] for code in card_codes)
        slot_count = len(SLOT_KEYS)
        return cls(cards[:slot_count], cards[slot_count:], steady)._ensure_triple(slot_count - 1)

    @property
    def face_up_count(self) -> int:
        return len(self.cards) - self.cards.count(NO_CARD)

    @property
    def cleared_count(self) -> int:
        return len(PACK) - len(self.deck) - self.face_up_count

    @property
    def is_stuck(self) -> bool:
        """Whether no triple is left."""
        return next(self.iter_triples(), None) is None

    def is_slot_empty(self, slot_index: int) -> bool:
        return self.cards[slot_index] == NO_CARD

    def iter_triples(self) -> Iterator[SlotIndices]:
        """Yield the slot indices of every triple, in reading order."""
        occupied_slots = [
            (slot_index, card) for slot_index, card in enumerate(self.cards) if card != NO_CARD
        ]
        for (first_index, first_card), (second_index, second_card) in combinations(
            occupied_slots, 2
        ):
            third_index = self.cards.find(THIRD_CARD[first_card][second_card])
            if third_index > second_index:
                yield first_index, second_index, third_index

    def has_triple_at(self, slot_indices: SlotIndices) -> bool:
        cards = [self.cards[slot_index] for slot_index in slot_indices]
        return NO_CARD not in cards and len(set(cards)) == TRIPLE_SIZE and is_triple(*cards)

    def take_cards(self, slot_indices: SlotIndices) -> Self:
        """Return the grid with `slot_indices` refilled. They are not checked to be a triple."""
        cards = bytearray(self.cards)
        for deck_index, slot_index in enumerate(sorted(slot_indices)):
            cards[slot_index] = self.deck[deck_index] if deck_index < len(self.deck) else NO_CARD
        grid = type(self)(bytes(cards), self.deck[len(slot_indices) :], self.steady)
        return grid._ensure_triple(max(slot_indices))

    def _ensure_triple(self, last_dealt_index: int) -> Self:
        """If a steady grid has no triple, swap the last card dealt for one that completes one.

        The replacement is the first such card in the deck. If there is none, nothing changes.
        """
        if not (self.steady and self.deck and self.is_stuck):
            return self
        cards = bytearray(self.cards)
        deck = bytearray(self.deck)
        deck_index = find_completing_card_index(
            self.cards[:last_dealt_index] + self.cards[last_dealt_index + 1 :], self.deck
        )
        if deck_index is not None:
            cards[last_dealt_index], deck[deck_index] = deck[deck_index], cards[last_dealt_index]
        return self._replace(cards=bytes(cards), deck=bytes(deck))


class LessonGrid(Grid):
    """The few cards of one lesson task. The rest of the pack was never dealt, so is not cleared."""

    __slots__ = ()

    @property
    def cleared_count(self) -> int:
        return 0
