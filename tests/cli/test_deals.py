import json

import pytest
from sqlalchemy import select

from doorserver.db.models import AuditEntry
from tests.support.board import TRIPLES, TROVE, TROVE_DEALS, Board

pytestmark = pytest.mark.lowest


def list_deal_view_audit_details(board):
    query = select(AuditEntry.detail).filter_by(action="deals show")
    return board.read(lambda db: db.scalars(query).all())


def test_deals_show_is_audited_until_month_is_sealed(board):
    report = board.seed_month().run_command("deals", "show", "ttrove", "2027-03-20", "--json").json
    assert (report["game"], report["date"]) == (TROVE, "2027-03-20")
    assert [(hand["number"], hand["free"]) for hand in report["hands"]][2:4] == [
        (3, False),
        (4, True),
    ]
    assert report["hands"][0]["cards"] == TROVE_DEALS[0]["cards"].split()
    assert report["hands"][0]["par"] == 25_200
    assert list_deal_view_audit_details(board) == ["treasure-trove 2027-03-20"]
    march = board.get_current_month()
    board.clock.set_time("2027-04-02 12:00")
    board.seal_month(march)
    assert (
        "Hand 4 (free), par 25,200 points"
        in board.run_command("deals", "show", TROVE, "2027-03-20").stdout
    )
    assert len(list_deal_view_audit_details(board)) == 1


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (("show", TROVE, "2027-05-01"), "2027-05 has not been shuffled"),
        (("show", TROVE, "2026-03-09"), "the month in play is 2027-03"),
        (("show", TROVE, "2027-02-30"), "is not a date"),
        (("export", TROVE, "2027-03"), "not sealed yet"),
        (("export", TROVE, "2027-01"), "no tournament in 2027-01"),
        (("verify", "no-such-file"), "No such file"),
    ],
)
def test_invalid_deals_command_fails_without_audit_entry(board, arguments, expected_error):
    exit_code, stdout, stderr = board.seed_month().run_command("deals", *arguments)
    assert (exit_code, stdout) == (1, "") and expected_error in stderr
    assert list_deal_view_audit_details(board) == []


@pytest.fixture(scope="module")
def exported_month(tmp_path_factory):
    """Return the export of a month with a real shuffle, and its commitment before sealing."""
    board = Board(tmp_path_factory.mktemp("published"))
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 1})
    report = board.run_command("deals", "show", TRIPLES, "2027-03-09", "--json").json
    march = board.get_current_month(TRIPLES)
    board.clock.set_time("2027-04-02 12:00")
    board.seal_month(march)
    text = board.run_command("deals", "export", TRIPLES, "2027-03").stdout
    board.close()
    assert json.loads(text)["deals"][16]["cards"] == report["hands"][0]["cards"]
    return text, report["commitment"]


def run_verify_command(board, text, *options, encoding="utf-8"):
    export_path = board.data_dir.parent / "month.json"
    export_path.write_text(text, encoding)
    board.data_dir = export_path.with_name("nowhere")
    output = board.run_command("deals", "verify", export_path, *options)
    assert not board.data_dir.exists()
    return output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_export_verifies_without_data_directory(board, exported_month, encoding):
    text, commitment = exported_month
    result = run_verify_command(
        board, text, "--commitment", f" {commitment.upper()}", "--json", encoding=encoding
    )
    assert (result.json["deals"], result.json["commitment"]) == (62, commitment)


def swap_two_cards(month):
    for deal in month["deals"][17], month["deals"][40]:
        cards = deal["cards"]
        cards[4], cards[9] = cards[9], cards[4]


@pytest.mark.parametrize(
    ("tamper", "expected_error"),
    [
        (swap_two_cards, "Hand 2 of 2027-03-09 differs: card 5 is"),
        (lambda month: month["deals"][2].update(attempt=99), "Hand 1 of 2027-03-02 differs"),
        (lambda month: month["deals"][2]["cards"].pop(), "it has 80 cards, not 81"),
        (lambda month: month["deals"].pop(), "Hand 2 of 2027-03-31 is missing"),
        (lambda month: month["deals"].append(month["deals"][0]), "listed more than once"),
        (
            lambda month: month.update(deals_per_day=1),
            "Hand 2 of 2027-03-01 is not a deal of 2027-03",
        ),
        (lambda month: month.update(secret="0" * 64), "Hand 1 of 2027-03-01 differs"),
        (lambda month: month.update(commitment="0" * 64), "not the one in the file"),
        (lambda month: month.pop("secret"), "secret: Field required"),
        (lambda month: month.update(month="2027-13"), "month: "),
        (lambda month: month.update(game="chess"), "There is no game 'chess'"),
    ],
)
def test_tampered_export_reports_first_difference(board, exported_month, tamper, expected_error):
    month = json.loads(exported_month[0])
    tamper(month)
    exit_code, stdout, stderr = run_verify_command(board, json.dumps(month))
    assert (exit_code, stdout) == (1, "") and expected_error in stderr


def test_valid_export_fails_against_wrong_or_malformed_commitment(board, exported_month):
    assert (
        "not the one that you noted"
        in run_verify_command(board, exported_month[0], "--commitment", "a" * 64).stderr
    )
    assert (
        "64 characters"
        in run_verify_command(board, exported_month[0], "--commitment", "abc").stderr
    )


def test_truncated_export_is_rejected(board, exported_month):
    assert "Invalid JSON" in run_verify_command(board, exported_month[0][:999]).stderr
