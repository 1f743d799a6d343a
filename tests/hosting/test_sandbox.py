"""The sandbox's guarantees, checked by a door against files and a server that the test creates."""

import os
import socket

import pytest

from doorserver.hosting import sandbox
from doorserver.hosting.runners import serial_ports
from tests.support.hosting import (
    enter_door,
    get_door_failure_logs,
    install_dos_door,
    install_script_door,
)


async def run_door_script(server, script, **door_settings):
    install_script_door(
        server.board,
        f"({script}) 2>/dev/null; echo Finished; read",
        code="a",
        key="A",
        **door_settings,
    )
    return (await enter_door(await server.log_in("Ada"), "Finished", key="a")).text


def build_read_probe_script(**paths):
    return "; ".join(f"grep -qs . {path} && echo sees-{name}" for name, path in paths.items())


@pytest.fixture
def probe_paths(board, tmp_path):
    other_directory = install_script_door(board, code="other")
    (tmp_path / "shared.txt").write_text("shared")
    return {
        "own": "door",
        "drop": "$1",
        "system": "/usr/bin/env",
        "database": board.data_dir / "doorserver.db",
        "settings": board.data_dir / "doorserver.toml",
        "doorfile": board.data_dir / "hosted" / "other.toml",
        "other": other_directory / "door",
        "shared": tmp_path / "shared.txt",
    }


def parse_readable_names(text):
    return {word.removeprefix("sees-") for word in text.split() if word.startswith("sees-")}


async def test_sandboxed_door_reads_only_own_and_system_files(server, probe_paths):
    assert parse_readable_names(
        await run_door_script(server, build_read_probe_script(**probe_paths))
    ) == {"own", "drop", "system"}


async def test_read_grant_of_parent_directory_still_masks_board_and_other_doors(
    server, probe_paths, tmp_path
):
    text = await run_door_script(
        server, build_read_probe_script(**probe_paths), read=[str(tmp_path)]
    )
    assert parse_readable_names(text) == {"own", "drop", "system", "shared"}


async def test_granted_symlink_inside_another_grant_keeps_private_paths_masked(
    server, probe_paths, tmp_path
):
    outer_directory = tmp_path / "outer"
    outer_directory.mkdir()
    (outer_directory / "current").symlink_to(tmp_path)
    names = ("database", "settings", "other", "shared")
    script = build_read_probe_script(
        **{
            name: outer_directory / "current" / probe_paths[name].relative_to(tmp_path)
            for name in names
        }
    )
    text = await run_door_script(
        server, script, read=[str(outer_directory), str(outer_directory / "current")]
    )
    assert parse_readable_names(text) == {"shared"}


async def test_granted_symlink_inside_masked_directory_is_readable(server, probe_paths, tmp_path):
    link = server.board.data_dir / "news"
    link.symlink_to(probe_paths["shared"])
    text = await run_door_script(
        server, build_read_probe_script(news=link), read=[str(tmp_path), str(link)]
    )
    assert parse_readable_names(text) == {"news"}


async def test_unsandboxed_door_reads_all_files(server, probe_paths):
    assert parse_readable_names(
        await run_door_script(server, build_read_probe_script(**probe_paths), sandbox=False)
    ) == set(probe_paths)


async def test_door_writes_only_to_own_directory_and_write_grants(server, tmp_path):
    for name in ("readable", "writable"):
        (tmp_path / name).mkdir()
    grants = {"read": [str(tmp_path / "readable")], "write": [str(tmp_path / "writable")]}
    paths = f"saved {tmp_path}/readable/x {tmp_path}/writable/x {tmp_path}/x"
    script = f"touch {paths}; [ -w /usr ] || echo ro"
    assert "ro" in (await run_door_script(server, script, **grants)).split()
    written_paths = {path for name in ("x", "saved") for path in tmp_path.rglob(name)}
    assert written_paths == {tmp_path / "writable" / "x", tmp_path / "doors" / "a" / "saved"}


@pytest.mark.parametrize("is_sandboxed", [True, False])
async def test_door_inherits_no_server_environment_or_descriptors(
    server, monkeypatch, is_sandboxed
):
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    text = await run_door_script(server, "env; echo open $(ls /proc/self/fd)", sandbox=is_sandboxed)
    assert "TERM=ansi" in text
    assert "hunter2" not in text
    assert "Ada" not in text
    assert "open 0 1 2 3\n" in text  # 3 is the directory that ls opened


