"""A request as one line for a POSIX shell. Credentials stay variables, and all else is quoted."""

import re
from collections.abc import Iterator
from shlex import quote

from cardwatch.calls.protocols import Request
from cardwatch.cards.urls import split
from cardwatch.net.access import COMMAND, PLAIN, Access, split_reference
from cardwatch.net.platforms import platform_headers


def _variable(header: str) -> str:
    return "TOKEN" if header.lower() == "authorization" else "HEADER_" + re.sub(r"\W", "_", header).upper()


def _header(name: str, reference: str) -> str:
    prefix, kind, where = split_reference(reference)
    if kind == PLAIN:
        return quote(f"{name}: {reference}")
    value = f"$(cat {quote(where)})" if kind == "file" else f"${_variable(name) if kind == COMMAND else where}"
    return f'{quote(f"{name}: {prefix}")}"{value}"'


def _credentials(access: Access) -> Iterator[str]:
    for name, reference in access.headers:
        yield from ("-H", _header(name, reference))
    if access.oauth:
        yield from ("-H", _header("Authorization", "Bearer env:TOKEN"))
    if access.aws_sigv4:
        yield from ("--aws-sigv4", quote(f"aws:amz:{access.aws_sigv4}"))
        yield from ("--user", '"$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"')
        yield from ("-H", _header("X-Amz-Security-Token", "env:AWS_SESSION_TOKEN"))


def curl_line(request: Request, access: Access, callback_mark: str) -> str:
    """Where the body holds `callback_mark`, the shell puts $CALLBACK_URL."""
    words = ["curl", "-sS", "--globoff", "-X", request.method, quote(request.url)]
    for flag, path in (("--cacert", access.ca), ("--cert", access.cert), ("--key", access.key)):
        words += [flag, quote(path)] if path else []
    for name, value in {**platform_headers(split(request.url).path), **request.headers}.items():
        words += ["-H", quote(f"{name}: {value}")]
    body = '"$CALLBACK_URL"'.join(map(quote, request.text.split(callback_mark)))
    return " ".join([*words, *_credentials(access), "--data-raw", body])


def left_out(access: Access) -> Iterator[str]:
    """What cardwatch does for a call, and a person must do for the line."""
    for name, reference in access.headers:
        if split_reference(reference)[1] == COMMAND:
            yield f"running the command for {name}: set ${_variable(name)} to the token that it gives"
    if access.oauth:
        yield f"getting a token from {access.oauth.token_url}: set $TOKEN to one"
    if access.aws_sigv4:
        yield "finding your AWS credentials: set the variables that it names"
    if access.query:
        yield f"the secrets in the address: add {', '.join(name for name, _ in access.query)} to its query"
