"""Finding a card, or an MCP server's tools, from an address."""

import asyncio
import contextlib
from dataclasses import dataclass, replace

from cardwatch.cards.model import Card, Dialect
from cardwatch.cards.reader import read_card
from cardwatch.cards.urls import host_of, origin_of, split
from cardwatch.changes.snapshot import CARD_SOURCE, MCP_SOURCE
from cardwatch.errors import NotACard
from cardwatch.net.access import Access
from cardwatch.net.addresses import OLD_CARD_PATH, Address, parse_address
from cardwatch.net.failures import NEEDS_CREDENTIALS, NOT_A_CARD, UNREACHABLE, FetchError, own_fault
from cardwatch.net.fetch import Fetcher
from cardwatch.net.mcp.client import McpClient, NotMcp
from cardwatch.net.platforms import way_in
from cardwatch.net.policy import Reach
from cardwatch.net.query_secrets import hide_query_secrets
from cardwatch.net.reply import Body, Reply
from cardwatch.text import shorten
from cardwatch.times import MINUTE, parse_date

_READ_ON_THE_LOOP = 32 * 1024


@dataclass(frozen=True)
class Found:
    url: str  # what to poll
    limit: Reach  # how far inward that URL may point
    reply: Reply
    card: Card
    notes: tuple[str, ...] = ()  # on the way that led here
    source: str = CARD_SOURCE


def copy_age(reply: Reply, interval: float) -> int:
    """The age of a cache's copy in seconds, if it is old enough to hide what a poll should have seen."""
    stated = reply.headers.get("age", "")
    age = int(stated[:9]) if stated.isascii() and stated.isdecimal() else 0
    return age if age > max(interval, MINUTE) else 0


async def read_body(body: bytes) -> Card:
    """A large card is read in a thread, so that other peers are polled on time meanwhile."""
    try:
        return read_card(body) if len(body) < _READ_ON_THE_LOOP else await asyncio.to_thread(read_card, body)
    except NotACard as error:
        cause = body.mask(str(error)) if isinstance(body, Body) else str(error)
        raise FetchError(f"not a card: {cause}", NOT_A_CARD, answered=True, gone=True) from None
    except (OSError, RuntimeError, MemoryError) as error:
        if fault := own_fault(error):
            raise fault from None
        raise


def _is_under(card: Card, address: Address) -> bool:
    return any(f"{split(endpoint.url).path}/".startswith(f"{address.path}/") for endpoint in card.endpoints)


def remarks(found: Found) -> list[str]:
    """What the operator should know about where the card turned up."""
    notes = list(found.notes)
    if found.reply.redirects:
        notes.append("redirected: " + " -> ".join((*found.reply.redirects, found.reply.url)))
    if split(found.url).path.endswith(OLD_CARD_PATH):
        notes.append("the card is served under the old file name, agent.json")
    return list(map(found.reply.credentials.mask, notes))


def _noted(found: Found, *notes: str) -> Found:
    return replace(found, notes=(*found.notes, *filter(None, notes)))


