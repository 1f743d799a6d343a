"""Words mode: which sentences a frame produces, and which are not repeated."""

from doorserver.terminal.canvas import Canvas
from doorserver.terminal.charsets import Charset
from doorserver.terminal.drawing import Message, box, footer, message
from doorserver.terminal.renderers import WordsRenderer
from doorserver.ui import Column, Entry, Key, Menu, Screen, Table, TableRow, Text, mark_spoken_first
from doorserver.ui.speech import REPEAT_HINT, SpeechState, convert_canvas_to_speech


def speak_screen(speech_state, screen, key=""):
    speech_state.pending_key = key
    return speech_state.select_new_sentences(screen.to_speech(), is_key_response=True)


def build_menu_screen(title="MENU", value="on", message=""):
    body = [Menu([Entry("M", "Mouse", "click on cards", value)]), mark_spoken_first(Text("First"))]
    keys = [Key("M", "change"), Key("Q", "back"), Key("Arrows", "pick", spoken="")]
    return Screen(title, "Tue · 9", "Ada", body, Message(message), keys, "Small print.")


def test_new_screen_is_spoken_in_full_then_only_changes():
    speech_state = SpeechState()
    assert speak_screen(speech_state, build_menu_screen()) == [
        "MENU, Tue, 9.", "First.", "M: Mouse, on. Click on cards.", "Keys: Q back.", REPEAT_HINT,
    ]  # fmt: skip
    assert speak_screen(speech_state, build_menu_screen()) == []
    assert speak_screen(speech_state, build_menu_screen(value="off", message="Saved."), "m") == [
        "Saved.",
        "M: Mouse, off.",
    ]


def test_key_always_gets_response_but_live_update_repeats_nothing():
    speech_state = SpeechState()
    speak_screen(speech_state, build_menu_screen(message="No."))
    assert speak_screen(speech_state, build_menu_screen(message="No."), "x") == ["No."]
    assert speak_screen(speech_state, build_menu_screen(message="No.", value="off")) == [
        "M: Mouse, off."
    ]
    assert speak_screen(speech_state, build_menu_screen(value="off"), "x") == ["No change."]


def test_asides_are_spoken_once_unless_repeat_is_requested():
    speech_state = SpeechState()
    speak_screen(speech_state, build_menu_screen())
    speak_screen(speech_state, Screen("ELSEWHERE"))
    assert "M: Mouse, on." in speak_screen(speech_state, build_menu_screen())
    speech_state.is_repeat_requested = True
    sentences = speak_screen(speech_state, build_menu_screen())
    assert {"M: Mouse, on. Click on cards.", "Small print.", "Ada."} <= set(sentences)


def test_identical_row_in_different_table_is_spoken_again():
    def build_scores_screen(title):
        columns = [Column("Rank", 4), Column("Player", 9, align_right=False), Column("Bonus", 5)]
        return Screen(
            "SCORES", body=[Table(columns, [TableRow(("1", "ada", ""), is_own=True)], title)]
        )

    speech_state = SpeechState()
    speak_screen(speech_state, build_scores_screen("Today"))
    assert speak_screen(speech_state, build_scores_screen("March"), "m") == [
        "March.",
        "Rank 1, ada, you.",
    ]


def test_canvas_speech_omits_graphics_characters():
    canvas = Canvas()
    box(canvas, 0, 2, 30, 3, "Cards")
    canvas.put(2, 3, "10♥  ?  ░░░ --+--")
    message(canvas, Message("Right!"))
    footer(canvas, ("Up", "higher"))
    sentences = SpeechState().select_new_sentences(
        convert_canvas_to_speech(canvas), is_key_response=False
    )
    assert sentences == ["Right!", "Cards", "10 hearts ?", "Keys: Up higher."]


def test_sentence_during_typing_reprints_prompt_and_text():
    renderer = WordsRenderer(Charset.UTF8)
    assert renderer.render_sentences([], None, "Say:", "hal") == b"Say: hal"
    assert renderer.render_sentences([], None, "Say:", "hi") == b"\b \b\b \bi"
    assert (
        renderer.render_sentences(["Bob: one\x1b two"], 11, "Say:", "hi")
        == b"\r\nBob: one?\r\ntwo\r\nSay: hi"
    )
