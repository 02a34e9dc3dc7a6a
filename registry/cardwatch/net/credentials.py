"""Credentials in use. They are read as a request is sent, and masked in any text that comes back."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

from cardwatch.errors import CardwatchError
from cardwatch.net.access import Access, read_pair, read_secret
from cardwatch.net.failures import FetchError
from cardwatch.net.masking import mask, without
from cardwatch.net.query_secrets import Literal, name_of, pairs_of, with_pairs
from cardwatch.net.renewal import Renewed

_SCHEME = re.compile(r"^[A-Za-z]+ +(?=\S)")


@dataclass(slots=True, repr=False)
class Outgoing:
    """A request that is about to be sent. The names of its headers are in lower case."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes


class Credential(ABC):
    """One kind of proof of who we are. An instance lasts as long as its fetcher, so it may keep a token."""

    async def prepare(self) -> None:
        """Do the slow part of `add_to` ahead, while the request holds no connection."""
        return

    @abstractmethod
    async def add_to(self, request: Outgoing) -> None:
        """Raises FetchError if the credential cannot be had."""

    async def answered(self, request: Outgoing, status: int, *, may_repeat: bool) -> bool:
        """Returns whether to send the request once more, with a renewed credential."""
        return False

    def secrets(self) -> list[str]:
        """The values that a reply may echo."""
        return []

    def mask(self, text: str) -> str:
        for secret in self.secrets():
            text = mask(text, "secret", secret)
        return text


class _Secret(Credential):
    """A value in a variable or a file. It is read for each request, since it may be replaced at any time."""

    def __init__(self, name: str, read: Callable[[], str]) -> None:
        self._name, self._read_value = name, read
        self._latest: deque[str] = deque(maxlen=2)  # a reply may echo the value that has just been replaced

    def _read(self) -> str:
        if (value := self._read_value()) not in self._latest:
            self._latest.append(value)
        return value

    def _known(self) -> list[str]:
        with contextlib.suppress(FetchError):
            self._read()
        return list(self._latest)


class HeaderSecret(_Secret):
    def __init__(self, name: str, reference: str) -> None:
        super().__init__(name, partial(read_secret, reference))

    async def add_to(self, request: Outgoing) -> None:
        request.headers[self._name.lower()] = self._read()

    def secrets(self) -> list[str]:
        return [word for value in self._known() for word in _SCHEME.sub("", value).split()]

    def mask(self, text: str) -> str:
        for word in self.secrets():
            text = mask(text, self._name, word)
        return text


class PlainHeader(Credential):
    """No secret, but like one it is meant for one origin."""

    def __init__(self, name: str, value: str) -> None:
        self._name, self._value = name.lower(), value

    async def add_to(self, request: Outgoing) -> None:
        request.headers[self._name] = self._value


class TokenHeader(Credential):
    """A token from a service or a command."""

    def __init__(self, name: str, prefix: str, token: Renewed[str]) -> None:
        self._name, self._prefix, self._token = name.lower(), prefix, token

    async def prepare(self) -> None:
        await self._token.get()

    async def add_to(self, request: Outgoing) -> None:
        request.headers[self._name] = self._prefix + await self._token.get()

    async def answered(self, request: Outgoing, status: int, *, may_repeat: bool) -> bool:
        if status == 401 and may_repeat:
            return await self._token.refused(request.headers[self._name].removeprefix(self._prefix), request.url)
        if status < 400:
            self._token.accepted(request.url)
        elif status == 403:  # as some gateways say for any bad token; but the request may have taken effect
            self._token.doubt()
        return False

    def secrets(self) -> list[str]:
        return [_SCHEME.sub("", token) for token in self._token.latest]


class QuerySecret(_Secret):
    def __init__(self, name: str, secret: str | Literal) -> None:
        super().__init__(name, partial(read_pair, name, secret))

    async def add_to(self, request: Outgoing) -> None:
        """A URL that has a parameter of the same name, such as a signed link, keeps its own."""
        pairs = pairs_of(request.url)
        if self._name not in map(name_of, pairs):
            request.url = with_pairs(request.url, [*pairs, self._read()])

    def pairs(self) -> list[str]:
        return [pair for value in self._known() for pair in value.split("&")]

    def secrets(self) -> list[str]:
        return [unquote(pair.partition("=")[2]) for pair in self.pairs()]

    def mask(self, text: str) -> str:
        for pair in self.pairs():
            text = mask(text, name_of(pair), unquote(pair.partition("=")[2]))
        return text


@dataclass(slots=True)
class Credentials:
    """All the credentials of one `Access`."""

    access: Access
    query: list[QuerySecret]
    headers: list[Credential]

    def at(self, origin: str) -> list[Credential]:
        """Those that an origin may have. The query comes first, since a header may sign the whole URL."""
        query = self.query if origin == self.access.query_origin else []
        return [*query, *self.headers] if origin == self.access.origin else [*query]

    def remove_from(self, url: str) -> str:
        """A redirect often repeats the query, which must neither be stored nor reach another origin."""
        ours = {unquote(pair) for secret in self.query for pair in secret.pairs()}
        return with_pairs(url, [pair for pair in pairs_of(url) if unquote(pair) not in ours]) if ours else url

    def mask(self, text: str) -> str:
        """A server may echo a credential into the very text that we report."""
        for credential in (*self.headers, *self.query):
            text = credential.mask(text)
        return text

    def without_tokens(self, body: bytes) -> bytes:
        """A fixed key may be part of an endpoint that a card names. What is issued to us and renewed cannot be."""
        if not body:
            return body
        issued = (each for each in self.headers if not isinstance(each, _Secret))
        return without(body, (secret for each in issued for secret in each.secrets()))

    def without_secrets(self, body: bytes) -> bytes:
        return without(body, (secret for each in (*self.headers, *self.query) for secret in each.secrets()))

    def masked(self, error: CardwatchError) -> CardwatchError:
        """The same error, so that it keeps its type and its steps."""
        error.args = (self.mask(str(error)),)
        return error

    @contextlib.contextmanager
    def masking(self) -> Iterator[None]:
        """For reading a body that was fetched with these credentials, since an error may quote it."""
        try:
            yield
        except CardwatchError as error:
            raise self.masked(error) from None
