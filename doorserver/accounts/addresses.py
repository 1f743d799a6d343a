"""IP address parsing, per-address connection counts, and address bans."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from datetime import datetime
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Generic, TypeVar

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from doorserver.community.events import EventKind, publish_event
from doorserver.db.models import Ban
from doorserver.utils.errors import RequestError

Network = IPv4Network | IPv6Network

ADDRESS_BANNED_MESSAGE = "Calls from your address are not accepted at present."

# An IPv6 subscriber is assigned a whole /64 and can use a new address in it for each call.
_IPV6_SUBSCRIBER_PREFIX_LENGTH = 64

T = TypeVar("T", bound=Hashable)


def parse_address(address: str) -> IPv4Address | IPv6Address:
    """Parse `address`, dropping any IPv6 zone ID and unwrapping an IPv4-mapped address."""
    parsed = ip_address(address.partition("%")[0])
    if isinstance(parsed, IPv6Address) and parsed.ipv4_mapped:
        return parsed.ipv4_mapped
    return parsed


def parse_network(text: str) -> Network:
    """Parse `text` as an address or a CIDR range. Raise `RequestError` if it is neither."""
    stripped = text.strip()
    try:
        return ip_network(stripped if "/" in stripped else parse_address(stripped), strict=False)
    except ValueError:
        raise RequestError(f"{text!r} is not an address or a range such as 192.0.2.0/24.") from None


def is_loopback(host: str) -> bool:
    try:
        return parse_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_in_networks(address: str, networks: Iterable[Network]) -> bool:
    parsed = parse_address(address)
    return any(parsed in network for network in networks)


def compute_rate_limit_key(address: str | None, exempt_networks: Iterable[Network]) -> str | None:
    """Return the key under which per-address limits count `address`.

    The key is the IPv4 address or the IPv6 /64. Return None if `address` is None or is in
    `exempt_networks`.
    """
    if address is None or is_in_networks(address, exempt_networks):
        return None
    parsed = parse_address(address)
    if parsed.version == 4:
        return str(parsed)
    return str(ip_network((parsed, _IPV6_SUBSCRIBER_PREFIX_LENGTH), strict=False))


class AddressCounter(Generic[T]):
    """An insertion-ordered set of connections, with a count for each rate limit key."""

    def __init__(self, exempt_networks: Iterable[Network]) -> None:
        self._exempt_networks = tuple(exempt_networks)
        self._keys_by_member: dict[T, str | None] = {}
        self._counts_by_key: Counter[str | None] = Counter()

    def __contains__(self, member: T) -> bool:
        return member in self._keys_by_member

    def __iter__(self) -> Iterator[T]:
        return iter(self._keys_by_member)

    def __len__(self) -> int:
        return len(self._keys_by_member)

    def count_by_address(self, address: str | None) -> int:
        """Count the members with the key of `address`, or return 0 if it is None or exempt."""
        rate_limit_key = compute_rate_limit_key(address, self._exempt_networks)
        return self._counts_by_key[rate_limit_key] if rate_limit_key else 0

    def add(self, member: T, address: str | None) -> None:
        """Add `member` under `address`. An existing member moves to the end."""
        self.discard(member)
        rate_limit_key = compute_rate_limit_key(address, self._exempt_networks)
        self._keys_by_member[member] = rate_limit_key
        self._counts_by_key[rate_limit_key] += 1

    def discard(self, member: T) -> None:
        if member in self._keys_by_member:
            rate_limit_key = self._keys_by_member.pop(member)
            self._counts_by_key[rate_limit_key] -= 1
            if not self._counts_by_key[rate_limit_key]:
                del self._counts_by_key[rate_limit_key]


def add_ban(
    db: Session,
    now: datetime,
    network: Network,
    reason: str,
    expires_at: datetime | None,
    *,
    automatic: bool = False,
) -> None:
    """Create or replace the ban on `network`, and notify running servers.

    The ban is permanent if `expires_at` is None.
    """
    db.merge(
        Ban(
            network=str(network),
            reason=reason,
            automatic=automatic,
            created_at=now,
            expires_at=expires_at,
        )
    )
    publish_event(db, now, EventKind.BANS)


def remove_ban(db: Session, now: datetime, ban: Ban) -> None:
    db.delete(ban)
    publish_event(db, now, EventKind.BANS)


def list_active_bans(db: Session, now: datetime) -> list[Ban]:
    is_unexpired = or_(Ban.expires_at.is_(None), Ban.expires_at > now)
    return list(db.scalars(select(Ban).where(is_unexpired).order_by(Ban.created_at)))
