"""Schemas and key sets, polled conditionally and once per URL however many cards share them."""

import asyncio
import hashlib
import time
from typing import NamedTuple

from cardwatch.cards.urls import origin_of
from cardwatch.errors import CardwatchError
from cardwatch.net.access import Access
from cardwatch.net.fetch import Fetcher
from cardwatch.net.links import Link
from cardwatch.net.policy import Reach
from cardwatch.net.snapshots import fetch_link
from cardwatch.store import Store
from cardwatch.watch.pacing import UNCONDITIONAL_EVERY

_LEAST_BETWEEN_REFETCHES = 1.0
_FORGET_AFTER = 3600.0


class LinkState(NamedTuple):
    digest: str  # of the last good body; empty if there never was one
    problem: str


class _Check(NamedTuple):
    started: float
    number: int
    result: "asyncio.Future[LinkState]"


def digest_of(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]


def resource_key(link: Link, access: Access, limit: Reach) -> str:
    """Peers share a copy only if each would have been allowed to fetch it, in the same way."""
    usable = access.at(origin_of(link.url))
    terms = (link.kind, link.url, int(limit), usable.headers, usable.ca, usable.cert)
    return digest_of(ascii(terms).encode())


class SharedResources:
    def __init__(self, store: Store, fetcher: Fetcher) -> None:
        self._store, self._fetcher = store, fetcher
        self._checks: dict[str, _Check] = {}

    async def check(
        self, key: str, link: Link, access: Access, limit: Reach, not_before: float, *, forced: bool = False
    ) -> LinkState:
        """The link's state at `not_before` (monotonic) or later. A forced refetch is spaced out and unconditional."""
        last = self._checks.get(key)
        if forced and last and last.started < not_before:
            await asyncio.sleep(last.started + _LEAST_BETWEEN_REFETCHES - time.monotonic())
            last = self._checks.get(key)
        if last is None or last.started < not_before:
            count = last.number + 1 if last else 1
            conditional = not forced and count % UNCONDITIONAL_EVERY != 0
            result = asyncio.ensure_future(self._fetch(key, link, access, limit, conditional))
            self._checks[key] = last = _Check(time.monotonic(), count, result)
        return await asyncio.shield(last.result)

    async def _fetch(self, key: str, link: Link, access: Access, limit: Reach, conditional: bool) -> LinkState:
        known = etag, digest = self._store.polls.resource(key)
        try:
            fetched = await fetch_link(self._fetcher, link, access, limit, etag if conditional else "")
        except CardwatchError as error:
            return LinkState(digest, access.redact(str(error)))
        if fetched:
            body, etag = fetched
            digest = digest_of(body)
            if (etag, digest) != known:
                await asyncio.to_thread(self._store.polls.save_resource, key, etag, digest, body)
        return LinkState(digest, "")

    def forget_unused(self) -> None:
        cutoff = time.monotonic() - _FORGET_AFTER
        self._checks = {key: check for key, check in self._checks.items() if check.started > cutoff}
