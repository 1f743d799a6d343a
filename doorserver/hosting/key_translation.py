"""Translation of a caller's keys to those of the terminal that a door expects. No I/O."""

import codecs
import re
from collections.abc import Callable

from doorserver.terminal.charsets import Charset, is_bbs_terminal, is_unicode_terminal

_APPLICATION_CURSOR_MODE = "?1"
_SGR_MOUSE_MODE = "?1006"
_BRACKETED_PASTE_MODE = "?2004"
_PASTE_MARKERS = ("[200~", "[201~")

# In these tables a sequence omits its leading ESC, and each key is identified by xterm's sequence.
_XTERM_SEQUENCES_BY_VARIANT = {
    **{f"O{letter}": f"[{letter}" for letter in "ABCDHF"},  # application cursor mode
    "[1~": "[H",
    "[4~": "[F",  # Home and End in PuTTY, tmux and the Linux console
    "[7~": "[H",
    "[8~": "[F",  # Home and End in rxvt
    "[K": "[F",
    "[V": "[5~",
    "[U": "[6~",
    "[@": "[2~",  # End, Page Up and Down, Insert in CTerm
    "[11~": "OP",
    "[12~": "OQ",
    "[13~": "OR",
    "[14~": "OS",  # F1 to F4 in CTerm and PuTTY
    "[[A": "OP",
    "[[B": "OQ",
    "[[C": "OR",
    "[[D": "OS",
    "[[E": "[15~",  # the Linux console
    "Ot": "[15~",  # F5 in fTelnet
}
_CTERM_SEQUENCES = {"[F": "\x1b[K", "[5~": "\x1b[V", "[6~": "\x1b[U", "[2~": "\x1b[@"}
_CTERM_SEQUENCES |= {"[3~": "\x7f"}
_TERMINFO_ANSI_SEQUENCES = _CTERM_SEQUENCES | {"[2~": "\x1b[L"}
_CURSOR_KEY_SEQUENCES = frozenset(f"[{letter}" for letter in "ABCDHF")
_FUNCTION_KEY_SEQUENCES = ("OP", "OQ", "OR", "OS", "[15~")

_TOKEN_PATTERN = re.compile(
    r"\x1b(?P<sequence>\[\[[A-E]|\[M[ -\x7f]{3}|\[[0-?]{0,24}[@-LN-Z\\-~]|\[[0-?]{1,24}M|O[@-~])"
    r"|(?P<incomplete>\x1b(?:\[\[|\[M[ -\x7f]{0,2}|\[[0-?]{0,24}|O)?\Z)"
    r"|[\b\x7f]"
)
_TERMINAL_REPORT_PATTERN = re.compile(rb"\x1b\[[0-9;]*[Rn]")
_NEWLINE_PATTERN = re.compile("\r[\n\0]?|\n")
_MODIFIER_PATTERN = re.compile(r"1;\d+(?=[A-DHF])|;\d+(?=~)")
_SGR_MOUSE_PATTERN = re.compile(r"\[<(\d+);(\d+);(\d+)([Mm])")
_X10_OFFSET = 32
_X10_MAX_VALUE = 0x7E - _X10_OFFSET
_X10_RELEASE_BUTTON = 3


def strip_terminal_reports(data: bytes) -> bytes:
    """Return `data` without the cursor and status reports that a terminal sends by itself."""
    return _TERMINAL_REPORT_PATTERN.sub(b"", data)


