import os
import signal
import time
from concurrent.futures import BrokenExecutor
from contextlib import closing

import pytest

from doorserver.tournament.workers import WorkerError, WorkerPool
from tests.support.board import wait_until
from tests.support.terminal import TIMEOUT_SECONDS

pytestmark = pytest.mark.quick


async def test_close_aborts_running_task():
    workers = WorkerPool(4 * TIMEOUT_SECONDS)
    future = workers.submit(time.sleep, 2 * TIMEOUT_SECONDS)
    await wait_until(future.running)
    workers.close()
    with pytest.raises(BrokenExecutor):
        future.result(TIMEOUT_SECONDS)


def suspend_current_process():
    os.kill(os.getpid(), signal.SIGSTOP)


@pytest.mark.parametrize(
    ("task", "expected_cause"),
    [
        ((time.sleep, 2 * TIMEOUT_SECONDS), "its time of 0.5 s"),
        ((suspend_current_process,), "ran far past limits"),
    ],
)
async def test_hung_task_times_out_and_next_task_succeeds(
    task, expected_cause, caplog, monkeypatch
):
    with closing(WorkerPool(0.5, worker_count=1)) as workers:
        assert await workers.run(abs, -1) == 1
        with monkeypatch.context() as patch, pytest.raises(WorkerError):
            patch.setattr("doorserver.tournament.workers.STARTUP_GRACE_SECONDS", 2)
            await workers.run(*task)
        assert expected_cause in caplog.text
        assert await workers.run(abs, -1) == 1
