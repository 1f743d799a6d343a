"""Notices that tell online players how to reach a match."""

from collections.abc import Collection
from math import inf

from doorserver.community.presence import OnlinePlayer, Presence
from doorserver.games.catalogue import is_race_game
from doorserver.matches.duel_match import DuelMatch
from doorserver.matches.match import Match
from doorserver.matches.seats import Attendee

# The minimum intervals between any two announcements of a match, and between two for one player.
MIN_NOTICE_INTERVAL_SECONDS = 60.0
MIN_PLAYER_NOTICE_INTERVAL_SECONDS = 600.0


def get_join_instructions(online_player: OnlinePlayer, match: Match) -> str | None:
    """Return the keys with which `online_player` can reach `match`.

    Return None if the caller was sent directly to another game, and so cannot reach it.
    """
    game_code = online_player.direct_game_code
    if isinstance(match, DuelMatch):
        if game_code is None:
            return f"D on {match.game.name}'s Main Menu"
        return "D on the Main Menu" if game_code == match.ladder else None
    if game_code is None:
        return "R in the lobby"
    return "R on the Main Menu" if is_race_game(game_code) else None


class MatchAnnouncer:
    """Rate-limited notices to online players that a match has opened."""

    def __init__(self, presence: Presence) -> None:
        self._presence = presence
        self._last_announcement_times: dict[int, float] = {}  # by player id

    def announce_match(
        self, match: Match, creator: Attendee, excluded_player_ids: Collection[int], now: float
    ) -> None:
        """Notify this process's players who can join `match`, except `excluded_player_ids`.

        Do nothing if there has been a recent announcement, either for `creator` or for any player.
        """
        self._last_announcement_times = {
            player_id: timestamp
            for player_id, timestamp in self._last_announcement_times.items()
            if now - timestamp < MIN_PLAYER_NOTICE_INTERVAL_SECONDS
        }
        latest_timestamp = max(self._last_announcement_times.values(), default=-inf)
        if (
            creator.player_id in self._last_announcement_times
            or now - latest_timestamp < MIN_NOTICE_INTERVAL_SECONDS
        ):
            return
        self._last_announcement_times[creator.player_id] = now
        for online_player in self._presence.online_players.values():
            instructions = get_join_instructions(online_player, match)
            if (
                instructions
                and online_player.notices_enabled
                and online_player.player_id not in excluded_player_ids
            ):
                online_player.caller.show_notice(
                    f"A {match.kind_name} is forming at {creator.name}'s table: {instructions}."
                )
