"""An incremental decoder from terminal input bytes to input events."""

import codecs
import re
from collections.abc import Callable
from typing import NamedTuple

from doorserver.terminal.keys import (
    BACKSPACE,
    DELETE,
    DOWN,
    END,
    ENTER,
    ESCAPE,
    HOME,
    LEFT,
    PAGE_DOWN,
    PAGE_UP,
    RIGHT,
    TAB,
    UP,
)

# The longest real sequence is a 14-byte mouse report. The excess of a longer sequence is consumed
# and discarded, because its digits would otherwise be decoded as moves.
MAX_PARAMETER_BYTES = 24
# Real string replies, such as a title or a version, are much shorter.
MAX_STRING_BYTES = 256
# Longer than any field. The excess of a longer paste is discarded.
MAX_PASTE_BYTES = 8192
# Long enough for an arrow key split across packets, yet not perceptible after Esc.
ESCAPE_TIMEOUT_SECONDS = 0.1
# A paste whose end marker was lost ends after this timeout.
PASTE_TIMEOUT_SECONDS = 3.0


class Click(NamedTuple):
    x: int
    y: int


class CursorReport(NamedTuple):
    row: int
    column: int


class Paste(NamedTuple):
    """Pasted text, joined into a single line."""

    text: str


InputEvent = str | Click | Paste | CursorReport

_ESC = 0x1B
_DEL = 0x7F
_CONTROL_KEYS = {0x08: BACKSPACE, _DEL: BACKSPACE, 0x09: TAB, 0x0A: ENTER, 0x0D: ENTER}
# Enter is CR or LF. The second byte of CR LF or LF CR must not be another Enter, which would draw a
# card.
_ENTER_SUFFIX_BYTES = {0x0D: 0x0A, 0x0A: 0x0D}
# Maps a byte to its key and its Enter suffix byte, if any.
_SINGLE_BYTE_KEYS = {byte: (chr(byte), None) for byte in range(0x20, _DEL)} | {0x0D: (ENTER, 0x0A)}
_PASTE_START_MARKER = b"200~"
_PASTE_END_MARKER = b"\x1b[201~"
_SYNCTERM_DEVICE_ATTRIBUTES = b"=67;84;101;114;109"  # "CTerm" in decimal
_BEL = 0x07
# An X10 mouse report is three bytes: the button, and the 1-based x and y, each offset by 32.
_X10_REPORT_BYTES = 3
_X10_LEFT_BUTTON = 32
_X10_ORIGIN = 33

# With Num Lock off the keypad's 5 is E in xterm, and G in PuTTY and on the Linux console.
_CURSOR_KEYS = {"A": UP, "B": DOWN, "C": RIGHT, "D": LEFT, "H": HOME, "F": END, "E": "5", "G": "5"}
_CURSOR_KEYS |= {"a": UP, "b": DOWN, "c": RIGHT, "d": LEFT}  # rxvt's, with Shift or Ctrl
_CSI_KEYS = _CURSOR_KEYS | {"K": END, "V": PAGE_UP, "U": PAGE_DOWN}  # these three are SyncTERM's
_TILDE_KEYS = {"1": HOME, "7": HOME, "4": END, "8": END, "3": DELETE, "5": PAGE_UP, "6": PAGE_DOWN}
_SS3_KEYS = _CURSOR_KEYS | {"M": ENTER}
# Keypad plus is k in xterm and rxvt, and l in PuTTY and on the Linux console. The last two send Q,
# R and S for the other operators, which are ignored because they are F2 to F4 elsewhere.
_KEYPAD_MODE_KEYS = _SS3_KEYS | dict(zip("jklmnopqrstuvwxy", "*++-./0123456789", strict=True))
_MODIFIER_PATTERN = re.compile(r"1;\d+")
_MODIFIED_ENTER_PATTERN = re.compile(r"27;\d+;13")
_CURSOR_REPORT_PATTERN = re.compile(r"(\d+);(\d+)R")
_LEFT_CLICK_PATTERN = re.compile(r"<0;(\d+);(\d+)M")
_LINE_BREAK_PATTERN = re.compile(r"[\r\n\t\v\f]+")


