"""Tests of `user unrename` and `user merge`."""

import pytest

from doorserver.db.models import MatchRating
from tests.support.board import TROVE
from tests.support.database import dump_tables
from tests.support.drop_files import resolve_door32_player


def get_verified_points(board, *options):
    standings = board.run_command("scores", TROVE, *options, "--json").json["standings"]
    assert board.run_command("check", "--json").json["differences"] == []
    return {row["player"]: row["points"] for row in standings}


def test_unrename_assigns_hands_to_the_caller_who_played_them(multi_backend_board):
    board = multi_backend_board.seed_month()
    heron = resolve_door32_player(board, "Heron", 2, "Pat Smith")
    heron_points = board.play_hand("Heron", 1000).score.points
    assert resolve_door32_player(board, "McStoat", 2, "Pat Smith").id == heron.id
    board.play_hand("McStoat", 2000)
    board.clock.advance_time(days=1)
    mcstoat_points = board.play_hand("McStoat", 3000).score.points

    assert board.run_command("user", "unrename", "McStoat", stdin="n\n").exit_code == 1
    stdout = board.run_command("user", "unrename", "McStoat", "--yes").stdout
    assert "Heron is back. McStoat is a new player, with 1 hand." in stdout
    assert "Withdrew 1 hand" in stdout
    assert get_verified_points(board) == {"Heron": heron_points, "McStoat": mcstoat_points}
    # Two players now share user number 2, so a new alias with that number is not a rename.
    callers = [resolve_door32_player(board, alias, 2) for alias in ("Heron", "McStoat", "Vole")]
    assert [caller.handle for caller in callers] == ["Heron", "McStoat", "Vole"]
    assert callers[0].id == heron.id and len({caller.id for caller in callers}) == 3
    assert "No board has renamed" in board.run_command("user", "unrename", "Heron", "--yes").stderr


def test_merge_keeps_first_attempt_at_each_deal_and_both_logins(multi_backend_board):
    board = multi_backend_board.seed_month()
    ada_id = board.ensure_player("Ada")
    owl = resolve_door32_player(board, "Owl", 7, "Ann")
    first_hand_points = board.play_hand("Owl", 1000).score.points
    board.play_hand("Ada", 5000)
    second_hand_points = board.play_hand("Ada", 2000).score.points
    board.clock.advance_time(days=1)
    next_day_points = board.play_hand("Owl", 3000).score.points
    for player_id, races in ((ada_id, 1), (owl.id, 5)):
        rating_fields = {"mu": 25, "sigma": 8, "rating": 1000 + races, "wins": 1, "triples": 1}
        board.write(
            lambda db, row: db.add(row),
            MatchRating(player_id=player_id, races=races, **rating_fields),
        )

    assert "Voided 1 hand" in board.run_command("user", "merge", "Owl", "Ada", "--yes").stdout
    assert get_verified_points(board) == {
        "Ada": first_hand_points + second_hand_points + next_day_points
    }
    assert [
        (row.player_id, row.races, row.rating) for row in dump_tables(board)["race_ratings"]
    ] == [(ada_id, 6, 1005)]
    assert board.play_hand("Ada").number == 2
    renamed = resolve_door32_player(board, "Lark", 7, "Ann")
    assert (renamed.id, renamed.handle) == (ada_id, "Ada")
    assert [row["player"] for row in board.run_command("user", "list", "--json").json] == ["Ada"]


def test_merge_preserves_sealed_results_and_delete_erases_both_handles(board):
    board.seed_month()
    for handle, score in (("Ada", 1000), ("Adah", 3000), ("Bob", 2000), ("Bobby", 0)):
        board.ensure_player(handle)
        if score:
            board.play_hand(handle, score)
    march = board.get_current_month()
    expected_points = get_verified_points(board)
    board.clock.set_time("2027-04-02 12:00")
    board.seal_month(march)
    assert board.run_command("user", "merge", "Adah", "Ada", "--yes").exit_code == 0
    assert board.run_command("user", "merge", "Bob", "Bobby", "--yes").exit_code == 0
    expected_points["Bobby"] = expected_points.pop("Bob")
    assert get_verified_points(board, "--month", "2027-03") == expected_points
    board.run_command("user", "delete", "Ada", "--yes")
    assert "Ada" not in str(dump_tables(board))


@pytest.mark.parametrize(
    ("setup_command", "handles", "expected_error"),
    [
        ("", "Ada ada", "two different"),
        ("", "Ada Owl", "Swap the two names"),
        ("", "Owl Adda", "Did you mean"),
        ("ban Owl", "Owl Ada", "is banned"),
        ("disqualify Owl 2027-03 --yes", "Owl Ada", "Reinstate"),
    ],
)
def test_invalid_merge_is_rejected_with_reason(board, setup_command, handles, expected_error):
    board.seed_month().ensure_player("Ada")
    resolve_door32_player(board, "Owl", 7)
    if setup_command:
        assert board.run_command("user", *setup_command.split()).exit_code == 0
    assert expected_error in board.run_command("user", "merge", *handles.split(), "--yes").stderr
