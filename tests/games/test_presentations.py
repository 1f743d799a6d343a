"""Tests of both games' boards on a narrow screen and in words mode."""

import pytest

from doorserver.games.triple_take import narrow_layout
from doorserver.games.triple_take.cards import SLOT_KEYS
from doorserver.kit import DisplayOptions, Message, Mosaic, Move, RenderContext
from doorserver.screens.confirmation import YES_NO_KEYS
from doorserver.screens.play.hand_controller import render_board_frame
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.charsets import Charset
from doorserver.terminal.renderers import AnsiRenderer
from doorserver.ui.speech import diff_speech
from tests.support import triples, trove
from tests.support.screen_emulator import ScreenEmulator, get_canvas_cells

FACTS = (("Today", "100,800"), ("Champ: [LONGTAG8]" + "W" * 20, "100,800"), ("Month", "1st of 9"))
RENDER_CONTEXT = RenderContext("Practice · Clearable deal", Message("Good luck"), FACTS)
SPEECH_DISPLAY = DisplayOptions(plain=True, words=True)
GAME_OPTIONS = frozenset({"four-colour", "colour-blind"})
NARROW_DISPLAYS = [
    DisplayOptions(plain, options, 39, height)
    for height in range(20, 25)
    for plain, options in ((False, frozenset()), (False, GAME_OPTIONS), (True, frozenset()))
]

TROVE_START_STATE = trove.build_initial_state("7H", tops="7S QS TD AH", deck="2S 3S TH 9D 8D 6S")
TROVE_WON_STATE = trove.replay_vector(trove.VECTORS[0], trove.VECTORS[0]["par_line"])
TRIPLES_START_STATE = triples.RULES.start(triples.build_stacked_deal("2GLC 1RSS 3PER"))
_CLEARABLE_VECTOR = triples.VECTORS[0]
TRIPLES_WON_STATE = triples.replay_moves(
    triples.build_deal(_CLEARABLE_VECTOR), _CLEARABLE_VECTOR["steady_best_line"]
)
GAME_CASES = [
    (trove.GAME, TROVE_START_STATE, TROVE_WON_STATE),
    (triples.GAME, TRIPLES_START_STATE, TRIPLES_WON_STATE),
]
parametrize_games = pytest.mark.parametrize(
    ("game", "start_state", "won_state"), GAME_CASES, ids=["trove", "triples"]
)


@parametrize_games
def test_narrow_board_and_finale_fill_window_and_label_every_key(game, start_state, won_state):
    for display_options in NARROW_DISPLAYS:
        for view in (game.view(display_options), game.view(display_options, practice=True)):
            board = view.draw(won_state, RENDER_CONTEXT)
            for part in (
                RENDER_CONTEXT.caption,
                f"Score {won_state.points:,}",
                "Good luck",
                "100,800",
            ):
                assert part in board.text
            for key in board.keys:
                assert key.does in board.text
                assert key.press in {hotspot.key for hotspot in board.hotspots}
        frames = [board, *(frame.canvas for frame in view.finale(won_state, RENDER_CONTEXT))]
        frame_sizes = {(frame.height, *{len(text) for text, _ in frame.rows}) for frame in frames}
        assert frame_sizes == {(display_options.height, 39)}
        assert f"{won_state.points:,}" in frames[-1].text
        assert game.banner(display_options).width <= 37


@pytest.mark.parametrize(
    ("game", "state", "expected_keys"),
    [
        (trove.GAME, TROVE_START_STATE, {"pile-1", "pile-2", "pile-3", "pile-4", "enter", " "}),
        (triples.GAME, TRIPLES_START_STATE, set(SLOT_KEYS)),
    ],
)
def test_narrow_card_hotspots_meet_minimum_touch_size(game, state, expected_keys):
    for display_options in NARROW_DISPLAYS:
        board = game.view(display_options).draw(state, RENDER_CONTEXT)
        large_hotspots = [
            hotspot for hotspot in board.hotspots if hotspot.width >= 6 and hotspot.height >= 3
        ]
        assert {hotspot.key for hotspot in large_hotspots} == expected_keys
        for x, y, width, height, key in large_hotspots:
            assert (
                board.find_key_at(x, y) == board.find_key_at(x + width - 1, y + height - 1) == key
            )


def test_narrow_trove_click_on_face_up_card_returns_its_move():
    state = trove.apply_moves(TROVE_START_STATE, "d")
    for display_options in NARROW_DISPLAYS:
        view = trove.GAME.view(display_options)
        board = view.draw(state, RENDER_CONTEXT)
        lines = board.text.splitlines()
        for card, move in (("7♠", "1"), ("10♦", "3"), ("2♠", "w"), ("3♠", "w"), ("10♥", "w")):
            y = next(y for y, line in enumerate(lines) if card in line)
            assert view.press(state, board.find_key_at(lines[y].index(card), y)) == move
        assert "32" in board.text


def test_stuck_narrow_trove_shows_indicator_at_every_height():
    state = trove.replay_vector(trove.VECTORS[0], trove.VECTORS[0]["eager_line"] + "d" * 24)
    for display_options in NARROW_DISPLAYS:
        words = trove.GAME.view(display_options).draw(state, RenderContext()).text.split()
        assert {"No", "play", "left"} <= set(words)


