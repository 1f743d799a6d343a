"""Tests that play whole hands in words mode, through real line-mode client programs."""

import os
import re
from itertools import combinations

import pytest

from doorserver.kit import Solution
from doorserver.tournament.deals.shuffle import VettedDeal
from tests.support import triples, trove
from tests.support.board import TROVE
from tests.support.client_programs import run_client_program
from tests.support.terminal import PASSWORD

# Deals that are won by always making the first legal play, so the client needs no search.
EASY_TROVE_DEAL = trove.VECTORS[10]
EASY_TRIPLES_DEAL = triples.VECTORS[22]

_ESCAPE_PATTERN = re.compile(r"\x1b(\[[0-9;?<>=]*[ -/]*[@-~]|[78=>])")
_AVAILABLE_CARD_PATTERN = re.compile(r"(Pile \w+|Deck card): \w+ of \w+, (can|cannot) play")
_NO_CARD_PATTERN = re.compile(r"(Pile \w+) is empty|No deck card is face up|The deck is all played")
_CARD_PATTERN = re.compile(r"([A-Z]): (?:no card|(\w+) (\w+) (\w+) (\w+?)s?)\.")
_PLAY_KEYS = {
    "Pile one": "z",
    "Pile two": "x",
    "Pile three": "c",
    "Pile four": "v",
    "Deck card": "5",
}


def build_easy_deal(game, _number):
    vector = EASY_TROVE_DEAL if game == TROVE else EASY_TRIPLES_DEAL
    return VettedDeal(1, tuple(vector["cards"].split()), Solution(1, False, ()))


class WordsModeClient:
    """A client that sends whole lines, and tracks the game only from the words-mode output."""

    def __init__(self, terminal):
        self.terminal = terminal
        terminal.screen.feed = lambda data: None  # only the raw output is used

    async def send_line(self, line, expected_pattern):
        """Send `line` unless it is None, and return the output up to `expected_pattern`."""
        start_offset = len(self.terminal.received)

        def get_output():
            text = self.terminal.received[start_offset:].decode(errors="replace")
            return " ".join(_ESCAPE_PATTERN.sub("", text).split())

        if line is not None:
            self.terminal.type_keys(f"{line}\r")
        try:
            await self.terminal.wait_until(lambda: re.search(expected_pattern, get_output()))
        except AssertionError:
            pytest.fail(
                f"After {line!r}, expected {expected_pattern!r} but received {get_output()!r}"
            )
        return get_output()

    async def log_in(self):
        await self.send_line("Ada", "Password:")
        await self.send_line(PASSWORD, "LOBBY.*Triple Take")

    async def solve_treasure_trove(self):
        """Win the hand. The score query after each move marks the end of that move's output."""
        await self.send_line("1", "Main Menu.*Today ends in")
        output = await self.send_line("p", "Keys: Enter draws")
        can_play = {}
        for _ in range(1000):
            can_play |= {
                source: verb == "can" for source, verb in _AVAILABLE_CARD_PATTERN.findall(output)
            }
            can_play |= {pile or "Deck card": False for pile in _NO_CARD_PATTERN.findall(output)}
            key = next((key for source, key in _PLAY_KEYS.items() if can_play[source]), "")
            output = await self.send_line(
                key, r"Score [\d,]+\." if key else "Deck card|turned over"
            )
            if "Score 25,200" in output:
                return output
            output += await self.send_line("s", r"Month, .*\.")
        pytest.fail("The hand was not won within 1,000 moves.")

    async def solve_triple_take(self):
        await self.send_line("2", "Main Menu.*Today ends in")
        output = await self.send_line("p", "Keys: Q to R")
        cards = {}
        while "All 81 cleared" not in output:
            cards |= {key: face for key, *face in _CARD_PATTERN.findall(output)}
            *first_keys, last_key = next(
                keys
                for keys in combinations((key for key in cards if any(cards[key])), 3)
                if all(
                    len(set(attribute_values)) != 2
                    for attribute_values in zip(*map(cards.get, keys), strict=True)
                )
            )
            for key in first_keys:
                await self.send_line(key, f"{key} picked")
            output = await self.send_line(last_key, r"(Triple|cleared)!.*Score [\d,]+\.")
        return output


@pytest.fixture
async def easy_server(board):
    board.seed_month(deal_factory=build_easy_deal).ensure_player("Ada")
    async with board.run_server() as server:
        yield server


def get_top_score(board, game):
    return board.run_command("scores", game, "--json").json["standings"][0]["points"]


@pytest.mark.parametrize(
    ("game", "solve_hand", "points"),
    [
        (TROVE, WordsModeClient.solve_treasure_trove, 25_200),
        ("triple-take", WordsModeClient.solve_triple_take, 18_500),
    ],
)
async def test_hand_can_be_won_in_words_mode_through_netcat(
    easy_server, tmp_path, game, solve_hand, points
):
    command = f"nc.openbsd 127.0.0.1 {easy_server.ports['telnet']}"
    async with run_client_program(command, tmp_path) as (terminal, _):
        ada = WordsModeClient(terminal)
        await ada.send_line(None, "Handle:")
        await ada.send_line("WORDS", "Handle:")
        start_offset = len(terminal.received)
        await ada.log_in()
        await solve_hand(ada)
        await terminal.wait_until(lambda: b"free hand" in terminal.received[start_offset:])
        assert terminal.received[start_offset:].isascii()
        assert b"\x1b" not in terminal.received[start_offset:]
    assert get_top_score(easy_server.board, game) == points


async def test_tintin_defaults_to_words_mode_and_can_win_hand(easy_server, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/games")
    (tmp_path / "call").write_text(f"#session board 127.0.0.1 {easy_server.ports['telnet']}\n")
    async with run_client_program("tt++ -G {home}/call", tmp_path) as (terminal, _):
        ada = WordsModeClient(terminal)
        await ada.send_line(None, "Handle:")
        await ada.log_in()
        assert PASSWORD.encode() not in terminal.received
        await ada.send_line("1", "Main Menu.*Today ends in")
        await ada.send_line("p", "No deck card is face up.*Keys: Enter draws")
        await ada.send_line("2", "Pile two: ")
        # The marker key must not have drawn, and Enter must draw exactly once.
        await ada.send_line("", "32 to draw")
        await ada.send_line("q", "Keys:")
        await ada.send_line("q", "Main Menu.*Today ends in")
        await ada.send_line("q", "LOBBY.*Triple Take")
        await ada.solve_triple_take()
    assert get_top_score(easy_server.board, "triple-take") == 18_500
