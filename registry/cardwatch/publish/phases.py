"""What `Published` is told of one card: for each stretch of time, the documents to serve and the calls to refuse."""

from collections.abc import Mapping
from dataclasses import dataclass

from cardwatch.cards.document import JsonObject
from cardwatch.cards.model import Card
from cardwatch.net.addresses import CARD_PATH, KEYS_PATH, OLD_CARD_PATH
from cardwatch.publish.endpoint import Document, Headers, sunset_headers
from cardwatch.publish.layout import base_path, card_path, coverage
from cardwatch.publish.patches import combined, effective
from cardwatch.publish.render import successor_url
from cardwatch.publish.state import Degrade, OwnedState
from cardwatch.times import iso

_RETRY_AFTER, _LONGEST_WAIT_FOR_A_TURN = 30, 60
_SERVER_ERROR = -32000  # in JSON-RPC's range for servers, and not one that A2A gives a meaning


def headers_for(state: OwnedState, path: str) -> Headers:
    """Those that announce the end of an old major."""
    major = state.old_majors.get(path.split("/")[1])
    if major is None or major.revision == state.contracts[-1]:
        return []
    return sunset_headers(major.deprecated, major.sunset, successor_url(state))


def _refusal(status: int, name: str, what: str, degrade: Degrade) -> JsonObject:
    message = what + (f" until {iso(degrade.until)}" if degrade.until else "")
    message += f": {degrade.reason}" if degrade.reason else ""
    return {
        "status": status,
        "retry_after": _RETRY_AFTER,
        "until": degrade.until,
        "jsonrpc": {"code": _SERVER_ERROR, "message": message},
        "rest": {"error": {"code": status, "status": name, "message": message}},
    }


@dataclass(frozen=True)
class Phases:
    name: str
    state: OwnedState
    contract: Card
    old_majors: list[Card]
    served: Mapping[str, bytes]
    afterwards: Mapping[str, bytes]  # what is served once a timed degrade has ended
    neighbours: list[str]  # the paths of our other agents in the same app

    @property
    def shares_a_limit(self) -> bool:
        return any(each.calls_per_minute for each in self.state.degrades.values())

    def _document(self, path: str, body: bytes) -> JsonObject:
        base = base_path(self.state)
        document, paths = Document(body, headers_for(self.state, path)), [base + path]
        if path.endswith(CARD_PATH):
            paths.append(base + path.removesuffix(CARD_PATH) + OLD_CARD_PATH)
        if path == CARD_PATH:
            paths.append(card_path(self.state).rstrip("/"))
        return {
            "paths": list(dict.fromkeys(paths)),
            "body": body.decode(),
            "etag": document.etag.decode(),
            "headers": {name.decode(): value.decode() for name, value in document.full},
        } | ({"key_set": True, "revoked": self.state.revoked} if path.endswith(KEYS_PATH) else {})

    def _admission(self, degrade: Degrade, replicas: int) -> JsonObject:
        now, name = effective(self.contract, degrade), self.contract.name[:100] or self.name
        endpoints = [each for card in (self.contract, *self.old_majors) for each in card.endpoints]
        admission = coverage(self.state, endpoints, self.neighbours) | {"name": self.contract.name}
        if now.unavailable:
            admission["unavailable"] = _refusal(503, "UNAVAILABLE", f"{name} is unavailable", degrade)
        if degrade.skills:
            refusal = _refusal(503, "UNAVAILABLE", f"{name} has withdrawn this skill", degrade)
            admission["withdrawn"] = refusal | {"skills": list(degrade.skills)}
        if limit := now.calls_per_minute:
            refusal = _refusal(429, "RESOURCE_EXHAUSTED", f"{name} takes only {limit} calls a minute", degrade)
            share = {"per_minute": limit / replicas, "burst": max(1, limit // replicas)}
            admission["limit"] = refusal | share | {"retry_after": _LONGEST_WAIT_FOR_A_TURN}
        return admission

    def _phase(self, served: Mapping[str, bytes], degrades: list[Degrade], replicas: int) -> JsonObject:
        degrade = combined(degrades)
        return {
            "until": min((each.until for each in degrades if each.until), default=None),
            "documents": [self._document(path, body) for path, body in served.items()],
            "admission": self._admission(degrade, replicas) if degrade else None,
        }

    def to_json(self, replicas: int) -> JsonObject:
        degrades = list(self.state.degrades.values())
        lasting = [each for each in degrades if not each.until]
        phases = [self._phase(self.served, degrades, replicas)]
        if lasting != degrades:
            phases.append(self._phase(self.afterwards or self.served, lasting, replicas))
        return {"source_sha256": self.state.source_sha256, "phases": phases}
