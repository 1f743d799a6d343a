"""Text input: a single field, or a form whose fields are prompted for in order."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from doorserver.connection import Caller, FieldKind
from doorserver.terminal import keys
from doorserver.terminal.line_editor import LineEditor
from doorserver.ui import REPEAT_KEY, Field, Key, Message, Panel, Screen, Stack, Text, Widget
from doorserver.utils.errors import RequestError

#: The equivalent of Esc for a line-mode client, which cannot send that key.
QUIT_COMMAND = "/q"
CANCEL_KEY = Key("Esc", "cancel", spoken="slash Q")

_FORM_WIDTH = 63
_FIELD_INDENT = 16
_FIELD_WIDTH = 24
_EMPTY_WIDGET = Text("")


class FormCancelledError(Exception):
    """The caller cancelled a form with Esc or `QUIT_COMMAND`."""


async def read_line(
    caller: Caller,
    build_screen: Callable[[], Screen],
    editor: LineEditor,
    *,
    submit_when_full: bool = False,
    allow_commands: bool = True,
    is_screen_static: bool = False,
) -> str | None:
    """Pass keys to `editor`, and return its text on Enter or None on Esc.

    `build_screen` returns the screen that contains the field. If `submit_when_full` is true,
    return as soon as the editor is full, so that the input can continue on another line.
    If `allow_commands` is true, the line `QUIT_COMMAND` acts as Esc, and in words mode the line
    `REPEAT_KEY` repeats the screen. If `is_screen_static` is true, nothing but the field depends on
    `editor`, so a key redraws only the field.

    Raise `RequestError` if the input overflowed, since truncated text is not what was typed.
    """
    # Show the field even if keys are pending, so that the display treats those keys as text.
    caller.show_frame(build_screen())
    while True:
        key = await caller.read_key(None, FieldKind.SECRET if editor.is_secret else FieldKind.LINE)
        command = editor.text.strip().lower() if allow_commands and key == keys.ENTER else None
        if key == keys.ESCAPE or command == QUIT_COMMAND:
            return None
        if command == REPEAT_KEY and caller.viewport.words:
            editor.handle_key("ctrl-u")
            caller.display.invalidate_screen()
        elif key:
            editor.handle_key(key)
            if key == keys.ENTER or (submit_when_full and len(editor.text) == editor.max_length):
                if editor.has_overflowed:
                    raise RequestError(f"That was longer than {editor.max_length} characters.")
                return editor.text
        if caller.has_pending_keys:
            continue
        if not (key and is_screen_static and caller.display.update_field(editor)):
            caller.show_frame(build_screen())


class Form:
    """A panel of fields, each of which is prompted for until its value is valid."""

    def __init__(
        self,
        caller: Caller,
        screen: Screen,
        *,
        field_count: int = 1,
        above: Widget = _EMPTY_WIDGET,
        below: Widget = _EMPTY_WIDGET,
    ) -> None:
        """Reserve rows for `field_count` fields, between the widgets `above` and `below`."""
        self._caller = caller
        self._row_count = 2 * field_count + 1
        self._above = above
        self._below = below
        self._screen = replace(
            screen, keys=[Key("Enter", "next", spoken=""), CANCEL_KEY], middle=True
        )
        self._completed_fields: list[Field] = []
        self._message = screen.message

    @property
    def completed_count(self) -> int:
        return len(self._completed_fields)

    async def prompt_field(
        self,
        label: str,
        max_length: int,
        validate: Callable[[str], Awaitable[None]] | None = None,
        *,
        hint: str = "",
        secret: bool = False,
        prefilled_value: str = "",
    ) -> str:
        """Prompt until `validate` accepts a value by not raising `RequestError`, and return it.

        A valid `prefilled_value` is accepted without prompting. Raise `FormCancelledError` on Esc.
        """

        def build_field() -> Field:
            return Field.from_editor(
                label, editor, hint=hint, width=_FIELD_WIDTH, indent=_FIELD_INDENT
            )

        while True:
            editor = LineEditor(max_length, is_secret=secret, text=prefilled_value)
            try:
                value = prefilled_value or await read_line(
                    self._caller,
                    lambda: self._build_screen(build_field()),
                    editor,
                    is_screen_static=True,
                )
                if value is None:
                    raise FormCancelledError
                if validate:
                    await validate(value)
            except RequestError as error:
                self._message = Message.bad(str(error))
                prefilled_value = ""
            else:
                self._message = Message()
                self._completed_fields.append(replace(build_field(), cursor=None))
                return value

    def rewind_fields(self, keep_count: int, reason: str) -> None:
        """Discard all but the first `keep_count` completed fields, and show `reason`."""
        del self._completed_fields[keep_count:]
        self._message = Message.bad(reason)

    def _build_screen(self, field: Field) -> Screen:
        body = [
            Stack([self._above], width=_FORM_WIDTH),
            Panel("", [*self._completed_fields, field], _FORM_WIDTH, self._row_count, spaced=True),
            Stack([self._below], width=_FORM_WIDTH),
        ]
        return replace(self._screen, body=body, message=self._message)
