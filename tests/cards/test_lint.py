import pytest

from cardwatch.cards.lint import LINT_RULES, lint_card
from cardwatch.cards.reader import read_card, read_document
from tests.support.cards import ENDPOINT, capability_list, card_v03, card_v1, peer_card, skill
from tests.support.mutations import snake_cased

BEARER = {"b": {"httpAuthSecurityScheme": {"scheme": "bearer"}}}


def findings(document, served_at=""):
    return {(each.rule, each.path) for each in lint_card(read_document(document), served_at)}


@pytest.mark.parametrize(
    "document", [card_v1(), card_v03(), card_v03(protocolVersion="1.0"), capability_list(), peer_card()]
)
def test_a_card_is_checked_by_its_own_dialect(document):
    assert findings(document) == set()


@pytest.mark.parametrize(
    ("document", "rule", "path"),
    [
        (card_v1({"id": "a", "name": "A", "description": "x"}), "missing-member", "/skills/0/tags"),
        (card_v1(securitySchemes={"b": {"type": "http", "scheme": "bearer"}}), "invalid-member", "/securitySchemes/b"),
        (card_v03(securitySchemes={"k": {"type": "apiKey", "name": "K"}}), "missing-member", "/securitySchemes/k/in"),
        (capability_list({"id": "a", "mode": "later"}), "invalid-member", "/capabilities/0/mode"),
        (peer_card(colour="blue"), "invalid-member", ""),
        (card_v03(endpoint="http://0.0.0.0:8000"), "listen-address", "/url"),
        (card_v03(endpoint="http://[::]:8000"), "listen-address", "/url"),
        (card_v03(endpoint="http://localhost:8000"), "local-endpoint", "/url"),
        (card_v03(endpoint="https://${HOST}/a2a"), "placeholder-endpoint", "/url"),
        (card_v03(endpoint="https://your-domain.com/a2a"), "placeholder-endpoint", "/url"),
        (card_v03(endpoint="https://agent.example.com"), "placeholder-endpoint", "/url"),
        (card_v03(endpoint="http://ferries.harbour.test"), "insecure-endpoint", "/url"),
        (card_v03(endpoint="https://h.test/v1/message:stream"), "method-in-endpoint", "/url"),
        (card_v03(endpoint="https://h.test/tasks/send", preferredTransport="HTTP+JSON"), "method-in-endpoint", "/url"),
        (card_v03(endpoint="http://ferries.prod.svc.cluster.local:8080"), "internal-endpoint", "/url"),
        (card_v03(endpoint="https://host.docker.internal"), "internal-endpoint", "/url"),
        (card_v03(endpoint="file:///srv/agent"), "uncallable-endpoint", "/url"),
        (card_v03(endpoint="file://localhost/srv/agent"), "uncallable-endpoint", "/url"),
        (card_v03(endpoint="/a2a"), "relative-endpoint", "/url"),
        (card_v03(preferredTransport="jsonrpc"), "nonstandard-binding", "/preferredTransport"),
        (
            card_v1(supportedInterfaces=[{"url": ENDPOINT, "protocolBinding": "jsonrpc", "protocolVersion": "1.0"}]),
            "nonstandard-binding",
            "/supportedInterfaces/0/protocolBinding",
        ),
        (card_v1(securitySchemes=BEARER, security=[{"b": []}]), "legacy-security", "/security"),
        (card_v03(skill("a", inputSchema={"type": "text"})), "invalid-schema", "/skills/0"),
        (card_v03(security=[{"ghost": []}]), "undefined-scheme", ""),
        (card_v03(description="Use AKIA" + "Q7" * 8), "secret", "/description"),
        (card_v03(metadata={"client_secret": "h4rb0ur-pa55"}), "secret", "/metadata/client_secret"),
        (card_v03(documentationUrl="https://ops:hunter2@harbour.test"), "secret", "/documentationUrl"),
        (card_v03(skill("a", description="You are a helpful clerk.")), "instructions", "/skills/0/description"),
    ],
)
def test_each_fault_is_found_where_it_is(document, rule, path):
    assert findings(document) == {(rule, path)}


@pytest.mark.parametrize(
    "url", ["https://todoist.test/a2a", "https://replacements.harbour.test", "https://h.test/todo/a2a"]
)
def test_a_real_address_is_no_placeholder(url):
    assert findings(card_v03(endpoint=url)) == set()


def test_snake_case_is_one_warning_a_member_and_no_missing_member():
    assert {rule for rule, _ in findings(snake_cased(card_v1()))} == {"nonstandard-spelling"}


def test_where_the_card_is_served_sharpens_the_verdict():
    def severity(endpoint, served_at):
        return [each.severity for each in lint_card(read_document(card_v03(endpoint=endpoint)), served_at)]

    assert severity("http://ferries.harbour.test", "https://ferries.harbour.test/card") == ["error"]
    assert severity("http://localhost:8000", "https://ferries.harbour.test/card") == ["error"]
    assert severity("http://localhost:8000", "http://127.0.0.1:9000/card") == ["warning"]
    assert severity("http://localhost:9000", "http://127.0.0.1:9000/card") == []


def test_a_finding_never_repeats_the_secret():
    secret = "ghp_" + "a1" * 18
    found = lint_card(
        read_document(card_v03(skill("a", examples=[{"key": secret}]), endpoint=f"http://h.test/?token={secret}"))
    )
    assert "secret" in {each.rule for each in found}
    assert secret[:12] not in repr(found)


def test_real_cards_raise_only_listed_rules_and_no_false_secret(shared_data):
    rules = {
        each.rule for path in (shared_data / "cards").iterdir() for each in lint_card(read_card(path.read_bytes()))
    }
    assert rules <= LINT_RULES.keys() - {"secret"}
    assert len(rules) > 5


def test_a_standby_on_another_port_is_not_taken_for_a_containers():
    standby = [{"url": "http://localhost:8001", "transport": "JSONRPC"}]
    card = card_v03(endpoint="http://localhost:8000", additionalInterfaces=standby)
    assert findings(card, "http://localhost:8000/card") == set()
    assert ("local-endpoint", "/url") in findings(card, "http://localhost:9000/card")
