"""Live races, over real sockets."""

import asyncio
import gc
import weakref

import pytest
from sqlalchemy import func, select

from doorserver.db.models import MatchRecord
from doorserver.games.triple_take import TripleTake
from doorserver.games.triple_take.cards import SLOT_KEYS, format_slot_keys
from doorserver.games.triple_take.layout import CARD_HOTSPOTS
from doorserver.matches import replica as replica_module
from doorserver.matches.announcer import MIN_NOTICE_INTERVAL_SECONDS
from doorserver.matches.match import RECONNECT_TIMEOUT_SECONDS
from doorserver.screens.matches.match_screen import RESULT_QUIT_DELAY_SECONDS
from doorserver.server.lifecycle import open_services
from doorserver.services.handshake import HandshakeResult
from doorserver.terminal.charsets import Charset
from doorserver.transports.stream_protocol import WRITE_HIGH_WATER_BYTES
from doorserver.utils.errors import StorageError
from tests.support.board import TROVE, wait_until
from tests.support.door_clients import connect_with_handshake
from tests.support.matches import (
    RACE_GRID,
    RACE_SOLUTION,
    MatchController,
    fill_send_buffer,
    find_invalid_triple,
    get_card_indexes,
)
from tests.support.terminal import PASSWORD, TerminalClient


@pytest.fixture
def match_controller(server):
    return MatchController(server.connection_manager.services.matches)


def count_stored_races(board):
    return board.read(lambda db: db.scalar(select(func.count()).select_from(MatchRecord)))


def get_race_scores(match_controller):
    return [racer.triple_count for racer in match_controller.first_match.race.racers]


async def test_race_shows_claims_to_all_updates_ladder_and_allows_rematch(multi_backend_board):
    async with multi_backend_board.seed_month().run_server() as server:
        match_controller = MatchController(server.connection_manager.services.matches)
        ada, bob = await match_controller.start_race(server, "Ada", "Bob")
        claim_label = " ".join(format_slot_keys(get_card_indexes(RACE_SOLUTION[0])).upper())
        for key in RACE_SOLUTION[0]:
            bob.click_cell(
                CARD_HOTSPOTS[SLOT_KEYS.index(key)].x + 3, CARD_HOTSPOTS[SLOT_KEYS.index(key)].y + 3
            )
        await bob.expect_text(f"You took {claim_label}", "►Bob 1")
        await ada.expect_text(f"Bob took {claim_label}", "►Ada 0", "Deck 66 · Board 12 · Cleared 3")
        assert "\n".join(ada.screen.lines[1:22]).count(" Bob ") == 3
        await ada.type_and_expect("".join(RACE_SOLUTION[1:]), "YOU WIN!", "81 cleared", "1138 +138")
        await bob.expect_text("Ada wins!", "927  -73")
        await ada.type_and_expect(" ", "Waiting for the others")
        bob.type_keys(" ")
        await match_controller.run_countdown(ada, bob)
        await ada.type_and_expect("lyl", "The ladder", "You are 1st of 2, rated 1138")
        assert count_stored_races(multi_backend_board) == 1


async def test_concurrent_claims_of_same_triple_score_once_without_lockout(
    server, match_controller
):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    ada.type_keys(RACE_SOLUTION[0])
    bob.type_keys(RACE_SOLUTION[0])
    await wait_until(lambda: "got there first" in ada.text + bob.text)
    loser = ada if "got there first" in ada.text else bob
    assert sorted(get_race_scores(match_controller)) == [0, 1]
    await loser.type_and_expect(RACE_SOLUTION[1], "Cleared 6")
    assert get_race_scores(match_controller) == [1, 1]


async def test_concurrent_claims_of_last_two_triples_both_score_and_store_one_race(
    server, match_controller
):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    await ada.type_and_expect("".join(RACE_SOLUTION[:-2]), "Cleared 75")
    ada.type_keys(RACE_SOLUTION[-2])
    bob.type_keys(RACE_SOLUTION[-1])
    await ada.expect_text("YOU WIN!", "81 cleared", "+138")
    assert (get_race_scores(match_controller), count_stored_races(server.board)) == ([26, 1], 1)


