"""The duel ladders on the public pages."""

from doorserver.matches.ratings import Finisher, MatchResult, store_match_result
from tests.support.board import TRIPLES, TROVE
from tests.support.web_client import WebClient
from tests.web.test_pages import extract_page_text


async def test_duel_appears_only_on_its_games_ladder_and_on_player_page(board):
    board.update_settings(web={"enabled": True})
    finishers = (
        Finisher(board.seed_month().ensure_player("<b>Ada"), 1, 10_100, 0),
        Finisher(board.ensure_player("Bob"), 2, 500, 0),
    )
    board.write(store_match_result, MatchResult("a", board.clock(), 90, finishers, TROVE))
    async with board.run_server() as server, WebClient(server) as web_client:
        assert f'standings/{TROVE}/duels"' in (await web_client.get("/standings")).text
        for path, expected in {
            f"/standings/{TROVE}/duels": "1 &lt;b&gt;Ada 1 1 10,100 1138 2 Bob 1 0 500 927",
            f"/standings/{TRIPLES}/duels": "No rated duel has been played yet.",
            f"/standings/{TRIPLES}/ladder": "No rated race has been run yet.",
            "/players/2": "Duel rating 927 On the duel ladder 2nd",
        }.items():
            assert expected in extract_page_text(await web_client.get(path))


async def test_board_without_races_has_no_ladder_pages(board):
    board.update_settings(web={"enabled": True}, board={"races": False})
    async with board.seed_month().run_server() as server, WebClient(server) as web_client:
        for view in ("duels", "ladder"):
            assert (await web_client.get(f"/standings/{TRIPLES}/{view}")).status == 404
