"""A server's reply, and what its status means."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

from cardwatch.errors import Give, Note
from cardwatch.net.access import Access
from cardwatch.net.certificates import Certificate
from cardwatch.net.credentials import Credentials
from cardwatch.net.failures import NEEDS_CREDENTIALS, FetchError
from cardwatch.net.policy import Reach
from cardwatch.text import shorten

_CHALLENGES = {"cf-mitigated": "Cloudflare", "x-vercel-mitigated": "Vercel", "x-amzn-waf-action": "AWS WAF"}
_TESTS = ("challenge", "captcha")
_GIVE_AGENT = Give("header", "User-Agent=NAME", "if they allow one")


class Body(bytes):
    """The bytes that were fetched with credentials, and the way to mask a message that quotes them."""

    mask: Callable[[str], str]


@dataclass(slots=True)
class Reply:
    """As it came, but for a token of ours in the body. Whatever quotes it goes through `credentials.mask`."""

    status: int
    headers: httpx.Headers
    body: bytes
    url: str
    origin: str
    link_limit: Reach  # the limit for any address that this reply supplies
    credentials: Credentials
    received_at: float
    seconds: float
    redirects: tuple[str, ...]  # the URLs that led here
    certificate: Certificate | None = None

    @property
    def overdue_certificate(self) -> Certificate | None:
        return self.certificate if self.certificate and self.received_at >= self.certificate.overdue_from else None

    def __post_init__(self) -> None:
        if self.credentials.headers or self.credentials.query:
            self.body = Body(self.credentials.without_tokens(self.body))
            self.body.mask = self.credentials.mask

    @property
    def status_line(self) -> str:
        return f"HTTP {self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()

    @property
    def bot_challenge(self) -> str:
        """Whose test for browsers this is, if it is one. AWS sends its own as a 202."""
        if self.status not in (202, 401, 403, 405, 429, 503):
            return ""
        asked = (vendor for name, vendor in _CHALLENGES.items() if self.headers.get(name, "").lower() in _TESTS)
        return next(asked, "")

    def validator(self, name: str) -> str:
        """An ETag or date that can be sent back exactly as it came."""
        value: str = self.headers.get(name, "")
        return value if value.isascii() and value.isprintable() and len(value) <= 1024 else ""

    def ensure_success(self) -> None:
        if 200 <= self.status < 300 and not self.bot_challenge:
            return
        what = self.status_line
        if self.redirects:
            what += f" (redirected to {shorten(self.credentials.mask(self.url), 200)})"
        if challenge := self.bot_challenge:
            cause = f"{what}: {challenge}'s bot challenge is in the way, and its owner must let cardwatch through"
            raise FetchError(cause, answered=True, withheld=True, steps=(_GIVE_AGENT,), retry_after=self.retry_after)
        if self.status in (401, 403):
            why = _locked(self.credentials.access, self.origin)
            cause = f"{what}: {self.credentials.mask(why.text)}"
            raise FetchError(cause, NEEDS_CREDENTIALS, answered=True, withheld=True, steps=why.steps)
        raise FetchError(
            what,
            answered=True,
            gone=self.status in (404, 405, 410),
            withheld=self.status in (429, 500, 502, 503, 504),
            retry_after=self.retry_after,
        )

    @property
    def retry_after(self) -> float:
        value = self.headers.get("retry-after", "")
        try:
            if value.isdecimal():
                return float(value[:12])
            date = parsedate_to_datetime(value)
            return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - self.received_at
        except (ValueError, OverflowError):
            return 0


def _locked(access: Access, origin: str) -> Note:
    if access.has_credentials(origin):
        return Note("it refused the credentials; check their values")
    for home in (access.origin, access.query_origin):
        if access.has_credentials(home):
            return Note(f"the credentials go only to {home}; to send them to {origin}, give that address yourself")
    return Note("it needs credentials", (Give("header", "NAME=env:VAR"),))
