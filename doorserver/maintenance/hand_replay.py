"""Replay of stored hands for `check`, which uses every core on a large board."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from doorserver.games.catalogue import AnyGame
from doorserver.kit import Deal, Rules, Solver
from doorserver.tournament.play.moves import Score, decode_moves
from doorserver.tournament.workers import WorkerPool

# Fewer hands are replayed in less time than worker processes take to start.
MIN_HANDS_FOR_WORKERS = 10_000
_BATCH_TIMEOUT_SECONDS = 3600
_PENDING_BATCHES_PER_WORKER = 2


class MoveLog(NamedTuple):
    """The stored values from which a hand's score is derived."""

    deal: Deal | None  # None if it is missing from the database
    dealt_at: datetime
    moves: str
    move_count: int


class ReplayFailure(NamedTuple):
    reason: str


ReplayResults = dict[int, Score | ReplayFailure]  # by hand ID


def replay_move_log(
    rules: Rules[Any], solver: Solver[Any] | None, log: MoveLog
) -> Score | ReplayFailure:
    """Return the score after the moves of `log`, or the reason why they cannot be replayed."""
    if log.deal is None:
        return ReplayFailure("its deal is missing")
    try:
        moves = decode_moves(log.moves)
        if len(moves) != log.move_count:
            return ReplayFailure(f"it has {len(moves)} of its {log.move_count} moves")
        state = rules.start(log.deal)
        if not moves:
            return Score()
        points = 0
        scoring_move = None
        for move in moves:
            state = rules.play(state, move)
            if state.points != points:
                points = state.points
                scoring_move = move
        scored_at = (
            log.dealt_at + timedelta(milliseconds=scoring_move.elapsed) if scoring_move else None
        )
        return Score(points, solver.measure(state) if solver else points, state.won, scored_at)
    except Exception as error:  # a game's code may raise anything
        return ReplayFailure((str(error) or repr(error)).rstrip("."))


class BatchReplayer:
    """Replays batches of hands, in worker processes if a total of `hand_count` justifies them."""

    def __init__(self, hand_count: int) -> None:
        self._workers = WorkerPool(_BATCH_TIMEOUT_SECONDS, niceness=0)
        worker_count = self._workers.worker_count
        self._uses_workers = worker_count > 1 and hand_count >= MIN_HANDS_FOR_WORKERS
        self.max_pending_batches = _PENDING_BATCHES_PER_WORKER * worker_count

    def submit_batch(
        self, game: AnyGame, logs: Mapping[int, MoveLog]
    ) -> Callable[[], ReplayResults]:
        """Schedule the replay of `logs`, by hand ID. Return a function that gets the results."""
        replay_batch = partial(_replay_batch, game.rules, game.solver, logs)
        if not self._uses_workers:
            return replay_batch
        future = self._workers.submit(replay_batch)
        # If the worker was killed, the batch is replayed in this process.
        return lambda: replay_batch() if future.exception() else future.result()

    def close(self) -> None:
        self._workers.close()


def _replay_batch(
    rules: Rules[Any], solver: Solver[Any] | None, logs: Mapping[int, MoveLog]
) -> ReplayResults:
    return {hand_id: replay_move_log(rules, solver, log) for hand_id, log in logs.items()}
