import json
import os
import random
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from doorserver.protocols.drop_files.kinds import parse_socket_handle
from doorserver.protocols.drop_files.parser import redact_private_lines
from doorserver.terminal.charsets import Charset
from doorserver.utils.errors import RequestError
from tests.support.drop_files import read_drop_file
from tests.support.long_run import choose_run_size

SAMPLES_DIRECTORY = Path(__file__).parent / "drop_file_samples"
EXPECTED_RESULTS = json.loads((SAMPLES_DIRECTORY / "expected.json").read_text(encoding="utf-8"))
VALID_SAMPLES = [name for name, result in EXPECTED_RESULTS.items() if "error" not in result]
NOW = datetime(2027, 3, 9, 20, tzinfo=UTC)


def parse_file(path, **options):
    return read_drop_file(path, now=NOW, **options)


@pytest.fixture
def edited_sample_factory(tmp_path):
    def write_edited_sample(sample, changes):
        lines = (SAMPLES_DIRECTORY / sample).read_bytes().split(b"\n")
        for line_number, line in changes.items():
            lines[line_number - 1] = line
        path = tmp_path / Path(sample).name
        path.write_bytes(b"\n".join(lines))
        return path

    return write_edited_sample


@pytest.mark.parametrize("sample", VALID_SAMPLES)
def test_valid_sample_parses_by_file_and_by_directory(sample):
    drop_file = parse_file(SAMPLES_DIRECTORY / sample)
    assert EXPECTED_RESULTS[sample] == {
        "alias": drop_file.alias,
        "user_number": drop_file.user_number,
        "minutes_left": drop_file.time_left and drop_file.time_left / timedelta(minutes=1),
        "ansi": drop_file.ansi,
    }
    assert parse_socket_handle(sample, (SAMPLES_DIRECTORY / sample).read_bytes()) is None
    assert parse_file((SAMPLES_DIRECTORY / sample).parent) == drop_file


def test_truncated_file_error_reports_line_count():
    with pytest.raises(RequestError, match=r"DOOR32\.SYS is truncated: it has 4 of 11 lines"):
        parse_file(SAMPLES_DIRECTORY / "cut-short")


@pytest.mark.parametrize(
    ("sample", "changes", "field", "expected"),
    [
        ("stdio-lf/DOOR32.SYS", {}, "charset", Charset.CP437),
        ("no-ansi/door32.sys", {}, "charset", Charset.ASCII),
        ("utf8/BBSDEV.DRP", {}, "charset", Charset.UTF8),
        ("utf8/BBSDEV.DRP", {12: b"IBM437"}, "charset", Charset.CP437),
        ("stdio-lf/DOOR32.SYS", {4: b"WWIV 5.8", 9: b"1800"}, "time_left", timedelta(minutes=30)),
        ("stdio-lf/DOOR32.SYS", {4: b"WWIV Fan Club"}, "time_left", timedelta(minutes=45)),
        ("stdio-lf/DOOR32.SYS", {5: b"999999"}, "user_number", None),
        ("full/DOOR.SYS", {20: b"NG", 39: b"Y"}, "ansi", True),
        ("full/DOOR.SYS", {20: b"NG"}, "ansi", False),
        ("full/DOOR.SYS", {20: b"7E", 39: b"Y"}, "ansi", False),
        *(
            ("stdio-lf/DOOR32.SYS", {7: alias.encode()}, "alias", alias)
            for alias in ("Agent #9", "-=Ace=-", "O'Brien", ";-)", "#1 Fan", 'Al "Ace" Ray', "1337")
        ),
        ("stdio-lf/DOOR32.SYS", {1: b"2", 2: b"5"}, "socket_handle", 5),
        ("stdio-lf/DOOR32.SYS", {1: b"1", 2: b"5"}, "socket_handle", None),
        ("utf8/BBSDEV.DRP", {2: b"socket", 3: b"5"}, "socket_handle", 5),
        ("utf8/BBSDEV.DRP", {11: b"2027-03-09T20:30:00Z"}, "time_left", timedelta(minutes=30)),
        ("utf8/BBSDEV.DRP", {11: b"2027-03-09T19:30:00Z"}, "time_left", timedelta()),
        ("stdio-lf/DOOR32.SYS", {9: b"-3"}, "time_left", timedelta()),
        ("stdio-lf/DOOR32.SYS", {5: b"0"}, "user_number", None),
        ("stdio-lf/DOOR32.SYS", {5: b" 012"}, "user_number", "12"),
        ("stdio-lf/DOOR32.SYS", {7: b""}, "alias", "Test Caller"),
        ("stdio-lf/DOOR32.SYS", {7: "Renée".encode()}, "alias", "Renée"),
    ],
)
def test_edited_line_sets_expected_field(edited_sample_factory, sample, changes, field, expected):
    path = edited_sample_factory(sample, changes)
    drop_file = parse_file(path)
    handle = parse_socket_handle(sample, path.read_bytes())
    assert (vars(drop_file) | {"charset": drop_file.charset, "socket_handle": handle})[
        field
    ] == expected


