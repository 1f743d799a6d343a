"""Door configuration files, drop files, aliases and usage records."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from doorserver.db.models import DoorAlias, Player
from doorserver.hosting import records
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.protocols.drop_files.writer import (
    DROP_FILE_FORMATS,
    Alias,
    CallInfo,
    DoorIoConfig,
    build_drop_file,
)
from tests.support.drop_files import read_drop_file

VALID_DOOR_TOML = (
    'name = "Café"\nkind = "native"\ndirectory = "/srv/door"\ncommand = ["./go", "{node}"]\n'
)
DROP_FILE_LINE_COUNTS = {"DOOR32.SYS": 11, "DOOR.SYS": 52, "DORINFO1.DEF": 13, "CHAIN.TXT": 32}
DROP_FILE_LINE_COUNTS |= {"DOORFILE.SR": 8, "BBSDEV.DRP": 19}


def write_and_load_catalog(board, **files):
    (board.data_dir / "hosted").mkdir(exist_ok=True)
    for code, text in files.items():
        data = text if isinstance(text, bytes) else text.encode()
        (board.data_dir / "hosted" / f"{code}.toml").write_bytes(data)
    return load_door_catalog(board.installation.settings)


@pytest.mark.parametrize(
    "contents",
    [
        VALID_DOOR_TOML.replace("\n", "\r\n").encode("utf-8-sig"),
        VALID_DOOR_TOML.encode("utf-16"),
        VALID_DOOR_TOML.encode("cp1252") + b"\x1a",
        VALID_DOOR_TOML.replace("native", " Native ")
        + 'encoding = "CP437"\nio = "PTY"\nnodes = "1"',
    ],
)
def test_door_file_loads_identically_in_any_encoding_or_case(board, contents):
    doors = write_and_load_catalog(board, clean=VALID_DOOR_TOML, SAVED=contents).doors
    assert doors["saved"].model_dump() == doors["clean"].model_dump()
    assert doors["saved"].name == "Café"


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (
            VALID_DOOR_TOML + "node = 2",
            "line 5: a native door has no setting node. Did you mean nodes?",
        ),
        (VALID_DOOR_TOML + "nodes = 0", "line 5: nodes cannot be 0"),
        (VALID_DOOR_TOML + 'drop_file = "DOOR33.SYS"', "Did you mean DOOR32.SYS?"),
        (VALID_DOOR_TOML + 'lock_files = ["../x"]', "inside the door's directory"),
        (
            VALID_DOOR_TOML + '[[bulletins]]\ntitle = "Top"',
            "line 5: each [[bulletins]] table needs",
        ),
        (
            VALID_DOOR_TOML + '[[bulletins]]\ntitle = "Top"\nfile = "../x"',
            "inside the door's directory",
        ),
        (VALID_DOOR_TOML + f'category = "{"x" * 21}"', "line 5: category cannot be"),
        (VALID_DOOR_TOML + 'read = ["/srv/door/art"]', "line 5: read is for paths outside"),
        (VALID_DOOR_TOML.replace("native", "dos").replace("./go", r"cd \bre"), "in single quotes"),
        (VALID_DOOR_TOML.replace("/srv/door", r"doors\tw2002"), "in single quotes"),
        (VALID_DOOR_TOML + "io = socket", "line 5"),
        (VALID_DOOR_TOML.replace("{node}", "{alias}"), "there is no placeholder {alias}"),
        (
            VALID_DOOR_TOML.replace('["./go", "{node}"]', '"./go; rm x"'),
            "line 4: command cannot be",
        ),
        (VALID_DOOR_TOML.replace("native", "nativ"), "line 2: kind should be"),
        (VALID_DOOR_TOML.replace("Café", "\\u001b[2J"), "line 1: name cannot be"),
        (VALID_DOOR_TOML.replace("/srv/door", "/"), "line 3: directory contains the board's data"),
        (VALID_DOOR_TOML.replace('name = "Café"', ""), "a native door needs name"),
    ],
)
def test_invalid_door_file_reports_error_and_other_doors_load(board, text, expected_error):
    doors, errors = write_and_load_catalog(board, good=VALID_DOOR_TOML, bad=text)
    assert list(doors) == ["good"]
    assert "bad.toml" in errors["bad"]
    assert expected_error in errors["bad"]


def test_symlink_loop_directory_does_not_prevent_other_doors_loading(board):
    (board.data_dir / "loop").symlink_to("loop")
    assert (
        "good"
        in write_and_load_catalog(
            board, good=VALID_DOOR_TOML, bad=VALID_DOOR_TOML.replace("/srv/door", "loop")
        ).doors
    )


def test_invalid_secret_is_omitted_from_error_message(board):
    remote_door_toml = 'name = "A"\nkind = "remote"\nhost = "h"\nport = 1\nprotocol = "rlogin"\n'
    error = write_and_load_catalog(board, link=remote_door_toml + "secret = 8675309").errors["link"]
    assert "line 6: secret is invalid" in error
    assert "8675309" not in error.partition("line 6")[2]


@pytest.mark.parametrize("name", DROP_FILE_FORMATS)
@pytest.mark.parametrize(("alias", "supports_ansi"), [("Zoë van Dijk", True), ("Bo Bo", False)])
def test_drop_file_has_expected_line_count_and_round_trips(
    board, tmp_path, name, alias, supports_ansi
):
    call_info = replace(CallInfo(Alias(alias, 7), "Example", board.clock()), minutes_left=42)
    data = build_drop_file(
        name,
        replace(call_info, supports_ansi=supports_ansi),
        DoorIoConfig(3, socket_handle=3 if supports_ansi else 0),
    )
    assert data.count(b"\n") == DROP_FILE_LINE_COUNTS[name]
    (tmp_path / name).write_bytes(data)
    drop_file = read_drop_file(tmp_path / name, now=board.clock())
    assert (drop_file.alias, drop_file.ansi, drop_file.time_left) == (
        alias,
        supports_ansi,
        timedelta(minutes=42),
    )
    assert drop_file.user_number == (None if name in ("DORINFO1.DEF", "DOORFILE.SR") else "7")


def create_alias_for_handle(board, handle):
    player_id = board.ensure_player(f"p{board.read(lambda db: db.query(Player).count())}")
    board.write(lambda db: setattr(db.get(Player, player_id), "handle", handle))
    return board.write(records.get_or_create_alias, player_id)


def test_similar_handles_get_distinct_aliases(multi_backend_board):
    handles = ["Zoë", "ZOE", "z.o.e", "Иван", "Пётр", "[ABCDEFGH]Bartholomew I"]
    handles += ["[ABCDEFGH]Bartholomew II", "../`4x|07", "Sysop!"]
    aliases = [create_alias_for_handle(multi_backend_board, handle) for handle in handles]
    assert [alias.name for alias in aliases] == [
        *("Zoë", "ZOE 2", "z.o.e 3", "Player", "Player 2"),
        *("(ABCDEFGH)Bartholome", "(ABCDEFGH)Bartholo 2", "4x07", "Sysop 2"),
    ]
    assert [alias.number for alias in aliases] == list(range(2, 11))


def test_alias_survives_rename_and_is_not_reused_after_deletion(board):
    player_id = board.ensure_player("Ada")
    original_alias = board.write(records.get_or_create_alias, player_id)
    assert board.run_command("user", "rename", "Ada", "Grace").exit_code == 0
    assert board.write(records.get_or_create_alias, player_id) == original_alias == Alias("Ada", 2)
    assert board.run_command("user", "delete", "Grace", "--yes").exit_code == 0
    assert board.read(lambda db: db.get(DoorAlias, player_id).name) == ""
    assert board.write(records.get_or_create_alias, board.ensure_player("Ada")) == Alias("Ada 2", 3)


def test_usage_and_nightly_runs_are_stored_in_both_backends(multi_backend_board):
    board = multi_backend_board
    player_id = board.ensure_player("Ada")
    today = board.clock().date()
    for day, seconds in [(today - timedelta(days=1), 500), (today, 30), (today, 12)]:
        board.write(records.add_door_usage, "echo", player_id, day, seconds, 1, board.clock())
    assert board.read(records.read_seconds_used, player_id, today) == {"echo": 42}
    assert json.dumps(board.read(records.read_visit_counts)) == '{"echo": 3}'
    assert [board.write(records.claim_nightly_run, "echo", today) for _ in range(2)] == [
        True,
        False,
    ]
