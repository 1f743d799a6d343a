"""Output character sets, and their detection from the terminal type or by probing.

The probe writes test bytes and requests the cursor position. The terminal type is only a hint, used
when the probe gets no reply.
"""

import unicodedata
from enum import Enum, StrEnum

from anyascii import anyascii

from doorserver.terminal.text import ARROWS, SUITS
from doorserver.utils.files import decode_text

# Excludes plain `ansi`, which Qodem also reports, because Qodem has no club glyph.
_SUIT_GLYPH_TERMINALS = (
    "syncterm",
    "ansi-bbs",
    "ansi-256color",
    "netrunner",
    "icy",
    "magiterm",
    "mtelnet",
)
_BBS_TERMINALS = (*_SUIT_GLYPH_TERMINALS, "ansi", "pcansi", "qodem")
_UNICODE_TERMINALS = ("xterm", "screen", "tmux", "rxvt", "linux", "putty", "alacritty", "foot")
_MUD_CLIENTS = (
    *("atlantis", "axmud", "beip", "blightmud", "blowtorch", "cmud", "kildclient", "mudlet"),
    *("mudrammer", "mushclient", "potato", "tintin", "tinyfugue", "vipmud", "wintin", "zmud"),
)


def is_teletype(terminal_type: str) -> bool:
    return terminal_type.lower() in ("", "dumb", "unknown", "network")


def is_unicode_terminal(terminal_type: str) -> bool:
    return terminal_type.lower().startswith(_UNICODE_TERMINALS)


def is_bbs_terminal(terminal_type: str) -> bool:
    return terminal_type.lower().startswith(_BBS_TERMINALS)


def supports_suit_glyphs(terminal_type: str) -> bool:
    return terminal_type.lower().startswith(_SUIT_GLYPH_TERMINALS)


def is_syncterm(terminal_type: str) -> bool:
    return terminal_type.lower().startswith("syncterm")


def is_mud_client(terminal_type: str) -> bool:
    return terminal_type.lower().startswith(_MUD_CLIENTS)


# Telnet's limit, applied to every transport.
MAX_TERMINAL_TYPE_LENGTH = 40


class Charset(StrEnum):
    UTF8 = "utf-8"
    # Bytes 0x03 to 0x06 are suit glyphs in BBS terminals, but 0x05 triggers PuTTY's answerback.
    CP437 = "cp437"
    CP437_SUITS = "cp437-suits"
    ASCII = "ascii"  # and no escape codes

    def encode_text(self, text: str) -> bytes:
        if self is Charset.UTF8:
            return text.encode()
        if text.isascii():
            return text.encode("ascii")
        return text.translate(_ENCODING_TABLES[self]).encode("latin-1")


def sanitize_terminal_type(text: str) -> str:
    """Truncate `text`, and remove spaces and all but printable ASCII, for safe display."""
    return "".join(char for char in text if " " < char < "\x7f")[:MAX_TERMINAL_TYPE_LENGTH]


def select_single_byte_charset(terminal_type: str) -> Charset:
    return Charset.CP437_SUITS if supports_suit_glyphs(terminal_type) else Charset.CP437


def infer_charset(terminal_type: str) -> Charset:
    """Return the most likely charset for a `terminal_type` that did not answer the probe."""
    if is_teletype(terminal_type):
        return Charset.ASCII
    return (
        Charset.UTF8
        if is_unicode_terminal(terminal_type)
        else select_single_byte_charset(terminal_type)
    )


def decode_dos_text(data: bytes) -> str:
    """Decode a DOS text file: as CP437, unless it was saved as UTF-8 or UTF-16."""
    text = decode_text(data, ("utf-8", "utf-8-sig", "utf-16", "cp437"))
    cp437_text = text.translate(_BLOCK_PAIRS)
    return cp437_text if cp437_text.encode("cp437", "ignore") == data else text


