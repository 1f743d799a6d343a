"""The `check` command's work: comparing stored scores with the moves, and finding exposed files."""

import os
import stat
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from doorserver.db.audit import record_audit_entry
from doorserver.db.models import (
    DayScore,
    Hand,
    HouseHand,
    Month,
    MonthScore,
    Player,
    StoredDeal,
    Winner,
)
from doorserver.db.row_copy import BATCH_ROWS, ProgressCallback
from doorserver.games.catalogue import AnyGame
from doorserver.kit import Strength
from doorserver.maintenance.hand_replay import (
    BatchReplayer,
    MoveLog,
    ReplayFailure,
    ReplayResults,
    replay_move_log,
)
from doorserver.services.installation import Installation
from doorserver.tournament.deals.storage import compute_month_commitment, list_deals, to_deal
from doorserver.tournament.house.stored_hands import find_invalid_house_hands
from doorserver.tournament.months.finalization import compute_winners
from doorserver.tournament.play.moves import Score, rebuild_totals
from doorserver.tournament.play.replay import read_closed_unreplayable_hand_ids
from doorserver.tournament.standings.deal_results import DealKey
from doorserver.utils.files import list_sqlite_files
from doorserver.utils.logs import LOG_FILE_NAME

_HandRow = Any  # a row of `_CHECKED_COLUMNS`; the type parameters of `Row` vary by version
_TotalModel = DayScore | MonthScore | Winner
# Column values by player ID and day. The day is `_WHOLE_MONTH` for a month's total.
_TotalsByPlayerAndDay = dict[tuple[int, int], dict[str, Any]]
_WHOLE_MONTH = 0

_CHECKED_COLUMNS = (
    *(Hand.id, Hand.player_id, Hand.day, Hand.number, Hand.void_reason),
    *(Hand.dealt_at, Hand.moves, Hand.move_count),
    *(Hand.points, Hand.made, Hand.won, Hand.scored_at),
)

_GROUP_AND_OTHER_PERMISSIONS = stat.S_IRWXG | stat.S_IRWXO


class Discrepancy(NamedTuple):
    message: str
    is_repairable: bool  # true if the wrong value can be recomputed from the moves
    month_id: int | None = None
    player_id: int | None = None
    house_deal: DealKey | None = None  # set for a discrepancy in the house's hands


def check_integrity(
    installation: Installation, on_progress: ProgressCallback
) -> tuple[int, list[Discrepancy]]:
    """Replay every hand and recompute every total. Return the hand count and the discrepancies.

    All of it is read in one transaction, so callers can play meanwhile.
    """
    with installation.database.read() as db:
        if installation.database.backend_name == "sqlite":
            damage = _detect_sqlite_corruption(db)
            if damage:
                return 0, [Discrepancy(f"The database is damaged: {damage}.", is_repairable=False)]
        hand_count = db.scalar(select(func.count()).select_from(Hand)) or 0
        checked_count = 0
        discrepancies = []
        unreplayable_hand_ids = read_closed_unreplayable_hand_ids(db)
        with closing(BatchReplayer(hand_count)) as replayer:
            for month in db.scalars(select(Month).order_by(Month.first_day, Month.game)).all():
                tournament = installation.tournaments.get(month.game)
                game = tournament.game if tournament else None
                checker = _MonthChecker(db, month, game, unreplayable_hand_ids)
                for batch_size in checker.check_hands(replayer):
                    checked_count += batch_size
                    on_progress(checked_count, hand_count)
                discrepancies += checker.check_totals(installation.clock())
    return hand_count, discrepancies


def repair_discrepancies(installation: Installation, discrepancies: list[Discrepancy]) -> None:
    """Recompute the scores in `discrepancies` from the moves, with one write for each player.

    Moves and deals are never changed.
    """
    database = installation.database
    now = installation.clock()
    months_and_players = {
        (discrepancy.month_id, discrepancy.player_id)
        for discrepancy in discrepancies
        if discrepancy.is_repairable
    }
    for month_id, player_id in months_and_players:
        with database.write() as db:
            if player_id and (month := db.get(Month, month_id)):
                _repair_player_scores(db, installation, month, player_id)
    for key in {discrepancy.house_deal for discrepancy in discrepancies if discrepancy.house_deal}:
        with database.write() as db:  # the house job replays a deal that has no hands
            db.execute(delete(HouseHand).filter_by(**key._asdict()))
    for month_id in {month_id for month_id, _ in months_and_players}:
        with database.write() as db:
            if month := db.get(Month, month_id):
                db.execute(delete(Winner).where(Winner.month_id == month.id))
                winners = compute_winners(db, month, now) if month.sealed_at else []
                for winner in winners:
                    db.add(
                        Winner(month_id=month.id, player_id=winner.player_id, total=winner.total)
                    )
                record_audit_entry(db, now, "check --repair", f"{month.game} {month.label}")


