import json

import pytest

from cardwatch.cards.reader import read_card, read_document
from cardwatch.errors import NotACard
from tests.support.cards import ENDPOINT, arguments, capability_list, card_v03, card_v1, peer_card, skill
from tests.support.mutations import snake_cased


def without(document, *names):
    return {name: value for name, value in document.items() if name not in names}


@pytest.mark.parametrize(
    ("document", "dialect"),
    [
        (card_v1(), "1.0"),
        (card_v1(url=ENDPOINT, protocolVersion="0.3"), "dual"),
        (card_v03(), "0.3"),
        (card_v03(protocolVersion="1.0"), "hybrid"),
        (card_v03(protocolVersion="0.2.5"), "0.2"),
        (without(card_v03(authentication={"schemes": ["bearer"]}), "protocolVersion"), "0.1"),
        (capability_list(), "capability-list"),
        (snake_cased(card_v1()), "1.0"),
        (snake_cased(card_v03()), "0.3"),
        ({"agent_card": card_v03()}, "home-made"),
        (
            card_v03()
            | {"skills": [], "capabilities": {"tools": [{"function": {"name": "book"}}, {"title": "cancel"}]}},
            "0.3",
        ),
        (card_v03() | {"skills": {"core": [skill("book")], "extra": ["cancel"]}}, "0.3"),
        (
            {
                "name": "Ferry Desk",
                "services": [{"name": "book", "description": "x", "endpoint": ENDPOINT}, {"name": "cancel"}],
            },
            "home-made",
        ),
        ({"name": "Ferry Desk", "api_endpoint": ENDPOINT, "tools": ["book", "cancel"]}, "home-made"),
        ({"agent": {"name": "Ferry Desk", "url": ENDPOINT}, "skills": {"book": {}, "cancel": "Cancels."}}, "home-made"),
        (
            {
                "name": "Ferry Desk",
                "endpoints": {"a2a": ENDPOINT, "docs": "https://harbour.test"},
                "capabilities": {"skills": [{"name": "book"}, {"skill_id": "cancel"}]},
            },
            "home-made",
        ),
    ],
)
def test_every_dialect_reads_into_one_model(document, dialect):
    card = read_document(document)
    assert (card.dialect, card.name) == (dialect, "Ferry Desk")
    assert {endpoint.url for endpoint in card.endpoints} == {ENDPOINT}
    assert [each.id for each in card.skills] == ["book", "cancel"]


def test_a_peer_card_keeps_its_scopes_issuers_limits_and_approval():
    document = peer_card(available=False)
    document["skills"][0] |= {"requires_approval": True, "required_scopes": ["ferries:pay"]}
    card = read_document(document)
    assert (card.dialect, card.name, card.audience) == ("peer-card", "ferry-desk", "https://ferries.harbour.test")
    assert card.issuers == ("https://id.harbour.test",)
    assert card.limits == {"calls per minute": 120, "payload bytes": 65536}
    assert not card.availability.available
    assert [set(*each.values()) for each in card.requirements + card.skills[0].requirements] == [
        {"ferries:book"},
        {"ferries:pay"},
    ]
    assert (card.skills[0].requires_approval, card.skills[0].idempotent) == (True, True)


def test_a_capability_list_keeps_its_modes_auth_and_limits():
    card = read_document(capability_list({"id": "audit", "mode": "async", "typicalDurationSeconds": 90}))
    assert (card.skills[0].mode, card.skills[0].typical_seconds) == ("async", 90)
    assert card.requirements == ({"bearer": frozenset()},)
    assert card.limits == {"calls per minute": 120, "concurrent calls": 4}


@pytest.mark.parametrize(
    ("members", "noted"),
    [
        ({"security": [{"b": ["read"]}]}, False),
        ({"securityRequirements": [{"schemes": {"b": {"list": ["read"]}}}]}, False),
        ({"securityRequirements": [{"b": ["read"]}]}, True),
        ({"securityRequirements": [{"schemes": {"b": ["read"]}}]}, True),
    ],
)
def test_every_spelling_of_a_requirement_means_the_same(members, noted):
    card = read_document(card_v1(**members))
    assert card.requirements == ({"b": frozenset({"read"})},)
    assert [finding.rule for finding in card.findings] == ["nonstandard-security"] * noted


def test_a_scheme_reads_the_same_in_the_03_10_and_leaked_layouts():
    flow = {"tokenUrl": "https://id.harbour.test/token", "scopes": {"book": ""}}
    layouts = [
        {"type": "oauth2", "flows": {"clientCredentials": flow}},
        {"oauth2SecurityScheme": {"flows": {"clientCredentials": flow}}},
        {
            "scheme": {
                "$case": "oauth2SecurityScheme",
                "value": {"flows": {"flow": {"$case": "clientCredentials", "value": flow}}},
            }
        },
    ]
    (scheme,) = {read_document(card_v1(securitySchemes={"o": layout})).schemes["o"] for layout in layouts}
    assert (scheme.kind, scheme.flows[0].token_url) == ("oauth2", flow["tokenUrl"])


@pytest.mark.parametrize(
    "block", [{"schemes": ["public"]}, {"type": "none"}, {"required": False}, {"schemes": []}, None]
)
def test_words_for_no_auth_require_nothing(block):
    assert read_document(card_v03(authentication=block)).requirements == ()


