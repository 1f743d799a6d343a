import random
import statistics

import pyte
import pytest

from doorserver.games.catalogue import find_game
from doorserver.games.treasure_trove.cards import CARD_BY_CODE
from doorserver.games.treasure_trove.layout import render_foundation_slots
from doorserver.games.treasure_trove.sprites import CardStyle
from doorserver.kit import Command, Deal, DisplayOptions, IllegalMove, Move, RenderContext
from doorserver.terminal.charsets import Charset
from doorserver.terminal.drawing import Message
from doorserver.terminal.renderers import AnsiRenderer, create_renderer
from tests.support.help_pages import render_help_pages
from tests.support.trove import (
    GAME,
    RULES,
    VECTORS,
    apply_moves,
    build_deal,
    build_initial_state,
    replay_vector,
)

FACTS = (("Today", "13,500"), ("Champ: Some Long Handle", "21,900"), ("Month", "103rd of 1,041"))
RENDER_CONTEXT = RenderContext("Fri 25 Dec · Hand 2 of 3", Message("Good luck"), FACTS)
START_STATE = build_initial_state("7H", tops="7S QS TD AH", deck="2S 3S 4H")
WON_STATE = replay_vector(VECTORS[0], VECTORS[0]["par_line"])
FOUR_COLOUR_DISPLAY = DisplayOptions(options=frozenset({"four-colour"}))
DISPLAY_OPTION_CASES = [DisplayOptions(), DisplayOptions(plain=True), FOUR_COLOUR_DISPLAY]


def render_to_terminal(canvas, charset=Charset.UTF8):
    screen = pyte.Screen(80, 24)
    data = b"".join(create_renderer(charset).render_frame(canvas))
    pyte.Stream(screen).feed(data.decode("utf-8" if charset is Charset.UTF8 else "cp437"))
    return screen


def find_text_position(screen, text):
    return next((row.index(text), y) for y, row in enumerate(screen.display) if text in row)


def test_find_game_resolves_alias():
    assert find_game("ttrove").code == "treasure-trove"


@pytest.mark.parametrize(
    ("charset", "cards"),
    [
        (Charset.UTF8, "7♥ 7♠ Q♠ 10♦ A♥ 2♠ 3♠ 4♥"),
        (Charset.CP437, "7H 7S QS 10D AH 2S 3S 4H"),
        (Charset.ASCII, "7H| 7S| QS| |10D| AH| 2S 3S 4H|"),
    ],
)
def test_board_shows_cards_render_context_and_keys(charset, cards):
    view = GAME.view(DisplayOptions(plain=charset is Charset.ASCII))
    text = "\n".join(
        render_to_terminal(
            view.draw(apply_moves(START_STATE, "d"), RENDER_CONTEXT), charset
        ).display
    )
    facts = [part for fact in FACTS for part in fact]
    for part in (*cards.split(), *facts, "Hand 2 of 3", "Score 0", "Good luck", "32", "quit"):
        assert part in text


def test_accepted_ranks_are_outlined():
    rows = render_to_terminal(
        GAME.view(DisplayOptions()).draw(apply_moves(START_STATE, "41"), RENDER_CONTEXT)
    ).display
    outlined_ranks = [rows[y][14:].replace("│", " ").replace("·", " ").split() for y in (7, 11, 15)]
    assert outlined_ranks == [["A"], ["7"], []]


@pytest.mark.parametrize(
    ("display_options", "expected_colour_count"), [(DisplayOptions(), 2), (FOUR_COLOUR_DISPLAY, 4)]
)
def test_four_colour_option_gives_each_suit_distinct_colours(
    display_options, expected_colour_count
):
    screen = render_to_terminal(GAME.view(display_options).draw(WON_STATE, RenderContext()))
    cells = [
        screen.buffer[y][x] for x, y in (find_text_position(screen, "K" + suit) for suit in "♣♦♥♠")
    ]
    assert len({(cell.fg, cell.bg) for cell in cells}) == expected_colour_count


