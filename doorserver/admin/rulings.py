"""The sysop's rulings: voiding hands, disqualification, and resetting or reopening months."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session

from doorserver.community.notices import create_notice
from doorserver.db.audit import record_audit_entry
from doorserver.db.models import Disqualification, Hand, Month, Player, Winner
from doorserver.hosting.records import get_board_date
from doorserver.services.installation import Installation
from doorserver.terminal.text import format_count
from doorserver.terminal.validation import MAX_REASON_LENGTH, validate_line, validate_reason
from doorserver.tournament.months.finalization import delete_reset_month
from doorserver.tournament.months.lifecycle import find_current_month
from doorserver.tournament.months.redealing import RedealPlan, plan_redeal, redeal_month
from doorserver.tournament.play.moves import rebuild_totals
from doorserver.tournament.standings.champ_notices import notify_overtaken_champ
from doorserver.tournament.voiding import mark_hands_void, void_disqualified_hands
from doorserver.utils.clock import EARLIEST_VALID_TIME
from doorserver.utils.errors import RequestError

# More played future months than this are real history, and mean that the clock is now behind.
MAX_DISCARDED_MONTHS = 2


class ReopenStep(NamedTuple):
    """The action that `month reopen` takes on one game's month."""

    month: Month
    should_discard: bool  # True to delete a future month, False to reopen the month
    hand_count: int
    closed_hand_count: int  # the hands that were open until sealing closed them
    redeal_plan: RedealPlan | None  # set if the month is reopened after its deals were published


def plan_reopening(db: Session, installation: Installation) -> list[ReopenStep]:
    """Return the steps that undo the effects of a system clock that was set ahead.

    Raise `RequestError` if there is nothing to undo, or if the clock appears to be behind now.
    """
    now = installation.clock()
    steps = []
    clock_text = f"This machine's clock says {get_board_date(installation.settings, now)}"
    if now < EARLIEST_VALID_TIME:
        raise RequestError(f"{clock_text}, which cannot be right. Set it first.")
    for month in db.scalars(select(Month).order_by(Month.first_day, Month.game)).all():
        if now >= month.closes_at:
            continue
        hand_count = _count_hands(db, Hand.month_id == month.id)
        closed_count = _count_hands(db, _build_closed_early_condition(month))
        # Sealing published the secret, and reshuffling an unplayed month loses nothing.
        is_exposed_and_unplayed = bool(month.sealed_at) and now < month.starts_at and not hand_count
        should_discard = is_exposed_and_unplayed or month.is_too_far_ahead(now)
        if should_discard or month.sealed_at or closed_count:  # sealing may be incomplete
            should_redeal = month.is_published and not should_discard
            redeal_plan = plan_redeal(db, month, now) if should_redeal else None
            steps.append(ReopenStep(month, should_discard, hand_count, closed_count, redeal_plan))
    if not steps:
        raise RequestError(
            f"{clock_text}, and by that no month was sealed early, so there is nothing to reopen."
            " If the clock is wrong, set it first."
        )
    discarded_labels = {
        step.month.label for step in steps if step.should_discard and step.hand_count
    }
    if len(discarded_labels) > MAX_DISCARDED_MONTHS:
        raise RequestError(
            f"{clock_text}, but {len(discarded_labels)} later months have been played,"
            f" up to {max(discarded_labels)}."
            " So it is the clock that is behind. Set it, and there will be nothing to reopen."
        )
    return steps


def reopen_months(
    installation: Installation, confirmed_steps: Sequence[ReopenStep]
) -> list[ReopenStep]:
    """Apply the reopening plan and return its steps. A second run completes an interrupted one.

    Raise `RequestError` if the plan no longer matches `confirmed_steps`.
    """
    with installation.database.write() as db:
        now = installation.clock()
        steps = plan_reopening(db, installation)
        if _summarize_steps(steps) != _summarize_steps(confirmed_steps):
            raise RequestError(
                "The months to reopen changed during confirmation. Nothing was changed."
            )
        for step in steps:
            month = step.month
            detail = installation.format_month_name(month)
            if step.should_discard:
                detail = f"threw away {detail}, with {step.hand_count} hands"
            elif step.redeal_plan:
                detail += f", dealt again without {step.redeal_plan.discarded_hand_count} hands"
            record_audit_entry(db, now, "month reopen", f"{detail}, commitment {month.commitment}")
            if step.redeal_plan:
                redeal_month(db, month, now)
                continue
            db.execute(delete(Winner).where(Winner.month_id == month.id))
            month.sealed_at = None
            month.withheld = False
            if step.should_discard:
                month.commitment = None
                month.reset_at = now
            else:
                _reopen_hands(db, now, month, installation.get_game_name(month.game))
    for month in (step.month for step in steps if step.should_discard):
        game_name = installation.get_game_name(month.game)
        notice_text = (
            f"The board's clock was wrong, so your {game_name} hands of {month.label} do not count."
        )
        delete_reset_month(installation.database, game_name, month, notice_text)
    return steps


