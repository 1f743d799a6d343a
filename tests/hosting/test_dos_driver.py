"""The resident DOS driver and file locking, tested by DOS programs under both emulators."""

import itertools
import struct
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest

from doorserver.hosting.door_loader import load_door_catalog
from doorserver.hosting.door_run import DoorRun, build_call_info
from doorserver.hosting.door_transport import OutputRecorder
from doorserver.hosting.nodes import Occupant
from doorserver.hosting.runners import emulators
from doorserver.hosting.runners.dos import DosScreen
from tests.support.board import wait_until
from tests.support.hosting import assemble_dos_program, install_dos_door, write_door_config

RECORD = struct.Struct("<5H32s")
BUFFER_ADDRESS = 0xFFF0
COUNTER_ROUTINE_ADDRESS = 0xFFF1
FIRST_FREE_HANDLE = 7  # after DOS's five and the probe's two
MODEM_CONTROL_PORT = 0x3FC
MODEM_STATUS_PORT = 0x3FE
CARRIER = 0x0080
INPUT_READY = 0x0100
OUTPUT_HAS_ROOM = 0x2000
OUTPUT_EMPTY = 0x4000
IDLE_STATUS = OUTPUT_EMPTY | OUTPUT_HAS_ROOM | 0xB8
NO_INPUT = 0xFFFF
FILE_NOT_FOUND = 2


@dataclass
class Result:
    flags: int = 0
    ax: int | None = None
    bx: int | None = None
    cx: int | None = None
    dx: int | None = None
    buffer: bytes = b""

    @property
    def error_code(self):
        return self.ax if self.flags & 1 else None


class Probe(OutputRecorder):
    """A script for probe.asm. Each call returns a `Result`, which is filled in after the run."""

    def __init__(self, board, emulator, code="dos", **door_settings):
        super().__init__()
        door_settings = {"command": ["PROBE.COM"], "emulator": emulator} | door_settings
        self.directory = install_dos_door(board, code, **door_settings)
        assemble_dos_program("probe", self.directory / "probe.com")
        self.board = board
        self.code = code
        self.screen = DosScreen()
        self.script = b""
        self.results = []

    def connection_made(self, transport):
        self.transport = transport

    def call(self, interrupt, ax=0, bx=0, cx=0, dx=0, buffer=b""):
        self.script += RECORD.pack(interrupt, ax, bx, cx, dx, buffer)
        self.results.append(Result())
        return self.results[-1]

    def call_fossil(self, function, al=0, **registers):
        return self.call(0x14, function << 8 | al, **registers)

    def send_text(self, text):
        return self.call_fossil(0x19, cx=len(text), buffer=text)

    def read_port(self, port):
        return self.call(0xF0, 0x0000, dx=port)

    def write_port(self, port, value):
        self.call(0xF0, 0x0100 | value, dx=port)

    def sleep_ticks(self, tick_count):
        self.call(0xF0, 0x0200, cx=tick_count)

    def read_call_count(self):
        return self.call(0xF0, 0x0300)

    def wait_for_status(self, mask, expected):
        self.call(0xF0, 0x0400, bx=mask, cx=expected)

    def read_fossil_handler(self):
        return self.call(0xF0, 0x0600)

    def open_file(self, name, mode):
        return self.call(0x21, 0x3D00 | mode, dx=BUFFER_ADDRESS, buffer=name)

    async def reply(self, prompt, keys):
        await wait_until(lambda: self.data.endswith(prompt))
        self.transport.write(keys)

    @asynccontextmanager
    async def run_script(self):
        """Start the script, and after the block wait for the emulator to exit."""
        (self.directory / "SCRIPT.BIN").write_bytes(self.script)
        settings = self.board.installation.settings
        door = load_door_catalog(settings).doors[self.code]
        run = await DoorRun.acquire_node(
            settings, self.board.installation.database, door, Occupant(None, "Ada", False)
        )
        try:
            await run.start(build_call_info(settings, self.board.clock()), self, None, self.screen)
            yield
            await run.process.wait_for_exit()
            await self.disconnected_event.wait()
        finally:
            await run.close()
        if (path := self.directory / "RESULTS.BIN").exists():
            records = RECORD.iter_unpack(path.read_bytes())
            for result, fields in zip(self.results, records, strict=False):
                result.__init__(*fields)

    async def run_to_completion(self):
        async with self.run_script():
            pass


@pytest.fixture(params=["dosbox", "dosbox-x"])
def emulator(request):
    return request.param


@pytest.fixture
def probe(board, emulator):
    return Probe(board, emulator)


