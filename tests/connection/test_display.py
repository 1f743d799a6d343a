"""Baud rate simulation, paused writes and notices, tested against a recording sink."""

from doorserver.connection import output
from doorserver.connection.display import Display
from doorserver.terminal.canvas import HEIGHT, WIDTH, Canvas
from doorserver.terminal.charsets import Charset
from tests.support.board import wait_until
from tests.support.screen_emulator import ScreenEmulator, get_canvas_cells

MOUSE_REPORTING_MODE = 1000 << 5  # pyte shifts private mode numbers


class RecordingSink:
    def __init__(self):
        self.screen = ScreenEmulator()
        self.writes = []
        self.is_closed = False

    def send(self, data):
        self.writes.append(data)
        self.screen.feed(data)

    def close(self):
        self.is_closed = True


def create_display(baud=0):
    sink = RecordingSink()
    display = Display(sink)
    display.configure_output(Charset.UTF8, baud=baud)
    return sink, display


def build_frame(word, row_count=HEIGHT):
    canvas = Canvas()
    for y in range(row_count):
        canvas.put(y, y, f"♥ {word} {y}", y % 15 + 1, y % 8)
    return canvas


async def test_baud_rate_limits_bytes_per_tick():
    sink, display = create_display(baud=9600)
    display.show_frame(build_frame("slow", row_count=6))
    await wait_until(lambda: not display.is_sending)
    assert max(map(len, sink.writes)) == 9600 // 10 // 30
    assert sink.screen.get_cells(WIDTH, HEIGHT) == get_canvas_cells(
        build_frame("slow", row_count=6)
    )


async def test_new_frame_interrupts_throttled_frame():
    sink, display = create_display(baud=2400)
    display.show_frame(build_frame("first"))
    await wait_until(lambda: "first 1" in sink.screen.text)
    display.show_frame(build_frame("second", row_count=2))
    await wait_until(lambda: not display.is_sending)
    assert b"first 23" not in b"".join(sink.writes)
    assert sink.screen.get_cells(WIDTH, HEIGHT) == get_canvas_cells(
        build_frame("second", row_count=2)
    )


async def test_key_interrupts_throttled_frame_over_socket(server):
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("sb", "2400 baud")
    received_offset = len(terminal.received)
    await terminal.type_and_expect("q1s", "Score Menu", "Nobody has played")
    assert b"Calendar" not in terminal.received[received_offset:]


async def test_resumed_writing_sends_only_newest_frame():
    sink, display = create_display()
    display.set_write_paused(True)
    for index in range(100):
        display.show_frame(build_frame(f"frame {index}:"))
    assert sink.writes == []
    display.set_write_paused(False)
    assert len(sink.writes) == 1
    assert "frame 99:" in sink.screen.text


async def test_notices_show_in_order_and_then_frame_is_restored(monkeypatch):
    monkeypatch.setattr(output, "NOTICE_SECONDS", 0.01)
    sink, display = create_display()
    display.show_frame(build_frame("table"))
    display.show_notice("first\x1b[2J")
    display.show_notice("second")
    assert sink.screen.lines[21] == " » first?[2J"
    await wait_until(
        lambda: sink.screen.get_cells(WIDTH, HEIGHT) == get_canvas_cells(build_frame("table"))
    )
    assert b"second" in b"".join(sink.writes)


async def test_close_restores_terminal_and_prints_message():
    sink, display = create_display()
    frame = build_frame("menu")
    frame.hotspot(0, 0, 5, 1, "x")
    display.show_frame(frame)
    assert sink.screen.pyte.cursor.hidden
    assert MOUSE_REPORTING_MODE in sink.screen.pyte.mode
    display.close("So long.")
    cursor = sink.screen.pyte.cursor
    assert (cursor.hidden, cursor.attrs.fg, cursor.attrs.bg) == (False, "default", "default")
    assert MOUSE_REPORTING_MODE not in sink.screen.pyte.mode
    assert sink.is_closed
    assert sink.screen.lines[-2] == "So long."


def test_long_notice_is_split_into_parts_of_similar_length():
    text = f"{'W' * 20} took your Champ day, 9 Mar, in Treasure Trove with 25,200."
    for width in (40, WIDTH):
        notices = output.NoticeQueue(lambda: None)
        notices.add(text, width)
        first_part, second_part = notices.pending
        assert f"{first_part} {second_part}" == text
        assert min(len(first_part), len(second_part)) > len(text) // 3