async def test_concurrent_claims_of_last_triple_store_one_race(server, match_controller):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    await bob.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
    await ada.type_and_expect("".join(RACE_SOLUTION[1:-1]), "Cleared 78")
    for terminal in (bob, ada):
        terminal.type_keys(RACE_SOLUTION[-1])
    for terminal in (ada, bob):
        await terminal.expect_text("81 cleared", "+138", "Press Space for a rematch")
    assert (sum(get_race_scores(match_controller)), count_stored_races(server.board)) == (27, 1)
    assert not any(racer.miss_count for racer in match_controller.first_match.race.racers)


async def test_card_keys_after_finish_are_ignored(server, match_controller):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    await ada.type_and_expect("".join(RACE_SOLUTION), "YOU WIN!")
    server.feed_keys_separately("Bob", SLOT_KEYS + "\rh")
    await bob.expect_text("Wrong claim")
    await bob.type_and_expect("\r", "Ada wins!", "Press Space for a rematch")


async def test_invalid_claim_locks_racer_out_for_three_seconds(server, match_controller):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    await ada.type_and_expect(find_invalid_triple(RACE_GRID), "Locked out, 3 s. The ", "no triple")
    await bob.expect_text("!Ada 0")
    match_controller.advance_time(2)
    await ada.type_and_expect(RACE_SOLUTION[0] + "h", "Wrong claim")
    await ada.type_and_expect("\r", "Locked out, 1 s", "Cleared 0")
    match_controller.advance_time(1)
    await ada.type_and_expect("q " + RACE_SOLUTION[0], "You took", "Cleared 3")


async def test_full_table_shows_all_scores_and_ninth_player_spectates(server, match_controller):
    handles = [f"{index}-with-a-long-handle" for index in range(8)]
    racers = await match_controller.start_race(server, *handles)
    spectator = await server.log_in("Late")
    await spectator.type_and_expect("r", "Racing")
    spectator.click_text("Racing")
    await spectator.expect_text("You are watching")
    spectator.type_keys(RACE_SOLUTION[0])
    for number, racer in enumerate(racers):
        await racer.type_and_expect(RACE_SOLUTION[number], f"Cleared {3 * number + 3}")
    for terminal in (racers[0], spectator):
        await terminal.expect_text(*(f"{index}-with 1" for index in range(8)), f"{handles[7]} took")
    assert get_race_scores(match_controller) == [1] * 8


@pytest.mark.parametrize("takeover", [False, True])
async def test_reconnected_racer_keeps_seat_and_score(server, match_controller, takeover):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    await ada.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
    if not takeover:
        await ada.close()
        await bob.expect_text("?Ada 1")
    reconnected_ada = await server.log_in("Ada")
    await reconnected_ada.expect_text("Your race is still on")
    await reconnected_ada.type_and_expect("r", "►Ada 1")
    await reconnected_ada.type_and_expect(RACE_SOLUTION[1], "►Ada 2")
    await bob.expect_text(" Ada 2")
    assert len(match_controller.first_replica.subscribers) == 2


async def test_leaving_race_requires_confirmation_and_is_still_rated(server, match_controller):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    await bob.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
    await bob.type_and_expect("\x1b", "Leave this race?")
    await bob.type_and_expect("y", "Your race: rejoin")
    await ada.type_and_expect("".join(RACE_SOLUTION[1:]), "YOU WIN!", "927  -73")
    await bob.expect_text("7 chairs free")


async def test_abandoned_race_is_freed_after_reconnect_timeout(server, match_controller):
    cy = await server.log_in("Cy")
    initial_task_count = len(asyncio.all_tasks())
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    await ada.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
    await cy.type_and_expect("rw", "You are watching", "Ada took")
    match_ref = weakref.ref(match_controller.first_match)
    await ada.close()
    await bob.close()
    await cy.expect_text("Every racer has dropped")
    match_controller.advance_time(RECONNECT_TIMEOUT_SECONDS)
    await cy.expect_text("Everyone left the race at table 1", "No table is open")
    await wait_until(lambda: len(asyncio.all_tasks()) == initial_task_count)
    await cy.type_and_expect("q", "LOBBY")
    gc.collect()
    assert (match_ref(), count_stored_races(server.board)) == (None, 0)


