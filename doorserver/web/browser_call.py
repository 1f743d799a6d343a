"""The play page's call: terminal bytes in binary WebSocket messages, and JSON in text messages.

| From the page | Meaning |
|---|---|
| `{"size": [40, 24]}` | The available columns and rows |
| `{"words": true}` | Whether to use the screen reader presentation |
| `{"draft": ["chat", "Hi"]}` | With the first size: the last `draft` of the previous call |
| `{"door": "lord"}` | With the first size: open this hosted door before the lobby |
| `{"resume": {...}}` | With the first size: the last `sign_in`, `screens` and `recovery_code` |
| `{"press": "enter"}` | A keypad button for one of the screen's keys was pressed |
| `{"beat": true}` | The reply to a heartbeat |
| `{"busy": true}` | Whether the page has a backlog of unprocessed output |
| `{"transfer": true}` | The page's address now leads to a server that is not draining |

| From the server | Meaning |
|---|---|
| `{"screen": {...}}` | The frame's size, keys, hotspots and field, or null in a hosted door |
| `{"draft": ["chat", "Hi"]}` | With a signed-in player's screen: the `Draft`, or null on a menu |
| `{"cards": {"14,2": {...}}}` | The cards that changed, by column and row. Null removes one |
| `{"screens": [...]}` | With it too: the `ScreenStack`, and the `sign_in` that owns it |
| `{"said": [...]}` | New sentences for a screen reader |
| `{"beat": true}` | A heartbeat, which requires a reply |
| `{"draining": true}` | With a heartbeat: the page should look for another server |
| `{"end": {"why": "...", "next": "..."}}` | The call ended. `next` is a `NextAction` |
"""

import asyncio
import json
import re
from enum import StrEnum
from typing import Annotated, Any

from aiohttp import WSMsgType, web
from pydantic import BaseModel, Field, ValidationError

from doorserver.accounts.login_revalidation import LoginCredentials
from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.recovery_codes import matches_recovery_code
from doorserver.accounts.sign_ins import SignedInPlayer
from doorserver.community.calls import BrowserTab, get_reconnect_block_reason
from doorserver.connection import Caller
from doorserver.services.handshake import (
    BrowserState,
    Draft,
    DraftKind,
    HandshakeResult,
    ResumeLocation,
)
from doorserver.services.screen_stack import SerializedScreen
from doorserver.terminal.text import sanitize_text
from doorserver.transports.connection_manager import ConnectionManager, RetryableMessage
from doorserver.transports.stream_protocol import WRITE_HIGH_WATER_BYTES
from doorserver.ui import FrameInfo
from doorserver.utils.errors import RequestError
from doorserver.web.card_tracker import CardTracker
from doorserver.web.connections import ClientInfo
from doorserver.web.websocket_calls import (
    HEARTBEAT_TIMEOUT_MESSAGE,
    WebSocketCall,
    WebSocketTransport,
)

HEARTBEAT_INTERVAL_SECONDS = 3.0
# Messages are ordered, so a key that arrives while a heartbeat reply is this late was delayed too,
# and the player saw no response to it. Such keys are dropped. The page's own timeout is longer than
# this.
STALE_INPUT_SECONDS = 4.0
HEARTBEAT_TIMEOUT_SECONDS = 30.0

_TRANSFER_MESSAGE = RetryableMessage("Moving you to another server.")
_JSON_ENCODER = json.JSONEncoder(check_circular=False, separators=(",", ":"))
_TAB_NAME_PATTERN = re.compile(r"[0-9a-z]{1,32}")
_Dimension = Annotated[int, Field(ge=1, le=1000)]


class NextAction(StrEnum):
    """What the page does after its call ends."""

    RECONNECT = "redial"
    STAY_DISCONNECTED = "stay"
    SIGN_IN = "sign-in"


class _ResumeState(BaseModel, strict=True):
    sign_in: int | None = None  # the id of the sign-in under which the page saved its state
    screens: list[SerializedScreen] = []
    recovery_code: str | None = None


class _ClientMessage(BaseModel, strict=True):
    size: tuple[_Dimension, _Dimension] | None = None
    words: bool | None = None
    draft: Draft | None = None
    door: Annotated[str, Field(max_length=32)] | None = None
    resume: _ResumeState | None = None
    press: str | None = None
    beat: bool = False
    busy: bool | None = None
    transfer: bool = False


