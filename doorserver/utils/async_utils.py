"""Asyncio helpers: an interruptible sleep, and a set of background tasks."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress


async def sleep_until_set(timeout_seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            await event.wait()


class BackgroundTasks:
    """References to running tasks. Unlike in a `TaskGroup`, a failure cancels no others."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[object]] = set()

    def start_task(self, coroutine: Coroutine[None, None, object]) -> asyncio.Task[object]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def wait_for_all(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def cancel_all(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.wait_for_all()
