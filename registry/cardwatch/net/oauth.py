"""The OAuth client-credentials grant (RFC 6749, section 4.4)."""

import asyncio
import base64
import contextlib
import math
from collections.abc import Awaitable, Callable
from urllib.parse import quote_plus, urlencode

from cardwatch.cards.document import JsonObject, parse_json
from cardwatch.errors import CardwatchError, Give
from cardwatch.net.access import OAuthClient, is_token
from cardwatch.net.credentials import Outgoing
from cardwatch.net.failures import FetchError
from cardwatch.net.renewal import Issued
from cardwatch.net.reply import Reply
from cardwatch.text import shorten

Post = Callable[[Outgoing], Awaitable[Reply]]
AT_ONCE = 16
_OVERWHELMED = (429, 502, 503, 504)
_FORM = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
# Only these words of a refusal are repeated. Any others might quote our secret.
_ERRORS = {
    "invalid_client": "check the client's id and secret",
    "invalid_scope": "check the scope",
    "invalid_request": "it may want a scope",
    "invalid_grant": "check the client's id and secret",
    "unauthorized_client": "allow this client the client-credentials grant",
    "unsupported_grant_type": "it does not offer the client-credentials grant",
    "access_denied": "check what this client is allowed",
}


def _members(reply: Reply) -> JsonObject:
    with contextlib.suppress(CardwatchError):
        if isinstance(document := parse_json(reply.body), dict):
            return document
    return {}


def _lifetime(stated: object) -> float | None:
    """Some services write the number as text."""
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(str(stated))) < math.inf:
            return seconds
    return None


def _refusal(reply: Reply, client: OAuthClient) -> FetchError:
    error = str(_members(reply).get("error"))
    if error in _ERRORS:
        steps = (Give("oauth_scope", "SCOPE"),) if error in ("invalid_scope", "invalid_request") else ()
        whose = f"as {shorten(client.client_id, 80)}"
        return FetchError(f"{reply.status_line} ({error}); {_ERRORS[error]}", steps=steps, credential=whose)
    if 300 <= reply.status < 400:
        return FetchError(f"{reply.status_line}; our secret follows no redirect", steps=(Give("oauth", "TOKEN_URL"),))
    if reply.status in (404, 405):
        return FetchError(f"{reply.status_line}; give its token endpoint, which often ends in /token")
    return FetchError(reply.status_line, retry_after=reply.retry_after)


class TokenService:
    """Many clients may want a token at the same moment. They take turns, so that we do not overwhelm the service."""

    def __init__(self, post: Callable[[Outgoing, str], Awaitable[Reply]], ca: str) -> None:
        self._post, self._ca, self._turns = post, ca, asyncio.Semaphore(AT_ONCE)
        self._failures, self._failures_at_last_answer = 0, 0
        self._trouble: FetchError | None = None

    async def post(self, request: Outgoing) -> Reply:
        """It is not sent if a whole round fails while it waits, or a hung service would hold up polls for minutes."""
        failures_before = self._failures
        async with self._turns:
            if self._trouble and self._failures - max(failures_before, self._failures_at_last_answer) >= AT_ONCE:
                raise self._trouble.with_traceback(None)
            try:
                reply = await self._post(request, self._ca)
                if reply.status in _OVERWHELMED:
                    raise FetchError(reply.status_line, retry_after=reply.retry_after)
            except FetchError as error:
                self._trouble, self._failures = error, self._failures + 1
                raise
            self._failures_at_last_answer = self._failures
            return reply


class Grant:
    def __init__(self, client: OAuthClient, secret: Callable[[], Awaitable[str]], post: Post) -> None:
        self._client, self._secret, self._post = client, secret, post
        self._in_body = False

    async def obtain(self) -> Issued[str]:
        """Services differ on where the secret goes, so both ways are tried, and the one that works is kept."""
        secret = await self._secret()
        reply = await self._ask(secret, in_body=self._in_body)
        if reply.status in (400, 401, 403):
            second = await self._ask(secret, in_body=not self._in_body)
            if second.status == 200:
                reply, self._in_body = second, not self._in_body
            elif _members(second).get("error") == "invalid_scope":  # so this way got past the authentication
                reply = second
        if reply.status != 200:
            raise _refusal(reply, self._client)
        members = _members(reply)
        if not is_token(token := members.get("access_token")):
            raise FetchError("its reply holds no access token; check that this is the token endpoint")
        return Issued(token, _lifetime(members.get("expires_in")))

    async def _ask(self, secret: str, *, in_body: bool) -> Reply:
        client, headers = self._client, _FORM.copy()
        form = {"grant_type": "client_credentials"} | ({"scope": client.scope} if client.scope else {})
        if in_body:
            form |= {"client_id": client.client_id, "client_secret": secret}
        else:
            pair = f"{quote_plus(client.client_id)}:{quote_plus(secret)}"
            headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        return await self._post(Outgoing("POST", client.token_url, headers, urlencode(form).encode()))
