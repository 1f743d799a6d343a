import re
import subprocess
import sys
from contextlib import closing

import pytest

from doorserver.kit import Move
from doorserver.tournament.deals.shuffle import shuffle_pack
from doorserver.tournament.deals.storage import (
    compute_month_commitment,
    list_deals,
    shuffle_month,
    to_deal,
)
from doorserver.tournament.months.lifecycle import get_or_create_month
from doorserver.tournament.workers import WorkerPool
from tests.support.board import TRIPLES, TROVE

pytestmark = pytest.mark.quick

ONE_HAND_SETTINGS = {"hands_per_day": 1, "free_hands_per_day": 0}


class ShuffleInterruptedError(Exception):
    pass


def check_month(board, game):
    """Return the deals, asserting that all exist, match the secret and have a par line."""
    tournament = board.installation.tournaments[game]
    month = board.get_current_month(game)
    rules = tournament.game.rules
    solver = tournament.game.solver
    deals = board.read(list_deals, month)
    assert [(deal.day, deal.number) for deal in deals] == [
        (day, 1) for day in range(1, month.day_count + 1)
    ]
    assert month.commitment == compute_month_commitment(month, deals)
    for stored_deal in deals:
        secret = bytes.fromhex(month.secret)
        day = month.get_date(stored_deal.day)
        deal = to_deal(month, stored_deal)
        assert deal.cards == shuffle_pack(
            rules.pack, secret, game, day, stored_deal.number, stored_deal.attempt
        )
        assert (
            solver.measure(rules.replay(deal, map(Move, stored_deal.line.split())))
            == stored_deal.par
        )
    return deals


def test_concurrent_processes_create_one_consistent_month(board):
    board.update_settings(tournament=ONE_HAND_SETTINGS)
    script = (
        "import sys; from doorserver.cli.app import run; from datetime import *;"
        "sys.exit(run(['maintain'], lambda: datetime(2027, 3, 9, tzinfo=UTC)))"
    )
    processes = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert all(deal.proved and deal.par >= 5000 for deal in check_month(board, TROVE))
    assert {deal.par for deal in check_month(board, TRIPLES)} == {81}
    commitments = set(re.findall("commitment is ([0-9a-f]+)", " ".join(outputs)))
    assert commitments == {board.get_current_month(game).commitment for game in (TROVE, TRIPLES)}


def test_interrupted_shuffle_resumes_without_changing_stored_deals(board):
    board.update_settings(tournament=ONE_HAND_SETTINGS | {"deals": "winnable"})
    installation = board.installation
    progress_updates = []
    tournament = installation.tournaments[TROVE]
    month = board.write(get_or_create_month, tournament, board.clock().date().replace(day=1))

    def raise_after_first_deal(stored_count, _total):
        if stored_count:
            raise ShuffleInterruptedError

    with closing(WorkerPool(60)) as workers:
        workers.worker_count = 1
        with pytest.raises(ShuffleInterruptedError):
            shuffle_month(
                installation.database, tournament.game, month, workers, raise_after_first_deal
            )
        early_deals = {deal.cards for deal in board.read(list_deals, month)}
        assert board.get_current_month().commitment is None
        shuffle_month(
            installation.database,
            tournament.game,
            month,
            workers,
            lambda *progress: progress_updates.append(progress),
        )
    deals = check_month(board, TROVE)
    assert early_deals < {deal.cards for deal in deals}
    assert {deal.par for deal in deals} == {25200}
    assert (progress_updates[0], progress_updates[-1]) == ((len(early_deals), 31), (31, 31))
