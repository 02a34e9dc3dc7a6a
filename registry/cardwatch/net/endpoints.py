"""The two things that a poll asks of an agent's endpoint: its extended card, and a task that does not exist."""

import contextlib
import json
import re
from dataclasses import replace

from cardwatch.cards.document import Json, JsonObject, parse_json, value_at
from cardwatch.cards.urls import join
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import NotACard
from cardwatch.net.access import Access
from cardwatch.net.contacts import JSONRPC, Contact, offers_of
from cardwatch.net.failures import FetchError
from cardwatch.net.fetch import Fetcher
from cardwatch.net.policy import Reach
from cardwatch.net.reply import Reply
from cardwatch.text import brief, shorten

_NO_SUCH_TASK = "00000000-0000-4000-8000-000000000000"
_SHOWS_A2A = (-32001, -32004, -32602)  # no such task; tasks are not supported; the method is known, the id is not
_TURNED_AWAY = (401, 403, 429, 502, 503, 504)  # by what stands before the agent, whatever the body says
_SAYS_NO_SUCH_TASK = re.compile(
    r"(?<!/)(?<!get)task(?![s/]).{0,80}?(not.?found|does.?n.t exist|does not exist)"
    r"|(no such|unknown) task|unsupported.operation",
    re.IGNORECASE,
)
_HEADERS = {"accept": "application/json, application/a2a+json", "cache-control": "max-age=0"}


def contacts_of(snapshot: Snapshot) -> list[Contact]:
    """Those that speak A2A, the card's preferred first."""
    return [each for _, each in offers_of(snapshot) if isinstance(each, Contact) and snapshot.card.dialect.official]


def _never(*_: object) -> bool:
    """Asks for the whole body, whatever the status."""
    return False


def _json_in(reply: Reply) -> Json:
    with contextlib.suppress(NotACard):
        return parse_json(reply.body)
    return None


def _rpc_error(reply: Reply, document: Json) -> FetchError | None:
    if not (error := value_at(document, "/error")):
        return None
    said = reply.credentials.mask(str(value_at(error, "/message") or error))
    return FetchError(f"it answered '{shorten(said, 200)}' (code {brief(value_at(error, '/code'))})")


class EndpointReader:
    """Neither request does any work, and no message is ever sent."""

    def __init__(self, fetcher: Fetcher, contact: Contact, access: Access, limit: Reach) -> None:
        self._fetcher, self._contact, self._limit = fetcher, contact, limit
        self._access = replace(access, a2a_version=contact.version)
        self.last: Reply | None = None

    async def _rpc(self, methods: tuple[str, str], params: JsonObject) -> Reply:
        request = self._contact.rpc("cardwatch", methods, params)
        headers, body = _HEADERS | {"content-type": "application/json"}, json.dumps(request).encode()
        self.last = await self._fetcher.request(
            "POST", self._contact.url, self._access, self._limit, headers=headers, body=body, is_read=True
        )
        return self.last

    async def _get(self, url: str) -> Reply:
        self.last = await self._fetcher.request("GET", url, self._access, self._limit, headers=_HEADERS, enough=_never)
        return self.last

    async def extended_card(self) -> bytes:
        """The body of the reply. Raises FetchError if it is a refusal."""
        contact = self._contact
        if contact.binding == JSONRPC:
            reply = await self._rpc(("GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"), {})
        else:
            reply = await self._get(contact.below("/card" if contact.version == "0.3" else "/extendedAgentCard"))
        error = _rpc_error(reply, _json_in(reply)) if b'"error"' in reply.body else None
        if error and contact.stated_version:  # before 0.3 it was a page beside the endpoint
            reply, error = await self._get(join(contact.url, "../agent/authenticatedExtendedCard")), None
        reply.ensure_success()
        if error:
            raise error
        return reply.credentials.without_secrets(reply.body)

    async def probe(self, *, asks_for_credentials: bool) -> None:
        """Raises FetchError unless the endpoint is up, speaks A2A and takes our credentials."""
        contact = self._contact
        if contact.binding == JSONRPC:
            reply = await self._rpc(("GetTask", "tasks/get"), {"id": _NO_SUCH_TASK})
        else:
            reply = await self._get(contact.below(f"/tasks/{_NO_SUCH_TASK}"))
        is_a_stranger = asks_for_credentials and not self._access.has_credentials(contact.origin)
        if reply.status in (401, 403) and is_a_stranger and not reply.bot_challenge:
            return  # just what its card says it does
        if reply.status in _TURNED_AWAY:
            reply.ensure_success()
        document = _json_in(reply)
        if isinstance(document, dict) and self._is_about_a_task(document):
            return
        reply.ensure_success()
        raise _rpc_error(reply, document) or FetchError("what answers there does not speak A2A")

    def _is_about_a_task(self, document: JsonObject) -> bool:
        code = value_at(document, "/error/code")
        if code == -32601:  # no such method
            return False
        task = document.get("result", document)
        is_a_task = value_at(task, "/status/state") is not None
        return code in _SHOWS_A2A or is_a_task or bool(_SAYS_NO_SUCH_TASK.search(json.dumps(document)[:4000]))
