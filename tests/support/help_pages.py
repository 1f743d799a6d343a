"""Rendering of a game's help pages."""

from doorserver.ui import Screen, Viewport
from doorserver.ui.layout import render_pages

_NOTICE_ROW_INDEX = 21


def render_help_pages(game, display_options):
    """Return a canvas for each help page, and assert that wide ones leave the notice row blank."""
    viewport = Viewport(display_options.width, display_options.height, display_options.plain)
    pages = [
        canvas
        for body in game.help(display_options)
        for canvas in render_pages(Screen("", body=body), viewport)
    ]
    assert display_options.narrow or not any(
        page.rows[_NOTICE_ROW_INDEX][0].strip() for page in pages
    )
    return pages
