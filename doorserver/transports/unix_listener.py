"""Listening on a Unix socket in the data directory, which only the server's user can open."""

import asyncio
import logging
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from filelock import Timeout

from doorserver.relay_client.client import resolve_socket_address
from doorserver.utils.file_locks import create_file_lock
from doorserver.utils.files import PRIVATE_FILE_MODE
from doorserver.utils.logs import log_event

# How often a second server on the same data directory retries the socket's lock.
LOCK_RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)


@asynccontextmanager
async def listen_on_unix_socket(
    path: Path, protocol_factory: Callable[[], asyncio.BaseProtocol], failure_effect: str
) -> AsyncIterator[None]:
    """Accept connections at `path`.

    If another server owns the socket, retry in the background. If the socket cannot be created,
    log `failure_effect`, and let the server run without it.
    """
    with ExitStack() as exit_stack:

        async def try_bind_socket() -> bool:
            """Return False if another server holds the lock, the one case worth retrying."""
            try:
                exit_stack.push(await _bind_socket(path, protocol_factory))
            except Timeout:
                return False
            except OSError as error:
                log.warning("Cannot create the socket %s, so %s: %s.", path, failure_effect, error)
            return True

        async def retry_until_bound() -> None:
            # Another process holds the lock, so there is no event to await.
            while not await try_bind_socket():  # noqa: ASYNC110
                await asyncio.sleep(LOCK_RETRY_SECONDS)

        retry_task = None
        if sys.platform != "win32" and not await try_bind_socket():
            retry_task = asyncio.create_task(retry_until_bound())
        try:
            yield
        finally:
            if retry_task:
                retry_task.cancel()
                await asyncio.wait([retry_task])


async def _bind_socket(
    path: Path, protocol_factory: Callable[[], asyncio.BaseProtocol]
) -> ExitStack:
    """Lock and bind the socket at `path`, and return its cleanup."""
    with ExitStack() as cleanup:
        lock = create_file_lock(path.with_name(f".{path.stem}.lock"))
        cleanup.enter_context(lock.acquire(timeout=0))
        with suppress(FileNotFoundError):
            path.unlink()  # noqa: ASYNC240
            log_event(log, "stale-socket", removed=path)
        sock = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        with resolve_socket_address(str(path.parent), path.name) as address:
            sock.bind(address)
        cleanup.callback(path.unlink, missing_ok=True)
        # There is no race, because connections fail until the socket listens.
        path.chmod(PRIVATE_FILE_MODE)  # noqa: ASYNC240
        server = await asyncio.get_running_loop().create_server(
            protocol_factory, sock=sock, backlog=socket.SOMAXCONN
        )
        cleanup.callback(server.close)
        return cleanup.pop_all()
