"""The `hosted` commands, and doors' nightly commands."""

import asyncio
import os
import re
import shutil
from contextlib import asynccontextmanager

import pytest

from doorserver.hosting import bridge, records, test_run
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.hosting.failure_hints import find_failure_hint
from tests.support.hosting import (
    enter_door,
    install_dos_door,
    install_script_door,
    write_door_config,
)
from tests.support.process import DOORSERVER_COMMAND
from tests.support.terminal import TerminalClient


@pytest.fixture(autouse=True)
def _shorten_unattended_run(board, monkeypatch):
    monkeypatch.setattr(test_run, "SETTLE_SECONDS", 0.3)
    board.seed_month()


def load_doors(board):
    return load_door_catalog(board.installation.settings).doors


@asynccontextmanager
async def run_command_on_pty(*arguments):
    master_fd, slave_fd = os.openpty()
    process = await asyncio.create_subprocess_exec(
        *DOORSERVER_COMMAND, *arguments, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd
    )
    os.close(slave_fd)
    terminal = await TerminalClient.from_pty(master_fd)
    try:
        yield terminal
        await terminal.expect_disconnect()
        assert await process.wait() == 0, terminal.text
    finally:
        await terminal.close()
        await process.wait()


def test_dos_door_added_from_zip_passes_hosted_test(board, tmp_path):
    directory = install_dos_door(board, "source")
    (directory / "DOORCFG.EXE").write_bytes(b"MZ" * 999)
    archive = shutil.make_archive(tmp_path / "door", "zip", directory.parent, "source")
    add_result = board.run_command(
        "hosted", "add", "Echo", archive, stdin="\n\nchain.txt\nThe Echo\n"
    )
    assert add_result.exit_code == 0, add_result.stderr
    door = load_doors(board)["echo"]
    assert (door.name, door.kind, door.drop_file) == ("The Echo", "dos", "chain.txt")
    assert (door.command, door.setup) == (("DOOR.COM",), ("DOORCFG.EXE",))
    test_result = board.run_command("hosted", "test", "echo", "--screen")
    assert test_result.exit_code == 0, test_result.stderr
    assert re.search(
        "DOS door.*Only the sysop sees this.*The Echo works", test_result.stdout, re.DOTALL
    )


def test_generated_door_file_lists_every_setting_with_its_default(board):
    directory = install_script_door(board, code="source")
    assert board.run_command("hosted", "add", "new", directory, "--yes").exit_code == 0
    path = board.data_dir / "hosted" / "new.toml"
    door = load_doors(board)["new"]
    assert door.command == ("./door", "{drop_file}")
    text = re.sub(r"(?m)^# (\w+ = )", r"\1", path.read_text())  # uncomment the defaults
    path.write_text(text)
    assert load_doors(board)["new"].model_dump() == door.model_dump()
    assert set(re.findall(r"(?m)^(\w+) = ", text)) | {"bulletins"} == set(door.model_dump())
    assert "[[bulletins]]" in text


@pytest.mark.parametrize(
    ("arguments", "stdin", "expected_error"),
    [
        (["../up"], "", "cannot be a door's code"),
        (["echo"], "", "There is a door echo already"),
        (["ttrove"], "", "is the code of Treasure Trove"),
        (["new", "/no/such/place"], "", "There is nothing at"),
        (["new", __file__], "", "cannot be unpacked"),
        (["new", "gopher://example.org"], "", "A link is rlogin://"),
        (["new", "rlogin://127.0.0.1"], "far too long a tag\n", "up to 8 letters"),
    ],
)
def test_add_with_invalid_input_fails_and_writes_no_door(board, arguments, stdin, expected_error):
    install_script_door(board)
    result = board.run_command("hosted", "add", *arguments, stdin=stdin)
    assert (result.exit_code, list(load_doors(board))) == (1, ["echo"])
    assert expected_error in result.stderr


