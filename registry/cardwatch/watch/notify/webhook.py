"""A message as a JSON POST."""

import base64
import hmac
import json
import re

import httpx

from cardwatch.cards.document import JsonObject
from cardwatch.cards.urls import as_ip
from cardwatch.errors import CardwatchError
from cardwatch.net.failures import FetchError
from cardwatch.net.fetch import Fetcher
from cardwatch.net.routes import Routes
from cardwatch.watch.notify.destination import Destination, Undelivered

# These hand out https URLs, but refuse any JSON that is not in their own form.
_CHAT_HOSTS = re.compile(
    r"hooks\.slack(-gov)?\.com|discord(app)?\.com|chat\.googleapis\.com|.+\.api\.powerplatform\.com"
)
# A Teams workflow, in any of Microsoft's clouds. Other paths on these hosts are Logic Apps, which take any JSON.
_WORKFLOW_HOSTS = re.compile(r".+\.(logic\.azure\.[a-z]{2,12}|(power|apps)platform(\.[a-z0-9-]{2,24}){1,3})")
_WORKFLOW_PATH = re.compile(r".*/workflows/[\w-]+/triggers/manual/paths/invoke/?", re.IGNORECASE)


def _parse(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
        Routes().find(str(parsed.copy_with(userinfo=b"")))
        if " " not in url:
            return parsed
    except (httpx.InvalidURL, ValueError, FetchError):
        pass
    raise CardwatchError("that is not a valid http(s) URL; write it like https://example.com/hook")


def is_webhook(destination: Destination) -> bool:
    """A workflow that is given a signing secret is the operator's own, and expects our JSON."""
    if not destination.url.lower().startswith(("http://", "https://")):
        return False
    url = _parse(destination.url)
    is_teams = _WORKFLOW_HOSTS.fullmatch(url.host) and _WORKFLOW_PATH.fullmatch(url.path) and not destination.secret
    return not (is_teams or _CHAT_HOSTS.fullmatch(url.host))


def describe(url: str) -> str:
    """Only the end of the host, since some receivers keep their token in its first label."""
    host = _parse(url).host
    return host if as_ip(host) or host.count(".") < 2 else "…" + ".".join(host.split(".")[-2:])


def _cause(error: FetchError, url: httpx.URL) -> str:
    """The cause alone: not the host, not advice meant for peers, and nothing quoted, which may be the URL."""
    text = str(error)
    for host in (url.netloc.decode(), url.raw_host.decode()):
        text = re.sub(rf"(?<!\w){re.escape(host)}(?!\w)", describe(str(url)), text)
    return re.split(r"""[;'"/?]""", text)[0].rstrip(" :,=")


async def post(fetcher: Fetcher, destination: Destination, message: JsonObject) -> None:
    body, headers = json.dumps(message).encode(), {"x-cardwatch-id": message["id"]}
    if destination.secret:
        headers["x-cardwatch-signature"] = "sha256=" + hmac.digest(destination.secret.encode(), body, "sha256").hex()
    await post_json(fetcher, destination.url, body, headers)


async def post_json(fetcher: Fetcher, address: str, body: bytes, headers: dict[str, str]) -> None:
    url, headers = _parse(address), {"content-type": "application/json", **headers}
    if url.userinfo:
        headers["authorization"] = "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    bare = str(url.copy_with(userinfo=b""))
    try:
        # Only the status counts. A long or endless answer must not have a delivered message sent again.
        reply = await fetcher.request("POST", bare, headers=headers, body=body, enough=lambda _: True)
    except FetchError as error:
        raise Undelivered(_cause(error, url)) from None
    if not 200 <= reply.status < 300:
        advice = "; add the URL that it redirects to" if 300 <= reply.status < 400 else ""
        raise Undelivered(
            f"it answered {reply.status_line}{advice}", status=reply.status, retry_after=reply.retry_after
        )
