"""asyncssh's server connection, extended with resource limits.

Two private names of asyncssh are used here, `_choose_alg` and `_deferred_packets`, and `_env` in
`session.py`. tests/transports/test_asyncssh_internals.py checks each of them.
"""

import asyncio
import copy
from collections.abc import Callable, Sequence

import asyncssh
from asyncssh.constants import DEFAULT_LANG, MSG_DISCONNECT
from asyncssh.packet import String, UInt32

from doorserver.transports.ssh.crypto import LEGACY_CIPHERS_REQUIRED_MESSAGE, has_legacy_algorithm

# One key takes up to 100 bytes in an SSH packet, so raw input is charged at one byte in this many.
# That bounds traffic other than keys. Decrypted keys are then charged in full.
PACKET_OVERHEAD_RATIO = 8


class LegacyCiphersRequiredError(asyncssh.KeyExchangeFailed):
    """Negotiation failed with a client that offers an algorithm from `ssh.old_ciphers`."""


class GuardedConnection(asyncssh.SSHServerConnection):
    """A connection whose `SSHServer` is `server`.

    It calls `charge_expensive_operation` for each request that is small but costly in CPU.
    """

    def __init__(
        self,
        options: asyncssh.SSHServerConnectionOptions,
        server: asyncssh.SSHServer,
        charge_expensive_operation: Callable[[], None],
    ) -> None:
        # A copy avoids the validation and key loading that constructing new options would repeat.
        options = copy.copy(options)
        options.protocol_factory = lambda: server
        super().__init__(asyncio.get_running_loop(), options)
        self._charge_expensive_operation = charge_expensive_operation

    @property
    def unsent_byte_count(self) -> int:
        """The output deferred by a key re-exchange, which a client can start and never finish."""
        return sum(len(part) for _, parts in self._deferred_packets for part in parts)

    def send_disconnect_reason(self, reason: str) -> None:
        """Send a disconnect message, and leave the socket open.

        `disconnect` also aborts the socket, so a client that is still writing would miss `reason`.
        """
        self.send_packet(
            MSG_DISCONNECT,
            UInt32(asyncssh.DISC_BY_APPLICATION),
            String(reason),
            String(DEFAULT_LANG),
        )

    def choose_server_host_key(self, peer_host_key_algs: Sequence[bytes]) -> bool:
        self._charge_expensive_operation()  # called once for each key exchange
        return super().choose_server_host_key(peer_host_key_algs)

    async def reload_config(self) -> None:
        self._charge_expensive_operation()  # called once for each change of user name
        await super().reload_config()

    def _choose_alg(
        self, alg_type: str, local_algs: Sequence[bytes], remote_algs: Sequence[bytes]
    ) -> bytes:
        # No public hook runs before asyncssh sends the client its own reason for the failure.
        if set(local_algs).isdisjoint(remote_algs) and has_legacy_algorithm(remote_algs):
            raise LegacyCiphersRequiredError(LEGACY_CIPHERS_REQUIRED_MESSAGE)
        return super()._choose_alg(alg_type, local_algs, remote_algs)
