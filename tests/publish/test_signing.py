import asyncio
import json
import time

import httpx
import jwt
import pytest
import rfc8785
from a2a.client.card_resolver import A2ACardResolver, parse_agent_card
from a2a.utils.signing import InvalidSignaturesError, create_signature_verifier
from google.protobuf.json_format import ParseError
from joserfc import jwk

from cardwatch import card_for
from cardwatch.cards.reader import read_card
from cardwatch.errors import NotACard
from cardwatch.publish.patches import with_degrade
from cardwatch.publish.publisher import Publisher
from cardwatch.publish.state import Degrade
from cardwatch.times import DAY
from cardwatch.trust.jws import PrivateKey
from cardwatch.trust.sign import sign
from tests.support.cards import ENDPOINT, capability_list, card_v03, card_v1, peer_card, save
from tests.support.ferry_agent import AGENT, TERMS
from tests.support.owning import clock_stopped_at
from tests.support.servers import CARD, JWKS
from tests.support.signing import make_key, weak_key

BEARER_1 = {
    "securitySchemes": {"b": {"httpAuthSecurityScheme": {"scheme": "bearer"}}},
    "securityRequirements": [{"schemes": {"b": {}}}],
}
BEARER_03 = {"securitySchemes": {"b": {"type": "http", "scheme": "bearer"}}, "security": [{"b": []}]}
CARDS = {
    "1.0": (card_v1(name="Café ⛴"), 1),
    "scope-less": (card_v1(**BEARER_1), 2),
    "0.3": (card_v03(**BEARER_03), 2),
    "dual": (card_v1(url=ENDPOINT, protocolVersion="0.3.0", preferredTransport="JSONRPC"), 2),
    "generated": (card_for(AGENT, **TERMS), 2),
    "generated-0.3": (card_for(AGENT, **TERMS, dialect="0.3"), 2),
}


def sdk_verifier(key_set):
    keys = jwt.PyJWKSet.from_dict(key_set)
    return create_signature_verifier(lambda kid, _: keys[kid], ["ES256", "RS256", "EdDSA"])


def plain_signers(document, key_set):
    """The ids of the keys whose signature holds over plain RFC 8785, checked without any of our code."""
    payload = jwt.utils.base64url_encode(rfc8785.dumps({k: v for k, v in document.items() if k != "signatures"}))
    signers = set()
    for each in document["signatures"]:
        token = f"{each['protected']}.{payload.decode()}.{each['signature']}"
        key = jwt.PyJWKSet.from_dict(key_set)[jwt.get_unverified_header(token)["kid"]]
        try:
            jwt.api_jws.decode(token, key, [key.algorithm_name])
            signers.add(key.key_id)
        except jwt.InvalidSignatureError:
            continue
    return signers


async def resolve_and_verify(base):
    async with httpx.AsyncClient(verify=False) as client:  # plain http: loading certificates would only cost time
        document, key_set = [(await client.get(base + path)).json() for path in (CARD, JWKS)]
        assert plain_signers(document, key_set) == {key["kid"] for key in key_set["keys"]}
        assert not any("d" in key for key in key_set["keys"])
        return await A2ACardResolver(client, base).get_agent_card(signature_verifier=sdk_verifier(key_set))


async def test_the_sdk_and_plain_rfc_8785_verify_every_layout_normal_and_degraded(cardwatch, engine, tmp_path):
    for number, (card, signatures) in enumerate(CARDS.values()):
        name, base = f"card{number}", f"{engine}/card{number}"
        await asyncio.to_thread(cardwatch, "own", save(tmp_path / f"{name}.json", card), "--name", name, "--new-key")
        normal = await resolve_and_verify(base)
        assert (len(normal.skills), len(normal.signatures)) == (2, signatures)
        options = "--skill", "book", "--calls-per-minute", 5, "--unavailable", "--reason", "tempête"
        await asyncio.to_thread(cardwatch, "degrade", name, *options)
        degraded = await resolve_and_verify(base)
        assert len(degraded.skills) == 1
        assert cardwatch.json("verify", name)[0]["trust"] == "verified"

        degraded.capabilities.extensions[-1].params["available"] = True
        with pytest.raises(InvalidSignaturesError):
            sdk_verifier(httpx.get(base + JWKS, verify=False).json())(degraded)