class _Search:
    def __init__(self, fetcher: Fetcher, mcp: McpClient, access: Access) -> None:
        self._fetcher, self._mcp, self._access = fetcher, mcp, access
        self._dead_origins: set[str] = set()
        self._failures: dict[str, FetchError] = {}
        self._hosts_card: Found | None = None  # at the root, though it names no endpoint under the address

    async def _try(self, url: str, limit: Reach) -> Found | None:
        if url in self._failures or origin_of(url) in self._dead_origins:
            return None
        try:
            reply = await self._fetcher.get(url, self._access, limit)
            return Found(url, limit, reply, await read_body(reply.body))
        except FetchError as failure:
            if failure.ours or failure.credential:  # the card may well be here, so no later address may stand in for it
                raise
            self._failures[url] = failure
            if not failure.answered:
                self._dead_origins.add(origin_of(url))
            return None

    async def _tools(self, address: Address, limit: Reach) -> Found | None:
        url = address.url
        if address.names_a_file or address.origin in self._dead_origins:
            return None
        try:
            reply = await self._mcp.list_tools(url, self._access, limit)
            return Found(url, limit, reply, await read_body(reply.body), source=MCP_SOURCE)
        except FetchError as failure:
            if failure.ours or failure.credential:
                raise
            # Many servers forbid any POST, which says nothing about MCP.
            if not isinstance(failure, NotMcp) and not str(failure).startswith("HTTP 403"):
                self._failures[f"MCP at {url}"] = failure
            return None

    async def _first(self, urls: list[str], limit: Reach) -> Found | None:
        for url in urls:
            if found := await self._try(url, limit):
                return found
        return None

    def _withheld(self, urls: list[str]) -> bool:
        return any(url in self._failures and self._failures[url].withheld for url in urls)

    async def at(self, address: Address, limit: Reach, *, or_tools: bool = False) -> Found | None:
        own = address.under_path()
        files = [url for url in own if split(url).path.endswith(".json") or url in address.on_platform()]
        # A GET of an MCP endpoint may open a stream that never ends, so it comes last where the name suggests one.
        like_mcp = or_tools and "mcp" in address.path.lower().split("/")[-2:]
        found = await self._first(files if like_mcp else own, limit)
        if found and (found.url in files or found.card.dialect != Dialect.HOME_MADE):
            return found
        # An API's index page can pass for a thin home-made card, so a real one further on wins.
        index = found
        if found := (index and await self._first(files, limit)) or await self._above(address, limit):
            return found
        if or_tools and (found := await self._tools(address, limit)):
            return found
        return await self._last_resort(address, limit, index or await self._first(own, limit), files)

    async def _above(self, address: Address, limit: Reach) -> Found | None:
        for path in address.above_path():
            if not (found := await self._first(address.well_known(path), limit)):
                continue
            if _is_under(found.card, address):
                return found
            self._failures[found.url] = FetchError(f"another agent's card: it names no endpoint under {address.path}")
            if not path:
                self._hosts_card = found
        return None

    async def _last_resort(self, address: Address, limit: Reach, index: Found | None, files: list[str]) -> Found | None:
        """On a shared host these may be some other agent's, which must not stand in for one that is locked or down."""
        hosts_card, self._hosts_card = self._hosts_card, None
        if self._withheld(files):
            return None
        if (
            hosts_card
            and not index
            and not (address.path.endswith("mcp") and self._withheld([f"MCP at {address.url}"]))
        ):
            doubt = f"this is the host's own card and names no endpoint under {address.path}"
            return _noted(hosts_card, f"{doubt}; check that it is the one you mean")
        return index if index or address.path else await self._at_root(address.at_path("/"), limit)

    async def _at_root(self, url: str, limit: Reach) -> Found | None:
        found = await self._try(url, limit)
        # Many servers forbid their root to everyone, which says nothing about a card.
        if (failure := self._failures.get(url)) and failure.status == NEEDS_CREDENTIALS:
            self._failures[url] = FetchError(str(failure), steps=failure.steps)
        return found

    async def through_dns(self, domain: str, limit: Reach) -> Found | None:
        answers = await self._fetcher.resolver.agents_of(domain)
        self._failures |= {f"DNS {record}": FetchError(outcome) for record, outcome in answers.outcomes.items()}
        if answers.leads:
            # The domain's owner wrote these addresses, not the operator.
            limit = min(limit, *await self._fetcher.reach_of_host(domain)).passed_on
        for lead in answers.leads:
            if (ends := parse_date(lead.ends)) is not None and ends <= self._fetcher.now():
                self._failures[f"DNS {lead.record}"] = FetchError(f"the record ended at {lead.ends}")
                continue
            found = await self.at(parse_address(lead.url), limit)
            if not found and lead.names_no_scheme and await self._may_speak_http(lead.url):
                found = await self.at(parse_address(lead.url.replace("https:", "http:", 1)), limit)
            if found:
                ending = lead.ends and f"its AID record is deprecated from {lead.ends}"
                return _noted(found, f"found through the DNS record {lead.record}", ending)
        return None

    async def _may_speak_http(self, url: str) -> bool:
        """Inside a network a sidecar often adds the TLS. A public host, or a bad certificate, is never downgraded."""
        no_tls = any(origin_of(tried) == origin_of(url) and each.no_tls for tried, each in self._failures.items())
        return no_tls and Reach.PUBLIC not in await self._fetcher.reach_of_host(host_of(url))

    def nothing_found(self, address: Address) -> FetchError:
        statuses = {failure.status for failure in self._failures.values()}
        status = next((each for each in (NEEDS_CREDENTIALS, NOT_A_CARD) if each in statuses), UNREACHABLE)
        alike: dict[tuple[str, str], list[str]] = {}  # one login that is missing is one cause
        for url, failure in self._failures.items():
            alike.setdefault((str(failure), "" if failure.status == NEEDS_CREDENTIALS else url), []).append(url)
        tried = "; ".join(f"{', '.join(shorten(u, 300) for u in urls)} ({cause})" for (cause, _), urls in alike.items())
        advice = "" if status == NEEDS_CREDENTIALS else "; check the address, and that the agent is up"
        steps = tuple(dict.fromkeys(step for failure in self._failures.values() for step in failure.steps))
        if status == NEEDS_CREDENTIALS and not self._access.has_credentials(address.origin):
            steps = (usual,) if (usual := way_in(address.url)) else steps
        return FetchError(
            hide_query_secrets(f"no card found for {address.domain or address.url} ({status}); tried {tried}{advice}"),
            status,
            steps=steps,
            retry_after=max(failure.retry_after for failure in self._failures.values()),
        )


async def discover(
    fetcher: Fetcher, address: Address, access: Access, limit: Reach = Reach.TYPED, mcp: McpClient | None = None
) -> Found:
    """Raises a FetchError that lists each address tried, with its outcome. Only a given `mcp` keeps a session open."""
    async with contextlib.nullcontext(mcp) if mcp else McpClient(fetcher) as client:
        search = _Search(fetcher, client, access)
        announced = await search.through_dns(address.domain, limit) if address.domain else None
        if found := announced or await search.at(address, limit, or_tools=True):
            return found
    raise fetcher.credentials.of(access).masked(search.nothing_found(address))
