"""A race between callers on four different transports."""

from tests.support.door_clients import DoorClients, add_trusted_boards
from tests.support.matches import RACE_SOLUTION, MatchController
from tests.support.transports import ENABLED, run_checked_server


async def test_door_connect_link_and_telnet_callers_play_one_race(board, tmp_path):
    add_trusted_boards(board, "FAR", "PARTY")
    async with (
        run_checked_server(board, ssh=ENABLED, connect=ENABLED) as server,
        DoorClients(tmp_path) as doors,
    ):
        controller = MatchController(server.connection_manager.services.matches)
        arguments, env = doors.build_connect_options(server, "FAR")
        terminals = {
            "Heron": await doors.spawn_door("Heron", 1),
            "[FAR]Stoat": await doors.spawn_door("Stoat", 2, *arguments, env=env),
            "[PARTY]Owl": await doors.connect_link_caller(
                await doors.open_ssh_link(server, "PARTY"), "[PARTY]Owl"
            ),
            "Ada": await server.log_in("Ada"),
        }
        for seat_index, terminal in enumerate(terminals.values()):
            await terminal.expect_text("LOBBY")
            await terminal.type_and_expect("r\r" if seat_index else "ro", "Table 1", "not ready")
        transports = sorted(caller.transport for caller in server.connection_manager.calls)
        assert transports == ["connect", "door", "link", "telnet"]
        for terminal in terminals.values():
            await terminal.expect_text(*terminals)
            terminal.type_keys(" ")
        await controller.run_countdown(*terminals.values())

        for triple_count, (terminal, keys) in enumerate(
            zip(terminals.values(), RACE_SOLUTION, strict=False), 1
        ):
            terminal.type_keys(keys)
            for observer in terminals.values():
                await observer.expect_text(f"Cleared {3 * triple_count}")
        assert len({take.player_index for take in controller.first_match.race.takes}) == 4
