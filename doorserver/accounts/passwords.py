"""Password validation and Argon2id hashing."""

import unicodedata
from typing import Final

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from doorserver.utils.errors import RequestError

MIN_PASSWORD_LENGTH = 6
MAX_PASSWORD_LENGTH = 128

# OWASP's minimum parameters, about 24 ms per hash. The library's defaults take 200 ms and 64 MiB.
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
# SSH delivers passwords in this form. Using it everywhere lets a password that contains ½ or µ
# match on every transport.
_NORMALIZATION_FORM: Final = "NFKC"


def validate_password(password: str) -> None:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise RequestError(
            f"A password has {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters."
        )
    if not password.isprintable():
        raise RequestError(
            "A password cannot have control characters, as callers cannot type them."
        )


def hash_password(password: str) -> str:
    validate_password(password)
    return _HASHER.hash(unicodedata.normalize(_NORMALIZATION_FORM, password))


def verify_password(password_hash: str, password: str) -> bool:
    """Return whether `password` matches `password_hash`. A malformed hash never matches."""
    try:
        return _HASHER.verify(password_hash, unicodedata.normalize(_NORMALIZATION_FORM, password))
    except (VerificationError, InvalidHashError, UnicodeError):
        return False
