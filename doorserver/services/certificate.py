"""Loading of the TLS certificate and private key, with a specific error for each fault."""

import ssl
from pathlib import Path
from typing import NoReturn

from doorserver.utils.errors import RequestError
from doorserver.utils.files import MAX_PEM_FILE_BYTES, read_limited_file


def load_certificate(certificate_path: Path, key_path: Path) -> ssl.SSLContext:
    """Return a server context. Raise `RequestError`, naming the setting, if a file is unusable."""
    for setting, path in (("tls.certificate", certificate_path), ("tls.key", key_path)):
        try:
            read_limited_file(path, MAX_PEM_FILE_BYTES)
        except OSError as error:
            raise RequestError(
                f"{setting} is {path}, which cannot be read: {error.strerror}."
            ) from None

    def reject_passphrase() -> NoReturn:
        raise RequestError(
            f"tls.key is {key_path}, which has a passphrase: `openssl pkey` removes it."
        )

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    try:
        context.load_cert_chain(certificate_path, key_path, reject_passphrase)
    except ssl.SSLError as error:
        raise RequestError(_describe_ssl_error(error, certificate_path, key_path)) from None
    return context


def _describe_ssl_error(error: ssl.SSLError, certificate_path: Path, key_path: Path) -> str:
    """Return a message that names the file that caused `error`, which OpenSSL does not report."""
    if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
        return (
            f"tls.key is {key_path}, which is not the key of the certificate in {certificate_path}."
        )
    if error.reason in ("EE_KEY_TOO_SMALL", "CA_KEY_TOO_SMALL", "CA_MD_TOO_WEAK"):
        return f"tls.certificate is {certificate_path}, which is too weak to use: make a new one."
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_verify_locations(certificate_path)
    except ssl.SSLError:
        return f"tls.certificate is {certificate_path}, which holds no certificate in PEM form."
    return f"tls.key is {key_path}, which holds no private key in PEM form."
