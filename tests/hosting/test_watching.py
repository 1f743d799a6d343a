"""Watching another caller's door."""

import asyncio
import random

import pytest

from doorserver.hosting import screen_feeds, watching
from doorserver.hosting.screen_emulation import DoorScreenEmulator
from doorserver.hosting.screen_feeds import MAX_BACKLOG_BYTES, LocalScreenFeed
from doorserver.hosting.screen_image import ScreenImage
from doorserver.screens.doors import door_watch
from doorserver.terminal import colours as c
from tests.support.board import wait_until
from tests.support.database import execute_sql
from tests.support.hosting import (
    ECHO_SCRIPT,
    create_second_machine,
    enter_door,
    install_script_door,
)

BANNER_SCRIPT = r"printf '\e[2J\e[H\e[1;33;44mBanner\e[0m\e[3;70HFar right\e[5;1H';" + ECHO_SCRIPT


@pytest.fixture(autouse=True)
def _short_intervals(monkeypatch):
    monkeypatch.setattr(watching, "RELAY_INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr(door_watch, "PLAIN_FRAME_INTERVAL_SECONDS", 0.05)


async def enter_as_watchable(server, handle="Ada"):
    terminal = await server.log_in(handle)
    await terminal.type_and_expect("s", "Door watchers")
    await terminal.type_and_expect("w", "allowed")
    await terminal.type_and_expect("q", "LOBBY")
    return await enter_door(terminal, "Say something")


async def start_watching(terminal, *texts):
    await enter_door(terminal, "Watch")
    await terminal.type_and_expect("w", *texts)
    return terminal


async def log_in_as_sysop(server, handle="Grace"):
    server.board.ensure_player(handle)
    assert server.board.run_command("user", "promote", handle).exit_code == 0
    return await server.log_in(handle)


async def view_as_sysop(sysop, *texts):
    await sysop.type_and_expect("!", "Who's online")
    await sysop.type_and_expect("w", "Playing Echo")
    await sysop.type_and_expect("1", "See their screen")
    await sysop.type_and_expect("s", *texts)


def emulate(*chunks, encoding="cp437"):
    emulator = DoorScreenEmulator(encoding, 24)
    for chunk in chunks:
        emulator.feed(chunk)
    return emulator.capture_image()


def get_lines(image):
    return [text.rstrip() for text, _ in image.rows]


@pytest.mark.lowest
async def test_watcher_joins_with_whole_screen_follows_it_and_cannot_type(server):
    install_script_door(server.board, BANNER_SCRIPT)
    ada = await enter_as_watchable(server)
    await ada.type_and_expect("early\r", "Heard <early>")
    grace = await start_watching(await server.log_in("Grace"), "Heard <early>", "Watching Ada")
    assert grace.screen.get_cells(79, 23) == ada.screen.get_cells(79, 23)
    grace.type_keys("xyz\r\x0f\x0f\x0f")
    await ada.type_and_expect("late\r", "Heard <late>")
    await grace.expect_text("Heard <late>")
    assert ada.text.count("Heard") == 2
    await ada.type_and_expect("q\r", "DOORS")
    await grace.expect_text("Ada has left the door.")


async def test_player_is_not_watchable_by_default_and_nothing_is_parsed(server, monkeypatch):
    monkeypatch.setattr(LocalScreenFeed, "_start_task", lambda _: pytest.fail("Parsing started."))
    install_script_door(server.board, "seq 9999; " + ECHO_SCRIPT)
    await enter_door(await server.log_in("Ada"), "Say something")
    grace = await enter_door(await server.log_in("Grace"), "Join the queue")
    assert "Watch" not in grace.text
    door_watching = server.connection_manager.services.hosted_doors.watching
    grace_id, ada_id = map(server.board.ensure_player, ["Grace", "Ada"])
    assert await door_watching.open_feed(grace_id, "echo", ada_id) is None


@pytest.mark.parametrize("rule", [{"visibility": "sysop"}, {"min_level": 200}])
async def test_access_rule_refuses_a_new_watcher_and_removes_a_present_one(
    server, monkeypatch, rule
):
    monkeypatch.setattr(door_watch, "PERMISSION_CHECK_INTERVAL_SECONDS", 0)
    install_script_door(server.board)
    ada = await enter_as_watchable(server)
    grace = await start_watching(await server.log_in("Grace"), "Say something")
    alan = await enter_door(await server.log_in("Alan"), "Watch")
    install_script_door(server.board, **rule)
    await alan.type_and_expect("w", "Nobody in Echo can be watched now.")
    await ada.type_and_expect("secret\r", "Heard <secret>")
    await grace.expect_text("You may no longer watch this door.")
    assert b"secret" not in grace.received


async def test_watcher_chooses_among_the_watchable_players_only(server):
    install_script_door(server.board, nodes=3)
    await enter_as_watchable(server, "Ada")
    await enter_door(await server.log_in("Eve"), "Say something")
    await (await enter_as_watchable(server, "Alan")).type_and_expect("mine\r", "Heard")
    grace = await start_watching(await server.log_in("Grace"), "Whose screen?", "Ada", "Alan")
    assert "Eve" not in grace.text
    await grace.type_and_expect("2", "Heard <mine>", "Watching Alan")


async def test_watcher_who_never_reads_does_not_hold_the_door_and_resumes_at_its_screen(server):
    install_script_door(server.board, "echo Say something; read; seq 20000; echo Done; read")
    ada = await enter_as_watchable(server)
    grace = await start_watching(await server.log_in("Grace"), "Say something")
    [caller] = [call for call in server.connection_manager.calls if call.handle == "Grace"]
    caller.set_write_paused(True)
    await ada.type_and_expect("\r", "Done")
    assert "Say something" in grace.text
    caller.set_write_paused(False)
    await grace.expect_text("20000", "Done")


@pytest.mark.parametrize("presentation", ["narrow", "words"])
async def test_watcher_reaches_the_whole_screen_in_each_presentation(server, presentation):
    install_script_door(server.board, BANNER_SCRIPT)
    ada = await enter_as_watchable(server)
    grace = await start_watching(await server.log_in("Grace"), "Banner")
    [caller] = [call for call in server.connection_manager.calls if call.handle == "Grace"]
    if presentation == "narrow":
        caller.resize_window(40, 20)
        await grace.wait_until(lambda: "Banner" in grace.text and "Far right" not in grace.text)
        await grace.type_and_expect("\x1b[C\x1b[C", "Far right")
    else:
        caller.display.set_words_override()
        await grace.expect_text("Watching Ada.", "Far right", "Keys: Q back.")
        start = len(grace.received)
        await ada.type_and_expect("hello\r", "Heard")
        await grace.expect_text("Heard <hello>")
        assert b"Banner" not in grace.received[start:]
    await grace.type_and_expect("q", "Join the queue")


async def test_watcher_on_another_machine_sees_screen_which_is_then_deleted(
    multi_backend_board, monkeypatch
):
    monkeypatch.setattr(watching, "REQUEST_INTERVAL_SECONDS", 0.1)
    monkeypatch.setattr(watching, "RELAY_TIMEOUT_SECONDS", 1)
    board = multi_backend_board.seed_month()
    install_script_door(board, BANNER_SCRIPT)
    with create_second_machine(board) as second_board:
        async with board.run_server() as server, second_board.run_server() as second_server:
            ada = await enter_as_watchable(server)
            grace = await start_watching(await second_server.log_in("Grace"), "Banner", "Say")
            await ada.type_and_expect("hello\r", "Heard")
            await grace.expect_text("Heard <hello>")
            assert grace.screen.get_cells(79, 23) == ada.screen.get_cells(79, 23)
            await grace.type_and_expect("q", "Join the queue")
            query = "SELECT screen FROM door_leases"
            await wait_until(lambda: execute_sql(board, query) == [(None,)])
            await grace.type_and_expect("w", "Heard <hello>")
            await ada.close()
            await grace.expect_text("Ada has left the door.")


@pytest.mark.parametrize("is_remote", [False, True])
async def test_sysop_sees_stuck_callers_screen_and_caller_is_told(board, monkeypatch, is_remote):
    monkeypatch.setattr(watching, "REQUEST_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(door_watch, "PERMISSION_CHECK_INTERVAL_SECONDS", 0)
    install_script_door(board.seed_month(), "seq 500; echo Press the any key; " + ECHO_SCRIPT)
    async with board.run_server() as server, board.run_server() as second_server:
        ada = await enter_door(await server.log_in("Ada"), "Say something")
        sysop = await log_in_as_sysop(second_server if is_remote else server)
        await view_as_sysop(sysop, "500", "Press the any key")
        await ada.expect_text(watching.SYSOP_NOTICE)
        audit_query = "SELECT actor, detail FROM audit WHERE action = 'view screen'"
        assert execute_sql(board, audit_query) == [("Grace", "echo")]
        door_watching = server.connection_manager.services.hosted_doors.watching
        eve_id, ada_id = map(board.ensure_player, ["Eve", "Ada"])
        assert await door_watching.open_feed(eve_id, "echo", ada_id) is None
        assert board.run_command("user", "demote", "Grace").exit_code == 0
        await ada.type_and_expect("secret\r", "Heard <secret>")
        await sysop.expect_text("You may no longer watch this door.")
        assert b"secret" not in sysop.received
        assert ada.received.count(watching.SYSOP_NOTICE.encode()) == 1


async def test_old_screen_content_survives_long_output_only_for_a_watchable_door(monkeypatch):
    monkeypatch.setattr(screen_feeds, "MAX_BACKLOG_BYTES", 4096)
    monkeypatch.setattr(screen_feeds, "COMPACTION_THRESHOLD_BYTES", 1024)
    monkeypatch.setattr(screen_feeds, "FRAME_INTERVAL_SECONDS", 0)
    for is_watchable in (True, False):
        feed = LocalScreenFeed("cp437", 24, is_watchable=is_watchable)
        feed.append_output(b"Title")
        for number in range(10):
            feed.append_output(b"\x1b[9;1HTurn %d" % number * 100)
            await wait_until(lambda: feed._task is None)  # noqa: B023
        with feed.subscribe(lambda: None):
            lines = get_lines(await wait_until(lambda: feed.image))  # noqa: B023
        assert (lines[0] == "Title", lines[8]) == (is_watchable, "Turn 9")


async def test_backlog_is_bounded_and_erased_output_is_not_parsed():
    feed = LocalScreenFeed("cp437", 24, is_watchable=False)
    for _ in range(1000):
        feed.append_output(b"\x1b[1;31mflood\r\n" * 100)
        assert len(feed._backlog) <= MAX_BACKLOG_BYTES
    feed.append_output(b"\x1b[0;32m\x1b[2JLast")
    with feed.subscribe(lambda: None):
        await asyncio.sleep(0)
        assert len(feed._backlog) < 1000
        image = await wait_until(lambda: feed.image)
    assert (get_lines(image)[0], image.rows[0][1][0]) == ("Last", c.GREEN)
    assert ScreenImage.from_json(image.to_json()) == image


@pytest.mark.parametrize(
    ("output", "expected_lines"),
    [
        (b"\xc9\xcd\x03", ["╔═♥"]),
        (b"a\x1b[s\r\nb\x1b[uc\x1b[ud", ["ad", "b"]),
        (b"a\r\nb\x1b[S", ["b", ""]),
        (b"a\x1b[T", ["", "a"]),
        (b"x" * 80 + b"\r\ny", ["x" * 80, "", "y"]),
        (b"a\x1b[8msecret\x1b[0mb", ["a      b"]),
        (b"a\x1b[30;40msecret\x1b[0mb", ["a      b"]),
        (b"a\x1b[1;2;3;4Ab\x1b[9Kc\x1b]0;title\ad", ["abcd"]),
    ],
)
def test_emulator_draws_what_the_players_terminal_shows(output, expected_lines):
    assert get_lines(emulate(output))[: len(expected_lines)] == expected_lines


@pytest.mark.parametrize(
    ("parameters", "expected_style"),
    [
        (b"1;33;44", c.pack_style(c.YELLOW, c.BLUE)),
        (b"7;31", c.pack_style(c.BLACK, c.RED)),
        (b"96", c.LIGHT_CYAN),
        (b"38;5;196", c.LIGHT_RED),
        (b"38;2;0;140;0", c.GREEN),
    ],
)
def test_emulator_reduces_colours_to_sixteen(parameters, expected_style):
    assert emulate(b"\x1b[%bmx" % parameters).rows[0][1][0] == expected_style


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
def test_random_output_yields_a_full_screen_of_printable_cells(encoding):
    rng = random.Random(24)
    commands = "@ABCDEFGHJKLMPSTXZ`abcdefghlmnrstu"
    fragments = [b"\x1b7", b"\x1b8", b"\x1bM", b"\x1bH", b"\t", b"\b", "界é\u0301".encode()]
    for _ in range(30):
        chunks = []
        for _ in range(100):
            parameters = rng.choices(["", "0", "1", "5", "38", "999", "?6", "4", "2:1"], k=3)
            sequence = f"\x1b[{';'.join(parameters[: rng.randrange(4)])}{rng.choice(commands)}"
            chunks += [sequence.encode(), rng.choice(fragments), rng.randbytes(2)]
        image = emulate(*chunks, encoding=encoding)
        assert len(image.rows) == 24
        assert all(len(text) == len(styles) == 80 for text, styles in image.rows)
        assert all(text.isprintable() for text, _ in image.rows)


async def test_status_row_covers_a_full_screen_briefly_and_ends_with_watching(server, monkeypatch):
    install_script_door(server.board, "seq -f 'Row %g' 30;" + ECHO_SCRIPT)
    ada = await enter_as_watchable(server)
    await ada.type_and_expect("a\r", "Heard <a>")
    await ada.type_and_expect("last row", "last row")
    monkeypatch.setattr(door_watch, "STATUS_HINT_SECONDS", 3600)
    grace = await start_watching(await server.log_in("Grace"), "Heard <a>", "Watching Ada")
    assert "Watching Ada" not in await grace.type_and_expect("q", "Join the queue")
    monkeypatch.setattr(door_watch, "STATUS_HINT_SECONDS", 0.1)
    assert "Watching Ada" not in await grace.type_and_expect("w", "last row")
