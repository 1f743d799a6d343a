"""Tests of commands started in an inaccessible, deleted or module-shadowing directory."""

import json
import os
import subprocess

import pytest

from doorserver.utils.bundled import get_executable_path
from tests.support.external_programs import require_program
from tests.support.hosting import enter_door, install_script_door
from tests.support.process import spawn_server
from tests.support.terminal import TerminalClient

# Shell commands that alter the working directory before `doorserver` starts.
SCENARIO_COMMANDS = {
    "private": "chmod 0 .",
    "deleted": 'rmdir "$PWD"',
    "shadowing": "echo 'raise SystemExit(9)' | tee random.py signal.py supervisor.py >/dev/null",
}


@pytest.fixture
def working_directory(tmp_path):
    directory = tmp_path / "home"
    directory.mkdir()
    yield directory
    if directory.exists():
        directory.chmod(0o700)


def build_scenario_command(scenario):
    """Return the command line that applies `scenario` and then runs `doorserver`.

    For root, drop the capabilities that bypass file permissions, as `sudo -u` does.
    """
    drop_capabilities = (
        ()
        if os.geteuid()
        else (require_program("setpriv"), "--bounding-set=-dac_override,-dac_read_search")
    )
    return (
        *drop_capabilities,
        "/bin/sh",
        "-c",
        f'{SCENARIO_COMMANDS[scenario]} && exec "$@"',
        "-",
        get_executable_path(),
    )


def run_in_directory(directory, scenario, *arguments):
    command = [*build_scenario_command(scenario), *map(str, arguments)]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300)


def configure_fast_shuffle(board):
    tournament_settings = {"hands_per_day": 1, "free_hands_per_day": 0, "deals": "raw"}
    board.update_settings(board={"games": ["triple-take"]}, tournament=tournament_settings)


@pytest.mark.parametrize("scenario", SCENARIO_COMMANDS)
def test_maintain_shuffles_in_unusable_working_directory(board, working_directory, scenario):
    configure_fast_shuffle(board)
    result = run_in_directory(working_directory, scenario, "maintain", "--json")
    assert result.returncode == 0, result.stderr
    assert "shuffle" in [action["chore"] for action in json.loads(result.stdout)["actions"]]


@pytest.mark.parametrize("scenario", ["private", "deleted"])
def test_init_succeeds_in_unusable_working_directory(working_directory, tmp_path, scenario):
    result = run_in_directory(
        working_directory, scenario, "--data-dir", tmp_path / "new", "init", "--yes"
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "arguments", [("--data-dir", "board", "status"), ("backup", "copy.db"), ("restore", "copy.db")]
)
def test_relative_path_in_deleted_directory_reports_cause(board, working_directory, arguments):
    board.ensure_player("Ada")
    result = run_in_directory(working_directory, "deleted", *arguments)
    assert result.returncode == 1
    assert result.stderr.startswith("The current directory has been deleted.")


@pytest.mark.parametrize("scenario", SCENARIO_COMMANDS)
async def test_serve_runs_hosted_door_in_unusable_working_directory(
    board, working_directory, scenario
):
    configure_fast_shuffle(board)
    install_script_door(board)
    board.ensure_player("Ada")
    async with spawn_server(*build_scenario_command(scenario), "serve", cwd=working_directory) as (
        _,
        port,
        _,
    ):
        ada = await (await TerminalClient.connect(port)).log_in("Ada")
        await enter_door(ada, "Say something")
        await ada.close()
