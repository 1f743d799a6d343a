"""Real hosted doors, played in Chromium."""

import pytest

from tests.support.browser import BrowserTab
from tests.support.hosting import ECHO_SCRIPT, install_dos_door, install_script_door

pytestmark = pytest.mark.asyncio(loop_scope="session")

CURSOR_POSITION_SCRIPT = r"""
stty -echo
printf '\033[99;255H\033[6n'; read -d R position
printf '\033[HCorner at %s\n' "${position#*[}"
"""
TERMINFO_UP_KEY_SCRIPT = """
stty -echo -icanon; tput smkx; echo Steer; read -n 3 key
[ "$key" = "$(tput kcuu1)" ] && echo Went up; read
"""
CTERM_QUERIES_SCRIPT = r"""
stty -echo -icanon
printf '\033[?1000h\033[255n'; read -d R size; echo "Size ${size#*[}"
IFS= read -rn 6 click; echo "Click ${click:1}"; read
"""
EXPOSE_SOCKET_SCRIPT = """
window.busyStates = [];
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) {
  window.socket = this;
  if (typeof data === "string" && data.includes("busy")) busyStates.push(JSON.parse(data).busy);
  send.call(this, data);
};
"""
# The cursor request makes xterm.js call `send` while it parses the end of the backlog. More output
# then arrives below the high-water mark.
OUTPUT_BURST_SCRIPT = r"""() => {
  const receive = (text) => socket.onmessage({ data: new TextEncoder().encode(text).buffer });
  socket.send = function (data) {
    if (typeof data === "string") return WebSocket.prototype.send.call(this, data);
    delete socket.send;
    receive("Drained");
  };
  receive("\r".repeat(300_000));
  receive("\x1b[6n");
}"""


async def test_native_door_gets_80_by_25_terminal_and_keys(browser, server):
    install_script_door(server.board, CURSOR_POSITION_SCRIPT + ECHO_SCRIPT)
    tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    await tab.type_and_expect("d", "DOORS")
    await tab.type_and_expect("1", "Corner at 25;80", "Say something")
    await tab.type_and_expect("hi\r", "Heard <hi>")
    await tab.type_and_expect("q\r", "DOORS")
    assert not tab.errors


async def test_arrow_key_matches_terminfo_in_application_cursor_mode(browser, server):
    install_script_door(server.board, TERMINFO_UP_KEY_SCRIPT, encoding="utf-8")
    tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    await tab.type_and_expect("d", "DOORS")
    await tab.type_and_expect("1", "Steer")
    await tab.page.keyboard.press("ArrowUp")
    await tab.expect_text("Went up")


async def test_huge_repeat_counts_do_not_freeze_page(browser, server):
    install_script_door(server.board, r"printf 'x\033[2000000000%s' b L M S T Z; " + ECHO_SCRIPT)
    tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    await tab.type_and_expect("d", "DOORS")
    await tab.type_and_expect("1", "Say something")
    assert not tab.errors


async def test_dos_door_accepts_keys_and_exits_on_escape_sequence(browser, server):
    install_dos_door(server.board)
    tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    await tab.type_and_expect("d", "DOORS")
    await tab.type_and_expect("1", "DOS door ♥")
    await tab.type_and_expect("k", "[k]")
    for _ in range(3):
        await tab.page.keyboard.press("Control+o")
    await tab.expect_text("You have left Dos.")
    assert not tab.errors


async def test_size_query_and_click_get_the_replies_that_cterm_sends(browser, server):
    install_script_door(server.board, CTERM_QUERIES_SCRIPT)
    tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    await tab.type_and_expect("d", "DOORS")
    await tab.type_and_expect("1", "Size 25;80")
    bounds = await tab.page.locator("#screen").bounding_box()
    position = {"x": bounds["width"] * 9.5 / 80, "y": bounds["height"] * 4.5 / 25}
    await tab.page.click("#screen", position=position)
    await tab.expect_text("Click [M *%")


async def test_door_resumes_when_output_arrives_during_a_backlog(browser, server):
    install_script_door(server.board, "echo Ready; read; echo Resumed; read")
    tab = await BrowserTab.open(browser, server)
    await tab.page.add_init_script(EXPOSE_SOCKET_SCRIPT)
    await tab.page.reload()
    await tab.log_in("Ada")
    await tab.type_and_expect("d", "DOORS")
    await tab.type_and_expect("1", "Ready")
    await tab.page.evaluate(OUTPUT_BURST_SCRIPT)
    await tab.expect_text("Drained")
    await tab.type_and_expect("\r", "Resumed")
    assert await tab.page.evaluate("busyStates") == [True, False]


async def test_repeated_line_is_announced_each_time_in_words_mode(browser, server):
    script = "stty -echo; echo Ready; while read line; do echo You miss.; echo Turn $((++n)); done"
    install_script_door(server.board, script)
    tab = await (await BrowserTab.open(browser, server)).log_in("Ada")
    await tab.page.click("#words")
    await tab.expect_text("doors", selector="#speech-log")
    await tab.page.keyboard.press("d")
    await tab.expect_text("Echo", selector="#speech-log")
    await tab.page.keyboard.press("1")
    await tab.expect_text("Ready", selector="#speech-log")
    for turn in (1, 2, 3):
        await tab.page.keyboard.press("Enter")
        await tab.expect_text(f"Turn {turn}", selector="#speech-log")
    assert (await tab.page.inner_text("#speech-log")).count("You miss.") == 3
