"""Tests of `serve` and `play` as real processes."""

import asyncio
import os
import pty
import signal
import socket
import subprocess
import termios

import pytest

from doorserver import __version__
from doorserver.cli.calls import _print_startup_message
from doorserver.utils.clock import read_system_clock
from tests.support.process import DOORSERVER_COMMAND, spawn_server
from tests.support.terminal import TerminalClient


@pytest.fixture
def current_month_board(board):
    """Return a board seeded with the current month of the system clock."""
    board.clock.now = read_system_clock()
    board.seed_month().ensure_player("Ada")
    return board


def run_expecting_error(*arguments):
    result = subprocess.run(
        [*DOORSERVER_COMMAND, *map(str, arguments)], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (1, "")
    [error_line] = result.stderr.splitlines()
    return error_line


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
async def test_stop_signal_notifies_callers_and_exits_cleanly(current_month_board, stop_signal):
    command = (*DOORSERVER_COMMAND, "--data-dir", current_month_board.data_dir, "serve")
    async with spawn_server(*command) as (process, port, startup_message):
        assert f"doorserver --data-dir {current_month_board.data_dir} register" in startup_message
        assert 'to "0.0.0.0"' in startup_message
        playing_terminal = await TerminalClient.connect(port)
        login_terminal = await TerminalClient.connect(port)
        await (await playing_terminal.log_in("Ada")).start_trove_hand()
        await playing_terminal.type_and_expect("\r", "║ 32")
        process.send_signal(stop_signal)
        for terminal in (playing_terminal, login_terminal):
            assert "shutting down" in await terminal.expect_disconnect()
            await terminal.close()
        assert await process.wait() == 0
        assert b"Traceback" not in await process.stderr.read()
    assert current_month_board.take_hand(current_month_board.begin_call("Ada")).move_count == 1


@pytest.mark.parametrize(
    ("telnet_host", "web_host", "expected_fragments"),
    [
        ("127.0.0.1", "::1", ["Only this machine can call.", "set telnet.host and web.host"]),
        ("0.0.0.0", "127.0.0.1", ["Other machines cannot call by web.", "set web.host"]),
        ("0.0.0.0", "::", []),
    ],
)
def test_startup_message_names_loopback_listeners(
    board, capsys, telnet_host, web_host, expected_fragments
):
    board.update_settings(telnet={"host": telnet_host}, web={"host": web_host})
    _print_startup_message(print, "doorserver", board.installation, {"telnet": 2323, "web": 8023})
    stdout = capsys.readouterr().out
    assert all(fragment in stdout for fragment in expected_fragments)
    assert ("Only this machine" in stdout) == (telnet_host == "127.0.0.1")
    assert (".host" in stdout) == bool(expected_fragments)


def test_serve_reports_port_in_use(current_month_board):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        current_month_board.update_settings(telnet={"port": occupied_socket.getsockname()[1]})
        error_line = run_expecting_error("serve")
    assert "already in use" in error_line
    assert "telnet.port" in error_line


def test_serve_reports_uncreatable_data_directory(tmp_path):
    (tmp_path / "file").touch()
    assert "file/data cannot be made" in run_expecting_error(
        "serve", "--data-dir", tmp_path / "file/data"
    )


def test_command_reports_unwritable_data_directory(board, monkeypatch):
    monkeypatch.setattr(
        os, "access", lambda *_: False
    )  # root, which may run the tests, can always write
    result = board.run_command("unregister")
    assert result.exit_code == 1
    assert result.stderr == f"The data directory {board.data_dir} is not writable by this user.\n"


def test_serve_reports_unknown_setting_with_suggestion(board):
    board.update_settings(telnet={"prot": 23})
    assert "Did you mean telnet.port?" in run_expecting_error("serve")


def test_serve_rejects_database_from_newer_release(board):
    with board.installation.database.begin_transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer release" in run_expecting_error("serve")


def test_version_exits_0_and_wrong_usage_exits_2(board):
    assert board.run_command("--version")[:2] == (0, f"doorserver {__version__}\n")
    assert board.run_command("register", "--bbs", "No sysop").exit_code == 2
    assert board.run_command("serve", "--config").exit_code == 2


async def test_play_runs_without_server_and_restores_terminal_mode(current_month_board):
    master_fd, slave_fd = pty.openpty()
    original_attributes = termios.tcgetattr(slave_fd)
    process = await asyncio.create_subprocess_exec(
        *DOORSERVER_COMMAND, "play", stdin=slave_fd, stdout=slave_fd, stderr=slave_fd
    )
    terminal = await TerminalClient.from_pty(master_fd)
    await (await terminal.log_in("Ada")).start_trove_hand()
    await terminal.type_and_expect("\r", "║ 32")
    await terminal.type_and_expect("qqqg", "Goodbye, Ada")
    assert await process.wait() == 0
    assert termios.tcgetattr(slave_fd) == original_attributes
    assert b"INFO" not in terminal.received
    os.close(slave_fd)
    await terminal.close()
