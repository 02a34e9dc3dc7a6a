"""A watched peer becomes a card of ours. It stays one agent, with its revisions, its events and the needs on it."""

from dataclasses import replace

from cardwatch.changes.rules import Level
from cardwatch.errors import Do, Refused
from cardwatch.net.addresses import card_url
from cardwatch.publish.addresses import card_places
from cardwatch.store import Store
from cardwatch.store.agents import OWNED, PEER, Agent
from cardwatch.store.alerts import REPLACED
from cardwatch.store.spans import Spans
from cardwatch.system.users import operator
from cardwatch.watch.alert_writer import AlertWriter


def watched_at(store: Store, address: str, name: str) -> Agent | None:
    """The peer whose card is at exactly this address or base. Of several, the one of this name."""
    places = [url for url in card_places(address) if url.startswith(address.rstrip("/").removesuffix(".json"))]
    ids = [id_ for url in (card_url(address), *places) for id_ in store.owned.peers_polled_at(url)]
    peers = [each for each in (*map(store.agents.by_id, ids), store.agents.at_address(address)) if each]
    return min(peers, key=lambda each: each.name != name, default=None)


def adopt(store: Store, peer: Agent, name: str) -> None:
    """Use it in the transaction that first publishes the card."""
    peer, now = store.agents.get(peer.name, PEER), store.now()
    writer = AlertWriter(store, peer, now, operator())
    for alert in writer.open_alerts():
        if alert.change.level == Level.SECURITY and not alert.undone:
            cause = f"{peer.name} has a security alert ({alert.change.summary}), and owning it would vouch for that"
            raise Refused(cause, Do("accept", peer.name))
        writer.close(alert, REPLACED, "it is now a card of ours")
    writer.finish()
    spans = Spans(store.database)
    for state in spans.open_for(peer.id):
        spans.end(peer.id, state, now)
    store.owned.stop_polling(peer.id)
    settings = replace(peer.settings, paused=False).dump()
    store.agents.update(peer.id, name=name, kind=OWNED, settings=settings, baseline=None, approved=None)
    store.agents.update(peer.id, problem="", problem_steps="[]")
