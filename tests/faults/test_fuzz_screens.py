"""Two callers send random keys, clicks and bytes to every screen of a board with history."""

import asyncio
import codecs
import gc
import re
import sys
import traceback
import weakref
from functools import cache
from inspect import CO_NEWLOCALS
from pathlib import Path
from random import Random
from string import ascii_lowercase, digits, printable
from types import CodeType
from typing import NamedTuple

import pyte
import pytest

from doorserver import screens
from doorserver.accounts.players import Preferences, save_preferences
from doorserver.community.chat import post_chat_message
from doorserver.connection import Caller
from doorserver.db.models import News
from doorserver.kit import Deal
from doorserver.maintenance.jobs import SHUFFLE_AHEAD_DAYS
from doorserver.matches.duel import DuelDeal
from doorserver.matches.match import COUNTDOWN_SECONDS
from doorserver.screens.common import ask_confirmation, show_message
from doorserver.screens.form import read_line
from doorserver.screens.input_loop import wait_for_choice, wait_for_key_with_refresh
from doorserver.terminal.canvas import HEIGHT, WIDTH
from doorserver.terminal.charsets import Charset
from tests.support.board import (
    TRIPLES,
    TROVE,
    TROVE_DEALS,
    encode_trove_moves,
    get_known_deal,
    wait_until,
)
from tests.support.caller_state import is_waiting_for_key
from tests.support.door_bulletins import RANKINGS, install_bulletin_door
from tests.support.hosting import (
    create_door_directory,
    occupy_with_watchable_players,
    write_door_config,
)
from tests.support.long_run import choose_run_size
from tests.support.matches import MatchController, vacate_matches
from tests.support.screen_emulator import ScreenEmulator
from tests.support.terminal import PASSWORD, TIMEOUT_SECONDS, TerminalClient
from tests.support.transports import run_checked_server

# Maximum-length handles, to fill every column.
HANDLES = ("Wilhelmina Wentworth", "Maximiliano Márquez")
INPUT_COUNT = choose_run_size(16, 400)
# The only disconnect messages that random input may cause.
ALLOWED_DISCONNECT_MESSAGES = ("", "That is too many tries for one call.")

# The keys from the lobby to a screen, and a pattern for its text. Each route uses a new call on a
# new day, up to `LAST_ROUTE_DAY`.
ROUTES = (
    ("1pdy", "Result"),
    ("1pdyr", "close review"),
    ("1p" + encode_trove_moves(TROVE_DEALS[0]["par_line"])[:-1], "Score"),
    ("2p", "Score"),
    ("1c", "Su"),
    ("1sr", "Score Menu"),
    ("2sl", "February"),
    ("2x1", "Practice [·.] "),
    ("1x1", "Practice [·.] "),
    ("1x1dy", "how par is made"),
    ("1a", "Archive"),
    ("1l", "Lesson [·.] 1 of"),
    ("1d", "How to duel"),
    ("2dh", "close help"),
    ("1h", "TREASURE TROVE"),
    ("1", "Main Menu"),
    ("2", "scenery|Main Menu"),
    ("w", "WHO'S ONLINE"),
    ("c", "Say:"),
    ("r", "Open a table"),
    ("rl", "Ladder"),
    ("rh", "close help"),
    ("s", "SETTINGS"),
    ("sp", "Old password:"),
    ("sk", "no SSH keys"),
    (f"ska{PASSWORD}\r", "Paste your public"),
    ("n", "NOTE TO THE SYSOP"),
    ("i", "INBOX"),
    ("e", "NEWS"),
    ("d", "DOORS"),
    ("d*", "CATEGORIES"),
    ("d=1", "Status"),
    ("d=11", "Zorba"),
    ("d1", "could not be opened"),
    ("", "LOBBY"),
)
# After this day of March the scheduler would shuffle April, so the remaining routes share it.
LAST_ROUTE_DAY = 31 - SHUFFLE_AHEAD_DAYS

