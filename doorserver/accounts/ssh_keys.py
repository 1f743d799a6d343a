"""Players' SSH public keys: parsing of pasted text, and storage."""

import base64
import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from sqlalchemy.orm import Session

from doorserver.db.models import Player
from doorserver.terminal.text import sanitize_text
from doorserver.utils.errors import RequestError

MAX_KEYS_PER_PLAYER = 8
MAX_KEY_INPUT_LENGTH = 4096
MAX_COMMENT_LENGTH = 40
MIN_RSA_BITS = 2048
MAX_RSA_BITS = 8192

_LABELS_BY_ALGORITHM = {
    "ssh-ed25519": "Ed25519",
    "ssh-rsa": "RSA",
    "ecdsa-sha2-nistp256": "ECDSA",
    "ecdsa-sha2-nistp384": "ECDSA",
    "ecdsa-sha2-nistp521": "ECDSA",
    "sk-ssh-ed25519@openssh.com": "Ed25519-SK",
    "sk-ecdsa-sha2-nistp256@openssh.com": "ECDSA-SK",
}
_LENGTH_PREFIX_BYTES = 4
# In base 64, the length of the algorithm's name and its first letters. A line may wrap anywhere.
_BLOB_START_PATTERN = re.compile(r"(?<![A-Za-z0-9+/])A ?A ?A ?A ?[B-K]")
_BASE64_RUN_PATTERN = re.compile(r" ?([A-Za-z0-9+/=]+)")
_PRIVATE_KEY_PATTERN = re.compile(r"PRIVATE KEY|PuTTY-User-Key-File")
_RFC_4716_COMMENT_PATTERN = re.compile(r'Comment: "([^"]*)"')
_COMMENT_END_PATTERN = re.compile("|".join(["---", *map(re.escape, _LABELS_BY_ALGORITHM)]))


@dataclass(frozen=True, slots=True)
class SshKey:
    """A public key. Keys that differ only in `comment` are equal."""

    blob: bytes = field(repr=False)  # the SSH wire encoding
    comment: str = field(default="", compare=False)

    @classmethod
    def from_line(cls, line: str) -> Self:
        """Parse the result of `format_line`."""
        _, encoded_blob, comment = line.split(" ", 2)
        return cls(base64.b64decode(encoded_blob), comment)

    def format_line(self) -> str:
        return f"{self.algorithm} {base64.b64encode(self.blob).decode()} {self.comment}"

    @property
    def algorithm(self) -> str:
        length = int.from_bytes(self.blob[:_LENGTH_PREFIX_BYTES])
        return self.blob[_LENGTH_PREFIX_BYTES:][:length].decode("ascii", "replace")

    @property
    def label(self) -> str:
        return _LABELS_BY_ALGORITHM[self.algorithm]

    @property
    def fingerprint(self) -> str:
        """The fingerprint that `ssh-keygen -l` prints."""
        digest = base64.b64encode(hashlib.sha256(self.blob).digest()).decode()
        return f"SHA256:{digest.rstrip('=')}"


def parse_public_keys(text: str) -> list[SshKey]:
    """Return the keys in `text`, which has OpenSSH lines or RFC 4716 blocks, as PuTTY saves.

    Line breaks inside a key, and text around it, are ignored. Raise `RequestError` if `text` has
    no key or an invalid one. The error never quotes `text`, which may be a private key.
    """
    if _PRIVATE_KEY_PATTERN.search(text):
        raise RequestError(
            "That is a private key, and it was not saved. Keep it secret, and paste the .pub file."
        )
    if len(text) >= MAX_KEY_INPUT_LENGTH:
        raise RequestError(
            f"That has {MAX_KEY_INPUT_LENGTH:,} characters or more. Paste one key at a time."
        )
    text = " ".join(text.split())
    keys = []
    offset = 0
    while start := _BLOB_START_PATTERN.search(text, offset):
        header_comment = _RFC_4716_COMMENT_PATTERN.search(text, offset, start.start())
        blob, offset = _read_blob(text, start.start())
        comment = _COMMENT_END_PATTERN.split(text[offset:])[0]
        if header_comment:
            comment = header_comment[1]
        keys.append(SshKey(blob, sanitize_text(comment).strip(" \"'`")[:MAX_COMMENT_LENGTH]))
    if not keys:
        raise RequestError(
            "That is not an SSH public key. Paste the whole of a file such as id_ed25519.pub."
        )
    return keys


def read_ssh_keys(player: Player) -> tuple[SshKey, ...]:
    return tuple(map(SshKey.from_line, player.ssh_keys or ()))


def add_ssh_keys(db: Session, player_id: int, new_keys: list[SshKey]) -> None:
    """Add `new_keys`. Raise `RequestError` if none is new, or the total would pass the limit."""
    player = db.get_one(Player, player_id)
    existing_keys = read_ssh_keys(player)
    keys = list(dict.fromkeys([*existing_keys, *new_keys]))
    if len(keys) == len(existing_keys):
        raise RequestError("You have already added that key.")
    if len(keys) > MAX_KEYS_PER_PLAYER:
        raise RequestError(f"A player may have {MAX_KEYS_PER_PLAYER} SSH keys. Remove one first.")
    player.ssh_keys = [key.format_line() for key in keys]


def remove_ssh_key(db: Session, player_id: int, removed_key: SshKey) -> None:
    player = db.get_one(Player, player_id)
    lines = [key.format_line() for key in read_ssh_keys(player) if key != removed_key]
    player.ssh_keys = lines or None


def _read_blob(text: str, offset: int) -> tuple[bytes, int]:
    """Join runs of base 64 from `offset` until they are a key. Return its blob and end offset."""
    encoded_blob = ""
    while run := _BASE64_RUN_PATTERN.match(text, offset):
        encoded_blob += run[1]
        offset = run.end()
        with suppress(ValueError):  # the key continues in the next run
            key = SshKey(base64.b64decode(encoded_blob + "=="))
            _validate_key(key)
            return key.blob, offset
    raise RequestError("That key is incomplete or damaged. Copy the whole of it, and paste again.")


def _validate_key(key: SshKey) -> None:
    """Raise `ValueError` if `key` is malformed, or `RequestError` if its kind is not accepted."""
    # Imported lazily, because most commands do not need it.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    if len(key.blob) <= _LENGTH_PREFIX_BYTES + len(key.algorithm):
        raise ValueError("The key ends within its algorithm's name.")
    if key.algorithm not in _LABELS_BY_ALGORITHM:
        raise RequestError("Only Ed25519, ECDSA and RSA keys are accepted, and no certificates.")
    try:
        public_key = load_ssh_public_key(key.format_line().encode())
    except (UnsupportedAlgorithm, NotImplementedError) as error:  # a compressed curve point
        raise ValueError("The key's encoding is not supported.") from error
    if isinstance(public_key, RSAPublicKey) and not (
        MIN_RSA_BITS <= public_key.key_size <= MAX_RSA_BITS
    ):
        raise RequestError(
            f"That RSA key has {public_key.key_size:,} bits,"
            f" and must have {MIN_RSA_BITS:,} to {MAX_RSA_BITS:,}."
        )
