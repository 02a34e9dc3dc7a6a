"""The first step of a poll. Whatever a peer is read from, the result is "unchanged" or a snapshot."""

from dataclasses import replace

from cardwatch.net.discovery import Found
from cardwatch.net.fetch import Fetcher
from cardwatch.net.mcp.client import McpClient
from cardwatch.net.reply import Reply
from cardwatch.store import Store
from cardwatch.store.polls import Target
from cardwatch.store.settings import load_settings
from cardwatch.watch.card_source import CardSource
from cardwatch.watch.endpoint_source import ApprovedEndpoints, EndpointSource
from cardwatch.watch.resources import SharedResources
from cardwatch.watch.results import Answer, Fetched, Overdue, Unchanged


def _with_endpoints_certificate(answer: Answer, target: Target, reply: Reply | None) -> Answer:
    """It stands in for the card's if it is overdue, and the first to expire."""
    card = answer.certificate if answer.certificate_overdue else None
    if reply is None:  # an endpoint that has stopped answering may well have let it expire
        certificate, stands_in = None, not card and target.certificate_overdue == Overdue.ENDPOINT
    elif certificate := reply.overdue_certificate:
        stands_in = not card or certificate.expires < card.expires
    else:
        return answer
    return answer._replace(certificate=certificate, certificate_overdue=Overdue.ENDPOINT) if stands_in else answer


class Sources:
    """What the polls of all peers share. Close it before its fetcher."""

    def __init__(self, store: Store, fetcher: Fetcher, *, probe: bool) -> None:
        self._store, self._fetcher, self._endpoints = store, fetcher, ApprovedEndpoints(store)
        self.resources, self.mcp = SharedResources(store, fetcher), McpClient(fetcher)
        self._probes_by_default = probe

    async def fetch(
        self, target: Target, links_since: float, found: Found | None, *, even_if_unchanged: bool
    ) -> Unchanged | Fetched:
        """`found` stands in for the first request. Raises FetchError if there is no card or tool list."""
        endpoint = EndpointSource(self._store, self._fetcher, self._endpoints, target)
        source = CardSource(self._store, self._fetcher, self.mcp, self.resources, target, links_since, endpoint.extend)
        fetched = await source.fetch(found, even_if_unchanged=even_if_unchanged)
        if isinstance(fetched, Unchanged) and target.extended and await endpoint.extended_differs():
            # The public card is asked for again, so that a deploy between the two requests is still one change.
            fetched = await source.fetch(None, even_if_unchanged=True)
        probes = load_settings(target.stored_settings).probe
        probe_failure = await endpoint.probe() if (self._probes_by_default if probes is None else probes) else None
        if not (endpoint.reader or endpoint.extended_failure):
            return fetched
        answer = fetched.answer._replace(extended_failure=endpoint.extended_failure, probe_failure=probe_failure)
        if endpoint.reader:
            answer = _with_endpoints_certificate(answer, target, endpoint.reader.last)
        return replace(fetched, answer=answer)

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.mcp.close()
