"""The race screen, for players and spectators, and its help page."""

from doorserver.games.catalogue import require_race_game
from doorserver.matches.match import ActionKind, MatchPhase
from doorserver.matches.race import (
    LOCKOUT_SECONDS,
    MAX_PLAYERS,
    MIN_PLAYERS,
    Claim,
    PickResult,
    Race,
)
from doorserver.matches.race_match import RaceMatch
from doorserver.matches.replica import MatchReplica
from doorserver.matches.seats import Subscriber
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.matches.match_screen import FRAME_INTERVAL_SECONDS, MatchScreen
from doorserver.screens.matches.race_view import (
    UNPICK_KEY,
    describe_for_query_key,
    describe_race,
    is_animating,
    render_race,
)
from doorserver.screens.matches.results import build_race_result
from doorserver.screens.matches.widgets import format_title
from doorserver.screens.play.game_help import show_help
from doorserver.screens.player_session import PlayerSession
from doorserver.terminal import keys
from doorserver.terminal.drawing import Message
from doorserver.ui import AnyFrame, Key, Screen, Topics, Widget


class RaceScreen(MatchScreen[RaceMatch]):
    def __init__(
        self, session: PlayerSession, replica: MatchReplica[RaceMatch], subscriber: Subscriber
    ) -> None:
        super().__init__(session, replica, subscriber)
        match = replica.match
        self.countdown_hint = match.race_mode.countdown_hint
        self._slot_index_by_key = {
            key: index for index, key in enumerate(match.race_mode.slot_keys)
        }

    async def _handle_play_key(self, key: str) -> bool:
        match = self._match
        race = match.race
        if race is None:
            return False
        is_spoken = self._session.caller.viewport.words
        if is_spoken:
            own_index = match.find_participant_index(self._subscriber)
            if description := describe_for_query_key(match, race, own_index, key):
                self._set_message(Message(description))
                return True
        if key in self._slot_index_by_key:
            return await self._toggle_pick(key)
        if key in (" ", keys.BACKSPACE, UNPICK_KEY):
            match.clear_picks(self._subscriber)
            if is_spoken:
                self._set_message(Message(match.race_mode.describe_picks(race.grid, ())))
            return True
        return False

    async def _toggle_pick(self, key: str) -> bool:
        """Pick or unpick the card of `key`. Return False if the caller is not racing."""
        match = self._match
        outcome: object = match.toggle_pick(
            self._subscriber, self._slot_index_by_key[key], self._replica.get_time()
        )
        if outcome is None:
            return False
        if isinstance(outcome, Claim):
            outcome = await self._replica.store_action(
                ActionKind.PLAY, self._subscriber, outcome.encode()
            )
        if isinstance(outcome, PickResult) and match.race and match.phase is MatchPhase.PLAYING:
            self._set_message(self._build_pick_message(match.race, outcome, key))
        return True

    def _build_pick_message(self, race: Race, pick_result: PickResult, key: str) -> Message:
        own_index = self._match.find_participant_index(self._subscriber)
        if pick_result is PickResult.BEATEN and race.takes[-1].player_index != own_index:
            opponent_name = self._match.participants[race.takes[-1].player_index].name
            return Message.question(f"{opponent_name} got there first.")
        if pick_result is PickResult.STALE:
            return Message.question("A card had just changed: no penalty.")
        if pick_result is PickResult.NO_CARD:
            return Message(f"There is no card at {key.upper()}.")
        if self._session.caller.viewport.words and own_index is not None:
            if pick_result is PickResult.PICKED:
                return Message(
                    self._match.race_mode.describe_toggle(
                        self._slot_index_by_key[key], race.racers[own_index].picked_indices
                    )
                )
            if pick_result is PickResult.LOCKED:
                return Message("You are still locked out.")
        return Message()

    def _get_state_version(self) -> object:
        return self._match.phase, len(self._match.race.takes) if self._match.race else 0

    def _render_play(self, now: float) -> AnyFrame:
        match = self._match
        own_index = self._match.find_participant_index(self._subscriber)
        display_options = self._session.display_options
        assert match.race
        if display_options.words:
            return describe_race(match, match.race, own_index, now, self._message)
        return render_race(match, match.race, own_index, display_options, now, self._message)

    def _build_result_widgets(self) -> list[Widget]:
        match = self._match
        if match.race is None:
            return []
        return build_race_result(match, match.race, self._subscriber, self._session.display_options)

    async def _show_help(self) -> None:
        await show_race_help(self._session)

    def _get_redraw_delay_seconds(self, now: float) -> float | None:
        if self._match.phase is MatchPhase.PLAYING and self._match.race:
            return FRAME_INTERVAL_SECONDS if is_animating(self._match.race, now) else None
        return super()._get_redraw_delay_seconds(now)


async def show_race_help(session: PlayerSession) -> None:
    game, race_mode = require_race_game()
    topics = _build_help_topics(game.name, race_mode.triple_definition)
    help_keys = [Key("T", f"{game.name}'s own help"), Key("Enter", "close help")]
    screen = Screen(format_title(None), "Help", body=[Topics(topics)], keys=help_keys)
    if await wait_for_choice(session.caller, screen) == "t":
        await show_help(session, game)


def _build_help_topics(game_name: str, triple_definition: str) -> dict[str, str]:
    return {
        "The race": f"From {MIN_PLAYERS} to {MAX_PLAYERS} callers share one {game_name} board. The"
        " first to pick a triple takes it, and the most triples wins.",
        "A triple": f"{triple_definition} Press T to see some.",
        "Wrong claim": f"It locks you out for {LOCKOUT_SECONDS:.0f} seconds. Being beaten to a"
        " triple costs nothing, nor does one slip on a card that just changed.",
        "The finish": "The deck is the steady one, and the race ends by itself when no triple is"
        " left. Space then asks for a rematch.",
        "Dropping out": "Your chair and your triples wait while the race runs, so call back and"
        " press R. A ? by a name marks a racer who is away.",
        "The ladder": "A race is rated if two callers took triples. Beating the same rival again"
        " counts for less. Races against the computer are not rated.",
    }
