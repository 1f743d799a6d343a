"""The pause that keeps a door's last screen visible until the caller presses a key."""

from doorserver.connection import Caller
from doorserver.hosting.key_translation import strip_terminal_reports

_MOVE_TO_LAST_ROW = b"\x1b[255;1H"


async def hold_last_screen(caller: Caller, timeout_seconds: float, *, supports_ansi: bool) -> None:
    """Show a prompt below the door's output, and wait up to `timeout_seconds` for a key."""
    key_detector = _KeyDetector(caller)
    key_name = "Enter" if caller.is_line_mode else "a key"
    prompt = f"Press {key_name} to continue.".encode()
    # Passthrough prevents a notice or a resize from redrawing the board's previous screen.
    with caller.passthrough_to(key_detector) as send_to_caller:
        send_to_caller(_MOVE_TO_LAST_ROW + prompt if supports_ansi else prompt + b"\r\n")
        await caller.wait_until(lambda: key_detector.has_key, timeout_seconds)


class _KeyDetector:
    """A `PassthroughTarget` that discards input, and records whether any of it was a key."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self.has_key = False

    def feed(self, data: bytes) -> None:
        # LF or NUL alone may be the second byte of the Enter that ended the door.
        is_enter_suffix = data in (b"\n", b"\0") and not self._caller.is_line_mode
        if strip_terminal_reports(data) and not is_enter_suffix:
            self.has_key = True
            self._caller.wake_reader()

    def set_write_paused(self, is_paused: bool) -> None:
        pass

    def show_notice(self, text: str) -> None:
        self._caller.show_notice(text)  # deferred until the next screen
