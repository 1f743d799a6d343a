import pytest

from tests.support.web_client import WebClient


@pytest.fixture(autouse=True)
def _configure_web_settings(board, request):
    """Enable the web listener, and apply the test's `settings` parameter if it has one."""
    board.update_settings(web={"enabled": True})
    if "settings" in request.fixturenames:
        board.update_settings(**request.getfixturevalue("settings"))


@pytest.fixture
async def web_client(server):
    async with WebClient(server) as client:
        yield client
