"""The public pages, static files, health check and metrics."""

import asyncio
import json
import math
import re
import sqlite3
from contextlib import closing
from urllib.parse import urljoin

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import event, text

from doorserver.server.settings_reload import reload_settings
from doorserver.web import app, score_tables, standings_routes
from tests.support.board import TRIPLES, TROVE
from tests.support.history import seed_history
from tests.support.house import enable_idle_house, seed_house_hands
from tests.support.terminal import TIMEOUT_SECONDS
from tests.support.web_client import WebClient

pytestmark = pytest.mark.lowest


async def test_standings_json_matches_scores_command_output(multi_backend_board):
    board = multi_backend_board
    board.update_settings(web={"enabled": True})
    board.seed_month().play_hand("Ada", 1000)
    command_json = board.run_command("scores", TROVE, "--json").json
    assert command_json["standings"][0]["player"] == "Ada"
    async with board.run_server() as server, WebClient(server) as web_client:
        for path in (f"/standings/{TROVE}.json", f"/standings/{TROVE}/2027-03.json"):
            assert json.loads((await web_client.get(path)).text) == command_json
        assert (await web_client.get("/healthz")).text == "ok\n"


async def fetch_linked_pages(web_client, *paths, headers=None):
    """Crawl the links from `paths`, and return every response by path."""
    pages = {}
    pending_paths = set(paths)
    while pending_paths:
        path = pending_paths.pop()
        page = await web_client.get(path, headers)
        pages[path] = page
        assert page.status == 200, path
        is_html = page.headers["Content-Type"].startswith("text/html")
        links = re.findall(r'(?:href|src)="(.*?)"', page.text) if is_html else []
        assert not any(link.startswith(("/", "http")) for link in links)
        pending_paths |= {urljoin(path, link) for link in links} - pages.keys()
    return pages


def extract_page_text(page):
    return " ".join(re.sub(r"<head>.*</head>|<[^>]*>", " ", page.text, flags=re.DOTALL).split())


async def test_handles_and_board_names_are_escaped_on_every_page(board):
    board.update_settings(board={"name": '"><b>Den'})
    handle = '"><script>x'
    seed_history(board, handle, "Bob")
    assert board.run_command("board", "add", "FAR").exit_code == 0
    board.write(lambda db: db.execute(text("UPDATE boards SET name = '<b>Far'")))
    move_player_sql = (
        "UPDATE players SET board_id = (SELECT id FROM boards WHERE tag = 'FAR') WHERE id = 2"
    )
    board.write(lambda db: db.execute(text(move_player_sql)))
    async with board.run_server() as server, WebClient(server) as web_client:
        pages = await fetch_linked_pages(
            web_client, "/", "/sign-up", headers=await web_client.sign_in(handle)
        )
        pages["refused"] = await web_client.post_form("/sign-up", username=handle)
    html_by_path = {path: page.text for path, page in pages.items() if "<html" in page.text[:30]}
    for path, page in html_by_path.items():
        assert "&#34;&gt;&lt;b&gt;Den" in page, path
        assert not re.search("<b>|<script>", page), path
    table_paths = (
        f"/standings/{TROVE}{view}" for view in ("", "/today", "/skill", "/boards", "/fame")
    )
    for path in (*table_paths, f"/standings/{TRIPLES}/ladder", "/players/1", "/account", "refused"):
        assert "&#34;&gt;&lt;script&gt;x" in html_by_path[path], path
    assert "&lt;b&gt;Far" in html_by_path[f"/standings/{TROVE}/boards"]


