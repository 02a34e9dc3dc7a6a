"""TLS contexts: the usual roots, the operator's authorities on top, and a client certificate.

rustls makes a handshake for half of OpenSSL's cost or less, but refuses some servers that callers can reach. So there
is a context for each. OpenSSL reads the files, and rustls is given only roots that OpenSSL has.
"""

import contextlib
import os
import ssl
import time
from collections.abc import Iterator
from functools import lru_cache

import httpx
import rtls

from cardwatch.cards.digests import digest_of
from cardwatch.net.failures import FetchError, own_fault

_RECORD = 16 * 1024
_LOOK_AGAIN = 10.0  # OpenSSL lists a root from SSL_CERT_DIR only once it has used it


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        unusable = "it is not PEM, or its key is missing, encrypted or another certificate's"
        cause = unusable if isinstance(error, ssl.SSLError) else error.strerror
        raise own_fault(error) or FetchError(f"cannot use the certificate file {path}: {cause}") from None


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


class RustlsObject(rtls.SSLObject):
    def read(self, n: int = _RECORD, buffer: bytearray | None = None) -> bytes | int:
        """It clears as much memory as is asked for, and the event loop asks for 256 KiB."""
        return super().read(min(n, _RECORD), buffer)


class Tls:
    """Call `load_if_changed` before each use."""

    openssl: ssl.SSLContext

    def __init__(self, roots: str, cas: tuple[str, ...], cert: str, key: str) -> None:
        self._roots, self._cas, self._cert, self._key = roots, cas, cert, key
        self._files = tuple(filter(None, (*cas, cert, key)))
        self._stamps: list[object] | None = None
        self._rustls: dict[frozenset[str], tuple[rtls.SSLContext | None, float]] = {}

    def load_if_changed(self) -> None:
        """Certificates are renewed in place, some of them hourly, while the engine runs on."""
        stamps: list[object] = list(map(_stamp, self._files))
        if stamps != self._stamps:
            self.openssl, self._stamps, self._rustls = self._for_openssl(), stamps, {}

    def _for_openssl(self) -> ssl.SSLContext:
        with _reading(self._roots):
            context = ssl.create_default_context(cafile=self._roots) if self._roots else httpx.create_ssl_context()
        for ca in self._cas:
            with _reading(ca):
                context.load_verify_locations(ca)
        if self._cert:
            with _reading(self._cert):
                context.load_cert_chain(self._cert, self._key or None, password="")
        return context

    def rustls(self, roots: frozenset[str]) -> rtls.SSLContext | None:
        """Trusting only the roots with these digests, since it copies them all for each connection."""
        if self._cert:  # only OpenSSL completes its chain, and a server may answer differently without saying why
            return None
        context, until = self._rustls.get(roots, (None, 0.0))
        if time.time() >= until:
            context, _ = self._rustls[roots] = self._for_rustls(roots)
        return context

    def _for_rustls(self, roots: frozenset[str]) -> tuple[rtls.SSLContext | None, float]:
        """With the time until which it holds, since rustls takes no notice when a root expires."""
        context, ends = rtls.SSLContext(rtls.PROTOCOL_TLS_CLIENT), []
        with contextlib.suppress(OSError, ValueError):
            for facts, root in zip(self.openssl.get_ca_certs(), self.openssl.get_ca_certs(True), strict=True):
                if digest_of(root) in roots and (end := ssl.cert_time_to_seconds(str(facts["notAfter"]))) > time.time():
                    context.load_verify_locations(cadata=root)
                    ends.append(end)
            if ends:
                return context, min(ends)
        return None, time.time() + _LOOK_AGAIN


shared_tls = lru_cache(maxsize=256)(Tls)
"""Loading the roots takes a while."""
