"""Builders of door archives and profiles for installer tests."""

import io
import struct
import zipfile
import zlib

from doorserver.hosting.door_loader import load_door_catalog

DOS_PROGRAM = b"MZ" + bytes(range(100))
SHELL_PROGRAM = b"#!/bin/sh\necho Ready; read line\n"
FILE_TIME = (1995, 6, 15, 12, 30, 0)
_DOS_FILE_TIME = (1995 - 1980) << 25 | 6 << 21 | 15 << 16 | 12 << 11 | 30 << 5


def build_zip(files):
    """Return a zip of `files` as DOS makes one, with no Unix modes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zip_file:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name, FILE_TIME)
            entry.create_system = 0
            zip_file.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def build_arj(files):
    """Return an uncompressed ARJ archive of `files`."""

    def build_header(name, file_type, data):
        fields = struct.pack(
            "<8B4I3H",
            *(30, 11, 1, 0, 0, 0, file_type, 0),
            *(_DOS_FILE_TIME, len(data), len(data), zlib.crc32(data)),
            *(0, 0x20, 0),
        )
        header = fields + name.encode() + b"\0\0"
        checksum = struct.pack("<IH", zlib.crc32(header), 0)
        return b"\x60\xea" + struct.pack("<H", len(header)) + header + checksum + data

    members = b"".join(build_header(name, 0, data) for name, data in files.items())
    return build_header("DOOR.ARJ", 2, b"") + members + b"\x60\xea\0\0"


def build_lzh(files):
    """Return an uncompressed LZH archive of `files`, with level 0 headers."""
    archive = b""
    for name, data in files.items():
        sizes = (len(data), len(data))
        header = b"-lh0-" + struct.pack("<3I3B", *sizes, _DOS_FILE_TIME, 0x20, 0, len(name))
        header += name.encode() + struct.pack("<H", _compute_crc16(data))
        archive += bytes([len(header), sum(header) & 0xFF]) + header + data
    return archive + b"\0"


def _compute_crc16(data):
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0xA001 if crc & 1 else 0)
    return crc


def add_archive(board, archive_bytes, *options, code="new"):
    """Run `hosted add --yes` on an archive with the contents `archive_bytes`."""
    archive = board.data_dir.parent / "door.archive"
    archive.write_bytes(archive_bytes)
    return board.run_command("hosted", "add", code, archive, "--yes", *options)


def install_archive(board, archive_bytes, *options):
    """Add the archive as the door `new`, assert success, and return the door."""
    result = add_archive(board, archive_bytes, *options)
    assert result.exit_code == 0, result.stderr
    return load_door_catalog(board.installation.settings).doors["new"]


def list_installed_files(board):
    """Return the names in `hosted/`, except the node locks."""
    return sorted({path.name for path in board.data_dir.glob("hosted/*")} - {".nodes"})


def write_profile(board, text, name="mine"):
    path = board.data_dir / "profiles" / f"{name}.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path
