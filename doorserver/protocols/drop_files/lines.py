"""Line-level access to a drop file, tolerant of comments and labels added in a text editor."""

import re
from collections.abc import Callable

from doorserver.terminal.charsets import decode_dos_text
from doorserver.utils.errors import RequestError

_NUMBER_PATTERN = re.compile(r"([+-]?[0-9]{1,10})(?:\.[0-9]*)?")
# The lookbehind prevents quadratic matching time on a long run of CRs.
_LINE_END_PATTERN = re.compile(r"(?<!\r)\r+\n|\r")
_DOS_END_OF_FILE = "\x1a"
_COMMENT_LINE_PREFIXES = ("#", ";", "//", "REM ")

# Annotations around a value: a label, quotes, and a clearly separated trailing comment.
_LABEL_REGEX = r"(?:(?:user |real )?(?:alias|handle|name)\s*[:=]\s*)?"
_COMMENT_MARKER_REGEX = r"(?:#|;|//|<-+)"
_COMMENT_REGEX = (
    rf"(?:(?:^|\s+){_COMMENT_MARKER_REGEX}(?:\s.*)?"
    rf"|\s\s+{_COMMENT_MARKER_REGEX}.*"
    r"|(?:\t|\s{3}).*)?"
)
_ANNOTATED_VALUE_PATTERN = re.compile(
    rf'(?i){_LABEL_REGEX}(?:"(?P<quoted>.*)"|(?P<unquoted>.*?)){_COMMENT_REGEX}'
)
# Bounds the matching time of `_ANNOTATED_VALUE_PATTERN`.
_MAX_LINE_LENGTH = 512
# A file counts as annotated throughout if it has this many annotated numbers, and no fewer than
# it has plain ones. A caller could forge a few in their names, town, phone numbers and password.
_MIN_ANNOTATED_NUMBER_COUNT = 4

# Returns whether a player already has exactly this alias, even if it looks annotated.
KnownAliasPredicate = Callable[[str], bool]


class DropFileLines:
    """The lines of one drop file, indexed from 1. A missing line reads as an empty string."""

    def __init__(
        self, path: str, lines: list[str], is_known_alias: KnownAliasPredicate | None = None
    ) -> None:
        self._path = path
        self._lines = _strip_if_annotated_throughout(lines)
        self._is_known_alias = is_known_alias
        self._accessed_line_numbers: set[int] = set()

    def __getitem__(self, line_number: int) -> str:
        self._accessed_line_numbers.add(line_number)
        return self._lines[line_number - 1] if 0 < line_number <= len(self._lines) else ""

    def get_redacted_lines(self) -> list[str]:
        """Return all lines, with an empty string for each line that has not been accessed."""
        return [
            line if line_number in self._accessed_line_numbers else ""
            for line_number, line in enumerate(self._lines, 1)
        ]

    def require_line_count(self, min_line_count: int) -> None:
        if len(self._lines) < min_line_count:
            raise RequestError(
                f"{self._path} is truncated: it has {len(self._lines)} of {min_line_count} lines."
            )

    def build_line_error(self, line_number: int, expected: str) -> RequestError:
        return RequestError(
            f"Line {line_number} of the drop file {self._path} should be {expected}."
        )

    def read_value(self, line_number: int) -> str:
        """Return the line without annotations. Use `read_name` for a line that identifies."""
        return _strip_annotations(self[line_number])

    def check_pattern(self, line_number: int, pattern: str, description: str) -> None:
        """Raise `RequestError` if the line is not empty and does not match `pattern`.

        A mismatch suggests that the lines have shifted, so the name would be misread too. The
        line is not marked as accessed.
        """
        text = _strip_annotations("".join(self._lines[line_number - 1 : line_number]))
        if text and not re.fullmatch(pattern, text, re.IGNORECASE):
            raise self.build_line_error(
                line_number, f"{description}, so look for a line too many or too few above it"
            )

    def check_number(self, line_number: int, description: str) -> None:
        self.check_pattern(line_number, _NUMBER_PATTERN.pattern, f"{description}, as a number")

    def read_number(self, line_number: int, description: str) -> int:
        if not (match := _NUMBER_PATTERN.fullmatch(self.read_value(line_number))):
            raise self.build_line_error(line_number, f"{description}, as a number")
        return int(match[1])

    def read_name(self, line_number: int, description: str = "the caller's name") -> str:
        """Return the line verbatim. Raise `RequestError` if it is empty or looks annotated.

        Stripping an annotation could turn one caller's chosen name into another caller's.
        """
        name = self[line_number]
        if not name or not name.expandtabs().isprintable():
            raise self.build_line_error(line_number, description)
        looks_annotated = _strip_annotations(name) != name
        if looks_annotated and not (self._is_known_alias and self._is_known_alias(name)):
            raise self.build_line_error(
                line_number, f"{description} alone, with no label, quotes or remark"
            )
        return name


def split_lines(data: bytes) -> list[str]:
    """Decode `data` and return its lines without surrounding whitespace."""
    text = decode_dos_text(data).partition(_DOS_END_OF_FILE)[0].rstrip("\0")
    if not text:
        return []
    text = _LINE_END_PATTERN.sub("\n", text)
    return [line.strip() for line in text.removesuffix("\n").split("\n")]


def remove_editor_lines(lines: list[str]) -> list[str]:
    """Return `lines` without comment lines, leading blank lines or double spacing."""
    lines = [line for line in lines if not line.startswith(_COMMENT_LINE_PREFIXES)]
    while lines and not lines[0]:
        del lines[0]
    is_double_spaced = not any(lines[1::2])
    return lines[::2] if is_double_spaced else lines


def _strip_if_annotated_throughout(lines: list[str]) -> list[str]:
    """Strip annotations from all `lines` if the numeric ones show that the file is annotated."""
    stripped_lines = [_strip_annotations(line) for line in lines]
    plain_count = _count_numbers(lines)
    annotated_count = _count_numbers(stripped_lines) - plain_count
    if annotated_count >= max(_MIN_ANNOTATED_NUMBER_COUNT, plain_count):
        return stripped_lines
    return lines


def _count_numbers(lines: list[str]) -> int:
    return sum(1 for line in lines if _NUMBER_PATTERN.fullmatch(line))


def _strip_annotations(line: str) -> str:
    match = _ANNOTATED_VALUE_PATTERN.fullmatch(line) if len(line) <= _MAX_LINE_LENGTH else None
    if match is None:
        return line
    return (match["quoted"] or match["unquoted"] or "").strip()
