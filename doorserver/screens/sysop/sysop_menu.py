"""The sysop's menu and its screens: notes, news, player moderation and alerts."""

from collections.abc import Awaitable, Callable
from functools import partial

from doorserver.accounts.player_info import PlayerInfo
from doorserver.admin.sysop_api import (
    AUTHORIZATION_TOPICS,
    MAX_MESSAGE_LENGTH,
    NewsItem,
    NoteSummary,
    PlayerDetails,
    SysopApi,
    SysopDashboard,
)
from doorserver.community.calls import CallSummary
from doorserver.screens.common import BACK_KEYS, format_local_time, show_message
from doorserver.screens.doors.door_watch import show_screen_feed
from doorserver.screens.input_loop import wait_for_key_with_refresh
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.sysop.dialogs import (
    BACK_KEY,
    PANEL_WIDTH,
    SYSOP_MENU_TITLE,
    load_live_dashboard,
    prompt_and_submit,
    select_action,
    select_item,
    shorten_for_list,
)
from doorserver.screens.sysop.door_closures import show_door_closures
from doorserver.screens.sysop.merges import show_merge_suggestions
from doorserver.screens.sysop.statistics_screen import show_statistics
from doorserver.terminal import colours as c
from doorserver.terminal.text import format_count
from doorserver.terminal.validation import MAX_REASON_LENGTH
from doorserver.ui import Entry, Fact, Facts, Key, Menu, Message, Panel, Screen, Text
from doorserver.utils.errors import RequestError

_NOTE_PREVIEW_WIDTH = 36
_NEWS_PREVIEW_WIDTH = 48
# Allows for a handle with a board's tag.
_MAX_HANDLE_INPUT_LENGTH = 32


async def has_sysop_menu(session: PlayerSession) -> bool:
    """Return whether to list the menu, from the call's cache. The menu itself checks again."""
    return await session.call_cache.get_or_load(
        "is sysop", AUTHORIZATION_TOPICS, _create_sysop_api(session).is_authorized
    )


async def show_sysop_menu(session: PlayerSession) -> None:
    """Run the menu until the player leaves it or is no longer a sysop."""
    session.set_activity("In the sysop's menu")
    screens_by_key = {
        "a": _show_pending_signups,
        "n": _show_notes,
        "e": _edit_news,
        "w": _show_online_callers,
        "f": _run_player_search,
        "m": show_merge_suggestions,
        "d": _show_alerts,
        "c": show_door_closures,
        "s": show_statistics,
    }
    sysop_api = _create_sysop_api(session)
    message = Message()
    while await sysop_api.is_authorized():
        try:
            key = await wait_for_key_with_refresh(
                session,
                await load_live_dashboard(session, sysop_api),
                partial(_build_menu_screen, session, message),
                [*screens_by_key, *BACK_KEYS],
            )
            if key in BACK_KEYS:
                return
            if key:
                message = await screens_by_key[key](session, sysop_api) or Message()
        except RequestError as error:
            message = Message.bad(str(error))
    await show_message(session.caller, SYSOP_MENU_TITLE, "You no longer have this menu.")


def _create_sysop_api(session: PlayerSession) -> SysopApi:
    return SysopApi(session.services.installation, session.player_id)


def _build_menu_screen(
    session: PlayerSession, message: Message, dashboard: SysopDashboard
) -> Screen:
    def format_badge(count: int, label: str) -> str:
        return f"{count:,} {label}" if count else ""

    signups_badge = format_badge(len(dashboard.pending_players), "waiting")
    notes_badge = format_badge(sum(note.new for note in dashboard.notes), "new")
    alerts_badge = format_badge(len(dashboard.alerts), "to see")
    merges_badge = format_badge(len(dashboard.merge_suggestions), "to see")
    entries = [
        Entry("A", "Sign-ups", "approve new players", badge=signups_badge),
        Entry("N", "Notes", "read and answer them", badge=notes_badge),
        Entry("E", "News", "post it, or take it down"),
        Entry("W", "Who's online", "kick, mute or ban a caller"),
        Entry("F", "Find a player", "whether or not they are on"),
        Entry("M", "Merges", "one caller, two players?", badge=merges_badge),
        Entry("D", "Doors and boards", "what has gone wrong", badge=alerts_badge),
        Entry("C", "Close a door", "or open one that is closed"),
        Entry("S", "Statistics", "calls, minutes and players"),
    ]
    body = [
        Panel("", [Menu(entries, spaced=True)], spaced=True, padding=2),
        Text(f"{format_count(len(dashboard.online_calls), 'caller')} online.", c.CYAN, centre=True),
        Text("All that you do here is audited under your name.", centre=True),
    ]
    keys = [Key("/".join(entry.key for entry in entries), "choose"), BACK_KEY]
    return Screen(
        SYSOP_MENU_TITLE, session.settings.board.name, session.handle, body, message, keys
    )


