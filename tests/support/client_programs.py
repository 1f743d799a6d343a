"""Real terminal client programs, run on a pty."""

import asyncio
import contextlib
import os
import pty
import termios

from tests.support.external_programs import require_program
from tests.support.terminal import TerminalClient


@contextlib.asynccontextmanager
async def run_client_program(command, home_directory, **placeholders):
    """Run `command` on a pty, and yield its `TerminalClient` and its process.

    `{home}` and each key of `placeholders` are substituted in the words of `command`.
    """
    name, *arguments = (
        word.format(home=home_directory, **placeholders) for word in command.split()
    )
    path = require_program(name)
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, 80))
    process = await asyncio.create_subprocess_exec(
        require_program("setsid"),
        "--ctty",
        path,
        *arguments,
        stdin=slave_fd,
        stdout=slave_fd,
        stderr=slave_fd,
        env={"TERM": "xterm", "HOME": str(home_directory), "LANG": "C.UTF-8"},
    )
    os.close(slave_fd)
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader()
    read_transport, _ = await loop.connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(master_fd, "rb", 0)
    )
    writer, _ = await loop.connect_write_pipe(
        asyncio.Protocol, os.fdopen(os.dup(master_fd), "wb", 0)
    )
    terminal = TerminalClient(reader, writer, telnet=False)
    try:
        yield terminal, process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
        await terminal.close()
        read_transport.close()
