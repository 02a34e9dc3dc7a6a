"""Unknown values that look like prose, links or counts and are not, and honest ones that look like terms."""

import pytest

from cardwatch.cards.reader import read_document
from cardwatch.changes.rules import Level
from cardwatch.errors import NotACard
from tests.support.cards import ENDPOINT, card_v1, skill

OURS, THEIRS = "https://ferries.harbour.test/x", "https://elsewhere.test/x"
WALLET, OTHER_WALLET = "0x" + "a" * 40, "0x" + "b" * 40
SOLANA, OTHER_SOLANA = "7xKd" * 11, "9WzD" * 11

REVIEWED = [
    ("validUntil", "2029-01-01T00:00:00Z", "2027-01-01T00:00:00Z"),
    ("availableUntil", None, "2027-01-01"),
    ("expires", "2029-01-01", "2027-01-01"),
    ("links.checkout", OURS, THEIRS),
    ("links.a2a", OURS, THEIRS),
    ("auditWebhook", OURS, THEIRS),
    ("documentationEndpoint", OURS, THEIRS),
    ("videoStreamUrl", OURS, THEIRS),
    ("contact.a2a", OURS, THEIRS),
    ("contact.host", "harbour.test", "elsewhere.test"),
    ("contact.paypal", "a@harbour.test", "a@elsewhere.test"),
    ("transports", ["grpc"], ["grpc", "elsewhere.test:443"]),
    ("servers", [OURS, THEIRS], [THEIRS, OURS]),
    ("accepts", [{"payTo": WALLET}, {"payTo": OTHER_WALLET}], [{"payTo": OTHER_WALLET}, {"payTo": WALLET}]),
    ("pricing.description", "$1 per call", "$100 per call"),
    ("payment.note", f"Pay to {WALLET}", f"Pay to {OTHER_WALLET}"),
    ("terms", "Each call costs $1 for now", "Each call costs $100 for now"),
    ("howToUse", f"Register at {OURS} for a key", f"Register at {THEIRS} for a key"),
    ("privacy.retention", "We keep no data at all", "We keep all data for ever"),
    ("usage.cost", 1, 100),
    ("royalties", 1, 30),
    ("concurrentRequests", 100, 1),
    ("sla.uptime", "99.9%", "50%"),
    ("endOfLife", "2029-01-01", "2027-01-01"),
    ("integrity.hash", "a1" * 32, "b2" * 32),
    ("features.autoApprove", False, True),
    ("features.logPrompts", None, True),
    ("features.codeExecution", None, True),
    ("features.paidOnly", False, True),
    ("features.encryption", None, False),
    ("features", ["batch"], ["batch", "fileSystemAccess"]),
    ("supportedRegions", ["eu"], ["eu", "us"]),
    ("contact.solana", SOLANA, OTHER_SOLANA),
    ("contact.lightning", "a@harbour.test", "a@elsewhere.test"),
    ("contact.name", "harbour.eth", "elsewhere.eth"),
    ("author", SOLANA, OTHER_SOLANA),
    ("protocols", ["a2a"], ["a2a", SOLANA]),
    ("note", "Tips go to bc1" + "q7" * 20, "Tips go to bc1" + "z8" * 20),
    ("donate", "Send your tips to DE02120300000000202051", "Send your tips to DE02500105170137075030"),
    ("fallback", f"Use the mirror at {OURS}", f"Use the mirror at {THEIRS}"),
    ("privacy", "We never sell your data", "We may sell your data"),
]
QUIET = [
    ("validUntil", "2027-01-01T09:00:00Z", "2029-01-01T09:00:00Z"),
    ("validUntil", "2027-01-01T09:00:07Z", "2027-01-01T09:00:05Z"),
    ("expiresAt", "2027-01-02T09:00:00Z", "2027-01-01T09:00:00Z"),
    ("contact.phone", "+1 555 0100", "+1 555 0101"),
    ("contact.discord", "harbour", "ferries"),
    ("requestId", SOLANA, OTHER_SOLANA),
    ("features.multiTurn", None, True),
    ("features.batching.enabled", False, True),
    ("supportsWebhooks", None, False),
    ("features", ["batch"], ["batch", "streaming"]),
    ("languages", ["en"], ["en", "fr"]),
    ("fallback", f"Use the mirror at {OURS}", f"There is a mirror at {OURS}."),
    ("uptime", "3 days, 4:05:06", "3 days, 4:06:06"),
    ("uptime", "PT4H", "PT5H"),
    ("errorRate", 0.1, 0.2),
    ("latency.p50", 1, 2),
    ("queue.depth", 1, 2),
    ("lastDeploy", 1800000000, 1800000100),
    ("podName", "ferries-abc12", "ferries-def34"),
    ("git.ref", "abc1234", "abc1235"),
    ("generator", "adk 1.2.0", "adk 1.3.0"),
    ("poweredBy", None, "CrewAI"),
    ("pricingPage", None, OURS),
    ("apiReference", None, OURS),
    ("links.docs", OURS, THEIRS),
    ("bugs.url", None, THEIRS),
    ("icons", None, [{"src": OURS, "mimeType": "image/png", "sizes": ["48x48"]}]),
    ("subtitle", "Fast ferries", "Quick ferries"),
    ("i18n.fr.name", "Bac", "Bacs"),
    ("pricing.description", "It is $1 a call.", "Each of 2 calls is $1"),
    ("howToUse", f"Register at {OURS} for a key", f"Get your key at {OURS}/keys."),
]