async def _show_notes(session: PlayerSession, sysop_api: SysopApi) -> None:
    def build_entry(key: str, note: NoteSummary) -> Entry:
        text = f"New: {note.text}" if note.new else note.text
        preview = shorten_for_list(session, text.replace("\n\n", " "), _NOTE_PREVIEW_WIDTH)
        return Entry(key, note.player, value=preview, ink=c.YELLOW if note.new else c.CYAN)

    message = Message()
    while True:
        note = await select_item(
            session,
            sysop_api,
            "Notes",
            lambda dashboard: dashboard.notes,
            build_entry,
            message,
            empty_text="There are no notes.",
        )
        if not isinstance(note, NoteSummary):
            return
        message = await _show_note(session, sysop_api, note)


async def _show_note(session: PlayerSession, sysop_api: SysopApi, note: NoteSummary) -> Message:
    paragraphs = [Text(paragraph, c.WHITE) for paragraph in note.text.split("\n\n")]
    body = [Text(format_local_time(session, note.sent), c.CYAN), *paragraphs]
    panel = Panel(f"From {note.player}", body, PANEL_WIDTH, spaced=True)
    actions = [Entry("R", "Reply", "to their inbox")]
    submit = partial(sysop_api.reply_to_note, note.id)
    while await select_action(session, "A note", panel, actions, Message()):
        if await prompt_and_submit(session, "Reply", panel, "Reply:", MAX_MESSAGE_LENGTH, submit):
            return Message.good(f"Sent to {note.player}.")
    if note.new:
        await sysop_api.mark_note_read(note.id)
    return Message()


async def _edit_news(session: PlayerSession, sysop_api: SysopApi) -> None:
    def build_entry(key: str, item: NewsItem) -> Entry:
        preview = shorten_for_list(session, item.text, _NEWS_PREVIEW_WIDTH)
        return Entry(key, preview, format_local_time(session, item.created_at))

    message = Message()
    while True:
        selection = await select_item(
            session,
            sysop_api,
            "News",
            lambda dashboard: dashboard.news,
            build_entry,
            message,
            empty_text="There is no news.",
            extra_keys=[Key("P", "post news")],
        )
        if selection is None:
            return
        if isinstance(selection, NewsItem):
            message = await _show_news_item(session, sysop_api, selection)
        else:
            message = await _prompt_for_news(session, sysop_api)


async def _show_news_item(session: PlayerSession, sysop_api: SysopApi, item: NewsItem) -> Message:
    title = format_local_time(session, item.created_at)
    panel = Panel(title, [Text(item.text, c.WHITE)], PANEL_WIDTH, spaced=True)
    actions = [Entry("X", "Remove", "take it out of the lobby")]
    if await select_action(session, "News", panel, actions, Message()):
        await sysop_api.remove_news(item.id)
        return Message.good("Removed.")
    return Message()


async def _prompt_for_news(session: PlayerSession, sysop_api: SysopApi) -> Message:
    instructions = Text("It goes at the top of the lobby's news.", c.WHITE)
    was_posted = await prompt_and_submit(
        session, "Post news", instructions, "News:", MAX_MESSAGE_LENGTH, sysop_api.post_news
    )
    return Message.good("Posted.") if was_posted else Message()


async def _show_pending_signups(session: PlayerSession, sysop_api: SysopApi) -> None:
    def build_entry(key: str, player: PlayerInfo) -> Entry:
        join_time = format_local_time(session, player.joined_at)
        return Entry(key, player.handle, value=join_time, ink=c.CYAN)

    message = Message()
    while True:
        player = await select_item(
            session,
            sysop_api,
            "Sign-ups",
            lambda dashboard: dashboard.pending_players,
            build_entry,
            message,
            empty_text="Nobody is waiting.",
        )
        if not isinstance(player, PlayerInfo):
            return
        message = await _show_player_actions(session, sysop_api, player.handle)


async def _show_online_callers(session: PlayerSession, sysop_api: SysopApi) -> None:
    def build_entry(key: str, call: CallSummary) -> Entry:
        return Entry(key, call.player, value=call.activity, ink=c.CYAN)

    def list_other_calls(dashboard: SysopDashboard) -> list[CallSummary]:
        return [call for call in dashboard.online_calls if call.player != session.handle]

    message = Message()
    while True:
        call = await select_item(
            session,
            sysop_api,
            "Who's online",
            list_other_calls,
            build_entry,
            message,
            empty_text="Nobody else is on.",
        )
        if not isinstance(call, CallSummary):
            return
        message = await _show_player_actions(session, sysop_api, call.player)


async def _run_player_search(session: PlayerSession, sysop_api: SysopApi) -> Message:
    player: PlayerInfo | None = None

    async def load_player(handle: str) -> None:
        nonlocal player
        player = (await sysop_api.load_player_details(handle)).player

    instructions = Text("A caller from another board has its tag in front, as in [ABC]Owl.")
    await prompt_and_submit(
        session, "Find a player", instructions, "Handle:", _MAX_HANDLE_INPUT_LENGTH, load_player
    )
    return await _show_player_actions(session, sysop_api, player.handle) if player else Message()


