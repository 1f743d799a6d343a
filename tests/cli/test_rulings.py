import pytest

from doorserver.community.notices import list_unread_notices
from doorserver.db.models import DayLeader
from doorserver.utils.errors import RequestError
from tests.support.board import TRIPLES, TROVE

WINNING_POINTS = 25200


def get_totals(board, game=TROVE, *options):
    report = board.run_command("scores", game, "--json", *options).json
    return {row["player"]: row["total"] for row in report["standings"]}


def get_hand_states(board, *options):
    return [
        row["state"] for row in reversed(board.run_command("hand", "list", "--json", *options).json)
    ]


def get_urgent_notices(board, handle):
    return [
        notice.text
        for notice in board.read(list_unread_notices, board.ensure_player(handle))
        if notice.urgent
    ]


def seal_both_games(board):
    months = [board.get_current_month(game) for game in (TROVE, TRIPLES)]
    board.clock.set_time("2027-04-01 02:00")
    for month in months:
        board.seal_month(month)


def test_scores_json_matches_documented_format(board):
    empty_report = {
        "game": TROVE,
        "month": "2027-03",
        "sealed": False,
        "standings": [],
        "champs": [],
    }
    assert board.run_command("scores", TROVE, "--month", "2027-03", "--json").json == empty_report
    board.seed_month().play_hand("Ada", WINNING_POINTS)
    assert (
        board.run_command("status", "--json").json["games"][0]["commitment"]
        == board.get_current_month().commitment
    )
    assert board.get_current_month().commitment in board.run_command("status").stdout
    assert (
        "1st of 1 in treasure-trove with 30,200" in board.run_command("user", "show", "Ada").stdout
    )
    seal_both_games(board)
    assert board.run_command(
        "scores", TROVE, "--month", "2027-03", "--json"
    ).json == empty_report | {
        "sealed": True,
        "standings": [
            {"rank": 1, "player": "Ada", "points": WINNING_POINTS, "bonus": 5000, "total": 30200}
        ],
        "champs": [{"date": "2027-03-09", "player": "Ada", "points": WINNING_POINTS}],
    }
    assert (
        "Did you mean 2027-03?" in board.run_command("scores", TROVE, "--month", "2026-03").stderr
    )
    assert board.run_command("scores", TROVE, "--csv", "--json").exit_code == 2


def test_void_includes_only_free_hands_earned_by_that_hand(multi_backend_board):
    board = multi_backend_board
    board.update_settings(tournament={"hands_per_day": 2})
    board.seed_month()
    first_hand = board.play_hand("Ada", WINNING_POINTS)
    board.play_hand("Ada", WINNING_POINTS)
    board.play_hand("Ada", WINNING_POINTS)  # earned by the first
    unaffected_hand = board.play_hand("Ada", 100)  # earned by the second
    board.play_hand("Ada", 100, finish=False)  # earned by the first's free hand
    board.play_hand("Bob", WINNING_POINTS)
    board.play_hand("Bob", WINNING_POINTS)

    result = board.run_command(
        "hand", "void", first_hand.id, "--reason", "Used a solver.", stdin="y\n"
    )
    assert "the 2 free hands it earned" in result.stderr
    assert get_hand_states(board, "--player", "ada") == ["void", "won", "void", "finished", "void"]
    assert get_totals(board) == {
        "Bob": 2 * WINNING_POINTS + 5000,
        "Ada": WINNING_POINTS + unaffected_hand.score.points,
    }
    assert board.read(
        lambda db: db.get(DayLeader, (first_hand.month.id, 9))
    ).player_id == board.ensure_player("Bob")
    assert get_urgent_notices(board, "Ada") == [
        "The sysop voided your hand 1 of 9 Mar in Treasure Trove, with 2 free hands: Used a solver."
    ]
    with pytest.raises(RequestError, match="played all"):
        board.take_hand(board.begin_call("Ada"))
    assert (
        "void already"
        in board.run_command("hand", "void", first_hand.id, "--reason", "x", "--yes").stderr
    )
    assert board.run_command("check").exit_code == 0


def test_voided_win_earns_no_free_hand(board):
    board.update_settings(tournament={"hands_per_day": 1})
    hand = board.seed_month().play_hand("Ada", WINNING_POINTS)
    assert "is empty" in board.run_command("hand", "void", hand.id, "--reason", " ", "--yes").stderr
    board.run_command("hand", "void", hand.id, "--reason", "No.", "--yes")
    assert get_totals(board) == {}
    with pytest.raises(RequestError, match="played all"):
        board.take_hand(board.begin_call("Ada"))