def find_hands_to_void(db: Session, installation: Installation, hand: Hand) -> list[Hand]:
    """Return `hand` followed by the chain of free hands that it earned.

    Raise `RequestError` if the month is sealed or `hand` is already void.
    """
    _require_unsealed(installation, db.get_one(Month, hand.month_id))
    if hand.void_reason is not None:
        raise RequestError(f"Hand {hand.id} is void already.")
    same_day_query = select(Hand).where(
        Hand.player_id == hand.player_id,
        Hand.month_id == hand.month_id,
        Hand.day == hand.day,
        Hand.void_reason.is_(None),
    )
    hands_by_earning_number = {
        other_hand.earned_by: other_hand for other_hand in db.scalars(same_day_query)
    }
    chain = [hand]
    while earned_hand := hands_by_earning_number.get(chain[-1].number):
        chain.append(earned_hand)
    return chain


def void_hand(db: Session, installation: Installation, hand: Hand, reason: str) -> list[Hand]:
    """Void `hand` and the free hands that it earned, and return them.

    Voided hands still count against the daily allowance, and their moves stay stored.
    """
    now = installation.clock()
    reason = validate_line(reason, "reason", MAX_REASON_LENGTH)
    month = db.get_one(Month, hand.month_id)
    chain = find_hands_to_void(db, installation, hand)
    mark_hands_void(chain, month, now, reason)
    rebuild_totals(db, month.id, hand.player_id)
    day = month.get_date(hand.day)
    game_name = installation.get_game_name(month.game)
    description = f"hand {hand.number} of {day.day} {day:%b} in {game_name}"
    if len(chain) > 1:
        description += f", with {format_count(len(chain) - 1, 'free hand')}"
    create_notice(
        db, now, hand.player_id, f"The sysop voided your {description}: {reason}", urgent=True
    )
    notify_overtaken_champ(db, now, game_name, month, hand.day)
    record_audit_entry(db, now, "hand void", f"#{hand.id}, {description}: {reason}", hand.player_id)
    return chain


def find_disqualification_months(
    db: Session, installation: Installation, player: Player, first_day: date
) -> list[Month]:
    """Return each game's month that starts on `first_day`, for disqualifying `player`.

    Raise `RequestError` if the month is sealed or unknown, or `player` is already disqualified.
    """
    months = list(db.scalars(select(Month).where(Month.first_day == first_day)))
    for month in months:
        _require_unsealed(installation, month)
    now = installation.clock()
    current_first_days = {
        find_current_month(db, tournament, now)[0]
        for tournament in installation.tournaments.values()
    }
    if not months and first_day not in current_first_days:
        unsealed_first_days = current_first_days | set(
            db.scalars(select(Month.first_day).where(Month.sealed_at.is_(None)))
        )
        nearest = min(unsealed_first_days, key=lambda day: abs(day - first_day))
        raise RequestError(
            f"The board has no month {first_day:%Y-%m}. Did you mean {nearest:%Y-%m}?"
        )
    if db.get(Disqualification, (player.id, first_day)):
        raise RequestError(f"{player.handle} is already disqualified from {first_day:%Y-%m}.")
    return months


def disqualify_player(
    db: Session, installation: Installation, player: Player, first_day: date, reason: str
) -> int:
    """Exclude `player` from the month starting on `first_day`, in every game.

    Void their hands in that month, and return the number voided.
    """
    now = installation.clock()
    reason = validate_reason(reason)
    find_disqualification_months(db, installation, player, first_day)
    db.add(Disqualification(player_id=player.id, first_day=first_day, reason=reason))
    db.flush()
    voided_count = void_disqualified_hands(db, now, player.id)
    notice_text = f"The sysop has taken you out of the tournaments of {first_day:%B %Y}. {reason}"
    create_notice(db, now, player.id, notice_text.rstrip(), urgent=True)
    record_audit_entry(
        db, now, "user disqualify", f"{first_day:%Y-%m} {reason}".rstrip(), player.id
    )
    return voided_count


