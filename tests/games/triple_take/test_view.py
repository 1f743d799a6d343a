import pytest

from doorserver.games.triple_take.cards import PACK, SLOT_KEYS
from doorserver.games.triple_take.layout import CARD_HOTSPOTS, COLOUR_BLIND_OPTION, draw_cards
from doorserver.games.triple_take.speech import QUERY_KEYS
from doorserver.kit import Command, DisplayOptions, Highlight, Move, RenderContext
from doorserver.terminal import colours
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.charsets import Charset
from doorserver.terminal.drawing import Message
from doorserver.terminal.renderers import create_renderer
from tests.support.help_pages import render_help_pages
from tests.support.screen_emulator import ScreenEmulator, get_canvas_cells
from tests.support.triples import (
    GAME,
    RULES,
    VECTORS,
    build_deal,
    build_random_deal,
    build_stacked_deal,
    generate_random_states,
    replay_moves,
)

COLOUR_DISPLAY = DisplayOptions()
PLAIN_DISPLAY = DisplayOptions(plain=True)
COLOUR_BLIND_DISPLAY = DisplayOptions(options=frozenset({COLOUR_BLIND_OPTION.name}))
parametrize_display_options = pytest.mark.parametrize(
    "display_options",
    [COLOUR_DISPLAY, COLOUR_BLIND_DISPLAY, PLAIN_DISPLAY],
    ids=["colour", "colour-blind", "plain"],
)

RENDER_CONTEXT = RenderContext("Fri 25 Dec · Hand 2 of 3", facts=(("Month", "3rd of 41"),))
DEAL = build_deal(VECTORS[0])
WINNING_MOVES = VECTORS[0]["steady_best_line"].split()
START_STATE = RULES.start(DEAL)
WON_STATE = replay_moves(DEAL, WINNING_MOVES)


def render_to_terminal(canvas):
    charset = Charset.ASCII if canvas.plain else Charset.CP437
    screen = ScreenEmulator(charset, height=26 if canvas.plain else 24)
    screen.feed(b"".join(create_renderer(charset).render_frame(canvas)).removeprefix(b"\r\n"))
    return screen


def get_card_cells(screen, slot_index):
    x, y, width, height, _ = CARD_HOTSPOTS[slot_index]
    return tuple(screen.get_cell(x + dx, y + dy) for dy in range(height) for dx in range(width))


def find_changed_slot_keys(before, after):
    before_screen = render_to_terminal(before)
    after_screen = render_to_terminal(after)
    return "".join(
        key
        for slot_index, key in enumerate(SLOT_KEYS)
        if get_card_cells(before_screen, slot_index) != get_card_cells(after_screen, slot_index)
    )


def test_board_shows_counters_score_caption_message_and_facts():
    state = replay_moves(DEAL, WINNING_MOVES[:4])
    lines = render_to_terminal(
        GAME.view(COLOUR_DISPLAY).draw(state, RENDER_CONTEXT._replace(message=Message("Hello")))
    ).lines
    assert lines[0].startswith(" Fri 25 Dec · Hand 2 of 3 ")
    assert "Deck 57 · Board 12 · Cleared 12" in lines[0]
    assert lines[0].endswith("Score 2,000")
    assert set(lines[21]) == {" ", "▀"}
    assert lines[22].split() == ["Hello", "Month", "3rd", "of", "41"]


def test_long_caption_and_facts_do_not_overwrite_counters_or_message():
    context = RenderContext("c" * 70, Message("m" * 70), RENDER_CONTEXT.facts)
    lines = render_to_terminal(
        GAME.view(COLOUR_DISPLAY).draw(replay_moves(DEAL, WINNING_MOVES[:22]), context)
    ).lines
    assert lines[0].endswith(" Deck 3 · Board 12 · Cleared 66   Score 11,000")
    assert lines[22] == " " + "m" * 70


@parametrize_display_options
def test_all_81_cards_render_differently(display_options):
    renderings = set()
    for card in range(len(PACK)):
        canvas = Canvas(plain=display_options.plain)
        canvas.put(0, 0, "header")
        draw_cards(canvas, bytes([card]) * len(SLOT_KEYS), display_options)
        del canvas.rows[8:]
        cells = get_card_cells(render_to_terminal(canvas), 0)
        # Ignore brightness, which some terminals lack. Ignore colour too where the display options
        # label it.
        renderings.add(
            tuple(
                (
                    char,
                    ink and ink & ~colours.BRIGHT_BIT if display_options == COLOUR_DISPLAY else 0,
                )
                for char, ink, _ in cells
            )
        )
    assert len(renderings) == 81


