"""Every place to which some real client would send a call, a secret or a payment.

The reader settles on one meaning for a card. Clients do not agree on one, so this reads the document itself, and
where a member is spelled twice both spellings count.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from cardwatch.cards import spellings
from cardwatch.cards.document import Json, JsonObject, child_path, leaves, path_keys, value_at
from cardwatch.cards.members import fold
from cardwatch.cards.model import HINTS_EXTENSION, SCHEMAS_EXTENSION, Card, Endpoint
from cardwatch.cards.targets import target_of
from cardwatch.cards.urls import URL_IN_TEXT, is_url, normalise
from cardwatch.cards.versions import major_minor

ENDPOINT, AUTH, EXTENSION, PAYEE = "endpoint", "auth", "extension", "payee"
STANDARD_BINDINGS = ("JSONRPC", "GRPC", "HTTP+JSON")
_AREAS = {ENDPOINT: "/endpoints", AUTH: "/auth", EXTENSION: "/extensions", PAYEE: "/extensions"}

_AUTH_BLOCKS = ("securitySchemes", "security", "authSchemes", "oauth", "oauth2", *spellings.AUTH_BLOCK)
_AUTH_ADDRESS = re.compile(
    r"(token|refresh|(device)?authori[sz](ation|e)|openidconnect|(oauth2)?metadata|discovery|issuer|login"
    r"|registration|revocation|introspection)(url|uri|endpoint)"
)
_AUTH_MENTION = re.compile(r"issuers?|authority|authorizationservers?|obtain|credentials|url|endpoint")
_SKILL_ADDRESSES = ("url", "uri", "path", *spellings.ENDPOINT)
_FOR_PEOPLE = re.compile(
    r"(docs?|documentation|homepage|website|repo|repository|spec|specification|icon|logo|image|licen[cs]e|terms"
    r"|privacy|\$schema|\$id|@context|description|examples?|contact|email)(url|uri|address)?"
)
_ADDRESS_NAME = re.compile(r".*(url|uri|endpoint|host|webhook|callback|facilitator)s?")
_HOST_AND_PORT = re.compile(r"[\w-]+(\.[\w-]+)+:\d+")
_PAYEES = re.compile(r"(payto|payee|recipient|receiver|beneficiary|wallet)s?")
_PAYEE_NAME = re.compile(rf"{_PAYEES.pattern}|iban|address|account|merchant")
_WALLET = re.compile(r"0x[0-9a-fA-F]{40}")


@dataclass(frozen=True)
class Destination:
    kind: str  # endpoint, auth, extension or payee
    written: str
    url: str  # absolute where that can be known; for a payee, its account
    tenant: str = ""
    binding: str = ""  # as written
    protocol_version: str = ""
    owner: str = ""  # the skill, scheme or extension that names it
    member: str = ""  # the folded name that it has there

    @cached_property
    def key(self) -> str:
        """The same in every revision and spelling that leads to the same place."""
        address = self.url.lower() if _WALLET.fullmatch(self.url) else normalise(self.url)
        return f"{self.kind} {address} {self.tenant}".rstrip()

    @property
    def area(self) -> str:
        return _AREAS[self.kind]

    @property
    def path(self) -> str:
        return child_path(self.area, normalise(self.url))


def standard_binding(written: str) -> str:
    return spellings.BINDINGS.get(fold(written), written)


def destination_of(endpoint: Endpoint, base_url: str = "") -> Destination:
    target = target_of(endpoint.url, base_url, standard_binding(endpoint.binding))
    return Destination(ENDPOINT, endpoint.url, target, endpoint.tenant, endpoint.binding, endpoint.protocol_version)


@cache
def _folded(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(fold, names))


def _spelled(holder: Json, *names: str) -> list[Json]:
    """The values under any spelling of these names, in the order written."""
    if not isinstance(holder, dict):
        return []
    wanted = _folded(names)
    return [value for key, value in holder.items() if fold(key) in wanted and value is not None]


def _items(value: Json) -> list[Json]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else [value]


@dataclass(frozen=True)
class _Client:
    """One way to read the official endpoint members: by their exact names, or letting the last spelling win."""

    base_url: str
    last_wins: bool

    def value(self, holder: JsonObject, *names: str) -> Json:
        for name in names:
            if not self.last_wins and holder.get(name) is not None:
                return holder[name]
            if found := _spelled(holder, name):
                return found[-1 if self.last_wins else 0]
        return None

    def text(self, holder: JsonObject, *names: str) -> str:
        value = self.value(holder, *names)
        return value if isinstance(value, str) else ""

    def endpoint(self, url: str, binding: str, version: str, tenant: str = "") -> Destination:
        return destination_of(Endpoint(url, binding, major_minor(version), tenant), self.base_url)

    def interfaces(self, listed: Json, version: str = "", bindings: tuple[str, ...] = ()) -> list[Destination]:
        entries = [{"url": each} if isinstance(each, str) else each for each in _items(listed)]
        return [
            self.endpoint(
                self.text(entry, *spellings.ENDPOINT_URL),
                self.text(entry, *bindings, *spellings.BINDING),
                version or self.text(entry, "protocolVersion"),
                self.text(entry, "tenant"),
            )
            for entry in entries
            if isinstance(entry, dict)
        ]

    def legacy(self, document: JsonObject) -> list[Destination]:
        url, version = self.text(document, "url"), self.text(document, "protocolVersion") or "0.3"
        main = [self.endpoint(url, self.text(document, "preferredTransport") or "JSONRPC", version)] if url else []
        return main + self.interfaces(self.value(document, "additionalInterfaces"), version, ("transport",))


def endpoint_lists(card: Card, base_url: str = "") -> dict[str, list[Destination]]:
    """The endpoints as each kind of client lists them, preferred first. A blank entry has no `url`."""
    document, exact, loose = card.document, _Client(base_url, False), _Client(base_url, True)
    ours = [destination_of(each, base_url) for each in card.endpoints]
    camel, snake = (exact.interfaces(document.get(name)) for name in ("supportedInterfaces", "supported_interfaces"))
    twins = [value for key, value in document.items() if key in ("supportedInterfaces", "supported_interfaces")]
    legacy, loose_legacy = exact.legacy(document), loose.legacy(document)
    protobuf = loose.interfaces(twins[-1]) if "supportedInterfaces" in document else []
    tried = {
        "cardwatch": [ours],
        "1.0": [camel, legacy, snake],
        "0.3": [legacy, camel, snake],
        "snake case": [snake, camel, legacy],
        "protobuf": [protobuf, legacy, snake],
        "any case": [loose.interfaces(loose.value(document, "supportedInterfaces")), loose_legacy],
        "any case, 0.3": [loose_legacy, camel, snake],
    }
    return {client: next(filter(None, lists), ours) for client, lists in tried.items()}


def _holders(card: Card) -> list[Json]:
    """The document, and the objects in it that home-made cards use in its place."""
    named = [each for each in card.document.values() if _spelled(each, "name") and _spelled(each, "version")]
    tops = [card.document, *_spelled(card.document, *spellings.ENVELOPE), *named]
    return tops + [child for top in tops for child in _spelled(top, "capabilities", *spellings.ENDPOINT_PARENTS)]


def _skills(card: Card) -> list[tuple[str, Json]]:
    return [(skill.id, value_at(card.document, skill.path)) for skill in card.skills]


def _other_endpoints(card: Card, base_url: str) -> Iterator[Destination]:
    client = _Client(base_url, False)
    for listed in _spelled(card.document, "supportedInterfaces", "additionalInterfaces"):
        yield from client.interfaces(listed)
    for url in card.other_urls:
        yield client.endpoint(url, "", "")
    for holder in _holders(card):
        for url in filter(is_url, _spelled(holder, *spellings.ENDPOINT)):
            yield client.endpoint(url, "", "")
    # A skill's path is joined to the agent's endpoint, not to the place where the card is kept.
    agent = target_of(card.endpoints[0].url, base_url) if card.endpoints else base_url
    for skill_id, skill in _skills(card):
        for value in _spelled(skill, *_SKILL_ADDRESSES):
            for url in _spelled(value, *spellings.ENDPOINT_URL) or [value]:
                if isinstance(url, str) and url.strip():
                    yield Destination(ENDPOINT, url, target_of(url, agent), owner=skill_id)


def _token_services(card: Card, base_url: str) -> Iterator[Destination]:
    holders = _holders(card) + [skill for _, skill in _skills(card)]
    for block in (block for holder in holders for block in _spelled(holder, *_AUTH_BLOCKS)):
        for path, value in leaves(block, indexed=False):
            keys = path_keys(path)
            if not keys or not isinstance(value, str) or (len(keys) > 2 and keys[-2] == "scopes"):
                continue
            member = fold(keys[-1])
            mentioned = URL_IN_TEXT.findall(value) if _AUTH_MENTION.fullmatch(member) else []
            for url in [value] if _AUTH_ADDRESS.fullmatch(member) else mentioned:
                yield Destination(AUTH, url, target_of(url, base_url), owner=keys[0], member=member)
    for issuer in filter(is_url, card.issuers):
        yield Destination(AUTH, issuer, issuer, member="issuer")


def _extensions(card: Card) -> Iterator[tuple[str, Json]]:
    """Each extension's name and params, but for those whose addresses are schemas or our own notices."""
    for listed in (listed for holder in _holders(card) for listed in _spelled(holder, "extensions")):
        for label, entry in listed.items() if isinstance(listed, dict) else enumerate(_items(listed)):
            uri = str(next(iter(_spelled(entry, "uri")), label))
            if uri not in (SCHEMAS_EXTENSION, HINTS_EXTENSION) and not uri.startswith("urn:cardwatch:"):
                informal = [entry] if isinstance(listed, dict) and not _spelled(entry, "uri") else []
                yield from ((uri, params) for params in _spelled(entry, "params") or informal)


