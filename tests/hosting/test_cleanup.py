"""However a visit ends, the door has time to save, and no process or lock file remains."""

import asyncio

import pytest

from doorserver.hosting import records
from doorserver.utils.clock import read_system_clock
from tests.support.board import wait_until
from tests.support.hosting import (
    enter_door,
    find_pids_in_directory,
    install_dos_door,
    install_script_door,
)
from tests.support.process import spawn_server
from tests.support.terminal import TerminalClient

# The game is a child of a wrapper script that exits on SIGHUP, and it saves slowly.
SLOW_SAVE_SCRIPT = """
touch inuse.flg
bash -c 'trap "" HUP; echo Ready; read; sleep 0.5; echo game > saved'
true
"""
SIGNAL_IGNORING_SCRIPT = """
trap '' HUP TERM
touch inuse.flg
(setsid sleep 999 </dev/null >/dev/null 2>&1 &)
echo Ready; sleep 999
"""
with_and_without_sandbox = pytest.mark.parametrize("is_sandboxed", [True, False])


async def wait_for_cleanup(directory):
    await wait_until(
        lambda: not find_pids_in_directory(directory) and not (directory / "inuse.flg").exists()
    )


@pytest.mark.parametrize(
    ("disconnect_cause", "is_sandboxed"),
    [("hang-up", True), ("hang-up", False), ("kick", True), ("stop", True)],
)
async def test_disconnect_lets_door_save_before_termination(board, disconnect_cause, is_sandboxed):
    directory = install_script_door(
        board, SLOW_SAVE_SCRIPT, lock_files=["INUSE.FLG"], sandbox=is_sandboxed, grace_seconds=20
    )
    async with board.seed_month().run_server() as server:
        ada = await enter_door(await server.log_in("Ada"), "Ready")
        assert find_pids_in_directory(directory)
        if disconnect_cause == "hang-up":
            await ada.close()
            await wait_for_cleanup(directory)
        elif disconnect_cause == "kick":
            assert (await asyncio.to_thread(board.run_command, "kick", "Ada")).exit_code == 0
            await ada.expect_disconnect()
            await wait_for_cleanup(directory)
    assert not find_pids_in_directory(directory)
    assert sorted(path.name for path in directory.iterdir()) == ["door", "saved"]


async def test_time_limit_lets_door_save_before_termination(server):
    board = server.board
    directory = install_script_door(
        board, SLOW_SAVE_SCRIPT, lock_files=["INUSE.FLG"], minutes_per_day=1, grace_seconds=20
    )
    board.write(
        records.add_door_usage,
        "echo",
        board.ensure_player("Ada"),
        board.clock().date(),
        57,
        1,
        board.clock(),
    )
    await enter_door(await server.log_in("Ada"), "Your time in Echo is up")
    await server.connection_manager.services.hosted_doors.close()
    assert sorted(path.name for path in directory.iterdir()) == ["door", "saved"]


async def test_unremovable_files_in_node_directory_are_cleaned_before_reuse(server, tmp_path):
    symlink_target = tmp_path / "symlink-target"
    symlink_target.mkdir(mode=0o500)
    create_files_script = f"ln -s {symlink_target} link; mkdir -p {'d/' * 1500}; chmod 0 d ."
    install_script_door(
        server.board, f"cd /node; echo Holds $(ls).; {create_files_script}; echo Ready; read"
    )
    ada = await enter_door(await server.log_in("Ada"), "Ready")
    await ada.type_and_expect("\r", "DOORS")
    await ada.type_and_expect("1", "Holds DOOR32.SYS door32.sys.", "Ready")
    assert symlink_target.stat().st_mode & 0o777 == 0o500


@with_and_without_sandbox
async def test_door_that_ignores_signals_and_detaches_is_killed(server, is_sandboxed):
    door_settings = {"lock_files": ["INUSE.*"], "sandbox": is_sandboxed, "grace_seconds": 0.1}
    directory = install_script_door(server.board, SIGNAL_IGNORING_SCRIPT, **door_settings)
    await (await enter_door(await server.log_in("Ada"), "Ready")).close()
    await enter_door(await server.log_in("Ada"), "Ready")  # waits for the first visit to end
    await server.terminals[-1].close()
    await wait_for_cleanup(directory)


@with_and_without_sandbox
async def test_background_processes_are_killed_when_door_exits(server, is_sandboxed):
    directory = install_script_door(
        server.board, "setsid sleep 999 & echo Ready; read", sandbox=is_sandboxed
    )
    ada = await enter_door(await server.log_in("Ada"), "Ready")
    await ada.type_and_expect("\r", "DOORS")
    assert not find_pids_in_directory(directory)


async def test_lock_files_are_removed_after_last_exit_without_following_symlinks(server, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "inuse.flg").touch()
    script = f"touch inuse.flg; ln -sfn {tmp_path}/elsewhere data; echo Ready; read"
    directory = install_script_door(
        server.board, script, nodes=2, lock_files=["INUSE.FLG", "data/inuse.flg"]
    )
    ada, grace = [await enter_door(await server.log_in(name), "Ready") for name in ("Ada", "Grace")]
    await ada.type_and_expect("\r", "DOORS")
    await server.connection_manager.services.hosted_doors.close()
    assert (directory / "inuse.flg").exists()
    await grace.type_and_expect("\r", "DOORS")
    await wait_for_cleanup(directory)
    assert (tmp_path / "elsewhere" / "inuse.flg").exists()


async def test_killed_server_leaves_no_door_process_or_lock(board):
    lock_settings = {"lock_files": ["INUSE.FLG"]}
    script = "[ -e inuse.flg ] && exit 1\n"
    directories = [
        install_script_door(
            board, script + SIGNAL_IGNORING_SCRIPT, "a", **lock_settings, grace_seconds=0.1
        ),
        install_script_door(
            board,
            script + SIGNAL_IGNORING_SCRIPT,
            "b",
            **lock_settings,
            grace_seconds=0.1,
            sandbox=False,
        ),
        install_script_door(
            board, script + SLOW_SAVE_SCRIPT, "c", **lock_settings, grace_seconds=20
        ),
        install_dos_door(board, "d", grace_seconds=20),
    ]
    board.clock.now = read_system_clock()
    board.seed_month()
    terminals = []
    async with spawn_server() as (process, port, _):
        for key, greeting in zip("1234", ["Ready"] * 3 + ["DOS door"], strict=True):
            board.ensure_player(f"Player{key}")
            terminals.append(await (await TerminalClient.connect(port)).log_in(f"Player{key}"))
            await enter_door(terminals[-1], greeting, key=key)
        process.kill()
        await wait_until(lambda: not any(map(find_pids_in_directory, directories)))
    for terminal in terminals:
        await terminal.close()
    assert (directories[2] / "saved").exists()
    assert (directories[3] / "SAVED.TXT").exists()
    async with board.run_server() as server:
        await enter_door(await server.log_in("Grace"), "Ready")
