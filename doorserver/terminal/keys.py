"""The key decoder: bytes in, however they are split, and keys out.

A key is its character, or a longer lower-case name such as `up`, `ctrl-l` or `alt-o`.
"""

import codecs
import re
from collections.abc import Callable
from typing import NamedTuple

ENTER, ESCAPE, BACKSPACE, DELETE, TAB = "enter", "esc", "backspace", "delete", "tab"
UP, DOWN, LEFT, RIGHT = "up", "down", "left", "right"
HOME, END, PAGE_UP, PAGE_DOWN = "home", "end", "pgup", "pgdn"

# The longest real sequence is a mouse report of 14 bytes. The rest of a longer one is
# swallowed unkept, since its digits would otherwise be taken for moves.
MAX_PARAMETER_BYTES = 24
# Terminals' string replies (a title, a version) are far shorter.
MAX_STRING_BYTES = 256
# More than any field takes. The rest of a longer paste is swallowed unkept.
MAX_PASTE_BYTES = 8192
# Long enough for the rest of an arrow key in a second packet, short enough not to be felt.
ESCAPE_TIMEOUT_SECONDS = 0.1
# After this long a paste whose end mark was lost gives the keyboard back.
PASTE_TIMEOUT_SECONDS = 3.0


class Click(NamedTuple):
    x: int
    y: int


class CursorReport(NamedTuple):
    row: int
    column: int


class Paste(NamedTuple):
    """Text that was not typed as keys. It is one line."""

    text: str


InputEvent = str | Click | Paste | CursorReport

_ESC, _DEL = 0x1B, 0x7F
_CONTROL_KEYS = {0x08: BACKSPACE, _DEL: BACKSPACE, 0x09: TAB, 0x0A: ENTER, 0x0D: ENTER}
# Enter is CR or LF, and what some clients add to that must not be a second one: it draws cards.
_ENTER_SUFFIX_BYTES = {0x0D: 0x0A, 0x0A: 0x0D}
_SINGLE_BYTE_KEYS = {byte: (chr(byte), None) for byte in range(0x20, _DEL)} | {0x0D: (ENTER, 0x0A)}
_PASTE_START_MARKER, _PASTE_END_MARKER = b"200~", b"\x1b[201~"
_SYNCTERM_DEVICE_ATTRIBUTES = b"=67;84;101;114;109"  # CTerm, in decimal

# With Num Lock off the keypad's 5 is E in xterm, and G in PuTTY and on the Linux console.
_CURSOR_KEYS = {"A": UP, "B": DOWN, "C": RIGHT, "D": LEFT, "H": HOME, "F": END, "E": "5", "G": "5"}
_CURSOR_KEYS |= {"a": UP, "b": DOWN, "c": RIGHT, "d": LEFT}  # rxvt's, with Shift or Ctrl
_CSI_KEYS = _CURSOR_KEYS | {"K": END, "V": PAGE_UP, "U": PAGE_DOWN}  # these three are SyncTERM's
_TILDE_KEYS = {"1": HOME, "7": HOME, "4": END, "8": END, "3": DELETE, "5": PAGE_UP, "6": PAGE_DOWN}
_SS3_KEYS = _CURSOR_KEYS | {"M": ENTER}
# Plus is k in xterm and rxvt, and l in PuTTY and on the Linux console. Those two send Q, R and S
# for the other signs, but as those are F2 to F4 elsewhere, they type nothing.
_KEYPAD_MODE_KEYS = _SS3_KEYS | dict(zip("jklmnopqrstuvwxy", "*++-./0123456789", strict=True))
_MODIFIER_PATTERN = re.compile(r"1;\d+")
_MODIFIED_ENTER_PATTERN = re.compile(r"27;\d+;13")
_CURSOR_REPORT_PATTERN = re.compile(r"(\d+);(\d+)R")
_LEFT_CLICK_PATTERN = re.compile(r"<0;(\d+);(\d+)M")
_LINE_BREAK_PATTERN = re.compile(r"[\r\n\t\v\f]+")


