"""A door's last output stays on the screen until the caller presses a key."""

import pytest

from tests.support.hosting import enter_door, install_script_door

PROMPT = "Press a key to continue."


async def test_last_screen_is_held_until_a_key_and_node_is_free(server):
    install_script_door(server.board, "echo Ready; read; echo You scored 12")
    ada = await enter_door(await server.log_in("Ada"), "Ready")
    await ada.type_and_expect("\r", "You scored 12", PROMPT)
    [caller] = server.connection_manager.calls
    caller.show_notice("The kettle is on.")
    caller.feed(b"\x1b[3;1R")
    await server.connection_manager.services.hosted_doors.close()
    await enter_door(await server.log_in("Grace"), "Ready")
    assert "You scored 12" in ada.text
    await ada.type_and_expect("q", "DOORS", "The kettle is on.")


@pytest.mark.parametrize("ending", ["true", r"printf 'Bye\033[2J'", r"printf '\033[0m\n'"])
async def test_door_that_leaves_nothing_to_read_returns_at_once(server, ending):
    install_script_door(server.board, f"echo Ready; read; {ending}")
    ada = await enter_door(await server.log_in("Ada"), "Ready")
    await ada.type_and_expect("quit\r", "DOORS")
    assert PROMPT.encode() not in ada.received


async def test_text_after_delete_line_is_shown_while_the_door_waits(server):
    install_script_door(server.board, r"printf '\033[MFeed Bob '; read")
    await enter_door(await server.log_in("Ada"), "Feed Bob")