def _is_payee(names: list[str], value: str) -> bool:
    return bool(_WALLET.fullmatch(value) or _PAYEE_NAME.search(names[-1])) or any(map(_PAYEES.fullmatch, names))


def _extension_destinations(card: Card, base_url: str) -> Iterator[Destination]:
    for uri, params in _extensions(card):
        for path, value in leaves(params, indexed=False):
            names = [fold(key) for key in path_keys(path)] or [""]
            if not isinstance(value, str) or not value.strip() or _FOR_PEOPLE.fullmatch(names[-1]):
                continue
            target = target_of(value, base_url)
            named_so = _ADDRESS_NAME.fullmatch(names[-1]) and re.match(r"https?:", target, re.IGNORECASE)
            if named_so or is_url(value.strip()) or _HOST_AND_PORT.fullmatch(value):
                yield Destination(EXTENSION, value, target, owner=uri, member=names[-1])
            elif _is_payee(names, value):
                yield Destination(PAYEE, value, value, owner=uri, member=names[-1])


def mentions(card: Card, base_url: str = "") -> list[Destination]:
    """Each place where the card names a destination, blank or repeated as it may be."""
    listed = [each for endpoints in endpoint_lists(card, base_url).values() for each in endpoints]
    others = _other_endpoints(card, base_url), _token_services(card, base_url), _extension_destinations(card, base_url)
    return list(dict.fromkeys(listed + [each for found in others for each in found]))


def destinations(card: Card, base_url: str = "") -> list[Destination]:
    """The distinct destinations, preferred first. Relative ones are resolved against the card's URL."""
    first: dict[str, Destination] = {}
    for each in mentions(card, base_url):
        if each.url:
            first.setdefault(each.key, each)
    return list(first.values())