def reinstate_player(
    db: Session, installation: Installation, player: Player, first_day: date
) -> int:
    """Undo a disqualification and return the number of hands restored.

    Hands that were voided individually stay void.
    """
    now = installation.clock()
    disqualification = db.get(Disqualification, (player.id, first_day))
    restored_count = 0
    if disqualification is None:
        raise RequestError(f"{player.handle} is not disqualified from {first_day:%Y-%m}.")
    for month in db.scalars(select(Month).where(Month.first_day == first_day)).all():
        _require_unsealed(installation, month)
        query = select(Hand).where(
            Hand.player_id == player.id, Hand.month_id == month.id, Hand.disqualified
        )
        hands = db.scalars(query).all()
        for hand in hands:
            hand.void_reason = None
            hand.disqualified = False
        rebuild_totals(db, month.id, player.id)
        for day in {hand.day for hand in hands}:
            notify_overtaken_champ(db, now, installation.get_game_name(month.game), month, day)
        restored_count += len(hands)
    db.delete(disqualification)
    notice_text = f"The sysop has put you back in the tournaments of {first_day:%B %Y}."
    create_notice(db, now, player.id, notice_text, urgent=True)
    record_audit_entry(db, now, "user reinstate", f"{first_day:%Y-%m}", player.id)
    return restored_count


def find_months_to_reset(db: Session, installation: Installation, game: str | None) -> list[Month]:
    tournaments = installation.select_tournaments(game)
    months = []
    for tournament in tournaments:
        _, month = find_current_month(db, tournament, installation.clock())
        if month:
            months.append(month)
    if not months:
        raise RequestError("This month has not been shuffled yet, so there is nothing to reset.")
    for month in months:
        _require_unsealed(installation, month)
    return months


def reset_months(installation: Installation, month_ids: Sequence[int]) -> None:
    """Delete the months' hands, scores and deals. Maintenance then shuffles new deals.

    The deals are deleted because players have seen them.
    """
    with installation.database.write() as db:
        months = db.scalars(select(Month).where(Month.id.in_(month_ids)).order_by(Month.id)).all()
        if len(months) < len(month_ids):
            raise RequestError("The month was reshuffled during confirmation. Nothing was changed.")
        for month in months:
            _require_unsealed(installation, month)
            now = installation.clock()
            name = installation.format_month_name(month)
            record_audit_entry(db, now, "month reset", f"{name}, commitment {month.commitment}")
            month.commitment = None
            month.reset_at = now
    for month in months:
        delete_reset_month(installation.database, installation.get_game_name(month.game), month)


def _reopen_hands(db: Session, now: datetime, month: Month, game_name: str) -> None:
    notice_text = (
        f"A wrong clock closed your {game_name} hand. It is open again, just as you left it."
    )
    for hand in db.scalars(select(Hand).where(_build_closed_early_condition(month))).all():
        hand.finished_at = None
        create_notice(db, now, hand.player_id, notice_text)


def _build_closed_early_condition(month: Month) -> ColumnElement[bool]:
    """Return the SQL condition for the hands that sealing `month` closed.

    Sealing sets `finished_at` to `month.closes_at`. No move can have that timestamp, and in a
    month that was sealed early it is still in the future.
    """
    is_closed_by_sealing = (Hand.month_id == month.id) & (Hand.finished_at == month.closes_at)
    return is_closed_by_sealing & Hand.void_reason.is_(None)


def _count_hands(db: Session, condition: ColumnElement[bool]) -> int:
    return db.scalar(select(func.count()).select_from(Hand).where(condition)) or 0


def _summarize_steps(steps: Sequence[ReopenStep]) -> list[tuple[int, bool, RedealPlan | None]]:
    return [(step.month.id, step.should_discard, step.redeal_plan) for step in steps]


def _require_unsealed(installation: Installation, month: Month) -> None:
    if month.sealed_at:
        raise RequestError(
            f"{installation.format_month_name(month)} is sealed, so its results are final."
        )
