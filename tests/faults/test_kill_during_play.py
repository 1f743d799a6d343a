"""SIGKILL during concurrent hands, relays, a duel, house play and a hosted door session."""

import asyncio
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, closing, suppress

from sqlalchemy import delete, select

from doorserver.db.models import HouseHand, StoredDeal
from doorserver.kit import Strength
from doorserver.tournament.play.moves import decode_moves
from tests.faults.door_caller import DOOR_KINDS, DoorCaller
from tests.faults.duel_callers import DuelCallers
from tests.faults.process_killer import assert_database_consistent, parametrize_kill_batches
from tests.faults.recording_caller import HANDS_PER_DAY, ConnectionLostError, RecordingCaller
from tests.support.board import TRIPLES, TROVE, Board, RunningServer, wait_until
from tests.support.door_clients import DoorClients, add_trusted_boards, wait_for_exit_code
from tests.support.house import play_house_hand

TOURNAMENT_SETTINGS = {"hands_per_day": HANDS_PER_DAY, "free_hands_per_day": 0}
KILLED_SERVER_CALLERS = {
    "Ada": (TROVE, "telnet"),
    "Bob": (TRIPLES, "telnet"),
    "Cy": (TROVE, "relay"),
    "Di": (TRIPLES, "connect"),
}
SECOND_SERVER_CALLERS = {"Ed": (TROVE, "telnet"), "Flo": (TRIPLES, "telnet")}
KILL_PHASES = ("stalled", "rating", "opening a door", "dealing", "playing the house", "moving")
# DOSBox is slow to start, so it is used for only one kill in five.
DOOR_KIND_CYCLE = ("saving", "unresponsive", "saving", "DOS", "saving")


def build_phase_trigger(killer, phase, door_kind):
    rng = killer.rng
    # Long enough for the server to display an uncommitted result, if it has that defect.
    stall_options = {"blocks_statement": True, "delay_seconds": 0.2}
    match phase:
        case "stalled":
            return killer.build_trigger("moving", rng.randrange(40, 100), 0) | stall_options
        case "moving":
            return killer.build_trigger(phase, rng.randrange(40, 150), 0.004)
        case "dealing":
            return killer.build_trigger(phase, rng.randrange(40), 0.002)
        case "rating":
            trigger = killer.build_trigger(phase, 1, 0.02, "INSERT INTO races")
            return trigger | rng.choice(({}, {}, stall_options))
        case "playing the house":
            return killer.build_trigger(phase, 1, 0.002, "COMMIT")
        case "opening a door":
            return killer.build_trigger(phase, 0, 0.4 if door_kind == "DOS" else 0.15)


