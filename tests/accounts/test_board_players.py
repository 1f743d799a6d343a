from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from sqlalchemy import select

from doorserver.accounts.boards import HOME_TAG, get_board
from doorserver.accounts.identity_matching import get_or_create_player
from doorserver.db.models import Identity, Player, PlayerStatus
from doorserver.protocols.drop_files.parser import DropFileIdentity
from doorserver.terminal.text import sanitize_text
from doorserver.utils.errors import RequestError


def resolve_player(board, alias, user_number=None, tag="ABC", installation=None, real_name=""):
    now = board.clock()
    drop_file_identity = (
        DropFileIdentity("DOOR32.SYS", real_name=real_name) if real_name else DropFileIdentity()
    )
    with (installation or board.installation).database.write() as db:
        return get_or_create_player(
            db, now, get_board(db, now, tag).id, alias, user_number, drop_file_identity
        )


def set_status(board, player, status):
    with board.installation.database.write() as db:
        db.get_one(Player, player.id).status = status


@pytest.fixture
def board_with_abc(board):
    board.run_command("board", "add", "ABC")
    return board


@pytest.mark.parametrize("numbers", [("7", None), (None, "7"), ("7", "7"), ("7", "key-7f")])
def test_same_alias_maps_to_one_player_with_or_without_a_user_number(board_with_abc, numbers):
    first = resolve_player(board_with_abc, "Night Owl", numbers[0])
    second = resolve_player(board_with_abc, " NIGHT owl", numbers[1])
    assert (second.id, second.handle) == (first.id, "[ABC]Night Owl")


def test_new_alias_with_same_number_and_real_name_renames_player(board_with_abc):
    owl = resolve_player(board_with_abc, "Owl", "7", real_name="Ann")
    lark = resolve_player(board_with_abc, "Lark", "7", real_name="Ann")
    assert (lark.id, lark.handle) == (owl.id, "[ABC]Lark")
    assert resolve_player(board_with_abc, "lark").id == owl.id
    new_player = resolve_player(board_with_abc, "Owl")
    assert new_player.id != owl.id
    assert new_player.handle == "[ABC]Owl"


def test_reused_alias_with_higher_number_creates_new_player(board_with_abc):
    old_player = resolve_player(board_with_abc, "Owl", "7")
    new_player = resolve_player(board_with_abc, "Owl", "8")
    assert (new_player.id != old_player.id, new_player.handle) == (True, "[ABC]Owl 2")
    assert resolve_player(board_with_abc, "Owl").id == new_player.id
    assert resolve_player(board_with_abc, "Owl", "7").id == old_player.id


def test_callers_who_swap_aliases_keep_their_players(board_with_abc):
    first = resolve_player(board_with_abc, "Owl", "1", real_name="Ann")
    second = resolve_player(board_with_abc, "Lark", "2", real_name="Ben")
    assert resolve_player(board_with_abc, "Lark", "1", real_name="Ann").id == first.id
    assert resolve_player(board_with_abc, "Owl", "2", real_name="Ben").id == second.id
    assert (
        resolve_player(board_with_abc, "Lark").id,
        resolve_player(board_with_abc, "Owl").id,
    ) == (first.id, second.id)


def test_same_alias_and_number_on_another_board_creates_new_player(board_with_abc):
    board_with_abc.run_command("board", "add", "XYZ")
    local_player_id = board_with_abc.ensure_player("Owl")
    players = [resolve_player(board_with_abc, "Owl", "1", tag) for tag in ("ABC", "XYZ", HOME_TAG)]
    assert [player.handle for player in players] == ["[ABC]Owl", "[XYZ]Owl", "[HOME]Owl"]
    assert len({local_player_id, *(player.id for player in players)}) == 4


def test_reused_tag_does_not_inherit_players(multi_backend_board):
    board = multi_backend_board
    board.run_command("board", "add", "ABC")
    old_player = resolve_player(board, "Owl", "1")
    board.run_command("board", "remove", "ABC", "--yes")
    with pytest.raises(RequestError, match="no longer"):
        board.write(get_or_create_player, board.clock(), old_player.board_id, "Owl", "1")
    board.run_command("board", "add", "ABC")
    new_player = resolve_player(board, "Owl", "1")
    assert (new_player.id != old_player.id, new_player.handle) == (True, "[ABC]Owl 2")


