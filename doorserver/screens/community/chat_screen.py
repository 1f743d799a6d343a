"""The chat room screen, and the widget that shows its history and participants."""

import textwrap
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from zoneinfo import ZoneInfo

from doorserver.community.chat import ChatMessage
from doorserver.connection import FieldKind
from doorserver.db.cached_queries import SCREEN_REFRESH_SECONDS
from doorserver.screens.common import format_short_date
from doorserver.screens.form import QUIT_COMMAND
from doorserver.screens.player_session import PlayerSession
from doorserver.services.handshake import DraftKind
from doorserver.terminal import colours as c, keys
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.line_editor import LineEditor
from doorserver.terminal.text import format_count, sanitize_text
from doorserver.ui import (
    REPEAT_KEY,
    CachedWidget,
    Columns,
    Field,
    Key,
    LayoutConstraints,
    Message,
    Panel,
    Screen,
    Sentence,
    SpeechLines,
    Text,
    Viewport,
    Widget,
)
from doorserver.ui.base import NARROW_WIDTH, render_paragraph, stack_canvases
from doorserver.utils.errors import RequestError, StorageError

ACTION_PREFIX = "/me "
# Few rows, because a teletype reprints all of them for each new message.
PLAIN_ROWS = 8

_WIDE_ROWS = 17
_HISTORY_WIDTH = 59
_NAMES_WIDTH = 15
_PANEL_BORDER_COLUMNS = 4
_NARROW_NON_HISTORY_ROWS = 3  # the panel's border and the input field
_PARTICIPANT_LABEL_WIDTH = 20  # reserved for "Here (N): " and "and N others"
_SPOKEN_PARTICIPANTS_WIDTH = 128  # about eight handles
_TIMESTAMP_WIDTH = len("12:00 ")
_NAME_INKS = (c.LIGHT_CYAN, c.LIGHT_GREEN, c.PINK, c.YELLOW, c.LIGHT_RED, c.LIGHT_BLUE)
_EMPTY_HISTORY_TEXT = "Nobody has spoken yet. Say hello."
_QUIT_COMMANDS = (QUIT_COMMAND, "/quit")
_SCROLL_STEPS = {keys.UP: 1, keys.DOWN: -1, keys.PAGE_UP: PLAIN_ROWS, keys.PAGE_DOWN: -PLAIN_ROWS}
# The number of earlier messages that words mode speaks on entry, and on a repeat request.
_INITIAL_SPOKEN_COUNT = 3
_REPEATED_SPOKEN_COUNT = 12


@dataclass(frozen=True, slots=True)
class ChatView(Widget):
    """The chat history and the participant list, sized to the available rows."""

    messages: tuple[ChatMessage, ...]
    participants: Sequence[str]
    handle: str
    timezone: str
    scroll_offset: int  # rows scrolled back from the latest message
    spoken_messages: Sequence[ChatMessage]  # the messages that words mode speaks

    def compute_max_scroll_offset(self, viewport: Viewport) -> int:
        constraints = LayoutConstraints(
            viewport.width - 2, viewport.height // 2, viewport.plain, viewport.narrow
        )
        return max(0, self._render_history(constraints).height - self._get_row_count(constraints))

    def draw(self, room: LayoutConstraints) -> Canvas:
        title = "Earlier" if self.scroll_offset else "The room"
        if room.narrow or room.plain:
            return self._render_stacked(room, title)
        history = _CanvasWidget(self._render_visible_history(room, _WIDE_ROWS))
        participants = _build_participants_panel(tuple(self.participants), self.handle)
        return Columns([Panel(title, [history]), participants], [_HISTORY_WIDTH]).draw(room)

    def words(self) -> SpeechLines:
        yield from Text(self._format_participants(_SPOKEN_PARTICIPANTS_WIDTH)).words()
        if not self.messages:
            yield _EMPTY_HISTORY_TEXT
        for message in self.spoken_messages:
            yield Sentence(_format_message(message).removeprefix("* "), scope=message)

    def _render_stacked(self, constraints: LayoutConstraints, title: str) -> Canvas:
        """Render the participants above the history, for a narrow or plain screen."""
        line_count = 2 if constraints.narrow else 1
        names = self._format_participants(constraints.width * line_count - _PARTICIPANT_LABEL_WIDTH)
        participants = render_paragraph(constraints.width, names, c.CYAN)
        available_rows = constraints.body_height - participants.height - _NARROW_NON_HISTORY_ROWS
        row_count = min(self._get_row_count(constraints), available_rows)
        history = self._render_visible_history(constraints, row_count)
        if constraints.narrow:
            history = Panel(title, [_CanvasWidget(history)]).draw(constraints)
        return stack_canvases(constraints.width, [participants, history])

    def _format_participants(self, max_width: int) -> str:
        """List the handles that fit in `max_width` columns (at least one), and count the rest."""
        handles: list[str] = []
        for handle in self.participants:
            if handles and len(", ".join([*handles, handle])) > max_width:
                break
            handles.append(handle)
        omitted_count = len(self.participants) - len(handles)
        suffix = f" and {format_count(omitted_count, 'other')}" if omitted_count else ""
        return f"Here ({len(self.participants):,}): {', '.join(handles)}{suffix}"

    def _get_row_count(self, constraints: LayoutConstraints) -> int:
        if constraints.plain:
            return PLAIN_ROWS
        return constraints.body_height if constraints.narrow else _WIDE_ROWS

    def _render_history(self, constraints: LayoutConstraints) -> Canvas:
        if constraints.narrow or constraints.plain:
            width = constraints.width
        else:
            width = _HISTORY_WIDTH - _PANEL_BORDER_COLUMNS
        return _render_messages(self.messages, self.timezone, width)

    def _render_visible_history(self, constraints: LayoutConstraints, row_count: int) -> Canvas:
        history = self._render_history(constraints)
        if not history.rows:
            history = render_paragraph(len(_EMPTY_HISTORY_TEXT), _EMPTY_HISTORY_TEXT, c.CYAN)
        end_index = max(row_count, history.height - self.scroll_offset)
        visible_rows = history.rows[:end_index][-row_count:]
        canvas = Canvas(history.width, row_count - len(visible_rows))
        canvas.rows += visible_rows
        return canvas


