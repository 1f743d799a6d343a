"""The listener for telnet over TLS."""

import logging
import ssl
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from doorserver.services.certificate import load_certificate
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.transports.tcp_listener import accept_connections
from doorserver.transports.telnet import TelnetProtocol
from doorserver.utils.errors import RequestError

log = logging.getLogger(__name__)


def run_listener(connection_manager: ConnectionManager) -> AbstractAsyncContextManager[int]:
    """Return a context manager that accepts TLS calls and yields the port."""
    settings = connection_manager.services.settings
    certificate = ReloadingCertificate(
        settings.resolve_path(settings.tls.certificate), settings.resolve_path(settings.tls.key)
    )
    protocol_factory = partial(TelnetProtocol, connection_manager, "tls", is_encrypted=True)
    return accept_connections(connection_manager, "tls", protocol_factory, certificate.get_context)


class ReloadingCertificate:
    """A certificate that is reloaded when its files change, so renewal needs no restart."""

    def __init__(self, certificate_path: Path, key_path: Path) -> None:
        self._certificate_path = certificate_path
        self._key_path = key_path
        self._loaded_ctimes_ns = self._read_ctimes_ns()
        self._context = load_certificate(certificate_path, key_path)

    def get_context(self) -> ssl.SSLContext:
        """Return the current context. If a reload fails, log it and keep the previous one."""
        ctimes_ns = self._read_ctimes_ns()
        if ctimes_ns != self._loaded_ctimes_ns:
            self._loaded_ctimes_ns = ctimes_ns
            try:
                self._context = load_certificate(self._certificate_path, self._key_path)
            except RequestError as error:
                log.warning("%s The certificate read earlier stays in use.", error)
        return self._context

    def _read_ctimes_ns(self) -> list[int]:
        try:
            return [path.stat().st_ctime_ns for path in (self._certificate_path, self._key_path)]
        except OSError:
            return []
