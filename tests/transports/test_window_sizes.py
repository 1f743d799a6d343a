"""Window size reporting by SSH, RLogin, relayed telnet and `play`."""

import asyncio
import os
import struct
import termios

import pytest

from doorserver.protocols.telnet import create_telnet_input_filter
from doorserver.transports.ssh import asyncssh
from doorserver.utils.clock import read_system_clock
from tests.support.board import wait_until
from tests.support.external_programs import require_program
from tests.support.process import DOORSERVER_COMMAND
from tests.support.terminal import TerminalClient
from tests.support.transports import ENABLED, RawSocketClient, run_checked_server


async def wait_for_window_size(server, size):
    await wait_until(
        lambda: [caller.display.size for caller in server.connection_manager.calls] == [size]
    )


async def spawn_on_pty(*command):
    master_fd, slave_fd = os.openpty()
    termios.tcsetwinsize(slave_fd, (30, 100))
    process = await asyncio.create_subprocess_exec(
        require_program("setsid"),
        "--ctty",
        *command,
        stdin=slave_fd,
        stdout=slave_fd,
        stderr=slave_fd,
    )
    os.close(slave_fd)
    return process, master_fd, await TerminalClient.from_pty(master_fd)


async def test_ssh_reports_initial_and_changed_size(board):
    async with (
        run_checked_server(board, ssh=ENABLED) as server,
        asyncssh.connect(
            "127.0.0.1", server.ports["ssh"], username="new", known_hosts=None, config=None
        ) as connection,
    ):
        writer, _, _ = await connection.open_session(
            term_type="xterm", term_size=(100, 30), encoding=None
        )
        await wait_for_window_size(server, (100, 30))
        writer.channel.change_terminal_size(40, 25)
        await wait_for_window_size(server, (40, 25))


async def test_rlogin_size_has_rows_first_and_zero_means_unknown(board):
    async with run_checked_server(board, rlogin=ENABLED) as server:
        with RawSocketClient(server.ports["rlogin"]) as client:
            await client.send(b"\0\0\0xterm/9600\0\xff\xffss" + struct.pack("!4H", 25, 40, 0, 0))
            await wait_for_window_size(server, (40, 25))
            await client.send(b"\xff\xffss" + bytes(8))
            await wait_for_window_size(server, None)


async def test_plink_reports_size_on_rlogin_request(board):
    async with run_checked_server(board, rlogin=ENABLED) as server:
        port = str(server.ports["rlogin"])
        plink, _, terminal = await spawn_on_pty(
            require_program("plink"), "-rlogin", "-P", port, "-l", "Ada", "127.0.0.1"
        )
        try:
            await wait_for_window_size(server, (100, 30))
        finally:
            plink.kill()
            await plink.wait()
            await terminal.close()


@pytest.mark.parametrize(
    ("payload", "expected_sizes"), [(b"\0\xff\xff\0\x19", [(255, 25)]), (b"\0P\0", []), (b"", [])]
)
def test_relayed_naws_reports_size_only_if_valid(payload, expected_sizes):
    reported_sizes = []
    control_filter = create_telnet_input_filter(lambda *size: reported_sizes.append(size))
    assert control_filter.feed(b"\xff\xfa\x1f" + payload + b"\xff\xf0k") == b"k"
    assert reported_sizes == expected_sizes


async def test_play_redraws_on_window_resize(board):
    board.clock.now = read_system_clock()
    board.seed_month()
    play, pty, terminal = await spawn_on_pty(*DOORSERVER_COMMAND, "play")
    try:
        await terminal.expect_text("Handle:")
        terminal.received.clear()
        termios.tcsetwinsize(pty, (24, 80))
        await terminal.wait_until(lambda: b"Handle:" in terminal.received)
    finally:
        play.terminate()
        await play.wait()
        await terminal.close()
