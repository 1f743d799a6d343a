"""Text normalization for screens, where each character must occupy exactly one cell."""

import re
import unicodedata
from functools import lru_cache

from anyascii import anyascii

SUITS = "♥♦♣♠"
ARROWS = "►◄▲▼"
# The glyphs that a PC displays for bytes 0x00 to 0x1F.
LOW_GLYPHS = " ☺☻♥♦♣♠•◘○◙♂♀♪♫☼►◄↕‼¶§▬↨↑↓→←∟↔▲▼"
CP437_CHARACTERS = frozenset(bytes(range(0x80, 0xFF)).decode("cp437") + LOW_GLYPHS + "⌂")
# Latin, Greek, Cyrillic, dashes, quotes and currencies: one cell wide and left to right in
# every terminal. An allow-list, because terminals disagree on the width of much of the rest.
_SINGLE_WIDTH_RANGES = (
    range(0x20, 0x530),
    range(0x1E00, 0x2000),
    range(0x2010, 0x2028),
    range(0x20A0, 0x20BF),
)
# Soft hyphens, joiners, the byte order mark, and the directional marks that phones insert.
_INVISIBLE_CHARACTERS = (
    "\xad\u200b\u200c\u200d\u200e\u200f\u202a\u202c\u2060\u2066\u2068\u2069\ufeff"
)
_SKIN_TONES = "".join(map(chr, range(0x1F3FB, 0x1F400)))
# U+F0B7 is Microsoft Word's bullet, in the private use area.
_SUBSTITUTIONS = {"\uf0b7": "•", "❤": "♥", "✓": "√", "✔": "√", "≠": "!=", "🙂": ":)", "🙁": ":("}
_SUBSTITUTIONS |= dict.fromkeys(_INVISIBLE_CHARACTERS + _SKIN_TONES, "")
_MIXED_FRACTION_PATTERN = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")


def is_displayable(char: str) -> bool:
    if char in CP437_CHARACTERS:
        return True
    return unicodedata.category(char)[0] in "LNPS" and any(
        ord(char) in span for span in _SINGLE_WIDTH_RANGES
    )


def normalize_text(text: str) -> str:
    """Replace each undisplayable character that has a close equivalent, such as a ligature."""
    return "".join(map(_substitute_character, unicodedata.normalize("NFC", text)))


def sanitize_text(text: str) -> str:
    """Normalize `text`, and replace each remaining undisplayable character with "?"."""
    return text if text.isascii() and text.isprintable() else _sanitize_text_cached(text)


@lru_cache(maxsize=2048)
def _sanitize_text_cached(text: str) -> str:
    return "".join(char if is_displayable(char) else "?" for char in normalize_text(text))


@lru_cache(maxsize=2048)
def _substitute_character(char: str) -> str:
    if char == " " or is_displayable(char):
        return char
    if char in _SUBSTITUTIONS:
        return _SUBSTITUTIONS[char]
    category = unicodedata.category(char)
    if category.startswith("M"):  # a combining mark that NFC did not compose
        return ""
    if category.startswith("Z"):  # a separator
        return " "
    if (compatibility_form := unicodedata.normalize("NFKC", char)) != char:
        return "".join(map(_substitute_character, compatibility_form))
    transliteration = anyascii(char) if category.startswith(("P", "S")) else ""
    is_emoji = len(transliteration) > 2 and transliteration[0] == transliteration[-1] == ":"
    return transliteration if transliteration and not is_emoji else char


def shorten(text: str, width: int) -> str:
    """Return `text`, truncated to end in ".." if it is longer than `width`."""
    return text if len(text) <= width else text[: max(0, width - 2)] + ".."[: max(0, width)]


def format_ordinal(number: int) -> str:
    is_teen = number % 100 in (11, 12, 13)
    suffix = "th" if is_teen else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{suffix}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def to_plain_text(text: str) -> str:
    """Normalize `text` to a single line for storage. Characters with no equivalent are kept.

    Symbols missing from CP437 are transliterated here, because rendering allows them only one cell.
    """
    text = normalize_text(_MIXED_FRACTION_PATTERN.sub(" ", text))
    return " ".join("".join(map(_transliterate_symbol, text)).split())


def to_emoji_shortcode(char: str) -> str:
    """Return the shortcode of an emoji, such as `:tada:`, or else `char` unchanged."""
    if unicodedata.category(char) == "So" and not is_displayable(char):
        return anyascii(char) or char
    return char


def _transliterate_symbol(char: str) -> str:
    if (
        char.isalpha()
        or not is_displayable(char)
        or (char in CP437_CHARACTERS and char not in "¼½")
    ):
        return char
    return transliteration if len(transliteration := anyascii(char)) > 1 else char
