"""Fuzz tests of door files, zip archives, door output and caller input."""

import io
import json
import zipfile
from random import Random

import pytest
from hypothesis import given, strategies as st

from doorserver.hosting.autodetect import detect_door
from doorserver.hosting.conversion import OutputConverter
from doorserver.hosting.door_config import DOOR_CLASSES_BY_KIND
from doorserver.hosting.door_loader import load_door_catalog
from doorserver.hosting.door_run import get_launch_error
from doorserver.hosting.door_transport import OutputRecorder
from doorserver.hosting.key_translation import InputConverter
from doorserver.hosting.runners.dos import DOS_ROW_COUNT, DosScreen
from doorserver.hosting.staging import create_staging_directory
from doorserver.protocols.telnet import TelnetClient
from doorserver.terminal.charsets import Charset
from tests.support.fuzzing import (
    FUZZ_JSON_VALUES,
    FUZZ_STRINGS,
    classify_parse_result,
    mutate_bytes,
)
from tests.support.hosting import create_door_directory, write_door_config
from tests.support.long_run import choose_run_size


def build_default_settings(board, kind):
    if kind == "remote":
        return {"kind": kind, "host": "127.0.0.1", "port": 513, "protocol": "rlogin"}
    directory = str(create_door_directory(board, "any"))
    return {"kind": kind, "directory": directory, "command": ["true"], "sandbox": False}


async def classify_door_file(board):
    """Load and check the door as `hosted list` does, without running it or connecting."""
    settings = board.installation.settings
    doors, errors = load_door_catalog(settings)
    error = errors.get("any") or await get_launch_error(settings, doors["any"]) or ""
    assert "\n" not in error
    return "refused" if error else "read"


@pytest.mark.parametrize("kind", DOOR_CLASSES_BY_KIND)
async def test_mutated_door_file_loads_or_gives_one_line_error(board, kind):
    path = write_door_config(board, "any", **build_default_settings(board, kind))
    rng = Random(1)
    outcomes = set()
    original_bytes = path.read_bytes()
    for _ in range(choose_run_size(60, 5000)):
        path.write_bytes(
            mutate_bytes(rng, original_bytes + b"# A comment, where mutation is harmless.\n")
        )
        outcomes.add(await classify_door_file(board))
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("kind", DOOR_CLASSES_BY_KIND)
async def test_arbitrary_setting_value_loads_or_gives_one_line_error(board, kind):
    values = [
        *FUZZ_JSON_VALUES,
        "nan",
        "1979-05-27",
        *(json.dumps([text]) for text in FUZZ_STRINGS),
    ]
    values += [
        f"{{ {name} = {json.dumps(text)} }}" for text in FUZZ_STRINGS for name in ("A", "PATH")
    ]
    cases = [(key, value) for key in DOOR_CLASSES_BY_KIND[kind].model_fields for value in values]
    outcomes = set()
    for key, value in Random(1).sample(cases, choose_run_size(250, len(cases))):
        path = write_door_config(board, "any", **build_default_settings(board, kind))
        lines = [line for line in path.read_text().splitlines() if not line.startswith(f"{key} ")]
        path.write_text("\n".join([*lines, f"{key} = {value}"]))
        outcomes.add(await classify_door_file(board))
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_mutated_zip_is_extracted_or_leaves_no_directory(board, tmp_path, method):
    zip_buffer = io.BytesIO()
    with zipfile.ZipFile(zip_buffer, "w", method) as zip_file:
        for name in ("game/DOOR.EXE", "game/SETUP.EXE", "game/données"):
            zip_file.writestr(zipfile.ZipInfo(name), "MZ" * 20, method)
    archive = tmp_path / "a.zip"

    def unpack_and_detect():
        with create_staging_directory(board.installation.settings, "a") as staging:
            return detect_door(staging.unpack_door(archive, []), "a")

    rng = Random(1)
    outcomes = set()
    for _ in range(choose_run_size(200, 20_000)):
        data = bytearray(zip_buffer.getvalue())
        data[rng.randrange(len(data))] = rng.choice([0, 0xFF, rng.randrange(256)])
        archive.write_bytes(rng.choice([data, mutate_bytes(rng, data)]))
        outcomes.add(classify_parse_result(unpack_and_detect))
        assert not list((board.data_dir / "hosted").iterdir())
    assert outcomes == {"read", "refused"}


