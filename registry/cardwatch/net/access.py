"""What it takes to reach one peer. Credentials are held as references and read only when a request is made."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from cardwatch.errors import CardwatchError
from cardwatch.net.failures import NEEDS_CREDENTIALS, FetchError

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_REFERENCE = re.compile(r"(?P<prefix>(?:[A-Za-z]+ )?)(?P<kind>env|file):(?P<where>.+)")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SCHEME = re.compile(r"^[A-Za-z]+ +(?=\S)")


def parse_reference(text: str, folder: Path = Path()) -> str:
    """`env:VAR` or `file:PATH`, perhaps after a word such as Bearer. The error never repeats what may be a secret."""
    match = _REFERENCE.fullmatch(text.strip())
    if not match or (match["kind"] == "env" and not _VARIABLE.fullmatch(match["where"])):
        raise CardwatchError("a credential is given as env:VAR or file:PATH, so that its value is never stored")
    if match["kind"] == "env":
        return match[0]
    return f"{match['prefix']}file:{folder.absolute() / os.path.expanduser(match['where'])}"


def parse_header(text: str) -> tuple[str, str]:
    name, equals, reference = text.partition("=")
    if not equals or not _HEADER_NAME.fullmatch(name.strip()):
        raise CardwatchError("write a header as NAME=env:VAR or NAME=file:PATH, like 'Authorization=Bearer env:TOKEN'")
    return name.strip(), parse_reference(reference)


def split_reference(reference: str) -> tuple[str, str, str]:
    """(prefix, kind, where) of a reference that parse_reference accepted."""
    match = _REFERENCE.fullmatch(reference)
    assert match
    return match["prefix"], match["kind"], match["where"]


def read_secret(reference: str) -> str:
    prefix, kind, where = split_reference(reference)
    try:
        value = (os.environ.get(where, "") if kind == "env" else Path(where).read_text("utf-8-sig")).strip()
    except (OSError, ValueError):
        value = ""
    if value and value.isascii() and value.isprintable():
        return prefix + value
    fault = "is not one line of ASCII" if value else "is not set" if kind == "env" else "cannot be read"
    command = next((word for word in sys.argv[1:2] if word.isalpha()), "")
    process = f"cardwatch {command}".strip() + f", pid {os.getpid()}"
    raise FetchError(f"{kind}:{where} {fault} in this process ({process})", NEEDS_CREDENTIALS)


@dataclass(frozen=True)
class Access:
    origin: str = ""  # the only origin that gets the headers and the client certificate
    headers: tuple[tuple[str, str], ...] = ()  # names, with references to their values
    ca: str = ""
    cert: str = ""
    key: str = ""
    a2a_version: str = "1.0"

    def at(self, origin: str) -> "Access":
        """What may be used at an origin."""
        if origin == self.origin or not (self.headers or self.cert):
            return self
        return Access(ca=self.ca, a2a_version=self.a2a_version)

    def redact(self, text: str) -> str:
        """A server may echo a credential into the very text that we report."""
        for _, reference in self.headers:
            try:
                words = _SCHEME.sub("", read_secret(reference)).split()
            except FetchError:
                continue
            # The text may have been cut in the middle of a secret, so its start alone is enough.
            starts = {word[:8] for word in words if len(word) > 3}
            for start in starts | {quote(start, safe) for start in starts for safe in ("", "/")}:
                text = re.sub(re.escape(start) + r"[^\s\"&]*", "[credential]", text, flags=re.IGNORECASE)
        return text


NO_ACCESS = Access()
