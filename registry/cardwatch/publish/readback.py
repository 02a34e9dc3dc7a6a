"""Confirming that the world sees what was published."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cardwatch.cards.document import parse_json
from cardwatch.changes.change import change
from cardwatch.errors import NotACard
from cardwatch.net.addresses import CARD_PATH, card_url
from cardwatch.net.failures import FetchError
from cardwatch.net.local import read_from_engine
from cardwatch.publish.publisher import Publisher
from cardwatch.publish.render import content_digest
from cardwatch.publish.state import OwnedState
from cardwatch.store.agents import one_line
from cardwatch.watch.desk import AlertDesk

if TYPE_CHECKING:
    from cardwatch.net.fetch import Fetcher

LIVE, WAITING, UNCONFIRMED, NOT_SERVED = "live", "waiting", "unconfirmed", "not served"
MISSES_UNTIL_ALERT = 3
_ENGINE_PATIENCE = 3.0


@dataclass(frozen=True)
class Sighting:
    """What the public address served: the digest of a card, or why there was none."""

    digest: str = ""
    problem: str = ""
    absent: bool = False


@dataclass(frozen=True)
class Confirmation:
    name: str
    state: str
    detail: str


async def look(fetcher: "Fetcher", url: str) -> Sighting:
    try:
        reply = await fetcher.request("GET", card_url(url), headers={})
        reply.ensure_success()
        return Sighting(content_digest(parse_json(reply.body)))
    except NotACard as error:
        return Sighting(problem=str(error), absent=True)
    except FetchError as error:
        return Sighting(problem=str(error), absent=error.gone)


def engine_serves(publisher: Publisher, name: str, address: str) -> bool:
    """Wait a moment for a running engine to pick the card up."""
    deadline = time.monotonic() + _ENGINE_PATIENCE
    while read_from_engine(address, f"/{name}{CARD_PATH}") != publisher.store.owned.served(name).get(CARD_PATH):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _verdict(name: str, state: OwnedState, engine: str, sighting: Sighting | None) -> tuple[str, str]:
    url, root = state.publishing.url, state.publishing.to
    if state.unwritten:
        return NOT_SERVED, state.live_detail + (f"; the engine at {engine} has it" if engine else "")
    if sighting and sighting.digest == state.recent_digests[-1]:
        return LIVE, card_url(url)
    if not engine and not root:
        return NOT_SERVED, "no engine is serving it; start `cardwatch run`, or give `own` a --to DIR"
    if sighting is None:
        if engine:
            return LIVE, f"http://{engine}/{name}{CARD_PATH}"
        return UNCONFIRMED, f"written to {root}; give `own` a --url to have it read back"
    if sighting.problem:
        return NOT_SERVED if sighting.absent else UNCONFIRMED, f"{card_url(url)}: {sighting.problem}"
    ours = sighting.digest in state.recent_digests
    return WAITING, f"{card_url(url)} serves {'an earlier card of ours' if ours else 'a card that we did not publish'}"


def record_read_back(
    publisher: Publisher, name: str, expected: str, engine: str, sighting: Sighting | None, *, counts: bool
) -> Confirmation:
    """`engine` is the address of an engine that serves the card. Only a read-back that `counts` leads to an alert."""
    _, state = publisher.load(name)
    live, detail = _verdict(name, state, engine, sighting)
    detail = one_line(detail, 500)
    missed = sighting is not None and live != LIVE
    unchanged = (live, detail) == (state.live, state.live_detail) and not (missed and counts)
    if unchanged or state.recent_digests[-1] != expected:  # the latter: published again while we looked
        return Confirmation(name, live, detail)
    with publisher.noting(name) as editing:
        state = editing.state
        replaced = state.live == LIVE and sighting and sighting.digest and sighting.digest not in state.recent_digests
        state.misses = MISSES_UNTIL_ALERT if replaced else state.misses + counts if missed else 0
        state.live = live
        if not state.unwritten:
            state.live_detail = detail
        if not missed or state.misses >= MISSES_UNTIL_ALERT:
            desk = AlertDesk(publisher.store, editing.agent, editing.now)
            differs = change("public-card-differs", "", f"the public card is not the published one: {detail}")
            desk.mirror("public-card-differs", differs if missed else None)
            desk.finish()
    return Confirmation(name, live, detail)