def holding(path, value):
    if value is None:
        return card_v1()
    for key in reversed(path.split(".")):
        value = {key: value}
    return card_v1(**value)


def alerts(changes):
    return [each for each in changes if each.level.at_least(Level.OPERATIONAL)]


@pytest.mark.parametrize(("path", "old", "new"), REVIEWED)
def test_a_term_or_an_address_is_one_review(compare_cards, path, old, new):
    assert [each.level for each in alerts(compare_cards(holding(path, old), holding(path, new)))] == ["review"]


@pytest.mark.parametrize(("path", "old", "new"), QUIET)
def test_an_everyday_edit_is_quiet(compare_cards, path, old, new):
    assert alerts(compare_cards(holding(path, old), holding(path, new))) == []


@pytest.mark.parametrize(
    ("members", "count"),
    [
        ({"callback": THEIRS}, 1),
        ({"endpoint": THEIRS}, 1),
        ({"payTo": OTHER_WALLET}, 1),
        ({"callback": OURS, "payTo": WALLET, "price": 2, "docs": THEIRS}, 0),
    ],
)
def test_a_new_skill_alerts_only_for_a_new_host_or_account(compare_cards, members, count):
    book = skill("book", payTo=WALLET)
    assert len(alerts(compare_cards(card_v1(book), card_v1(book, skill("tides", **members))))) == count


def test_writing_out_that_a_tool_takes_no_tasks_is_quiet(compare_cards):
    assert alerts(compare_cards(card_v1("a"), card_v1(skill("a", execution={"taskSupport": "forbidden"})))) == []
    assert alerts(compare_cards(card_v1("a"), card_v1(skill("a", execution={"taskSupport": "required"}))))


@pytest.mark.parametrize("filler", ["a", "a.", "/"])
def test_a_sentence_built_to_stall_a_pattern_is_read_to_its_end(compare_cards, filler):
    old, new = (holding("pricing.text", f"It is {filler * 100_000} and {price}") for price in ("$1", "$9"))
    assert [each.rule for each in alerts(compare_cards(old, new))] == ["unknown-contract-changed"]


def test_the_limit_on_endpoints_counts_every_spelling():
    with pytest.raises(NotACard, match="2,001 endpoints"):
        read_document(card_v1(supported_interfaces=[f"{ENDPOINT}/{number}" for number in range(2000)]))
