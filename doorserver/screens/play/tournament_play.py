"""Tournament play: each hand is followed by its result, and the last by the Score Menu."""

from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from doorserver.kit import Key
from doorserver.screens.common import (
    BACK_KEYS,
    format_approximate_rank,
    format_hand_caption,
    format_short_date,
)
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.play.hand_controller import CommitCallback, HandController
from doorserver.screens.play.hand_loop import RESUMED_MESSAGE, run_hand_loop
from doorserver.screens.play.shuffle_screen import wait_for_month
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.results.result_screen import show_result
from doorserver.screens.scores.score_menu import show_score_menu
from doorserver.screens.session.saved_screens import SavedScoreMenu, SavedTournamentHand
from doorserver.services.handshake import ResumeLocation
from doorserver.tournament.months.lifecycle import SEALED_EARLY_MESSAGE, Tournament
from doorserver.tournament.play.api import DealResult
from doorserver.tournament.play.calendar import Calendar
from doorserver.tournament.play.group_commit import WriteOutcome
from doorserver.tournament.play.hands import (
    DayChoice,
    OpenHand,
    PreparedMove,
    StoredHand,
    UnreplayableHandError,
)
from doorserver.tournament.play.moves import HandUpdate
from doorserver.tournament.standings.api import LiveStandings
from doorserver.tournament.standings.deal_results import (
    DealAccess,
    DealHiddenError,
    DealKey,
    grant_deal_access,
)
from doorserver.tournament.standings.player_stats import format_share_text
from doorserver.ui import Message
from doorserver.utils.errors import RequestError, StorageError

RELOAD_RETRY_SECONDS = 1.0

_DATABASE_UNAVAILABLE_MESSAGE = Message.bad(
    "The board cannot save just now. Your hand is safe; please wait."
)
_MOVE_SAVED_MESSAGE = Message.bad("The board had trouble saving, but that move was kept.")
_MOVE_NOT_SAVED_MESSAGE = Message.bad(
    "The board could not save that, so it was not played. Try it again."
)
_MONTH_OVER_REASON = "The month is over, so that hand was closed at its score."
_HAND_GONE_REASON = "That hand is no longer open."
_DATABASE_UNAVAILABLE_KEYS = (Key("Q", "leave the hand waiting"),)


