"""From a card to its snapshot: the schemas it refers to and the keys that vouch for it."""

import asyncio
import base64
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from cardwatch.cards.document import Json, parse_json
from cardwatch.cards.model import Card
from cardwatch.cards.references import MAX_REFERENCES, card_references, referenced_urls
from cardwatch.cards.urls import join, origin_of, split
from cardwatch.changes.extended import Extended
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError
from cardwatch.net.addresses import KEYS_PATH
from cardwatch.net.masking import MASK
from cardwatch.text import shorten
from cardwatch.trust.signatures import read_signatures
from cardwatch.trust.verdict import Verdict
from cardwatch.trust.verify import verify

if TYPE_CHECKING:
    from cardwatch.trust.jws import PublicKey

SCHEMA, KEYS, GIVEN_KEYS = "schema", "keys", "given-keys"
MAX_SCHEMA_BYTES = 8 * 1024 * 1024
TIME_LIMIT = 30.0
TOO_SLOW = f"the card's links took longer than the limit of {TIME_LIMIT:g} s"
AT_ONCE = 8
_MOST_KEY_SETS = 4


@dataclass(frozen=True, slots=True)
class Link:
    url: str
    kind: str


@dataclass(frozen=True, slots=True)
class Resource:
    """What is known of a linked document. The last good body outlives an outage."""

    body: bytes = b""
    problem: str = ""


Load = Callable[[Link, bool], Awaitable[Resource]]
"""The second argument asks for a copy newer than the card, because the one at hand does not verify it.

A loader serves one card, and gives up on its links at the `link_deadline`.
"""


def link_deadline() -> float:
    return asyncio.get_running_loop().time() + TIME_LIMIT


def unusable(schema: Link, problem: str) -> str:
    return f"cannot use the schema {shorten(schema.url, 200)}: {problem}" if schema.url else problem


@dataclass
class Linked:
    snapshot: Snapshot
    resources: dict[Link, Resource] = field(default_factory=dict)
    listed_keys: list[str] = field(default_factory=list)

    @property
    def schema_problems(self) -> list[str]:
        return [
            unusable(link, resource.problem)
            for link, resource in self.resources.items()
            if link.kind == SCHEMA and resource.problem
        ]


def read_keys(body: bytes, now: float | None = None) -> "list[PublicKey]":
    from cardwatch.trust.jws import read_key_set

    return read_key_set(parse_json(body), now)


def check_resource(kind: str, body: bytes) -> None:
    """An error page in JSON is a schema that accepts anything, so it must not pass for one."""
    if kind != SCHEMA:
        read_keys(body)
    elif not isinstance(document := parse_json(body), (dict, bool)) or (
        isinstance(document, dict)
        and document.keys() & {"error", "message", "detail"}
        and not document.keys() & {"type", "properties", "$defs", "$schema"}
    ):
        raise CardwatchError("the document is not a JSON Schema")


def _matches_digest(body: bytes, integrity: str) -> bool:
    actual = {
        f"{name}-{base64.b64encode(hashlib.new(name, body).digest()).decode()}"
        for name in ("sha256", "sha384", "sha512")
    }
    return bool(actual & set(integrity.split()))


async def _schemas(card: Card, url: str, load: Load, resources: dict[Link, Resource]) -> dict[str, Json]:
    documents: dict[str, Json] = {}
    waiting = sorted(card_references(card, url))
    seen, size = set(waiting), 0
    while waiting:
        room = min(AT_ONCE, MAX_REFERENCES - len(resources))
        if room <= 0 or size > MAX_SCHEMA_BYTES:
            limit = f"the card is over the limit of {MAX_REFERENCES} referenced schemas, or of 8 MiB for them all"
            resources[Link("", SCHEMA)] = Resource(problem=limit)
            break
        links, waiting = [Link(each, SCHEMA) for each in waiting[:room]], waiting[room:]
        for link, resource in zip(links, await asyncio.gather(*(load(link, False) for link in links)), strict=True):
            resources[link] = resource
            integrity = card.schema_digests.get(link.url)
            if resource.body and integrity and not _matches_digest(resource.body, integrity):
                resources[link] = replace(resource, problem="it does not match the digest on the card")
            elif resource.body:
                size += len(resource.body)
                documents[link.url], further = await asyncio.to_thread(_read_schema, resource.body, link.url)
                waiting += sorted(further - seen)
                seen |= further
    return documents


