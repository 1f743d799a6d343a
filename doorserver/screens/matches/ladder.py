"""The ladder screen, which lists players by rating."""

from math import ceil
from typing import NamedTuple

from doorserver.games.catalogue import AnyGame
from doorserver.matches.ratings import (
    INITIAL_RATING,
    LadderPage,
    LadderRow,
    get_ladder_code,
    get_ladder_page_query,
)
from doorserver.screens.common import BACK_KEYS, PAGE_STEPS, build_paging_keys, compute_page_size
from doorserver.screens.input_loop import wait_for_key_with_refresh
from doorserver.screens.matches.widgets import format_title
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import colours
from doorserver.terminal.text import format_ordinal
from doorserver.ui import (
    Column,
    Decoration,
    Key,
    Rule,
    Screen,
    Stack,
    Table,
    TableRow,
    Text,
    mark_spoken_first,
)

_RANK_COLUMN = Column("Rank", 5, speech_format="{}")
_RATING_COLUMN = Column("Rating", 6, speech_format="rated {}")
_WINS_COLUMN = Column("Wins", 6, priority=3)
_RACE_COLUMNS = (
    _RANK_COLUMN,
    Column("Racer", 30, align_right=False),
    _RATING_COLUMN,
    Column("Races", 6, priority=2),
    _WINS_COLUMN,
    Column("Triples", 8, priority=1),
)
_DUEL_COLUMNS = (
    _RANK_COLUMN,
    Column("Player", 30, align_right=False),
    _RATING_COLUMN,
    Column("Duels", 6, priority=2),
    _WINS_COLUMN,
    Column("Points", 10, priority=1),
)


class _LoadedPage(NamedTuple):
    ladder: LadderPage
    rows_per_page: int
    page_count: int


async def show_ladder(session: PlayerSession, game: AnyGame | None) -> None:
    """Show the ladder for `game`'s duels, or for races if `game` is None."""
    session.set_activity(f"At the {game.name} ladder" if game else "At the race ladder")
    ladder_code = get_ladder_code(game)
    page_index = 0

    async def load_page() -> _LoadedPage:
        nonlocal page_index
        rows_per_page = compute_page_size(session.caller.viewport)
        offset = page_index * rows_per_page
        query = get_ladder_page_query(
            session.services.query_cache, session.player_id, offset, rows_per_page, ladder_code
        )
        ladder = await query.get(session.caller.wake_reader)
        page_count = max(1, ceil(ladder.total_count / rows_per_page))
        if page_index >= page_count:  # a taller window has reduced the number of pages
            page_index = page_count - 1
            return await load_page()
        return _LoadedPage(ladder, rows_per_page, page_count)

    def build_page_screen(page: _LoadedPage) -> Screen:
        handle = "" if session.display_options.narrow else session.handle
        return _build_screen(game, handle, page_index, page)

    while True:
        key = await wait_for_key_with_refresh(
            session, load_page, build_page_screen, [*PAGE_STEPS, *BACK_KEYS]
        )
        if key in BACK_KEYS:
            return
        page = await load_page()
        page_index = (page_index + PAGE_STEPS.get(key, 0)) % page.page_count


def _build_screen(game: AnyGame | None, handle: str, page_index: int, page: _LoadedPage) -> Screen:
    ladder, rows_per_page, page_count = page
    own_row = ladder.own_row
    kind_name = "duel" if game else "race"

    def build_table_row(row: LadderRow) -> TableRow:
        counts = (f"{count:,}" for count in (row.races, row.wins, row.triples))
        return TableRow((f"{row.rank:,}", row.player, str(row.rating), *counts), row == own_row)

    standing_text = (
        f"You are {format_ordinal(own_row.rank)} of {ladder.total_count:,}, rated {own_row.rating}."
        if own_row
        else f"Score in a {kind_name} against another caller to join the ladder."
    )
    table = Table(
        _DUEL_COLUMNS if game else _RACE_COLUMNS,
        [build_table_row(row) for row in ladder.rows],
        "The ladder",
        page_index,
        page_count,
        build_table_row(own_row) if own_row else None,
        f"No rated {kind_name} has been {'played' if game else 'run'} yet.",
        min_rows=rows_per_page + 1,
    )
    ratings_text = f"Ratings start at {INITIAL_RATING}, and move less as your {kind_name}s add up."
    notes = [
        Rule(),
        mark_spoken_first(Text(standing_text, colours.WHITE)),
        Decoration(Text(ratings_text)),
    ]
    return Screen(
        format_title(game),
        "Ladder",
        handle,
        [
            Decoration(Text("Beat those above you to climb fastest.", colours.CYAN)),
            Stack([table, *notes]),
        ],
        keys=[*build_paging_keys(page_count), Key("Q", "back")],
    )