async def test_fossil_identifies_itself_and_transmits(probe):
    handler = probe.read_fossil_handler()
    initialized = probe.call_fossil(0x04)
    speed_status = probe.call_fossil(0x00, 0xE3)
    status = probe.call_fossil(0x03)
    timer = probe.call_fossil(0x07)
    waited = probe.call_fossil(0x01, ord("a"), bx=1, cx=2, dx=3)
    accepted = probe.call_fossil(0x0B, 0xFF)
    block = probe.send_text(b"\x1c\x1c\x1c+++\0")
    probe.call_fossil(0x1A, 1)
    probe.call_fossil(0x1A, 0)
    probe.call_fossil(0x08)
    info = probe.call_fossil(0x1B, cx=32)
    short_info = probe.call_fossil(0x1B, cx=3)
    unknown = probe.call_fossil(0x30, 0x12)
    probe.call_fossil(0x05)
    await probe.run_to_completion()
    assert handler.buffer[6:9] == b"\x54\x19\x1b"
    assert (initialized.ax, initialized.bx) == (0x1954, 0x051B)
    assert speed_status.ax == status.ax == IDLE_STATUS
    assert (timer.ax, timer.dx) == (0x121C, 55)
    assert (waited.ax, waited.bx, waited.cx, waited.dx) == (IDLE_STATUS, 1, 2, 3)
    assert (accepted.ax, block.ax, unknown.ax) == (1, 7, 0x3012)
    assert probe.data == b"a\xff\x1c\x1c\x1c+++\0"
    assert info.ax == 19
    assert struct.unpack_from("<HBB4x4H3B", info.buffer) == (19, 5, 1, *[1024] * 4, 80, 25, 0xE3)
    assert (short_info.ax, short_info.buffer[:4]) == (3, b"\x13\0\5\0")


async def test_fossil_receives_peeks_and_purges_input(probe):
    probe.call_fossil(0x04)
    empty_peek = probe.call_fossil(0x0C)
    empty_block = probe.call_fossil(0x18, cx=32)
    probe.send_text(b"?")
    first = probe.call_fossil(0x02)
    for _ in range(8):  # the UART delivers one byte between two calls
        probe.sleep_ticks(1)
        status = probe.call_fossil(0x03)
    peek = probe.call_fossil(0x0C)
    block = probe.call_fossil(0x18, cx=3)
    info = probe.call_fossil(0x1B, cx=32)
    probe.call_fossil(0x0A)
    purged_peek = probe.call_fossil(0x0C)
    async with probe.run_script():
        await probe.reply(b"?", b"\xffbcdef")
    assert (empty_peek.ax, empty_block.ax, first.ax) == (NO_INPUT, 0, 0xFF)
    assert (status.ax, peek.ax) == (IDLE_STATUS | INPUT_READY, ord("b"))
    assert (block.ax, block.buffer[:4]) == (3, b"bcd\0")
    assert struct.unpack_from("<H", info.buffer, 10) == (1022,)
    assert purged_peek.ax == NO_INPUT


async def test_fossil_holds_output_while_stopped_and_detects_ctrl_c(probe):
    probe.call_fossil(0x10, 2)
    blocks = [probe.send_text(b"x" * 32) for _ in range(33)]
    refused = probe.call_fossil(0x0B, ord("x"))
    full_status = probe.call_fossil(0x03)
    probe.call_fossil(0x09)
    probe.send_text(b"?")
    held_status = probe.call_fossil(0x03)
    probe.call_fossil(0x0F, 0xF1)
    before_ctrl_c = probe.call_fossil(0x10, 1)
    key = probe.call_fossil(0x02)
    after_ctrl_c = [probe.call_fossil(0x10, 1) for _ in range(2)]
    probe.send_text(b"!")
    xoff_status = probe.call_fossil(0x03)
    probe.call_fossil(0x1A, 0)  # cancels the XOFF
    probe.call_fossil(0x02)
    probe.send_text(b"done")
    probe.call_fossil(0x08)
    async with probe.run_script():
        await probe.reply(b"?", b"\x03\x13k")
        await probe.reply(b"!", b"\x13k" + b"\x13" * 100 + b"\x11")
    assert [block.ax for block in blocks] == [32] * 32 + [0]
    assert (refused.ax, full_status.ax) == (0, IDLE_STATUS & 0xFF)
    assert held_status.ax == xoff_status.ax == IDLE_STATUS & ~OUTPUT_EMPTY
    assert (before_ctrl_c.ax, key.ax) == (0, ord("k"))
    assert [result.ax for result in after_ctrl_c] == [1, 0]
    assert probe.data == b"?!done"