# Some pairs of CP437 block characters, such as █▓, are also valid UTF-8 for an undisplayable
# letter. This table maps those letters back to the pairs.
_BLOCK_PAIRS = {code: chr(code).encode().decode("cp437") for code in range(0x530, 0x800)}
# The other low glyphs are never sent as raw bytes, which include ZMODEM's start signal.
_ASCII_FALLBACKS = dict(
    zip("☺☻◘○◙♂♀♪♫☼↕‼¶§▬↨↑↓→←∟↔⌂", "oo#o#o+dd*|!PS=|^v><L-^", strict=True)
) | dict(
    zip(
        SUITS + ARROWS + "█▓▒░▀▄▌▐■─═≡│║·∙•«»‘’“”–—…×÷≥≤°√£€©®±",
        "HDCS" + "><^v" + '###:",||#-==||...<>\'\'""--.x/><ovLEcR+',
        strict=True,
    )
)


def _get_ascii_fallback(char: str) -> str:
    if char in _ASCII_FALLBACKS:
        return _ASCII_FALLBACKS[char]
    if unicodedata.name(char, "").startswith("BOX DRAWINGS"):
        return "+"
    transliteration = anyascii(char)
    return (
        transliteration[0]
        if len(transliteration) == 1 or (transliteration and char.isalpha())
        else "?"
    )


class _EncodingTable(dict[int, str]):
    """A lazily populated `str.translate` table from code points to Latin-1 encoded bytes."""

    def __init__(self, codec: str, overrides: dict[int, str] | None = None) -> None:
        super().__init__(overrides or {})
        self._codec = codec

    def __missing__(self, code: int) -> str:
        byte = chr(code).encode(self._codec, "ignore").decode("latin-1")
        self[code] = byte or _get_ascii_fallback(chr(code))
        return self[code]


_ENCODING_TABLES = {
    Charset.ASCII: _EncodingTable("ascii"),
    Charset.CP437: _EncodingTable("cp437"),
    Charset.CP437_SUITS: _EncodingTable(
        "cp437", dict(zip(map(ord, SUITS + ARROWS), "\3\4\5\6\x10\x11\x1e\x1f", strict=True))
    ),
}


class ProbeQuery(Enum):
    # Advances the cursor by one column in UTF-8, and by three in a single-byte charset.
    ENCODING = b"\x1b[H\xe2\x94\x80\x1b[6n"
    # Three suits and four arrows, which only BBS terminals display. They follow a device attributes
    # request, which SyncTERM answers even through a BBS.
    GLYPHS = b"\x1b[c\x1b[H\x03\x04\x06\x10\x11\x1e\x1f\x1b[6n"
    # The club byte triggers PuTTY's answerback, so it is sent only if GLYPHS succeeded. Qodem
    # displays those glyphs, but not the club.
    CLUB = b"\x1b[H\x05\x1b[6n"


class CharsetProbe:
    """A state machine of up to three queries, each selected by the previous reply.

    A late reply is still accepted.
    """

    __slots__ = ("charset", "pending_query", "supports_control_glyphs")

    def __init__(
        self, first_query: ProbeQuery | None = None, charset: Charset | None = None
    ) -> None:
        self.pending_query = first_query  # sent, but not yet answered
        self.charset = charset  # None until detection is complete
        self.supports_control_glyphs = False

    def handle_cursor_report(self, column: int) -> None:
        """Advance the probe, given the 1-based cursor `column` reported for the pending query."""
        match self.pending_query, column:
            case ProbeQuery.ENCODING, 2:
                self.pending_query = None
                self.charset = Charset.UTF8
            case ProbeQuery.ENCODING, _:
                self.pending_query = ProbeQuery.GLYPHS
            case ProbeQuery.GLYPHS, 8:
                self.pending_query = ProbeQuery.CLUB
                self.supports_control_glyphs = True
            case ProbeQuery.CLUB, 2:
                self.pending_query = None
                self.charset = Charset.CP437_SUITS
            case ProbeQuery.GLYPHS | ProbeQuery.CLUB, _:
                self.pending_query = None
                self.charset = Charset.CP437
