"""TLS contexts: the usual roots, the operator's authorities on top, and a client certificate.

rustls makes a handshake for half of OpenSSL's cost or less, but refuses some servers that callers can reach. So there
is a context for each. OpenSSL reads the files, and rustls trusts only the roots that OpenSSL would.
"""

import contextlib
import os
import ssl
import time
from collections.abc import Iterator
from functools import cached_property, lru_cache
from math import inf

import httpx
import rtls

from cardwatch.net.failures import FetchError, own_fault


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


def _valid_roots(context: ssl.SSLContext) -> Iterator[tuple[bytes, float]]:
    """With the time when each expires. rustls would trust any authority that it is given, and for ever."""
    for facts, root in zip(context.get_ca_certs(), context.get_ca_certs(binary_form=True), strict=True):
        since, until = (ssl.cert_time_to_seconds(str(facts[end])) for end in ("notBefore", "notAfter"))
        if facts["subject"] == facts["issuer"] and since <= time.time() < until:
            yield root, until


class Tls:
    """Call `load_if_changed` before each use."""

    openssl: ssl.SSLContext

    def __init__(self, roots: str, cas: tuple[str, ...], cert: str, key: str) -> None:
        self._roots, self._cas, self._cert, self._key = roots, cas, cert, key
        self._files = tuple(filter(None, (*cas, cert, key)))
        self._stamps: list[object] | None = None
        self._root_expires = inf

    def load_if_changed(self) -> None:
        """Certificates are renewed in place, some of them hourly, while the engine runs on."""
        stamps: list[object] = list(map(_stamp, self._files))
        if stamps != self._stamps or time.time() > self._root_expires:
            self.openssl, self._stamps, self._root_expires = self._for_openssl(), stamps, inf
            vars(self).pop("rustls", None)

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

    @cached_property
    def rustls(self) -> ssl.SSLContext | None:
        """None if it could vouch for no server."""
        roots = dict(_valid_roots(self.openssl))
        self._root_expires = min(roots.values(), default=inf)
        context = rtls.SSLContext(rtls.PROTOCOL_TLS_CLIENT)
        try:
            for root in roots:
                context.load_verify_locations(cadata=root)
            if self._cert:
                context.load_cert_chain(self._cert, self._key or None)
        except (OSError, ValueError):
            return None
        return context if roots else None


shared_tls = lru_cache(maxsize=256)(Tls)
"""Loading the roots takes a while."""
