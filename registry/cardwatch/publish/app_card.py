"""Reading the card that an agent of ours serves itself, from behind the one that we publish for it."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from cardwatch.cards.document import parse_json
from cardwatch.cards.reader import read_card
from cardwatch.cards.urls import origin_of
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError, NotACard
from cardwatch.net.access import Access
from cardwatch.net.failures import FetchError
from cardwatch.net.fetch import Fetcher, Reply
from cardwatch.publish.addresses import card_places
from cardwatch.publish.render import is_our_rendering
from cardwatch.publish.sources import Proposal, proposal_of
from cardwatch.publish.state import OwnedState
from cardwatch.store.settings import Settings

SERVED_HEADER, SOURCE_HEADER = "cardwatch-served", "cardwatch-source"
NO_SECRET = "unknown"  # `Published` answers any value with the path that the app saw, unless it has a card to serve
_LONGEST_PATH = 1000


def app_path_in(reply: Reply) -> str:
    """The card's path as the app saw it; empty unless `Published` passed the request on."""
    path = unquote(reply.headers.get("cardwatch-path", ""))
    return path if path.startswith("/") and len(path) <= _LONGEST_PATH else ""


class AppCard:
    """`settings` hold the credentials of an agent that was watched before it was owned."""

    def __init__(self, fetcher: Fetcher, state: OwnedState, settings: Settings, secret: Path | None) -> None:
        self._fetcher, self._state, self._settings, self._secret = fetcher, state, settings, secret

    def _access(self, url: str) -> Access:
        """As a credential, the secret is masked in errors and never follows a redirect to another origin."""
        access = replace(self._settings.access.at(origin_of(url)), origin=origin_of(url))
        return (
            replace(access, headers=(*access.headers, (SOURCE_HEADER, f"file:{self._secret}")))
            if self._secret
            else access
        )

    async def ask(self, url: str) -> Reply:
        """The replica that answers learns the secret, and can then show the engine that it is ours."""
        # A kept connection would always lead to the same replica.
        headers = {SOURCE_HEADER: NO_SECRET, "cache-control": "no-cache", "connection": "close"}
        return await self._fetcher.request("GET", url, self._access(url), headers=headers)

    async def is_wrapped_at(self, url: str) -> bool:
        """Whether `Published` answers there. It is asked without the secret."""
        reply = await AppCard(self._fetcher, self._state, self._settings, None).ask(url)
        return origin_of(reply.url) == origin_of(url) and bool(app_path_in(reply) or SERVED_HEADER in reply.headers)

    async def _read_at(self, url: str) -> Proposal:
        reply = await self.ask(url)
        reply.ensure_success()
        if SERVED_HEADER in reply.headers or is_our_rendering(parse_json(reply.body), self._state):
            raise CardwatchError(
                f"{url} answers with a card that cardwatch published, not the agent's own; "
                "the agent must be reached directly or through `Published`, with an engine running"
            )
        source = Snapshot(read_card(reply.body), reply.body, url)
        return replace(proposal_of(source, self._state.publishing), app_path=app_path_in(reply))

    async def read(self) -> Proposal:
        return await self._read_at(self._state.publishing.source)

    async def find(self) -> Proposal:
        """For an address as a person gives it: the card's own, the agent's base, or its endpoint."""
        failures: list[CardwatchError] = []
        for url in card_places(self._state.publishing.source):
            try:
                return await self._read_at(url)
            except (FetchError, NotACard) as error:
                failures.append(error)
                if isinstance(error, FetchError) and not error.answered:
                    break
        # Most of the places are guesses, so that one has nothing says least.
        telling = min(failures, key=lambda error: isinstance(error, FetchError) and error.gone)
        raise CardwatchError.of([telling.note], f"cannot read a card at {self._state.publishing.source}: ")