def _repair_player_scores(
    db: Session, installation: Installation, month: Month, player_id: int
) -> None:
    """Replay and rescore a player's hands of `month`, which may have changed since the check."""
    statement = select(Hand).filter_by(month_id=month.id, player_id=player_id)
    statement = statement.where(Hand.id.not_in(read_closed_unreplayable_hand_ids(db)))
    tournament = installation.tournaments.get(month.game)
    for hand in db.scalars(statement).all():
        stored_deal = db.get(StoredDeal, (month.id, hand.day, hand.number))
        if tournament and stored_deal:
            log = MoveLog(to_deal(month, stored_deal), hand.dealt_at, hand.moves, hand.move_count)
            result = replay_move_log(tournament.game.rules, tournament.game.solver, log)
            if isinstance(result, Score):  # the check has already reported a failed replay
                hand.points, hand.made, hand.won, hand.scored_at = result
    rebuild_totals(db, month.id, player_id)


def _detect_sqlite_corruption(db: Session) -> str | None:
    connection = db.connection()
    result = str(connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar())
    if result != "ok":
        return result.splitlines()[-1]
    orphan = connection.exec_driver_sql("PRAGMA foreign_key_check").first()
    if orphan:
        return f"a row of {orphan.table} refers to a missing one of {orphan.parent}"
    return None


def _iter_hand_batches(db: Session, month: Month) -> Iterator[Sequence[_HandRow]]:
    hand_ids = db.scalars(select(Hand.id).where(Hand.month_id == month.id).order_by(Hand.id)).all()
    for start in range(0, len(hand_ids), BATCH_ROWS):
        batch = select(*_CHECKED_COLUMNS).where(Hand.id.in_(hand_ids[start : start + BATCH_ROWS]))
        yield db.execute(batch.order_by(Hand.id)).all()


