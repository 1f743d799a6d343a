"""SSH algorithm selection and host keys."""

import logging
from collections.abc import Iterable
from pathlib import Path

import asyncssh

from doorserver.utils.errors import RequestError
from doorserver.utils.files import MAX_PEM_FILE_BYTES, create_file_if_missing, read_limited_file
from doorserver.utils.logs import log_event

# Algorithms by key file name. RSA is for terminal programs that predate Ed25519.
HOST_KEY_ALGORITHMS = {"ssh_host_ed25519_key": "ssh-ed25519", "ssh_host_rsa_key": "ssh-rsa"}

LEGACY_CIPHERS_REQUIRED_MESSAGE = (
    "This terminal has only older SSH ciphers, which ssh.old_ciphers = true would admit."
)

# Larger Diffie-Hellman groups are omitted, because one exchange would block the event loop.
_KEY_EXCHANGES = "*x25519*,curve25519-*,ecdh-sha2-nistp256,diffie-hellman-group14-sha256"
# Enabled by `ssh.old_ciphers`, for terminal programs such as NetRunner and Qodem.
_LEGACY_CIPHERS = ("aes256-cbc", "aes192-cbc", "aes128-cbc", "3des-cbc")
_LEGACY_KEY_EXCHANGE = "diffie-hellman-group14-sha1"

log = logging.getLogger(__name__)


def build_algorithm_options(allow_legacy: bool) -> dict[str, str]:
    """Return algorithm keyword arguments for `SSHServerConnectionOptions`.

    If `allow_legacy` is true, add the CBC ciphers and the SHA-1 key exchange.
    """
    if not allow_legacy:
        return {"kex_algs": _KEY_EXCHANGES}
    return {
        "kex_algs": f"{_KEY_EXCHANGES},{_LEGACY_KEY_EXCHANGE}",
        "encryption_algs": "+" + ",".join(_LEGACY_CIPHERS),
    }


def has_legacy_algorithm(algorithm_names: Iterable[bytes]) -> bool:
    return any(
        name.decode("latin-1") in (*_LEGACY_CIPHERS, _LEGACY_KEY_EXCHANGE)
        for name in algorithm_names
    )


def load_host_keys(directory: Path) -> list[asyncssh.SSHKey]:
    """Load the host keys from `directory`, generating any that are missing."""
    return [
        _load_host_key(directory / file_name, algorithm)
        for file_name, algorithm in HOST_KEY_ALGORITHMS.items()
    ]


def _load_host_key(path: Path, algorithm: str) -> asyncssh.SSHKey:
    try:
        create_file_if_missing(
            path, lambda: asyncssh.generate_private_key(algorithm).export_private_key()
        )
        key = asyncssh.import_private_key(read_limited_file(path, MAX_PEM_FILE_BYTES))
    except OSError as error:
        raise RequestError(f"The SSH host key {path} cannot be used: {error.strerror}.") from None
    except ValueError:
        raise RequestError(
            f"{path} is damaged, has a passphrase or is not a private key: restore it,"
            " or delete it to generate a new host key."
        ) from None
    if key.get_algorithm() != algorithm:
        raise RequestError(
            f"{path} holds an {key.get_algorithm()} key, where {algorithm} is needed."
        )
    log_event(log, "host-key", type=algorithm, fingerprint=key.get_fingerprint())
    return key
