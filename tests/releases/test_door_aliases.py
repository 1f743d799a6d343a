"""Tests that an upgrade keeps the DORINFO names under which doors saved their games."""

import shutil
from pathlib import Path

from doorserver.hosting.records import find_alias, get_or_create_alias
from doorserver.protocols.drop_files.writer import CallInfo, DoorIoConfig, build_drop_file
from tests.support.backups import make_sql_mutator

RELEASE_PATH = Path(__file__).with_name("1.0.0-format-0007.db")


def install_release(board, names):
    """Install the released database, with `names` as the aliases of players 1, 2 and so on."""
    path = shutil.copyfile(RELEASE_PATH, board.data_dir / "doorserver.db")
    rows = ", ".join(
        f"({player_id}, {player_id + 1}, '{name}', 'digest {player_id}')"
        for player_id, name in enumerate(names, 1)
    )
    make_sql_mutator(
        "DELETE FROM door_aliases;"
        f" INSERT INTO door_aliases (player_id, number, name, digest) VALUES {rows}"
    )(path)


def read_dorinfo_name_lines(board, player_id):
    call_info = CallInfo(board.read(find_alias, player_id), "Example", board.clock())
    return build_drop_file("DORINFO1.DEF", call_info, DoorIoConfig(1)).decode().splitlines()[6:8]


def test_upgrade_keeps_name_lines_unless_an_earlier_alias_shares_the_first_name(board):
    install_release(board, ["Night Owl", "Night Hawk", "Bartholomewtheelder"])
    assert [read_dorinfo_name_lines(board, player_id) for player_id in (1, 2, 3)] == [
        ["Night", "Owl"],
        ["Night Hawk", ""],
        ["Bartholomewtheelder", ""],
    ]


def test_new_alias_does_not_equal_the_first_name_of_an_upgraded_alias(board):
    install_release(board, ["Night Owl"])
    assert board.write(get_or_create_alias, board.ensure_player("Night")).name == "Night 2"
