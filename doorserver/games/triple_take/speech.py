"""The grid as sentences, for words mode in a hand or race. They reveal only visible cards."""

from collections.abc import Collection

from doorserver.games.triple_take.cards import (
    NO_CARD,
    PROPERTIES,
    PROPERTIES_BY_CARD,
    SLOT_KEYS,
    Grid,
)
from doorserver.kit import Key

PICK_KEY = Key("Q to R, A to F and Z to V", "pick a card")
#: The keys that `describe_for_query_key` handles.
QUERY_KEYS = (
    Key("B", "says the board"),
    # Each range is spoken once, and is followed by an unspoken button for each of its keys.
    Key("1-3", "a row", spoken="1 to 3"),
    Key("1", "top row", spoken=""),
    Key("2", "middle row", spoken=""),
    Key("3", "bottom row", spoken=""),
    Key("4-7", "the cards by count, colour, fill or shape", spoken="4 to 7"),
    Key("4", "by count", spoken=""),
    Key("5", "by colour", spoken=""),
    Key("6", "by fill", spoken=""),
    Key("7", "by shape", spoken=""),
    Key("P", "your picks"),
)

_SLOT_INDICES_BY_QUERY_KEY = {"1": range(4), "2": range(4, 8), "3": range(8, 12), "b": range(12)}
_PROPERTY_BY_QUERY_KEY = dict(zip("4567", enumerate(PROPERTIES.values()), strict=True))


def format_card_name(card: int) -> str:
    if card == NO_CARD:
        return "no card"
    properties = PROPERTIES_BY_CARD[card]
    name = " ".join(properties)
    return name if properties.number == "one" else f"{name}s"


def describe_slot(grid: Grid, slot_index: int) -> str:
    return f"{SLOT_KEYS[slot_index].upper()}: {format_card_name(grid.cards[slot_index])}."


def describe_slots(grid: Grid) -> list[str]:
    return [describe_slot(grid, slot_index) for slot_index in range(len(SLOT_KEYS))]


def build_card_keys(grid: Grid) -> list[Key]:
    """Return a `Key` for each card, which clients can offer as a button but which is not spoken."""
    slots = zip(SLOT_KEYS.upper(), grid.cards, strict=True)
    return [Key(key, format_card_name(card), spoken="") for key, card in slots if card != NO_CARD]


def describe_counters(grid: Grid) -> str:
    return f"Deck {len(grid.deck)}, board {grid.face_up_count}, cleared {grid.cleared_count}."


def describe_picks(grid: Grid, picked_indices: Collection[int]) -> str:
    cards = " ".join(describe_slot(grid, slot_index) for slot_index in sorted(picked_indices))
    return f"Picked, {cards}" if picked_indices else "Nothing is picked."


def describe_toggle(slot_index: int, picked_indices: Collection[int]) -> str:
    status = "picked" if slot_index in picked_indices else "unpicked"
    return f"{SLOT_KEYS[slot_index].upper()} {status}."


def describe_for_query_key(grid: Grid, picked_indices: Collection[int], key: str) -> str:
    """Return the description that `key` requests, or "" if it is not a query key."""
    if key in _SLOT_INDICES_BY_QUERY_KEY:
        return " ".join(
            describe_slot(grid, slot_index) for slot_index in _SLOT_INDICES_BY_QUERY_KEY[key]
        )
    if key in _PROPERTY_BY_QUERY_KEY:
        property_index, values = _PROPERTY_BY_QUERY_KEY[key]
        return " ".join(_describe_matching_cards(grid, property_index, value) for value in values)
    return describe_picks(grid, picked_indices) if key == "p" else ""


def _describe_matching_cards(grid: Grid, property_index: int, value: str) -> str:
    slots = zip(SLOT_KEYS.upper(), grid.cards, strict=True)
    keys = [
        key
        for key, card in slots
        if card != NO_CARD and PROPERTIES_BY_CARD[card][property_index] == value
    ]
    return f"{value.capitalize()}: {', '.join(keys) or 'none'}."
