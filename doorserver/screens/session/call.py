"""The top-level flow of a call, from terminal detection to the goodbye screen."""

from contextlib import suppress
from functools import partial

from doorserver.accounts.login_revalidation import revalidate_credentials
from doorserver.accounts.players import Preferences
from doorserver.connection import Caller, DisconnectedError
from doorserver.matches.announcer import get_join_instructions
from doorserver.screens.artwork import render_goodbye_art
from doorserver.screens.common import show_message
from doorserver.screens.doors.door_visit import visit_door
from doorserver.screens.lobby.lobby_screen import show_lobby
from doorserver.screens.lobby.main_menu import show_main_menu
from doorserver.screens.login.title_screen import run_login, run_recovery
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.session.notice_tracker import NoticeTracker
from doorserver.screens.session.session_resume import resume_session
from doorserver.screens.sysop_art import fit_art_to_viewport, render_art_frame, scroll_art
from doorserver.services.container import Services
from doorserver.services.handshake import HandshakeResult
from doorserver.terminal import colours as c
from doorserver.ui import Art, Screen, Stack, Text, Worded, sentence
from doorserver.utils.errors import RequestError, StorageError

DATABASE_ERROR_MESSAGE = (
    "The board cannot reach its records just now. Your progress is safe."
    " Please try again in a moment."
)

_OUTPUT_POLL_SECONDS = 0.1
_GOODBYE_ART_MAX_ROWS = 16


async def run_call(services: Services, caller: Caller, handshake: HandshakeResult) -> None:
    """Log the caller in unless `handshake` has a player, and run screens until the call ends."""
    await caller.detect_terminal(handshake.charset, handshake.fallback_charset)
    if handshake.game and handshake.game.code not in services.installation.enabled_tournaments:
        raise RequestError(f"This board does not offer {handshake.game.name}.")
    player = handshake.player or await run_login(
        services, caller, handshake.wants_signup, handshake.is_encrypted
    )
    if player is None:
        return
    if player.is_recovering:
        player = await run_recovery(services, caller, player, handshake.is_encrypted)
    revalidate = partial(
        revalidate_credentials, authenticated_player=player, credentials=handshake.credentials
    )
    notice_tracker = NoticeTracker(caller)
    online_player = await services.presence.add_player(
        caller, player.id, handshake.browser_tab, revalidate, notice_tracker.handle_notice
    )
    try:
        caller.handle = player.handle
        caller.set_deadline(handshake.seconds_left, "Your time is up. Any open game will wait.")
        session = PlayerSession(
            services,
            caller,
            online_player,
            notice_tracker,
            handshake.browser_state,
            has_seen_title=handshake.player is None,
            recovery_code_status=player.recovery_code_status,
        )
        await session.check_record_changes()
        session.apply_preferences(Preferences.from_player(player))
        online_player.direct_game_code = handshake.game.code if handshake.game else None
        if not handshake.browser_tab:
            _show_resumable_match_notice(session)
        with suppress(DisconnectedError):
            if handshake.browser_tab:
                with suppress(StorageError):
                    await services.hosted_doors.queue.resume_ticket(online_player)
            if handshake.linked_door_code:
                with suppress(StorageError):
                    await visit_door(session, handshake.linked_door_code)
            elif handshake.resume_location:
                with suppress(StorageError):  # `_run_session` reports a failure that persists
                    await resume_session(session, handshake.resume_location)
            await _run_session(session, handshake)
    finally:
        await services.presence.remove_player(online_player)


async def show_goodbye(session: PlayerSession) -> None:
    """Show the goodbye screen, and return once it has been sent or a key is pressed."""
    caller = session.caller
    goodbye_text = f"Goodbye, {session.handle}."
    custom_art = await session.services.art_cache.load_art("goodbye", caller.is_plain)
    art = fit_art_to_viewport(caller, custom_art)
    if art and art.height > _GOODBYE_ART_MAX_ROWS:
        await scroll_art(caller, art)
        canvas = render_art_frame(caller, art, min(0, caller.viewport.height - art.height))
        canvas.centre(art.height + 1, goodbye_text, c.YELLOW)
        caller.show_frame(canvas)
    else:
        thanks_text = "Thank you for calling"
        board_name = session.settings.board.name
        lines = Stack([Text(thanks_text, centre=True), Text(board_name, c.WHITE, centre=True)])
        body = [
            Art(
                art,
                *render_goodbye_art(caller.is_plain, session.services.installation.has_card_games),
            ),
            Text(goodbye_text, c.YELLOW, centre=True),
            Worded(lines, [sentence(f"{thanks_text} {board_name}")]),
        ]
        caller.show_frame(Screen("", body=body, header=False, middle=True))
    while caller.display.is_sending and not await caller.read_key(_OUTPUT_POLL_SECONDS):
        pass


def _show_resumable_match_notice(session: PlayerSession) -> None:
    replica = session.services.matches.find_resumable_match(session.player_id)
    if replica and replica.match.is_playing(session.player_id):
        match = replica.match
        if instructions := get_join_instructions(session.online_player, match):
            session.caller.show_notice(f"Your {match.kind_name} is still on: press {instructions}.")


async def _run_session(session: PlayerSession, handshake: HandshakeResult) -> None:
    while True:
        try:
            if handshake.door_code:
                await visit_door(session, handshake.door_code)
            elif handshake.game is None:
                await show_lobby(session)
                await show_goodbye(session)
            else:
                await show_main_menu(session, session.tournaments[handshake.game.code])
            return
        except StorageError:
            session.caller.discard_pending_keys()
            await show_message(session.caller, "TROUBLE", DATABASE_ERROR_MESSAGE)
