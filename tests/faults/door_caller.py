"""A caller that types into a hosted door until the connection is lost."""

import asyncio
from collections import Counter
from itertools import count

from doorserver.hosting.door_loader import load_door_catalog
from doorserver.hosting.nodes import list_door_occupants
from tests.faults.recording_caller import expect_while_connected, log_in
from tests.support.hosting import install_dos_door, install_script_door

# The script exits if the previous run's lock file exists. Only the server removes that file.
_ECHO_SCRIPT = """
[ -e inuse.flg ] && exit 1
trap '' HUP; : > inuse.flg; echo Ready
while read line; do echo "$line" >> input.log; echo "Heard <$line>"; done
"""
_SCRIPTS_BY_KIND = {
    "saving": f"{_ECHO_SCRIPT} : > SAVED.TXT",
    "unresponsive": f"setsid sleep 999 & {_ECHO_SCRIPT} sleep 999",
}
DOOR_KINDS = (*_SCRIPTS_BY_KIND, "DOS")
_TYPING_INTERVAL_SECONDS = 0.02


class DoorCaller:
    def __init__(self, board, handle):
        self._board = board
        self._handle = handle
        board.ensure_player(handle)
        # By door kind: the sessions in which the door echoed input before the kill.
        self.session_counts = Counter()

    def configure_door(self, kind, sandbox, start_after_arming):
        """Install the door for the next session.

        If `start_after_arming` is true, the door is opened only after the kill trigger is armed.
        """
        self._kind = kind
        self._starts_after_arming = start_after_arming
        self._echoed_lines = []
        self._expects_save_file = kind != "unresponsive" and not start_after_arming
        door_settings = {
            "sandbox": sandbox,
            "grace_seconds": 20 if self._expects_save_file else 0.05,
        }
        if kind == "DOS":
            self._directory = install_dos_door(self._board, "door", **door_settings)
        else:
            door_settings["lock_files"] = ["inuse.flg"]
            self._directory = install_script_door(
                self._board, _SCRIPTS_BY_KIND[kind], "door", **door_settings
            )
        (self._directory / "input.log").write_text("")
        (self._directory / "SAVED.TXT").unlink(missing_ok=True)

    async def play_until_disconnected(self, terminal, wait_until_armed):
        await log_in(terminal, self._handle, "d")
        await expect_while_connected(terminal, "DOORS", " open")
        if self._starts_after_arming:
            await wait_until_armed()
        terminal.type_keys("1")
        await expect_while_connected(terminal, "DOS door" if self._kind == "DOS" else "Ready")
        for number in count():
            if self._kind == "DOS":
                digits = f"{number:03}"
                terminal.type_keys(digits)
                await expect_while_connected(terminal, "".join(f"[{digit}]" for digit in digits))
            else:
                terminal.type_keys(f"{number}\r")
                await expect_while_connected(terminal, f"Heard <{number}>")
                self._echoed_lines.append(str(number))
            if number == 0:
                self.session_counts[self._kind] += 1
                if not self._starts_after_arming:
                    await wait_until_armed()
            await asyncio.sleep(_TYPING_INTERVAL_SECONDS)

    def assert_door_cleaned_up(self):
        """Assert that the door logged each echoed line, had time to save, and freed its node."""
        logged_lines = (self._directory / "input.log").read_text().split()
        assert logged_lines[: len(self._echoed_lines)] == self._echoed_lines
        assert (self._directory / "SAVED.TXT").exists() or not self._expects_save_file
        settings = self._board.installation.settings
        door = load_door_catalog(settings).doors["door"]
        assert not list_door_occupants(settings, self._board.installation.database, door)
