"""The choice between DOSBox and DOSBox-X, and the configuration file of each."""

import shutil
from dataclasses import dataclass

from doorserver.hosting.door_config import DosDoor
from doorserver.hosting.sandbox import PROGRAM_SEARCH_PATH

# serial_ports.py replaces <PORT1> and <PORT2>. `rxdelay` is the time in milliseconds for which
# unread input is kept, and 10000 is its maximum.
_NULL_MODEM = "nullmodem server:127.0.0.1 port:<PORT{}> transparent:1 txdelay:0 rxdelay:10000"
_COMMON_CONFIG = """\
[sdl]
usescancodes=false
priority=normal,normal
waitonerror=false
[render]
frameskip=10
scaler=none
[mixer]
nosound=true
rate=8000
[midi]
mpu401=none
mididevice=none
[sblaster]
sbtype=none
oplmode=none
[speaker]
pcspeaker=false
tandy=off
disney=false
[joystick]
joysticktype=none
"""
# `nocachedir` lets a node see the files that another has just created.
_DOSBOX_X_CONFIG = """\
[sdl]
output=surface
showmenu=false
[dosbox]
fastbioslogo=true
startbanner=false
quit warning=false
working directory option=noprompt
nocachedir=true
[dos]
share=true
lfn=false
automount=false
hard drive data rate limit=0
[parallel]
parallel1=disabled
[printer]
printer=false
"""


@dataclass(frozen=True)
class Emulator:
    """A DOS emulator. `name` is its program, its Debian package and its `emulator` setting."""

    name: str
    has_file_locking: bool  # whether share modes and record locks apply between processes
    config_program_path: str  # the DOS path of the built-in CONFIG command
    arguments: tuple[str, ...] = ()
    extra_config: str = ""
    com1_options: str = ""

    def build_config(self, cycles: int, port_count: int, autoexec_lines: list[str]) -> str:
        """Return a configuration file that connects `port_count` serial ports, which is 1 or 2."""
        lines = [
            "[cpu]",
            f"cycles=fixed {cycles}",
            "[serial]",
            f"serial1={_NULL_MODEM.format(1)} {self.com1_options}",
            f"serial2={_NULL_MODEM.format(2) if port_count > 1 else 'disabled'}",
            "[autoexec]",
            *autoexec_lines,
        ]
        return _COMMON_CONFIG + self.extra_config + "".join(f"{line}\n" for line in lines)


# DOSBox 0.74's null modem has a carrier only with `usedtr`.
DOSBOX = Emulator(
    "dosbox", has_file_locking=False, config_program_path="z:\\config.com", com1_options="usedtr:1"
)
DOSBOX_X = Emulator(
    "dosbox-x",
    has_file_locking=True,
    config_program_path="z:\\system\\config.com",
    arguments=("-fastlaunch",),
    extra_config=_DOSBOX_X_CONFIG,
)


def select_emulator(door: DosDoor) -> Emulator:
    """Return the emulator that runs `door`. For "auto", that is DOSBox-X if it is installed."""
    if door.emulator == "auto":
        is_installed = shutil.which(DOSBOX_X.name, path=PROGRAM_SEARCH_PATH) is not None
        return DOSBOX_X if is_installed else DOSBOX
    return DOSBOX_X if door.emulator == DOSBOX_X.name else DOSBOX
