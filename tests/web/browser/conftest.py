"""Browser fixtures. Chromium starts slowly, so all tests share one instance and one event loop."""

import pytest_asyncio

from tests.support.browser import launch_chromium
from tests.support.tcp_proxy import FaultInjectingProxy
from tests.support.transports import run_checked_server


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def shared_chromium():
    async with launch_chromium() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="session")
async def server(board):
    board.ensure_player("Ada")
    async with run_checked_server(board) as server:
        yield server


@pytest_asyncio.fixture(loop_scope="session")
async def proxy(server):
    async with FaultInjectingProxy(server.ports["web"]) as proxy:
        yield proxy


@pytest_asyncio.fixture(loop_scope="session")
async def browser(shared_chromium, server):
    yield shared_chromium
    for context in shared_chromium.contexts:
        await context.close()