@pytest.mark.parametrize("display_options", NARROW_DISPLAYS[:3])
def test_all_81_narrow_cards_render_differently(display_options):
    renderings = set()
    for card in range(81):
        canvas = Canvas(39, 20)
        narrow_layout.draw_cards(canvas, bytes([card]) * 12, display_options, {})
        relies_on_colour = not (display_options.plain or display_options.options)
        renderings.add(
            tuple((text, styles if relies_on_colour else None) for text, styles in canvas.rows)
        )
    assert len(renderings) == 81


@pytest.mark.parametrize(
    "display_options", [DisplayOptions(), NARROW_DISPLAYS[0], NARROW_DISPLAYS[-3]]
)
def test_board_with_prompt_remains_mosaic_and_renders_correctly(display_options):
    view = trove.GAME.view(display_options)
    renderer = AnsiRenderer(Charset.UTF8)
    screen = ScreenEmulator()
    prompt_context = RENDER_CONTEXT._replace(message=Message("Done? (Y/N)"))
    for context, keys in (
        (RENDER_CONTEXT, ()),
        (prompt_context, YES_NO_KEYS),
        (RENDER_CONTEXT, ()),
    ):
        frame = render_board_frame(view, TROVE_START_STATE, context, keys)
        assert isinstance(frame, Mosaic) and frame.tiles
        screen.feed(b"".join(renderer.render_frame(frame)))
        assert screen.get_cells(display_options.width, display_options.height) == get_canvas_cells(
            frame
        )
        assert ({hotspot.key for hotspot in frame.hotspots} == {"y", "n"}) == bool(keys)


@parametrize_games
@pytest.mark.parametrize("display_options", [DisplayOptions(), NARROW_DISPLAYS[0]])
def test_long_message_is_not_truncated(game, start_state, won_state, display_options):
    text = "The coach would have held that card back, " * 2 + "to shift the deck on the next pass."
    board = render_board_frame(
        game.view(display_options), start_state, RenderContext(message=Message(text))
    )
    assert text in " ".join(board.text.split())


def iter_spoken_responses(game, state, keys):
    """Yield the speech for the initial state, and then the response to each of `keys`."""
    view = game.view(SPEECH_DISPLAY)
    previous_speech = view.describe(state, RenderContext("Hand 1", facts=(("Today", "300"),)))
    yield " ".join(diff_speech(previous_speech, None))
    for key in keys:
        action = view.press(state, key)
        if isinstance(action, str):
            before = state
            state = game.rules.play(state, Move(action))
            message = view.narrate(before, Move(action), state)
        else:
            message = action
        speech = view.describe(state, RenderContext("Hand 1", message, (("Today", "300"),)))
        yield " ".join(diff_speech(speech, previous_speech, is_answering_key=True))
        previous_speech = speech


def test_trove_speech_reports_changes_and_answers_query_keys():
    initial_speech, *responses = iter_spoken_responses(
        trove.GAME, TROVE_START_STATE, ["enter", *"5a2zfks"]
    )
    assert (
        "Pile one: seven of spades, can play. Pile two: queen of spades, cannot play."
        in initial_speech
    )
    assert responses == [
        "Deck card: ten of hearts, can play. Under it: three of spades, then two of spades."
        " 32 to draw.",
        "Ten of hearts to foundation one, 100. Score 100. Deck card: three of spades, cannot play."
        " Under it: two of spades.",
        "You can play seven of spades from pile one and ace of hearts from pile four.",
        "Pile two: queen of spades, cannot play.",
        "Seven of spades opens foundation two, 200. Score 300."
        " Pile one: three of clubs, cannot play.",
        "Foundation one, hearts, has seven and ten. It takes any other. Foundation two, spades, has"
        " seven. It takes ten. Any seven opens foundation three.",
        "Deck card: three of spades, cannot play. Under it: two of spades. 32 to draw.",
        "Score 300. Today, 300.",
    ]


def test_spoken_illegal_move_message_expands_card_labels():
    error_message = Message("Q♠ has no foundation until 7♠ opens one")
    (text,) = (
        trove.GAME.view(SPEECH_DISPLAY)
        .describe(TROVE_START_STATE, RenderContext(message=error_message))
        .news
    )
    assert text == "Queen of spades has no foundation until seven of spades opens one."


def test_triple_take_speech_reports_changes_and_answers_query_keys():
    initial_speech, *responses = iter_spoken_responses(
        triples.GAME, TRIPLES_START_STATE, "qrrp5wet"
    )
    assert "Q: two green lined circles. W: one red solid square." in initial_speech
    assert responses == [
        "Q picked.",
        "R picked.",
        "R unpicked.",
        "Picked, Q: two green lined circles.",
        "Green: Q, R, A, S, D, F, Z, X, C, V. Purple: E. Red: W.",
        "W picked.",
        "Triple! +300, and +200 for speed. Q: one purple empty circle."
        " W: one purple empty rectangle. E: one purple empty square. Score 500. Deck 66.",
        "Score 500. Deck 66, board 12, cleared 3. Today, 300.",
    ]
