"""What the engine tells `Published`: for each stretch of time, the documents to serve and the calls to refuse."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from cardwatch_agent.asgi import Headers
from cardwatch_agent.calls import endpoint_of
from cardwatch_agent.wire import JsonObject, end_of, items, member, number

_HEADER = re.compile(r"[a-z0-9-]+:[!-~]([ -~]*[!-~])?")
_SET_HERE = {"content-length", "transfer-encoding", "content-encoding", "connection", "etag"}


@dataclass(frozen=True)
class Document:
    body: bytes
    etag: bytes
    headers: Headers
    key_set: bool = False
    revoked: tuple[str, ...] = ()  # the thumbprints of keys that a key set must not hold


@dataclass(frozen=True)
class Refusal:
    kind: str
    status: int
    retry_after: float
    until: float
    jsonrpc: JsonObject
    rest: JsonObject


@dataclass(frozen=True)
class Admission:
    name: str  # on the card
    under: tuple[str, ...]  # each ends in a slash
    at: tuple[str, ...]  # likewise
    spared: tuple[str, ...]  # likewise
    tenants: frozenset[str]  # empty if every tenant is ours
    unavailable: Refusal | None
    withdrawn: Refusal | None
    limit: Refusal | None
    skills: frozenset[str]
    per_second: float
    burst: float

    def covers(self, paths: Sequence[str]) -> bool:
        """The paths are the spellings of one request's."""
        spellings = [f"{path}/" for path in paths]
        spared = any(each.startswith(self.spared) for each in spellings)
        inside = any(each.startswith(self.under) for each in spellings)
        return self.is_endpoint(paths) or (inside and not spared)

    def is_endpoint(self, paths: Sequence[str]) -> bool:
        return any(f"{endpoint_of(path)}/" in self.at for path in paths)

    def tenant_in(self, paths: Sequence[str]) -> str:
        """The tenant that a REST path names, as one step between an endpoint and the operation."""
        below = [endpoint_of(path) for path in paths if endpoint_of(path) != path]
        if not self.tenants or any(f"{each}/" in self.under for each in below):
            return ""
        steps = (each.rpartition("/") for each in below)
        return next((last for above, _, last in steps if f"{above}/" in (*self.under, *self.at)), "")


@dataclass(frozen=True)
class Phase:
    until: float
    documents: dict[str, Document]
    admission: Admission | None


_NO_PHASE = Phase(math.inf, {}, None)


@dataclass(frozen=True)
class Publication:
    source_sha256: str = ""
    phases: tuple[Phase, ...] = ()

    def at(self, now: float) -> Phase:
        for phase in self.phases:
            if now < phase.until:
                return phase
        return _NO_PHASE


def _header(name: str, value: object) -> tuple[bytes, bytes]:
    if not isinstance(value, str) or ":" in name or not _HEADER.fullmatch(f"{name}:{value}"):
        raise ValueError("a document's header is malformed")
    return name.encode(), value.encode()


def _document(stated: JsonObject) -> Document:
    etag = _header("etag", stated.get("etag"))
    headers = {name.lower(): value for name, value in member(stated, "headers", dict, {}).items()}
    others = [_header(name, value) for name, value in headers.items() if name not in _SET_HERE]
    key_set, revoked = member(stated, "key_set", bool, False), tuple(member(stated, "revoked", list, []))
    return Document(member(stated, "body", str).encode(), etag[1], others, key_set, revoked)


def _refusal(admission: JsonObject, kind: str) -> Refusal | None:
    if admission.get(kind) is None:
        return None
    stated = member(admission, kind, dict)
    status = member(stated, "status", int)
    if not 400 <= status < 600:
        raise ValueError("a refusal's `status` is not an error")
    bodies = member(stated, "jsonrpc", dict), member(stated, "rest", dict)
    return Refusal(kind, status, number(stated, "retry_after"), end_of(stated), *bodies)


def _admission(stated: JsonObject) -> Admission | None:
    unavailable, withdrawn, limit = (_refusal(stated, kind) for kind in ("unavailable", "withdrawn", "limit"))
    if not (unavailable or withdrawn or limit):
        return None
    per_minute, burst = (number(stated["limit"], name) if limit else 1 for name in ("per_minute", "burst"))
    if not per_minute or burst < 1:
        raise ValueError("a limit must admit some calls")
    stated = {"at": [], "except": [], "tenants": []} | {name: each for name, each in stated.items() if each is not None}
    under, at, spared = (
        tuple(path.rstrip("/") + "/" for path in items(stated, name, str)) for name in ("under", "at", "except")
    )
    tenants = frozenset(items(stated, "tenants", str))
    skills = frozenset(items(stated["withdrawn"], "skills", str) if withdrawn else ())
    name = member(stated, "name", str, "")
    return Admission(name, under, at, spared, tenants, unavailable, withdrawn, limit, skills, per_minute / 60, burst)


def _phase(stated: JsonObject) -> Phase:
    documents: dict[str, Document] = {}
    for each in items(stated, "documents", dict):
        documents |= dict.fromkeys(items(each, "paths", str), _document(each))
    return Phase(end_of(stated), documents, _admission(member(stated, "admission", dict, {})))


def read_publication(answer: JsonObject) -> Publication:
    phases = tuple(_phase(each) for each in items(answer, "phases", dict))
    return Publication(member(answer, "source_sha256", str, ""), phases)
