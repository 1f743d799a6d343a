"""Matching of drop file callers to players when user numbers and aliases are ambiguous."""

import logging
import shlex
from pathlib import Path

import pytest

from doorserver.community.notices import list_unread_notices
from doorserver.terminal.charsets import Charset
from doorserver.utils.errors import RequestError
from tests.support.drop_files import build_door32, resolve_door32_player, submit_drop_file

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "protocols" / "drop_file_samples"


@pytest.fixture(autouse=True)
def info_log(caplog):
    caplog.set_level(logging.INFO, "doorserver")
    return caplog


def list_warnings(board):
    return board.run_command("status", "--json").json["warnings"]


def list_handles(board):
    return [row["player"] for row in board.run_command("user", "list", "--json").json]


@pytest.mark.parametrize(
    ("first_fields", "second_fields"),
    [
        (("Owl", 1, "", "Mystic 1.12"), ("Lark", 1, "", "Synchronet 3.20")),
        (("Owl", 1, "Ann", "Board 1"), ("Lark", 1, "Ann", "Board 2")),
        (("Owl", 1, "Ann", "Mystic 1.12"), ("Lark", 1, "Ben", "Mystic 1.12")),
        (("Sysop", 1, "Ann", "Mystic 1.12"), ("Sysop", 1, "Ben", "Mystic 1.12")),
        (("Sysop", 1, "Sysop", "The Nest"), ("Sysop", 1, "Sysop", "The Den")),
        (("Owl", 999999), ("Lark", 999999)),
    ],
)
def test_callers_sharing_a_user_number_keep_separate_players(board, first_fields, second_fields):
    first, second, *repeated = (
        resolve_door32_player(board, *fields) for fields in (first_fields, second_fields) * 2
    )
    assert first.id != second.id
    assert [(player.id, player.handle) for player in repeated] == [
        (first.id, first.handle),
        (second.id, second.handle),
    ]


def test_packed_user_file_keeps_callers_with_real_names_mapped_to_their_players(
    multi_backend_board, info_log
):
    real_names = ("Ann", "Ben")
    board = multi_backend_board
    heron = resolve_door32_player(board, "Heron", 2, real_names[0])
    stoat = resolve_door32_player(board, "Stoat", 3, real_names[1])
    assert resolve_door32_player(board, "Stoat", 2, real_names[1]).id == stoat.id
    assert resolve_door32_player(board, "Heron", 1, real_names[0]).id == heron.id
    assert resolve_door32_player(board, "Ermine", 2, real_names[1]).id == stoat.id
    assert list_handles(board) == ["Ermine", "Heron"]
    assert "renumber board=HOME player=Stoat was=3 now=2" in info_log.messages


@pytest.mark.parametrize(
    ("old_software", "new_software"),
    [
        ("Synchronet 3.19c", "Synchronet 3.20a"),
        ("Mystic 1.07", "Mystic BBS v1.12 A48 (Linux/64)"),
        ("WWIV v5", "WWIV 5.8.0.3650"),
    ],
)
def test_bbs_upgrade_with_rename_keeps_the_player(board, old_software, new_software, info_log):
    real_name = "Ann"
    owl = resolve_door32_player(board, "Owl", 7, real_name, old_software)
    assert resolve_door32_player(board, "Lark", 7, real_name, new_software).id == owl.id
    assert "rename board=HOME player=Lark was=Owl number=7" in info_log.messages
    assert board.run_command("status", "--json").json["warnings"] == []
    identities = board.run_command("user", "show", "Lark", "--json").json["known_as"]
    assert [(row["alias"], row["current"]) for row in identities] == [
        ("owl", False),
        ("lark", True),
    ]
    assert "owl #7 on HOME" in board.run_command("user", "show", "Lark").stdout


def test_shared_real_name_does_not_override_alias_match(board):
    heron = resolve_door32_player(board, "Heron", 2, "Pat Smith")
    # No real name, like an identity stored by the first release.
    resolve_door32_player(board, "Stoat", 3)
    assert resolve_door32_player(board, "Stoat", 2, "Pat Smith").id != heron.id
    assert resolve_door32_player(board, "Heron", 2, "Pat Smith").handle == "Heron"


@pytest.mark.parametrize("real_name", ["", "Owl"])
def test_missing_real_name_does_not_match_player_with_same_alias(board, real_name):
    assert (
        resolve_door32_player(board, "Owl", 9, "Ann").id
        != resolve_door32_player(board, "Owl", 4, real_name).id
    )


