"""Fetching our own cards back, from the engine and from their public addresses."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from cardwatch.cards.document import Json, parse_json
from cardwatch.cards.reader import read_document
from cardwatch.cards.urls import origin_of
from cardwatch.errors import CardwatchError, NotACard
from cardwatch.net.access import Access
from cardwatch.net.addresses import CARD_PATH, KEYS_PATH
from cardwatch.net.failures import FetchError
from cardwatch.net.fetch import Fetcher
from cardwatch.publish.app_card import NO_SECRET, SERVED_HEADER, SOURCE_HEADER, app_path_in
from cardwatch.publish.readback import Sighting
from cardwatch.publish.render import content_digest, is_our_rendering, keys_url, public_card_url
from cardwatch.publish.site import FRESH
from cardwatch.publish.state import OwnedState

_TIME_LIMIT = 5.0
_ENGINE_TIME_LIMIT = 3.0


class EngineFetcher(Fetcher):
    """Our engine is on this machine, where a proxy could not reach it."""

    def __init__(self) -> None:
        super().__init__(direct=True)

    async def card(self, address: str, name: str) -> bytes | None:
        """The card that the engine listening at this address serves now, if it answers."""
        host, _, port = address.rpartition(":")
        host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
        with suppress(CardwatchError, TimeoutError):
            async with asyncio.timeout(_ENGINE_TIME_LIMIT):  # this includes the wait behind other cards
                return (await self.get(f"http://{host}:{port}/{name}{CARD_PATH}?{FRESH.decode()}")).body
        return None


async def _fetch(fetcher: Fetcher, url: str) -> Json:
    reply = await fetcher.request("GET", url, headers={}, time_limit=_TIME_LIMIT)
    reply.ensure_success()
    return parse_json(reply.body)


async def _finds_keys(fetcher: Fetcher, state: OwnedState) -> bool:
    from cardwatch.trust.jws import read_key_set

    for url in dict.fromkeys((keys_url(state), origin_of(state.public_url) + KEYS_PATH)):
        with suppress(CardwatchError):
            # Most verifiers take the first key with an id, which may be one of the app's own.
            first = {key.kid: key.thumbprint for key in reversed(read_key_set(await _fetch(fetcher, url)))}
            if any(first.get(key.kid) == key.thumbprint for key in state.keys):
                return True
    return False


async def at_public_address(fetcher: Fetcher, state: OwnedState, access: Access, more_looks: int) -> Sighting:
    """Through any cache on the way, as a caller would. Only then is a `Published` there asked what path it saw.

    The current card is looked for again, in case another replica serves another.
    """
    sighting = await _look(fetcher, state, access, {})
    for _ in range(more_looks if sighting.digest == state.recent_digests[-1] else 0):
        again = await _look(fetcher, state, access, {"connection": "close"})  # a kept one leads to the same replica
        if again.digest != sighting.digest:
            sighting = again if again.digest or again.absent else sighting
            break
    if state.keys and sighting.digest == state.recent_digests[-1]:
        sighting = replace(sighting, keyless=not await _finds_keys(fetcher, state))
    settled = sighting.ours or (state.publishing.to and sighting.digest == state.recent_digests[-1])
    if settled or not (sighting.digest or sighting.absent):
        return sighting
    return replace(sighting, app_path=(await _look(fetcher, state, access, {SOURCE_HEADER: NO_SECRET})).app_path)


async def _look(fetcher: Fetcher, state: OwnedState, access: Access, headers: dict[str, str]) -> Sighting:
    app_path = ""
    try:
        reply = await fetcher.request("GET", public_card_url(state), access, headers=headers, time_limit=_TIME_LIMIT)
        app_path = app_path_in(reply)
        reply.ensure_success()
        document = parse_json(reply.body)
        if (digest := content_digest(document)) not in state.recent_digests:
            read_document(document)  # an error page in JSON is no card that is worth waiting for
    except NotACard as error:
        return Sighting(problem=str(error), absent=True, app_path=app_path)
    except CardwatchError as error:
        return Sighting(
            problem=str(error),
            steps=error.steps,
            absent=isinstance(error, FetchError) and error.gone,
            app_path=app_path,
        )
    ours = SERVED_HEADER in reply.headers or is_our_rendering(document, state)
    return Sighting(digest, ours=ours, app_path=app_path)
