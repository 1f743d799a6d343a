"""The result screen, which compares a finished hand with par and with the other players."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from doorserver.kit import Strength
from doorserver.screens.common import (
    BACK_KEYS,
    ROW_STEPS,
    SELECT_ROW_KEY,
    count_pages,
    describe_champ_status,
    describe_month_standing,
    format_hand_caption,
    format_hand_name,
    format_rank,
    format_short_date,
)
from doorserver.screens.input_loop import wait_for_key_with_refresh
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.results.house_scores import (
    HOUSE_REPLAY_KEYS,
    build_house_panel,
    build_house_summary,
    describe_house_comparison,
    describe_house_record,
)
from doorserver.screens.results.review import show_review
from doorserver.screens.results.score_card import (
    HandResult,
    build_practice_result,
    build_score_card,
)
from doorserver.screens.results.traveller import (
    TRAVELLER_PAGE_SIZE,
    build_score_histogram,
    build_traveller_panel,
)
from doorserver.screens.session.saved_screens import SavedResult
from doorserver.terminal import colours as c, keys
from doorserver.tournament.deals.storage import to_solution
from doorserver.tournament.house.house_scores import VisibleHouseScores
from doorserver.tournament.months.lifecycle import Tournament
from doorserver.tournament.play.api import DealResult
from doorserver.tournament.play.calendar import HandSummary
from doorserver.tournament.play.replay import Replay
from doorserver.tournament.standings.api import LiveStandings
from doorserver.tournament.standings.deal_results import DealHiddenError, DealKey, Traveller
from doorserver.tournament.standings.ranking import PlayerStanding
from doorserver.ui import (
    Columns,
    Fact,
    Facts,
    Key,
    Message,
    Panel,
    Screen,
    Stack,
    Text,
    Widget,
    mark_spoken_first,
)

_PAGE_STEPS = {keys.PAGE_DOWN: 1, keys.RIGHT: 1, keys.PAGE_UP: -1, keys.LEFT: -1}
_MAX_PANEL_COUNT = 3  # in addition to the score card
_REVIEW_KEY = Key("R", "review")
_BEST_LINE_KEY = Key("B", "best line")
_HOUSE_KEY = Key("1-3", "house")
_VIEW_KEY = Key("V", "view")
_MORE_SCORES_KEY = Key("Down", "more scores", spoken="D")
_ARCHIVE_KEY = Key("Q", "archive")
_SCORE_MENU_KEY = Key("Q", "Score Menu")


class _ResultData(NamedTuple):
    standing: PlayerStanding
    traveller: Traveller
    house_scores: VisibleHouseScores | None


async def show_result(
    session: PlayerSession,
    tournament: Tournament,
    deal: DealKey | DealResult,
    archive_replay: Replay | None = None,
) -> bool:
    """Show the result on `deal`. Return True if the player chooses to play the day's next hand.

    Pass a `DealResult` for a hand that was just played: only then is the next hand offered.
    A `DealKey` may raise `DealHiddenError`. `archive_replay` is a practice hand from the archive,
    which is shown instead of the player's tournament hand.
    """
    play_api = session.get_play_api(tournament)
    offer_next = isinstance(deal, DealResult)
    result = deal if isinstance(deal, DealResult) else await play_api.get_deal_result(deal)
    screen = _ResultScreen(session, tournament, result, offer_next, archive_replay)
    stack = session.screen_stack
    saved = stack.take_saved(SavedResult)
    selected_index = saved.selected_index if saved else 0
    message = Message()
    if saved and saved.review_key in screen.choices:
        screen.selected_index = selected_index
        await screen.load_data()
        message = await screen.show_replay(saved.review_key)
    while True:
        screen.selected_index = selected_index
        screen.message = message
        with stack.track(partial(SavedResult, selected_index=selected_index)):
            key = await wait_for_key_with_refresh(
                session, screen.load_data, screen.build_screen, screen.choices
            )
        if key == "n" or key in BACK_KEYS:
            return key == "n"
        if not key:
            result = await play_api.get_deal_result(result.access.key)
            screen = _ResultScreen(session, tournament, result, offer_next, archive_replay)
            continue
        if key in ROW_STEPS or key in _PAGE_STEPS:
            selected_index = screen.compute_next_index(key)
        message = await screen.show_replay(key)


class _ResultScreen:
    """A result with one page of its traveller. `selected_index` counts rows over all pages."""

    def __init__(
        self,
        session: PlayerSession,
        tournament: Tournament,
        result: DealResult,
        offer_next: bool,
        archive_replay: Replay | None,
    ) -> None:
        month = result.access.month
        deal = result.access.deal
        self._session = session
        self._game = tournament.game
        self._archive_replay = archive_replay
        self._play_api = session.get_play_api(tournament)
        self._house_api = session.get_house_api(tournament)
        self._scores_api = session.get_scores_api(tournament)
        self._live_standings = LiveStandings(self._scores_api, month, deal.day)
        self._access = result.access
        self._calendar = result.calendar
        self._traveller = Traveller(0, {}, [])  # as last loaded
        day_hands = result.calendar.hands_by_day.get(deal.day, [])
        self._own_hand = next((hand for hand in day_hands if hand.number == deal.number), None)
        self._next_hand_block_reason = self._get_next_hand_block_reason() if offer_next else None
        self._can_play_next = offer_next and self._next_hand_block_reason is None
        self.caption = format_hand_caption(month, deal.day, deal.number)
        self.selected_index = 0
        self.message = Message()
        # Enter and Space are excluded, because the player may still be pressing them.
        self.choices = [*BACK_KEYS, *ROW_STEPS, *_PAGE_STEPS, "r", "v"]
        if deal.par is not None:
            self.choices.append("b")
        if self._can_play_next:
            self.choices.append("n")
        if tournament.has_house:
            self.choices += HOUSE_REPLAY_KEYS

    async def load_data(self) -> _ResultData:
        self._traveller = await self._scores_api.get_traveller(
            self._access, _get_page_offset(self.selected_index), TRAVELLER_PAGE_SIZE
        )
        house_scores = await self._house_api.load_scores(self._access.month, self._calendar)
        standing = await self._live_standings.get_player_standing()
        return _ResultData(standing, self._traveller, house_scores)

    async def show_replay(self, key: str) -> Message:
        """Run the review that `key` selects, if any. Return the reason if it is hidden."""
        try:
            replay = await self._load_replay(key)
        except DealHiddenError as error:
            return Message.question(str(error))
        if replay:
            position = SavedResult(selected_index=self.selected_index, review_key=key)
            with self._session.screen_stack.track(position):
                await show_review(self._session, self._game, replay, self.caption)
        return Message()

    async def _load_replay(self, key: str) -> Replay | None:
        """Return the replay that `key` selects, if any. Raise `DealHiddenError` if it is hidden."""
        deal_key = self._access.key
        if key in HOUSE_REPLAY_KEYS:
            return await self._house_api.load_replay(deal_key, HOUSE_REPLAY_KEYS[key])
        if key == "r":
            if self._archive_replay:
                return self._archive_replay
            return await self._play_api.get_replay(deal_key, self._session.player_id)
        if key == "b":
            return await self._play_api.get_replay(deal_key, None)
        rows = self._traveller.rows
        row_index = self.selected_index % TRAVELLER_PAGE_SIZE
        if key == "v" and row_index < len(rows):
            return await self._play_api.get_replay(deal_key, rows[row_index].player_id)
        return None

    def compute_next_index(self, key: str) -> int:
        """Return the selected index after `key`. Row keys move by page while replays are hidden."""
        row_count = max(1, self._traveller.player_count)
        if key in ROW_STEPS and self._access.can_view_replays:
            return (self.selected_index + ROW_STEPS[key]) % row_count
        page_index = self.selected_index // TRAVELLER_PAGE_SIZE + (ROW_STEPS | _PAGE_STEPS)[key]
        return page_index % count_pages(row_count, TRAVELLER_PAGE_SIZE) * TRAVELLER_PAGE_SIZE

    def build_screen(self, data: _ResultData) -> Screen:
        result = self._build_hand_result()
        has_house_scores = bool(
            data.house_scores and data.house_scores.get_deal_scores(self._access)
        )
        return Screen(
            self._game.name.upper(),
            self.caption,
            f"Score {result.points:,}",
            self._build_body(result, data),
            self._build_message(),
            list(self._iter_keys(has_house_scores)),
        )

    def _get_next_hand_block_reason(self) -> str | None:
        if self._session.get_current_time() >= self._access.month.ends_at:
            return "This month is over."
        deal = self._access.deal
        return self._calendar.get_next_hand_block_reason(deal.day, deal.number)

    def _build_message(self) -> Message:
        if self.message.text:
            return self.message
        hand = self._own_hand
        if hand and hand.void_reason is not None and not self._archive_replay:
            return Message.bad(f"The sysop voided this hand. {hand.void_reason}")
        return Message(self._next_hand_block_reason or "")

    def _build_body(self, result: HandResult, data: _ResultData) -> list[Widget]:
        session = self._session
        hand = self._own_hand
        standing, traveller, house_scores = data
        solution = to_solution(self._access.deal)
        can_view_replays = self._access.can_view_replays
        own_row = None
        if hand and hand.void_reason is None:
            own_row = traveller.build_row(hand.points, session.player_id, session.handle)
        deal_scores = house_scores.get_deal_scores(self._access) if house_scores else {}
        summary_lines = self._build_summary_lines(data)
        has_traveller = traveller.player_count > 0 or hand is not None

        panels = []
        if has_traveller:
            panels.append(
                build_traveller_panel(
                    traveller,
                    own_row,
                    self.selected_index,
                    can_view_replays,
                    own_rank_label="Your old score" if self._archive_replay else "On this deal",
                    solo_text=describe_house_comparison(deal_scores, result.points),
                )
            )
        # A histogram of a few scores is uninformative, so the house panel then replaces it.
        has_house_panel = self._archive_replay or traveller.player_count <= TRAVELLER_PAGE_SIZE
        if house_scores and has_house_panel:
            panels.append(
                build_house_panel(deal_scores, result.points, show_replay_keys=can_view_replays)
            )
        # A narrow screen has no room for the house panel beside the score card.
        if house_scores and (session.display_options.narrow or not has_house_panel):
            summary_lines.insert(0, build_house_summary(deal_scores))
        if not self._archive_replay:
            panels.append(_build_standing_panel(standing))
        if has_traveller and len(panels) < _MAX_PANEL_COUNT:
            solver = self._game.solver
            par_points = solution.par if solution and solver and solver.unit == "points" else 0
            panels.append(build_score_histogram(traveller, own_row, par_points))

        falcon_score = deal_scores[Strength.FALCON].made if deal_scores else None
        card = mark_spoken_first(build_score_card(self._game, result, solution, falcon_score))
        summary = mark_spoken_first(Stack(summary_lines))
        if session.display_options.narrow:
            return [card, summary, *panels]
        rows = [Columns([card, *panels[:1]])]
        if len(panels) > 1:
            rows.append(Columns(panels[1:]))
        return [*rows, summary]

    def _build_hand_result(self) -> HandResult:
        if self._archive_replay:
            final_state = self._archive_replay.states[-1]
            return build_practice_result(self._game, final_state, "points in practice")
        hand = self._own_hand
        if hand is None:
            raise DealHiddenError("You did not play that deal.")
        return HandResult(hand.points, hand.made, self._build_verdict(hand))

    def _build_summary_lines(self, data: _ResultData) -> list[Widget]:
        month = self._access.month
        if self._archive_replay:
            points = self._archive_replay.states[-1].points
            return [Text(self._describe_archive_rank(points, data.traveller), c.YELLOW)]
        lines: list[Widget] = []
        if data.house_scores:
            lines.append(Text(describe_house_record(data.house_scores), c.LIGHT_GREEN))
        if self._session.get_current_time() < month.closes_at:
            lines.append(Text(describe_champ_status(data.standing), c.YELLOW))
            lines.append(Text(describe_month_standing(data.standing.month_rank), c.WHITE))
        return lines

    def _describe_archive_rank(self, points: int, traveller: Traveller) -> str:
        """Describe the rank that `points` would have had in place of the player's own score."""
        if not traveller.player_count:
            return "Nobody played it in the tournament."
        opponent_counts = Counter(traveller.player_count_by_score)
        suffix = ""
        if (hand := self._own_hand) and hand.void_reason is None:
            opponent_counts -= Counter([hand.points])
            suffix = f", in place of your {hand.points:,}"
            if not opponent_counts:
                return f"Only you played it in the tournament, and scored {hand.points:,}."
        rank = 1 + sum(count for score, count in opponent_counts.items() if score > points)
        rank_text = format_rank(rank, opponent_counts.total() + 1)
        return f"In {self._access.month.first_day:%B} that would have been {rank_text}{suffix}."

    def _build_verdict(self, hand: HandSummary) -> Message:
        if hand.void_reason is not None:
            return Message.bad("void")
        if not hand.won:
            return Message("points")
        remaining_hands = self._calendar.list_remaining_hands(hand.day)
        if any(remaining.earned_by == hand.number for remaining in remaining_hands):
            return Message.good("You won, and earned a free hand!")
        return Message.good("You won!")

    def _iter_keys(self, has_house_scores: bool) -> Iterator[Key]:
        month, deal, can_view_replays = self._access
        if self._can_play_next and (next_hand := self._calendar.find_next_hand(deal.day)):
            yield Key("N", f"next: {format_hand_name(month, next_hand.number).lower()}")
        yield _REVIEW_KEY
        if can_view_replays and deal.par is not None:
            yield _BEST_LINE_KEY
        if can_view_replays and has_house_scores:
            yield _HOUSE_KEY
        own_row_count = 0 if self._archive_replay else 1
        if can_view_replays and self._traveller.player_count > own_row_count:
            yield SELECT_ROW_KEY
            yield _VIEW_KEY
        elif self._traveller.player_count > TRAVELLER_PAGE_SIZE:
            yield _MORE_SCORES_KEY
        yield _ARCHIVE_KEY if self._archive_replay else _SCORE_MENU_KEY


def _get_page_offset(row_index: int) -> int:
    """Return the index of the first row on the traveller page that contains `row_index`."""
    return row_index - row_index % TRAVELLER_PAGE_SIZE


def _build_standing_panel(standing: PlayerStanding) -> Panel:
    day_rank = standing.day_rank
    month_rank = standing.month_rank
    day_label = format_short_date(standing.date) + (" (banked)" if standing.is_banked else "")
    if leader := standing.leader:
        champ = Fact(f"Champ: {leader.player}", f"{leader.points:,}", c.YELLOW)
    else:
        champ = Fact("Champ", "nobody", c.YELLOW)
    facts = [
        Fact(day_label, f"{day_rank.points:,}"),
        Fact("Place on the day", format_rank(day_rank.rank, day_rank.player_count)),
        champ,
        Fact("Month, with bonuses", f"{month_rank.total:,}"),
        Fact("Place in the month", format_rank(month_rank.rank, month_rank.player_count)),
    ]
    return Panel("Where you stand", [Facts(facts)])
