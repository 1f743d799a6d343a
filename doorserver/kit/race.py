"""Interfaces for a live race, in which players claim triples of cards from one shared grid."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from random import Random
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from doorserver.kit.game import DisplayOptions, Strength
from doorserver.terminal import colours
from doorserver.terminal.canvas import Canvas, Key

#: The number of cards in a claim.
TRIPLE_SIZE = 3

SlotIndices = tuple[int, ...]


class Highlight(NamedTuple):
    """A coloured border around a card, with a `label` that may be truncated to fit."""

    ink: int
    label: str = ""


PICKED_HIGHLIGHT = Highlight(colours.YELLOW)


class SearchProfile(NamedTuple):
    """The speed and accuracy of a computer player."""

    typical_seconds: float  # the median time to find a triple
    error_rate: float  # the fraction of claims that are wrong


class RaceGrid(Protocol):
    """The immutable grid of cards that the players in a race share."""

    @property
    def cards(self) -> bytes:
        """One byte for each slot, which identifies its card."""

    @property
    def cleared_count(self) -> int:
        """The number of cards that have been taken."""

    @property
    def is_stuck(self) -> bool:
        """Whether no triple is left, which ends the race."""

    def is_slot_empty(self, slot_index: int) -> bool: ...

    def iter_triples(self) -> Iterator[SlotIndices]:
        """Yield the slot indices of every valid claim."""

    def has_triple_at(self, slot_indices: SlotIndices) -> bool: ...

    def take_cards(self, slot_indices: SlotIndices) -> Self:
        """Return a grid in which the cards at `slot_indices` are taken and replaced."""


GridT = TypeVar("GridT", bound=RaceGrid)


class RaceMode(ABC, Generic[GridT]):
    """A game's part of a race. The server handles seats, picks, lockouts, scores and ratings."""

    slot_keys: str  # the lower-case key of each slot
    slot_keys_label: str  # names `slot_keys` in the key row
    spoken_pick_key: Key  # names `slot_keys` in words mode
    query_keys: Sequence[Key]  # the keys that `describe_for_query_key` handles
    countdown_hint: str  # shown to players before the race starts
    triple_definition: str  # for the help page
    search_profiles: Mapping[Strength, SearchProfile]

    @abstractmethod
    def deal_grid(self, card_codes: Sequence[str]) -> GridT:
        """Return the initial grid for `card_codes`, which is the game's shuffled pack."""

    @abstractmethod
    def simulate_search(
        self, grid: GridT, profile: SearchProfile, rng: Random
    ) -> tuple[SlotIndices, float]:
        """Return the computer's claim, which may be wrong, and its search time in seconds."""

    @abstractmethod
    def draw_grid(
        self,
        canvas: Canvas,
        grid: GridT,
        display_options: DisplayOptions,
        highlights: Mapping[int, Highlight],
    ) -> int:
        """Draw `grid` and its hotspots from row 1 of `canvas`, and return the next free row.

        `highlights` is keyed by slot index. Leave the last two rows free, or four if narrow.
        """

    @abstractmethod
    def render_inline_cards(self, cards: bytes, display_options: DisplayOptions) -> Canvas:
        """Render `cards` as a sprite of one row."""

    @abstractmethod
    def format_counters(self, grid: GridT) -> str:
        """Return the card counts of `grid`, short enough for one row of a narrow screen."""

    @abstractmethod
    def describe_wrong_claim(self, grid: GridT, slot_indices: SlotIndices) -> str:
        """Return a sentence that says why the cards at `slot_indices` are not a triple."""

    # Words mode

    @abstractmethod
    def describe_slots(self, grid: GridT) -> list[str]:
        """Return a sentence for each slot."""

    @abstractmethod
    def describe_counters(self, grid: GridT) -> str:
        """Return the card counts of `grid` as a sentence."""

    @abstractmethod
    def describe_picks(self, grid: GridT, picked_indices: Collection[int]) -> str:
        """Describe the cards at `picked_indices`, which may be empty."""

    @abstractmethod
    def describe_toggle(self, slot_index: int, picked_indices: Collection[int]) -> str:
        """Say whether `slot_index` has been picked or unpicked, given the new `picked_indices`."""

    @abstractmethod
    def describe_for_query_key(self, grid: GridT, picked_indices: Collection[int], key: str) -> str:
        """Return the description that `key` requests, or "" if it is not in `query_keys`."""

    @abstractmethod
    def build_card_keys(self, grid: GridT) -> list[Key]:
        """Return a `Key` for each card, which clients can offer as a button."""
