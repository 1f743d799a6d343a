"""The home page, the sign-in, sign-up, recovery and sign-out forms, and the sign-in cookie."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import parse_qsl

from aiohttp import web
from jinja2 import Environment

from doorserver.accounts import sign_ins
from doorserver.accounts.login_revalidation import check_login_allowed
from doorserver.accounts.passwords import MIN_PASSWORD_LENGTH, validate_password
from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.players import MAX_HANDLE_LENGTH
from doorserver.accounts.sign_ins import PERSISTENT_SIGN_IN_LIFETIME, SignedInPlayer, find_sign_in
from doorserver.db.models import PlayerStatus
from doorserver.services.container import Services
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.utils.errors import RequestError
from doorserver.web.connections import (
    ClientInfo,
    check_same_origin,
    get_client_info,
    is_frame_request,
)
from doorserver.web.public_scores import find_public_handle

FormFields = Mapping[str, str]

_SIGN_OUT_FAILED_MESSAGE = (
    "Your other browsers were not signed out, because this one's sign-in had already ended."
    " Sign in, and choose Sign out everywhere again."
)
_FIELD_LENGTH_LIMITS = {
    "max_handle": MAX_HANDLE_LENGTH,
    "min_password": MIN_PASSWORD_LENGTH,
}


class SignInCookie:
    """The sign-in cookie of one request, with methods to change it in the response."""

    def __init__(self, request: web.Request, client: ClientInfo) -> None:
        self._is_secure = client.is_encrypted
        # The prefix prevents a sibling domain from setting the cookie. The port distinguishes two
        # boards on one host, because browsers do not scope cookies by port.
        prefix = "__Host-" if self._is_secure else ""
        _, _, port = client.host.rpartition(":")
        suffix = f"-{port}" if port.isascii() and port.isdigit() else ""
        self._name = f"{prefix}doorserver{suffix}"
        # Parsed manually, because a strict parser stops at another site's malformed cookie.
        cookies = {}
        for pair in ";".join(request.headers.getall("Cookie", ())).split(";"):
            name, _, value = pair.partition("=")
            cookies[name.strip()] = value
        self.token = cookies.get(self._name, "")

    async def load_sign_in(self, services: Services) -> SignedInPlayer | None:
        if not self.token:
            return None
        return await services.database.run_read(find_sign_in, services.clock(), self.token)

    def set_token(self, response: web.StreamResponse, token: str, is_persistent: bool) -> None:
        lifetime_seconds = int(PERSISTENT_SIGN_IN_LIFETIME.total_seconds())
        self._write_cookie(response, token, lifetime_seconds if is_persistent else None)

    def clear(self, response: web.StreamResponse) -> None:
        self._write_cookie(response, "", 0)

    def _write_cookie(
        self, response: web.StreamResponse, token: str, max_age_seconds: int | None
    ) -> None:
        # SameSite is Lax, not Strict, so that a player who follows a link is still signed in.
        response.set_cookie(
            self._name,
            token,
            max_age=max_age_seconds,
            secure=self._is_secure,
            httponly=True,
            samesite="Lax",
        )


class AuthRoutes:
    """The handlers of the pages that depend on the sign-in cookie."""

    def __init__(self, connection_manager: ConnectionManager, templates: Environment) -> None:
        self._connection_manager = connection_manager
        self._services = connection_manager.services
        self._templates = templates
        self._authenticator = self._services.authenticator
        self._database = self._services.database

    async def handle_home(self, request: web.Request) -> web.Response:
        """Return the play page if the browser is signed in, and otherwise the sign-in form."""
        if is_frame_request(request):
            return await self.handle_terminal(request)
        cookie = self._get_cookie(request)
        now = self._services.clock()
        if (signed_in := await cookie.load_sign_in(self._services)) is None:
            return self._render_page(request, "sign_in.html", has_sign_in_ended=bool(cookie.token))
        sign_in, player = signed_in
        response = self._render_page(request, "play.html", player=player)
        if sign_ins.needs_renewal(sign_in, now):
            await self._database.run_write_for_players(
                [player.id], sign_ins.renew_sign_in, now, sign_in.id
            )
            cookie.set_token(response, cookie.token, sign_in.is_persistent)
        return response

    async def handle_terminal(self, request: web.Request) -> web.Response:
        """Return the play page in its cookie-less mode, where the caller logs in on the screen."""
        return self._render_page(request, "play.html", player=None)

    async def handle_sign_up_form(self, request: web.Request) -> web.Response:
        return self._render_page(request, "sign_up.html")

    async def handle_recovery_form(self, request: web.Request) -> web.Response:
        return self._render_page(request, "recover.html")

    async def handle_account(self, request: web.Request) -> web.Response:
        if (signed_in := await self._get_cookie(request).load_sign_in(self._services)) is None:
            return _redirect_to_home()
        public_handle = await self._database.run_read(find_public_handle, signed_in.player.id)
        has_page = public_handle is not None and self._services.settings.board.public_standings
        response = self._render_page(
            request, "account.html", player=signed_in.player, has_page=has_page
        )
        response.headers["X-Frame-Options"] = "DENY"  # overrides `web.origins`
        return response

    async def handle_sign_in(self, request: web.Request) -> web.Response:
        def log_in(fields: FormFields, address: str) -> Awaitable[PlayerInfo]:
            handle = fields.get("username", "")
            password = fields.get("password", "")
            return self._authenticator.log_in(handle, password, address, "web")

        return await self._process_form(request, "sign_in.html", log_in)

    async def handle_sign_up(self, request: web.Request) -> web.Response:
        return await self._process_form(request, "sign_up.html", self._register_player_once)

    async def handle_recovery(self, request: web.Request) -> web.Response:
        return await self._process_form(request, "recover.html", self._recover_account)

    async def handle_sign_out(self, request: web.Request) -> web.Response:
        fields = await self._read_form_fields(request)
        cookie = self._get_cookie(request)
        is_everywhere = "everywhere" in fields
        response = _redirect_to_home()
        if signed_in := await cookie.load_sign_in(self._services):
            await self._database.run_write_for_players(
                [signed_in.player.id],
                sign_ins.sign_out,
                self._services.clock(),
                signed_in.sign_in,
                is_everywhere,
            )
            self._services.events.request_poll()
        elif is_everywhere:
            response = self._render_page(
                request, "sign_in.html", error_message=_SIGN_OUT_FAILED_MESSAGE
            )
            response.set_status(403)
        cookie.clear(response)
        return response

    async def _recover_account(self, fields: FormFields, address: str) -> PlayerInfo:
        """Set the password in `fields`, if the recovery code in `fields` matches.

        After a double click, the first request has used the code, so the password matches instead.
        """
        handle = fields.get("username", "")
        password = _read_new_password(fields)
        player = await self._authenticator.verify_credentials(
            handle, password, address, "web", recovery_code=fields.get("code", "")
        )
        if player is None:
            raise RequestError("That handle and recovery code do not match.")
        check_login_allowed(player)
        if not player.is_recovering:
            return player
        try:
            return await self._authenticator.recover_account(player, password, address, "web")
        except RequestError:  # a concurrent request has used the code
            return await self._authenticator.log_in(handle, password, address, "web")

    async def _register_player_once(self, fields: FormFields, address: str) -> PlayerInfo:
        """Register the player, or return the one that an earlier submission of `fields` created.

        After a double click, the browser receives only the response to the second request.
        """
        try:
            return await self._register_player(fields, address)
        except RequestError:
            player = await self._authenticator.find_repeated_sign_up(
                fields.get("username", ""), fields.get("password", ""), address, "web"
            )
            if player is None:
                raise
            return player

    async def _register_player(self, fields: FormFields, address: str) -> PlayerInfo:
        handle = fields.get("username", "")
        invitation = fields.get("invitation", "")
        await self._authenticator.check_signup_allowed(address)
        if self._services.settings.accounts.signup == "invite":
            await self._authenticator.check_invite(invitation, address, "web")
        await self._authenticator.check_handle_available(handle)
        password = _read_new_password(fields)
        return await self._authenticator.sign_up(handle, password, address, invitation)

    async def _process_form(
        self,
        request: web.Request,
        template_name: str,
        authenticate: Callable[[FormFields, str], Awaitable[PlayerInfo]],
    ) -> web.Response:
        """Run `authenticate` on the submitted form, then sign in or show the form with the error.

        During authentication the request occupies a slot, like a caller who has not logged in.
        """
        fields = await self._read_form_fields(request)
        address = get_client_info(request, self._services.settings).address
        is_persistent = "keep" in fields
        task = asyncio.current_task()
        assert task is not None
        try:
            self._connection_manager.reserve_slot(task, address)
            player = await authenticate(fields, address)
            if player.status == PlayerStatus.PENDING:
                return self._render_page(request, "pending.html", player=player)
            if player.is_recovering:
                return self._render_page(
                    request,
                    "recover.html",
                    fields={"username": player.handle, "code": fields["password"]},
                    is_persistent=is_persistent,
                )
            token = await self._database.run_write_for_players(
                [player.id], sign_ins.create_sign_in, self._services.clock(), player, is_persistent
            )
        except RequestError as error:
            response = self._render_page(
                request,
                template_name,
                fields=fields,
                error_message=str(error),
                is_persistent=is_persistent,
            )
            response.set_status(403)
            return response
        finally:
            self._connection_manager.release_slot(task)
        response = _redirect_to_home()
        self._get_cookie(request).set_token(response, token, is_persistent)
        return response

    async def _read_form_fields(self, request: web.Request) -> FormFields:
        check_same_origin(request, get_client_info(request, self._services.settings))
        return dict(parse_qsl((await request.read()).decode(errors="replace")))

    def _get_cookie(self, request: web.Request) -> SignInCookie:
        return SignInCookie(request, get_client_info(request, self._services.settings))

    def _render_page(
        self, request: web.Request, template_name: str, **values: object
    ) -> web.Response:
        is_encrypted = get_client_info(request, self._services.settings).is_encrypted
        defaults = {
            "fields": {},
            "error_message": "",
            "is_persistent": True,
            "has_sign_in_ended": False,
        }
        page = self._templates.get_template(template_name).render(
            defaults | values,
            root="./",
            is_encrypted=is_encrypted,
            length_limits=_FIELD_LENGTH_LIMITS,
        )
        return web.Response(
            text=page, content_type="text/html", headers={"Cache-Control": "no-store"}
        )


def _read_new_password(fields: FormFields) -> str:
    """Return the password in `fields`. Raise `RequestError` if it is invalid or not repeated."""
    password = fields.get("password", "")
    validate_password(password)
    if fields.get("again") != password:
        raise RequestError("Those two passwords did not match. Please type them again.")
    return password


def _redirect_to_home() -> web.Response:
    return web.Response(status=303, headers={"Location": "./"})