def build_chunk_strategy(*chunks):
    return st.lists(st.sampled_from(chunks) | st.binary(min_size=1, max_size=3), max_size=30)


_OUTPUT_STRATEGY = build_chunk_strategy(
    *(b"\x1b", b"\x1b[", b"\x1b]", b"\x1bP", b"\x1b\\", b"\a", b"\x0e", b"\r\n", b"\t", b"\f"),
    *(b"2", b"99", b";", b"?7", b"?25", b"h", b"l", b"C", b"H", b"J", b"m", b"r", b"s", b"u"),
    *(b"x" * 79, "é".encode(), b"\xff"),
)


@given(
    _OUTPUT_STRATEGY, st.sampled_from(["cp437", "utf-8"]), st.sampled_from(Charset), st.booleans()
)
def test_output_conversion_is_independent_of_chunk_boundaries(
    chunks, encoding, charset, supports_ansi
):
    batch_converter, chunked_converter = (
        OutputConverter(encoding, charset, supports_ansi=supports_ansi) for _ in range(2)
    )
    output = (
        batch_converter.convert_output(b"".join(chunks)) + batch_converter.build_restore_sequence()
    )
    assert (
        b"".join(map(chunked_converter.convert_output, chunks))
        + chunked_converter.build_restore_sequence()
        == output
    )
    assert b"\xff" not in output and (supports_ansi or b"\x1b" not in output)


@given(
    build_chunk_strategy(
        b"\r", b"\n", b"\0", b"\b", b"\x7f", b"\xc3", b"\xa9", b"\xc2\xa0", b"\xff"
    ),
    st.sampled_from(["cp437", "utf-8"]),
    st.booleans(),
)
def test_converted_input_contains_no_iac_or_line_feed(chunks, encoding, is_utf8_input):
    converter = InputConverter(
        encoding, is_utf8_input=is_utf8_input, is_bbs_caller=not is_utf8_input
    )
    assert not {0xFF, 0x0A} & set(b"".join(map(converter.convert_input, chunks)))


class RecordingTransport(bytearray):
    """A `DoorTransport` that accumulates the written bytes."""

    write = bytearray.extend


@given(
    build_chunk_strategy(
        b"\xff", b"\xff\xfa", b"\xff\xf0", b"\xff\xfd", b"\xff\xfb", b"\x18\x01", b"\x1f"
    )
)
def test_telnet_client_is_independent_of_chunk_boundaries(chunks):
    def feed_packets(packets):
        recorder = OutputRecorder()
        transport = RecordingTransport()
        client = TelnetClient(recorder, b"ansi", 24, b"[ABC]Owl")
        client.connection_made(transport)
        for packet in packets:
            client.data_received(packet)
        return recorder.data, transport

    assert feed_packets(chunks) == feed_packets([b"".join(chunks)])


@given(
    build_chunk_strategy(bytes(160), b"\x1b\x07" * 80, b"\x19", b"\xff" * 161),
    st.binary(max_size=20),
)
def test_dos_screen_handles_arbitrary_video_memory_and_keys(chunks, keys):
    screen = DosScreen(viewer := OutputRecorder())
    screen.connection_made(transport := RecordingTransport())
    for chunk in chunks:
        screen.data_received(chunk)
    screen.write(keys)
    lines = screen.text.split("\n")
    assert len(lines) <= DOS_ROW_COUNT and all(
        len(line) <= 80 and line.isprintable() for line in lines
    )
    assert b"\x07" not in viewer.data
    assert len(transport) % 2 == 0  # each key is a character byte and a scan code
