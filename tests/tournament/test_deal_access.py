"""Access control for par, travellers and replays, which is enforced below the screens."""

import pytest

from doorserver.tournament.play.replay import read_replay
from doorserver.tournament.standings.deal_results import (
    DealHiddenError,
    DealKey,
    authorize_deal_access,
)
from tests.support.board import TRIPLES, TROVE, TROVE_DEALS

pytestmark = pytest.mark.quick


def list_allowed_views(board, viewer, key, game=TROVE):
    arguments = (board.installation.tournaments[game], key, board.ensure_player(viewer))
    bob = board.ensure_player("Bob")
    queries = {
        "traveller": (authorize_deal_access, *arguments),
        "own": (read_replay, *arguments, board.ensure_player(viewer)),
        "best": (read_replay, *arguments, None),
        "Bob's": (read_replay, *arguments, bob),
    }
    allowed_views = set()
    for name, query in queries.items():
        try:
            board.read(*query)
        except DealHiddenError:
            continue
        allowed_views.add(name)
    return allowed_views


ALL_VIEWS = {"traveller", "own", "best", "Bob's"}


@pytest.mark.parametrize(
    ("reveal", "views_after_finish"), [("sealed", {"traveller", "own"}), ("finished", ALL_VIEWS)]
)
def test_views_unlock_on_finishing_or_sealing_according_to_reveal(
    board, reveal, views_after_finish
):
    board.update_settings(tournament={"reveal": reveal})
    month = board.seed_month().get_current_month()
    key = DealKey(month.id, 9, 1)
    board.play_todays_hands("Bob")
    assert list_allowed_views(board, "Ada", key) == set()
    board.play_hand("Ada", 500, finish=False)
    assert list_allowed_views(board, "Ada", key) == set()
    board.play_hand("Ada", 900)
    assert list_allowed_views(board, "Ada", key) == views_after_finish
    assert list_allowed_views(board, "Ada", key._replace(number=2)) == set()
    assert list_allowed_views(board, "Ada", key, TRIPLES) == set()
    board.clock.set_time("2027-04-01 02:00")
    assert list_allowed_views(board, "Ada", key) == views_after_finish
    board.seal_month(month)
    assert list_allowed_views(board, "Ada", key) == ALL_VIEWS


def test_own_replay_includes_par_but_not_best_line(board):
    hand = board.seed_month().play_hand("Ada", 900)
    ada = board.ensure_player("Ada")
    key = DealKey(hand.month.id, 9, 1)
    replay = board.read(read_replay, board.installation.tournaments[TROVE], key, ada, ada)
    assert replay.solution == (TROVE_DEALS[0]["par"], True, ())
    assert replay.states[-1] == hand.state
