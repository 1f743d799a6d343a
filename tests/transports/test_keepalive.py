"""Detection of a caller who has disconnected from a BBS that keeps its connection open."""

import asyncio
from types import SimpleNamespace

import pytest

from doorserver.terminal.charsets import Charset
from doorserver.transports.keepalive import STATUS_REQUEST, STATUS_RESPONSE, KeepaliveMonitor
from tests.support.board import wait_until
from tests.support.door_clients import BOARD_SECRET, add_trusted_boards, wait_for_exit_code
from tests.support.terminal import TerminalClient
from tests.support.transports import ENABLED, run_checked_server


class FakeCaller:
    """A minimal `Caller` with a `KeepaliveMonitor` whose checks are run manually."""

    handle = "Owl"
    has_ended = False
    disconnect_message = ""
    display = SimpleNamespace(charset=Charset.UTF8)

    def __init__(self):
        self.sent_chunks = []
        self.keepalive = KeepaliveMonitor(self, self.sent_chunks.append, 3600)

    def end_call(self, disconnect_message):
        self.has_ended = True
        self.disconnect_message = disconnect_message

    def handle_disconnect(self):
        self.keepalive.stop()

    def run_checks(self, check_count):
        for _ in range(check_count):
            if self.keepalive._timer and not self.disconnect_message:
                self.keepalive.stop()
                self.keepalive._check_liveness()


async def test_responses_are_filtered_and_call_ends_when_they_stop():
    caller = FakeCaller()
    caller.keepalive.send(b"\x1b[Hscreen")
    for _ in range(9):
        assert caller.sent_chunks.pop() == STATUS_REQUEST
        assert caller.keepalive.filter_input(b"a" + STATUS_RESPONSE + b"b") == b"ab"
        caller.run_checks(2)
    assert not caller.has_ended
    caller.run_checks(5)
    assert "stopped answering" in caller.disconnect_message


async def test_terminal_that_never_responded_is_not_disconnected():
    caller = FakeCaller()
    caller.keepalive.send(b"plain text")
    assert STATUS_REQUEST not in caller.sent_chunks
    caller.keepalive.send(b"\x1b[Hscreen")
    caller.keepalive.filter_input(b"k")
    caller.run_checks(99)
    assert not caller.has_ended and caller.sent_chunks.count(STATUS_REQUEST) == 1


async def test_probe_waits_for_escape_to_end_and_door_gets_its_own_response():
    caller = FakeCaller()
    caller.keepalive.send(b"\x1b[Hscreen\x1b[1;3")
    assert STATUS_REQUEST not in caller.sent_chunks
    caller.keepalive.send(b"3m\x1b[5n")
    assert caller.keepalive.filter_input(STATUS_RESPONSE * 2) == STATUS_RESPONSE
    caller.keepalive.stop()


@pytest.mark.parametrize("incomplete_output", [b"\x1b[1", "─".encode()[:2]])
async def test_silence_is_not_counted_during_incomplete_output(incomplete_output):
    caller = FakeCaller()
    caller.keepalive.send(b"\x1b[Hscreen")
    caller.keepalive.filter_input(STATUS_RESPONSE)
    caller.keepalive.send(incomplete_output)
    caller.run_checks(99)
    assert not caller.has_ended and caller.sent_chunks[-1] == incomplete_output
    caller.keepalive.stop()


@pytest.mark.parametrize("transport_name", ["rlogin", "door"])
async def test_unresponsive_caller_is_disconnected_and_leaves_the_match(
    board, doors, transport_name
):
    add_trusted_boards(board, "ABC")
    async with run_checked_server(
        board, rlogin=ENABLED, limits={"silent_line_seconds": 3600}
    ) as server:
        if transport_name == "door":
            owl = await doors.spawn_door()
        else:
            owl = await TerminalClient.connect(server.ports["rlogin"], telnet=False)
            server.terminals.append(owl)
            owl.send(f"\0{BOARD_SECRET}\0[ABC]Owl\0ansi\0".encode())
        await owl.expect_text("LOBBY")
        await owl.type_and_expect("ro", "Table 1")
        [keepalive] = [caller._sink._keepalive for caller in server.connection_manager.calls]
        await wait_until(lambda: keepalive._timer)
        owl.screen.pyte.write_process_input = lambda _reply: None
        keepalive._interval_seconds = 0.01
        keepalive.stop()
        asyncio.get_running_loop().call_soon(keepalive._check_liveness)
        await owl.expect_text("stopped answering")
        [replica] = server.connection_manager.services.matches.replicas.values()
        await wait_until(
            lambda: not server.connection_manager.calls and replica.match.seats[0].is_away
        )
        if transport_name == "door":
            assert await wait_for_exit_code(owl) == 0
