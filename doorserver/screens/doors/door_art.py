"""The sysop's art at the entrance of a hosted door."""

from doorserver.hosting.door_config import Door
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.sysop_art import fit_art_to_viewport, show_fullscreen_art


async def show_entrance_art(session: PlayerSession, door: Door) -> None:
    """Show the art named after `door`, if any. The key that skips it does not reach the door."""
    caller = session.caller
    art = await session.services.art_cache.load_art(door.code, caller.is_plain)
    if fit_art_to_viewport(caller, art):
        await show_fullscreen_art(caller, art)
        caller.discard_pending_keys()