async def test_stalled_spectator_does_not_block_race_and_later_gets_result(
    server, match_controller
):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    cy = await server.log_in("Cy")
    await cy.type_and_expect("rw", "You are watching")
    transport = await fill_send_buffer(server, cy, "Cy")
    for index, keys in enumerate(RACE_SOLUTION[:-1]):
        await (bob if index % 3 else ada).type_and_expect(keys, f"Cleared {3 * index + 3}")
    await bob.type_and_expect(RACE_SOLUTION[-1], "YOU WIN!", "+138")
    assert transport.get_write_buffer_size() < 3 * WRITE_HIGH_WATER_BYTES  # frames were skipped
    assert "wins" not in cy.text
    cy.writer.transport.resume_reading()
    await cy.expect_text("Bob wins!")


async def test_result_is_retried_after_storage_error_and_stored_once(
    server, match_controller, monkeypatch
):
    original_store = replica_module.store_match_result
    is_failing = True

    def store_unless_failing(db, result):
        if is_failing:
            raise StorageError("The disk is full.")
        return original_store(db, result)

    monkeypatch.setattr(replica_module, "store_match_result", store_unless_failing)
    monkeypatch.setattr(replica_module, "RETRY_INTERVAL_SECONDS", 0.01)
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    await bob.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
    await ada.type_and_expect("".join(RACE_SOLUTION[1:]), "YOU WIN!", "cannot save this result")
    is_failing = False
    assert "cannot save" not in await ada.expect_text("1138 +138")
    assert count_stored_races(server.board) == 1


async def test_result_that_is_unstored_at_shutdown_is_rated_by_next_server(board, monkeypatch):
    def raise_storage_error(db, result):
        raise StorageError("The disk is full.")

    initial_tasks = asyncio.all_tasks()
    with monkeypatch.context() as patch:
        patch.setattr(replica_module, "store_match_result", raise_storage_error)
        async with board.seed_month().run_server() as server:
            match_controller = MatchController(server.connection_manager.services.matches)
            ada, bob = await match_controller.start_race(server, "Ada", "Bob")
            await bob.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
            await ada.type_and_expect("".join(RACE_SOLUTION[1:]), "cannot save this result")
            await server.connection_manager.close()
            assert "shutting down" in await bob.expect_disconnect()
    assert (count_stored_races(board), asyncio.all_tasks()) == (0, initial_tasks)
    for _ in range(2):
        async with board.run_server() as server:
            ada = await server.log_in("Ada")
            await ada.type_and_expect("r", "YOU WIN!", "1138 +138", "Ada, won 1")
        assert count_stored_races(board) == 1


async def test_winner_who_leaves_after_loser_gets_rated_win(server, match_controller):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    await ada.type_and_expect("l", "It goes on, and with no score you are not rated.")
    await ada.type_and_expect("n" + "".join(RACE_SOLUTION[:5]), "Cleared 15")
    await ada.type_and_expect("l", "It goes on, and you are rated if a rival scores.")
    await ada.type_and_expect("n", "Cleared 15")
    await bob.type_and_expect(RACE_SOLUTION[5], "Cleared 18")
    cy = await server.log_in("Cy")
    await cy.type_and_expect("rw", "You are watching")
    await bob.type_and_expect("l", "It goes on, and you are rated on what you have.")
    await bob.type_and_expect("y", "Your race: rejoin")
    await ada.type_and_expect("l", "It ends, and you are rated on what you have.")
    ada.type_keys("y")
    await cy.expect_text("Ada wins!", "Every racer left: 18 cleared", "1138 +138", "927  -73")
    await ada.type_and_expect("l", "You are 1st of 2, rated 1138")


async def test_race_is_rated_when_loser_disconnects_and_winner_leaves(server, match_controller):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    await bob.type_and_expect(RACE_SOLUTION[0], "Cleared 3")
    await ada.type_and_expect("".join(RACE_SOLUTION[1:3]), "Cleared 9")
    await bob.close()
    await ada.expect_text("?Bob 1")
    await ada.type_and_expect("ly", "Your race: rejoin")
    match_controller.advance_time(RECONNECT_TIMEOUT_SECONDS)
    await ada.expect_text("No table is open")
    await wait_until(lambda: count_stored_races(server.board) == 1)


