"""Tests of the house's scores, the lessons and the archive, through a terminal."""

import pytest

from doorserver.accounts.players import Preferences, save_preferences
from doorserver.games.treasure_trove.tutorial import LESSON
from doorserver.kit import Strength
from doorserver.tournament.house.stored_hands import store_house_hands
from doorserver.tournament.standings.deal_results import DealKey
from tests.support.board import TRIPLES, TROVE, TROVE_DEALS, encode_trove_moves
from tests.support.house import enable_idle_house, play_house_hand, seed_house_hands
from tests.support.terminal import PASSWORD

EAGER_KEYS = encode_trove_moves(TROVE_DEALS[0]["eager_line"])
HOUSE_SCORES = {Strength.TORTOISE: 2_300, Strength.FOX: 10_000, Strength.FALCON: 21_700}


@pytest.fixture
def board(board, monkeypatch):
    return enable_idle_house(board, monkeypatch)


def get_normalized_text(terminal):
    return " ".join(terminal.text.split())


def seed_house_scores(board, **options):
    seed_house_hands(
        board, points=lambda number, strength: HOUSE_SCORES[strength] + number - 1, **options
    )


async def test_only_player_sees_house_scores_and_keeps_first_rank_and_bonus(server):
    seed_house_scores(server.board, days=(8, 9, 10))
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1s", "The Falcon", "Q Main Menu")
    # House scores are hidden for the hands that Ada has not played.
    assert "house The Falcon 0 0" in get_normalized_text(ada)
    await ada.type_and_expect(
        f"qp{EAGER_KEYS}dy", "On this deal: only you", "You beat the Fox on 1 of 1 hand,"
    )
    assert "You beat the Tortoise and the Fox." in ada.text
    for row in ("The Tortoise 2,300 +7,800", "The Fox 10,000 +100", "The Falcon 21,700 -11,600"):
        assert row in get_normalized_text(ada)
    await ada.type_and_expect("3", "The house's hands show once March is sealed")
    await ada.type_and_expect("q", "Today, Tue 9 Mar", "Q Main Menu")
    expected_rows = (
        "house The Falcon 21,700 21,700 ► 1 Ada 10,100 5,000 15,100 house The Fox 10,000"
    )
    assert expected_rows in get_normalized_text(ada)
    await ada.type_and_expect("m", "the Tortoise on 1 and the Falcon on 0.", "Q Main Menu")
    # The total covers 8 March, and one hand of today.
    assert "house The Fox 40,003 40,003 ► 1 Ada" in get_normalized_text(ada)
    assert "March 2027 (house totals partial)" in ada.text


