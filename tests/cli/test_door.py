"""Tests of `door` as a BBS runs it: a separate process on a pty or a socket."""

import asyncio
import configparser
import fcntl
import os
import re
import resource
import shlex
import signal
import socket
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest

from doorserver.relay_client.caller_io import open_inherited_socket
from doorserver.terminal.charsets import Charset
from tests.support.board import TROVE_DEALS, encode_trove_moves
from tests.support.terminal import TIMEOUT_SECONDS, TerminalClient
from tests.support.transports import count_stored_moves

REPOSITORY_ROOT = Path(__file__).parents[2]
DROP_FILE_SAMPLE_DIRECTORY = REPOSITORY_ROOT / "tests/protocols/drop_file_samples"
SLOW_IMPORTS = {"aiohttp", "alembic", "asyncssh", "jinja2", "openskill", "rich", "telnetlib3"}
# Runs the command line with a fake clock.
LAUNCHER_SCRIPT = """
import sys
from doorserver.cli.app import run
from tests.support.clock import FakeClock
sys.exit(run(sys.argv[1:], FakeClock()))
"""


@pytest.fixture
def door32_factory(tmp_path):
    def write_door32(alias="Night Owl", number=12, minutes=45, handle=-1, ansi=1):
        path = tmp_path / f"node{number}" / "door32.sys"
        path.parent.mkdir(exist_ok=True)
        lines = (2, handle, 38400, "Example BBS", number, "A Name", alias, 50, minutes, ansi, 1)
        path.write_bytes("".join(f"{line}\r\n" for line in lines).encode("cp437"))
        return path

    return write_door32


def set_controlling_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # one test aborts its door


class DoorProcess:
    """A `door` process whose controlling pty is also its standard error."""

    async def start(self, *arguments, interpreter_options=(), **options):
        self.master_fd, slave_fd = os.openpty()
        self.process = subprocess.Popen(
            [
                sys.executable,
                *interpreter_options,
                "-c",
                LAUNCHER_SCRIPT,
                "door",
                *map(str, arguments),
            ],
            **{"stdin": slave_fd, "stdout": slave_fd, "stderr": slave_fd, "cwd": REPOSITORY_ROOT}
            | options,
            start_new_session=True,
            preexec_fn=set_controlling_terminal,
        )
        os.close(slave_fd)
        reader = asyncio.StreamReader()
        self.read_transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(self.master_fd, "rb", 0)
        )
        self.terminal = TerminalClient(reader, self, charset=Charset.CP437, telnet=False)
        return self

    def write(self, data):
        os.write(self.master_fd, data)

    def is_closing(self):
        return self.read_transport.is_closing()

    def close(self):
        self.read_transport.close()

    async def wait_for_exit(self):
        return await asyncio.to_thread(self.process.wait, TIMEOUT_SECONDS)


@pytest.fixture
async def door_factory(board):
    nodes = []

    async def start_door(*arguments, **options):
        nodes.append(await DoorProcess().start(*arguments, **options))
        return nodes[-1]

    board.seed_month()
    yield start_door
    for node in nodes:
        await node.terminal.close()
        with suppress(ProcessLookupError):
            node.process.kill()
        node.process.wait()


def read_log(board):
    return (board.data_dir / "doorserver.log").read_text()


