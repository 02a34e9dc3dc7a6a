"""A request as one line for a POSIX shell. Credentials stay variables, and all else is quoted."""

from collections.abc import Iterable
from shlex import quote

from cardwatch.calls.protocols import JSON, Request
from cardwatch.net.access import Access, split_reference


def _header(name: str, reference: str) -> str:
    prefix, kind, where = split_reference(reference)
    value = f"$(cat {quote(where)})" if kind == "file" else f"${where}"
    return f'{quote(f"{name}: {prefix}")}"{value}"'


def curl_line(request: Request, access: Access, headers: Iterable[tuple[str, str]], callback_mark: str) -> str:
    """Where the body holds `callback_mark`, the shell puts $CALLBACK_URL."""
    words = ["curl", "-sS", "--globoff", "-X", request.method, quote(request.url)]
    for flag, path in (("--cacert", access.ca), ("--cert", access.cert), ("--key", access.key)):
        words += [flag, quote(path)] if path else []
    words += ["-H", quote(f"Content-Type: {JSON}"), "-H", quote(f"A2A-Version: {access.a2a_version}")]
    for name, reference in headers:
        words += ["-H", _header(name, reference)]
    body = '"$CALLBACK_URL"'.join(map(quote, request.text.split(callback_mark)))
    return " ".join([*words, "--data-raw", body])
