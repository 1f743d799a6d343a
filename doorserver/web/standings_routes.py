"""The routes of the public standings, in HTML and JSON. They expose only handles and points."""

import asyncio
import json
import re
from collections.abc import Mapping
from datetime import date, datetime
from math import ceil

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import Environment
from sqlalchemy import select
from sqlalchemy.orm import Session

from doorserver.db.models import Month
from doorserver.games.catalogue import is_race_game
from doorserver.services.container import Services
from doorserver.services.score_reports import build_scores_report
from doorserver.tournament.months.lifecycle import find_current_month
from doorserver.utils.month_formats import format_iso_month
from doorserver.web.public_scores import PublicScores, find_public_handle, load_player_month
from doorserver.web.score_tables import ROWS_PER_PAGE, TABLE_VIEWS

# Shorter than `REQUEST_TIMEOUT_SECONDS`, so that a hung database produces an error response.
DATABASE_TIMEOUT_SECONDS = 5.0

_GAME_ROUTE = "/standings/{game:[^/.]+}"
_MONTH_ROUTE_SEGMENT = "{month:[0-9][^/.]*}"
_PAGE_NUMBER_PATTERN = re.compile("[1-9][0-9]{0,5}")
_PLAYER_ROUTE = "/players/{player:[0-9]{1,9}}"
CACHE_HEADERS = {"Cache-Control": "max-age=1"}