class TournamentHandController(HandController):
    """A tournament hand with live standings. Each move is stored before it is shown.

    Call `start_hand` before passing it to `run_hand_loop`.
    """

    def __init__(
        self, session: PlayerSession, tournament: Tournament, stored_hand: StoredHand
    ) -> None:
        self._play_api = session.get_play_api(tournament)
        hand = OpenHand(tournament.game, self._play_api.call, stored_hand)
        super().__init__(session, hand.game, format_hand_caption(hand.month, hand.day, hand.number))
        self.hand = hand
        self._live_standings = LiveStandings(
            session.get_scores_api(tournament), hand.month, hand.day
        )
        self._date_label = format_short_date(hand.month.get_date(hand.day))
        self._last_facts_key: object = None

    @property
    def state(self) -> Any:
        return self.hand.state

    @property
    def move_count(self) -> int:
        return self.hand.move_count

    async def start_hand(self, stored_hand: StoredHand) -> None:
        """Start the stopwatch, and load standings that have the player's stored points."""
        self._calendar = stored_hand.calendar
        self._stopwatch = self.session.services.hand_timers.get_or_create(self.hand)
        await self._live_standings.load_own_points(self._calendar.sum_day_points(self.hand.day))

    def build_calendar(self) -> Calendar:
        """Return the player's calendar with this hand as it is stored now."""
        calendar = self._calendar.advance_time(
            self.session.get_current_time(), self._play_api.tournament.settings
        )
        return calendar.replace_hand(self.hand.build_summary())

    async def load_facts(self) -> None:
        await self._live_standings.refresh_if_stale()

    def update_facts(self) -> object:
        """Update and return `facts`. This runs for every frame, so it formats only on a change."""
        self._live_standings.refresh_in_background()
        player_id = self.hand.call.player_id
        day_standings = self._live_standings.day_query.value
        month_standings = self._live_standings.month_query.value
        day_points = day_standings.ranking.get_score(player_id)
        ranking = month_standings.ranking
        rank = format_approximate_rank(ranking.get_rank(player_id), len(ranking))
        facts_key = (day_points, day_standings.ranking.entries[:1], rank, month_standings.today)
        if facts_key != self._last_facts_key:
            self._last_facts_key = facts_key
            if not (leader := day_standings.leader):
                champ = ("Champ", "nobody yet")
            elif leader.player_id == player_id:
                champ = ("Champ: you", f"{leader.points:,}")
            else:
                champ = (f"Champ: {leader.player}", f"{leader.points:,}")
            day_label = "Today" if month_standings.today == self.hand.day else self._date_label
            self.facts = ((day_label, f"{day_points:,}"), champ, ("Month", rank))
        return self.facts

    def play_move(self, text: str, on_committed: CommitCallback) -> None:
        hand = self.hand
        self.check_move_limit()
        prepared = hand.prepare_move(text, self.session.get_current_time(), self._stopwatch())
        if prepared is None:
            on_committed(self._recover_stored_hand)
            return
        self._play_api.group_commit.submit(
            prepared.update, partial(self._on_move_written, prepared, on_committed)
        )

    def end_hand(self, on_committed: CommitCallback) -> None:
        update = self.hand.build_finish_update(self.session.get_current_time())
        self._play_api.group_commit.submit(
            update, partial(self._on_end_written, update, on_committed)
        )

    async def check_external_changes(self) -> Message | None:
        with suppress(StorageError):
            stored_hand = await self._play_api.reload_hand(self.hand)
            if stored_hand is None:
                return Message.bad("The sysop has struck this hand, so it counts for nothing.")
            self._calendar = stored_hand.calendar
        return None

    def _on_move_written(
        self, prepared: PreparedMove, on_committed: CommitCallback, outcome: WriteOutcome
    ) -> None:
        if isinstance(outcome, int):
            # Moves are exempt from the throttle, because `check_move_limit` bounds their number.
            self.session.caller.throttle.exclude_current_work()
            self.hand.apply_move(prepared)
            on_committed(prepared.move)
        else:
            on_committed(partial(self._recover_stored_hand, outcome))

    def _on_end_written(
        self, update: HandUpdate, on_committed: CommitCallback, outcome: WriteOutcome
    ) -> None:
        if isinstance(outcome, int):
            self.is_ended = True
            self.hand.finished_at = update.finished_at
            on_committed(Message())
        else:
            on_committed(partial(self._recover_stored_hand, outcome))

    async def _recover_stored_hand(self, outcome: WriteOutcome = None) -> Message:
        """Reload the hand after a write whose `outcome` was a rejection or an error.

        A write that failed with a `StorageError` may nevertheless have been committed.
        Return a message that reports whether it was. Raise `RequestError` if the hand can no longer
        be played, or `StorageError` if the player leaves while the database is unavailable.
        """
        if isinstance(outcome, Exception) and not isinstance(outcome, StorageError):
            raise outcome
        caller = self.session.caller
        previous_hand = self.hand
        while True:
            caller.discard_pending_keys()
            try:
                stored_hand = await self._play_api.reload_hand(previous_hand)
                break
            except StorageError:
                frame = self.render_frame(_DATABASE_UNAVAILABLE_MESSAGE, _DATABASE_UNAVAILABLE_KEYS)
                if await wait_for_choice(caller, frame, BACK_KEYS, RELOAD_RETRY_SECONDS):
                    raise
        caller.discard_pending_keys()
        if stored_hand and stored_hand.calendar.is_sealed_early:
            raise RequestError(SEALED_EARLY_MESSAGE)
        is_sealed = stored_hand and stored_hand.calendar.month.sealed_at
        if self.session.get_current_time() >= previous_hand.closes_at or is_sealed:
            raise RequestError(_MONTH_OVER_REASON)
        if stored_hand is None:
            raise RequestError(_HAND_GONE_REASON)
        self.hand = OpenHand(self.game, previous_hand.call, stored_hand)
        self.is_ended = stored_hand.hand.finished_at is not None
        await self.start_hand(stored_hand)
        if self.is_ended or self.hand.move_count > previous_hand.move_count:
            return _MOVE_SAVED_MESSAGE
        return _MOVE_NOT_SAVED_MESSAGE


async def play_hands(
    session: PlayerSession,
    tournament: Tournament,
    choice: DayChoice | None = None,
    resumed_hand: StoredHand | None = None,
) -> Message:
    """Play consecutive hands, starting with `resumed_hand` if given, or else the day in `choice`.

    Return the message for the Main Menu to show, which is empty unless a hand could not be played.
    """
    calendar = None
    try:
        while stored_hand := resumed_hand or await _acquire_hand(
            session, tournament, choice, calendar
        ):
            session.call_cache.clear()  # the group commit does not publish the player's hands
            resumed_hand = None
            month = stored_hand.calendar.month
            deal = stored_hand.deal
            access = grant_deal_access(tournament, month, deal)
            with session.screen_stack.track(partial(SavedTournamentHand, deal=access.key)):
                calendar = await _play_hand(session, tournament, stored_hand)
            if not await _show_outcome(session, tournament, access, calendar):
                break
            choice = DayChoice(month.get_date(deal.day), after_hand_number=deal.number)
    except RequestError as error:
        session.caller.discard_pending_keys()  # they were typed for the game, not for the menu
        return Message.bad(str(error))
    return Message()


