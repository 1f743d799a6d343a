"""Corrections to player identity: merging two players, and undoing a rename by a board."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Column, UniqueConstraint, exists, select, update
from sqlalchemy.orm import Session

from doorserver.accounts.board_handles import add_board_player, assign_handle, is_handle_available
from doorserver.accounts.players import fold_handle, revoke_secondary_credentials
from doorserver.community.calls import disconnect_player
from doorserver.community.events import EventKind, publish_event
from doorserver.community.notices import create_notice
from doorserver.community.usage import move_usage
from doorserver.db.audit import record_audit_entry
from doorserver.db.models import (
    Base,
    Board,
    Call,
    ChatLine,
    DailyUsage,
    DayLeader,
    DayScore,
    Disqualification,
    Hand,
    Identity,
    MatchRating,
    Month,
    MonthScore,
    Player,
    PlayerStatus,
    SysopNote,
    Winner,
)
from doorserver.services.installation import Installation
from doorserver.tournament.play.moves import rebuild_totals
from doorserver.tournament.voiding import reassign_champ_days
from doorserver.utils.errors import RequestError

DUPLICATE_HAND_VOID_REASON = "Played twice, as two players who were then merged."

# Merged one month at a time. Other tables that reference players are merged row by row.
_PER_MONTH_TABLES = (Hand, DayScore, MonthScore, DayLeader, Winner)


class UndoRenameResult(NamedTuple):
    new_player: Player
    moved_hand_count: int  # hands that now belong to `new_player`
    # Hands added to a day that the original caller had started. Both players may now play them.
    deleted_hand_count: int


def validate_merge(db: Session, source: Player, target: Player) -> None:
    """Raise `RequestError` if merging `source` into `target` would lose a password or sanction."""
    if source is target:
        raise RequestError(f"Cannot merge {source.handle} into itself: name two different players.")
    if source.board_id is None and target.board_id is not None:
        raise RequestError(f"Merging would discard {source.handle}'s password. Swap the two names.")
    for player in (source, target):
        if player.status != PlayerStatus.ACTIVE:
            raise RequestError(
                f"Cannot merge: {player.handle} is {player.status}."
                " Approve or unban them first, or ban both."
            )
        unsealed_months = select(Month.first_day).where(Month.sealed_at.is_(None))
        disqualified_months = select(Disqualification.first_day).filter_by(player_id=player.id)
        if first_day := db.scalar(
            disqualified_months.where(Disqualification.first_day.in_(unsealed_months))
        ):
            raise RequestError(
                f"Cannot merge: {player.handle} is disqualified from {first_day:%Y-%m}."
                " Reinstate them first."
            )


def merge_players(db: Session, installation: Installation, source: Player, target: Player) -> int:
    """Move the data of `source` to `target`. Return the number of duplicate hands voided.

    The `source` row remains, to name its results in sealed months that both players played.
    """
    validate_merge(db, source, target)
    now = installation.clock()
    voided_count = 0
    for player in (source, target):
        disconnect_player(
            db, now, player, "The sysop is merging your two players. Please call again."
        )
    played_month_ids = select(Hand.month_id).filter_by(player_id=source.id)
    for month in db.scalars(select(Month).where(Month.id.in_(played_month_ids))).all():
        if not _load_month_hands(db, month, target):
            for table in _PER_MONTH_TABLES:
                update_source_rows = update(table).filter_by(month_id=month.id, player_id=source.id)
                db.execute(update_source_rows.values(player_id=target.id))
        elif not month.sealed_at:
            voided_count += _merge_month(db, installation, month, source, target)
    _merge_ratings(db, source, target)
    move_usage(db, DailyUsage.player_id == source.id, player_id=target.id)
    revoke_secondary_credentials(db, source)
    for column in _iter_player_foreign_keys():
        _move_rows(db, column, source, target)
    db.execute(update(Player).filter_by(merged_into=source.id).values(merged_into=target.id))
    target.muted |= source.muted
    # A level that the sysop set replaces the default. Of two such levels, the lower applies.
    assigned_levels = [player.level for player in (source, target) if player.level is not None]
    target.level = min(assigned_levels, default=None)
    source.status = PlayerStatus.DELETED
    # `folded_handle` is unique, and upper case cannot collide with a real case-folded handle.
    source.folded_handle = f"MERGED {source.id}"
    source.merged_into = target.id
    source.password_hash = None
    source.sysop = False
    publish_event(db, now, EventKind.CHAT)
    create_notice(
        db, now, target.id, f"The sysop has merged {source.handle} into your player.", urgent=True
    )
    record_audit_entry(db, now, "user merge", f"player #{source.id} merged in", target.id)
    return voided_count


def get_latest_rename(db: Session, player: Player) -> tuple[Identity, Identity]:
    """Return the player's identities before and after the latest rename by a board.

    Raise `RequestError` if no board has renamed `player`.
    """
    current_identities = select(Identity).filter_by(player_id=player.id, current=True)
    new_identity = db.scalar(
        current_identities.where(Identity.replaces_id.is_not(None)).order_by(Identity.id.desc())
    )
    if new_identity is None:
        raise RequestError(f"No board has renamed {player.handle}. `user rename` changes a handle.")
    return db.get_one(Identity, new_identity.replaces_id), new_identity


def undo_rename(db: Session, installation: Installation, player: Player) -> UndoRenameResult:
    """Restore the player's previous identity, and give the later caller a new player.

    Calls, chat lines, notes and unsealed hands since the rename move to the new player.
    """
    now = installation.clock()
    old_identity, new_identity = get_latest_rename(db, player)
    board = db.get_one(Board, new_identity.board_id)
    renamed_handle = player.handle
    disconnect_player(
        db, now, player, "The sysop is giving you a player of your own. Please call again."
    )
    if old_identity.handle and is_handle_available(db, old_identity.handle, player):
        player.handle = old_identity.handle
        player.folded_handle = fold_handle(old_identity.handle)
    else:
        assign_handle(db, player, board, old_identity.alias)
    # The alias is stored in lower case, so recover its capitalization from the handle.
    handle_suffix = renamed_handle[-len(new_identity.alias) :]
    alias = handle_suffix if handle_suffix.lower() == new_identity.alias else new_identity.alias
    new_player = add_board_player(db, now, board, alias)
    old_identity.current = True
    old_identity.handle = None
    new_identity.player_id = new_player.id
    new_identity.replaces_id = None
    if new_identity.real_name == old_identity.real_name:
        new_identity.real_name = None  # it may have been copied from the old identity
    for table, timestamp_column in (
        (Call, Call.started_at),
        (ChatLine, ChatLine.created_at),
        (SysopNote, SysopNote.created_at),
    ):
        update_later_rows = update(table).where(
            table.player_id == player.id, timestamp_column >= new_identity.since
        )
        db.execute(update_later_rows.values(player_id=new_player.id))
    moved_count = 0
    deleted_count = 0
    for month in db.scalars(select(Month).where(Month.sealed_at.is_(None))).all():
        hands = db.scalars(select(Hand).filter_by(month_id=month.id, player_id=player.id)).all()
        started_days = {hand.day for hand in hands if hand.dealt_at < new_identity.since}
        for hand in (hand for hand in hands if hand.dealt_at >= new_identity.since):
            if hand.day in started_days:
                db.delete(hand)
                deleted_count += 1
            else:
                hand.player_id = new_player.id
                moved_count += 1
        rebuild_totals(db, month.id, new_player.id)
        reassign_champ_days(db, now, month, player.id)
    publish_event(db, now, EventKind.CHAT)
    record_audit_entry(
        db, now, "user unrename", f"player #{new_player.id} parted from them", player.id
    )
    return UndoRenameResult(new_player, moved_count, deleted_count)


def _load_month_hands(db: Session, month: Month, player: Player) -> Sequence[Hand]:
    query = select(Hand).filter_by(month_id=month.id, player_id=player.id)
    return db.scalars(query.order_by(Hand.dealt_at, Hand.id)).all()


def _merge_month(
    db: Session, installation: Installation, month: Month, source: Player, target: Player
) -> int:
    """Merge an unsealed month that both played. Return the number of duplicate hands voided.

    For each day, `target` gets the hands of the player who started first, and any regular hands
    with higher numbers that the other played. The rest are voided and assigned to `source`.
    """
    hands_by_day: defaultdict[int, list[Hand]] = defaultdict(list)
    for hand in (*_load_month_hands(db, month, target), *_load_month_hands(db, month, source)):
        hands_by_day[hand.day].append(hand)
    owner_ids: dict[Hand, int] = {}
    for hands in hands_by_day.values():
        first_player_id = min(hands, key=lambda hand: (hand.dealt_at, hand.id)).player_id
        last_number = max(hand.number for hand in hands if hand.player_id == first_player_id)
        for hand in hands:
            is_counted = (
                hand.player_id == first_player_id
                or last_number < hand.number <= month.hands_per_day
            )
            owner_ids[hand] = target.id if is_counted else source.id
    # (player, month, day, number) is unique, so move the hands to distinct negative numbers first.
    original_numbers = {hand: hand.number for hand in owner_ids}
    for hand in owner_ids:
        offset = month.deals_per_day if hand.player_id == source.id else 0
        hand.number = -(hand.number + offset)
    db.flush()
    for hand, owner_id in owner_ids.items():
        hand.number = original_numbers[hand]
        hand.player_id = owner_id
    now = installation.clock()
    duplicate_hands = [hand for hand in owner_ids if owner_ids[hand] == source.id]
    for hand in duplicate_hands:
        hand.void_reason = hand.void_reason or DUPLICATE_HAND_VOID_REASON
        hand.finished_at = hand.finished_at or min(now, month.closes_at)
    rebuild_totals(db, month.id, target.id)
    update_leaders = update(DayLeader).filter_by(month_id=month.id, player_id=source.id)
    db.execute(update_leaders.values(player_id=target.id))
    rebuild_totals(db, month.id, source.id)
    reassign_champ_days(db, now, month, target.id)
    return len(duplicate_hands)


def _merge_ratings(db: Session, source: Player, target: Player) -> None:
    """Sum the counts on each shared ladder, and keep the rating that is based on more races."""
    for source_rating in db.scalars(select(MatchRating).filter_by(player_id=source.id)).all():
        target_rating = db.get(MatchRating, (target.id, source_rating.ladder))
        if target_rating is None:
            continue
        if source_rating.races > target_rating.races:
            target_rating.mu = source_rating.mu
            target_rating.sigma = source_rating.sigma
            target_rating.rating = source_rating.rating
        target_rating.races += source_rating.races
        target_rating.wins += source_rating.wins
        target_rating.triples += source_rating.triples
        db.delete(source_rating)
        db.flush()


def _iter_player_foreign_keys() -> Iterator[Column[Any]]:
    """Yield the columns that reference `players`, except those of `_PER_MONTH_TABLES`."""
    per_month_table_names = {table.__tablename__ for table in _PER_MONTH_TABLES}
    for table in Base.metadata.sorted_tables:
        if table.name not in per_month_table_names:
            yield from (
                key.parent for key in table.foreign_keys if key.column.table.name == "players"
            )


def _move_rows(db: Session, column: Column[Any], source: Player, target: Player) -> None:
    """Change `column` from `source` to `target` in rows where that violates no unique key."""
    table = column.table
    target_rows = table.alias()
    statement = update(table).where(column == source.id)
    unique_keys = [key for key in table.constraints if type(key) is UniqueConstraint]
    for key in (table.primary_key, *unique_keys):
        if column.name in key.columns:
            same_key = [
                target_rows.c[other.name] == other for other in key.columns if other is not column
            ]
            has_conflict = exists().where(target_rows.c[column.name] == target.id, *same_key)
            statement = statement.where(~has_conflict)
    db.execute(statement.values({column.name: target.id}))
