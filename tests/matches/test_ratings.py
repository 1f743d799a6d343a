from itertools import accumulate, pairwise, product

import pytest
from openskill.models import PlackettLuce

from doorserver.matches.ratings import Finisher, MatchResult, read_ladder_page, store_match_result

pytestmark = pytest.mark.lowest


def build_match_result(board, token, **rank_by_handle):
    finishers = (
        Finisher(board.ensure_player(handle), rank, 10 - rank, 1)
        for handle, rank in rank_by_handle.items()
    )
    return MatchResult(token, board.clock(), 90, tuple(finishers))


def load_ladder_page(board, handle="Ada", offset=0, limit=10):
    return board.read(read_ladder_page, board.ensure_player(handle), offset, limit)


def test_ratings_match_openskill_across_consecutive_races(multi_backend_board):
    board = multi_backend_board
    model = PlackettLuce()
    teams = model.rate([[model.rating()] for _ in range(3)], ranks=[1, 2, 3])
    first_updates = board.write(
        store_match_result, build_match_result(board, "a", Ada=1, Bob=2, Cy=3)
    )
    assert [(row.rank, row.player) for row in load_ladder_page(board).rows] == [
        (1, "Ada"),
        (2, "Bob"),
        (3, "Cy"),
    ]
    (ada,), _ = model.rate(teams[:2], ranks=[2, 1])
    second_updates = board.write(store_match_result, build_match_result(board, "b", Ada=2, Bob=1))
    rating = 1000 + round(40 * ada.ordinal())
    ada_id = board.ensure_player("Ada")
    assert second_updates[ada_id] == (rating, rating - first_updates[ada_id].rating)
    own_row = load_ladder_page(board).own_row
    assert (own_row.rating, own_row.races, own_row.wins, own_row.triples) == (rating, 2, 1, 17)


@pytest.mark.parametrize("player_count", [2, 3, 4, 6])
def test_better_rank_gains_more_and_tied_newcomers_gain_equally(board, player_count):
    """Check every pattern of ties."""
    for pattern_index, tie_flags in enumerate(product([False, True], repeat=player_count - 1)):
        untied_ranks = (0 if is_tied else rank for rank, is_tied in enumerate(tie_flags, 2))
        ranks = list(accumulate(untied_ranks, max, initial=1))
        rank_by_handle = {f"P{pattern_index}x{index}": rank for index, rank in enumerate(ranks)}
        result = build_match_result(board, str(pattern_index), **rank_by_handle)
        updates = board.write(store_match_result, result)
        changes = [updates[finisher.player_id].change for finisher in result.finishers]
        for is_tied, (change, next_change) in zip(tie_flags, pairwise(changes), strict=True):
            assert change == next_change if is_tied else change > next_change, (ranks, changes)


def test_tied_players_share_ladder_rank(board):
    board.write(store_match_result, build_match_result(board, "a", Ada=1, Bob=2, Cy=2))
    assert [row.rank for row in load_ladder_page(board).rows] == [1, 2, 2]


def test_result_stored_twice_counts_once(multi_backend_board):
    result = build_match_result(multi_backend_board, "a", Ada=1, Bob=2)
    assert multi_backend_board.write(store_match_result, result) == multi_backend_board.write(
        store_match_result, result
    )
    assert load_ladder_page(multi_backend_board).own_row.races == 1


def test_ladder_page_includes_own_row_from_another_page(board):
    board.write(store_match_result, build_match_result(board, "a", Ada=1, Bob=2, Cy=3))
    page = load_ladder_page(board, offset=2, limit=1)
    assert ([row.player for row in page.rows], page.total_count, page.own_row.rank) == (
        ["Cy"],
        3,
        1,
    )


def test_deleted_player_stays_off_ladder_after_delayed_result(board):
    board.write(store_match_result, build_match_result(board, "a", Ada=1, Bob=2))
    delayed_result = build_match_result(board, "b", Ada=2, Bob=1, Cy=3)
    assert board.run_command("user", "delete", "Bob", "--yes").exit_code == 0
    assert [row.player for row in load_ladder_page(board).rows] == ["Ada"]
    board.write(store_match_result, delayed_result)
    assert [row.player for row in load_ladder_page(board).rows] == ["Ada", "Cy"]


def test_race_with_one_scorer_changes_no_rating(board):
    ada, idle, cy = map(board.ensure_player, ("Ada", "Idle", "Cy"))
    one_scorer_finishers = (Finisher(ada, 1, 27, 0), Finisher(idle, 2, 0, 3))
    assert (
        board.write(store_match_result, MatchResult("a", board.clock(), 90, one_scorer_finishers))
        == {}
    )
    assert load_ladder_page(board).rows == []
    two_scorer_result = MatchResult(
        "b", board.clock(), 90, (*one_scorer_finishers, Finisher(cy, 2, 1, 0))
    )
    assert set(board.write(store_match_result, two_scorer_result)) == {ada, cy}


def test_repeated_win_over_same_opponent_gains_less_within_window(board):
    ada = board.ensure_player("Ada")

    def store_and_get_change(token, **rank_by_handle):
        result = build_match_result(board, token, **rank_by_handle)
        return board.write(store_match_result, result)[ada].change

    changes = [store_and_get_change(str(number), Ada=1, Bob=2) for number in range(30)]
    assert changes[0] > 1.5 * changes[1] > 2.25 * changes[2] > 0
    assert sum(changes[15:]) <= 1
    assert load_ladder_page(board).own_row.rating < 1400
    assert store_and_get_change("another", Ada=1, Cy=2) > 50
    board.clock.advance_time(days=31)
    assert store_and_get_change("later", Ada=1, Bob=2) > 30


def test_duels_of_each_game_use_separate_ladder(multi_backend_board):
    board = multi_backend_board
    board.write(store_match_result, build_match_result(board, "a", Ada=1, Bob=2))
    board.write(
        store_match_result,
        build_match_result(board, "b", Ada=2, Bob=1, Cy=3)._replace(ladder="high-low"),
    )
    duel_page = board.read(read_ladder_page, 0, 0, 10, "high-low")
    assert ([row.player for row in duel_page.rows], duel_page.total_count) == (
        ["Bob", "Ada", "Cy"],
        3,
    )
    assert [(row.player, row.races) for row in load_ladder_page(board).rows] == [
        ("Ada", 1),
        ("Bob", 1),
    ]
    assert board.run_command("user", "merge", "Cy", "Bob", "--yes").exit_code == 0
    assert (
        board.read(read_ladder_page, board.ensure_player("Bob"), 0, 10, "high-low").own_row.races
        == 2
    )