class StandingsRoutes:
    """The handlers of the public pages."""

    def __init__(self, services: Services, templates: Environment) -> None:
        self._tournaments = services.installation.enabled_tournaments
        self._query_cache = services.query_cache
        self._services = services
        self._templates = templates

    def build_routes(self) -> list[web.RouteDef]:
        handlers_by_path = {
            f"{_GAME_ROUTE}.json": self._handle_json,
            f"{_GAME_ROUTE}/{_MONTH_ROUTE_SEGMENT}.json": self._handle_json,
            "/standings": self._handle_table,
            "/standings/": self._handle_table,
            _GAME_ROUTE: self._handle_table,
            f"{_GAME_ROUTE}/{_MONTH_ROUTE_SEGMENT}": self._handle_table,
            f"{_GAME_ROUTE}/{{view:[a-z]+}}": self._handle_table,
            f"{_GAME_ROUTE}/{_MONTH_ROUTE_SEGMENT}/{{view}}": self._handle_table,
            _PLAYER_ROUTE: self._handle_player,
            f"{_PLAYER_ROUTE}/{_MONTH_ROUTE_SEGMENT}": self._handle_player,
        }
        return serialize_requests(handlers_by_path)

    async def _handle_json(self, request: web.Request) -> web.Response:
        scores, _ = await self._resolve_requested_scores(request)

        def read_report_json(db: Session, now: datetime) -> bytes:
            return json.dumps(
                build_scores_report(db, scores.tournament, scores.first_day, now)
            ).encode()

        key = ("web json", scores.tournament.game.code, scores.first_day)
        body = await self._query_cache.get_or_create(key, read_report_json, is_slow=True).get()
        return web.Response(
            body=body, content_type="application/json", charset="utf-8", headers=CACHE_HEADERS
        )

    async def _handle_table(self, request: web.Request) -> web.Response:
        scores, months = await self._resolve_requested_scores(request)
        views = dict(TABLE_VIEWS)
        if not self._services.settings.board.races:
            del views["ladder"], views["duels"]
        elif not is_race_game(scores.tournament.game.code):
            del views["ladder"]
        view_name = request.match_info.get("view", "")
        view = views.get(view_name)
        if view is None or ("month" in request.match_info and not view.is_monthly):
            raise web.HTTPNotFound(text="There is no such table.")
        page_parameter = request.query.get("page", "1")
        if not _PAGE_NUMBER_PATTERN.fullmatch(page_parameter):
            raise web.HTTPNotFound(text="There is no such page. They are numbered from 1.")
        page_number = int(page_parameter)
        table = await view.load_table(scores, (page_number - 1) * ROWS_PER_PAGE)
        page_count = max(1, ceil(table.total_row_count / ROWS_PER_PAGE))
        if page_number > page_count:
            raise web.HTTPNotFound(text=f"There is no such page. The last is {page_count}.")
        return self._render_page(
            request,
            "standings.html",
            scores=scores,
            games=[tournament.game for tournament in self._tournaments.values()],
            views=views,
            view_name=view_name,
            months=months,
            table=table,
            side_table=await view.load_side_table(scores) if view.load_side_table else None,
            page_number=page_number,
            page_count=page_count,
        )

    async def _handle_player(self, request: web.Request) -> web.Response:
        player_id = int(request.match_info["player"])
        months_by_game = await self._load_months_by_game()
        handle_query = self._query_cache.get_or_create(
            ("web player", player_id), lambda db, _: find_public_handle(db, player_id)
        )
        if (handle := await handle_query.get()) is None:
            raise web.HTTPNotFound(text="No such player has played here.")
        all_months: dict[str, PublicScores] = {}
        for months in months_by_game.values():
            all_months |= months
        label = _get_requested_month_label(request, all_months)
        player_months = [
            await load_player_month(
                months[label],
                player_id,
                self._services.settings.board.name,
                is_current_month=label == max(months),
            )
            for months in months_by_game.values()
            if label in months
        ]
        return self._render_page(
            request,
            "player.html",
            player_id=player_id,
            handle=handle,
            first_day=all_months[label].first_day,
            months=dict(sorted(all_months.items(), reverse=True)),
            player_months=player_months,
        )

    async def _resolve_requested_scores(
        self, request: web.Request
    ) -> tuple[PublicScores, dict[str, PublicScores]]:
        """Return the scores of the requested game and month, and all months of that game."""
        months_by_game = await self._load_months_by_game()
        game_code = request.match_info.get("game") or next(iter(months_by_game), "")
        if game_code not in months_by_game:
            raise web.HTTPNotFound(
                text=f"There is no such game. Try {' or '.join(months_by_game)}."
            )
        months = months_by_game[game_code]
        return months[_get_requested_month_label(request, months)], months

    def _render_page(
        self, request: web.Request, template_name: str, **values: object
    ) -> web.Response:
        root = compute_relative_root(request)
        page = self._templates.get_template(template_name).render(values, root=root)
        return web.Response(text=page, content_type="text/html", headers=CACHE_HEADERS)

    async def _load_months_by_game(self) -> dict[str, dict[str, PublicScores]]:
        """Return each game's past and current months, keyed by YYYY-MM, newest first."""

        def read_months(db: Session, now: datetime) -> dict[str, dict[str, PublicScores]]:
            months_by_game = {}
            for code, tournament in self._tournaments.items():
                current_first_day, month = find_current_month(db, tournament, now)
                past_months_query = select(Month).where(
                    Month.game == code, Month.first_day < current_first_day
                )
                months_by_first_day: dict[date, Month | None] = {current_first_day: month}
                months_by_first_day |= {
                    row.first_day: row
                    for row in db.scalars(past_months_query.order_by(Month.first_day.desc()))
                }
                months_by_game[code] = {
                    format_iso_month(day): PublicScores(
                        self._query_cache,
                        self._services.standings,
                        tournament,
                        day,
                        row if row and row.commitment else None,
                    )
                    for day, row in months_by_first_day.items()
                }
            return months_by_game

        return await self._query_cache.get_or_create(
            "web months", read_months, [Month.__tablename__]
        ).get()


def serialize_requests(handlers_by_path: Mapping[str, Handler]) -> list[web.RouteDef]:
    """Return GET routes that run one at a time, so that other threads stay free for callers."""
    request_lock = asyncio.Lock()

    def wrap_with_lock(handler: Handler) -> Handler:
        async def handle_request(request: web.Request) -> web.StreamResponse:
            async with asyncio.timeout(DATABASE_TIMEOUT_SECONDS), request_lock:
                return await handler(request)

        return handle_request

    return [web.get(path, wrap_with_lock(handler)) for path, handler in handlers_by_path.items()]


def compute_relative_root(request: web.Request) -> str:
    """Return the relative URL of the home page, so that a proxy can use any path prefix."""
    return "../" * (request.rel_url.raw_path.count("/") - 1) or "./"


def _get_requested_month_label(request: web.Request, months: dict[str, PublicScores]) -> str:
    label = request.match_info.get("month") or max(months)
    if label not in months:
        month_range = f"from {min(months)} to {max(months)}"
        raise web.HTTPNotFound(text=f"There is no such month. They run {month_range}.")
    return label