async def resume_hand(session: PlayerSession, tournament: Tournament, in_hand: bool) -> Message:
    """Return to the hand or result of the previous call, without dealing.

    `in_hand` is whether that call was playing, in which case any open hand is resumed. Return the
    message for the Main Menu to show, such as why the hand is gone.
    """
    play_api = session.get_play_api(tournament)
    saved = session.screen_stack.take_saved(SavedTournamentHand)
    if in_hand and (open_hand := await play_api.load_open_hand()):
        return await play_hands(session, tournament, resumed_hand=open_hand)
    if in_hand:
        session.screen_stack.saved_screens.clear()  # they were open in a hand that has ended
    if saved is None:
        return Message()
    deal_key = DealKey(*saved.deal)
    try:
        if in_hand and await play_api.was_closed_by_month_end(deal_key):
            return Message.bad(_MONTH_OVER_REASON)
        access, calendar = await play_api.get_deal_result(deal_key)
        if not any(
            hand.number == deal_key.number and not hand.void_reason
            for hand in calendar.hands_by_day.get(deal_key.day, [])
        ):
            return Message.bad(_HAND_GONE_REASON)
        if not await _show_outcome(session, tournament, access, calendar):
            return Message()
    except DealHiddenError:
        return Message.bad(_HAND_GONE_REASON)
    choice = DayChoice(access.month.get_date(deal_key.day), after_hand_number=deal_key.number)
    return await play_hands(session, tournament, choice)


async def _show_outcome(
    session: PlayerSession, tournament: Tournament, access: DealAccess, calendar: Calendar | None
) -> bool:
    """Show the result of a finished hand, and return True if the player asks for the next hand.

    Otherwise show the Score Menu. `calendar` is None if the hand was left open.
    """
    stack = session.screen_stack
    browser_state = session.browser_state
    if calendar and browser_state:
        browser_state.share_text = await _build_share_text(session, tournament, access)
    try:
        saved_hand = partial(SavedTournamentHand, deal=access.key)
        with stack.track(saved_hand) if calendar else nullcontext():
            # A reconnection to the Score Menu that follows a result skips that result.
            if (
                calendar
                and not stack.is_next(SavedScoreMenu)
                and await show_result(session, tournament, DealResult(access, calendar))
            ):
                return True
            await show_score_menu(session, tournament, access.month.get_date(access.deal.day))
        return False
    finally:
        if browser_state:
            browser_state.share_text = ""


async def _acquire_hand(
    session: PlayerSession,
    tournament: Tournament,
    choice: DayChoice | None,
    calendar: Calendar | None,
) -> StoredHand | None:
    """Resume or deal a hand, waiting for the shuffle if needed.

    Return None if the player left, or if the key that asked for the hand was part of some text.
    """
    if not session.caller.accept_last_key():
        return None
    while not session.caller.has_ended or session.caller.has_pending_keys:
        stored_hand = await session.get_play_api(tournament).resume_or_deal_hand(choice, calendar)
        if stored_hand or not await wait_for_month(session, tournament):
            return stored_hand
    return None


async def _build_share_text(
    session: PlayerSession, tournament: Tournament, access: DealAccess
) -> str:
    """Return the day's result as text. It is empty for a banked day, which is not yet public."""
    live_standings = LiveStandings(
        session.get_scores_api(tournament), access.month, access.deal.day
    )
    standing = await live_standings.get_player_standing()
    if standing.is_banked:
        return ""
    board_name = session.settings.board.name
    return format_share_text(tournament.game.name, board_name, standing.date, standing.day_rank)


async def _play_hand(
    session: PlayerSession, tournament: Tournament, stored_hand: StoredHand
) -> Calendar | None:
    """Play `stored_hand`. Return the calendar after it finishes, or None if it is left open."""
    session.set_activity(f"Playing {tournament.game.name}")
    message = Message()
    if stored_hand.hand.move_count:
        message = RESUMED_MESSAGE
    try:
        controller = TournamentHandController(session, tournament, stored_hand)
        await controller.start_hand(stored_hand)
        location = ResumeLocation(tournament.game.code, in_hand=True)
        with session.use_resume_location(location):
            is_finished = await run_hand_loop(controller, message)
        return controller.build_calendar() if is_finished else None
    except UnreplayableHandError as error:
        play_api = session.get_play_api(tournament)
        reason = await play_api.close_unreplayable_hand(stored_hand.hand.id, error)
        raise RequestError(reason) from error
