"""The addresses at which a card of ours is known to be served."""

import socket

from cardwatch.cards.model import Card
from cardwatch.cards.urls import as_ip, host_of, origin_of, split
from cardwatch.net.addresses import card_url, parse_address, sibling, well_known
from cardwatch.publish.state import OwnedState
from cardwatch.store import Store

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_MOST_ENDPOINTS = 8


def _engine_origins(listening: str) -> list[str]:
    url = f"http://{listening}"
    ip, port = as_ip(host_of(url)), split(url).port
    if ip and ip.is_unspecified:
        hosts = [*_LOOPBACK_NAMES, socket.gethostname()]
    elif host_of(url) == "localhost":
        hosts = [*_LOOPBACK_NAMES]
    else:
        hosts = ["localhost"] if listening.rpartition(":")[0] in _LOOPBACK_NAMES else []
    return [origin_of(url), *(origin_of(f"http://{host}:{port}") for host in hosts)]


def card_places(typed: str) -> list[str]:
    """Where an agent's card may be, likeliest first, given the card's address, the agent's base or its endpoint."""
    address = parse_address(typed)
    above = (url for path in address.above_path() for url in address.well_known(path))
    return [*address.under_path(), *above]


def agent_addresses(state: OwnedState, contract: Card) -> list[str]:
    """Where its replicas answer, by the operator's own word: the owned URL, or the endpoints in their file."""
    if state.publishing.app:
        return [state.publishing.app]
    endpoints = [each.url for each in contract.endpoints if split(each.url).scheme in ("http", "https")]
    return list(dict.fromkeys(endpoints))[:_MOST_ENDPOINTS]


def card_addresses(name: str, state: OwnedState, listen: str) -> list[str]:
    """`listen` is the configured address, which counts until an engine has been seen to serve the card."""
    urls = [url for origin in _engine_origins(state.engine or listen) for url in well_known(f"{origin}/{name}")]
    for address in filter(None, (state.publishing.url, state.publishing.app)):
        public = card_url(address)
        spellings = (public, origin_of(public) + split(public).path)
        urls += [url for each in spellings for url in (each, sibling(each)) if url]
    return urls


def owned_at(store: Store, url: str, listen: str) -> str:
    """The name of the card of ours that is served at this address, if there is one."""
    states = store.owned.states().items()
    return next((name for name, each in states if url in card_addresses(name, OwnedState.from_json(each), listen)), "")
