"""Fetching a peer's card or tool list and what it links to, or learning that nothing changed."""

import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from cardwatch.cards.digests import digest_of
from cardwatch.cards.notices import read_notice, with_notice
from cardwatch.cards.urls import origin_of, split
from cardwatch.changes.extended import declares_extended
from cardwatch.changes.snapshot import MCP_SOURCE, Snapshot
from cardwatch.errors import Note
from cardwatch.net.addresses import OLD_CARD_PATH, parse_address, sibling
from cardwatch.net.discovery import Found, copy_age, discover, read_body
from cardwatch.net.failures import FetchError
from cardwatch.net.fetch import Fetcher
from cardwatch.net.links import follow_extended, follow_links
from cardwatch.net.mcp.client import McpClient
from cardwatch.net.policy import Reach
from cardwatch.net.reply import Reply
from cardwatch.store import Store
from cardwatch.store.polls import UNSEEN, Target
from cardwatch.store.settings import load_settings
from cardwatch.watch.pacing import POLLS_UNTIL_DOWN, UNCONDITIONAL_EVERY
from cardwatch.watch.resources import CardLinks, SharedResources
from cardwatch.watch.results import Answer, Fetched, Overdue, Position, Unchanged

Extend = Callable[[Snapshot, Reach], Awaitable[Snapshot]]


def _redirected_to(url: str, reply: Reply) -> str:
    return reply.origin if reply.redirects and origin_of(reply.url) != origin_of(url) else ""


def _has_old_name(url: str) -> bool:
    return split(url).path.endswith(OLD_CARD_PATH)


def is_thorough(target: Target) -> bool:
    """Whether this is one of the occasional polls that take nothing for granted."""
    return (target.polls + 1) % UNCONDITIONAL_EVERY == 0


