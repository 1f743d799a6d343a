"""Fuzzing of the board, hosted door and user commands. Each succeeds or prints an error."""

from random import Random

import pytest

from tests.support.fuzzing import FUZZ_NUMBERS, FUZZ_STRINGS, mutate_bytes
from tests.support.hosting import create_door_directory
from tests.support.long_run import choose_run_size

# A command-line argument cannot contain NUL, but it can contain invalid UTF-8.
FUZZ_ARGUMENTS = [
    argument
    for argument in [*FUZZ_STRINGS, *FUZZ_NUMBERS, "caf\udce9", "\x7f", "ſ", "*"]
    if "\0" not in argument
]
COMMAND_TEMPLATES = [
    "board add ? --allow 192.0.2.1",
    "board set ABC --allow ?",
    "board set ABC --name ?",
    "board set ABC --charset ?",
    "board recipes ABC --host ?",
    "board remove ? --yes",
    "hosted add ? rlogin://127.0.0.1 --yes",
    "hosted add any ? --yes",
    "hosted test ?",
    "hosted remove ? --yes",
    "user merge ? Ada --yes",
    "user unrename ? --yes",
    "user promote ?",
]


def check_exit_code(result):
    assert result.exit_code == 0 or result.stderr.strip()
    return result.exit_code


def test_fuzzed_argument_succeeds_or_prints_an_error(multi_backend_board, tmp_path, monkeypatch):
    board = multi_backend_board
    exit_codes = set()
    working_directory = tmp_path / "a" / "b"
    working_directory.mkdir(parents=True)
    monkeypatch.chdir(working_directory)
    board.ensure_player("Ada")
    board.run_command("board", "add", "ABC")
    cases = [(command, argument) for command in COMMAND_TEMPLATES for argument in FUZZ_ARGUMENTS]
    for command, argument in Random(1).sample(cases, choose_run_size(40, len(cases))):
        arguments = [argument if token == "?" else token for token in command.split()]
        exit_codes.add(check_exit_code(board.run_command(*arguments)))
    assert exit_codes >= {0, 1}


@pytest.mark.parametrize("source", ["rlogin://127.0.0.1:513", "telnet://[::1]:23", "directory"])
def test_door_added_with_fuzzed_answers_has_a_loadable_config(board, source):
    """`hosted add` opens no connection for these sources."""
    rng = Random(1)
    added_count = 0
    for number in range(choose_run_size(15, 500)):
        location = str(create_door_directory(board, "any")) if source == "directory" else source
        answers = ["dos", "DOOR.EXE", "", "", "", ""] if source == "directory" else [""] * 4
        if source != "directory" and rng.random() < 0.3:
            scheme, _, authority = source.partition("://")
            authority = mutate_bytes(rng, authority.encode()).replace(b"\0", b"")
            location = f"{scheme}://{authority.decode(errors='surrogateescape')}"
        else:
            answers[rng.randrange(len(answers))] = rng.choice(FUZZ_ARGUMENTS)
        stdin = "".join(f"{answer}\n" for answer in answers)
        result = board.run_command("hosted", "add", f"d{number}", location, stdin=stdin)
        if check_exit_code(result) == 0:
            added_count += 1
            assert board.run_command("hosted", "list", "--json").json[0]["name"], stdin
            board.run_command("hosted", "remove", f"d{number}", "--yes")
        assert board.run_command("hosted", "list", "--json").json == []
    assert added_count
