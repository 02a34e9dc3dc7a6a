"""Servers' certificates: when one is overdue for renewal, and which ones OpenSSL has accepted."""

import ssl
import time
from functools import lru_cache
from typing import Any, NamedTuple

from cardwatch.cards.digests import digest_of
from cardwatch.net.policy import LARGEST_FLEET
from cardwatch.times import DAY, HOUR

_LONGEST_NOTICE = 14 * DAY
_LAST_PART_OF_ITS_LIFE = 0.1  # automatic renewals come earlier, also for certificates that live for an hour
_MOST_FOR_AN_ORIGIN = 8  # the servers behind one name may each have their own


class Certificate(NamedTuple):
    overdue_from: float  # if it has not been renewed by then, something is wrong
    expires: float
    digest: str  # its own and that of the root to which OpenSSL traced it, with a space between


def digest_by_openssl(connection: Any) -> str:
    # The chain is public only from Python 3.13.
    chain = [ssl.PEM_cert_to_DER_cert(each.public_bytes()) for each in connection._sslobj.get_verified_chain()]
    return f"{digest_of(chain[0])} {digest_of(chain[-1])}"


def digest_among(vetted: tuple[str, ...], connection: Any) -> str:
    """Empty if the connection's certificate is none of these."""
    own = digest_of(connection.getpeercert(binary_form=True))
    return next((each for each in vetted if each.startswith(own)), "")


def roots_of(vetted: tuple[str, ...]) -> frozenset[str]:
    return frozenset(each.partition(" ")[2] for each in vetted)


@lru_cache(maxsize=LARGEST_FLEET)
def certificate_of(digest: str, not_before: str, not_after: str) -> Certificate:
    until = ssl.cert_time_to_seconds(not_after)
    try:
        since = ssl.cert_time_to_seconds(not_before)
    except ValueError:  # Go writes the year 1 if it is given none
        since = 0
    return Certificate(until - min(_LONGEST_NOTICE, (until - since) * _LAST_PART_OF_ITS_LIFE), until, digest)


class Vetted:
    """rustls lets through a few certificates that callers refuse, so it may only check again what OpenSSL accepted."""

    def __init__(self) -> None:
        self._by_origin: dict[str, tuple[str, ...]] = {}
        self._openssl_until: dict[str, float] = {}

    def add(self, origin: str, digest: str) -> None:
        if digest not in (known := self._by_origin.get(origin, ())):
            if len(self._by_origin) > LARGEST_FLEET:  # a peer can send us to ever new origins
                self._by_origin, self._openssl_until = {}, {}
            self._by_origin[origin] = (digest, *known)[:_MOST_FOR_AN_ORIGIN]

    def leave_to_openssl(self, origin: str) -> None:
        self._openssl_until[origin] = time.monotonic() + HOUR

    def for_rustls(self, origin: str) -> tuple[str, ...]:
        """The digests of the certificates that it may accept."""
        return () if time.monotonic() < self._openssl_until.get(origin, 0) else self._by_origin.get(origin, ())