async def test_tables_and_player_page_match_played_hands(board):
    board.update_settings(tournament={"skill_min_hands": 1}, board={"name": "The Den"})
    board.seed_month("2027-02-01").seed_month().ensure_player("Ada")
    board.clock.advance_time(days=-6)
    bob_earlier_points = board.play_hand("Bob", 2000).score.points
    bonus = board.get_current_month().champ_bonus
    board.clock.advance_time(days=6)
    ada_points = board.play_hand("Ada", 3000).score.points
    bob_points = board.play_hand("Bob", 1000).score.points
    bob_month_points = bob_points + bob_earlier_points
    async with board.run_server() as server, WebClient(server) as web_client:
        for path, expected in {
            f"/standings/{TROVE}/today": (
                f"1 Ada {ada_points:,} {bonus:,} {ada_points + bonus:,} 2 Bob {bob_points:,}"
            ),
            f"/standings/{TROVE}": (
                f"Bob {bob_month_points:,} {bonus:,} {bob_month_points + bonus:,}"
            ),
            f"/standings/{TROVE}/skill": "1 Ada 1 100.00% 2 Bob 1 0.00%",
            f"/standings/{TROVE}/boards": f"2 {ada_points + bob_month_points + 2 * bonus:,}",
            f"/standings/{TROVE}/2027-02/skill": "No two players",
            "/players/2": f"Wed 3 {bob_earlier_points:,} Champ Tue 9 {bob_points:,} {ada_points:,}",
            "/players/1": f"Treasure Trove at The Den, 9 March: {ada_points:,} points, 1st of 2.",
            "/players/1/2027-02": "No tournament hand",
        }.items():
            assert expected in extract_page_text(await web_client.get(path)), path
        chart = (await web_client.get("/players/2")).text
    bar_heights = dict(re.findall(r'<rect class="(own|champ)".*? height="([\d.]+)%"', chart))
    assert float(bar_heights["own"]) / float(bar_heights["champ"]) == pytest.approx(
        bob_points / bob_earlier_points, abs=0.001
    )


async def test_playing_future_day_changes_no_page(server, web_client, query_cache_ttl):
    query_cache_ttl(0)
    board = server.board.register_board()
    board.play_todays_hands("Ada")
    board.play_hand("Bob", 2000)
    pages_before = await fetch_linked_pages(web_client, "/standings")
    assert board.play_hand("Ada", 5000, day=20).score.points >= 5000
    await server.detect_outside_writes()
    pages_after = await fetch_linked_pages(web_client, "/standings")
    assert "/players/1" in pages_before
    assert {path: page.text for path, page in pages_before.items()} == {
        path: page.text for path, page in pages_after.items()
    }


async def test_house_rows_have_no_rank_and_exclude_today(board, monkeypatch, query_cache_ttl):
    query_cache_ttl(0)
    board.update_settings(tournament={"hands_per_day": 1, "champ_bonus": 0})
    ada_points = (
        enable_idle_house(board, monkeypatch).seed_month().play_hand("Ada", 3000).score.points
    )
    month_path = f"/standings/{TROVE}"
    async with board.run_server() as server, WebClient(server) as web_client:

        async def fetch_pages():
            await server.detect_outside_writes()
            return [await web_client.get(month_path + suffix) for suffix in ("", "/today", ".json")]

        pages_before = [page.text for page in await fetch_pages()]
        seed_house_hands(board, days=(9, 10), points=lambda _, strength: 777 * strength)
        assert [page.text for page in await fetch_pages()] == pages_before
        seed_house_hands(board, days=(7, 8), points=lambda _, strength: 100 * strength**3)
        month_page, today_page, json_page = await fetch_pages()
    assert (
        f"house The Falcon 5,400 5,400 1 Ada {ada_points:,} {ada_points:,}"
        " house The Fox 1,600 1,600"
    ) in extract_page_text(month_page)
    assert "1 player." in extract_page_text(month_page)
    assert "house The Falcon 2,700 house The Fox 800 house The Tortoise 100" in extract_page_text(
        today_page
    )
    assert json_page.text == pages_before[2]


async def test_long_table_is_paginated_and_invalid_page_returns_404(
    server, web_client, monkeypatch
):
    for module in (standings_routes, score_tables):
        monkeypatch.setattr(module, "ROWS_PER_PAGE", 2)
    for handle, points in (("Ada", 3000), ("Bob", 2000), ("Cy", 1000)):
        server.board.play_hand(handle, points)
    today_path = f"/standings/{TROVE}/today"
    pages = await fetch_linked_pages(web_client, today_path)
    first_page_text = extract_page_text(pages[today_path])
    second_page_text = extract_page_text(pages[f"{today_path}?page=2"])
    assert (
        "2 Bob" in first_page_text,
        "Cy" in first_page_text,
        "Page 1 of 2" in first_page_text,
    ) == (True, False, True)
    assert ("3 Cy" in second_page_text, "Bob" in second_page_text, "Next" in second_page_text) == (
        True,
        False,
        False,
    )
    for page in ("3", "0", "-1", "x", "9" * 30):
        assert (await web_client.get(f"{today_path}?page={page}")).status == 404