async def test_disconnected_callers_return_to_countdown_result_and_watching(
    server, match_controller
):
    async def reconnect(terminal, handle, *expected_texts):
        player_id = server.board.ensure_player(handle)
        await terminal.close()
        await wait_until(lambda: not match_controller.first_match.attendees[player_id].is_connected)
        terminal = await server.log_in(handle)
        await terminal.type_and_expect("r", *expected_texts)
        return terminal

    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    cy = await server.log_in("Cy")
    await cy.type_and_expect("rw", "You are watching")
    cy = await reconnect(cy, "Cy", "You are watching", "Cleared 0")
    await ada.type_and_expect("".join(RACE_SOLUTION), "YOU WIN!")
    ada = await reconnect(ada, "Ada", "YOU WIN!", "Ada, won 1", "Space for a rematch")
    cy = await reconnect(cy, "Cy", "Ada wins!", "You are watching.")
    bob.type_keys(" ")
    await ada.type_and_expect(" ", "The race starts in 3")
    ada = await reconnect(ada, "Ada", "The race starts in 3")
    await match_controller.run_countdown(ada, bob)
    await ada.type_and_expect("".join(RACE_SOLUTION), "Ada, won 2")


@pytest.mark.parametrize("game", [None, TripleTake()], ids=["lobby", "straight to the game"])
async def test_door_process_races_the_computer_unrated(board, game):
    board.seed_month().ensure_player("Ada")
    async with open_services(board.open_installation(), "door") as connection_manager:
        match_controller = MatchController(connection_manager.services.matches)
        handshake = HandshakeResult(game=game, charset=Charset.UTF8)
        ada = TerminalClient(
            *await connect_with_handshake(connection_manager, handshake), telnet=False
        )
        await ada.expect_text("Handle:")
        await ada.type_and_expect(f"Ada\r{PASSWORD}\r", "Live races")
        await ada.type_and_expect("r", "Open a table", "Tortoise", "Fox", "Falcon")
        ada.type_keys("3")
        await match_controller.run_countdown(ada)
        await ada.type_and_expect(RACE_SOLUTION[0], "►Ada 1")
        match_controller.advance_time(30)
        await ada.expect_text("[CPU] Falcon took")
        match_controller.advance_time(1800)
        await ada.expect_text("[CPU] Falcon wins!", "unrated")
        ada.type_keys(" ")
        await match_controller.run_countdown(ada)
        await ada.close()
    assert count_stored_races(board) == 0


async def test_callers_of_two_door_processes_race_each_other(board):
    board.seed_month()
    async with (
        open_services(board.open_installation(), "door") as ada_manager,
        open_services(board.open_installation(), "door") as bob_manager,
    ):
        match_controller = MatchController(ada_manager.services.matches)
        terminals = []
        for handle, manager in (("Ada", ada_manager), ("Bob", bob_manager)):
            board.ensure_player(handle)
            streams = await connect_with_handshake(manager, HandshakeResult(charset=Charset.UTF8))
            terminals.append(await TerminalClient(*streams, telnet=False).log_in(handle))
        match_controller.attach_manager(bob_manager.services.matches)
        ada, bob = terminals
        await ada.type_and_expect("ro ", "READY")
        await bob.type_and_expect("r", "7 chairs free")
        bob.type_keys("j ")
        await match_controller.run_countdown(ada, bob)
        await bob.type_and_expect(RACE_SOLUTION[0], "►Bob 1")
        await ada.expect_text("Bob took")
        for terminal in terminals:
            await terminal.close()


async def test_ascii_caller_races_without_escape_codes(server, match_controller):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("r", "LIVE RACES")
    online_player = server.connection_manager.services.presence.online_players[
        server.board.ensure_player("Ada")
    ]
    online_player.caller.configure_terminal(Charset.ASCII)
    ada.type_keys("1")
    await match_controller.run_countdown(ada)
    del ada.received[:]
    await ada.type_and_expect(find_invalid_triple(RACE_GRID), "Locked out, 3 s")
    match_controller.advance_time(3)
    await ada.type_and_expect(RACE_SOLUTION[0], "You took", ">Ada 1")
    assert ada.received.isascii()
    assert b"\x1b" not in ada.received


