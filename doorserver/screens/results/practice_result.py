"""The result screen of a practice hand. Nothing is hidden, since no other player gets its deal."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial

from doorserver.games.catalogue import AnyGame
from doorserver.kit import Deal, Move, Strength
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.input_loop import wait_for_key_with_refresh
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.results.house_scores import HOUSE_REPLAY_KEYS, build_house_panel
from doorserver.screens.results.review import show_review
from doorserver.screens.results.score_card import build_practice_result, build_score_card
from doorserver.screens.session.saved_screens import SavedResult
from doorserver.terminal.drawing import Message
from doorserver.tournament.house.players import HouseHandResult, play_deal_at_all_strengths
from doorserver.tournament.play.replay import Replay, build_best_line_replay, build_replay
from doorserver.tournament.workers import WorkerError
from doorserver.ui import Columns, Entry, Key, Menu, Screen, Stack

# Empty while the house is still playing.
_HouseHands = Mapping[Strength, HouseHandResult]


async def show_practice_result(
    session: PlayerSession, game: AnyGame, deal: Deal, moves: Sequence[Move], caption: str
) -> bool:
    """Show the result of playing `moves` on `deal`. Return True if the player asks for a new deal.

    The house plays the deal in the background, so keys are accepted before its scores appear.
    """
    stack = session.screen_stack
    saved = stack.take_saved(SavedResult) or SavedResult()
    workers = session.services.workers
    own_replay = build_replay(game.rules, deal, session.handle, moves, None)
    has_house = session.tournaments[game.code].has_house
    message = Message()
    if game.solver:
        progress = Message("Working out par...")
        with stack.track(saved):
            session.caller.show_frame(
                _build_result_screen(game, own_replay, caption, progress, {} if has_house else None)
            )
        try:
            solution = await workers.run(game.solver.solve, own_replay.states[0])
            own_replay = own_replay._replace(solution=solution)
        except WorkerError:
            message = Message.bad("Par could not be worked out.")
    house_task = None
    if has_house:
        house_task = asyncio.ensure_future(workers.run(play_deal_at_all_strengths, game, deal))
        house_task.add_done_callback(lambda _: session.caller.wake_reader())

    async def get_house_hands() -> _HouseHands | None:
        if house_task is None:
            return None
        if not house_task.done():
            return {}
        return None if house_task.exception() else house_task.result()

    build_screen = partial(_build_result_screen, game, own_replay, caption, message)
    choices = ("n", "r", "b", *HOUSE_REPLAY_KEYS, *BACK_KEYS)
    key = saved.review_key
    try:
        if house_task and key in HOUSE_REPLAY_KEYS:
            await asyncio.wait([house_task])
        while True:
            if replay := _select_replay(game, deal, own_replay, await get_house_hands(), key):
                with stack.track(SavedResult(review_key=key)):
                    await show_review(session, game, replay, caption)
            with stack.track(SavedResult()):
                key = await wait_for_key_with_refresh(
                    session, get_house_hands, build_screen, choices
                )
            if key == "n" or key in BACK_KEYS:
                return key == "n"
    finally:
        if house_task:
            house_task.cancel()


def _select_replay(
    game: AnyGame, deal: Deal, own_replay: Replay, house_hands: _HouseHands | None, key: str
) -> Replay | None:
    """Return the replay that `key` selects, or None if it selects none that is available."""
    if house_hands and (strength := HOUSE_REPLAY_KEYS.get(key)):
        moves = house_hands[strength].moves
        return build_replay(game.rules, deal, f"The {strength.label}", moves, own_replay.solution)
    if own_replay.solution and key == "b":
        return build_best_line_replay(game.rules, deal, own_replay.solution)
    return own_replay if key == "r" else None


def _build_result_screen(
    game: AnyGame,
    own_replay: Replay,
    caption: str,
    message: Message,
    house_hands: _HouseHands | None,
) -> Screen:
    """Build the screen, omitting the house panel if `house_hands` is None."""
    points_label = "points in your last game" if game.auto_redeal_practice else "points"
    result = build_practice_result(game, own_replay.states[-1], points_label)
    falcon_score = house_hands[Strength.FALCON].made if house_hands else None
    scores = build_score_card(game, result, own_replay.solution, falcon_score)
    if house_hands is not None:
        house_panel = build_house_panel(house_hands, result.points, show_replay_keys=True)
        scores = Columns([scores, house_panel])
    entries = [Entry("N", "New deal"), Entry("R", "Review", "your hand again")]
    keys = [Key("N", "new deal"), Key("R", "review")]
    if own_replay.solution:
        entries.append(Entry("B", "Best line", "how par is made"))
        keys.append(Key("B", "best line"))
    if house_hands:
        keys.append(Key("1-3", "watch the house"))
    return Screen(
        game.name.upper(),
        caption,
        f"Score {result.points:,}",
        [scores, Stack([Menu([*entries, Entry("Q", "Main Menu")])], width=34)],
        message,
        [*keys, Key("Q", "Main Menu")],
        middle=True,
    )
