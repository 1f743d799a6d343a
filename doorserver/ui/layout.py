"""Layout of a `Screen` on one page if it can be made to fit, and otherwise on several."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

from doorserver.terminal import colours, keys
from doorserver.terminal.canvas import Canvas, Key
from doorserver.terminal.drawing import (
    Message,
    render_key_labels,
    render_message,
    render_wrapped_header,
)
from doorserver.ui.base import LayoutConstraints, Viewport, render_paragraph, stack_canvases
from doorserver.ui.controls import Tabs
from doorserver.ui.screen import Screen

# A block that is taller than a page starts on the current page if this many rows are free.
_MIN_SPLIT_ROWS = 3


def render_pages(screen: Screen, viewport: Viewport) -> list[Canvas]:
    """Render the pages of `screen`, each with the header, the message and the keys."""
    width = viewport.width
    if screen.header:
        header = render_wrapped_header(screen.title, screen.caption, screen.status, width)
    else:
        header = Canvas(width, 0)
    footer_keys = screen.footer_only_keys if viewport.narrow else screen.keys
    footer = _render_footer(screen.footnote, screen.message, tuple(footer_keys), viewport)
    screen_keys = (*screen.body_keys, *screen.keys)
    bodies = _render_bodies(screen, viewport, viewport.height - header.height - footer.height)
    has_open_field = any(body.cursor for body in bodies) and screen.prompt is not None
    pages = []
    for body in bodies:
        page = Canvas(width, viewport.height, plain=viewport.plain)
        page.embed(0, 0, header)
        page.embed(0, header.height, body)
        if screen.modal:
            page.hotspots = ()
        page.embed(0, viewport.height - footer.height, footer)
        page.keys = (*screen_keys, *body.keys)
        if has_open_field:
            page.hotspots = ()  # disables mouse reporting, so that the mouse can paste
        pages.append(page)
    return pages


def get_next_page_key(screen: Screen) -> Key:
    """Return the key to label for paging, avoiding keys that `screen` uses otherwise."""
    if screen.prompt:
        return Key("PgDn", "more")
    is_space_used = any(key.press == " " for key in screen.keys) and " " not in screen.more
    return Key(">" if is_space_used else "Space", "more")


def _render_bodies(screen: Screen, viewport: Viewport, row_count: int) -> list[Canvas]:
    """Render the body of each page in at most `row_count` rows."""
    # Notices cover the last body row of a wide screen, so that row is used only if necessary.
    preferred_height = row_count if viewport.narrow or screen.footnote else row_count - 1
    constraints = LayoutConstraints(
        viewport.width - 2, preferred_height, viewport.plain, viewport.narrow, margin=1
    )
    for omit_decoration, is_compact in product((False, True), repeat=2):
        blocks = _render_body_blocks(
            screen, constraints._replace(is_compact=is_compact, omit_decoration=omit_decoration)
        )
        if sum(block.height for block in blocks) <= row_count:
            return [_render_single_page_body(screen, blocks, constraints)]
    # Decoration is restored unless it adds a page.
    decorated_blocks = _render_body_blocks(screen, constraints._replace(is_compact=True))
    return min(
        _paginate_body(screen, decorated_blocks, viewport.width, row_count),
        _paginate_body(screen, blocks, viewport.width, row_count),
        key=len,
    )


def _render_body_blocks(screen: Screen, constraints: LayoutConstraints) -> list[Canvas]:
    blocks = [block for widget in screen.body for block in widget.render_blocks(constraints)]
    if constraints.narrow:
        blocks.append(render_paragraph(constraints.width, screen.footnote, colours.CYAN))
    return [block for block in blocks if block.rows]


def _render_single_page_body(
    screen: Screen, blocks: Sequence[Canvas], constraints: LayoutConstraints
) -> Canvas:
    """Stack `blocks`, with a blank row above each, from the top, until the spare rows run out.

    When narrow, the first block gets one only if all the others do, and never if it is `Tabs`,
    which must stay in the same position for touch input.
    """
    width = constraints.width + 2 * constraints.margin
    spare_rows = constraints.body_height - sum(block.height for block in blocks)
    has_top_margin = screen.header
    if constraints.narrow:
        starts_with_tabs = any(isinstance(widget, Tabs) for widget in screen.body[:1])
        has_top_margin &= spare_rows >= len(blocks) and not starts_with_tabs
    parts = []
    for index, block in enumerate(blocks):
        if spare_rows > 0 and (index > 0 or has_top_margin):
            parts.append(Canvas(width, 1))
            spare_rows -= 1
        parts.append(block)
    top_padding = spare_rows * 2 // 5 if screen.middle else 0  # slightly above the centre
    return stack_canvases(width, [Canvas(width, top_padding), *parts])


def _paginate_body(
    screen: Screen, blocks: Sequence[Canvas], width: int, row_count: int
) -> list[Canvas]:
    """Distribute `blocks` over pages of `row_count` rows, each ending with a page indicator.

    A block is split only if it is taller than a page.
    """
    content_rows = max(1, row_count - 1)
    pages = [Canvas(width, 0)]
    for block in blocks:
        free_rows = content_rows - pages[-1].height
        can_split = block.height > content_rows and free_rows >= _MIN_SPLIT_ROWS
        if pages[-1].height and block.height > free_rows and not can_split:
            pages.append(Canvas(width, 0))
        gap = 1 if 0 < pages[-1].height < content_rows - block.height else 0
        stacked = stack_canvases(width, [pages.pop(), block], gap)
        for top in range(0, stacked.height, content_rows):
            pages.append(stacked.crop_rows(top, content_rows))
    for page_number, page in enumerate(pages, 1):
        page.rows += Canvas(width, content_rows + 1 - page.height).rows
        _draw_page_indicator(screen, page, page_number, len(pages))
    return pages


def _draw_page_indicator(screen: Screen, page: Canvas, page_number: int, page_count: int) -> None:
    """Draw the page number and the paging key on the last row of `page`."""
    y = page.height - 1
    page.put(1, y, "─" * (page.width - 2), colours.BLUE)
    page.right(page.width - 2, y, f" {page_number} of {page_count} ", colours.CYAN)
    key = get_next_page_key(screen)
    is_last = page_number == page_count
    if is_last and key.press in (*screen.more, keys.PAGE_DOWN):
        return  # on the last page, a shared paging key goes to the screen
    x = page.put(2, y, f" {'▲' if is_last else '▼'} {key.label}", colours.YELLOW)
    page.put(x, y, " for the top " if is_last else " for more ")
    page.hotspot(0, y, page.width, 1, key.press)
    page.keys = (Key(key.label, "top" if is_last else "more"),)


@lru_cache(maxsize=256)
def _render_footer(
    footnote: str, message: Message, footer_keys: tuple[Key, ...], viewport: Viewport
) -> Canvas:
    """Return a shared stack of `footnote` (in the body when narrow), `message` and the keys."""
    width = viewport.width
    parts = [
        render_paragraph(width, "" if viewport.narrow else footnote, colours.CYAN, indent=1),
        render_message(message, width),
        render_key_labels(footer_keys, width, viewport.plain),
    ]
    return stack_canvases(width, parts)
