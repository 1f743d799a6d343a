"""The viewer of a hosted door's score and news files."""

import asyncio
import re
from functools import cache, partial

from doorserver.hosting.bulletins import BulletinError, list_bulletins, read_bulletin
from doorserver.hosting.door_config import Door
from doorserver.screens.common import BACK_KEYS, PAGE_STEPS, build_paging_keys, format_local_time
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import colours as c
from doorserver.terminal.art_reflow import reflow_art
from doorserver.terminal.canvas import Canvas
from doorserver.ui import (
    Art,
    Key,
    Message,
    Screen,
    Sentence,
    Text,
    Viewport,
    Widget,
    Worded,
    sentence,
)
from doorserver.ui.speech import extract_words

_NEXT_BULLETIN_KEY = Key("B", "next bulletin")
_PAGE_STEPS = PAGE_STEPS | {" ": 1}
# The header, message and keys, and a margin.
_WIDE_NON_BODY_ROWS = 5
_NARROW_NON_BODY_ROWS = 7
_SENTENCES_PER_PAGE = 20
_COLUMN_GAP_PATTERN = re.compile(r" {2,}|[│║]")


async def show_door_bulletins(session: PlayerSession, door: Door, index: int) -> None:
    """Show the bulletins of `door`, from the one at `index`, until the player leaves."""
    session.set_activity("Reading a door's news")
    while await _show_bulletin(session, door, index) not in BACK_KEYS:
        index = (index + 1) % len(list_bulletins(door))


async def _show_bulletin(session: PlayerSession, door: Door, index: int) -> str:
    """Page through one bulletin, and return the key that closed it."""
    caller = session.caller
    bulletins = list_bulletins(door)
    bulletin = bulletins[index]
    exit_keys = [_NEXT_BULLETIN_KEY, Key("Q", "back")] if len(bulletins) > 1 else [Key("Q", "back")]
    choices = [*(key.press for key in exit_keys), *BACK_KEYS]
    create_screen = partial(Screen, door.name.upper(), bulletin.title, session.handle)
    try:
        content = await asyncio.to_thread(read_bulletin, door, bulletin)
    except BulletinError as error:
        body = [Text(str(error), c.WHITE, centre=True)]
        return await wait_for_choice(
            caller, create_screen(body, keys=exit_keys, middle=True), choices
        )
    get_pages = cache(partial(_build_pages, content.art))
    await asyncio.to_thread(get_pages, caller.viewport)  # a long bulletin is slow to reflow
    page_index = 0

    def build_screen() -> Screen:
        pages = get_pages(caller.viewport)
        shown_index = page_index % len(pages)
        text = f"Written {format_local_time(session, content.modified_at)}."
        if len(pages) > 1:
            text = f"Page {shown_index + 1} of {len(pages)}. {text}"
        keys = [*build_paging_keys(len(pages)), *exit_keys]
        return create_screen([pages[shown_index]], Message(text, c.CYAN), keys)

    while True:
        key = await wait_for_choice(caller, build_screen, [*choices, *_PAGE_STEPS])
        if key not in _PAGE_STEPS:
            return key
        page_index += _PAGE_STEPS[key]


def _build_pages(art: Canvas, viewport: Viewport) -> list[Widget]:
    if viewport.words:
        return _build_spoken_pages(art)
    art = reflow_art(art, viewport.width)
    non_body_rows = _NARROW_NON_BODY_ROWS if viewport.narrow else _WIDE_NON_BODY_ROWS
    row_count = viewport.height - non_body_rows
    return [
        Art(art.crop_rows(top, row_count), optional=False)
        for top in range(0, art.height, row_count)
    ]


def _build_spoken_pages(art: Canvas) -> list[Widget]:
    """Return pages with a sentence for each row that has words, and a comma between columns."""
    row_texts = (
        sentence(*map(extract_words, _COLUMN_GAP_PATTERN.split(text))) for text, _ in art.rows
    )
    sentences = [Sentence(text, scope=y) for y, text in enumerate(row_texts) if text]
    sentences = sentences or [Sentence("This bulletin is a picture, with no words.")]
    return [
        Worded(None, sentences[start : start + _SENTENCES_PER_PAGE])
        for start in range(0, len(sentences), _SENTENCES_PER_PAGE)
    ]
