"""Both games mark exactly the cards that their boards show face up."""

import random

import pytest

from doorserver.games.treasure_trove.cards import CARD_LABELS, RANK_COUNT
from doorserver.games.treasure_trove.sprites import FOUR_COLOUR_OPTION
from doorserver.games.triple_take.cards import COUNTS, NO_CARD, PROPERTIES_BY_CARD, SLOT_KEYS
from doorserver.kit import (
    Canvas,
    CardLabel,
    DisplayOptions,
    Highlight,
    PlayingCard,
    RenderContext,
    ShapeCard,
    colours,
)
from doorserver.screens.confirmation import add_confirmation_prompt
from doorserver.terminal.cards import list_visible_cards
from tests.support import triples, trove

TROVE_WON_STATE = trove.replay_vector(trove.VECTORS[0], trove.VECTORS[0]["par_line"])

parametrize_sizes = pytest.mark.parametrize(
    "options",
    [DisplayOptions(), DisplayOptions(width=39), DisplayOptions(width=39, height=20)],
    ids=["wide", "narrow", "short"],
)


def list_cards(canvas, face_type):
    regions = list_visible_cards(canvas.card_marks, canvas.rows)
    return [region for region in regions if isinstance(region.face, face_type)]


def assert_marks_match_grid(canvas, grid):
    expected = {
        key: PROPERTIES_BY_CARD[card]
        for key, card in zip(SLOT_KEYS, grid.cards, strict=True)
        if card != NO_CARD
    }
    marked = {
        canvas.find_key_at(x, y): (
            COUNTS[face.shape_count - 1],
            face.caption,
            face.fill,
            face.shape,
        )
        for x, y, _, _, face, _ in list_cards(canvas, ShapeCard)
    }
    assert marked == expected


@parametrize_sizes
def test_trove_marks_every_face_up_card_and_no_hidden_card(options):
    rng = random.Random(1)
    view = trove.GAME.view(options)
    state = trove.RULES.start(trove.build_random_deal(1))
    for _ in range(60):
        expected = [*state.face_up_cards, *(pile[-1] for pile in state.piles if pile)]
        for suit, rank_mask in zip(state.suits, state.held, strict=False):
            expected += [
                suit * RANK_COUNT + rank for rank in range(RANK_COUNT) if rank_mask >> rank & 1
            ]
        cards = list_cards(view.draw(state, RenderContext()), PlayingCard)
        assert sorted(card.face.rank + card.face.suit for card in cards) == sorted(
            CARD_LABELS[card] for card in expected
        )
        state = rng.choice(list(trove.find_legal_moves(state).values()))


@parametrize_sizes
def test_trove_row_values_are_labels_apart_from_cards(options):
    state = trove.replay_vector(trove.VECTORS[0])
    labels = list_cards(trove.GAME.view(options).draw(state, RenderContext()), CardLabel)
    values = [label.face.text for label in labels if label.face.text.isdigit()]
    assert values == ["100", "200", "300", "500"]


@pytest.mark.parametrize("width", [39, 79])
@pytest.mark.parametrize(("option_names", "ink_count"), [([], 2), ([FOUR_COLOUR_OPTION.name], 4)])
def test_trove_marks_have_the_inks_of_the_chosen_deck(width, option_names, ink_count):
    view = trove.GAME.view(DisplayOptions(options=frozenset(option_names), width=width))
    cards = list_cards(view.draw(TROVE_WON_STATE, RenderContext()), PlayingCard)
    assert len({(card.face.suit, card.face.ink) for card in cards}) == 4
    assert len({card.face.ink for card in cards}) == ink_count


@parametrize_sizes
def test_trove_win_animation_unmarks_each_card_as_it_turns_gold(options):
    frames = trove.GAME.view(options).finale(TROVE_WON_STATE, RenderContext())
    card_counts = [len(list_cards(frame.canvas, PlayingCard)) for frame in frames]
    assert card_counts[:5] == [51, 49, 46, 42, 38]
    assert not any(card_counts[RANK_COUNT + 2 :])


@parametrize_sizes
def test_triple_take_marks_each_slot_in_hand_prompt_and_race(options):
    view = triples.GAME.view(options)
    for state in triples.generate_random_states(triples.build_random_deal(1), seed=1):
        board = view.draw(state, RenderContext())
        assert_marks_match_grid(board, state.grid)
        prompt = add_confirmation_prompt(board, "Done?")
        assert list_cards(prompt, ShapeCard) == list_cards(board, ShapeCard)
        race_canvas = Canvas(options.width, options.height)
        triples.GAME.race.draw_grid(race_canvas, state.grid, options, {})
        assert_marks_match_grid(race_canvas, state.grid)


@parametrize_sizes
def test_race_highlight_is_on_its_card(options):
    grid = triples.RULES.start(triples.build_random_deal(1)).grid
    canvas = Canvas(options.width, options.height)
    triples.GAME.race.draw_grid(canvas, grid, options, {5: Highlight(colours.PINK, "Bob")})
    (face,) = [card.face for card in list_cards(canvas, ShapeCard) if card.face.highlight_label]
    assert (face.key, face.highlight_ink, face.highlight_label) == ("S", colours.PINK, "Bob")


@pytest.mark.parametrize("width", [39, 79])
@pytest.mark.parametrize("support", [trove, triples], ids=["trove", "triples"])
def test_plain_board_marks_nothing(support, width):
    state = support.RULES.start(support.build_random_deal(1))
    board = support.GAME.view(DisplayOptions(plain=True, width=width)).draw(state, RenderContext())
    assert list_cards(board, object) == []
