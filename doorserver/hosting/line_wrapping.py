"""Emulation of a door's 80-column line on a terminal that wraps differently."""

from enum import Enum, auto

from doorserver.protocols.drop_files.writer import DOOR_COLUMN_COUNT

_LAST_COLUMN = DOOR_COLUMN_COUNT - 1
DEFAULT_TAB_STOPS = range(8, DOOR_COLUMN_COUNT, 8)


class WrapEmulation(Enum):
    NONE = auto()  # the door and the caller's terminal agree
    IMMEDIATE = auto()  # as in ANSI.SYS: wrap as soon as column 80 is written
    DEFERRED = auto()  # as in xterm: wrap before the character after column 80


class LineWrapper:
    """The cursor's zero-based column, which is tracked to insert the line breaks of `emulation`."""

    def __init__(self, emulation: WrapEmulation) -> None:
        self.emulation = emulation
        self.tab_stops = set(DEFAULT_TAB_STOPS)
        self.column = 0
        self._saved_column = 0
        self._is_wrap_pending = False

    def move_to_column(self, column: int) -> None:
        self.column = min(max(column, 0), _LAST_COLUMN)
        self._is_wrap_pending = False

    def track_control_character(self, char: str) -> None:
        if char == "\r":
            self.move_to_column(0)
        elif char == "\n":
            self.move_to_column(self.column)
        elif char == "\b":
            self.move_to_column(self.column - 1)
        elif char == "\t":
            later_stops = (stop for stop in self.tab_stops if stop > self.column)
            self.move_to_column(min(later_stops, default=_LAST_COLUMN))

    def track_csi_sequence(self, parameters: str, command: str) -> str:
        """Update the column, and return any sequence that must follow the CSI `command`."""
        fields = f"{parameters};".replace(":", ";").split(";")
        first_parameter, second_parameter, *_ = (max(int(field or 1), 1) for field in fields)
        column = self.column
        match command:
            case "s":
                self._saved_column = column
                return ""
            case "u":
                column = self._saved_column
            case "C":
                column += first_parameter
            case "D":
                column -= first_parameter
            case "H" | "f":
                column = second_parameter - 1
            case "G" | "`":
                column = first_parameter - 1
            case "E" | "F" | "r":
                column = 0
            case "Z":
                earlier_stops = sorted(stop for stop in {0, *self.tab_stops} if stop < column)
                column = min(earlier_stops[-first_parameter:], default=0)
        self.move_to_column(column)
        if column > _LAST_COLUMN and self.emulation is WrapEmulation.IMMEDIATE:
            return f"\x1b[{DOOR_COLUMN_COUNT}G"  # the caller's window may be wider
        return ""

    def wrap_text(self, text: str, *, has_autowrap: bool) -> str:
        end_column = self.column + len(text)
        if end_column < DOOR_COLUMN_COUNT:
            self.column = end_column
            return text
        if not has_autowrap:
            self.move_to_column(end_column)
            return text
        prefix = ""
        if self._is_wrap_pending:
            prefix = "\r\n"
            self.move_to_column(0)
        line_offsets = range(-self.column, len(text) + 1, DOOR_COLUMN_COUNT)
        lines = [text[max(start, 0) : start + DOOR_COLUMN_COUNT] for start in line_offsets]
        self.column = (self.column + len(text)) % DOOR_COLUMN_COUNT
        if self.emulation is WrapEmulation.IMMEDIATE:
            return "\r\n".join(lines)
        if self.emulation is WrapEmulation.NONE:
            return text
        # Disable the terminal's own immediate wrap while the last column is written.
        *full_lines, last_line = lines
        lines = [f"{line[:-1]}\x1b[?7l{line[-1]}\x1b[?7h" for line in full_lines]
        if last_line:
            lines.append(last_line)
        else:
            self.column = _LAST_COLUMN
            self._is_wrap_pending = True
        return prefix + "\r\n".join(lines)
