"""The player's inbox."""

from dataclasses import dataclass
from functools import partial
from zoneinfo import ZoneInfo

from doorserver.community.notices import NoticeInfo
from doorserver.screens.common import BACK_KEYS, PAGE_STEPS, build_paging_keys, format_short_date
from doorserver.screens.input_loop import wait_for_key_with_refresh
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.session.saved_screens import SavedInbox
from doorserver.terminal import colours as c
from doorserver.terminal.canvas import Canvas
from doorserver.ui import (
    Key,
    LayoutConstraints,
    Panel,
    Screen,
    Sentence,
    SpeechLines,
    Stack,
    Text,
    Widget,
)
from doorserver.ui.base import render_paragraph, stack_canvases

_INBOX_WIDE_ROWS = 17
_NARROW_NON_INBOX_ROWS = 6
_NARROW_MARGIN_COLUMNS = 2
_WIDE_MARGIN_COLUMNS = 6
_NOTICE_INDENT = 18
_NEW_BADGE = " NEW "
_EMPTY_INBOX_WIDGETS = (
    Text("You have no notices.", c.WHITE, centre=True),
    Text("A lost Champ day, and word from the sysop, are kept here.", c.CYAN, centre=True),
)


@dataclass(frozen=True, slots=True)
class _NoticeWidget(Widget):
    """A notice with its date: beside the text on a wide screen, and above it on a narrow one."""

    notice: NoticeInfo
    date_label: str

    def draw(self, room: LayoutConstraints) -> Canvas:
        is_unread = self.notice.read_at is None
        ink = c.YELLOW if is_unread else c.GREY
        indent = 0 if room.narrow else _NOTICE_INDENT
        text = render_paragraph(room.width, self.notice.text, ink, indent=indent)
        heading = Canvas(room.width, 1 if room.narrow else 0)
        canvas = stack_canvases(room.width, [heading, text])
        if is_unread:
            canvas.put(0, 0, _NEW_BADGE, c.WHITE, c.MAGENTA)
        date_x = 0 if room.narrow and not is_unread else len(_NEW_BADGE) + 1
        canvas.put(date_x, 0, self.date_label, c.CYAN)
        return canvas

    def words(self) -> SpeechLines:
        prefix = "New, " if self.notice.read_at is None else ""
        return [Sentence(f"{prefix}{self.date_label}: {self.notice.text}", scope=self.notice.id)]


async def show_inbox(session: PlayerSession) -> None:
    """Show the player's notices, unread ones first.

    A page is marked read only after a key press, so one sent to a dead connection stays unread.
    """
    session.set_activity("Reading notices")
    widgets = await _load_notice_widgets(session)
    page_index = 0
    if saved := session.screen_stack.take_saved(SavedInbox):
        page_index = _find_page_index(_paginate_notices(session, widgets), saved.notice_id)

    def list_page_notices() -> list[NoticeInfo]:
        pages = _paginate_notices(session, widgets)
        return [widget.notice for widget in pages[page_index % len(pages)]]

    def save_page() -> SavedInbox:
        return SavedInbox(notice_id=list_page_notices()[0].id if widgets else 0)

    async def get_page_index() -> int:
        return page_index

    while True:
        build_screen = partial(_build_inbox_screen, session, widgets)
        with session.screen_stack.track(save_page):
            key = await wait_for_key_with_refresh(
                session, get_page_index, build_screen, [*PAGE_STEPS, *BACK_KEYS]
            )
        if not key:
            reloaded_widgets = await _load_notice_widgets(session)
            if _collect_notice_texts(reloaded_widgets) != _collect_notice_texts(widgets):
                widgets = reloaded_widgets
                page_index = 0
            continue
        await session.messages_api.mark_notices_read(list_page_notices())
        if key in BACK_KEYS:
            return
        page_index = (page_index + PAGE_STEPS[key]) % len(_paginate_notices(session, widgets))


def _find_page_index(pages: list[list[_NoticeWidget]], notice_id: int) -> int:
    """Return the index of the page that has `notice_id`, or 0 if none has."""
    for page_index, page in enumerate(pages):
        if any(widget.notice.id == notice_id for widget in page):
            return page_index
    return 0


async def _load_notice_widgets(session: PlayerSession) -> list[_NoticeWidget]:
    timezone = ZoneInfo(session.settings.board.timezone)
    notices = await session.messages_api.list_notices()
    return [
        _NoticeWidget(notice, format_short_date(notice.created_at.astimezone(timezone).date()))
        for notice in sorted(notices, key=lambda notice: notice.read_at is not None)
    ]


def _collect_notice_texts(widgets: list[_NoticeWidget]) -> dict[int, str]:
    return {widget.notice.id: widget.notice.text for widget in widgets}


def _paginate_notices(
    session: PlayerSession, widgets: list[_NoticeWidget]
) -> list[list[_NoticeWidget]]:
    """Split `widgets` into at least one page for the caller's viewport.

    The display's own pagination is not used, because the inbox must know which notices were shown.
    """
    viewport = session.caller.viewport
    page_rows = viewport.height - _NARROW_NON_INBOX_ROWS if viewport.narrow else _INBOX_WIDE_ROWS
    margin = _NARROW_MARGIN_COLUMNS if viewport.narrow else _WIDE_MARGIN_COLUMNS
    constraints = LayoutConstraints(viewport.width - margin, page_rows, narrow=viewport.narrow)
    pages: list[list[_NoticeWidget]] = [[]]
    free_rows = page_rows
    for widget in widgets:
        height = widget.draw(constraints).height
        if height > free_rows and pages[-1]:
            pages.append([])
            free_rows = page_rows
        pages[-1].append(widget)
        free_rows -= height + 1
    return pages


def _build_inbox_screen(
    session: PlayerSession, widgets: list[_NoticeWidget], page_index: int
) -> Screen:
    pages = _paginate_notices(session, widgets)
    page_index %= len(pages)
    notices = Stack(pages[page_index] or _EMPTY_INBOX_WIDGETS, spaced=True)
    return Screen(
        "INBOX",
        f"Page {page_index + 1:,} of {len(pages):,}",
        session.handle,
        [Panel("Notices", [notices], min_rows=_INBOX_WIDE_ROWS, spaced=not widgets)],
        keys=[*build_paging_keys(len(pages)), Key("Q", "back")],
        more=["n"],
    )
