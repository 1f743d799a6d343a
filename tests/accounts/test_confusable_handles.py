import pytest

from doorserver.accounts.players import add_player, check_handle_available
from doorserver.utils.errors import RequestError
from tests.support.terminal import PASSWORD

pytestmark = pytest.mark.lowest


@pytest.mark.parametrize(
    ("existing_handle", "requested_handle"),
    [
        ("Ada", "аda"),
        ("ada", "ΑDΑ"),
        ("Bob", "ВОВ"),
        ("Bill", "BiII"),
        ("Zoë", "Zоё"),
        ("Tom", "T0m"),
        ("O'Neil", "O’Neil"),
        ("Сора", "Copa"),
    ],
)
def test_handle_confusable_with_existing_handle_is_rejected(
    board, existing_handle, requested_handle
):
    board.ensure_player(existing_handle)
    with pytest.raises(RequestError, match=f"looks like {existing_handle}, which is taken"):
        board.read(check_handle_available, requested_handle)


@pytest.mark.parametrize(
    "requested_handle",
    [
        "ѕysop",
        "SYS0P",
        "nеw",
        "bbs",
        "Words",
        "The Falcon",
        "the  FaIcon",
        "THE F0X",
        "The Tortoise",
        "The house",
    ],
)
def test_handle_confusable_with_reserved_handle_is_rejected(board, requested_handle):
    with pytest.raises(RequestError, match="reserved"):
        board.read(check_handle_available, requested_handle)


@pytest.mark.parametrize("requested_handle", ["Ада", "Adá", "Mla", "Ada 2"])
def test_distinguishable_handle_is_available(board, requested_handle):
    board.ensure_player("Ada")
    board.ensure_player("Mia")
    assert board.read(check_handle_available, requested_handle) == requested_handle


async def test_existing_confusable_handles_do_not_block_login(server):
    server.board.ensure_player("Ada")
    server.board.write(add_player, server.board.clock(), "аda", None)
    await server.log_in("Ada")
    terminal = await server.connect_terminal()
    await terminal.expect_text("Handle:")
    await terminal.type_and_expect("new\rAdа\r", "looks like")
    await terminal.type_and_expect(f"Adam\r{PASSWORD}\r{PASSWORD}\r", "LOBBY")


def test_user_commands_reject_handle_confusable_with_another_player_only(board):
    board.ensure_player("Ada")
    board.ensure_player("Bob")
    assert "looks like Ada" in board.run_command("user", "rename", "Bob", "аda").stderr
    assert "looks like Ada" in board.run_command("user", "add", "аda", "--password-stdin").stderr
    assert board.run_command("user", "rename", "Bob", "B0b").exit_code == 0
