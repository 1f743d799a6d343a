"""The tokenizer of ANSI output."""

import pytest

from doorserver.terminal.ansi_tokenizer import MAX_SEQUENCE_LENGTH, AnsiDialect, AnsiTokenizer

pytestmark = pytest.mark.quick


def list_complete_tokens(dialect, *chunks):
    tokenizer = AnsiTokenizer(dialect)
    tokens = []

    def record_token(token):
        if token.lastgroup == "incomplete":
            tokenizer.defer_token(token)
        else:
            tokens.append((token.lastgroup, token[0]))
        return ""

    for chunk in chunks:
        tokenizer.replace_tokens(chunk, record_token)
    return tokens


def test_sequences_split_at_any_index_yield_the_same_tokens():
    expected = [
        ("csi_command", "\x1b[1;31m"),
        ("text", "A"),
        ("control", "\r"),
        ("escape_command", "\x1b(B"),
        ("ignored", "\x1b]0;title\x1b\\"),
        ("ignored", "\x1b[MFcde\x0e"),
    ]
    text = "".join(token for _, token in expected)
    for index in range(len(text)):
        assert list_complete_tokens(AnsiDialect.DOS_DOOR, text[:index], text[index:]) == expected


def test_long_sequence_is_shortened_and_ends_only_at_its_terminator():
    sequence = "\x1b]".ljust(MAX_SEQUENCE_LENGTH, "x")
    assert list_complete_tokens(AnsiDialect.DOOR, sequence[:-1], "A") == []
    chunks = [sequence, "x" * 10_000, "\aA"]
    (kind, token), text_token = list_complete_tokens(AnsiDialect.DOOR, *chunks)
    assert (kind, text_token) == ("ignored", ("text", "A"))
    assert len(token) < MAX_SEQUENCE_LENGTH
