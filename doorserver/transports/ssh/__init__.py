"""The SSH listener, on asyncssh. A connection carries one terminal session or a board's link."""

import asyncio
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cryptography.utils import CryptographyDeprecationWarning

# Importing asyncssh emits deprecation warnings about ciphers, which a sysop cannot act on.
with warnings.catch_warnings(action="ignore", category=CryptographyDeprecationWarning):
    import asyncssh

from doorserver.transports.board_auth import BoardAuthenticator
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.transports.ssh.crypto import build_algorithm_options, load_host_keys
from doorserver.transports.ssh.link import LinkRegistry
from doorserver.transports.ssh.protocol import SshProtocol
from doorserver.transports.tcp_listener import accept_connections


@asynccontextmanager
async def run_listener(connection_manager: ConnectionManager) -> AsyncIterator[int]:
    """Accept SSH connections, and yield the port."""
    settings = connection_manager.services.settings
    options = asyncssh.SSHServerConnectionOptions(
        server_host_keys=await asyncio.to_thread(load_host_keys, settings.data_dir),
        server_version="doorserver",
        **build_algorithm_options(allow_legacy=settings.ssh.old_ciphers),
        compression_algs=None,  # compressed input could expand far beyond the input quota
        login_timeout=0,  # the connection manager enforces the login timeout
        kbdint_auth=False,
        host_based_auth=False,
        gss_host=None,
        x509_trusted_certs=None,
        agent_forwarding=False,
        x11_forwarding=False,
        line_editor=False,
        encoding=None,
    )
    rejected_connections: set[SshProtocol] = set()
    link_registry = LinkRegistry(BoardAuthenticator(connection_manager, requires_secret=True))
    await link_registry.board_authenticator.open()
    async with accept_connections(
        connection_manager, "ssh", lambda: SshProtocol(link_registry, options, rejected_connections)
    ) as port:
        try:
            yield port
        finally:
            link_registry.close()