async def test_result_shows_pending_house_until_its_scores_are_stored(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1pdy", "The house is still playing")
    seed_house_scores(server.board)
    await ada.expect_text("21,700")


async def test_busy_deal_shows_house_in_one_line_and_excludes_it_from_matchpoints(server):
    seed_house_scores(server.board)
    for number in range(7):
        server.board.play_hand(f"Low{number}", 0)
    ada = await server.log_in("Ada")
    expected_line = "The house: Tortoise 2,300, Fox 10,000, Falcon 21,700."
    await ada.type_and_expect(
        f"1p{EAGER_KEYS}dy", expected_line, "How the scores fell", "1st of 8", "100%"
    )


async def test_disabled_house_is_not_shown(board):
    seed_house_scores(board.seed_month())
    board.update_settings(tournament={"house": False})
    async with board.run_server() as server:
        ada = await server.log_in("Ada")
        assert "Fox" not in await ada.type_and_expect("1pdy", "Where you stand", "Score Menu")
        assert "Fox" not in await ada.type_and_expect("qm", "March 2027", "Q Main Menu")


async def test_archived_deal_shows_par_traveller_and_house_without_changing_standings(server):
    board = server.board
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1a", "enter the archive once it is over and sealed")
    board.play_hand("Bob", 25_200)
    board.play_hand("Cy", 0)
    hands = {strength: play_house_hand(TROVE, 1, strength) for strength in Strength}
    march = board.get_current_month()
    board.write(store_house_hands, DealKey(march.id, 9, 1), hands)
    board.seed_month("2027-04-01").clock.set_time("2027-04-01 02:00")
    board.seal_month(march)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1a", "March 2027", "Page 1 of 17")
    await ada.type_and_expect("nnnndddd", "Page 5 of 17", "► Tue 9 Mar")
    assert "► Tue 9 Mar Hand 1 of 3 25,200 2 25,200" in get_normalized_text(ada)
    await ada.type_and_expect(
        f"\r{EAGER_KEYS}dy", "In March that would have been 2nd of 3.", "Bob", "The Fox"
    )
    await ada.type_and_expect(
        "3l", "The Falcon, the end", f"Score {hands[Strength.FALCON].points:,}"
    )
    await ada.type_and_expect("qrl", "Ada, the end", "Score 10,100")
    await ada.type_and_expect("qq", "Page 5 of 17")
    assert [row.player for row in board.read_standings(march).get_page()] == ["Bob", "Cy"]


async def test_lesson_is_offered_once_per_game_without_consuming_menu_key(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1", "two-minute lesson")
    await ada.type_and_expect("sq", "New here? Every hand counts")
    second_terminal = await server.log_in("Ada")
    await second_terminal.type_and_expect("1", "New here? Every hand counts", "Lesson")
    await second_terminal.type_and_expect("q2", "two-minute lesson")
    await second_terminal.type_and_expect("p", "Hand 1 of 3", "Cleared 0")


async def test_treasure_trove_lesson_rejects_other_moves_and_can_be_completed(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1l", "Press P to play the K♥")
    await ada.type_and_expect("\r", "Not yet.", "Lesson · 1 of")
    await ada.type_and_expect("p2p2p\r \r\r \r\r", "Buried!", "Score 700")
    await ada.type_and_expect("\r", "hold the 5♥ back", "Score 500")
    await ada.type_and_expect(" ", "Not yet.", "Score 500")
    await ada.type_and_expect(
        "\r\r \r \r ", "the whole skill", f"{len(LESSON)} of {len(LESSON)}", "Score 900"
    )
    await ada.type_and_expect("\r", "Well played.", "Main Menu")


async def test_triple_take_lesson_explains_invalid_pick_and_can_be_exited(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2lqwewerqwe", "The fill fails", "3 of 7")
    await ada.type_and_expect("\x1bq", "The lesson is at L")
    await ada.type_and_expect("lqwewerqwaqwdqsco\r", "Well played.")


async def open_march_archive(server, game_key):
    """Seal March, and return Ada's terminal at the archive of the game at `game_key`."""
    board = server.board
    months = [board.get_current_month(game) for game in (TROVE, TRIPLES)]
    board.seed_month("2027-04-01").clock.set_time("2027-04-01 02:00")
    for month in months:
        board.seal_month(month)
    ada = await server.log_in("Ada")
    await ada.type_and_expect(f"{game_key}a", "March 2027", "Page 1 of")
    return ada


async def test_archive_goes_to_typed_day_and_rejects_invalid_day(server):
    ada = await open_march_archive(server, "1")
    await ada.type_and_expect("g", "Type a day from 1 to 31.")
    await ada.type_and_expect("32\r", "There is no such day.")
    await ada.type_and_expect("31\r", "► Wed 31 Mar")
    await ada.type_and_expect("g", "Day of March")
    await ada.type_and_expect("\r", "► Wed 31 Mar")


async def test_archive_attempt_is_ranked_in_place_of_labelled_old_score(server):
    server.board.play_hand("Bob", 5000)
    old_points = server.board.play_hand("Ada", 1000).score.points
    ada = await open_march_archive(server, "1")
    await ada.type_and_expect("g", "Day of March")
    await ada.type_and_expect("9\r", "► Tue 9 Mar")
    await ada.type_and_expect(
        f"\r{EAGER_KEYS}dy",
        f"would have been 1st of 2, in place of your {old_points:,}.",
        "Your old score: 2nd of 2",
    )


async def test_archive_attempt_of_only_player_has_no_rank(server):
    old_points = server.board.play_hand("Ada", 1000).score.points
    ada = await open_march_archive(server, "1")
    await ada.type_and_expect("g9\r", "► Tue 9 Mar")
    await ada.type_and_expect(
        "\rdy", f"Only you played it in the tournament, and scored {old_points:,}."
    )
    assert "1st of 1" not in ada.text


async def test_triple_take_lesson_shows_correction_and_quit_question_without_other_text(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2l", "1 of 7", "Cleared 0", "N END")
    await ada.type_and_expect("qwewerqwaqwd", "5 of 7")
    await ada.type_and_expect("qwr", "No triple. The count, colour and shape", "Now take any")
    assert "Well spotted" not in ada.text
    await ada.type_and_expect("n", "Leave the lesson? (Y/N)")
    assert "Now take any" not in ada.text


async def test_ending_archived_triple_take_deal_requires_confirmation(server):
    ada = await open_march_archive(server, "2")
    assert "DEAL" not in await ada.type_and_expect("\r", "From the archive", "N END")
    await ada.type_and_expect("n", "Give up this hand? (Y/N)")
    await ada.type_and_expect("y", "Nobody played it")


async def test_narrow_result_lists_every_house_player(server):
    seed_house_scores(server.board)
    server.board.write(
        save_preferences, server.board.ensure_player("Bob"), Preferences(presentation="narrow")
    )
    bob = await server.connect_terminal()
    await bob.expect_text("Handle:")
    await bob.type_and_expect(f"Bob\r{PASSWORD}\r", "LOBBY", "play a game")
    await bob.type_and_expect("1pdy", "The house: Tortoise", "Q Score Menu")
    assert "Tortoise 2,300, Fox 10,000, Falcon 21,700." in get_normalized_text(bob)
