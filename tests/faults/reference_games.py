"""Naive reference implementations of both games. They import nothing from doorserver."""

from itertools import combinations

CARD_KEYS = "qwerasdfzxcv"


class ReferenceTreasureTrove:
    def __init__(self, cards):
        self.piles = {str(index + 1): list(cards[4 * index : 4 * index + 4]) for index in range(4)}
        self.foundations = [[cards[16]]]
        self.face_down = list(cards[17:])
        self.face_up = []

    @property
    def points(self):
        total = -100  # the base card does not score
        for foundation, card_points in zip(self.foundations, (100, 200, 300, 500), strict=False):
            total += card_points * len(foundation)
            if len(foundation) == 13:
                total += 10 * card_points
        return total

    @property
    def won(self):
        return sum(map(len, self.foundations)) == 52

    over = won

    def list_moves(self):
        sources = self.piles | {"w": self.face_up}
        moves = [
            move for move, cards in sources.items() if cards and self._can_play_card(cards[-1])
        ]
        if self.face_down or self.face_up:
            moves.append("d")
        return moves

    def play_move(self, move, _now):
        assert move in self.list_moves()
        if move == "d":
            if not self.face_down:
                self.face_down = self.face_up
                self.face_up = []
            self.face_up += self.face_down[:3]
            del self.face_down[:3]
            return
        card = (self.face_up if move == "w" else self.piles[move]).pop()
        for foundation in self.foundations:
            if foundation[0][1] == card[1]:
                foundation.append(card)
                return
        self.foundations.append([card])

    def _can_play_card(self, card):
        rank, suit = card
        for row, foundation in enumerate(self.foundations):
            if foundation[0][1] == suit:
                return row == 0 or any(
                    card_above[0] == rank for card_above in self.foundations[row - 1]
                )
        return rank == self.foundations[0][0][0]


class ReferenceTripleTake:
    """Triple Take's "steady" variant."""

    def __init__(self, cards, now):
        self.board = dict(zip(CARD_KEYS, cards, strict=False))
        self.deck = list(cards[12:])
        self.score = 0
        self.changed_at = now
        self.is_declared_over = False
        self._ensure_triple_exists(CARD_KEYS[-1])

    @property
    def points(self):
        return max(0, self.score)

    @property
    def won(self):
        return not self.board

    @property
    def over(self):
        return self.won or self.is_declared_over

    def list_moves(self):
        """Return every triple and one invalid selection, or only "over" if there is no triple."""
        if triples := self._list_selections(is_triple=True):
            return triples + self._list_selections(is_triple=False)[:1]
        return ["over"]

    def play_move(self, move, now):
        if move == "over":
            self.is_declared_over = True
        elif not self._is_triple(move):
            self.score -= 100
        else:
            self.score += 300 + max(0, 200 - 5 * int((now - self.changed_at).total_seconds()))
            self.changed_at = now
            keys = sorted(move, key=CARD_KEYS.index)
            for key in keys:
                if self.deck:
                    self.board[key] = self.deck.pop(0)
                else:
                    del self.board[key]
            self._ensure_triple_exists(keys[-1])
            if self.won:
                self.score += 5000

    def _is_triple(self, keys):
        cards = (self.board[key] for key in keys)
        return all(len(set(values)) != 2 for values in zip(*cards, strict=True))

    def _list_selections(self, is_triple):
        return [
            "".join(keys)
            for keys in combinations(self.board, 3)
            if self._is_triple(keys) == is_triple
        ]

    def _has_no_triple(self):
        return not any(map(self._is_triple, combinations(self.board, 3)))

    def _ensure_triple_exists(self, last_key):
        if self.deck and self._has_no_triple():
            original_card = self.board[last_key]
            for index, card in enumerate(self.deck):
                self.board[last_key] = card
                if not self._has_no_triple():
                    self.deck[index] = original_card
                    return
            self.board[last_key] = original_card