@pytest.mark.parametrize(
    ("alias", "handle"),
    [
        ("Owl", "Owl"),
        ("Sysop", "[HOME]Sysop"),
        ("new", "[HOME]new"),
        ("[ABC]Owl", "(ABC)Owl"),
        ("［ABC］Owl", "(ABC)Owl"),
        ("a\x1b[2Jb", "a?(2Jb"),
        ("猫 Cat", "? Cat"),
        ("x" * 200, "x" * 18 + ".."),
    ],
)
def test_home_board_alias_is_sanitized_into_a_handle(board, alias, handle):
    assert resolve_player(board, alias, tag=HOME_TAG).handle == handle


@pytest.mark.parametrize(
    "aliases",
    [("猫", "犬"), ("x" * 30, "x" * 31), ("Owl", "Ｏwl"), ("a b", "a  b"), ("[a]", "(a)")],
)
def test_similar_aliases_create_separate_players(board_with_abc, aliases):
    first, second = (resolve_player(board_with_abc, alias) for alias in aliases)
    assert first.id != second.id
    assert first.handle != second.handle


@pytest.mark.parametrize(
    ("alias", "expected_error"), [("", "no name"), (" \t", "no name"), ("x" * 256, "255")]
)
def test_blank_or_overlong_alias_is_rejected(board_with_abc, alias, expected_error):
    with pytest.raises(RequestError, match=expected_error):
        resolve_player(board_with_abc, alias)


def test_ban_persists_after_corroborated_alias_change(board_with_abc):
    owl = resolve_player(board_with_abc, "Owl", "7", real_name="Ann")
    set_status(board_with_abc, owl, PlayerStatus.BANNED)
    assert (
        resolve_player(board_with_abc, "Lark", "7", real_name="Ann").status
        == resolve_player(board_with_abc, "Lark").status
        == PlayerStatus.BANNED
    )


def test_caller_gets_new_player_after_deletion(board_with_abc):
    old_player = resolve_player(board_with_abc, "Owl", "7")
    assert board_with_abc.run_command("user", "delete", "[ABC]Owl", "--yes").exit_code == 0
    assert old_player.id not in board_with_abc.read(
        lambda db: db.scalars(select(Identity.player_id)).all()
    )
    new_player = resolve_player(board_with_abc, "Owl", "7")
    assert (new_player.handle, new_player.status) == ("[ABC]Owl", PlayerStatus.ACTIVE)


def test_handle_set_by_sysop_persists_on_next_call(board_with_abc):
    resolve_player(board_with_abc, "Rude", "7")
    assert board_with_abc.run_command("user", "rename", "[ABC]Rude", "Polite").exit_code == 0
    assert resolve_player(board_with_abc, "Rude", "7").handle == "[ABC]Polite"


def test_concurrent_first_calls_create_one_board_and_one_player(multi_backend_board):
    installations = [multi_backend_board.open_installation() for _ in range(6)]
    with ThreadPoolExecutor(len(installations)) as pool:
        players = pool.map(
            lambda installation: resolve_player(
                multi_backend_board, "Owl", "7", HOME_TAG, installation
            ),
            installations,
        )
        assert len({player.id for player in players}) == 1


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    tag=st.sampled_from([HOME_TAG, "ABC"]),
    alias=st.text("Owl []ABC\x1b猫ß2", min_size=1, max_size=24).filter(str.strip),
    number=st.sampled_from([None, "1", "2", "key"]),
)
def test_random_calls_resolve_only_to_players_of_their_board(board_with_abc, tag, alias, number):
    board_with_abc.ensure_player("Owl")
    player = resolve_player(board_with_abc, alias, number, tag)
    assert player.board_id == board_with_abc.write(get_board, board_with_abc.clock(), tag).id
    assert player.password_hash is None
    assert sanitize_text(player.handle) == player.handle
    assert "[" not in player.handle.removeprefix(f"[{tag}]")
    board_with_abc.clock.advance_time(seconds=1)
    assert resolve_player(board_with_abc, alias, None, tag).id == player.id
    board_with_abc.clock.advance_time(seconds=1)


def test_home_alias_confusable_with_local_handle_gets_tag_prefix(board):
    board.ensure_player("Ada")
    lookalike = "\N{CYRILLIC CAPITAL LETTER A}da"
    assert resolve_player(board, lookalike, tag=HOME_TAG).handle == f"[HOME]{lookalike}"
