"""Conversion of a door's output for a caller's terminal. No I/O."""

import codecs
import re

from doorserver.hosting.line_wrapping import DEFAULT_TAB_STOPS, LineWrapper, WrapEmulation
from doorserver.hosting.text_attributes import TextAttributes, apply_sgr_parameters
from doorserver.protocols.drop_files.writer import DOOR_COLUMN_COUNT, CallInfo
from doorserver.terminal.ansi_tokenizer import AnsiDialect, AnsiToken, AnsiTokenizer
from doorserver.terminal.charsets import Charset
from doorserver.terminal.text import LOW_GLYPHS

# Only commands that draw, move the cursor or request its position are forwarded.
_FORWARDED_CSI_COMMANDS = frozenset("@ABCDEFGHJKLMPSTXZ`dfnr")
# ECMA-48 synonyms that few terminals implement.
_CSI_COMMAND_SYNONYMS = {"a": "C", "e": "B", "j": "D", "k": "A"}
# Some terminals repeat these commands in a loop with no upper bound on the count.
_REPEATING_COMMANDS = frozenset("@ILMPSTXZb")
_MAX_REPEAT_COUNT = 255
_MAX_PARAMETER = "999"
_LARGE_PARAMETER_PATTERN = re.compile(r"[1-9][0-9]{3,}")
_CSI_PARAMETERS_PATTERN = re.compile(r"[0-9;:]{0,64}")
_TRUE_COLOUR_PATTERN = re.compile(r"([01]);(\d+;\d+;\d+)")  # of CTerm's `t` command
_AUTOWRAP_MODE = "?7"
_ANSI_SYS_AUTOWRAP_MODE = "=7"
_ICE_COLOURS_MODE = "?33"
_ALTERNATE_SCREEN_MODES = ("?47", "?1047", "?1049")
_MOUSE_AND_PASTE_MODES = ("?9", "?1000", "?1002", "?1003", "?1006", "?2004")
# The modes that a door may change, each with the command that restores its default. The unnamed
# ones are cursor visibility, insertion, cursor keys, reverse video and origin.
_MODE_DEFAULTS = {_AUTOWRAP_MODE: "h", "?25": "h"} | dict.fromkeys(
    ("4", "?1", "?5", "?6", _ICE_COLOURS_MODE, *_ALTERNATE_SCREEN_MODES, *_MOUSE_AND_PASTE_MODES),
    "l",
)
_RESTORE_MARGINS = "\x1b7\x1b[r\x1b8"
_RESTORE_TAB_STOPS = "".join(
    ["\x1b7\x1b[3g", *(f"\x1b[{stop + 1}G\x1bH" for stop in DEFAULT_TAB_STOPS), "\x1b8"]
)
# A VT100, so that a door does not try the fonts and images of the caller's own terminal.
_DEVICE_ATTRIBUTES_REPLY = b"\x1b[?1;2c"
_ALLOWED_CONTROL_CHARACTERS = "\a\b\t\n\r"
_CLEAR_SCREEN = "\x1b[2J\x1b[H"
_SHIFT_OUT = "\x0e"
_SHIFT_IN = "\x0f"
# NUL is padding, and 0x1A terminates an art file.
_NON_GLYPH_CHARACTERS = "\0\x1a\f\x1b" + _SHIFT_OUT + _SHIFT_IN + _ALLOWED_CONTROL_CHARACTERS
_CP437_TO_UNICODE = {
    code: glyph for code, glyph in enumerate(LOW_GLYPHS) if chr(code) not in _NON_GLYPH_CHARACTERS
}
# 0xFF decodes to U+00A0. It is sent as a space, because 0xFF would start a telnet command.
_CP437_TO_UNICODE |= {0x7F: "⌂", 0xA0: " "}
# A BBS terminal draws these control codes as glyphs. It interprets the others: for example, 0x18
# starts a download.
_UNICODE_TO_CP437 = {
    ord(LOW_GLYPHS[code]): code for code in b"\x01\x02\x0b\x12\x14\x15\x16\x17\x19\x1c\x1d"
}
# The DEC line-drawing character set, limited to glyphs that CP437 also has.
_LINE_DRAWING_GLYPHS = str.maketrans(
    "+,-.0_`afghjklmnopqrstuvwxyz{|}~", "►◄▲▼█ ♦▒°±░┘┐┌└┼─────├┤┴┬│≤≥π╪£·"
)