@pytest.mark.parametrize(
    ("keys", "expected_action"),
    [
        (["p"], "1"),
        (["2", "+"], "2"),
        (["8", "p"], "4"),
        (["down", "down", "down", "down", "up", "up", "p"], "3"),
        (["pile-3", "p"], "3"),
        ([" "], "w"),
        (["5"], "w"),
        (["enter"], "d"),
        (["d"], Command.END),
        (["h"], Command.HELP),
        (["q"], Command.QUIT),
        (["r"], Command.REDRAW),
        (["1"], None),
    ],
)
def test_key_sequence_returns_expected_action(keys, expected_action):
    view = GAME.view(DisplayOptions())
    assert [view.press(START_STATE, key) for key in keys][-1] == expected_action


def test_marker_is_drawn_on_empty_pile():
    view = GAME.view(DisplayOptions())
    view.press(WON_STATE, "2")
    rows = render_to_terminal(view.draw(WON_STATE, RENDER_CONTEXT)).display
    assert [y for y, row in enumerate(rows) if row[0] == "█"] == [6, 7, 8]


def test_undo_and_hint_keys_work_only_in_practice():
    practice_view = GAME.view(DisplayOptions(), practice=True)
    tournament_view = GAME.view(DisplayOptions())
    assert [practice_view.press(START_STATE, key) for key in "u?i"] == [
        Command.UNDO,
        Command.HINT,
        Command.HINT,
    ]
    assert all("practice" in tournament_view.press(START_STATE, key).text for key in "u?i")
    assert "U undo ? hint H help Q quit" in practice_view.draw(START_STATE, RENDER_CONTEXT).text
    assert "undo" not in tournament_view.draw(START_STATE, RENDER_CONTEXT).text


@pytest.mark.parametrize(
    ("clicked_text", "expected_action"),
    [("Q♠", "2"), ("A♥", "4"), ("4♥", "w"), ("$", "d"), ("Space", "w"), ("done", Command.END)],
)
def test_click_on_card_or_key_label_returns_its_action(clicked_text, expected_action):
    view = GAME.view(DisplayOptions())
    state = apply_moves(START_STATE, "d")
    canvas = view.draw(state, RENDER_CONTEXT)
    assert (
        view.press(
            state, canvas.find_key_at(*find_text_position(render_to_terminal(canvas), clicked_text))
        )
        == expected_action
    )


def get_last_move_narration(state, line):
    before = apply_moves(state, line[:-1])
    return (
        GAME.view(DisplayOptions())
        .narrate(before, Move(line[-1]), apply_moves(before, line[-1]))
        .text
    )


def test_narrate_describes_each_kind_of_move():
    assert get_last_move_narration(START_STATE, "4") == "A♥ to foundation one: +100"
    assert get_last_move_narration(START_STATE, "1") == "7♠ opens foundation two: +200"
    assert get_last_move_narration(START_STATE, "d") == ""
    assert get_last_move_narration(START_STATE, "d" * 13) == "The deck is turned over"
    assert "completes foundation four: +5,500" in get_last_move_narration(
        replay_vector(VECTORS[0]), VECTORS[0]["par_line"]
    )
    stuck_line = VECTORS[0]["eager_line"] + "d" * 24
    assert (
        get_last_move_narration(replay_vector(VECTORS[0]), stuck_line)
        == "No play is left. D ends the hand."
    )


def test_resumed_stuck_hand_shows_stuck_indicator():
    state = replay_vector(VECTORS[0], VECTORS[0]["eager_line"] + "d" * 24)
    rows = render_to_terminal(GAME.view(DisplayOptions()).draw(state, RenderContext())).display
    assert [row[31:37].strip() for row in rows[18:21]] == ["No", "play", "left"]


@pytest.mark.parametrize("display_options", DISPLAY_OPTION_CASES)
@pytest.mark.parametrize(
    ("move", "expected_phrase"),
    [("d", "draw"), ("w", "play 4♥ from the deck"), ("1", "play 7♠ from pile one")],
)
def test_hint_highlight_clears_when_state_changes(display_options, move, expected_phrase):
    view = GAME.view(display_options)
    fresh_view = GAME.view(display_options)
    state = apply_moves(START_STATE, "d")
    assert view.point_out(state, move) == expected_phrase
    assert view.draw(state, RENDER_CONTEXT).text != fresh_view.draw(state, RENDER_CONTEXT).text
    assert (
        view.draw(START_STATE, RENDER_CONTEXT).rows
        == fresh_view.draw(START_STATE, RENDER_CONTEXT).rows
    )


