"""Validation of sysop-entered text that is displayed to callers."""

import unicodedata

from doorserver.terminal.text import is_displayable, to_plain_text
from doorserver.utils.errors import RequestError

# A reason of this length and its introductory sentence fit in the lobby's news box.
MAX_REASON_LENGTH = 120


def validate_line(text: str, field_name: str, max_length: int) -> str:
    """Return `text` as one plain line of at most `max_length` characters.

    Raise `RequestError`, naming `field_name`, if it is empty, too long or not displayable.
    """
    line = validate_displayable(text, field_name)
    if not line:
        raise RequestError(f"The {field_name} is empty.")
    if len(line) > max_length:
        raise RequestError(
            f"The {field_name} has {len(line):,} characters, and only {max_length} fit."
        )
    return line


def validate_displayable(text: str, field_name: str) -> str:
    """Return `text` as one plain line. Raise `RequestError` if it is not displayable."""
    line = to_plain_text(text)
    for char in line:
        if not is_displayable(char):
            raise RequestError(
                f"The {field_name} has the character {_describe_character(char)},"
                " which screens cannot show."
            )
    return line


def validate_reason(text: str) -> str:
    """Validate an optional reason. Return "" if `text` is blank."""
    return validate_line(text, "reason", MAX_REASON_LENGTH) if text.strip() else ""


def _describe_character(char: str) -> str:
    name = unicodedata.name(char, "").lower()
    return f"U+{ord(char):04X}" + (f" ({name})" if name else "")
