"""The public pages of hosted doors, and their bulletins as files for member boards."""

import asyncio
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from aiohttp import web
from jinja2 import Environment
from markupsafe import Markup

from doorserver.hosting.bulletins import BulletinError, list_bulletins, read_bulletin
from doorserver.hosting.categories import group_by_category
from doorserver.hosting.door_config import Door, DoorBulletin
from doorserver.hosting.nodes import count_free_nodes
from doorserver.hosting.registry import DoorListing
from doorserver.services.container import Services
from doorserver.terminal.ansi_art import DEFAULT_ART_WIDTH, serialize_art
from doorserver.terminal.art_reflow import reflow_art
from doorserver.terminal.bbs_codes import sanitize_bbs_text
from doorserver.terminal.charsets import Charset
from doorserver.web.art_html import render_art_html
from doorserver.web.standings_routes import CACHE_HEADERS, compute_relative_root, serialize_requests

_BULLETIN_ROUTE = "/doors/{code}/bulletins/{number:[1-9][0-9]{0,5}}.{suffix:ans|txt}"


class _DoorCard(NamedTuple):
    door: Door
    closed_reason: str | None  # None if the door is open; may be empty
    handles: list[str]  # of the players in the door
    is_full: bool


class _BulletinSection(NamedTuple):
    title: str
    html: Markup | None = None
    modified_at: datetime | None = None  # in the board's time zone
    error_message: str = ""


class DoorRoutes:
    """The handlers of `/doors`, which shows only the doors that an anonymous visitor may use."""

    def __init__(self, services: Services, templates: Environment) -> None:
        self._services = services
        self._templates = templates

    def build_routes(self) -> list[web.RouteDef]:
        return serialize_requests(
            {
                "/doors": self._handle_index,
                "/doors/": self._handle_index,
                "/doors/{code}": self._handle_door,
                _BULLETIN_ROUTE: self._handle_bulletin_file,
            }
        )

    async def _handle_index(self, request: web.Request) -> web.Response:
        listings = await self._services.door_registry.list_doors(None)
        cards_by_code = {card.door.code: card for card in await self._load_cards(listings)}
        cards_by_category = {
            group.heading: [cards_by_code[listing.door.code] for listing in group.listings]
            for group in group_by_category(listings)
        }
        return await self._render_page(request, "doors.html", cards_by_category=cards_by_category)

    async def _handle_door(self, request: web.Request) -> web.Response:
        listing = await self._find_requested_door(request)
        [card] = await self._load_cards([listing])
        sections = [
            await asyncio.to_thread(self._build_section, listing.door, bulletin)
            for bulletin in list_bulletins(listing.door)
        ]
        return await self._render_page(request, "door.html", card=card, sections=sections)

    async def _handle_bulletin_file(self, request: web.Request) -> web.Response:
        door = (await self._find_requested_door(request)).door
        bulletins = list_bulletins(door)
        number = int(request.match_info["number"])
        if number > len(bulletins):
            raise web.HTTPNotFound(text=f"{door.name} has no bulletin {number}.")
        try:
            return await asyncio.to_thread(
                self._build_file_response, door, bulletins[number - 1], request.match_info["suffix"]
            )
        except BulletinError as error:
            # An error status, so that a member board keeps the copy that it fetched earlier.
            return web.Response(status=404, text=f"{error}\n")

    async def _find_requested_door(self, request: web.Request) -> DoorListing:
        listing = await self._services.door_registry.find_door(request.match_info["code"], None)
        if listing is None:
            raise web.HTTPNotFound(text="There is no such door.")
        return listing

    async def _load_cards(self, listings: list[DoorListing]) -> list[_DoorCard]:
        doors = [listing.door for listing in listings]
        occupants_by_code = await self._services.door_registry.list_occupants(doors)
        cards = []
        for listing in listings:
            occupants = occupants_by_code[listing.door.code]
            handles = [occupant.handle for occupant in occupants if occupant.player_id]
            is_full = count_free_nodes(listing.door, occupants) == 0
            cards.append(_DoorCard(listing.door, listing.closed_reason, handles, is_full))
        return cards

    def _build_section(self, door: Door, bulletin: DoorBulletin) -> _BulletinSection:
        try:
            art, modified_at = read_bulletin(door, bulletin)
        except BulletinError as error:
            return _BulletinSection(bulletin.title, error_message=str(error))
        timezone = ZoneInfo(self._services.settings.board.timezone)
        return _BulletinSection(
            bulletin.title, render_art_html(art), modified_at.astimezone(timezone)
        )

    def _build_file_response(self, door: Door, bulletin: DoorBulletin, suffix: str) -> web.Response:
        """Return `bulletin` as CP437 ANSI or as ASCII, without codes that a BBS would execute."""
        content = read_bulletin(door, bulletin)
        charset = Charset.CP437 if suffix == "ans" else Charset.ASCII
        art = reflow_art(content.art, DEFAULT_ART_WIDTH)
        art.rows = [(sanitize_bbs_text(text, charset), styles) for text, styles in art.rows]
        if charset is Charset.CP437:
            body = serialize_art(
                art,
                title=sanitize_bbs_text(bulletin.title),
                author=sanitize_bbs_text(door.name),
                date=content.modified_at.date(),
            )
            content_type = "text/plain; charset=IBM437"
        else:
            body = charset.encode_text(art.text.replace("\n", "\r\n") + "\r\n")
            content_type = "text/plain; charset=us-ascii"
        response = web.Response(body=body, headers=CACHE_HEADERS | {"Content-Type": content_type})
        response.last_modified = content.modified_at
        return response

    async def _render_page(
        self, request: web.Request, template_name: str, **values: object
    ) -> web.Response:
        template = self._templates.get_template(template_name)
        page = await asyncio.to_thread(template.render, values, root=compute_relative_root(request))
        return web.Response(text=page, content_type="text/html", headers=CACHE_HEADERS)
