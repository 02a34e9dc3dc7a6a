"""How a call is written for each protocol that we speak, and which of them a card asks for."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from cardwatch.calls.answers import ERROR, Answer, cause_in, read_envelope, read_task_or_message
from cardwatch.cards.destinations import standard_binding
from cardwatch.cards.document import Json, JsonObject
from cardwatch.cards.model import Card, Skill
from cardwatch.cards.modes import mode_key
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError
from cardwatch.net.contacts import ENVELOPE, JSONRPC, REST, Contact, offers_of
from cardwatch.text import listing

JSON, A2A_JSON = "application/json", "application/a2a+json"
_EITHER_JSON = f"{A2A_JSON}, {JSON}"


@dataclass(frozen=True)
class Turn:
    """One message of ours. It names a task if it answers that task's question."""

    id: str
    callback_url: str = ""
    task_id: str = ""
    context_id: str = ""


@dataclass(frozen=True)
class Request:
    url: str
    body: Json = None  # without one it is a GET
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"

    @property
    def text(self) -> str:
        """In ASCII, so that no character of it can steer a terminal."""
        return json.dumps(self.body, separators=(",", ":"))


@dataclass(frozen=True)
class Protocol(Contact, ABC):
    @property
    def place(self) -> str:
        """Where a call goes, for a person."""
        return f"{self.url} (tenant {self.tenant})" if self.tenant else self.url

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def start(self, skill: Skill, value: Json, turn: Turn) -> Request: ...

    @abstractmethod
    def read(self, status: int, reply: Json) -> Answer:
        """Make sense of a 2xx reply."""

    def follow(self, task_id: str) -> Request | None:
        """The request that asks how a task is doing, where there is one."""
        return None

    def calls_back(self, skill: Skill) -> bool:
        return False

    def needs_approval(self, skill: Skill) -> bool:
        return skill.requires_approval

    def other_type(self, status: int, body: bytes) -> str:
        """The media type to send a request in again, if the reply says that it was refused for its own."""
        return ""

    def left_out(self) -> Iterable[str]:
        """What a call does that one request does not."""
        return ()

    def _request(self, url: str, body: Json = None, accept: str = JSON) -> Request:
        sent = {} if body is None else {"Content-Type": JSON}
        return Request(url, body, sent | {"Accept": accept, "A2A-Version": self.version})


def _json_mode(skill: Skill) -> str:
    """The media type under which the skill takes JSON, if it does."""
    for mode in skill.input_modes or (JSON,):
        essence = mode_key(mode).partition(";")[0]
        if essence in (JSON, "*/*", "application/*") or essence.endswith("+json"):
            return mode if "/" in mode and "*" not in essence else JSON
    return ""


def takes_words(card: Card, skill: Skill) -> bool:
    if not skill.input_modes:
        return card.dialect.official and skill.input_schema is None
    return any(mode_key(mode).startswith(("text", "*/*")) for mode in skill.input_modes)


@dataclass(frozen=True)
class _Official(Protocol):
    def _as_data(self, skill: Skill, value: Json) -> bool:
        """Anything else goes as text. Before 1.0, only an object can be data."""
        if not _json_mode(skill) or isinstance(value, str):
            return False
        return self.version != "0.3" or isinstance(value, dict)

    def _message(self, skill: Skill, value: Json, turn: Turn) -> JsonObject:
        """The protocol has no member that names a skill, so the id goes in the metadata."""
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        part = {"data": value} if self._as_data(skill, value) else {"text": text}
        if self.version != "0.3" and "data" in part:
            part["mediaType"] = _json_mode(skill)
        known = {"taskId": turn.task_id, "contextId": turn.context_id, "metadata": skill.id and {"skillId": skill.id}}
        return {"messageId": turn.id, "role": "ROLE_USER", "parts": [part]} | {k: v for k, v in known.items() if v}


