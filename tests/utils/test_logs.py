"""The log file, and the fail2ban filter that reads it."""

import logging
import stat
import subprocess
from pathlib import Path
from unittest import mock

import pytest

from doorserver.utils import logs
from tests.support.board import wait_until
from tests.support.external_programs import require_program
from tests.support.terminal import PASSWORD

FAIL2BAN_FILTER_PATH = Path(__file__).parents[2] / "config/fail2ban/filter.d/doorserver.conf"
FORGED_LOG_LINE = (
    "2027-03-09T12:00:00+0000 INFO login-failed address=192.0.2.66 transport=a wrong=b"
)

log = logging.getLogger("doorserver.test")


@pytest.fixture
def log_file(tmp_path):
    with mock.patch.object(logging.root, "handlers", []):
        logs.configure_logging(logs.SharedFileHandler(tmp_path / logs.LOG_FILE_NAME))
        yield tmp_path / logs.LOG_FILE_NAME


def find_failed_login_addresses(path, *options):
    command = [
        require_program("fail2ban-regex"),
        *options,
        "--out",
        "ip",
        path,
        FAIL2BAN_FILTER_PATH,
    ]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


async def test_fail2ban_matches_real_failures_and_no_forged_lines(board, log_file):
    board.update_settings(limits={"failed_logins": 1})
    async with board.seed_month().run_server() as server:
        await (await server.log_in("Ada", source="127.0.0.8")).close()
        failing_client = await server.connect_terminal(source="127.0.0.9")
        await failing_client.expect_text("Handle:")
        failing_client.type_keys("Ada\rhunter2 guess\r")
        await wait_until(lambda: log_file.exists() and " ban " in log_file.read_text())
    logs.log_event(log, "login-failed", address="2001:db8::9", transport="ssh", wrong="password")
    tagged_line = f"doorserver[1]: {FORGED_LOG_LINE}"
    for text in (
        FORGED_LOG_LINE,
        FORGED_LOG_LINE.partition(" ")[2],
        tagged_line,
        f"host {tagged_line}",
    ):
        for prefix in ("", " ", "\n", "\r", "\r\n", "\x85", '" '):
            logs.log_event(log, "call", address="192.0.2.1", player=prefix + text)
            log.info("Sealed, won by %s", prefix + text)
            log.error("%s", prefix + text)
            log.error("A call failed", exc_info=ValueError(prefix + text))

    log_text = log_file.read_text()
    assert "INFO call address=127.0.0.8 transport=telnet player=Ada seconds=" in log_text
    assert 'INFO ban address=127.0.0.9 seconds=900 reason="failed logins"' in log_text
    assert "hunter2" not in log_text
    assert PASSWORD not in log_text
    assert find_failed_login_addresses(log_file) == ["127.0.0.9", "2001:db8::9"]

    # From the journal, fail2ban matches the host, the program and then the line.
    journal = log_file.with_name("journal")
    lines = log_text.splitlines()
    journal.write_text("".join(f"host doorserver[7]: {line}\n" for line in lines))
    assert find_failed_login_addresses(journal, "--datepattern", "{NONE}") == [
        "127.0.0.9",
        "2001:db8::9",
    ]


def test_shared_log_file_is_owner_only_and_size_limited(log_file, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LOG_BYTES", 1000)
    second_handler = logs.SharedFileHandler(log_file)
    for index in range(100):
        log.info("first door %s", index)
        second_handler.handle(logging.makeLogRecord({"msg": f"second door {index}"}))
    rotated_path = log_file.with_suffix(".log.1")
    current_path = log_file
    assert set(log_file.parent.iterdir()) == {rotated_path, current_path}
    assert (rotated_path.read_text() + current_path.read_text()).endswith(
        "first door 99\nsecond door 99\n"
    )
    for path in (rotated_path, current_path):
        assert path.stat().st_size < 1100
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
