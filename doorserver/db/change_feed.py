"""Version counters that tell a process which of its cached data a committed write has changed.

A topic is the name of a table, or `table.column` for an updated column. A write publishes its own
topics, in every process that receives its announcement. In any other, it publishes all of them.
The feed also delivers other processes' messages, whose topics are arbitrary names.
"""

import asyncio
import json
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

# Heartbeats change this table every few seconds, and no cached query displays it.
_HEARTBEAT_TOPIC = "nodes"


@dataclass(eq=False)
class _Subscription:
    topic: str
    on_message: Callable[[Any], None]
    on_resync: Callable[[], None] | None
    loop: asyncio.AbstractEventLoop


class ChangeFeed:
    """The versions of one process's topics. Any thread may publish."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.revision = 0  # increases whenever an open screen may be out of date
        self._versions_by_topic: dict[str, int] = {}
        self._any_topic_version = 0
        self._all_topics_version = 0
        self._subscriptions: list[_Subscription] = []

    @contextmanager
    def subscribe(
        self,
        topic: str,
        on_message: Callable[[Any], None],
        on_resync: Callable[[], None] | None = None,
    ) -> Iterator[None]:
        """Receive other processes' `publish_message` for `topic` during the block.

        Both callbacks run on the current event loop. `on_message` receives the decoded payload.
        One sender's messages arrive in commit order, but may be older than a later read or than
        another sender's. `on_resync` is called instead whenever messages may have been missed,
        and must read the tables again. On SQLite, that is after outside writes.
        """
        subscription = _Subscription(topic, on_message, on_resync, asyncio.get_running_loop())
        with self._lock:
            self._subscriptions.append(subscription)
        try:
            yield
        finally:
            with self._lock:
                self._subscriptions.remove(subscription)

    def deliver_message(self, topic: str, payload_json: str) -> None:
        with self._lock:
            for subscription in self._subscriptions:
                if subscription.topic == topic:
                    payload = json.loads(payload_json)
                    subscription.loop.call_soon_threadsafe(subscription.on_message, payload)

    def get_version(self, topics: Collection[str] | None = None) -> int:
        """Return a number that increases when one of `topics` changes, or any topic if None."""
        if topics is None:
            return self._any_topic_version
        version = self._all_topics_version
        for topic in topics:
            version += self._versions_by_topic.get(topic, 0)
        return version

    def publish_topics(self, topics: Collection[str]) -> None:
        with self._lock:
            for topic in topics:
                if topic.partition(".")[0] != _HEARTBEAT_TOPIC:
                    self._versions_by_topic[topic] = self._versions_by_topic.get(topic, 0) + 1
                    self._any_topic_version += 1
                    self.revision += 1

    def publish_all_topics(self) -> None:
        """Invalidate every cached query, and make every subscriber resynchronize."""
        with self._lock:
            self._all_topics_version += 1
            self._any_topic_version += 1
            self.revision += 1
            for subscription in self._subscriptions:
                if subscription.on_resync:
                    subscription.loop.call_soon_threadsafe(subscription.on_resync)

    def request_redraw(self) -> None:
        """Make open screens check their data again, without invalidating any cached query."""
        with self._lock:
            self.revision += 1
