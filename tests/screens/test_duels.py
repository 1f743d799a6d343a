"""Duels, over real sockets."""

import asyncio

import pytest

from doorserver.games.triple_take.cards import format_slot_keys
from doorserver.kit import Move, Strength
from doorserver.matches.duel import DUEL_SECONDS, Duel, generate_duel_deal
from doorserver.matches.match import COUNTDOWN_SECONDS, ActionKind
from doorserver.screens.matches import duel_screen
from doorserver.tournament.play import group_commit
from doorserver.utils.errors import StorageError
from tests.support import triples, trove
from tests.support.board import TRIPLES_DEALS, TROVE_DEALS, encode_trove_moves, wait_until
from tests.support.maintenance import RaisingSolver
from tests.support.matches import MatchController, enable_house, find_invalid_triple

DEAL = TROVE_DEALS[0]
EAGER_LINE = DEAL["eager_line"]
HOUSE_MOVES = tuple(Move(text, 1000 * second) for second, text in enumerate(EAGER_LINE, 1))


def build_opening_keys(points):
    """Return the keys of the shortest eager-line prefix that scores `points`, and its score."""
    move_count = next(
        count
        for count in range(len(EAGER_LINE))
        if trove.replay_vector(DEAL, EAGER_LINE[:count]).points >= points
    )
    return encode_trove_moves(
        EAGER_LINE[:move_count]
    ), f"{trove.replay_vector(DEAL, EAGER_LINE[:move_count]).points:,}"


@pytest.fixture
def match_controller(server, monkeypatch):
    monkeypatch.setattr(duel_screen, "TIME_UP_DISPLAY_SECONDS", 0)
    enable_house(server, trove.GAME.code)
    return MatchController(server.connection_manager.services.matches).stub_duel_deals(
        DEAL, HOUSE_MOVES
    )


async def run_countdown(match_controller, *players):
    for player in players:
        await player.expect_text("The duel starts in 3")
    match_controller.advance_time(COUNTDOWN_SECONDS)
    for player in players:
        await player.expect_text("5:00 left · 1st of", "Score 0")


async def start_duel(server, match_controller):
    ada = await server.log_in("Ada")
    bob = await server.log_in("Bob")
    await ada.type_and_expect("1do", "Table 1", "not ready")
    await bob.expect_text("A duel is forming at Ada's table: D on Treasure Trove's Main Menu")
    await bob.type_and_expect("1dj ", "READY")
    ada.type_keys(" ")
    await run_countdown(match_controller, ada, bob)
    return ada, bob


async def test_duel_shows_live_scores_updates_ladder_and_allows_rematch(server, match_controller):
    ada, bob = await start_duel(server, match_controller)
    keys, points = build_opening_keys(500)
    await bob.type_and_expect(keys, f"Score {points}")
    await ada.expect_text("2nd of 2", "Bob", points, "Score 0")
    await bob.type_and_expect("dy", "The others play on.", "done")
    await ada.type_and_expect(encode_trove_moves(EAGER_LINE), "Score 10,100")
    await ada.type_and_expect("dy", "YOU WIN!", "10,100", "1138 +138")
    await bob.expect_text("Ada wins!", "927  -73")
    ada.type_keys(" ")
    bob.type_keys(" ")
    await run_countdown(match_controller, ada, bob)
    await ada.type_and_expect("q", "Leave this duel?")
    await ada.type_and_expect("y", "Your duel: rejoin")
    await ada.type_and_expect("l", "You are 1st of 2, rated 1138", "10,100")
    await ada.type_and_expect("qqqrl", "No rated race")


async def test_duel_is_rated_when_loser_leaves_after_winner_finished_and_left(
    server, match_controller
):
    ada, bob = await start_duel(server, match_controller)
    keys, points = build_opening_keys(500)
    await bob.type_and_expect(keys, f"Score {points}")
    await ada.type_and_expect(encode_trove_moves(EAGER_LINE), "Score 10,100")
    await ada.type_and_expect("dy", "The others play on.")
    await ada.type_and_expect("l", "Leave this duel?")
    await ada.type_and_expect("y", "Your duel: rejoin")
    await bob.type_and_expect("q", "Leave this duel? It ends")
    bob.type_keys("y")
    await wait_until(lambda: not match_controller.match_registry.replicas)
    await ada.type_and_expect("l", "You are 1st of 2, rated 1138")


