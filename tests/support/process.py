"""`doorserver serve` as a subprocess, on the system clock."""

import asyncio
import re
import sys
from contextlib import asynccontextmanager, suppress

from tests.support.terminal import TIMEOUT_SECONDS

DOORSERVER_COMMAND = (sys.executable, "-m", "doorserver")


@asynccontextmanager
async def spawn_server(*command, **options):
    """Start a server, and yield its process, its telnet port and its start-up output."""
    process = await asyncio.create_subprocess_exec(
        *map(str, command or (*DOORSERVER_COMMAND, "serve")),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        **options,
    )
    try:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                startup_output = (await process.stdout.readuntil(b"Ctrl-C stops it.")).decode()
        except asyncio.IncompleteReadError:
            raise AssertionError((await process.stderr.read()).decode()) from None
        yield process, int(re.search(r"telnet \S+ (\d+)", startup_output)[1]), startup_output
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
