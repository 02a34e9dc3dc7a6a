"""The endpoints of a card that we can speak to, and how a request to one is addressed. Polls and calls share this."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from cardwatch.cards.destinations import destination_of
from cardwatch.cards.document import JsonObject
from cardwatch.cards.model import Card, Dialect, Endpoint
from cardwatch.cards.targets import target_of
from cardwatch.cards.urls import is_ambiguous, is_http, origin_of, split
from cardwatch.changes.snapshot import Snapshot
from cardwatch.text import shorten

JSONRPC, REST, ENVELOPE = "JSONRPC", "HTTP+JSON", "task envelope"
_ONE_POINT_ANY = re.compile(r"1\.[0-9]{1,4}")


@dataclass(frozen=True)
class Contact:
    url: str
    version: str  # of A2A: 0.3, or 1.0 or later
    tenant: str = ""
    destination: str = ""  # the key of the card's destination that it is
    binding: str = ""
    stated_version: str = ""  # where that is older than the 0.3 in which it is spoken to

    @property
    def origin(self) -> str:
        return origin_of(self.url)

    def rpc(self, id_: str, methods: tuple[str, str], params: JsonObject) -> JsonObject:
        """`methods` holds the name in 1.0 and in 0.3."""
        message: JsonObject = {"jsonrpc": "2.0", "id": id_, "method": methods[self.version == "0.3"]}
        if params or self.version != "0.3":
            message["params"] = ({"tenant": self.tenant} if self.tenant else {}) | params
        return message

    def below(self, path: str) -> str:
        """The URL of a REST request."""
        tenant = f"/{quote(self.tenant, safe='', errors='replace')}" if self.tenant else ""
        base, mark, query = self.url.partition("?")
        return base.rstrip("/") + ("/v1" if self.version == "0.3" else tenant) + path + mark + query


def is_plain(url: str) -> bool:
    """Whether every client, curl too, finds the same host in it."""
    plain = url.isprintable() and not {"\\", " "} & set(url) and "@" not in split(url).netloc
    return plain and is_http(url) and not is_ambiguous(url)


def _contact(card: Card, endpoint: Endpoint, base: str) -> Contact | str:
    unstated = {Dialect.V1: "1.0", Dialect.DUAL: "1.0", Dialect.V01: "0.1"}.get(card.dialect, "0.3")
    written, version = endpoint.url.strip().partition("#")[0], endpoint.protocol_version or unstated
    url, key = target_of(written, base), destination_of(endpoint, base).key
    if card.dialect == Dialect.CAPABILITY_LIST and not endpoint.binding:
        contact = Contact(url, "1.0", "", key, ENVELOPE)
    elif endpoint.binding not in (JSONRPC, REST):
        return endpoint.binding or "an endpoint with no stated binding"
    elif version in ("0.1", "0.2", "0.3"):
        contact = Contact(url, "0.3", "", key, endpoint.binding, "" if version == "0.3" else version)
    elif version.startswith("1."):
        contact = Contact(
            url, version if _ONE_POINT_ANY.fullmatch(version) else "1.0", endpoint.tenant, key, endpoint.binding
        )
    else:
        return f"A2A {version}"
    return contact if is_plain(url) else f"'{shorten(url, 40)}', which is no plain http(s) URL"


def offers_of(snapshot: Snapshot) -> Iterator[tuple[Endpoint, Contact | str]]:
    """Each endpoint, the preferred first, with how to reach it or why we cannot."""
    return ((each, _contact(snapshot.card, each, snapshot.served_at)) for each in snapshot.card.endpoints)
