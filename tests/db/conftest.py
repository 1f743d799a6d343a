import psycopg
import pytest

from doorserver.db import locks
from tests.support.concurrent_writes import ServerStub
from tests.support.terminal import TIMEOUT_SECONDS


@pytest.fixture
def shared_board(postgres_board, monkeypatch):
    for constant_name in ("LOCK_TIMEOUT_SECONDS", "IDLE_TRANSACTION_TIMEOUT_SECONDS"):
        monkeypatch.setattr(locks, constant_name, TIMEOUT_SECONDS)
    postgres_board.update_settings(
        tournament={"hands_per_day": 2, "free_hands_per_day": 1, "extra_days_per_day": 1}
    )
    return postgres_board.seed_month().register_board()


@pytest.fixture
def monitor_connection(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def server_a(shared_board, monitor_connection):
    return ServerStub(shared_board, monitor_connection)


@pytest.fixture
def server_b(shared_board, monitor_connection):
    return ServerStub(shared_board, monitor_connection)
