import shutil

import pytest

from doorserver.transports.ssh.crypto import load_host_keys
from tests.support.door_clients import DoorClients


@pytest.fixture
async def doors(tmp_path):
    async with DoorClients(tmp_path) as doors:
        yield doors


@pytest.fixture(scope="session")
def host_key_directory(tmp_path_factory):
    """Generate SSH host keys once, because RSA key generation is slow."""
    directory = tmp_path_factory.mktemp("keys")
    load_host_keys(directory)
    return directory


@pytest.fixture
def installed_host_keys(board, host_key_directory):
    shutil.copytree(host_key_directory, board.data_dir, dirs_exist_ok=True)
