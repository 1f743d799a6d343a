"""The aiohttp application: routing, shared response headers, static files and metrics."""

import asyncio
import gzip
import hashlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from sqlalchemy import select

from doorserver import __version__
from doorserver.accounts.addresses import is_in_networks
from doorserver.db.cached_queries import CachedQuery
from doorserver.db.models import Month
from doorserver.hosting.door_loader import list_door_files
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.transports.stream_protocol import LINGER_SECONDS
from doorserver.transports.tcp_listener import accept_connections
from doorserver.utils.errors import RequestError, StorageError
from doorserver.utils.templates import create_template_environment
from doorserver.web.auth_routes import AuthRoutes, SignInCookie
from doorserver.web.browser_call import BrowserCall, SignedInBrowserCall
from doorserver.web.connections import (
    HttpConnection,
    HttpConnectionFactory,
    check_origin,
    check_same_origin,
    get_client_info,
    is_allowed_origin,
)
from doorserver.web.door_routes import DoorRoutes
from doorserver.web.standings_routes import (
    DATABASE_TIMEOUT_SECONDS,
    StandingsRoutes,
    compute_relative_root,
)
from doorserver.web.usage_metrics import UsageCollector
from doorserver.web.websocket_calls import (
    CallFactory,
    FtelnetCall,
    WebSocketCall,
    run_websocket_call,
)

BACKGROUND_COLOUR = "#080a16"
# Fits two copies of the longest password in any encoding.
MAX_FORM_BYTES = 8192

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'self'"
)
_ETAG_LENGTH = 16
_ICON_SIZES_PIXELS = (192, 512)
# `mimetypes` is not used, because on Windows it may report JavaScript as text/plain.
_CONTENT_TYPES = {
    "js": "text/javascript; charset=utf-8",
    "mjs": "text/javascript; charset=utf-8",
    "css": "text/css; charset=utf-8",
    "txt": "text/plain; charset=utf-8",
    "svg": "image/svg+xml",
    "png": "image/png",
}


@asynccontextmanager
async def run_listener(connection_manager: ConnectionManager) -> AsyncIterator[int]:
    """Serve HTTP while the context is active, and yield the port."""
    router = await asyncio.to_thread(_Router, connection_manager)
    runner = web.AppRunner(router.build_application(), shutdown_timeout=LINGER_SECONDS)
    await runner.setup()
    assert runner.server is not None
    connection_factory = HttpConnectionFactory(connection_manager, runner.server)
    try:
        async with accept_connections(connection_manager, "web", connection_factory) as port:
            yield port
    finally:
        connection_factory.abort_all()
        await runner.cleanup()


class _StaticFile(NamedTuple):
    content_type: str
    etag: str
    body: bytes
    gzipped_body: bytes


