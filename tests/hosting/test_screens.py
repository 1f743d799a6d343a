from doorserver.hosting.door_config import MAX_DESCRIPTION_LENGTH, MAX_NAME_LENGTH
from doorserver.hosting.nodes import NodePool, Occupant
from tests.screens.test_snapshots_menus import (
    LOGIN_STEPS,
    OPPONENT_HANDLE,
    PLAYER_HANDLE,
    seed_populated_board,
)
from tests.support.board import TROVE
from tests.support.hosting import (
    install_script_door,
    occupy_with_watchable_players,
    write_many_doors,
)
from tests.support.screen_walker import ScreenStep, ScreenWalker

LONGEST_NAME = "Worshipful Warlords of Wessex!"
LONGEST_DESCRIPTION = (
    "Raise an army, tax the peasants, marry well and betray your neighbours, in ten turns a day,"
    " until one of you is crowned."
)


async def test_door_list_and_busy_screen_fit_every_terminal_size(board, monkeypatch):
    assert (len(LONGEST_NAME), len(LONGEST_DESCRIPTION)) == (
        MAX_NAME_LENGTH,
        MAX_DESCRIPTION_LENGTH,
    )
    seed_populated_board(board)
    install_script_door(
        board, code="a", name=LONGEST_NAME, description=LONGEST_DESCRIPTION, minutes_per_day=1440
    )
    install_script_door(
        board, code="b", name="Star Freight", description="Buy low, sell high.", nodes=4
    )
    install_script_door(board, code="c", name="Time Bank")
    async with board.run_server() as server:
        doors = await server.connection_manager.services.door_registry.load_doors()
        node_pools = [
            NodePool(board.installation.settings, board.installation.database, doors[code])
            for code in "ab"
        ]
        leases = [
            node_pool.acquire_node(Occupant(board.ensure_player(OPPONENT_HANDLE), OPPONENT_HANDLE))
            for node_pool in node_pools
        ]
        steps = [
            *LOGIN_STEPS,
            ScreenStep("doors", "d", "DOORS"),
            ScreenStep("door-busy", "1", "is busy with"),
        ]
        await ScreenWalker(server, await server.connect_terminal(), monkeypatch).run_steps(steps)
        for node_pool, lease in zip(node_pools, leases, strict=True):
            node_pool.release_node(lease)


async def test_queue_and_watching_screens_match_snapshots(board, monkeypatch):
    seed_populated_board(board)
    install_script_door(board, name=LONGEST_NAME, nodes=2)
    output = (
        b"\x1b[1;33m\xc9\xcd The Town Square \xcd\xbb\r\n\x1b[0m(F)orest\x1b[3;60H(Q)uit to fields"
    )
    steps = [
        *LOGIN_STEPS,
        ScreenStep("", "d", "DOORS"),
        ScreenStep("", "1", "Join the queue"),
        ScreenStep("door-queue", "j", "You are 1st"),
        ScreenStep("door-watch-choice", "w", "Whose screen?"),
        ScreenStep("door-watch", "1", "The Town Square"),
    ]
    with occupy_with_watchable_players(board, "echo", [OPPONENT_HANDLE, "Grace"], output):
        async with board.run_server() as server:
            walker = ScreenWalker(server, await server.connect_terminal(), monkeypatch)
            await walker.run_steps(steps)


async def test_paged_door_menu_and_lobby_doors_fit_every_terminal_size(board, monkeypatch):
    seed_populated_board(board).run_command("user", "promote", PLAYER_HANDLE)
    write_many_doors(board, 60)
    install_script_door(
        board, code="a", name=LONGEST_NAME, description=LONGEST_DESCRIPTION, key="WWW"
    )
    board.run_command("hosted", "close", "a", "--reason", "A new season starts on Friday.")
    board.update_settings(board={"games": [TROVE, "a", "game001"]})
    steps = [
        *LOGIN_STEPS,
        ScreenStep("lobby-with-doors", "", "Game001"),
        ScreenStep("door-closed", "2", "is closed."),
        ScreenStep("doors-paged", "qd", "Page 1 of"),
        ScreenStep("door-categories", "*", "CATEGORIES"),
        ScreenStep("door-search", "q?", "Find:"),
        ScreenStep("doors-found", "wessex\r", "WWW"),
        ScreenStep("sysop-door-closures", "qq!c", "Game009"),
    ]
    async with board.run_server() as server:
        await ScreenWalker(server, await server.connect_terminal(), monkeypatch).run_steps(steps)
