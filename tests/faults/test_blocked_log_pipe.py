"""Server behaviour when the log pipe is full and has no reader."""

import asyncio
import os
import re
import subprocess
from contextlib import suppress

from doorserver.utils import nonblocking_writer
from doorserver.utils.clock import read_system_clock
from tests.support.board import wait_until
from tests.support.process import DOORSERVER_COMMAND
from tests.support.terminal import TIMEOUT_SECONDS, TerminalClient


def fill_pipe(write_fd):
    os.set_blocking(write_fd, False)
    with suppress(BlockingIOError):
        while True:
            os.write(write_fd, b"\n")
    os.set_blocking(write_fd, True)


async def test_full_log_pipe_blocks_neither_play_nor_shutdown(board):
    board.clock.now = read_system_clock()
    board.seed_month().ensure_player("Ada")
    read_fd, write_fd = os.pipe()
    with (
        os.fdopen(read_fd, "rb") as pipe,
        subprocess.Popen(
            [*DOORSERVER_COMMAND, "serve"], stdout=write_fd, stderr=write_fd
        ) as process,
    ):
        try:
            startup_output = b""
            while b"Ctrl-C" not in startup_output:
                startup_output += await asyncio.wait_for(
                    asyncio.to_thread(pipe.readline), TIMEOUT_SECONDS
                )
            fill_pipe(write_fd)
            # Two calls, because the end of the first one writes to the full pipe.
            for deck_count_text in ("║ 32", "║ 29"):
                ada = await TerminalClient.connect(
                    int(re.search(rb"telnet \S+ (\d+)", startup_output)[1])
                )
                await (await ada.log_in("Ada")).start_trove_hand()
                await ada.type_and_expect("\r", deck_count_text)
                await ada.close()
            process.terminate()
            assert await asyncio.to_thread(process.wait, TIMEOUT_SECONDS) == 0
        finally:
            process.kill()
            os.close(write_fd)


def test_startup_error_exits_despite_full_log_pipe(board):
    board.update_settings(board={"games": ["chess"]})
    read_fd, write_fd = os.pipe()
    fill_pipe(write_fd)
    result = subprocess.run(
        [*DOORSERVER_COMMAND, "serve"], stderr=write_fd, timeout=TIMEOUT_SECONDS
    )
    assert result.returncode == 1
    os.close(read_fd)
    os.close(write_fd)


async def test_dropped_line_count_is_reported_when_reading_resumes(monkeypatch):
    monkeypatch.setattr(nonblocking_writer, "MAX_QUEUED_LINES", 3)
    read_fd, write_fd = os.pipe()
    fill_pipe(write_fd)
    writer = nonblocking_writer.NonblockingWriter(write_fd, "dropped {}".format)
    received = bytearray()
    for number in range(10):
        writer.write_line(str(number))
    os.set_blocking(read_fd, False)

    def read_drop_report():
        with suppress(BlockingIOError):
            received.extend(os.read(read_fd, 1 << 20))
        return b"dropped" in received

    await wait_until(read_drop_report)
    assert received.split() == [b"0", b"1", b"2", b"dropped", b"7"]
    os.close(read_fd)
    os.close(write_fd)