@parametrize_display_options
def test_slot_key_toggles_highlight_on_its_card(display_options):
    view = GAME.view(display_options)
    initial_canvas = view.draw(START_STATE, RENDER_CONTEXT)
    assert view.press(START_STATE, "d") is None
    assert find_changed_slot_keys(initial_canvas, view.draw(START_STATE, RENDER_CONTEXT)) == "d"
    view.press(START_STATE, "d")
    assert view.draw(START_STATE, RENDER_CONTEXT).rows == initial_canvas.rows


def test_third_pick_returns_move_and_clears_picks():
    view = GAME.view(COLOUR_DISPLAY)
    initial_canvas = view.draw(START_STATE, RENDER_CONTEXT)
    assert [view.press(START_STATE, key) for key in "vqqza"] == [None, None, None, None, "azv"]
    assert view.draw(START_STATE, RENDER_CONTEXT).rows == initial_canvas.rows


def test_pick_of_empty_slot_returns_message():
    state = replay_moves(DEAL, WINNING_MOVES[:24])
    key = WINNING_MOVES[23][0]
    assert GAME.view(COLOUR_DISPLAY).press(state, key).text == f"There is no card at {key.upper()}."


@pytest.mark.parametrize(
    ("keys", "expected_action"),
    [
        (["o", "alt-o"], "over"),
        (["n", "alt-d"], Command.END),
        (["esc", "alt-q"], Command.QUIT),
        (["h"], Command.HELP),
        (["u", "?", " ", "enter", "up", "", "qw"], None),
    ],
)
def test_non_slot_keys_return_expected_action(keys, expected_action):
    assert {GAME.view(COLOUR_DISPLAY).press(START_STATE, key) for key in keys} == {expected_action}


@parametrize_display_options
def test_hotspots_match_displayed_key_labels(display_options):
    canvas = GAME.view(display_options).draw(START_STATE, RENDER_CONTEXT)
    lines = render_to_terminal(canvas).lines
    for label, key in (("OVER?", "o"), ("DEAL", "n"), ("QUIT", "esc"), ("help", "h")):
        assert canvas.find_key_at(lines[23].index(label), 23) == key
    for slot_index, key in enumerate(SLOT_KEYS):
        y = 1 + slot_index // 4 * 7
        x = lines[y].index(key.upper())
        assert canvas.find_key_at(x, y) == canvas.find_key_at(x + 15, y + 5) == key


@pytest.mark.parametrize("charset", [Charset.UTF8, Charset.CP437])
def test_winning_hand_renders_correctly_within_byte_limits(charset):
    view = GAME.view(COLOUR_DISPLAY)
    renderer = create_renderer(charset)
    screen = ScreenEmulator(charset)
    state = START_STATE
    screen.feed(b"".join(renderer.render_frame(view.draw(state, RENDER_CONTEXT))))
    for key in "".join(WINNING_MOVES):
        if move := view.press(state, key):
            state = RULES.play(state, Move(move))
        canvas = view.draw(state, RENDER_CONTEXT)
        data = b"".join(renderer.render_frame(canvas))
        assert len(data) < (1600 if move else 300)
        screen.feed(data)
        assert screen.get_cells(79, 24) == get_canvas_cells(canvas)
    assert state.won


@parametrize_display_options
def test_frame_is_unchanged_when_deck_is_reversed(display_options):
    for state in generate_random_states(build_random_deal(3), 3):
        reversed_state = state._replace(grid=state.grid._replace(deck=state.grid.deck[::-1]))
        assert (
            GAME.view(display_options).draw(state, RENDER_CONTEXT).rows
            == GAME.view(display_options).draw(reversed_state, RENDER_CONTEXT).rows
        )


def test_stuck_grid_shows_no_message():
    *_, state = generate_random_states(build_random_deal(3), 3)
    assert state.grid.is_stuck and not state.won
    assert (
        render_to_terminal(GAME.view(COLOUR_DISPLAY).draw(state, RenderContext())).lines[22] == ""
    )


@pytest.mark.parametrize(
    ("cards", "elapsed_ms", "expected_text"),
    [
        ("1REC 2GLS 3PSR", 3000, "Triple! +300, and +185 for speed."),
        ("1REC 2GLS 3PSR", 50_000, "Triple! +300."),
        ("1REC 2GLS 2PSR", 0, "No triple, -100. The count fails: two, two and one."),
        ("1REC 2RLS 3PSR", 0, "No triple, -100. The colour fails: two red, one purple."),
        ("1REC 2GSS 3PSR", 0, "No triple, -100. The fill fails: two solid, one empty."),
        ("1REC 2GLS 3PSC", 0, "No triple, -100. The shape fails: two circles, one square."),
        ("1REC 2GES 3REC", 0, "No triple, -100. The colour and shape each have two alike."),
        (
            "1REC 1GLS 2GEC",
            0,
            "No triple, -100. The count, colour, fill and shape each have two alike.",
        ),
    ],
)
def test_narrate_gives_points_or_mismatch_reason(cards, elapsed_ms, expected_text):
    before = RULES.start(build_stacked_deal(cards))
    move = Move("qwe", elapsed_ms)
    assert (
        GAME.view(COLOUR_DISPLAY).narrate(before, move, RULES.play(before, move)).text
        == expected_text
    )


