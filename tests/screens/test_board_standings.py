"""Tests of the Score Menu's table that ranks boards."""

from doorserver.accounts.boards import HOME_TAG, get_board
from doorserver.accounts.identity_matching import get_or_create_player
from doorserver.tournament.standings.player_stats import rank_teams, read_team_tags


def play_as_board_caller(board, tag, alias, points):
    home_board = board.write(get_board, board.clock(), tag)
    board.play_hand(
        board.write(get_or_create_player, board.clock(), home_board.id, alias).handle, points
    )


async def test_boards_are_ranked_by_top_five_players(server):
    board = server.board
    for tag in ("BIG", "ABC", "GONE"):
        board.run_command("board", "add", tag)
    play_as_board_caller(board, "ABC", "Owl", 25200)
    for number in range(6):
        play_as_board_caller(board, "BIG", f"Ant {number}", 1)
    play_as_board_caller(board, "GONE", "Dodo", 1)
    play_as_board_caller(board, HOME_TAG, "Lark", 1)
    board.play_hand("Ada", 1)
    board.run_command("board", "remove", "GONE", "--yes")
    lowest_total = board.read_standings().get_page()[-1].total

    ada = await server.log_in("Ada")
    await ada.type_and_expect(
        "1sb", "Board against board", f"3rd of 3, {3 * lowest_total:,} behind the next"
    )
    assert [line.split() for line in ada.screen.lines[6:10]] == [
        ["1", "ABC", "[ABC]Owl", "1", "30,200"],
        ["2", "BIG", "[BIG]Ant", "0", "6", f"{5 * lowest_total:,}"],
        ["►", "3", "Home", "Lark", "2", f"{2 * lowest_total:,}"],
        [],
    ]


def test_tied_boards_share_rank(board):
    board.seed_month().play_hand("Champ", 25200)
    for tag in ("XYZ", "ABC"):
        board.run_command("board", "add", tag)
        play_as_board_caller(board, tag, "Owl", 1)
    teams = rank_teams(board.read_standings(), board.read(read_team_tags, board.clock()), {})
    assert [(team.rank, team.tag) for team in teams] == [(1, HOME_TAG), (2, "ABC"), (2, "XYZ")]


async def test_board_with_full_name_is_listed_by_that_name(server):
    board = server.board
    board.run_command("board", "add", "ABC", "--name", "The Heron's Nest")
    assert "30 fit" in board.run_command("board", "set", "ABC", "--name", "x" * 31).stderr
    play_as_board_caller(board, "ABC", "Owl", 1000)
    await (await server.log_in("Ada")).type_and_expect("1sb", "The Heron's Nest", "[ABC]Owl")