def _read_schema(body: bytes, url: str) -> tuple[Json, set[str]]:
    document = parse_json(body)
    return document, referenced_urls(document, url)


def key_links(card: Card, url: str, given: str) -> list[Link]:
    """Keys are bound to the peer: the operator's set, or else only what the card's own origin serves."""
    if given:
        return [Link(given, GIVEN_KEYS)]
    origin, path = origin_of(url), split(url).path
    base = path.rpartition("/.well-known/")[0] if "/.well-known/" in path else path.rpartition("/")[0]
    jkus = (join(url, each.jku) for each in read_signatures(card.document) if each.jku)
    named = [jku for jku in dict.fromkeys(jkus) if origin_of(jku) == origin]
    urls = dict.fromkeys([*named[: _MOST_KEY_SETS - 2], origin + base + KEYS_PATH, origin + KEYS_PATH])
    return [Link(each, KEYS) for each in urls]


async def _verdict(
    card: Card, links: list[Link], load: Load, now: float, *, fresh: bool
) -> "tuple[Verdict, list[PublicKey]]":
    keys: list[PublicKey] = []
    claimed = {signature.kid for signature in read_signatures(card.document)}
    tried = []
    for link in links:
        resource = await load(link, fresh)
        tried.append((link, resource))
        keys += read_keys(resource.body, now) if resource.body else []
        if keys and claimed <= {key.kid for key in keys}:
            break
    # A key set that was never there is no outage while another one answers.
    down = [pair for pair in tried if pair[1].problem and (pair[1].body or not any(each.body for _, each in tried))]
    outage = f"cannot fetch the key set {shorten(down[0][0].url, 200)}: {down[0][1].problem}" if down else ""
    return await asyncio.to_thread(verify, card, keys, outage), keys


async def follow_schemas(snapshot: Snapshot, load: Load) -> Linked:
    resources: dict[Link, Resource] = {}
    return Linked(replace(snapshot, documents=await _schemas(snapshot.card, snapshot.url, load, resources)), resources)


async def _follow_keys(
    card: Card, url: str, load: Load, given_keys: str, now: float, *, beside: Card | None = None
) -> "tuple[Verdict, list[PublicKey]]":
    """The key sets that the card `beside` it names count too."""
    if not read_signatures(card.document):
        return verify(card, []), []
    links = list(dict.fromkeys(link for each in (beside, card) if each for link in key_links(each, url, given_keys)))
    verdict, keys = await _verdict(card, links, load, now, fresh=False)
    return (verdict, keys) if verdict.holds else await _verdict(card, links, load, now, fresh=True)


async def follow_links(card: Card, body: bytes, url: str, load: Load, given_keys: str = "", *, now: float) -> Linked:
    # Keys come first: schemas that hang could use up the time, and a changed card without its keys reads as forged.
    verdict, keys = await _follow_keys(card, url, load, given_keys, now)
    linked = await follow_schemas(Snapshot(card, body, url, verdict=verdict), load)
    return replace(linked, listed_keys=[key.thumbprint for key in keys])


def _was_never_signed(extended: Extended, public: Card, keys: "list[PublicKey]") -> bool:
    """It is a copy of the public card with that card's signatures left on, or we took a secret of ours out of it."""
    with_its_signatures = public.document | {"signatures": extended.card.document.get("signatures")}
    return MASK.encode() in extended.body or verify(replace(public, document=with_its_signatures), keys).holds


async def follow_extended(linked: Linked, load: Load, given_keys: str = "", *, now: float) -> Linked:
    """The same for the snapshot's extended card. A copy from an earlier poll keeps its verdict."""
    snapshot, listed = linked.snapshot, linked.listed_keys
    if not (extended := snapshot.extended):
        return linked
    if extended.verdict is None:
        public = snapshot.public.card
        verdict, keys = await _follow_keys(extended.card, snapshot.url, load, given_keys, now, beside=public)
        if verdict.failed and await asyncio.to_thread(_was_never_signed, extended, public, keys):
            verdict = Verdict()
        extended, listed = replace(extended, verdict=verdict), listed or [key.thumbprint for key in keys]
    inside = await follow_schemas(snapshot.inside, load)
    snapshot = replace(snapshot, extended=extended, documents={**snapshot.documents, **inside.snapshot.documents})
    return Linked(snapshot, linked.resources | inside.resources, listed)
