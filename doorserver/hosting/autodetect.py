"""Detection of the programs, name and drop file of a door that has no profile."""

import os
import re
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from doorserver.hosting.archive_readers import is_archive
from doorserver.hosting.archives import NATIVE_PROGRAM_SIGNATURES
from doorserver.hosting.door_config import MAX_NAME_LENGTH
from doorserver.hosting.sandbox import find_paths_ignoring_case

_DOS_SUFFIXES = (".exe", ".com", ".bat")
_SETUP_PROGRAM_PATTERN = re.compile("cfg|conf|setup|install|edit")
_UTILITY_PROGRAM_PATTERN = re.compile("local|unpack|util|maint|upgrade|update|attrib|bnu|x00|zip")
_MIN_NAME_SIMILARITY = 0.7
_DESCRIPTION_FILE_NAME = "FILE_ID.DIZ"
_DESCRIPTION_READ_BYTES = 4096
_DOCUMENT_SUFFIXES = (".doc", ".txt", ".1st", ".md", ".now")
_DOCUMENT_READ_BYTES = 256 * 1024
_MAX_DOCUMENT_COUNT = 32
# The drop files that a door of each kind most often reads, in order of preference.
_PREFERRED_DROP_FILES = {
    "dos": ("DOOR.SYS", "DORINFO1.DEF", "CHAIN.TXT", "DOORFILE.SR"),
    "native": ("DOOR32.SYS", "DOOR.SYS", "DORINFO1.DEF", "CHAIN.TXT", "BBSDEV.DRP"),
}
_ESCAPE_SEQUENCE_PATTERN = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Words separated by single spaces, which excludes borders and line art.
_TITLE_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9'.:!,]*(?: [A-Za-z0-9&][A-Za-z0-9'.:!,]*)*")
_VERSION_PATTERN = re.compile(r" (?:v ?\d|ver\b|version\b|\d+\.\d|by\b).*", re.IGNORECASE)


class DetectedDoor(NamedTuple):
    kind: str
    program: str
    setup_program: str
    drop_file: str


def detect_door(directory: Path, code: str) -> DetectedDoor:
    """Infer the kind, main program, setup program and drop file of the door in `directory`.

    The main program is preferably no utility, then named like `code`, then the largest.
    """
    kinds_by_name = find_programs(directory)
    kind = "native" if "native" in kinds_by_name.values() or not kinds_by_name else "dos"
    names = [name for name in kinds_by_name if kinds_by_name[name] == kind]

    def rank_candidate(name: str) -> tuple[bool, bool, int]:
        stem = Path(name).stem.lower()
        matches_code = SequenceMatcher(None, stem, code).ratio() > _MIN_NAME_SIMILARITY
        return not is_utility_program(name), matches_code, (directory / name).stat().st_size

    program = max(names, key=rank_candidate, default="")
    setup_candidates = [
        name for name in names if name != program and _SETUP_PROGRAM_PATTERN.search(name.lower())
    ]
    setup_program = min(setup_candidates, key=lambda name: "install" in name.lower(), default="")
    return DetectedDoor(kind, program, setup_program, _detect_drop_file(directory, kind))


def is_utility_program(name: str) -> bool:
    stem = Path(name).stem.lower()
    return bool(_SETUP_PROGRAM_PATTERN.search(stem) or _UTILITY_PROGRAM_PATTERN.search(stem))


def find_programs(directory: Path) -> dict[str, str]:
    """Return the door kind ("native" or "dos") of each program in `directory`, by file name.

    Self-extracting DOS archives are excluded.
    """
    kinds_by_name = {}
    for path in sorted(directory.glob("*")):
        if path.is_file() and os.access(path, os.R_OK):
            if is_native_program(path):
                kinds_by_name[path.name] = "native"
            elif path.suffix.lower() in _DOS_SUFFIXES and not is_archive(path):
                kinds_by_name[path.name] = "dos"
    return kinds_by_name


def is_native_program(path: Path) -> bool:
    return (
        _read_prefix(path, 4).startswith(NATIVE_PROGRAM_SIGNATURES) and ".so" not in path.suffixes
    )


def read_door_name(directory: Path) -> str:
    """Return the title in the FILE_ID.DIZ of `directory` without its version, or ""."""
    for path in find_paths_ignoring_case(directory, _DESCRIPTION_FILE_NAME):
        text = _read_prefix(path, _DESCRIPTION_READ_BYTES).decode("cp437")
        for match in _TITLE_PATTERN.finditer(_ESCAPE_SEQUENCE_PATTERN.sub("", text)):
            title = _VERSION_PATTERN.sub("", match[0]).rstrip(".:,")
            if re.search("[A-Za-z]{3}", title):
                if len(title) > MAX_NAME_LENGTH:
                    title = title[: MAX_NAME_LENGTH + 1].rsplit(" ", 1)[0][:MAX_NAME_LENGTH]
                return title
    return ""


def _detect_drop_file(directory: Path, kind: str) -> str:
    """Return the first preferred drop file that the door's documents name, else the first."""
    documents = [path for path in directory.glob("*") if path.suffix.lower() in _DOCUMENT_SUFFIXES]
    text = b" ".join(
        _read_prefix(path, _DOCUMENT_READ_BYTES) for path in sorted(documents)[:_MAX_DOCUMENT_COUNT]
    )
    # Documents write DORINFO1.DEF as DORINFOx.DEF or DORINFO#.DEF.
    text = re.sub(rb"DORINFO.?\.DEF", b"DORINFO1.DEF", text.upper())
    candidates = _PREFERRED_DROP_FILES[kind]
    return next((name for name in candidates if name.encode() in text), candidates[0])


def _read_prefix(path: Path, max_bytes: int) -> bytes:
    """Return the first `max_bytes` of `path`, or nothing unless it is a readable regular file."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as file:
        return file.read(max_bytes)
