"""A card or tool list at a URL, read once with all that it links to."""

from dataclasses import replace

from cardwatch.cards.model import Finding
from cardwatch.changes.extended import Extended, declares_extended, with_extended
from cardwatch.changes.snapshot import EXTENDED_SOURCE, Snapshot
from cardwatch.errors import NotACard
from cardwatch.net.access import Access
from cardwatch.net.addresses import Address
from cardwatch.net.discovery import discover
from cardwatch.net.endpoints import EndpointReader, contacts_of
from cardwatch.net.failures import FetchError
from cardwatch.net.fetch import Fetcher
from cardwatch.net.header_lint import header_findings
from cardwatch.net.link_loader import direct_loader
from cardwatch.net.links import Linked, follow_extended, follow_links
from cardwatch.net.policy import Reach
from cardwatch.text import shorten


async def _extended(fetcher: Fetcher, public: Snapshot, access: Access, limit: Reach) -> Snapshot:
    """The public card stays as it is if we hold no credentials for its endpoint."""
    contact = next((each for each in contacts_of(public) if access.has_credentials(each.origin)), None)
    if not (contact and declares_extended(public.card)):
        return public
    try:
        with fetcher.credentials.of(access).masking():
            extended = Extended(await EndpointReader(fetcher, contact, access, limit).extended_card())
            return replace(public, card=with_extended(public.card, extended), source=EXTENDED_SOURCE, extended=extended)
    except (FetchError, NotACard) as error:
        raise FetchError(f"cannot fetch the extended card from {shorten(contact.url, 200)}: {error}") from None


async def read_card_url(
    fetcher: Fetcher, address: Address, access: Access, lint: bool, now: float, *, extended: bool = False
) -> tuple[Linked, list[Finding]]:
    """With `lint`, it also finds the faults in how the card is served."""
    found = await discover(fetcher, address, access)
    reply = found.reply
    load = direct_loader(fetcher, access, reply.link_limit)
    linked = await follow_links(found.card, reply.body, reply.url, load, now=now)
    if extended:
        linked.snapshot = await _extended(fetcher, linked.snapshot, access, reply.link_limit)
        linked = await follow_extended(linked, load, now=now)
    return linked, await header_findings(fetcher, found, access) if lint else []