async def test_fossil_uses_local_keyboard_and_screen(probe):
    probe.call_fossil(0x04, bx=0x4F50, cx=BUFFER_ADDRESS, dx=0xFF)
    empty_peek = probe.call_fossil(0x0D)
    probe.call(0x16, 0x0500, cx=0x2E03)  # stores Ctrl-C in the keyboard buffer
    peek = probe.call_fossil(0x0D)
    key = probe.call_fossil(0x0E)
    probe.call_fossil(0x11, dx=0x0204)
    probe.call_fossil(0x15, ord("B"))
    for byte in b"\x1b[2CA":
        probe.call_fossil(0x13, byte)
    cursor = probe.call_fossil(0x12)
    await probe.run_to_completion()
    assert (empty_peek.ax, peek.ax, key.ax, key.buffer[0]) == (NO_INPUT, 0x2E03, 0x2E03, 1)
    assert (cursor.dx, probe.screen.text) == (0x0208, "    B  A")


async def test_fossil_calls_tick_routines_and_applications_until_removed(probe):
    routine = {"dx": COUNTER_ROUTINE_ADDRESS}
    added = probe.call_fossil(0x16, 1, **routine)
    probe.sleep_ticks(3)
    deleted = [probe.call_fossil(0x16, 0, **routine) for _ in range(2)]
    tick_count = probe.read_call_count()
    probe.sleep_ticks(2)
    installed = [probe.call_fossil(0x7E, code, **routine) for code in (0x85, 0x85, 0x10, 0xC0)]
    probe.call_fossil(0x85)
    probe.call_fossil(0x86)
    removed = [probe.call_fossil(0x7F, 0x85, **routine) for _ in range(2)]
    probe.call_fossil(0x85)
    application_count = probe.read_call_count()
    await probe.run_to_completion()
    assert [result.ax for result in (added, *deleted)] == [0, 0, 0xFFFF]
    assert tick_count.ax in (3, 4)
    assert [result.bx for result in installed + removed] == [0x185, 0x85, 0x10, 0xC0, 0x185, 0x85]
    assert {result.ax for result in installed + removed} == {0x1954}
    assert application_count.ax == 1


async def test_brief_dtr_drop_keeps_carrier_and_long_drop_loses_it(probe):
    probe.call_fossil(0x06, 0)
    probe.sleep_ticks(3)
    probe.call_fossil(0x06, 1)
    for modem_control in (0x00, 0x10, 0x0B):  # DTR low, a loopback test, and normal
        probe.write_port(MODEM_CONTROL_PORT, modem_control)
        probe.sleep_ticks(2)
    connected_status = probe.read_port(MODEM_STATUS_PORT)
    probe.send_text(b"connected")
    probe.call_fossil(0x06, 0)
    probe.wait_for_status(CARRIER, 0)
    probe.call_fossil(0x06, 1)
    lost_status = probe.read_port(MODEM_STATUS_PORT)
    probe.send_text(b"disconnected")
    await probe.run_to_completion()
    assert (connected_status.ax & CARRIER, lost_status.ax & CARRIER) == (CARRIER, 0)
    assert probe.data == b"connected"


@pytest.mark.parametrize("uses_watchdog", [False, True])
async def test_reboot_and_watchdog_exit_the_emulator(probe, uses_watchdog):
    probe.send_text(b"once")
    probe.sleep_ticks(1)
    if uses_watchdog:
        probe.call_fossil(0x14, 1)
        probe.call_fossil(0x06, 0)
        probe.sleep_ticks(6 * 18)  # shorter than the power-off after a hang-up
    else:
        probe.call_fossil(0x17, 1)
    probe.call(0x21, 0x3C00, dx=BUFFER_ADDRESS, buffer=b"ALIVE")
    await probe.run_to_completion()
    assert probe.data == b"once"
    assert not (probe.directory / "ALIVE").exists()


@pytest.mark.parametrize("program", ["echo", "interrupt_driven"])
async def test_uart_door_detects_hang_up_and_saves(board, emulator, program):
    probe = Probe(board, emulator, command=["UART.COM"], grace_seconds=20)
    assemble_dos_program(program, probe.directory / "uart.com")
    async with probe.run_script():
        await wait_until(lambda: b"door" in probe.data)
        probe.transport.close()
        probe.connection_lost()
    assert (probe.directory / "SAVED.TXT").exists()


async def test_share_is_reported_and_open_mode_4_reads(probe):
    share = probe.call(0x2F, 0x1000)
    opened = probe.open_file(b"PROBE.COM", 0x44)
    read = probe.call(0x21, 0x3F00, bx=FIRST_FREE_HANDLE, cx=8, dx=BUFFER_ADDRESS)
    probe.call(0x21, 0x3E00, bx=FIRST_FREE_HANDLE)
    probe.open_file(b"DOOR.COM", 0x42)
    locked = probe.call(0x21, 0x5C00, bx=FIRST_FREE_HANDLE)
    missing = probe.open_file(b"NONE", 0x44)
    await probe.run_to_completion()
    assert (share.ax & 0xFF, opened.error_code, opened.ax) == (0xFF, None, FIRST_FREE_HANDLE)
    assert read.buffer[:8] == (probe.directory / "probe.com").read_bytes()[:8]
    assert (locked.error_code, missing.error_code) == (None, 2)