class BrowserCall(WebSocketCall):
    """A call from the play page without a cookie. The caller logs in on the screen."""

    def __init__(
        self,
        connection_manager: ConnectionManager,
        transport: WebSocketTransport,
        client: ClientInfo,
    ) -> None:
        self._connection_manager = connection_manager
        self._loop = asyncio.get_running_loop()
        self._has_window_size = False
        self._interrupted_draft: Draft | None = None
        self._resume_state = _ResumeState()
        self._linked_door_code: str | None = None
        self._frame: FrameInfo | None = None
        self._last_sent_state: dict[str, Any] = {}
        self._card_tracker = CardTracker()
        self._heartbeat_sent_time: float | None = None
        self._heartbeat_timer = self._loop.call_later(
            HEARTBEAT_INTERVAL_SECONDS, self._on_heartbeat_timer
        )
        super().__init__(connection_manager, transport, client)

    async def run_handshake(self, caller: Caller) -> HandshakeResult:
        await caller.wait_until(lambda: self._has_window_size, STALE_INPUT_SECONDS)
        caller.display.disable_scrolling()
        caller.display.on_frame = self._send_frame_info
        handshake = await super().run_handshake(caller)
        return handshake._replace(linked_door_code=self._linked_door_code)

    def data_received(self, data: bytes) -> None:
        if self._get_heartbeat_delay_seconds() < STALE_INPUT_SECONDS:
            super().data_received(data)

    def on_text_message(self, text: str) -> None:
        caller = self.caller
        if caller is None or not caller.consume_input_quota(len(text)):
            return
        try:
            message = _ClientMessage.model_validate_json(text)
        except ValidationError:
            caller.end_call("The page sent something that the board cannot read. Please reload it.")
            return
        if message.door:
            self._linked_door_code = message.door.lower()
        if message.beat:
            self._heartbeat_sent_time = None
        if message.transfer and self._should_transfer():
            caller.end_call(_TRANSFER_MESSAGE)
        if message.words is not None:
            caller.display.set_words_override(message.words)
        if message.busy is not None:
            caller.set_write_paused(
                message.busy or self.transport.get_write_buffer_size() > WRITE_HIGH_WATER_BYTES
            )
        if message.draft:
            self._interrupted_draft = message.draft
        if message.resume:
            self._resume_state = message.resume
        if message.size:
            self._has_window_size = True
            caller.resize_window(*message.size)
            caller.wake_reader()
        available_keys = [key.press for key in self._frame.keys] if self._frame else []
        if (
            message.press
            and message.press in available_keys
            and self._get_heartbeat_delay_seconds() < STALE_INPUT_SECONDS
        ):
            caller.press_key(message.press)

    def send(self, data: bytes) -> None:
        if (
            self.caller and not self.caller.disconnect_message
        ):  # the page renders the final message itself
            super().send(data)

    def send_disconnect_message(self, disconnect_message: str) -> None:
        self._heartbeat_timer.cancel()
        self._send_json(
            end={"why": disconnect_message, "next": self._get_next_action(disconnect_message)}
        )

    def _get_next_action(self, disconnect_message: str) -> NextAction:
        if isinstance(disconnect_message, RetryableMessage):
            return NextAction.RECONNECT
        return NextAction.STAY_DISCONNECTED

    def _should_transfer(self) -> bool:
        """Return whether this server is draining, and another could resume the call as it is."""
        return False

    def _get_player_state(self) -> dict[str, Any]:
        return {}

    def _send_frame_info(self, frame: FrameInfo | None) -> None:
        self._frame = frame
        screen = frame and {
            "presentation": frame.presentation,
            "size": (frame.width, frame.height),
            "keys": [(key.label, key.does, key.press) for key in frame.keys if key.press],
            "hotspots": frame.hotspots,
            "field": frame.prompt and {"label": frame.prompt.label, "secret": frame.prompt.secret},
        }
        state = {"screen": screen, **self._get_player_state()}
        if state != self._last_sent_state:
            self._last_sent_state = state
            self._send_json(**state)
        if frame and frame.sentences:
            self._send_json(said=frame.sentences)
        if card_changes := self._card_tracker.apply_frame(frame.canvas if frame else None):
            self._send_json(cards=card_changes)

    def _on_heartbeat_timer(self) -> None:
        self._heartbeat_timer = self._loop.call_later(
            HEARTBEAT_INTERVAL_SECONDS, self._on_heartbeat_timer
        )
        if self._heartbeat_sent_time is None:
            self._heartbeat_sent_time = self._loop.time()
            self._send_json(beat=True, **({"draining": True} if self._should_transfer() else {}))
        elif self.caller and self._get_heartbeat_delay_seconds() >= HEARTBEAT_TIMEOUT_SECONDS:
            self.caller.end_call(HEARTBEAT_TIMEOUT_MESSAGE)

    def _get_heartbeat_delay_seconds(self) -> float:
        """Return the age of the unanswered heartbeat, or 0 if there is none."""
        return self._loop.time() - self._heartbeat_sent_time if self._heartbeat_sent_time else 0.0

    def _send_json(self, **fields: object) -> None:
        self.transport.write(_JSON_ENCODER.encode(fields).encode(), WSMsgType.TEXT)
        self.sink.enforce_backlog_limit()


