"""Tests that run the recipes from `board add`, as far as is possible without a real BBS."""

import json
import re
import shlex

import pytest

from tests.support.door_clients import BOARD_SECRET, DoorClients, write_door32
from tests.support.terminal import TerminalClient
from tests.support.transports import ENABLED, run_checked_server


def get_recipe_lines(board, transport):
    recipes = board.run_command("board", "recipes", "ABC", "--json").json
    return next(recipe["lines"] for recipe in recipes if recipe["way"] == transport)


def test_board_add_prints_every_recipe_without_secret(board):
    board.update_settings(connect={"enabled": True, "host": "::", "port": 5514})
    stdout = board.run_command("board", "add", "ABC", "--secret-stdin", stdin=BOARD_SECRET).stdout
    for fragment in (
        "--board ABC",
        "--host-key SHA256:",
        '"door_party"',
        "-c SECRET -s [ABC] -s %a",
    ):
        assert fragment in stdout
    assert "SSH is off" in stdout and "--connect is off" not in stdout
    assert BOARD_SECRET not in stdout and "goldmine" not in stdout
    assert (
        "[2001:db8::1]:5514"
        in board.run_command("board", "recipes", "abc", "--host", "2001:db8::1").stdout
    )


async def test_script_and_enigma_recipes_open_lobby(board, tmp_path):
    board.run_command("board", "add", "ABC", "--secret-stdin", stdin=BOARD_SECRET)
    (tmp_path / "secret").write_text(BOARD_SECRET)
    async with run_checked_server(board, connect=ENABLED) as server, DoorClients(tmp_path) as doors:
        board.update_settings(connect={"port": server.ports["connect"]})
        _, _, *script = shlex.split(get_recipe_lines(board, "connect")["Script"])
        entry = json.loads(get_recipe_lines(board, "door")["ENiGMA"].partition(": ")[2])
        for number, arguments in enumerate((script, entry["config"]["args"]), 1):
            drop_file_path = write_door32(tmp_path, f"Owl {number}", number)
            substitutions = {
                "$@": drop_file_path,
                "{dropFilePath}": drop_file_path,
                "/etc/doorserver/secret": tmp_path / "secret",
            }
            terminal = await doors.spawn_command(
                *(substitutions.get(argument, argument) for argument in arguments)
            )
            await terminal.expect_text("LOBBY", f"[ABC]Owl {number}")
        assert sorted(caller.transport for caller in server.connection_manager.calls) == [
            "connect",
            "door",
        ]


@pytest.mark.parametrize("options", ["", "--name-field 1", "--name-field 1 --allow 127.0.0.1"])
async def test_synchronet_rlogin_recipe_matches_name_field(board, options):
    board.run_command("board", "add", "ABC", "--secret-stdin", *options.split(), stdin=BOARD_SECRET)
    arguments = get_recipe_lines(board, "rlogin")["Synchronet"].split()[3:]
    fields = {"-c": "", "-s": ""}
    for flag, value in zip(arguments[::2], arguments[1::2], strict=True):
        fields[flag] += {"SECRET": BOARD_SECRET, "%a": "Owl"}.get(value, value)
    async with run_checked_server(board, rlogin=ENABLED) as server:
        terminal = await TerminalClient.connect(server.ports["rlogin"], telnet=False)
        server.terminals.append(terminal)
        terminal.send("\0{-c}\0{-s}\0ansi\0".format_map(fields).encode())
        await terminal.expect_text("LOBBY", "[ABC]Owl")


def test_enigma_entries_have_the_distinct_names_of_the_sample_menu(board):
    output = board.run_command("board", "add", "ABC", "--secret-stdin", stdin="open sesame").stdout
    names = re.findall(r"ENiGMA: +(\w+):", output)
    assert names == ["doorCardRoom", "doorCardRoomConnect", "doorCardRoomLink"]
    output = board.run_command("board", "add", "XYZ", "--allow", "127.0.0.1").stdout
    assert re.findall(r"ENiGMA: +(\w+):", output) == ["doorCardRoom", "doorCardRoomRlogin"]