async def _show_player_actions(session: PlayerSession, sysop_api: SysopApi, handle: str) -> Message:
    """Show the player `handle` until an action is applied, and return a message that reports it."""
    try:
        details = await sysop_api.load_player_details(handle)
        message = Message()
        if details.player.sysop:
            message = Message("Only the command line can act on a sysop.")
        panel = _build_player_panel(session, details)
        actions = _list_player_actions(details)
        while key := await select_action(session, "A player", panel, actions, message):
            if outcome := await _apply_player_action(session, sysop_api, details.player, key):
                return Message.good(f"{details.player.handle} {outcome}.")
    except RequestError as error:
        return Message.bad(str(error))
    return Message()


def _build_status_fact(player: PlayerInfo) -> Fact:
    if player.is_pending:
        return Fact("Account", "waiting for approval", c.YELLOW)
    if player.is_banned:
        return Fact("Account", "banned", c.LIGHT_RED)
    return Fact("Account", "active", c.LIGHT_GREEN)


def _build_player_panel(session: PlayerSession, details: PlayerDetails) -> Panel:
    player, call, _ = details
    last_call = format_local_time(session, player.last_call_at) if player.last_call_at else ""
    facts = [
        _build_status_fact(player),
        Fact("Chat", "muted" if player.muted else "may speak"),
        Fact("Joined", format_local_time(session, player.joined_at)),
        Fact("Joined from", player.joined_from or ""),
        Fact("Last call", last_call),
        Fact("Now", call.activity if call else "not on"),
        Fact("Calling by", f"{call.transport} {call.address or ''}".strip() if call else ""),
    ]
    return Panel(
        player.handle, [Facts([fact for fact in facts if fact.value])], PANEL_WIDTH, spaced=True
    )


def _list_player_actions(details: PlayerDetails) -> list[Entry]:
    player = details.player
    if player.sysop:
        return []
    actions = []
    if player.is_pending:
        actions.append(Entry("A", "Approve", "let them in"))
    if details.is_in_door:
        actions.append(Entry("S", "See their screen", "they are told"))
    if details.call is not None:
        actions.append(Entry("K", "Kick", "end this call"))
    if player.muted:
        actions.append(Entry("M", "Unmute", "let them chat again"))
    elif player.is_active:
        actions.append(Entry("M", "Mute", "stop them chatting"))
    if player.is_banned:
        actions.append(Entry("U", "Unban", "let them log in again"))
    else:
        actions.append(Entry("B", "Ban", "stop them logging in"))
    return actions


async def _apply_player_action(
    session: PlayerSession, sysop_api: SysopApi, player: PlayerInfo, key: str
) -> str | None:
    """Apply the action for `key`. Return a phrase such as "is banned", or None if unchanged."""

    async def prompt_for_reason(verb: str, submit: Callable[[str], Awaitable[object]]) -> bool:
        text = Text(f"{verb} {player.handle}? They will see your reason, if you give one.", c.WHITE)
        return await prompt_and_submit(session, verb, text, "Reason:", MAX_REASON_LENGTH, submit)

    if key == "s":
        lease_id = await sysop_api.authorize_screen_view(player)
        feed = session.services.hosted_doors.watching.open_sysop_feed(lease_id)
        await show_screen_feed(session.caller, feed, player.handle, sysop_api.is_authorized)
    if key == "a":
        await sysop_api.approve_player(player)
        return "is approved"
    if key == "u":
        await sysop_api.unban_player(player)
        return "may log in again"
    if key == "m":
        await sysop_api.set_muted(player, not player.muted)
        return "may speak again" if player.muted else "is muted"
    if key == "k" and await prompt_for_reason("Kick", partial(sysop_api.kick_player, player)):
        return "is off"
    if key == "b" and await prompt_for_reason("Ban", partial(sysop_api.ban_player, player)):
        return "is banned"
    return None


async def _show_alerts(session: PlayerSession, sysop_api: SysopApi) -> None:
    get_dashboard = await load_live_dashboard(session, sysop_api)
    build_screen = partial(_build_alerts_screen, session)
    while not await wait_for_key_with_refresh(session, get_dashboard, build_screen, BACK_KEYS):
        pass


def _build_alerts_screen(session: PlayerSession, dashboard: SysopDashboard) -> Screen:
    panels = []
    for subject, timestamp, text in dashboard.alerts:
        time_label = format_local_time(session, timestamp) if timestamp else ""
        panels.append(Panel(subject, [Text(time_label, c.CYAN), Text(text, c.WHITE)]))
    if not panels:
        empty_text = Text("No door has failed, and no board needs a word.", centre=True)
        panels.append(Panel("", [empty_text], spaced=True))
    return Screen(SYSOP_MENU_TITLE, "Doors and boards", session.handle, panels, keys=[BACK_KEY])