async def test_duel_is_rated_when_loser_reduces_score_to_zero(server, match_controller):
    match_controller.stub_duel_deals(TRIPLES_DEALS[0])
    ada = await server.log_in("Ada")
    bob = await server.log_in("Bob")
    await ada.type_and_expect("2do ", "READY")
    await bob.type_and_expect("2dj ", "The duel starts in 3")
    match_controller.advance_time(COUNTDOWN_SECONDS)
    await bob.expect_text("5:00 left")
    replica = match_controller.first_replica
    hands = replica.match.duel.hands
    for hand, subscriber in zip(hands, replica.subscribers.values(), strict=True):
        keys = format_slot_keys(next(hand.state.grid.iter_triples()))
        await replica.store_action(ActionKind.PLAY, subscriber, keys)
    while (state := hands[1].state).points > 0:
        await replica.store_action(ActionKind.PLAY, subscriber, find_invalid_triple(state.grid))
    match_controller.advance_time(DUEL_SECONDS)
    await bob.expect_text("Ada wins!", "1138 +138", "927  -73")


async def test_spectator_receives_no_cards_and_time_limit_ends_all_hands(server, match_controller):
    ada, _ = await start_duel(server, match_controller)
    cy = await server.log_in("Cy")
    await cy.type_and_expect("1d", "Playing")
    del cy.received[:]
    await cy.type_and_expect("w", "Nobody's cards are shown")
    keys, points = build_opening_keys(900)
    ada.type_keys(keys)
    await cy.expect_text(points)
    match_controller.advance_time(DUEL_SECONDS)
    await cy.expect_text("Ada wins!")
    await ada.expect_text("YOU WIN!", "Unrated, as only one player scored.")  # Bob made no move
    assert not set("♣♦♥♠") & set(cy.received.decode())


async def test_reconnected_player_resumes_duel_hand(server, match_controller):
    ada, bob = await start_duel(server, match_controller)
    keys, points = build_opening_keys(500)
    await ada.type_and_expect(keys, f"Score {points}")
    await ada.close()
    await bob.type_and_expect("dy", "The others play on.", "away")
    match_controller.advance_time(60)
    reconnected_ada = await server.log_in("Ada")
    await reconnected_ada.expect_text("Your duel is still on")
    await reconnected_ada.type_and_expect("1d", f"Score {points}", "4:00 left")


@pytest.mark.parametrize("is_connected", [True, False])
@pytest.mark.parametrize(
    ("command", "expected_text"),
    [(("ban", "Bob"), "1138 +138"), (("delete", "Bob", "--yes"), "an account has been deleted")],
    ids=["banned", "deleted"],
)
async def test_duel_ends_when_only_unfinished_player_loses_account(
    server, match_controller, command, expected_text, is_connected
):
    ada, bob = await start_duel(server, match_controller)
    keys, points = build_opening_keys(500)
    await bob.type_and_expect(keys, f"Score {points}")
    await ada.type_and_expect(encode_trove_moves(EAGER_LINE), "Score 10,100")
    await ada.type_and_expect("dy", "The others play on.")
    if not is_connected:
        await bob.close()
        await ada.expect_text("away")
    assert server.board.run_command("user", *command).exit_code == 0
    await ada.expect_text("YOU WIN!", expected_text)


async def test_duel_resumes_after_restart_with_same_hands_and_remaining_time(multi_backend_board):
    board = multi_backend_board.seed_month()
    keys, points = build_opening_keys(500)
    async with board.run_server() as server:
        match_controller = MatchController(server.connection_manager.services.matches)
        ada, _ = await start_duel(server, match_controller.stub_duel_deals(DEAL))
        await ada.type_and_expect(keys, f"Score {points}")
        match_controller.advance_time(60)
    board.clock.advance_time(hours=3)
    async with board.run_server() as server:
        MatchController(server.connection_manager.services.matches)
        ada = await server.log_in("Ada")
        await ada.expect_text("Your duel is still on: press D on Treasure Trove's Main Menu.")
        await ada.type_and_expect("1d", f"Score {points}", "4:00 left · 1st of 2")
        bob = await server.log_in("Bob")
        await bob.type_and_expect("1d", "Score 0", "4:00 left · 2nd of 2", points)