async def test_hand_resumes_after_disconnect_and_sighup(board, door_factory, door32_factory):
    keys = encode_trove_moves(TROVE_DEALS[0]["par_line"])
    expected_score = "Score 200"
    first_door = await door_factory(door32_factory(), "--game", "ttrove")
    await first_door.terminal.expect_text("Main Menu", "Night Owl")
    await first_door.terminal.type_and_expect("p", "Score 0", "quit")
    await first_door.terminal.type_and_expect(keys[: keys.index("  ") + 2], expected_score)
    await first_door.terminal.close()
    assert await first_door.wait_for_exit() == 0

    second_door = await door_factory(door32_factory().parent)
    await second_door.terminal.expect_text("Your hand is waiting")
    await second_door.terminal.type_and_expect("1p", expected_score, "quit")
    second_door.process.send_signal(signal.SIGHUP)
    await second_door.terminal.expect_disconnect()
    assert await second_door.wait_for_exit() == 0

    third_door = await door_factory(door32_factory("Day Owl"), "--game", "treasure-trove")
    await third_door.terminal.expect_text("Main Menu", "Day Owl")
    await third_door.terminal.type_and_expect("p", expected_score, "quit")
    await third_door.terminal.type_and_expect("d", "(Y/N)")
    await third_door.terminal.type_and_expect("yqq", "Main Menu")
    third_door.terminal.type_keys("q")
    assert await third_door.wait_for_exit() == 0
    [standing] = board.run_command("scores", "treasure-trove", "--json").json["standings"]
    assert (standing["player"], standing["points"]) == ("Day Owl", 200)
    assert "ERROR" not in read_log(board)


async def test_door_processes_and_rlogin_share_players_of_one_board(
    board, door_factory, door32_factory
):
    board.update_settings(rlogin={"enabled": True})
    board.run_command("board", "add", "ABC", "--allow", "127.0.0.1")
    nodes = [
        await door_factory(door32_factory(f"Renée {node_number}", node_number), "--board", "abc")
        for node_number in (1, 2)
    ]
    for number, node in enumerate(nodes, 1):
        await node.terminal.expect_text("LOBBY", f"[ABC]Renée {number}")
    async with board.run_server() as server:
        rlogin_terminal = await TerminalClient.connect(server.ports["rlogin"], telnet=False)
        server.terminals.append(rlogin_terminal)
        rlogin_terminal.send(b"\0\0[ABC]REN\x90E 1\0ansi\0")
        await rlogin_terminal.expect_text("[ABC]Renée 1 · 2 online")
        await nodes[0].terminal.expect_text("logged in somewhere else")


async def test_inherited_socket_is_used_and_telnet_commands_are_filtered(
    door_factory, door32_factory
):
    client_socket, inherited_socket = socket.socketpair()
    with inherited_socket:
        node = await door_factory(
            door32_factory(handle=inherited_socket.fileno()), pass_fds=[inherited_socket.fileno()]
        )
    terminal = TerminalClient(
        *await asyncio.open_connection(sock=client_socket), charset=Charset.CP437
    )
    await terminal.expect_text("LOBBY")
    terminal.send(b"\xff\xfa\x1f\0g\0g\xff\xf0\xff\xfdg1")
    await terminal.expect_text("Main Menu")
    await terminal.close()
    assert await node.wait_for_exit() == 0
    await node.terminal.expect_disconnect()
    assert not node.terminal.received


async def test_piped_input_is_processed_and_output_has_no_log_lines(board, door32_factory):
    board.seed_month()
    command = [
        sys.executable,
        "-c",
        LAUNCHER_SCRIPT,
        "door",
        door32_factory(ansi=0),
        "--game",
        "ttrove",
    ]
    pipe = subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=REPOSITORY_ROOT
    )
    async with asyncio.timeout(TIMEOUT_SECONDS):
        process.stdin.write(b"p")
        first_output = await process.stdout.readuntil(b"Score 0")
        remaining_output, stderr = await process.communicate(b"\r")
    assert (process.returncode, stderr) == (0, b"")
    assert b"INFO" not in first_output + remaining_output
    assert count_stored_moves(board) == 1


def test_handle_other_than_inherited_socket_is_ignored(tmp_path):
    with socket.socket() as non_inheritable_socket, (tmp_path / "file").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        for handle in (None, 2, non_inheritable_socket.fileno(), file.fileno(), 99999, 9999999999):
            assert open_inherited_socket(handle) is None