class CallerGroup:
    """The callers that are connected at a kill. The trigger is armed when all are ready.

    On PostgreSQL a second server also has callers, which must keep playing after the kill.
    """

    def __init__(self, board, rng, temp_directory):
        self._board = board
        self._rng = rng
        self._temp_directory = temp_directory
        self._database_url = board.installation.settings.database.url
        self.arm_file = temp_directory / "armed"
        self.door_caller = DoorCaller(board, "Guest")
        self.confirmed_move_counts = Counter()
        self.reported_rating_count = 0
        self._begin_day()

    async def play_until_killed(self, ports):
        self.arm_file.unlink(missing_ok=True)
        # The two additional parties are the door caller and the pair of duel callers.
        barrier = asyncio.Barrier(len(self._recording_callers) + 2)

        async def wait_until_armed():
            await barrier.wait()
            self.arm_file.touch()

        async def run_caller(caller, terminal):
            with suppress(ConnectionLostError):
                await caller.play_until_disconnected(terminal, wait_until_armed)

        async with DoorClients(self._temp_directory) as doors, AsyncExitStack() as stack:
            server = RunningServer(self._board, None, ports)
            second_server = await self._start_second_server(stack) if self._database_url else None
            terminals_by_caller = {
                caller: await self._connect_caller(caller, server, doors)
                for caller in self._killed_server_callers
            }
            terminals_by_caller[self.door_caller] = await server.connect_terminal()
            terminals_by_caller[self._duel_callers] = [
                await server.connect_terminal(),
                await server.connect_terminal(),
            ]
            for terminal in server.terminals:
                stack.push_async_callback(terminal.close)
            async with asyncio.TaskGroup() as group:
                second_server_tasks = [
                    group.create_task(
                        caller.play_until_disconnected(
                            await second_server.connect_terminal(), wait_until_armed
                        )
                    )
                    for caller in self._second_server_callers
                ]
                await asyncio.wait(
                    [
                        group.create_task(run_caller(caller, terminal))
                        for caller, terminal in terminals_by_caller.items()
                    ]
                )
                await self._wait_for_further_moves(second_server_tasks)
            for caller in self._killed_server_callers:
                if caller.transport_name != "telnet":
                    await terminals_by_caller[caller].expect_text("Your progress is safe")
                    assert await wait_for_exit_code(terminals_by_caller[caller]) == 0

    async def assert_persisted(self):
        board = self._board
        for caller in self._recording_callers:
            board.read(caller.assert_persisted, board.clock().day)
            self.confirmed_move_counts[caller.transport_name, caller.game] += (
                caller.confirmed_move_count
            )
        await self._duel_callers.close_interrupted_match(board)
        board.read(self._duel_callers.assert_persisted)
        self.reported_rating_count += self._duel_callers.reported_rating_count
        self.door_caller.assert_door_cleaned_up()
        if max(len(caller.stored_hands) for caller in self._recording_callers) > HANDS_PER_DAY // 3:
            self._begin_day()

    def _begin_day(self):
        """Advance one day and create new players, so that no caller runs out of hands."""
        board = self._board
        board.clock.advance_time(days=1)
        day = board.clock().day

        def create_callers(specs):
            return [
                RecordingCaller(f"{name}{day:02}", game, transport_name, self._rng)
                for name, (game, transport_name) in specs.items()
            ]

        self._killed_server_callers = create_callers(KILLED_SERVER_CALLERS)
        self._second_server_callers = create_callers(
            SECOND_SERVER_CALLERS if self._database_url else {}
        )
        self._recording_callers = self._killed_server_callers + self._second_server_callers
        for caller in self._recording_callers:
            if caller.transport_name == "telnet":
                board.ensure_player(caller.handle)
        self._duel_callers = DuelCallers(board, f"Gus{day}", f"Hal{day}")

    async def _connect_caller(self, caller, server, doors):
        if caller.transport_name == "telnet":
            return await server.connect_terminal()
        arguments, environment = (
            doors.build_connect_options(server) if caller.transport_name == "connect" else ([], {})
        )
        number = 2 * self._board.clock().day + bool(arguments)
        return await doors.spawn_door(caller.handle, number, *arguments, env=environment)

    async def _start_second_server(self, stack):
        second_board = stack.enter_context(
            closing(Board(self._temp_directory / "second-server", self._database_url))
        )
        second_board.clock = self._board.clock
        second_board.update_settings(tournament=TOURNAMENT_SETTINGS)
        return await stack.enter_async_context(second_board.run_server())

    async def _wait_for_further_moves(self, tasks):
        """Wait until each second-server caller makes two more moves or finishes every hand."""
        move_counts_at_kill = {
            caller: caller.confirmed_move_count for caller in self._second_server_callers
        }
        for caller, task in zip(self._second_server_callers, tasks, strict=True):
            await wait_until(
                lambda caller=caller, task=task: (
                    task.done() or caller.confirmed_move_count > move_counts_at_kill[caller] + 1
                )
            )
            task.cancel()


def verify_and_delete_house_hands(db):
    """Verify the house hands, delete them so that they are replayed, and return the deal count."""
    moves_by_deal = defaultdict(dict)
    for hand in db.scalars(select(HouseHand)):
        moves_by_deal[hand.day, hand.number][hand.strength] = tuple(decode_moves(hand.moves))
    for (_, number), hands in moves_by_deal.items():
        assert hands == {
            strength: play_house_hand(TRIPLES, number, strength).moves for strength in Strength
        }
    db.execute(delete(HouseHand))
    return len(moves_by_deal)


def read_deals(db):
    return set(db.execute(select(StoredDeal.__table__)))


@parametrize_kill_batches(len(KILL_PHASES), 350)
async def test_kill_loses_no_displayed_move_redeals_no_hand_and_leaks_no_process(killer, tmp_path):
    board = killer.board
    rng = killer.rng
    board.update_settings(tournament=TOURNAMENT_SETTINGS, connect={"enabled": True})
    # Only for Triple Take: a Treasure Trove house hand takes seconds.
    board.update_settings(**{f"tournament.{TRIPLES}": {"house": True}})
    board.clock.set_time("2027-03-01 01:00")
    original_deals = board.seed_month().read(read_deals)
    add_trusted_boards(board, "ABC")
    callers = CallerGroup(board, rng, tmp_path)
    house_deal_count = 0
    while not killer.is_done:
        kill_index = killer.kills_by_phase.total()
        phase = KILL_PHASES[kill_index % len(KILL_PHASES)]
        door_kind = DOOR_KIND_CYCLE[kill_index % len(DOOR_KIND_CYCLE)]
        callers.door_caller.configure_door(
            door_kind, sandbox=rng.random() < 0.75, start_after_arming=phase == "opening a door"
        )
        trigger = build_phase_trigger(killer, phase, door_kind) | {"arm_file": callers.arm_file}
        await killer.run_until_killed(trigger, "serve", run_callers=callers.play_until_killed)
        callers.arm_file.unlink()
        await callers.assert_persisted()
        house_deal_count += board.write(verify_and_delete_house_hands)
        assert board.read(read_deals) == original_deals
        assert_database_consistent(board)

    assert (+callers.confirmed_move_counts).keys() == {
        (transport_name, game) for game, transport_name in KILLED_SERVER_CALLERS.values()
    }
    assert (+callers.door_caller.session_counts).keys() == set(DOOR_KINDS)
    assert callers.reported_rating_count and house_deal_count
    # Each kill orphans at least a door supervisor and a worker.
    assert killer.orphan_count >= 2 * killer.target_kill_count