@dataclass(frozen=True, slots=True)
class _CanvasWidget(Widget):
    canvas: Canvas

    def draw(self, room: LayoutConstraints) -> Canvas:
        return self.canvas


async def run_chat(session: PlayerSession, draft_text: str = "") -> None:
    """Run the chat room screen, with `draft_text` in its field, until the player leaves it."""
    caller = session.caller
    chat = session.services.chat
    editor = LineEditor.from_keys(session.settings.limits.chat_line_length, draft_text)
    message = Message()
    scroll_offset = 0
    has_rendered = False
    rendered_content: tuple[ChatView, Message, Viewport] | None = None
    with (
        chat.join_room(session.online_player, session.handle),
        session.track_draft(DraftKind.CHAT, lambda: editor.text),
    ):
        history = await chat.history.get(caller.wake_reader)
        unspoken_messages = set(history[:-_INITIAL_SPOKEN_COUNT])
        while True:
            if not (has_rendered and caller.has_pending_keys):
                view = await _load_chat_view(session, scroll_offset, unspoken_messages)
                history = view.messages
                if scroll_offset:
                    scroll_offset = min(
                        scroll_offset, view.compute_max_scroll_offset(caller.viewport)
                    )
                content = (view, message, caller.viewport)
                counter = _format_counter(session, editor)
                if content != rendered_content or not caller.display.update_field(editor, counter):
                    caller.show_frame(_build_screen(session, view, editor, message))
                    rendered_content = content
                has_rendered = True
            key = await caller.read_key(SCREEN_REFRESH_SECONDS, FieldKind.LINE)
            command = editor.text.strip().lower() if key == keys.ENTER else None
            if key == keys.ESCAPE or command in _QUIT_COMMANDS:
                return
            if command == REPEAT_KEY and caller.viewport.words:
                editor = LineEditor(editor.max_length)
                unspoken_messages = set(history[:-_REPEATED_SPOKEN_COUNT])
                caller.display.invalidate_screen()
            elif key == keys.ENTER:
                editor, message = await _send_message(session, editor)
                scroll_offset = 0
            elif key in _SCROLL_STEPS:
                scroll_offset = max(0, scroll_offset + _SCROLL_STEPS[key])
            elif key:
                editor.handle_key(key)


async def _load_chat_view(
    session: PlayerSession, scroll_offset: int, unspoken_messages: set[ChatMessage]
) -> ChatView:
    caller = session.caller
    chat = session.services.chat
    online_list = await session.services.online_list.get(caller.wake_reader)
    participants = chat.list_participants(online_list)
    history = await chat.history.get(caller.wake_reader)
    spoken_messages = []
    if caller.viewport.words:
        spoken_messages = [message for message in history if message not in unspoken_messages]
    timezone = session.settings.board.timezone
    return ChatView(history, participants, session.handle, timezone, scroll_offset, spoken_messages)


async def _send_message(session: PlayerSession, editor: LineEditor) -> tuple[LineEditor, Message]:
    """Post the text in `editor`, and return the next editor and the message to show.

    If the text is not posted, the returned editor still contains it.
    """
    text = editor.text.strip()
    if editor.has_overflowed:
        warning = f"Only {editor.max_length:,} characters fit in a line. Enter sends this much."
        return LineEditor(editor.max_length, text=editor.text), Message.bad(warning)
    if text.startswith("/") and text[1:2].isalpha() and not text.startswith(ACTION_PREFIX):
        return editor, Message.bad("The commands are /me and /q, as in: /me waves")
    try:
        if text:
            await session.services.chat.post_message(session.player_id, text)
    except StorageError:
        return editor, Message.bad("The board cannot take that just now. Enter tries again.")
    except RequestError as error:
        return editor, Message.bad(str(error))
    return LineEditor(editor.max_length), Message()


