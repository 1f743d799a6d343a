"""Explanations of the usual failures of DOS and sandboxed doors, for `hosted test`."""

import re

from doorserver.hosting.door_config import Door, DosDoor, NativeDoor

_DROP_FILE = r"(?:drop ?file|door\.sys|door32\.sys|dorinfo\w?\.def|doorfile\.sr|chain\.txt)"
_NOT_FOUND = r"(?:not found|missing|(?:unable to|can ?not|can't|could ?not|couldn't|error) \w+)"

# Each table maps a pattern to its hint. The first pattern that matches is used.
_DOS_HINTS = {
    r"(?:cannot|can't) be run in dos|must be run under win|requires microsoft windows": (
        "This is a Windows program. Use the door's DOS or Linux version."
    ),
    r"run-?time error (?:200|207)": "The emulated CPU is too fast for this door. Lower `cycles`.",
    r"run-?time error 0*[23]\b": (
        "The door cannot find a file or directory. Its own directory is C:\\ and its drop file is"
        " in D:\\DROP. Correct its paths with `hosted setup`."
    ),
    rf"{_NOT_FOUND}.*{_DROP_FILE}|{_DROP_FILE}.*{_NOT_FOUND}": (
        "The door cannot find its drop file. Set its drop file path to D:\\DROP, and check"
        " `drop_file`."
    ),
    rf"(?:no|{_NOT_FOUND}.*) fossil|fossil.*(?:not |missing)": (
        "The door found no FOSSIL driver. Remove `fossil` to use the built-in one."
    ),
    r"(?:not enough|insufficient|out of) memory": (
        "The door needs more DOS memory. Remove other resident programs from `command`."
    ),
    r'bad command or filename - "[a-z]:"': (
        'DOSBox-X cannot change the current drive. Use full paths, or set emulator = "dosbox".'
    ),
    r"illegal command|bad command or file ?name": (
        "DOS cannot find a program. Check `command` and the door's batch files."
    ),
}
_SANDBOX_HINTS = {
    r"error while loading shared libraries": (
        "Install the library's package, or add the library's directory to `read`."
    ),
    r"read-only file system": (
        "The sandbox lets a door write only in its own directory. Add other paths to `write`."
    ),
    r"network is unreachable|failure in name resolution|could not resolve": (
        "The sandbox has no network. Set network = true if the door needs one."
    ),
    r"cannot allocate memory|out of memory|memoryerror": "Raise `memory_mb`.",
    r"no such file or directory": (
        "The sandbox hides files outside the door's directory and /usr. Add others to `read`."
    ),
}

UNRESPONSIVE_DOS_DOOR_HINT = (
    "Check with `hosted setup` that it uses COM1 or a FOSSIL and not local mode, and that it reads"
    " its drop file from D:\\DROP. A slow door may need more `cycles`, such as 20000."
)


def find_failure_hint(door: Door, output: str) -> str | None:
    """Return the hint for a known error in `output`, which `door` printed, or None."""
    hints: dict[str, str] = {}
    if isinstance(door, DosDoor):
        hints = _DOS_HINTS
    elif isinstance(door, NativeDoor) and door.sandbox:
        hints = _SANDBOX_HINTS
    for pattern, hint in hints.items():
        if re.search(pattern, output, re.IGNORECASE):
            return hint
    return None
