"""Tests of a free hand that was earned but not played before the caller disconnected."""

from tests.support.board import TRIPLES
from tests.support.matches import RACE_SOLUTION


async def test_free_hand_earned_after_midnight_is_offered_on_next_call(board):
    board.update_settings(tournament={"hands_per_day": 1})
    board.clock.set_time("2027-03-09 23:59")
    async with board.seed_month().run_server() as server:
        ada = await server.log_in("Ada")
        await ada.type_and_expect("2p", "Cleared 0")
        board.clock.set_time("2027-03-10 00:02")
        await ada.type_and_expect("".join(RACE_SOLUTION[:-1]), "Cleared 78")
        ada.type_keys(RACE_SOLUTION[-1])
        await ada.wait_until(lambda: "Deck 0" not in ada.text, "the finale")
        await ada.type_and_expect("x", "earned a free hand")
        await ada.close()
        ada = await server.log_in("Ada")
        await ada.expect_text("The free hand that you won is waiting")
        await ada.type_and_expect("2", "Main Menu", "9 Mar · Free hand 1")
        await ada.type_and_expect("p", "9 Mar · Free hand 1", "Cleared 0")
    hands = board.play_hand("Ada", game=TRIPLES), board.play_hand("Ada", game=TRIPLES)
    assert [(hand.day, hand.number) for hand in hands] == [(9, 2), (10, 1)]


def test_win_does_not_unlock_regular_hand_of_past_day(board):
    board.update_settings(tournament={"hands_per_day": 2})
    board.seed_month().play_hand("Ada", 25200)
    board.clock.advance_time(days=1)
    assert board.take_hand(board.begin_call("Ada")).day == 10


def test_free_hand_from_voided_win_is_not_offered(board):
    board.update_settings(tournament={"hands_per_day": 1})
    winning_hand = board.seed_month().play_hand("Ada", 25200)
    board.clock.advance_time(days=1)
    assert (
        board.run_command(
            "hand", "void", winning_hand.id, "--reason", "A solver.", "--yes"
        ).exit_code
        == 0
    )
    assert board.take_hand(board.begin_call("Ada")).day == 10
