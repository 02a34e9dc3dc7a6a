"""Telling secrets from ordinary words, and taking them out of text."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from urllib.parse import unquote

MASK = "[credential]"
_SHORTEST, _SURE_START, _LONGEST_ORDINARY = 4, 8, 20
_TELLING_END = 32  # tokens of one service begin alike
_SIGN = re.compile(r"[^A-Za-z0-9]")
_WORDS_OF_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_ENDING = re.compile(
    r"(?:token|secret|passw(?:or)?d|passphrase|passcode|signature|credentials?|authori[sz]ation|cookie|sessionid"
    r"|(?:api|app|access|auth|secret|client|private|subscription|license|user|session)key|(?:auth|access)code)$"
)
_SECRET_WORDS = {"key", "sig", "pass", "pwd", "pw", "auth", "jwt", "bearer", "hmac", "sas", "session", "otp", "pat"}
_NOT_SECRET = re.compile(r"(?:page|next|continuation|sync)token|(?:sort|partition|row|public|cache|routing)key")
_PLAIN_ENDINGS = {
    *("agent", "accept", "language", "locale", "origin", "referer", "from", "prefer", "version", "extensions"),
    *("tenant", "org", "organization", "organisation", "workspace", "project", "team", "namespace", "account"),
    *("region", "zone", "cluster", "env", "environment", "stage", "source", "service", "name", "qualifier"),
    *("correlation", "request", "trace", "channel", "feature", "timezone", "country", "department"),
}
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_AUTH_SCHEME = re.compile(r"\b(?:bearer|basic|token) ", re.IGNORECASE)
_PART = r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,8}|\d{1,4})"
_ORDINARY = re.compile(rf"{_PART}(?:[-_.]{_PART})*[-_.,;]?")
_REST_OF_TOKEN = re.compile(r"[^\s\"&]*")


def names_a_secret(name: str) -> bool:
    """Of a header or a query parameter: `api_key`, `X-Amz-Signature` and `code` do, `keyword` and `zip_code` do not."""
    words = [word.lower() for word in _WORDS_OF_A_NAME.findall(name)]
    joined = "".join(words)
    if not words or _NOT_SECRET.search(joined):
        return False
    return joined == "code" or words[-1] in _SECRET_WORDS or bool(_SECRET_ENDING.search(joined))


def _is_ordinary(text: str) -> bool:
    """Such as `acme`, `Ferries` or `eu-west-1`."""
    return len(text) <= _LONGEST_ORDINARY and bool(_ORDINARY.fullmatch(text))


def is_plain_header(name: str, value: str) -> bool:
    """Whether both the name and the value say that this is no secret, as `User-Agent: probe/1.2` does.

    An unknown name may be anything, so it is not plain.
    """
    words = [word for word in map(str.lower, _WORDS_OF_A_NAME.findall(name)) if word != "id"]
    if not words or words[-1] not in _PLAIN_ENDINGS or any(map(names_a_secret, words)):
        return False
    if not (value and value.isascii() and value.isprintable()) or _AUTH_SCHEME.search(value):
        return False
    runs = re.findall(r"[A-Za-z0-9]+", _UUID.sub("", value))
    return not any(len(run) > _LONGEST_ORDINARY or (len(run) >= 12 and not _is_word_or_number(run)) for run in runs)


def _is_word_or_number(text: str) -> bool:
    return text.isdecimal() or bool(re.fullmatch(r"(?:[A-Z]?[a-z]{2,})+\d{0,4}", text))


@lru_cache(maxsize=1024)
def _start_of(start: str) -> re.Pattern[str]:
    return re.compile("".join(f"(?:{re.escape(each)}|%(?:25)?{ord(each):02x})" for each in start), re.IGNORECASE)


def _gives_away(secret: str, seen: str) -> bool:
    """Whether text that starts like the secret is the secret, perhaps cut short, and not a word that it starts with."""
    same = (ours.lower() == theirs.lower() for ours, theirs in zip(secret, seen, strict=False))
    length = sum(takewhile(bool, same))
    shared, after = seen[:length], seen[length:]
    if length == len(secret) or after.startswith(("…", "...")):
        return True
    if length < _SURE_START:
        return False
    cut_inside_a_word = secret[length - 1 : length + 1].isalnum() and not after[:1].isalpha()
    return cut_inside_a_word or not _is_ordinary(shared)


def _spellings(sign: re.Match[str]) -> str:
    """Encoders differ on which signs they escape: Gson writes `=` as `\\u003d`, and .NET does the same to `+`."""
    code = ord(sign[0])
    return rf"(?:\\?{re.escape(sign[0])}|(?i:\\u{code:04x}|%(?:25)?{code:02x}))"


def without(body: bytes, secrets: Iterable[str]) -> bytes:
    """For a document that is kept. Only a whole secret that can be nothing else is taken out, so all else stays."""
    for secret in secrets:
        never_escaped = max(_SIGN.split(secret[-_TELLING_END:]), key=len)
        if never_escaped.encode() in body and len(secret) >= _SURE_START and not _is_ordinary(secret):
            body = re.sub(_SIGN.sub(_spellings, secret).encode(), MASK.encode(), body)
    return body


def mask(text: str, name: str, secret: str) -> str:
    """The text without the value of the header or parameter `name`, be it whole, cut short or URL-encoded."""
    if len(secret) < _SHORTEST:
        return text
    if _is_ordinary(secret):
        if not names_a_secret(name):
            return text
        if len(secret) < _SURE_START:  # a weak password, which is masked only where it stands as it was sent
            return re.sub(rf"(?:(?<![A-Za-z])|(?<=%[0-9A-F]{{2}})){re.escape(secret)}(?![A-Za-z])", MASK, text)
    parts, done = [], 0
    for match in _start_of(secret[:_SHORTEST]).finditer(text):
        start = match.start()
        seen = text[start : start + 5 * len(secret) + 3]  # room for each character to be encoded twice
        if start >= done and any(_gives_away(secret, each) for each in (seen, unquote(seen), unquote(unquote(seen)))):
            rest = _REST_OF_TOKEN.match(text, start + len(secret) if seen.startswith(secret) else start)
            assert rest
            parts += [text[done:start], MASK]
            done = rest.end()
    return "".join(parts) + text[done:]
