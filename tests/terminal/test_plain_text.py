import pytest
from hypothesis import given, strategies as st

from doorserver.terminal.charsets import Charset
from doorserver.terminal.line_editor import LineEditor
from doorserver.terminal.text import is_displayable, sanitize_text
from doorserver.terminal.validation import validate_line
from doorserver.utils.errors import RequestError

PLAIN_TEXT_CASES = {
    "“It’s on” — at 8\u202fpm…": '"It\'s on" - at 8 pm...',
    "10\xa0points, e\u2011mail, co\xadoperate": "10 points, e-mail, cooperate",
    "\ufeffﬁnal™ © 2027": "finalTM (C) 2027",
    "„Prize“: 5\u2009€, or −1½": '"Prize": 5 EUR, or -1 1/2',
    "\uf0b7\t\u2068Zoe\u0308\u2069 ❤\ufe0f 𝐁𝐁𝐒\u200b！": ". Zoe H BBS!",
    "Łukasz Søren ‹Đ›": "Lukasz Soren <D>",
}


def type_text(text, **options):
    editor = LineEditor(200, **options)
    for char in text:
        editor.handle_key(char)
    return editor.text


@pytest.mark.parametrize(("text", "expected_text"), PLAIN_TEXT_CASES.items())
def test_typographic_text_is_normalized_for_ascii(text, expected_text):
    assert Charset.ASCII.encode_text(validate_line(text, "news", 200)).decode() == expected_text


@pytest.mark.parametrize("text", PLAIN_TEXT_CASES)
def test_unvalidated_typographic_text_renders_without_replacement(text):
    assert b"?" not in Charset.CP437.encode_text(sanitize_text(text.replace("\t", " ")))


def test_displayable_text_is_unchanged():
    assert validate_line("Zoë’s ♥ «Клуб» £5", "news", 200) == "Zoë’s ♥ «Клуб» £5"


@pytest.mark.parametrize(
    ("text", "expected_description"),
    [
        ("Party 🎉", "U+1F389 (party popper)"),
        ("a\u202eb", "U+202E (right-to-left override)"),
        ("\x1b[2J", "U+001B,"),
    ],
)
def test_undisplayable_character_is_named_in_error(text, expected_description):
    with pytest.raises(RequestError) as error:
        validate_line(text, "news", 200)
    assert expected_description in str(error.value)


def test_field_normalizes_spaces_and_emoji_unless_secret():
    assert type_text("well\xa0done 👍🏽 🙂") == "well done :thumbsup: :)"
    assert type_text("ﬁne™👍", is_secret=True) == "ﬁne™👍"


@given(st.text())
def test_sanitized_text_is_always_displayable(text):
    assert all(char == " " or is_displayable(char) for char in sanitize_text(text))


@pytest.mark.parametrize("setting", ["name", "contact"])
def test_config_check_reports_undisplayable_character(board, setting):
    board.update_settings(board={setting: "Card\u202fRoom™"})
    assert board.run_command("config", "check").exit_code == 0
    board.update_settings(board={setting: "Card Room 漢"})
    assert (
        f"board's {setting} has the character U+6F22" in board.run_command("config", "check").stderr
    )
