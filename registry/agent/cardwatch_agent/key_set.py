"""Keeps the app's own keys in the key set that is served at their path. Push notifications are verified with them."""

import base64
import contextlib
import hashlib
import json
from typing import Any

from cardwatch_agent.asgi import App, Scope, json_from, without_headers
from cardwatch_agent.phases import Document

_PUBLIC_MEMBERS = {"EC": ("crv", "kty", "x", "y"), "OKP": ("crv", "kty", "x"), "RSA": ("e", "kty", "n")}


def _thumbprint(key: dict[str, Any]) -> str:
    """By RFC 7638."""
    members = {name: key.get(name) for name in _PUBLIC_MEMBERS.get(key.get("kty", ""), ())}
    digest = hashlib.sha256(json.dumps(members, separators=(",", ":")).encode()).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _identity(key: dict[str, Any]) -> tuple[Any, str]:
    return key.get("kid"), _thumbprint(key)


async def with_the_apps_keys(document: Document, app: App, scope: Scope) -> Document:
    with contextlib.suppress(Exception):  # whatever the app does, the card's keys are served
        # The answer will be public, so the app is asked as anyone would ask it.
        own = await json_from(app, without_headers(scope, b"authorization", b"cookie"))
        if theirs := [key for key in own["keys"] if _thumbprint(key) not in document.revoked]:
            listed = list(map(_identity, theirs))
            ours = [key for key in json.loads(document.body)["keys"] if _identity(key) not in listed]
            body = json.dumps({"keys": theirs + ours}, separators=(",", ":")).encode()
            return Document(body, b'"%s"' % hashlib.sha256(body).hexdigest()[:32].encode(), document.headers)
    return document
