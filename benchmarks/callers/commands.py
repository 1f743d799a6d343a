"""The wait for each command that needs no terminal, no running server and no other program."""

import resource
import shlex
import subprocess
import sys
import time
from functools import partial
from typing import NamedTuple

from benchmarks.callers.board import GAME_CODE, PASSWORD
from benchmarks.callers.history import clone_boards
from benchmarks.callers.results import format_ms
from doorserver.tournament.months.lifecycle import get_previous_month_start
from doorserver.utils.clock import read_system_clock

START_REPEAT_COUNT = 5
# In order, because some commands use what an earlier one created.
COMMANDS = [
    "status",
    "check",
    "config check",
    "config show",
    "user list",
    "user show p0",
    "fairplay --month {month}",
    "who",
    "stats",
    "scores {game}",
    "scores {game} --month {month}",
    "hand list",
    "hand show 1",
    "deals show {game} {month}-01",
    "deals export {game} {month}",
    "audit",
    "maintain",
    "backup {directory}/copy.db",
    "restore {directory}/copy.db --yes",
    "db copy sqlite:///{directory}/moved.db",
    "db upgrade",
    "user add Newcomer --password-stdin",
    "user rename p1 Renamed",
    "user ban p2",
    "user merge p3 p4 --yes",
    "user delete p5 --yes",
    "invite create",
    "ban list",
    "board list",
    "hosted list",
    "news post Hello",
    "broadcast Hello",
    "feedback list",
]


class CommandTiming(NamedTuple):
    cpu_seconds: float  # including worker processes
    wait_seconds: float

    def __str__(self):
        return f"{format_ms(self.wait_seconds)}; CPU {format_ms(self.cpu_seconds)}"


async def measure_commands(temp_directory, options):
    """Time `--help` against a bare Python's start, and then each of `COMMANDS` once."""
    bare_start = _time_python_start("-c", "pass")
    help_start = _time_python_start("-m", "doorserver", "--help")
    ratio = help_start.cpu_seconds / bare_start.cpu_seconds
    yield f"a bare Python's start: {bare_start}"
    yield f"--help: {help_start}; {ratio:.1f} times a bare Python's"
    month = f"{get_previous_month_start(read_system_clock().date().replace(day=1)):%Y-%m}"
    small_board, large_board = clone_boards(temp_directory, options, "commands")
    for board in (small_board, large_board):
        yield f"{board.label}:"
        for template in COMMANDS:
            arguments = [
                word.format(game=GAME_CODE, month=month, directory=board.directory)
                for word in shlex.split(template)
            ]
            timing = _time_call(partial(board.run_command, *arguments, input_text=PASSWORD))
            yield f"  {template.format(game='GAME', month='MONTH', directory='DIR')}: {timing}"
    player_count = len(small_board.add_players(options.callers * 5))
    timing = _time_call(partial(small_board.run_command, "user", "list"))
    yield f"user list, {player_count:,} players: {timing}"


def _time_python_start(*arguments):
    """Return the fastest of several runs of Python with `arguments`."""
    run = partial(subprocess.run, (sys.executable, *arguments), check=True, capture_output=True)
    return min(_time_call(run) for _ in range(START_REPEAT_COUNT))


def _time_call(run_process):
    start_cpu_seconds = _get_child_cpu_seconds()
    start_time = time.perf_counter()
    run_process()
    wait_seconds = time.perf_counter() - start_time
    return CommandTiming(_get_child_cpu_seconds() - start_cpu_seconds, wait_seconds)


def _get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