def test_numeric_bbsdev_key_is_not_treated_as_record_index(board):
    sample = (SAMPLE_DIRECTORY / "utf8/BBSDEV.DRP").read_bytes()
    first, second, repeated = (
        submit_drop_file(board, sample.replace(b"u-8841", key), "BBSDEV.DRP").player.id
        for key in (b"9", b"4", b"9")
    )
    assert first == repeated != second


def test_nul_padding_in_bbs_name_is_ignored(multi_backend_board):
    owl = resolve_door32_player(multi_backend_board, "Owl", 7, "Ann", "The Nest\0\0")
    assert resolve_door32_player(multi_backend_board, "Lark", 7, "Ann", "The Nest").id == owl.id


def test_changed_bbs_name_software_or_drop_file_kind_keeps_the_player(board):
    board.run_command("board", "add", "ABC")
    magpie = resolve_door32_player(board, "Magpie", 5, "Test Caller", "The Nest")
    assert resolve_door32_player(board, "Magpie", 5, "Test Caller", "The Den").id == magpie.id
    chain_txt = (SAMPLE_DIRECTORY / "padded-time/CHAIN.TXT").read_bytes()
    assert submit_drop_file(board, chain_txt, "CHAIN.TXT").player.id == magpie.id
    owl = resolve_door32_player(board, "Owl", 7, "Ann", "Mystic 1.12", tag="ABC")
    assert resolve_door32_player(board, "Owl", 40, "Ann", "Synchronet 3.20", tag="ABC").id == owl.id


def test_changed_real_name_creates_player_with_notice_and_inherited_ban(board):
    resolve_door32_player(board, "Owl", 7, "Ann")
    [notice] = board.read(
        list_unread_notices, resolve_door32_player(board, "Owl", 7, "Ann Other").id
    )
    assert "merge the two" in notice.text
    resolve_door32_player(board, "Rude", 8, "Ben")
    board.run_command("user", "ban", "Rude")
    with pytest.raises(RequestError, match="banned"):
        resolve_door32_player(board, "Rude", 8, "Benjamin")


def test_only_corroborated_rename_keeps_sysop_status(board):
    for alias, number, real_name in (("Owl", 1, "Ann"), ("Wren", 2, "")):
        resolve_door32_player(board, alias, number, real_name)
        assert "whoever runs that BBS" in board.run_command("user", "promote", alias).stderr
    assert (
        resolve_door32_player(board, "Lark", 1, "Ann").sysop,
        resolve_door32_player(board, "Hare", 2).sysop,
    ) == (True, False)


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        (
            [("dorinfoa.def", (SAMPLE_DIRECTORY / "repeated-name/dorinfoa.def").read_bytes())],
            "first word",
        ),
        ([("DOOR32.SYS", build_door32("Owl", 999999))], "no user number"),
        (
            [("DOOR32.SYS", build_door32(alias, 1, "Pat Smith")) for alias in "AB"],
            "share a user number",
        ),
        (
            [("DOOR32.SYS", build_door32(alias, 1, bbs=alias)) for alias in "AB"],
            "More than one BBS",
        ),
    ],
)
def test_board_warning_is_logged_once_and_shown_until_cleared(board, files, advice, info_log):
    for path, data in files * 2:
        submit_drop_file(board, data, path)
    warnings = [line for line in info_log.messages if line.startswith("board-warning")]
    assert [advice in line for line in warnings] == [True]
    for command in (["status"], ["board", "list"]):
        assert advice in " ".join(board.run_command(*command).stdout.split())
    assert (
        board.run_command("board", "set", "HOME", "--clear-warnings", "--json").json["warnings"]
        == []
    )


@pytest.mark.parametrize(
    ("old_fields", "new_fields"),
    [
        (("Heron", 7, ""), ("Stoat", 7, "")),
        (("Heron", 7, "Anonymous"), ("Stoat", 7, "Anonymous")),
        (("Heron", 7, "BBS User"), ("Stoat", 7, "BBS User")),
        (("Heron", 7, "N/A"), ("Stoat", 7, "N/A")),
        (("Heron", 7, "Example"), ("Stoat", 7, "Example")),  # the BBS's name
        (("Heron", 7, "Heron"), ("Stoat", 7, "Stoat")),
        (("Heron", 7, "Heron"), ("Stoat", 7, "Heron")),
        (("Heron", 7, "Stoat"), ("Stoat", 7, "Stoat")),
        (("Heron", 7, ""), ("Stoat", 7, "Ann")),
        (("Heron", 7, ""), ("Heron", 3, "")),
        (("Heron", 7, "Anonymous"), ("Heron", 3, "Anonymous")),
        (("Heron", 7, "Heron Heron"), ("Heron", 3, "Heron Heron")),
    ],
)
def test_change_without_independent_evidence_creates_player_and_suggests_merge(
    board, old_fields, new_fields
):
    old_player = resolve_door32_player(board, *old_fields)
    new_player = resolve_door32_player(board, *new_fields)
    assert new_player.id != old_player.id
    [notice] = board.read(list_unread_notices, new_player.id)
    assert "ask the sysop to merge" in notice.text and "Heron" not in notice.text
    [warning] = list_warnings(board)
    merge_arguments = shlex.split(warning.partition("run: doorserver ")[2])
    assert board.run_command(*merge_arguments, "--yes").exit_code == 0
    assert resolve_door32_player(board, *new_fields).id == old_player.id
    assert list_warnings(board) == []