def test_the_sdk_signature_covers_the_terms_of_a_generated_card(desk):
    desk.own(CARDS["generated"][0], "--new-key")
    for honest, forged in (('"requiresApproval":true', '"requiresApproval":false'), ("id.harbour", "id.other")):
        tampered = json.loads(desk.file().read_text().replace(honest, forged))
        with pytest.raises(InvalidSignaturesError):
            sdk_verifier(desk.served(JWKS))(parse_agent_card(tampered))


def test_real_official_cards_that_the_sdk_reads_verify_once_degraded_and_signed(shared_data):
    key, checked = PrivateKey.generate(), 0
    verify = sdk_verifier({"keys": [key.public()]})
    for path in sorted((shared_data / "cards").glob("*.json")):
        try:
            card = read_card(path.read_bytes())
            parse_agent_card(json.loads(path.read_bytes()))
        except (NotACard, ParseError, ValueError):
            continue
        if card.dialect.official:
            verify(parse_agent_card(sign(with_degrade(card, Degrade(True, 5, reason="storm")), [key])))
            checked += 1
    assert checked > 50


@pytest.mark.parametrize(
    "export",
    [
        lambda: jwk.RSAKey.generate_key(2048).as_pem(private=True).decode(),
        lambda: jwk.OKPKey.generate_key("Ed25519").as_pem(private=True).decode(),
        lambda: json.dumps(jwk.ECKey.generate_key("P-256").as_dict(private=True, kid="ours")),
    ],
    ids=["rsa", "ed25519", "jwk"],
)
def test_an_imported_key_signs_and_stays_private(desk, home, tmp_path, export):
    (tmp_path / "key").write_text(export())
    desk.own()
    desk.cardwatch("keys", "new", "desk", "--key", tmp_path / "key")
    assert plain_signers(desk.served(), desk.served(JWKS))
    sdk_verifier(desk.served(JWKS))(parse_agent_card(desk.served()))
    (stored,) = home.glob("keys/cards/desk/*")
    assert stored.stat().st_mode & 0o777 == 0o600
    secret = json.loads(stored.read_text())["d"].encode()
    assert not any(secret in path.read_bytes() for path in (*home.glob("registry.db*"), desk.file(JWKS)))


@pytest.mark.parametrize("card", [CARDS["1.0"][0], CARDS["0.3"][0], capability_list()], ids=["1.0", "0.3", "list"])
def test_keys_rotate_on_a_calendar_and_a_peer_raises_no_alert(desk, site, peer, card):
    desk.own(card, "--new-key")
    peer("add", desk.serve_on(site), "--name", "desk")
    signers, started = [], time.time()
    for days in (89, 91, 180, 182):
        with clock_stopped_at(started + days * DAY):
            desk.cardwatch("poll")
        signers.append(plain_signers(desk.served(), desk.served(JWKS)))
        peer("poll")
        assert (peer.json("alerts"), peer.json("verify", "desk")[0]["trust"]) == ([], "verified")
    first, both, still_both, later = signers
    assert (len(first), len(both), len(later)) == (1, 2, 2)
    assert first < both == still_both
    assert later & both == both - first


def test_a_peer_that_missed_many_rotations_raises_no_alert_but_a_revocation_does(desk, site, peer):
    desk.own(CARDS["0.3"][0], "--new-key")
    peer("add", desk.serve_on(site), "--name", "desk")
    for _ in range(9):
        desk.cardwatch("keys", "rotate", "desk")
    peer("poll")
    assert peer.json("alerts") == []
    desk.cardwatch("keys", "rotate", "desk", "--revoke")
    peer("poll")
    assert [alert["level"] for alert in peer.json("alerts")] == ["review"]
    assert len(desk.cardwatch.json("keys", "list", "desk")) == 1


def test_a_rotating_card_names_its_key_set_and_verifies_with_the_sdk_under_each_key(desk, site):
    desk.own(CARDS["0.3"][0], "--new-key", "--url", desk.serve_on(site))
    for _ in range(2):
        desk.cardwatch("keys", "rotate", "desk")
    card, thumbprints = desk.served(), [key.thumbprint for key in desk.state.keys]
    for position, key in enumerate(desk.state.keys):
        own = card["signatures"][2 * position : 2 * position + 2]
        header = json.loads(jwt.utils.base64url_decode(own[0]["protected"]))
        assert (header["kid"], header.get("successors", [])) == (key.kid, thumbprints[:position])
        assert header["jku"] == site.url + JWKS
        sdk_verifier(httpx.get(header["jku"], verify=False).json())(parse_agent_card(card | {"signatures": own}))


