"""Two callers that play repeated duels on random deals and record each rating displayed.

They play Triple Take in the words presentation, in which the cards can be parsed from text.
"""

import asyncio
import re
from itertools import combinations

from sqlalchemy import select

from doorserver.accounts.players import Preferences, save_preferences
from doorserver.db.models import MatchEntry, MatchRating
from doorserver.matches.manager import MatchManager
from doorserver.tournament.play.group_commit import GroupCommit
from tests.faults.recording_caller import log_in, wait_while_connected
from tests.support.matches import vacate_matches

_CARD_PATTERN = r"(\w): (\w+) (\w+) (\w+) (\w+?)s?\.\s+"


class OutputReader:
    """A sequential reader that matches each part of a terminal's output at most once."""

    def __init__(self, terminal):
        self.terminal = terminal
        self._read_offset = 0

    async def read_match(self, pattern):
        def find_match():
            return re.search(pattern.encode(), self.terminal.received[self._read_offset :])

        await wait_while_connected(self.terminal, find_match, pattern)
        match = find_match()
        self._read_offset += match.end()
        return match[0].decode()


def find_triple(board_text):
    for cards in combinations(re.findall(_CARD_PATTERN, board_text), 3):
        keys, *properties = zip(*cards, strict=True)
        if all(len(set(values)) != 2 for values in properties):
            return "".join(keys).lower()
    raise AssertionError(f"There is no triple in {board_text}")


class DuelCallers:
    def __init__(self, board, *handles):
        self._player_ids = {handle: board.ensure_player(handle) for handle in handles}
        for player_id in self._player_ids.values():
            board.write(save_preferences, player_id, Preferences(presentation="words"))
        self._ratings = {handle: [] for handle in handles}  # stored or displayed, one per duel
        self._max_stored_duel_count = 0  # an upper bound
        self.reported_rating_count = 0

    async def play_until_disconnected(self, terminals, wait_until_armed):
        """Start a duel, await `wait_until_armed`, then play duels until the connection is lost."""
        readers = dict(zip(self._player_ids, map(OutputReader, terminals), strict=True))
        await asyncio.gather(
            *(log_in(reader.terminal, handle, "") for handle, reader in readers.items())
        )
        host, guest = readers.values()
        host.terminal.type_keys("2do ")
        await host.read_match("you, ready")
        guest.terminal.type_keys("2dj ")
        board_texts = [
            await reader.read_match(f"({_CARD_PATTERN}){{12}}") for reader in readers.values()
        ]
        await wait_until_armed()
        while True:
            assert board_texts[0].split() == board_texts[1].split()
            self._max_stored_duel_count += 1
            for reader in readers.values():
                reader.terminal.type_keys(f"{find_triple(board_texts[0])}n")
            for reader in readers.values():
                await reader.read_match("Y/N")
                reader.terminal.type_keys("y")
            for handle, reader in readers.items():
                result_text = await reader.read_match(rf"{handle}, points \d+, rating \d+,")
                self._ratings[handle].append(int(result_text.split()[-1].rstrip(",")))
                self.reported_rating_count += 1
            for reader in readers.values():
                reader.terminal.type_keys(" ")
            board_texts = [
                await reader.read_match(f"({_CARD_PATTERN}){{12}}") for reader in readers.values()
            ]

    async def close_interrupted_match(self, board):
        """Load the match as a restarted server would, check its seats, and make its players leave.

        This also stores a result that the killed server had not.
        """
        database = board.open_installation().database
        match_manager = MatchManager(database, GroupCommit(database), None, board.clock, None)
        await match_manager.open()
        [replica] = match_manager.replicas.values()
        assert [seat.name for seat in replica.match.seats] == list(self._player_ids)
        await vacate_matches(match_manager)
        await match_manager.close()

    def assert_persisted(self, db):
        """Assert that each duel is stored once for both players or neither, with its ratings."""
        match_ids = []
        for handle, player_id in self._player_ids.items():
            entry_query = (
                select(MatchEntry).filter_by(player_id=player_id).order_by(MatchEntry.race_id)
            )
            entries = db.scalars(entry_query).all()
            reported_ratings = self._ratings[handle]
            ratings = [entry.rating for entry in entries]
            assert ratings[: len(reported_ratings)] == reported_ratings
            rating_query = select(MatchRating.races, MatchRating.rating).filter_by(
                player_id=player_id
            )
            assert db.execute(rating_query).all() == [
                (len(ratings), last_rating) for last_rating in ratings[-1:]
            ]
            self._ratings[handle] = ratings
            match_ids.append([entry.race_id for entry in entries])
        assert match_ids[0] == match_ids[1]
        assert len(match_ids[0]) <= self._max_stored_duel_count
        self._max_stored_duel_count = len(match_ids[0])