def test_a_skill_links_to_a_schema_through_its_modes():
    order = arguments("port", port={"type": "string"})
    schemas = [
        {"mediaType": "application/vnd.order+json", "schema": order},
        {
            "mediaType": "application/vnd.ticket+json",
            "url": "https://harbour.test/s.json#/ticket",
            "digest": "sha256-x",
        },
    ]
    extension = {"uri": "https://a2a-protocol.org/extensions/media-type-schemas/v1", "params": {"schemas": schemas}}
    book = skill("book", inputModes=["text", "application/vnd.order+json"], outputModes=["application/vnd.ticket+json"])
    card = read_document(card_v1(book, "cancel", capabilities={"extensions": [extension]}))
    assert card.skills[0].input_schema == order
    assert card.skills[0].output_schema == {"$ref": "https://harbour.test/s.json#/ticket"}
    assert card.skills[1].input_schema is None
    assert card.schema_digests == {"https://harbour.test/s.json": "sha256-x"}


def test_a_badly_typed_field_is_a_finding_and_the_rest_is_read():
    document = card_v03(skill("book", examples=[{"port": "Oban"}], tags="ferries"), "book", provider=None, version=2)
    document["capabilities"]["streaming"] = "True"
    card = read_card(json.dumps(document).replace("{", '{"name": "first",', 1).encode())
    assert {(finding.rule, finding.path) for finding in card.findings} == {
        ("wrong-type", "/capabilities/streaming"),
        ("wrong-type", "/skills/0/examples"),
        ("wrong-type", "/skills/0/tags"),
        ("wrong-type", "/version"),
        ("duplicate-skill", "/skills/1"),
        ("duplicate-member", ""),
    }
    assert (card.capabilities["streaming"], card.version, card.skills[0].tags) == (True, "2", ("ferries",))
    assert len(card.skills) == 2


def test_what_is_not_understood_is_kept():
    card = read_document(card_v1(skill("book", price=3), pricing={"model": "free"}, capabilities={"teleport": True}))
    assert card.unknown == {"/pricing": {"model": "free"}, "/capabilities/teleport": True}
    assert card.skills[0].unknown == {"/price": 3}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(encoding):
    document = card_v1(description="Färjor till Åland")
    saved = json.dumps(document, indent="\t", sort_keys=True, ensure_ascii=False).replace("\n", "\r\n")
    assert read_card(saved.encode(encoding)) == read_document(document)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b"<!doctype html><p>hello", "HTML"),
        (b'{\n  "name": "a",\n}', "line [23], column \\d+: .*trailing comma"),
        (b"// ours\n{}", "no comments"),
        (b"[1]", "a JSON object"),
        (b"{}", "names no agent"),
        (b'{"error": "maintenance"}', "maintenance"),
        (b'{"name": "NotFoundError", "message": "no route", "description": "x"}', "names no agent"),
        (b'{"error": "gone", "endpoints": [{"path": "/a2a"}]}', "gone"),
        (b'{"error": "not found", "url": "/a2a", "protocolVersion": "1.0"}', "not found"),
        (b'{"jsonrpc": "2.0", "id": 1, "error": {"code": -32600}}', "names no agent"),
        (b'{"status": "ok", "name": "api", "version": "1.0"}', "names no agent"),
        (b'{"code": 503, "name": "Service Unavailable", "description": "Later."}', "names no agent"),
        (b'{"id": "req-1", "description": "rate limited"}', "names no agent"),
        (b'{"status": "maintenance", "actions": ["retry"]}', "names no agent"),
        (json.dumps(card_v1(**{"k" * 50_000: list(range(1000))})).encode(), "limit of 32 MiB"),
        (json.dumps(card_v1(defaultOutputModes=list(map(str, range(257))))).encode(), "limit of 256"),
        (json.dumps(card_v1(withdrawnSkills=list(map(str, range(2001))))).encode(), "withdrawn skills"),
        (b'{"aid_version": "1", "name": "x"}', "AID"),
        ('{"name": "Café"}'.encode("cp1252"), "UTF-8"),
        (b"[" * 65 + b"]" * 65, "limit of 64"),
        (b"[" * 200_000, "limit of 64"),
        (b'{"n": ' + b"9" * 5000 + b"}", "number"),
        (b'{"n": 1e999}', "number"),
        (b'{"n": NaN}', "number"),
        (b" " * (2 * 1024 * 1024 + 1), "2 MiB"),
        (json.dumps(card_v1(*map(str, range(2001)))).encode(), "limit of 2,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_card_is_refused_with_the_cause(body, cause):
    with pytest.raises(NotACard, match=cause):
        read_card(body)


def test_every_real_card_loads_and_none_in_a_known_layout_loses_anything(shared_data):
    paths = [*(shared_data / "cards").iterdir(), *(shared_data / "pairs").glob("*/*.json")]
    assert len(paths) > 200
    for path in paths:
        card = read_card(path.read_bytes())
        document = card.document
        listed = document.get("skills") or document.get("capabilities")
        if isinstance(listed, list):
            assert len(card.skills) == len(listed), path
        urls = [
            document.get("url"),
            document.get("endpoint"),
            *(each["url"] for each in document.get("supportedInterfaces", ())),
        ]
        assert set(filter(None, urls)) <= {endpoint.url for endpoint in card.endpoints}, path
        assert len(card.schemes) >= len(document.get("securitySchemes", ())), path
        for read, written in zip(card.skills, listed if isinstance(listed, list) else (), strict=False):
            if isinstance(written, dict) and (schema := written.get("inputSchema") or written.get("input_schema")):
                assert read.input_schema == schema, path
