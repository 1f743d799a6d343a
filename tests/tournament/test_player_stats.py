"""Matchpoints for one deal and for a month, and the player record."""

import random
from collections import defaultdict
from statistics import mean

import pytest
from sqlalchemy import update

from doorserver.db.models import Hand
from doorserver.tournament.standings.deal_results import (
    DealKey,
    authorize_deal_access,
    read_deal_ranking,
)
from doorserver.tournament.standings.player_stats import read_player_record, read_skill_table
from tests.support.board import TROVE

pytestmark = pytest.mark.quick

WINNING_POINTS = 25_200


def insert_hands(board, *hands):
    """Insert finished `hands`, each (handle, day, number, points[, column overrides])."""
    month = board.get_current_month()
    now = board.clock()
    player_ids = {
        handle: board.ensure_player(handle)
        for handle in dict.fromkeys(handle for handle, *_ in hands)
    }
    with board.installation.database.write() as db:
        for handle, day, number, points, *overrides in hands:
            columns = {"day": day, "number": number, "points": points, "finished_at": now}
            columns.update(*overrides)
            db.add(Hand(month_id=month.id, player_id=player_ids[handle], dealt_at=now, **columns))


def read_skill_rows(board, min_hand_count=1):
    rows = board.read(read_skill_table, board.get_current_month(), board.clock(), min_hand_count)
    return [(row.rank, row.player, row.hand_count, row.percent) for row in rows]


def test_traveller_ranks_finished_hands_and_gives_ties_half_a_matchpoint(board):
    scores = {"Ada": 100, "Bob": 900, "Cy": 500, "Di": 500, "Ed": 0}
    insert_hands(board.seed_month(), *[(name, 9, 1, points) for name, points in scores.items()])
    insert_hands(
        board, ("Open", 9, 1, 999, {"finished_at": None}), ("Void", 9, 1, 9, {"void_reason": ""})
    )
    key = DealKey(board.get_current_month().id, 9, 1)
    access = board.read(
        authorize_deal_access,
        board.installation.tournaments[TROVE],
        key,
        board.ensure_player("Ada"),
    )
    first_page = board.read(read_deal_ranking, access.key).get_traveller(0, 3)
    assert [
        (row.rank, row.player, row.percent)
        for row in (*first_page.rows, first_page.build_row(100, 1, "Ada"))
    ] == [
        (1, "Bob", 100),
        (2, "Di", 62.5),
        (2, "Cy", 62.5),
        (4, "Ada", 25),
    ]
    second_page = board.read(read_deal_ranking, access.key).get_traveller(3, 3)
    assert (second_page.player_count, [row.player for row in second_page.rows]) == (
        5,
        ["Ada", "Ed"],
    )


def test_skill_table_matches_pairwise_comparison(board):
    rng = random.Random(4)
    slots = [
        (f"P{index}", day, hand) for index in range(9) for day in (1, 5, 9) for hand in (1, 2, 3)
    ]
    hands = [(*slot, 100 * rng.randrange(5)) for slot in slots if rng.random() < 0.6]
    insert_hands(board.seed_month(), *hands)
    shares = defaultdict(list)
    for name, *deal, points in hands:
        opponent_scores = [
            other_points
            for other_name, *other_deal, other_points in hands
            if other_deal == deal and other_name != name
        ]
        if opponent_scores:
            shares[name].append(
                mean(
                    (points > opponent_points) + (points == opponent_points) / 2
                    for opponent_points in opponent_scores
                )
            )
    rows = read_skill_rows(board)
    assert {name: (count, percent) for _, name, count, percent in rows} == {
        name: (len(player_shares), pytest.approx(100 * mean(player_shares), abs=0.006))
        for name, player_shares in shares.items()
    }
    percents = [percent for *_, percent in rows]
    assert percents == sorted(percents, reverse=True)


def test_skill_table_excludes_free_open_void_banked_and_uncontested_hands(board):
    insert_hands(
        board.seed_month(),
        *[("Ada", 9, 1, 100), ("Bob", 9, 1, 0)],
        *[("Ada", 9, 4, 0), ("Bob", 9, 4, 100)],
        *[("Ada", 9, 2, 0, {"finished_at": None}), ("Bob", 9, 2, 100)],
        *[("Ada", 9, 3, 0), ("Bob", 9, 3, 100, {"void_reason": "a bot"})],
        *[("Ada", 10, 1, 0), ("Bob", 10, 1, 100)],
    )
    assert read_skill_rows(board) == [(1, "Ada", 1, 100), (2, "Bob", 1, 0)]
    board.clock.advance_time(days=1)
    assert read_skill_rows(board) == [(1, "Ada", 2, 50), (1, "Bob", 2, 50)]


def test_player_below_min_hand_count_is_unranked(board):
    regular_hands = [(name, 9, number, 100) for name in ("Ada", "Bob") for number in (1, 2)]
    insert_hands(board.seed_month(), *regular_hands, ("Cy", 9, 1, 900))
    assert read_skill_rows(board, 2) == [
        (1, "Ada", 2, 37.5),
        (1, "Bob", 2, 37.5),
        (0, "Cy", 1, 100),
    ]


def test_player_record_spans_months_and_excludes_void_hands_from_statistics(board):
    def load_record():
        tournament = board.installation.tournaments[TROVE]
        return board.read(read_player_record, tournament, board.ensure_player("Ada"), board.clock())

    march = board.seed_month().seed_month("2027-04-01").get_current_month()
    assert load_record() == ([], 0, 0, (0, 0), (0, 0), 0, None)
    for day, points in (
        ("03-28", WINNING_POINTS),
        ("03-30", WINNING_POINTS),
        ("03-31", 0),
        ("04-01", WINNING_POINTS),
    ):
        board.clock.set_time(f"2027-{day} 12:00")
        board.play_hand("Ada", points)
    board.seal_month(march)
    voided = board.play_hand("Ada", WINNING_POINTS)
    board.write(lambda db: db.execute(update(Hand).filter_by(id=voided.id).values(void_reason="x")))
    board.play_hand("Ada", 100, finish=False)
    record = load_record()
    assert [(hand.day, hand.void_reason) for hand in record.hands][:3] == [
        (1, "x"),
        (1, None),
        (31, None),
    ]
    assert record[1:] == (4, 3, (1, 2), (3, 3), 3, 0.75)
    board.clock.advance_time(days=1)
    assert load_record().day_streak == (3, 3)
    board.clock.advance_time(days=1)
    assert load_record().day_streak == (0, 3)
