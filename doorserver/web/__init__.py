"""The web interface: HTTP routes, pages, static files and WebSocket calls."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

from doorserver.transports.connection_manager import ConnectionManager


@asynccontextmanager
async def run_listener(connection_manager: ConnectionManager) -> AsyncIterator[int]:
    # aiohttp is slow to import. Use a thread, so that listeners already open keep serving calls.
    """Serve HTTP while the context is active, and yield the port."""
    app = await asyncio.to_thread(import_module, f"{__name__}.app")
    async with app.run_listener(connection_manager) as port:
        yield port
