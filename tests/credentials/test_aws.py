"""Against a mock that signs again, with botocore, what reached it."""

import os
import re
import sys
from urllib.parse import parse_qsl, quote

import pytest

from cardwatch.net.failures import FetchError
from cardwatch.net.fetch import Fetcher
from cardwatch.net.platforms import SESSION_HEADER
from cardwatch.store.settings import Settings
from tests.support.cards import card_v1
from tests.support.servers import Page, as_bytes

pytest.importorskip("botocore")

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

KEYS = {"AKIDEXAMPLE": "fakeSecretKey0123456789", "AKIDSECOND": "otherSecretKey0123456789"}
SESSION_TOKEN = "FakeSessionToken0123456789abc"
RUNTIME = f"/runtimes/{quote('arn:aws:bedrock-agentcore:us-east-1:000000000000:runtime/desk-1', '')}/invocations"
CARD = f"{RUNTIME}/.well-known/agent-card.json?qualifier=DEFAULT"
SCOPE = "us-east-1:bedrock-agentcore"


@pytest.fixture(autouse=True)
def fake_keys(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CREDENTIAL_FILE", "BOTO_CONFIG"):
        (tmp_path / "empty").touch()
        monkeypatch.setenv(name, str(tmp_path / "empty"))
    monkeypatch.delenv("AWS_CREDENTIAL_FILE")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEYS["AKIDEXAMPLE"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", SESSION_TOKEN)


@pytest.fixture
def keys(site):
    """Those that the site accepts."""
    accepted = dict(KEYS)

    def check(request, _):
        given = re.search(r"Credential=(\w+)/.*SignedHeaders=(\S+), Signature=(\w+)", request.headers["authorization"])
        key, names, signature = given.groups()
        signer = SigV4Auth(Credentials(key, accepted.get(key, "")), "bedrock-agentcore", "us-east-1")
        headers = {name: request.headers[name] for name in names.split(";")}
        path, _, query = request.path.partition("?")
        seen = AWSRequest(request.method, site.url + path, headers, request.body, parse_qsl(query))
        seen.context["timestamp"] = request.headers["x-amz-date"]
        right = signer.signature(signer.string_to_sign(seen, signer.canonical_request(seen)), seen)
        return Page(as_bytes(card_v1())) if signature == right else Page(status=403)

    site.fallback = check
    return accepted


@pytest.fixture
def access(site):
    return Settings(
        origin=site.url, aws_sigv4=SCOPE, query_origin=site.url, query={"k": "env:AWS_ACCESS_KEY_ID"}
    ).access


@pytest.mark.parametrize(
    ("method", "path"), [("GET", CARD), ("POST", f"{RUNTIME}/"), ("GET", "/a b/é?z=arn:a/b&a=%2f")]
)
async def test_what_arrives_is_what_was_signed(fetcher, site, keys, access, method, path):
    body = '{"to": "Å"}'.encode() if method == "POST" else None
    reply = await fetcher.request(method, site.url + path, access, headers={"Content-Type": "a/b"}, body=body)
    assert reply.status == 200
    assert site.requests[0].headers["x-amz-security-token"] == SESSION_TOKEN
    assert reply.credentials.mask(f"bad {SESSION_TOKEN}") == "bad [credential]"


async def test_each_runtime_keeps_one_session(site, keys, access):
    for path in (CARD, RUNTIME, CARD.replace("desk-1", "desk-2")):
        async with Fetcher() as fetcher:
            await fetcher.get(site.url + path, access)
    card, call, other = (request.headers[SESSION_HEADER] for request in site.requests)
    assert card == call != other
    assert 33 <= len(card) <= 256


async def test_replaced_keys_are_picked_up(fetcher, site, keys, access, monkeypatch):
    await fetcher.get(site.url + CARD, access)
    del keys["AKIDEXAMPLE"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDSECOND")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEYS["AKIDSECOND"])
    await fetcher.get(site.url + CARD, access)
    assert [request.status for request in site.requests] == [200, 403, 200]


async def test_missing_keys_are_our_failure(fetcher, site, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(FetchError, match="none were found") as failure:
        await fetcher.get(site.url + CARD, Settings(origin=site.url, aws_sigv4=SCOPE).access)
    assert failure.value.credential


def test_the_commands_sign_or_say_what_is_missing(cardwatch, site, keys, monkeypatch):
    assert "--aws-sigv4 takes REGION:SERVICE" in cardwatch("add", site.url + CARD, "--aws-sigv4", "x", code=2).err
    cardwatch("add", site.url + CARD, "--aws-sigv4", SCOPE)
    assert cardwatch.json("poll")[0]["status"] == "ok"
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    assert "cardwatch[aws]" in cardwatch("add", site.url + CARD, "--name", "b", "--aws-sigv4", SCOPE, code=2).err