def test_a_short_expired_or_revoked_key_is_not_taken_as_ours(desk, tmp_path):
    good = make_key("ours").secret
    for secret, cause in [
        (weak_key().secret, "1024 bits"),
        (good | {"exp": 1}, "has expired"),
        (good | {"revoked": True}, "revoked"),
    ]:
        assert cause in desk.own(card_v1(), "--key", save(tmp_path / "key", secret), code=2).err


def test_a_key_expires_by_the_registrys_clock(desk, tmp_path):
    key = save(tmp_path / "key", make_key("ours").secret | {"exp": time.time() + 3600})
    assert "has expired" not in desk.own(card_v1(), "--key", key).out
    with clock_stopped_at(time.time() + 7200):
        assert "has expired" in desk.cardwatch("degrade", "desk").out
        assert "has expired" in desk.cardwatch("keys", "rotate", "desk", "--key", key, code=2).err


def test_a_card_that_already_has_a_short_key_can_be_degraded_and_rotated(desk, registry):
    desk.own()
    publisher = Publisher(registry.store, registry.home, registry.config)
    with publisher.edit("desk") as editing:
        publisher.add_key(editing, weak_key())
        publisher.sign_and_write(editing, "new key")
    assert "keys rotate desk" in desk.cardwatch("degrade", "desk").out
    assert "refuse" not in desk.cardwatch("keys", "rotate", "desk").out
    assert desk.cardwatch.json("verify", "desk")[0]["trust"] == "verified"


def test_a_lost_key_is_replaced_only_by_an_explicit_revocation(desk, home):
    desk.own(card_v1(), "--new-key")
    next(home.glob("keys/cards/desk/*")).unlink()
    desk.cardwatch("poll")
    assert "not even a degrade can be published" in desk.state.live_detail
    assert "--revoke" in desk.cardwatch("keys", "rotate", "desk", code=2).err
    desk.cardwatch("keys", "rotate", "desk", "--revoke")
    assert len(plain_signers(desk.served(), desk.served(JWKS))) == 1


@pytest.mark.parametrize("consent", ["--unsigned", "--new-key"])
def test_a_foreign_signature_is_never_republished(desk, consent):
    foreign = sign(card_v1(), [PrivateKey.generate()])
    assert "a key that cardwatch lacks" in desk.own(foreign, code=1).err
    desk.own(foreign, consent)
    desk.cardwatch("degrade", "desk")
    assert foreign["signatures"][0]["signature"] not in desk.file().read_text()
    assert ("signatures" in desk.served()) == (consent == "--new-key")


def test_a_file_that_becomes_signed_waits_for_a_key(desk):
    desk.own()
    assert "keys new desk" in desk.publish(sign(card_v1("book", "cancel", "c"), [PrivateKey.generate()]), code=1).err


def test_what_cannot_be_signed_is_refused_at_the_preview(desk):
    assert "cannot carry a signature" in desk.own(peer_card(), "--new-key", code=1).err
    desk.own(card_v1(), "--new-key")
    assert "cannot be signed" in desk.publish(card_v1(serial=2**60), "--dry-run", code=1).err


def test_another_service_s_key_set_is_never_overwritten(desk, tmp_path):
    desk.file(JWKS).parent.mkdir(parents=True)
    key = PrivateKey.generate()
    theirs = save(desk.file(JWKS), {"keys": [key.public()]}).read_bytes()
    assert "would overwrite" in desk.own(card_v1(), "--new-key", code=1).err
    desk.own()
    desk.cardwatch("keys", "new", "desk", code=1)
    desk.cardwatch("configure", "desk", "--to", tmp_path / "elsewhere")
    desk.cardwatch("keys", "new", "desk", "--key", save(tmp_path / "key", PrivateKey.generate().secret))
    desk.cardwatch("configure", "desk", "--to", desk.root, code=1)
    assert desk.file(JWKS).read_bytes() == theirs

    desk.cardwatch("keys", "rotate", "desk", "--key", save(tmp_path / "key", key.secret))
    desk.cardwatch("configure", "desk", "--to", desk.root)
    assert key.kid in plain_signers(desk.served(), desk.served(JWKS))
