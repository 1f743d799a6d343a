"""The colours and attributes that a door has selected with SGR sequences."""

from functools import lru_cache
from itertools import islice
from typing import NamedTuple

_BLINK_CODES = frozenset((5, 6))
_FLAG_CODES = range(1, 10)
_FLAGS_BY_RESET_CODE = {22: {1, 2}, 23: {3}, 24: {4}, 25: {5, 6}, 27: {7}, 28: {8}, 29: {9}}
# The `ansi` terminfo entry selects fonts for boxes. PuTTY and Linux would stop decoding UTF-8.
_FONT_CODES = range(10, 21)
_FOREGROUND_CODES = (*range(30, 40), *range(90, 98))
_BACKGROUND_CODES = (*range(40, 50), *range(100, 108))
_BRIGHT_BACKGROUNDS = {str(code): str(code + 60) for code in range(40, 48)} | {
    "": "100",
    "49": "100",
}
_EXTENDED_COLOUR_FIELDS = ("38", "48", "58")
_ARGUMENT_COUNTS_BY_COLOUR_SPACE = {"5": 1, "2": 3}


class TextAttributes(NamedTuple):
    flag_codes: frozenset[int] = frozenset()
    foreground: str = ""  # SGR parameters, such as "31" or "38;5;214"
    background: str = ""

    @property
    def is_blinking(self) -> bool:
        return not self.flag_codes.isdisjoint(_BLINK_CODES)

    def format_sequence(self, *, has_ice_colours: bool) -> str:
        """Return the SGR sequence that selects exactly these attributes.

        If `has_ice_colours` is true, replace blinking with a bright background.
        """
        flag_codes = self.flag_codes
        background = self.background
        if has_ice_colours and self.is_blinking:
            flag_codes -= _BLINK_CODES
            background = _BRIGHT_BACKGROUNDS.get(background, background)
        fields = ["0", *map(str, sorted(flag_codes)), self.foreground, background]
        return f"\x1b[{';'.join(filter(None, fields))}m"


@lru_cache(maxsize=4096)
def apply_sgr_parameters(attributes: TextAttributes, parameters: str) -> tuple[TextAttributes, str]:
    """Return the attributes after SGR `parameters`, and the sequence without font changes."""
    flag_codes, foreground, background = attributes
    forwarded_fields = []
    fields = iter(parameters.split(";"))
    for field in fields:
        code = int(field.partition(":")[0] or 0)
        if code in _FONT_CODES:
            continue
        if field in _EXTENDED_COLOUR_FIELDS:
            colour_space = next(fields, "")
            arguments = islice(fields, _ARGUMENT_COUNTS_BY_COLOUR_SPACE.get(colour_space, 0))
            field = ";".join([field, colour_space, *arguments])
        forwarded_fields.append(field)
        if code == 0:
            flag_codes, foreground, background = TextAttributes()
        elif code in _FLAG_CODES:
            flag_codes |= {code}
        elif code in _FLAGS_BY_RESET_CODE:
            flag_codes -= _FLAGS_BY_RESET_CODE[code]
        elif code in _FOREGROUND_CODES:
            foreground = field
        elif code in _BACKGROUND_CODES:
            background = field
    sequence = f"\x1b[{';'.join(forwarded_fields)}m" if forwarded_fields else ""
    return TextAttributes(flag_codes, foreground, background), sequence