def test_real_name_of_several_players_is_not_evidence(multi_backend_board):
    board = multi_backend_board
    heron = resolve_door32_player(board, "Heron", 7, "Pat Smith")
    resolve_door32_player(board, "Vole", 8, "Pat Smith")
    assert resolve_door32_player(board, "Stoat", 7, "Pat Smith").id != heron.id
    assert "same user number (7) as Heron" in list_warnings(board)[0]


@pytest.mark.parametrize(
    "command",
    ["board set HOME --clear-warnings", "user delete Heron --yes", "user delete Stoat --yes"],
)
def test_merge_suggestion_ends_when_cleared_or_player_is_deleted(board, command):
    for alias in ("Heron", "Stoat"):
        resolve_door32_player(board, alias, 7)
    assert len(list_warnings(board)) == 1
    assert board.run_command(*command.split()).exit_code == 0
    assert list_warnings(board) == []


def test_newcomer_with_different_real_name_gets_no_merge_suggestion(board):
    resolve_door32_player(board, "Heron", 7, "Ann")
    stoat = resolve_door32_player(board, "Stoat", 7, "Ben")
    assert (list_warnings(board), board.read(list_unread_notices, stoat.id)) == ([], [])


@pytest.mark.parametrize("real_name", ["", "Anonymous"])
def test_newcomer_with_banned_users_number_is_admitted(board, real_name):
    resolve_door32_player(board, "Heron", 7, real_name)
    board.run_command("user", "ban", "Heron")
    assert resolve_door32_player(board, "Stoat", 7, real_name).is_active
    assert "as Heron (banned)" in list_warnings(board)[0]


@pytest.mark.parametrize("earlier_names", [["Ann"], ["Ann Other", "Ann"]], ids=["new", "restored"])
def test_edited_real_name_does_not_escape_disqualification(multi_backend_board, earlier_names):
    board = multi_backend_board.seed_month()
    for real_name in earlier_names:
        owl = resolve_door32_player(board, "Owl", 7, real_name)
    assert board.run_command("user", "disqualify", owl.handle, "2027-03", "--yes").exit_code == 0
    edited = resolve_door32_player(board, "Owl", 7, "Ann Other")
    assert edited.id != owl.id
    with pytest.raises(RequestError, match="taken you out of this month"):
        board.take_hand(board.begin_call(edited.handle))


def test_inherited_disqualification_voids_earlier_hands(multi_backend_board):
    board = multi_backend_board.seed_month()
    second_player = resolve_door32_player(board, "Owl", 7, "Ann Other")
    board.play_hand(second_player.handle, 3000)
    board.play_hand("Bob", 1000)
    owl = resolve_door32_player(board, "Owl", 7, "Ann")
    assert board.run_command("user", "disqualify", owl.handle, "2027-03", "--yes").exit_code == 0
    assert resolve_door32_player(board, "Owl", 7, "Ann Other").id == second_player.id
    scores = board.run_command("scores", "treasure-trove", "--json").json
    assert [row["player"] for row in scores["standings"] + scores["champs"]] == ["Bob", "Bob"]
    assert board.run_command("check").exit_code == 0


def test_real_names_are_not_stored(board):
    resolve_door32_player(board, "Owl", 7, "Philippa Strangeways")
    assert not any(b"trangeways" in file.read_bytes() for file in board.data_dir.iterdir())


def test_board_charset_is_the_fallback_unless_drop_file_specifies_one(board):
    board.run_command("board", "set", "HOME", "--charset", "UTF8")
    assert submit_drop_file(board, build_door32("Owl", 7)).fallback_charset is Charset.UTF8
    utf8_drop_file = (SAMPLE_DIRECTORY / "utf8/BBSDEV.DRP").read_bytes()
    assert submit_drop_file(board, utf8_drop_file, "BBSDEV.DRP").fallback_charset is None
    board.run_command("board", "set", "HOME", "--charset", "auto")
    assert submit_drop_file(board, build_door32("Owl", 7)).fallback_charset is None
    assert "cp437" in board.run_command("board", "set", "HOME", "--charset", "klingon").stderr
