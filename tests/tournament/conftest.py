import pytest


@pytest.fixture
def board(multi_backend_board):
    """Run every tournament test on both SQLite and PostgreSQL."""
    return multi_backend_board