async def test_sandboxed_door_sees_no_other_process_and_has_no_capabilities(server):
    text = await run_door_script(
        server, f"[ -e /proc/{os.getpid()} ] || echo alone; grep CapEff /proc/$$/status"
    )
    assert text.split()[:3] == ["alone", "CapEff:", "0000000000000000"]


@pytest.mark.parametrize(("network", "expected"), [(False, "refused"), (True, "connected")])
async def test_network_is_reachable_only_if_granted(server, network, expected):
    script = f"(: </dev/tcp/127.0.0.1/{server.ports['telnet']}) && echo connected || echo refused"
    assert expected in await run_door_script(server, script, network=network)


@pytest.mark.parametrize(
    ("limit", "script"),
    [
        ({"file_size_mb": 1}, "exec head -c 2000000 /dev/zero > big"),
        (
            {"memory_mb": 32},
            "for n in 1 2 3; do (head -c 20M /dev/zero; sleep 99) | tail -c 20M & done; wait",
        ),
        ({"processes": 4, "sandbox": False}, "for n in {1..9}; do sleep 99 & done; wait"),
    ],
)
async def test_door_exceeding_limit_is_terminated(server, caplog, limit, script):
    install_script_door(server.board, f"echo Ready; {script}", **limit)
    await enter_door(await server.log_in("Ada"), "Echo stopped unexpectedly.")
    assert f"exceeding {next(iter(limit))}" in get_door_failure_logs(caplog)[0]


async def test_resource_limits_are_set_as_rlimits(server):
    text = await run_door_script(
        server, "ulimit -d; ulimit -u; ulimit -c", memory_mb=20, processes=9
    )
    assert text.split()[:3] == ["20480", "10", "0"]


async def test_sandbox_failure_is_logged_and_door_does_not_run(
    server, caplog, monkeypatch, tmp_path
):
    directory = install_script_door(server.board, "touch ran; echo Running; read")
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setattr(sandbox, "PROGRAM_SEARCH_PATH", f"{tmp_path}:{sandbox.PROGRAM_SEARCH_PATH}")
    ada = await enter_door(await server.log_in("Ada"), "Echo could not be opened.")
    assert "The sandbox cannot start (bwrap: No permissions)" in get_door_failure_logs(caplog)[0]
    assert "sandbox = false" in get_door_failure_logs(caplog)[0]
    assert not (directory / "ran").exists()
    install_script_door(server.board, "echo Running; read", sandbox=False)
    await ada.type_and_expect("\r", "LOBBY")
    await enter_door(ada, "Running")


def test_symlink_in_door_writable_directory_is_rejected(board, tmp_path):
    (install_script_door(board, code="other") / "scores").symlink_to(board.data_dir)
    (install_dos_door(board, fossil="BNU.COM") / "BNU.COM").symlink_to(
        board.data_dir / "doorserver.toml"
    )
    install_script_door(board, code="reader", read=[str(tmp_path / "doors" / "other" / "scores")])
    (tmp_path / "link").symlink_to(tmp_path / "doors")
    install_script_door(board, code="trusted", read=[str(tmp_path / "link")])
    install_script_door(board, code="typo", read=[str(tmp_path / "missing")])
    problems = {
        row["code"]: row["problem"] for row in board.run_command("hosted", "list", "--json").json
    }
    assert "is a link in the door's directory" in problems["dos"]
    assert "follows a link that a door can change" in problems["reader"]
    assert problems["trusted"] is None
    assert "read or write setting does not exist" in problems["typo"]


def test_serial_port_connection_from_another_user_is_closed(monkeypatch):
    own_uid = os.getuid()
    uids = iter([own_uid + 1, own_uid])  # so the first client appears to be another user
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname(), 30) as other_user_socket,
        socket.create_connection(listener.getsockname(), 30) as dosbox_socket,
    ):
        monkeypatch.setattr(os, "getuid", lambda: next(uids, own_uid))
        with serial_ports.accept_from_same_user(listener) as connection:
            assert connection.getpeername() == dosbox_socket.getsockname()
        assert other_user_socket.recv(1) == b""
