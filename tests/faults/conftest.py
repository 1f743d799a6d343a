import sys
import time

import pytest

# Show both operands when an assertion in one of these helper modules fails.
pytest.register_assert_rewrite(
    "tests.faults.call_drivers",
    "tests.faults.door_caller",
    "tests.faults.duel_callers",
    "tests.faults.fault_actions",
    "tests.faults.model_assertions",
    "tests.faults.process_killer",
    "tests.faults.recording_caller",
    "tests.faults.simulation",
)

from tests.faults.fork_server import run_fork_server  # noqa: E402
from tests.faults.process_killer import ProcessKiller  # noqa: E402
from tests.support.external_programs import skip_missing_dependency  # noqa: E402


@pytest.fixture(scope="session")
def fork_server():
    if sys.platform != "linux":
        skip_missing_dependency("PR_SET_CHILD_SUBREAPER is available only on Linux")
    with run_fork_server() as client:
        yield client


@pytest.fixture
def killer(fork_server, multi_backend_board, request):
    """Provide a `ProcessKiller`. `parametrize_kill_batches` sets its number of kills."""
    killer = ProcessKiller(fork_server, multi_backend_board, request.param, request.node.name)
    start_time = time.time()
    yield killer
    print(
        f"\n{killer.kills_by_phase.total()} kills in {time.time() - start_time:.0f} s,"
        f" which orphaned {killer.orphan_count} processes: {dict(killer.kills_by_phase)}"
    )
