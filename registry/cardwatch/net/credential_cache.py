"""Making each credential once, so that the peers that name the same one share it."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

from cardwatch.net.access import COMMAND, PLAIN, Access, OAuthClient, read_secret, split_reference
from cardwatch.net.aws import KeyLookup, Signature
from cardwatch.net.credentials import (
    Credential,
    Credentials,
    HeaderSecret,
    Outgoing,
    PlainHeader,
    QuerySecret,
    TokenHeader,
)
from cardwatch.net.oauth import Grant, TokenService
from cardwatch.net.renewal import Issued, Renewed, Value
from cardwatch.net.reply import Reply
from cardwatch.net.token_commands import token_from
from cardwatch.text import shorten
from cardwatch.times import Clock

_COMMANDS_AT_ONCE = 8


class CredentialCache:
    """`post` sends a request to a token service, trusting the given CA file too."""

    def __init__(self, post: Callable[[Outgoing, str], Awaitable[Reply]], now: Clock) -> None:
        self._now, self._service = now, cache(lambda _url, ca: TokenService(post, ca))
        self._renewed: list[Renewed[Any]] = []
        self._command_turns = asyncio.Semaphore(_COMMANDS_AT_ONCE)
        self._query, self._header = cache(QuerySecret), cache(self._make_header)
        self._command, self._oauth = cache(self._make_command), cache(self._make_oauth)
        self._aws_keys = self._renewing("this machine's AWS settings", KeyLookup().obtain)

    def of(self, access: Access) -> Credentials:
        """A signature comes last, since it covers the rest. An Authorization header, given for a call, stands in."""
        headers = [self._header(*each) for each in access.headers]
        if (access.oauth or access.aws_sigv4) and all(name.lower() != "authorization" for name, _ in access.headers):
            headers.append(
                self._oauth(access.oauth, access.ca) if access.oauth else Signature(access.aws_sigv4, self._aws_keys)
            )
        return Credentials(access, [self._query(*each) for each in access.query], headers)

    def _renewing(self, name: str, obtain: Callable[[], Awaitable[Issued[Value]]]) -> Renewed[Value]:
        self._renewed.append(renewed := Renewed(name, obtain, self._now))
        return renewed

    def _make_command(self, command: str) -> Renewed[str]:
        obtain = partial(token_from, command, self._command_turns, self._now)
        return self._renewing(f"the command `{shorten(command, 200)}`", obtain)

    def _make_header(self, name: str, value: str) -> Credential:
        prefix, kind, where = split_reference(value)
        if kind == COMMAND:
            return TokenHeader(name, prefix, self._command(where))
        return PlainHeader(name, value) if kind == PLAIN else HeaderSecret(name, value)

    async def _read(self, reference: str) -> str:
        """A command is run each time, so that a secret which was replaced is picked up."""
        prefix, kind, where = split_reference(reference)
        if kind == COMMAND:
            return prefix + (await token_from(where, self._command_turns, self._now)).value
        return read_secret(reference)

    def _make_oauth(self, client: OAuthClient, ca: str) -> Credential:
        grant = Grant(client, partial(self._read, client.secret), self._service(client.token_url, ca).post)
        name = f"the token service {shorten(client.token_url, 200)}"
        return TokenHeader("authorization", "Bearer ", self._renewing(name, grant.obtain))

    async def close(self) -> None:
        for each in self._renewed:
            await each.close()