async def test_page_of_player_without_scores_returns_404(server, web_client):
    for player in (server.board.ensure_player("Ada"), 99, "9" * 20):
        assert (await web_client.get(f"/players/{player}")).status == 404


async def test_disabling_public_standings_removes_links_and_routes(board):
    board.update_settings(board={"public_standings": False})
    board.seed_month().play_hand("Ada", 1000)
    async with board.run_server() as server, WebClient(server) as web_client:
        for cookie in (None, await web_client.sign_in("Ada")):
            pages = await fetch_linked_pages(web_client, "/", headers=cookie)
            assert not any(path.startswith(("/standings", "/players")) for path in pages)
        for path in ("/standings", f"/standings/{TROVE}.json", "/players/1"):
            assert (await web_client.get(path)).status == 404


async def test_all_links_resolve_and_expose_no_secret_or_future_month(board):
    board.seed_month().seed_month("2027-02-01").seed_month("2027-04-01").play_hand("Ada", 1000)
    secret = board.get_current_month().secret
    async with board.run_server() as server, WebClient(server) as web_client:
        pages = await fetch_linked_pages(web_client, "/", "/standings/")
        for page in pages.values():
            assert "default-src 'none'" in page.headers["Content-Security-Policy"]
            assert (secret if isinstance(secret, str) else secret.hex()) not in page.text
        assert "/standings/triple-take/2027-02.json" in pages
        for path in (
            f"{TROVE}/2027-04",
            f"{TROVE}/2027-13.json",
            f"{TROVE}/2027-04/skill",
            f"{TROVE}/ladder",
            "chess",
            "../players/1/2027-04",
            "../static/..%2Fapp.py",
        ):
            assert (await web_client.get(f"/standings/{path}")).status == 404


async def test_concurrent_requests_share_one_database_query(server, web_client, query_cache_ttl):
    query_cache_ttl(3600)
    statements = []

    @event.listens_for(server.connection_manager.services.database.engine, "before_cursor_execute")
    def record_statement(_connection, _cursor, statement, *_):
        if "month_scores" in statement:
            statements.append(statement)

    await web_client.get("/standings/triple-take.json")
    single_request_statement_count = len(statements)
    await asyncio.gather(
        *(web_client.get(f"/standings/{TROVE}.json?{index}") for index in range(30))
    )
    assert 0 < single_request_statement_count == len(statements) - single_request_statement_count


async def test_standings_json_updates_after_new_score(server, web_client, monkeypatch):
    # Otherwise a pause of this process during the first query is multiplied by ten.
    monkeypatch.setattr("doorserver.db.cached_queries.SLOW_QUERY_TIME_FRACTION", math.inf)
    assert "Ada" not in (await web_client.get(f"/standings/{TROVE}.json")).text
    server.board.play_hand("Ada", 1000)
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while "Ada" not in (await web_client.get(f"/standings/{TROVE}.json")).text:
            await asyncio.sleep(0.1)


async def test_static_file_with_matching_etag_returns_304(web_client):
    response = await web_client.get("/static/play.js")
    assert response.headers["Content-Type"].startswith("text/javascript")
    for etag, status in ((response.headers["ETag"], 304), ('"older"', 200)):
        assert (await web_client.get("/static/play.js", {"If-None-Match": etag})).status == status


async def test_health_check_returns_503_while_database_fails(board, monkeypatch, query_cache_ttl):
    query_cache_ttl(0)
    async with board.seed_month().run_server() as server, WebClient(server) as web_client:
        with closing(
            sqlite3.connect(board.data_dir / "doorserver.db", timeout=30)
        ) as sqlite_connection:
            sqlite_connection.execute("ALTER TABLE months RENAME TO months_renamed")
            for path in ("/healthz", "/standings"):
                response = await web_client.get(path)
                assert (response.status, response.text) == (
                    503,
                    "The board cannot reach its database.\n",
                )
            sqlite_connection.execute("ALTER TABLE months_renamed RENAME TO months")
            assert (await web_client.get("/healthz")).status == 200

            monkeypatch.setattr(app, "DATABASE_TIMEOUT_SECONDS", 0.1)
            sqlite_connection.execute("BEGIN IMMEDIATE")
            assert (await web_client.get("/healthz")).status == 503


