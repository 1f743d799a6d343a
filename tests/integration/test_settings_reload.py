"""Reloading of settings, and the handling of SIGHUP."""

import asyncio
import logging
import os
import pty
import signal
import subprocess

import pytest

from doorserver.server.settings_reload import reload_settings
from doorserver.utils.clock import read_system_clock
from doorserver.utils.errors import RequestError
from tests.support.board import TRIPLES, TROVE
from tests.support.process import spawn_server
from tests.support.terminal import TIMEOUT_SECONDS, TerminalClient


async def test_sighup_without_terminal_reloads_settings_and_keeps_calls(board):
    board.clock.now = read_system_clock()
    board.seed_month().ensure_player("Ada")
    async with spawn_server(stdin=subprocess.DEVNULL) as (process, port, _):
        ada = await (await TerminalClient.connect(port)).log_in("Ada")
        await ada.start_trove_hand()
        await ada.type_and_expect("\r", "║ 32")
        board.update_settings(board={"name": "Harbour Lights"}, ssh={"enabled": True})
        process.send_signal(signal.SIGHUP)
        log = await asyncio.wait_for(
            process.stderr.readuntil(b"restart: ssh.enabled."), TIMEOUT_SECONDS
        )
        assert b"Reloaded the settings. Changed: board.name." in log
        await ada.type_and_expect("\r", "║ 29")
        await ada.type_and_expect("qqq", "Harbour Lights")
        await ada.close()


async def test_sighup_with_terminal_stops_server(board):
    board.clock.now = read_system_clock()
    board.seed_month()
    master_fd, slave_fd = pty.openpty()
    try:
        async with spawn_server(stdin=slave_fd) as (process, _, _):
            process.send_signal(signal.SIGHUP)
            assert await asyncio.wait_for(process.wait(), TIMEOUT_SECONDS) == 0
    finally:
        os.close(master_fd)
        os.close(slave_fd)


async def test_reload_applies_per_game_changes_and_logs_those_needing_restart(server, caplog):
    installation = server.connection_manager.services.installation
    server.board.update_settings(
        limits={"calls_per_address": 3, "calls": 9},
        **{f"tournament.{TROVE}": {"make_up": False, "hands_per_day": 1}},
    )
    reload_settings(installation)
    assert [installation.tournaments[game].settings.make_up for game in (TROVE, TRIPLES)] == [0, 1]
    assert installation.tournaments[TROVE].settings.hands_per_day == 3
    assert (
        server.connection_manager.limits.calls_per_address,
        server.connection_manager.limits.calls,
    ) == (3, 4000)
    assert f"need a restart: limits.calls, tournament.{TROVE}.hands_per_day." in caplog.text


def test_invalid_settings_file_leaves_settings_unchanged(board, caplog):
    installation = board.installation
    installation.settings.file.write_text('[board]\nname = "Harbour Lights"\nchatt = false\n')
    reload_settings(installation)
    assert installation.settings.board.name == "The Card Room"
    [(_, level, message)] = caplog.record_tuples
    assert (level, "Did you mean board.chat?" in message) == (logging.ERROR, True)


def test_missing_settings_file_leaves_settings_unchanged(board, caplog):
    board.update_settings(accounts={"signup": "closed"})
    installation = board.installation
    installation.settings.file.unlink()
    reload_settings(installation)
    assert installation.settings.accounts.signup == "closed"
    assert "were not reloaded" in caplog.text


async def test_reload_replaces_settings_and_leaves_previous_value_unchanged(server):
    services = server.connection_manager.services
    previous_settings = services.settings
    server.board.update_settings(board={"name": "Harbour Lights"})
    reload_settings(services.installation)
    assert services.settings.board.name == "Harbour Lights"
    assert previous_settings.board.name == "The Card Room"


async def test_reloaded_chat_limit_applies_to_running_chat_room(server):
    services = server.connection_manager.services
    player_id = server.board.ensure_player("Ada")
    server.board.update_settings(limits={"chat_line_length": 5})
    reload_settings(services.installation)
    with pytest.raises(RequestError, match="1 to 5 characters"):
        await services.chat.post_message(player_id, "Six..!")
