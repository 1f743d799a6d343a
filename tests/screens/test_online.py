"""Tests of the Who's Online screen and its list of last callers."""

from doorserver.community import calls
from doorserver.db.models import Player


async def test_online_list_updates_live_and_omits_unauthenticated_callers(server):
    server.board.ensure_player("Lurker")
    await (await server.connect_terminal()).type_and_expect("Lurker\r", "Password:")
    ada = await server.log_in("Ada")
    await ada.type_and_expect("w", "1 caller online", "Seeing who's online")
    bob = await server.log_in("Bob")
    bob.type_keys("2p")
    screen = await ada.expect_text("2 callers online", "Bob", "Playing Triple Take", "telnet")
    assert "Lurker" not in screen
    assert "127.0.0.1" not in screen
    await bob.close()
    await ada.expect_text("1 caller online")
    await ada.type_and_expect("l", "The latest calls", "Bob", "Tue 9 Mar 12:00")
    await ada.type_and_expect("q", "LOBBY")


async def test_last_callers_lists_ended_calls_newest_first_in_board_timezone(board):
    board.update_settings(board={"timezone": "Asia/Tokyo"})
    async with board.seed_month().run_server() as server:
        await server.log_in("Bob")
        ada = await server.log_in("Ada")
        assert "Bob" not in await ada.type_and_expect(
            "wl", "No call has ended yet", "in Asia/Tokyo"
        )
        for number in range(12):
            call = board.begin_call(f"Caller{number:02}")
            board.write(calls.end_call, board.clock(), *call)
        screen = await ada.expect_text("Page 1 of 2", "Caller11", "Caller01", "Tue 9 Mar 21:00")
        assert screen.index("Caller11") < screen.index("Caller01")
        await ada.type_and_expect("n", "Page 2 of 2", "Caller00")
        assert board.run_command("user", "delete", "Caller00", "--yes").exit_code == 0
        await ada.expect_text("Caller11", "Q back")
        await ada.wait_until(lambda: "Page" not in ada.text)


async def test_long_list_paginates_shows_own_row_and_clamps_page_when_shrunk(server):
    board = server.board
    node = server.connection_manager.services.presence.node
    player_ids = [board.ensure_player(f"Caller{number:02}") for number in range(25)]
    for player_id in player_ids:
        board.write(calls.begin_call, board.clock(), player_id, node, "ssh", None)
    ada = await server.log_in("Ada")
    await ada.type_and_expect("w", "26 callers online", "Page 1 of 3", "Caller10", "► Ada")
    await ada.type_and_expect("p", "Page 3 of 3", "Caller24")
    for player_id in player_ids[1:]:
        board.write(
            lambda db, target_id: calls.disconnect_player(
                db, board.clock(), db.get(Player, target_id), ""
            ),
            player_id,
        )
    await ada.expect_text("2 callers online", "Caller00")


async def test_all_viewers_share_one_query(server, monkeypatch, query_cache_ttl):
    viewers = [await server.log_in(f"Viewer{number}") for number in range(4)]
    query_cache_ttl(3600)
    queries = []
    list_last_callers = calls.list_last_callers

    def record_query(*args):
        queries.append(args)
        return list_last_callers(*args)

    monkeypatch.setattr(calls, "list_last_callers", record_query)
    for viewer in viewers:
        await viewer.type_and_expect("wlwl", "The latest calls")
    assert len(queries) == 1
