"""A caller's display: viewport selection, and delivery of the latest frame."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable

from doorserver.connection.keyboard import UnknownCommand, parse_command_line
from doorserver.connection.output import BaudRateThrottle, ByteSink, FrameWriter, NoticeQueue
from doorserver.terminal import keys
from doorserver.terminal.canvas import WIDTH, Canvas
from doorserver.terminal.charsets import Charset
from doorserver.terminal.drawing import wrap_text
from doorserver.terminal.key_decoder import Click
from doorserver.terminal.line_editor import LineEditor
from doorserver.ui import LEAVE_KEY, REPEAT_KEY, AnyFrame, FrameInfo, Presentation, Prompt, Viewport
from doorserver.ui.base import select_viewport
from doorserver.ui.presenter import Presenter
from doorserver.ui.speech import REPEAT_HINT, SpeechState

__all__ = ["ByteSink", "Display"]

# The minimum interval between redraws while a window is being resized.
RESIZE_DEBOUNCE_SECONDS = 0.1
# If a screen has not drawn for a new viewport within this time, its previous frame is shown.
STALE_FRAME_TIMEOUT_SECONDS = 1.0
# PuTTY's reply to byte 0x05, which is ♣. If it were decoded as keys, its P would play a card.
PUTTY_ANSWERBACK = b"PuTTY"
_REDRAW_KEYS = ("ctrl-l", "ctrl-r")


class Window(ABC):
    """A caller's window size and presentation preferences, which determine `viewport`.

    An override for this call takes precedence over the player's setting, and that over the client
    type.
    """

    def __init__(self) -> None:
        self.charset = Charset.ASCII
        self.size: tuple[int, int] | None = None  # columns and rows, if reported
        self.viewport = select_viewport(None, None, plain=True)
        self._preferred_presentation: Presentation | None = None
        self._words_override: bool | None = None
        self._is_mud_client = False
        self._is_debouncing = False
        self._pending_size: tuple[int, int] | None = None

    @property
    def _column_count(self) -> int | None:
        if self.size is None:
            return None
        columns, _ = self.size
        return columns

    def set_preferred_presentation(self, presentation: Presentation | None) -> None:
        """Apply the player's setting. None selects the presentation automatically."""
        self._preferred_presentation = presentation
        self._update_viewport()

    def set_words_override(self, enabled: bool | None = True) -> None:
        """Force words mode on or off for this call. If `enabled` is None, remove the override."""
        self._words_override = enabled
        self._update_viewport()

    def set_mud_client(self, mud_client: bool) -> None:
        """Record whether the client is a MUD client, for which words mode is the default."""
        self._is_mud_client = mud_client
        self._update_viewport()

    def set_size(self, size: tuple[int, int] | None) -> None:
        self._pending_size = size
        if size != self.size and not self._is_debouncing:
            self.size = size
            self._is_debouncing = True
            asyncio.get_running_loop().call_later(RESIZE_DEBOUNCE_SECONDS, self._apply_pending_size)
            self._update_viewport(force_redraw=True)

    @abstractmethod
    def _on_viewport_changed(self, previous_viewport: Viewport) -> None:
        """Invalidate the screen. On a forced redraw, `previous_viewport` may be unchanged."""

    def _update_viewport(self, force_redraw: bool = False) -> None:
        presentation = self._preferred_presentation
        if self._words_override or (presentation is None and self._is_mud_client):
            presentation = Presentation.WORDS
        if self._words_override is False and presentation is Presentation.WORDS:
            presentation = None
        previous_viewport = self.viewport
        self.viewport = select_viewport(self.size, presentation, self.charset is Charset.ASCII)
        if force_redraw or previous_viewport != self.viewport:
            self._on_viewport_changed(previous_viewport)

    def _apply_pending_size(self) -> None:
        self._is_debouncing = False
        self.set_size(self._pending_size)