class KeyDecoder:
    """A state machine whose states are its methods, each taking one byte."""

    def __init__(self) -> None:
        self._state: Callable[[int], None] | None = None
        self._sequence_buffer = bytearray()
        self._events: list[InputEvent] = []
        self._enter_suffix_byte: int | None = None  # the byte that would be the rest of an Enter
        self._paste_buffer = bytearray()
        self.del_is_delete = False  # as in BBS terminals. Everywhere else byte 7F is Backspace
        self.has_keypad_mode = True  # BBS terminals have none, and send its 4 for F5
        self.set_utf8(True)

    def set_utf8(self, utf8: bool) -> None:
        self._text_decoder = codecs.getincrementaldecoder("utf-8" if utf8 else "cp437")("ignore")

    @property
    def flush_timeout_seconds(self) -> float:
        """The pause, if any, that alone can tell what the last bytes meant. Then call `flush`."""
        # Qodem stops short after `ESC [ ?` when it gives its make. No key begins so.
        if self._state is None or (
            self._state == self._on_csi_byte and not self._sequence_buffer.startswith(b"?")
        ):
            return 0
        return (
            PASTE_TIMEOUT_SECONDS if self._state == self._on_paste_byte else ESCAPE_TIMEOUT_SECONDS
        )

    def feed(self, data: bytes) -> list[InputEvent]:
        for byte in data:
            (self._state or self._on_ground_byte)(byte)
        events, self._events = self._events, []
        return events

    def decode_single_byte(self, byte: int) -> str | None:
        """A short cut for a packet of one ordinary key. With none, `feed` must have the byte."""
        if (
            self._state is not None
            or byte == self._enter_suffix_byte
            or byte not in _SINGLE_BYTE_KEYS
        ):
            return None
        key, self._enter_suffix_byte = _SINGLE_BYTE_KEYS[byte]
        return key

    def flush(self) -> list[InputEvent]:
        if not self.flush_timeout_seconds:
            return []
        state, self._state = self._state, None
        if state == self._on_escape_byte:
            return [ESCAPE]
        if state == self._on_paste_byte:
            return [self._pop_paste()]
        alt = state in (self._on_ss3_byte, self._on_string_byte) and len(self._sequence_buffer) == 1
        return [f"alt-{self._sequence_buffer.decode().lower()}"] if alt else []

    def _on_ground_byte(self, byte: int) -> None:
        if byte == 0:
            return
        spare, self._enter_suffix_byte = self._enter_suffix_byte, _ENTER_SUFFIX_BYTES.get(byte)
        if byte == spare:
            self._enter_suffix_byte = None
            return
        if byte >= 0x80:
            self._events.extend(self._text_decoder.decode(bytes([byte])))
            return
        self._text_decoder.reset()
        if byte == _ESC:
            self._state = self._on_escape_byte
        elif 0x20 <= byte < _DEL:
            self._events.append(chr(byte))
        elif byte == _DEL and self.del_is_delete:
            self._events.append(DELETE)
        else:
            self._events.append(_CONTROL_KEYS.get(byte) or f"ctrl-{chr(byte + 0x40).lower()}")

    def _on_escape_byte(self, byte: int) -> None:
        self._sequence_buffer.clear()
        if byte == ord("["):
            self._state = self._on_csi_byte
        elif byte in b"OP]_^":
            self._sequence_buffer.append(byte)
            self._state = self._on_ss3_byte if byte == ord("O") else self._on_string_byte
        elif 0x20 < byte < 0x7F:
            self._finish_sequence(f"alt-{chr(byte).lower()}")
        else:
            self._finish_sequence(ESCAPE)
            self._on_ground_byte(byte)

    def _on_csi_byte(self, byte: int) -> None:
        if byte == ord("$") and self._sequence_buffer.isdigit():  # how rxvt ends a shifted key
            self._finish_sequence(_parse_csi_sequence(self._sequence_buffer.decode(), "~"))
        elif 0x20 <= byte < 0x40:
            if len(self._sequence_buffer) <= MAX_PARAMETER_BYTES:
                self._sequence_buffer.append(byte)
        elif not 0x40 <= byte < 0x7F:
            self._finish_sequence(None)
            self._on_ground_byte(byte)
        elif not self._sequence_buffer and byte in b"M[":
            self._state = (
                self._on_x10_mouse_byte if byte == ord("M") else self._on_console_function_key_byte
            )
        elif len(self._sequence_buffer) > MAX_PARAMETER_BYTES:
            self._finish_sequence(None)
        elif self._sequence_buffer + bytes([byte]) == _PASTE_START_MARKER:
            self._state = self._on_paste_byte
        else:
            self.del_is_delete |= self._sequence_buffer.startswith(_SYNCTERM_DEVICE_ATTRIBUTES)
            self._finish_sequence(_parse_csi_sequence(self._sequence_buffer.decode(), chr(byte)))

    def _on_ss3_byte(self, byte: int) -> None:
        if 0x40 <= byte < 0x7F:
            keys = _KEYPAD_MODE_KEYS if self.has_keypad_mode else _SS3_KEYS
            self._finish_sequence(keys.get(chr(byte)))
        elif not 0x30 <= byte < 0x40:  # digits are a modifier, and the key is still to come
            self._finish_sequence("alt-o")
            self._on_ground_byte(byte)

    def _on_string_byte(self, byte: int) -> None:
        self._sequence_buffer.append(byte)
        if (
            byte == 0x07
            or self._sequence_buffer.endswith(b"\x1b\\")
            or len(self._sequence_buffer) > MAX_STRING_BYTES
        ):
            self._finish_sequence(None)

    def _on_paste_byte(self, byte: int) -> None:
        self._paste_buffer.append(byte)
        if self._paste_buffer.endswith(_PASTE_END_MARKER):
            del self._paste_buffer[-len(_PASTE_END_MARKER) :]
            self._finish_sequence(self._pop_paste())
        elif len(self._paste_buffer) > MAX_PASTE_BYTES + len(_PASTE_END_MARKER):
            del self._paste_buffer[MAX_PASTE_BYTES]

    def _pop_paste(self) -> Paste:
        """A password is often copied with its line's end, which is no part of it."""
        self._text_decoder.reset()
        text = _LINE_BREAK_PATTERN.sub(
            " ",
            self._text_decoder.decode(bytes(self._paste_buffer[:MAX_PASTE_BYTES]), True).strip(
                "\r\n"
            ),
        )
        self._paste_buffer.clear()
        return Paste(text)

    def _on_x10_mouse_byte(self, byte: int) -> None:
        self._sequence_buffer.append(byte)
        if len(self._sequence_buffer) == 3:
            button, x, y = self._sequence_buffer
            self._finish_sequence(Click(x - 33, y - 33) if button == 32 else None)

    def _on_console_function_key_byte(self, _byte: int) -> None:
        self._finish_sequence(None)

    def _finish_sequence(self, event: InputEvent | None) -> None:
        self._state = None
        if event is not None:
            self._events.append(event)


def _parse_csi_sequence(parameters: str, final: str) -> InputEvent | None:
    if report := _CURSOR_REPORT_PATTERN.fullmatch(parameters + final):
        return CursorReport(int(report[1]), int(report[2]))
    if click := _LEFT_CLICK_PATTERN.fullmatch(parameters + final):
        return Click(int(click[1]) - 1, int(click[2]) - 1)
    number = parameters.partition(";")[0]
    if final in "~^@" and parameters:  # rxvt ends with the last two for Ctrl
        return ENTER if _MODIFIED_ENTER_PATTERN.fullmatch(parameters) else _TILDE_KEYS.get(number)
    modified = _MODIFIER_PATTERN.fullmatch(parameters) and final.isupper()
    if final == "u":
        return ENTER if number == "13" else None
    return _CSI_KEYS.get(final) if not parameters or modified else None
