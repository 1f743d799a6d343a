"""A terminal emulator based on pyte, as an independent decoder of the server's output."""

import codecs

import pyte

from doorserver.terminal.charsets import Charset

_CODECS = {Charset.UTF8: "utf-8", Charset.ASCII: "ascii"}
_CONTROL_CODE_GLYPHS = str.maketrans("\x03\x04\x05\x06\x10\x11\x1e\x1f", "♥♦♣♠►◄▲▼")
_COLOURS = ["black", "red", "green", "brown", "blue", "magenta", "cyan", "white"]


class ScreenEmulator:
    """A terminal screen. `feed` raises an error on bytes that are invalid in `charset`."""

    def __init__(self, charset=Charset.UTF8, width=80, height=24):
        self.charset = Charset(charset)
        self.pyte = pyte.Screen(width, height)
        self._line_cache = {}
        self._stream = pyte.Stream(self.pyte)
        self._decoder = codecs.getincrementaldecoder(_CODECS.get(self.charset, "cp437"))()

    def feed(self, data):
        text = self._decoder.decode(data)
        if self.charset is Charset.CP437_SUITS:
            text = text.translate(_CONTROL_CODE_GLYPHS)
        self._stream.feed(text)

    def set_size(self, width, height):
        self.pyte.resize(height, width)

    @property
    def lines(self):
        """The screen's rows, cached because pyte's `display` is too slow to call per packet."""
        screen = self.pyte
        for y in screen.dirty & set(range(screen.lines)):
            self._line_cache[y] = "".join(screen.buffer[y][x].data for x in range(screen.columns))
        screen.dirty.clear()
        return [self._line_cache[y].rstrip() for y in range(screen.lines)]

    @property
    def text(self):
        return "\n".join(self.lines)

    def get_cell(self, x, y):
        """Return the character, foreground and background. The foreground of a space is None."""
        cell = self.pyte.buffer[y][x]
        foreground = _COLOURS.index(cell.fg.replace("default", "white")) + 8 * cell.bold
        background = _COLOURS.index(cell.bg.replace("default", "black"))
        return cell.data, None if cell.data == " " else foreground, background

    def get_cells(self, width, height):
        return [[self.get_cell(x, y) for x in range(width)] for y in range(height)]


def get_canvas_cells(canvas):
    """Return the cells of `canvas` in the format of `ScreenEmulator.get_cells`."""
    return [
        [
            (char, None if char == " " else style & 15, style >> 4)
            for char, style in zip(*row, strict=True)
        ]
        for row in canvas.rows
    ]