def test_list_reports_launch_errors_and_remove_keeps_door_directory(board):
    directory = install_script_door(board)
    install_script_door(board, code="lost", command=["./nothing"])
    write_door_config(board, "typo", kind="dos", nodez=2)
    rows_by_code = {row["code"]: row for row in board.run_command("hosted", "list", "--json").json}
    assert [row["can_run"] for row in rows_by_code.values()] == [True, False, False]
    assert "There is no program" in rows_by_code["lost"]["problem"]
    assert "typo.toml, line 3" in board.run_command("hosted", "list").stdout
    assert board.run_command("hosted", "remove", "echo").exit_code == 1
    assert "Did you mean echo?" in board.run_command("hosted", "remove", "ecko").stderr
    assert board.run_command("hosted", "remove", "echo", "--yes").exit_code == 0
    assert list(load_doors(board)) == ["lost"]
    assert (directory / "door").exists()


@pytest.mark.parametrize(
    ("install_door", "door_settings", "expected_error"),
    [
        (install_script_door, {"command": ["door"]}, 'write "./door"'),
        (install_script_door, {"directory": "/no/such/place"}, "is missing"),
        (
            install_script_door,
            {"script": "echo 'No map' >&2; exit 2"},
            "status 2. Last output: No map",
        ),
        (install_script_door, {"script": "echo Bye"}, "exited before any key"),
        (install_script_door, {"script": "sleep 99"}, "The door sent no output"),
        (install_dos_door, {"command": ["GAME.EXE /N1"]}, "There is no GAME.EXE"),
        (install_dos_door, {"fossil": "BNU.COM"}, "There is no FOSSIL driver at"),
        (install_dos_door, {"command": ["echo Error 17"]}, "Error 17"),
        (install_dos_door, {"command": ["rem"]}, "uses COM1 or a FOSSIL"),
        (install_dos_door, {"command": ["nothing"]}, "DOS cannot find a program"),
        (install_script_door, {"script": "touch /usr/save"}, "Add other paths to `write`"),
    ],
)
def test_hosted_test_reports_cause_of_failure(
    board, monkeypatch, install_door, door_settings, expected_error
):
    monkeypatch.setattr(test_run, "SETTLE_SECONDS", 30)
    monkeypatch.setattr(
        bridge, "FIRST_OUTPUT_TIMEOUT_SECONDS", 0.5 if "no output" in expected_error else 30
    )
    install_door(board, code="bad", **door_settings)
    test_result = board.run_command("hosted", "test", "bad")
    assert test_result.exit_code == 1
    assert expected_error in test_result.stdout + test_result.stderr


@pytest.mark.parametrize(
    ("script", "expected_error"),
    [
        ("echo Welcome; sleep 99", "did not answer any key"),  # only the terminal echoes
        (r"echo Welcome; while read; do printf '\e[2J'; done", "did not answer any key"),
        (r"printf '\e[2J\e[0;1m \r\n'; sleep 99", "only a blank screen"),
    ],
)
def test_hosted_test_fails_door_that_does_not_answer(board, monkeypatch, script, expected_error):
    monkeypatch.setattr(test_run, "SETTLE_SECONDS", 0.05)
    monkeypatch.setattr(test_run, "ANSWER_TIMEOUT_SECONDS", 0.5)
    install_script_door(board, script, grace_seconds=0.1)
    test_result = board.run_command("hosted", "test", "echo")
    assert test_result.exit_code == 1
    assert expected_error in test_result.stderr


@pytest.mark.parametrize(("answer", "expected_exit_code"), [("true", 1), ("echo Help", 0)])
def test_hosted_test_does_not_take_animation_for_an_answer(
    board, monkeypatch, answer, expected_exit_code
):
    monkeypatch.setattr(test_run, "_MAX_SETTLE_SECONDS", 0.1)
    if expected_exit_code:
        monkeypatch.setattr(test_run, "ANSWER_TIMEOUT_SECONDS", 0.5)
    clock = r'while :; do printf "\rTime %d " $((tick++)); sleep 0.05; done'
    install_script_door(board, f"{clock} & read; {answer}; sleep 99", grace_seconds=0.1)
    test_result = board.run_command("hosted", "test", "echo", stdin="\n")
    assert test_result.exit_code == expected_exit_code
    assert ("did not answer any key" in test_result.stderr) == bool(expected_exit_code)