class _MonthChecker:
    """Checks one month. It sums totals in Python, independently of the SQL that stored them."""

    def __init__(
        self, db: Session, month: Month, game: AnyGame | None, unreplayable_hand_ids: set[int]
    ) -> None:
        self._db = db
        self._month = month
        self._game = game
        deals = list_deals(db, month)
        self._deals = {(deal.day, deal.number): to_deal(month, deal) for deal in deals}
        self._scores_by_player_and_day: defaultdict[tuple[int, int], list[Score]] = defaultdict(
            list
        )
        self._discrepancies: list[Discrepancy] = []
        self._unreplayable_hand_ids = unreplayable_hand_ids
        if month.commitment and month.commitment != compute_month_commitment(month, deals):
            self._add_discrepancy("its deals do not match its commitment", repairable=False)
        if game is None:
            self._add_discrepancy(
                "its game is not installed, so no hand was replayed", repairable=False
            )

    def check_hands(self, replayer: BatchReplayer) -> Iterator[int]:
        """Check the month's hands in batches, and yield the size of each batch."""
        pending_batches: deque[tuple[Sequence[_HandRow], Callable[[], ReplayResults]]] = deque()
        for hands in _iter_hand_batches(self._db, self._month):
            pending_batches.append((hands, self._start_replay(replayer, hands)))
            if len(pending_batches) > replayer.max_pending_batches:
                yield self._check_batch(*pending_batches.popleft())
        for hands, get_results in pending_batches:
            yield self._check_batch(hands, get_results)

    def _start_replay(
        self, replayer: BatchReplayer, hands: Sequence[_HandRow]
    ) -> Callable[[], ReplayResults]:
        if self._game is None:
            return dict
        logs = {
            hand_id: MoveLog(self._deals.get((day, number)), dealt_at, moves, move_count)
            for hand_id, _, day, number, _, dealt_at, moves, move_count, *_ in hands
            if hand_id not in self._unreplayable_hand_ids
        }
        return replayer.submit_batch(self._game, logs)

    def _check_batch(
        self, hands: Sequence[_HandRow], get_results: Callable[[], ReplayResults]
    ) -> int:
        results = get_results()
        for hand in hands:
            self._check_hand(hand, results.get(hand.id))
        return len(hands)

    def _check_hand(self, hand: _HandRow, result: Score | ReplayFailure | None) -> None:
        """Compare `hand` with the `result` of its replay, which is None if it was not replayed."""
        score = Score(hand.points, hand.made, hand.won, hand.scored_at)
        if isinstance(result, ReplayFailure):
            self._add_discrepancy(
                f"{self._describe_hand(hand)} does not replay: {result.reason}", repairable=False
            )
        elif result and result != score:
            mismatch = _describe_mismatch(score._asdict(), result._asdict())
            self._add_discrepancy(f"{self._describe_hand(hand)} {mismatch}", hand.player_id)
            score = result
        if hand.void_reason is None:
            self._scores_by_player_and_day[hand.player_id, hand.day].append(score)

    def check_totals(self, now: datetime) -> list[Discrepancy]:
        day_totals: _TotalsByPlayerAndDay = {}
        month_totals: _TotalsByPlayerAndDay = {}
        for (player_id, day), scores in sorted(self._scores_by_player_and_day.items()):
            points = sum(score.points for score in scores)
            timestamps = (score.scored_at for score in scores if score.scored_at)
            day_totals[player_id, day] = {
                "points": points,
                "changed_at": max(timestamps, default=None),
            }
            month_total = month_totals.setdefault(
                (player_id, _WHOLE_MONTH), {"points": 0, "first_day": day}
            )
            month_total.update(points=month_total["points"] + points, last_day=day)
        self._compare_totals("total for day {}", day_totals, DayScore)
        self._compare_totals("month's total", month_totals, MonthScore)
        # Winners are computed from the stored totals, so those must be right first.
        if not any(discrepancy.is_repairable for discrepancy in self._discrepancies):
            winners = compute_winners(self._db, self._month, now) if self._month.sealed_at else []
            winner_totals = {
                (winner.player_id, _WHOLE_MONTH): {"total": winner.total} for winner in winners
            }
            self._compare_totals("place in the hall of fame", winner_totals, Winner)
        if self._game:
            self._check_house_hands(self._game)
        return self._discrepancies

    def _check_house_hands(self, game: AnyGame) -> None:
        for hand in find_invalid_house_hands(self._db, game, self._month):
            name = f"the {Strength(hand.strength).label}'s hand {hand.number} of day {hand.day}"
            key = DealKey(hand.month_id, hand.day, hand.number)
            self._add_discrepancy(f"{name} does not replay to its score", house_deal=key)

    def _compare_totals(
        self, label_template: str, expected: _TotalsByPlayerAndDay, table: type[_TotalModel]
    ) -> None:
        rows = self._db.execute(select(table.__table__).where(table.month_id == self._month.id))
        stored = {(row["player_id"], row.get("day", _WHOLE_MONTH)): row for row in rows.mappings()}
        for player_id, day in sorted(stored.keys() | expected.keys()):
            if mismatch := _describe_mismatch(
                stored.get((player_id, day)), expected.get((player_id, day))
            ):
                label = label_template.format(day)
                self._add_discrepancy(
                    f"{self._get_handle(player_id)}'s {label} {mismatch}", player_id
                )

    def _describe_hand(self, hand: _HandRow) -> str:
        return f"{self._get_handle(hand.player_id)}'s hand {hand.number} of day {hand.day}"

    def _get_handle(self, player_id: int) -> str:
        return self._db.get_one(Player, player_id).handle

    def _add_discrepancy(
        self,
        text: str,
        player_id: int | None = None,
        *,
        repairable: bool = True,
        house_deal: DealKey | None = None,
    ) -> None:
        month = self._month
        name = self._game.name if self._game else month.game
        text = f"{name} {month.label}: {text}."
        self._discrepancies.append(Discrepancy(text, repairable, month.id, player_id, house_deal))


def _describe_mismatch(stored: Mapping[Any, Any] | None, expected: Mapping[str, Any] | None) -> str:
    """Describe how the row `stored` differs from `expected`. Return "" if it does not."""
    if stored is None or expected is None:
        return "is missing" if stored is None else "should not be there"
    mismatches = [
        f"{key} {stored[key]} for {expected[key]}"
        for key in expected
        if stored[key] != expected[key]
    ]
    return f"has {', '.join(mismatches)}" if mismatches else ""


def find_exposed_files(installation: Installation) -> list[Path]:
    """Return the files with secrets that other users can access.

    doorserver creates each with private permissions, but copying or editing one can change them.
    """
    if os.name != "posix":  # Windows has access lists, and no modes
        return []
    settings = installation.settings
    secret_paths = [
        *settings.resolve_path(settings.maintenance.backup_directory).glob("*-????-??*"),
        *settings.data_dir.glob(f"{LOG_FILE_NAME}*"),
        *settings.data_dir.glob("*_key"),
    ]
    database = installation.database
    if database.backend_name == "sqlite":
        secret_paths += list_sqlite_files(Path(str(database)))
    if any(url and url.password for url in (database.url, database.listen_url)):
        secret_paths.append(settings.file)
    return sorted(
        path
        for path in secret_paths
        if path.exists() and path.stat().st_mode & _GROUP_AND_OTHER_PERMISSIONS
    )


def make_file_private(path: Path) -> None:
    path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_GROUP_AND_OTHER_PERMISSIONS)
