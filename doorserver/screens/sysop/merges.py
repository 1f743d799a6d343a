"""The sysop's screens for merging or dismissing pairs of players who may be one person."""

from doorserver.accounts.merge_suggestions import MergeSuggestion
from doorserver.admin.sysop_api import SysopApi
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.sysop.dialogs import (
    PANEL_WIDTH,
    prompt_and_submit,
    select_action,
    select_item,
)
from doorserver.terminal import colours as c
from doorserver.ui import Entry, Fact, Facts, Message, Panel, Text
from doorserver.utils.errors import RequestError

_CONFIRMATION_WORD = "merge"


async def show_merge_suggestions(session: PlayerSession, sysop_api: SysopApi) -> None:
    def build_entry(key: str, suggestion: MergeSuggestion) -> Entry:
        return Entry(key, suggestion.new_handle, value=f"{suggestion.old_handle}?", ink=c.CYAN)

    message = Message()
    while True:
        suggestion = await select_item(
            session,
            sysop_api,
            "Merges",
            lambda dashboard: dashboard.merge_suggestions,
            build_entry,
            message,
            empty_text="No two players look like one caller.",
        )
        if not isinstance(suggestion, MergeSuggestion):
            return
        message = await _show_suggestion(session, sysop_api, suggestion)


async def _show_suggestion(
    session: PlayerSession, sysop_api: SysopApi, suggestion: MergeSuggestion
) -> Message:
    """Show `suggestion` until the sysop decides or leaves. Return a message with the outcome."""

    async def merge_if_confirmed(text: str) -> None:
        if text.strip().lower() != _CONFIRMATION_WORD:
            raise RequestError(f"Type {_CONFIRMATION_WORD} to go ahead, or cancel.")
        await sysop_api.merge_players(suggestion)

    facts = [
        Fact("New", suggestion.new_handle),
        Fact("Old", suggestion.old_handle),
        Fact("Old account", suggestion.old_status),
    ]
    advice = Text(
        f"They have the same {suggestion.evidence}, but a BBS can give that to a newcomer."
        " Ask their sysop first. A merge cannot be undone."
    )
    panel = Panel("One person?", [Facts(facts), advice], PANEL_WIDTH, spaced=True)
    actions = [
        Entry("M", "Merge", "give them the old player"),
        Entry("X", "Dismiss", "they are two people"),
    ]
    label = f"Type {_CONFIRMATION_WORD}:"
    while key := await select_action(session, "A merge", panel, actions, Message()):
        if key == "x":
            await sysop_api.dismiss_merge_suggestion(suggestion)
            return Message.good("Dismissed.")
        if await prompt_and_submit(
            session, "Merge", panel, label, len(_CONFIRMATION_WORD), merge_if_confirmed
        ):
            return Message.good(f"Merged into {suggestion.old_handle}.")
    return Message()
