"""A caller that plays until the connection is lost, and records each move that was displayed."""

from dataclasses import dataclass

from sqlalchemy import select

from doorserver.db.models import Hand, Player
from doorserver.games.catalogue import load_installed_games
from doorserver.kit import Deal, Move
from doorserver.tournament.play.moves import decode_moves
from tests.support.board import TRIPLES, TROVE, TROVE_DEALS, encode_trove_moves, get_known_deal
from tests.support.terminal import PASSWORD

_MENU_KEYS = {TROVE: "1", TRIPLES: "2"}
_RESIGN_KEYS = {TROVE: "d", TRIPLES: "n"}
# The deck's area of the screen. It excludes the standings, which update independently.
_DECK_ROWS = slice(18, 21)
_DECK_COLUMN_COUNT = 36
# Most hands are resigned early, so that kills also occur during deals and results.
_MOVE_LIMITS = (4, 9, 15, None)
_SERVER_LOST_MESSAGE = b"The board has stopped answering."
HANDS_PER_DAY = min(20, len(TROVE_DEALS))


class ConnectionLostError(Exception):
    pass


async def wait_while_connected(terminal, condition, description):
    """Wait for `condition`, or raise `ConnectionLostError` if the server is lost first.

    A relay's lost-server message counts as a loss, because it scrolls the previous screen.
    """
    await terminal.wait_until(
        lambda: terminal.is_closed or condition() or _SERVER_LOST_MESSAGE in terminal.received,
        description,
    )
    if _SERVER_LOST_MESSAGE in terminal.received or not condition():
        raise ConnectionLostError


async def expect_while_connected(terminal, *texts):
    await wait_while_connected(
        terminal, lambda: all(map(terminal.text.__contains__, texts)), repr(texts)
    )


async def log_in(terminal, handle, keys):
    await terminal.expect_text("Handle:")
    terminal.type_keys(f"{handle}\r{PASSWORD}\r{keys}")


@dataclass
class HandRecord:
    """The observed progress of one hand. Each count is a prefix length of `planned_moves`."""

    planned_moves: tuple
    is_dealt: bool = False
    sent_move_count: int = 0
    confirmed_move_count: int = 0
    is_finished: bool = False


class RecordingCaller:
    """A caller whose `transport_name` is "telnet", "relay" or "connect".

    The last two use a real `door` process, over the local socket and over TCP respectively.
    """

    def __init__(self, handle, game, transport_name, rng):
        self.handle = handle
        self.game = game
        self.transport_name = transport_name
        self._rng = rng
        self.hand_records = {}  # by hand number
        self.stored_hands = {}  # by hand number, as stored after the last kill

    @property
    def confirmed_move_count(self):
        return sum(hand_record.confirmed_move_count for hand_record in self.hand_records.values())

    async def play_until_disconnected(self, terminal, wait_until_armed):
        """Resume today's hands, awaiting `wait_until_armed` before the first move."""
        self._terminal = terminal
        keys = f"{_MENU_KEYS[self.game]}p"
        if self.transport_name == "telnet":
            await log_in(terminal, self.handle, keys)
        else:
            await terminal.expect_text("LOBBY")
            terminal.type_keys(keys)
        first_hand_number = 1 + sum(bool(hand.finished_at) for hand in self.stored_hands.values())
        open_hand = self.stored_hands.get(first_hand_number)
        await self._play_hand(
            first_hand_number, open_hand.move_count if open_hand else 0, wait_until_armed
        )
        for number in range(first_hand_number + 1, HANDS_PER_DAY + 1):
            terminal.type_keys("n")
            await self._play_hand(number, 0)

    def assert_persisted(self, db, day):
        """Assert that the stored hands match the screen and have only grown since the last kill."""
        # A substring match, because the handle of a board's player has a tag prefix.
        query = (
            select(Hand).join(Player).where(Player.handle.contains(self.handle), Hand.day == day)
        )
        rows = db.scalars(query).all()
        hands = {hand.number: hand for hand in rows}
        assert len(hands) == len(rows)
        for number, hand_record in self.hand_records.items():
            assert number in hands or not hand_record.is_dealt
            if hand := hands.get(number):
                moves = tuple(move.text for move in decode_moves(hand.moves))
                assert hand_record.confirmed_move_count <= len(moves) <= hand_record.sent_move_count
                assert moves == hand_record.planned_moves[: len(moves)]
                assert hand.finished_at or not hand_record.is_finished
                assert not hand.finished_at or moves == hand_record.planned_moves
        assert hands.keys() <= self.hand_records.keys()
        for number, previous_hand in self.stored_hands.items():
            assert (hands[number].id, hands[number].dealt_at) == (
                previous_hand.id,
                previous_hand.dealt_at,
            )
            assert hands[number].moves.startswith(previous_hand.moves)
        self.stored_hands = hands

    async def _play_hand(self, number, played_move_count, wait_until_armed=None):
        deal = get_known_deal(self.game, number)
        rules = load_installed_games()[self.game].rules
        planned_moves = deal.solution.line[: self._rng.choice(_MOVE_LIMITS)]
        hand_record = self.hand_records.setdefault(number, HandRecord(planned_moves))
        planned_moves = hand_record.planned_moves
        hand_record.sent_move_count = played_move_count
        state = rules.replay(
            Deal(deal.cards, rules.variant("fair")), map(Move, planned_moves[:played_move_count])
        )
        await self._expect_text(f"Hand {number} of", self._format_progress(state), "redraw")
        hand_record.is_dealt = True
        hand_record.confirmed_move_count = played_move_count
        if wait_until_armed:
            await wait_until_armed()
        for index in range(played_move_count, len(planned_moves)):
            deck_rows = self._read_deck_rows()
            state = rules.play(state, Move(planned_moves[index]))
            self._terminal.type_keys(
                self._encode_move(planned_moves[played_move_count:index], planned_moves[index])
            )
            hand_record.sent_move_count = index + 1
            if state.won:
                break
            if planned_moves[index] != "d":
                await self._expect_text(self._format_progress(state))
            elif len(state.deck) > 3:
                await wait_while_connected(
                    self._terminal,
                    lambda previous_rows=deck_rows: self._read_deck_rows() != previous_rows,
                    "a draw",
                )
            else:
                continue  # redrawing the last packet does not change the screen
            hand_record.confirmed_move_count = index + 1
        if not state.won:
            self._terminal.type_keys(_RESIGN_KEYS[self.game])
            await self._expect_text("(Y/N)")
        self._terminal.type_keys("x" if state.won else "y")
        await self._expect_text("Where you stand")
        hand_record.confirmed_move_count = len(planned_moves)
        hand_record.is_finished = True

    def _encode_move(self, previous_moves, move):
        if self.game == TRIPLES:
            return move
        return encode_trove_moves([*previous_moves, move]).removeprefix(
            encode_trove_moves(previous_moves)
        )

    def _format_progress(self, state):
        if self.game == TROVE:
            return f"Score {state.points:,}\n"
        return f"Cleared {state.grid.cleared_count} "

    def _read_deck_rows(self):
        return [
            line[:_DECK_COLUMN_COUNT].rstrip() for line in self._terminal.screen.lines[_DECK_ROWS]
        ]

    async def _expect_text(self, *texts):
        await expect_while_connected(self._terminal, *texts)