async def test_configured_fossil_replaces_only_the_built_in_fossil(board, emulator):
    probe = Probe(board, emulator, fossil="other.com")
    (probe.directory / "other.com").write_bytes(b"\xb4\x02\xb2!\xcd\x21\xc3")  # prints "!"
    handler = probe.read_fossil_handler()
    share = probe.call(0x2F, 0x1000)
    await probe.run_to_completion()
    assert (probe.screen.text, share.ax & 0xFF) == ("!", 0xFF)
    assert handler.buffer[6:8] != b"\x54\x19"


async def test_door_with_own_config_program_still_runs_in_secure_mode(board, emulator):
    probe = Probe(board, emulator, command=["mount e .", "mkdir e:\\mounted", "mkdir ran"])
    (probe.directory / "config.bat").write_text("mkdir config\r\n")
    await probe.run_to_completion()
    assert [path.name for path in probe.directory.iterdir() if path.is_dir()] == ["RAN"]


async def test_dosbox_x_locks_files_and_records_between_processes(board):
    """Each probe has its own subdirectory for its script, and both open files in the parent."""
    holder = Probe(board, "dosbox-x", "holder", command=["cd holder", "\\PROBE.COM"])
    root = holder.directory
    command = ["cd other", "\\PROBE.COM"]
    other = Probe(board, "dosbox-x", "other", command=command, directory=str(root))
    for node in (holder, other):
        node.directory = root / node.code
        node.directory.mkdir()
    for name in ("SHARED.DAT", "OWNED.DAT"):
        (root / name).write_bytes(bytes(1 << 16))
    attempts = []
    for node in (holder, other):
        node.open_file(b"\\SHARED.DAT", 0x42)
        attempts.append(node.call(0x21, 0x5C00, bx=FIRST_FREE_HANDLE))
        attempts.append(node.open_file(b"\\OWNED.DAT", 0x12))  # deny all
    holder.send_text(b"?")
    holder.call_fossil(0x02)
    free_record = other.call(0x21, 0x5C00, bx=FIRST_FREE_HANDLE, dx=0x8000)
    async with holder.run_script():
        await wait_until(lambda: holder.data == b"?")
        await other.run_to_completion()
        holder.transport.write(b"k")
    assert [attempt.error_code is None for attempt in attempts] == [True, True, False, False]
    assert (free_record.ax is not None, free_record.error_code) == (True, None)


@pytest.mark.parametrize(
    ("setting", "installed_program", "expected_name", "has_file_locking"),
    [
        ("auto", "dosbox-x", "dosbox-x", True),
        ("auto", "dosbox", "dosbox", False),
        ("dosbox", "dosbox-x", "dosbox", False),
        ("DOSBox-X", "dosbox", "dosbox-x", True),
    ],
)
def test_emulator_follows_setting_and_prefers_dosbox_x(
    board, monkeypatch, tmp_path, setting, installed_program, expected_name, has_file_locking
):
    (tmp_path / installed_program).touch(0o755)
    monkeypatch.setattr(emulators, "PROGRAM_SEARCH_PATH", str(tmp_path))
    write_door_config(board, "dos", kind="dos", directory="door", command="A", emulator=setting)
    selected = emulators.select_emulator(
        load_door_catalog(board.installation.settings).doors["dos"]
    )
    assert (selected.name, selected.has_file_locking) == (expected_name, has_file_locking)


async def test_open_is_not_denied_while_another_node_creates_the_file(board):
    probe = Probe(board, "dosbox-x", cycles=50_000)
    attempts = []
    for _ in range(200):
        attempts.append(probe.open_file(b"MAIL.DAT", 0x42))
        probe.call(0x21, 0x3E00, bx=FIRST_FREE_HANDLE)
    path = probe.directory / "MAIL.DAT"
    results_path = probe.directory / "RESULTS.BIN"
    stop_event = threading.Event()

    def recreate_file():
        """Keep each new file until the DOS call that was in progress at its creation is over."""
        for delay_index in itertools.count():
            path.unlink(missing_ok=True)
            stop_event.wait(delay_index % 20 / 10_000)
            path.touch()
            size_bytes = results_path.stat().st_size
            while results_path.stat().st_size == size_bytes:
                if stop_event.wait(0.0001):
                    return

    results_path.touch()
    thread = threading.Thread(target=recreate_file)
    thread.start()
    try:
        await probe.run_to_completion()
    finally:
        stop_event.set()
        thread.join()
    assert attempts[-1].ax is not None
    assert {attempt.error_code for attempt in attempts} <= {None, FILE_NOT_FOUND}
