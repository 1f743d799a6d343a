"""A board with a month that is due for sealing, and faulty solvers."""

import time

from doorserver import kit
from tests.support.board import TROVE


def seed_unsealed_month(board):
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 0})
    board.seed_month().play_hand("Ada", 1000)
    board.clock.set_time("2027-04-01 01:00")
    return board


def list_backup_names(board):
    return sorted(path.name for path in (board.data_dir / "backups").iterdir())


class RaisingSolver(kit.Solver):
    def solve(self, state):
        raise ValueError("no such card")


class HangingSolver(kit.Solver):
    def solve(self, state):
        time.sleep(3600)


class InvalidResultSolver(kit.Solver):
    def solve(self, state):
        return kit.Solution(0, True, (1, 2))  # invalid: moves must be strings


class RejectingSolver(RaisingSolver):
    def vet(self, state, policy):
        return None


def patch_trove_solver(board, monkeypatch, solver_class=RaisingSolver):
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 0, "deals": "raw"})
    monkeypatch.setattr(type(board.installation.tournaments[TROVE].game), "solver", solver_class())