def test_sealed_month_rejects_void_and_disqualify(board):
    hand = board.seed_month().play_hand("Ada", WINNING_POINTS)
    seal_both_games(board)
    assert (
        "is sealed" in board.run_command("hand", "void", hand.id, "--reason", "x", "--yes").stderr
    )
    assert "is sealed" in board.run_command("user", "disqualify", "Ada", "2027-03", "--yes").stderr
    assert get_totals(board, TROVE, "--month", "2027-03") == {"Ada": WINNING_POINTS + 5000}


def test_disqualify_excludes_player_from_every_game_for_one_month(multi_backend_board):
    board = multi_backend_board.seed_month()
    board.play_hand("Ada", WINNING_POINTS)
    board.play_hand("Ada", 500, game=TRIPLES, finish=False)
    bob_hand = board.play_hand("Bob", 100)
    board.run_command("user", "disqualify", "Ada", "2027-03", "--reason", "Two accounts.", "--yes")
    assert (get_totals(board), get_totals(board, TRIPLES)) == (
        {"Bob": bob_hand.score.points + 5000},
        {},
    )
    assert "Two accounts." in get_urgent_notices(board, "Ada")[0]
    for game in (TROVE, TRIPLES):
        with pytest.raises(RequestError, match=r"out of this month\. Two accounts"):
            board.take_hand(board.begin_call("Ada"), game=game)
    assert "already" in board.run_command("user", "disqualify", "Ada", "2027-03", "--yes").stderr
    assert board.run_command("check").exit_code == 0
    seal_both_games(board)
    board.seed_month().play_hand("Ada", WINNING_POINTS)
    assert get_totals(board) == {"Ada": WINNING_POINTS + 5000}


def test_reinstate_restores_hands_except_those_voided_individually(board):
    board.seed_month().play_hand("Ada", WINNING_POINTS)
    board.run_command(
        "hand", "void", board.play_hand("Ada", WINNING_POINTS).id, "--reason", "No.", "--yes"
    )
    board.play_hand("Bob", 100)
    expected_totals = get_totals(board)
    assert "not disqualified" in board.run_command("user", "reinstate", "Ada", "2027-03").stderr
    board.run_command("user", "disqualify", "Ada", "2027-03", "--yes")
    assert "1 hand restored" in board.run_command("user", "reinstate", "Ada", "2027-03").stdout
    assert get_totals(board) == expected_totals
    assert board.play_hand("Ada").number == 3


def test_showing_cards_of_unsealed_hand_is_audited(board):
    hand = board.seed_month().play_hand("Ada", WINNING_POINTS)
    board.play_hand("Ada", game=TRIPLES, finish=False)
    assert get_hand_states(board, "--date", "2027-03-09") == ["won", "open"]
    assert get_hand_states(board, "--game", TRIPLES) == ["open"]
    assert get_hand_states(board, "--date", "2027-03-08") == []
    assert not {"cards", "moves", "par"} & set(board.run_command("hand", "list", "--json").json[0])
    assert board.run_command("audit", "--json").json == []
    hand_record = board.run_command("hand", "show", hand.id, "--json").json
    assert (len(hand_record["cards"]), len(hand_record["moves"])) == (52, hand.move_count)
    assert [row["action"] for row in board.run_command("audit", "--json").json] == ["hand show"]
    assert "The nearest is 2" in board.run_command("hand", "show", 99).stderr
    seal_both_games(board)
    assert " ".join(hand_record["cards"][:9]) in board.run_command("hand", "show", hand.id).stdout
    assert len(board.run_command("audit", "--json").json) == 1


def test_month_reset_deletes_scores_and_deals_of_one_game(multi_backend_board):
    board = multi_backend_board.seed_month()
    board.play_hand("Ada", WINNING_POINTS)
    board.play_hand("Ada", 500, game=TRIPLES)
    old_secret = board.get_current_month().secret
    assert board.run_command("month", "reset").exit_code == 1
    assert board.run_command("month", "reset", TROVE, "--yes").exit_code == 0
    assert (get_totals(board), list(get_totals(board, TRIPLES))) == ({}, ["Ada"])
    assert "started March again in Treasure Trove" in get_urgent_notices(board, "Ada")[0]
    assert board.seed_month().get_current_month().secret != old_secret
    assert board.play_hand("Ada").number == 1
