import gc
import logging
import math
import os
import secrets
from contextlib import contextmanager

import pytest
from hypothesis import settings

from doorserver.connection import Caller
from tests.support import wide_only_game
from tests.support.board import Board
from tests.support.external_programs import skip_missing_dependency
from tests.support.games import install_game_package
from tests.support.long_run import choose_run_size

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=choose_run_size(100, 5000),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Exclude the objects that earlier tests left from garbage collection, as `serve` does.

    Late in a run, a full collection of them can pause this process, and so a test's server, for
    longer than the timeouts of a database lock or a TLS handshake.
    """
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _isolated_environment(monkeypatch, tmp_path):
    """Isolate the test from the developer's `DOORSERVER_*` settings and data directory."""
    for name in [name for name in os.environ if name.startswith("DOORSERVER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DOORSERVER_DATA_DIR", str(tmp_path / "board"))


@pytest.fixture(autouse=True)
def _no_disconnect_delay(monkeypatch):
    """Disable the delay that keeps the last screen visible at the end of a BBS call."""
    monkeypatch.setattr("doorserver.transports.connection_manager.LAST_SCREEN_SECONDS", 0)


@pytest.fixture(autouse=True)
def scripted_input(monkeypatch):
    """Let a test send the keys for several screens in one packet, as in `"1pdy"`.

    A server in the test's process then obeys keys that were typed ahead of a deal or a question.
    To test with the production rules, override this fixture, as `test_accidental_input.py` does.
    """
    monkeypatch.setattr(Caller, "block_type_ahead", lambda *_args, **_options: None)
    monkeypatch.setattr(Caller, "accept_last_key", lambda *_args: True)


@pytest.fixture
def board(tmp_path):
    """Provide an empty board on SQLite."""
    yield from _yield_board(tmp_path, "")


@pytest.fixture(params=["sqlite", "postgresql"])
def multi_backend_board(request, tmp_path):
    """Provide an empty board, once on SQLite and once on PostgreSQL."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else ""
    yield from _yield_board(tmp_path, url)


@pytest.fixture
def postgres_board(tmp_path, postgres_url):
    """Provide an empty board on PostgreSQL."""
    yield from _yield_board(tmp_path, postgres_url)


def _yield_board(tmp_path, database_url):
    board = Board(tmp_path / "board", database_url)
    board.update_settings(maintenance={"daily_backups_kept": 0})
    yield board
    board.close()


@pytest.fixture
async def server(board, caplog):
    """Run a server on a seeded month. Fail the test if an error record remains in `caplog`."""
    caplog.set_level(logging.INFO, "doorserver")
    async with board.seed_month().run_server() as server:
        yield server
    records = caplog.get_records("call") + caplog.records
    errors = [record for record in records if record.levelno >= logging.ERROR]
    assert not errors


@pytest.fixture
def query_cache_ttl(monkeypatch):
    """Provide a function that sets the TTL, in seconds, of query results cached afterwards."""

    def set_ttl(seconds):
        for name in ("REFRESH_AFTER_SECONDS", "STALE_AFTER_SECONDS"):
            monkeypatch.setattr(f"doorserver.db.cached_queries.{name}", seconds)
        # Otherwise a slow query's result is cached for ten times the query's duration.
        monkeypatch.setattr("doorserver.db.cached_queries.SLOW_QUERY_TIME_FRACTION", math.inf)

    return set_ttl


@pytest.fixture
def postgres_url():
    """Provide the URL of a new, empty PostgreSQL database."""
    cluster_url = os.environ.get("TEST_POSTGRES_URL") or skip_missing_dependency(
        "TEST_POSTGRES_URL is not set"
    )
    name = f"test_{secrets.token_hex(6)}"
    with _connect_to_cluster(cluster_url) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    yield f"{cluster_url.rpartition('/')[0]}/{name}"
    with _connect_to_cluster(cluster_url) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def _connect_to_cluster(cluster_url):
    import psycopg

    with psycopg.connect(cluster_url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def installed_wide_only_game(tmp_path):
    with install_game_package(wide_only_game.PYPROJECT, tmp_path, tmp_path / "site-packages"):
        yield