@dataclass(frozen=True)
class JsonRpc(_Official):
    @property
    def name(self) -> str:
        return f"JSONRPC {self.version}"

    def start(self, skill: Skill, value: Json, turn: Turn) -> Request:
        message = self._message(skill, value, turn)
        if self.version == "0.3":
            parts = [{"kind": "data" if "data" in part else "text", **part} for part in message["parts"]]
            message |= {"kind": "message", "role": "user", "parts": parts}
        return self._request(self.url, self.rpc(turn.id, ("SendMessage", "message/send"), {"message": message}))

    def follow(self, task_id: str) -> Request:
        return self._request(self.url, self.rpc(task_id, ("GetTask", "tasks/get"), {"id": task_id}))

    def read(self, status: int, reply: Json) -> Answer:
        if isinstance(reply, dict) and reply.get("error"):
            return Answer(ERROR, reply, message=cause_in(reply))
        return read_task_or_message(reply.get("result", reply) if isinstance(reply, dict) else reply, reply)


@dataclass(frozen=True)
class Rest(_Official):
    @property
    def name(self) -> str:
        return f"HTTP+JSON {self.version}"

    def start(self, skill: Skill, value: Json, turn: Turn) -> Request:
        message = self._message(skill, value, turn)
        if self.version == "0.3":  # its protobuf calls the parts `content`, and boxes data
            message["content"] = [{"data": part} if "data" in part else part for part in message.pop("parts")]
        return self._request(self.below("/message:send"), {"message": message}, _EITHER_JSON)

    def follow(self, task_id: str) -> Request:
        return self._request(self.below(f"/tasks/{quote(task_id, safe='', errors='replace')}"), accept=_EITHER_JSON)

    def other_type(self, status: int, body: bytes) -> str:
        """Plain JSON goes first, since an agent that wants it may read any other body as empty."""
        names_the_type = re.search(rb"a2a\+json|content.type", body, re.IGNORECASE)
        return A2A_JSON if status == 415 or (status == 400 and names_the_type) else ""

    def read(self, status: int, reply: Json) -> Answer:
        return read_task_or_message(reply, reply, data_is_boxed=self.version == "0.3")


@dataclass(frozen=True)
class Envelope(Protocol):
    """The capability list's own."""

    @property
    def name(self) -> str:
        return ENVELOPE

    def calls_back(self, skill: Skill) -> bool:
        return skill.mode == "async"

    def start(self, skill: Skill, value: Json, turn: Turn) -> Request:
        body = {"taskId": turn.id, "capability": skill.id, "requestedBy": {"agentName": "cardwatch"}, "input": value}
        return self._request(self.url, body | ({"callbackUrl": turn.callback_url} if turn.callback_url else {}))

    def read(self, status: int, reply: Json) -> Answer:
        return read_envelope(reply, accepted=status == 202)


_BINDINGS: dict[str, type[JsonRpc | Rest | Envelope]] = {JSONRPC: JsonRpc, REST: Rest, ENVELOPE: Envelope}
_SPOKEN = "cardwatch speaks A2A 1.x and 0.3 over JSONRPC and HTTP+JSON, and the capability list's task envelope"


def _protocol(offer: Contact | str) -> Protocol | str:
    if isinstance(offer, str):
        return offer
    return "A2A 0.1" if offer.stated_version == "0.1" else _BINDINGS[offer.binding](**vars(offer))


def protocols_of(name: str, snapshot: Snapshot, binding: str = "") -> list[Protocol]:
    """The ways in which we can call an agent, the card's preferred first. There is always one."""
    offers = [(endpoint, _protocol(offer)) for endpoint, offer in offers_of(snapshot)]
    if not offers:
        raise CardwatchError(f"the card of {name} names no endpoint, so it cannot be called; ask its owner for one")
    wanted = [
        offer for endpoint, offer in offers if standard_binding(binding).upper() in ("", endpoint.binding.upper())
    ]
    described = listing(dict.fromkeys(each if isinstance(each, str) else each.name for _, each in offers))
    if not wanted:
        raise CardwatchError(f"{name} has no {binding} endpoint; it offers {described}")
    if spoken := [each for each in wanted if isinstance(each, Protocol)]:
        return spoken
    raise CardwatchError(f"cannot call {name}{f' over {binding}' if binding else ''}: it offers {described}; {_SPOKEN}")