def _build_screen(
    session: PlayerSession, chat_view: ChatView, editor: LineEditor, message: Message
) -> Screen:
    is_plain = session.caller.is_plain
    return Screen(
        "CHAT",
        session.settings.board.name,
        session.handle,
        [chat_view, Field.from_editor("Say:", editor, hint=_format_counter(session, editor))],
        message,
        [
            Key("Enter", "send", spoken=""),
            Key("Up/Down", "history", spoken=""),
            Key("/me", "act", spoken="slash me"),
            Key(QUIT_COMMAND if is_plain else "Esc", "leave", keys.ESCAPE, spoken="slash Q"),
        ],
    )


def _format_counter(session: PlayerSession, editor: LineEditor) -> str:
    if session.caller.is_plain:
        return ""
    counter_width = len(f"{editor.max_length}/{editor.max_length}")
    return f"{len(editor.text)}/{editor.max_length}".rjust(counter_width)


def _get_handle_ink(handle: str) -> int:
    return _NAME_INKS[zlib.crc32(handle.encode()) % len(_NAME_INKS)]


def _format_message(message: ChatMessage) -> str:
    if message.text.startswith(ACTION_PREFIX):
        return f"* {message.player} {message.text.removeprefix(ACTION_PREFIX)}"
    return f"{message.player}: {message.text}"


@lru_cache(maxsize=128)
def _build_participants_panel(handles: tuple[str, ...], own_handle: str) -> Widget:
    names = _CanvasWidget(_render_participants(handles, own_handle))
    return CachedWidget(Panel(f"Here: {len(handles):,}", [names], padding=0))


def _render_participants(handles: tuple[str, ...], own_handle: str) -> Canvas:
    entries: list[Canvas] = []
    free_rows = _WIDE_ROWS
    for index, handle in enumerate(handles):
        entry = render_paragraph(_NAMES_WIDTH, handle, _get_handle_ink(handle), indent=1)
        if handle == own_handle:
            entry.put(0, 0, "►", c.WHITE)
        remaining_count = len(handles) - index
        reserved_rows = 1 if remaining_count > 1 else 0  # for the "and N more" row
        if entry.height + reserved_rows > free_rows:
            summary = f"and {remaining_count:,} more"
            entries.append(render_paragraph(_NAMES_WIDTH, summary, c.GREY, indent=1))
            break
        entries.append(entry)
        free_rows -= entry.height
    return stack_canvases(_NAMES_WIDTH, entries)


@lru_cache(maxsize=8)
def _render_messages(messages: tuple[ChatMessage, ...], timezone: str, width: int) -> Canvas:
    """Return a shared canvas of `messages`, with a date separator above each day's first one."""
    canvas = Canvas(width, 0)
    previous_day = None
    for message in messages:
        day, message_canvas = _render_message(message, timezone, width)
        if day != previous_day:
            previous_day = day
            separator = Canvas(width, 1)
            separator.put(0, 0, "─" * width, c.BLUE)
            separator.centre(0, f" {format_short_date(day)} ", c.CYAN)
            canvas.rows += separator.rows
        canvas.rows += message_canvas.rows
    return canvas


@lru_cache(maxsize=512)
def _render_message(message: ChatMessage, timezone: str, width: int) -> tuple[date, Canvas]:
    """Return the date of `message` in `timezone`, and a shared canvas of it in `width` columns.

    Only the first row has the time, so a continuation cannot imitate another player's message.
    """
    local_time = message.sent_at.astimezone(ZoneInfo(timezone))
    handle_ink = _get_handle_ink(message.player)
    text_ink = handle_ink if message.text.startswith(ACTION_PREFIX) else c.GREY
    lines = textwrap.wrap(
        sanitize_text(_format_message(message)),
        width,
        initial_indent=" " * _TIMESTAMP_WIDTH,
        subsequent_indent=" " * (_TIMESTAMP_WIDTH + 2 if width > NARROW_WIDTH else 2),
    )
    canvas = Canvas(width, len(lines))
    remaining_handle_length = len(message.player) + 1  # the handle and its colon may wrap
    for y, line in enumerate(lines):
        text = line.lstrip()
        indent = len(line) - len(text)
        canvas.put(indent, y, text, text_ink)
        canvas.put(indent, y, text[: max(0, remaining_handle_length)], handle_ink)
        remaining_handle_length -= len(text) + 1
    canvas.put(0, 0, f"{local_time:%H:%M}", c.CYAN)
    return local_time.date(), canvas
