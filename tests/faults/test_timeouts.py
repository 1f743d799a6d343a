"""Every wait has a timeout, and the error names the resource that was awaited."""

import fcntl
import re

import pytest

from doorserver.hosting import nodes
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.utils import file_locks
from tests.support.board import TROVE
from tests.support.hosting import install_script_door
from tests.support.maintenance import (
    HangingSolver,
    RejectingSolver,
    patch_trove_solver,
    seed_unsealed_month,
)


@pytest.mark.parametrize("job", ["sealing", "bulletins"])
def test_held_job_lock_times_out_with_error_naming_the_lock(board, monkeypatch, job):
    monkeypatch.setattr(file_locks, "JOB_LOCK_TIMEOUT_SECONDS", 0.1)
    seed_unsealed_month(board).seed_month()
    with file_locks.acquire_job_lock(board.data_dir, job):
        exit_code, stdout, stderr = board.run_command("maintain")
    assert exit_code == 1
    assert f"waiting for the {job} lock" in stderr
    assert str(board.data_dir / f".{job}.lock") in stderr
    assert ("Sealed" in stdout, "Wrote" in stdout) == (job != "sealing", job != "bulletins")
    assert board.run_command("maintain").exit_code == 0


@pytest.mark.parametrize(
    ("solver", "expected_cause"),
    [(HangingSolver, "not solved one deal"), (RejectingSolver, r"refused all of [\d,]+ deals")],
)
def test_solver_without_a_deal_times_out_with_error_naming_the_limit(
    board, monkeypatch, solver, expected_cause
):
    board.update_settings(limits={"solver_seconds": 0.5}, board={"games": [TROVE]})
    patch_trove_solver(board, monkeypatch, solver)
    exit_code, _, stderr = board.run_command("maintain")
    assert exit_code == 1
    expected_pattern = (
        rf"Treasure Trove 2027-03 could not be shuffled: the solver had {expected_cause}"
        r" when its time of 0.5 s \(limits.solver_seconds\) ran out"
    )
    assert re.search(expected_pattern, stderr)


async def test_call_continues_after_solver_timeout(board, monkeypatch, caplog):
    board.update_settings(limits={"solver_seconds": 0.2}, tournament={"house": False})
    game = board.seed_month().installation.tournaments[TROVE].game
    monkeypatch.setattr(type(game), "solver", HangingSolver())
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("1x2", "No deal of that kind could be found", "Calendar")
        await ada.type_and_expect("x1!", "could not work that out", "undo")
        await ada.type_and_expect("dy", "Par could not be worked out", "New deal")
        await ada.type_and_expect("q", "Calendar")
    assert caplog.text.count("solver or house failed") == 3


def test_held_node_directory_lock_blocks_acquire_but_not_release(board, monkeypatch):
    monkeypatch.setattr(nodes, "DIRECTORY_LOCK_TIMEOUT_SECONDS", 0.1)
    install_script_door(board, code="a")
    settings = board.installation.settings
    database = board.installation.database
    door = load_door_catalog(settings).doors["a"]
    node_pool = nodes.NodePool(settings, database, door)
    lease = node_pool.acquire_node(nodes.Occupant(1, "Ada"))
    with (lease.directory.parent / "turn").open() as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        exit_code, _, stderr = board.run_command("hosted", "test", "a")
        assert (exit_code, f"has held {lock_file.name} for" in stderr) == (1, True)
        node_pool.release_node(lease)
    assert nodes.list_door_occupants(settings, database, door) == []
