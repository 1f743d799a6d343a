"""`Screen`, which declares a screen's content independently of its layout."""

from collections.abc import Sequence
from dataclasses import dataclass

from doorserver.terminal.canvas import Canvas, Key
from doorserver.terminal.drawing import Message
from doorserver.ui.base import Widget, flatten_widgets
from doorserver.ui.controls import Field
from doorserver.ui.speech import Prompt, Speech, sentence

_EMPTY_MESSAGE = Message()


@dataclass(frozen=True, slots=True)
class Screen:
    title: str
    caption: str = ""
    status: str = ""  # in the header's right corner; in words mode, only on a repeat request
    body: Sequence[Widget] = ()
    message: Message = _EMPTY_MESSAGE
    keys: Sequence[Key] = ()
    footnote: str = ""  # small print, below the body
    more: Sequence[str] = ()  # keys that turn pages, and go to the screen on the last page
    middle: bool = False  # centre the body vertically
    header: bool = True  # if false, the body starts on the top row
    modal: bool = False  # offer only `keys`, and disable the body's keys

    @property
    def body_keys(self) -> list[Key]:
        if self.modal:
            return []
        return [key for widget in flatten_widgets(self.body) for key in widget.get_keys()]

    @property
    def footer_only_keys(self) -> list[Key]:
        """The members of `keys` that the body does not already label."""
        body_presses = {key.press for key in self.body_keys}
        return [
            key
            for key in self.keys
            if not (key.buttons and all(button.press in body_presses for button in key.buttons))
        ]

    @property
    def open_field(self) -> Field | None:
        for widget in flatten_widgets(self.body):
            if isinstance(widget, Field) and widget.cursor is not None:
                return widget
        return None

    @property
    def prompt(self) -> Prompt | None:
        field = self.open_field
        return field.prompt if field else None

    def to_speech(self) -> Speech:
        footer_only_keys = self.footer_only_keys
        return Speech(
            sentence(self.title, self.caption),
            [self.message.text],
            [line for widget in self.body for line in widget.words()],
            keys=[key for key in self.keys if key.spoken or key in footer_only_keys],
            prompt=self.prompt,
            extra=[sentence(self.status), self.footnote],
        )


class CachedScreen(Screen):
    """A menu that callers return to. Its layout is reused while it equals the previous one.

    Its widgets must compare by value, and nothing that they refer to may be modified.
    """

    __slots__ = ()


#: Anything that can be shown to a caller. A game's board is a canvas, or speech in words mode.
AnyFrame = Screen | Canvas | Speech