_NAMED_KEYS = [
    "\r",
    "\r",
    " ",
    " ",
    "\t",
    "\x7f",
    "\x0c",
    "\x1b",
    *(f"\x1b[{end}" for end in "ABCDHF"),
]
_UNUSUAL_INPUTS = [
    "\x1b[5~",
    "\x1b[6~",
    "\x1b[3~",
    "\x1bOP",
    "\x1b[9;9R",
    "\x1b[",
    "İ",
    "ß",
    "²",
    "漢",
    "😀",
]
_KEY_WAIT_FUNCTION_NAMES = {
    function.__name__
    for function in (
        wait_for_choice,
        wait_for_key_with_refresh,
        read_line,
        ask_confirmation,
        show_message,
        Caller.read_key,
        Caller.sleep_until_key,
        Caller.request_key,
    )
}
_SCREENS_DIRECTORY = Path(screens.__file__).parent
# Functions that wait for a key but that the fuzzer is not required to reach.
EXEMPT_FUNCTIONS = {
    # Runs only when a browser reconnects.
    "session/session_resume.py:_discard_line",
    # Waits only when a BBS or a link requests a door that the player may not enter.
    "doors/door_visit.py:_find_open_door",
    # Ends the call.
    "session/call.py:show_goodbye",
    # Waits only while the database is failing.
    "play/tournament_play.py:TournamentHandController._recover_stored_hand",
    # No route leads to these, so only some random inputs reach them.
    "matches/match_screen.py:MatchScreen._confirm_leave",
    "play/hand_loop.py:_play_finale",
    "sysop/dialogs.py:prompt_and_submit",
    "sysop/dialogs.py:select_action",
    "sysop/sysop_menu.py:_show_alerts",
}

_get_cell = cache(pyte.screens.Char)

codecs.register_error(
    "or-cp437", lambda error: (error.object[error.start : error.end].decode("cp437"), error.end)
)


class FuzzSession(NamedTuple):
    terminal: TerminalClient
    caller: Caller


class MonochromeScreen(pyte.Screen):
    """A screen that ignores colours and character widths, which would dominate the run time."""

    max_line_width = 0

    def draw(self, data):
        x = self.cursor.x
        end = x + len(data)
        self.buffer[self.cursor.y].update(enumerate(map(_get_cell, data), x))
        self.dirty.add(self.cursor.y)
        self.cursor.x = end
        self.max_line_width = max(self.max_line_width, end)

    def select_graphic_rendition(self, *_):
        pass


def install_lenient_screen(terminal):
    """Give `terminal` a screen that decodes any charset, since random input can change it."""
    screen = ScreenEmulator(Charset.CP437_SUITS)
    terminal.screen = screen
    screen.pyte = MonochromeScreen(WIDTH + 1, HEIGHT)
    screen.pyte.write_process_input = lambda reply: terminal.send(reply.encode())
    terminal.type_keys = lambda keys: terminal.send(keys.encode())
    screen._stream = pyte.Stream(screen.pyte)
    screen._decoder = codecs.getincrementaldecoder("utf-8")("or-cp437")
    return terminal


def generate_random_input(rng, frame):
    sample = rng.random()
    if sample < 0.25:
        x = rng.randrange(-1, 100)
        y = rng.randrange(-1, 30)
        if frame and frame.hotspots and rng.random() < 0.8:
            x, y = rng.choice(frame.hotspots)[:2]
        return f"\x1b[<0;{x + 1};{y + 1}M".encode()
    if sample < 0.32:
        return rng.randbytes(rng.randint(1, 6)).replace(b"\xff", b"\xff\xff")
    if sample < 0.35:
        return rng.choice([*printable[:95], *_UNUSUAL_INPUTS[-5:]]).encode() * rng.choice([3, 90])
    return rng.choice(
        rng.choice([ascii_lowercase + digits] * 3 + [_NAMED_KEYS] * 3 + [_UNUSUAL_INPUTS])
    ).encode()


async def create_duel_deal(game, _strength):
    return DuelDeal(Deal(get_known_deal(game.code, 1).cards), ())


def format_function_id(code):
    """Return an ID such as "session/call.py:show_goodbye" for a screen's code object."""
    return f"{Path(code.co_filename).relative_to(_SCREENS_DIRECTORY)}:{code.co_qualname}"


def find_key_waiting_functions():
    """Return the IDs of the functions in `screens` that refer to a key-waiting function."""
    function_ids = set()
    for path in _SCREENS_DIRECTORY.rglob("*.py"):
        module_code = compile(path.read_text(encoding="utf-8"), path, "exec")
        function_ids.update(
            format_function_id(code)
            for code in iter_nested_code(module_code)
            if code.co_flags & CO_NEWLOCALS  # excludes class bodies
            and _KEY_WAIT_FUNCTION_NAMES.intersection(code.co_names)
        )
    return function_ids


def iter_nested_code(code):
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from iter_nested_code(constant)