def test_alias_line_option_selects_the_alias():
    assert parse_file(SAMPLES_DIRECTORY / "full", alias_line=10).alias == "Test Caller"
    with pytest.raises(RequestError, match="Line 36"):
        parse_file(SAMPLES_DIRECTORY / "short", alias_line=36)


@pytest.mark.parametrize(
    ("sample", "line"),
    [
        ("full/DOOR.SYS", 19),
        ("stdio-lf/DOOR32.SYS", 5),
        *(("utf8/BBSDEV.DRP", line_number) for line_number in (1, 2, 11)),
    ],
)
def test_invalid_line_error_gives_line_number_without_contents(edited_sample_factory, sample, line):
    with pytest.raises(RequestError, match=f"Line {line} .*{Path(sample).name}") as error:
        parse_file(edited_sample_factory(sample, {line: b"NOT-FOR-LOGS"}))
    assert "NOT-FOR-LOGS" not in str(error.value)


def test_missing_misnamed_or_oversized_file_is_rejected(tmp_path):
    with pytest.raises(RequestError, match="holds no drop file"):
        parse_file(tmp_path)
    with pytest.raises(RequestError, match="There is no drop file"):
        parse_file(tmp_path / "DOOR.SYS")
    for name, size, cause in [("notes.txt", 9, "drop file name"), ("DOOR.SYS", 99_999, "too big")]:
        (tmp_path / name).write_bytes(b"\n" * size)
        with pytest.raises(RequestError, match=cause):
            parse_file(tmp_path / name)


def test_directory_selects_preferred_format_unless_it_is_stale(tmp_path):
    for sample in ("full/DOOR.SYS", "stdio-lf/DOOR32.SYS"):
        os.utime(shutil.copy(SAMPLES_DIRECTORY / sample, tmp_path), (1000, 1000))
    assert parse_file(tmp_path).alias == "Night Owl"
    os.utime(tmp_path / "DOOR.SYS", (2000, 2000))
    assert parse_file(tmp_path).alias == "Card Shark"


def test_future_dated_file_is_used_only_if_no_other_exists(tmp_path):
    os.utime(shutil.copy(SAMPLES_DIRECTORY / "stdio-lf/DOOR32.SYS", tmp_path), (2**32, 2**32))
    assert parse_file(tmp_path).alias == "Night Owl"
    shutil.copy(SAMPLES_DIRECTORY / "full/DOOR.SYS", tmp_path)
    assert parse_file(tmp_path).alias == "Card Shark"


def test_files_of_two_nodes_in_one_directory_are_rejected(tmp_path):
    for node in "12":
        shutil.copy(SAMPLES_DIRECTORY / "two-names/DORINFO1.DEF", tmp_path / f"DORINFO{node}.DEF")
    with pytest.raises(RequestError, match=r"DORINFO1\.DEF and DORINFO2\.DEF"):
        parse_file(tmp_path)


def test_corrupted_file_is_parsed_or_rejected_without_quoting_contents(tmp_path):
    rng = random.Random(1)
    outcomes = set()
    fragments = [b"", b"\n", b"9" * 9, b"9" * 5000, b"-", b"\x1b", b"\0", b"0001-01-01T00:00+23:00"]
    for _ in range(choose_run_size(2000, 100_000)):
        sample = SAMPLES_DIRECTORY / rng.choice(VALID_SAMPLES)
        data = bytearray(sample.read_bytes())
        for _ in range(rng.randint(1, 3)):
            index = rng.randrange(len(data))
            data[index : index + rng.randrange(4)] = rng.choice([*fragments, rng.randbytes(2)])
        (tmp_path / sample.name).write_bytes(data)
        try:
            drop_file = parse_file(tmp_path / sample.name)
        except RequestError as error:
            outcomes.add("refused")
            assert sample.name in str(error)
            assert "FOR-LOGS" not in str(error)
        else:
            outcomes.add("read")
            assert drop_file.alias.strip() and drop_file.alias.isprintable()
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("line_end", [b"\r", b"\r\r\n"])
def test_unusual_line_endings_parse_like_crlf(tmp_path, line_end):
    data = (SAMPLES_DIRECTORY / "full/DOOR.SYS").read_bytes()
    (tmp_path / "DOOR.SYS").write_bytes(data.replace(b"\r\n", line_end))
    assert parse_file(tmp_path) == parse_file(SAMPLES_DIRECTORY / "full")