class KeyDecoder:
    """A state machine whose states are its `_on_*_byte` methods. None is the ground state."""

    def __init__(self) -> None:
        self._state: Callable[[int], None] | None = None
        self._sequence_buffer = bytearray()
        self._events: list[InputEvent] = []
        self._enter_suffix_byte: int | None = None  # ignored if it is the next byte
        self._paste_buffer = bytearray()
        self.del_is_delete = False  # true for BBS terminals; elsewhere 0x7F is Backspace
        self.has_keypad_mode = True  # false for BBS terminals, whose F5 is keypad mode's 4
        self.set_utf8(True)

    def set_utf8(self, utf8: bool) -> None:
        self._text_decoder = codecs.getincrementaldecoder("utf-8" if utf8 else "cp437")("ignore")

    @property
    def flush_timeout_seconds(self) -> float:
        """The idle time after which `flush` must resolve a partial sequence, or 0 if none."""
        # Qodem truncates its device attributes reply after `ESC [ ?`. No key has that prefix.
        if self._state is None or (
            self._state == self._on_csi_byte and not self._sequence_buffer.startswith(b"?")
        ):
            return 0
        return (
            PASTE_TIMEOUT_SECONDS if self._state == self._on_paste_byte else ESCAPE_TIMEOUT_SECONDS
        )

    def feed(self, data: bytes) -> list[InputEvent]:
        """Decode `data`, which may end mid-sequence, and return the completed events."""
        for byte in data:
            (self._state or self._on_ground_byte)(byte)
        events = self._events
        self._events = []
        return events

    def decode_single_byte(self, byte: int) -> str | None:
        """Decode a one-byte packet quickly. If None is returned, pass `byte` to `feed`."""
        if (
            self._state is not None
            or byte == self._enter_suffix_byte
            or byte not in _SINGLE_BYTE_KEYS
        ):
            return None
        key, self._enter_suffix_byte = _SINGLE_BYTE_KEYS[byte]
        return key

    def flush(self) -> list[InputEvent]:
        """End a partial sequence after its timeout, and return the resulting events."""
        if not self.flush_timeout_seconds:
            return []
        state = self._state
        self._state = None
        if state == self._on_escape_byte:
            return [ESCAPE]
        if state == self._on_paste_byte:
            return [self._pop_paste()]
        is_alt_key = (
            state in (self._on_ss3_byte, self._on_string_byte) and len(self._sequence_buffer) == 1
        )
        return [f"alt-{self._sequence_buffer.decode().lower()}"] if is_alt_key else []

    def _on_ground_byte(self, byte: int) -> None:
        if byte == 0:
            return
        expected_suffix = self._enter_suffix_byte
        self._enter_suffix_byte = _ENTER_SUFFIX_BYTES.get(byte)
        if byte == expected_suffix:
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
        if byte == ord("$") and self._sequence_buffer.isdigit():  # rxvt's Shift suffix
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
        elif not 0x30 <= byte < 0x40:  # digits are a modifier that precedes the key
            self._finish_sequence("alt-o")
            self._on_ground_byte(byte)

    def _on_string_byte(self, byte: int) -> None:
        self._sequence_buffer.append(byte)
        if (
            byte == _BEL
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
        """Decode and clear the paste buffer.

        Outer line breaks are stripped, because a password is often copied with its newline.
        """
        self._text_decoder.reset()
        text = self._text_decoder.decode(bytes(self._paste_buffer[:MAX_PASTE_BYTES]), final=True)
        self._paste_buffer.clear()
        return Paste(_LINE_BREAK_PATTERN.sub(" ", text.strip("\r\n")))

    def _on_x10_mouse_byte(self, byte: int) -> None:
        self._sequence_buffer.append(byte)
        if len(self._sequence_buffer) == _X10_REPORT_BYTES:
            button, x, y = self._sequence_buffer
            self._finish_sequence(
                Click(x - _X10_ORIGIN, y - _X10_ORIGIN) if button == _X10_LEFT_BUTTON else None
            )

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
    if final in "~^@" and parameters:  # ^ and @ are rxvt's Ctrl suffixes
        return ENTER if _MODIFIED_ENTER_PATTERN.fullmatch(parameters) else _TILDE_KEYS.get(number)
    has_modifier = _MODIFIER_PATTERN.fullmatch(parameters) and final.isupper()
    if final == "u":
        return ENTER if number == "13" else None
    return _CSI_KEYS.get(final) if not parameters or has_modifier else None