class ScreenFuzzer:
    def __init__(self, server, preferences, seed, monkeypatch):
        self.server = server
        self.preferences = preferences
        self.rng = Random(seed)
        self.match_controller = MatchController(server.connection_manager.services.matches)
        self.match_controller.match_registry.duel_deal_factory = create_duel_deal
        self._reached_code = set()  # code objects on the stack when fuzzed input arrived
        self.callers = weakref.WeakSet()  # the callers that have started fuzzing
        original_wait = Caller._wait_for_wakeup

        async def wait_and_record_stack(caller, seconds):
            await original_wait(caller, seconds)
            frame = sys._getframe() if caller in self.callers and caller.has_pending_keys else None
            while frame:
                self._reached_code.add(frame.f_code)
                frame = frame.f_back

        # A hand's keys arrive in callbacks, so its screens are on the stack only as it starts.
        original_request = Caller.request_key
        hand_code_by_caller = weakref.WeakKeyDictionary()

        def request_and_record_stack(caller, on_key_ready):
            hand_code = hand_code_by_caller.setdefault(caller, set())
            hand_code.update(frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
            if caller in self.callers:
                self._reached_code.update(hand_code)
            original_request(caller, on_key_ready)

        monkeypatch.setattr(Caller, "_wait_for_wakeup", wait_and_record_stack)
        monkeypatch.setattr(Caller, "request_key", request_and_record_stack)

    def get_reached_functions(self):
        return {
            format_function_id(code)
            for code in self._reached_code
            if Path(code.co_filename).is_relative_to(_SCREENS_DIRECTORY)
        }

    async def connect_terminal(self, source):
        terminal = install_lenient_screen(await self.server.connect_terminal(source=source))
        await terminal.expect_text("Handle:")
        [caller] = [
            caller for caller in self.server.connection_manager.calls if caller.address == source
        ]
        return terminal, caller

    async def open_screen(self, index, keys, expected_pattern, handle=None):
        terminal, caller = await self.connect_terminal(f"127.0.0.{index + 1}")
        if handle:
            board = self.server.board
            board.write(save_preferences, board.ensure_player(handle), self.preferences)
            await terminal.log_in(handle)
        terminal.type_keys(keys)
        await terminal.wait_until(
            lambda: re.search(expected_pattern, terminal.text), expected_pattern
        )
        return FuzzSession(terminal, caller)

    async def fuzz_route(self, keys, expected_pattern, handles=HANDLES):
        sessions = (
            self.open_screen(index, keys, expected_pattern, handle)
            for index, handle in enumerate(handles)
        )
        await self.fuzz_sessions(*await asyncio.gather(*sessions))

    async def fuzz_sessions(self, *sessions):
        await asyncio.gather(
            *(
                self._fuzz_session(terminal, caller, self.rng.random())
                for terminal, caller in sessions
            )
        )
        await wait_until(lambda: not self.server.connection_manager.calls)
        await vacate_matches(self.match_controller.match_registry)

    async def _fuzz_session(self, terminal, caller, seed):
        rng = Random(seed)
        await self._wait_until_idle(caller)
        self.callers.add(caller)
        terminal.type_keys("~")  # a key that exits no screen
        for _ in range(INPUT_COUNT):
            terminal.send(generate_random_input(rng, caller.display.frame))
            self.match_controller.advance_time(rng.random())
            if rng.random() < 0.8:  # otherwise the next input is type-ahead
                await self._wait_until_idle(caller)
        previous_key_count = caller.key_press_count
        await wait_until(
            lambda: (
                terminal.type_keys("~")
                or caller.key_press_count > previous_key_count
                or caller.has_ended
            )
        )
        await self._wait_until_idle(caller)
        assert caller.disconnect_message in ALLOWED_DISCONNECT_MESSAGES
        assert terminal.screen.pyte.max_line_width <= WIDTH, terminal.text
        await terminal.close()
        # Its stored write error can reference this frame, and therefore `caller`.
        self.server.terminals.remove(terminal)

    async def _wait_until_idle(self, caller):
        """Wait until the screen is waiting for a key. A timeout means that it has hung."""
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await asyncio.sleep(0.001)
            while not (caller.has_ended or is_waiting_for_key(caller)):
                await asyncio.sleep(0.001)


def seed_board_history(board):
    board.clock.set_time("2027-02-27 12:00")
    board.seed_month().register_board()
    months = [board.get_current_month(game) for game in (TROVE, TRIPLES)]
    for day in ("2027-02-27 12:00", "2027-03-02 12:00"):
        board.clock.set_time(day)
        if board.clock().month == 3:
            board.seed_month()
        for index, handle in enumerate(
            [*HANDLES, *(f"Player {player_index}" for player_index in range(11))]
        ):
            board.play_hand(handle, 25_200 if index == 1 else 300 * index)
        for handle in HANDLES:
            board.play_hand(handle, 10, game=TRIPLES)
            board.write(
                post_chat_message,
                board.clock(),
                board.ensure_player(handle),
                "W" * 200,
                board.installation.settings.limits,
            )
    for month in months:
        board.seal_month(month)
    board.write(lambda db: db.add(News(created_at=board.clock(), text="News, " * 39)))
    install_bulletin_door(board, RANKINGS + b"Filler\r\n" * 40, code="lost")
    write_door_config(
        board, "other", kind="native", directory="nowhere", command=["./door"], category="Trade"
    )
    art_directory = board.data_dir / "art"
    art_directory.mkdir()
    (art_directory / f"{TRIPLES}.ans").write_text(f"{'scenery ' * 9}\r\n" * 30)


@pytest.mark.parametrize("seed", range(choose_run_size(1, 3)))
@pytest.mark.parametrize(
    "preferences",
    [Preferences(), Preferences(charset="ascii"), Preferences(charset="cp437", baud=38400)],
    ids=["ansi", "ascii", "modem"],
)
async def test_random_input_neither_crashes_nor_hangs_any_screen(
    board, preferences, seed, monkeypatch
):
    monkeypatch.setattr("doorserver.accounts.authenticator.INITIAL_DELAY_SECONDS", 0)
    # Keep the baud rate throttle, but make it ten times faster.
    monkeypatch.setattr("doorserver.connection.output.BITS_PER_BYTE", 1)
    monkeypatch.setattr(
        "doorserver.accounts.authenticator.verify_password",
        lambda _, password: password == PASSWORD,
    )
    monkeypatch.setattr("doorserver.screens.sysop_art.DISPLAY_SECONDS", 600)
    seed_board_history(board)
    monkeypatch.setattr(board, "seed_month", lambda: board)
    async with run_checked_server(
        board, limits={"exempt": ["127.0.0.0/8"], "busy_percent": 100}
    ) as server:
        fuzzer = ScreenFuzzer(server, preferences, f"{preferences}{seed}", monkeypatch)
        await fuzzer.fuzz_route("", "Handle:", [None] * 2)
        await fuzzer.fuzz_route("new\r", "SIGN UP", [None] * 2)
        for keys, expected_pattern in ROUTES:
            if board.clock().day < LAST_ROUTE_DAY:
                board.clock.advance_time(days=1)
            await fuzzer.fuzz_route(keys, expected_pattern)

        host = await fuzzer.open_screen(0, "ro ", "Table 1", HANDLES[0])
        guest = await fuzzer.open_screen(1, "rj ", "race starts", HANDLES[1])
        await fuzzer.match_controller.run_countdown()
        await fuzzer.fuzz_sessions(host, guest)
        for game in "12":
            host = await fuzzer.open_screen(0, f"{game}do ", "Table 1", HANDLES[0])
            guest = await fuzzer.open_screen(1, f"{game}dj ", "duel starts", HANDLES[1])
            fuzzer.match_controller.advance_time(COUNTDOWN_SECONDS)
            await host.terminal.expect_text("Everyone has these cards")
            await guest.terminal.expect_text("Everyone has these cards")
            await fuzzer.fuzz_sessions(host, guest)
        del host, guest

        # Prompts and message screens, which need no new day.
        await fuzzer.fuzz_route("Unknown\r", r"Sign up\?", [None] * 2)
        await fuzzer.fuzz_route("1ag", "Type a day")
        await fuzzer.fuzz_route("1x", "Choose a deal")
        await fuzzer.fuzz_route("1x1d", r"\(Y/N\)")
        await fuzzer.fuzz_route("nHello\r/s\r", "has been sent|has not read")

        directory = str(create_door_directory(board, "pub"))
        write_door_config(
            board, "pub", kind="native", directory=directory, command=["./door"], nodes=2, key="Z"
        )
        with occupy_with_watchable_players(board, "pub", ["Player 1", "Player 2"], b"Ale " * 500):
            await fuzzer.fuzz_route("dz", "Join the queue")
            await fuzzer.fuzz_route("dzj", "in the queue")
            await fuzzer.fuzz_route("dzw", "Whose screen")
            await fuzzer.fuzz_route("dzw1", "Ale Ale")

        server.connection_manager.services.scheduler.stop()  # so that April is never shuffled
        board.clock.set_time("2027-04-03 12:00")
        await fuzzer.fuzz_route("1p", "Shuffling this month")

        # Run these last, because random input in the sysop menu may ban a player.
        assert board.run_command("user", "promote", HANDLES[0]).exit_code == 0
        await fuzzer.fuzz_route("!", "Find a player", HANDLES[:1])
        await fuzzer.fuzz_route("!e", "post news", HANDLES[:1])
        await fuzzer.fuzz_route("!s", "Minutes", HANDLES[:1])

        waiting_functions = find_key_waiting_functions()
        exempt_functions = set(EXEMPT_FUNCTIONS)
        if preferences.charset == "ascii":  # ASCII terminals are not sent art
            exempt_functions.add("sysop_art.py:_show_timed_frame")
        assert exempt_functions <= waiting_functions
        assert waiting_functions - fuzzer.get_reached_functions() - exempt_functions == set()
        assert not server.connection_manager.services.presence.online_players
        await wait_until(lambda: gc.collect() < 0 or not fuzzer.callers)
