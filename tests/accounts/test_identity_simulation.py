"""Random histories of two BBSes on the home board, checked against the true identities."""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import pytest

from doorserver.accounts.boards import HOME_TAG, get_board
from doorserver.accounts.identity_matching import get_or_create_player
from doorserver.db.announcements import open_outbox
from doorserver.protocols.drop_files.parser import DropFileIdentity, parse_drop_file
from tests.support.drop_files import build_door32
from tests.support.long_run import choose_run_size

# A small pool, so that aliases are often reused.
ALIASES = ["Heron", "Stoat", "Vole", "Owl", "Lark", "Wren", "Hare", "Newt"]
UNLISTED_CONSTANT = "Pat Smith"


class DropFileFields(NamedTuple):
    """The identifying fields of one drop file."""

    software: str
    number: int
    alias: str


@dataclass(eq=False)
class Person:
    alias: str
    real_name: str
    last_fields: DropFileFields | None = None
    player_id: int | None = None


@dataclass
class SimulatedBbs:
    """A BBS whose user numbers are 1-based indexes into `users`."""

    software: str
    version: int = 10
    users: list = field(default_factory=list)

    def apply_random_change(self, rng, real_names):
        people = [person for person in self.users if person]
        unused_aliases = [
            alias for alias in ALIASES if alias not in [person.alias for person in people]
        ]
        action = rng.choice(["join", "join", "rename", "delete", "pack", "upgrade"])
        if action == "join" and unused_aliases:
            self.users.append(None)
            self.users[self.users.index(None)] = Person(
                rng.choice(unused_aliases), next(real_names)
            )
        elif action == "rename" and unused_aliases and people:
            rng.choice(people).alias = rng.choice(unused_aliases)
        elif action == "delete" and people:
            self.users[self.users.index(rng.choice(people))] = None
        elif action == "pack":
            self.users = people
        elif action == "upgrade":
            self.version += 1


def simulate_calls(board, seed, name_template):
    """Yield the person, the drop file fields and the resolved player ID for each call.

    `name_template` formats the real name that is sent, from `{real_name}` and `{alias}`.
    """
    rng = random.Random(seed)
    real_names = (f"Person {number}" for number in count())
    bbses = [SimulatedBbs("Mystic"), SimulatedBbs(rng.choice(["Mystic", "Synchronet"]))]
    # Never committed, so each seed starts with no identities.
    with board.installation.database.read() as db:
        open_outbox(db.connection())
        home_board = get_board(db, board.clock(), HOME_TAG)
        if name_template == UNLISTED_CONSTANT:
            # It is recognisable as a constant only once two callers have had it.
            identity = DropFileIdentity(real_name=name_template)
            for number in ("98", "99"):
                get_or_create_player(db, board.clock(), home_board.id, number, number, identity)
        for _ in range(70):
            bbs = rng.choice(bbses)
            if rng.random() < 0.45:
                bbs.apply_random_change(rng, real_names)
            elif people := [person for person in bbs.users if person]:
                person = rng.choice(people)
                current_fields = DropFileFields(
                    bbs.software, bbs.users.index(person) + 1, person.alias
                )
                bbs_name = f"{bbs.software} 1.{bbs.version}"
                sent_name = name_template.format(real_name=person.real_name, alias=person.alias)
                data = build_door32(person.alias, current_fields.number, sent_name, bbs_name)
                board.clock.advance_time(seconds=1)
                drop_file = parse_drop_file("DOOR32.SYS", data, now=board.clock())
                player_id = get_or_create_player(
                    db,
                    board.clock(),
                    home_board.id,
                    drop_file.alias,
                    drop_file.user_number,
                    drop_file.identity,
                ).id
                yield person, current_fields, player_id
                person.last_fields = current_fields
                person.player_id = player_id


def test_callers_with_real_names_never_share_a_player_and_keep_their_own(board):
    change_counts = Counter()
    for seed in range(choose_run_size(40, 2000)):
        owners = {}
        for person, current_fields, player_id in simulate_calls(board, seed, "{real_name}"):
            assert owners.setdefault(player_id, person) is person, seed
            if previous_fields := person.last_fields:
                change = (
                    previous_fields.alias != current_fields.alias,
                    previous_fields.number != current_fields.number,
                )
                # A real name that two players have is no longer evidence, until they are merged.
                had_two_players = list(owners.values()).count(person) > 2
                is_change_unprovable = all(change) or (any(change) and had_two_players)
                assert player_id == person.player_id or is_change_unprovable, seed
                change_counts[change] += 1
    assert len(change_counts) == 4, (
        "expected all four combinations of alias change and number change"
    )


@pytest.mark.parametrize(
    "name_template", ["", "Anonymous", "BBS User", UNLISTED_CONSTANT, "{alias}", "{alias} {alias}"]
)
def test_callers_without_real_names_share_a_player_only_if_every_field_is_equal(
    board, name_template
):
    reused_number_count = 0
    for seed in range(choose_run_size(8, 500)):
        fields_by_player = {}
        players_by_fields = {}
        for _, fields, player_id in simulate_calls(board, seed, name_template):
            assert fields_by_player.setdefault(player_id, fields) == fields, seed
            assert players_by_fields.setdefault(fields, player_id) == player_id, seed
            reused_number_count += any(
                other.number == fields.number and other.alias != fields.alias
                for other in players_by_fields
            )
    assert reused_number_count > 50
