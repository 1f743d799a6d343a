"""The index of commands, which lets the root command start without importing the server."""

import subprocess
import sys

from doorserver.cli.command_index import COMMANDS_BY_PANEL, load_command


def test_each_summary_equals_first_paragraph_of_command_help():
    for entries in COMMANDS_BY_PANEL.values():
        for name, entry in entries.items():
            first_paragraph = load_command(name).help.partition("\n\n")[0]
            assert entry.summary == " ".join(first_paragraph.split()), name


def test_root_help_imports_no_server_library():
    script = (
        "import sys; from doorserver.cli.app import run; run(['--help']);"
        "print({'sqlalchemy', 'pydantic', 'asyncio', 'aiohttp'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Care of the data" in output
    assert output.splitlines()[-1] == "set()"