class StaticFiles:
    """The files in `static/`, read and compressed once at start-up."""

    def __init__(self) -> None:
        self._files_by_name: dict[str, _StaticFile] = {}
        for file in (files(__package__) / "static").iterdir():
            if content_type := _CONTENT_TYPES.get(file.name.rpartition(".")[2]):
                body = file.read_bytes()
                etag = hashlib.sha256(body).hexdigest()[:_ETAG_LENGTH]
                self._files_by_name[file.name] = _StaticFile(
                    content_type, etag, body, gzip.compress(body, compresslevel=6)
                )

    async def serve_file(self, request: web.Request) -> web.Response:
        if (static_file := self._files_by_name.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound
        headers = {"ETag": f'W/"{static_file.etag}"', "Vary": "Accept-Encoding"}
        if any(tag.value == static_file.etag for tag in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        headers["Content-Type"] = static_file.content_type
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            return web.Response(
                body=static_file.gzipped_body, headers=headers | {"Content-Encoding": "gzip"}
            )
        return web.Response(body=static_file.body, headers=headers)


def build_metrics_registry(connection_manager: ConnectionManager) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_ServerCollector(connection_manager))
    ProcessCollector(registry=registry)
    return registry


class _ServerCollector(Collector):
    """A Prometheus collector that reads the server's existing counters on each scrape."""

    def __init__(self, connection_manager: ConnectionManager) -> None:
        self._connection_manager = connection_manager

    def collect(self) -> Iterator[Metric]:
        manager = self._connection_manager
        move_writer = manager.services.move_writer
        player_count = len(manager.services.presence.online_players)
        yield InfoMetricFamily("doorserver", "The release", {"version": __version__})
        # A transport whose calls have all ended must report zero, not omit its series.
        call_counts = Counter(dict.fromkeys(manager.admitted_counts, 0))
        call_counts.update(caller.transport for caller in manager.calls)
        yield _build_transport_metric(
            GaugeMetricFamily, "calls_open", "Calls in progress", call_counts
        )
        yield _build_transport_metric(
            CounterMetricFamily, "calls", "Calls admitted", manager.admitted_counts
        )
        yield _build_transport_metric(
            CounterMetricFamily, "refusals", "Connections rejected", manager.rejected_counts
        )
        yield GaugeMetricFamily(
            "doorserver_calls_limit", "Maximum concurrent calls", manager.limits.calls
        )
        yield GaugeMetricFamily("doorserver_players_online", "Players logged in", player_count)
        for name, description, value in (
            ("moves_stored", "Moves committed", move_writer.stored_count),
            ("moves_failed", "Moves neither stored nor displayed", move_writer.failed_count),
            ("move_commits", "Group commits of moves", move_writer.group_count),
            ("move_commit_seconds", "Time spent in group commits", move_writer.total_seconds),
        ):
            yield CounterMetricFamily(f"doorserver_{name}", description, value)


def _build_transport_metric(
    metric_class: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    description: str,
    counts: Mapping[str, int],
) -> Metric:
    family = metric_class(f"doorserver_{name}", description, labels=["transport"])
    for transport, count in sorted(counts.items()):
        family.add_metric([transport], count)
    return family


async def _redirect_to_doors(_request: web.Request) -> web.Response:
    raise web.HTTPFound("doors")


class _Router:
    """The route table, middleware and general request handlers."""

    def __init__(self, connection_manager: ConnectionManager) -> None:
        self._connection_manager = connection_manager
        self._services = connection_manager.services
        self._icon_name = "icon" if self._services.installation.has_card_games else "door"
        templates = create_template_environment("doorserver.web")
        templates.globals = {
            **templates.globals,
            "services": self._services,
            "has_card_games": self._services.installation.has_card_games,
            "icon_name": self._icon_name,
            "has_hosted_doors": lambda: bool(list_door_files(self._services.settings)),
            "background_colour": BACKGROUND_COLOUR,
        }
        self._not_found_template = templates.get_template("not_found.html")
        self._auth_routes = AuthRoutes(connection_manager, templates)
        self._static_files = StaticFiles()
        self._standings_routes = StandingsRoutes(connection_manager.services, templates)
        self._door_routes = DoorRoutes(connection_manager.services, templates)
        # The server is healthy if it can store a move, so the check uses a write transaction.
        database = connection_manager.services.database
        query = select(Month.id).limit(1)
        self._health_query = CachedQuery(
            lambda: database.run_write_for_players([], lambda db: db.scalar(query))
        )
        self._metrics_registry = build_metrics_registry(connection_manager)
        self._usage_collector = UsageCollector(self._services)
        self._metrics_registry.register(self._usage_collector)
        self._frame_ancestors = " ".join(["'self'", *self._services.settings.web.origins])

    def build_application(self) -> web.Application:
        app = web.Application(middlewares=[self._dispatch_request], client_max_size=MAX_FORM_BYTES)
        app.on_response_prepare.append(self._add_response_headers)
        auth_routes = self._auth_routes
        app.add_routes(
            [
                web.get("/", self._handle_home),
                web.get("/terminal", auth_routes.handle_terminal),
                web.get("/sign-in", auth_routes.handle_home),
                web.post("/sign-in", auth_routes.handle_sign_in),
                web.get("/sign-up", auth_routes.handle_sign_up_form),
                web.post("/sign-up", auth_routes.handle_sign_up),
                web.get("/recover", auth_routes.handle_recovery_form),
                web.post("/recover", auth_routes.handle_recovery),
                web.get("/account", auth_routes.handle_account),
                web.post("/sign-out", auth_routes.handle_sign_out),
                web.get("/play", self._handle_browser_call),
                web.get("/call", partial(self._handle_websocket_call, WebSocketCall)),
                web.get("/telnet", partial(self._handle_websocket_call, FtelnetCall)),
                web.get("/manifest.webmanifest", self._handle_manifest),
                web.get("/static/{name}", self._static_files.serve_file),
                web.get("/healthz", self._handle_health_check),
                web.get("/metrics", self._handle_metrics),
            ]
        )
        if self._services.settings.board.public_standings:
            app.add_routes(self._door_routes.build_routes())
            if self._services.installation.has_card_games:
                app.add_routes(self._standings_routes.build_routes())
            else:
                app.add_routes([web.get("/standings", _redirect_to_doors)])
        return app

    @web.middleware
    async def _dispatch_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = request.protocol
        assert isinstance(connection, HttpConnection)
        connection.begin_request()
        address = connection.peer_address
        try:
            address = get_client_info(request, self._services.settings).address
            return await handler(request)
        except web.HTTPNotFound as error:
            if request.path.endswith(".json") or request.path.startswith("/static/"):
                raise
            return self._render_not_found_page(request, error)
        except (StorageError, TimeoutError):
            # The exception includes the database's location, which must not be public.
            return web.Response(status=503, text="The board cannot reach its database.\n")
        except ConnectionError:
            return web.Response(status=400)  # the client disconnected; not an error to log
        except RequestError as error:
            self._connection_manager.record_rejection("web", address, str(error))
            response = web.Response(status=403, text=f"{error}\n")
            response.force_close()
            return response

    def _render_not_found_page(self, request: web.Request, error: web.HTTPNotFound) -> web.Response:
        is_routed = request.match_info.http_exception is None
        page = self._not_found_template.render(
            root=compute_relative_root(request),
            explanation=error.text if is_routed else "There is no such page.",
        )
        return web.Response(status=404, text=page, content_type="text/html")

    async def _add_response_headers(
        self, request: web.Request, response: web.StreamResponse
    ) -> None:
        headers = response.headers
        headers["Server"] = "doorserver"
        frame_ancestors = "'none'" if "X-Frame-Options" in headers else self._frame_ancestors
        headers["Content-Security-Policy"] = (
            f"{_CONTENT_SECURITY_POLICY}; frame-ancestors {frame_ancestors}"
        )
        headers["X-Content-Type-Options"] = "nosniff"
        headers["Referrer-Policy"] = "same-origin"
        headers.setdefault("Cache-Control", "no-cache")
        if response.content_type == "application/json":
            headers["Vary"] = "Origin"
            origin = request.headers.get("Origin", "")
            if origin and origin.isascii() and is_allowed_origin(origin, self._services.settings):
                headers["Access-Control-Allow-Origin"] = origin

    async def _handle_home(self, request: web.Request) -> web.StreamResponse:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            # fTelnet connects to "/" unless it is configured with a path.
            return await self._handle_websocket_call(FtelnetCall, request)
        return await self._auth_routes.handle_home(request)

    async def _handle_websocket_call(
        self, call_factory: CallFactory, request: web.Request
    ) -> web.StreamResponse:
        client = get_client_info(request, self._services.settings)
        check_origin(request, client, self._services.settings)
        return await run_websocket_call(self._connection_manager, request, client, call_factory)

    async def _handle_browser_call(self, request: web.Request) -> web.StreamResponse:
        if "tab" not in request.query:
            return await self._handle_websocket_call(BrowserCall, request)
        client = get_client_info(request, self._services.settings)
        check_same_origin(request, client)
        cookie = SignInCookie(request, client)
        signed_in = await cookie.load_sign_in(self._connection_manager.services)
        return await self._handle_websocket_call(
            partial(SignedInBrowserCall, request=request, signed_in=signed_in), request
        )

    async def _handle_manifest(self, _request: web.Request) -> web.Response:
        """Return the web app manifest, which lets a phone add the board to its home screen."""
        icons = [
            {"src": f"static/{self._icon_name}-{size}.png", "sizes": f"{size}x{size}"}
            for size in _ICON_SIZES_PIXELS
        ]
        manifest = {
            "name": self._services.settings.board.name,
            "start_url": "./",
            "display": "standalone",
            "background_color": BACKGROUND_COLOUR,
            "theme_color": BACKGROUND_COLOUR,
            "icons": [icon | {"type": "image/png", "purpose": "any maskable"} for icon in icons],
        }
        return web.json_response(manifest, content_type="application/manifest+json")

    async def _handle_health_check(self, _request: web.Request) -> web.Response:
        if self._connection_manager.drain.is_active:
            response = web.Response(status=503, text="draining\n")
            response.force_close()  # so that a TCP load balancer routes the next request afresh
            return response
        async with asyncio.timeout(DATABASE_TIMEOUT_SECONDS):
            await self._health_query.get()
        return web.Response(text="ok\n")

    async def _handle_metrics(self, request: web.Request) -> web.Response:
        client = get_client_info(request, self._services.settings)
        if client.is_address_hidden:
            raise RequestError("Metrics are not served through a proxy that hides the address.")
        if not is_in_networks(client.address, self._services.settings.web.metrics_from):
            raise RequestError("Metrics are served only to the addresses in web.metrics_from.")
        await self._usage_collector.refresh()
        encode_metrics, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(
            body=encode_metrics(self._metrics_registry), headers={"Content-Type": content_type}
        )
