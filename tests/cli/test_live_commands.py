"""Tests of the sysop's commands against a running server."""

import asyncio
import json
from unittest import mock

import pytest

from doorserver.community.calls import update_heartbeat
from doorserver.utils.logs import LOG_FILE_NAME
from tests.support.board import wait_until


async def run_sysop_command(server, *arguments, stdin=""):
    output = await asyncio.to_thread(server.board.run_command, *arguments, stdin=stdin)
    assert output.exit_code == 0, output.stderr
    return output


async def read_disconnect_message(terminal):
    return " ".join((await terminal.expect_disconnect()).split())


async def test_who_broadcast_and_kick_reach_online_players(server):
    ada = await server.log_in("Ada")
    bob = await server.log_in("Bob")

    def list_online_players():
        return [
            (row["player"], row["transport"], row["activity"])
            for row in server.board.run_command("who", "--json").json
        ]

    await wait_until(
        lambda: (
            list_online_players() == [(name, "telnet", "In the lobby") for name in ("Ada", "Bob")]
        )
    )
    assert (
        await run_sysop_command(server, "broadcast", "Back", "soon")
    ).stdout == "Sent to 2 players.\n"
    await ada.expect_text("Sysop: Back soon")
    await run_sysop_command(server, "kick", "ada", "--reason", "Cool off.")
    assert "The sysop has ended your call. Cool off." in await read_disconnect_message(ada)
    assert list_online_players() == [("Bob", "telnet", "In the lobby")]
    assert not bob.is_closed


def test_who_watch_prints_each_change_once_until_interrupted(board):
    def log_in():
        call = board.begin_call("Ada")
        board.write(update_heartbeat, board.clock(), "", "serve")
        return call

    def raise_interrupt():
        raise KeyboardInterrupt

    sleep_actions = iter([board.clock, log_in, board.clock, raise_interrupt])
    with mock.patch(
        "doorserver.cli.community.time", mock.Mock(sleep=lambda _: next(sleep_actions)())
    ):
        output = board.run_command("who", "--watch", "--json")
    lines = [[row["player"] for row in json.loads(line)] for line in output.stdout.splitlines()]
    assert (output.exit_code, lines) == (0, [[], ["Ada"]])


def test_who_watch_clears_terminal(board, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with mock.patch("doorserver.cli.community.time", **{"sleep.side_effect": KeyboardInterrupt}):
        output = board.run_command("who", "--watch")
    assert output.exit_code == 0
    assert output.stdout.startswith("\x1b[2J") and "Nobody is on." in output.stdout


async def test_rename_and_ban_apply_to_online_player(server):
    ada = await server.log_in("Ada")
    await run_sysop_command(server, "user", "rename", "Ada", "Countess")
    await ada.expect_text("changed your handle to Countess")
    await ada.type_and_expect("1", "Main Menu")
    assert "Countess" in ada.screen.lines[0]
    await run_sysop_command(server, "user", "ban", "Countess")
    assert "banned this account" in await read_disconnect_message(ada)
    second_terminal = await server.connect_terminal()
    await second_terminal.expect_text("Handle:")
    await second_terminal.type_and_expect("Countess\rcorrect horse\r", "has been banned")


async def test_player_deleted_during_hand_is_disconnected(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0", "quit")
    await run_sysop_command(server, "user", "delete", "Ada", "--yes")
    assert "deleted this account" in await read_disconnect_message(ada)
    await wait_until(lambda: not server.connection_manager.calls)
    assert (await run_sysop_command(server, "hand", "list", "--json")).json == []


@pytest.mark.parametrize("keys", ["\r", "dy"])
async def test_voiding_open_hand_ends_it_and_shows_reason(server, keys):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0", "quit")
    await run_sysop_command(server, "hand", "void", "1", "--reason", "Misdeal.", "--yes")
    await ada.expect_text("The sysop voided your hand 1 of 9 Mar in Treasure Trove: Misdeal.")
    await ada.type_and_expect(keys, "Main Menu", "no longer open")
    assert (await run_sysop_command(server, "hand", "show", "1", "--json")).json["moves"] == []


@pytest.mark.parametrize("keys", ["\r", "dy"])
async def test_month_reset_during_open_hand_keeps_call_connected(server, keys):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1p", "Score 0", "quit")
    await run_sysop_command(server, "month", "reset", "--yes")
    server.board.seed_month()
    await ada.type_and_expect(keys, "Main Menu", "no longer")
    await ada.type_and_expect("p", "Hand 1 of 3", "Score 0", "quit")


async def test_address_ban_ends_calls_and_rejects_new_ones_until_expiry(server):
    ada = await server.log_in("Ada", source="127.0.5.9")
    bob = await server.log_in("Bob")
    result = await run_sysop_command(
        server, "ban", "add", "127.0.5.0/24", "--for", "2s", "--reason", "a flood"
    )
    line = 'INFO ban address=127.0.5.0/24 seconds=2 reason="a flood"\n'
    assert result.stderr.endswith(line)
    assert (server.board.data_dir / LOG_FILE_NAME).read_text() == result.stderr
    assert "not accepted" in await read_disconnect_message(ada)
    assert "not accepted" in await read_disconnect_message(
        await server.connect_terminal(source="127.0.5.10")
    )
    assert not bob.is_closed
    server.board.clock.advance_time(seconds=2)
    await server.log_in("Ada", source="127.0.5.9")
    assert (await run_sysop_command(server, "ban", "list", "--json")).json == []


def test_ban_remove_reports_overlapping_bans(board):
    board.run_command("ban", "add", "192.0.2.0/24")
    assert "Did you mean 192.0.2.0/24?" in board.run_command("ban", "remove", "192.0.2.7").stderr
    assert (
        "ban address=192.0.2.7 seconds=- reason=sysop"
        in board.run_command("ban", "add", "192.0.2.7").stderr
    )
    assert "Still banned: 192.0.2.0/24." in board.run_command("ban", "remove", "192.0.2.7").stdout
    assert "for good" in board.run_command("ban", "list").stdout
    assert [row["until"] for row in board.run_command("ban", "list", "--json").json] == [None]


async def test_news_appears_in_lobby_and_mistyped_command_is_not_posted(server):
    await run_sysop_command(server, "news", "Prize night is Friday.")
    await run_sysop_command(server, "news", "post", "list")
    for mistyped_command in ("lsit", "clear", "remvoe"):
        assert server.board.run_command("news", mistyped_command).exit_code == 2
    news_items = (await run_sysop_command(server, "news", "--json")).json
    assert [row["text"] for row in news_items] == ["list", "Prize night is Friday."]
    await (await server.log_in("Ada")).expect_text("Prize night is Friday.")
    await run_sysop_command(server, "news", "remove", news_items[1]["id"])
    assert "Prize night" not in (await server.log_in("Bob")).text


async def test_note_is_marked_read_and_reply_reaches_player(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("nMore games please\r/s\r", "has been sent")
    assert "(new)\n  More games please" in (await run_sysop_command(server, "feedback")).stdout
    assert (await run_sysop_command(server, "feedback", "--new", "--json")).json == []
    [note] = (await run_sysop_command(server, "feedback", "--json")).json
    await run_sysop_command(server, "feedback", "reply", note["id"], "Soon.")
    await ada.expect_text("The sysop replies: Soon.")
