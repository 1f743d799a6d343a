"""Redrawing only the open field gives the same frame as laying out the whole screen."""

import random

import pytest

from doorserver.terminal.line_editor import LineEditor
from doorserver.ui import Columns, Field, Panel, Screen, Stack, Text, TextArea, Viewport
from doorserver.ui.presenter import Presenter

VIEWPORTS = [Viewport(), Viewport(plain=True), Viewport(39, 20), Viewport(plain=True, words=True)]
KEYS = [*"abc é漢" * 4, "backspace", "left", "right", "home", "end", "ctrl-w"]
BODY_BUILDERS = {
    "alone": lambda field: [field],
    "nested": lambda field: [Text("Above"), Panel("Box", [Stack([field], width=35)], 63)],
    "columns": lambda field: [Columns([Field("Handle:", "Ada"), field])],
    "second page": lambda field: [*[Text("Line")] * 30, field],
}


def capture_output(presenter):
    canvas = presenter.canvas
    return presenter.prompt, presenter.speech, canvas and (canvas.rows, canvas.cursor, canvas.keys)


def present_screen(screen, viewport):
    presenter = Presenter()
    presenter.set_frame(screen, viewport, None)
    return presenter


@pytest.mark.parametrize("viewport", VIEWPORTS)
@pytest.mark.parametrize("body_name", BODY_BUILDERS)
@pytest.mark.parametrize("is_secret", [False, True])
@pytest.mark.parametrize("options", [{}, {"hint": "a hint that wraps if narrow", "width": 20}])
def test_updated_field_equals_full_layout(viewport, body_name, is_secret, options):
    editor = LineEditor(100, is_secret=is_secret)

    def build_screen():
        field = Field.from_editor("Say:", editor, **options)
        return Screen("TITLE", body=BODY_BUILDERS[body_name](field))

    presenter = present_screen(build_screen(), viewport)
    for key in random.Random(1).choices(KEYS, k=60):
        editor.handle_key(key)
        assert presenter.update_field(editor, None, viewport)
        assert capture_output(presenter) == capture_output(present_screen(build_screen(), viewport))


@pytest.mark.parametrize("new_viewport", VIEWPORTS)
def test_typed_text_survives_layout_of_same_frame_for_new_viewport(new_viewport):
    screen = Screen("TITLE", body=[Field("Say:", cursor=0)])
    presenter = present_screen(screen, Viewport())
    presenter.update_field(LineEditor(10, text="hello"), None, Viewport())

    presenter.set_frame(screen, new_viewport, None)

    expected = present_screen(Screen("TITLE", body=[Field("Say:", "hello", 5)]), new_viewport)
    assert capture_output(presenter) == capture_output(expected)


@pytest.mark.parametrize(
    "widget",
    [Text("No field"), TextArea([], Field("Line:", cursor=0)), Field("Say:", cursor=0, width=30)],
)
def test_update_is_refused_if_other_rows_may_change(widget):
    viewport = Viewport(39, 20)
    presenter = present_screen(Screen("TITLE", body=[widget]), viewport)
    expected = capture_output(presenter)

    assert not presenter.update_field(LineEditor(10, text="hello"), "a new hint", viewport)
    assert capture_output(presenter) == expected
