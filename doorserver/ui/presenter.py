"""One caller's current frame, fitted to the viewport and open at one of its pages."""

from functools import lru_cache
from typing import NamedTuple

from doorserver.terminal import colours, keys
from doorserver.terminal.canvas import Canvas, Hotspot, Key
from doorserver.terminal.line_editor import LineEditor
from doorserver.ui.base import (
    MIN_HEIGHT,
    NARROW_WIDTH,
    LayoutConstraints,
    Presentation,
    Viewport,
    render_paragraph,
)
from doorserver.ui.controls import Field
from doorserver.ui.layout import get_next_page_key, render_pages
from doorserver.ui.screen import AnyFrame, CachedScreen, Screen
from doorserver.ui.speech import Prompt, Speech, convert_canvas_to_speech

#: The key delivered for Q or Esc while the window is too small for a game's board.
LEAVE_KEY = "leave"

# Window sizes below which the size warning omits its blank rows and its indent.
_MIN_ROWS_FOR_SPACING = 12
_MIN_COLUMNS_FOR_INDENT = 21


class FrameInfo(NamedTuple):
    """Metadata about a frame, for transports that need more than its bytes."""

    presentation: Presentation
    width: int
    height: int
    keys: tuple[Key, ...]  # one for each key that can be pressed
    hotspots: tuple[Hotspot, ...]
    prompt: Prompt | None  # the open field
    sentences: tuple[str, ...] = ()  # in words mode, the new sentences and any notices
    canvas: Canvas | None = None  # as it is sent, with any notice on it


class _Layout(NamedTuple):
    screen: CachedScreen
    viewport: Viewport
    pages: list[Canvas]


class Presenter:
    """The latest frame, exposed as `canvas` or, in words mode, as `speech`."""

    def __init__(self) -> None:
        self.frame: AnyFrame | None = None
        self.canvas: Canvas | None = None
        self.speech: Speech | None = None
        self.is_hidden = False  # the window is too small, and `canvas` is a size warning
        self.pages: list[Canvas] = []  # empty unless the frame is a `Screen`
        self._page_index = 0
        self._layouts_by_title: dict[str, _Layout] = {}
        self._edited_field: Field | None = None  # supersedes the open field of `frame`
        self._field_canvas: Canvas | None = None  # `_edited_field`, as it is drawn on its page

    @property
    def prompt(self) -> Prompt | None:
        if self._edited_field:
            return self._edited_field.prompt
        return None if self.frame is None or isinstance(self.frame, Canvas) else self.frame.prompt

    def set_frame(self, frame: AnyFrame, viewport: Viewport, size: tuple[int, int] | None) -> None:
        """Lay out `frame` for `viewport`, in a window of `size` columns and rows, if known."""
        edited_field = self._edited_field if frame is self.frame else None
        self._edited_field = None
        self._field_canvas = None
        self._lay_out_frame(frame, viewport, size)
        if edited_field and isinstance(frame, Screen) and (field := frame.open_field):
            self._replace_field(field, edited_field, viewport)

    def update_field(self, editor: LineEditor, hint: str | None, viewport: Viewport) -> bool:
        """Redraw only the open field, with the text of `editor`, and with `hint` unless it is None.

        Return False, with nothing changed, if the whole screen must be laid out again.
        """
        field = self._edited_field
        if field is None and isinstance(self.frame, Screen):
            field = self.frame.open_field
        if field is None:
            return False
        new_field = Field.from_editor(
            field.label,
            editor,
            hint=field.hint if hint is None else hint,
            width=field.width,
            indent=field.indent,
        )
        return self._replace_field(field, new_field, viewport)

    def _replace_field(self, old_field: Field, new_field: Field, viewport: Viewport) -> bool:
        page = self.canvas
        if self.speech:
            self.speech = self.speech._replace(prompt=new_field.prompt)
        elif page and page.cursor and page.field_width:
            constraints = LayoutConstraints(page.field_width, 1, viewport.plain, viewport.narrow)
            old_canvas = self._field_canvas or old_field.draw(constraints)
            new_canvas = new_field.draw(constraints)
            if new_canvas.rows[1:] != old_canvas.rows[1:]:  # a wrapped hint has changed
                return False
            assert old_canvas.cursor
            cursor_x, y = page.cursor
            self.canvas = page.copy()
            self.canvas.embed(
                cursor_x - old_canvas.cursor[0],
                y,
                new_canvas if new_canvas.height == 1 else new_canvas.crop_rows(0, 1),
            )
            self.pages[self._page_index] = self.canvas
            self._field_canvas = new_canvas
        else:
            return False
        self._edited_field = new_field
        return True

    def _lay_out_frame(
        self, frame: AnyFrame, viewport: Viewport, size: tuple[int, int] | None
    ) -> None:
        previous_frame = self.frame
        self.frame = frame
        self.canvas = None
        self.speech = None
        self.is_hidden = False
        self.pages = []
        if viewport.words:
            self.speech = _convert_to_speech(frame)
            return
        if isinstance(frame, Speech):  # stale since words mode ended; blank until the next frame
            frame = Canvas(viewport.width, viewport.height)
        elif isinstance(frame, Screen):
            self.pages = self._render_pages(frame, viewport)
            self._page_index = self._select_page_index(frame, previous_frame)
            frame = self.pages[self._page_index]
        elif self._layouts_by_title:
            self._layouts_by_title = {}  # a caller who is playing needs no memory for menus
        if size is not None:
            columns, rows = size
            if frame.width >= columns or frame.height > rows:
                self.is_hidden = True
                frame = _render_size_warning(frame, size)
        self.canvas = frame

    def _render_pages(self, screen: Screen, viewport: Viewport) -> list[Canvas]:
        if not isinstance(screen, CachedScreen):
            return render_pages(screen, viewport)
        layout = self._layouts_by_title.get(screen.title)
        if layout is None or layout.viewport != viewport or layout.screen != screen:
            layout = _Layout(screen, viewport, render_pages(screen, viewport))
            self._layouts_by_title[screen.title] = layout
        return layout.pages.copy()

    def _select_page_index(self, screen: Screen, previous_frame: AnyFrame | None) -> int:
        """Prefer the page with an open field, then the current page of the same screen."""
        for index, page in enumerate(self.pages):
            if page.cursor:
                return index
        is_same_screen = (
            isinstance(previous_frame, Screen)
            and previous_frame.title == screen.title
            and previous_frame.caption == screen.caption
        )
        return min(self._page_index, len(self.pages) - 1) if is_same_screen else 0

    def handle_page_key(self, key: str) -> bool:
        """Turn the page if `key` is a paging key. Return False if the screen should handle it."""
        screen = self.frame
        if len(self.pages) < 2 or not isinstance(screen, Screen):
            return False
        shared_keys = (keys.PAGE_DOWN, *screen.more)
        next_keys = [get_next_page_key(screen).press, *shared_keys]
        previous_keys = [keys.PAGE_UP]
        if not screen.prompt:
            next_keys.append(">")
            previous_keys.append("<")
        if key in previous_keys and self._page_index:
            self._page_index -= 1
        elif key in next_keys:
            self._page_index = (self._page_index + 1) % len(self.pages)
            if self._page_index == 0 and key in shared_keys:
                return False
        else:
            return False
        self.canvas = self.pages[self._page_index]
        return True

    def build_frame_info(
        self, viewport: Viewport, sentences: tuple[str, ...] = (), canvas: Canvas | None = None
    ) -> FrameInfo:
        frame = self.frame
        content = self.canvas or self.speech
        available_keys = tuple(content.keys) if content else ()
        if self.speech and isinstance(frame, Screen):
            available_keys = (*frame.body_keys, *frame.keys)
        dimensions = self.canvas or viewport
        return FrameInfo(
            viewport.presentation,
            dimensions.width,
            dimensions.height,
            _list_buttons(available_keys),
            self.canvas.hotspots if self.canvas else (),
            None if self.is_hidden else self.prompt,
            sentences,
            canvas,
        )


