"""Playing native and DOS doors."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import asyncssh
import pytest

from doorserver.hosting import bridge, records
from doorserver.hosting.runners import dos
from doorserver.terminal.charsets import Charset
from tests.support.board import wait_until
from tests.support.door_clients import DoorClients, wait_for_exit_code
from tests.support.external_programs import require_program
from tests.support.hosting import (
    ECHO_SCRIPT,
    enter_door,
    get_door_failure_logs,
    install_dos_door,
    install_script_door,
    write_door_config,
)
from tests.support.terminal import PASSWORD, TerminalClient

SOCKET_DOOR_SCRIPT = r"""
handle=$(sed -n 2p $1 | tr -d '\r')
printf '\377\373\001Socket %s\r\n' $handle >&$handle
read -n 2 keys <&$handle; echo "Heard <$keys>" >&$handle; read -n 1 <&$handle
"""
# An emulated modem would take these bytes, after a second without input, as its escape sequence.
DELAYED_EOF_ASSEMBLY = """
        mov     dx, 3F8h
        mov     cx, 40          ; timer ticks, at 18 per second
        sti
tick:   hlt
        mov     al, 1Ah
        out     dx, al
        loop    tick
        ret
"""


@pytest.fixture
def board(board):
    board.update_settings(rlogin={"enabled": True})
    return board


def read_seconds_used_today(board, handle):
    return board.read(records.read_seconds_used, board.ensure_player(handle), board.clock().date())


async def test_native_door_exchanges_data_and_returns_to_door_list(server):
    install_script_door(
        server.board, "sed -n 7p $1; stty size; " + ECHO_SCRIPT, description="It repeats you."
    )
    ada = await server.log_in("Ada")
    await ada.type_and_expect("d", "Echo", "It repeats you.")
    await ada.type_and_expect("1", "Ada", "24 80", "Say something")
    await ada.type_and_expect("caféx\x7f\r", "Heard <café>")
    grace = await server.log_in("Grace")
    await grace.type_and_expect("w", "Playing Echo")
    await ada.type_and_expect("q\r", "DOORS")
    await ada.type_and_expect("q", "LOBBY")


async def test_stderr_prompt_is_shown_and_stderr_warning_is_hidden(server):
    script = "echo Deprecated >&2; echo Ready; read; read -p 'Your ship? ' ship; echo \"<$ship>\""
    install_script_door(server.board, f"{script}; read")
    ada = await enter_door(await server.log_in("Ada"), "Ready")
    await asyncio.sleep(1)  # separates the warning from the prompt
    await ada.type_and_expect("\r", "Your ship?")
    await ada.type_and_expect("Argo\r", "Your ship? Argo", "<Argo>")
    assert b"Deprecated" not in ada.received


async def test_socket_door_exchanges_data_without_telnet_commands(server):
    install_script_door(server.board, SOCKET_DOOR_SCRIPT, io="socket")
    ada = await enter_door(await server.log_in("Ada"), "Socket 3")
    assert ada.screen.lines[0] == "Socket 3"
    await ada.type_and_expect("hi", "Heard <hi>")
    await ada.type_and_expect("x", "DOORS")


async def test_dos_door_gets_input_drop_file_and_carrier_loss(server):
    directory = install_dos_door(
        server.board, command=["copy {drop_file} node{node}.txt", "DOOR.COM"]
    )
    ada = await enter_door(await server.log_in("Ada"), "DOS door ♥▓")
    await ada.type_and_expect("aé", "[a][é]")
    assert ada.screen.lines[1] == "[a][é]"  # no modem responses
    await ada.type_and_expect("+++", "[+][+][+]")
    assert (directory / "NODE1.TXT").read_text().splitlines()[35] == "Ada"
    assert not (directory / "SAVED.TXT").exists()
    await ada.close()
    await wait_until((directory / "SAVED.TXT").exists)


async def test_eof_bytes_in_output_do_not_disconnect_dos_door(server):
    directory = install_dos_door(server.board, command=["LATE.COM", "DOOR.COM"])
    source = directory / "late.asm"
    source.write_text(DELAYED_EOF_ASSEMBLY)
    subprocess.run([require_program("nasm"), "-o", directory / "late.com", source], check=True)
    ada = await enter_door(await server.log_in("Ada"), "DOS door")
    await ada.type_and_expect("k", "[k]")


@pytest.mark.parametrize("line", ["FIRST.BAT", "first", "if exist door.com first.bat"])
async def test_dos_command_continues_after_nested_batch_file(server, line):
    lines = ["goto start", "exit", ":start", line, "DOOR.COM"]
    directory = install_dos_door(server.board, command=lines)
    (directory / "first.bat").write_text("mkdir first\r\n")
    await enter_door(await server.log_in("Ada"), "DOS door")
    assert (directory / "FIRST").is_dir()


@pytest.mark.parametrize("binary_path", [dos.CONSOLE_PROGRAM_PATH, dos.DRIVER_PROGRAM_PATH])
def test_shipped_dos_binaries_match_assembled_source(tmp_path, binary_path):
    source = binary_path.with_suffix(".asm")
    command = [require_program("nasm"), "-o", tmp_path / "built", source]
    subprocess.run(command, cwd=source.parent, check=True)
    assert (tmp_path / "built").read_bytes() == binary_path.read_bytes()


@pytest.mark.parametrize(
    ("install_door", "greeting", "keys", "expected_response", "exit_keys"),
    [
        (install_script_door, "Say something", "hi\r", "<hi>", "q\r"),
        (install_dos_door, "DOS door", "k", "[k]", "q"),
    ],
)
async def test_rlogin_xtrn_opens_door_and_disconnects_on_exit(
    server, install_door, greeting, keys, expected_response, exit_keys
):
    install_door(server.board, code="game")
    server.board.ensure_player("Ada")
    ada = await TerminalClient.connect(server.ports["rlogin"], telnet=False, charset=Charset.CP437)
    server.terminals.append(ada)
    ada.send(f"\0{PASSWORD}\0Ada\0xtrn=GAME\0".encode())
    await ada.expect_text(greeting)
    await ada.type_and_expect(keys, expected_response)
    ada.type_keys(exit_keys)
    await ada.expect_disconnect()


async def test_door_command_with_game_option_opens_hosted_door(server, tmp_path):
    install_script_door(server.board, "echo For $(sed -n 7p $1); " + ECHO_SCRIPT)
    async with DoorClients(tmp_path) as bbs:
        owl = await bbs.spawn_door("Owl", 12, "--game", "echo")
        await owl.expect_text("For Owl")
        await owl.type_and_expect("hi\r", "Heard <hi>")
        owl.type_keys("q\r")
        assert await wait_for_exit_code(owl) == 0


async def test_ssh_caller_can_play_door(board):
    board.update_settings(ssh={"enabled": True})
    install_script_door(board)
    board.seed_month().ensure_player("Ada")
    login_options = {"username": "Ada", "password": PASSWORD, "known_hosts": None, "config": None}
    async with (
        board.run_server() as server,
        asyncssh.connect(
            "127.0.0.1", server.ports["ssh"], client_keys=None, **login_options
        ) as ssh,
    ):
        writer, reader, _ = await ssh.open_session(term_type="xterm", encoding=None)
        ada = TerminalClient(reader, writer, telnet=False)
        await ada.expect_text("LOBBY")
        await enter_door(ada, "Say something")
        await ada.type_and_expect("hi\r", "Heard <hi>")
        await ada.close()


async def test_doorserver_runs_as_native_door(server, tmp_path):
    directory = install_script_door(server.board)
    command = [sys.executable, "-m", "doorserver", "--data-dir", "board", "door", "{drop_file}"]
    source = str(Path(dos.__file__).parents[3])
    door_settings = {"kind": "native", "directory": str(directory), "command": command}
    path = write_door_config(
        server.board, "echo", **door_settings, read=[sys.prefix, sys.base_prefix, source]
    )
    environment_toml = f'PYTHONPATH = "{source}", DOORSERVER_BOARD__NAME = "Inner Room"'
    path.write_text(path.read_text() + f"environment = {{ {environment_toml} }}\n")
    ada = await enter_door(await server.log_in("Ada"), "LOBBY", "Inner Room", "Ada")
    await ada.type_and_expect("w", "WHO'S ONLINE", "Inner Room")
    assert (directory / "board" / "doorserver.db").exists()


async def test_door_list_reloads_files_and_keeps_its_order_after_a_visit(server, caplog):
    ada = await server.log_in("Ada")
    assert "doors" not in ada.text
    for number in range(10):
        install_script_door(server.board, code=f"door{number}")
    write_door_config(server.board, "broken", kind="native")
    await ada.type_and_expect("d", "Door0", "Door9", "10 doors")
    await ada.type_and_expect("10", "Say something")
    await ada.type_and_expect("q\r", "DOORS", "Last played: Door9 (10)")
    assert re.findall(r"(\d+)  (Door\d)", ada.text) == [
        (str(number + 1), f"Door{number}") for number in range(10)
    ]
    [log_line] = get_door_failure_logs(caplog)
    assert "broken.toml" in log_line


async def test_node_limit_applies_across_servers_and_busy_message_lists_occupants(server):
    install_script_door(
        server.board, "echo Node $2; " + ECHO_SCRIPT, nodes=2, command=["./door", "", "{node}"]
    )
    ada = await enter_door(await server.log_in("Ada"), "Node 1")
    async with server.board.run_server() as second_server:
        await enter_door(await second_server.log_in("Grace"), "Node 2")
        alan = await enter_door(
            await second_server.log_in("Alan"), "Echo is busy with Ada and Grace."
        )
        await ada.type_and_expect("q\r", "DOORS")
        await alan.type_and_expect("\r", "LOBBY")
        await server.connection_manager.services.hosted_doors.close()
        await enter_door(alan, "Node 1")


async def test_daily_limit_warns_ends_visit_and_resets_next_day(server):
    board = server.board
    install_script_door(board, "sed -n 9p $1; " + ECHO_SCRIPT, minutes_per_day=1)
    board.write(
        records.add_door_usage,
        "echo",
        board.ensure_player("Ada"),
        board.clock().date(),
        57,
        1,
        board.clock(),
    )
    ada = await enter_door(await server.log_in("Ada"), "Your time in Echo is up for today.")
    assert b"Your time here ends in" in ada.received
    assert read_seconds_used_today(board, "Ada")["echo"] >= 60
    await ada.type_and_expect("\r", "LOBBY")
    await enter_door(ada, "You have used today's time in Echo.")
    board.clock.advance_time(days=1)
    await ada.type_and_expect("\r", "LOBBY")
    await enter_door(ada, "Say something")


async def test_call_deadline_is_written_to_drop_file_and_enforced(server):
    install_script_door(server.board, "echo Minutes $(sed -n 9p $1); " + ECHO_SCRIPT)
    ada = await server.log_in("Ada")
    [caller] = server.connection_manager.calls
    caller.set_deadline(7.9 * 60, "Time is up.")
    await enter_door(ada, "Minutes 7")
    caller.set_deadline(0, "Time is up.")
    assert "Time is up." in await ada.expect_disconnect()


async def test_idle_caller_is_warned_and_removed_from_door(server):
    install_script_door(server.board, idle_minutes=0.04)
    ada = await enter_door(await server.log_in("Ada"), "You were idle too long in Echo.")
    assert b"Still there?" in ada.received


async def test_only_escape_sequence_exits_hung_door(server, caplog):
    install_script_door(
        server.board, "stty raw -echo; echo Ready; head -c 12 | od -An -c; sleep 99"
    )
    ada = await enter_door(await server.log_in("Ada"), "Ready")
    await ada.type_and_expect("\x0f\x0fa\x0f\x03\x03\x03+++\x13z", "z")
    await ada.type_and_expect("\x0f\x0f\x0f", "You have left Echo.")
    await ada.type_and_expect("\r", "LOBBY")
    assert "may have hung" in get_door_failure_logs(caplog)[0]


async def test_notices_are_deferred_until_caller_leaves_door(server):
    install_script_door(server.board)
    ada = await enter_door(await server.log_in("Ada"), "Say something")
    [caller] = server.connection_manager.calls
    caller.show_notice("The kettle is on.")
    await ada.type_and_expect("hi\r", "Heard <hi>")
    assert b"kettle" not in ada.received
    await ada.type_and_expect("q\r", "DOORS", "The kettle is on.")


async def test_slow_caller_applies_backpressure_without_data_loss(server, monkeypatch):
    monkeypatch.setattr(bridge, "MAX_BYTES_PER_SECOND", 1e9)
    line_count = 120_000
    script = f"echo Ready; read; seq -f %070g {line_count}; touch done; echo End"
    directory = install_script_door(server.board, script)
    ada = await enter_door(await server.log_in("Ada"), "Ready")
    [caller] = server.connection_manager.calls
    ada.screen.feed = lambda _data: None  # pyte would take minutes
    ada.writer.transport.pause_reading()
    ada.type_keys("\r")
    await wait_until(lambda: caller.display.is_sending)
    await asyncio.sleep(0.5)
    assert not (directory / "done").exists()
    ada.writer.transport.resume_reading()
    await ada.wait_until(
        lambda: b"Press a key" in ada.received[-4000:] and len(ada.received) > 70 * line_count
    )
    assert list(map(int, re.findall(rb"\d{70}", ada.received))) == list(range(1, line_count + 1))


@pytest.mark.parametrize(
    ("script", "expected_message", "expected_log_text"),
    [
        ("echo Hello; kill -SEGV $$", "stopped unexpectedly", "Segmentation fault"),
        (
            "printf 'No \\033[2Jworld\\n' >&2; exit 3",
            "could not be opened",
            "status 3. Last output: No ?[2J",
        ),
        ("true", "could not be opened", "without sending output"),
        ("sleep 99", "did not answer", "sent no output"),
        ("yes", "would not stop sending", "MiB with no key pressed"),
    ],
)
async def test_door_failure_shows_summary_and_logs_cause(
    server, caplog, monkeypatch, script, expected_message, expected_log_text
):
    monkeypatch.setattr(bridge, "FLOOD_LIMIT_BYTES", 8000)
    monkeypatch.setattr(bridge, "FIRST_OUTPUT_TIMEOUT_SECONDS", 1 if "sleep" in script else 30)
    install_script_door(server.board, script)
    ada = await enter_door(await server.log_in("Ada"), f"Echo {expected_message}")
    await ada.type_and_expect("\r", "LOBBY")
    assert expected_log_text in get_door_failure_logs(caplog)[0]
    assert expected_log_text in server.board.read(records.list_failed_doors)[0].failure
    assert b"world" not in ada.received


async def test_good_visit_clears_earlier_failure(server):
    install_script_door(server.board, "exit 3")
    ada = await enter_door(await server.log_in("Ada"), "could not be opened")
    assert len(server.board.read(records.list_failed_doors)) == 1
    await ada.type_and_expect("\r", "LOBBY")
    install_script_door(server.board)
    await enter_door(ada, "Say something")
    ada.type_keys("q\r")
    await wait_until(lambda: not server.board.read(records.list_failed_doors))


async def test_door_that_ignores_keys_is_ended_as_hung(server, monkeypatch):
    monkeypatch.setattr(bridge, "HANG_KEY_COUNT", 1)
    monkeypatch.setattr(bridge, "HANG_TIMEOUT_SECONDS", 0.1)
    install_script_door(server.board, "stty raw -echo; echo Ready; sleep 99")
    ada = await enter_door(await server.log_in("Ada"), "Ready")
    await ada.type_and_expect("x", "Echo stopped answering.")
