"""Changes that only some clients feel: one half of a dual card, or a spelling that the official SDK does not take."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from cardwatch.cards.clients import as_sdk_reads, current_half, legacy_half, refused_by_03
from cardwatch.cards.document import JsonObject, child_path, value_at
from cardwatch.cards.model import Card, Dialect, Requirement
from cardwatch.cards.modes import mode_key
from cardwatch.cards.reader import read_document
from cardwatch.cards.tool_clients import has_unusable_header, refused_members
from cardwatch.cards.urls import normalise
from cardwatch.changes.auth_changes import auth_changes
from cardwatch.changes.card_changes import capability_changes
from cardwatch.changes.change import Change, area_of, change, serious, skill_path
from cardwatch.changes.endpoint_changes import listed_changes
from cardwatch.changes.skill_changes import pair_skills
from cardwatch.changes.snapshot import MCP_SOURCE, Snapshot
from cardwatch.errors import NotACard
from cardwatch.text import listing

_MOST_NAMED = 20


def _read(document: JsonObject) -> Card | None:
    with suppress(NotACard):
        return read_document(document)
    return None


def _is_said(found: Change, said: Sequence[Change]) -> bool:
    if area_of(found) == "endpoints":
        return any(each.path.startswith(found.path) for each in said)
    return any((each.key, each.after) == (found.key, found.after) for each in said)


def _lost_layouts(old: Card, new: Card) -> Iterator[Change]:
    """A 0.3 client knows a scheme by its `type`, and refuses a card in which one has none."""

    def untyped(card: Card) -> list[str]:
        formal = (each for each in card.schemes.values() if each.path.startswith("/securitySchemes/"))
        return [each.name for each in formal if value_at(card.document, f"{each.path}/type") is None]

    for name in untyped(new) if not untyped(old) else ():
        summary = f"the scheme {name} has only the 1.0 layout, so 0.3 clients can no longer read the card"
        yield change("spelling-unaccepted", child_path("/auth", name), summary)


def half_changes(old: Card, new: Card, found: Sequence[Change]) -> Iterator[Change]:
    """What breaks the clients of one protocol version, and is not among the changes found in the whole card."""
    said = serious(found)
    both_serve_legacy = all(card.dialect.official and card.dialect != Dialect.V1 for card in (old, new))
    alone = both_serve_legacy and Dialect.DUAL in (old.dialect, new.dialect)
    if alone and old.schemes:
        yield from _lost_layouts(old, new)
    halves = {
        "1.0": [current_half(card.document) for card in (old, new)],
        "0.3": [legacy_half(card.document, alone=alone) for card in (old, new)],
    }
    for version, documents in halves.items():
        if documents == [old.document, new.document]:
            continue
        was, now = map(_read, documents)
        if not (was and now):
            continue
        felt = [*auth_changes(was, now, pair_skills(was, now)), *capability_changes(was, now)]
        if old.dialect == new.dialect == Dialect.DUAL or (alone and version == "0.3"):
            felt += listed_changes(was, now)
        news = [each for each in serious(felt) if not _is_said(each, said)]
        said += news
        for each in news:
            yield replace(each, path=f"{each.path}/{version}", summary=f"for {version} clients, {each.summary}")


def _demands(card: Card, requirements: Sequence[Requirement]) -> Iterator[str]:
    for requirement in requirements:
        for name, scopes in requirement.items():
            kind = card.schemes[name].kind if name in card.schemes else name
            yield f"the need for {kind}"
            yield from (f"the scope {scope}" for scope in scopes)


def _auth_terms(card: Card) -> Iterator[str]:
    yield from _demands(card, card.requirements)
    for scheme in card.schemes.values():
        yield " ".join(filter(None, ("the scheme", scheme.kind, scheme.location, scheme.parameter.lower())))
        for flow in scheme.flows:
            yield f"the flow {flow.name}" + (" with PKCE" if flow.pkce_required else "")
        urls = [scheme.issuer_url, *(url for flow in scheme.flows for url in (flow.token_url, flow.authorization_url))]
        yield from (f"the token service {normalise(url)}" for url in urls if url)


def _terms(card: Card | None) -> set[str]:
    """What a caller takes from a card, each in words that no spelling changes."""
    if card is None:
        return set()
    terms = {*_auth_terms(card), *(f"the {member}" for member in ("name", "version") if getattr(card, member))}
    for each in card.endpoints:
        url = normalise(each.url)
        terms.add(f"the endpoint {url}")
        terms.add(" ".join(filter(None, ("the endpoint", url, each.binding, each.tenant))))
        terms.add(f"the protocol {each.protocol_version} at {url}")
    terms |= {f"the capability {name}" for name, is_on in card.capabilities.items() if is_on}
    terms |= {f"the extension {each.uri}" for each in card.extensions}
    terms |= {f"the need for the extension {each.uri}" for each in card.extensions if each.required}
    terms |= {f"the params of {each.uri}" for each in card.extensions if each.params}
    for skill in card.skills:
        terms.add(f"skill {skill.id}")
        terms.update(f"{demand} of skill {skill.id}" for demand in _demands(card, skill.requirements))
    for side in ("input_modes", "output_modes"):
        users: dict[tuple[str, ...], list[str]] = {}
        for skill in card.skills:
            users.setdefault(getattr(skill, side), []).append(skill.id)
        for modes, ids in users.items():
            keys = ", ".join(sorted(set(map(mode_key, modes))))
            terms.update(f"the {side.replace('_', ' ')} {keys} of skill {id_}" for id_ in ids if keys)
    return terms


def _tool_spellings(old: Card, new: Card, *, as_served: bool) -> Iterator[Change]:
    # A client that minds nulls has nothing to lose if it refused the old list.
    minds_nulls = as_served and not refused_members(old.document["tools"], minds_nulls=True)
    before, after = (refused_members(card.document["tools"], minds_nulls=minds_nulls) for card in (old, new))
    if members := sorted(after.keys() - before.keys()):
        tools = listing(dict.fromkeys(tool for member in members for tool in after[member]), 3)
        summary = f"an official SDK now refuses the whole list, because of {listing(members, 3)} in {tools}"
        yield change("spelling-unaccepted", "/spelling", summary, after=members)
    for was, now in pair_skills(old, new):
        if has_unusable_header(now.input_schema) and not has_unusable_header(was.input_schema):
            summary = f"clients now leave out the tool {was.id}, because an `x-mcp-header` of it is not valid"
            yield change("spelling-unaccepted", skill_path(was.id, "spelling"), summary, was.id)


def _legacy_spellings(old: Card, new: Card) -> Iterator[Change]:
    if new.dialect != Dialect.V1 and (members := refused_by_03(new.document)) and not refused_by_03(old.document):
        summary = f"0.3 clients now refuse the card, because of {listing(members, 3)}"
        yield change("spelling-unaccepted", "/spelling", summary, after=members)


def spelling_changes(before: Snapshot, after: Snapshot) -> Iterator[Change]:
    """What the new card still says to our forgiving reader, but no longer to an SDK that read it before."""
    old, new = before.card, after.card
    if old.dialect == new.dialect == Dialect.MCP:
        yield from _tool_spellings(old, new, as_served=after.source == MCP_SOURCE)
    else:
        yield from islice(chain(_current_spellings(old, new), _legacy_spellings(old, new)), 1)


def _current_spellings(old: Card, new: Card) -> Iterator[Change]:
    document, refused = as_sdk_reads(new.document)
    skipped = _terms(new) - _terms(_read(document))
    if not (skipped or refused):
        return
    document, refused_before = as_sdk_reads(old.document)
    if not document.get("supportedInterfaces"):
        return
    if refused and not refused_before:
        members = sorted(set(refused))[:_MOST_NAMED]
        summary = f"the official SDK now refuses the card, because of {listing(members, 3)}"
        yield change("spelling-unaccepted", "/spelling", summary, after=members)
    elif lost := sorted(skipped & _terms(_read(document))):
        summary = f"as the card is now spelled, the official SDK no longer sees {listing(lost, 3)}"
        yield change("spelling-unaccepted", "/spelling", summary, after=lost[:_MOST_NAMED])
