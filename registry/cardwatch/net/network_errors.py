"""Putting the errors of the network libraries into words."""

import os
import socket
import ssl

import aiohttp
import httpx

from cardwatch.errors import Give
from cardwatch.net.failures import FetchError, NameServerError
from cardwatch.net.routes import Route
from cardwatch.text import shorten

NETWORK_ERRORS = (
    httpx.HTTPError,
    httpx.InvalidURL,
    MemoryError,
    aiohttp.ClientError,
    aiohttp.http.HttpProcessingError,
    OSError,
    ValueError,
)
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")
_WHOEVER_ISSUED_IT = (9, 10, 62, 64)  # not yet valid, expired, for another name, for another IP address
_GIVE_CA = Give("ca", "FILE", "for a private CA")
_GIVE_CERT = Give("cert", "FILE", "if it wants a certificate")


def explain(error: BaseException, route: Route) -> FetchError:
    host = f"{route.place} through the proxy" if route.proxy else route.place
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, FetchError):
            return cause
        # aiohttp's wrappers subclass the errors of ssl, but have none of their members.
        if isinstance(cause, aiohttp.ClientSSLError) and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, ssl.SSLCertVerificationError):
            steps = () if cause.verify_code in _WHOEVER_ISSUED_IT else (_GIVE_CA,)
            return FetchError(f"certificate error: {cause.verify_message}", steps=steps)
        if isinstance(cause, ssl.SSLError):
            if cause.reason in _NOT_TLS:
                return FetchError(f"TLS failed ({cause.reason}); it may speak plain http; try http://", no_tls=True)
            return FetchError(f"TLS failed ({cause.reason})", steps=(_GIVE_CERT,))
        if isinstance(cause, NameServerError):
            return FetchError(f"cannot look up {host}: {cause}")
        if isinstance(cause, socket.gaierror):
            name = "the proxy's name" if route.proxy else f"the name {route.host}"
            return FetchError(f"{name} does not resolve; check its spelling")
        if isinstance(cause, aiohttp.ClientHttpProxyError):  # its own text holds the proxy's URL, password and all
            return FetchError(f"the proxy answered HTTP {cause.status}")
        if isinstance(cause, OSError) and cause.errno and not cause.__cause__:
            return FetchError(f"cannot connect to {host}: {os.strerror(cause.errno).lower()}")
        error, cause = cause, cause.__cause__
    detail = shorten(" ".join(str(getattr(error, "message", error)).split()) or type(error).__name__, 160)
    return FetchError(f"the exchange with {host} failed: {detail}", answered=True)