async def test_race_forming_notice_is_rate_limited_and_can_be_muted(server, match_controller):
    ada, bob, muted_terminal, _ = [
        await server.log_in(name) for name in ("Ada", "Bob", "Quiet", "Cy")
    ]
    server.connection_manager.services.presence.online_players[
        server.board.ensure_player("Quiet")
    ].notices_enabled = False
    notices = []
    await server.log_in("Direct")
    direct_player = server.connection_manager.services.presence.online_players[
        server.board.ensure_player("Direct")
    ]
    direct_player.direct_game_code = TROVE
    direct_player.caller.show_notice = notices.append
    server.connection_manager.services.presence.online_players[
        server.board.ensure_player("Cy")
    ].caller.show_notice = notices.append
    await ada.type_and_expect("ro", "Table 1")
    await bob.expect_text("A race is forming at Ada's table")
    await bob.type_and_expect("ro", "Table 2")  # within the board-wide notice interval
    match_controller.advance_time(MIN_NOTICE_INTERVAL_SECONDS)
    await ada.type_and_expect("q", "Open a table")
    await ada.type_and_expect("o", "Table 1")  # within Ada's own notice interval
    await bob.type_and_expect("q", "Open a table")
    await bob.type_and_expect("o", "Table 2")
    assert [text.split()[5] for text in notices] == ["Ada's", "Bob's"]
    await muted_terminal.type_and_expect("w", "WHO'S ONLINE")
    assert b"forming" not in muted_terminal.received + ada.received


async def test_table_list_updates_live_and_scrolls(server, match_controller):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("r\r", "No table is open", "There is no table yet")
    for number in range(1, 9):
        await (await server.log_in(f"Host{number}")).type_and_expect("ro", f"Table {number}")
    await ada.expect_text("Host7", "1 of 8")
    await ada.type_and_expect("n" * 9, "Host8", "8 of 8")
    await ada.type_and_expect("\r", "Table 8", "Host8")


async def test_words_mode_race_announces_each_claim_and_lockout_once(server, match_controller):
    ada, bob = await match_controller.start_race(server, "Ada", "Bob")
    caller = next(caller for caller in server.connection_manager.calls if caller.handle == "Ada")
    caller.display.set_words_override()
    await ada.expect_text("Q: three green empty circles.", "L leave")
    del ada.received[:]
    claim_label = " ".join(format_slot_keys(get_card_indexes(RACE_SOLUTION[0])).upper())
    bob.type_keys(RACE_SOLUTION[0])
    await ada.expect_text(f"Bob took {claim_label}.", "Bob has 1.")
    assert ada.received.count(b": ") == 3  # the new cards
    match_controller.advance_time(2)
    await ada.type_and_expect(
        find_invalid_triple(match_controller.first_match.race.grid),
        "Q picked.",
        "Locked out for 3 seconds.",
    )
    await ada.type_and_expect("q", "You are still locked out.")
    match_controller.advance_time(3)
    await ada.expect_text("You may pick again.")
    await ada.type_and_expect(RACE_SOLUTION[1] + "t", "You took", "You have 1. Bob has 1. Deck 63")
    assert ada.received.count(b"Bob took") == ada.received.count(b"Locked out for") == 1
    bob.type_keys("".join(RACE_SOLUTION[2:]))
    await ada.expect_text("Bob wins!", "Press G for a rematch.")
    await ada.type_and_expect("g", "You are ready.")


async def test_result_shows_wins_beside_winner_and_q_leaves_after_delay(server, match_controller):
    ada, _ = await match_controller.start_race(server, "Ada", "Bob")
    await ada.type_and_expect("".join(RACE_SOLUTION), "YOU WIN!", "Ada, won 1")
    server.feed_keys_separately("Ada", "q ")
    await ada.expect_text("Waiting for the others")
    match_controller.advance_time(RESULT_QUIT_DELAY_SECONDS)
    await ada.type_and_expect("q", "Open a table")
