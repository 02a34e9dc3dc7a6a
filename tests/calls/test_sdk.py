"""Against a server built with the official SDK."""

import json

import pytest

from cardwatch.changes.rules import Level
from tests.support.sdk import SKILLS, SdkAgent

WIRES = [(binding, version) for binding in ("JSONRPC", "HTTP+JSON") for version in ("1.0", "0.3")]
CROSSING = {"from": "Hoek", "seats": 2, "data": {"cabin": True}}


@pytest.fixture
def agent():
    with SdkAgent() as running:
        yield running


def test_it_is_watched_as_a_peer(agent, registry):
    added = registry.peers.add(agent.url, "ferries").agent
    assert (added.status, added.dialect, added.skill_count) == ("ok", "1.0", len(SKILLS))
    registry.peers.poll()
    assert len(registry.agents.history("ferries")) == 1

    del agent.card.skills[0]
    registry.peers.poll()
    breaks = [each.change for each in registry.alerts.inbox() if each.change.rule == "skill-removed"]
    assert [(each.level, each.skills) for each in breaks] == [(Level.BREAKING, ("echo",))]


@pytest.mark.parametrize(("binding", "version"), WIRES)
def test_every_kind_of_answer_is_followed_to_its_end(agent, registry, binding, version):
    agent.offer(binding, version)
    registry.peers.add(agent.url, "ferries")

    def call(skill, value):
        prepared = registry.calls.prepare("ferries", skill, value)
        assert prepared.protocol.name == f"{binding} {version}"
        result = registry.calls.send(prepared)
        return result.state, result.output, result.message

    assert call("echo", CROSSING) == ("completed", {"got": CROSSING}, "")
    assert call("slow", CROSSING) == ("completed", {"got": CROSSING}, "")
    assert call("echo", [1, 2]) == ("completed", {"got": [1, 2] if version == "1.0" else "[1, 2]"}, "")
    assert call("chat", "héllo") == ("completed", "you said héllo", "")
    assert call("fail", "x") == ("failed", None, "the ferry is full")
    assert call("ask", "x") == ("input-required", None, "which day?")
    assert [each["skill"] for each in agent.received] == ["echo", "slow", "echo", "chat", "fail", "ask"]


@pytest.mark.parametrize(("binding", "version"), WIRES)
def test_the_curl_line_makes_the_same_call(agent, registry, curl, binding, version):
    agent.offer(binding, version)
    registry.peers.add(agent.url, "ferries")
    reply = curl(registry.calls.prepare("ferries", "echo", CROSSING).curl)
    assert "error" not in json.loads(reply)
    assert [each["data"] for each in agent.received] == [CROSSING]


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
def test_the_tenant_is_passed_on(agent, registry, binding):
    agent.offer(binding, "1.0", tenant="north")
    registry.peers.add(agent.url, "ferries")
    assert registry.calls.send(registry.calls.prepare("ferries", "slow", "x")).succeeded
    assert agent.received[0]["tenant"] == "north"


def test_json_goes_as_text_to_a_skill_that_takes_only_text(agent, registry):
    agent.card.skills[0].input_modes.append("text/plain")
    registry.peers.add(agent.url, "ferries")
    registry.calls.send(registry.calls.prepare("ferries", "echo", CROSSING))
    assert json.loads(agent.received[0]["text"]) == CROSSING