def test_hosted_test_tries_several_keys_shows_progress_and_clears_failure(board):
    script = "echo Menu; until read -sn1 key && [ \"$key\" = '?' ]; do :; done; echo Help; sleep 99"
    install_script_door(board, script, grace_seconds=0.1)
    with board.installation.database.write() as db:
        records.record_door_failure(db, "echo", board.clock(), "The door crashed.")
    test_result = board.run_command("hosted", "test", "echo", "--json")
    assert test_result.json["works"]
    assert re.search("Starting Echo.*Sending a key.*Hanging up", test_result.stderr, re.DOTALL)
    assert board.read(records.list_failed_doors) == []


@pytest.mark.parametrize(
    ("output", "expected_hint"),
    [
        ("Runtime error 200 at 0A1B:0091.", "Lower `cycles`"),
        ("Runtime error 002 at 0A1B:0091.", "cannot find a file"),
        ("Unable to open DORINFO1.DEF", "cannot find its drop file"),
        ("DOOR.SYS not found!", "cannot find its drop file"),
        ("No FOSSIL driver installed", "no FOSSIL driver"),
        ("This program cannot be run in DOS mode.", "Windows program"),
        ("Not enough memory", "more DOS memory"),
        ('Bad command or filename - "d:"', "cannot change the current drive"),
    ],
)
def test_known_dos_error_gets_its_hint(board, output, expected_hint):
    write_door_config(board, "dos", kind="dos", directory="door", command="DOOR")
    door = load_doors(board)["dos"]
    assert expected_hint in find_failure_hint(door, output)
    assert find_failure_hint(door, "Reading DOOR.SYS\nFOSSIL driver found") is None


async def test_hosted_test_on_terminal_is_interactive(board):
    install_script_door(board)
    async with run_command_on_pty("hosted", "test", "echo") as sysop:
        await sysop.expect_text("Say something")
        await sysop.type_and_expect("hi\r", "Heard <hi>")
        await sysop.type_and_expect("q\r", "Echo works.")


async def test_dos_setup_shows_console_accepts_keys_and_excludes_callers(server, monkeypatch):
    monkeypatch.setattr("doorserver.hosting.service._NODE_WAIT_TIMEOUT_SECONDS", 0)
    directory = install_dos_door(server.board, nodes=2)
    async with run_command_on_pty("hosted", "setup", "dos") as sysop:
        await sysop.expect_text("C:\\>")
        await sysop.type_and_expect("mkdir madx\x7fe\rdir /w\r", "[MADE]")
        await enter_door(await server.log_in("Ada"), "Dos is busy with the sysop.")
        sysop.type_keys("exit\r")
    assert (directory / "MADE").is_dir()


async def test_nightly_command_runs_once_a_day_when_door_is_unoccupied(server):
    board = server.board

    async def run_maintenance(*options):
        return await asyncio.to_thread(board.run_command, "maintain", *options)

    directory = install_script_door(board)
    ada = await enter_door(await server.log_in("Ada"), "Say something")
    install_script_door(board, nightly=["sh", "-c", "echo night >> nights"])
    assert "Would run the nightly command of Echo." in (await run_maintenance("--dry-run")).stdout
    await run_maintenance()
    assert not (directory / "nights").exists()
    await ada.type_and_expect("q\r", "DOORS")
    await server.connection_manager.services.hosted_doors.close()
    for days in (0, 0, 1):
        board.clock.advance_time(days=days)
        await run_maintenance()
    assert (directory / "nights").read_text() == "night\n" * 2


def test_failed_nightly_command_does_not_block_other_doors(board):
    install_script_door(board, code="bad", nightly=["sh", "-c", "echo Disk on fire; exit 4"])
    directory = install_dos_door(board, nightly=["mkdir night"])
    result = board.run_command("maintain")
    assert result.exit_code == 1
    assert "status 4. Last output: Disk on fire" in result.stderr
    assert [state.door for state in board.read(records.list_failed_doors)] == ["bad"]
    assert (directory / "NIGHT").is_dir()
