import pytest

from doorserver.kit import Deal, Move, Strength
from doorserver.tournament.house.players import play_deal
from tests.support import triples, trove
from tests.support.board import TRIPLES, TROVE

VECTOR = trove.VECTORS[0]
CARDS = VECTOR["cards"].split()


@pytest.mark.parametrize(
    "arguments",
    [CARDS, [", ".join(CARDS).lower()], [card.replace("T", "10") + "," for card in CARDS]],
)
def test_solve_returns_par_and_line_for_each_card_notation(board, arguments):
    result = board.run_command("solve", TROVE, *arguments, "--json").json
    assert (result["par"], result["proved"]) == (VECTOR["par"], True)
    assert trove.replay_vector(VECTOR, result["line"]).points == VECTOR["par"]


def test_solve_without_json_prints_ascii_summary(board):
    stdout = board.run_command("solve", TROVE, *CARDS).stdout
    assert stdout.startswith(f"Par is {VECTOR['par']:,} points, proved.\nLine: ")
    assert "from the deck" in stdout and stdout.isascii()


def test_steady_option_solves_with_steady_deck(board):
    vector = next(
        candidate
        for candidate in triples.VECTORS
        if candidate["most_cleared"] != candidate["steady_most_cleared"]
    )
    command = ("solve", TRIPLES, vector["cards"], "--json")
    assert board.run_command(*command).json["par"] == vector["most_cleared"]
    steady_result = board.run_command(*command, "--steady").json
    cleared_count = triples.replay_moves(
        triples.build_deal(vector), steady_result["line"]
    ).grid.cleared_count
    assert steady_result["par"] == cleared_count == vector["steady_most_cleared"]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (CARDS[1:], f": missing card {CARDS[0]}."),
        ([*CARDS, CARDS[3]], f": duplicate card {CARDS[3]}."),
        ([CARDS[1], *CARDS[1:]], f"duplicate card {CARDS[1]}; missing card {CARDS[0]}."),
        (["1x", *CARDS[1:]], f"unknown card '1x'; missing card {CARDS[0]}."),
        (CARDS[:2], "and 42 more."),
        ([*CARDS, "--steady"], "has no steady deck"),
    ],
)
def test_invalid_deal_is_rejected_with_offending_cards(board, arguments, expected_error):
    exit_code, stdout, stderr = board.run_command("solve", TROVE, *arguments)
    assert (exit_code, stdout) == (1, "") and expected_error in stderr


@pytest.mark.parametrize(("game_code", "game_helpers"), [(TROVE, trove), (TRIPLES, triples)])
def test_visible_option_returns_best_house_player_line_and_points(board, game_code, game_helpers):
    cards = game_helpers.VECTORS[0]["cards"].split()
    result = board.run_command("solve", game_code, *cards, "--visible", "--json").json
    rules = game_helpers.GAME.rules
    deal = Deal(tuple(cards), rules.variant("raw"))
    assert result == {
        "points": rules.replay(deal, map(Move, result["line"])).points,
        "line": [move.text for move in play_deal(game_helpers.GAME, deal, Strength.FALCON).moves],
    }
    stdout = board.run_command("solve", game_code, *cards, "--visible").stdout
    assert stdout.startswith(f"The Falcon makes {result['points']:,} points")
