"""Finding a card from an address."""

import asyncio
from dataclasses import dataclass

from cardwatch.cards.model import Card, Dialect
from cardwatch.cards.reader import read_card
from cardwatch.cards.urls import origin_of, split
from cardwatch.errors import NotACard
from cardwatch.net.access import Access
from cardwatch.net.addresses import OLD_CARD_PATH, Address
from cardwatch.net.failures import NEEDS_CREDENTIALS, NOT_A_CARD, UNREACHABLE, FetchError
from cardwatch.net.fetch import Fetcher, Reply
from cardwatch.net.policy import Reach

_READ_ON_THE_LOOP = 32 * 1024


@dataclass(frozen=True)
class Found:
    url: str  # what to poll
    limit: Reach  # how far inward that URL may point
    reply: Reply
    card: Card


async def read_body(body: bytes) -> Card:
    """A large card is read in a thread, so that other peers are polled on time meanwhile."""
    try:
        return read_card(body) if len(body) < _READ_ON_THE_LOOP else await asyncio.to_thread(read_card, body)
    except NotACard as error:
        raise FetchError(f"not a card: {error}", NOT_A_CARD, answered=True, gone=True) from None


def _is_under(card: Card, address: Address) -> bool:
    path = split(address.url).path.rstrip("/")
    return any(split(endpoint.url).path.startswith(path) for endpoint in card.endpoints)


def remarks(address: Address, found: Found) -> list[str]:
    """What the operator should know about where the card turned up."""
    notes = []
    if found.reply.redirects:
        notes.append("redirected: " + " -> ".join((*found.reply.redirects, found.reply.url)))
    if found.url.endswith(OLD_CARD_PATH):
        notes.append("the card is served under the old file name, agent.json")
    path = split(address.url).path.strip("/")
    if path and not address.names_a_file and f"/{path}" not in found.url and not _is_under(found.card, address):
        notes.append(
            f"this is the host's own card and names no endpoint under /{path}; check that it is the one you mean"
        )
    return notes


def _nothing_found(address: Address, failures: dict[str, FetchError]) -> FetchError:
    statuses = [failure.status for failure in failures.values()]
    status = next((each for each in (NEEDS_CREDENTIALS, NOT_A_CARD) if each in statuses), UNREACHABLE)
    tried = "; ".join(f"{url} ({failure})" for url, failure in failures.items())
    retry_after = max(failure.retry_after for failure in failures.values())
    return FetchError(
        f"no card found for {address.domain or address.url} ({status}); tried {tried}", status, retry_after=retry_after
    )


class _Search:
    def __init__(self, fetcher: Fetcher, address: Address, access: Access) -> None:
        self._fetcher, self._address, self._access = fetcher, address, access
        self._dead_origins: set[str] = set()
        self.failures: dict[str, FetchError] = {}
        self.doubtful: Found | None = None

    async def through(self, urls: list[str], limit: Reach) -> Found | None:
        for url in urls:
            if url in self.failures or origin_of(url) in self._dead_origins:
                continue
            try:
                reply = await self._fetcher.get(url, self._access, limit)
                found = Found(url, limit, reply, await read_body(reply.body))
            except FetchError as failure:
                self.failures[url] = failure
                if not failure.answered:
                    self._dead_origins.add(origin_of(url))
                continue
            if self._is_another_agents(found):
                break
            # An API's index page can pass for a thin home-made card, so a real one further on wins.
            if found.card.dialect != Dialect.HOME_MADE or url.endswith(".json"):
                return found
            self.doubtful = self.doubtful or found
        return None

    def _is_another_agents(self, found: Found) -> bool:
        """A locked card under the given path is not stood in for by the host's own."""
        locked = [url for url, failure in self.failures.items() if failure.status == NEEDS_CREDENTIALS]
        under_path = any(url.endswith(".json") and not split(url).path.startswith("/.well-known") for url in locked)
        at_root = split(found.url).path.startswith("/.well-known")
        return under_path and at_root and not _is_under(found.card, self._address)


async def discover(fetcher: Fetcher, address: Address, access: Access, limit: Reach = Reach.TYPED) -> Found:
    """Raises a FetchError that lists each address tried, with its outcome."""
    search = _Search(fetcher, address, access)
    if found := await search.through(address.candidates(), limit) or search.doubtful:
        return found
    raise _nothing_found(address, search.failures)
