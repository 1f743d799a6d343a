"""The pause after a door's last screen, which a BBS clears as soon as the door exits."""

import asyncio

import pytest

from doorserver.games.catalogue import find_game
from doorserver.transports.board_auth import build_drop_file_handshake
from tests.support.board import TROVE, wait_until
from tests.support.drop_files import build_door32


class RecordingSink:
    def __init__(self):
        self.output = b""
        self.is_closed = False

    def send(self, data):
        self.output += data

    def close(self):
        self.is_closed = True

    async def wait_for_output(self, text):
        await wait_until(lambda: text in self.output)


@pytest.fixture
async def call_factory(server, monkeypatch):
    """Yield a function that starts a call whose last-screen pause outlasts the test."""
    monkeypatch.setattr("doorserver.transports.connection_manager.LAST_SCREEN_SECONDS", 600)
    installation = server.connection_manager.services.installation
    tasks = []

    def start_call(game=None):
        sink = RecordingSink()
        data = build_door32("Owl", 7)
        caller = server.connection_manager.admit_call(
            sink,
            "door",
            None,
            lambda _: build_drop_file_handshake(installation, "HOME", "DOOR32.SYS", data, game),
        )
        tasks.append(server.connection_manager.calls[caller])
        return caller, sink

    yield start_call
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def is_open_after_delay(sink):
    await asyncio.sleep(0.2)
    return not sink.is_closed


async def test_goodbye_screen_stays_until_a_key_with_player_offline(server, call_factory):
    caller, sink = call_factory()
    await sink.wait_for_output(b"LOBBY")
    caller.feed(b"g")
    await sink.wait_for_output(b"Goodbye, Owl")
    await wait_until(lambda: not server.connection_manager.services.presence.online_players)
    assert await is_open_after_delay(sink)
    caller.feed(b" ")
    await wait_until(lambda: sink.is_closed)


async def test_disconnect_and_rejection_messages_stay_despite_keys(server, call_factory):
    caller, sink = call_factory(find_game(TROVE))
    await sink.wait_for_output(b"Main Menu")
    server.board.run_command("user", "ban", "Owl", "--reason", "Rude.")
    await sink.wait_for_output(b"banned this account. Rude.")
    caller.feed(b"p")
    _, rejected_sink = call_factory()
    await rejected_sink.wait_for_output(b"has been banned")
    assert await is_open_after_delay(sink) and not rejected_sink.is_closed


@pytest.mark.parametrize(
    "end_call", [lambda caller: caller.feed(b"q"), lambda caller: caller.handle_disconnect()]
)
async def test_call_closes_immediately_without_a_final_message(call_factory, end_call):
    caller, sink = call_factory(find_game(TROVE))
    await sink.wait_for_output(b"Main Menu")
    end_call(caller)
    await wait_until(lambda: sink.is_closed)
