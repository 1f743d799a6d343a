"""The editor for a note to the sysop.

Only a command closes it, so that text typed after an empty or final line cannot reach a menu.
"""

from doorserver.screens.common import show_message
from doorserver.screens.form import CANCEL_KEY, read_line
from doorserver.screens.player_session import PlayerSession
from doorserver.services.handshake import DraftKind
from doorserver.terminal import colours as c
from doorserver.terminal.line_editor import LineEditor
from doorserver.ui import Field, Key, Message, Panel, Screen, Stack, Text, TextArea
from doorserver.utils.errors import RequestError

NOTE_MAX_LINES = 12
NOTE_LINE_WIDTH = 68
# A limit per player, so that one player's notes cannot crowd out the others'.
MAX_UNREAD_NOTES = 10
SEND_COMMAND = "/s"

_TITLE = "NOTE TO THE SYSOP"
_VISIBLE_LINE_COUNT = 7  # completed lines above the open one
_PANEL_WIDTH = NOTE_LINE_WIDTH + 5
_PANEL_ROWS = _VISIBLE_LINE_COUNT + 3
_INSTRUCTIONS = Text(
    f"Write up to {NOTE_MAX_LINES} lines. To send, type {SEND_COMMAND} on a line of its own.",
    c.WHITE,
)
_KEYS = (
    Key("Enter", "next line", spoken=""),
    Key(SEND_COMMAND, "send", spoken="slash S"),
    CANCEL_KEY,
)
_FULL_MESSAGE = Message.bad(f"The note is full. {SEND_COMMAND} and Enter sends this much.")


class _NoteEditor:
    """A note's completed lines, and the editor of its open line.

    A line ends in a space unless it was wrapped inside a word. An empty one separates paragraphs.
    """

    def __init__(self, session: PlayerSession, draft_text: str) -> None:
        self._session = session
        *lines, open_line = draft_text.split("\n")
        self._lines = [
            LineEditor.from_keys(NOTE_LINE_WIDTH + 1, line).text for line in lines[:NOTE_MAX_LINES]
        ]
        self._open_line(open_line[:NOTE_LINE_WIDTH])

    def format_draft(self) -> str:
        return "\n".join([*self._lines, self._editor.text])

    async def read_text(self) -> str:
        """Return the note, with an empty line between paragraphs. It is empty if cancelled."""
        is_wrapped = False
        while True:
            try:
                line = await read_line(
                    self._session.caller, self._build_screen, self._editor, submit_when_full=True
                )
            except RequestError:  # one key expanded to several characters, which did not fit
                line = self._editor.text
            if line is None:
                return ""
            if line.strip().lower() == SEND_COMMAND:
                return self._join_paragraphs()
            if len(line) > NOTE_LINE_WIDTH:
                space_index = line.rfind(" ", 1)
                wrap_index = NOTE_LINE_WIDTH if space_index == -1 else space_index + 1
                self._add_line(line[:wrap_index])
                self._open_line("" if self._is_full else line[wrap_index:])
                is_wrapped = True
                continue
            if line.strip():
                self._add_line(f"{line} ")
            elif self._lines and self._lines[-1] and not is_wrapped:
                self._add_line("")
            self._open_line("")
            is_wrapped = False

    @property
    def _is_full(self) -> bool:
        return len(self._lines) == NOTE_MAX_LINES

    def _add_line(self, line: str) -> None:
        if not self._is_full:
            self._lines.append(line)

    def _open_line(self, text: str) -> None:
        # One character beyond the line's width triggers the wrap.
        self._editor = LineEditor.from_keys(NOTE_LINE_WIDTH + 1, text)

    def _join_paragraphs(self) -> str:
        paragraphs = "".join(line or "\n" for line in self._lines).split("\n")
        return "\n\n".join(" ".join(words) for words in map(str.split, paragraphs) if words)

    def _build_screen(self) -> Screen:
        label = "Command:" if self._is_full else f"Line {len(self._lines) + 1}:"
        text_area = TextArea(
            self._lines[-_VISIBLE_LINE_COUNT:], Field.from_editor(label, self._editor)
        )
        body = [
            Stack([_INSTRUCTIONS], width=_PANEL_WIDTH),
            Panel("", [text_area], _PANEL_WIDTH, _PANEL_ROWS, spaced=True),
        ]
        message = _FULL_MESSAGE if self._is_full else Message()
        return Screen(_TITLE, "", self._session.handle, body, message, _KEYS, middle=True)


async def run_note_editor(session: PlayerSession, draft_text: str = "") -> None:
    """Read a note, starting from the `draft_text` of an interrupted call, and send it."""
    session.set_activity("Writing to the sysop")
    caller = session.caller
    if await session.messages_api.count_unread_notes() >= MAX_UNREAD_NOTES:
        await show_message(
            caller, _TITLE, f"The sysop has not read your last {MAX_UNREAD_NOTES} notes yet."
        )
        return
    editor = _NoteEditor(session, draft_text)
    with session.track_draft(DraftKind.NOTE, editor.format_draft):
        text = await editor.read_text()
    if text:
        await session.messages_api.send_note(text)
        await show_message(caller, _TITLE, "Thank you. Your note has been sent to the sysop.")
