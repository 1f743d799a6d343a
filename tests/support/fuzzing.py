"""Edge-case values and random mutations, shared by the fuzz tests."""

import json

from doorserver.utils.errors import RequestError

FUZZ_BYTE_FRAGMENTS = [
    b"",
    b"\n",
    b"\0",
    b"\xff\xfe",
    b'"',
    b"[",
    b"[" * 2000,
    b"-",
    b"9" * 5000,
    b"\\ud800",
]
FUZZ_NUMBERS = ["0", "-1", "1.5", "1e999", "2147483648", "9" * 30, "9" * 5000, "true"]
FUZZ_STRINGS = [
    "",
    " ",
    "x" * 5000,
    "\0",
    "\x1b[2J",
    "漢",
    "~nobody",
    "../..",
    "/",
    "::/0",
    "[",
    "[" * 2000,
]
FUZZ_JSON_VALUES = [
    *FUZZ_NUMBERS,
    *map(json.dumps, FUZZ_STRINGS),
    "[]",
    "[[1]]",
    "[1]",
    '["x"]',
    "{}",
]


def mutate_bytes(rng, data):
    """Return `data` with one to three short ranges replaced at random."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(data) + 1)
        data[index : index + rng.randrange(4)] = rng.choice(
            [*FUZZ_BYTE_FRAGMENTS, rng.randbytes(2)]
        )
    return bytes(data)


def classify_parse_result(parse, *args):
    """Return "read" if `parse(*args)` succeeds, or "refused" on a one-line `RequestError`."""
    try:
        parse(*args)
    except RequestError as error:
        assert "\n" not in str(error)
        return "refused"
    return "read"


def split_into_chunks(rng, data):
    """Split `data` at random offsets, to simulate network fragmentation."""
    offsets = sorted({rng.randint(0, len(data)) for _ in range(rng.randrange(6))} | {0})
    chunks = (data[start:end] for start, end in zip(offsets, [*offsets[1:], None], strict=True))
    return [chunk for chunk in chunks if chunk]