class Display(Window):
    """A window that writes frames to `sink` without blocking.

    While writing is paused only the newest frame is retained, so a caller who does not read uses
    constant memory and delays no other caller.
    """

    def __init__(self, sink: ByteSink, on_invalidate: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self._sink = sink
        self._on_invalidate = on_invalidate
        self._is_mouse_enabled = True
        self._can_scroll = True
        self._sends_answerback = False
        self.is_echo_enabled = True  # false if the client echoes field input locally
        # Called before each frame is sent, and with None when output is suspended for passthrough.
        self.on_frame: Callable[[FrameInfo | None], None] | None = None
        self.is_stale = False  # the frame is for a previous viewport and must be redrawn
        self._presenter = Presenter()
        self._baud_throttle = BaudRateThrottle(sink.send)
        self._output = FrameWriter(sink, self._baud_throttle, self.charset, self._is_mouse_enabled)
        self._notices: NoticeQueue | None = None
        self._speech_state: SpeechState | None = None  # None unless in words mode
        self._keys_typed_while_hidden = ""  # the last few, to detect "words"
        self._is_write_paused = False
        self._is_suspended = False
        self._is_closed = False

    @property
    def frame(self) -> Canvas | None:
        """The canvas on the screen, or None in words mode."""
        return self._presenter.canvas

    @property
    def prompt(self) -> Prompt | None:
        return self._presenter.prompt

    @property
    def is_sending(self) -> bool:
        """Whether the last frame is still being sent."""
        return self._baud_throttle.is_sending or self._is_write_paused

    def disable_scrolling(self) -> None:
        """Draw plain ASCII frames at a fixed position, for a client that maps clicks to them."""
        self._can_scroll = False
        self._reset_output()

    def configure_output(self, charset: Charset, *, baud: int = 0, mouse: bool = True) -> None:
        if baud != self._baud_throttle.baud:
            self._baud_throttle.stop()
            self._baud_throttle.baud = baud
        if self._sends_answerback and charset is Charset.CP437_SUITS:
            charset = Charset.CP437
        if (charset, mouse) != (self.charset, self._is_mouse_enabled):
            self.charset = charset
            self._is_mouse_enabled = mouse
            self._reset_output()
            self._update_viewport(force_redraw=True)

    # Frames

    def show_frame(self, frame: AnyFrame) -> None:
        self.is_stale = False
        self._presenter.set_frame(frame, self.viewport, self.size)
        self._send_frame(is_key_response=True)

    def update_field(self, editor: LineEditor, hint: str | None = None) -> bool:
        """Show the text of `editor` in the open field, and `hint` beside it unless it is None.

        The rest of the screen is unchanged. Return False if `show_frame` must be called instead.
        """
        if self.is_stale or not self._presenter.update_field(editor, hint, self.viewport):
            return False
        self._send_frame(is_key_response=True)
        return True

    def invalidate_screen(self) -> None:
        """Make the next frame be sent in full."""
        self._output.invalidate_screen()
        if self._speech_state:
            self._speech_state.is_repeat_requested = True

    def redraw_screen(self) -> None:
        """Send the current frame in full now."""
        self.invalidate_screen()
        self._send_frame()

    def send_raw_and_redraw(self, data: bytes) -> None:
        """Send `data` that may overwrite the screen, such as a probe, and then redraw."""
        self._baud_throttle.stop()
        self._sink.send(data)
        if self.frame:
            self.redraw_screen()

    def show_notice(self, text: str) -> None:
        """Queue `text` to overlay the screen for a few seconds, or to be output in words mode."""
        self._notices = self._notices or NoticeQueue(self._on_notice_expired)
        is_first = not self._notices.pending
        self._notices.add(text, None if self.viewport.words else self.viewport.width)
        if is_first:
            self._send_frame()

    def reject_key(self, key: str) -> None:
        """Report an unused `key` in words mode, where its lack of effect is not visible."""
        if self._speech_state and self._speech_state.pending_key:
            self._speech_state.pending_key = ""
            self.show_notice(f"{key.upper().strip() or 'Space'} does nothing here. {REPEAT_HINT}")

    def resolve_command(self, line: str) -> str | UnknownCommand | None:
        """Resolve a typed `line` against the frame's keys. A canvas may accept unlisted keys."""
        presenter = self._presenter
        is_exhaustive = not (presenter.is_hidden or isinstance(presenter.frame, Canvas | None))
        return parse_command_line(
            line, presenter.build_frame_info(self.viewport).keys, is_exhaustive=is_exhaustive
        )

    def filter_input(self, key: str | Click) -> str | None:
        """Return the screen's key for a key or click, or None if the display consumed it."""
        presenter = self._presenter
        if isinstance(key, Click):
            if not (presenter.canvas and (clicked_key := presenter.canvas.find_key_at(*key))):
                return None
            key = clicked_key
        if key in _REDRAW_KEYS or (
            key == REPEAT_KEY and self.viewport.words and not presenter.prompt
        ):
            self.redraw_screen()
        elif presenter.is_hidden:
            return self._filter_key_while_hidden(key.lower())
        elif presenter.pages and presenter.handle_page_key(key.lower()):
            self._send_frame()
        elif self._speech_state is None:
            return key
        else:
            follows_words_command = self._keys_typed_while_hidden == Presentation.WORDS
            self._keys_typed_while_hidden = ""
            self._speech_state.pending_key = key
            return None if follows_words_command and key == keys.ENTER else key
        return None

    # Connection state

    def strip_answerback(self, data: bytes) -> bytes:
        """Remove PuTTY's answerback from `data`, and send suits as letters once it is seen."""
        if self.charset is Charset.CP437_SUITS and PUTTY_ANSWERBACK in data:
            self._sends_answerback = True
            self.configure_output(
                self.charset, baud=self._baud_throttle.baud, mouse=self._is_mouse_enabled
            )
        return data.replace(PUTTY_ANSWERBACK, b"") if self._sends_answerback else data

    def set_write_paused(self, is_paused: bool) -> None:
        self._is_write_paused = is_paused
        if is_paused:
            self._baud_throttle.stop()
        self._send_frame()

    def suspend_output(self) -> None:
        """Release the terminal to another program. Notices stay queued until `resume_output`."""
        if self._notices:
            self._notices.cancel_timer()
        self._reset_output()
        self._is_suspended = True
        self._presenter = Presenter()
        self._speech_state = self._speech_state and SpeechState()
        if self.on_frame:
            self.on_frame(None)

    def resume_output(self) -> None:
        self._is_suspended = False

    def close(self, disconnect_message: str) -> None:
        """Restore the terminal, print `disconnect_message` below the screen, and close the sink."""
        if self._is_closed:
            return
        if self._presenter.speech:
            self.set_write_paused(False)
        self._is_closed = True
        if self._notices:
            self._notices.cancel_timer()
        self._output.restore_terminal(None if self.is_stale else self.frame)
        columns = self._column_count
        width = min(WIDTH, columns - 1) if columns else WIDTH
        for line in wrap_text(disconnect_message, width):
            self._sink.send(self.charset.encode_text(line) + b"\r\n")
        self._sink.close()

    def _reset_output(self) -> None:
        self._output.restore_terminal()
        self._output = FrameWriter(
            self._sink, self._baud_throttle, self.charset, self._is_mouse_enabled, self._can_scroll
        )

    def _on_viewport_changed(self, previous_viewport: Viewport) -> None:
        """Mark the frame as stale, and wake the screen to draw for the new viewport."""
        if previous_viewport.words != self.viewport.words:
            self._reset_output()
            self._speech_state = SpeechState() if self.viewport.words else None
        elif not self.viewport.plain:
            self._output.invalidate_screen()
        if (frame := self._presenter.frame) is not None:
            self.is_stale = True
            self._on_invalidate()
            asyncio.get_running_loop().call_later(
                STALE_FRAME_TIMEOUT_SECONDS, self._show_if_stale, frame
            )

    def _show_if_stale(self, frame: AnyFrame) -> None:
        if self.is_stale and frame is self._presenter.frame:
            self.show_frame(frame)

    def _filter_key_while_hidden(self, key: str) -> str | None:
        """Handle `key` while the window is too small: it can only leave a game or spell "words".

        `filter_input` discards an Enter that follows "words", so that it does not make a move.
        """
        typed_keys = self._keys_typed_while_hidden + key
        self._keys_typed_while_hidden = typed_keys[-len(Presentation.WORDS) :]
        if self._keys_typed_while_hidden == Presentation.WORDS:
            self.set_words_override()
        is_leaving = key in ("q", keys.ESCAPE, LEAVE_KEY) and self.frame and self.frame.keys
        return LEAVE_KEY if is_leaving else None

    def _on_notice_expired(self) -> None:
        if (self._notices and self._notices.pending) or not self.viewport.plain:
            self._send_frame()

    def _send_frame(self, is_key_response: bool = False) -> None:
        if self._is_write_paused or self.is_stale or self._is_closed or self._is_suspended:
            return
        if frame := self._presenter.canvas:
            if self._notices and self._notices.pending:
                frame = self._notices.render_overlay(frame)
            if self.on_frame:
                self.on_frame(self._presenter.build_frame_info(self.viewport, canvas=frame))
            self._output.write_frame(frame)
        elif self._speech_state and (speech := self._presenter.speech):
            self._send_speech(
                self._speech_state.select_new_sentences(speech, is_key_response=is_key_response),
                speech.prompt,
            )

    def _send_speech(self, sentences: list[str], prompt: Prompt | None) -> None:
        if self._notices:
            sentences += self._notices.pop_all()
        if self.on_frame:
            self.on_frame(self._presenter.build_frame_info(self.viewport, tuple(sentences)))
        if prompt and not self.is_echo_enabled:
            prompt = prompt._replace(text="")
        # A MUD client wraps lines itself, and its triggers match whole lines.
        self._output.write_sentences(
            sentences, prompt, None if self._is_mud_client else self._column_count
        )
