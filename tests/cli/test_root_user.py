"""Tests of commands run as root in a data directory that another user owns."""

import os
import pwd
import shlex
import tempfile
from pathlib import Path

import pytest

from tests.support.commands import collect_commands
from tests.support.door_clients import DoorClients, wait_for_exit_code
from tests.support.external_programs import skip_missing_dependency
from tests.support.transports import run_checked_server

# These commands write nothing in the data directory.
READ_ONLY_COMMANDS = {
    ("config", "check"),
    ("config", "show"),
    ("deals", "verify"),
    ("drain",),
    ("solve",),
}
EXTRA_ARGUMENTS = {("board", "set"): ("--name", "One")}
SAMPLE_VALUES = {
    "GAME": "triple-take",
    "MONTH": "2027-03",
    "DATE": "2027-03-09",
    "ADDRESS": "192.0.2.9",
}


@pytest.fixture
def tmp_path():
    """Override pytest's `tmp_path` with a directory that other users can traverse."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
async def doors(tmp_path):
    async with DoorClients(tmp_path) as doors:
        yield doors


@pytest.fixture
def data_dir_owner(board):
    if os.geteuid():
        skip_missing_dependency("Changing a directory's owner requires root")
    owner = pwd.getpwnam("nobody")
    os.chown(board.data_dir, owner.pw_uid, owner.pw_gid)
    return owner


def iter_required_arguments(command):
    for parameter in command.params:
        if parameter.required:
            yield from (name for name in parameter.opts[:1] if name.startswith("--"))
            yield SAMPLE_VALUES.get(parameter.metavar, "1")


def test_commands_run_as_root_create_no_files(board, data_dir_owner, capfd):
    for command_path, command in collect_commands().items():
        if not hasattr(command, "commands"):
            arguments = (*iter_required_arguments(command), *EXTRA_ARGUMENTS.get(command_path, ()))
            exit_code, _, stderr = board.run_command(*command_path, *arguments)
            stderr += "".join(capfd.readouterr())  # `door` and `serve` write to the descriptors
            assert os.listdir(board.data_dir) == ["doorserver.toml"], command_path  # noqa: PTH208
            if command_path in READ_ONLY_COMMANDS:
                assert "root" not in stderr.split(), command_path
            else:
                assert (exit_code, "sudo -u nobody " in " ".join(stderr.split())) == (1, True), (
                    command_path,
                    stderr,
                )


async def test_suggested_sudo_command_selects_same_board(board, data_dir_owner, doors):
    variables = {"DOORSERVER_DATABASE__URL": "postgresql:///door", "PGPASSWORD": "hunter2"}
    with (doors.temp_directory / "stderr.txt").open("w+") as stderr_file:
        process = await doors.spawn_command(
            "broadcast", "Back at six", env=variables, stderr=stderr_file
        )
        assert await wait_for_exit_code(process) == 1
        stderr_file.seek(0)
        *sudo, preserve_option, program, flag, directory, command, text = shlex.split(
            stderr_file.readlines()[-1]
        )
    assert sudo == ["sudo", "-u", "nobody"]
    assert set(preserve_option.removeprefix("--preserve-env=").split(",")) >= set(variables)
    assert os.access(program, os.X_OK)
    assert [flag, directory] == ["--data-dir", str(board.data_dir)]
    assert [command, text] == ["broadcast", "Back at six"]


def test_root_owned_directory_uses_owner_of_database(board, data_dir_owner):
    os.chown(board.data_dir, 0, data_dir_owner.pw_gid)
    assert board.run_command("status").exit_code == 0
    os.chown(board.data_dir / "doorserver.db", data_dir_owner.pw_uid, data_dir_owner.pw_gid)
    assert "sudo -u nobody " in board.run_command("status").stderr


def test_owner_without_user_name_is_reported_by_uid(board, data_dir_owner):
    unused_uid = max(user.pw_uid for user in pwd.getpwall() if user.pw_uid < 60_000) + 1
    os.chown(board.data_dir, unused_uid, unused_uid)
    assert f"Run this as user {unused_uid}." in board.run_command("status").stderr


async def test_door_run_as_root_relays_to_server_and_logs_as_directory_owner(
    board, doors, data_dir_owner
):
    async with run_checked_server(board):
        await (await doors.spawn_door("Owl")).expect_text("LOBBY")
        assert (
            await wait_for_exit_code(
                await doors.spawn_command("door", doors.temp_directory / "lost/door32.sys")
            )
            == 1
        )
    log_path = board.data_dir / "doorserver.log"
    assert " refused " in log_path.read_text()
    assert (log_path.stat().st_uid, log_path.stat().st_gid) == (
        data_dir_owner.pw_uid,
        data_dir_owner.pw_gid,
    )
