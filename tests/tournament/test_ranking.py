import pytest
from hypothesis import given, strategies as st

from doorserver.tournament.standings.ranking import Ranking

pytestmark = pytest.mark.quick

SCORE_STRATEGY = st.tuples(st.integers(1, 8), st.integers(0, 4), st.integers(0, 3))


@given(st.lists(SCORE_STRATEGY, unique_by=lambda score: score[0]), st.lists(SCORE_STRATEGY))
def test_updated_ranking_matches_brute_force_ranks(initial_scores, changes):
    ranking = Ranking(
        [
            [-score, tie_break, player_id, f"P{player_id}"]
            for player_id, score, tie_break in initial_scores
        ]
    )
    scores = {player_id: (-score, tie_break) for player_id, score, tie_break in initial_scores}
    for player_id, score, tie_break in changes:
        ranking.set_score(player_id, f"P{player_id}", score, tie_break)
        scores[player_id] = (-score, tie_break)
    expected = []
    for player_id in sorted(scores, key=lambda player_id: (scores[player_id], player_id)):
        own_score = -scores[player_id][0]
        higher_scores = [
            -negated_score for negated_score, _ in scores.values() if -negated_score > own_score
        ]
        expected.append((len(higher_scores) + 1, player_id, f"P{player_id}", own_score))
        points_behind = min(higher_scores, default=own_score) - own_score
        assert ranking.get_rank_info(player_id) == (
            len(higher_scores) + 1,
            len(scores),
            own_score,
            0,
            points_behind,
        )
    assert list(ranking.iter_page()) == expected
    assert list(ranking.iter_page(2, 3)) == expected[2:5]
