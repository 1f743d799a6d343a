"""Three months of unattended operation, with the server stopped for all of April."""

import json

from tests.support.board import TRIPLES, TROVE, TROVE_DEALS, encode_trove_moves
from tests.support.terminal import PASSWORD

WINNING_KEYS = encode_trove_moves(TROVE_DEALS[0]["par_line"])


async def play_winning_hand(server, handle):
    terminal = await (await server.connect_terminal()).log_in(handle)
    await terminal.type_and_expect("1p", "Score 0", "quit")
    await terminal.type_and_expect(WINNING_KEYS, "Score 25,200")
    await terminal.type_and_expect("x", "Champ")
    return terminal


async def test_months_are_sealed_and_published_despite_month_of_downtime(board):
    board.update_settings(tournament={"hands_per_day": 1, "free_hands_per_day": 0})

    def read_bulletin(name, game=TROVE):
        text = (board.data_dir / "bulletins" / f"{game}-{name}").read_text()
        return json.loads(text) if name.endswith(".json") else " ".join(text.split())

    for handle in ("Ada", "Bob"):
        assert (
            board.run_command("user", "add", handle, "--password-stdin", stdin=PASSWORD).exit_code
            == 0
        )
    # Seed known deals instead of shuffling, so that `WINNING_KEYS` wins.
    async with board.seed_month().run_server() as server:
        await play_winning_hand(server, "Ada")
        await play_winning_hand(server, "Bob")
    assert "1 Ada 25,200 5,000 30,200 2 Bob 25,200 25,200" in read_bulletin("standings.asc")

    board.clock.set_time("2027-05-03 09:00")
    plan = board.run_command("maintain", "--dry-run").stdout
    assert "Would shuffle Treasure Trove 2027-05" in plan
    assert "2027-04" not in plan
    assert (
        "Sealed Treasure Trove 2027-03, won by Ada."
        in board.seed_month().run_command("maintain").stdout
    )
    assert "April 2027" in read_bulletin("last-month.asc")
    assert "Nobody played that month." in read_bulletin("last-month.asc")
    for _ in range(2):
        async with board.run_server() as server:
            await play_winning_hand(server, "Bob")
        board.clock.advance_time(days=1)
    assert [champ["date"] for champ in read_bulletin("champs.json")["champs"]] == [
        "2027-05-03",
        "2027-05-04",
    ]

    board.clock.set_time("2027-06-01 01:00")
    assert (
        "Sealed Treasure Trove 2027-05, won by Bob."
        in board.seed_month().run_command("maintain").stdout
    )
    assert read_bulletin("hall-of-fame.json")["winners"] == [
        {"month": "2027-05", "player": "Bob", "total": 60400},
        {"month": "2027-03", "player": "Ada", "total": 30200},
    ]
    assert read_bulletin("hall-of-fame.json", TRIPLES)["winners"] == []
    assert "May 2027 Bob 60,400 March 2027 Ada 30,200" in read_bulletin("hall-of-fame.asc")
    assert "1 Bob 50,400 10,000 60,400" in read_bulletin("last-month.asc")
    assert read_bulletin("standings.json")["standings"] == []
    async with board.run_server() as server:
        ada = await (await server.connect_terminal()).log_in("Ada")
        await ada.type_and_expect("1sh", "Hall of fame", "60,400", "You have won 1 month")
    assert board.run_command("check").stdout == "Replayed 4 hands, and every total agrees.\n"
    assert sorted(path.name for path in (board.data_dir / "backups").iterdir()) == [
        "before-sealing-2027-03.db",
        "before-sealing-2027-05.db",
    ]
