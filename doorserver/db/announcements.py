"""What a process tells the others about its finished writes, and the format in which it does so.

An announcement is a hint, and the tables are the truth. It carries its transaction's id, so a
receiver detects one that was lost: see `TransactionTracker`.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection

# PostgreSQL limits a payload to 7,999 bytes, which includes the header.
_MAX_FRAGMENT_LENGTH = 7800
_OUTBOX_KEY = "outbox"


class Announcement(NamedTuple):
    """One finished transaction. If it was rolled back, it has no topics and no messages."""

    transaction_id: int
    topics: Sequence[str] | None = ()  # None if any table may have changed
    messages: Sequence[tuple[str, str]] = ()  # the topic and the JSON payload of each


class Batch(NamedTuple):
    """The announcements that one transaction has sent."""

    transaction_id: int  # of the sending transaction
    sender_id: str
    announcements: list[Announcement]


@dataclass
class Outbox:
    """The messages that a write transaction has published so far."""

    messages: list[tuple[str, str]] = field(default_factory=list)
    is_urgent: bool = False
    is_heartbeat: bool = False


def open_outbox(connection: Connection) -> Outbox:
    """Return an empty outbox, to which `publish_message` on `connection` adds from now on."""
    outbox = connection.info[_OUTBOX_KEY] = Outbox()
    return outbox


def publish_message(
    connection: Connection, topic: str, payload: object = None, *, is_urgent: bool = True
) -> None:
    """Send `payload` to other processes' subscribers of `topic` if this transaction commits.

    `connection` is in a write transaction of `Database`. `payload` is any JSON value. It is sent
    after the commit: within milliseconds if `is_urgent`, and otherwise with the next batch.
    See `ChangeFeed.subscribe`.
    """
    outbox: Outbox = connection.info[_OUTBOX_KEY]
    outbox.messages.append((topic, json.dumps(payload, separators=(",", ":"))))
    outbox.is_urgent |= is_urgent


def mark_heartbeat(connection: Connection) -> None:
    """Declare that this write is only a heartbeat, as `doorserver.db.heartbeats` defines it."""
    outbox: Outbox = connection.info[_OUTBOX_KEY]
    outbox.is_heartbeat = True


def encode_batch(sender_id: str, announcements: Sequence[Announcement]) -> list[str]:
    """Return the fragments of a batch, each prefixed with the number of fragments after it.

    The sender prefixes each with its transaction's id and a space.
    """
    text = json.dumps([sender_id, announcements], separators=(",", ":"))  # ASCII
    offsets = range(0, len(text), _MAX_FRAGMENT_LENGTH)
    return [
        f"{len(offsets) - number} {text[offset : offset + _MAX_FRAGMENT_LENGTH]}"
        for number, offset in enumerate(offsets, 1)
    ]


class BatchDecoder:
    """Reassembles batches. PostgreSQL delivers one transaction's fragments consecutively."""

    def __init__(self) -> None:
        self._fragments: list[str] = []

    def decode_payload(self, payload: str) -> Batch | None:
        """Return the batch that `payload` completes, or None if it is incomplete or malformed."""
        try:
            transaction_id, remaining_count, fragment = payload.split(" ", 2)
            self._fragments.append(fragment)
            if int(remaining_count):
                return None
            sender_id, rows = json.loads("".join(self._fragments))
            batch = Batch(int(transaction_id), sender_id, [Announcement(*row) for row in rows])
        except (ValueError, TypeError):
            batch = None
        self._fragments.clear()
        return batch
