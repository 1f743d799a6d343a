"""Conversion of a canvas to HTML, whose colours are the classes in `static/doors.css`."""

from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from markupsafe import Markup, escape

from doorserver.hosting.bulletins import CACHED_BULLETIN_COUNT
from doorserver.terminal.ansi_art import DEFAULT_ART_WIDTH, trim_trailing_blanks
from doorserver.terminal.art_reflow import reflow_art
from doorserver.terminal.canvas import Canvas, Row
from doorserver.terminal.colours import DEFAULT_STYLE, PAPER_SHIFT

_PHONE_COLUMN_COUNT = 44  # `doors.css` sizes the text for this
# Bounds a page's size. Art with more changes of colour than this is shown without colour.
_MAX_COLOUR_RUNS = 20_000
_INK_MASK = (1 << PAPER_SHIFT) - 1


@lru_cache(maxsize=CACHED_BULLETIN_COUNT)
def render_art_html(art: Canvas) -> Markup:
    """Return `art` as two `pre` elements, of which the style sheet shows the one that fits."""
    return Markup("").join(
        Markup('<pre class="art {}">\n{}</pre>').format(name, _render_rows(reflow_art(art, width)))
        for name, width in (("wide", DEFAULT_ART_WIDTH), ("narrow", _PHONE_COLUMN_COUNT))
    )


def _render_rows(art: Canvas) -> Markup:
    runs_by_row = [_split_colour_runs(row) for row in art.rows]
    if sum(map(len, runs_by_row)) > _MAX_COLOUR_RUNS:
        return escape(art.text)
    return Markup("\n").join(
        Markup("").join(_render_run(text, style) for text, style in runs) for runs in runs_by_row
    )


def _split_colour_runs(row: Row) -> list[tuple[str, int]]:
    cells = trim_trailing_blanks(list(zip(*row, strict=True)))
    return [
        ("".join(char for char, _ in run), style)
        for style, run in groupby(cells, key=itemgetter(1))
    ]


def _render_run(text: str, style: int) -> Markup:
    if style == DEFAULT_STYLE:
        return escape(text)
    classes = f"i{style & _INK_MASK}"
    if paper := style >> PAPER_SHIFT:
        classes += f" p{paper}"
    return Markup('<span class="{}">{}</span>').format(classes, text)
