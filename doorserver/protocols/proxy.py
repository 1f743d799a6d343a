"""A parser for the PROXY header, versions 1 and 2, which carries the caller's real address."""

import struct

from proxyprotocol import ProxyProtocolIncompleteError
from proxyprotocol.detect import ProxyProtocolDetect
from proxyprotocol.result import ProxyResult

from doorserver.utils.errors import RequestError

# The longest line that version 1 allows.
MAX_V1_HEADER_BYTES = 107
# Version 2 allows 64 KiB, but real headers are a few hundred bytes with all their extensions.
MAX_V2_HEADER_BYTES = 4096

_VERSION_DETECTOR = ProxyProtocolDetect()


def parse_proxy_header(header: bytes) -> ProxyResult | int:
    """Return the parsed `header` or, if it is incomplete, the byte count that is safe to read next.

    Raise `RequestError` if it is missing, malformed or too long.
    """
    try:
        return _VERSION_DETECTOR.unpack(header)
    except ProxyProtocolIncompleteError as error:
        missing_byte_count = error.want_read.want_bytes  # None for a line of unknown length
    except (ValueError, struct.error):
        # The library's message may quote the bytes, which could be an RLogin secret.
        problem = "malformed" if _VERSION_DETECTOR.is_valid(header) else "missing"
        raise RequestError(f"The PROXY header is {problem}.") from None
    max_header_bytes = MAX_V2_HEADER_BYTES if missing_byte_count else MAX_V1_HEADER_BYTES
    read_size = missing_byte_count or 1
    if len(header) + read_size > max_header_bytes:
        raise RequestError("The PROXY header is too long.")
    return read_size
