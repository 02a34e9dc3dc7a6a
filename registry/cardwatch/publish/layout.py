"""Where a card and its endpoints lie inside the agent's app, which may hold other agents and sit behind a proxy."""

from collections.abc import Iterable, Sequence
from urllib.parse import unquote

from cardwatch.cards.document import JsonObject
from cardwatch.cards.model import Endpoint
from cardwatch.cards.urls import origin_of, split
from cardwatch.net.addresses import CARD_PATH, card_url
from cardwatch.publish.state import OwnedState


def _home(state: OwnedState) -> str:
    """The address at which `Published` is looked for; empty if none is known."""
    return state.publishing.app or (state.publishing.url and card_url(state.publishing.url))


def _path(url: str) -> str:
    return unquote(split(url).path).rstrip("/")


def _base(path: str) -> str:
    return path.rpartition("/.well-known/" if "/.well-known/" in path else "/")[0]


def _is_within(path: str, base: str) -> bool:
    return f"{path}/".startswith(f"{base}/")


def card_path(state: OwnedState) -> str:
    """As the app sees it."""
    url = state.publishing.url
    return state.app_path or (split(card_url(url)).path if url else CARD_PATH)


def base_path(state: OwnedState) -> str:
    return _base(card_path(state))


def _as_the_app_sees(path: str, state: OwnedState) -> str:
    """A proxy or a mount that changes the beginning of the card's path does the same to the paths beside it."""
    outside, inside = _path(_home(state)).split("/"), card_path(state).split("/")
    while len(outside) > 1 < len(inside) and outside[-1] == inside[-1]:
        del outside[-1], inside[-1]
    prefix = "/".join(outside)
    return "/".join(inside) + path.removeprefix(prefix) if state.app_path and _is_within(path, prefix) else path


def _endpoint_paths(state: OwnedState, endpoints: Iterable[Endpoint]) -> set[str]:
    ours = {origin_of(each) for each in (state.publishing.app, state.publishing.url) if each}
    # The root of another host says nothing of this app's.
    written = [_path(each.url) for each in endpoints if _path(each.url) or origin_of(each.url) in ours]
    return {seen for path in written if _is_within(path, "") for seen in (path, _as_the_app_sees(path, state))}


def shares_an_origin(state: OwnedState, other: OwnedState) -> bool:
    return bool(_home(state) and _home(other)) and origin_of(_home(state)) == origin_of(_home(other))


def places_of(other: OwnedState, endpoints: Iterable[Endpoint], state: OwnedState) -> set[str]:
    """Another agent's endpoints in this one's app, and its base if that lies inside this one's."""
    base = _base(_path(_home(other)))
    below = {_as_the_app_sees(base, state)} if base.startswith(f"{_base(_path(_home(state)))}/") else set()
    return below | _endpoint_paths(state, endpoints)


def coverage(state: OwnedState, endpoints: Sequence[Endpoint], neighbours: Sequence[str]) -> JsonObject:
    """The requests that are this agent's, as `Published` is told them."""
    paths = _endpoint_paths(state, endpoints)
    tenants = {each.tenant for each in endpoints}
    # All below the root would take in every other agent of the app, as would the base of a card at its own endpoint.
    under = paths - {""} | (set() if card_path(state) in paths else {base_path(state) or "/"})
    return {
        "under": sorted(under),
        "at": sorted({f"{path}/{tenant}" for path in paths for tenant in ("", *tenants)}),
        "except": [each for each in neighbours if each and each not in paths],
        "tenants": [] if "" in tenants else sorted(tenants),
    }
