"""Exclusive file locks."""

import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from doorserver.utils import file_locks
from doorserver.utils.errors import RequestError
from doorserver.utils.file_locks import acquire_job_lock

pytestmark = [pytest.mark.quick, pytest.mark.lowest]


def test_new_lock_file_is_private_and_remains_after_release(tmp_path):
    with acquire_job_lock(tmp_path, "sealing"):
        pass
    assert stat.S_IMODE((tmp_path / ".sealing.lock").stat().st_mode) == 0o600


def test_sqlite_lock_file_from_older_release_is_locked_and_released(tmp_path, monkeypatch):
    monkeypatch.setattr(file_locks, "JOB_LOCK_TIMEOUT_SECONDS", 0.1)
    with closing(sqlite3.connect(tmp_path / ".sealing.lock", isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode=OFF")
        connection.execute("BEGIN IMMEDIATE")
    for _ in range(2):
        with (
            acquire_job_lock(tmp_path, "sealing"),
            pytest.raises(RequestError, match="waiting for the sealing lock"),
            acquire_job_lock(tmp_path, "sealing"),
        ):
            pass


def test_unusable_lock_path_is_named_in_error(tmp_path):
    (tmp_path / ".sealing.lock").mkdir()
    with (
        pytest.raises(RequestError, match=r"\.sealing\.lock cannot be used: Is a directory"),
        acquire_job_lock(tmp_path, "sealing"),
    ):
        pass


def test_relay_client_does_not_import_filelock():
    script = (
        "import sys, doorserver.relay_client.client, doorserver.relay_client.remote;"
        "print('filelock' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