@parametrize_display_options
def test_hint_highlight_clears_when_grid_changes(display_options):
    view = GAME.view(display_options)
    after = replay_moves(DEAL, WINNING_MOVES[:1])
    initial_canvas = view.draw(START_STATE, RENDER_CONTEXT)
    assert view.point_out(START_STATE, "vza") == "take A Z V"
    assert find_changed_slot_keys(initial_canvas, view.draw(START_STATE, RENDER_CONTEXT)) == "azv"
    assert (
        view.draw(after, RENDER_CONTEXT).rows
        == GAME.view(display_options).draw(after, RENDER_CONTEXT).rows
    )
    assert view.point_out(START_STATE, "qwr") == "try Q W R"
    assert view.point_out(START_STATE, "over") == "ask OVER?"


@parametrize_display_options
def test_highlight_label_is_truncated_to_its_card(display_options):
    canvas = Canvas(plain=display_options.plain)
    draw_cards(
        canvas,
        START_STATE.grid.cards,
        display_options,
        {0: Highlight(colours.LIGHT_CYAN, "abcdefghijklmnopqrstu")},
    )
    top_row = canvas.text.splitlines()[1]
    assert " abcdefghij" in top_row[: CARD_HOTSPOTS[1].x]
    assert top_row[CARD_HOTSPOTS[1].x :].count("W") == 1


def test_finale_after_over_move_is_one_frame_with_message():
    *_, state = generate_random_states(build_random_deal(3), 3)
    (frame,) = GAME.view(COLOUR_DISPLAY).finale(RULES.play(state, Move("over")), RENDER_CONTEXT)
    assert (
        f"no triple is left. {state.grid.cleared_count} of 81"
        in render_to_terminal(frame.canvas).lines[22]
    )


def test_win_animation_fits_38400_bits_per_second():
    frames = list(GAME.view(COLOUR_DISPLAY).finale(WON_STATE, RENDER_CONTEXT))
    renderer = create_renderer(Charset.CP437)
    screen = ScreenEmulator(Charset.CP437)
    frame_bytes = [b"".join(renderer.render_frame(frame.canvas)) for frame in frames]
    seconds = sum(frame.seconds for frame in frames)
    assert 5 < seconds < 10
    assert sum(map(bool, frame_bytes)) > 60
    assert sum(map(len, frame_bytes)) / seconds < 3840  # 38,400 bits a second
    screen.feed(b"".join(frame_bytes))
    assert screen.get_cells(79, 24) == get_canvas_cells(frames[-1].canvas)
    assert "5,000 bonus points · Score 18,500" in screen.text


def test_plain_win_animation_is_one_frame():
    (frame,) = GAME.view(PLAIN_DISPLAY).finale(WON_STATE, RENDER_CONTEXT)
    assert "C L E A R E D" in render_to_terminal(frame.canvas).text


@parametrize_display_options
def test_help_has_five_pages_with_examples_keys_and_scoring(display_options):
    pages = render_help_pages(GAME, display_options)
    assert len(pages) == 5
    texts = [render_to_terminal(page).text for page in pages]
    assert texts[1].count("A triple") == texts[2].count("No triple") == 2
    assert "TWO ALIKE" not in texts[1]
    for expected_text in ("Alt-O", "+5,000", "steady deck", "99.6%", "John P. Timm"):
        assert expected_text in "".join(texts)


@parametrize_display_options
def test_art_fits_size_limits_and_encodes_in_caller_charset(display_options):
    for art, width, height in (
        (GAME.banner(display_options), 79, 9),
        (GAME.emblem(display_options), 16, 4),
    ):
        assert art.width <= width and art.height <= height
        assert art.text.encode("ascii" if display_options.plain else "cp437").strip()


def test_query_key_buttons_have_distinct_labels():
    labels = {button.press: button.does for key in QUERY_KEYS for button in key.buttons}
    assert [labels[key] for key in "1234567"] == [
        *("top row", "middle row", "bottom row"),
        *("by count", "by colour", "by fill", "by shape"),
    ]