class CardSource:
    """One fetch of one peer's card. Links checked since `links_since` (monotonic) are not fetched again."""

    def __init__(
        self,
        store: Store,
        fetcher: Fetcher,
        mcp: McpClient,
        resources: SharedResources,
        target: Target,
        links_since: float,
        extend: Extend,
    ) -> None:
        self._store, self._fetcher, self._resources = store, fetcher, resources
        self._target, self._links_since, self._mcp, self._extend = target, links_since, mcp, extend
        self._settings = load_settings(target.stored_settings)
        self._limit = Reach(target.url_limit)

    async def fetch(self, found: Found | None, *, even_if_unchanged: bool) -> Unchanged | Fetched:
        """`found` stands in for the request. Raises FetchError if there is no card."""
        target = self._target
        if target.certificate and target.url and target.certificate_overdue != Overdue.ENDPOINT:
            self._fetcher.recall_certificate(target.url, target.certificate)
        if not found and not target.url:
            found = await discover(
                self._fetcher, parse_address(target.address), self._settings.access, self._limit, self._mcp
            )
        if found := found or await self._at_first_choice():
            return await self._follow(found, "")
        try:
            return await self._at_known_url(even_if_unchanged)
        except FetchError as failure:
            if not (failure.ours or failure.credential):
                with contextlib.suppress(FetchError):
                    return await self._elsewhere(failure)
            raise

    async def _read(self, url: str) -> Found:
        reply = await self._fetcher.get(url, self._settings.access, self._limit)
        return Found(url, self._limit, reply, await read_body(reply.body))

    async def _at_first_choice(self) -> Found | None:
        """The card at the address that clients try first, if we have been reading it from another."""
        target, url = self._target, self._target.first_choice
        if not url and is_thorough(target) and _has_old_name(target.url) and target.url != target.address:
            url = sibling(target.url)
        if url:
            with contextlib.suppress(FetchError):
                return await self._read(url)
        return None

    async def _elsewhere(self, failure: FetchError) -> Fetched:
        """Look under the card's other file name, or ask DNS again if that is how it was found."""
        target, address = self._target, parse_address(self._target.address)
        if failure.gone and (other := sibling(target.url)):
            found = await self._read(other)
            stands_in = target.url == target.address or not _has_old_name(target.url)
        elif target.failures and not failure.withheld and address.domain and origin_of(target.url) != address.origin:
            found = await discover(self._fetcher, address, self._settings.access, self._settings.limit)
            stands_in = origin_of(found.url) == address.origin
        else:
            raise failure
        # Another document may be a leftover, and the real one away only for a deploy.
        other_card = target.revision and digest_of(found.reply.body) != target.digest
        if other_card and target.failures + 1 < POLLS_UNTIL_DOWN:
            raise failure
        return await self._follow(found, target.first_choice or (target.url if stands_in else ""))

    async def _ask(self) -> Reply:
        target, access = self._target, self._settings.access
        if target.source == MCP_SOURCE:
            return await self._mcp.list_tools(target.url, access, self._limit)
        # A 304 proves little: some servers leave the signatures, or all but the version, out of their ETag.
        etag, modified = ("", "") if is_thorough(target) else (target.etag, target.modified)
        reply = await self._fetcher.get(target.url, access, self._limit, etag=etag, modified=modified)
        if reply.status == 304 and _redirected_to(target.url, reply) != target.redirected_to:
            return await self._fetcher.get(target.url, access, self._limit)
        return reply

    async def _at_known_url(self, even_if_unchanged: bool) -> Unchanged | Fetched:
        target, access, reply = self._target, self._settings.access, await self._ask()
        same_source = _redirected_to(target.url, reply) == target.redirected_to
        same_body = target.digest and same_source and (reply.status == 304 or digest_of(reply.body) == target.digest)
        links = None
        if same_body and not even_if_unchanged and self._notice(reply) == target.notice:
            if not target.links:
                return Unchanged(self._answer(reply, {}))
            links = CardLinks(self._resources, access, reply.link_limit)
            # After a fault the card is examined afresh, so that what is still wrong with it is said again.
            if await links.unchanged(target.links, self._links_since) and (links.problems or not target.link_failures):
                return Unchanged(self._answer(reply, links.problems))
        if reply.status == 304:
            reply.body = self._store.revisions.body(target.id, target.revision or 0)
        found = Found(target.url, self._limit, reply, await read_body(reply.body), source=target.source)
        emptied = target.source == MCP_SOURCE and target.revision and not same_body and not found.card.skills
        if emptied and target.failures + 1 < POLLS_UNTIL_DOWN:  # a server or gateway may be starting
            raise FetchError("it lists no tools", answered=True)
        return await self._follow(found, target.first_choice, links)

    async def _follow(self, found: Found, first_choice: str, links: CardLinks | None = None) -> Fetched:
        reply, target, now = found.reply, self._target, time.monotonic()
        digest = target.digest if reply.status == 304 and target.digest else digest_of(reply.body)
        since = self._links_since
        if target.revision and digest != target.digest:  # a new card is never assessed with older copies of its links
            since = max(since, now - reply.seconds - 1)
        links = links or CardLinks(self._resources, self._settings.access, reply.link_limit)
        load = links.loader(since, now)
        linked = await follow_links(found.card, reply.body, reply.url, load, self._settings.jwks, now=self._store.now())
        notice, redirected_to = self._notice(reply), _redirected_to(found.url, reply)
        card = with_notice(found.card, notice)
        public = replace(linked.snapshot, card=card, redirected_to=redirected_to, notice=notice, source=found.source)
        linked.snapshot = await self._extend(public, reply.link_limit)
        linked = await follow_extended(linked, load, self._settings.jwks, now=self._store.now())
        snapshot, problems = linked.snapshot, links.problems
        if linked.schema_problems:
            problems.setdefault("schema-unreachable", Note(linked.schema_problems[0]))
        position = Position(
            url=found.url,
            url_limit=int(found.limit),
            link_limit=int(reply.link_limit),
            digest=digest,
            redirected_to=redirected_to,
            links=links.stored,
            first_choice="" if first_choice == found.url else first_choice,
            notice=notice,
            source=found.source,
            extended=snapshot.extended.digest if snapshot.extended else UNSEEN if declares_extended(card) else "",
        )
        return Fetched(self._answer(reply, problems), position, snapshot, linked.listed_keys)

    def _notice(self, reply: Reply) -> str:
        """A 304 need not repeat the headers."""
        return read_notice(reply.headers) or (self._target.notice if reply.status == 304 else "")

    def _answer(self, reply: Reply, link_problems: dict[str, Note]) -> Answer:
        milliseconds = min(round(reply.seconds * 1000), 99_999)
        age = copy_age(reply, self._target.interval)
        if reply.status == 304:
            etag, modified = self._target.etag, self._target.modified
        else:
            etag, modified = reply.validator("etag"), reply.validator("last-modified")
        overdue = Overdue.CARD if reply.overdue_certificate else Overdue.NONE
        return Answer(milliseconds, etag, modified, link_problems, age, reply.certificate, overdue)
