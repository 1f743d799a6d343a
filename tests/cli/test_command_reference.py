import re
from pathlib import Path

import pytest

from tests.support.commands import collect_commands

pytestmark = pytest.mark.lowest

COMMAND_REFERENCE_PATH = Path(__file__).parents[2] / "docs" / "sysop" / "commands.md"


def get_long_options(command):
    names = (name for param in command.params for name in param.opts + param.secondary_opts)
    return {name for name in names if name.startswith("--")}


def test_reference_lists_every_command_with_exactly_its_options():
    rows = re.findall(
        r"^\| `([a-z]+(?: [a-z]+)?)(.*?)`", COMMAND_REFERENCE_PATH.read_text("utf-8"), re.M
    )
    documented = {name: set(re.findall("--[a-z-]+", usage)) for name, usage in rows}
    assert documented == {
        " ".join(command_path): get_long_options(command)
        for command_path, command in collect_commands().items()
        if not hasattr(command, "commands")
    }


def test_help_of_every_command_shows_no_metavar_for_flags(board):
    for command_path in collect_commands():
        exit_code, stdout, _ = board.run_command(*command_path, "--help")
        assert (exit_code, "Show this message" in stdout) == (0, True), command_path
        assert not re.search("<bool|BOOL", stdout), stdout
