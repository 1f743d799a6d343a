"""The `hosted reset` command."""

import asyncio
import re
import tomllib

import pytest

from doorserver.hosting.door_profiles import SHIPPED_PROFILE_DIRECTORY
from tests.support.board import wait_until
from tests.support.hosting import (
    enter_door,
    install_dos_door,
    install_script_door,
    write_door_config,
)

SHIPPED_PROFILES = {
    path.stem: tomllib.loads(path.read_text())
    for path in sorted(SHIPPED_PROFILE_DIRECTORY.glob("*.toml"))
}
DOS_EXIT_PROGRAM = b"\xc3"


def install_saved_game(board, reset_script="rm saved"):
    directory = install_script_door(board, reset=["sh", "-c", reset_script])
    (directory / "saved").write_text("level 9")
    return directory / "saved"


def test_reset_runs_command_after_backup_that_can_be_restored(multi_backend_board):
    board = multi_backend_board
    saved_game = install_saved_game(board)
    backup_path = board.run_command("hosted", "reset", "echo", "--yes", "--json").json["backup"]
    assert backup_path.endswith("before-reset-echo-2027-03-09.db")
    assert not saved_game.exists()
    assert "hosted reset" in board.run_command("audit").stdout
    assert board.run_command("hosted", "restore", "echo", backup_path, "--yes").exit_code == 0
    assert saved_game.read_text() == "level 9"


def test_reset_runs_batch_lines_of_dos_door(board):
    directory = install_dos_door(board, reset=["del MISSING.DAT", "del PLAYER.DAT"])
    (directory / "player.dat").write_text("level 9")
    assert board.run_command("hosted", "reset", "dos", "--yes").exit_code == 0
    assert not (directory / "player.dat").exists()


def test_reset_answers_prompts_of_dos_door(board):
    directory = install_dos_door(
        board,
        reset=["echo Sure?", "pause", "del PLAYER.DAT"],
        reset_responses=[["Sure?", "y"]],
        reset_cycles=20000,
    )
    (directory / "player.dat").write_text("level 9")
    assert board.run_command("hosted", "reset", "dos", "--yes").exit_code == 0
    assert not (directory / "player.dat").exists()


def test_reset_response_keeps_its_spaces_and_enter(board):
    directory = install_script_door(
        board,
        reset=["sh", "-c", 'echo Name?; IFS= read name; echo "<$name>" > world'],
        reset_responses=[["Name?", " New\r"]],
    )
    assert board.run_command("hosted", "reset", "echo", "--yes").exit_code == 0
    assert (directory / "world").read_text() == "< New>\n"


@pytest.mark.parametrize(
    "name", [name for name, profile in SHIPPED_PROFILES.items() if "bulletins" in profile]
)
def test_shipped_reset_deletes_previous_scores_and_news(board, name):
    """The door's programs are stubs, because the real ones leave these files in place."""
    profile = SHIPPED_PROFILES[name]
    is_dos = profile["kind"] == "dos"
    install_door = install_dos_door if is_dos else install_script_door
    directory = install_door(board, code="game", reset=profile["reset"])
    for program_name in re.findall(r"\w+\.EXE", " ".join(profile["reset"])):
        (directory / program_name).write_bytes(DOS_EXIT_PROGRAM if is_dos else b"#!/bin/sh\n")
        (directory / program_name).chmod(0o755)
    paths = [directory / bulletin["file"] for bulletin in profile["bulletins"]]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("1. Ada")
    assert board.run_command("hosted", "reset", "game", "--yes").exit_code == 0
    assert [path.name for path in paths if path.exists()] == []


def test_usurper_reset_deletes_gods_file_before_editor_asks_about_it(board):
    directory = install_script_door(board, reset=SHIPPED_PROFILES["usurper"]["reset"])
    (directory / "DATA").mkdir()
    (directory / "DATA" / "GODS.DAT").touch()
    (directory / "EDITOR.EXE").write_text("#!/bin/sh\nls DATA > listing\n")
    (directory / "EDITOR.EXE").chmod(0o755)
    assert board.run_command("hosted", "reset", "echo", "--yes").exit_code == 0
    assert (directory / "listing").read_text() == ""


def test_unconfirmed_reset_changes_nothing(board):
    saved_game = install_saved_game(board)
    assert "Nothing was changed" in board.run_command("hosted", "reset", "echo").stderr
    assert saved_game.exists()


def test_failed_backup_prevents_reset(board):
    saved_game = install_saved_game(board)
    (board.data_dir / "backups").write_text("not a directory")
    assert board.run_command("hosted", "reset", "echo", "--yes").exit_code == 1
    assert saved_game.exists()


def test_failed_command_is_reported_with_way_to_restore(board):
    install_saved_game(board, "echo Broken; exit 3")
    result = board.run_command("hosted", "reset", "echo", "--yes")
    assert result.exit_code == 1
    assert "Broken" in result.stderr
    assert "doorserver hosted restore echo" in result.stderr


def test_door_without_reset_command_is_refused(board):
    install_script_door(board)
    write_door_config(board, "far", kind="remote", protocol="telnet", host="127.0.0.1", port=1)
    assert "echo.toml has no reset command" in board.run_command("hosted", "reset", "echo").stderr
    assert "it is a remote door" in board.run_command("hosted", "reset", "far").stderr


async def test_door_with_one_caller_and_free_nodes_is_refused(server):
    directory = install_script_door(server.board, reset=["touch", "was-reset"], nodes=4)
    await enter_door(await server.log_in("Ada"), "Say something")
    result = await asyncio.to_thread(server.board.run_command, "hosted", "reset", "echo", "--yes")
    assert "Echo is in use by Ada." in result.stderr
    assert not (directory / "was-reset").exists()


async def test_reset_holds_door_and_door_that_shares_its_files(server):
    board = server.board
    script = "touch started; while [ ! -e finish ]; do sleep 0.05; done"
    directory = install_script_door(board, reset=["sh", "-c", script], nodes=4)
    write_door_config(board, "twin", kind="native", directory=str(directory), command=["./door"])
    registry = server.connection_manager.services.door_registry
    doors = list((await registry.load_doors()).values())
    reset_task = asyncio.create_task(
        asyncio.to_thread(board.run_command, "hosted", "reset", "echo", "--yes")
    )
    try:
        await wait_until((directory / "started").exists)
        occupants_by_code = await registry.list_occupants(doors)
    finally:
        (directory / "finish").touch()
    assert (await reset_task).exit_code == 0
    for code in ("echo", "twin"):
        assert [occupant.is_exclusive for occupant in occupants_by_code[code]] == [True]
    assert await registry.list_occupants(doors) == {"echo": [], "twin": []}
