"""Streamable HTTP: each message is a POST through the fetcher, so its limits and credentials apply."""

import contextlib
import json
from collections.abc import Mapping

from cardwatch.cards.document import Json, JsonObject, parse_json
from cardwatch.errors import NotACard
from cardwatch.net.access import Access, is_token
from cardwatch.net.failures import UNREACHABLE, FetchError
from cardwatch.net.fetch import TIME_LIMIT, Fetcher
from cardwatch.net.mcp.events import Events
from cardwatch.net.mcp.messages import Rejected, answer_in, error_in
from cardwatch.net.mcp.session import Transport
from cardwatch.net.policy import Reach
from cardwatch.net.reply import Reply
from cardwatch.text import shorten

_SESSION = "mcp-session-id"
_NOT_THE_SERVERS_WORD = (401, 403, 407, 408, 429, 502, 503, 504)
_TIME_TO_END = 2.0
_REQUESTS_IN_A_ROW = 6  # how many slow replies one job may wait for


class Http(Transport):
    def __init__(self, fetcher: Fetcher, url: str, access: Access, limit: Reach) -> None:
        self._fetcher, self._access, self._limit = fetcher, access, limit
        self._given_url = self._url = url
        self._session: dict[str, str] = {}  # the headers that name it
        self._time_limit = access.timeout or TIME_LIMIT
        self._gives_sessions = True  # until we know better
        self.ends_sessions = True  # until it refuses to
        self.last: Reply | None = None
        self.seconds = 0.0

    def allow(self, time_limit: float = 0) -> None:
        """Start a job. The limit is for each reply, and a few times that is the limit for them all."""
        self._time_limit, self.seconds = time_limit or self._access.timeout or TIME_LIMIT, 0.0

    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> JsonObject:
        method = message["method"]
        reply, events = await self._post(message, headers)
        if reply.redirects:  # within the origin, as frameworks send /mcp on to /mcp/
            self._url = reply.url
        if not 200 <= reply.status < 300:
            raise _failure(reply)
        if method == "initialize":
            self._session = _session_headers(reply)
            self.holds_state, self._gives_sessions = bool(self._session), bool(self._session)
        return _answer(reply, events, message) if "id" in message else {}

    async def end(self, version: str) -> None:
        session, url = self._session, self._url
        self._session, self._url, self.holds_state, self._gives_sessions = {}, self._given_url, False, True
        if session:
            headers = session | ({"mcp-protocol-version": version} if version else {})
            with contextlib.suppress(FetchError):
                reply = await self._fetcher.request(
                    "DELETE", url, self._access, self._limit, headers=headers, time_limit=_TIME_TO_END
                )
                self.ends_sessions = reply.status not in (403, 405, 501)

    def _may_repeat(self, method: str) -> bool:
        """A handshake that is sent twice may leave a session open."""
        return not self._gives_sessions if method == "initialize" else method != "tools/call"

    async def _post(self, message: JsonObject, headers: Mapping[str, str]) -> tuple[Reply, Events]:
        in_all = _REQUESTS_IN_A_ROW * self._time_limit
        if self.seconds >= in_all:
            raise FetchError(f"its replies together took longer than the limit of {in_all:g} s", answered=True)
        events = Events(message.get("id"))
        self.last = reply = await self._fetcher.request(
            "POST",
            self._url,
            self._access,
            self._limit,
            headers={**headers, **self._session},
            body=json.dumps(message, separators=(",", ":")).encode(),
            time_limit=self._time_limit,
            is_read=self._may_repeat(message["method"]),
            enough=events.hold_answer,
        )
        self.seconds += reply.seconds
        return reply, events


def _session_headers(reply: Reply) -> dict[str, str]:
    """A load balancer may set a cookie, to find the replica that holds the session."""
    if not (session := reply.validator(_SESSION)):
        return {}
    cookies = "; ".join(each.partition(";")[0].strip() for each in reply.headers.get_list("set-cookie"))
    return {_SESSION: session} | ({"cookie": cookies} if is_token(cookies) else {})


def _answer(reply: Reply, events: Events, asked: JsonObject) -> JsonObject:
    found: Json
    if reply.headers.get("content-type", "").lower().startswith("text/event-stream"):
        events.finish(reply.body)
        found, fault = events.answer, events.fault or "its stream ended before the answer"
    else:
        try:
            found, fault = parse_json(reply.body), "it is not the JSON-RPC answer to our request"
        except NotACard as error:
            found, fault = None, str(error)
    if not (answer := answer_in(found, asked["id"])):
        raise Rejected(f"the reply to {asked['method']} cannot be read: {fault}")
    return answer


def _failure(reply: Reply) -> FetchError:
    """Rejected where the status may be how this server refuses one message; otherwise as for any fetch."""
    try:
        said = parse_json(reply.body)
    except NotACard:
        said = None
    if reply.status in _NOT_THE_SERVERS_WORD:
        try:
            reply.ensure_success()
        except FetchError as error:
            return error
    cause = reply.status_line
    if "location" in reply.headers:
        cause += f" to {shorten(reply.credentials.mask(reply.headers['location']), 200)}"
    elif error_in(said):
        cause += f": {error_in(said)}"
    return Rejected(cause, said, UNREACHABLE, gone=reply.status in (404, 405, 410))
