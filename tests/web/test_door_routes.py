"""The public pages of hosted doors, their bulletin files, and the usage metrics."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from doorserver.hosting import bulletins
from doorserver.terminal.ansi_art import parse_art
from doorserver.utils.errors import StorageError
from tests.support.board import TROVE
from tests.support.database import seed_usage
from tests.support.door_bulletins import HOSTILE_BULLETIN, RANKINGS, install_bulletin_door
from tests.support.hosting import enter_door, install_script_door

DOOR_PATHS = [
    "/doors/freight",
    *(f"/doors/freight/bulletins/1.{suffix}" for suffix in ("ans", "txt")),
]


async def fetch_file(web_client, path):
    """Return the body of `path`, which `WebClient.get` would decode."""
    reader, writer = await web_client.open_raw_connection()
    writer.write(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
    headers, _, body = (await reader.read()).partition(b"\r\n\r\n")
    assert headers.startswith(b"HTTP/1.0 200")
    return body


async def test_index_lists_doors_with_their_players(server, web_client):
    assert "no public doors" in (await web_client.get("/doors")).text
    install_script_door(server.board, category="Trade", description="Say <it> back.")
    await enter_door(await server.log_in("Ada"), "Say something")
    page = (await web_client.get("/doors")).text
    for expected in ("Trade", "Say &lt;it&gt; back.", "<b>Ada</b>", "Busy", 'href="./doors/echo"'):
        assert expected in page
    assert 'href="doors"' in (await web_client.get("/")).text


async def test_door_page_draws_bulletins_and_explains_missing_one(server, web_client):
    install_bulletin_door(server.board)
    page = (await web_client.get("/doors/freight")).text
    assert '<span class="i15 p4">  Freight Rankings  </span>' in page
    assert bulletins.MISSING_MESSAGE in page
    assert 'href="../?door=freight"' in page
    assert "<script" not in page


async def test_bulletin_files_have_same_text_and_colours(server, web_client):
    install_bulletin_door(server.board)
    ansi_file = await fetch_file(web_client, DOOR_PATHS[1])
    assert parse_art(ansi_file).rows == parse_art(RANKINGS).rows
    text_file = await fetch_file(web_client, DOOR_PATHS[2])
    assert text_file.splitlines(keepends=True)[:2] == [
        b"  Freight Rankings\r\n",
        b"-" * 70 + b"\r\n",
    ]


@pytest.mark.parametrize("path", DOOR_PATHS[1:])
async def test_bulletin_files_have_no_terminal_or_bbs_codes(server, web_client, path):
    install_bulletin_door(server.board, HOSTILE_BULLETIN)
    body = (await fetch_file(web_client, path)).partition(b"\x1a")[0]
    body = re.sub(rb"\x1b\[[0-9;]*m|\r\n", b"", body)
    assert b"Before" in body
    assert b"After" in body
    assert not re.search(rb"[\x00-\x1f@|]", body)


async def test_unavailable_bulletin_file_is_not_found(server, web_client):
    install_bulletin_door(server.board)
    response = await web_client.get("/doors/freight/bulletins/2.ans")
    assert (response.status, response.text) == (404, f"{bulletins.MISSING_MESSAGE}\n")
    for name in ("0.ans", "3.txt", "1.html", f"{'9' * 5000}.ans", "..%2F..%2Fdoor"):
        assert (await web_client.get(f"/doors/freight/bulletins/{name}")).status in (400, 404)


@pytest.mark.parametrize("rule", [{"visibility": "sysop"}, {"min_level": 200}, {"boards": ["FAR"]}])
async def test_restricted_door_is_not_published(server, web_client, rule):
    server.board.run_command("board", "add", "FAR")
    install_bulletin_door(server.board, **rule)
    assert await server.connection_manager.services.door_registry.load_doors()
    assert "Freight" not in (await web_client.get("/doors")).text
    assert [(await web_client.get(path)).status for path in DOOR_PATHS] == [404] * 3


@pytest.mark.parametrize("settings", [{"board": {"public_standings": False}}])
async def test_doors_are_not_published_without_public_standings(server, web_client, settings):
    install_bulletin_door(server.board)
    assert [(await web_client.get(path)).status for path in ["/doors", *DOOR_PATHS]] == [404] * 4


async def test_metrics_give_usage_of_day_and_month(server, web_client):
    for kind, code in (("board", "FAR"), ("game", TROVE), ("door", "freight")):
        seed_usage(server.board, "Ada", kind, code, minutes=5)
        seed_usage(server.board, "Bob", kind, code, minutes=7, day="2027-03-01")
    families = text_string_to_metric_families((await web_client.get("/metrics")).text)
    values = {
        (sample.name.removeprefix("doorserver_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }
    assert values["usage_minutes", "day"] == 5
    assert values["usage_minutes", "month"] == 12
    assert values["door_calls", "freight", "month"] == 2
    assert values["game_players", "day", TROVE] == 1
    assert values["board_players", "FAR", "month"] == 2


async def test_metrics_are_served_without_usage_while_database_fails(
    server, web_client, monkeypatch
):
    def fail_to_read(*_arguments):
        raise StorageError("The database is gone.")

    monkeypatch.setattr("doorserver.web.usage_metrics.read_statistics", fail_to_read)
    text = (await web_client.get("/metrics")).text
    assert "\ndoorserver_players_online 0" in text
    assert "\ndoorserver_usage_calls{" not in text


async def test_index_groups_categories_as_the_door_menu_does(server, web_client):
    for code, category in {"a": "", "b": "Space", "c": "SPACE"}.items():
        install_script_door(server.board, code=code, category=category)
    page = await web_client.get("/doors")
    assert re.findall('<h2 class="category">(.*?)</h2>', page.text) == ["Space", "Other"]
