"""Seed data that puts rows in every public score table."""

from random import Random

from doorserver.matches.ratings import Finisher, MatchResult, store_match_result
from tests.support.board import TRIPLES


def seed_history(board, *handles, day_count=1):
    """Seed a sealed February, the last `day_count` days of March to date, and one race.

    The first of `handles` wins February and the race.
    """
    rng = Random(1)
    clock = board.clock
    clock.advance_time(days=-10)
    board.seed_month()
    for index, handle in enumerate(handles):
        board.play_hand(handle, 1000 * (len(handles) - index))
    february = board.get_current_month()
    clock.advance_time(days=11 - day_count)
    board.seal_month(february)
    board.seed_month()
    for day in range(day_count):
        clock.advance_time(days=min(day, 1))
        for handle in handles:
            board.play_hand(handle, rng.randrange(500, 6000))
            board.play_hand(handle, rng.randrange(500, 3000), game=TRIPLES)
    finishers = [
        Finisher(board.ensure_player(handle), rank, 20 - rank, 0)
        for rank, handle in enumerate(handles[:4], 1)
    ]
    board.write(store_match_result, MatchResult("first", clock(), 90, tuple(finishers)))
    return board
