"""Fuzzing of file and argument parsers. Each input is parsed or rejected with a one-line error.

The wire protocol parsers are fuzzed in their own test modules.
"""

import json
import socket
from datetime import date, timedelta
from random import Random

import pytest

from doorserver.cli.deals import parse_cards
from doorserver.games.catalogue import find_game, load_installed_games
from doorserver.kit import Deal, IllegalMove, UnreadableMove
from doorserver.matches.duel import DUEL_SECONDS, Duel, DuelDeal
from doorserver.relay_client.remote import connect_to_hub, read_secret
from doorserver.settings import load_settings
from doorserver.settings.sections import Settings
from doorserver.terminal.charsets import decode_dos_text
from doorserver.tournament.deals import verification
from doorserver.tournament.deals.shuffle import compute_commitment, shuffle_pack
from tests.support.board import TRIPLES, TROVE
from tests.support.fuzzing import (
    FUZZ_JSON_VALUES,
    FUZZ_STRINGS,
    classify_parse_result,
    mutate_bytes,
)
from tests.support.long_run import choose_run_size


def load_settings_bytes(directory, data, environ=None):
    (directory / "doorserver.toml").write_bytes(data)
    settings = load_settings(directory, games=load_installed_games(), environ=environ or {})
    for path in (settings.bulletins.directory, settings.art.directory, settings.tls.key):
        settings.resolve_path(path)


def test_mutated_settings_file_is_parsed_or_rejected(tmp_path):
    original = b"""[board]\nname = "A BBS"\ntimezone = "Europe/Paris"\n[limits]\ncalls = 9
exempt = ["10.0.0.0/8"]\n[tournament.triple-take]\ndeals = "raw"\n[art]\ndirectory = "art"\n"""
    rng = Random(1)
    files = (mutate_bytes(rng, original) for _ in range(choose_run_size(300, 30_000)))
    assert {classify_parse_result(load_settings_bytes, tmp_path, data) for data in files} == {
        "read",
        "refused",
    }


def test_fuzzed_setting_value_is_parsed_or_rejected(tmp_path):
    cases = [
        (section, key, value)
        for section, field in Settings.model_fields.items()
        if not field.exclude
        for key in field.annotation.model_fields
        for value in [*FUZZ_JSON_VALUES, "nan", "1979-05-27", "{a = 1}"]
    ]
    outcomes = set()
    for section, key, value in Random(1).sample(cases, choose_run_size(500, len(cases))):
        outcomes.add(
            classify_parse_result(
                load_settings_bytes, tmp_path, f"[{section}]\n{key} = {value}".encode()
            )
        )
        text = json.loads(value) if value.startswith('"') else value
        outcomes.add(
            classify_parse_result(
                load_settings_bytes, tmp_path, b"", {f"DOORSERVER_{section}__{key}": text}
            )
        )
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("game_code", [TROVE, TRIPLES])
def test_mutated_card_list_is_a_full_pack_or_rejected(game_code):
    game = find_game(game_code)
    rng = Random(1)
    outcomes = set()

    def assert_parses_to_full_pack(text):
        assert sorted(parse_cards(game, [text])) == sorted(game.rules.pack)

    for _ in range(choose_run_size(500, 50_000)):
        text = mutate_bytes(rng, ", ".join(game.rules.pack).encode())
        outcomes.add(
            classify_parse_result(assert_parses_to_full_pack, text.decode(errors="surrogateescape"))
        )
    assert outcomes == {"read", "refused"}


def build_export():
    secret = "ab" * 32
    pack = find_game(TROVE).rules.pack
    days = [date(2027, 2, 1) + timedelta(days=offset) for offset in range(28)]
    deals = [
        (day, 1, 0, shuffle_pack(pack, bytes.fromhex(secret), TROVE, day, 1, 0)) for day in days
    ]
    return {
        "game": TROVE,
        "month": "2027-02",
        "secret": secret,
        "commitment": compute_commitment(TROVE, "2027-02", secret, deals),
        "deals_per_day": 1,
        "deals": [
            {"date": str(day), "number": number, "attempt": attempt, "cards": cards}
            for day, number, attempt, cards in deals
        ],
    }


def test_mutated_export_verifies_only_if_its_content_is_unchanged():
    original = build_export()
    rng = Random(1)
    expected_export = verification.parse_export(json.dumps(original), "month.json")

    def verify_export_bytes(data):
        export = verification.parse_export(decode_dos_text(data), "month.json")
        verification.verify_export(export)
        assert export == expected_export

    files = [json.dumps(original).encode()]
    files += [mutate_bytes(rng, files[0]) for _ in range(choose_run_size(100, 10_000))]
    for key in [*original, *original["deals"][0]]:
        first_deal = original["deals"][0] | {key: "?"}
        template = json.dumps(
            original | ({key: "?"} if key in original else {"deals": [first_deal]})
        )
        files += [template.replace('"?"', value).encode() for value in FUZZ_JSON_VALUES]
    assert {classify_parse_result(verify_export_bytes, data) for data in files} == {
        "read",
        "refused",
    }


def test_mutated_secret_file_is_read_or_rejected(tmp_path):
    rng = Random(1)
    path = tmp_path / "secret"
    outcomes = set()
    for _ in range(choose_run_size(40, 5000)):
        original = "open sésame\r\n".encode(rng.choice(["utf-8", "utf-16", "cp1252"]))
        path.write_bytes(mutate_bytes(rng, original))
        outcomes.add(classify_parse_result(read_secret, str(path)))
    assert outcomes == {"read", "refused"}
    assert classify_parse_result(read_secret, "~nobody-at-all/secret") == "refused"


def test_mutated_hub_address_raises_request_error(monkeypatch):
    def fail_resolution(host, port, *_):
        assert host.encode("idna") and 0 < port < 65536
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    # Resolution always fails, so no connection is attempted.
    monkeypatch.setattr(socket, "getaddrinfo", fail_resolution)
    rng = Random(1)
    for _ in range(choose_run_size(300, 30_000)):
        address = mutate_bytes(rng, rng.choice([b"hub.invalid:5514", b"[::1]:5514"]))
        assert (
            classify_parse_result(connect_to_hub, address.decode(errors="surrogateescape"), "")
            == "refused"
        )


@pytest.mark.parametrize("game_code", [TROVE, TRIPLES])
def test_fuzzed_duel_move_is_played_or_leaves_state_unchanged(game_code):
    game = find_game(game_code)
    rng = Random(1)
    accepted_move_count = 0
    for _ in range(choose_run_size(3, 300)):
        deal = Deal(tuple(rng.sample(game.rules.pack, len(game.rules.pack))))
        duel = Duel(game, DuelDeal(deal), 2, now=0, has_house_player=False)
        for now in range(DUEL_SECONDS + 5):
            keys = "".join(rng.choices("1234qwerasdfd", k=rng.choice([1, 3])))
            move = rng.choice([keys, keys, keys.upper(), "over", rng.choice(FUZZ_STRINGS)])
            previous_states = [(hand.state, hand.move_count) for hand in duel.hands]
            try:
                duel.play_move(0, move, now)
            except (IllegalMove, UnreadableMove):
                assert (duel.hands[0].state, duel.hands[0].move_count) == previous_states[0]
            else:
                assert now < DUEL_SECONDS
                accepted_move_count += 1
            assert (duel.hands[1].state, duel.hands[1].move_count) == previous_states[1]
    assert accepted_move_count