async def test_metrics_count_calls_rejections_and_moves(server, web_client):
    terminal = await server.log_in("Ada")
    await terminal.type_and_expect("1p", "Score 0", "35")
    await terminal.type_and_expect("\r\r", "29")
    await (await web_client.connect_terminal()).expect_text("Handle:")
    await web_client.get("/call")
    samples = {
        (sample.name.removeprefix("doorserver_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families((await web_client.get("/metrics")).text)
        for sample in family.samples
    }
    assert samples["calls_open", "telnet"] == samples["calls_total", "web"] == 1
    assert samples["refusals_total", "web"] == samples["players_online",] == 1
    assert (samples["moves_stored_total",], samples["moves_failed_total",]) == (2, 0)


async def test_pages_show_reloaded_board_name(server, web_client):
    server.board.update_settings(board={"name": "Harbour Lights"})
    reload_settings(server.connection_manager.services.installation)
    for path in ("/sign-up", "/standings"):
        assert "Harbour Lights" in (await web_client.get(path)).text


async def test_each_house_player_is_on_one_page_in_order_of_total(board, monkeypatch):
    for module in (standings_routes, score_tables):
        monkeypatch.setattr(module, "ROWS_PER_PAGE", 1)
    board.update_settings(tournament={"hands_per_day": 1, "champ_bonus": 0})
    enable_idle_house(board, monkeypatch).seed_month()
    ada_points = board.play_hand("Ada", 5000).score.points
    board.play_hand("Bob", 2000)
    board.play_hand("Cy", 1000)
    house_totals = {1: 1, 2: ada_points, 3: ada_points + 1}
    seed_house_hands(board, days=[8], points=lambda _, strength: house_totals[strength])
    async with board.run_server() as server, WebClient(server) as web_client:
        pages = [await web_client.get(f"/standings/{TROVE}?page={number}") for number in (1, 2, 3)]
    house_names = [re.findall("The (Falcon|Fox|Tortoise)", page.text) for page in pages]
    assert house_names == [["Falcon"], ["Fox"], ["Tortoise"]]


@pytest.mark.parametrize(
    ("days", "is_partial"), [(range(1, 9), False), (range(2, 9), True), ([1], True)]
)
async def test_house_total_is_labelled_partial_until_every_past_day_is_played(
    board, monkeypatch, days, is_partial
):
    enable_idle_house(board, monkeypatch).seed_month()
    seed_house_hands(board, days=days, points=lambda _, strength: 100 * strength)
    async with board.run_server() as server, WebClient(server) as web_client:
        page = await web_client.get(f"/standings/{TROVE}")
    assert ("totals are partial" in page.text) is is_partial
    assert ("counted up to yesterday" in page.text) is not is_partial


async def test_wrong_address_returns_page_with_working_links(web_client):
    for path, explanation in {
        "/standings/chess": "There is no such game.",
        f"/standings/{TROVE}/1999-01": "There is no such month.",
        "/standings/a/b/c/d": "There is no such page.",
        "/players/99": "No such player has played here.",
        "/players/ada": "There is no such page.",
    }.items():
        page = await web_client.get(path)
        assert (page.status, explanation in extract_page_text(page)) == (404, True), path
        links = {urljoin(path, link) for link in re.findall('href="(.*?)"', page.text)}
        assert {"/", "/standings", "/static/board.css"} <= links, path
    assert (await web_client.get("/standings/chess.json")).text.startswith("There is no such game")


async def test_past_month_player_page_omits_current_rating(board):
    seed_history(board, "Ada", "Bob")
    board.seed_month("2027-02-01")
    async with board.run_server() as server, WebClient(server) as web_client:
        assert "Race rating" in (await web_client.get("/players/1")).text
        past_page = await web_client.get("/players/1/2027-02")
    assert (past_page.status, "Race rating" in past_page.text) == (200, False)