class OutputConverter:
    """A filter that makes a door's output safe and correct for one caller's terminal.

    A CP437 door was written for ANSI.SYS or CTerm, and a UTF-8 door for xterm. Where the caller's
    terminal behaves differently, the door's is emulated. `row_count` is reported to a door that
    requests the screen's size.
    """

    def __init__(
        self,
        encoding: str,
        charset: Charset,
        *,
        supports_ansi: bool,
        row_count: int = CallInfo.row_count,
    ) -> None:
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._is_cp437_source = encoding == "cp437"
        self._charset = charset
        self._is_bbs_terminal = charset is Charset.CP437_SUITS
        self._supports_ansi = supports_ansi
        self._row_count = row_count
        wrap_emulation = WrapEmulation.NONE
        if supports_ansi and self._is_cp437_source and not self._is_bbs_terminal:
            wrap_emulation = WrapEmulation.IMMEDIATE
        elif supports_ansi and not self._is_cp437_source and self._is_bbs_terminal:
            wrap_emulation = WrapEmulation.DEFERRED
        self._wrapper = LineWrapper(wrap_emulation)
        dialect = AnsiDialect.DOS_DOOR if self._is_cp437_source else AnsiDialect.DOOR
        self._tokenizer = AnsiTokenizer(dialect)
        self._attributes = TextAttributes()
        self._saved_attributes: TextAttributes | None = None
        self._has_ice_colours = False  # true only while they are emulated
        # The character set G0 is keyed by "(" and G1 by ")", as in the sequences that select them.
        self._line_drawing_sets: set[str] = set()
        self._active_set = "("
        self._saved_sets: tuple[set[str], str] = (set(), "(")
        self._last_character = ""
        self._is_after_music = False
        self._replies = b""
        # The sequence that restores each mode or other setting that the door has changed.
        self._restore_sequences: dict[str, str] = {}
        # The non-blank characters since the screen was cleared or the owner reset this count.
        self.visible_character_count = 0

    def is_mode_set(self, mode: str) -> bool:
        """Return whether the door has set `mode`, which is off by default, such as "?1"."""
        return mode in self._restore_sequences

    @property
    def has_ambiguous_output(self) -> bool:
        """Whether the buffered output is either ANSI music, or Delete Line followed by text."""
        return self._tokenizer.incomplete_sequence.startswith("\x1b[M")

    def convert_output(self, data: bytes) -> bytes:
        """Convert `data`, buffering an incomplete final sequence or character for the next call."""
        text = self._decoder.decode(data)
        if self._is_cp437_source:
            text = text.translate(_CP437_TO_UNICODE)
        return self._convert_chunk(text)

    def flush_output(self) -> bytes:
        """Convert any ambiguous output as Delete Line, because the door has stopped sending."""
        return self._convert_chunk("\0") if self.has_ambiguous_output else b""

    def pop_replies(self) -> bytes:
        """Return the answers to the door's queries that the caller's terminal is not asked."""
        replies = self._replies
        self._replies = b""
        return replies

    def format_notice(self, message: str) -> bytes:
        """Return `message` as a line to insert into the door's output."""
        self._wrapper.move_to_column(0)
        return self._charset.encode_text(f"\r\n\a*** {message} ***\r\n")

    def build_restore_sequence(self) -> bytes:
        """Return the bytes that undo the door's changes to the terminal and start a new line."""
        reset_attributes = "\x1b[0m" if self._supports_ansi else ""
        return "".join([*self._restore_sequences.values(), reset_attributes, "\r\n"]).encode()

    def _convert_chunk(self, text: str) -> bytes:
        text = self._tokenizer.replace_tokens(text, self._convert_token)
        if self._is_bbs_terminal:
            text = text.translate(_UNICODE_TO_CP437)
        return self._charset.encode_text(text).replace(b"\xff", b" ")

    def _convert_token(self, token: AnsiToken) -> str:
        kind = token.lastgroup
        is_after_music = self._is_after_music
        self._is_after_music = False
        if kind == "text":
            if self._active_set in self._line_drawing_sets:
                return self._convert_text(token[0].translate(_LINE_DRAWING_GLYPHS))
            return self._convert_text(token[0])
        if kind == "csi_command":
            return self._convert_csi_sequence(token["parameters"], token["csi_command"])
        if kind == "control":
            if is_after_music and token[0] == _SHIFT_IN:  # undoes the terminator, which is SO
                return ""
            return self._convert_control_character(token[0])
        if kind == "escape_command":
            return self._convert_escape_sequence(token["escape_command"])
        if kind == "incomplete":
            self._tokenizer.defer_token(token)
        else:
            self._is_after_music = token[0].endswith(_SHIFT_OUT)
        return ""

    def _convert_text(self, text: str) -> str:
        self._last_character = text[-1:]
        self.visible_character_count += len(text) - text.count(" ")
        return self._wrapper.wrap_text(
            text, has_autowrap=_AUTOWRAP_MODE not in self._restore_sequences
        )

    def _convert_control_character(self, char: str) -> str:
        if char in _ALLOWED_CONTROL_CHARACTERS:
            self._wrapper.track_control_character(char)
            return char
        if char == "\f":
            return self._clear_screen()
        if char == "\v":  # in CP437 this has already become a glyph
            return self._convert_control_character("\n")
        if char in (_SHIFT_OUT, _SHIFT_IN):
            if self._is_cp437_source and ")" not in self._line_drawing_sets:
                return self._convert_text(LOW_GLYPHS[ord(char)])
            self._active_set = ")" if char == _SHIFT_OUT else "("
        return ""

    def _convert_escape_sequence(self, command: str) -> str:
        if command.startswith(("(", ")")):
            self._line_drawing_sets -= {command[0]}
            if command[1:] == "0":
                self._line_drawing_sets.add(command[0])
        elif command == "c":
            return self._reset_terminal(kept_settings=()) + self._clear_screen()
        elif command in ("D", "E"):
            line_break = "\n" if command == "D" else "\r\n"
            return "".join(map(self._convert_control_character, line_break))
        elif self._supports_ansi:
            match command:
                case "7":
                    self._saved_sets = (set(self._line_drawing_sets), self._active_set)
                    return self._save_cursor("\x1b7")
                case "8":
                    saved_line_drawing_sets, self._active_set = self._saved_sets
                    self._line_drawing_sets = set(saved_line_drawing_sets)
                    return self._restore_cursor("\x1b8", restores_attributes=True)
                case "H":
                    self._wrapper.tab_stops.add(self._wrapper.column)
                    self._restore_sequences["tabs"] = _RESTORE_TAB_STOPS
                    return "\x1bH"
                case "M":
                    return "\x1bM"
        return ""

    def _convert_csi_sequence(self, parameters: str, command: str) -> str:
        if command in ("h", "l"):
            return self._set_modes(parameters, command) if self._supports_ansi else ""
        if not _CSI_PARAMETERS_PATTERN.fullmatch(parameters):
            return ""
        parameters = _LARGE_PARAMETER_PATTERN.sub(_MAX_PARAMETER, parameters)
        if command == "m":
            return self._set_attributes(parameters) if self._supports_ansi else ""
        command = _CSI_COMMAND_SYNONYMS.get(command, command)
        if command in _REPEATING_COMMANDS:
            count = min(int(re.split("[;:]", parameters)[0] or 0), _MAX_REPEAT_COUNT)
            parameters = str(count) if count else ""
            if command == "b":  # expanded, because many terminals lack it
                return self._convert_text(self._last_character * max(count, 1))
            if command == "I":
                return "".join(map(self._convert_control_character, "\t" * max(count, 1)))
        if command == "!p":
            return self._reset_terminal(
                kept_settings=("tabs", *_ALTERNATE_SCREEN_MODES, *_MOUSE_AND_PASTE_MODES)
            )
        if self._supports_ansi:
            return self._convert_screen_command(parameters, command)
        if command in ("H", "f", "J", "d", "B", "E"):
            return "\r\n"
        return " " if command in ("C", "G") else ""

    def _convert_screen_command(self, parameters: str, command: str) -> str:
        """Convert a CSI sequence with valid `parameters` for a caller who has ANSI."""
        match command, parameters:
            case "J", "2" if self._is_cp437_source:
                return self._clear_screen()
            case "J", "2":
                self.visible_character_count = 0
                if self._is_bbs_terminal:  # where this command would also move the cursor
                    return "\x1b[1J\x1b[J"
            case "s", _:
                return self._save_cursor("\x1b[s")
            case "u", _:
                return self._restore_cursor("\x1b[u", restores_attributes=not self._is_cp437_source)
            case "r", _:
                self._restore_sequences["margins"] = _RESTORE_MARGINS
            case "g", "" | "0" | "3":
                tab_stops = self._wrapper.tab_stops
                tab_stops -= set(tab_stops) if parameters == "3" else {self._wrapper.column}
                self._restore_sequences["tabs"] = _RESTORE_TAB_STOPS
                return f"\x1b[{parameters}g"
            case "c", "" | "0":
                self._replies += _DEVICE_ATTRIBUTES_REPLY
            case "n", "255":
                self._replies += b"\x1b[%d;%dR" % (self._row_count, DOOR_COLUMN_COUNT)
                return ""
            case "t", "18":
                self._replies += b"\x1b[8;%d;%dt" % (self._row_count, DOOR_COLUMN_COUNT)
            case "t", _ if colour := _TRUE_COLOUR_PATTERN.fullmatch(parameters):
                return self._set_attributes(f"{'38' if colour[1] == '1' else '48'};2;{colour[2]}")
        if command not in _FORWARDED_CSI_COMMANDS:
            return ""
        return f"\x1b[{parameters}{command}{self._wrapper.track_csi_sequence(parameters, command)}"

    def _clear_screen(self) -> str:
        self._wrapper.move_to_column(0)
        if not self._supports_ansi:
            return "\r\n"
        self.visible_character_count = 0
        return _CLEAR_SCREEN

    def _reset_terminal(self, kept_settings: tuple[str, ...]) -> str:
        """Undo the door's changes. A real reset would also undo the caller's own settings."""
        self._line_drawing_sets = set()
        self._active_set = "("
        self._attributes = TextAttributes()
        self._saved_attributes = None
        self._has_ice_colours = False
        if "tabs" not in kept_settings:
            self._wrapper.tab_stops = set(DEFAULT_TAB_STOPS)
        names = [name for name in self._restore_sequences if name not in kept_settings]
        sequences = "".join(map(self._restore_sequences.pop, names))
        return f"{sequences}\x1b[0m" if self._supports_ansi else ""

    def _set_attributes(self, parameters: str) -> str:
        was_blinking = self._has_ice_colours and self._attributes.is_blinking
        self._attributes, sequence = apply_sgr_parameters(self._attributes, parameters)
        if was_blinking or (self._has_ice_colours and self._attributes.is_blinking):
            return self._format_attributes()
        return sequence

    def _format_attributes(self) -> str:
        return self._attributes.format_sequence(has_ice_colours=self._has_ice_colours)

    def _save_cursor(self, sequence: str) -> str:
        self._saved_attributes = self._attributes
        self._wrapper.track_csi_sequence("", "s")
        return sequence

    def _restore_cursor(self, sequence: str, *, restores_attributes: bool) -> str:
        """Return `sequence`, then select the attributes, since terminals disagree on them."""
        if self._saved_attributes is None:
            return ""
        self._wrapper.track_csi_sequence("", "u")
        if self._attributes == self._saved_attributes:
            return sequence
        if restores_attributes:
            self._attributes = self._saved_attributes
        return sequence + self._format_attributes()

    def _set_modes(self, parameters: str, command: str) -> str:
        if parameters == _ANSI_SYS_AUTOWRAP_MODE:
            parameters = _AUTOWRAP_MODE
        prefix = "?" if parameters.startswith("?") else ""
        modes = [prefix + mode for mode in parameters.removeprefix("?").split(";")]
        return "".join(self._set_mode(mode, command) for mode in modes if mode in _MODE_DEFAULTS)

    def _set_mode(self, mode: str, command: str) -> str:
        if mode == _ICE_COLOURS_MODE and not self._is_bbs_terminal:
            self._has_ice_colours = command == "h"
            return self._format_attributes() if self._attributes.is_blinking else ""
        was_changed = self._restore_sequences.pop(mode, None)
        if command != _MODE_DEFAULTS[mode]:
            self._restore_sequences[mode] = f"\x1b[{mode}{_MODE_DEFAULTS[mode]}"
        elif was_changed and mode in _ALTERNATE_SCREEN_MODES:
            self.visible_character_count = 0
        return f"\x1b[{mode}{command}"
