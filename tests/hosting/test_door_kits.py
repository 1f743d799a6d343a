"""The drop files and environment that door kits and language runtimes depend on."""

from datetime import UTC, datetime

import pytest

from doorserver.hosting import sandbox
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.hosting.runners import process
from doorserver.protocols.drop_files.writer import (
    DROP_FILE_FORMATS,
    Alias,
    CallInfo,
    DoorIoConfig,
    build_drop_file,
    get_drop_file_name,
    write_drop_files,
)
from tests.support.hosting import enter_door, install_script_door

NOW = datetime(2027, 3, 9, tzinfo=UTC)
CALL_INFO = CallInfo(Alias("Ada", 2), "Example", NOW)


@pytest.mark.parametrize("name", DROP_FILE_FORMATS)
@pytest.mark.parametrize("is_dos", [True, False])
def test_line_ending_is_crlf_for_dos_and_bbsdev_and_otherwise_lf(name, is_dos):
    data = build_drop_file(name, CALL_INFO, DoorIoConfig(1, uses_serial_port=is_dos))
    expected_count = data.count(b"\n") if is_dos or name == "BBSDEV.DRP" else 0
    assert data.count(b"\r\n") == data.count(b"\r") == expected_count


@pytest.mark.parametrize(
    ("io_config", "expected_port"),
    [
        (DoorIoConfig(1, uses_serial_port=True), b"COM1:"),
        (DoorIoConfig(1, socket_handle=3), b"COM0:SOCKET3"),
        (DoorIoConfig(1), b"COM0:STDIO"),
    ],
)
def test_door_sys_names_the_channel_to_the_caller(io_config, expected_port):
    assert build_drop_file("DOOR.SYS", CALL_INFO, io_config).splitlines()[0] == expected_port


@pytest.mark.parametrize(
    ("node", "expected_suffixes"),
    [(1, "1"), (2, "12"), (10, "10A"), (11, "1AB"), (36, "1Z"), (255, "1")],
)
def test_dos_dorinfo_is_written_under_each_per_node_name(tmp_path, node, expected_suffixes):
    write_drop_files(tmp_path, "dorinfo1.def", CALL_INFO, DoorIoConfig(node, uses_serial_port=True))
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {f"DORINFO{suffix}.DEF" for suffix in ("", *expected_suffixes)}
    assert get_drop_file_name("DORINFO1.DEF", node) in names


def test_native_dorinfo_is_written_in_each_letter_case(tmp_path):
    write_drop_files(tmp_path, "DORINFO1.DEF", CALL_INFO, DoorIoConfig(12))
    names = {path.name for path in tmp_path.iterdir()}
    assert names >= {"DORINFO12.DEF", "DORINFOC.DEF", "dorinfoC.def", "dorinfoc.def"}


def test_similar_aliases_differ_within_16_characters_of_dorinfo_first_name():
    names = ["Zoë", "Zoë 2", "Zoë van Dijk", "(ABCDEFGH)Bartholome", "(ABCDEFGH)Bartholo 2"]
    names.append("(ABCDEFGH)Bartho")
    name_lines = [
        build_drop_file(
            "DORINFO1.DEF", CallInfo(Alias(name, number), "Example", NOW), DoorIoConfig(1)
        )
        .decode("cp437")
        .splitlines()[6:8]
        for number, name in enumerate(names, 7)
    ]
    first_names = [*names[:3], "(ABCDEFGH)Bar#10", "(ABCDEFGH)Bar#11", "(ABCDEFGH)Bartho"]
    assert name_lines == [[first_name, ""] for first_name in first_names]


async def test_second_node_gets_its_own_dorinfo_name_in_both_cases(server):
    script = 'echo "$1 <$(sed -n 7p /node/dorinfo2.def)>"; read'
    install_script_door(server.board, script, drop_file="DORINFO1.DEF", nodes=2)
    await enter_door(await server.log_in("Ada"), "/node/DORINFO1.DEF <>")
    await enter_door(await server.log_in("Grace"), "/node/DORINFO2.DEF <Grace>")


async def test_sandboxed_door_resolves_its_user_group_and_host_name(server):
    script = (
        'echo "$(whoami) $(id -gn) $USER $LOGNAME users=$(wc -l < /etc/passwd)";'
        '[ ~door = "$HOME" ] && echo Home; getent hosts door;'
        'echo "dotnet=$DOTNET_EnableWriteXorExecute"; read'
    )
    install_script_door(server.board, script)
    await enter_door(
        await server.log_in("Ada"), "door door door door users=1", "Home", "127.0.0.1", "dotnet=0"
    )


async def test_zone_missing_from_the_system_is_passed_as_posix_rule(board, monkeypatch, tmp_path):
    monkeypatch.setattr(process, "SYSTEM_ZONEINFO_DIRECTORY", tmp_path)
    board.update_settings(board={"timezone": "US/Pacific"})
    install_script_door(board, 'echo "$TZ $(date -d @1800000000 +%z)"; read')
    async with board.seed_month().run_server() as server:
        await enter_door(await server.log_in("Ada"), "PST8PDT,M3.2.0,M11.1.0 -0800")


@pytest.mark.parametrize(("release", "expected"), [("5.10.0-33-amd64", False), ("5.14.0", True)])
def test_nproc_is_set_only_if_kernel_counts_it_per_namespace(board, monkeypatch, release, expected):
    install_script_door(board, processes=9)
    monkeypatch.setattr(sandbox.platform, "release", lambda: release)
    door = load_door_catalog(board.installation.settings).doors["echo"]
    assert ("--nproc=10" in sandbox.build_prlimit_command(door)) == expected