async def test_low_time_limit_warns_and_zero_disconnects(door_factory, door32_factory):
    one_minute_door = await door_factory(door32_factory(minutes=1))
    zero_minute_door = await door_factory(door32_factory("Lark", 2, minutes=0, ansi=0))
    await one_minute_door.terminal.expect_text("LOBBY", "Your time is nearly up")
    assert "Your time is up" in await zero_minute_door.terminal.expect_disconnect()
    assert b"\x1b" not in zero_minute_door.terminal.received
    assert await zero_minute_door.wait_for_exit() == 0


async def test_door_reads_bbsdev_variable_and_skips_slow_imports(board, door_factory, tmp_path):
    lines = (DROP_FILE_SAMPLE_DIRECTORY / "utf8/BBSDEV.DRP").read_text().split("\n")
    lines[10:12] = "", "IBM437"
    (drop_file_path := tmp_path / "BBSDEV.DRP").write_text("\n".join(lines))
    with (tmp_path / "stderr.txt").open("w") as stderr_file:
        environ = os.environ | {"BBSDEV_DRP": str(drop_file_path)}
        node = await door_factory(
            interpreter_options=("-X", "importtime"), env=environ, stderr=stderr_file
        )
    await node.terminal.expect_text("LOBBY")
    import_log = (tmp_path / "stderr.txt").read_text() + read_log(board)
    imported = set(re.findall(r"\| +(\w+)", import_log))
    assert "sqlalchemy" in imported
    assert not imported & SLOW_IMPORTS


async def test_stderr_is_redirected_to_log_during_call(board, door_factory, door32_factory):
    node = await door_factory(door32_factory(), interpreter_options=("-X", "faulthandler"))
    await node.terminal.expect_text("LOBBY")
    node.process.send_signal(signal.SIGABRT)
    assert "Fatal" not in await node.terminal.expect_disconnect()
    assert "Fatal Python error" in read_log(board)


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("cut-short", "is truncated"),
        ("expected.json", "does not have a drop file name"),
        ("nowhere", "no drop file"),
        ("full --board XYZ", "board add XYZ"),
        ("full --game lord", "no game 'lord'"),
    ],
)
def test_rejected_call_is_reported_and_logged(board, arguments, expected_error, monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])  # the command replaces them
    path, *options = arguments.split()
    result = board.run_command("door", DROP_FILE_SAMPLE_DIRECTORY / path, *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert expected_error in result.stderr
    assert expected_error in read_log(board)
    assert board.run_command("user", "list", "--json").json == []


async def test_alias_line_selects_handle_and_banned_player_is_rejected(board, door_factory):
    board.run_command("board", "set", "HOME", "--alias-line", 10)
    name = (DROP_FILE_SAMPLE_DIRECTORY / "full/DOOR.SYS").read_text().splitlines()[9]
    node = await door_factory(DROP_FILE_SAMPLE_DIRECTORY / "full")
    await node.terminal.expect_text("LOBBY", name)
    board.run_command("user", "ban", name)
    await node.terminal.expect_disconnect()
    banned_node = await door_factory(DROP_FILE_SAMPLE_DIRECTORY / "full")
    assert "banned" in await banned_node.terminal.expect_disconnect()
    assert await banned_node.wait_for_exit() == 1


async def test_synchronet_install_file_opens_each_game(door_factory, door32_factory):
    ini = configparser.ConfigParser(interpolation=None)
    ini.read_string(
        "[about]\n" + (REPOSITORY_ROOT / "config/synchronet/install-xtrn.ini").read_text()
    )
    nodes = {}
    for number, section in enumerate(ini.sections()[1:], 1):
        command = ini[section]["cmd"]
        assert len(command) <= 63  # Synchronet truncates longer commands
        path = shlex.quote(str(door32_factory(f"Owl {number}", number)))
        nodes[ini[section]["name"]] = await door_factory(
            *shlex.split(command.replace("%f", path))[2:]
        )
    await nodes["The Card Room"].terminal.expect_text("LOBBY")
    for name in ("Treasure Trove", "Triple Take"):
        await nodes[name].terminal.wait_until(
            lambda name=name: (
                name.upper() in nodes[name].terminal.text.upper()
                and "Main Menu" in nodes[name].terminal.text
            )
        )
