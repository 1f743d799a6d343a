"""The rules of Treasure Trove, the solitaire game also called Osmosis."""

from typing import NamedTuple

from doorserver.games.treasure_trove.cards import (
    CARD_BY_CODE,
    CARD_LABELS,
    NUMBER_WORDS,
    PACK,
    RANK_COUNT,
    RANK_NAMES_WITH_ARTICLE,
)
from doorserver.kit import Deal, IllegalMove, Move, Rules, UnreadableMove

DRAW = "d"
PLAY_DECK = "w"
PLAY_PILE = ("1", "2", "3", "4")
PILE_SIZE = 4
PACKET_SIZE = 3  # cards per draw
# Points for each card on a foundation, and for completing it, by foundation index.
CARD_POINTS = (100, 200, 300, 500)
COMPLETION_POINTS = (1_000, 2_000, 3_000, 5_000)
# The card that starts foundation one scores nothing.
WIN_POINTS = RANK_COUNT * sum(CARD_POINTS) + sum(COMPLETION_POINTS) - CARD_POINTS[0]
ALL_RANKS_MASK = (1 << RANK_COUNT) - 1


class TroveState(NamedTuple):
    """The position of every card. Card sequences are `bytes`, to save memory.

    The `repr` of this class seeds the house players, so renaming it or a field changes their play.
    """

    piles: tuple[bytes, ...]  # each pile's cards, from bottom to top
    deck: bytes  # the unplayed deck cards in drawing order, both face up and face down
    base: int  # the rank that opens a foundation
    suits: bytes  # the suit of each open foundation
    held: tuple[int, ...]  # for each foundation, a bit mask of the ranks on it
    points: int = 0
    drawn: int = 0  # the number of face-up deck cards
    fanned: int = 0  # the number of face-up cards that remain from the last draw
    quiet: bool = False  # true if no card has been played since this pass through the deck began
    stuck: bool = False  # true once the visible cards have proved that no play is left

    @property
    def won(self) -> bool:
        return self.held[-1] == ALL_RANKS_MASK

    @property
    def over(self) -> bool:
        """Whether the hand is won. A stuck hand continues until the player ends it."""
        return self.won

    @property
    def face_up_cards(self) -> bytes:
        """The visible deck cards: the remainder of the last draw, or else the card beneath it."""
        return self.deck[max(0, self.drawn - max(1, self.fanned)) : self.drawn]

    def get_card_for_move(self, move: str) -> int | None:
        """Return the card that `move` would play, or None if its source is empty."""
        if move == PLAY_DECK:
            return self.deck[self.drawn - 1] if self.drawn else None
        cards = self.piles[PLAY_PILE.index(move)]
        return cards[-1] if cards else None

    def get_foundation_index(self, card: int) -> int:
        """Return the index of the foundation for `card`'s suit, or else of the first empty one."""
        foundation_index = self.suits.find(card // RANK_COUNT)
        return len(self.suits) if foundation_index < 0 else foundation_index

    def get_accepted_rank_mask(self, foundation_index: int) -> int:
        """Return a bit mask of the ranks that the foundation currently accepts."""
        if foundation_index < len(self.suits):
            allowed_mask = self.held[foundation_index - 1] if foundation_index else ALL_RANKS_MASK
            return allowed_mask & ~self.held[foundation_index]
        return 1 << self.base if foundation_index == len(self.suits) else 0

    def can_play_card(self, card: int) -> bool:
        accepted_mask = self.get_accepted_rank_mask(self.get_foundation_index(card))
        return bool(accepted_mask >> (card % RANK_COUNT) & 1)


class TroveRules(Rules[TroveState]):
    pack = PACK

    def start(self, deal: Deal) -> TroveState:
        """Deal the piles, then one card to the first foundation. The remainder is the deck."""
        cards = bytes([CARD_BY_CODE[code] for code in deal.cards])
        base_index = len(PLAY_PILE) * PILE_SIZE
        suit, base_rank = divmod(cards[base_index], RANK_COUNT)
        return TroveState(
            piles=tuple(
                cards[start : start + PILE_SIZE] for start in range(0, base_index, PILE_SIZE)
            ),
            deck=cards[base_index + 1 :],
            base=base_rank,
            suits=bytes([suit]),
            held=(1 << base_rank, 0, 0, 0),
        )

    def play(self, state: TroveState, move: Move) -> TroveState:
        text = move.text
        if text == DRAW:
            return _draw_packet(state)
        if text == PLAY_DECK or text in PLAY_PILE:
            return _play_card(state, text)
        raise UnreadableMove(f"{text!r} is not a move: expected 1, 2, 3, 4, w or d.")

    def read_card(self, word: str) -> str:
        word = word.upper()
        return "T" + word[2:] if word.startswith("10") else word


def _draw_packet(state: TroveState) -> TroveState:
    (
        piles,
        deck,
        base_rank,
        suits,
        rank_masks,
        points,
        drawn_count,
        _,
        is_pass_without_play,
        is_stuck,
    ) = state
    if not deck:
        raise IllegalMove("Every card of the deck has been played")
    deck_size = len(deck)
    start = drawn_count % deck_size
    drawn_count = start + PACKET_SIZE if start + PACKET_SIZE < deck_size else deck_size
    is_pass_without_play = is_pass_without_play or start == 0
    if is_pass_without_play and drawn_count == deck_size and not is_stuck:
        # No card was played in this pass, so every later pass would show the same cards.
        is_stuck = _has_no_playable_card(state, deck[PACKET_SIZE - 1 :: PACKET_SIZE] + deck[-1:])
    return TroveState(
        piles,
        deck,
        base_rank,
        suits,
        rank_masks,
        points,
        drawn_count,
        drawn_count - start,
        is_pass_without_play,
        is_stuck,
    )


def _play_card(state: TroveState, move: str) -> TroveState:
    card = state.get_card_for_move(move)
    if card is None:
        raise IllegalMove(_describe_illegal_move(state, move, card))
    foundation_index = state.get_foundation_index(card)
    rank_bit = 1 << (card % RANK_COUNT)
    if not state.get_accepted_rank_mask(foundation_index) & rank_bit:
        raise IllegalMove(_describe_illegal_move(state, move, card))
    piles, deck, base_rank, suits, rank_masks, points, drawn_count, fanned_count, _, _ = state
    if move == PLAY_DECK:
        deck = deck[: drawn_count - 1] + deck[drawn_count:]
        drawn_count -= 1
        if fanned_count:
            fanned_count -= 1
    else:
        pile_index = PLAY_PILE.index(move)
        piles = (*piles[:pile_index], piles[pile_index][:-1], *piles[pile_index + 1 :])
    if foundation_index == len(suits):
        suits += bytes([card // RANK_COUNT])
    rank_mask = rank_masks[foundation_index] | rank_bit
    rank_masks = (*rank_masks[:foundation_index], rank_mask, *rank_masks[foundation_index + 1 :])
    points += CARD_POINTS[foundation_index]
    if rank_mask == ALL_RANKS_MASK:
        points += COMPLETION_POINTS[foundation_index]
    next_state = TroveState(
        piles, deck, base_rank, suits, rank_masks, points, drawn_count, fanned_count
    )
    if not deck and not next_state.won and _has_no_playable_card(next_state, b""):
        return next_state._replace(stuck=True)
    return next_state


def _has_no_playable_card(state: TroveState, deck_cards: bytes) -> bool:
    top_cards = b"".join([pile[-1:] for pile in state.piles])
    return not any(map(state.can_play_card, top_cards + deck_cards))


def _describe_illegal_move(state: TroveState, move: str, card: int | None) -> str:
    if card is None:
        if move != PLAY_DECK:
            return f"Pile {NUMBER_WORDS[PLAY_PILE.index(move)]} is empty"
        return "Draw first" if state.deck else "Every card of the deck has been played"
    foundation_index = state.get_foundation_index(card)
    if foundation_index == len(state.suits):
        base_card_label = CARD_LABELS[card - card % RANK_COUNT + state.base]
        return f"{CARD_LABELS[card]} has no foundation until {base_card_label} opens one"
    rank_name = RANK_NAMES_WITH_ARTICLE[card % RANK_COUNT]
    return (
        f"{CARD_LABELS[card]} needs {rank_name} on foundation {NUMBER_WORDS[foundation_index - 1]}"
    )
