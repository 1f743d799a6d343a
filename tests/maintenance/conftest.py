import pytest


@pytest.fixture
def backup_path(board, tmp_path):
    board.seed_month().play_hand("Ada", 1000)
    assert board.run_command("backup", tmp_path / "saved.db").exit_code == 0
    board.play_hand("Bob", 1000)
    return tmp_path / "saved.db"
