import pytest
from hypothesis import given, strategies as st

from doorserver.terminal.line_editor import LineEditor
from doorserver.ui import Field, LayoutConstraints


def type_keys(keys, max_length=20, **options):
    editor = LineEditor(max_length, **options)
    for key in keys:
        editor.handle_key(key)
    return editor


def render_field(editor, width):
    return Field.from_editor("A", editor, width=width).draw(LayoutConstraints(12, 1))


@pytest.mark.parametrize(
    ("keys", "expected_text"),
    [
        ([*"adx", "backspace", "a"], "ada"),
        (["backspace", "left", "delete", "a", "right", "b"], "ab"),
        ([*"aa", "left", "d"], "ada"),
        ([*"xda", "home", "delete", "a", "end", "m"], "adam"),
        ([*"b", "ctrl-a", "a", "ctrl-e", "c"], "abc"),
        ([*"night owl  ", "ctrl-w"], "night "),
        ([*"ada", "left", "ctrl-u"], ""),
        (["a", "up", "tab", "alt-x", "\x9b", "\u202e"], "a"),
        ("e\u0301", "é"),
    ],
)
def test_editing_keys_produce_expected_text(keys, expected_text):
    assert type_keys(keys).text == expected_text


def test_overflow_flag_is_set_until_text_is_shortened():
    editor = type_keys("abcd", max_length=3)
    assert (editor.text, editor.has_overflowed) == ("abc", True)
    editor.handle_key("backspace")
    assert not editor.has_overflowed


def test_secret_text_renders_as_asterisks():
    canvas = render_field(type_keys("horse", is_secret=True), 8)
    assert (canvas.text, canvas.cursor) == ("A *****", (7, 0))


def test_text_wider_than_field_scrolls():
    canvas = render_field(type_keys("abcdefgh"), 5)
    assert (canvas.text, canvas.cursor) == ("A efgh", (6, 0))


@given(st.lists(st.characters() | st.sampled_from(["left", "home", "backspace", "ctrl-w"])))
def test_any_keys_keep_text_within_limit_and_cursor_within_field(keys):
    editor = type_keys(keys, max_length=8)
    canvas = render_field(editor, 5)
    assert len(editor.text) <= 8
    assert 2 <= canvas.cursor[0] < 7
    assert canvas.rows[0][0][7:].isspace()