def iter_visible_outputs(deal, line, display_options):
    """Before each move of `line`, yield the cards seen so far and all output the player can get."""
    view = GAME.view(display_options)
    state = RULES.start(deal)
    seen_cards = {CARD_BY_CODE[deal.cards[16]]}
    message = Message()
    for move in line:
        seen_cards |= {*state.face_up_cards, *(pile[-1] for pile in state.piles if pile)}
        error_messages = []
        for attempt in "1234w":
            try:
                apply_moves(state, attempt)
            except IllegalMove as error:
                error_messages.append(str(error))
        canvas = view.draw(state, RenderContext(message=message))
        yield set(seen_cards), (canvas.rows, canvas.hotspots, error_messages)
        before = state
        state = apply_moves(state, move)
        message = view.narrate(before, Move(move), state)


@pytest.mark.parametrize("display_options", DISPLAY_OPTION_CASES)
def test_output_is_unchanged_when_hidden_cards_are_shuffled(display_options):
    rng = random.Random(7)
    for vector in VECTORS[:20]:
        deal = build_deal(vector)
        line = vector["eager_line"]
        line += "d" * 24 if replay_vector(vector, line).deck else ""
        outputs = list(iter_visible_outputs(deal, line, display_options))
        for move_count in (1, 6, len(line) // 2, len(line)):
            seen_cards, _ = outputs[move_count - 1]
            hidden_cards = [card for card in deal.cards if CARD_BY_CODE[card] not in seen_cards]
            rng.shuffle(hidden_cards)
            shuffled_deal = Deal(
                tuple(
                    code if CARD_BY_CODE[code] in seen_cards else hidden_cards.pop()
                    for code in deal.cards
                )
            )
            assert (
                list(iter_visible_outputs(shuffled_deal, line[:move_count], display_options))
                == outputs[:move_count]
            )


def test_median_move_sends_under_300_bytes():
    byte_counts = []
    for vector in VECTORS[:20]:
        view = GAME.view(DisplayOptions())
        renderer = AnsiRenderer(Charset.UTF8)
        state = replay_vector(vector)
        list(renderer.render_frame(view.draw(state, RENDER_CONTEXT)))
        for move in vector["eager_line"]:
            before = state
            state = apply_moves(state, move)
            context = RENDER_CONTEXT._replace(message=view.narrate(before, Move(move), state))
            byte_counts.append(sum(map(len, renderer.render_frame(view.draw(state, context)))))
    assert statistics.median(byte_counts) < 300


def test_win_animation_is_deterministic_and_within_time_and_byte_limits():
    view = GAME.view(DisplayOptions())
    renderer = AnsiRenderer(Charset.CP437)
    frames = list(view.finale(WON_STATE, RENDER_CONTEXT))
    list(renderer.render_frame(view.draw(WON_STATE, RENDER_CONTEXT)))
    assert max(sum(map(len, renderer.render_frame(frame.canvas))) for frame in frames) < 450
    assert 3 < sum(frame.seconds for frame in frames) < 7
    assert [frame.canvas.rows for frame in view.finale(WON_STATE, RENDER_CONTEXT)] == [
        frame.canvas.rows for frame in frames
    ]
    assert find_text_position(render_to_terminal(frames[-1].canvas), "25,200 points")
    assert len(list(GAME.view(DisplayOptions(plain=True)).finale(WON_STATE, RENDER_CONTEXT))) == 1
    assert not list(view.finale(START_STATE, RENDER_CONTEXT))


@pytest.mark.parametrize("display_options", DISPLAY_OPTION_CASES)
def test_help_pages_and_art_fit_size_limits(display_options):
    pages = render_help_pages(GAME, display_options)
    assert len(pages) == 3
    assert "Rusty Johnson" in pages[-1].text
    for art, width, height in (
        (GAME.banner(display_options), 79, 9),
        (GAME.emblem(display_options), 16, 4),
    ):
        assert 0 < art.width <= width
        assert 0 < art.height <= height
        assert art.text.isascii() == display_options.plain


def test_all_foundations_share_one_tile_for_each_card_and_slot():
    """A tile for a whole foundation would be cached, with its differences, for each caller."""
    style = CardStyle()
    rng = random.Random(1)
    tiles = set()
    for _ in range(200):
        tiles.update(render_foundation_slots(style, 0, rng.getrandbits(13), rng.getrandbits(13)))
    assert len(tiles) == 13 + 13 + 1  # cards, slots that accept a rank, and the empty slot
