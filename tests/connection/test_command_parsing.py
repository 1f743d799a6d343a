import pytest

from doorserver.connection.keyboard import UnknownCommand, parse_command_line
from doorserver.kit import Key

AVAILABLE_KEYS = [
    Key("Enter", "draws"),
    Key("5", "plays the deck card"),
    Key("Z", "play pile one"),
    Key("K", "the deck"),
    Key("B", "says the board"),
    Key("Up", "higher"),
    Key("Space", "unpick"),
    *(Key(key, "one red solid square") for key in "RED"),
]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("draw", "enter"),
        (" Deck ", "k"),
        ("board", "b"),
        ("play  pile one", "z"),
        ("up", "up"),
        ("higher", "up"),
        ("space", " "),
        ("play", UnknownCommand("play")),
        ("ready", UnknownCommand("ready")),
        *((keys, None) for keys in ("", "k", "red", "dy", "zzk5", "uuu")),
    ],
)
def test_line_resolves_to_key_or_unknown_command_or_none(line, expected):
    assert parse_command_line(line, AVAILABLE_KEYS, is_exhaustive=True) == expected


def test_unmatched_word_is_treated_as_keys_if_key_list_is_not_exhaustive():
    assert parse_command_line("crane", AVAILABLE_KEYS, is_exhaustive=False) is None
    assert parse_command_line("higher", AVAILABLE_KEYS, is_exhaustive=False) == "up"