class InputConverter:
    """A converter of a caller's input to the door's encoding and keys, with one CR for Enter.

    `door_terminal_type` is the terminal type that the door was given, if any, and `is_mode_set`
    reports the modes that the door has set.
    """

    def __init__(
        self,
        encoding: str,
        *,
        is_utf8_input: bool,
        is_bbs_caller: bool,
        door_terminal_type: str = "",
        is_mode_set: Callable[[str], bool] = lambda _mode: False,
    ) -> None:
        input_encoding = "utf-8" if is_utf8_input else "cp437"
        self._decoder = codecs.getincrementaldecoder(input_encoding)("ignore")
        self._charset = Charset.CP437 if encoding == "cp437" else Charset.UTF8
        self._is_bbs_caller = is_bbs_caller
        self._is_mode_set = is_mode_set
        self._is_xterm_door = is_unicode_terminal(door_terminal_type) or (
            encoding != "cp437" and not is_bbs_terminal(door_terminal_type)
        )
        self._pc_sequences = (
            _TERMINFO_ANSI_SEQUENCES if door_terminal_type == "ansi" else _CTERM_SEQUENCES
        )
        # Backspace is 0x08 on a PC and 0x7F on Unix. A BBS terminal sends 0x7F for Delete.
        self._control_keys: dict[str, str] = {}
        if self._is_xterm_door and (is_bbs_caller or not is_utf8_input):
            self._control_keys["\b"] = "\x7f"
        if self._is_xterm_door and is_bbs_caller:
            self._control_keys["\x7f"] = "\x1b[3~"
        elif not self._is_xterm_door and not is_bbs_caller:
            self._control_keys["\x7f"] = "\b"
        self._is_after_cr = False
        self._incomplete_sequence = ""

    @property
    def has_incomplete_sequence(self) -> bool:
        return bool(self._incomplete_sequence)

    def convert_input(self, data: bytes) -> bytes:
        """Convert `data`, buffering a final ESC or incomplete sequence for the next call."""
        text = self._decoder.decode(data)
        if self._is_after_cr and text.startswith(("\n", "\0")):
            text = text[1:]
        self._is_after_cr = data.endswith(b"\r")
        text = self._incomplete_sequence + _NEWLINE_PATTERN.sub("\r", text)
        self._incomplete_sequence = ""
        return self._encode_text(_TOKEN_PATTERN.sub(self._convert_token, text))

    def flush_input(self) -> bytes:
        """Return the buffered input unchanged, because it was the Esc key or an Alt key."""
        text = self._incomplete_sequence
        self._incomplete_sequence = ""
        return self._encode_text(text)

    def _encode_text(self, text: str) -> bytes:
        # In CP437 a no-break space is 0xFF, which would start a telnet command.
        return self._charset.encode_text(text).replace(b"\xff", b" ")

    def _convert_token(self, token: re.Match[str]) -> str:
        if token["incomplete"]:
            self._incomplete_sequence = token[0]
            return ""
        sequence = token["sequence"]
        if not sequence:
            return self._control_keys.get(token[0], token[0])
        if sequence in _PASTE_MARKERS:
            return token[0] if self._is_mode_set(_BRACKETED_PASTE_MODE) else ""
        if mouse_report := _SGR_MOUSE_PATTERN.fullmatch(sequence):
            is_sgr_expected = self._is_mode_set(_SGR_MOUSE_MODE)
            return token[0] if is_sgr_expected else _format_x10_report(mouse_report)
        return self._translate_key(sequence)

    def _translate_key(self, sequence: str) -> str:
        """Return the door's form of the key that the caller sent as ESC and `sequence`."""
        unmodified_sequence = sequence
        if not self._is_xterm_door:  # a PC terminal does not report Shift, Alt or Ctrl
            unmodified_sequence = _MODIFIER_PATTERN.sub("", sequence)
        key = _XTERM_SEQUENCES_BY_VARIANT.get(unmodified_sequence, unmodified_sequence)
        if not self._is_xterm_door:
            if self._is_bbs_caller and key in _FUNCTION_KEY_SEQUENCES:
                return f"\x1b{sequence}"  # BBS terminals differ, and doors expect each one's own
            return self._pc_sequences.get(key, f"\x1b{key}")
        if key in _CURSOR_KEY_SEQUENCES and self._is_mode_set(_APPLICATION_CURSOR_MODE):
            return f"\x1bO{key[-1]}"
        return f"\x1b{key}"


def _format_x10_report(sgr_report: re.Match[str]) -> str:
    """Return `sgr_report` as ESC [ M and three bytes, or "" if a value is too large for that."""
    button, x, y = map(int, sgr_report.groups()[:3])
    if sgr_report[4] == "m":
        button |= _X10_RELEASE_BUTTON
    if max(button, x, y) > _X10_MAX_VALUE:
        return ""
    return "\x1b[M" + "".join(chr(_X10_OFFSET + value) for value in (button, x, y))