async def test_database_outage_rejects_move_and_does_not_use_duel_time(
    server, match_controller, monkeypatch
):
    def raise_storage_error(*_):
        raise StorageError("The disk is full.")

    ada, _ = await start_duel(server, match_controller)
    keys, points = build_opening_keys(500)
    with monkeypatch.context() as patch:
        patch.setattr(group_commit, "append_actions", raise_storage_error)
        match_controller.advance_time(DUEL_SECONDS - 1)
        await match_controller.wait_for_writes()
        await ada.type_and_expect("\r", "could not save")
    await ada.type_and_expect(keys, f"Score {points}", "5:00 left")


async def test_house_replays_timed_moves_and_duel_ends_when_player_finishes(
    server, match_controller
):
    ada = await server.log_in("Ada")
    ada.type_keys("1d2")
    await run_countdown(match_controller, ada)
    match_controller.advance_time(40)
    await ada.expect_text(
        "[House] Fox", f"{trove.replay_vector(DEAL, EAGER_LINE[:40]).points:,}", "4:20 left"
    )
    await ada.type_and_expect("dy", "[House] Fox wins!", "10,100", "unrated")


async def test_words_mode_duel_announces_rank_and_time_left(server, match_controller):
    ada = await server.log_in("Ada")
    ada.type_keys("1d1")
    await run_countdown(match_controller, ada)
    (caller,) = server.connection_manager.calls
    caller.display.set_words_override()
    await ada.expect_text("Duel at table 1", "Q quit")
    del ada.received[:]
    match_controller.advance_time(DUEL_SECONDS - 60)
    await ada.expect_text("60 seconds left.", "You are now 2nd of 2.")
    await ada.type_and_expect("s", "Time left, 1:00.", "[House] Tortoise, 10,100.")
    assert b"Pile" not in ada.received


async def test_failed_deal_is_logged_and_can_be_retried(server, caplog, monkeypatch):
    enable_house(server, trove.GAME.code)
    match_controller = MatchController(server.connection_manager.services.matches)
    installation = server.connection_manager.services.installation
    monkeypatch.setattr(
        installation.enabled_tournaments[trove.GAME.code].game, "solver", RaisingSolver()
    )
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1d1", "could not shuffle")
    assert "no such card" in caplog.text
    caplog.clear()
    match_controller.stub_duel_deals(DEAL, HOUSE_MOVES)
    ada.type_keys(" ")
    await run_countdown(match_controller, ada)


def test_generated_deal_includes_house_moves_cut_off_at_time_limit():
    duel_deal = generate_duel_deal(triples.GAME, Strength.FOX)
    duel = Duel(triples.GAME, duel_deal, 2, 0, has_house_player=True)
    duel.advance_to(DUEL_SECONDS)
    moves_before_limit = [
        move for move in duel_deal.house_moves if move.elapsed < DUEL_SECONDS * 1000
    ]
    assert moves_before_limit and duel.hands[0].state == triples.RULES.replay(
        duel_deal.deal, moves_before_limit
    )
    assert all(hand.is_finished for hand in duel.hands)


async def test_triple_take_duel_against_house_is_dealt_by_worker(server):
    enable_house(server, triples.GAME.code)
    match_controller = MatchController(server.connection_manager.services.matches)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("2d3", "The duel starts in 3")
    match_controller.advance_time(COUNTDOWN_SECONDS)
    await ada.expect_text("5:00 left", "Cleared 0", "[House] Falcon 0")
    await ada.type_and_expect("ny", "[House] Falcon wins!")


async def test_leaving_table_cancels_pending_deal(server, match_controller):
    """Without cancellation, opening and leaving tables would queue unbounded solver work."""
    deals = []

    async def create_pending_deal(*_):
        deals.append(asyncio.get_running_loop().create_future())
        await deals[-1]

    match_controller.match_registry.duel_deal_factory = create_pending_deal
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1d", "Fox")
    for _ in range(10):
        await ada.type_and_expect("2", "The duel starts in 3")
        await ada.type_and_expect("\x1b", "Falcon")
    await wait_until(lambda: [deal.cancelled() for deal in deals] == [True] * 10)