class SignedInBrowserCall(BrowserCall):
    """A call from the play page with a sign-in cookie.

    The query parameter `tab` identifies the browser tab, and `game` and `hand` give the resume
    location. `again` marks an automatic reconnection, which must not supersede another call.
    """

    def __init__(
        self,
        connection_manager: ConnectionManager,
        transport: WebSocketTransport,
        client: ClientInfo,
        *,
        request: web.Request,
        signed_in: SignedInPlayer | None,
    ) -> None:
        self._query = request.query
        self._signed_in = signed_in
        self._browser_state = BrowserState()
        super().__init__(connection_manager, transport, client)

    async def run_handshake(self, caller: Caller) -> HandshakeResult:
        if self._signed_in is None:
            raise RequestError("You are no longer signed in.")
        if not _TAB_NAME_PATTERN.fullmatch(self._query["tab"]):
            raise RequestError("The tab parameter must be 1 to 32 lower-case letters and digits.")
        services = self._connection_manager.services
        sign_in, player = self._signed_in
        handshake = await super().run_handshake(caller)
        tab = BrowserTab(sign_in.id, self._query["tab"])
        if "again" in self._query:
            reason = await services.database.run_read(
                get_reconnect_block_reason, services.clock(), player.id, tab
            )
            if reason:
                raise RequestError(reason)
        resume_location = ResumeLocation()
        if self._resume_state.sign_in in (None, sign_in.id) and not handshake.linked_door_code:
            resume_location = ResumeLocation(self._query.get("game", ""), "hand" in self._query)
            self._restore_browser_state(player)
        credentials = LoginCredentials(sign_in_id=sign_in.id)
        return handshake._replace(
            player=player,
            credentials=credentials,
            browser_tab=tab,
            resume_location=resume_location,
            browser_state=self._browser_state,
        )

    def _restore_browser_state(self, player: PlayerInfo) -> None:
        """Take over the state that the page has kept from its previous call."""
        state = self._browser_state
        state.interrupted_draft = self._interrupted_draft
        state.screen_stack.saved_screens = self._resume_state.screens
        code = self._resume_state.recovery_code
        if code and matches_recovery_code(player, code):
            state.recovery_code = sanitize_text(code)

    def _get_next_action(self, disconnect_message: str) -> NextAction:
        if self._signed_in is None:
            return NextAction.SIGN_IN
        return super()._get_next_action(disconnect_message)

    def _should_transfer(self) -> bool:
        return self._connection_manager.drain.is_active and self._get_draft() != Draft(
            DraftKind.OTHER
        )

    def _get_player_state(self) -> dict[str, Any]:
        if self._signed_in is None:
            return {}
        online_players = self._connection_manager.services.presence.online_players
        online_player = online_players.get(self._signed_in.player.id)
        if not online_player or online_player.caller is not self.caller:
            return {}
        state = self._browser_state
        return {
            "bookmark": state.resume_location,
            "sign_in": self._signed_in.sign_in.id,
            "screens": state.screen_stack.serialize(),
            "recovery_code": state.recovery_code,
            "share": state.share_text,
            "draft": self._get_draft(),
        }

    def _get_draft(self) -> Draft | None:
        if self._browser_state.get_draft:
            return self._browser_state.get_draft()
        is_reading_text = self._frame is None or self._frame.prompt
        return Draft(DraftKind.OTHER) if is_reading_text else None
