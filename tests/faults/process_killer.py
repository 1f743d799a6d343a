"""Running an instrumented command until it is killed, and checking that no process is leaked."""

import asyncio
import json
import os
import random
import re
import signal
import sqlite3
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from tempfile import TemporaryFile

import pytest

from doorserver.games.catalogue import load_installed_games
from doorserver.services.installation import open_database
from doorserver.settings import load_settings
from tests.faults import instrumented_process
from tests.support.long_run import choose_run_size

# Solvers run at low priority, so they can be slow on a busy machine. Only a failing test waits this
# long.
PROCESS_TIMEOUT_SECONDS = 180
# A trigger's delay can outlast its phase. After this many misses in a row, the next has no delay.
MAX_CONSECUTIVE_MISSES = 2
KILLS_PER_BATCH = 25
_PORT_PATTERNS = {"telnet": rb"telnet \S+ (\d+)", "connect": rb"--connect \S+:(\d+)"}


def _read_output(file):
    """Read all of `file` without changing the offset that it shares with the child process."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


async def _wait_for_ports(stdout_file, exit_task):
    while b"Ctrl-C stops it." not in (output := _read_output(stdout_file)):
        assert not exit_task.done(), "The server did not start."
        await asyncio.sleep(0.01)
    return {name: int(re.search(pattern, output)[1]) for name, pattern in _PORT_PATTERNS.items()}


def assert_database_consistent(board):
    assert board.run_command("check", "--json").json["differences"] == []
    for path in board.data_dir.glob("backups/*.db"):
        with closing(sqlite3.connect(path)) as backup:
            assert backup.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert backup.execute("SELECT count(*) FROM hands").fetchone()[0]
        path.unlink()  # so that a long run checks each backup only once


def parametrize_kill_batches(quick, long):
    """Parametrize the `killer` fixture for `quick` kills, or for `long` kills in a long run.

    A long run uses a new board for every `KILLS_PER_BATCH` kills, because the consistency check
    slows down as the database grows.
    """
    batch_sizes = choose_run_size([quick], [KILLS_PER_BATCH] * (long // KILLS_PER_BATCH))
    batch_ids = [f"batch{number:02}" for number in range(len(batch_sizes))]
    return pytest.mark.parametrize("killer", batch_sizes, ids=batch_ids, indirect=True)


class ProcessKiller:
    def __init__(self, fork_server, board, target_kill_count, seed):
        self._fork_server = fork_server
        self.board = board
        self.target_kill_count = target_kill_count
        self.rng = random.Random(seed)
        self.kills_by_phase = Counter()
        self.orphan_count = 0  # descendants that outlived a kill and then exited
        self.migrations_directory = None
        self._consecutive_miss_count = 0
        self._statement_times = defaultdict(list)

    @property
    def is_done(self):
        return self.kills_by_phase.total() >= self.target_kill_count

    def profile_command(self, *arguments):
        """Run a command to completion, and record the time of each statement by phase."""
        self._statement_times.clear()
        with instrumented_process.observe_statements(
            lambda phase, _: self._statement_times[phase].append(time.monotonic())
        ):
            output = self.board.run_command(*arguments)
        assert output.exit_code == 0, output.stderr

    def build_random_trigger(self, phase):
        """Return a trigger for a random point in `phase`, as measured by `profile_command`."""
        timestamps = self._statement_times[phase]
        mean_interval_seconds = (timestamps[-1] - timestamps[0]) / len(timestamps)
        return self.build_trigger(phase, self.rng.randrange(len(timestamps)), mean_interval_seconds)

    def build_trigger(self, phase, skip_count, max_delay_seconds, sql_prefix=""):
        """Return keyword arguments for `KillTrigger`. One trigger in three has no delay."""
        has_delay = self.rng.choice((False, True, True))
        delay_seconds = self.rng.uniform(0, max_delay_seconds)
        if not has_delay or self._consecutive_miss_count >= MAX_CONSECUTIVE_MISSES:
            delay_seconds = 0
        return {
            "phase": phase,
            "skip_count": skip_count,
            "delay_seconds": delay_seconds,
            "sql_prefix": sql_prefix,
        }

    async def run_until_killed(self, trigger, *arguments, run_callers=None):
        """Run the command in `arguments` until `trigger` kills it.

        If given, `run_callers(ports)` is awaited, and must play until its connections are lost.
        """
        board = self.board
        board.close()  # otherwise SQLite would not run crash recovery
        config = {
            "trigger": trigger,
            "now": board.clock().isoformat(),
            "migrations": self.migrations_directory,
        }
        command = [json.dumps(config, default=str), "--data-dir", str(board.data_dir), *arguments]
        with TemporaryFile() as stdout_file, TemporaryFile() as stderr_file:
            pid = self._fork_server.start_process(
                command, stdout_file.fileno(), stderr_file.fileno()
            )
            exit_task = asyncio.create_task(asyncio.to_thread(self._fork_server.wait_for_exit))
            try:
                async with asyncio.timeout(PROCESS_TIMEOUT_SECONDS):
                    if run_callers:
                        await run_callers(await _wait_for_ports(stdout_file, exit_task))
                    exit_code, orphan_count, leaked_commands = await asyncio.shield(exit_task)
            except BaseException as error:
                if not exit_task.done():
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                process_exit = await exit_task
                log = _read_output(stderr_file).decode()
                error.add_note(f"Trigger: {trigger}; result: {process_exit}\n{log}")
                raise
            log = _read_output(stderr_file).decode()
        assert not leaked_commands, f"Processes leaked after the trigger {trigger}:\n{log}"
        assert exit_code in (0, -signal.SIGKILL), log
        assert "Traceback" not in log and "door-failed" not in log, log
        self.orphan_count += orphan_count
        self._record_kill(trigger, log, has_callers=bool(run_callers))
        board.clock.advance_time(seconds=PROCESS_TIMEOUT_SECONDS)
        # Wait for any commit that PostgreSQL is still processing for the killed process.
        with self.open_unmigrated_database() as database, database.begin_transaction():
            pass

    def open_unmigrated_database(self):
        """Open the database as the kill left it. Opening the installation would migrate it."""
        return open_database(
            load_settings(self.board.data_dir, games=load_installed_games(), environ={})
        )

    def _record_kill(self, trigger, log, has_callers):
        match = re.search(f"{instrumented_process.KILL_LOG_PREFIX}(.*)", log)
        kill_report = json.loads(match[1]) if match else None
        # With callers, a kill between transactions also counts: the moment just after a commit is
        # the most important one to test.
        if kill_report and (has_callers or kill_report["phase"] == trigger["phase"]):
            self.kills_by_phase[kill_report["phase"] or "between statements"] += 1
            self._consecutive_miss_count = 0
        else:
            self._consecutive_miss_count += 1
            assert self._consecutive_miss_count < 5 * MAX_CONSECUTIVE_MISSES, (
                f"Too many consecutive kills missed the phase {trigger['phase']!r}:\n{log}"
            )
