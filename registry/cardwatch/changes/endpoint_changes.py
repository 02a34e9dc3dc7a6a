"""Endpoints that went, moved or lost a way to be called. Who is behind a new one is for `destination_changes`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cardwatch.cards.destinations import STANDARD_BINDINGS
from cardwatch.cards.document import JsonObject, child_path
from cardwatch.cards.model import Card, Dialect, Endpoint
from cardwatch.cards.targets import is_relative
from cardwatch.cards.urls import is_http, join, normalise
from cardwatch.changes.change import Change, change
from cardwatch.changes.drain_changes import drained_alike, endpoint_path
from cardwatch.text import listing

_MOST_COMPARED = 64


def _facts(endpoint: Endpoint) -> JsonObject:
    tenant = {"tenant": endpoint.tenant} if endpoint.tenant else {}
    return {"url": endpoint.url, "binding": endpoint.binding, "protocol": endpoint.protocol_version, **tenant}


def _same_protocol(old: str, new: str) -> bool:
    """0.3 kept the methods of 0.2. The way back is a loss, since the 1.0 Python SDK takes no endpoint below 0.3."""
    return not old or not new or old == new or (old, new) == ("0.2", "0.3")


def _same_binding(old: str, new: str) -> bool:
    return not old or not new or old.lower() == new.lower()


def _what_was_lost(old: Endpoint, there: list[Endpoint]) -> tuple[str, str, str, Endpoint] | None:
    """The rule, path suffix, summary and successor for an endpoint whose URL is still listed, unless it still works."""
    bound = [each for each in there if _same_binding(old.binding, each.binding)]
    if not bound:
        standard = old.binding in STANDARD_BINDINGS and any(each.binding in STANDARD_BINDINGS for each in there)
        summary = f"{old.url} went from {old.binding} to {there[0].binding}"
        return "binding-removed" if standard else "protocol-unclear", old.binding, summary, there[0]
    tenanted = [each for each in bound if each.tenant == old.tenant]
    if not tenanted:
        summary = f"the tenant at {old.url} went from '{old.tenant}' to '{bound[0].tenant}'"
        return "tenant-changed", old.tenant, summary, bound[0]
    if any(_same_protocol(old.protocol_version, each.protocol_version) for each in tenanted):
        return None
    was, now = old.protocol_version, tenanted[0].protocol_version
    if any(each.protocol_version.partition(".")[0] == was.partition(".")[0] for each in tenanted):
        return "protocol-unclear", was, f"the protocol label at {old.url} went from {was} to {now}", tenanted[0]
    summary = f"{old.url} speaks {now} but no longer {was}; only {was} callers are affected"
    return "protocol-removed", was, summary, tenanted[0]


def _written_out(endpoint: Endpoint, others: Sequence[Endpoint]) -> Endpoint:
    """A relative endpoint as the other card spells it in full. Whether that is its origin is for the destinations."""
    if not is_relative(endpoint.url, endpoint.binding) or any(each.url == endpoint.url for each in others):
        return endpoint
    in_full = (each.url for each in others if is_http(each.url))
    same = (url for url in in_full if normalise(join(url, endpoint.url)) == normalise(url))
    return replace(endpoint, url=next(same, endpoint.url))


def _by_url(endpoints: Sequence[Endpoint], others: Sequence[Endpoint]) -> dict[str, list[Endpoint]]:
    grouped: dict[str, list[Endpoint]] = defaultdict(list)
    for endpoint in (_written_out(each, others[:_MOST_COMPARED]) for each in endpoints):
        grouped[normalise(endpoint.url)].append(endpoint)
    return dict(grouped)


def _other_url_changes(old: Card, new: Card) -> Iterator[Change]:
    """Beside an official `url`, which may be only a home page, callers may well use these."""
    if old.other_urls == new.other_urls:
        return
    named = {normalise(url) for url in (*(each.url for each in new.endpoints), *new.other_urls)}
    if lost := [url for url in old.other_urls if normalise(url) not in named]:
        yield change("other-address-removed", "/endpoints", f"the card no longer names {listing(lost, 3)}", after=lost)


def _losses_in_place(before: list[Endpoint], there: list[Endpoint]) -> Iterator[Change]:
    for endpoint in before:
        if lost := _what_was_lost(endpoint, there[:_MOST_COMPARED]):
            rule, suffix, summary, heir = lost
            path = child_path(endpoint_path(endpoint.url), suffix)
            yield change(rule, path, summary, before=_facts(endpoint), after=_facts(heir))


def _departure(before: list[Endpoint], fresh: list[Endpoint]) -> Change:
    """A move if there is a new address, which then leaves `fresh`."""
    gone = before[0]
    facts = _facts(gone) if len(before) == 1 else {"url": gone.url}
    if not fresh:
        return change("endpoint-removed", endpoint_path(gone.url), f"the endpoint {gone.url} was removed", before=facts)
    heir = next((each for each in fresh[:_MOST_COMPARED] if _same_binding(gone.binding, each.binding)), fresh[0])
    fresh.remove(heir)
    summary = f"the endpoint moved from {gone.url} to {heir.url}"
    return change("endpoint-moved", endpoint_path(gone.url), summary, before=facts, after=_facts(heir))


def _further_ways(before: list[Endpoint], there: list[Endpoint]) -> list[Endpoint]:
    offered = {(each.binding, each.protocol_version) for each in before}
    further = [each for each in there if (each.binding, each.protocol_version) not in offered]
    return further if len(there) > len(before) else []


def _addition(endpoint: Endpoint) -> Change:
    how = " ".join(filter(None, (endpoint.binding, endpoint.protocol_version)))
    summary = f"the endpoint {endpoint.url} was added{f' ({how})' if how else ''}"
    return change("endpoint-added", endpoint_path(endpoint.url), summary)


def listed_changes(old: Card, new: Card) -> Iterator[Change]:
    """One half of a dual card may lack a standby that the other has, so a lack is left to `destination_changes`."""
    if alike := drained_alike(old, new):
        yield from list_differences(*alike)


def list_differences(old: Card, new: Card) -> Iterator[Change]:
    yield from _other_url_changes(old, new)
    if old.endpoints == new.endpoints and old.dialect == new.dialect:
        return
    was, now = _by_url(old.endpoints, new.endpoints), _by_url(new.endpoints, old.endpoints)
    still_named = set() if old.dialect.official else {normalise(url) for url in new.other_urls}
    fresh = [there[0] for url, there in now.items() if url not in was]
    for url, before in was.items():
        if url in now:
            yield from _losses_in_place(before, now[url])
            yield from map(_addition, _further_ways(before, now[url]))
        elif url not in still_named:
            yield _departure(before, fresh)
    yield from map(_addition, fresh)
    if old.dialect == Dialect.DUAL and new.dialect == Dialect.V1:
        yield change("legacy-members-removed", "/url", "the 0.3 members are gone; only 0.3 callers are affected")
