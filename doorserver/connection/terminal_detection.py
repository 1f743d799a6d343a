"""Detection of a caller's terminal, and selection of its charset."""

import re

from doorserver.connection.display import Display
from doorserver.terminal.charsets import (
    Charset,
    CharsetProbe,
    ProbeQuery,
    infer_charset,
    is_bbs_terminal,
    is_mud_client,
    is_syncterm,
    select_single_byte_charset,
)
from doorserver.terminal.key_decoder import KeyDecoder

_CURSOR_REPORT_PATTERN = re.compile(rb"\x1b\[\d+;\d+R")
_SINGLE_BYTE_CHARSETS = (Charset.CP437, Charset.CP437_SUITS)


class TerminalDetector:
    """The source of the charset and keyboard settings of `display` and `decoder`.

    It combines the transport's information, the probe's replies and the player's preferences.
    """

    def __init__(self, display: Display, decoder: KeyDecoder) -> None:
        self._display = display
        self._decoder = decoder
        self._probe = CharsetProbe(charset=Charset.ASCII)
        self.terminal_type = ""
        self._has_probe_started = False
        self._is_utf8_only = False
        self._fallback_charset: Charset | None = None
        self._preferred_charset: Charset | None = None
        self._baud = 0
        self._is_mouse_enabled = True
        self.is_input_utf8 = True

    @property
    def pending_query(self) -> ProbeQuery | None:
        """The probe query that awaits a reply."""
        return self._probe.pending_query

    @property
    def detected_charset(self) -> Charset:
        """The probe's result, or the best estimate while the probe is incomplete."""
        if self._probe.charset:
            return self._probe.charset
        if self.pending_query is ProbeQuery.ENCODING:
            return self._fallback_charset or infer_charset(self.terminal_type)
        if self._fallback_charset in _SINGLE_BYTE_CHARSETS:
            return self._fallback_charset
        return select_single_byte_charset(self.terminal_type)

    def set_terminal_type(self, terminal_type: str) -> None:
        """Apply `terminal_type`, which on a slow connection may arrive after the first screen."""
        self.terminal_type = terminal_type
        self._display.set_mud_client(is_mud_client(terminal_type))
        if is_mud_client(terminal_type):
            # A MUD client would forward the probe to the terminal that it runs in.
            self._probe = CharsetProbe(charset=Charset.ASCII)
        if self._has_probe_started:
            self.apply_configuration()

    def start_probe(
        self, known_charset: Charset | None, fallback_charset: Charset | None, *, is_utf8_only: bool
    ) -> None:
        """Start probing, from the transport's `known_charset` if there is one.

        `fallback_charset` is the sysop's setting for terminals that do not reply.
        """
        self._has_probe_started = True
        self._fallback_charset = fallback_charset or known_charset
        self._is_utf8_only = is_utf8_only
        if known_charset in _SINGLE_BYTE_CHARSETS:
            # A drop file does not specify whether the terminal has suit glyphs.
            self._probe = CharsetProbe(ProbeQuery.GLYPHS)
        elif known_charset or is_mud_client(self.terminal_type):
            self._probe = CharsetProbe(charset=known_charset or Charset.ASCII)
        else:
            self._probe = CharsetProbe(ProbeQuery.ENCODING)
        self._send_query()

    def handle_cursor_report(self, column: int) -> None:
        self._probe.handle_cursor_report(column)
        self.apply_configuration()
        self._send_query()

    def strip_late_cursor_report(self, data: bytes) -> bytes:
        """Remove a pending probe reply from passthrough input `data`, which ends the probe."""
        if self.pending_query and _CURSOR_REPORT_PATTERN.search(data):
            self._probe = CharsetProbe(charset=self.detected_charset)
            return _CURSOR_REPORT_PATTERN.sub(b"", data, 1)
        return data

    def set_preferences(self, charset: Charset | None, baud: int, mouse: bool) -> None:
        self._preferred_charset = charset
        self._baud = baud
        self._is_mouse_enabled = mouse
        self.apply_configuration()

    def apply_configuration(self) -> None:
        terminal_type = self.terminal_type
        detected = self.detected_charset
        charset = self._preferred_charset or detected
        if self._is_utf8_only and charset is not Charset.ASCII:
            charset = Charset.UTF8
        elif charset is Charset.CP437 and detected is Charset.CP437_SUITS:
            charset = Charset.CP437_SUITS
        self._display.configure_output(charset, baud=self._baud, mouse=self._is_mouse_enabled)
        # ASCII output does not imply an input encoding, so the detected one is used.
        input_charset = detected if charset is Charset.ASCII else charset
        self.is_input_utf8 = input_charset not in _SINGLE_BYTE_CHARSETS
        self._decoder.set_utf8(self.is_input_utf8)
        has_control_glyphs = self._probe.supports_control_glyphs or detected is Charset.CP437_SUITS
        self._decoder.has_keypad_mode = not has_control_glyphs
        # Glyphs alone are not enough: a BBS may convert them for an xterm, whose Backspace is 0x7F.
        if is_syncterm(terminal_type) or (has_control_glyphs and is_bbs_terminal(terminal_type)):
            self._decoder.del_is_delete = True

    def _send_query(self) -> None:
        if self.pending_query and self._preferred_charset is not Charset.ASCII:
            self._display.send_raw_and_redraw(self.pending_query.value)
