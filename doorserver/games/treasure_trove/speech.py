"""The board as sentences, for words mode. They reveal only what the drawn board shows."""

import re

from doorserver.games.treasure_trove.cards import (
    CARD_LABELS,
    CARD_NAMES,
    NUMBER_WORDS,
    RANK_NAMES,
    SUIT_NAMES,
)
from doorserver.games.treasure_trove.rules import ALL_RANKS_MASK, TroveState

NO_PLAY_MESSAGE = "No play is left. D ends the hand."

_CARD_NAME_BY_LABEL = dict(zip(CARD_LABELS, CARD_NAMES, strict=True))
_CARD_LABEL_PATTERN = re.compile(
    rf"(?P<sentence_start>^|[.!?] )?(?P<label>{'|'.join(CARD_LABELS)})"
)


def expand_card_labels(text: str) -> str:
    """Replace each card label in `text` with its name, capitalized at the start of a sentence."""

    def expand_label(match: re.Match[str]) -> str:
        name = _CARD_NAME_BY_LABEL[match["label"]]
        if match["sentence_start"] is None:
            return name
        return match["sentence_start"] + name.capitalize()

    return _CARD_LABEL_PATTERN.sub(expand_label, text)


def describe_score(state: TroveState) -> str:
    return f"Score {state.points:,}."


def describe_pile(state: TroveState, pile_index: int) -> str:
    cards = state.piles[pile_index]
    pile_name = NUMBER_WORDS[pile_index]
    if not cards:
        return f"Pile {pile_name} is empty."
    return f"Pile {pile_name}: {_describe_top_card(state, cards[-1])}."


def describe_piles(state: TroveState) -> list[str]:
    return [describe_pile(state, index) for index in range(len(NUMBER_WORDS))]


def describe_pile_sizes(state: TroveState) -> str:
    return f"Cards in the piles: {_format_list([str(len(cards)) for cards in state.piles])}."


def describe_deck(state: TroveState) -> list[str]:
    """Describe the top deck card, the cards visible beneath it, and the face-down count."""
    if not state.deck:
        return ["The deck is all played."]
    face_up_cards = state.face_up_cards
    face_down_count = len(state.deck) - state.drawn
    lower_card_names = ", then ".join(CARD_NAMES[card] for card in reversed(face_up_cards[:-1]))
    return [
        f"Deck card: {_describe_top_card(state, face_up_cards[-1])}."
        if face_up_cards
        else "No deck card is face up.",
        f"Under it: {lower_card_names}." if lower_card_names else "",
        f"{face_down_count} to draw." if face_down_count else "The next draw turns the deck over.",
    ]


def describe_foundations(state: TroveState) -> list[str]:
    """Describe each open foundation, and the rank that opens the next."""
    sentences = [_describe_foundation(state, index) for index in range(len(state.suits))]
    if len(sentences) < len(NUMBER_WORDS):
        sentences.append(
            f"Any {RANK_NAMES[state.base]} opens foundation {NUMBER_WORDS[len(sentences)]}."
        )
    return sentences


def describe_playable_cards(state: TroveState) -> str:
    named_piles = zip(NUMBER_WORDS, state.piles, strict=True)
    top_cards = [(cards[-1], f"pile {pile_name}") for pile_name, cards in named_piles if cards]
    top_cards += [(card, "the deck") for card in state.face_up_cards[-1:]]
    plays = [
        f"{CARD_NAMES[card]} from {source}"
        for card, source in top_cards
        if state.can_play_card(card)
    ]
    return f"You can play {_format_list(plays)}." if plays else "No card that shows can play."


def _describe_top_card(state: TroveState, card: int) -> str:
    return f"{CARD_NAMES[card]}, {'can' if state.can_play_card(card) else 'cannot'} play"


def _describe_foundation(state: TroveState, foundation_index: int) -> str:
    suit_name = SUIT_NAMES[state.suits[foundation_index]]
    subject = f"Foundation {NUMBER_WORDS[foundation_index]}, {suit_name},"
    rank_mask = state.held[foundation_index]
    if rank_mask == ALL_RANKS_MASK:
        return f"{subject} is complete."
    accepted_mask = state.get_accepted_rank_mask(foundation_index)
    if accepted_mask | rank_mask == ALL_RANKS_MASK:
        accepted_ranks = "any other"
    else:
        accepted_ranks = _format_ranks(accepted_mask, "or") or "nothing yet"
    return f"{subject} has {_format_ranks(rank_mask, 'and')}. It takes {accepted_ranks}."


def _format_ranks(rank_mask: int, conjunction: str) -> str:
    return _format_list(
        [name for rank, name in enumerate(RANK_NAMES) if rank_mask >> rank & 1], conjunction
    )


def _format_list(items: list[str], conjunction: str = "and") -> str:
    if len(items) <= 1:
        return "".join(items)
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"
