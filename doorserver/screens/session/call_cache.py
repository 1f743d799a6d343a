"""The query results that one call's menus reuse, so that opening a menu runs no SQL."""

from collections.abc import Awaitable, Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from doorserver.db.change_feed import ChangeFeed

T = TypeVar("T")


@dataclass(slots=True)
class _Entry(Generic[T]):
    value: T
    topics: Collection[str]
    version: int  # of `topics`, at the start of the query
    was_reused: bool = False


class CallCache:
    """Results by key, each valid until the change feed publishes one of its topics.

    Unlike a `CachedQuery`, it never returns a result that predates a known write, and it does not
    store errors.
    """

    __slots__ = ("_changes", "_entries")

    def __init__(self, changes: ChangeFeed) -> None:
        self._changes = changes
        self._entries: dict[Hashable, _Entry[Any]] = {}

    async def get_or_load(
        self,
        key: Hashable,
        topics: Collection[str],
        load: Callable[[], Awaitable[T]],
        is_valid: Callable[[T], bool] = lambda _value: True,
    ) -> T:
        """Return the result for `key`. Await `load` if `topics` changed or `is_valid` is false."""
        version = self._changes.get_version(topics)
        entry: _Entry[T] | None = self._entries.get(key)
        if entry and entry.version == version and is_valid(entry.value):
            entry.was_reused = True
        else:
            entry = _Entry(await load(), topics, version)
            self._entries[key] = entry
        return entry.value

    def discard_outdated_results(self) -> bool:
        """Discard the results whose topics have changed, and return whether one had been reused.

        Another process's write is detected with a delay, so a reused result may have been out of
        date when it was shown. The screen must then load it again.
        """
        was_reused = False
        for key, entry in list(self._entries.items()):
            if entry.version != self._changes.get_version(entry.topics):
                was_reused |= entry.was_reused
                del self._entries[key]
        return was_reused

    def clear(self) -> None:
        self._entries.clear()
