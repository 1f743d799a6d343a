"""The progress screen that is shown while the month's deals are being shuffled."""

from doorserver.screens.common import BACK_KEYS
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import colours as c
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.ui import Key, Message, Panel, Progress, Screen, Text

SHUFFLE_POLL_SECONDS = 0.2
PLAIN_SHUFFLE_POLL_SECONDS = 2.0

_SHUFFLE_STALLED_MESSAGE = Message.bad("Shuffling has stalled. The sysop's log says why.")
_SHUFFLE_EXPLANATION = (
    "The whole month is shuffled in advance, so that everyone gets the same deals."
    " It happens once a month, and your hand follows at once."
)


async def wait_for_month(session: PlayerSession, tournament: Tournament) -> bool:
    """Show the shuffle's progress. Return True once it completes, or False if the player leaves."""
    poll_seconds = PLAIN_SHUFFLE_POLL_SECONDS if session.caller.is_plain else SHUFFLE_POLL_SECONDS
    scheduler = session.services.scheduler
    scheduler.request_run()
    while True:
        shuffled_count, deal_count = await session.get_play_api(tournament).get_shuffle_progress()
        if deal_count and shuffled_count == deal_count:
            return True
        message = _SHUFFLE_STALLED_MESSAGE if scheduler.is_shuffle_failing else Message()
        screen = _build_shuffle_screen(tournament, shuffled_count, deal_count, message)
        if await wait_for_choice(session.caller, screen, BACK_KEYS, poll_seconds):
            return False


def _build_shuffle_screen(
    tournament: Tournament, shuffled_count: int, deal_count: int, message: Message
) -> Screen:
    body = [
        Text("Shuffling this month's hands", c.YELLOW, centre=True),
        Progress(shuffled_count / deal_count if deal_count else 0),
        Text(
            f"{shuffled_count:,} of {deal_count:,} deals" if deal_count else "Waiting its turn",
            c.WHITE,
            centre=True,
        ),
        Text(_SHUFFLE_EXPLANATION),
    ]
    return Screen(
        tournament.game.name.upper(),
        "Monthly maintenance",
        body=[Panel("", body, width=63, spaced=True, padding=3)],
        message=message,
        keys=[Key("Q", "back")],
        middle=True,
    )