@lru_cache(maxsize=256)
def _list_buttons(available_keys: tuple[Key, ...]) -> tuple[Key, ...]:
    """Return one button for each distinct key that `available_keys` can send."""
    buttons: dict[str, Key] = {}
    for key in available_keys:
        for button in key.buttons:
            buttons.setdefault(button.press, button)
    return tuple(buttons.values())


def _convert_to_speech(frame: AnyFrame) -> Speech:
    if isinstance(frame, Canvas):
        return convert_canvas_to_speech(frame)
    return frame.to_speech() if isinstance(frame, Screen) else frame


def _render_size_warning(frame: Canvas, size: tuple[int, int]) -> Canvas:
    """Render the warning that replaces a `frame` too large for a window of `size`."""
    columns, rows = size
    canvas = Canvas(max(1, min(columns - 1, NARROW_WIDTH)), max(1, min(rows, MIN_HEIGHT)))
    can_show_menus = columns > NARROW_WIDTH and rows >= MIN_HEIGHT
    required_size = f"{frame.width + 1} by {frame.height if can_show_menus else MIN_HEIGHT}"
    paragraphs = [
        (f"This {'game' if can_show_menus else 'board'} needs {required_size}.", colours.YELLOW),
        ("Enlarge the window, or type WORDS to go on in sentences.", colours.WHITE),
        (f"It is {columns} by {rows} now. Any open game is waiting.", colours.GREY),
        ("Q goes back." if can_show_menus else "", colours.GREY),
    ]
    y = 0
    margin = 1 if rows >= _MIN_ROWS_FOR_SPACING else 0
    indent = 1 if columns >= _MIN_COLUMNS_FOR_INDENT else 0
    for text, ink in paragraphs:
        lines = render_paragraph(canvas.width, text, ink, indent=indent)
        canvas.stamp(0, y + margin, lines)
        y += lines.height + margin
    if can_show_menus:
        canvas.keys = (Key("Q", "back", LEAVE_KEY),)
    return canvas