def read_sample_lines(sample):
    return (SAMPLES_DIRECTORY / sample).read_bytes().splitlines()


def write_sample(tmp_path, sample, lines):
    path = tmp_path / Path(sample).name
    path.write_bytes(b"".join(line + b"\r\n" for line in lines))
    return path


@pytest.mark.parametrize("sample", ["stdio-lf/DOOR32.SYS", "full/DOOR.SYS", "utf8/BBSDEV.DRP"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: [b"", b"# for testing", *lines, b"", b"the end"],
        lambda lines: [part for line in lines for part in (line, b"")],
        lambda lines: [b'"%s"' % line for line in lines],
        lambda lines: [
            line.ljust(24) + b"; line %d" % line_number for line_number, line in enumerate(lines, 1)
        ],
        lambda lines: [b"\t " + line + b" " for line in lines],
    ],
    ids=["notes", "double-spaced", "quoted", "comments", "indented"],
)
def test_manually_edited_file_parses_like_the_original(tmp_path, sample, edit):
    path = write_sample(tmp_path, sample, edit(read_sample_lines(sample)))
    assert parse_file(path) == parse_file(SAMPLES_DIRECTORY / sample)


@pytest.mark.parametrize("sample", VALID_SAMPLES)
def test_inserted_or_removed_line_never_changes_the_identity(tmp_path, sample):
    lines = read_sample_lines(sample)
    expected = parse_file(SAMPLES_DIRECTORY / sample)
    for index in range(len(lines)):
        for replacement_lines in ([b"stray text", lines[index]], [b"", lines[index]], []):
            try:
                drop_file = parse_file(
                    write_sample(
                        tmp_path,
                        sample,
                        [*lines[:index], *replacement_lines, *lines[index + 1 :], b""],
                    )
                )
            except RequestError as error:
                assert re.search(r"Line \d+ of|truncated", str(error))
            else:
                # This sample's alias line is empty, so text inserted there is a valid alias.
                is_alias_inserted = (sample, index + 1) == ("padded/DOOR.SYS", 36)
                assert drop_file.alias == expected.alias or is_alias_inserted, (
                    index + 1,
                    replacement_lines,
                )
                assert drop_file.user_number in (expected.user_number, None), (
                    index + 1,
                    replacement_lines,
                )


@pytest.mark.parametrize(
    "name", [b"Owl ; the alias", b"Owl\t(me)", b'"Owl"', b"Alias: Owl", b"# your name here"]
)
def test_annotated_name_in_unannotated_file_is_rejected(edited_sample_factory, name):
    with pytest.raises(RequestError, match=r"Line 7 .* alone"):
        parse_file(edited_sample_factory("stdio-lf/DOOR32.SYS", {7: name}))


@pytest.mark.parametrize("sample", VALID_SAMPLES)
def test_redacted_file_parses_the_same_without_private_data(tmp_path, sample):
    data = redact_private_lines(sample, (SAMPLES_DIRECTORY / sample).read_bytes())
    (tmp_path / Path(sample).name).write_bytes(data)
    assert parse_file(tmp_path) == parse_file(SAMPLES_DIRECTORY / sample)
    assert not re.search(rb"NOT-FOR-LOGS|555-|01/01/80|Nowhere", data)


def test_forged_annotations_cannot_impersonate_another_caller(edited_sample_factory):
    forged_lines = {line: b'"%d"' % (7000 + line) for line in (11, 12, 13, 14)}
    with pytest.raises(RequestError, match=r"Line 36 .* alone"):
        parse_file(edited_sample_factory("full/DOOR.SYS", forged_lines | {36: b'"Owl"'}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_socket_handle_is_parsed_from_unicode_file(encoding):
    assert parse_socket_handle("DOOR32.SYS", "2\r\n5\r\n38400\r\n".encode(encoding)) == 5
