"""Board callers that release 1.0.0 stored resolve to the same players after migration."""

import shutil
from pathlib import Path

import pytest

from tests.support.backups import make_sql_mutator
from tests.support.drop_files import resolve_door32_player, submit_drop_file

pytestmark = [pytest.mark.quick, pytest.mark.lowest]

RELEASES_DIRECTORY = Path(__file__).parent
SAMPLES_DIRECTORY = RELEASES_DIRECTORY.parent / "protocols" / "drop_file_samples"

# Players as release 1.0.0 stored them. Each sample file has its own board. The home board has
# user 999999, two ordinary users, and an alias used by three.
SAMPLE_PLAYERS = {
    "stdio-lf/DOOR32.SYS": ("Night Owl", "12"),
    "false-socket/door32.sys": ("Renée", "7"),
    "no-ansi/door32.sys": ("teletype", "3"),
    "full/DOOR.SYS": ("Card Shark", "21"),
    "short/door.sys": ("Test Caller", "21"),
    "padded/DOOR.SYS": ("Test Caller", "21"),
    "two-names/DORINFO1.DEF": ("NIGHT OWL", None),
    "repeated-name/dorinfoa.def": ("Magpie", None),
    "padded-time/CHAIN.TXT": ("MAGPIE", "5"),
    "utf8/BBSDEV.DRP": ("Zoë", "u-8841"),
}
LONG_ALIAS = "[x]A very long alias indeed"
HOME_PLAYERS = [
    ("Vole", "999999", "vole"),
    ("Heron", "2", "heron"),
    ("Stoat", "3", "stoat"),
    ("Owl", "7", None),
    ("[HOME]Owl", "8", None),
    ("[HOME]Owl 2", "9", "owl"),
    # A truncated alias used by two players, and one that looks like a manually edited line.
    ("(x)A very long ali..", "13", None),
    ("[HOME](x)A very long ali..", "14", LONG_ALIAS.lower()),
    ('"Ace"', "15", '"ace"'),
    # The sysop renamed these two, and their aliases were then reused. The first was Hare.
    ("Polite", "20", None),
    ("Mannerly", "21", None),
    ("Hare", "22", "hare"),
]


def generate_legacy_inserts():
    boards = {"HOME": HOME_PLAYERS} | {
        f"B{index}": [(f"[B{index}]{alias}", number, alias.lower())]
        for index, (alias, number) in enumerate(SAMPLE_PLAYERS.values())
    }
    for board_id, (tag, players) in enumerate(boards.items(), 100):
        yield f"""INSERT INTO boards (id, tag, allow, name_field, added_at)
            VALUES ({board_id}, '{tag}', '[]', 2, 0);"""
        for handle, number, alias in players:
            identity_values = ", ".join(f"'{text}'" if text else "NULL" for text in (number, alias))
            yield f"""INSERT INTO players (handle, folded, status, muted, preferences, joined_at,
                board_id, board_user, board_alias)
                VALUES ('{handle}', '{handle.lower()}', 'active', 0, '{{}}', 1,
                {board_id}, {identity_values});"""


def test_drop_files_resolve_to_same_players_after_migration(board):
    database = shutil.copyfile(RELEASES_DIRECTORY / "1.0.0.db", board.data_dir / "doorserver.db")
    make_sql_mutator("".join(generate_legacy_inserts()))(database)
    initial_users = board.run_command("user", "list", "--json").json

    for _ in range(2):
        for index, (sample, (alias, _number)) in enumerate(SAMPLE_PLAYERS.items()):
            player = submit_drop_file(
                board, (SAMPLES_DIRECTORY / sample).read_bytes(), sample, f"B{index}"
            ).player
            assert player.handle == f"[B{index}]{alias}"
    for number, handle in ((7, "Owl"), (8, "[HOME]Owl"), (9, "[HOME]Owl 2")):
        assert resolve_door32_player(board, "Owl", number, f"Person {number}").handle == handle
    assert resolve_door32_player(board, "Vole", 999999, "Ann").handle == "Vole"
    assert resolve_door32_player(board, "Stoat", 3, "Ben").handle == "Stoat"
    assert resolve_door32_player(board, LONG_ALIAS, 13, "Cat").handle == "(x)A very long ali.."
    assert resolve_door32_player(board, '"Ace"', 15, "Dan").handle == '"Ace"'
    assert board.run_command("user", "list", "--json").json == initial_users


def test_player_without_stored_alias_is_not_matched_to_another_caller(board):
    database = shutil.copyfile(RELEASES_DIRECTORY / "1.0.0.db", board.data_dir / "doorserver.db")
    make_sql_mutator("".join(generate_legacy_inserts()))(database)

    assert resolve_door32_player(board, "Polite", 0).handle == "[HOME]Polite"
    assert resolve_door32_player(board, "Hare", 20, "Eve").handle == "[HOME]Hare"
    assert resolve_door32_player(board, "Hare", 22, "Fay").handle == "Hare"
    assert resolve_door32_player(board, "Newt", 21, "Gil").joined_at.year == 2027
    assert "user merge Newt Mannerly" in board.run_command("status", "--json").stdout
