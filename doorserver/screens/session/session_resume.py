"""Restoring a reconnected browser to the screen of its previous call."""

from contextlib import suppress

from doorserver.hosting.door_queue import QueueTicket
from doorserver.screens.community.chat_screen import run_chat
from doorserver.screens.community.note_editor import run_note_editor
from doorserver.screens.doors.door_queue_screen import wait_for_turn
from doorserver.screens.doors.door_visit import visit_door
from doorserver.screens.form import read_line
from doorserver.screens.lobby.main_menu import show_main_menu
from doorserver.screens.matches import run_match_list
from doorserver.screens.play.tournament_play import resume_hand
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.session.saved_screens import SavedDoorQueue, SavedTournamentHand
from doorserver.services.handshake import Draft, DraftKind, ResumeLocation
from doorserver.terminal import colours
from doorserver.terminal.line_editor import LineEditor
from doorserver.ui import Field, Key, Panel, Screen, Text
from doorserver.utils.errors import RequestError

_DISCARD_FIELD_LENGTH = 24
_DISCARD_PANEL_WIDTH = 63
_DISCARD_EXPLANATION = Text(
    "The line dropped, and the screen that you were on has closed. Anything that you type here is"
    " thrown away. Press Enter to go on.",
    colours.WHITE,
)


async def resume_session(session: PlayerSession, resume_location: ResumeLocation) -> None:
    """Reopen the player's match, or else `resume_location`, and return when they leave it.

    A field that was open comes first. An open hand is resumed, but a new hand is never dealt
    automatically. Each screen, including the lobby afterwards, reopens the next one in
    `session.screen_stack`.
    """
    if session.browser_state and (draft := session.browser_state.interrupted_draft):
        await _reopen_field(session, draft)
    if session.services.matches.find_resumable_match(session.player_id):
        session.screen_stack.saved_screens.clear()
        await run_match_list(session)
    elif tournament := session.tournaments.get(resume_location.game):
        with (
            session.use_resume_location(ResumeLocation(resume_location.game)),
            session.online_player.usage_timer.visit_game(resume_location.game),
        ):
            session.screen_stack.skip_to(SavedTournamentHand)  # a hand returns to the Main Menu
            message = await resume_hand(session, tournament, resume_location.in_hand)
            await show_main_menu(session, tournament, message)
    elif resume_location.game:
        session.screen_stack.saved_screens.clear()  # they belong to a game that is not offered
    elif ticket := session.services.hosted_doors.queue.find_ticket(session.online_player):
        await _reopen_door_queue(session, ticket)


async def _reopen_door_queue(session: PlayerSession, ticket: QueueTicket) -> None:
    screen_stack = session.screen_stack
    screen_stack.skip_to(SavedDoorQueue)  # a queue returns to the lobby
    if screen_stack.take_saved(SavedDoorQueue) and await wait_for_turn(session, ticket):
        await visit_door(session, ticket.door.code)


async def _reopen_field(session: PlayerSession, draft: Draft) -> None:
    if draft.kind is DraftKind.CHAT and session.settings.board.chat:
        await run_chat(session, draft.text)
    elif draft.kind is DraftKind.NOTE:
        await run_note_editor(session, draft.text)
    else:
        await _discard_line(session)
        return
    session.screen_stack.saved_screens.clear()  # the player has left the field's screen


async def _discard_line(session: PlayerSession) -> None:
    """Consume keys up to Enter or Esc, so that a menu does not receive the rest of a line.

    The field is masked, because the line may be a password.
    """
    editor = LineEditor(_DISCARD_FIELD_LENGTH, is_secret=True)

    def build_screen() -> Screen:
        widgets = [_DISCARD_EXPLANATION, Field.from_editor("Ignored:", editor)]
        panel = Panel("", widgets, _DISCARD_PANEL_WIDTH, spaced=True)
        keys = [Key("Enter", "go on")]
        return Screen("RECONNECTED", "", session.handle, [panel], keys=keys, middle=True)

    with suppress(RequestError):  # the line was longer than the field
        await read_line(session.caller, build_screen, editor)
