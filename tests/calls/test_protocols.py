import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cardwatch.calls.curl import curl_line
from cardwatch.calls.protocols import Envelope, JsonRpc, Request, Rest, Turn, protocols_of
from cardwatch.calls.results import mask_json
from cardwatch.cards.reader import read_card
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError
from cardwatch.net.access import NO_ACCESS
from cardwatch.net.masking import MASK, mask
from cardwatch.net.platforms import SESSION_HEADER, platform_headers
from tests.support.cards import ENDPOINT, capability_list, card_v03, card_v1, peer_card, snapshot


def offering(*interfaces):
    listed = [{"url": ENDPOINT, "protocolBinding": each[0], "protocolVersion": each[1]} for each in interfaces]
    return card_v1(supportedInterfaces=listed)


@pytest.mark.parametrize(
    ("card", "binding", "name"),
    [
        (card_v1(), "", "JSONRPC 1.0"),
        (card_v03(), "", "JSONRPC 0.3"),
        (card_v03(protocolVersion="0.2.5"), "", "JSONRPC 0.3"),
        (capability_list(), "", "task envelope"),
        (offering(("GRPC", "1.0"), ("HTTP+JSON", "0.3"), ("JSONRPC", "1.0")), "", "HTTP+JSON 0.3"),
        (offering(("HTTP+JSON", "1.0"), ("JSONRPC", "1.1")), "jsonrpc", "JSONRPC 1.1"),
    ],
)
def test_the_first_endpoint_that_we_speak_is_used(card, binding, name):
    assert protocols_of("ferries", snapshot(card), binding)[0].name == name


@pytest.mark.parametrize(
    ("card", "binding", "message"),
    [
        (peer_card(), "", "names no endpoint"),
        (offering(("GRPC", "1.0")), "", "it offers GRPC; cardwatch speaks"),
        (offering(("JSONRPC", "2.0")), "", "it offers A2A 2.0"),
        (card_v1(), "HTTP+JSON", "it offers JSONRPC 1.0"),
        (card_v1(endpoint="file:///notes.txt"), "", "no plain http"),
        (card_v1(endpoint="https://ferries.harbour.test\\@other.test/"), "", "no plain http"),
    ],
)
def test_what_we_cannot_call_is_explained(card, binding, message):
    with pytest.raises(CardwatchError, match=message):
        protocols_of("ferries", snapshot(card), binding)


def test_a_task_id_stays_one_step_of_the_path():
    assert Rest(f"{ENDPOINT}/?k=1", "0.3").follow("a/b?c").url == f"{ENDPOINT}/v1/tasks/a%2Fb%3Fc?k=1"


def test_an_answer_in_the_last_message_is_the_output():
    history = [{"role": role, "parts": [{"text": f"from the {role}"}]} for role in ("agent", "user")]
    task = {"id": "1", "status": {"state": "completed"}, "history": history}
    assert JsonRpc(ENDPOINT, "0.3").read(200, {"result": task}).outputs == ("from the agent",)


NAMES = "result error task message status state artifacts parts content data text history role id taskId code"
REPLIES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "completed", "working", "agent"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=4),
)


@settings(max_examples=40)
@given(REPLIES)
def test_any_json_reads_as_some_answer(reply):
    for protocol in (JsonRpc(ENDPOINT, "1.0"), Rest(ENDPOINT, "0.3"), Envelope(ENDPOINT, "1.0")):
        answer = protocol.read(200, reply)
        assert answer.reply == reply and isinstance(answer.state, str) and isinstance(answer.message, str)


def test_each_real_card_gives_a_curl_line_or_a_reason(shared_data):
    """Nothing is sent."""
    lines = 0
    for path in (shared_data / "cards").rglob("*.json"):
        try:
            card = read_card(path.read_bytes())
            protocol = protocols_of("peer", Snapshot(card, b""))[0]
        except CardwatchError:
            continue
        for skill in card.skills[:1]:
            request = protocol.start(skill, {"it's": "fine"}, Turn("1"))
            words = shlex.split(curl_line(request, NO_ACCESS, "no mark"))
            assert request.url in words and words[-1] == request.text, path
            lines += 1
    assert lines


def test_the_curl_line_names_the_session_that_agentcore_wants():
    path = "/runtimes/arn%3Aaws%3Abedrock-agentcore%3Aeu-west-1%3A1%3Aruntime%2Fferries/invocations/"
    line = curl_line(Request(f"https://agents.example{path}?qualifier=DEFAULT", {}), NO_ACCESS, "none")
    assert f"-H '{SESSION_HEADER}: {platform_headers(path)[SESSION_HEADER]}'" in line


def test_a_secret_with_a_quote_in_it_is_masked_in_a_reply():
    secret = 'Zq"8\\Lw71xVbYh72'
    assert mask_json({"said": [f"got {secret}"]}, lambda text: mask(text, "key", secret)) == {"said": [f"got {MASK}"]}
