"""A doorserver command with a trigger that sends SIGKILL or SIGSTOP to its own process.

A kill timed from outside would almost always miss a transaction of a few milliseconds. The trigger
therefore fires on a chosen SQL statement of a chosen phase, and sends the signal after a chosen
delay while the work continues. It only observes: no product code is replaced, except that the match
countdown is set to zero.
"""

import json
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

# A thread is in a phase while the function is on its stack. A method is keyed without its class.
PHASES_BY_FUNCTION = {
    # The phase is "dealing" instead if the group has a new hand.
    "doorserver.tournament.play.group_commit._run_transaction": "moving",
    "doorserver.matches.ratings.store_match_result": "rating",
    "doorserver.tournament.house.stored_hands.play_day": "playing the house",
    "doorserver.hosting.records.read_seconds_used": "opening a door",
    "doorserver.community.calls.update_heartbeat": "heartbeat",
    "doorserver.tournament.deals.storage.shuffle_month": "shuffling",
    "doorserver.services.backups.create_backup_file": "backing up",
    "doorserver.maintenance.database_restore.restore_backup": "restoring",
    "doorserver.maintenance.jobs._seal_or_drop_month": "sealing",
    "doorserver.db.schema.upgrade_schema": "migrating",
}
KILL_LOG_PREFIX = "Killed: "


def find_current_phase(frame):
    """Return the outermost phase on the stack of `frame`, or None.

    Phases can nest: a backup of PostgreSQL migrates the SQLite file that it creates.
    """
    for stack_frame, _ in reversed(list(traceback.walk_stack(frame))):
        name = f"{stack_frame.f_globals['__name__']}.{stack_frame.f_code.co_name}"
        if phase := PHASES_BY_FUNCTION.get(name):
            is_dealing = phase == "moving" and stack_frame.f_locals.get("new_hands")
            return "dealing" if is_dealing else phase
    return None


@contextmanager
def observe_statements(callback):
    """Call `callback(phase, sql)` before each SQL statement and each commit."""
    # Imported lazily, because every worker process imports this module.
    from sqlalchemy import Engine, event

    def on_statement(_connection, _cursor, sql, *_):
        callback(find_current_phase(sys._getframe()), sql)

    def on_commit(_connection):
        callback(find_current_phase(sys._getframe()), "COMMIT")

    listeners = {"before_cursor_execute": on_statement, "commit": on_commit}
    for name, listener in listeners.items():
        event.listen(Engine, name, listener)
    try:
        yield
    finally:
        for name, listener in listeners.items():
            event.remove(Engine, name, listener)


class KillTrigger:
    """A statement callback that signals this process `delay_seconds` after a chosen statement.

    It counts the statements of `phase` that start with `sql_prefix`, and fires on the one after
    the first `skip_count`. If `arm_file` is set, counting starts when that file exists.

    If `blocks_statement` is true, the statement is blocked during the delay, as on a slow disk,
    so it never runs. If `suspends` is true, the signal is SIGSTOP instead of SIGKILL.
    """

    def __init__(
        self,
        phase,
        skip_count,
        delay_seconds,
        sql_prefix="",
        blocks_statement=False,
        suspends=False,
        arm_file="",
    ):
        self.phase = phase
        self.skip_count = skip_count
        self.delay_seconds = delay_seconds
        self.sql_prefix = sql_prefix
        self.blocks_statement = blocks_statement
        self.arm_file = arm_file
        self.signal = signal.SIGSTOP if suspends else signal.SIGKILL

    def __call__(self, phase, sql):
        if phase != self.phase or not sql.startswith(self.sql_prefix):
            return
        if self.arm_file and not Path(self.arm_file).exists():
            return
        self.skip_count -= 1
        if self.skip_count != -1:
            return
        if self.blocks_statement or not self.delay_seconds:
            time.sleep(self.delay_seconds)
            self._send_signal(threading.get_ident())
        else:
            threading.Timer(self.delay_seconds, self._send_signal, [threading.get_ident()]).start()

    def _send_signal(self, thread_id):
        frame = sys._current_frames().get(thread_id)
        kill_report = {"phase": frame and find_current_phase(frame)}
        os.write(2, f"\n{KILL_LOG_PREFIX}{json.dumps(kill_report)}\n".encode())
        # Signal the calling thread, so that it cannot run on before the signal is delivered.
        signal.raise_signal(self.signal)


def patch_migrations(directory, set_attribute=setattr):
    """Make doorserver use the migrations in `directory`, to simulate a later release."""
    from doorserver.db import schema

    revisions = sorted(path.stem.partition("_")[0] for path in directory.glob("versions/*.py"))
    set_attribute(schema, "get_bundled_path", lambda _: directory)
    set_attribute(schema, "REVISIONS", tuple(revisions))


def main(config, *arguments):
    """Run the CLI with `arguments`. `config` is JSON with "trigger", "now" and "migrations"."""
    from doorserver.cli.app import run
    from doorserver.matches import match
    from doorserver.utils.clock import MILLISECOND

    match.COUNTDOWN_SECONDS = 0
    config = json.loads(config)
    monotonic_start = time.monotonic()
    start_time = datetime.fromisoformat(config["now"])
    if config["migrations"]:
        patch_migrations(Path(config["migrations"]))

    def read_clock():
        return start_time + MILLISECOND * int(1000 * (time.monotonic() - monotonic_start))

    with observe_statements(KillTrigger(**config["trigger"])):
        return run(list(arguments), read_clock)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
